//! Losses and metrics as sums over samples, with the counts to divide them by.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::autodiff::gradients;
use crate::diag::{Error, Result};
use crate::graph::{Node, Rows, Tally, Type, Var};
use crate::kernels::Func;
use crate::metrics::Evidence;
use crate::ops::{Map, PassMetric, concat};

/// A criterion summed over samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Total {
    pub sum: f64,
    pub count: u64,
    /// For a metric over a whole pass, in place of the sum.
    pub evidence: Option<Evidence>,
}

impl Total {
    /// `None` if there were no samples.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }
}

/// A criterion's sum over the minibatch, and the rows that are its samples. A metric over a whole pass has no sum.
pub fn summed(criterion: Var) -> Result<(Var, Rows)> {
    if let Some((PassMetric(_), operands)) = criterion.made_by() {
        return Ok((criterion.graph.number(0.0), operands[0].rows()));
    }
    let tally = match criterion.rows() {
        // With no reduction over samples, as for a weight's norm, the value stands for each sample.
        Rows::One => tally(criterion)?.unwrap_or(Tally { rows: Rows::Batch, is_mean: true }),
        rows => Tally { rows, is_mean: false },
    };
    let origin = criterion.graph.set_origin(criterion.entry().origin);
    let sum = if tally.is_mean { criterion.total() * criterion.graph.row_count(tally.rows) } else { criterion.total() };
    criterion.graph.set_origin(origin);
    Ok((sum, tally.rows))
}

/// Each sequence's part in a criterion's sum. Where the samples have been reduced already, that is what they put in,
/// times the sum's slope for it: exact for sums and means.
pub fn shares(criterion: Var) -> Result<Var> {
    let (graph, each) = (criterion.graph, Type::dense(Rows::Batch, []));
    if criterion.rows() != Rows::One {
        return criterion.dense().sum_to(&each);
    }
    let (mut seen, mut open, mut operands) = (BTreeSet::new(), vec![criterion.node], Vec::new());
    while let Some(var) = open.pop().map(|node| graph.var(node)) {
        match var.rows() {
            _ if !seen.insert(var.node) || var.is_sparse() => {}
            Rows::One => open.extend(var.entry().inputs),
            _ => operands.push(var),
        }
    }
    let slopes = gradients(summed(criterion)?.0, graph.number(1.0), &operands)?;
    let parts = operands.iter().zip(slopes).filter_map(|(&operand, slope)| Some((operand * slope?).sum_to(&each)));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    parts.into_iter().reduce(|sum, part| sum + part).map_or_else(|| criterion.total().expand(&each), Ok)
}

/// What a value without dynamic axes means follows from the reductions over samples that it is computed from: it is a
/// sum if it grows with their number, as a sum times a mean does and a sum over a sum does not.
fn tally(criterion: Var) -> Result<Option<Tally>> {
    let entries = criterion.graph.entries();
    let (mut parts, mut open) = (BTreeSet::new(), vec![criterion.node]);
    while let Some(node) = open.pop() {
        if entries[node.0].ty.rows == Rows::One && parts.insert(node) && entries[node.0].tally.is_none() {
            open.extend(&entries[node.0].inputs);
        }
    }
    // For each node, the samples that it stands for, and the power of their number that it grows with.
    let mut growths: HashMap<Node, (Rows, i32)> = HashMap::new();
    for node in parts {
        let entry = &entries[node.0];
        let operands: Vec<_> = entry.inputs.iter().map(|input| growths.get(input).copied()).collect();
        let power = |operand: usize| operands[operand].map_or(0, |(_, power)| power);
        let growth = match (entry.tally, operands.iter().flatten().max(), entry.op_as::<Map>()) {
            (Some(tally), ..) => (tally.rows, i32::from(!tally.is_mean)),
            (_, None, _) => continue,
            (_, Some(&(rows, _)), Some(Map(Func::Mul))) => (rows, power(0).saturating_add(power(1))),
            (_, Some(&(rows, _)), Some(Map(Func::Div))) => (rows, power(0).saturating_sub(power(1))),
            (_, Some(&(rows, _)), _) => (rows, operands.iter().flatten().map(|&(_, power)| power).max().unwrap_or(0)),
        };
        let is_mixed = operands.iter().flatten().any(|&(_, power)| (power > 0) != (growth.1 > 0));
        if is_mixed && matches!(entry.op_as::<Map>(), Some(Map(Func::Add | Func::Sub))) {
            let error = Error::input("a loss or metric adds a sum over the samples to a mean over them");
            return Err(entry.origin.blame(error.hint("reduce both in the same way")));
        }
        growths.insert(node, growth);
    }
    Ok(growths.get(&criterion.node).map(|&(rows, power)| Tally { rows, is_mean: power <= 0 }))
}

/// The sums as one vector, so that a device hands them over in one copy.
pub fn joined<'g>(sums: &[Var<'g>]) -> Result<Var<'g>> {
    concat(&sums.iter().map(|sum| sum.flat()).collect::<Vec<_>>(), 0)
}
