//! How a node of the graph is held as an ONNX tensor.
//!
//! A tensor has the node's dynamic axes first: none, the batch, or the batch and the steps. Sequences are padded at their
//! ends, and the padding holds anything at all, so a rule that mixes steps masks it. The static axes may stand in any
//! order, and are transposed only when a rule needs them so: that keeps images channels first between convolutions.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::builder::{Builder, Wire};
use super::constants::Constants;
use super::message::Element;
use super::stretch::Stretch;
use crate::diag::{Error, Result, bail};
use crate::graph::{Axis, Entry, Node, Rows, Source, Var, padded_to_rank};

#[derive(Clone)]
pub struct Held {
    pub wire: Wire,
    /// Static axis `i` of the tensor is the node's axis `order[i]`.
    pub order: Vec<usize>,
}

pub struct Exporter<'g> {
    pub onnx: Builder,
    pub constants: Constants,
    pub stretch: Stretch<'g>,
    pub held: RefCell<HashMap<Node, Held>>,
    /// Of one-hot nodes: the place of each 1, which may be out of range.
    pub indices: RefCell<HashMap<Node, Wire>>,
    /// Of each sequence axis: the lengths, and the padded length as a vector of one.
    pub axes: RefCell<HashMap<Axis, (Wire, Wire)>>,
    /// A vector of one.
    pub batch_size: Cell<Wire>,
    /// Whether the body of a loop is being written, in which a sequence is one of its steps.
    pub is_stepwise: Cell<bool>,
    weights: RefCell<HashMap<(Node, Vec<usize>), Wire>>,
}

pub fn no_form(what: impl std::fmt::Display) -> Error {
    Error::input(format!("{what} has no form in ONNX")).hint("export a node before it, with `--node NAME`")
}

impl<'g> Exporter<'g> {
    pub fn new(constants: Constants, stretch: Stretch<'g>) -> Self {
        let onnx = Builder::default();
        let (held, indices, axes, is_stepwise, weights) = Default::default();
        Self {
            batch_size: Cell::new(onnx.integers(&[1])),
            onnx,
            constants,
            stretch,
            held,
            indices,
            axes,
            is_stepwise,
            weights,
        }
    }

    /// The number of dynamic axes.
    pub fn lead(&self, x: Var) -> usize {
        match x.rows() {
            Rows::One => 0,
            Rows::Steps(_) if !self.is_stepwise.get() => 2,
            Rows::Batch | Rows::Steps(_) => 1,
        }
    }

    pub fn hold(&self, x: Var, wire: Wire) {
        self.held.borrow_mut().insert(x.node, Held { wire, order: x.all_axes() });
    }

    /// The order in which `x` is at hand.
    pub fn order(&self, x: Var) -> Vec<usize> {
        self.held.borrow().get(&x.node).map_or_else(|| x.all_axes(), |held| held.order.clone())
    }

    /// `x` with its static axes in their own order.
    pub fn get(&self, x: Var) -> Result<Wire> {
        self.arranged(x, &x.all_axes())
    }

    /// `x` with its static axes in `order`. If that has more axes, `x` first gets leading ones of length 1.
    pub fn arranged(&self, x: Var, order: &[usize]) -> Result<Wire> {
        if self.constants.has(x.node) {
            return self.constant(x, order);
        }
        let held = self.held.borrow()[&x.node].clone();
        let (lead, added) = (self.lead(x), order.len() - x.rank());
        let present: Vec<usize> = (0..added).chain(held.order.iter().map(|axis| axis + added)).collect();
        let moves: Vec<usize> = (0..lead).chain(order.iter().map(|&axis| lead + place(&present, axis))).collect();
        Ok(self.onnx.transpose(self.onnx.unsqueeze(held.wire, lead..lead + added), &moves))
    }

    fn constant(&self, x: Var, order: &[usize]) -> Result<Wire> {
        if let Some(&wire) = self.weights.borrow().get(&(x.node, order.into())) {
            return Ok(wire);
        }
        let tensor = self.constants.dense(x.node).ok_or_else(|| no_form("a sparse constant"))?;
        let tensor = tensor.reshape(padded_to_rank(&x.shape(), order.len()))?.permute(order)?;
        let wire = match x.entry().source {
            Source::Number(number) if order.is_empty() => self.onnx.number(number),
            Source::Stored(stored) => self.onnx.weights(&stored.name, &tensor)?,
            _ => self.onnx.weights(&format!("{}/constant", x.entry().origin.key), &tensor)?,
        };
        self.weights.borrow_mut().insert((x.node, order.into()), wire);
        Ok(wire)
    }

