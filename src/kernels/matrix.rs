//! Strided views of memory as matrices, and their packing into the panels that tiles read.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{each_vector, lane_count, load_part, prefetch, prefetch_far, prefetch_to_write, store, store_part};
use super::{Isa, Region};

/// One of the two strides is 1. All elements lie inside the region.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    region: Region<'a>,
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) down: usize,
    pub(super) across: usize,
}

impl<'a> Matrix<'a> {
    /// All of `region`, in rows of `columns`.
    pub fn new(region: Region<'a>, columns: usize) -> Self {
        Self { region, rows: region.len() / columns, columns, down: columns, across: 1 }
    }

    pub fn transposed_if(self, flip: bool) -> Self {
        if flip { self.transposed() } else { self }
    }

    pub fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, down: self.across, across: self.down, ..self }
    }

    #[inline]
    pub(super) fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = (rows.start * self.down + columns.start * self.across).min(self.region.len());
        Self { region: self.region.part(start..self.region.len()), rows: rows.len(), columns: columns.len(), ..self }
    }

    #[inline]
    pub(super) fn start(self) -> *mut f32 {
        self.region.start()
    }

    /// One row of a matrix whose rows are contiguous.
    #[inline]
    pub(super) fn row(self, row: usize) -> Region<'a> {
        assert!(self.across == 1 || self.columns == 1);
        self.region.part(row * self.down..row * self.down + self.columns)
    }

    /// Asks for all of a small matrix at once. If another core has just written it, a tile would wait for each line in turn.
    pub(super) fn fetch_if_small(self) {
        let lines = if self.across == 1 { self } else { self.transposed() };
        for row in (0..lines.rows).filter(|_| self.rows * self.columns <= 1 << 16) {
            (0..lines.columns)
                .step_by(16)
                .for_each(|column| prefetch_far(lines.start().wrapping_add(row * lines.down + column)));
        }
    }

    /// Adds `other`, whose rows are contiguous as this one's are.
    pub(super) fn add(self, isa: Isa, other: Self) {
        assert!((self.rows, self.columns) == (other.rows, other.columns));
        dispatch!(isa.0, simd => for row in (0..self.rows).filter(|_| self.columns > 0) {
            let (to, from) = (self.row(row).start(), other.row(row).start());
            // SAFETY: both rows have the length that is walked.
            each_vector!(simd, self.columns, |column, lanes| unsafe {
                prefetch_to_write(to.wrapping_add(4 * self.down + column));
                prefetch(from.wrapping_add(4 * other.down + column));
                store_part(simd, load_part(simd, to.add(column), lanes) + load_part(simd, from.add(column), lanes), to.add(column), lanes);
            });
        });
    }

    /// Copies this into rows of `step` elements, with zeros up to the next whole vector.
    pub(super) fn pack(self, isa: Isa, into: &mut [f32], step: usize) {
        let written = self.columns.next_multiple_of(isa.lanes());
        assert!(step >= written && into.len() + step >= self.rows * step + written);
        // SAFETY: the source is in bounds by the type's invariant, and the target by the assertion.
        dispatch!(isa.0, simd => unsafe {
            let into = into.as_mut_ptr();
            if self.across == 1 {
                return self.copy(simd, into, step);
            }
            self.turn(simd, #[inline(always)] |row, column, vector| store_part(simd, vector, into.add(row * step + column), lane_count(simd)));
        });
    }

    /// Copies or adds `other`, whose columns are contiguous as this one's rows are.
    pub(super) fn take_turned(self, isa: Isa, other: Self, accumulate: bool) {
        assert!((self.rows, self.columns, self.across, 1) == (other.rows, other.columns, 1, other.down));
        let (start, down, columns) = (self.start(), self.down, self.columns);
        // SAFETY: both have the shape that is walked.
        dispatch!(isa.0, simd => unsafe {
            let place = move |row: usize, column: usize| (start.add(row * down + column), (columns - column).min(lane_count(simd)));
            match accumulate {
                true => other.turn(simd, #[inline(always)] move |row, column, vector| {
                    let (to, lanes) = place(row, column);
                    store_part(simd, vector + load_part(simd, to, lanes), to, lanes);
                }),
                false => other.turn(simd, #[inline(always)] move |row, column, vector| {
                    let (to, lanes) = place(row, column);
                    prefetch_to_write(to.wrapping_add(16));
                    store_part(simd, vector, to, lanes);
                }),
            }
        });
    }

    #[inline(always)]
    unsafe fn copy<S: Simd>(self, simd: S, into: *mut f32, step: usize) {
        for row in 0..self.rows {
            // SAFETY: as for `pack`.
            each_vector!(simd, self.columns, |column, lanes| unsafe {
                let source = self.start().add(row * self.down + column);
                prefetch(source.wrapping_add(12 * self.down));
                store::<S>(load_part(simd, source, lanes), into.add(row * step + column));
            });
        }
    }

    /// Transposes a square of vectors at a time: as many rounds of interleaving as the lane count has bits. `put` gets
    /// each vector of a row, with the row and its first column.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "counted loops unroll into registers")]
    unsafe fn turn<S: Simd>(self, simd: S, put: impl Fn(usize, usize, S::f32s)) {
        let side = S::f32s::LEN;
        for column in (0..self.columns).step_by(side) {
            // SAFETY: as for `pack`.
            each_vector!(simd, self.rows, |row, lanes| unsafe {
                let mut square = [S::f32s::splat(simd, 0.0); 16];
                for line in 0..side {
                    if column + line < self.columns {
                        let source = self.start().add((column + line) * self.across + row);
                        prefetch(source.wrapping_add(side * self.across));
                        square[line] = load_part(simd, source, lanes);
                    }
                }
                for _ in 0..side.ilog2() {
                    let before = square;
                    for line in 0..side / 2 {
                        (square[2 * line], square[2 * line + 1]) = before[line].interleave(before[line + side / 2]);
                    }
                }
                for line in 0..side {
                    if line < lanes {
                        put(row + line, column, square[line]);
                    }
                }
            });
        }
    }
}
