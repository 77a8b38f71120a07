//! Normalization by the statistics of a minibatch or of a sample.

use super::reductions::Over;
use super::{Call, Function, function};
use crate::diag::{Error, Result, bail};
use crate::graph::{Initializer, Rows, Type, Var};
use crate::ops::Meaning;

pub const FUNCTIONS: &[Function] = &[
    function(
        "batch_norm",
        "x, time_constant=5000, epsilon=1e-5, init=1, share=None",
        "Normalizes each index of the first axis: in training by the minibatch's statistics, otherwise by running \
         ones over about `time_constant` samples. Parameters: `scale`, `bias`; also `running_mean`, \
         `running_variance`, `running_count`.",
        batch_norm,
    ),
    function(
        "layer_norm",
        "x, epsilon=1e-5, init=1, share=None",
        "Normalizes each vector along the last axis. Parameters: `scale`, `bias`.",
        layer_norm,
    ),
    function(
        "batch_normalization",
        "operand, scale, bias, running_mean, running_inv_std, spatial, normalization_time_constant=5000, \
         blend_time_constant=0, epsilon=1e-05, disable_regularization=false, running_count=None",
        "`batch_norm` with given parameters and starting statistics. As in CNTK, `running_inv_std` is a variance. \
         Unless it is `spatial`, each element is a channel.",
        batch_normalization,
    ),
];

struct Standardized<'g> {
    result: Var<'g>,
    mean: Var<'g>,
    variance: Var<'g>,
}

/// The mean and the variance. Over large samples they are put together from each sample's own, which takes one pass
/// through memory and not two, and cancels nothing.
fn moments<'g>(x: Var<'g>, over: &Over) -> (Var<'g>, Var<'g>) {
    const LARGE_SAMPLE: usize = 16;
    if over.rows && x.count(&over.axes) >= LARGE_SAMPLE {
        let (means, variances) = moments(x, &Over { rows: false, ..over.clone() });
        let mean = over.mean(means);
        return (mean, over.mean((means - mean).square() + variances));
    }
    let mean = over.mean(x);
    (mean, over.mean((x - mean).square()))
}

/// `(x - mean) / deviation · scale + bias`, where `scale` and `bias` do not vary along the axes `over`.
///
/// The deviations from the mean are worked out anew wherever they are needed, since that is cheaper than storing them.
fn standardize<'g>(x: Var<'g>, over: Over, epsilon: f64, scale: Var<'g>, bias: Var<'g>) -> Standardized<'g> {
    let (mean, variance) = moments(x, &over);
    let inverse = 1.0 / (variance + epsilon).sqrt();
    let gain = inverse * scale;
    let result =
        ((x - mean) * gain + bias).with_gradient(&[x, scale, bias], &[x, mean, inverse, gain], move |up, saved| {
            let (x, mean, inverse, gain) = (saved[0], saved[1], saved[2], saved[3]);
            let (total, moment, count) = (over.sum(up), over.sum((x - mean) * up), over.count(x));
            let (shift, slope) = (total / count, moment * inverse * inverse / count);
            Ok(vec![(up - (x - mean) * slope - shift) * gain, moment * inverse, total])
        });
    Standardized { result, mean, variance }
}

fn scale_and_bias<'g>(call: &Call<'_, 'g>, channels: Option<&usize>) -> Result<(Var<'g>, Var<'g>)> {
    let shape = [*channels.ok_or_else(|| call.wrong("x", "a value with a static axis"))?];
    let init = if call.has("init") { call.init()? } else { Initializer::Constant(1.0) };
    Ok((call.parameter("scale", &shape, init)?, call.zeros("bias", &shape)?))
}

fn layer_norm<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    let (scale, bias) = scale_and_bias(call, x.shape().last())?;
    let over = Over::along(x.rank() - 1);
    let epsilon = call.number("epsilon")?;
    let y = standardize(x, over, epsilon, call.graph.number(1.0), call.graph.number(0.0)).result * scale + bias;
    Ok(y.meaning(Meaning::LayerNorm { epsilon }, &[x, scale, bias]))
}

/// The statistics that stand in for a minibatch's outside training, with the samples that have gone into them.
struct Running<'g> {
    mean: Var<'g>,
    variance: Var<'g>,
    count: Var<'g>,
    time_constant: f64,
}

