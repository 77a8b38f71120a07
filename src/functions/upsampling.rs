//! Enlarging an image by a whole factor, without parameters.

use super::windows::{image, per_axis};
use super::{Call, Function, check_size, function};
use crate::diag::Result;
use crate::graph::{Type, Var};
use crate::ops::concat;

pub const FUNCTIONS: &[Function] = &[function(
    "upsample",
    "x, scale=2, mode='nearest'",
    "Enlarges each spatial axis `scale` times. `'linear'` interpolates between the cells' centres along each, which is \
     PyTorch's `'bilinear'` for two axes.",
    upsample,
)];

fn upsample<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    let (x, interpolates) =
        (image(call, "x")?, call.choice("mode", &[("nearest", false), ("linear", true), ("bilinear", true)])?);
    let scales = per_axis(call, "scale", call.sizes("scale")?, x.rank() - 1)?;
    check_size(&[x.shape(), scales.clone()].concat()).map_err(|error| call.blame("scale", error))?;
    let enlarged = scales.into_iter().enumerate().try_fold(x.channels_last(), |x, (axis, scale)| {
        let mut shape = x.shape();
        let lines = x.with_shape(&[shape[..axis].iter().product(), shape[axis], 1, shape[axis + 1..].iter().product()]);
        shape[axis] *= scale;
        if interpolates && lines.shape()[1] > 1 { interpolated(lines, scale) } else { repeated(lines, scale) }?
            .reshape(&shape)
    });
    Ok(enlarged?.channels_first())
}

/// From `[outer, cells, 1, inner]` to `[outer, cells, scale, inner]`.
fn repeated(lines: Var, scale: usize) -> Result<Var> {
    let mut shape = lines.shape();
    shape[2] = scale;
    lines.expand(&Type::dense(lines.rows(), shape))
}

/// The same, with each new cell leaning towards the nearer neighbour. The first and last cell are their own.
fn interpolated(lines: Var, scale: usize) -> Result<Var> {
    let cells = lines.shape()[1];
    let before = concat(&[lines.narrow(1, 0..1), lines.narrow(1, 0..cells - 1)], 1)?;
    let after = concat(&[lines.narrow(1, 1..cells), lines.narrow(1, cells - 1..cells)], 1)?;
    let weights = |weight: fn(f64) -> f64| {
        lines.graph.table((0..scale).map(|part| weight((part as f64 + 0.5) / scale as f64 - 0.5)), &[scale, 1])
    };
    Ok(before * weights(|offset| (-offset).max(0.0))
        + lines * weights(|offset| 1.0 - offset.abs())
        + after * weights(|offset| offset.max(0.0)))
}
