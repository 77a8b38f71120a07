//! Ops that only move elements among static axes.

use std::ops::Range;

use candle_core::Tensor;

use super::align_rows;
use crate::diag::{Result, bail};
use crate::graph::{Call, Gradients, Op, Site, Type, Value, Var, elements};

#[derive(Clone, Copy, Debug)]
pub struct Reshape;

impl Op for Reshape {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        Ok(vec![call.inputs[0].clone()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(vec![Some(at.upstream.reshape(&at.inputs[0].shape())?)])
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}

/// Axis `i` of the result is axis `self.0[i]` of the operand.
#[derive(Clone, Debug)]
pub struct Transpose(pub Vec<usize>);

impl Transpose {
    pub fn puts_channels_first(&self) -> bool {
        self.0 == rotation(self.0.len(), self.0.len() - 1)
    }
}

fn rotation(rank: usize, first: usize) -> Vec<usize> {
    (0..rank).map(|axis| (axis + first) % rank).collect()
}

impl Op for Transpose {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let order: Vec<usize> = [0].into_iter().chain(self.0.iter().map(|axis| axis + 1)).collect();
        Ok(vec![call.dense(0).permute(order)?.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let mut inverse: Vec<usize> = (0..self.0.len()).collect();
        inverse.sort_by_key(|&axis| self.0[axis]);
        Ok(vec![Some(at.upstream.transpose(&inverse))])
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}

#[derive(Clone, Debug)]
pub struct Narrow {
    pub axis: usize,
    pub range: Range<usize>,
}

impl Op for Narrow {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        Ok(vec![call.dense(0).narrow(self.axis + 1, self.range.start, self.range.len())?.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        let after = at.inputs[0].shape()[self.axis] - self.range.end;
        Ok(vec![Some(at.upstream.pad(self.axis, self.range.start, after, 0.0)?)])
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}

/// Joins its operands along this axis.
#[derive(Clone, Copy, Debug)]
pub struct Concat(pub usize);

impl Op for Concat {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let pieces: Vec<&Tensor> = (0..call.inputs.len()).map(|index| call.dense(index)).collect();
        Ok(vec![Tensor::cat(&pieces, self.0 + 1)?.into()])
    }

    fn gradient<'g>(&self, at: &Site<'g>) -> Result<Gradients<'g>> {
        Ok(placed(&at.inputs, self.0).map(|(range, _)| Some(at.upstream.narrow(self.0, range))).collect())
    }

    fn flops(&self, _: &[Type], _: &Type) -> usize {
        0
    }
}

/// Each piece with the range that it takes when they are joined along `axis`.
pub(super) fn placed<'g>(pieces: &[Var<'g>], axis: usize) -> impl Iterator<Item = (Range<usize>, Var<'g>)> {
    pieces.iter().scan(0, move |end, &piece| {
        let start = std::mem::replace(end, *end + piece.shape()[axis]);
        Some((start..*end, piece))
    })
}

pub fn concat<'g>(pieces: &[Var<'g>], axis: usize) -> Result<Var<'g>> {
    let first = pieces[0].shape();
    let without_axis = |shape: &[usize]| [&shape[..axis], &shape[axis + 1..]].concat();
    if let Some(other) = pieces
        .iter()
        .map(|piece| piece.shape())
        .find(|shape| shape.len() != first.len() || without_axis(shape) != without_axis(&first))
    {
        bail!("the shapes {first:?} and {other:?} cannot be joined along axis {axis}: their other axes differ");
    }
    if pieces.len() == 1 {
        return Ok(pieces[0]);
    }
    if pieces.iter().all(|piece| piece.made_by::<Transpose>().is_some_and(|(op, _)| op.puts_channels_first())) {
        let unveiled: Vec<Var> = pieces.iter().map(|piece| piece.channels_last()).collect();
        return Ok(concat(&unveiled, (axis + first.len() - 1) % first.len())?.channels_first());
    }
    let (rows, pieces) = align_rows(pieces)?;
    let pieces = pieces.iter().map(|piece| piece.dense().on_rows(rows)).collect::<Result<Vec<_>>>()?;
    let mut shape = first;
    shape[axis] = pieces.iter().map(|piece| piece.shape()[axis]).sum();
    Ok(pieces[0].graph.apply(Concat(axis), &pieces, Type::dense(rows, shape)))
}

/// The sum of values of one type. The gradients of slices that tile an axis, as a recurrent cell's gates do, are joined
/// and not added to each other's zeros.
pub fn add_all<'g>(parts: &[Var<'g>]) -> Var<'g> {
    let sum = || parts.iter().copied().reduce(|sum, part| sum + part).expect("there is at least one part");
    if parts.len() > 1 { tiled(parts).unwrap_or_else(sum) } else { sum() }
}

