//! Convolution over 1 to 3 spatial axes, channels last.
//!
//! One trilinear form ties an image `[input…, channels]`, filters `[filters, channels / groups, size…]` and a response
//! `[output…, filters]`. Solving for each of the three gives the convolution, its transpose and the filters' gradient.

use std::sync::Arc;

use candle_core::Tensor;

use crate::diag::Result;
use crate::graph::{Call, Gradients, Graph, Node, Op, Rows, Site, Type, Value, Var};
use crate::kernels::{Filters, Slide, Window};

/// The lanes of the widest vector. Groups with fewer channels and filters leave most of a tile idle.
const GOOD_GROUP: usize = 16;
const FEW_FILTERS: usize = 4;

/// What is computed. The operands are the other two, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unknown {
    Image,
    Filters,
    Response,
}

#[derive(Clone, Debug)]
pub struct Convolution {
    pub filters: Arc<Filters>,
    pub unknown: Unknown,
}

/// The window of each output cell as a line of its own: `[rows, outputs, taps, channels]`, zero where it overhangs.
pub(super) fn unfold(call: &Call, window: &Window, image: &Tensor) -> Result<Tensor> {
    let (rows, channels) = (image.dim(0)?, image.dim(image.rank() - 1)?);
    let cells =
        image.reshape((rows, window.input_cells(), channels))?.index_select(&call.indices(window.cells())?, 1)?;
    Ok(cells.reshape((rows, window.output_cells(), window.taps(), channels))?)
}

/// The adjoint of [`unfold`].
pub(super) fn fold(call: &Call, window: &Window, lines: &Tensor) -> Result<Tensor> {
    let (rows, outputs, taps, channels) = lines.dims4()?;
    let lines = lines.contiguous()?.reshape((rows, outputs * taps, channels))?;
    Ok(call.zeros(&[rows, window.input_cells(), channels])?.index_add(&call.indices(window.cells())?, &lines, 1)?)
}

impl Op for Convolution {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let Filters { ref window, channels, count, groups } = *self.filters;
        let (taps, depth, each) = (window.taps(), channels / groups, count / groups);
        let rows = call.dense(usize::from(self.unknown == Unknown::Image)).dim(0)?;
        let cells = rows * window.output_cells();
        if cells == 0 {
            return Ok(vec![call.zeros(&call.dims())?.into()]);
        }
        // Each is a matrix for each group.
        let image = |tensor| -> Result<Tensor> {
            let lines = unfold(call, window, tensor)?.reshape((cells, taps, groups, depth))?;
            Ok(lines.permute((2, 0, 3, 1))?.reshape((groups, cells, depth * taps))?)
        };
        let filters = |tensor: &Tensor| tensor.reshape((groups, each, depth * taps));
        let response = |tensor: &Tensor| tensor.reshape((cells, groups, each))?.transpose(0, 1)?.contiguous();
        let (first, second) = (call.dense(0), call.dense(1));
        let result = match self.unknown {
            Unknown::Response => image(first)?.matmul(&filters(second)?.t()?)?.transpose(0, 1)?,
            Unknown::Filters => response(second)?.t()?.matmul(&image(first)?)?,
            Unknown::Image => {
                let lines = response(second)?.matmul(&filters(first)?)?.reshape((groups, cells, depth, taps))?;
                fold(
                    call,
                    window,
                    &lines.permute((1, 3, 0, 2))?.reshape((rows, window.output_cells(), taps, channels))?,
                )?
            }
        };
        Ok(vec![result.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let mut known = at.inputs.clone();
        known.insert(self.unknown as usize, at.upstream);
        let others =
            [Unknown::Image, Unknown::Filters, Unknown::Response].into_iter().filter(|&other| other != self.unknown);
        let solve = |unknown: Unknown| {
            let mut operands = known.clone();
            operands.remove(unknown as usize);
            Some(Self { unknown, ..self.clone() }.add(operands[0], operands[1]))
        };
        Ok(others.map(solve).collect())
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        let Filters { ref window, channels, count, groups } = *self.filters;
        crate::graph::elements(&[2, window.output_cells(), window.taps(), channels / groups, count])
    }
}

impl Convolution {
    fn add<'g>(self, first: Var<'g>, second: Var<'g>) -> Var<'g> {
        let Filters { ref window, channels, count, groups } = *self.filters;
        let ty = match self.unknown {
            Unknown::Image => Type::dense(second.rows(), [window.input(), vec![channels]].concat()),
            Unknown::Filters => Type::dense(Rows::One, [vec![count, channels / groups], window.size()].concat()),
            Unknown::Response => Type::dense(first.rows(), [window.output(), vec![count]].concat()),
        };
        first.graph.apply(self, &[first, second], ty)
    }
}

/// A note on the result of a convolution: how it lies over its source, whatever ops compute it.
pub struct Slid {
    pub source: Node,
    pub window: Window,
    pub enlarges: bool,
    /// The result's axis that goes with the first of the window.
    pub first_axis: usize,
}

impl Graph {
    /// Whether filters may take the form that suits the CPU's kernels. Workers would send their gradients in that form.
    fn may_reshape_filters(&self) -> bool {
        self.may_rearrange && !self.is_for_gpu && !self.sends_gradients
    }
}

/// Whether the filters cover the image exactly, which makes the convolution a plain product.
fn has_one_window(filters: &Filters) -> bool {
    let covers =
        |slide: &Slide| (slide.output, slide.before, slide.size, slide.span()) == (1, 0, slide.input, slide.input);
    filters.groups == 1 && filters.window.0.iter().all(covers)
}

impl<'g> Var<'g> {
    /// The response of `weights`, which have no dynamic axes, to this image. The caller has checked the shapes.
    pub fn convolve(self, weights: Self, filters: Filters) -> Self {
        let slid = Slid { source: self.node, window: filters.window.clone(), enlarges: false, first_axis: 0 };
        self.response(weights, filters).note(slid)
    }

