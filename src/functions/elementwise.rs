//! Functions of single elements. A new one is one entry here: a formula, and a slope only where that is more exact or
//! cheaper than the formula's own gradient. It then fuses, on every device, like all the others.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use super::{Call, Function, function};
use crate::diag::{Result, bail};
use crate::graph::Var;
use crate::kernels::{Func, Half, Library};
use crate::ops::in_any_layout;

const BOTH: &str = "left, right";

/// A function of the C library, with its slope at `x`, where the function's value is `y`.
macro_rules! library {
    ($name:ident, $help:literal, |$x:pat_param, $y:pat_param| $slope:expr) => {
        function(stringify!($name), "x", $help, |c| with_slope(c.node("x")?, |x| library!($name, x), |$x, $y| $slope))
    };
    ($name:ident, $x:expr) => {
        $x.unary(Func::Library(&Library { name: stringify!($name), apply: libm::$name }))
    };
}

pub const FUNCTIONS: &[Function] = &[
    function("plus", "*operands", "The sum of two or more operands.", |c| combined(c, |a, b| a + b)),
    function("sum", "*operands", "The sum of the operands, element by element.", |c| combined(c, |a, b| a + b)),
    function("minus", BOTH, "`left - right`.", |c| both(c, |a, b| a - b)),
    function("element_times", "*operands", "The product of two or more operands.", |c| combined(c, |a, b| a * b)),
    function("element_divide", BOTH, "`left / right`.", |c| both(c, |a, b| a / b)),
    function("element_max", "*operands", "The largest of the operands.", |c| combined(c, |a, b| a.max(b))),
    function("element_min", "*operands", "The smallest of the operands.", |c| combined(c, |a, b| a.min(b))),
    function("log_add_exp", "*operands", "`log(exp(a) + exp(b))`, without overflow.", |c| combined(c, log_add_exp)),
    function("pow", "base, exponent", "`base` to the power `exponent`.", |c| pow(c.node("base")?, c.node("exponent")?)),
    function("negate", "x", "`-x`.", |c| Ok(-c.node("x")?)),
    function("abs", "x", "The absolute value.", |c| Ok(c.node("x")?.abs())),
    function("square", "x", "`x * x`.", |c| Ok(c.node("x")?.square())),
    function("sqrt", "x", "The square root; NaN below 0.", |c| Ok(c.node("x")?.sqrt())),
    function("reciprocal", "x", "`1 / x`.", |c| Ok(1.0 / c.node("x")?)),
    function("exp", "x", "e to the power `x`.", |c| Ok(c.node("x")?.exp())),
    function("log", "x", "The natural logarithm; `-inf` at 0 and NaN below.", |c| Ok(c.node("x")?.log())),
    function("cntk.log", "x", "`log` as imported CNTK models have it: -85.1 below 1e-37.", |c| {
        c.node("x").map(|x| x.less(1e-37).select(-85.1, x.max(1e-37).log()))
    }),
    function("cntk.sqrt", "x", "`sqrt` as imported CNTK models have it: 0 below 0.", |c| {
        Ok(super::images::root(c.node("x")?.max(0.0)))
    }),
    function("cntk.reciprocal", "x", "`reciprocal` as imported CNTK models have it: 0 at 0.", |c| {
        c.node("x").map(|x| (1.0 / (x + x.is_zero())).only_where(x))
    }),
    function("floor", "arg", "Rounds down.", |c| Ok(c.node("arg")?.floor())),
    function("ceil", "arg", "Rounds up.", |c| Ok(0.0 - (-c.node("arg")?).floor())),
    function("round", "arg", "Rounds to the nearest whole number, and halves up.", |c| {
        Ok((c.node("arg")? + 0.5).floor())
    }),
    function("clip", "x, min_value, max_value", "Limits `x` to the bounds, which get no gradient.", clip),
    library!(sin, "The sine.", |x, _| library!(cos, x)),
    library!(cos, "The cosine.", |x, _| -library!(sin, x)),
    library!(tan, "The tangent.", |_, y| y * y + 1.0),
    library!(asin, "The inverse sine.", |x, _| 1.0 / (1.0 - x * x).sqrt()),
    library!(acos, "The inverse cosine.", |x, _| -1.0 / (1.0 - x * x).sqrt()),
    library!(atan, "The inverse tangent.", |x, _| 1.0 / (x * x + 1.0)),
    library!(sinh, "The hyperbolic sine.", |x, _| library!(cosh, x)),
    library!(cosh, "The hyperbolic cosine.", |x, _| library!(sinh, x)),
    library!(asinh, "The inverse hyperbolic sine.", |x, _| 1.0 / (x * x + 1.0).sqrt()),
    library!(atanh, "The inverse hyperbolic tangent.", |x, _| 1.0 / (1.0 - x * x)),
    function("tanh", "x", "The hyperbolic tangent.", |c| Ok(c.node("x")?.tanh())),
    function("sigmoid", "x", "`1 / (1 + exp(-x))`.", |c| Ok(c.node("x")?.sigmoid())),
    function("hard_sigmoid", "x, alpha, beta", "`alpha·x + beta`, limited to between 0 and 1.", |c| {
        Ok((c.node("x")? * c.number("alpha")? + c.number("beta")?).max(0.0).min(1.0))
    }),
    function("relu", "x", "`max(x, 0)`.", |c| Ok(c.node("x")?.max(0.0))),
    function("leaky_relu", "x, alpha=0.01", "`x`, times `alpha` where it is negative.", leaky),
    function("param_relu", "alpha, x", "`x`, times the node `alpha` where it is negative.", leaky),
    function("elu", "x, alpha=1.0", "`x`, or `alpha·(exp(x) - 1)` where it is negative.", |c| {
        Ok(elu(c.node("x")?, c.number("alpha")?))
    }),
    function("selu", "x, scale=1.0507009873554805, alpha=1.6732632423543772", "`scale` times `elu`.", |c| {
        Ok(elu(c.node("x")?, c.number("alpha")?) * c.number("scale")?)
    }),
    function("gelu", "x", "`x` times the standard normal distribution function of `x`.", |c| gelu(c.node("x")?)),
    function("silu", "x", "`x * sigmoid(x)`.", |c| c.node("x").map(|x| x * x.sigmoid())),
    function("softplus", "x, steepness=1", "`log(1 + exp(steepness·x)) / steepness`.", |c| {
        Ok(softplus(c.node("x")? * c.number("steepness")?) / c.number("steepness")?)
    }),
    function("softsign", "x", "`x / (1 + abs(x))`.", |c| c.node("x").map(|x| x / (x.abs() + 1.0))),
    function(
        "straight_through_impl",
        "x",
        "1 where `x` is positive, else -1. The gradient passes where `abs(x)` is at most 1.",
        |c| with_slope(c.node("x")?, |x| x.greater(0.0) * 2.0 - 1.0, |x, _| x.abs().less_equal(1.0)),
    ),
    function("equal", BOTH, "1 where the two are equal, else 0.", |c| both(c, |a, b| a.equal(b))),
    function("not_equal", BOTH, "1 where the two differ, else 0.", |c| both(c, |a, b| a.equal(b).is_zero())),
    function("less", BOTH, "1 where `left < right`, else 0.", |c| both(c, |a, b| a.less(b))),
    function("less_equal", BOTH, "1 where `left <= right`, else 0.", |c| both(c, |a, b| a.less_equal(b))),
    function("greater", BOTH, "1 where `left > right`, else 0.", |c| both(c, |a, b| a.greater(b))),
    function("greater_equal", BOTH, "1 where `left >= right`, else 0.", |c| both(c, |a, b| a.greater_equal(b))),
    function("element_and", "x, y", "1 where both are positive, else 0.", |c| {
        Ok(c.node("x")?.greater(0.0) * c.node("y")?.greater(0.0))
    }),
    function("element_or", "x, y", "1 where either is positive, else 0.", |c| {
        Ok(c.node("x")?.max(c.node("y")?).greater(0.0))
    }),
    function("element_xor", "x, y", "1 where just one is positive, else 0.", |c| {
        Ok(c.node("x")?.greater(0.0).equal(c.node("y")?.less_equal(0.0)))
    }),
    function("element_not", "x", "1 where `x` is not positive, else 0.", |c| Ok(c.node("x")?.less_equal(0.0))),
    function(
        "element_select",
        "flag, value_if_true, value_if_false",
        "The first value where `flag` is not 0, else the second.",
        |c| Ok(c.node("flag")?.select(c.node("value_if_true")?, c.node("value_if_false")?)),
    ),
    function("zeros_like", "x", "Zeros of the shape and axes of `x`.", |c| Ok(c.node("x")?.filled(0.0))),
    function("ones_like", "x", "Ones of the shape and axes of `x`.", |c| Ok(c.node("x")?.filled(1.0))),
    function(
        "cast",
        "node_input, dtype",
        "Rounds to `'float16'` or `'bfloat16'`. `'float32'` and `'float64'` change nothing, since all nodes have the \
         experiment's `dtype`.",
        cast,
    ),
    function("alias", "x", "`x` itself.", |c| c.node("x")),
    function(
        "stop_gradient",
        "input",
        "Its operand, through which no gradient passes. This freezes what lies behind it.",
        |c| Ok(c.node("input")?.stop_gradient()),
    ),
];

