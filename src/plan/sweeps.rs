//! Describes elementwise nodes, and groups of them, as [`Sweep`]s.
//!
//! Slices, transpositions and broadcasts are not computed for a sweep: it reads through them, with other strides.

use std::collections::HashMap;

use super::outline::Outline;
use crate::graph::{Node, Rows, Source, Type, padded_to_rank, strides};
use crate::kernels::{Access, Fold, Func, Sweep, Term, Write};
use crate::ops::{Concat, Map, Narrow, Reduce, Transpose};

/// What a node does within a sweep.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Map(Func),
    /// A slice, transposition or broadcast.
    View,
    Fold(Fold),
    /// Joins pieces along an axis. With pieces of unequal size it needs a sweep for each, and fuses with nothing.
    Join {
        axis: usize,
        is_even: bool,
    },
}

/// Where the elements of a value lie in the memory of `base`.
pub struct Reading {
    pub base: Node,
    offset: usize,
    /// For each static axis of the value.
    strides: Vec<usize>,
}

impl Outline {
    pub fn part(&self, node: Node) -> Option<Part> {
        let entry = self.entry(node);
        if let Some(&Concat(axis)) = entry.op_as() {
            let is_even = entry.inputs.iter().all(|&piece| self.entry(piece).ty == self.entry(entry.inputs[0]).ty);
            return Some(Part::Join { axis, is_even });
        }
        match (entry.op_as::<Map>(), entry.op_as::<Reduce>()) {
            (Some(Map(Func::Copy)), _) => Some(Part::View),
            (Some(&Map(func)), _) => Some(Part::Map(func)),
            (_, Some(&Reduce(fold))) => Some(Part::Fold(fold)),
            _ => (entry.op_as::<Narrow>().is_some() || entry.op_as::<Transpose>().is_some()).then_some(Part::View),
        }
    }

    /// The index space that computing `node` walks.
    pub fn domain(&self, node: Node) -> &Type {
        match self.part(node) {
            Some(Part::Fold(_) | Part::Join { .. }) => &self.entry(self.entry(node).inputs[0]).ty,
            _ => &self.entry(node).ty,
        }
    }

    pub fn reading(&self, node: Node) -> Reading {
        let mut views = Vec::new();
        let mut base = node;
        while self.part(base) == Some(Part::View) {
            views.push(self.entry(base));
            base = self.entry(base).inputs[0];
        }
        let mut reading = Reading { base, offset: 0, strides: strides(&self.entry(base).ty.shape) };
        for view in views.into_iter().rev() {
            if let Some(Narrow { axis, range }) = view.op_as() {
                reading.offset += range.start * reading.strides[*axis];
            } else if let Some(Transpose(order)) = view.op_as() {
                reading.strides = order.iter().map(|&axis| reading.strides[axis]).collect();
            } else {
                reading.strides = spread(&self.entry(view.inputs[0]).ty.shape, &reading.strides, view.ty.shape.len());
            }
        }
        reading
    }

    /// The sweeps that compute `members`, which are in order, and write `results`; and the nodes that they read.
    pub fn sweeps(&self, members: &[Node], results: &[Node]) -> (Vec<Sweep>, Vec<Node>) {
        let mut builder = Builder {
            outline: self,
            domain: self.domain(members[0]),
            inputs: Vec::new(),
            terms: Vec::new(),
            known: HashMap::new(),
            writes: Vec::new(),
        };
        let mut sweeps = Vec::new();
        for &node in members {
            let entry = self.entry(node);
            let mut to = results.iter().position(|&result| result == node).map(|buffer| {
                access(buffer, &entry.ty, &entry.ty.shape, 0, &strides(&entry.ty.shape), entry.ty.shape.len())
            });
            let part = self.part(node).expect("only parts of sweeps are grouped");
            if let (Part::Join { axis, is_even }, Some(to)) = (part, &mut to) {
                for &piece in &entry.inputs {
                    builder.domain = &self.entry(piece).ty;
                    let term = builder.term(piece);
                    builder.writes.push(Write { term, to: to.clone(), fold: None });
                    to.offset += builder.domain.shape[axis] * strides(&entry.ty.shape)[axis];
                    if !is_even {
                        sweeps.push(builder.finish());
                    }
                }
                continue;
            }
            let (term, fold) = match part {
                Part::Map(func) => {
                    let apply = Term::Apply(
                        func,
                        builder.term(entry.inputs[0]),
                        builder.term(entry.inputs[entry.inputs.len() - 1]),
                    );
                    (builder.push(node, apply), None)
                }
                Part::Fold(fold) => (builder.term(entry.inputs[0]), Some(fold)),
                Part::View | Part::Join { .. } => (builder.term(node), None),
            };
            builder.writes.extend(to.map(|to| Write { term, to, fold }));
        }
        if !builder.writes.is_empty() {
            sweeps.push(builder.finish());
        }
        (sweeps, builder.inputs)
    }
}

/// The strides of `shape` within an index space of `rank` axes: zero along those that it is broadcast over.
fn spread(shape: &[usize], strides: &[usize], rank: usize) -> Vec<usize> {
    padded_to_rank(shape, rank)
        .into_iter()
        .zip(padded_to_rank(strides, rank))
        .map(|(length, stride)| if length == 1 { 0 } else { stride })
        .collect()
}

fn access(buffer: usize, memory: &Type, shape: &[usize], offset: usize, strides: &[usize], rank: usize) -> Access {
    let row_stride = if memory.rows == Rows::One { 0 } else { memory.width() };
    Access { buffer, offset, strides: [vec![row_stride], spread(shape, strides, rank)].concat() }
}

/// A sweep that copies its one input, of type `ty`, to its one result.
pub fn copy(ty: &Type) -> Sweep {
    let whole = Access { buffer: 0, offset: 0, strides: vec![1] };
    let writes = vec![Write { term: 0, to: whole.clone(), fold: None }];
    Sweep { extents: vec![ty.width()], per_row: ty.rows != Rows::One, grain: 1, terms: vec![Term::Read(whole)], writes }
}

struct Builder<'a> {
    outline: &'a Outline,
    domain: &'a Type,
    inputs: Vec<Node>,
    terms: Vec<Term>,
    known: HashMap<Node, usize>,
    writes: Vec<Write>,
}

impl Builder<'_> {
    fn push(&mut self, node: Node, term: Term) -> usize {
        self.terms.push(term);
        self.known.insert(node, self.terms.len() - 1);
        self.terms.len() - 1
    }

    fn term(&mut self, node: Node) -> usize {
        if let Some(&term) = self.known.get(&node) {
            return term;
        }
        let Reading { base, offset, strides } = self.outline.reading(node);
        let memory = self.outline.entry(base);
        if let Source::Number(number) = memory.source {
            return self.push(node, Term::Number(number));
        }
        let buffer = self.inputs.iter().position(|&input| input == base).unwrap_or_else(|| {
            self.inputs.push(base);
            self.inputs.len() - 1
        });
        let shape = &self.outline.entry(node).ty.shape;
        self.push(node, Term::Read(access(buffer, &memory.ty, shape, offset, &strides, self.domain.shape.len())))
    }

    fn finish(&mut self) -> Sweep {
        self.known.clear();
        let (terms, writes) = (std::mem::take(&mut self.terms), std::mem::take(&mut self.writes));
        Sweep {
            extents: [&[1], &self.domain.shape[..]].concat(),
            per_row: self.domain.rows != Rows::One,
            grain: self.domain.shape.last().copied().unwrap_or(1),
            terms,
            writes,
        }
        .merged()
    }
}
