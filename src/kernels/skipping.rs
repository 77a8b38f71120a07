//! Products in which one operand is mostly zeros, as the results of a ReLU and the gradients behind it are.
//!
//! The zeros are skipped, and the other terms are summed in the tile's order. So finite results have the tile's bits,
//! and each task may choose for itself. An infinity or NaN that meets a skipped zero leaves no trace.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::ahead::LINE;
use super::simd::{each_vector, lane_count, load, load_part, prefetch_far, store, store_part};
use super::threads::{share, with_scratch};
use super::{Isa, Matrix, Region};

/// A row's sums fill this many registers at most. `WORD` rows of as many vectors stay in the first-level cache.
const MOST_VECTORS: usize = 12;
/// With fewer sums, each would wait for its own last step.
const LEAST_VECTORS: usize = 4;
/// The steps of the depth that one word of marks covers.
const WORD: usize = 64;
const GROUP_ROWS: usize = 128;
const LEAST_DEPTH: usize = 16;
/// A copy of the dense operand pays only for this many rows of the other.
const ROWS_FOR_COPY: usize = 32;
/// Skipping is as fast as the tile when about 65 % of the elements are not zero, before the cost of any transposition.
const MOST_DENSITY: f32 = 0.45;
const TURNING_DENSITY: f32 = 0.1;

/// `sparse · dense`, which is the product or, if it `is_turned`, its transpose.
#[derive(Clone, Copy)]
pub(super) struct Skipper<'a> {
    isa: Isa,
    sparse: Matrix<'a>,
    dense: Matrix<'a>,
    is_turned: bool,
}

impl<'a> Skipper<'a> {
    /// For `left · right`, if that is faster than the tile.
    pub fn choose(isa: Isa, left: Matrix<'a>, right: Matrix<'a>) -> Option<Self> {
        let plain = Self { isa, sparse: left, dense: right, is_turned: false };
        let turned = Self { isa, sparse: right.transposed(), dense: left.transposed(), is_turned: true };
        let is_gradient = left.across != 1 && right.across == 1;
        let costs = [plain.cost(), if is_gradient { turned.cost() + TURNING_DENSITY } else { 1.0 }];
        (costs[0].min(costs[1]) <= MOST_DENSITY).then_some(if costs[0] <= costs[1] { plain } else { turned })
    }

    /// The share of elements that are not zero, judged from a few, or 1 if the shapes do not suit.
    fn cost(self) -> f32 {
        const SAMPLES: usize = 16;
        let lines = self.sparse.transposed_if(self.sparse.across != 1);
        let suits = self.dense.columns >= LEAST_VECTORS * self.isa.lanes()
            && self.dense.rows >= LEAST_DEPTH
            && self.sparse.rows >= if self.dense.across == 1 { 1 } else { ROWS_FOR_COPY };
        if !suits {
            return 1.0;
        }
        dispatch!(self.isa.0, simd => {
            let (lanes, mut found) = (lane_count(simd).min(lines.columns), 0);
            for sample in 0..SAMPLES {
                let column = sample * 7 % SAMPLES * (lines.columns - lanes) / (SAMPLES - 1);
                // SAFETY: these lanes lie in the row.
                found += unsafe { marks_of(simd, lines.row(sample * lines.rows / SAMPLES).start().add(column), lanes) }.count_ones();
            }
            found as f32 / (SAMPLES * lanes) as f32
        })
    }

    /// Sets `out` to the sum over this part of the depth, or adds that to it.
    pub fn run(self, depth: Range<usize>, out: Matrix, accumulate: bool) {
        let Self { isa, sparse, dense, is_turned } = self;
        let (sparse, dense) = (sparse.block(0..sparse.rows, depth.clone()), dense.block(depth, 0..dense.columns));
        let (panels, widest) = (dense.columns.div_ceil(MOST_VECTORS * isa.lanes()), MOST_VECTORS * isa.lanes());
        let (sums_length, panel_length) = (GROUP_ROWS * widest, dense.rows * (widest + isa.lanes()));
        // A panel of one word stays in the cache anyway, and then a small group of sums does too.
        let group = if is_turned && dense.rows <= WORD { LINE } else { GROUP_ROWS };
        with_scratch(sums_length + panel_length + Marks::length(sparse), |scratch| {
            let (sums_memory, rest) = scratch.split_at_mut(sums_length);
            let (panel_memory, marks_memory) = rest.split_at_mut(panel_length);
            let marks = Marks::of(isa, sparse, marks_memory);
            for columns in (0..panels).map(|panel| share(dense.columns, isa.lanes(), panels, panel)) {
                let panel = self.near(dense.block(0..dense.rows, columns.clone()), marks, panel_memory);
                for rows in (0..sparse.rows).step_by(group).map(|row| row..(row + group).min(sparse.rows)) {
                    let target = out.transposed_if(is_turned).block(rows.clone(), columns.clone());
                    if !accumulate && !is_turned {
                        sum(isa, marks, rows, panel, target);
                        continue;
                    }
                    let sums = Matrix::new((&mut *sums_memory).into(), columns.len().next_multiple_of(isa.lanes()));
                    let sums = sums.block(0..rows.len(), 0..columns.len());
                    sum(isa, marks, rows, panel, sums);
                    match is_turned {
                        true => target.transposed().take_turned(isa, sums.transposed(), accumulate),
                        false => target.add(isa, sums),
                    }
                }
            }
        });
    }

