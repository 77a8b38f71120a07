//! The node of a metric over a whole pass.
//!
//! Training and evaluation do not run it: they fetch its two operands, and gather evidence from them. Asked for as any
//! other node, it gives its value over the minibatch.

use std::fmt;

use super::no_gradient;
use crate::diag::{Error, Result};
use crate::graph::{Call, Gradients, Graph, Op, Site, Type, Value, Var};
use crate::metrics::Evidence;

/// Holds the evidence of no samples.
#[derive(Clone)]
pub struct PassMetric(pub Evidence);

impl fmt::Debug for PassMetric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a metric over a whole pass")
    }
}

impl Op for PassMetric {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let mut evidence = self.0.clone();
        evidence.observe(&call.host(0)?, &call.host(1)?);
        Ok(vec![call.tensor(vec![evidence.value().unwrap_or(f64::NAN)])?.into()])
    }

    fn gradient<'g>(&self, _: &Site<'g>) -> Result<Gradients<'g>> {
        no_gradient("a metric over a whole pass")
    }

    fn is_rowwise(&self) -> bool {
        false
    }
}

impl Graph {
    /// Both `operands` have dynamic axes.
    pub fn pass_metric(&self, empty: Evidence, operands: [Var; 2]) -> Var<'_> {
        self.apply(PassMetric(empty), &operands.map(Var::dense), Type::scalar())
    }

    /// Fails if anything is computed from such a metric, which would quietly be a mean over minibatches.
    pub fn check_pass_metrics(&self) -> Result<()> {
        let entries = self.entries();
        let is_metric = |number: usize| entries[number].op_as::<PassMetric>().is_some();
        let Some(user) = entries.iter().find(|entry| entry.inputs.iter().any(|input| is_metric(input.0))) else {
            return Ok(());
        };
        let error =
            Error::input("a metric over a whole pass is known only at its end, so nothing can be computed from it");
        Err(user.origin.blame(error.hint("give it a key of its own, and name that in `training.metrics`")))
    }
}
