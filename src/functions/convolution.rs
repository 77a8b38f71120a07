//! Convolution, as layers and as CNTK's functions. Users see channels first; the primitive takes them last.

use super::windows::{Pace, layer, paces, per_axis, window};
use super::{Call, Function, function};
use crate::diag::{Result, bail};
use crate::graph::{Rows, Var};
use crate::kernels::Filters;
use crate::ops::concat;

pub const FUNCTIONS: &[Function] = &[
    function(
        "conv",
        "x, filters, size, strides=1, pad=false, dilation=1, groups=1, bias=true, init=glorot_uniform(), share=None",
        "Convolution of [channels, 1 to 3 spatial axes]. `pad=true` gives `ceil(length / stride)` outputs; a \
         number pads that many cells on either side, like PyTorch's `padding`, which differs from it with strides. \
         Parameters: `W` [filters, channels / groups, size…], `b` [filters].",
        conv,
    ),
    function(
        "conv_transpose",
        "x, filters, size, strides=1, pad=false, bias=true, init=glorot_uniform(), share=None, output_padding=0",
        "The transpose of a convolution, which enlarges. `output_padding`, below the stride, adds cells at the end of \
         each axis. Parameters: `W` [channels, filters, size…], `b` [filters].",
        conv_transpose,
    ),
    function(
        "convolution",
        "convolution_map, operand, strides=[1], sharing=[true], auto_padding=[true], sequential=false, dilation=[1], \
         reduction_rank=1, groups=1",
        "Convolution with given filters. With `reduction_rank=0` the operand has no channel axis; with \
         `sequential=true` the sequence axis is the first spatial one.",
        convolution,
    ),
    function(
        "convolution_transpose",
        "convolution_map, operand, strides=[1], sharing=[true], auto_padding=[true], output_shape=None, dilation=[1], \
         reduction_rank=1",
        "The transpose of `convolution` with given filters.",
        convolution_transpose,
    ),
];

fn layer_weights<'g>(call: &Call<'_, 'g>, leading: [usize; 2], paces: &[Pace]) -> Result<Var<'g>> {
    let shape: Vec<usize> = leading.into_iter().chain(paces.iter().map(|pace| pace.size)).collect();
    call.parameter("W", &shape, call.init()?.with_ranks(-1, paces.len())?)
}

fn biased<'g>(call: &Call<'_, 'g>, y: Var<'g>) -> Result<Var<'g>> {
    Ok(if call.flag("bias")? { (y.channels_last() + call.zeros("b", &y.shape()[..1])?).channels_first() } else { y })
}

fn convolve<'g>(x: Var<'g>, weights: Var<'g>, paces: &[Pace], groups: usize) -> Result<Var<'g>> {
    let (shape, [count, depth]) = (x.shape(), [0, 1].map(|axis| weights.shape()[axis]));
    if shape.len() != paces.len() + 1 || shape[0] != depth * groups || !count.is_multiple_of(groups) {
        bail!("filters of shape {:?} in {groups} groups do not fit an image of shape {shape:?}", weights.shape());
    }
    Ok(x.channels_last()
        .convolve(weights, Filters { window: window(paces, &shape[1..], false)?, channels: shape[0], count, groups })
        .channels_first())
}

fn deconvolve<'g>(x: Var<'g>, weights: Var<'g>, paces: &[Pace], image: Option<&[usize]>) -> Result<Var<'g>> {
    let (shape, [count, channels]) = (x.shape(), [0, 1].map(|axis| weights.shape()[axis]));
    let smallest: Vec<usize> =
        paces.iter().zip(shape.iter().skip(1)).map(|(pace, &output)| pace.image_length(output)).collect();
    let window = window(paces, image.unwrap_or(&smallest), false)?;
    if shape != [vec![count], window.output()].concat() || window.0.len() != paces.len() {
        bail!("filters of shape {:?} do not lead from {shape:?} to an image of {:?}", weights.shape(), window.input());
    }
    Ok(x.channels_last().deconvolve(weights, Filters { window, channels, count, groups: 1 }).channels_first())
}

fn conv<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((x, paces), filters, groups) = (layer(call)?, call.size("filters")?, call.size("groups")?);
    if !x.shape()[0].is_multiple_of(groups) || !filters.is_multiple_of(groups) {
        return Err(
            call.wrong("groups", &format!("a divisor of both the {} channels and the {filters} filters", x.shape()[0]))
        );
    }
    biased(call, convolve(x, layer_weights(call, [filters, x.shape()[0] / groups], &paces)?, &paces, groups)?)
}

