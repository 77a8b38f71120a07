//! The register tile behind every product: dense layers, recurrences, convolution and attention.
//!
//! The left operand is read in place, an element at a time, through offsets; that is what lets one tile walk matrices,
//! their transposes and the windows of an image. The right operand is read a vector at a time.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{
    has_many_registers, load, load_part, opaque, prefetch, prefetch_to_write, store, store_part, unrolled,
};
use super::{Isa, ahead};

/// The most vectors across a tile.
pub const TILE_VECTORS: usize = 3;
/// The most rows of a tile. Work is best split at multiples of it.
pub const TILE_ROWS: usize = 8;

/// A tile of no more steps than this ends too soon for a prefetch of its result to arrive.
const SHORT: usize = 16;

/// Narrow tiles take several steps in each round of their loop, so that its own instructions count as little.
const fn steps_in_round(vectors: usize) -> usize {
    if vectors < TILE_VECTORS { 4 / vectors } else { 1 }
}

#[derive(Clone, Copy)]
pub enum Offsets<'a> {
    Every(usize),
    Listed(&'a [usize]),
}

impl Offsets<'_> {
    /// The addresses of the rows from `first` on.
    #[inline(always)]
    fn rows<const ROWS: usize>(self, start: *const f32, first: usize) -> [*const f32; ROWS] {
        let mut rows = [start; ROWS];
        match self {
            Self::Every(stride) => {
                rows[0] = start.wrapping_add(first * stride);
                unrolled!(ROWS - 1, |row| rows[row + 1] = rows[row].wrapping_add(opaque(stride)));
            }
            Self::Listed(offsets) => {
                let offsets = &offsets[first..][..ROWS];
                unrolled!(ROWS, |row| rows[row] = start.wrapping_add(opaque(offsets[row])));
            }
        }
        rows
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
    /// The address and row distance of the right operand of the next strip, if that is yet to be brought near.
    pub next: Option<(*const f32, usize)>,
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
            next: None,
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
        let most = if has_many_registers::<S>() || VECTORS == 1 { TILE_ROWS } else { 12 / VECTORS };
        let (mut row, mut number) = (0, 0);
        while row < self.rows {
            // A last tile of one or two rows would wait on the latency of its few sums.
            let rest = self.rows - row;
            let rows = if rest > most && rest < most + most / 2 { rest.div_ceil(2) } else { rest.min(most) };
            // SAFETY: as for `run`.
            unsafe {
                match rows {
                    1 => self.tile::<S, 1, VECTORS>(simd, row, number),
                    2 => self.tile::<S, 2, VECTORS>(simd, row, number),
                    3 => self.tile::<S, 3, VECTORS>(simd, row, number),
                    4 => self.tile::<S, 4, VECTORS>(simd, row, number),
                    5 => self.tile::<S, 5, VECTORS>(simd, row, number),
                    6 => self.tile::<S, 6, VECTORS>(simd, row, number),
                    7 => self.tile::<S, 7, VECTORS>(simd, row, number),
                    _ => self.tile::<S, TILE_ROWS, VECTORS>(simd, row, number),
                }
            }
            (row, number) = (row + rows, number + 1);
        }
    }

    /// Where the tile of this number asks for memory, how far it moves on with each round of steps, and for how many of
    /// its `rounds`. It takes a line in a round, which is about what one core can be sent in that time.
    #[inline(always)]
    fn ahead<const VECTORS: usize>(&self, number: usize, rounds: usize) -> (*const f32, usize, usize) {
        let round = steps_in_round(VECTORS);
        if let Some((next, step)) = self.next.filter(|_| number < TILE_VECTORS * round) {
            return (next.wrapping_add(number / round * ahead::LINE + number % round * step), round * step, rounds);
        }
        ahead::take(rounds).map_or((self.right, 0, rounds), |(start, lines)| (start, ahead::LINE, lines))
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S, first: usize, number: usize) {
        let lanes = S::f32s::LEN;
        let mut sums = [[S::f32s::splat(simd, 0.0); VECTORS]; ROWS];
        // SAFETY: as for `run`.
        unsafe {
            if self.length * self.segments.len() > SHORT {
                for out in self.out_rows.rows::<ROWS>(self.out, first) {
                    unrolled!(VECTORS, |vector| prefetch_to_write(out.wrapping_add(vector * lanes)));
                }
            }
            let (left, mut right) = (self.left_rows.rows::<ROWS>(self.left, first), self.right);
            let (left_step, right_step) = (self.left_step, self.right_step);
            let (round, (mut ahead, mut ahead_step, mut granted)) = (const { steps_in_round(VECTORS) }, (right, 0, 0));
            for (done, &segment) in self.segments.iter().enumerate() {
                let (mut offset, mut rounds) = (segment, self.length / round);
                macro_rules! step {
                    () => {{
                        let mut factors = [S::f32s::splat(simd, 0.0); VECTORS];
                        unrolled!(VECTORS, |vector| factors[vector] = load(simd, right.add(vector * lanes)));
                        unrolled!(ROWS, |row| {
                            let element = S::f32s::splat(simd, *left[row].add(offset));
                            unrolled!(VECTORS, |at| sums[row][at] = element.mul_add(factors[at], sums[row][at]));
                        });
                        (offset, right) = (opaque(offset + left_step), right.wrapping_add(right_step));
                    }};
                }
                while rounds > 0 {
                    if granted == 0 {
                        let later = (self.segments.len() - 1 - done) * (self.length / round);
                        (ahead, ahead_step, granted) = self.ahead::<VECTORS>(number, rounds + later);
                    }
                    let lap = rounds.min(granted);
                    (rounds, granted) = (rounds - lap, granted - lap);
                    for _ in 0..lap {
                        prefetch(ahead);
                        ahead = ahead.wrapping_add(ahead_step);
                        unrolled!(steps_in_round(VECTORS), |_step| step!());
                    }
                }
                for _ in 0..self.length % round {
                    step!();
                }
            }
            let out = self.out_rows.rows::<ROWS>(self.out, first);
            let last_lanes = self.columns - (VECTORS - 1) * lanes;
            macro_rules! finish {
                ($accumulate:expr, $last_lanes:expr) => {
                    unrolled!(ROWS, |row| finish::<S, VECTORS>(
                        simd,
                        sums[row],
                        out[row].cast_mut(),
                        $accumulate,
                        $last_lanes
                    ))
                };
            }
            match (self.accumulate, last_lanes == lanes) {
                (false, true) => finish!(false, lanes),
                (true, true) => finish!(true, lanes),
                _ => finish!(self.accumulate, last_lanes),
            }
        }
    }
}

#[inline(always)]
unsafe fn finish<S: Simd, const VECTORS: usize>(
    simd: S,
    sums: [S::f32s; VECTORS],
    out: *mut f32,
    accumulate: bool,
    last_lanes: usize,
) {
    // SAFETY: as for `Strip::run`.
    unrolled!(VECTORS, |vector| unsafe {
        let (sum, address) = (sums[vector], out.add(vector * S::f32s::LEN));
        if vector + 1 < VECTORS || last_lanes == S::f32s::LEN {
            store::<S>(if accumulate { sum + load(simd, address) } else { sum }, address);
        } else {
            let total = if accumulate { sum + load_part(simd, address, last_lanes) } else { sum };
            store_part(simd, total, address, last_lanes);
        }
    });
}
