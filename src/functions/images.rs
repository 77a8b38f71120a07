//! Functions of images with their channels first: rearranging, scaling, local normalization and pooling of regions.

use std::ops::Range;

use super::elementwise::pow;
use super::{Call, Function, function};
use crate::diag::Result;
use crate::graph::{Type, Var};
use crate::kernels::{Slide, Window};
use crate::ops::{Meaning, Pooling};

pub const FUNCTIONS: &[Function] = &[
    function(
        "depth_to_space",
        "operand, block_size",
        "Reads the channel axis as [block row, block column, channel], and spreads each block over the plane.",
        depth_to_space,
    ),
    function("space_to_depth", "operand, block_size", "The reverse of `depth_to_space`.", space_to_depth),
    function("image_scaler", "x, scalar, biases", "`x` times `scalar`, plus a bias for each channel.", image_scaler),
    function(
        "local_response_normalization",
        "operand, depth_radius, bias, alpha, beta",
        "Divides by `(bias + alpha·s)` to the power `beta`, where `s` is the sum of squares over the channels within \
         `depth_radius`, divided by `2·depth_radius + 1`.",
        local_response_normalization,
    ),
    function(
        "mean_variance_normalization",
        "operand, epsilon=1e-05, use_stats_across_channels=false, do_variance_scaling=true",
        "Subtracts each channel's mean within the sample, and divides by its standard deviation plus `epsilon`.",
        mean_variance_normalization,
    ),
    function(
        "roipooling",
        "operand, rois, pooling_type, roi_output_shape, spatial_scale",
        "`'max'` pooling of each region `[x1, y1, x2, y2]` of `rois`, corners included, into a fixed grid. It gives \
         [regions, channels, rows, columns].",
        roipooling,
    ),
];

/// The argument `name`, with its channels, rows and columns.
pub(super) fn picture<'g>(call: &Call<'_, 'g>, name: &str) -> Result<(Var<'g>, [usize; 3])> {
    let x = call.node(name)?.dense();
    Ok((x, x.shape().try_into().map_err(|_| call.wrong(name, "an image of the shape [channels, rows, columns]"))?))
}

fn depth_to_space<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((x, [depth, rows, columns]), block) = (picture(call, "operand")?, call.size("block_size")?);
    if !depth.is_multiple_of(block * block) {
        return Err(call.wrong("block_size", &format!("a number whose square divides the {depth} channels")));
    }
    let channels = depth / (block * block);
    let spread = x.with_shape(&[block, block, channels, rows, columns]).transpose(&[2, 3, 0, 4, 1]);
    spread.reshape(&[channels, rows * block, columns * block])
}

fn space_to_depth<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((x, [channels, rows, columns]), block) = (picture(call, "operand")?, call.size("block_size")?);
    if !rows.is_multiple_of(block) || !columns.is_multiple_of(block) {
        return Err(call.wrong("block_size", &format!("a divisor of both the {rows} rows and the {columns} columns")));
    }
    let (rows, columns) = (rows / block, columns / block);
    let stacked = x.with_shape(&[channels, rows, block, columns, block]).transpose(&[2, 4, 0, 1, 3]);
    stacked.reshape(&[block * block * channels, rows, columns])
}

fn image_scaler<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, [channels, ..]) = picture(call, "x")?;
    let biases = call.node("biases")?.reshape(&[channels, 1, 1]);
    Ok(x * call.number("scalar")? + biases.map_err(|_| call.wrong("biases", &format!("a list of {channels}")))?)
}

fn local_response_normalization<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let ((x, [channels, rows, columns]), radius) = (picture(call, "operand")?, call.count("depth_radius")?);
    let reach = radius.min(channels - 1);
    let slide = Slide {
        input: channels,
        output: channels,
        size: 2 * reach + 1,
        stride: 1,
        dilation: 1,
        before: reach as isize,
    };
    // To the pooling, the channels are the one spatial axis.
    let sums = x.square().with_shape(&[channels, rows * columns]).pool(&Window(vec![slide]), Pooling::Sum, None);
    let level =
        sums.with_shape(&x.shape()) * (call.number("alpha")? / (2 * radius + 1) as f64) + call.number("bias")?;
    Ok(x / pow(level, call.graph.number(call.number("beta")?))?)
}

fn mean_variance_normalization<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let x = call.node("operand")?.dense();
    let has_channels = !call.flag("use_stats_across_channels")? && x.rank() > 1;
    let axes = &x.all_axes()[usize::from(has_channels)..];
    let centred = x - x.mean(axes);
    if !call.flag("do_variance_scaling")? {
        return Ok(centred);
    }
    Ok(centred / (root(centred.square().mean(axes)) + call.number("epsilon")?))
}

/// The square root, with the slope 0 at 0, so that a blank image or a zero vector does not end the training.
pub(super) fn root(x: Var) -> Var {
    x.is_zero().select(1.0, x).sqrt().only_where(x)
}

fn roipooling<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    call.choice("pooling_type", &[("max", ())])?;
    let ((x, [channels, rows, columns]), scale) = (picture(call, "operand")?, call.positive("spatial_scale")?);
    let grid = <[usize; 2]>::try_from(call.sizes("roi_output_shape")?);
    let [down, across] = grid.map_err(|_| call.wrong("roi_output_shape", "[rows, columns]"))?;
    let rois = Some(call.node("rois")?).filter(|rois| rois.shape().last() == Some(&4));
    let [x, rois] = super::on_same_rows([x, rois.ok_or_else(|| call.wrong("rois", "of the shape [regions, 4]"))?])?;
    let (regions, cells) = (rois.width() / 4, rows * columns);
    super::check_size(&[channels, regions, down, across])?;
    let ty = Type::dense(x.rows(), [channels, regions * down * across]);
    let winners = call.graph.on_host("roipooling", &[x, rois], ty, true, move |host| {
        let mut winners = Vec::new();
        for (index, plane) in host.inputs[0].chunks(cells).enumerate() {
            for corners in host.inputs[1][index / channels * regions * 4..][..regions * 4].chunks(4) {
                let [left, top, right, bottom] = [0, 1, 2, 3].map(|corner| (corners[corner] * scale).round());
                for bin in 0..down * across {
                    let span = bin_cells(left, right, bin % across, across, columns);
                    let inside = bin_cells(top, bottom, bin / across, down, rows)
                        .flat_map(|row| span.clone().map(move |column| row * columns + column));
                    let winner = inside.reduce(|best, next| if plane[next] > plane[best] { next } else { best });
                    winners.push(winner.unwrap_or(cells) as f64);
                }
            }
        }
        Ok(winners)
    });
    // A bin outside the image names the zero that is added after each plane.
    let pooled = x.with_shape(&[channels, cells]).pad(1, 0, 1, 0.0)?.pick(winners.stop_gradient())?;
    let pooled = pooled.with_shape(&[channels, regions, down, across]).move_axis(1, 0);
    // As a node of its own, it is never looked through.
    Ok(pooled.with_gradient(&[pooled], &[], |up, _| Ok(vec![up])).meaning(Meaning::RegionPool { scale }, &[x, rois]))
}

/// The cells that one of `bins` takes of those from `first` to `last`, on an axis of `length`.
fn bin_cells(first: f64, last: f64, bin: usize, bins: usize, length: usize) -> Range<usize> {
    let edge = |bin: usize| (last - first + 1.0).max(1.0) * bin as f64 / bins as f64;
    let on_axis = |offset: f64| ((first + offset) as usize).min(length);
    on_axis(edge(bin).floor())..on_axis(edge(bin + 1).ceil())
}
