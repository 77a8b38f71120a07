//! What a session does besides as one of several workers. With one worker, each method here returns at once.

use super::Session;
use crate::data::{Delivery, Position, Shard};
use crate::diag::{Error, Fault, Result};
use crate::engine::{Evaluator, Replica, Total};
use crate::learn::{Learner, Scheme};
use crate::network::{Network, TensorFile};
use crate::train::huddle::{Huddle, Timely};
use crate::train::{Control, Event, State};
use crate::workers::Team;

/// From here on, a learner's momentum goes badly with quantized gradients.
const HIGH_MOMENTUM: f64 = 0.8;

/// A place in a team.
pub(in crate::train) struct Seat<'a> {
    pub team: &'a Team,
    /// The commands that reach the session's own control at the next huddle.
    pub user: &'a Control,
}

pub(super) struct Crew<'a> {
    team: &'a Team,
    huddle: Huddle<'a>,
    learner: Learner,
    /// `None` before `after_samples`.
    replica: Option<Replica>,
    /// Where the run stood before the step under way.
    before_step: Option<(State, Position)>,
}

impl<'a> Crew<'a> {
    pub fn new(Seat { team, user }: Seat<'a>, control: &'a Control, learner: Learner) -> Self {
        Self { team, huddle: Huddle::new(team, user, control), learner, replica: None, before_step: None }
    }
}

