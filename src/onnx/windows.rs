//! Convolution and pooling, which ONNX wants with one batch axis and the channels first.

use super::builder::Wire;
use super::exporter::{Exporter, Held, no_form};
use super::message::{Attribute, Element, float, int, ints};
use crate::diag::Result;
use crate::graph::{Entry, Var};
use crate::kernels::{Slide, Window};
use crate::ops::{Convolution, Pool, Pooling, Unknown};

/// How many cells the windows reach beyond the data, before and after it. Negative if they leave some out.
fn margins(slide: &Slide) -> [isize; 2] {
    [slide.before, ((slide.output - 1) * slide.stride + slide.span()) as isize - slide.before - slide.input as isize]
}

/// A margin's part before each axis and then its part after each, as ONNX lists padding.
fn by_side(window: &Window, part: impl Fn(isize) -> isize) -> Vec<usize> {
    let side = |side: usize| window.0.iter().map(move |slide| margins(slide)[side]);
    side(0).chain(side(1)).map(|margin| part(margin).max(0) as usize).collect()
}

fn attributes(window: &Window, is_dilated: bool, further: impl IntoIterator<Item = Attribute>) -> Vec<Attribute> {
    let each = |name: &str, read: fn(&Slide) -> usize| ints(name, window.0.iter().map(read));
    let geometry = [
        each("kernel_shape", |slide| slide.size),
        each("strides", |slide| slide.stride),
        ints("pads", by_side(window, |margin| margin)),
    ];
    geometry.into_iter().chain(is_dilated.then(|| each("dilations", |slide| slide.dilation))).chain(further).collect()
}

/// The order of a value with its channels last that has them first.
fn channels_first(x: Var) -> Vec<usize> {
    (0..x.rank()).map(|axis| (axis + x.rank() - 1) % x.rank()).collect()
}