fn tiled<'g>(parts: &[Var<'g>]) -> Option<Var<'g>> {
    let axis = parts[0].made_by::<Concat>()?.0.0;
    let mut tiles = Vec::new();
    for part in parts {
        let (_, pieces) = part.made_by::<Concat>().filter(|(op, _)| op.0 == axis)?;
        tiles.extend(placed(&pieces, axis).filter(|(_, piece)| piece.filling() != Some(0.0)));
    }
    tiles.sort_by_key(|(range, _)| range.start);
    let end = tiles.iter().try_fold(0, |end, (range, _)| (range.start == end).then_some(range.end))?;
    let pieces: Vec<Var> = tiles.into_iter().map(|(_, piece)| piece).collect();
    (end == parts[0].shape()[axis]).then(|| concat(&pieces, axis).ok())?
}

impl<'g> Var<'g> {
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        if elements(shape) != self.width() {
            bail!("the shape {:?} has {} elements, but {shape:?} has {}", self.shape(), self.width(), elements(shape));
        }
        Ok(self.with_shape(shape))
    }

    /// [`Var::reshape`], for a shape that is known to fit.
    pub fn with_shape(self, shape: &[usize]) -> Self {
        assert_eq!(elements(shape), self.width(), "a reshape keeps the number of elements");
        let source = self.made_by::<Reshape>().map_or(self, |(_, inputs)| inputs[0]);
        match [self, source].into_iter().find(|var| var.shape() == shape) {
            Some(same) => same,
            None => self.graph.apply(Reshape, &[source], Type { shape: shape.into(), ..self.ty() }),
        }
    }

    pub fn flat(self) -> Self {
        self.with_shape(&[self.width()])
    }

    pub fn transpose(self, order: &[usize]) -> Self {
        if let Some((inner, inputs)) = self.made_by::<Transpose>() {
            return inputs[0].transpose(&order.iter().map(|&axis| inner.0[axis]).collect::<Vec<_>>());
        }
        if order.is_sorted() {
            return self;
        }
        let shape = self.shape();
        let moved: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        self.graph.apply(Transpose(order.into()), &[self.dense()], Type::dense(self.rows(), moved))
    }

    pub fn move_axis(self, from: usize, to: usize) -> Self {
        let mut order = self.all_axes();
        order.remove(from);
        order.insert(to, from);
        self.transpose(&order)
    }

    pub fn channels_last(self) -> Self {
        self.transpose(&rotation(self.rank(), 1))
    }

    pub fn channels_first(self) -> Self {
        self.transpose(&rotation(self.rank(), self.rank().saturating_sub(1)))
    }

    /// Applies `change`, which works along `axis` alone, beneath a transposition that only moves the channels first.
    pub fn along_in_any_layout(self, axis: usize, change: impl FnOnce(Self, usize) -> Result<Self>) -> Result<Self> {
        if !self.made_by::<Transpose>().is_some_and(|(op, _)| op.puts_channels_first()) {
            return change(self, axis);
        }
        change(self.channels_last(), (axis + self.rank() - 1) % self.rank()).map(Self::channels_first)
    }

    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        let mut shape = self.shape();
        if std::mem::replace(&mut shape[axis], range.len()) == range.len() {
            return self;
        }
        self.graph.apply(Narrow { axis, range }, &[self.dense()], Type::dense(self.rows(), shape))
    }

    /// Cuts the last axis into `N` equal parts.
    pub fn split<const N: usize>(self) -> [Self; N] {
        let axis = self.rank() - 1;
        let length = self.shape()[axis] / N;
        std::array::from_fn(|part| self.narrow(axis, part * length..(part + 1) * length))
    }

    pub fn pad(self, axis: usize, before: usize, after: usize, number: f64) -> Result<Self> {
        let margin = |length: usize| {
            let mut ty = self.ty();
            ty.shape[axis] = length;
            (length > 0).then(|| self.graph.number(number).expand(&ty))
        };
        concat(
            &[margin(before), Some(Ok(self)), margin(after)].into_iter().flatten().collect::<Result<Vec<_>>>()?,
            axis,
        )
    }

    /// 0, 1, 2… along `axes`, counted in row-major order, and broadcast over the other axes of this value.
    pub fn positions(self, axes: &[usize]) -> Self {
        let shape: Vec<usize> = self
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &length)| if axes.contains(&axis) { length } else { 1 })
            .collect();
        self.graph.counting(elements(&shape)).with_shape(&shape)
    }
}
