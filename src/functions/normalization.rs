//! Normalization by the statistics of a minibatch or of a sample.

use super::reductions::Over;
use super::{Call, Function, function};
use crate::diag::{Error, Result, bail};
use crate::graph::{Initializer, Rows, Type, Var};
use crate::ops::Meaning;

pub const FUNCTIONS: &[Function] = &[
    function(
        "batch_norm",
        "x, time_constant=5000, epsilon=1e-5, init=1, share=None, momentum=None",
        "Normalizes each index of the first axis: in training by the minibatch's statistics, otherwise by running \
         ones over about `time_constant` samples, or with `momentum` as the share of each minibatch, as in PyTorch. \
         Parameters: `scale`, `bias`; also `running_mean`, \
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
        "group_norm",
        "x, groups, epsilon=1e-5, init=1, share=None",
        "Normalizes each sample over each of `groups` equal ranges of its first axis. Parameters: `scale`, `bias`.",
        group_norm,
    ),
    function(
        "rms_norm",
        "x, epsilon=1e-6, init=1, share=None",
        "Divides each vector along the last axis by the root of its mean square. Parameters: `scale`.",
        |c| {
            let x = c.node("x")?.dense();
            let scale = scale(c, x.shape().last())?;
            Ok(x * (1.0 / (x.square().mean(&[x.rank() - 1]) + c.number("epsilon")?).sqrt()) * scale)
        },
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
        return pooled(means, variances, over);
    }
    let mean = over.mean(x);
    (mean, over.mean((x - mean).square()))
}

/// The mean and the variance of equally large parts together, from those of each.
fn pooled<'g>(means: Var<'g>, variances: Var<'g>, over: &Over) -> (Var<'g>, Var<'g>) {
    let mean = over.mean(means);
    (mean, over.mean((means - mean).square() + variances))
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

fn scale<'g>(call: &Call<'_, 'g>, channels: Option<&usize>) -> Result<Var<'g>> {
    let shape = [*channels.ok_or_else(|| call.wrong("x", "a value with a static axis"))?];
    call.parameter("scale", &shape, if call.has("init") { call.init()? } else { Initializer::Constant(1.0) })
}

fn scale_and_bias<'g>(call: &Call<'_, 'g>, channels: Option<&usize>) -> Result<(Var<'g>, Var<'g>)> {
    let scale = scale(call, channels)?;
    Ok((scale, call.zeros("bias", &scale.shape())?))
}

/// A group's statistics are put together from its channels', since whole vectors of channels are the fastest to walk.
fn group_norm<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, groups) = (call.node("x")?.dense(), call.size("groups")?);
    let (scale, bias) = scale_and_bias(call, x.shape().first())?;
    let (x, channels) = (x.channels_last(), scale.width());
    if !channels.is_multiple_of(groups) {
        return Err(call.wrong("groups", &format!("a divisor of the {channels} channels")));
    }
    let grouped = Type::dense(x.rows(), [groups, channels / groups]);
    let (means, variances) = moments(x, &Over { axes: (0..x.rank() - 1).collect(), rows: false });
    let (mean, variance) =
        pooled(means.with_shape(&grouped.shape), variances.with_shape(&grouped.shape), &Over::along(1));
    let by_channel = |of_group: Var<'g>| of_group.expand(&grouped).map(Var::flat);
    let inverse = 1.0 / (variance + call.number("epsilon")?).sqrt();
    Ok(((x - by_channel(mean)?) * (by_channel(inverse)? * scale) + bias).channels_first())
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
        let momentum = call.optional("momentum", Call::fraction)?;
        let weight = momentum.map_or(weight, |share| call.graph.number(share)).only_where(samples);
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
