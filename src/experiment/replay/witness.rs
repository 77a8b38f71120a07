//! The audience of a replay, which holds its losses against the recorded ones.

use serde::Serialize;

use super::Point;
use crate::diag::{Diagnostic, Error, Result};
use crate::engine::Engine;
use crate::experiment::Audience;
use crate::run::{History, Record};
use crate::train::{Event, Metrics, Number, Phase, ProgressWriter, Report, Scope, StepView};

/// Whether a replay is the run that it replays.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Agreement {
    /// The step of the checkpoint that it began at, or 0.
    pub from_step: u64,
    /// How many recorded losses it was held against.
    pub compared: usize,
    /// The first that it missed by so much as a bit.
    pub difference: Option<Difference>,
    /// The largest miss, over the recorded loss. Other rounding starts out near 1e-7, and may grow.
    pub drift: Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Difference {
    pub step: u64,
    pub recorded: Number,
    pub replayed: Number,
}

impl Agreement {
    /// Empty unless there is a difference.
    pub fn warning(&self, record: &Record, engine: &Engine) -> Vec<Diagnostic> {
        let Some(Difference { step, recorded: Number(recorded), replayed: Number(replayed) }) = self.difference else {
            return Vec::new();
        };
        let message = format!(
            "the replay differs from the run: its loss at step {step} is {replayed}, but {recorded} was recorded; the largest relative difference is {:.1e}",
            self.drift.0
        );
        let (then, now) = (&record.tallow_version, env!("CARGO_PKG_VERSION"));
        let hint = format!(
            "another build or processor rounds differently: each step then has the same samples, but the weights drift.\n\
             The run is from Tallow {then} on {}, and this is {now} on {}",
            record.device,
            engine.describe()
        );
        Error::input(message).hint(hint).diagnostics
    }
}

pub(super) struct Witness<'a> {
    history: &'a History,
    audience: &'a Audience,
    last_step: u64,
    pub agreement: Agreement,
    pub keeps_reports: bool,
    /// With the times at which the run made them.
    pub reports: Vec<Report>,
    /// The marks, by number, at whose step a validation or a summary was due.
    pub marks_at_validations: Vec<usize>,
    pub onlooker: Option<&'a mut dyn ProgressWriter>,
}

impl<'a> Witness<'a> {
    pub fn new(history: &'a History, audience: &'a Audience, from_step: u64, last_step: u64) -> Self {
        Self {
            history,
            audience,
            last_step,
            agreement: Agreement { from_step, ..Agreement::default() },
            keeps_reports: false,
            reports: Vec::new(),
            marks_at_validations: Vec::new(),
            onlooker: None,
        }
    }

    /// A run that ends between two updates reports the steps since the last, which a halt does not.
    pub fn check_unreported(&mut self, point: &Point) {
        let state = point.snapshot.as_ref().map(|snapshot| snapshot.state.clone());
        if let Some((metrics, _)) = state.and_then(|mut state| state.take_unreported(&point.trainer.training.criteria))
        {
            self.compare(point.step(), &metrics);
        }
    }

    fn compare(&mut self, step: u64, replayed: &Metrics) {
        let recorded = self.history.report(Phase::Train, Scope::Update, step).map(|report| report.loss);
        let Some((recorded, (_, replayed))) = recorded.zip(replayed.iter().next()) else { return };
        self.agreement.compared += 1;
        // A run's last update ends with the step that diverged, while a replay takes in the steps after it.
        if recorded != replayed && (recorded.is_finite() || replayed.is_finite()) {
            let drift = Some(((replayed - recorded) / recorded).abs()).filter(|drift| !drift.is_nan());
            self.agreement.drift.0 = self.agreement.drift.0.max(drift.unwrap_or(f64::INFINITY));
            self.agreement.difference.get_or_insert(Difference {
                step,
                recorded: Number(recorded),
                replayed: Number(replayed),
            });
        }
    }
}

impl ProgressWriter for Witness<'_> {
    fn write(&mut self, event: &Event) -> Result<()> {
        match event {
            _ if self.audience.control.is_stopping() => return Err(Error::run("the replay was stopped")),
            Event::Report(report) => {
                if (report.phase, report.scope) == (Phase::Train, Scope::Update) {
                    self.compare(report.step, &report.metrics);
                }
                if self.keeps_reports {
                    let recorded = self.history.report(report.phase, report.scope, report.step);
                    let seconds = recorded.map(|recorded| recorded.seconds);
                    let seconds =
                        seconds.or(self.reports.last().map(|earlier| earlier.seconds)).unwrap_or(report.seconds);
                    self.reports.push(Report { seconds, ..report.clone() });
                }
            }
            Event::Progress(progress) => {
                let (from_step, last_step) = (self.agreement.from_step, self.last_step);
                self.audience.tell(Event::Replaying {
                    done_steps: progress.step.min(last_step) - from_step,
                    steps: last_step - from_step,
                });
            }
            _ => {}
        }
        Ok(())
    }

    fn observe(&mut self, view: &mut StepView) -> Result<()> {
        self.onlooker.as_mut().map_or(Ok(()), |onlooker| onlooker.observe(view))
    }
}
