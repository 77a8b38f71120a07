//! Matrix products: blocking for the caches, and the split over threads.
//!
//! Each element of the result has one owner and one order of summation, so the split may follow the thread count.

use std::ops::Range;

use super::ahead::LINE;
use super::panels::{Packed, Panels, as_panel, column_groups};
use super::skipping::{Skipper, leading_zeros};
use super::team::{each, threads};
use super::threads::{each_range, share, with_scratch, worth};
use super::tile::{Strip, TILE_ROWS, TILE_VECTORS};
use super::{Isa, Matrix};

/// A block of the left operand, this many rows by `DEPTH`, stays in the second-level cache while panels pass by.
const BLOCK_ROWS: usize = 328;
const DEPTH: usize = 512;
/// A small tile uses a quarter of each line of a transposed operand. This many stay in the first-level cache for the next.
const SHALLOW_DEPTH: usize = 128;
pub(super) const FEW_ROWS: usize = 128;
const LARGE_MATRIX: usize = 1 << 15;
/// Every kernel splits a large matrix at multiples of this many rows or columns, and so at the same places.
pub(super) const ROW_UNIT: usize = 16;
/// Fewer multiplications than this do not pay for waking a thread.
pub(super) const WORK_PER_THREAD: usize = 1 << 17;

#[derive(Clone, Copy)]
struct Job<'a> {
    isa: Isa,
    left: Matrix<'a>,
    right: Matrix<'a>,
    /// The same as `right`, with whether to take its panels from last to first.
    packed: Option<(&'a Packed, bool)>,
    out: Matrix<'a>,
    accumulate: bool,
}

/// A job as tasks, each for one block of rows and one group of panels.
#[derive(Clone, Copy)]
struct Split {
    threads: usize,
    blocks: usize,
    groups: usize,
    panels: Panels,
}

/// `out = left · right`.
pub fn multiply(isa: Isa, left: Matrix, right: Matrix, out: Matrix) {
    if is_deep(out.rows, right) {
        return multiply_by_halves(isa, left, right, out);
    }
    Job { isa, left, right, packed: None, out, accumulate: false }.spread();
}

/// Whether the right operand is much larger than a result of `rows`.
fn is_deep(rows: usize, right: Matrix) -> bool {
    right.across == 1 && right.rows >= 2 * rows.max(64) && right.rows * right.columns >= LARGE_MATRIX
}

/// The sum of the products with the upper and the lower half of the right operand. That is a layer's weights, which
/// gradients and updates also split by rows, or a minibatch. Either way each half stays in one core's cache.
fn multiply_by_halves(isa: Isa, left: Matrix, right: Matrix, out: Matrix) {
    with_scratch(out.rows * out.columns, |lower| {
        let sums = [out, Matrix::new(lower.into(), out.columns)];
        let halves = [0, 1].map(|half| {
            let depth = share(right.rows, ROW_UNIT, 2, half);
            let (left, right) = (left.block(0..out.rows, depth.clone()), right.block(depth, 0..out.columns));
            Job { isa, left, right, packed: None, out: sums[half], accumulate: false }
        });
        let split = halves[0].split(threads().div_ceil(2));
        each(2 * split.tasks(), |task| {
            let half = halves[task / split.tasks()];
            half.left.fetch_if_small();
            half.run_task(split, task % split.tasks());
        });
        let add = |rows: Range<usize>, columns: Range<usize>| {
            let [total, lower] = sums.map(|sum| sum.block(rows.clone(), columns.clone()));
            total.add(isa, lower);
        };
        // The sweeps that come next split in the same way.
        if left.across == 1 && out.rows <= FEW_ROWS {
            each(2, |half| add(0..out.rows, share(out.columns, ROW_UNIT, 2, half)));
        } else {
            each_range(out.rows, out.columns, |rows| add(rows, 0..out.columns));
        }
    });
}

/// If `right` is larger than the cache, going through it `backward` every other time finds much of it still there.
pub fn multiply_packed(isa: Isa, left: Matrix, (right, packed): (Matrix, &Packed), out: Matrix, backward: bool) {
    assert_eq!((right.rows, right.columns), (packed.depth, packed.panels.width));
    Job { isa, left, right, packed: Some((packed, backward)), out, accumulate: false }.spread();
}

/// Many small products, each on one thread. `operands` gives the left one, the right one and the result.
pub fn multiply_each<'a>(isa: Isa, count: usize, cost: usize, operands: impl Fn(usize) -> [Matrix<'a>; 3] + Sync) {
    each_range(count, cost / 8, |range| {
        range.map(&operands).for_each(|[left, right, out]| multiply_here(isa, left, right, out, false))
    });
}

