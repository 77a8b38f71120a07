//! Reductions, and the functions that work along an axis: softmax and its kin.

use super::{Arg, Call, Function, function, other_function};
use crate::diag::{Error, Result};
use crate::graph::{Rows, Type, Var};
use crate::kernels::Fold;
use crate::ops::Meaning;

const REDUCTION: &str = "x, axis=None, keepdims=true";

pub const FUNCTIONS: &[Function] = &[
    function(
        "reduce_sum",
        REDUCTION,
        "The sum along `axis`: a number, a list, `'static'`, `'batch'` or `'all'`; all static axes if it is left out.",
        |c| reduce(c, Totals::Sum, |x, over| over.sum(x)),
    ),
    function("reduce_mean", REDUCTION, "The mean along `axis`.", |c| reduce(c, Totals::Mean, |x, over| over.mean(x))),
    function("reduce_max", REDUCTION, "The largest value along `axis`.", |c| {
        reduce(c, Totals::Mean, |x, over| over.max(x))
    }),
    function("reduce_min", REDUCTION, "The smallest value along `axis`.", |c| {
        reduce(c, Totals::Mean, |x, over| -over.max(-x))
    }),
    function("reduce_prod", REDUCTION, "The product along `axis`.", |c| reduce(c, Totals::Mean, product)),
    function("reduce_log_sum_exp", REDUCTION, "`log(reduce_sum(exp(x)))`, without overflow.", |c| {
        reduce(c, Totals::Mean, log_sum_exp)
    }),
    function("reduce_l1", REDUCTION, "The sum of absolute values along `axis`.", |c| {
        reduce(c, Totals::Sum, |x, over| over.sum(x.abs()))
    }),
    function("reduce_l2", REDUCTION, "The Euclidean norm along `axis`.", |c| {
        reduce(c, Totals::Mean, |x, over| over.sum(x.square()).sqrt())
    }),
    function("reduce_sum_square", REDUCTION, "The sum of squares along `axis`.", |c| {
        reduce(c, Totals::Sum, |x, over| over.sum(x.square()))
    }),
    function(
        "argmax",
        "x, axis=None",
        "The index of the first largest value along `axis`, or in the flattened sample.",
        |c| position_of_largest(c, c.node("x")?),
    ),
    function(
        "argmin",
        "x, axis=None",
        "The index of the first smallest value along `axis`, or in the flattened sample.",
        |c| position_of_largest(c, -c.node("x")?),
    ),
    function("hardmax", "x", "1 at the first largest value of the sample, and 0 elsewhere.", |c| {
        c.node("x").map(|x| x.positions(&x.all_axes()).equal(argmax(x, &x.all_axes())))
    }),
    function(
        "softmax",
        "x, axis=None",
        "Makes the values along `axis` positive, with the sum 1. It needs an axis where several are longer than 1.",
        softmax,
    ),
    function("log_softmax", "x, axis=None", "The logarithm of `softmax`, without overflow.", log_softmax),
    other_function(
        "top_k",
        "x, k, axis=-1",
        "Two results: the `k` largest values along `axis`, the largest first, and their indices.",
        top_k,
    ),
];

/// The axes that a reduction covers.
#[derive(Clone)]
pub(super) struct Over {
    pub axes: Vec<usize>,
    pub rows: bool,
}

impl Over {
    /// What the argument `axis` names of `x`; without it, all static axes.
    fn given(call: &Call, x: Var) -> Result<Self> {
        let mut over = Self { axes: Vec::new(), rows: false };
        for axis in call.arg("axis").items() {
            match (axis, axis.integer()) {
                (_, Some(axis)) => over.axes.push(call.resolve_axis("axis", axis, x.rank())?),
                (Arg::Text(name), _) if name == "batch" => over.rows = true,
                (Arg::Text(name), _) if name == "all" => over = Self { axes: x.all_axes(), rows: true },
                (Arg::Text(name), _) if name == "static" => over.axes = x.all_axes(),
                (Arg::None, _) => over.axes = x.all_axes(),
                _ => return Err(call.wrong("axis", "a whole number, a list of them, 'static', 'batch' or 'all'")),
            }
        }
        over.axes.sort_unstable();
        over.axes.dedup();
        Ok(over)
    }

    pub fn along(axis: usize) -> Self {
        Self { axes: vec![axis], rows: false }
    }

    pub fn sum<'g>(&self, x: Var<'g>) -> Var<'g> {
        x.fold(Fold::Sum, &self.axes, self.rows)
    }

    pub fn max<'g>(&self, x: Var<'g>) -> Var<'g> {
        x.fold(Fold::Max, &self.axes, self.rows)
    }

    /// How many elements of `x` go into each result.
    pub fn count<'g>(&self, x: Var<'g>) -> Var<'g> {
        x.graph.row_count(if self.rows { x.rows() } else { Rows::One }).max(1.0) * x.count(&self.axes) as f64
    }

    pub fn mean<'g>(&self, x: Var<'g>) -> Var<'g> {
        self.sum(x) / self.count(x)
    }
}

/// How a reduction over the samples counts when it is a loss or a metric.
#[derive(PartialEq)]
enum Totals {
    Sum,
    Mean,
}