type Unary = for<'g> fn(Var<'g>) -> Var<'g>;
type Binary = for<'g> fn(Var<'g>, Var<'g>) -> Var<'g>;

/// `value(x)`, whose derivative is `slope(x, value(x))`.
fn with_slope(x: Var, value: Unary, slope: Binary) -> Result<Var> {
    in_any_layout(&[x.dense()], |operands| {
        let y = value(operands[0]);
        Ok(if y.as_number().is_some() {
            y
        } else {
            y.with_gradient(operands, &[operands[0], y], move |up, saved| Ok(vec![slope(saved[0], saved[1]) * up]))
        })
    })
}

fn both<'g>(call: &Call<'_, 'g>, function: Binary) -> Result<Var<'g>> {
    Ok(function(call.node("left")?, call.node("right")?))
}

pub(super) fn combined<'g>(call: &Call<'_, 'g>, function: Binary) -> Result<Var<'g>> {
    let Some(result) = call.nodes("operands")?.into_iter().reduce(function) else { bail!("this needs operands") };
    Ok(result)
}

fn clip<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, low, high) = (call.node("x")?, call.node("min_value")?, call.node("max_value")?);
    // Between plain numbers, the gradient needs no masks.
    if let Some((low, high)) = low.literal().zip(high.literal()).filter(|(low, high)| low <= high) {
        return in_any_layout(&[x.dense()], |x| {
            let y = x[0].max(low).min(high);
            Ok(y.with_gradient(x, &[x[0], y], |up, saved| Ok(vec![up.only_where(saved[0].equal(saved[1]))])))
        });
    }
    let (low, high) = (low.stop_gradient(), high.stop_gradient());
    Ok(x.less(low).select(low, x.greater(high).select(high, x)))
}