impl Exporter<'_> {
    /// `None` if `y` is neither a convolution nor a pooling.
    pub fn windowed(&self, y: Var, operands: &[Var]) -> Result<Option<Held>> {
        let (onnx, entry) = (&self.onnx, y.entry());
        let Some(window) = window_of(&entry) else { return Ok(None) };
        for axis in 0..window.0.len() {
            let input =
                self.stretch.law(y.node, |entry| window_of(entry).map_or(0.0, |window| window.0[axis].input as f64))?;
            let size =
                self.stretch.law(y.node, |entry| window_of(entry).map_or(0.0, |window| window.0[axis].size as f64))?;
            if !size.slopes.is_empty() || (!input.slopes.is_empty() && window.0[axis].stride > 1) {
                return Err(no_form("a window with a stride along an unpacked axis"));
            }
        }
        let run = |op: &str, inputs: &[Wire], attributes| onnx.results(op, inputs, attributes, 1)[0];
        let held = match (entry.op_as::<Convolution>(), entry.op_as::<Pool>().map(|pool| pool.pooling)) {
            (Some(Convolution { filters, unknown: Unknown::Response }), _) => {
                let (weights, settings) =
                    (self.get(operands[1])?, attributes(window, true, [int("group", filters.groups)]));
                self.on_images(operands[0], |x| run("Conv", &[self.cropped(x, window), weights], settings))
            }
            (Some(Convolution { unknown: Unknown::Image, .. }), _) => {
                let weights = self.get(operands[0])?;
                self.on_images(operands[1], |x| {
                    self.widened(run("ConvTranspose", &[x, weights], attributes(window, true, [])), window)
                })
            }
            (_, Some(Pooling::Max)) => self
                .on_images(operands[0], |x| run("MaxPool", &[self.cropped(x, window)], attributes(window, false, []))),
            (_, Some(Pooling::Sum)) => self.on_images(operands[0], |x| {
                let settings = attributes(window, false, [int("count_include_pad", 1)]);
                onnx.op(
                    "Mul",
                    &[run("AveragePool", &[self.cropped(x, window)], settings), onnx.number(window.taps() as f64)],
                )
            }),
            _ => Err(no_form("a gradient")),
        };
        held.map(Some)
    }

    /// `function` of `x`, which has its channels last. It takes and gives one batch axis, and then the channels.
    pub fn on_images(&self, x: Var, function: impl FnOnce(Wire) -> Wire) -> Result<Held> {
        let order = channels_first(x);
        let operand = self.arranged(x, &order)?;
        Ok(Held { wire: self.unstacked(function(self.stacked(operand, x)), operand, self.lead(x)), order })
    }

    /// `wire` with the dynamic axes of `x` as exactly one.
    fn stacked(&self, wire: Wire, x: Var) -> Wire {
        let (onnx, lead) = (&self.onnx, self.lead(x));
        let shape = || onnx.join(&[onnx.integers(&[-1]), onnx.lengths(wire, lead..lead + x.rank())]);
        if lead == 1 { wire } else { onnx.op("Reshape", &[wire, shape()]) }
    }

    /// `wire` with its first axis replaced by the first `lead` of `like`.
    fn unstacked(&self, wire: Wire, like: Wire, lead: usize) -> Wire {
        let onnx = &self.onnx;
        let shape = || onnx.join(&[onnx.lengths(like, 0..lead), onnx.op_with("Shape", &[wire], [int("start", 1)])]);
        if lead == 1 { wire } else { onnx.op("Reshape", &[wire, shape()]) }
    }

    /// Without the cells before the first window, since padding cannot be negative.
    fn cropped(&self, image: Wire, window: &Window) -> Wire {
        let (onnx, rank) = (&self.onnx, window.0.len());
        let starts = &by_side(window, |margin| -margin)[..rank];
        if starts.iter().all(|&start| start == 0) {
            return image;
        }
        onnx.op(
            "Slice",
            &[
                image,
                onnx.counts(starts.iter().copied()),
                onnx.integers(&vec![i64::MAX; rank]),
                onnx.counts(2..2 + rank),
            ],
        )
    }

    /// With zeros for the cells that no window covers.
    fn widened(&self, image: Wire, window: &Window) -> Wire {
        let uncovered = by_side(window, |margin| -margin);
        let (before, after) = uncovered.split_at(window.0.len());
        if uncovered.iter().all(|&cells| cells == 0) {
            return image;
        }
        self.onnx.op("Pad", &[image, self.onnx.counts([&[0, 0], before, &[0, 0], after].concat())])
    }

    pub fn unpool(&self, window: &Window, values: Var, image: Var) -> Result<Held> {
        if window.0.iter().any(|slide| slide.before < 0) {
            return Err(no_form("unpooling with strides longer than the window"));
        }
        let onnx = &self.onnx;
        let flat = |wire: Wire| onnx.op("Reshape", &[wire, onnx.integers(&[-1])]);
        let values = flat(self.arranged(values, &channels_first(values))?);
        self.on_images(image, |image| {
            let winners = onnx.results("MaxPool", &[image], attributes(window, false, []), 2)[1];
            let shape = onnx.op("Shape", &[image]);
            let zeros = flat(onnx.op("Expand", &[onnx.number(0.0), shape]));
            onnx.op("Reshape", &[onnx.op("ScatterElements", &[zeros, flat(winners), values]), shape])
        })
    }

    /// `y` is [regions, channels, rows, columns].
    pub fn pool_regions(&self, scale: f64, y: Var, image: Var, regions: Var) -> Result<Wire> {
        let (onnx, original) = (&self.onnx, self.get(image)?);
        let corners = onnx.op("Reshape", &[self.masked(regions, 0.0)?, onnx.integers(&[-1, 4])]);
        // Each region names its image.
        let owners = onnx.op("Div", &[onnx.counting(onnx.lengths(corners, 0..1)), onnx.integer(y.shape()[0] as i64)]);
        let named = onnx.op_with(
            "Concat",
            &[onnx.unsqueeze(onnx.cast(owners, Element::Float), 1..2), corners],
            [int("axis", 1)],
        );
        let settings = [ints("pooled_shape", y.shape()[2..].to_vec()), float("spatial_scale", scale)];
        let pooled = onnx.op_with("MaxRoiPool", &[self.stacked(original, image), named], settings);
        Ok(onnx.op("Reshape", &[pooled, onnx.join(&[onnx.lengths(original, 0..self.lead(y)), self.static_shape(y)?])]))
    }
}

fn window_of(entry: &Entry) -> Option<&Window> {
    entry.op_as::<Convolution>().map(|op| &op.filters.window).or_else(|| Some(&*entry.op_as::<Pool>()?.window))
}
