//! Brings back any step of a run, by training again from the checkpoint before it.
//!
//! A replay goes through the run's history as it happened: at each resume or fork it halts and takes up the settings of
//! that time, and it repeats each change of the rate. It writes nothing, and holds its losses against the recorded ones.

mod explain;
mod fork;
mod point;
mod witness;

use std::collections::BTreeSet;

pub(super) use self::explain::diagnose;
pub use self::explain::{Explanation, explain};
pub(super) use self::fork::{catch_up, create as create_fork};
use self::point::Point;
use self::witness::Witness;
pub use self::witness::{Agreement, Difference};
use super::{Audience, Checked, Experiment, resume};
use crate::diag::{Result, Source};
use crate::engine::Engine;
use crate::inspect::{Reading, Recorder};
use crate::run::{EXPERIMENT_FILE, History, Mark, Run, Setup};
use crate::train::{Decay, Event, Halt, Model, Phase};

/// Takes about `count` readings at even distances from the whole of a run, whatever it has recorded itself.
pub fn retake_readings(
    run: &Run,
    count: u64,
    engine: &Engine,
    audience: &Audience,
    sink: impl FnMut(Reading) -> Result<()> + Send,
) -> Result<Agreement> {
    let history = History::read(run)?;
    let replay = Replay::new(&history, engine, audience, Need::Weights)?;
    let last_step = history.diverged_step().unwrap_or(history.last_step);
    let mut recorder = Recorder::every(last_step.div_ceil(count), sink);
    let mut witness = Witness::new(&history, audience, 0, last_step);
    witness.onlooker = Some(&mut recorder);
    replay.advance(replay.start(0)?, last_step, &mut witness)?;
    let agreement = witness.agreement;
    recorder.failure.map_or(Ok(agreement), Err)
}

/// What a replay has to get right.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    Weights,
    /// Also the validations and tests, and what follows from them.
    Everything,
}

struct Replay<'a> {
    history: &'a History,
    engine: Engine,
    audience: &'a Audience,
    /// Hears only of loading: the run's notes and warnings were told when it ran.
    quiet: Audience,
    need: Need,
    /// The marks that came before the validation that was due at their step.
    early_marks: BTreeSet<usize>,
}

impl<'a> Replay<'a> {
    fn new(history: &'a History, engine: &Engine, audience: &'a Audience, need: Need) -> Result<Self> {
        let listener = audience.clone();
        let only_loading = move |event: &Event| {
            if matches!(event, Event::Loading { .. }) {
                listener.tell(event.clone());
            }
        };
        let (engine, quiet) = (engine.like(&history.run.record.device), audience.through(only_loading));
        let mut replay =
            Self { history, engine, audience, quiet, need: Need::Everything, early_marks: BTreeSet::new() };
        let mut has_plateaus = false;
        for marks in 0..=history.marks().len() {
            let learning = replay.experiment(marks)?.learning;
            has_plateaus |= learning.is_some_and(|learning| matches!(learning.schedule.decay, Decay::Plateau { .. }));
        }
        replay.need = if has_plateaus { Need::Everything } else { need };
        Ok(replay)
    }

    /// Replays to `step` and calls `visit` there, which may go on from it with [`Replay::advance`].
    ///
    /// A run does not record whether a mark came before or after the validation of the same step. That matters only if
    /// the rate falls on a plateau just then, so the other order is tried when the losses differ.
    fn reach<T>(
        &mut self,
        step: u64,
        mut visit: impl FnMut(&Self, Point, &mut Witness) -> Result<T>,
    ) -> Result<(T, Agreement)> {
        loop {
            let start = self.start(step)?;
            let mut witness = Witness::new(self.history, self.audience, start.step(), step);
            witness.keeps_reports = self.need == Need::Everything;
            let point = self.advance(start, step, &mut witness)?;
            let result = visit(self, point, &mut witness)?;
            let differs_at = witness.agreement.difference.map_or(0, |difference| difference.step);
            let is_suspect = |&mark: &usize| self.history.marks()[mark].step() < differs_at;
            let suspect = witness.marks_at_validations.iter().copied().rfind(is_suspect);
            if suspect.is_none_or(|mark| !self.early_marks.insert(mark)) {
                self.audience.warn(witness.agreement.warning(&self.history.run.record, &self.engine));
                return Ok((result, witness.agreement));
            }
        }
    }

