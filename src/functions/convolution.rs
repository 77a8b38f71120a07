//! Convolution and pooling, as layers and as CNTK's functions. Users see channels first; primitives take them last.

use std::collections::HashSet;

use super::{Call, Function, check_size, function};
use crate::diag::{Error, Result, bail};
use crate::graph::{Rows, Type, Var, elements};
use crate::kernels::{Filters, Slide, Window};
use crate::ops::{Pooling, concat};

const POOL: &str = "x, size, strides=size, pad=false";

pub const FUNCTIONS: &[Function] = &[
    function(
        "conv",
        "x, filters, size, strides=1, pad=false, dilation=1, groups=1, bias=true, init=glorot_uniform(), share=None",
        "Convolution of [channels, 1 to 3 spatial axes]. `pad=true` gives `ceil(length / stride)` outputs. \
         Parameters: `W` [filters, channels / groups, size…], `b` [filters].",
        conv,
    ),
    function(
        "conv_transpose",
        "x, filters, size, strides=1, pad=false, bias=true, init=glorot_uniform(), share=None",
        "The transpose of a convolution, which enlarges. Parameters: `W` [channels, filters, size…], `b` [filters].",
        conv_transpose,
    ),
    function("max_pool", POOL, "The largest value in each window.", |c| pool(c, Pooling::Max)),
    function("avg_pool", POOL, "The mean of the real cells in each window.", |c| pool(c, Pooling::Sum)),
    function("global_avg_pool", "x", "The mean over all spatial axes, which keep the length 1.", |c| {
        image(c, "x").map(|x| x.mean(&x.all_axes()[1..]))
    }),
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
    function(
        "pooling",
        "operand, pooling_type, pooling_window_shape, strides=[1], auto_padding=[false], ceil_out_dim=false, \
         include_pad=false",
        "`'max'` or `'average'` pooling over the last axes.",
        pooling,
    ),
    function(
        "unpooling",
        "operand, pooling_input, unpooling_type, unpooling_window_shape, strides=[1], auto_padding=[false]",
        "Puts each value where its window of `pooling_input` is largest. Of several for one cell, the last stays.",
        unpooling,
    ),
];

/// How a window moves along one axis, before the axis's length is known.
#[derive(Clone, Copy)]
struct Pace {
    size: usize,
    stride: usize,
    dilation: usize,
    is_padded: bool,
}

impl Pace {
    fn over(self, input: usize, keeps_overhang: bool) -> Result<Slide> {
        let Self { size, stride, dilation, is_padded } = self;
        let mut slide = Slide { input, output: input.div_ceil(stride), size, stride, dilation, before: 0 };
        check_size(&[slide.span()])?;
        if is_padded {
            slide.before = ((slide.span() - 1) / 2) as isize - ((input - 1) % stride / 2) as isize;
            return Ok(slide);
        }
        let Some(room) = input.checked_sub(slide.span()) else {
            return Err(Error::input(format!(
                "a window that spans {} cells does not fit an axis of {input}",
                slide.span()
            ))
            .hint("pad, or use a smaller window"));
        };
        // A last window may overhang, but it must start on the data.
        slide.output = if keeps_overhang { (room.div_ceil(stride) + 1).min(slide.output) } else { room / stride + 1 };
        Ok(slide)
    }

    /// The length of the image that gives `output` windows.
    fn image_length(self, output: usize) -> usize {
        ((output - 1) * self.stride).saturating_add(if self.is_padded {
            1
        } else {
            (self.size - 1).saturating_mul(self.dilation) + 1
        })
    }
}

/// One value for each of `rank` spatial axes. A single one holds for all, and one for the channel axis is dropped.
fn per_axis<T: Copy>(call: &Call, name: &str, values: Vec<T>, rank: usize) -> Result<Vec<T>> {
    match values.len() {
        1 => Ok(vec![values[0]; rank]),
        count if count == rank || count == rank + 1 => Ok(values[count - rank..].into()),
        _ => Err(call.wrong(name, &format!("one value, or one for each of the {rank} spatial axes"))),
    }
}

/// From the window's `sizes`, the arguments `strides` and `dilation`, and the one called `padding`.
fn paces(call: &Call, sizes: &[usize], padding: &str) -> Result<Vec<Pace>> {
    let listed = |name: &str, default: Vec<usize>| {
        per_axis(call, name, call.optional(name, Call::sizes)?.unwrap_or(default), sizes.len())
    };
    let (strides, dilations) = (listed("strides", sizes.into())?, listed("dilation", vec![1])?);
    let padded = per_axis(call, padding, call.flags(padding)?, sizes.len())?;
    if call.has("sharing") && call.flags("sharing")?.contains(&false) {
        bail!("filters that are not shared along an axis are not supported");
    }
    Ok((0..sizes.len())
        .map(|axis| Pace {
            size: sizes[axis],
            stride: strides[axis],
            dilation: dilations[axis],
            is_padded: padded[axis],
        })
        .collect())
}

fn window(paces: &[Pace], input: &[usize], keeps_overhang: bool) -> Result<Window> {
    let slides = paces.iter().zip(input).map(|(pace, &length)| pace.over(length, keeps_overhang));
    let window = Window(slides.collect::<Result<_>>()?);
    check_size(&window.input())?;
    check_size(&[window.output(), window.size()].concat())
        .map(|()| window)
        .map_err(|_| Error::input("the windows cover too many cells in all").hint("use a smaller window"))
}

fn image<'g>(call: &Call<'_, 'g>, name: &str) -> Result<Var<'g>> {
    Some(call.node(name)?.dense())
        .filter(|x| (2..=4).contains(&x.rank()))
        .ok_or_else(|| call.wrong(name, "channels followed by 1 to 3 spatial axes, such as [1, 28, 28]"))
}

