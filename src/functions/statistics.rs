//! Statistics of the data: fixed before training, or running over an epoch.

use super::elementwise::combined;
use super::{Call, Function, Moment, Statistic, function};
use crate::diag::{Error, Result};
use crate::graph::{Role, Rows, Source, Var};
use crate::kernels::Fold;

pub const FUNCTIONS: &[Function] = &[
    function(
        "mean",
        "*operands",
        "Of one operand: its mean for each dimension over the training data, computed before training and saved with \
         the model. Of several: their elementwise mean.",
        |c| match c.nodes("operands")?[..] {
            [x] => statistic(c, x, Moment::Mean),
            ref several => Ok(combined(c, |a, b| a + b)? / several.len() as f64),
        },
    ),
    function(
        "inv_std_dev",
        "x",
        "One over the standard deviation of each dimension over the training data; at most 100,000.",
        |c| statistic(c, c.node("x")?, Moment::InvStdDev),
    ),
    function("normalize", "x", "`(x - mean(x)) * inv_std_dev(x)`.", |c| {
        let x = c.node("x")?;
        Ok((x - statistic(c, x, Moment::Mean)?) * statistic(c, x, Moment::InvStdDev)?)
    }),
    function("per_dim_mean_variance_normalize", "operand, mean, inv_stddev", "`(operand - mean) * inv_stddev`.", |c| {
        Ok((c.node("operand")? - c.node("mean")?) * c.node("inv_stddev")?)
    }),
    function(
        "epoch_accumulator",
        "x",
        "The mean of all samples since the epoch or the evaluation pass began, this minibatch included. It has no \
         gradient.",
        epoch_accumulator,
    ),
];

fn statistic<'g>(call: &Call<'_, 'g>, x: Var<'g>, moment: Moment) -> Result<Var<'g>> {
    if x.rows() == Rows::One {
        return Err(Error::input("a statistic of the data needs an operand that depends on an input")
            .hint("for the mean of a value's elements, use `reduce_mean`"));
    }
    let constant = call.saved(if moment == Moment::Mean { "mean" } else { "inv_std_dev" }, &x.shape(), f64::NAN)?;
    if let Source::Stored(stored) = constant.entry().source {
        call.target.statistics.borrow_mut().push(Statistic { stored, of: x.node, moment });
    }
    Ok(constant)
}

fn epoch_accumulator<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    // Kahan's summation: each total has a second part that keeps what rounding took from it.
    let accumulate = |name: &str, added: Var<'g>| -> Result<Var<'g>> {
        let (total, lost) =
            (call.state(name, Role::PassState, &added.shape())?, call.state("lost", Role::PassState, &added.shape())?);
        let owed = added + lost;
        // A node with a rule of its own is never looked through, and so can be a trigger.
        let sum = (total + owed).stop_gradient();
        call.graph.assign(total, sum, Some(sum));
        call.graph.assign(lost, owed - (sum - total), Some(sum));
        Ok(sum)
    };
    let mean = accumulate("sum", x.fold(Fold::Sum, &[], true))?
        / accumulate("count", call.graph.row_count(x.rows()))?.max(1.0);
    Ok(super::forward_only("`epoch_accumulator`", mean, x).tallied(x.rows(), true))
}