impl<'g> Running<'g> {
    fn new(call: &Call<'_, 'g>, channels: usize, time_constant: &str) -> Result<Self> {
        Ok(Self {
            mean: call.saved("running_mean", &[channels], 0.0)?,
            variance: call.saved("running_variance", &[channels], 1.0)?,
            count: call.saved("running_count", &[], 0.0)?,
            time_constant: call.number(time_constant)?,
        })
    }

    /// Normalizes `x`, which has its channels last. `now` is the mean, variance and count as they stand.
    fn normalize(
        &self,
        call: &Call<'_, 'g>,
        x: Var<'g>,
        scale: Var<'g>,
        bias: Var<'g>,
        now: [Var<'g>; 3],
    ) -> Result<Var<'g>> {
        let ([mean, variance, count], epsilon) = (now, call.number("epsilon")?);
        if !call.target.mode.training || call.target.frozen || x.rows() == Rows::One {
            let y = (x - mean) * (scale / (variance + epsilon).sqrt()) + bias;
            return Ok(y.meaning(Meaning::BatchNorm { epsilon }, &[x, scale, bias, mean, variance]));
        }
        let over = Over { axes: (0..x.rank() - 1).collect(), rows: true };
        let (samples, values) = (call.graph.row_count(x.rows()), over.count(x));
        let batch = standardize(x, over, epsilon, scale, bias);
        let (rows, time_constant) = (x.rows(), self.time_constant);
        // A negative time constant asks for the plain mean over all samples, as in CNTK.
        let decay =
            call.graph.dial(rows, move |context| -(-(context.total_rows(rows) as f64) / time_constant).exp_m1());
        let weight = if time_constant < 0.0 { samples / (count + samples) } else { count.is_zero().select(1.0, decay) };
        let weight = weight.only_where(samples);
        let unbiased = batch.variance.flat() * (values / (values - 1.0).max(1.0));
        let blend = |old: Var<'g>, new: Var<'g>| old * (1.0 - weight) + new * weight;
        for (target, value) in [
            (self.mean, blend(mean, batch.mean.flat())),
            (self.variance, blend(variance, unbiased)),
            (self.count, count + samples),
        ] {
            call.graph.assign(target, value, Some(batch.result));
        }
        Ok(batch.result)
    }
}

fn batch_norm<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("x")?.dense();
    let (scale, bias) = scale_and_bias(call, x.shape().first())?;
    let running = Running::new(call, scale.width(), "time_constant")?;
    let now = [running.mean, running.variance, running.count].map(Var::latest);
    Ok(running.normalize(call, x.channels_last(), scale, bias, now)?.channels_first())
}

fn batch_normalization<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (operand, is_spatial) = (call.node("operand")?.dense(), call.flag("spatial")?);
    let x = if is_spatial && operand.rank() > 0 { operand.channels_last() } else { operand.flat() };
    let channels = x.shape()[x.rank() - 1];
    if call.number("blend_time_constant")? != 0.0 {
        bail!("blending running statistics into training is not supported: leave `blend_time_constant` at 0");
    }
    if call.flag("disable_regularization")? {
        return Err(Error::input("regularization is the learner's matter")
            .hint("give the scale and the bias a group of their own in `[learner]`"));
    }
    let vector = |name: &str| {
        let given = call.weights(name)?;
        (if given.width() == 1 {
            given.flat()
        } else {
            given.reshape(&[channels]).map_err(|error| call.blame(name, error))?
        })
        .expand(&Type::dense(Rows::One, [channels]))
    };
    let running = Running::new(call, channels, "normalization_time_constant")?;
    let given_count = call
        .optional("running_count", Call::weights)?
        .map_or(Ok(call.graph.number(0.0)), |count| count.reshape(&[]))?;
    // The given statistics hold until training has made its own.
    let or_given = |own: Var<'g>, given: Var<'g>| running.count.select(own, given).stop_gradient();
    let now = [
        or_given(running.mean, vector("running_mean")?),
        or_given(running.variance, vector("running_inv_std")?),
        or_given(running.count, given_count),
    ];
    let result = running.normalize(call, x, vector("scale")?, vector("bias")?, now)?;
    if is_spatial { result.channels_first() } else { result }.reshape(&operand.shape())
}
