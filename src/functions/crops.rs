//! Cropping an image to the size of another, at given offsets or at those that line up their receptive fields.

use std::collections::BTreeMap;

use super::images::picture;
use super::{Call, Function, function};
use crate::diag::{Error, Result};
use crate::graph::{Node, Var};
use crate::kernels::{Slide, Window};
use crate::ops::{Concat, Map, Narrow, Pool, Pooling, Slid, Transpose};

pub const FUNCTIONS: &[Function] = &[
    function(
        "crop_manual",
        "node_input, node_referent, offset_x, offset_y",
        "Cuts the rows and columns of an image to those of `node_referent`, from column `offset_x` and row `offset_y`.",
        |c| crop(c, [c.count("offset_y")? as f64, c.count("offset_x")? as f64]),
    ),
    function(
        "crop_automatic",
        "node_input, node_referent",
        "`crop_manual` at the offsets that line the two up, as the convolutions, poolings and crops since their \
         common ancestor say.",
        |c| crop_aligned(c, relation(c, "node_referent", "node_input")?),
    ),
    function(
        "crop_automatic_with_ancestors",
        "node_input, node_referent, ancestor_input, ancestor_referent",
        "`crop_automatic` for images with no common ancestor: the two given ancestors count as lined up.",
        |c| {
            let (up, down) =
                (relation(c, "node_referent", "ancestor_referent")?, relation(c, "ancestor_input", "node_input")?);
            crop_aligned(c, [0, 1].map(|axis| up[axis].then(down[axis])))
        },
    ),
];

/// From a position along one axis of an image to the position that it stands over in another.
#[derive(Clone, Copy)]
struct Affine {
    scale: f64,
    shift: f64,
}

impl Affine {
    const SAME: Self = Self { scale: 1.0, shift: 0.0 };

    /// From a window's number to its middle cell.
    fn of(slide: Slide) -> Self {
        Self { scale: slide.stride as f64, shift: ((slide.span() - 1) / 2) as f64 - slide.before as f64 }
    }

    fn then(self, next: Self) -> Self {
        Self { scale: self.scale * next.scale, shift: self.shift * next.scale + next.shift }
    }

    fn inverse(self) -> Self {
        Self { scale: self.scale.recip(), shift: -self.shift / self.scale }
    }
}

/// Where an image's rows, and its columns, lie in an ancestor: along which axis, and at which positions.
type Trace = [(usize, Affine); 2];

fn crop<'g>(call: &Call<'_, 'g>, offsets: [f64; 2]) -> Result<Var<'g>> {
    let ((x, own), (_, wanted)) = (picture(call, "node_input")?, picture(call, "node_referent")?);
    [1, 2].into_iter().zip(offsets).try_fold(x, |x, (axis, offset)| {
        if offset < 0.0 || offset + wanted[axis] as f64 > own[axis] as f64 {
            let ([row, column], wanted) = (offsets, &wanted[1..]);
            return Err(Error::input(format!("{wanted:?} from row {row} and column {column} does not fit in {own:?}")));
        }
        Ok(x.narrow(axis, offset as usize..offset as usize + wanted[axis]))
    })
}

fn crop_aligned<'g>(call: &Call<'_, 'g>, from_referent: [Affine; 2]) -> Result<Var<'g>> {
    if from_referent.iter().any(|affine| (affine.scale - 1.0).abs() > 1e-9) {
        return Err(Error::input("the two images have different resolutions, so no crop lines them up"));
    }
    crop(call, from_referent.map(|affine| (affine.shift + 1e-9).floor()))
}

/// From positions in the argument `from` to those in `to`, by way of their latest common ancestor.
fn relation(call: &Call, from: &str, to: &str) -> Result<[Affine; 2]> {
    let (first, second) = (ancestry(picture(call, from)?.0), ancestry(picture(call, to)?.0));
    let common = first.iter().rev().find_map(|(node, up)| Some((up, second.get(node)?)));
    let (up, down) = common.ok_or_else(|| {
        Error::input(format!("`{from}` and `{to}` do not come from one image by convolutions, poolings and crops"))
            .hint("name their ancestors with `crop_automatic_with_ancestors`, or use `crop_manual`")
    })?;
    Ok([0, 1].map(|axis| up[axis].1.then(down[axis].1.inverse())))
}

/// The image itself, and each image that it was made from.
fn ancestry(image: Var) -> BTreeMap<Node, Trace> {
    let (mut found, mut open) = (BTreeMap::new(), vec![(image, [(1, Affine::SAME), (2, Affine::SAME)])]);
    while let Some((var, trace)) = open.pop() {
        if var.rank() != 3 || found.contains_key(&var.node) {
            continue;
        }
        found.insert(var.node, trace);
        let [Some(rows), Some(columns)] = trace.map(|(axis, _)| step_back(var, axis)) else { continue };
        let trace = [(rows.0, trace[0].1.then(rows.1)), (columns.0, trace[1].1.then(columns.1))];
        let entry = var.entry();
        let is_image = |input: &Var| {
            let is_spread = entry.op_as::<Map>().is_some() && input.shape() != var.shape();
            input.rows() == var.rows() && !is_spread
        };
        match var.noted::<Slid>() {
            Some(slid) => open.push((var.graph.var(slid.source), trace)),
            None => open.extend(
                entry.inputs.iter().map(|&input| var.graph.var(input)).filter(is_image).map(|input| (input, trace)),
            ),
        }
    }
    found
}

/// Where `axis` of `var` lies in its operands, if its op keeps images in one piece.
fn step_back(var: Var, axis: usize) -> Option<(usize, Affine)> {
    let entry = var.entry();
    let slid = |window: &Window, axis: usize, enlarges: bool| {
        let affine = Affine::of(*window.0.get(axis)?);
        Some((axis, if enlarges { affine.inverse() } else { affine }))
    };
    if let Some(Slid { window, enlarges, first_axis, .. }) = var.noted().as_deref() {
        slid(window, axis.checked_sub(*first_axis)?, *enlarges)
    } else if let Some(Pool { window, pooling }) = entry.op_as() {
        slid(window, axis, *pooling == Pooling::ToWinners)
    } else if let Some(Transpose(order)) = entry.op_as() {
        Some((order[axis], Affine::SAME))
    } else if let Some(Narrow { axis: cut, range }) = entry.op_as() {
        Some((axis, Affine { scale: 1.0, shift: if *cut == axis { range.start as f64 } else { 0.0 } }))
    } else {
        let keeps_places = entry.op_as::<Map>().is_some() || entry.op_as().is_some_and(|Concat(along)| *along != axis);
        keeps_places.then_some((axis, Affine::SAME))
    }
}