    /// The lengths of the sequences on the axis of `x`, and the padded length.
    pub fn steps(&self, x: Var, rows: Rows) -> Result<(Wire, Wire)> {
        let Rows::Steps(axis) = rows else { bail!("this needs a sequence") };
        let Some(lengths) = x.graph.lengths_of(rows) else { return Ok(self.axes.borrow()[&axis]) };
        let lengths = self.onnx.cast(self.get(x.graph.var(lengths))?, Element::Int64);
        let lengths = self.onnx.op("Reshape", &[lengths, self.onnx.integers(&[-1])]);
        Ok((lengths, self.longest(lengths)))
    }

    /// At least 1, as a vector of one.
    pub fn longest(&self, lengths: Wire) -> Wire {
        self.onnx.op("Max", &[self.onnx.largest(lengths, &[0]), self.onnx.integer(1)])
    }

    /// What `read` takes from the node, as a vector of one.
    pub fn measure(&self, x: Var, element: Element, read: impl Fn(&Entry) -> f64) -> Result<Wire> {
        let (law, onnx) = (self.stretch.law(x.node, read)?, &self.onnx);
        if law.slopes.is_empty() && element == Element::Int64 {
            return Ok(onnx.integers(&[law.constant as i64]));
        }
        let add = |sum: Wire, &(rows, slope): &(Rows, f64)| -> Result<Wire> {
            let extent = if rows == Rows::Batch { self.batch_size.get() } else { self.longest(self.steps(x, rows)?.0) };
            Ok(onnx.op("Add", &[sum, onnx.op("Mul", &[onnx.cast(extent, Element::Float), onnx.number(slope)])]))
        };
        Ok(onnx.cast(law.slopes.iter().try_fold(onnx.number(law.constant), add)?, element))
    }

    pub fn length(&self, x: Var, axis: usize) -> Result<Wire> {
        self.measure(x, Element::Int64, |entry| entry.ty.shape[axis] as f64)
    }

    /// The lengths of the static axes of `x`.
    pub fn static_shape(&self, x: Var) -> Result<Wire> {
        if self.stretch.is_fixed(x.node) {
            return Ok(self.onnx.counts(x.shape()));
        }
        Ok(self.onnx.join(&(0..x.rank()).map(|axis| self.length(x, axis)).collect::<Result<Vec<_>>>()?))
    }

    /// `wire` broadcast to the whole shape of `like`.
    pub fn expanded(&self, wire: Wire, like: Var) -> Result<Wire> {
        let mut shape = vec![self.static_shape(like)?];
        if self.lead(like) == 2 {
            shape.insert(0, self.steps(like, like.rows())?.1);
        }
        if self.lead(like) > 0 {
            shape.insert(0, self.batch_size.get());
        }
        Ok(self.onnx.op("Expand", &[wire, self.onnx.join(&shape)]))
    }

    /// `wire`, which has the dynamic axes of `like`, in its static shape.
    pub fn reshaped(&self, wire: Wire, like: Var) -> Result<Wire> {
        // A 0 keeps a length as it is.
        let kept = vec![0; self.lead(like)];
        let shape = match self.stretch.is_fixed(like.node) {
            true => self.onnx.counts([kept, like.shape()].concat()),
            false => self.onnx.join(&[self.onnx.counts(kept), self.static_shape(like)?]),
        };
        Ok(self.onnx.op("Reshape", &[wire, shape]))
    }

    /// Whether each of `places`, which is [steps] or [batch, steps], lies within its sequence on `rows`.
    pub fn is_within(&self, x: Var, rows: Rows, places: Wire) -> Result<Wire> {
        let (onnx, lengths) = (&self.onnx, self.steps(x, rows)?.0);
        let is_before_end = onnx.op("Less", &[places, onnx.unsqueeze(lengths, 1..2)]);
        Ok(onnx.op("And", &[is_before_end, onnx.op("GreaterOrEqual", &[places, onnx.integer(0)])]))
    }

    /// The numbers of the padded steps of `x`.
    pub fn step_numbers(&self, x: Var) -> Result<Wire> {
        Ok(self.onnx.counting(self.steps(x, x.rows())?.1))
    }

    /// Whether each step of `x` is real, as [batch, steps].
    pub fn mask(&self, x: Var) -> Result<Wire> {
        let lengths = self.onnx.unsqueeze(self.steps(x, x.rows())?.0, 1..2);
        Ok(self.onnx.op("Less", &[self.step_numbers(x)?, lengths]))
    }

    /// `x` with `filling` in its padding, if it has any.
    pub fn masked(&self, x: Var, filling: f64) -> Result<Wire> {
        if self.lead(x) < 2 {
            return self.get(x);
        }
        let mask = self.onnx.unsqueeze(self.mask(x)?, 2..2 + x.rank());
        Ok(self.onnx.op("Where", &[mask, self.get(x)?, self.onnx.number(filling)]))
    }
}

/// Where `axis` stands in `order`.
pub fn place(order: &[usize], axis: usize) -> usize {
    order.iter().position(|&other| other == axis).expect("an order has every axis")
}
