//! An interpreter for elementwise programs that runs near the speed of compiled loops.
//!
//! It has one accumulator, a tile of several vectors that stays in registers from one instruction to the next. So a
//! chain of functions reads and writes memory once, and the cost of decoding is spread over the whole tile.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::instruction::*;
use super::simd::{
    first_lanes, has_many_registers, load, load_part, prefetch, prefetch_to_write, store, store_part, unrolled,
};
use super::tile::TILE_ROWS;
use super::vectors::{binary, rare_unary, unary};
use super::{Fold, Isa, math};

/// The elements of the largest tile.
pub const TEMPORARY: usize = TILE_ROWS * 16;

/// Where an operand's tiles are. Vector `i` of the tile at (row, column) is at
/// `start + row·down + column·across + i·step`, and its lanes are `lane_step` apart.
#[derive(Clone, Copy)]
pub struct Port {
    pub start: *mut f32,
    down: usize,
    across: usize,
    step: usize,
    lane_step: usize,
    /// How far ahead to ask for memory, or 0. A long program leaves the processor no room to run ahead by itself.
    ahead: usize,
    /// A tile of scratch memory, in which a fold along rows gathers its lanes.
    pending: *mut f32,
}

impl Port {
    /// Below a plane of few rows lies other work, perhaps another thread's, so there it looks ahead along the rows.
    pub fn memory(start: *mut f32, down: usize, across: usize, has_few_rows: bool, pending: *mut f32) -> Self {
        let ahead = match down {
            0 => 0,
            _ if has_few_rows && down > 64 => 48,
            _ => (TILE_ROWS * down).max(512),
        };
        Self { start, down, across, step: down, lane_step: across, ahead, pending }
    }

    /// The same tile of scratch memory at every place.
    pub fn temporary(start: *mut f32, lanes: usize) -> Self {
        Self { start, down: 0, across: 0, step: lanes, lane_step: 1, ahead: 0, pending: start }
    }
}

/// Runs `code` on each tile of a plane.
///
/// # Safety
/// Each port must be valid over the plane, and have a whole temporary as its scratch memory.
pub unsafe fn run_plane(isa: Isa, code: &[Decoded], ports: &[Port], rows: Range<usize>, columns: usize) {
    #[inline(always)]
    unsafe fn sized<S: Simd>(simd: S, code: &[Decoded], ports: &[Port], rows: Range<usize>, columns: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if has_many_registers::<S>() {
                plane::<S, TILE_ROWS>(simd, code, ports, rows, columns)
            } else {
                plane::<S, 4>(simd, code, ports, rows, columns)
            }
        }
    }
    if !rows.is_empty() {
        // SAFETY: the caller's promise.
        dispatch!(isa.0, simd => unsafe { sized(simd, code, ports, rows, columns) });
    }
}

/// A place in the plane, with how many of its vectors and lanes are real.
#[derive(Clone, Copy)]
struct Tile<S: Simd, const N: usize> {
    simd: S,
    row: usize,
    column: usize,
    vectors: usize,
    lanes: usize,
}

#[inline(always)]
unsafe fn plane<S: Simd, const N: usize>(
    simd: S,
    code: &[Decoded],
    ports: &[Port],
    rows: Range<usize>,
    columns: usize,
) {
    let row_folds = code.iter().filter_map(|decoded| match decoded.instruction {
        Instruction::Fold(fold, port) if ports[port].across == 0 => Some((fold, &ports[port])),
        _ => None,
    });
    let has_row_folds = row_folds.clone().next().is_some();
    let mut accumulator = [S::f32s::splat(simd, 0.0); N];
    // SAFETY: as for `run_plane`. The compiler made each port that an instruction names.
    unsafe {
        for (fold, port) in row_folds.clone() {
            unrolled!(N, |i| store::<S>(
                S::f32s::splat(simd, fold.identity() as f32),
                port.pending.add(i * S::f32s::LEN)
            ));
        }
        for row in rows.clone().step_by(N) {
            let vectors = (rows.end - row).min(N);
            for column in (0..columns).step_by(S::f32s::LEN) {
                let tile = Tile::<S, N> { simd, row, column, vectors, lanes: (columns - column).min(S::f32s::LEN) };
                for decoded in code {
                    macro_rules! routines {
                        ($($number:literal)*) => {
                            match decoded.routine {
                                $($number => tile.perform::<$number>(decoded, ports, &mut accumulator),)*
                                _ => std::hint::unreachable_unchecked(),
                            }
                        };
                    }
                    const { assert!(GENERAL == 50) };
                    routines!(
                        0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23
                        24 25 26 27 28 29 30 31 32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50
                    );
                }
            }
            if has_row_folds {
                for (fold, port) in row_folds.clone() {
                    if port.down != 0 || row + N >= rows.end {
                        settle::<S>(simd, fold, port, row, if port.down == 0 { N } else { vectors });
                    }
                }
            }
        }
    }
}