impl Session<'_> {
    /// Takes up a checkpoint's `saved` state of the learner, and has a first huddle.
    pub(super) fn join_crew(&mut self, saved: Option<&[u8]>) -> Result<()> {
        let workers = self.crew.as_ref().map_or(1, |crew| crew.team.size());
        let earlier = saved.map(Replica::workers_of).transpose()?.flatten();
        if let Some(earlier) = earlier.filter(|&earlier| earlier != workers) {
            self.writer.write(&Event::Note(format!(
                "The checkpoint is of {earlier} workers, so this goes on from their shared model, without the \
                 residuals or the unfinished block of each."
            )))?;
        }
        if self.crew.is_none() {
            return Ok(());
        }
        // A network that cannot be shared is refused now, and not after `after_samples` or at the first validation.
        self.evaluator_of(&self.trainer.network)?;
        self.advise_on_momentum()?;
        self.share_when_due()?;
        if let Some((replica, saved)) = self.crew.as_mut().and_then(|crew| crew.replica.as_mut()).zip(saved) {
            replica.restore(&mut self.stepper, saved)?;
        }
        // If the leader itself is lost, there is then still a checkpoint to resume from.
        self.checkpoint_due |= self.state.step == 0;
        self.huddle().map(drop)
    }

    fn advise_on_momentum(&mut self) -> Result<()> {
        let momentum = self.trainer.learning.method.settings.rule.momentum();
        if self.trainer.training.distributed.scheme != Scheme::Quantized || momentum < HIGH_MOMENTUM {
            return Ok(());
        }
        self.writer.write(&Event::Note(format!(
            "1-bit SGD delays a part of each gradient, which adds to the learner's momentum of {momentum}. If the run \
             learns worse than one worker, try `learner.momentum = 0.5`."
        )))
    }

    pub(super) fn leads(&self) -> bool {
        self.crew.as_ref().is_none_or(|crew| crew.team.leads())
    }

    fn replica(&self) -> Option<&Replica> {
        self.crew.as_ref()?.replica.as_ref()
    }

    /// The network to evaluate and save.
    pub(super) fn model(&self) -> &Network {
        self.replica().map_or(&self.trainer.network, Replica::model)
    }

    pub(super) fn evaluator_of(&self, network: &Network) -> Result<Evaluator> {
        let mut evaluator = Evaluator::new(&self.trainer.engine, network, &self.trainer.training.criteria, &[])?;
        self.crew.iter().try_for_each(|crew| evaluator.join(crew.team)).map(|()| evaluator)
    }

    fn share_when_due(&mut self) -> Result<()> {
        let distributed = self.trainer.training.distributed;
        let is_due = |crew: &&Crew| crew.replica.is_none() && self.state.samples >= distributed.after_samples;
        let Some(team) = self.crew.as_ref().filter(is_due).map(|crew| crew.team) else { return Ok(()) };
        let owners = self.source.lane_owners(team.size());
        self.source.set_shard(Shard { worker: team.rank(), workers: team.size() });
        self.evaluator = None;
        self.crew.iter_mut().try_for_each(|crew| {
            let trained = (&self.trainer.network, &crew.learner);
            crew.replica = Some(Replica::new(team, distributed.scheme, trained, &mut self.stepper, &owners)?);
            Ok(())
        })
    }

    pub(super) fn begin_shared_step(&mut self) -> Result<()> {
        let Some(crew) = &mut self.crew else { return Ok(()) };
        crew.before_step = Some((self.state.clone(), self.source.position()));
        self.share_when_due()
    }

    pub(super) fn note_shared_minibatch(&mut self, delivery: Delivery) -> Result<()> {
        let Some(crew) = &mut self.crew else { return Ok(()) };
        crew.huddle.samples += self.source.own_samples() as u64;
        if let Some(replica) = &mut crew.replica {
            replica.note_minibatch(delivery.samples, !self.minibatch.is_empty());
        }
        // All have room for the whole minibatch's lanes, so that their plans and their saved states are alike.
        if self.source.truncates() { self.stepper.reserve_lanes(delivery.sequences as usize) } else { Ok(()) }
    }

    pub(super) fn end_shared_step(&mut self) -> Result<()> {
        let Some(crew) = &mut self.crew else { return Ok(()) };
        let ends_epoch = self.state.epoch_samples.is_none();
        crew.replica.iter_mut().try_for_each(|replica| replica.end_step(&self.stepper, ends_epoch))?;
        crew.before_step = None;
        Ok(())
    }

    pub(super) fn take_totals(&mut self) -> Result<Vec<Vec<Total>>> {
        match self.crew.as_mut().and_then(|crew| crew.replica.as_mut()) {
            Some(replica) => replica.take_totals(&mut self.stepper, self.trainer.training.criteria.len()),
            None => self.stepper.take_totals(),
        }
    }

    pub(super) fn learner_file(&self) -> Result<TensorFile> {
        match self.crew.as_ref().zip(self.replica()) {
            Some((crew, replica)) => replica.state(&self.stepper, &self.source.lane_owners(crew.team.size())),
            None => self.stepper.state(),
        }
    }

    /// Whether the run's clock has reached `limit`. A block under way is finished first, or its work would be lost.
    pub(super) fn is_past(&self, limit: f64) -> bool {
        let seconds = self.crew.as_ref().map_or(self.state.seconds, |crew| crew.huddle.seconds());
        seconds >= limit && self.is_settled()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.replica().is_none_or(Replica::is_settled)
    }

    /// Comes after each minibatch, with the run's `seconds`. All workers get the same answer.
    pub(super) fn is_progress_due(&mut self, seconds: f64) -> Result<bool> {
        match self.crew.as_mut().map(|crew| crew.huddle.is_due()) {
            None => Ok(self.pace.is_progress_due(seconds)),
            Some(true) => self.huddle(),
            Some(false) => Ok(false),
        }
    }

    /// Returns whether it is time to tell the progress.
    pub(super) fn huddle(&mut self) -> Result<bool> {
        let Some(crew) = &mut self.crew else { return Ok(false) };
        let (pace, seconds) = (&self.pace, self.pace.seconds());
        let is_checkpoint_due = self.trainer.training.checkpoint_steps.is_none() && pace.is_checkpoint_due(seconds);
        let timely =
            crew.huddle.meet(Timely { seconds, is_progress_due: pace.is_progress_due(seconds), is_checkpoint_due })?;
        self.checkpoint_due |= timely.is_checkpoint_due;
        Ok(timely.is_progress_due)
    }

    /// Returns once the session's control has a command.
    pub(super) fn await_shared_command(&mut self) -> Result<()> {
        self.crew.iter_mut().try_for_each(|crew| self.pace.pause(|| crew.huddle.await_command()))
    }

    pub(super) fn tell_loads(&mut self) -> Result<()> {
        self.crew.iter().try_for_each(|crew| self.writer.write(&Event::Workers(crew.huddle.loads())))
    }

    /// After `error`, has the leader save the last whole step, if it is a worker's loss or bad data and if the leader
    /// has all the state. A step that fails has changed nothing but counters.
    pub(super) fn rescue(&mut self, error: &Error) {
        let is_alike = self.replica().is_none_or(|replica| replica.is_like_the_others() && !self.source.truncates());
        let Some(crew) = self.crew.as_mut().filter(|crew| crew.team.leads() && is_alike) else { return };
        let is_torn = crew.before_step.is_some() && self.trainer.training.accumulate.get() > 1;
        if is_torn || !(crew.team.is_broken() || error.fault == Fault::Input) {
            return;
        }
        if let Some((state, position)) = crew.before_step.take() {
            self.unfetched_steps.retain(|&step| step <= state.step);
            self.state = state;
            if self.source.restore(&position).is_err() {
                return;
            }
        }
        // The error that ends the run matters more than one in saving it.
        if self.checkpoint().is_ok() {
            let _ = self.writer.write(&Event::Note(format!("Saved a checkpoint after step {}.", self.state.step)));
        }
    }
}
