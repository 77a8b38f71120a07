//! Random values and dropout. All derive from the seed and the sample's place in the run, so runs replay exactly.

use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Rows, Type, Var};
use crate::ops::in_any_layout;

pub const FUNCTIONS: &[Function] = &[
    function(
        "dropout",
        "x, dropout_rate=0.0, seed=None, rate=dropout_rate",
        "In training, zeroes each element with the probability `dropout_rate` (or `rate`), and scales up the others.",
        dropout,
    ),
    function(
        "random.uniform",
        "shape, low=0.0, high=1.0, seed=None",
        "Uniform values, drawn once for each minibatch.",
        uniform,
    ),
    function(
        "random.uniform_like",
        "x, low=0.0, high=1.0, seed=None",
        "Uniform values of the shape and axes of `x`.",
        uniform,
    ),
    function(
        "random.normal",
        "shape, mean=0.0, scale=1.0, seed=None",
        "Normal values, drawn once for each minibatch.",
        normal,
    ),
    function(
        "random.normal_like",
        "x, mean=0.0, scale=1.0, seed=None",
        "Normal values of the shape and axes of `x`.",
        normal,
    ),
    function(
        "random.gumbel",
        "shape, loc=0.0, scale=1.0, seed=None",
        "Gumbel values, drawn once for each minibatch.",
        gumbel,
    ),
    function(
        "random.gumbel_like",
        "x, loc=0.0, scale=1.0, seed=None",
        "Gumbel values of the shape and axes of `x`.",
        gumbel,
    ),
    function(
        "random.bernoulli",
        "shape, mean=0.5, seed=None",
        "1 with the probability `mean`, else 0, drawn once for each minibatch.",
        bernoulli,
    ),
    function(
        "random.bernoulli_like",
        "x, mean=0.5, seed=None",
        "1 with the probability `mean`, else 0, in the shape and axes of `x`.",
        bernoulli,
    ),
];

fn drawn_type(call: &Call) -> Result<Type> {
    if call.has("x") { Ok(call.node("x")?.ty()) } else { Ok(Type::dense(Rows::One, call.sizes("shape")?)) }
}

fn unit<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    Ok(call.graph.uniform(call.seed()?, &drawn_type(call)?))
}

fn uniform<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let low = call.node("low")?;
    Ok(unit(call)? * (call.node("high")? - low) + low)
}

fn normal<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    Ok(call.graph.normal(call.seed()?, &drawn_type(call)?) * call.node("scale")? + call.node("mean")?)
}

fn gumbel<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    Ok(call.node("loc")? - (-unit(call)?.log()).log() * call.node("scale")?)
}

fn bernoulli<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    Ok(unit(call)?.less(call.node("mean")?))
}

fn dropout<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, seed) = (call.node("x")?, call.seed()?);
    let name = if call.has("rate") { "rate" } else { "dropout_rate" };
    let rate =
        call.read(name, "at least 0 and below 1", |arg| arg.number().filter(|rate| (0.0..1.0).contains(rate)))?;
    if !call.target.mode.training || rate == 0.0 {
        return Ok(x);
    }
    in_any_layout(&[x.dense()], |x| {
        Ok(x[0].only_where(call.graph.uniform(seed, &x[0].ty()).greater(rate)) * (1.0 - rate).recip())
    })
}