/// The image, and the paces of a layer over it.
fn layer<'g>(call: &Call<'_, 'g>) -> Result<(Var<'g>, Vec<Pace>)> {
    let x = image(call, "x")?;
    Ok((x, paces(call, &per_axis(call, "size", call.sizes("size")?, x.rank() - 1)?, "pad")?))
}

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
    biased(call, deconvolve(x, layer_weights(call, [x.shape()[0], call.size("filters")?], &paces)?, &paces, None)?)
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
    let slide = move |length: usize| (length > 0).then(|| pace.over(length, false).ok()).flatten();
    let rows = if pace.is_padded && pace.stride == 1 {
        x.rows()
    } else {
        let lengths = graph.on_host(
            "convolution",
            &[super::sequence::sum(x.filled(0.0).narrow(0, 0..1))?],
            Type::dense(Rows::Batch, []),
            false,
            move |host| {
                Ok(host
                    .context
                    .layout(axis)
                    .lengths()
                    .iter()
                    .map(|&length| slide(length as usize).map_or(0.0, |slide| slide.output as f64))
                    .collect())
            },
        );
        let name = format!(
            "{} in windows of {}×{}, stride {}, pad {}",
            graph.axes()[axis.0].name,
            pace.size,
            pace.dilation,
            pace.stride,
            pace.is_padded
        );
        Rows::Steps(graph.axis(&name, Some(lengths)))
    };
    let tap = |tap: usize| {
        let steps = graph.row_dial(rows, move |context, row| {
            let (sequence, step) = context.cell(rows, row);
            (step * pace.stride + tap * pace.dilation) as f64
                - slide(context.layout(axis).length(sequence)).map_or(0.0, |slide| slide.before as f64)
        });
        x.take_steps(steps)?.reshape(&[&x.shape()[..1], &[1], &x.shape()[1..]].concat())
    };
    concat(&(0..pace.size).map(tap).collect::<Result<Vec<_>>>()?, 1)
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

/// Pools the last axes of `x`; all others together are its channels.
fn pooled<'g>(x: Var<'g>, window: &Window, pooling: Pooling, counts_padding: bool) -> Result<Var<'g>> {
    let leading = &x.shape()[..x.rank() - window.0.len()];
    let mut y =
        x.with_shape(&[vec![elements(leading)], window.input()].concat()).channels_last().pool(window, pooling, None);
    if pooling == Pooling::Sum {
        let has_padding = window.0.iter().any(|slide| {
            slide.before > 0
                || ((slide.output - 1) * slide.stride + slide.span()) as isize - slide.before > slide.input as isize
        });
        let real_cells = || {
            x.graph
                .number(1.0)
                .expand(&Type::dense(Rows::One, [window.input(), vec![1]].concat()))
                .map(|ones| ones.pool(window, pooling, None))
        };
        y = if has_padding && !counts_padding { y / real_cells()? } else { y / window.taps() as f64 };
    }
    y.channels_first().reshape(&[leading, &window.output()].concat())
}

fn pool<'g>(call: &Call<'_, 'g>, pooling: Pooling) -> Result<Var<'g>> {
    let (x, paces) = layer(call)?;
    pooled(x, &window(&paces, &x.shape()[1..], false)?, pooling, false)
}

fn given_window(call: &Call, x: Var, name: &str, keeps_overhang: bool) -> Result<Window> {
    let sizes = call.sizes(name)?;
    let leading = x
        .rank()
        .checked_sub(sizes.len())
        .filter(|_| !sizes.is_empty())
        .ok_or_else(|| call.wrong(name, &format!("a window over the last axes of {:?}", x.shape())))?;
    window(&paces(call, &sizes, "auto_padding")?, &x.shape()[leading..], keeps_overhang)
}

fn pooling<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("operand")?.dense();
    let window = given_window(call, x, "pooling_window_shape", call.flag("ceil_out_dim")?)?;
    pooled(
        x,
        &window,
        call.choice("pooling_type", &[("max", Pooling::Max), ("average", Pooling::Sum)])?,
        call.flag("include_pad")?,
    )
}

fn unpooling<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    call.choice("unpooling_type", &[("max", ())])?;
    let [values, image] = super::on_same_rows([call.node("operand")?.dense(), call.node("pooling_input")?.dense()])?;
    let window = given_window(call, image, "unpooling_window_shape", false)?;
    let channels = image.width() / window.input_cells();
    let winners = image
        .with_shape(&[vec![channels], window.input()].concat())
        .channels_last()
        .pool(&window, Pooling::Max, None)
        .winners();
    let values =
        values.reshape(&[vec![channels], window.output()].concat()).map_err(|error| call.blame("operand", error))?;
    let overlaps = window.0.iter().any(|slide| slide.stride < slide.span());
    let values = values.channels_last();
    let values = if overlaps { values.only_where(last_claims(winners, &window)) } else { values };
    values.pool(&window, Pooling::ToWinners, Some(winners.stop_gradient())).channels_first().reshape(&image.shape())
}

/// 1 for each window whose winner is not that of a later window too.
fn last_claims<'g>(winners: Var<'g>, window: &Window) -> Var<'g> {
    let (window, width) = (window.clone(), winners.width());
    let claims = winners.graph.on_host("unpooling", &[winners], winners.ty(), true, move |host| {
        let (cells, channels): (Vec<u32>, _) = (window.cells().collect(), width / window.output_cells());
        let (mut taken, mut claims) = (HashSet::new(), host.inputs[0].clone());
        for (at, claim) in claims.iter_mut().enumerate().rev() {
            let cell = cells[at % width / channels * window.taps() + *claim as usize];
            *claim = f64::from(taken.insert((at / width, cell, at % channels)));
        }
        Ok(claims)
    });
    claims.stop_gradient()
}
