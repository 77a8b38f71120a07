//! Takes training steps on a network's parameters, in place.

use candle_core::safetensors::SliceSafetensors;
use candle_core::{Device, Tensor};

use super::session::{Job, Session};
use super::spread::Sharing;
use super::{Depth, Engine, Fetched, Probe, Timing, Total};
use crate::diag::{Error, Result, bail};
use crate::learn::{Learner, Phase};
use crate::minibatch::Minibatch;
use crate::network::{Content, Network, TensorFile, Variable};
use crate::workers::Team;

/// The name in a saved state of: the updates made, the samples accumulated since, and the lanes of carried state.
const COUNTERS: &str = "counters";

pub struct Stepper {
    pub(super) session: Session,
    groups: usize,
    accumulates: bool,
}

impl Stepper {
    /// `criteria` are the loss and then the metrics. Parameters that the loss does not reach stay as they are.
    pub fn new(engine: &Engine, network: &Network, criteria: &[String], learner: &Learner) -> Result<Self> {
        let session = Session::new(
            engine,
            network,
            Job { criteria: criteria.into(), wanted: Vec::new(), learner: Some(learner.clone()) },
        )?;
        Ok(Self { session, groups: learner.groups.len(), accumulates: learner.accumulates })
    }

    /// The streams that a minibatch must have, in order.
    pub fn inputs(&self) -> &[Variable] {
        &self.session.inputs
    }

    /// Makes this one of several steppers that each get a part of every minibatch, and all take the step for the whole.
    pub fn join(&mut self, team: &Team) -> Result<()> {
        self.session.share(Sharing { team: team.clone(), residuals: None })
    }

    /// Makes room for the carried state of this many sequences, which a step otherwise does for those that it gets.
    pub fn reserve_lanes(&mut self, sequences: usize) -> Result<()> {
        self.session.reserve_lanes(sequences)
    }

    /// Resets epoch accumulators.
    pub fn start_epoch(&mut self) -> Result<()> {
        self.session.start_pass()
    }

    /// Computes gradients and updates the parameters, with one rate for each of the learner's groups. Gradients from
    /// earlier calls of `accumulate` join in. An empty minibatch changes and reports nothing.
    pub fn step(&mut self, minibatch: &Minibatch, rates: &[f64]) -> Result<()> {
        if rates.len() != self.groups {
            bail!("the learner has {} groups, but {} rates are given", self.groups, rates.len());
        }
        if !self.session.has_work_in(minibatch) {
            return Ok(());
        }
        let clock = &mut self.session.context().clock;
        clock.update += 1;
        clock.rates.clear();
        clock.rates.extend(rates);
        self.session.run(minibatch, Phase::Update).inspect_err(|_| self.session.context().clock.update -= 1)?;
        self.session.context().clock.earlier_samples = 0;
        Ok(())
    }

    /// Computes gradients and keeps them for the next `step`.
    pub fn accumulate(&mut self, minibatch: &Minibatch) -> Result<()> {
        if !self.accumulates {
            bail!("to accumulate gradients, the learner needs `accumulates`");
        }
        if self.session.has_work_in(minibatch) {
            self.session.run(minibatch, Phase::Accumulate)?;
            self.session.context().clock.earlier_samples += self.session.last_count();
        }
        Ok(())
    }

    /// The totals of the criteria for each minibatch since the last call, oldest first. On a GPU this waits for the
    /// device, so call it only to report, checkpoint or stop.
    pub fn take_totals(&mut self) -> Result<Vec<Vec<Total>>> {
        self.session.take_totals()
    }

    /// What each step of the plan has cost so far. Empty without [`Options::profile`](super::Options::profile).
    pub fn profile(&self) -> Vec<Timing> {
        self.session.profile()
    }

    /// Whether the steps to come add to [`Stepper::timings`].
    pub fn time_steps(&mut self, is_timed: bool) {
        self.session.is_timed = is_timed;
    }

    /// What each step of the plan has cost while it was timed.
    pub fn timings(&self) -> Vec<Timing> {
        self.session.timings()
    }

    /// Shows `digest` the nodes as the next step would compute them from a minibatch that is not empty, and measures the
    /// gradients. It changes nothing. Call it inside [`Engine::install`].
    pub fn probe<T>(
        &mut self,
        minibatch: &Minibatch,
        depth: Depth,
        digest: impl FnMut(&Fetched) -> T,
    ) -> Result<Probe<T>> {
        self.session.probe(minibatch, depth, digest)
    }

    /// Everything beside the network's stored variables that is needed to go on exactly. Write it before the next step.
    pub fn state(&self) -> Result<TensorFile> {
        TensorFile::new(self.contents()?, None)
    }

    pub(super) fn contents(&self) -> Result<Vec<(String, Content)>> {
        let clock = self.session.clock();
        let counters = Tensor::new(
            &[clock.update as i64, clock.earlier_samples as i64, self.session.lanes() as i64],
            &Device::Cpu,
        )?;
        let values = self.session.state.all().into_iter().map(|stored| (stored.name.clone(), Content::Stored(stored)));
        Ok(values.chain([(COUNTERS.into(), Content::Fixed(counters))]).collect())
    }

    /// Takes the bytes of [`Stepper::state`]. State that they lack starts afresh, and what this learner does not use is ignored.
    pub fn restore(&mut self, state: &[u8]) -> Result<()> {
        let file = SliceSafetensors::new(state)?;
        self.restore_from(|name| Ok(file.get(name).is_ok().then(|| file.load(name, &Device::Cpu)).transpose()?))
    }

    pub(super) fn restore_from(&mut self, load: impl Fn(&str) -> Result<Option<Tensor>>) -> Result<()> {
        let counters = load(COUNTERS)?.and_then(|counters| counters.to_vec1::<i64>().ok());
        let Some(&[update @ (0..), earlier_samples @ (0..), lanes @ 0..=0xffff_ffff]) = counters.as_deref() else {
            return Err(Error::input("the saved state of the learner has no counters"));
        };
        let clock = &mut self.session.context().clock;
        (clock.update, clock.earlier_samples) = (update as u64, earlier_samples as u64);
        if lanes > 0 {
            self.session.widen_lanes(lanes as usize)?;
        }
        self.session
            .state
            .all()
            .iter()
            .try_for_each(|stored| load(&stored.name)?.map_or(Ok(()), |value| stored.set_value(&value)))
    }
}
