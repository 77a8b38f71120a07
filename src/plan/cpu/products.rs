//! Products and convolutions. Over many windows they pack their weights once, or keep partial sums of a gradient.
//! Steady weights stay packed from one run to the next.

use super::partials::Partials;
use super::{Choice, piecewise};
use crate::diag::Result;
use crate::kernels::{self, Convolver, Fold, Isa, Matrix, Packed, Region};
use crate::ops::{Convolution, Product, Unknown};
use crate::plan::Step;
use crate::plan::backend::Piecewise;
use crate::plan::frame::{Frame, Operand};
use crate::plan::steady::Seen;

/// A network with weights of this size hardly fits in a core's cache.
const FAR_ELEMENTS: usize = 1 << 17;

struct Multiplier {
    isa: Isa,
    product: Product,
    packed: Packed,
    seen: Seen,
    partials: Partials,
}

pub fn product(isa: Isa, step: &Step) -> Choice {
    let (product, partials) = (*step.op_as()?, Partials::new(Fold::Sum, step.results[0].width));
    piecewise(Multiplier { isa, product, packed: Packed::default(), seen: Seen::default(), partials })
}

fn columns(operand: &Operand) -> usize {
    operand.ty.shape[operand.ty.shape.len() - 1]
}

pub(super) fn matrix<'a>(frame: &Frame<'a>, operand: &Operand) -> Matrix<'a> {
    Matrix::new(frame.region(operand), columns(operand))
}

impl Piecewise for Multiplier {
    fn begin(&mut self, frame: &Frame, shares: usize) -> Result<()> {
        let weights = &frame.step.inputs[1];
        if let Product::Shared { transposed } = self.product
            && self.seen.is_due(frame.workspace.edition(weights))
        {
            let threads = if shares > 1 { 1 } else { kernels::threads() };
            self.packed.pack(self.isa, matrix(frame, weights).transposed_if(transposed), threads);
            self.packed.is_far = weights.is_steady && weights.width >= FAR_ELEMENTS;
        }
        if matches!(self.product, Product::Outer) { self.partials.make_room(shares) } else { Ok(()) }
    }

    fn piece(&self, frame: &Frame) -> Result<()> {
        let (isa, operands) = (self.isa, [&frame.step.inputs[0], &frame.step.inputs[1], &frame.step.results[0]]);
        let [left, right, out] = operands.map(|operand| matrix(frame, operand));
        match (self.product, &frame.window) {
            (Product::Shared { transposed }, None) if !operands[1].is_steady => {
                kernels::multiply(isa, left, right.transposed_if(transposed), out)
            }
            (Product::Shared { transposed }, window) => {
                let backward = window.as_ref().is_some_and(|window| window.turn % 2 == 1);
                kernels::multiply_packed(isa, left, (right.transposed_if(transposed), &self.packed), out, backward);
            }
            (Product::Outer, Some(window)) => {
                let sum = Matrix::new(self.partials.of(window), columns(operands[2]));
                kernels::multiply_here(isa, left.transposed(), right, sum, window.turn > 0);
            }
            (Product::Outer, None) => kernels::multiply(isa, left.transposed(), right, out),
            (Product::Batched { transpose_left, transpose_right }, _) => {
                let (rows, cost) = (frame.rows(operands[2].ty.rows).len(), operands[0].width * columns(operands[2]));
                let (regions, flips) =
                    (operands.map(|one| frame.region(one)), [transpose_left, transpose_right, false]);
                kernels::multiply_each(isa, rows, cost, |row| {
                    std::array::from_fn(|at| {
                        Matrix::new(regions[at].row(row, operands[at].width), columns(operands[at]))
                            .transposed_if(flips[at])
                    })
                });
            }
        }
        Ok(())
    }

    fn end(&mut self, frame: &Frame) {
        if matches!(self.product, Product::Outer) {
            frame.result(0).copy_from(self.partials.total(self.isa));
        }
    }

    fn whole(&mut self, frame: &Frame) -> Result<()> {
        if matches!(self.product, Product::Shared { .. }) && frame.step.inputs[1].is_steady {
            self.begin(frame, 1)?;
        }
        self.piece(frame)
    }
}

struct Filterer {
    isa: Isa,
    convolver: Convolver,
    unknown: Unknown,
    seen: Seen,
    partials: Partials,
}

pub fn convolution(isa: Isa, step: &Step) -> Choice {
    let (op, partials) = (step.op_as::<Convolution>()?, Partials::new(Fold::Sum, step.results[0].width));
    let convolver = Convolver::new(isa, &op.filters)?;
    piecewise(Filterer { isa, convolver, unknown: op.unknown, seen: Seen::default(), partials })
}

impl Filterer {
    fn prepare(&mut self, frame: &Frame) {
        let (weights, is_transpose) = match self.unknown {
            Unknown::Response => (&frame.step.inputs[1], false),
            Unknown::Image => (&frame.step.inputs[0], true),
            Unknown::Filters => return,
        };
        if self.seen.is_due(frame.workspace.edition(weights)) {
            self.convolver.prepare(frame.region(weights), is_transpose);
        }
    }
}

impl Piecewise for Filterer {
    fn begin(&mut self, frame: &Frame, shares: usize) -> Result<()> {
        self.prepare(frame);
        if self.unknown == Unknown::Filters { self.partials.make_room(shares) } else { Ok(()) }
    }

    fn piece(&self, frame: &Frame) -> Result<()> {
        let [first, second, result]: [Region; 3] = [frame.input(0), frame.input(1), frame.result(0)];
        match (self.unknown, &frame.window) {
            (Unknown::Response, _) => self.convolver.apply(first, result),
            (Unknown::Image, _) => self.convolver.apply(second, result),
            (Unknown::Filters, None) => self.convolver.correlate(first, second, result),
            (Unknown::Filters, Some(window)) => {
                self.convolver.correlate_here(first, second, self.partials.of(window), window.turn > 0);
            }
        }
        Ok(())
    }

    fn end(&mut self, frame: &Frame) {
        if self.unknown == Unknown::Filters {
            self.convolver.store(self.partials.total(self.isa), frame.result(0));
        }
    }

    fn whole(&mut self, frame: &Frame) -> Result<()> {
        self.prepare(frame);
        self.piece(frame)
    }
}