    /// `block` itself, or a copy in `memory` whose rows are aligned and do not crowd a few cache sets.
    fn near<'m>(self, block: Matrix<'m>, marks: Marks, memory: &'m mut [f32]) -> Matrix<'m> {
        let lanes = self.isa.lanes();
        let lies_well = block.down.is_multiple_of(lanes) && !block.down.is_multiple_of(128);
        if block.across == 1 && (lies_well || self.sparse.rows < ROWS_FOR_COPY || marks.is_empty()) {
            return block;
        }
        let step = (block.columns.div_ceil(lanes) | 1) * lanes;
        block.pack(self.isa, memory, step);
        Matrix::new(Region::from(memory), step).block(0..block.rows, 0..block.columns)
    }
}

/// The columns of zeros with which a deep, transposed operand begins, as a recurrence's earlier states do.
pub(super) fn leading_zeros(left: Matrix) -> usize {
    let is_zero =
        |&column: &usize| left.transposed().row(column).read().iter().fold(0, |bits, one| bits | one.to_bits()) == 0;
    if left.down == 1 && left.columns >= 2 * WORD { (0..left.columns).take_while(is_zero).count() } else { 0 }
}

/// A bit for each of `lanes` elements that is not zero.
///
/// # Safety
/// As for [`load_part`].
#[inline(always)]
unsafe fn marks_of<S: Simd>(simd: S, address: *const f32, lanes: usize) -> u32 {
    // SAFETY: the caller's promise.
    !unsafe { load_part(simd, address, lanes) }.simd_eq(0.0).to_bitmask() as u32 & ((1 << lanes) - 1)
}

/// Which elements of a matrix are not zero: for each 32 columns, the bits of every row.
#[derive(Clone, Copy)]
struct Marks<'a> {
    matrix: Matrix<'a>,
    bits: &'a [u32],
}

impl<'a> Marks<'a> {
    fn pitch(matrix: Matrix) -> usize {
        matrix.rows.next_multiple_of(16)
    }

    fn length(matrix: Matrix) -> usize {
        2 * matrix.columns.div_ceil(WORD) * Self::pitch(matrix)
    }

    fn of(isa: Isa, matrix: Matrix<'a>, memory: &'a mut [f32]) -> Self {
        dispatch!(isa.0, simd => for (half, bits) in memory.chunks_exact_mut(Self::pitch(matrix)).enumerate() {
            let columns = (32 * half).min(matrix.columns)..(32 * half + 32).min(matrix.columns);
            mark(simd, matrix.block(0..matrix.rows, columns), bits);
        });
        Self { matrix, bits: bytemuck::cast_slice(memory) }
    }

    #[inline(always)]
    fn word(self, word: usize, rows: Range<usize>) -> impl Iterator<Item = u64> {
        let half = |half: usize| &self.bits[(2 * word + half) * Self::pitch(self.matrix)..][rows.clone()];
        half(0).iter().zip(half(1)).map(|(&low, &high)| u64::from(high) << 32 | u64::from(low))
    }

    fn is_empty(self) -> bool {
        (0..self.matrix.columns.div_ceil(WORD))
            .flat_map(|word| self.word(word, 0..self.matrix.rows))
            .all(|bits| bits == 0)
    }
}

