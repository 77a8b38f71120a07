//! Block momentum: the sum of what the workers have learned alone is one step of a momentum learner on a shared model.

use std::collections::{BTreeMap, HashSet};

use candle_core::Tensor;

use crate::diag::Result;
use crate::engine::Stepper;
use crate::learn::{BlockMomentum, Learner, momentum_of};
use crate::network::{Kind, Network};
use crate::workers::{Team, sum_tensors};

pub struct Block {
    settings: BlockMomentum,
    /// The model from which the block began.
    pub shared: Network,
    /// The stored variables that training may change.
    pub changing: Vec<String>,
    /// By parameter, from the first block's end on.
    pub velocities: BTreeMap<String, Tensor>,
    /// Of all workers, since the block began.
    pub samples: u64,
}

impl Block {
    pub fn new(settings: BlockMomentum, network: &Network, learner: &Learner) -> Result<Self> {
        let trained: HashSet<&str> =
            learner.groups.iter().flat_map(|group| &group.parameters).map(String::as_str).collect();
        let mut stored = network.stored();
        stored.retain(|variable| variable.kind() != Kind::Parameter || trained.contains(variable.name()));
        let changing = stored.iter().map(|variable| variable.name().to_owned()).collect();
        Ok(Self { settings, shared: network.copied()?, changing, velocities: BTreeMap::new(), samples: 0 })
    }

    pub fn is_full(&self, workers: usize) -> bool {
        self.samples >= self.settings.block_samples / workers as u64 * workers as u64
    }

    /// Moves the shared model, and makes `local` equal to it.
    pub fn join(&mut self, team: &Team, local: &Network, stepper: &Stepper) -> Result<()> {
        let BlockMomentum { block_samples, momentum, rate, nesterov, resets_momentum } = self.settings;
        let workers = team.size() as f64;
        // All workers count the samples of all, so that they agree on the momentum.
        let momentum = momentum.unwrap_or(1.0 - workers.recip()).powf(self.samples as f64 / block_samples as f64);
        let change = |name: &String| Ok((self.shared.variable(name)?.value()? - local.variable(name)?.value()?)?);
        let changes = sum_tensors(team, &self.changing.iter().map(change).collect::<Result<Vec<_>>>()?)?;
        for (name, change) in self.changing.iter().zip(changes) {
            let shared = self.shared.variable(name)?;
            let step = if shared.kind() == Kind::Parameter {
                let mut velocity = (change * ((1.0 - momentum) * rate))?;
                if let Some(earlier) = self.velocities.get(name) {
                    velocity = ((earlier * momentum)? + velocity)?;
                }
                self.velocities.insert(name.clone(), velocity.clone());
                velocity * if nesterov { 1.0 + momentum } else { 1.0 }
            } else {
                // Running statistics are averaged: momentum could make a variance negative.
                change / workers
            };
            let value = (shared.value()? - step?)?;
            shared.set_value(&value)?;
            local.variable(name)?.set_value(&value)?;
        }
        self.samples = 0;
        let momenta = self.changing.iter().filter_map(|name| stepper.session.state.get(&momentum_of(name)));
        momenta.filter(|_| resets_momentum).try_for_each(|momentum| momentum.reset())
    }
}
