//! A training step, and its learning rate. Unless it reports, a step neither allocates nor calls the system.

use std::num::NonZeroU64;

use super::Session;
use crate::diag::{Error, Result};
use crate::learn::Scheme;
use crate::train::{Event, Moment, Phase, Stage, State, StepView, Trainer};

fn epoch_size(trainer: &Trainer) -> u64 {
    trainer.training.epoch_samples.map_or_else(|| trainer.data.train.samples(), u64::from)
}

/// The share of all epochs that is done; 0 if there is no last one.
pub(super) fn fraction_done(trainer: &Trainer, state: &State) -> f64 {
    let unread = state.epoch_samples.map_or(0.0, |read| 1.0 - (read as f64 / epoch_size(trainer) as f64).min(1.0));
    trainer.training.epochs.map_or(0.0, |epochs| ((state.epoch as f64 - unread) / epochs.get() as f64).min(1.0))
}

fn falls_on(count: u64, period: Option<NonZeroU64>) -> bool {
    period.is_some_and(|period| count % period == 0)
}

impl Session<'_> {
    pub(super) fn step(&mut self) -> Result<()> {
        let training = &self.trainer.training;
        self.begin_shared_step()?;
        if self.state.epoch_samples.is_none() {
            self.state.epoch += 1;
            self.state.epoch_samples = Some(0);
            self.stepper.start_epoch()?;
        }
        self.choose_rates();
        self.state.step += 1;
        for minibatch in 1.. {
            self.read_minibatch()?;
            if minibatch == training.accumulate.get() || self.state.epoch_samples.is_none() {
                break;
            }
            self.show(Stage::Accumulating)?;
            self.stepper.accumulate(&self.minibatch)?;
        }
        self.show(Stage::Updating)?;
        self.stepper.step(&self.minibatch, &self.rates)?;
        self.end_shared_step()?;
        self.state.seconds = self.pace.seconds();
        self.show(Stage::Updated)?;

        self.note_what_is_due();
        if self.state.step % training.report_steps == 0 {
            self.report_update()?;
        }
        if self.is_progress_due(self.state.seconds)? {
            self.fetch_totals()?;
            self.tell_progress(Phase::Train)?;
        }
        Ok(())
    }

    fn show(&mut self, stage: Stage) -> Result<()> {
        let Self { trainer, stepper, minibatch, state, .. } = self;
        self.writer.observe(&mut StepView {
            trainer,
            stepper,
            minibatch,
            stage,
            step: state.step,
            seconds: state.seconds,
        })
    }

    fn read_minibatch(&mut self) -> Result<()> {
        let (size, limit, read) = (self.size(), epoch_size(self.trainer), self.state.epoch_samples.unwrap_or(0));
        let delivery = self.source.fill(&mut self.minibatch, size, limit.saturating_sub(read).max(1))?;
        let delivery = delivery.ok_or_else(|| Error::input("the training data has no samples"))?;
        self.state.samples += delivery.samples;
        self.state.epoch_samples = Some(read + delivery.samples).filter(|&read| read < limit);
        self.unfetched_steps.push(self.state.step);
        self.note_shared_minibatch(delivery)
    }

    fn note_what_is_due(&mut self) {
        let is_settled = self.is_settled();
        let (training, state) = (&self.trainer.training, &mut self.state);
        let epoch_ended = state.epoch_samples.is_none();
        state.due.summary = epoch_ended;
        state.due.validation =
            training.validation_steps.map_or(epoch_ended, |steps| match training.distributed.scheme {
                // The shared model changes only at the end of a block.
                Scheme::BlockMomentum(_) => is_settled && state.step / steps > state.validated_step / steps,
                _ => state.step % steps == 0,
            });
        state.due.test = epoch_ended && falls_on(state.epoch, training.test_epochs);
        self.checkpoint_due = match training.checkpoint_steps {
            Some(steps) => state.step % steps == 0,
            // Several workers go by their leader's clock, at a huddle.
            None => self.crew.is_none() && self.pace.is_checkpoint_due(state.seconds),
        };
    }

    /// The schedule's factor for the next step.
    fn scheduled_factor(&mut self) -> f64 {
        let schedule = &self.trainer.learning.schedule;
        let (steps_taken, fraction) = (self.state.step, fraction_done(self.trainer, &self.state));
        let rate = &mut self.state.rate;
        if steps_taken == schedule.warmup_steps {
            rate.warmup_fraction = fraction;
        }
        schedule.factor(Moment {
            steps_taken,
            fraction,
            warmup_fraction: rate.warmup_fraction,
            plateaus: rate.plateaus,
        })
    }

    fn choose_rates(&mut self) {
        let (factor, epoch) = (self.scheduled_factor() * self.state.rate.scale.unwrap_or(1.0), self.state.epoch);
        for (rate, by_epoch) in self.rates.iter_mut().zip(&self.group_rates) {
            *rate = by_epoch.at(epoch) * factor;
        }
        self.state.rate.last = self.trainer.learning.method.rate.at(epoch) * factor;
    }

    /// A checkpoint follows at once, so that no crash can lose the change.
    pub(super) fn set_rate(&mut self, rate: f64) -> Result<()> {
        let next_epoch = self.state.epoch + u64::from(self.state.epoch_samples.is_none());
        let planned = self.trainer.learning.method.rate.at(next_epoch) * self.scheduled_factor();
        let scale = rate / planned;
        if !(scale.is_finite() && scale > 0.0) {
            let refusal = Error::input(format!("the learning rate cannot be changed from {planned} to {rate}"));
            let mut warnings = refusal.hint("both must be above 0").diagnostics.into_iter().map(Event::Warning);
            return warnings.try_for_each(|warning| self.writer.write(&warning));
        }
        self.state.rate.scale = Some(scale);
        self.writer.write(&Event::RateSet { step: self.state.step, rate })?;
        self.checkpoint()
    }
}
