//! A fused elementwise computation, described apart from any device.
//!
//! One description covers broadcasting, slices, transpositions, joins and reductions, since each is only a choice of
//! strides over a common index space.

use super::{Fold, Func};

/// The element at an index is at `offset + Σ index[axis] · strides[axis]` of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// Among the inputs for a read, among the results for a write.
    pub buffer: usize,
    pub offset: usize,
    pub strides: Vec<usize>,
}

/// Operands are earlier terms. A unary function has the same one twice.
#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    Read(Access),
    Number(f64),
    Apply(Func, usize, usize),
}

impl Access {
    pub fn is_scalar(&self) -> bool {
        self.strides.iter().all(|&stride| stride == 0)
    }
}

impl Term {
    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Number(_)) || matches!(self, Self::Read(access) if access.is_scalar())
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    pub term: usize,
    pub to: Access,
    /// How values that meet in one element combine. A folded result is written by nothing else.
    pub fold: Option<Fold>,
}

#[derive(Clone, Debug)]
pub struct Sweep {
    /// The index space. Never empty.
    pub extents: Vec<usize>,
    /// Whether the first extent is for one row, and is to be multiplied by the run-time row count.
    pub per_row: bool,
    /// The length of the last axis before any were merged. Work is best split where products split such rows.
    pub grain: usize,
    pub terms: Vec<Term>,
    pub writes: Vec<Write>,
}

impl Sweep {
    fn accesses(&mut self) -> Vec<&mut Access> {
        let reads =
            self.terms.iter_mut().filter_map(|term| if let Term::Read(access) = term { Some(access) } else { None });
        reads.chain(self.writes.iter_mut().map(|write| &mut write.to)).collect()
    }

    /// How many accesses find their elements apart from each other along `axis`.
    pub(super) fn scattered_along(&self, axis: usize) -> usize {
        self.clone().accesses().iter().filter(|access| access.strides[axis] > 1).count()
    }

    /// The same with the axis `outer` and the next in each other's place. `per_row` moves with its axis.
    pub(super) fn swapped(mut self, outer: usize) -> Self {
        self.extents.swap(outer, outer + 1);
        self.accesses().into_iter().for_each(|access| access.strides.swap(outer, outer + 1));
        self
    }

    /// The same with as few axes as possible: neighbours that every access walks as one become one.
    pub fn merged(mut self) -> Self {
        let (mut extents, per_row) = (std::mem::take(&mut self.extents), self.per_row);
        let mut accesses = self.accesses();
        for inner in (1..extents.len()).rev() {
            let (outer, length) = (inner - 1, extents[inner]);
            let outer_is_unit = extents[outer] == 1 && !(outer == 0 && per_row);
            let dropped = match length {
                1 => inner,
                _ if outer_is_unit
                    || accesses.iter().all(|access| access.strides[outer] == access.strides[inner] * length) =>
                {
                    outer
                }
                _ => continue,
            };
            extents[outer] *= length;
            extents.remove(inner);
            for access in &mut accesses {
                access.strides.remove(dropped);
            }
        }
        Self { extents, ..self }
    }
}