/// Sets the bits of each row of `block`, which has at most 32 columns. `bits` has room for whole vectors.
#[inline(always)]
fn mark<S: Simd>(simd: S, block: Matrix, bits: &mut [f32]) {
    if block.across == 1 {
        for (row, bits) in bits[..block.rows].iter_mut().enumerate() {
            let (start, mut own) = (block.start().wrapping_add(row * block.down), 0);
            // SAFETY: the lanes lie in the row.
            each_vector!(simd, block.columns, |column, lanes| own |=
                unsafe { marks_of(simd, start.add(column), lanes) } << column);
            *bits = f32::from_bits(own);
        }
        return;
    }
    // SAFETY: the lanes lie in the column, and the slice is checked.
    each_vector!(simd, block.rows, |row, lanes| unsafe {
        let mut own = S::f32s::splat(simd, 0.0);
        for column in 0..block.columns {
            let is_zero = load_part(simd, block.start().add(column * block.across + row), lanes).simd_eq(0.0);
            own = is_zero.select(own, S::f32s::from_bits(own.to_bits() | (1u32 << column)));
        }
        store::<S>(own, bits[row..row + S::f32s::LEN].as_mut_ptr());
    });
}

/// `sums` = these rows of the marked matrix times `panel`.
fn sum(isa: Isa, marks: Marks, rows: Range<usize>, panel: Matrix, sums: Matrix) {
    assert!(panel.rows == marks.matrix.columns && rows.end <= marks.matrix.rows && panel.across == 1);
    assert!((sums.rows, sums.columns, sums.across) == (rows.len(), panel.columns, 1));
    macro_rules! widths {
        ($simd:expr, $($vectors:literal)*) => {
            match panel.columns.div_ceil(lane_count($simd)) {
                $($vectors => sum_vectors::<_, $vectors>($simd, marks, rows, panel, sums),)*
                vectors => unreachable!("a panel of {vectors} vectors"),
            }
        };
    }
    // SAFETY: the assertions.
    dispatch!(isa.0, simd => unsafe { widths!(simd, 4 5 6 7 8 9 10 11 12) });
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
unsafe fn sum_vectors<S: Simd, const VECTORS: usize>(
    simd: S,
    marks: Marks,
    rows: Range<usize>,
    panel: Matrix,
    sums: Matrix,
) {
    let (lanes, last, sparse) = (S::f32s::LEN, VECTORS - 1, marks.matrix);
    let (last_lanes, words) = (panel.columns - last * lanes, panel.rows.div_ceil(WORD));
    for word in 0..words {
        let block = panel.start().wrapping_add(word * WORD * panel.down);
        // Each row asks for one row of the next block, which is further down or at the top of the next panel.
        let (next, next_block) = match word + 1 < words {
            true => (word + 1, block.wrapping_add(WORD * panel.down)),
            false => (0, panel.start().wrapping_add(panel.columns)),
        };
        let mut wanted =
            if rows.start == 0 { marks.word(next, rows.clone()).fold(0, |all, bits| all | bits) } else { 0 };
        for (row, mut bits) in marks.word(word, rows.clone()).enumerate() {
            if wanted != 0 {
                let line = next_block.wrapping_add(wanted.trailing_zeros() as usize * panel.down);
                (0..VECTORS * lanes).step_by(LINE).for_each(|column| prefetch_far(line.wrapping_add(column)));
                wanted &= wanted - 1;
            }
            // SAFETY: as for `sum`. Marks stand only for elements that exist.
            unsafe {
                let (mut own, out) = ([S::f32s::splat(simd, 0.0); VECTORS], sums.start().add(row * sums.down));
                if word > 0 {
                    if bits == 0 {
                        continue;
                    }
                    for vector in 0..last {
                        own[vector] = load(simd, out.add(vector * lanes));
                    }
                    own[last] = load_part(simd, out.add(last * lanes), last_lanes);
                }
                let elements = sparse.start().add((rows.start + row) * sparse.down + word * WORD * sparse.across);
                while bits != 0 {
                    let step = bits.trailing_zeros() as usize;
                    let element = S::f32s::splat(simd, *elements.add(step * sparse.across));
                    let factors = block.add(step * panel.down);
                    for vector in 0..last {
                        own[vector] = element.mul_add(load(simd, factors.add(vector * lanes)), own[vector]);
                    }
                    own[last] = element.mul_add(load_part(simd, factors.add(last * lanes), last_lanes), own[last]);
                    bits &= bits - 1;
                }
                for vector in 0..last {
                    store::<S>(own[vector], out.add(vector * lanes));
                }
                store_part(simd, own[last], out.add(last * lanes), last_lanes);
            }
        }
    }
}
