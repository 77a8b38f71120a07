//! Dense layers, embeddings, attention and positions.

use super::reductions::{Over, softmax_along};
use super::{Arg, Call, Function, function};
use crate::diag::{Error, Result};
use crate::graph::{Distribution, Initializer, Var};
use crate::kernels::{Func, Library};
use crate::ops::{Link, concat};

const ROTARY_BASE: f64 = 10_000.0;

pub const FUNCTIONS: &[Function] = &[
    function(
        "dense",
        "x, units, bias=true, init=glorot_uniform(), share=None",
        "A fully connected layer over all static axes of `x`. Parameters: `W` [x's shape…, units], `b` [units].",
        |c| affine(c, c.node("x")?, c.size("units")?, "W", c.flag("bias")?.then_some("b")),
    ),
    function(
        "embedding",
        "x, units, init=glorot_uniform(), share=None",
        "Looks up a learned vector for each entry of a sparse or one-hot `x`, and sums them by weight. Parameters: \
         `E` [dimension, units].",
        embedding,
    ),
    function(
        "attention",
        "x, heads, causal=false, memory=x, init=glorot_uniform(), share=None, rotary=false",
        "Multi-head attention along the sequence axis. `rotary=true`, or a base in place of 10000, turns queries and keys by \
         their steps, with the two halves of a head as the pairs. Parameters: `Wq`, `Wk`, `Wv`, `Wo` [units, units], `bq`, `bk`, \
         `bv`, `bo`.",
        attention,
    ),
    function(
        "positions",
        "x, max_length, init=normal(0.02), share=None",
        "Adds a learned vector for each step. Parameters: `P` [max_length, x's shape…].",
        positions,
    ),
];

/// A layer's weights, whose last axis is its outputs.
pub(super) fn matrix<'g>(call: &Call<'_, 'g>, name: &str, shape: &[usize]) -> Result<Var<'g>> {
    call.parameter(name, shape, call.init()?.with_ranks(1, 0)?)
}

/// `x · weights + bias`, over all static axes of `x`.
pub(super) fn affine<'g>(
    call: &Call<'_, 'g>,
    x: Var<'g>,
    units: usize,
    weights: &str,
    bias: Option<&str>,
) -> Result<Var<'g>> {
    let weights = matrix(call, weights, &[x.shape(), vec![units]].concat())?;
    let product = x.flat().times(weights.with_shape(&[x.width(), units]), false)?;
    bias.map_or(Ok(product), |bias| Ok(product + call.zeros(bias, &[units])?))
}

fn embedding<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?;
    let dimension = x.shape().pop().ok_or_else(|| call.wrong("x", "a vector"))?;
    x.times(matrix(call, "E", &[dimension, call.size("units")?])?, false)
}

fn attention<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, heads) = (call.sequence("x")?, call.size("heads")?);
    let (memory, units) = (call.optional("memory", Call::sequence)?.unwrap_or(x), x.width());
    if x.rank() != 1 || !units.is_multiple_of(heads) {
        return Err(call.blame(
            "heads",
            Error::input(format!(
                "{heads} heads need a vector whose length they divide, not the shape {:?}",
                x.shape()
            )),
        ));
    }
    let project = |x: Var<'g>, part: &str| affine(call, x, units, &format!("W{part}"), Some(&format!("b{part}")));
    let (queries, keys, values) = (project(x, "q")?, project(memory, "k")?, project(memory, "v")?);
    let (queries, keys) = match call.arg("rotary") {
        Arg::Bool(false) => (queries, keys),
        _ if !(units / heads).is_multiple_of(2) => return Err(call.wrong("rotary", "false for heads of an odd length")),
        given => {
            let base = if matches!(given, Arg::Bool(true)) { ROTARY_BASE } else { call.positive("rotary")? };
            let of_queries = Rotation::new(queries, heads, base);
            let of_keys = if keys.rows() == queries.rows() { of_queries } else { Rotation::new(keys, heads, base) };
            (of_queries.apply(queries)?, of_keys.apply(keys)?)
        }
    };
    if call.scope.is_recurrent && call.has("memory") {
        return project(attend_stepwise(call, queries, keys, values)?, "o");
    }
    project(queries.attend(keys, values, heads, call.flag("causal")?)?, "o")
}

/// The cosine and sine of each step's angle, for each pair of a head.
#[derive(Clone, Copy)]
struct Rotation<'g>([Var<'g>; 2]);

impl<'g> Rotation<'g> {
    fn new(x: Var<'g>, heads: usize, base: f64) -> Self {
        let pairs = x.width() / heads / 2;
        let speeds = x.graph.table((0..pairs).map(|pair| base.powf(-(pair as f64) / pairs as f64)), &[pairs]);
        let angles = x.graph.step_numbers(x.rows()) * speeds;
        Self([&Library::COS, &Library::SIN].map(|function| angles.unary(Func::Library(function))))
    }

    fn apply(self, x: Var<'g>) -> Result<Var<'g>> {
        let ([cos, sin], depth) = (self.0, 2 * self.0[0].width());
        let [first, second] = x.with_shape(&[x.width() / depth, depth]).split();
        Ok(concat(&[first * cos - second * sin, second * cos + first * sin], 1)?.flat())
    }
}

/// Attention in which each query needs only its own row, as inside a recurrence: the memory's steps are a static axis.
fn attend_stepwise<'g>(call: &Call<'_, 'g>, queries: Var<'g>, keys: Var<'g>, values: Var<'g>) -> Result<Var<'g>> {
    let (heads, steps) = (call.size("heads")?, call.extent(keys.rows()));
    let depth = queries.width() / heads;
    let unpacked = |x: Var<'g>| x.unpack(steps)?.reshape(&[steps, heads, depth]);
    let mut is_seen = super::sequence::within(keys, 0).unpack(steps)?.with_shape(&[steps, 1, 1]);
    if call.flag("causal")? {
        is_seen = is_seen * is_seen.positions(&[0]).less_equal(call.graph.step_numbers(queries.rows()));
    }
    let scores = (unpacked(keys)? * queries.with_shape(&[heads, depth])).sum(&[2]) / (depth as f64).sqrt();
    // The floor is finite, so that an empty memory gives zeros.
    let weights = softmax_along(is_seen.select(scores, -1e30), Over::along(0));
    Ok((unpacked(values)? * weights).sum(&[0]).flat())
}

fn positions<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, length) = (call.sequence("x")?, call.size("max_length")?);
    let small = Initializer::Random { distribution: Distribution::Normal, scale: 0.02, fans: None, seed: None };
    let table =
        call.parameter("P", &[vec![length], x.shape()].concat(), if call.has("init") { call.init()? } else { small })?;
    Ok(x + table.take(Link::Position(length), x.rows())?)
}