fn conv_transpose<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, paces) = layer(call)?;
    let extras = per_axis(call, "output_padding", call.integers("output_padding")?, paces.len())?;
    let length = |((pace, extra), &output): ((&Pace, isize), &usize)| {
        let extra = usize::try_from(extra).ok().filter(|&extra| extra < pace.stride);
        let extra = extra.ok_or_else(|| call.wrong("output_padding", "from 0 to below the stride"))?;
        let length = Some(pace.image_length(output)).filter(|&length| length > 0);
        length
            .map(|length| length.saturating_add(extra))
            .ok_or_else(|| call.wrong("pad", "small enough to leave a result"))
    };
    let image: Vec<usize> = paces.iter().zip(extras).zip(&x.shape()[1..]).map(length).collect::<Result<_>>()?;
    let weights = layer_weights(call, [x.shape()[0], call.size("filters")?], &paces)?;
    biased(call, deconvolve(x, weights, &paces, Some(&image))?)
}

/// The filters as [filters, channels, size…], their paces, and whether the user's have a channel axis.
fn given_filters<'g>(call: &Call<'_, 'g>) -> Result<(Var<'g>, Vec<Pace>, bool)> {
    let weights = call.weights("convolution_map")?.dense();
    let has_channels =
        call.read("reduction_rank", "0 or 1", |arg| arg.integer().filter(|rank| (0..=1).contains(rank)))? == 1;
    let mut shape = weights.shape();
    let is_sequential = call.optional("sequential", Call::flag)? == Some(true);
    if shape.len() == call.node("operand")?.rank() + usize::from(is_sequential) {
        // A single filter may come without the axis that counts them.
        shape.insert(0, 1);
    }
    if !has_channels && !shape.is_empty() {
        shape.insert(1, 1);
    }
    if shape.len() < 3 {
        return Err(call.wrong("convolution_map", "filters of the shape [filters, channels, size…]"));
    }
    Ok((weights.with_shape(&shape), paces(call, &shape[2..], "auto_padding")?, has_channels))
}

fn convolution<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((weights, mut paces, has_channels), x) = (given_filters(call)?, call.node("operand")?.dense());
    let x = if has_channels { x } else { x.with_shape(&[vec![1], x.shape()].concat()) };
    if !call.flag("sequential")? {
        let outputs = window(&paces, x.shape().get(1..).unwrap_or_default(), false).map(|window| window.output());
        call.scope.likely_shape.set(outputs.ok().map(|outputs| [&weights.shape()[..1], &outputs].concat()));
        return convolve(x, weights, &paces, call.size("groups")?);
    }
    // The window's steps are stacked on a static axis, which the filters then cover exactly.
    let stacked = over_steps(x, paces[0])?;
    paces[0] = Pace { stride: 1, dilation: 1, is_padded: false, ..paces[0] };
    let y = convolve(stacked, weights, &paces, call.size("groups")?)?;
    y.reshape(&[&y.shape()[..1], &y.shape()[2..]].concat())
}

/// For each window along the sequence axis of `x [channels, …]`, its steps as `[channels, size, …]`.
fn over_steps(x: Var, pace: Pace) -> Result<Var> {
    let (graph, axis) = (x.graph, x.sequence_axis()?);
    if x.rank() == 0 || pace.size > 1000 {
        bail!("a sequential convolution needs a channel axis, and a window of at most 1000 steps");
    }
    let (span, stride, lengths) =
        ((pace.size - 1) as f64 * pace.dilation as f64 + 1.0, pace.stride as f64, super::sequence::lengths(x)?);
    // The half keeps rounding from tipping an exact quotient down.
    let windows = (((lengths - if pace.is_padded { 1.0 } else { span } + 0.5) / stride).floor() + 1.0).max(0.0);
    let rows = if pace.is_padded && pace.stride == 1 {
        x.rows()
    } else {
        let name = format!(
            "{} in windows of {}×{}, stride {}, pad {}",
            graph.axes()[axis.0].name,
            pace.size,
            pace.dilation,
            pace.stride,
            pace.is_padded
        );
        Rows::Steps(graph.axis(&name, Some(windows)))
    };
    let mut starts = graph.step_numbers(rows) * stride;
    if pace.is_padded {
        let left_over = lengths - 1.0 - (windows - 1.0) * stride;
        starts = starts + (left_over * 0.5).floor() - ((span - 1.0) / 2.0).floor();
    }
    let tap = |tap: usize| x.take_steps(starts + (tap * pace.dilation) as f64)?.reshape(&[vec![1], x.shape()].concat());
    // Joined along the first axis, whole steps are copied.
    Ok(concat(&(0..pace.size).map(tap).collect::<Result<Vec<_>>>()?, 0)?.move_axis(0, 1))
}

fn convolution_transpose<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((weights, paces, has_channels), x) = (given_filters(call)?, call.node("operand")?.dense());
    let output = call.optional("output_shape", |call, name| per_axis(call, name, call.sizes(name)?, paces.len()))?;
    if has_channels {
        return deconvolve(x, weights, &paces, output.as_deref());
    }
    deconvolve(
        x.with_shape(&[vec![1], x.shape()].concat()),
        weights.transpose(&[&[1, 0], &weights.all_axes()[2..]].concat()),
        &paces,
        output.as_deref(),
    )
}