    fn response(self, weights: Self, filters: Filters) -> Self {
        let is_plain = |slide: &Slide| (slide.size, slide.stride, slide.before, slide.output) == (1, 1, 0, slide.input);
        if self.graph.may_rearrange && filters.groups == 1 && filters.window.0.iter().all(is_plain) {
            let matrix = weights.with_shape(&[filters.count, filters.channels]);
            return self.graph.defer(self.dense().times(matrix, true), self);
        }
        if self.graph.may_reshape_filters() && has_one_window(&filters) {
            let matrix = weights.with_shape(&[filters.count, self.width()]);
            let response = self.graph.defer(self.dense().channels_first().flat().times(matrix, true), self);
            return response.with_shape(&[filters.window.output(), vec![filters.count]].concat());
        }
        if let Some((weights, filters)) = weights.as_transposed_filters(&filters) {
            return self.image(weights, filters);
        }
        let (weights, filters) = weights.with_wider_groups(filters);
        Convolution { filters: Arc::new(filters), unknown: Unknown::Response }
            .add(self.dense().rounded(), weights.rounded())
            .rounded()
    }

    /// The transpose of [`Var::convolve`]: from this response to an image.
    pub fn deconvolve(self, weights: Self, filters: Filters) -> Self {
        let slid = Slid { source: self.node, window: filters.window.clone(), enlarges: true, first_axis: 0 };
        if self.graph.may_reshape_filters() && has_one_window(&filters) {
            let matrix = weights.with_shape(&[filters.count, weights.width() / filters.count]);
            let image = self.graph.defer(self.dense().flat().times(matrix, false), self);
            return image.with_shape(&weights.shape()[1..]).note(Slid { first_axis: 1, ..slid }).channels_last();
        }
        self.image(weights, filters).note(slid)
    }

    fn image(self, weights: Self, filters: Filters) -> Self {
        Convolution { filters: Arc::new(filters), unknown: Unknown::Image }
            .add(weights.rounded(), self.dense().rounded())
            .rounded()
    }

    /// A few filters leave most lanes idle. Without strides, these weights turned around give the same by the transposed
    /// convolution, whose lanes run along a line of the window and over the channels.
    fn as_transposed_filters(self, filters: &Filters) -> Option<(Self, Filters)> {
        let Filters { ref window, channels, count, groups } = *filters;
        let is_plain = groups == 1 && window.0.iter().all(|slide| (slide.stride, slide.dilation) == (1, 1));
        let pays = count <= FEW_FILTERS && channels >= 2 * FEW_FILTERS && window.0.last()?.size >= 3;
        // Its work grows with the image, not with the response.
        let is_as_large = window.input_cells() <= 2 * window.output_cells();
        if !(self.graph.may_reshape_filters() && is_plain && pays && is_as_large) {
            return None;
        }
        let turned = |slide: &Slide| Slide {
            input: slide.output,
            output: slide.input,
            before: slide.size as isize - 1 - slide.before,
            ..*slide
        };
        let flipped = self.with_shape(&[count, channels, window.taps()]).gather_at((0..window.taps()).rev(), 2).ok()?;
        let weights = flipped.transpose(&[1, 0, 2]).with_shape(&[vec![channels, count], window.size()].concat());
        Some((
            weights,
            Filters { window: Window(window.0.iter().map(turned).collect()), channels: count, count: channels, groups },
        ))
    }

    /// These weights with narrow groups merged, and zeros between those that they were. A depthwise kernel needs none.
    fn with_wider_groups(self, filters: Filters) -> (Self, Filters) {
        let (groups, taps) = (filters.groups, filters.window.taps());
        let (depth, each) = (filters.channels / groups, filters.count / groups);
        let pays = self.graph.may_reshape_filters() && (depth, each) != (1, 1);
        let merged = (2..=GOOD_GROUP / depth.max(each)).rfind(|&merged| pays && groups.is_multiple_of(merged));
        let Some(merged) = merged else { return (self, filters) };
        let places = self.graph.counting(merged);
        let is_own = places.with_shape(&[merged, 1, 1, 1]).equal(places.with_shape(&[merged, 1]));
        let blocks = self.with_shape(&[groups / merged, merged, each, 1, depth * taps]).only_where(is_own);
        let shape = [vec![filters.count, merged * depth], filters.window.size()].concat();
        (blocks.with_shape(&shape), Filters { groups: groups / merged, ..filters })
    }
}
