//! The register tile behind every product: dense layers, recurrences, convolution and attention.
//!
//! The left operand is read in place, an element at a time, through offsets; that is what lets one tile walk matrices,
//! their transposes and the windows of an image. The right operand is read a vector at a time.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::Isa;
use super::simd::{has_many_registers, load, load_part, prefetch_to_write, store, store_part, unrolled};

/// The most vectors across a tile.
pub const TILE_VECTORS: usize = 3;
/// The most rows of a tile. Work is best split at multiples of it.
pub const TILE_ROWS: usize = 8;

#[derive(Clone, Copy)]
pub enum Offsets<'a> {
    Every(usize),
    Listed(&'a [usize]),
}

impl Offsets<'_> {
    #[inline(always)]
    fn of(self, index: usize) -> usize {
        match self {
            Self::Every(stride) => index * stride,
            Self::Listed(offsets) => offsets[index],
        }
    }
}

/// A column of tiles: `out[row][column] = Σ left[row][k] · right[k][column]`.
///
/// `k` runs through `length` elements, `left_step` apart, from each of `segments`.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub rows: usize,
    pub columns: usize,
    pub left: *const f32,
    pub left_rows: Offsets<'a>,
    pub segments: &'a [usize],
    pub length: usize,
    pub left_step: usize,
    pub right: *const f32,
    pub right_step: usize,
    pub out: *mut f32,
    pub out_rows: Offsets<'a>,
    /// Whether to add to what `out` holds. Its rows may then overlap.
    pub accumulate: bool,
}

impl Strip<'_> {
    /// For matrices of `[rows, length, columns]`, each given by its address and the distance between its rows; the left
    /// one also by that between its columns.
    #[inline]
    pub fn plain(
        [rows, length, columns]: [usize; 3],
        (left, down, left_step): (*mut f32, usize, usize),
        (right, right_step): (*const f32, usize),
        (out, out_down): (*mut f32, usize),
        accumulate: bool,
    ) -> Self {
        let (left_rows, out_rows) = (Offsets::Every(down), Offsets::Every(out_down));
        Self {
            rows,
            columns,
            left,
            left_rows,
            segments: &[0],
            length,
            left_step,
            right,
            right_step,
            out,
            out_rows,
            accumulate,
        }
    }

    /// # Safety
    /// Every element described must be in bounds, with the right operand's rows rounded up to whole vectors.
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: the caller's promise.
        dispatch!(isa.0, simd => unsafe {
            match self.columns.div_ceil(isa.lanes()) {
                1 => self.tiles::<_, 1>(simd),
                2 => self.tiles::<_, 2>(simd),
                TILE_VECTORS => self.tiles::<_, TILE_VECTORS>(simd),
                vectors => unreachable!("a strip of {vectors} vectors"),
            }
        });
    }

    #[inline(always)]
    unsafe fn tiles<S: Simd, const VECTORS: usize>(&self, simd: S) {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: as for `run`.
            row += unsafe {
                match self.rows - row {
                    7.. if has_many_registers::<S>() => self.tile::<S, TILE_ROWS, VECTORS>(simd, row),
                    5.. if has_many_registers::<S>() => self.tile::<S, 6, VECTORS>(simd, row),
                    3.. => self.tile::<S, 4, VECTORS>(simd, row),
                    _ => self.tile::<S, 2, VECTORS>(simd, row),
                }
            };
        }
    }

    /// Rows past the last repeat it, and are not stored.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, first: usize) -> usize {
        let lanes = S::f32s::LEN;
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        let (mut left, mut out) = ([self.left; ROWS], [self.out; ROWS]);
        // SAFETY: as for `run`.
        unsafe {
            for row in 0..ROWS {
                let index = (first + row).min(self.rows - 1);
                left[row] = self.left.add(self.left_rows.of(index));
                out[row] = self.out.add(self.out_rows.of(index));
                for vector in 0..VECTORS {
                    prefetch_to_write(out[row].wrapping_add(vector * lanes));
                }
            }
            let mut right = self.right;
            for &segment in self.segments {
                let mut offset = segment;
                for _ in 0..self.length {
                    let mut factors = [S::f32s::splat(simd, 0.0); VECTORS];
                    for vector in 0..VECTORS {
                        factors[vector] = load(simd, right.add(vector * lanes));
                    }
                    for row in 0..ROWS {
                        let element = S::f32s::splat(simd, *left[row].add(offset));
                        for vector in 0..VECTORS {
                            sums[row][vector] = element.mul_add(factors[vector], sums[row][vector]);
                        }
                    }
                    offset += self.left_step;
                    right = right.wrapping_add(self.right_step);
                }
            }
            let last_lanes = self.columns - (VECTORS - 1) * lanes;
            unrolled!(ROWS, |row| if first + row < self.rows {
                self.finish::<S, VECTORS>(simd, sums[row], out[row], last_lanes);
            });
        }
        ROWS
    }

    #[inline(always)]
    unsafe fn finish<S: Simd, const VECTORS: usize>(
        &self,
        simd: S,
        sums: [S::f32s; VECTORS],
        out: *mut f32,
        last_lanes: usize,
    ) {
        for (vector, sum) in sums.into_iter().enumerate() {
            // SAFETY: as for `run`.
            unsafe {
                let address = out.add(vector * S::f32s::LEN);
                if vector + 1 < VECTORS || last_lanes == S::f32s::LEN {
                    store::<S>(if self.accumulate { sum + load(simd, address) } else { sum }, address);
                } else {
                    let total = if self.accumulate { sum + load_part(simd, address, last_lanes) } else { sum };
                    store_part(simd, total, address, last_lanes);
                }
            }
        }
    }
}
