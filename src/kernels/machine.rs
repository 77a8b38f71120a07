//! An interpreter for elementwise programs that runs near the speed of compiled loops.
//!
//! It has one accumulator, a tile of several vectors that stays in registers from one instruction to the next. So a
//! chain of functions reads and writes memory once, and the cost of decoding is spread over the whole tile.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{first_lanes, has_many_registers, load, load_part, prefetch, store, store_part, unrolled};
use super::tile::TILE_ROWS;
use super::{Fold, Func, Isa, Library, math};

/// The elements of the largest tile.
pub const TEMPORARY: usize = TILE_ROWS * 16;

/// Operands are indices of ports.
#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    Load(usize),
    Store(usize),
    Fold(Fold, usize),
    Unary(Func),
    /// The accumulator is the first operand unless `swapped`, and both if there is no `other`.
    Binary {
        func: Func,
        other: Option<usize>,
        swapped: bool,
    },
}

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
    pub fn memory(start: *mut f32, down: usize, across: usize, pending: *mut f32) -> Self {
        Self {
            start,
            down,
            across,
            step: down,
            lane_step: across,
            ahead: if down == 0 { 0 } else { (TILE_ROWS * down).max(512) },
            pending,
        }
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
pub unsafe fn run_plane(isa: Isa, code: &[Instruction], ports: &[Port], rows: Range<usize>, columns: usize) {
    #[inline(always)]
    unsafe fn sized<S: Simd>(simd: S, code: &[Instruction], ports: &[Port], rows: Range<usize>, columns: usize) {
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
    code: &[Instruction],
    ports: &[Port],
    rows: Range<usize>,
    columns: usize,
) {
    let row_folds = code.iter().filter_map(|instruction| match *instruction {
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
                for instruction in code {
                    match *instruction {
                        Instruction::Load(port) => accumulator = tile.load(ports.get_unchecked(port)),
                        Instruction::Store(port) => tile.store(ports.get_unchecked(port), accumulator),
                        Instruction::Fold(fold, port) => tile.fold(fold, ports.get_unchecked(port), accumulator),
                        Instruction::Unary(func) => accumulator = unary(simd, func, accumulator),
                        Instruction::Binary { func, other, swapped } => {
                            let other = match other {
                                Some(port) => tile.load(ports.get_unchecked(port)),
                                None => accumulator,
                            };
                            accumulator = binary(simd, func, accumulator, other, swapped);
                        }
                    }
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
            *result = if fold == Fold::Sum { *result + lanes.reduce_sum() } else { lanes.reduce_max().max(*result) };
            store::<S>(S::f32s::splat(simd, fold.identity() as f32), pending);
        }
    }
}

#[inline(always)]
fn combine<S: Simd>(fold: Fold, a: S::f32s, b: S::f32s) -> S::f32s {
    if fold == Fold::Sum { a + b } else { math::max::<S>(a, b) }
}

impl<S: Simd, const N: usize> Tile<S, N> {
    #[inline(always)]
    fn address(self, port: &Port) -> *mut f32 {
        port.start.wrapping_add(self.row * port.down + self.column * port.across)
    }

    #[inline(always)]
    fn is_whole(self) -> bool {
        self.vectors == N && self.lanes == S::f32s::LEN
    }

    /// Vectors past the last real one repeat it.
    #[inline(always)]
    unsafe fn load(self, port: &Port) -> [S::f32s; N] {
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
    unsafe fn store(self, port: &Port, tile: [S::f32s; N]) {
        let start = self.address(port);
        // SAFETY: as for `run_plane`.
        unsafe {
            match port.lane_step {
                1 if self.is_whole() => unrolled!(N, |i| store::<S>(tile[i], start.add(i * port.step))),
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
    unsafe fn fold(self, fold: Fold, port: &Port, mut tile: [S::f32s; N]) {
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

#[inline(always)]
fn unary<S: Simd, const N: usize>(simd: S, func: Func, mut x: [S::f32s; N]) -> [S::f32s; N] {
    match func {
        Func::Neg => unrolled!(N, |i| x[i] = -x[i]),
        Func::Abs => unrolled!(N, |i| x[i] = x[i].abs()),
        Func::Sqrt => unrolled!(N, |i| x[i] = x[i].sqrt()),
        Func::Exp => unrolled!(N, |i| x[i] = math::exp(simd, x[i])),
        Func::Log => unrolled!(N, |i| x[i] = math::log(simd, x[i])),
        Func::Tanh => unrolled!(N, |i| x[i] = math::tanh(simd, x[i])),
        Func::Sigmoid => unrolled!(N, |i| x[i] = math::sigmoid(simd, x[i])),
        Func::Erf => unrolled!(N, |i| x[i] = math::erf(simd, x[i])),
        Func::Floor => unrolled!(N, |i| x[i] = x[i].floor()),
        Func::Round(format) => unrolled!(N, |i| x[i] = math::round(simd, x[i], format)),
        Func::Library(function) => {
            let mut lanes = [0.0; TEMPORARY];
            unrolled!(N, |i| x[i].store_slice(&mut lanes[i * S::f32s::LEN..][..S::f32s::LEN]));
            each_lane(function, &mut lanes[..N * S::f32s::LEN]);
            unrolled!(N, |i| x[i] = S::f32s::from_slice(simd, &lanes[i * S::f32s::LEN..][..S::f32s::LEN]));
        }
        _ => {}
    }
    x
}

#[cold]
#[inline(never)]
fn each_lane(function: &Library, lanes: &mut [f32]) {
    lanes.iter_mut().for_each(|lane| *lane = (function.apply)(f64::from(*lane)) as f32);
}

#[inline(always)]
fn binary<S: Simd, const N: usize>(
    simd: S,
    func: Func,
    mut x: [S::f32s; N],
    y: [S::f32s; N],
    swapped: bool,
) -> [S::f32s; N] {
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    macro_rules! either_way {
        (|$a:ident, $b:ident| $result:expr) => {
            if swapped {
                unrolled!(N, |i| x[i] = {
                    let ($a, $b) = (y[i], x[i]);
                    $result
                });
            } else {
                unrolled!(N, |i| x[i] = {
                    let ($a, $b) = (x[i], y[i]);
                    $result
                });
            }
        };
    }
    match func {
        Func::Add => unrolled!(N, |i| x[i] += y[i]),
        Func::Mul => unrolled!(N, |i| x[i] *= y[i]),
        Func::Equal => unrolled!(N, |i| x[i] = x[i].simd_eq(y[i]).select(one, zero)),
        Func::Sub => either_way!(|a, b| a - b),
        Func::Div => either_way!(|a, b| a / b),
        Func::Max => either_way!(|a, b| math::max::<S>(a, b)),
        Func::Min => either_way!(|a, b| math::min::<S>(a, b)),
        Func::Less => either_way!(|a, b| a.simd_lt(b).select(one, zero)),
        Func::LessEqual => either_way!(|a, b| a.simd_le(b).select(one, zero)),
        Func::Gate => either_way!(|a, b| b.simd_eq(zero).select(zero, a)),
        _ => {}
    }
    x
}
