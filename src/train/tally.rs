//! The sums and the evidence behind reports. Minibatches are added one by one, so it does not matter when they are fetched.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Evaluated, Number, Worst};
use crate::engine::Total;
use crate::metrics::Evidence;

/// A criterion's sum and count, and its evidence if it is a metric over a whole pass. That may be large, and several
/// workers copy their state before each step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Sum(Number, u64, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Arc<Evidence>>);

/// One for each criterion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sums(Vec<Sum>);

impl Sums {
    pub fn add(&mut self, totals: &[Total]) {
        self.0.resize(totals.len(), Sum::default());
        for (Sum(Number(sum), count, evidence), total) in self.0.iter_mut().zip(totals) {
            *sum += total.sum;
            *count += total.count;
            match (evidence, &total.evidence) {
                (Some(evidence), Some(more)) => Arc::make_mut(evidence).merge(more),
                (evidence, Some(first)) => *evidence = Some(Arc::new(first.clone())),
                (_, None) => {}
            }
        }
    }

    /// Returns the values, with no count of samples, and starts again. `None` if nothing was added.
    pub fn take(&mut self, criteria: &[String]) -> Option<Evaluated> {
        let (sums, mut measured) = ((!self.0.is_empty()).then(|| self.0.drain(..))?, Evaluated::default());
        for (name, Sum(Number(sum), count, evidence)) in criteria.iter().zip(sums) {
            let value = evidence.map(|evidence| Arc::unwrap_or_clone(evidence).value());
            measured.undefined.extend(value.and_then(Result::err).map(|reason| (name.clone(), reason)));
            let value = value.map(|value| value.unwrap_or(f64::NAN)).or(Total { sum, count, evidence: None }.mean());
            measured.metrics.0.extend(value.map(|value| (name.clone(), value)));
        }
        Some(measured)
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
