//! Reports, validation and tests, and the decisions that rest on them.

use std::ops::ControlFlow;

use super::Session;
use crate::diag::Result;
use crate::train::scores::improves;
use crate::train::{Decay, Evaluated, Event, Metrics, Model, Phase, Report, Scope, Score, State, evaluate};

impl Session<'_> {
    /// Moves the stepper's totals into the tally. A loss that is not finite is reported, and fails the run.
    pub(super) fn fetch_totals(&mut self) -> Result<()> {
        if self.unfetched_steps.is_empty() {
            return Ok(());
        }
        let can_fail = self.trainer.training.halt.is_none() && self.leads();
        let (totals, tally) = (self.take_totals()?, &mut self.state.tally);
        let broken =
            self.unfetched_steps.drain(..).zip(&totals).find(|(step, totals)| !tally.add(*step, totals) && can_fail);
        let Some((step, totals)) = broken else { return Ok(()) };
        self.report_update()?;
        let loss = &self.trainer.training.criteria[0];
        self.diverge(step, format!("`{loss}` is not finite ({}) in step {step}", totals[0].sum))
    }

    pub(super) fn report_update(&mut self) -> Result<()> {
        self.fetch_totals()?;
        // A few minibatches may well lack a rare class, so a metric without a value is no cause for a warning.
        let Some(Evaluated { metrics, .. }) = self.state.tally.update.take(&self.trainer.training.criteria) else {
            return Ok(());
        };
        let (learning_rate, worst) = (Some(self.state.rate.last), self.state.tally.worst.take());
        let report = Report { scope: Scope::Update, learning_rate, worst, ..self.summary(Phase::Train, metrics) };
        self.writer.write(&Event::Report(report))
    }

    pub(super) fn report_epoch(&mut self) -> Result<()> {
        self.fetch_totals()?;
        self.state.due.summary = false;
        let Some(mut evaluated) = self.state.tally.epoch.take(&self.trainer.training.criteria) else { return Ok(()) };
        // Training decodes nothing.
        let is_measured = |name: &str| self.model().computed(name).is_ok_and(|node| node.decoded().is_none());
        evaluated.metrics.0.retain(|(name, _)| is_measured(name));
        evaluated.undefined.retain(|(name, _)| is_measured(name));
        self.publish(Phase::Train, evaluated)
    }

    /// Stays due if it is stopped.
    pub(super) fn validate(&mut self) -> Result<()> {
        self.state.due.validation = !self.measure(Phase::Validation)?;
        if !self.state.due.validation {
            self.state.validated_step = self.state.step;
        }
        Ok(())
    }

    /// Stays due if it is stopped.
    pub(super) fn test(&mut self) -> Result<()> {
        self.state.due.test = !self.measure(Phase::Test)?;
        Ok(())
    }

    /// Makes the reports that end a run. Returns whether no stop came in between.
    pub(super) fn close(&mut self) -> Result<bool> {
        self.report_update()?;
        self.report_epoch()?;
        if self.state.validated_step != self.state.step && !self.measure(Phase::Validation)? {
            return Ok(false);
        }
        if let (Some(best), Some((score, _)), Some(_)) = (&self.best, &self.state.kept, &self.trainer.data.test) {
            let Model { network, usage, .. } = Model::from_bytes(best)?;
            let note = format!("The final test uses the model with the best `{score}`, from step {}.", usage.step);
            self.writer.write(&Event::Note(note))?;
            self.evaluator = Some(self.evaluator_of(&network)?);
        }
        self.measure(Phase::Test)
    }

    /// Evaluates on the phase's data, if there is any. Returns whether no stop came in between.
    fn measure(&mut self, phase: Phase) -> Result<bool> {
        let trainer = self.trainer;
        let Some(dataset) = trainer.data.of(phase) else { return Ok(true) };
        self.fetch_totals()?;
        let mut evaluator = self.evaluator.take().map_or_else(|| self.evaluator_of(self.model()), Ok)?;
        let evaluated = evaluate(&mut evaluator, &trainer.training.criteria, dataset, self.size(), |_, _| {
            if self.is_progress_due(self.pace.seconds())? {
                self.tell_progress(phase)?;
            }
            Ok(if self.control.is_stopping() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        self.evaluator = Some(evaluator);
        let Some(evaluated) = evaluated else { return Ok(false) };
        self.publish(phase, evaluated)?;
        Ok(true)
    }

    fn summary(&self, phase: Phase, metrics: Metrics) -> Report {
        let State { epoch, step, samples, .. } = self.state;
        let (scope, seconds) = (Scope::Summary, (self.pace.seconds() * 1e6).round() / 1e6);
        Report { phase, scope, epoch, step, samples, seconds, metrics, learning_rate: None, worst: None }
    }

    fn publish(&mut self, phase: Phase, mut evaluated: Evaluated) -> Result<()> {
        let was_undefined =
            |name: &str| self.state.scores.last.get(&Score::new(phase, name).to_string()).is_some_and(f64::is_nan);
        evaluated.undefined.retain(|(name, _)| !was_undefined(name));
        evaluated
            .warnings(phase.name())
            .into_iter()
            .try_for_each(|warning| self.writer.write(&Event::Warning(warning)))?;
        let report = self.summary(phase, evaluated.metrics);
        self.state.scores.record(&report);
        self.writer.write(&Event::Report(report.clone()))?;
        self.keep_if_best(&report)?;

        let State { scores, early_stopping, rate, .. } = &mut self.state;
        if let Some(patience) = &self.trainer.training.early_stopping {
            early_stopping.observe(patience, &report, scores);
        }
        if let Decay::Plateau { patience, .. } = &self.trainer.learning.schedule.decay {
            rate.plateau.observe(patience, &report, scores);
            if rate.plateau.has_run_out(patience) {
                rate.plateau.start_again();
                rate.plateaus += 1;
            }
        }
        Ok(())
    }

    fn keep_if_best(&mut self, report: &Report) -> Result<()> {
        let Some(score) = &self.trainer.training.keep_best else { return Ok(()) };
        let (best, higher) =
            (self.state.kept.as_ref().map(|kept| kept.1), self.state.scores.maximizes(&score.criterion));
        let Some(value) = score.in_report(report).filter(|&value| improves(value, best, higher, 0.0)) else {
            return Ok(());
        };
        self.state.kept = Some((score.to_string(), value));
        let model = self.model_file()?;
        // The old one is freed first, so that there are never two.
        self.best = None;
        self.writer.save_best(self.best.insert(model.to_bytes()?))
    }
}
