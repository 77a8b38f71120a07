//! Losses as PyTorch has them: on logits, and as means over the elements of a sample.

use super::criteria::{class_entropy, classes, pair};
use super::elementwise::softplus;
use super::reductions::{Over, peak_and_log_sum};
use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Node, Rows, Var};
use crate::ops::in_any_layout;

/// The note on a criterion that is the sum of one node over that of another. An evaluation divides the sums of its whole pass.
pub struct Quotient(pub [Node; 2]);

pub const FUNCTIONS: &[Function] = &[
    function(
        "cross_entropy",
        "output, target, weight=None, ignore_index=None, label_smoothing=0, axis=0",
        "The cross-entropy of scores and a one-hot target, averaged over any other axes. `weight` has a number for each \
         class, and targets of the class `ignore_index` do not count, nor do a mask's ignored pixels, which are all \
         zeros. The mean is then over the weights of the minibatch's targets, as in PyTorch.",
        cross_entropy,
    ),
    function(
        "binary_cross_entropy_with_logits",
        "output, target, pos_weight=1",
        "The mean `binary_cross_entropy` of `sigmoid(output)`, with positive targets counted `pos_weight` times.",
        |c| {
            let weight = c.node("pos_weight")?;
            mean_of(c, |x, target| softplus(-x) * (target * weight) + softplus(x) * (1.0 - target), weight.rank() == 0)
        },
    ),
    function("mse", "output, target", "The mean of the squared differences. `squared_error` is their sum.", |c| {
        mean_of(c, |output, target| (output - target).square(), true)
    }),
    function("mae", "output, target", "The mean of the absolute differences.", |c| {
        mean_of(c, |output, target| (output - target).abs(), true)
    }),
    function(
        "huber",
        "output, target, delta=1",
        "The mean of half the squared differences up to `delta`, beyond which they count linearly.",
        huber,
    ),
];

/// With `in_any_order`, `each` does not care how the axes lie.
fn mean_of<'g>(call: &Call<'_, 'g>, each: impl Fn(Var<'g>, Var<'g>) -> Var<'g>, in_any_order: bool) -> Result<Var<'g>> {
    let (output, target) = pair(call)?;
    let losses = match in_any_order {
        true => in_any_layout(&[output, target], |operands| Ok(each(operands[0], operands[1])))?,
        false => each(output, target),
    };
    losses.mean(&losses.all_axes()).reshape(&[])
}

fn huber<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let delta = call.positive("delta")?;
    let each = |output: Var<'g>, target: Var<'g>| {
        let distance = (output - target).abs();
        let near = distance.min(delta);
        near * (distance - near * 0.5)
    };
    mean_of(call, each, true)
}

fn cross_entropy<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (scores, target, over) = classes(call, ["output", "target"])?;
    let (count, graph) = (scores.count(&over.axes), call.graph);
    let smoothing = call.fraction("label_smoothing")?;
    let along_classes: Vec<usize> = scores
        .shape()
        .iter()
        .enumerate()
        .map(|(axis, &length)| if over.axes.contains(&axis) { length } else { 1 })
        .collect();
    let weights = call.optional("weight", |call, name| {
        let misfit = |_| call.wrong(name, &format!("a number for each of the {count} classes"));
        call.weights(name)?.reshape(&along_classes).map_err(misfit)
    })?;
    let counts = call.optional("ignore_index", |call, name| {
        let class = call.read(name, &format!("a class from 0 to {}", count - 1), |arg| {
            arg.integer().filter(|&class| (0..count as isize).contains(&class))
        })?;
        Ok(graph.table((0..count as isize).map(|other| f64::from(other != class)), &along_classes))
    })?;
    // For each cell, the number that its target's class has.
    let of_target =
        |numbers: Var<'g>| if target.is_sparse() { numbers.dot(target) } else { Ok(over.sum(numbers * target)) };
    let is_marked = (count < scores.width()).then(|| over.sum(target).is_zero().is_zero());
    let counted = counts.map(of_target).transpose()?.or(is_marked);
    let weight =
        weights.map(|weights| of_target(counts.map_or(weights, |counts| weights * counts))).transpose()?.or(counted);

    let plain = class_entropy(scores, target, &over)?;
    let mut losses = match weight {
        Some(weight) => (plain * weight).only_where(weight),
        None => plain.only_where(of_target(graph.table((0..count).map(|_| 1.0), &along_classes))?),
    };
    if smoothing > 0.0 {
        let ((peak, log_sum), weights) = (peak_and_log_sum(scores, &over), weights.unwrap_or(graph.number(1.0)));
        let spread = over.sum((peak - scores + log_sum) * weights) * (smoothing / count as f64);
        losses = losses * (1.0 - smoothing) + counted.map_or(spread, |counted| spread * counted);
    }
    let mean = losses.mean(&losses.all_axes()).reshape(&[])?;
    let Some(weight) = weight else { return Ok(mean) };
    let mean_weight = Over { axes: weight.all_axes(), rows: true }.mean(weight).reshape(&[])?.stop_gradient();
    let loss = mean / mean_weight.is_zero().select(1.0, mean_weight);
    if call.target.mode.training || weight.rows() == Rows::One {
        return Ok(loss);
    }
    Ok(loss.note(Quotient([losses, weight].map(|x| x.sum(&x.all_axes()).node))))
}