/// Folds the lanes of each pending vector into its row's result, and starts afresh.
#[inline(always)]
unsafe fn settle<S: Simd>(simd: S, fold: Fold, port: &Port, row: usize, vectors: usize) {
    for i in 0..vectors {
        // SAFETY: as for `run_plane`.
        unsafe {
            let (pending, result) = (port.pending.add(i * S::f32s::LEN), port.start.add((row + i) * port.down));
            let lanes = load(simd, pending);
            let folded = match fold {
                Fold::Max if !lanes.is_nan().any_true() => lanes.reduce_max(),
                _ => lanes.reduce_sum(),
            };
            *result = fold.combine(*result, folded);
            store::<S>(S::f32s::splat(simd, fold.identity() as f32), pending);
        }
    }
}

#[inline(always)]
fn combine<S: Simd>(fold: Fold, a: S::f32s, b: S::f32s) -> S::f32s {
    if fold == Fold::Sum { a + b } else { a.is_nan().select(a, math::max::<S>(b, a)) }
}

impl<S: Simd, const N: usize> Tile<S, N> {
    #[inline(always)]
    unsafe fn perform<const ROUTINE: u8>(self, decoded: &Decoded, ports: &[Port], x: &mut [S::f32s; N]) {
        // SAFETY: as for `run_plane`.
        unsafe {
            let (simd, port, mut y) = (self.simd, ports.get_unchecked(decoded.port), *x);
            let start = port.start.wrapping_add(self.row * port.down);
            if const { ROUTINE < FIRST_UNARY } {
                if const { (ROUTINE as usize) < BINARY.len() } {
                    unrolled!(N, |i| y[i] = load(simd, start.add(i * S::f32s::LEN)));
                } else {
                    y = [S::f32s::splat(simd, *port.start); N];
                }
                let (func, swapped) = const { BINARY[ROUTINE as usize % BINARY.len()] };
                *x = binary(simd, func, *x, y, swapped);
            } else if const { ROUTINE < RECALL } {
                *x = unary(simd, const { UNARY[ROUTINE.saturating_sub(FIRST_UNARY) as usize % UNARY.len()] }, *x);
            } else if const { ROUTINE == RECALL } {
                unrolled!(N, |i| x[i] = load(simd, start.add(i * S::f32s::LEN)));
            } else if const { ROUTINE == KEEP } {
                unrolled!(N, |i| store::<S>(x[i], start.add(i * S::f32s::LEN)));
            } else if const { ROUTINE == PREFETCH } {
                (0..N * S::f32s::LEN).step_by(16).for_each(|line| prefetch(start.wrapping_add(port.ahead + line)));
            } else if const { ROUTINE == PREFETCH_TO_WRITE } {
                (0..N * S::f32s::LEN)
                    .step_by(16)
                    .for_each(|line| prefetch_to_write(start.wrapping_add(port.ahead + line)));
            } else if const { ROUTINE == SQUARE } {
                unrolled!(N, |i| x[i] *= y[i]);
            } else if let (ADD_SCALED | GENERAL, Instruction::AddScaled(_, scalar)) = (ROUTINE, &decoded.instruction) {
                if const { ROUTINE == ADD_SCALED } {
                    unrolled!(N, |i| y[i] = load(simd, start.add(i * S::f32s::LEN)));
                } else {
                    y = self.load(*port);
                }
                let scale = *ports.get_unchecked(*scalar).start;
                unrolled!(N, |i| x[i] = y[i].mul_add(scale, x[i]));
            } else if const { ROUTINE == LOAD } {
                *x = self.load(*port);
            } else if const { ROUTINE == STORE } {
                self.store(*port, *x);
            } else if const { ROUTINE == GENERAL } {
                match decoded.instruction {
                    Instruction::Fold(fold, _) => self.fold(fold, *port, *x),
                    Instruction::Unary(func) => *x = rare_unary(simd, func, *x),
                    Instruction::Binary(func, _, swapped) => *x = binary(simd, func, *x, self.load(*port), swapped),
                    _ => {}
                }
            }
        }
    }

