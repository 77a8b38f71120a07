//! The sums behind training reports. Minibatches are added one by one, so it does not matter when they are fetched.

use serde::{Deserialize, Serialize};

use super::{Metrics, Number, Worst};
use crate::engine::Total;

/// A sum and a count for each criterion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sums(Vec<(Number, u64)>);

impl Sums {
    pub fn add(&mut self, totals: &[Total]) {
        self.0.resize(totals.len(), Default::default());
        for ((Number(sum), count), total) in self.0.iter_mut().zip(totals) {
            *sum += total.sum;
            *count += total.count;
        }
    }

    /// Returns the means and starts again. `None` if nothing was added.
    pub fn take(&mut self, criteria: &[String]) -> Option<Metrics> {
        let sums = (!self.0.is_empty()).then(|| self.0.drain(..))?;
        let mean = |(name, (Number(sum), count)): (&String, _)| Some((name.clone(), Total { sum, count }.mean()?));
        Some(Metrics(criteria.iter().zip(sums).filter_map(mean).collect()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    pub update: Sums,
    pub epoch: Sums,
    pub worst: Option<Worst>,
}

impl Tally {
    /// Adds a minibatch of step `step`. Returns whether its loss is finite.
    pub fn add(&mut self, step: u64, totals: &[Total]) -> bool {
        self.update.add(totals);
        self.epoch.add(totals);
        let Some(loss) = totals[0].mean() else { return true };
        if self.worst.is_none_or(|worst| loss > worst.loss.0 || !loss.is_finite()) {
            self.worst = Some(Worst { step, loss: Number(loss) });
        }
        loss.is_finite()
    }
}