/// A product on this thread alone.
pub fn multiply_here(isa: Isa, left: Matrix, right: Matrix, out: Matrix, accumulate: bool) {
    let panels = Panels::new(isa, out.columns, 1);
    Job { isa, left, right, packed: None, out, accumulate }.run(0..out.rows, panels, 0..panels.count);
}

impl Split {
    fn tasks(self) -> usize {
        self.blocks * self.groups
    }

    fn rows(self, rows: usize, task: usize) -> Range<usize> {
        share(rows, if rows >= 8 * ROW_UNIT { ROW_UNIT } else { TILE_ROWS }, self.blocks, task % self.blocks)
    }
}

impl Job<'_> {
    fn split(self, most_threads: usize) -> Split {
        let (rows, columns) = (self.out.rows, self.out.columns);
        // A few rows cost as much as a whole tile's, since the right operand has to be read either way.
        let threads = worth(rows.max(TILE_ROWS) * columns * self.left.columns, WORK_PER_THREAD).min(most_threads);
        // Each block packs the right operand anew, so blocks are as tall as the cache allows.
        let block_rows = BLOCK_ROWS * (DEPTH / self.left.columns.max(1)).clamp(1, 2);
        let blocks = rows.div_ceil(block_rows);
        let groups = if blocks >= threads { 1 } else { column_groups(self.isa, columns, threads) };
        let blocks = blocks.next_multiple_of(threads.div_ceil(groups)).min(rows.div_ceil(TILE_ROWS));
        let panels = self.packed.map_or_else(|| Panels::new(self.isa, columns, groups), |(packed, _)| packed.panels);
        Split { threads, blocks, groups, panels }
    }

    fn spread(self) {
        let split = self.split(threads());
        each(split.tasks(), |task| {
            if self.packed.is_none() && split.threads > 1 && task % split.tasks().div_ceil(split.threads) == 0 {
                self.left.block(split.rows(self.out.rows, task), 0..self.left.columns).fetch_if_small();
                self.right.fetch_if_small();
            }
            self.run_task(split, task);
        });
    }

    fn run_task(self, split: Split, task: usize) {
        let own = share(split.panels.count, 1, split.groups, task / split.blocks);
        self.run(split.rows(self.out.rows, task), split.panels, own);
    }

    fn run(self, rows: Range<usize>, panels: Panels, own: Range<usize>) {
        let Self { isa, left, right, out, .. } = self;
        assert!(left.rows == out.rows && (right.rows, right.columns) == (left.columns, out.columns) && out.across == 1);
        if own.is_empty() {
            return;
        }
        let (left, out) = (left.block(rows.clone(), 0..left.columns), out.block(rows, 0..out.columns));
        let (job, columns) =
            (Self { left, out, ..self }, panels.columns(own.start).start..panels.columns(own.end - 1).end);
        match (Skipper::choose(isa, left, right.block(0..right.rows, columns.clone())), self.packed) {
            (Some(skipper), _) => job.slabs().for_each(|depth| {
                let accumulate = self.accumulate || depth.start > 0;
                skipper.run(depth, out.block(0..out.rows, columns.clone()), accumulate);
            }),
            (None, Some((packed, backward))) => job.through_packed(packed, own, backward),
            (None, None) => job.through_plain(panels, own),
        }
    }

    /// The parts of the depth that are summed in registers. There is one even with no depth, which writes zeros.
    fn slabs(self) -> impl Iterator<Item = Range<usize>> {
        let is_shallow = self.left.across != 1 && self.isa.lanes() < LINE;
        let depth = self.left.columns;
        let slabs = depth.div_ceil(if is_shallow { SHALLOW_DEPTH } else { DEPTH }).max(1);
        (0..slabs).map(move |slab| share(depth, 1, slabs, slab))
    }

    fn strip(self, left: Matrix, right: (*const f32, usize), columns: Range<usize>, is_first: bool) -> Strip<'static> {
        let sizes = [left.rows, left.columns, columns.len()];
        let out = (self.out.block(0..left.rows, columns).start(), self.out.down);
        Strip::plain(sizes, (left.start(), left.down, left.across), right, out, self.accumulate || !is_first)
    }

    fn through_packed(self, packed: &Packed, own: Range<usize>, backward: bool) {
        let panel_at = |turn: usize| if backward { own.end - 1 - turn } else { own.start + turn };
        for turn in 0..own.len() {
            let panel = panel_at(turn);
            // One tile reads as fast as memory delivers. Further ones leave time to ask for the next panel.
            if packed.is_far && self.left.rows > TILE_ROWS {
                super::expect((turn + 1 < own.len()).then(|| packed.elements(panel_at(turn + 1))));
            }
            let ((start, step), columns) = (packed.panel(panel), packed.panels.columns(panel));
            for depth in self.slabs() {
                let (left, right) =
                    (self.left.block(0..self.left.rows, depth.clone()), (start.wrapping_add(depth.start * step), step));
                // SAFETY: the blocks are checked views, and a panel has whole vectors in each row.
                unsafe { self.strip(left, right, columns.clone(), depth.start == 0).run(self.isa) };
            }
        }
    }

    fn through_plain(self, panels: Panels, own: Range<usize>) {
        let Self { isa, left, right, .. } = self;
        // A transposed operand whose stride is a round number would fall into a few cache sets, so it is copied.
        let copies_left = left.across.is_multiple_of(128) && left.columns > 64 && own.len() > 1;
        let copy_step = left.rows.next_multiple_of(32) + 16;
        let panel_length = DEPTH * TILE_VECTORS * isa.lanes();
        let is_far = right.across == 1 && right.rows * right.down >= LARGE_MATRIX;
        with_scratch(panel_length + if copies_left { DEPTH * copy_step } else { 0 }, |scratch| {
            let (panel_memory, left_memory) = scratch.split_at_mut(panel_length);
            let zeros = leading_zeros(left);
            for slab in self.slabs() {
                let depth = zeros.clamp(slab.start, slab.end)..slab.end;
                let mut block = left.block(0..left.rows, depth.clone());
                if copies_left {
                    block.transposed().pack(isa, left_memory, copy_step);
                    let copy = Matrix::new((&mut *left_memory).into(), copy_step);
                    block = copy.block(0..depth.len(), 0..left.rows).transposed();
                }
                for panel in own.clone() {
                    let columns = panels.columns(panel);
                    let source = right.block(depth.clone(), columns.clone());
                    let next = match panel + 1 < own.end {
                        true => source.start().wrapping_add(columns.len()),
                        false => right.start().wrapping_add(depth.end * right.down + panels.columns(own.start).start),
                    };
                    let next = is_far.then_some((next.cast_const(), right.down));
                    let strip =
                        self.strip(block, as_panel(isa, source, left.rows, panel_memory), columns, slab.start == 0);
                    // SAFETY: the blocks are checked views, and a panel has whole vectors in each row.
                    unsafe { Strip { next, ..strip }.run(isa) };
                }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::seed::Seed;

    fn laid_out(values: &mut [f32], [rows, columns]: [usize; 2], is_flipped: bool) -> Matrix<'_> {
        Matrix::new(values.into(), if is_flipped { rows } else { columns }).transposed_if(is_flipped)
    }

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
            let (left, right) =
                (laid_out(&mut left, [rows, depth], flip_left), laid_out(&mut right, [depth, columns], flip_right));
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
                packed.pack(isa, right, 2);
                multiply_packed(
                    isa,
                    left,
                    (right, &packed),
                    Matrix::new((&mut prepared[..]).into(), columns),
                    case % 4 == 0,
                );
                assert!(plain == expected && prepared == expected, "{rows}×{depth}×{columns} on {}", isa.name());
            }
        }
    }

    #[test]
    fn skipping_zeros_changes_no_bit() {
        let mut random = Seed(2).generator();
        for case in 0..24 {
            let [rows, depth, columns] =
                [200, if case % 8 == 0 { 1100 } else { 150 }, 300].map(|most| random.random_range(65..most));
            let (flip_left, flip_right, accumulate) = (case % 2 == 1, case % 4 == 2, case % 3 == 0);
            let densities = if case % 4 == 3 { [1.0, 0.1] } else { [[0.0, 0.05, 0.2][case / 8], 1.0] };
            let mut values = |count: usize, density: f64| -> Vec<f32> {
                (0..count)
                    .map(|_| if random.random_bool(density) { random.random_range(-1.0..1.0) } else { 0.0 })
                    .collect()
            };
            let (mut left, mut right) = (values(rows * depth, densities[0]), values(depth * columns, densities[1]));
            let before = values(rows * columns, 1.0);
            let (left, right) =
                (laid_out(&mut left, [rows, depth], flip_left), laid_out(&mut right, [depth, columns], flip_right));
            for isa in Isa::available() {
                assert!(Skipper::choose(isa, left, right).is_some(), "case {case} is not sparse");
                let (mut skipped, mut tiled, panels) = (before.clone(), before.clone(), Panels::new(isa, columns, 1));
                multiply_here(isa, left, right, laid_out(&mut skipped, [rows, columns], false), accumulate);
                let out = laid_out(&mut tiled, [rows, columns], false);
                Job { isa, left, right, packed: None, out, accumulate }.through_plain(panels, 0..panels.count);
                assert!(skipped == tiled, "case {case}, {rows}×{depth}×{columns} on {}", isa.name());
            }
        }
    }
}
