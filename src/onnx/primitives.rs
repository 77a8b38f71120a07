//! The primitives that work within a row: elementwise functions, reductions, shapes, products and indexing.

use super::builder::Wire;
use super::exporter::{Exporter, Held, no_form, place};
use super::message::{Element, float, int};
use crate::diag::Result;
use crate::graph::{Entry, Rows, Source, Var};
use crate::kernels::{Fold, Func, Half};
use crate::ops::{Concat, Gather, Map, Narrow, OneHot, Product, Random, Reduce, Reshape, Sparse, Transpose};

impl Exporter<'_> {
    /// `y`, as its own op makes it from `operands`.
    pub fn primitive(&self, y: Var, operands: &[Var]) -> Result<Held> {
        let entry = y.entry();
        if let Some(&Map(func)) = entry.op_as() {
            self.map(func, y, operands)
        } else if let Some(&Reduce(fold)) = entry.op_as() {
            self.reduce(fold, y, operands[0])
        } else if let Some(Transpose(moves)) = entry.op_as() {
            let order = self.order(operands[0]);
            Ok(Held {
                wire: self.arranged(operands[0], &order)?,
                order: order.iter().map(|&axis| place(moves, axis)).collect(),
            })
        } else if let Some(&Concat(axis)) = entry.op_as() {
            let order = self.order_among(y, operands);
            let pieces = operands.iter().map(|&piece| self.arranged(piece, &order)).collect::<Result<Vec<_>>>()?;
            Ok(Held {
                wire: self.onnx.op_with("Concat", &pieces, [int("axis", self.lead(y) + place(&order, axis))]),
                order,
            })
        } else if let Some(&Narrow { axis, .. }) = entry.op_as() {
            self.narrow(axis, y, operands[0])
        } else if let Some(held) = self.windowed(y, operands)? {
            Ok(held)
        } else {
            Ok(Held { wire: self.in_own_order(y, &entry, operands)?, order: y.all_axes() })
        }
    }

    fn in_own_order(&self, y: Var, entry: &Entry, operands: &[Var]) -> Result<Wire> {
        let onnx = &self.onnx;
        if entry.op_as::<Reshape>().is_some() {
            self.reshaped(self.get(operands[0])?, y)
        } else if let Some(&product) = entry.op_as::<Product>() {
            self.product(product, operands[0], operands[1])
        } else if let Some(&gather) = entry.op_as::<Gather>().filter(|gather| !gather.scatters) {
            self.gather(gather, y, operands[0], operands[1])
        } else if let Some(&sparse) = entry.op_as::<Sparse>() {
            self.sparse(sparse, y, operands)
        } else if entry.op_as::<OneHot>().is_some() {
            self.one_hot(y, onnx.cast(onnx.op("Floor", &[self.get(operands[0])?]), Element::Int64))
        } else if entry.op_as::<Random>().is_some() {
            let settings = [float("low", f32::EPSILON.into()), float("seed", y.node.0 as f64)];
            Ok(onnx.op_with("RandomUniformLike", &[self.expanded(onnx.number(0.0), y)?], settings))
        } else if let Some(route) = entry.op_as() {
            self.route(route, y, operands)
        } else if let Some(attention) = entry.op_as() {
            self.attention(attention, operands)
        } else {
            self.leaf(y, entry, operands)
        }
    }

    fn leaf(&self, y: Var, entry: &Entry, operands: &[Var]) -> Result<Wire> {
        let onnx = &self.onnx;
        match &entry.source {
            Source::Placeholder => self.get(operands[0]),
            Source::Counting => Ok(onnx.cast(onnx.counting(self.length(y, 0)?), Element::Float)),
            Source::Number(_) => {
                let read = |entry: &Entry| if let Source::Number(number) = entry.source { number } else { f64::NAN };
                Ok(onnx.squeeze(self.measure(y, Element::Float, read)?, 0..1))
            }
            Source::Op(op) => Err(no_form(format_args!("`{op:?}`"))),
            Source::Stored(_) => Err(no_form("a value that lasts from one minibatch to the next")),
            _ => Err(no_form("this use of an unpacked axis")),
        }
    }

    /// The order of the first operand that has all axes of `y`, and is no constant.
    fn order_among(&self, y: Var, operands: &[Var]) -> Vec<usize> {
        let leading = operands.iter().find(|x| x.rank() == y.rank() && !self.constants.has(x.node));
        leading.map_or_else(|| y.all_axes(), |&x| self.order(x))
    }

    fn map(&self, func: Func, y: Var, operands: &[Var]) -> Result<Held> {
        let (onnx, order) = (&self.onnx, self.order_among(y, operands));
        let operand =
            |&x: &Var| if x.rank() == 0 && x.rows() == Rows::One { self.get(x) } else { self.arranged(x, &order) };
        if func == Func::Copy && operands[0].ty() != y.ty() {
            return Ok(Held {
                wire: self.expanded(self.arranged(operands[0], &y.all_axes())?, y)?,
                order: y.all_axes(),
            });
        }
        let wires = operands.iter().map(operand).collect::<Result<Vec<_>>>()?;
        let wire = match func {
            Func::Copy => wires[0],
            Func::Max if operands[1].as_number() == Some(0.0) => onnx.op("Relu", &wires[..1]),
            Func::Round(half) => {
                let format = if half == Half::F16 { Element::Float16 } else { Element::BFloat16 };
                onnx.cast(onnx.cast(wires[0], format), Element::Float)
            }
            Func::Library(function) => onnx.op(&(function.name[..1].to_uppercase() + &function.name[1..]), &wires),
            Func::Equal => onnx.cast(onnx.op("Equal", &wires), Element::Float),
            Func::Less => onnx.cast(onnx.op("Less", &wires), Element::Float),
            Func::LessEqual => onnx.cast(onnx.op("LessOrEqual", &wires), Element::Float),
            Func::Gate => onnx.op("Where", &[onnx.cast(wires[1], Element::Bool), wires[0], onnx.number(0.0)]),
            Func::Neg
            | Func::Abs
            | Func::Sqrt
            | Func::Exp
            | Func::Log
            | Func::Tanh
            | Func::Sigmoid
            | Func::Erf
            | Func::Floor
            | Func::Add
            | Func::Sub
            | Func::Mul
            | Func::Div
            | Func::Max
            | Func::Min => onnx.op(&format!("{func:?}"), &wires),
        };
        Ok(Held { wire, order })
    }

    fn reduce(&self, fold: Fold, y: Var, x: Var) -> Result<Held> {
        let (lead, over_rows) = (self.lead(x), y.rows() != x.rows());
        let order = if over_rows { x.all_axes() } else { self.order(x) };
        let operand = if over_rows { self.masked(x, fold.identity())? } else { self.arranged(x, &order)? };
        let rows = 0..if over_rows { lead } else { 0 };
        let reduced = (0..x.rank()).filter(|&axis| x.shape()[axis] != y.shape()[axis]);
        let axes: Vec<usize> = rows.clone().chain(reduced.map(|axis| lead + place(&order, axis))).collect();
        let wire = if fold == Fold::Sum { self.onnx.sum(operand, &axes) } else { self.onnx.largest(operand, &axes) };
        Ok(Held { wire: self.onnx.squeeze(wire, rows), order })
    }

    fn narrow(&self, axis: usize, y: Var, x: Var) -> Result<Held> {
        let range = |entry: &Entry| entry.op_as::<Narrow>().map(|op| op.range.clone()).unwrap_or_default();
        let start = self.measure(y, Element::Int64, |entry| range(entry).start as f64)?;
        let end = self.measure(y, Element::Int64, |entry| range(entry).end as f64)?;
        let order = self.order(x);
        let along = self.onnx.counts([self.lead(x) + place(&order, axis)]);
        Ok(Held { wire: self.onnx.op("Slice", &[self.arranged(x, &order)?, start, end, along]), order })
    }

    fn product(&self, product: Product, left: Var, right: Var) -> Result<Wire> {
        let (flips_left, flips_right) = match product {
            Product::Shared { transposed } => (false, transposed),
            Product::Batched { transpose_left, transpose_right } => (transpose_left, transpose_right),
            Product::Outer => return Err(no_form("a gradient")),
        };
        let operand = |x: Var, flips: bool| if flips { self.arranged(x, &[1, 0]) } else { self.get(x) };
        Ok(self.onnx.op("MatMul", &[operand(left, flips_left)?, operand(right, flips_right)?]))
    }

    /// Whole numbers from 0 to below `length`, where `places` may have anything, as in padding.
    pub fn clamped(&self, places: Wire, length: Wire) -> Wire {
        let onnx = &self.onnx;
        let last = onnx.squeeze(onnx.op("Sub", &[length, onnx.integer(1)]), 0..1);
        onnx.op("Clip", &[places, onnx.integer(0), last])
    }

    /// The table is [outer, length, inner], and the result [outer, count, inner].
    fn gather(&self, gather: Gather, y: Var, table: Var, indices: Var) -> Result<Wire> {
        let (onnx, lead) = (&self.onnx, self.lead(indices));
        let places = match self.is_stepwise.get() {
            true => self.clamped(onnx.cast(self.get(indices)?, Element::Int64), self.length(table, 1)?),
            false => onnx.cast(self.masked(indices, 0.0)?, Element::Int64),
        };
        let shaped =
            |rest: &[Wire]| onnx.op("Reshape", &[places, onnx.join(&[&[onnx.counts(vec![0; lead])], rest].concat())]);
        let count = self.length(y, 1)?;
        if !gather.per_outer && (lead == 0 || self.lead(table) == 0) {
            let found =
                onnx.op_with("Gather", &[self.get(table)?, shaped(&[count])], [int("axis", self.lead(table) + 1)]);
            // The indices' dynamic axes come out after the table's first one.
            let order: Vec<usize> = (1..=lead).chain([0, lead + 1, lead + 2]).collect();
            return Ok(onnx.transpose(found, &order));
        }
        let places = self.expanded(shaped(&[onnx.integers(&[-1]), count, onnx.integers(&[1])]), y)?;
        let rows = onnx.join(&[onnx.lengths(places, 0..self.lead(y)), onnx.integers(&[1, 1, 1])]);
        let table = onnx.op("Expand", &[self.get(table)?, rows]);
        Ok(onnx.op_with("GatherElements", &[table, places], [int("axis", self.lead(y) + 1)]))
    }

    /// The dense form of `y`, which has a 1 at each of `indices` along its last axis.
    pub fn one_hot(&self, y: Var, indices: Wire) -> Result<Wire> {
        self.indices.borrow_mut().insert(y.node, indices);
        let (onnx, last) = (&self.onnx, self.lead(y) + y.rank() - 1);
        let classes = onnx.counting(self.length(y, y.rank() - 1)?);
        Ok(onnx.cast(onnx.op("Equal", &[onnx.unsqueeze(indices, last..last + 1), classes]), Element::Float))
    }

    fn sparse(&self, op: Sparse, y: Var, operands: &[Var]) -> Result<Wire> {
        let (onnx, lead, first, x) = (&self.onnx, self.lead(y), operands[0], operands[operands.len() - 1]);
        let beside = || if x.shape() == first.shape() { self.get(x) } else { self.reshaped(self.get(x)?, first) };
        Ok(match op {
            Sparse::LookUp => self.look_up(y, first, x)?,
            Sparse::Dot => {
                let products = onnx.op("Mul", &[self.get(first)?, beside()?]);
                onnx.sum(products, &(lead..lead + first.rank()).collect::<Vec<_>>())
            }
            Sparse::AddScaled if (first.filling(), operands[1].filling()) == (Some(0.0), Some(1.0)) => beside()?,
            Sparse::AddScaled => {
                onnx.op("Add", &[self.get(first)?, onnx.op("Mul", &[self.get(operands[1])?, beside()?])])
            }
            Sparse::Argmax => {
                let flat = onnx.op("Reshape", &[self.get(x)?, onnx.counts([vec![0; lead], vec![x.width()]].concat())]);
                let best = onnx.op_with("ArgMax", &[onnx.op("Relu", &[flat])], [int("axis", lead)]);
                self.reshaped(onnx.cast(best, Element::Float), y)?
            }
            Sparse::AddToTable => return Err(no_form("a gradient")),
        })
    }

    fn look_up(&self, y: Var, table: Var, x: Var) -> Result<Wire> {
        let onnx = &self.onnx;
        let Some(indices) = self.indices.borrow().get(&x.node).copied() else {
            return Ok(onnx.op("MatMul", &[self.get(x)?, self.get(table)?]));
        };
        let (places, last) = (self.clamped(indices, self.length(table, 0)?), self.lead(y) + y.rank() - 1);
        let is_known = onnx.unsqueeze(onnx.op("Equal", &[places, indices]), last..last + 1);
        Ok(onnx.op("Where", &[is_known, onnx.op("Gather", &[self.get(table)?, places]), onnx.number(0.0)]))
    }
}