fn cast<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let formats = [("float16", Some(Half::F16)), ("bfloat16", Some(Half::Bf16)), ("float32", None), ("float64", None)];
    let x = call.node("node_input")?;
    Ok(call.choice("dtype", &formats)?.map_or(x, |half| x.unary(Func::Round(half))))
}

fn leaky<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, alpha) = (call.node("x")?, call.node("alpha")?);
    let Some(alpha) = alpha.literal().filter(|&alpha| 0.0 < alpha && alpha <= 1.0) else {
        return Ok(x.less(0.0).select(x * alpha, x));
    };
    in_any_layout(&[x.dense()], |x| {
        let y = x[0].max(x[0] * alpha);
        Ok(y.with_gradient(x, &[y], move |up, saved| Ok(vec![saved[0].greater_equal(0.0).max(alpha) * up])))
    })
}

fn elu(x: Var, alpha: f64) -> Var {
    x.less(0.0).select((x.min(0.0).exp() - 1.0) * alpha, x)
}

fn gelu(x: Var) -> Result<Var> {
    in_any_layout(&[x.dense()], |operands| {
        let x = operands[0];
        let below = (x * FRAC_1_SQRT_2).erf() * 0.5 + 0.5;
        Ok((below * x).with_gradient(&[x], &[x, below], |up, saved| {
            let (x, below) = (saved[0], saved[1]);
            Ok(vec![((x * x * -0.5).exp() * TAU.sqrt().recip() * x + below) * up])
        }))
    })
}

pub(super) fn softplus(x: Var) -> Var {
    let value: Unary = |x| {
        let small = (-x.abs()).exp();
        let near_one = small + 1.0;
        // The second term gives back what rounding took from `small`.
        near_one.log() + (small - (near_one - 1.0)) / near_one + x.max(0.0)
    };
    x.graph.defer(with_slope(x, value, |x, _| x.sigmoid()), x)
}

pub(super) fn log_add_exp<'g>(a: Var<'g>, b: Var<'g>) -> Var<'g> {
    let peak = a.max(b).max(f64::from(f32::MIN)).stop_gradient();
    ((a - peak).exp() + (b - peak).exp()).log() + peak
}

pub(super) fn pow<'g>(base: Var<'g>, exponent: Var<'g>) -> Result<Var<'g>> {
    match (base.as_number(), exponent.as_number()) {
        (Some(base), Some(power)) => return Ok(exponent.graph.number(base.powf(power))),
        (_, Some(0.5)) => return Ok(base.sqrt()),
        (_, Some(power)) if power.fract() == 0.0 && (1.0..=8.0).contains(&power) => {
            return Ok((1..power as usize).fold(base, |product, _| product * base));
        }
        _ => {}
    }
    fn power<'g>(base: Var<'g>, exponent: Var<'g>) -> Var<'g> {
        let half = exponent * 0.5;
        let sign_if_negative = exponent.floor().equal(exponent).select(half.floor().equal(half) * 2.0 - 1.0, f64::NAN);
        (base.abs().log() * exponent).only_where(exponent).exp() * base.less(0.0).select(sign_if_negative, 1.0)
    }
    let result = power(base, exponent);
    Ok(result.with_gradient(&[base, exponent], &[base, exponent, result], |up, saved| {
        let (base, exponent, result) = (saved[0], saved[1], saved[2]);
        Ok(vec![
            (power(base, exponent - 1.0) * exponent).only_where(exponent) * up,
            (result * base.log()).only_where(base.greater(0.0)) * up,
        ])
    }))
}