    #[inline(always)]
    fn address(self, port: Port) -> *mut f32 {
        port.start.wrapping_add(self.row * port.down + self.column * port.across)
    }

    #[inline(always)]
    fn is_whole(self) -> bool {
        self.vectors == N && self.lanes == S::f32s::LEN
    }

    /// Vectors past the last real one repeat it.
    #[inline(always)]
    unsafe fn load(self, port: Port) -> [S::f32s; N] {
        let (simd, start, last) = (self.simd, self.address(port), self.vectors - 1);
        let mut tile = [S::f32s::splat(simd, 0.0); N];
        // SAFETY: as for `run_plane`.
        unsafe {
            match port.lane_step {
                1 if self.is_whole() => {
                    unrolled!(N, |i| tile[i] = load(simd, start.add(i * port.step)));
                    if port.ahead != 0 {
                        unrolled!(N, |i| prefetch(start.wrapping_add(i * port.step + port.ahead)));
                    }
                }
                1 => unrolled!(N, |i| tile[i] = load_part(simd, start.add(i.min(last) * port.step), self.lanes)),
                0 if port.step == 0 => tile = [S::f32s::splat(simd, *start); N],
                0 => unrolled!(N, |i| tile[i] = S::f32s::splat(simd, *start.add(i.min(last) * port.step))),
                _ => {
                    copy_strided(
                        start,
                        [port.step, port.lane_step],
                        port.pending,
                        [S::f32s::LEN, 1],
                        [self.vectors, self.lanes],
                    );
                    unrolled!(N, |i| tile[i] = load(simd, port.pending.add(i * S::f32s::LEN)));
                }
            }
        }
        tile
    }

    #[inline(always)]
    unsafe fn store(self, port: Port, tile: [S::f32s; N]) {
        let start = self.address(port);
        // SAFETY: as for `run_plane`.
        unsafe {
            match port.lane_step {
                1 if self.is_whole() => unrolled!(N, |i| {
                    store::<S>(tile[i], start.add(i * port.step));
                    prefetch_to_write(start.wrapping_add(i * port.step + port.ahead));
                }),
                1 => unrolled!(N, |i| if i < self.vectors {
                    store_part(self.simd, tile[i], start.add(i * port.step), self.lanes);
                }),
                _ => {
                    unrolled!(N, |i| store::<S>(tile[i], port.pending.add(i * S::f32s::LEN)));
                    copy_strided(
                        port.pending,
                        [S::f32s::LEN, 1],
                        start,
                        [port.step, port.lane_step],
                        [self.vectors, self.lanes],
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn fold(self, fold: Fold, port: Port, mut tile: [S::f32s; N]) {
        let (simd, start) = (self.simd, self.address(port));
        if !self.is_whole() {
            let (identity, real) = (S::f32s::splat(simd, fold.identity() as f32), first_lanes(simd, self.lanes));
            unrolled!(N, |i| tile[i] = if i < self.vectors { real.select(tile[i], identity) } else { identity });
        }
        // SAFETY: as for `run_plane`. A folded result is contiguous, so its last stride is 0 or 1.
        unsafe {
            if port.across == 0 {
                unrolled!(N, |i| {
                    let pending = port.pending.add(i * S::f32s::LEN);
                    store::<S>(combine::<S>(fold, load(simd, pending), tile[i]), pending);
                });
            } else if port.down == 0 {
                for i in (1..N).rev() {
                    tile[(i - 1) / 2] = combine::<S>(fold, tile[(i - 1) / 2], tile[i]);
                }
                store_part(simd, combine::<S>(fold, load_part(simd, start, self.lanes), tile[0]), start, self.lanes);
            } else {
                unrolled!(N, |i| if i < self.vectors {
                    let address = start.add(i * port.step);
                    store_part(
                        simd,
                        combine::<S>(fold, load_part(simd, address, self.lanes), tile[i]),
                        address,
                        self.lanes,
                    );
                });
            }
        }
    }
}

/// Inlined, since a call would make every path keep the accumulator in memory.
#[inline(always)]
unsafe fn copy_strided(
    from: *const f32,
    from_steps: [usize; 2],
    to: *mut f32,
    to_steps: [usize; 2],
    counts: [usize; 2],
) {
    for i in 0..counts[0] {
        for j in 0..counts[1] {
            // SAFETY: as for `run_plane`. Volatile keeps the optimizer from turning this into a call.
            unsafe {
                to.add(i * to_steps[0] + j * to_steps[1])
                    .write_volatile(*from.add(i * from_steps[0] + j * from_steps[1]))
            };
        }
    }
}
