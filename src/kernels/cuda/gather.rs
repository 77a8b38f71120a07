//! Launches the kernels of `gather.cu`.

use super::{Address, Function, Gpu, Queue};
use crate::diag::Result;

pub(super) const SOURCE: &str = include_str!("gather.cu");

/// Slices of a table, as they are read at some indices.
pub struct Gathering {
    /// `[table_rows, outer, length, inner]`.
    pub table: Address,
    /// `[index_rows, index_lines, count]`.
    pub indices: Address,
    pub gathered: Address,
    /// Each is 1, or as in `shape`.
    pub table_rows: usize,
    pub index_rows: usize,
    pub index_lines: usize,
    /// Of what is gathered: `[rows, outer, count, inner]`.
    pub shape: [usize; 4],
    pub length: usize,
}

impl Gathering {
    /// The struct `Gathering` of the kernels, for one with so many `threads`.
    fn words(&self, notes: Address, check: usize, threads: usize) -> impl Iterator<Item = u64> {
        let [_, outer, count, inner] = self.shape;
        let sizes =
            [self.table_rows, self.index_rows, self.index_lines, outer, self.length, count, inner, check, threads];
        [self.table, self.indices, self.gathered, notes].into_iter().chain(sizes.map(|size| size as u64))
    }
}

pub struct Gatherer {
    gather: Function,
    note_indices: Function,
    scatter: Function,
}

impl Gatherer {
    pub fn new(gpu: &Gpu) -> Self {
        let [gather, note_indices, scatter] =
            ["gather", "note_indices", "scatter"].map(|name| gpu.function(SOURCE, name));
        Self { gather, note_indices, scatter }
    }

    /// An index out of range shows in [`Queue::take_stray`], with the number `check`.
    pub fn gather(&self, queue: &mut Queue, of: &Gathering, check: usize) {
        let elements = of.shape.iter().product();
        queue.for_each(&self.gather, elements, of.words(queue.stray_address(), check, elements));
    }

    /// The adjoint, which writes the whole table.
    pub fn scatter(&self, queue: &mut Queue, of: &Gathering) -> Result<()> {
        let [_, outer, count, inner] = of.shape;
        let sets = if of.index_rows > 1 { of.table_rows } else { 1 };
        let (numbers, indices) = (2 * sets * of.index_lines * of.length, of.index_rows * of.index_lines * count);
        let (notes, elements) = (queue.scratch(size_of::<u32>() * numbers)?, of.table_rows * outer * of.length * inner);
        queue.fill(notes, 0.0, numbers);
        queue.for_each(&self.note_indices, indices, of.words(notes, 0, indices));
        queue.for_each(&self.scatter, elements, of.words(notes, 0, elements));
        Ok(())
    }
}
