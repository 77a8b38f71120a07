//! The functions of `cntk.sequence`, which a file holds as ops on packed indices and unpacked sequences.

use super::formula::Formula;
use super::message::Axis;
use super::pattern::find;
use super::saved::{Id, Saved};
use super::windows;

const GATHER: &str = "GatherPacked(x, PackedIndex(like, w)); w = Where(c)";
const CONVOLUTION: &str = "ToSequence(TransposeAxes(c), StopGradient(ConvolutionSequenceShape(W, x)));
    c = Convolution(W, TransposeAxes(UnpackSequence(x)))";

pub fn recognize(saved: &Saved, id: Id) -> Option<Formula> {
    [gather, scatter, reduction, edge, convolution].iter().find_map(|rule| rule(saved, id))
}

fn gather(saved: &Saved, id: Id) -> Option<Formula> {
    let found = find(saved, id, GATHER)?;
    let (x, condition, attributes) = (found["x"], found["c"], &found.node("w").attributes);
    let axis = attributes.get("newDynamicAxes").sequence_axis();
    let is_one_step = attributes.has("newDynamicAxes") && axis.is_none();
    let text = match range(saved, condition).filter(|(begin, end)| (*end == begin + 1) == is_one_step) {
        Some((0, 1)) => format!("sequence.first({x})"),
        Some((-1, 0)) => format!("sequence.last({x})"),
        Some((begin, end)) => format!("sequence.slice({x}, {begin}, {end})"),
        None if is_one_step => format!("sequence.first(sequence.gather({x}, {condition}))"),
        None => format!("sequence.gather({x}, {condition})"),
    };
    // CNTK can be told that two conditions choose equally many steps, and then gives both results one axis.
    let shares_axis = |other: &Id| {
        find(saved, *other, GATHER).is_some_and(|other| {
            other.node("w").attributes.get("newDynamicAxes").sequence_axis() == axis && other["c"] != condition
        })
    };
    let earlier = axis.as_ref().and_then(|_| (0..id.0).map(Id).find(shares_axis));
    Some(earlier.map_or(text.clone(), |earlier| format!("reconcile_dynamic_axes({text}, {earlier})")).into())
}

/// The `begin_index` and `end_index` of the steps at which `flags` is 1, if it is made as `sequence.slice` makes it.
fn range(saved: &Saved, flags: Id) -> Option<(i64, i64)> {
    let Some(both) = find(saved, flags, "ElementTimes(a, b)") else { return bound(saved, flags) };
    match (bound(saved, both["a"])?, bound(saved, both["b"])?) {
        ((begin, 0), (0, end)) => Some((begin, end)),
        _ => None,
    }
}

fn bound(saved: &Saved, flags: Id) -> Option<(i64, i64)> {
    let complement = find(saved, flags, "Minus(1, a)").map(|found| found["a"]);
    let steps = margin(saved, complement.unwrap_or(flags))?.1;
    Some(if (steps > 0) == complement.is_some() { (steps, 0) } else { (0, steps) })
}

/// For a node that is 1 at the first steps of a sequence: that sequence, and how many they are. Negative for the last.
fn margin(saved: &Saved, flags: Id) -> Option<(Id, i64)> {
    [("PastValue", 1), ("FutureValue", -1)].into_iter().find_map(|(delay, sign)| {
        let found = find(saved, flags, &format!("{delay}(ReconcileDynamicAxis(0, x), 1)"))?;
        Some((found["x"], sign * saved[flags].attributes.get("offset").integer().clamp(1, i32::MAX.into())))
    })
}

fn edge(saved: &Saved, id: Id) -> Option<Formula> {
    let is_scalar = |operand: &Id| !saved[*operand].has_value() || saved[*operand].shape().is_empty();
    match margin(saved, id).filter(|_| saved[id].operands.iter().all(is_scalar))? {
        (x, 1) => Some(format!("sequence.is_first({x})").into()),
        (x, -1) => Some(format!("sequence.is_last({x})").into()),
        _ => None,
    }
}

fn scatter(saved: &Saved, id: Id) -> Option<Formula> {
    let found = find(saved, id, "ScatterPacked(x, PackedIndex(like, Where(c)), layout)")?;
    Some(format!("sequence.scatter({}, {})", found["x"], found["c"]).into())
}

fn reduction(saved: &Saved, id: Id) -> Option<Formula> {
    let found = find(saved, id, "ReduceElements(u, reductionKeepDimensions=false); u = UnpackSequence(x)")?;
    let (attributes, steps) = (&saved[id].attributes, Axis::Static(-1 - found.node("x").rank? as i64));
    let padding = found.node("u").attributes.get("sequenceUnpackPaddingValue").number();
    let function = match attributes.get("reductionOpName").text() {
        "Sum" if padding == 0.0 => "sum",
        "Max" if padding == f64::NEG_INFINITY => "max",
        _ => return None,
    };
    matches!(attributes.one_or_more("axis"), [axis] if axis.axis() == steps)
        .then(|| format!("sequence.reduce_{function}({})", found["x"]).into())
}

fn convolution(saved: &Saved, id: Id) -> Option<Formula> {
    let found = find(saved, id, CONVOLUTION)?;
    windows::convolution(found.node("c"), found["W"], found["x"], true).ok()
}
