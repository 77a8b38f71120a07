//! Matrix products: blocking for the caches, and the split over threads.
//!
//! Each element of the result has one owner and one order of summation, so the split may follow the thread count.

use std::ops::Range;

use super::team::{each, threads};
use super::threads::{Aligned, each_range, share, with_scratch, worth};
use super::tile::{Strip, TILE_ROWS, TILE_VECTORS};
use super::{Isa, Matrix, Region};

/// A block of the left operand, this many rows by `DEPTH`, stays in the second-level cache while panels pass by.
const BLOCK_ROWS: usize = 264;
const DEPTH: usize = 512;
pub(super) const FEW_ROWS: usize = 128;
const LARGE_MATRIX: usize = 1 << 15;
/// Every kernel splits a large matrix at multiples of this many rows or columns, and so at the same places.
pub(super) const ROW_UNIT: usize = 16;
/// Fewer multiplications than this do not pay for waking a thread.
const WORK_PER_THREAD: usize = 1 << 17;

/// How the columns of a right operand are cut into panels, each one tile wide.
#[derive(Clone, Copy, Default)]
pub(super) struct Panels {
    columns: usize,
    lanes: usize,
    pub count: usize,
}

impl Panels {
    /// The count is a multiple of `groups`, so that as many threads get equal shares.
    pub fn new(isa: Isa, columns: usize, groups: usize) -> Self {
        let vectors = columns.div_ceil(isa.lanes());
        Self {
            columns,
            lanes: isa.lanes(),
            count: vectors.div_ceil(TILE_VECTORS).next_multiple_of(groups).min(vectors),
        }
    }

    pub fn columns(self, panel: usize) -> Range<usize> {
        share(self.columns, self.lanes, self.count, panel)
    }

    /// The distance between the rows of a packed panel.
    pub fn step(self, panel: usize) -> usize {
        self.columns(panel).len().next_multiple_of(self.lanes)
    }
}

/// A right operand laid out panel by panel, for use in many products.
#[derive(Default)]
pub struct Packed {
    memory: Aligned,
    depth: usize,
    pub(super) panels: Panels,
}

impl Packed {
    pub fn pack(&mut self, isa: Isa, right: Matrix) {
        let panels = Panels::new(isa, right.columns, column_groups(isa, right.columns, threads()));
        self.fill(right.rows, panels, |columns, into, step| right.block(0..right.rows, columns).pack(isa, into, step));
    }

    /// Has `write` fill each panel, given its columns and the distance between its rows.
    pub(super) fn fill(
        &mut self,
        depth: usize,
        panels: Panels,
        write: impl Fn(Range<usize>, &mut [f32], usize) + Sync,
    ) {
        (self.depth, self.panels) = (depth, panels);
        let memory = Region::from(self.memory.take(depth * panels.columns.next_multiple_of(panels.lanes)));
        each_range(panels.count, depth * panels.step(0), |range| {
            for panel in range {
                let (columns, step) = (panels.columns(panel), panels.step(panel));
                write(
                    columns.clone(),
                    memory.part(columns.start * depth..(columns.start + step) * depth).write(),
                    step,
                );
            }
        });
    }

    pub(super) fn panel(&self, panel: usize) -> *const f32 {
        self.memory.as_ptr().wrapping_add(self.panels.columns(panel).start * self.depth)
    }
}

#[derive(Clone, Copy)]
enum Right<'a> {
    Plain(Matrix<'a>),
    Packed(&'a Packed),
}

#[derive(Clone, Copy)]
struct Job<'a> {
    isa: Isa,
    left: Matrix<'a>,
    right: Right<'a>,
    out: Matrix<'a>,
    accumulate: bool,
}

fn column_groups(isa: Isa, columns: usize, threads: usize) -> usize {
    (columns / (isa.lanes() * TILE_VECTORS)).clamp(1, threads)
}

/// `out = left · right`.
pub fn multiply(isa: Isa, left: Matrix, right: Matrix, out: Matrix) {
    if out.rows <= FEW_ROWS
        && right.across == 1
        && right.rows >= 2 * out.rows.max(64)
        && right.rows * right.columns >= LARGE_MATRIX
    {
        return multiply_by_halves(isa, left, right, out);
    }
    Job { isa, left, right: Right::Plain(right), out, accumulate: false }.spread();
}

