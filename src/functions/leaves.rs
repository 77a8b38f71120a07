//! Inputs, parameters, constants and the initializers of parameters.

use super::{Arg, Call, Function, function, other_function};
use crate::diag::{Result, bail};
use crate::graph::Distribution::{self, Normal, TruncatedNormal, Uniform};
use crate::graph::{Fans, Initializer, Rows, Source, Type, Var, elements};

const SCALED: &str = "scale=1, output_rank=None, filter_rank=None, seed=None";

pub const FUNCTIONS: &[Function] = &[
    function(
        "input",
        "shape=None, sparse=false, sequence=false",
        "Data from a reader. Inputs with the same `sequence` (`true` or a name) share that axis. Without a shape, it \
         takes its size from the data.",
        input,
    ),
    function(
        "parameter",
        "shape=None, init=glorot_uniform(), share=None, trainable=true",
        "A trained value, named by its key. `init` is a number, a nested list or an initializer. With \
         `trainable=false` it is saved and loaded like the others, but no learner changes it.",
        parameter,
    ),
    function(
        "constant",
        "value=0, shape=None",
        "A fixed number or nested list, spread or reshaped to `shape`.",
        constant,
    ),
    function(
        "assign",
        "ref, input",
        "Gives `input`, and stores it in `ref`, the key of a `constant` or a `parameter`, after each training step \
         that computes it. Other nodes of that step see the old value. If a learner trains `ref`, its update wins.",
        assign,
    ),
    other_function("uniform", "scale, seed=None", "Initializes uniformly between `-scale` and `scale`.", |c| {
        plain(c, Uniform, "scale")
    }),
    other_function("normal", "scale, seed=None", "Initializes normally, with the standard deviation `scale`.", |c| {
        plain(c, Normal, "scale")
    }),
    other_function(
        "truncated_normal",
        "stdev, seed=None",
        "Initializes normally, but within two standard deviations.",
        |c| plain(c, TruncatedNormal, "stdev"),
    ),
    other_function("xavier", SCALED, "Initializes uniformly within `scale·√(3 / fan-in)`.", |c| {
        scaled(c, Uniform, 3.0, false)
    }),
    other_function(
        "glorot_uniform",
        SCALED,
        "Initializes uniformly within `scale·√(6 / (fan-in + fan-out))`.",
        |c| scaled(c, Uniform, 6.0, true),
    ),
    other_function(
        "glorot_normal",
        SCALED,
        "Initializes normally, with the deviation `scale·√(2 / (fan-in + fan-out))`.",
        |c| scaled(c, Normal, 2.0, true),
    ),
    other_function("he_uniform", SCALED, "Initializes uniformly within `scale·√(6 / fan-in)`.", |c| {
        scaled(c, Uniform, 6.0, false)
    }),
    other_function("he_normal", SCALED, "Initializes normally, with the deviation `scale·√(2 / fan-in)`.", |c| {
        scaled(c, Normal, 2.0, false)
    }),
    other_function(
        "bilinear",
        "kernel_width, kernel_height",
        "Initializes a transposed convolution to interpolate.",
        bilinear,
    ),
];

fn input<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    if call.scope.path.contains('.') || call.scope.turn("input") > 1 {
        bail!("each input needs a key of its own in `[network]`, since readers feed it by that name");
    }
    let axis = call.read("sequence", "true, false or a name in quotes", |arg| match arg {
        Arg::Bool(is_sequence) => Some(is_sequence.then(|| "true".to_owned())),
        Arg::Text(name) => Some(Some(name.clone())),
        _ => None,
    })?;
    let rows = axis.map_or(Rows::Batch, |name| Rows::Steps(call.graph.axis(&name, None)));
    let shape = match call.target.input_sizes.get(&call.scope.path) {
        Some(&size) if !call.has("shape") => vec![size],
        _ => call.sizes("shape")?,
    };
    Ok(call.graph.push(Source::Input(call.scope.path.clone()), &[], Type { rows, shape, sparse: call.flag("sparse")? }))
}

fn parameter<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let listed = call.arg("init").array().map(|(shape, _)| shape);
    let shape = match listed {
        Some(shape) if !call.has("shape") => shape,
        _ => call.sizes("shape")?,
    };
    if let Some((listed, _)) = call.arg("init").array().filter(|(listed, _)| listed.len() > 1 && *listed != shape) {
        bail!("`init` has the shape {listed:?}, but the parameter has {shape:?}");
    }
    if call.flag("trainable")? {
        call.parameter("", &shape, call.init()?)
    } else {
        call.saved_from("", &shape, call.init()?)
    }
}

fn constant<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (_, values) = call.read("value", "a number, or nested lists of equal lengths", Arg::array)?;
    let value = call.node("value")?;
    let shape = call.optional("shape", Call::sizes)?.unwrap_or(value.shape());
    match values[..] {
        [number] if call.scope.is_assigned => call.saved("", &shape, number),
        _ if call.scope.is_assigned => call.saved_from("", &shape, Initializer::Values(values.into())),
        _ if elements(&shape) == value.width() => value.reshape(&shape),
        _ => value.expand(&Type::dense(Rows::One, shape)),
    }
}

fn assign<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (target, value) = (call.node("ref")?, call.weights("input")?.dense());
    if !matches!(target.entry().source, Source::Stored(_)) {
        return Err(call.wrong("ref", "the key of a `constant` or a `parameter`"));
    }
    if value.shape() != target.shape() {
        return Err(call.wrong("input", &format!("of the shape of `ref`, {:?}", target.shape())));
    }
    // A computed copy, since `value` may be a stored value that is itself about to be assigned.
    let result = value.max(value).stop_gradient();
    if call.target.mode.training && !call.target.frozen {
        call.graph.assign(target, result, Some(result));
    }
    Ok(result)
}

fn random<'g>(call: &Call<'_, 'g>, distribution: Distribution, scale: &str, fans: Option<Fans>) -> Result<Arg<'g>> {
    let seed = call.optional("seed", Call::integer)?.map(|seed| seed as u64);
    Ok(Arg::Init(Initializer::Random { distribution, scale: call.positive(scale)?, fans, seed }))
}

fn plain<'g>(call: &Call<'_, 'g>, distribution: Distribution, scale: &str) -> Result<Arg<'g>> {
    random(call, distribution, scale, None)
}

fn scaled<'g>(call: &Call<'_, 'g>, distribution: Distribution, gain: f64, with_outputs: bool) -> Result<Arg<'g>> {
    let fans = Fans {
        gain,
        with_outputs,
        output_rank: call.optional("output_rank", Call::integer)?,
        filter_rank: call.optional("filter_rank", Call::count)?,
    };
    random(call, distribution, "scale", Some(fans))
}

fn bilinear<'g>(call: &Call<'_, 'g>) -> Result<Arg<'g>> {
    let side = call.size("kernel_width")?;
    if call.size("kernel_height")? != side {
        return Err(call.wrong("kernel_height", "equal to the width"));
    }
    Ok(Arg::Init(Initializer::Bilinear(side)))
}
