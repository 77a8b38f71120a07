//! A sweep over a table whose gradient comes from sparse samples. That gradient is mostly zeros, and is made a block at
//! a time, in the cache, just before it is read.

use super::product::ROW_UNIT;
use super::team::each;
use super::threads::{share, worth};
use super::{Isa, Program, Region, SparseRows, Sweep, Term};

const BLOCK_ELEMENTS: usize = 1 << 14;

pub struct TableUpdater {
    isa: Isa,
    program: Program,
    /// The table's rows and columns.
    shape: [usize; 2],
    /// The input of the sweep that is the gradient, and the others that are as large.
    gradient: usize,
    large: Vec<usize>,
}

impl TableUpdater {
    /// The sweep goes straight through tables of `columns`.
    pub fn new(isa: Isa, sweep: &Sweep, shared: &[(usize, usize)], gradient: usize, columns: usize) -> Self {
        let large = sweep.terms.iter().filter_map(|term| match term {
            Term::Read(read) if !read.is_scalar() => Some(read.buffer),
            _ => None,
        });
        let by_rows = Sweep { extents: vec![columns], per_row: true, grain: columns, ..sweep.clone() };
        let (program, shape) = (Program::new(isa, &by_rows, shared), [sweep.extents[0] / columns, columns]);
        Self { isa, program, shape, gradient, large: large.collect() }
    }

    /// The gradient is `xᵀ` times the input that stands in its place.
    pub fn run<'a>(
        &self,
        x: SparseRows,
        input: impl Fn(usize) -> Region<'a> + Sync,
        result: impl Fn(usize) -> Region<'a> + Sync,
    ) {
        let [length, columns] = self.shape;
        let block_rows = BLOCK_ELEMENTS.div_ceil(columns);
        let parts = worth(length * columns, BLOCK_ELEMENTS).min(length.div_ceil(block_rows));
        each(parts, |part| {
            let (rows, own) = ((input(self.gradient), columns), (share(length, ROW_UNIT, parts, part), length));
            x.each_block_of_gradient(self.isa, rows, own, block_rows, |first, gradient| {
                let block = |all: Region<'a>| all.part(first * columns..first * columns + gradient.len());
                let input = |index: usize| match index {
                    _ if index == self.gradient => gradient,
                    _ if self.large.contains(&index) => block(input(index)),
                    _ => input(index),
                };
                self.program.run(gradient.len() / columns, input, |index| block(result(index)));
            });
        });
    }
}