/// A few rows times a large matrix, as the sum of the products with its upper and its lower half. Gradients and updates
/// split that matrix by rows too, so each half stays in one core's cache, and only the few rows travel.
fn multiply_by_halves(isa: Isa, left: Matrix, right: Matrix, out: Matrix) {
    let groups = column_groups(isa, out.columns, threads().div_ceil(2));
    let panels = Panels::new(isa, out.columns, groups);
    with_scratch(out.rows * out.columns, |lower| {
        let sums = [out, Matrix::new(lower.into(), out.columns)];
        each(2 * groups, |task| {
            let depth = share(right.rows, ROW_UNIT, 2, task / groups);
            let (left, right) =
                (left.block(0..out.rows, depth.clone()), Right::Plain(right.block(depth, 0..out.columns)));
            left.fetch_if_small();
            let job = Job { isa, left, right, out: sums[task / groups], accumulate: false };
            job.run(0..out.rows, panels, share(panels.count, 1, groups, task % groups));
        });
        each(2, |half| {
            let columns = share(out.columns, ROW_UNIT, 2, half);
            let [total, lower] = sums.map(|sum| sum.block(0..out.rows, columns.clone()));
            total.add(isa, lower);
        });
    });
}

pub fn multiply_packed(isa: Isa, left: Matrix, right: &Packed, out: Matrix) {
    Job { isa, left, right: Right::Packed(right), out, accumulate: false }.spread();
}

/// Many small products, each on one thread. `operands` gives the left one, the right one and the result.
pub fn multiply_each<'a>(isa: Isa, count: usize, cost: usize, operands: impl Fn(usize) -> [Matrix<'a>; 3] + Sync) {
    each_range(count, cost / 8, |range| {
        range.map(&operands).for_each(|[left, right, out]| multiply_here(isa, left, right, out, false))
    });
}

/// A product on this thread alone.
pub(super) fn multiply_here(isa: Isa, left: Matrix, right: Matrix, out: Matrix, accumulate: bool) {
    let panels = Panels::new(isa, out.columns, 1);
    Job { isa, left, right: Right::Plain(right), out, accumulate }.run(0..out.rows, panels, 0..panels.count);
}

impl Job<'_> {
    fn spread(self) {
        let (rows, columns) = (self.out.rows, self.out.columns);
        // A few rows cost as much as a whole tile's, since the right operand has to be read either way.
        let threads = worth(rows.max(TILE_ROWS) * columns * self.left.columns, WORK_PER_THREAD);
        let blocks = rows.div_ceil(BLOCK_ROWS);
        let groups = if blocks >= threads { 1 } else { column_groups(self.isa, columns, threads) };
        let blocks = blocks.next_multiple_of(threads.div_ceil(groups)).min(rows.div_ceil(TILE_ROWS));
        let panels = match self.right {
            Right::Plain(_) => Panels::new(self.isa, columns, groups),
            Right::Packed(packed) => packed.panels,
        };
        let unit = if rows >= 8 * ROW_UNIT { ROW_UNIT } else { TILE_ROWS };
        each(blocks * groups, |task| {
            if let (Right::Plain(right), true) =
                (self.right, threads > 1 && task % (blocks * groups).div_ceil(threads) == 0)
            {
                [self.left.block(share(rows, unit, blocks, task % blocks), 0..self.left.columns), right]
                    .into_iter()
                    .for_each(Matrix::fetch_if_small);
            }
            self.run(share(rows, unit, blocks, task % blocks), panels, share(panels.count, 1, groups, task / blocks));
        });
    }

    fn run(self, rows: Range<usize>, panels: Panels, own: Range<usize>) {
        let Self { isa, left, out, .. } = self;
        let right_shape = match self.right {
            Right::Plain(right) => (right.rows, right.columns),
            Right::Packed(packed) => (packed.depth, packed.panels.columns),
        };
        assert!(left.rows == out.rows && right_shape == (left.columns, out.columns) && out.across == 1);
        if left.columns == 0 && !self.accumulate {
            rows.clone().for_each(|row| {
                own.clone().for_each(|panel| out.row(row).part(panels.columns(panel)).write().fill(0.0))
            });
        }
        let slabs = left.columns.div_ceil(DEPTH);
        // A transposed operand whose stride is a round number would fall into a few cache sets, so it is copied.
        let copies_left = left.across.is_multiple_of(128) && left.columns > 64 && own.len() > 1;
        let copy_step = rows.len().next_multiple_of(32) + 16;
        let panel_length = DEPTH * TILE_VECTORS * isa.lanes();
        with_scratch(panel_length + if copies_left { DEPTH * copy_step } else { 0 }, |scratch| {
            let (panel_memory, left_memory) = scratch.split_at_mut(panel_length);
            for slab in 0..slabs {
                let depth = share(left.columns, 1, slabs, slab);
                let mut block = left.block(rows.clone(), depth.clone());
                if copies_left {
                    block.transposed().pack(isa, left_memory, copy_step);
                    block = Matrix::new((&mut *left_memory).into(), copy_step)
                        .block(0..depth.len(), 0..rows.len())
                        .transposed();
                }
                for panel in own.clone() {
                    let (columns, step) = (panels.columns(panel), panels.step(panel));
                    let right = match self.right {
                        Right::Packed(packed) => (packed.panel(panel).wrapping_add(depth.start * step), step),
                        Right::Plain(right) => {
                            as_panel(isa, right.block(depth.clone(), columns.clone()), rows.len(), panel_memory)
                        }
                    };
                    let (sizes, left) =
                        ([rows.len(), depth.len(), columns.len()], (block.start(), block.down, block.across));
                    let out = (out.block(rows.clone(), columns).start(), out.down);
                    let strip = Strip::plain(sizes, left, right, out, self.accumulate || slab > 0);
                    // SAFETY: the blocks are checked views, and a panel has whole vectors in each row.
                    unsafe { strip.run(isa) };
                }
            }
        });
    }
}

