//! The everyday losses and metrics.

use super::elementwise::softplus;
use super::reductions::{Over, argmax, class_axes, peak_and_log_sum};
use super::{Call, Function, function};
use crate::diag::{Error, Result};
use crate::graph::{Type, Var, broadcast, elements};
use crate::kernels::Func;
use crate::ops::{Map, in_any_layout};

const VECTORS: [&str; 2] = ["output_vector", "target_vector"];

pub const FUNCTIONS: &[Function] = &[
    function(
        "cross_entropy_with_softmax",
        "output_vector, target_vector, axis=None",
        "The cross-entropy between the softmax of the scores and the target, along `axis`.",
        |c| classes(c, VECTORS).and_then(|(scores, target, over)| class_entropy(scores, target, &over)),
    ),
    function(
        "classification_error",
        "output_vector, target_vector, axis=None, topN=1",
        "1 unless the target's class is among the `topN` highest scores; the mean over any other axes.",
        classification_error,
    ),
    function("squared_error", "output, target", "The sum of the squared differences; `mse` is their mean.", |c| {
        let (output, target) = pair(c)?;
        let squares = (output - target).square();
        squares.sum(&squares.all_axes()).reshape(&[])
    }),
    function(
        "binary_cross_entropy",
        "output, target",
        "`-target·log(output) - (1 - target)·log(1 - output)`, for each element.",
        binary_cross_entropy,
    ),
    function(
        "weighted_binary_cross_entropy",
        "output, target, weight",
        "`weight` times `binary_cross_entropy`.",
        |c| Ok(binary_cross_entropy(c)? * c.node("weight")?),
    ),
    function(
        "fmeasure",
        "output, target, beta=1",
        "1 minus the F-measure of soft predictions: of each channel for an image, and otherwise of the whole sample.",
        fmeasure,
    ),
];

pub(super) fn long_axes(x: Var) -> Vec<usize> {
    x.shape().into_iter().filter(|&length| length > 1).collect()
}

pub(super) fn clash(call: &Call, name: &str, output: Var, target: Var) -> Error {
    let message = format!("the output has the shape {:?}, but the target has {:?}", output.shape(), target.shape());
    let hint = match target.width() {
        1 => "for a class number, give the target's input as many values as there are classes; readers make it one-hot",
        _ => "give the last layer as many units as the target has",
    };
    call.blame(name, Error::input(message).hint(hint))
}

/// The output and the target. Axes of length 1 do not count, and so never blow a pair of vectors up into a matrix.
pub(super) fn pair<'g>(call: &Call<'_, 'g>) -> Result<(Var<'g>, Var<'g>)> {
    let (output, target) = (call.node("output")?, call.node("target")?);
    if long_axes(output) == long_axes(target) {
        return Ok((output, target.reshape(&output.shape())?));
    }
    let is_spread = broadcast(&output.shape(), &target.shape())
        .is_ok_and(|shape| elements(&shape) == output.width().max(target.width()));
    if is_spread { Ok((output, target)) } else { Err(clash(call, "target", output, target)) }
}

/// The scores, the target and the axis of the classes.
pub(super) fn classes<'g>(call: &Call<'_, 'g>, names: [&str; 2]) -> Result<(Var<'g>, Var<'g>, Over)> {
    let (scores, target) = (call.node(names[0])?.dense(), call.node(names[1])?);
    if long_axes(scores) != long_axes(target) {
        return Err(clash(call, names[1], scores, target));
    }
    let over = class_axes(call, scores)?;
    if over.rows {
        return Err(call.wrong("axis", "static"));
    }
    if scores.count(&over.axes) == 1 {
        return Err(Error::input("there is only one class, so its softmax is always 1")
            .hint("for yes or no, use `binary_cross_entropy(sigmoid(score), target)`"));
    }
    let target = target.reshape(&scores.shape())?;
    let is_one_vector = scores.count(&over.axes) == scores.width();
    let [scores, target] = super::on_same_rows([scores, if is_one_vector { target } else { target.dense() }])?;
    Ok((scores, target, over))
}

pub(super) fn class_entropy<'g>(scores: Var<'g>, target: Var<'g>, over: &Over) -> Result<Var<'g>> {
    let (peak, log_sum) = peak_and_log_sum(scores, over);
    // The gate keeps a masked score of minus infinity out of the sum.
    let of_target =
        if target.is_sparse() { scores.dot(target)? } else { over.sum((scores * target).only_where(target)) };
    Ok((peak - of_target + log_sum).with_gradient(&[scores, target], &[scores, target, peak, log_sum], |up, saved| {
        let (scores, target) = (saved[0], saved[1]);
        let softmax = (scores - saved[2] - saved[3]).exp();
        let of_scores =
            if target.is_sparse() { (softmax * up).add_scaled(-up, target)? } else { (softmax - target) * up };
        Ok(vec![of_scores, -(scores * up)])
    }))
}

fn classification_error<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (scores, target, over) = classes(call, VECTORS)?;
    let class = argmax(target, &over.axes);
    let wrong = match call.size("topN")? {
        1 => argmax(scores, &over.axes).equal(class).is_zero(),
        top => {
            let positions = scores.positions(&over.axes);
            let own = over.sum(scores.only_where(positions.equal(class)));
            over.sum(scores.less_equal(own).is_zero() + scores.equal(own) * positions.less(class))
                .greater_equal(top as f64)
        }
    };
    wrong.mean(&wrong.all_axes()).reshape(&[1])
}

fn binary_cross_entropy<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (output, target) = pair(call)?;
    in_any_layout(&[output, target], |operands| {
        let (output, target) = (operands[0], operands[1]);
        // A sigmoid rounds to exactly 0 or 1 long before its operand is extreme, so a known operand is used.
        if let Some((_, logits)) = output.made_by::<Map>().filter(|(op, _)| op.0 == Func::Sigmoid) {
            return Ok(softplus(-logits[0]) * target + softplus(logits[0]) * (1.0 - target));
        }
        let log = |probability: Var<'g>| probability.is_zero().select(1e-37, probability).log();
        Ok(-(log(output) * target + log(1.0 - output) * (1.0 - target)))
    })
}

fn fmeasure<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((output, target), weight) = (pair(call)?, call.number("beta")?.powi(2));
    let is_image = output.rank() == 3;
    let total = |x: Var<'g>| if is_image { x.sum(&[1, 2]) } else { x.sum(&x.all_axes()).with_shape(&[]) };
    let target = target.expand(&Type::dense(target.rows(), output.shape()))?;
    // With precision and recall multiplied out, a sample without positives is no division by zero.
    let all = total(target) * weight + total(output);
    Ok(1.0 - total(output * target) * (1.0 + weight) / all.is_zero().select(1.0, all))
}