fn reduce<'g>(
    call: &Call<'_, 'g>,
    totals: Totals,
    reduction: for<'a> fn(Var<'a>, &Over) -> Var<'a>,
) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    let over = Over::given(call, x)?;
    let is_whole = |axis: &Arg| matches!(axis, Arg::None) || matches!(axis, Arg::Text(name) if name == "all");
    let keeps_axes = call.flag("keepdims")? && !call.arg("axis").items().iter().any(is_whole);
    let mut result = reduction(x, &over);
    if !keeps_axes {
        let kept = x.shape().into_iter().enumerate().filter(|(axis, _)| !over.axes.contains(axis));
        result = result.reshape(&kept.map(|(_, length)| length).collect::<Vec<_>>())?;
    }
    Ok(if result.rows() == x.rows() { result } else { result.tallied(x.rows(), totals == Totals::Mean) })
}

fn product<'g>(x: Var<'g>, over: &Over) -> Var<'g> {
    // Zeros are counted apart, so that the gradient at a single zero is the product of the others.
    let (zeros, negatives) = (over.sum(x.is_zero()), over.sum(x.less(0.0)) * 0.5);
    let of_nonzero =
        over.sum(x.is_zero().select(1.0, x.abs()).log()).exp() * (negatives.floor().equal(negatives) * 2.0 - 1.0);
    of_nonzero * zeros.is_zero().select(1.0, over.sum(x.only_where(x.is_zero())).only_where(zeros.equal(1.0)))
}

/// The largest value, to shift by before `exp`; and the logarithm of the sum of the shifted powers.
pub(super) fn peak_and_log_sum<'g>(x: Var<'g>, over: &Over) -> (Var<'g>, Var<'g>) {
    let peak = over.max(x).stop_gradient();
    (peak, over.sum((x - peak).exp()).log())
}

fn log_sum_exp<'g>(x: Var<'g>, over: &Over) -> Var<'g> {
    let (peak, log_sum) = peak_and_log_sum(x, over);
    peak + log_sum
}

pub(super) fn argmax<'g>(x: Var<'g>, axes: &[usize]) -> Var<'g> {
    if x.is_sparse() && x.count(axes) == x.width() {
        return x.sparse_argmax();
    }
    let count = x.count(axes) as f64;
    // Where the largest is NaN, nothing equals it, and the index must still be in range.
    (count - (count - x.positions(axes)).only_where(x.equal(x.largest(axes))).largest(axes).max(1.0)).stop_gradient()
}

fn position_of_largest<'g>(call: &Call<'_, 'g>, x: Var<'g>) -> Result<Var<'g>> {
    let over = Over::given(call, x)?;
    if over.rows {
        return Err(call.wrong("axis", "static"));
    }
    let position = argmax(x, &over.axes);
    if call.has("axis") { Ok(position) } else { position.reshape(&[]) }
}

/// The axis of the classes, which may be left out only where there is no doubt.
pub(super) fn class_axes(call: &Call, x: Var) -> Result<Over> {
    if !call.has("axis") && x.shape().iter().filter(|&&length| length > 1).count() > 1 {
        return Err(Error::input(format!("the shape {:?} has several axes that could be the classes", x.shape()))
            .hint("say which, as in `axis=0`"));
    }
    Over::given(call, x)
}

fn softmax<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    Ok(softmax_along(x, class_axes(call, x)?))
}

pub(super) fn softmax_along(x: Var, over: Over) -> Var {
    let powers = (x - over.max(x)).exp();
    let y = as_softmax(powers / over.sum(powers), x, &over, false);
    y.with_gradient(&[x], &[y], move |up, saved| Ok(vec![(up - over.sum(up * saved[0])) * saved[0]]))
}

fn as_softmax<'g>(y: Var<'g>, x: Var<'g>, over: &Over, is_logarithm: bool) -> Var<'g> {
    let long_axes: Vec<usize> = over.axes.iter().copied().filter(|&axis| x.shape()[axis] > 1).collect();
    match long_axes[..] {
        [axis] if !over.rows => y.meaning(Meaning::Softmax { axis, is_logarithm }, &[x]),
        _ => y,
    }
}

fn log_softmax<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    let over = class_axes(call, x)?;
    let (peak, log_sum) = peak_and_log_sum(x, &over);
    let y = as_softmax(x - peak - log_sum, x, &over, true);
    Ok(y.with_gradient(&[x], &[y], move |up, saved| Ok(vec![up - saved[0].exp() * over.sum(up)])))
}

fn top_k<'g>(call: &Call<'_, 'g>) -> Result<Arg<'g>> {
    let (x, k) = (call.node("x")?.dense(), call.size("k")?);
    let axis = call.axis("axis", x.rank())?;
    let (last, length) = (x.rank() - 1, x.shape()[axis]);
    if k > length {
        return Err(call.wrong("k", &format!("at most the axis's length, {length}")));
    }
    let lines = x.move_axis(axis, last);
    let shape = [&lines.shape()[..last], &[k]].concat();
    let indices = call.graph.on_host("top_k", &[lines], Type::dense(x.rows(), shape), true, move |host| {
        let best = |line: &[f64]| {
            let (mut order, by_value) =
                ((0..length).collect::<Vec<_>>(), |a: &usize, b: &usize| line[*b].total_cmp(&line[*a]).then(a.cmp(b)));
            order.select_nth_unstable_by(k - 1, by_value);
            order[..k].sort_unstable_by(by_value);
            order.into_iter().take(k).map(|index| index as f64)
        };
        Ok(host.inputs[0].chunks(length).flat_map(best).collect())
    });
    let indices = indices.meaning(Meaning::TopIndices, &[lines]);
    Ok(Arg::nodes([lines.pick(indices)?, indices.stop_gradient()].map(|result| result.move_axis(last, axis))))
}