/// The address and row distance at which tiles read `block`: in place where a copy would not pay, else in `memory`.
pub(super) fn as_panel(isa: Isa, block: Matrix, uses: usize, memory: &mut [f32]) -> (*const f32, usize) {
    let is_whole = block.across == 1 && block.columns.is_multiple_of(isa.lanes());
    let is_aligned = block.down.is_multiple_of(isa.lanes()) && block.start().addr().is_multiple_of(4 * isa.lanes());
    let is_near = block.down <= 64 || (block.down < 1024 && !block.down.is_multiple_of(256) && uses <= 128);
    if is_whole && (uses <= TILE_ROWS || (is_aligned && is_near)) {
        return (block.start(), block.down);
    }
    let step = block.columns.next_multiple_of(isa.lanes());
    block.pack(isa, memory, step);
    (memory.as_ptr(), step)
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::seed::Seed;

    #[test]
    fn every_instruction_set_matches_the_definition_on_ragged_shapes() {
        let mut random = Seed(1).generator();
        let ragged = (0..40).map(|_| [(); 3].map(|()| random.random_range(1..70))).collect::<Vec<_>>();
        for (case, [rows, depth, columns]) in
            ragged.into_iter().chain([[300, 600, 100], [3, 0, 5], [128, 80, 128], [128, 80, 128]]).enumerate()
        {
            let mut values = |count: usize| (0..count).map(|_| random.random_range(-4..5) as f32).collect::<Vec<_>>();
            let (mut left, mut right) = (values(rows * depth), values(depth * columns));
            let (flip_left, flip_right) = (case % 2 == 1 || depth == 0, case % 3 == 1 && depth > 0);
            let left =
                Matrix::new((&mut left[..]).into(), if flip_left { rows } else { depth }).transposed_if(flip_left);
            let right = Matrix::new((&mut right[..]).into(), if flip_right { depth } else { columns })
                .transposed_if(flip_right);
            let at = |matrix: Matrix, row: usize, column: usize| {
                matrix.block(row..row + 1, column..column + 1).row(0).get(0)
            };
            let expected: Vec<f32> = (0..rows * columns)
                .map(|cell| (0..depth).map(|k| at(left, cell / columns, k) * at(right, k, cell % columns)).sum())
                .collect();
            for isa in Isa::available() {
                let (mut plain, mut prepared, mut packed) =
                    (vec![9.0; rows * columns], vec![9.0; rows * columns], Packed::default());
                multiply(isa, left, right, Matrix::new((&mut plain[..]).into(), columns));
                packed.pack(isa, right);
                multiply_packed(isa, left, &packed, Matrix::new((&mut prepared[..]).into(), columns));
                assert!(plain == expected && prepared == expected, "{rows}×{depth}×{columns} on {}", isa.name());
            }
        }
    }
}