    /// The checkpoint up to `step`, or else the run's beginning.
    fn start(&self, step: u64) -> Result<Point> {
        let (checkpoint, warnings) = self.history.checkpoint_until(step)?;
        self.audience.warn(warnings);
        let point = match checkpoint {
            Some(checkpoint) => {
                let (experiment, model) =
                    (self.experiment(checkpoint.marks.len())?, Model::from_bytes(&checkpoint.snapshot.model)?);
                let trainer =
                    experiment.trainer_from(model, &self.engine_after(checkpoint.marks.len())?, &self.quiet)?;
                Point::new(experiment, trainer, Some(checkpoint))
            }
            None => {
                let Experiment { source, folder, readers, .. } = self.experiment(0)?;
                let mut checked = Checked::of(&source, &folder)?;
                checked.experiment.readers = readers;
                let trainer = checked.trainer(&self.engine_after(0)?, &self.quiet)?;
                Point::new(checked.experiment, trainer, None)
            }
        };
        let recorded = Setup { data: self.history.run.record.data.clone(), ..Setup::default() };
        resume::check_data(&point.setup(), &recorded)?;
        // A fork whose network does not fit should fail before the replay, not after it.
        point.network_for(&self.experiment(self.history.marks_until(step))?)?;
        Ok(point)
    }

    /// Trains on until `step` is taken, and every mark up to it has taken effect.
    fn advance(&self, mut point: Point, step: u64, witness: &mut Witness) -> Result<Point> {
        for (index, mark) in
            self.history.marks().iter().enumerate().take(self.history.marks_until(step)).skip(point.marks)
        {
            if let Mark::Resumed { earlier_experiment: None, earlier_workers: None, .. } = mark {
                continue;
            }
            point.run_to(Halt { step: mark.step(), settles: false }, witness)?;
            if self.need == Need::Everything && point.has_work_due() {
                witness.marks_at_validations.push(index);
            }
            point.run_to(Halt { step: mark.step(), settles: !self.early_marks.contains(&index) }, witness)?;
            match *mark {
                Mark::RateSet { rate, .. } => point.set_rate(rate, witness)?,
                Mark::Resumed { .. } => {
                    point.trainer.engine = self.engine_after(index + 1)?;
                    point.take_up(self.experiment(index + 1)?, mark.parent().is_some(), &self.quiet)?
                }
            }
        }
        point.marks = self.history.marks_until(step);
        point.run_to(Halt { step, settles: true }, witness)?;
        witness.check_unreported(&point);
        Ok(point)
    }

    /// With as many workers as the run had after the first `marks`, since their number decides how sums round.
    fn engine_after(&self, marks: usize) -> Result<Engine> {
        self.engine.with_workers(self.history.workers(marks).get())
    }

    /// As it was after the first `marks`, but without the readers that this replay can do without.
    fn experiment(&self, marks: usize) -> Result<Experiment> {
        let run = &self.history.run;
        let source = Source::new(run.folder.join(EXPERIMENT_FILE), self.history.text(marks));
        let mut experiment = Experiment::parse(&source, &run.experiment_folder())?;
        experiment.readers.set_predates_masks(run.record.predates_masks());
        let readers = &mut experiment.readers.0;
        if self.need == Need::Weights && readers.values().all(|reader| reader.split.is_none()) {
            readers.retain(|name, _| name == Phase::Train.name());
        }
        Ok(experiment)
    }
}
