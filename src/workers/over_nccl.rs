//! Sums of values that stay on the workers' GPUs, through NCCL.
//!
//! NCCL would wait for ever for a worker that has failed. So the workers meet on the host before they start a sum, and
//! again after it: a sum is then either started by all, or known to be lost. Between the two meetings no thread makes
//! a call that waits for a GPU, which could block a sum of another thread's. The hosts run ahead of their GPUs, so
//! meeting costs those no time.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::Team;
use crate::diag::Result;
use crate::kernels::Fold;
use crate::kernels::cuda::{Address, Gpu, Ring};

/// How long the sums under way may take once a worker has failed.
const PATIENCE: Duration = Duration::from_secs(30);

/// Set by the first exchange on a GPU: to `None` if the workers cannot use NCCL.
pub(super) type Link = Arc<OnceLock<Option<Ring>>>;

impl Team {
    /// Whether each worker has a GPU of its own. All must make their first call at the same point.
    pub fn link_gpus(&self, gpu: &Gpu) -> Result<bool> {
        if self.link.get().is_none() {
            let ring = self.timed(|| self.join_ring(gpu))?;
            self.link.get_or_init(|| ring);
        }
        Ok(self.ring().is_some())
    }

    fn join_ring(&self, gpu: &Gpu) -> Result<Option<Ring>> {
        if self.gather(&gpu.uuid()?)?.into_iter().collect::<HashSet<_>>().len() < self.size() {
            return Ok(None);
        }
        let id = if self.leads() { Ring::new_id()? } else { Vec::new() };
        Ring::join(gpu, &self.gather(&id)?[0], self.rank(), self.size()).map(Some)
    }

    fn ring(&self) -> Option<&Ring> {
        self.link.get()?.as_ref()
    }

    /// Folds each run, given by its address and length, with those of the other workers and in place. That follows
    /// the work which the GPU has so far, and goes on beside later work.
    pub fn begin_sums(&self, runs: &[(Address, usize, Fold)]) -> Result<()> {
        let ring = self.ring().expect("the GPUs are linked before they sum");
        let bytes: usize = runs.iter().map(|(_, count, _)| count * size_of::<f32>()).sum();
        self.count_sent(2 * bytes * (self.size() - 1) / self.size());
        self.timed(|| {
            self.gather::<u8>(&[])?;
            ring.begin(runs)?;
            self.gather::<u8>(&[]).map(drop)
        })
    }

    /// Has the GPU's further work wait for the sums under way. Returns whether the GPUs are linked at all.
    pub fn finish_sums(&self) -> Result<bool> {
        self.ring().map_or(Ok(false), |ring| ring.finish().map(|()| true))
    }

    /// Fails if a sum had to be cut off, since what was computed from it is then worthless.
    pub fn end_sums_if_broken(&self) -> Result<()> {
        self.ring().filter(|_| self.is_broken()).map_or(Ok(()), |ring| ring.end_within(PATIENCE))
    }
}
