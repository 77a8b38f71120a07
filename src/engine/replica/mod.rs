//! One worker's side of learning together: what it exchanges and when, and the state that only it has.

mod block;
mod saved;

use self::block::Block;
use super::observer::of_all_workers;
use super::spread::Sharing;
use super::{Stepper, Total};
use crate::diag::Result;
use crate::learn::{Learner, Scheme};
use crate::network::Network;
use crate::workers::{Residuals, Team};

/// It works beside a [`Stepper`], which all its methods must be given.
pub struct Replica {
    team: Team,
    /// The one that the stepper trains.
    network: Network,
    residuals: Option<Residuals>,
    block: Option<Block>,
    /// Under block momentum: whether this worker had samples in each minibatch whose totals are not yet taken.
    had_samples: Vec<bool>,
}

impl Replica {
    /// Makes `stepper`, which has seen whole minibatches so far, take this worker's part of each from now on.
    ///
    /// Under truncated back-propagation, `owners` has the worker of each sequence of the last minibatch.
    pub fn new(
        team: &Team,
        scheme: Scheme,
        (network, learner): (&Network, &Learner),
        stepper: &mut Stepper,
        owners: &[usize],
    ) -> Result<Self> {
        let (residuals, mut block) = ((scheme == Scheme::Quantized).then(Residuals::default), None);
        match scheme {
            Scheme::BlockMomentum(settings) => block = Some(Block::new(settings, network, learner)?),
            Scheme::DataParallel => stepper.join(team)?,
            Scheme::Quantized => stepper.session.share(Sharing { team: team.clone(), residuals: residuals.clone() })?,
        }
        saved::keep_own_lanes(stepper, owners, team.rank())?;
        Ok(Self { team: team.clone(), network: network.clone(), residuals, block, had_samples: Vec::new() })
    }

    /// The model that all workers agree on.
    pub fn model(&self) -> &Network {
        self.block.as_ref().map_or(&self.network, |block| &block.shared)
    }

    /// Whether [`Replica::model`] has learned from every sample so far.
    pub fn is_settled(&self) -> bool {
        self.block.as_ref().is_none_or(|block| block.samples == 0)
    }

    /// Whether each worker has all that is needed to go on, lanes aside.
    pub fn is_like_the_others(&self) -> bool {
        self.residuals.is_none() && self.block.is_none()
    }

    /// Notes a minibatch of `samples` in all, of which this worker may have none.
    pub fn note_minibatch(&mut self, samples: u64, has_samples: bool) {
        if let Some(block) = &mut self.block {
            block.samples += samples;
            self.had_samples.push(has_samples);
        }
    }

    /// Joins the workers' models if a block is full. An epoch ends its last block.
    pub fn end_step(&mut self, stepper: &Stepper, ends_epoch: bool) -> Result<()> {
        match self.block.as_mut().filter(|block| ends_epoch || block.is_full(self.team.size())) {
            Some(block) => self.team.timed(|| block.join(&self.team, &self.network, stepper)),
            None => Ok(()),
        }
    }

    /// As [`Stepper::take_totals`], for whole minibatches.
    pub fn take_totals(&mut self, stepper: &mut Stepper, criteria: usize) -> Result<Vec<Vec<Total>>> {
        let own = stepper.take_totals()?;
        if self.block.is_none() {
            return Ok(own);
        }
        let (mut own, mut numbers, mut evidence) = (own.into_iter(), Vec::new(), Vec::new());
        for had_samples in self.had_samples.drain(..) {
            let totals = had_samples.then(|| own.next()).flatten().unwrap_or(vec![Total::default(); criteria]);
            numbers.extend(totals.iter().map(|total| [total.sum, total.count as f64]));
            evidence.extend(totals.into_iter().map(|total| total.evidence));
        }
        let evidence = of_all_workers(&self.team, &evidence)?.into_iter();
        let mut totals: Vec<Total> = evidence.map(|evidence| Total { evidence, ..Total::default() }).collect();
        for part in self.team.timed(|| self.team.gather(&numbers))? {
            for (total, [sum, count]) in totals.iter_mut().zip(part) {
                total.sum += sum;
                total.count += count as u64;
            }
        }
        Ok(totals.chunks(criteria).map(Vec::from).collect())
    }
}
