//! What a run's folder tells of how the run came about: its settings over time, its reports and its checkpoints.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::{Checkpoint, EXPERIMENT_FILE, Mark, Run, Tail, checkpoint, files};
use crate::diag::{Diagnostic, Error, Result};
use crate::train::{Phase, Scope, Worst};

pub struct History {
    pub run: Run,
    /// The text of the experiment before the first of the record's marks, and after each.
    texts: Vec<String>,
    /// Each in the order of its steps.
    series: BTreeMap<(Phase, Scope), Vec<Recorded>>,
    /// Of the last update.
    worst: Option<Worst>,
    /// The last step that is known to have been taken.
    pub last_step: u64,
}

/// What a replay needs of a report, of which a long run has millions.
#[derive(Clone, Copy)]
pub struct Recorded {
    pub step: u64,
    pub seconds: f64,
    pub loss: f64,
}

impl Run {
    /// The steps at which it has checkpoints, oldest first.
    pub fn checkpoint_steps(folder: &std::path::Path) -> Vec<u64> {
        checkpoint::list(folder).into_iter().map(|(step, _)| step).collect()
    }
}

impl History {
    pub fn read(run: &Run) -> Result<Self> {
        let (folder, marks) = (&run.folder, &run.record.marks);
        // The file may have been edited since, for a resume to come; a checkpoint has what really ran.
        let resumes = marks.iter().rposition(|mark| matches!(mark, Mark::Resumed { .. })).map_or(0, |last| last + 1);
        let header = checkpoint::newest(folder, u64::MAX, |_| true)?.0.map(|found| found.header);
        let header = header.filter(|header| header.marks.len() >= resumes);
        let saved_step = header.as_ref().map_or(0, |header| header.state.step);
        let mut texts = vec![match header {
            Some(header) => header.setup.experiment,
            None => String::from_utf8_lossy(&files::read_up_to(
                &folder.join(EXPERIMENT_FILE),
                files::LARGEST_EXPERIMENT_BYTES,
            )?)
            .into(),
        }];
        for mark in marks.iter().rev() {
            texts.push(match mark {
                Mark::Resumed { earlier_experiment: Some(earlier), .. } => earlier.clone(),
                _ => texts[texts.len() - 1].clone(),
            });
        }
        texts.reverse();
        let (mut series, mut worst) = (BTreeMap::<_, Vec<_>>::new(), None);
        Tail::new(folder).visit(|report| {
            let loss = report.metrics.iter().next().map_or(f64::NAN, |(_, loss)| loss);
            let recorded = Recorded { step: report.step, seconds: report.seconds, loss };
            series.entry((report.phase, report.scope)).or_default().push(recorded);
            worst = if report.scope == Scope::Update { report.worst } else { worst };
        })?;
        series.values_mut().for_each(|reports| reports.sort_by_key(|report| report.step));
        let steps = series.values().flatten().map(|report| report.step).chain(marks.iter().map(Mark::step));
        let last_step = steps.chain(run.record.diverged_step).fold(saved_step, u64::max);
        Ok(Self { run: run.clone(), texts, series, worst, last_step })
    }

    pub fn marks(&self) -> &[Mark] {
        &self.run.record.marks
    }

    /// Forgets all marks after the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.run.record.workers.count = self.workers(count);
        self.run.record.marks.truncate(count);
        self.texts.truncate(count + 1);
    }

    /// The number of marks that take effect before the step after `step`.
    pub fn marks_until(&self, step: u64) -> usize {
        self.marks().iter().take_while(|mark| mark.step() <= step).count()
    }

    /// The experiment once the first `marks` have taken effect.
    pub fn text(&self, marks: usize) -> &str {
        &self.texts[marks]
    }

    /// The number of workers once the first `marks` have taken effect.
    pub fn workers(&self, marks: usize) -> NonZeroUsize {
        let earlier =
            |mark: &Mark| if let Mark::Resumed { earlier_workers, .. } = mark { *earlier_workers } else { None };
        self.marks()[marks..].iter().find_map(earlier).unwrap_or(self.run.record.workers.count)
    }

    pub fn report(&self, phase: Phase, scope: Scope, step: u64) -> Option<Recorded> {
        self.report_from(phase, scope, step).filter(|report| report.step == step)
    }

    /// The first at `step` or after it.
    pub fn report_from(&self, phase: Phase, scope: Scope, step: u64) -> Option<Recorded> {
        let reports = self.series.get(&(phase, scope))?;
        reports.get(reports.partition_point(|report| report.step < step)).copied()
    }

    /// The run's clock at its last report up to `step`.
    pub fn seconds_at(&self, step: u64) -> f64 {
        self.series
            .values()
            .flatten()
            .filter(|report| report.step <= step)
            .map(|report| report.seconds)
            .fold(0.0, f64::max)
    }

    /// The step in which the run met a value that is not finite. Tallow 0.1.0 noted it in the last update alone.
    pub fn diverged_step(&self) -> Option<u64> {
        self.run.record.diverged_step.or(self.worst.filter(|worst| !worst.loss.0.is_finite()).map(|worst| worst.step))
    }

    /// The newest whole checkpoint up to `step` that belongs to this history, and a warning for each damaged one after it.
    pub fn checkpoint_until(&self, step: u64) -> Result<(Option<Checkpoint>, Vec<Diagnostic>)> {
        let (found, warnings) =
            checkpoint::newest(&self.run.folder, step, |header| self.marks().starts_with(&header.marks))?;
        Ok((found.map(checkpoint::Found::load).transpose()?, warnings))
    }

    /// Refuses a step before `first`, or one that the run has not taken.
    pub fn check_step(&self, step: u64, first: u64) -> Result<()> {
        let (name, last) = (self.run.folder.display(), self.last_step);
        if (first..=last).contains(&step) {
            return Ok(());
        }
        let hint =
            if last < first { "it has taken none yet".into() } else { format!("choose one from {first} to {last}") };
        Err(Error::input(format!("the run `{name}` has no step {step}")).hint(hint))
    }
}
