//! An interpreter for elementwise programs that runs near the speed of compiled loops.
//!
//! It has one accumulator, a tile of several vectors that stays in registers from one instruction to the next. So a
//! chain of functions reads and writes memory once, and the cost of decoding is spread over the whole tile.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::instruction::{Decoded, Instruction, ROUTINES, Reach, Routine};
use super::simd::{first_lanes, load, load_part, opaque, prefetch, prefetch_to_write, store, store_part, unrolled};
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

/// A program for whole tiles, and the same for those at the edges.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub whole: &'a [Decoded],
    pub ragged: &'a [Decoded],
}

/// Runs `code` on each tile of a plane.
///
/// # Safety
/// Each port must be valid over the plane, have a whole temporary as its scratch memory, and lie as the code assumes.
pub unsafe fn run_plane(isa: Isa, code: Code, ports: &[Port], rows: Range<usize>, columns: usize) {
    if !rows.is_empty() && columns > 0 {
        // SAFETY: the caller's promise.
        dispatch!(isa.0, simd => unsafe { plane::<_, TILE_ROWS>(simd, code, ports, rows, columns) });
    }
}

/// A place in the plane.
#[derive(Clone, Copy)]
struct Tile<'a, S: Simd, const N: usize> {
    simd: S,
    row: usize,
    column: usize,
    /// The plane's last row and column, plus one.
    end: &'a [usize; 2],
}

#[inline(always)]
unsafe fn plane<S: Simd, const N: usize>(simd: S, code: Code, ports: &[Port], rows: Range<usize>, columns: usize) {
    let row_folds = code.ragged.iter().filter_map(|decoded| match decoded.instruction {
        Instruction::Fold(fold, port) if ports[port].across == 0 => Some((fold, &ports[port])),
        _ => None,
    });
    let mut accumulator = [S::f32s::splat(simd, 0.0); N];
    // SAFETY: as for `run_plane`. The compiler made each port that an instruction names.
    unsafe {
        for (fold, port) in row_folds.clone() {
            unrolled!(N, |i| store::<S>(
                S::f32s::splat(simd, fold.identity() as f32),
                port.pending.add(i * S::f32s::LEN)
            ));
        }
        // One loop over all tiles, with the fewest instructions between two of them.
        let (lanes, settles_rows) = (S::f32s::LEN, row_folds.clone().any(|(_, port)| port.down != 0));
        let (mut row, mut column) = (rows.start, 0);
        loop {
            let tile = Tile::<S, N> { simd, row, column, end: &[rows.end, columns] };
            for decoded in if row + N <= rows.end && column + lanes <= columns { code.whole } else { code.ragged } {
                macro_rules! routines {
                    ($($number:literal)*) => {
                        match decoded.routine {
                            $($number => tile.perform::<$number>(decoded, ports, &mut accumulator),)*
                            _ => std::hint::unreachable_unchecked(),
                        }
                    };
                }
                const { assert!(ROUTINES.len() == 79) };
                routines!(
                    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34 35 36
                    37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 68 69
                    70 71 72 73 74 75 76 77 78
                );
            }
            column += lanes;
            if column < columns {
                continue;
            }
            let is_last = row + N >= rows.end;
            if settles_rows || is_last {
                for (fold, port) in row_folds.clone().filter(|(_, port)| port.down != 0 || is_last) {
                    settle::<S>(simd, fold, port, row, if port.down == 0 { N } else { tile.vectors() });
                }
            }
            if is_last {
                break;
            }
            (row, column) = (row + N, 0);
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

#[inline(always)]
fn folded<S: Simd, const N: usize>(fold: Fold, mut tile: [S::f32s; N]) -> S::f32s {
    for i in (1..N).rev() {
        tile[(i - 1) / 2] = combine::<S>(fold, tile[(i - 1) / 2], tile[i]);
    }
    tile[0]
}

#[inline(always)]
unsafe fn fold_pending<S: Simd, const N: usize>(simd: S, fold: Fold, port: &Port, tile: [S::f32s; N]) {
    // SAFETY: as for `run_plane`.
    unrolled!(N, |i| unsafe {
        let pending = port.pending.add(i * S::f32s::LEN);
        store::<S>(combine::<S>(fold, load(simd, pending), tile[i]), pending);
    });
}

#[inline(always)]
unsafe fn add_scaled<S: Simd, const N: usize>(
    x: &mut [S::f32s; N],
    y: [S::f32s; N],
    decoded: &Decoded,
    ports: &[Port],
) {
    if let Instruction::AddScaled(_, scalar) = decoded.instruction {
        // SAFETY: as for `run_plane`.
        let scale = unsafe { *ports.get_unchecked(scalar).start };
        unrolled!(N, |i| x[i] = y[i].mul_add(scale, x[i]));
    }
}

impl<S: Simd, const N: usize> Tile<'_, S, N> {
    /// The conditions are constants, so that no build compiles more than the one branch for each routine.
    #[inline(always)]
    unsafe fn perform<const ROUTINE: usize>(self, decoded: &Decoded, ports: &[Port], x: &mut [S::f32s; N]) {
        macro_rules! is {
            ($pattern:pat) => {
                const { matches!(ROUTINES[ROUTINE], $pattern) }
            };
        }
        // SAFETY: as for `run_plane`.
        unsafe {
            let (simd, port) = (self.simd, ports.get_unchecked(decoded.port));
            let (func, flag) = const { ROUTINES[ROUTINE].arguments() };
            if is!(Routine::Binary(..)) {
                *x = binary(simd, func, *x, self.operand::<ROUTINE>(port), flag);
            } else if is!(Routine::Unary(_)) {
                *x = unary(simd, func, *x);
            } else if is!(Routine::Square) {
                unrolled!(N, |i| x[i] *= x[i]);
            } else if is!(Routine::Load(_)) {
                *x = self.operand::<ROUTINE>(port);
            } else if is!(Routine::Store(Reach::Any)) {
                self.store(*port, *x);
            } else if is!(Routine::Store(_)) {
                let (start, step) = self.place::<ROUTINE>(port);
                unrolled!(N, |i| store::<S>(x[i], start.add(i * step)));
            } else if is!(Routine::Prefetch(..)) {
                let (start, step) = self.place::<ROUTINE>(port);
                let ask = |address| if flag { prefetch_to_write(address) } else { prefetch(address) };
                let vectors = if is!(Routine::Prefetch(_, Reach::Contiguous)) { 16 / S::f32s::LEN } else { 1 };
                unrolled!(N, |i| if i.is_multiple_of(vectors) {
                    ask(start.wrapping_add(port.ahead + i * step));
                });
            } else if is!(Routine::AddScaled(_)) {
                add_scaled::<S, N>(x, self.operand::<ROUTINE>(port), decoded, ports);
            } else if is!(Routine::Sum(Reach::Repeated)) {
                let start = self.address(*port);
                store::<S>(load(simd, start) + folded::<S, N>(Fold::Sum, *x), start);
            } else if is!(Routine::Sum(_)) {
                fold_pending::<S, N>(simd, Fold::Sum, port, *x);
            } else {
                match decoded.instruction {
                    Instruction::Fold(fold, _) => self.fold(fold, *port, *x),
                    Instruction::Unary(func) => *x = rare_unary(simd, func, *x),
                    Instruction::Binary(func, _, swapped) => *x = binary(simd, func, *x, self.load(*port), swapped),
                    Instruction::AddScaled(..) => add_scaled::<S, N>(x, self.load(*port), decoded, ports),
                    _ => {}
                }
            }
        }
    }

    /// The address of a whole tile's first vector, and the distance to the next.
    #[inline(always)]
    fn place<const ROUTINE: usize>(self, port: &Port) -> (*mut f32, usize) {
        if const { matches!(ROUTINES[ROUTINE].reach(), Reach::Contiguous) } {
            (port.start.wrapping_add(self.row * port.down), S::f32s::LEN)
        } else {
            (self.address(*port), port.step)
        }
    }

    #[inline(always)]
    unsafe fn operand<const ROUTINE: usize>(self, port: &Port) -> [S::f32s; N] {
        let (simd, (start, step)) = (self.simd, self.place::<ROUTINE>(port));
        let mut tile = [S::f32s::splat(simd, 0.0); N];
        // SAFETY: as for `run_plane`.
        unsafe {
            if const { matches!(ROUTINES[ROUTINE].reach(), Reach::Any) } {
                return self.load(*port);
            }
            match const { ROUTINES[ROUTINE].reach() } {
                Reach::Scalar => tile = [S::f32s::splat(simd, *port.start); N],
                Reach::Repeated => tile = [load(simd, port.start.add(self.column)); N],
                Reach::Splat => unrolled!(N, |i| tile[i] = S::f32s::splat(simd, *start.add(i * step))),
                _ => unrolled!(N, |i| tile[i] = load(simd, start.add(i * step))),
            }
        }
        tile
    }

    #[inline(always)]
    fn address(self, port: Port) -> *mut f32 {
        port.start.wrapping_add(self.row * port.down + self.column * port.across)
    }

    /// How many of the vectors are real. It is opaque so that it is worked out only for the few tiles that ask.
    #[inline(always)]
    fn vectors(self) -> usize {
        opaque(self.end[0] - self.row).min(N)
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        opaque(self.end[1] - self.column).min(S::f32s::LEN)
    }

    #[inline(always)]
    fn is_whole(self) -> bool {
        self.vectors() == N && self.lanes() == S::f32s::LEN
    }

    /// Vectors past the last real one repeat it.
    #[inline(always)]
    unsafe fn load(self, port: Port) -> [S::f32s; N] {
        let (simd, start, last, lanes) = (self.simd, self.address(port), self.vectors() - 1, self.lanes());
        let mut tile = [S::f32s::splat(simd, 0.0); N];
        // SAFETY: as for `run_plane`.
        unsafe {
            match port.lane_step {
                1 => {
                    unrolled!(N, |i| tile[i] = load_part(simd, start.add((i * port.step).min(last * port.step)), lanes))
                }
                0 if port.step == 0 => tile = [S::f32s::splat(simd, *start); N],
                0 => unrolled!(N, |i| tile[i] = S::f32s::splat(simd, *start.add(i.min(last) * port.step))),
                _ => {
                    copy_strided(
                        start,
                        [port.step, port.lane_step],
                        port.pending,
                        [S::f32s::LEN, 1],
                        [self.vectors(), self.lanes()],
                    );
                    unrolled!(N, |i| tile[i] = load(simd, port.pending.add(i * S::f32s::LEN)));
                }
            }
        }
        tile
    }

    #[inline(always)]
    unsafe fn store(self, port: Port, tile: [S::f32s; N]) {
        let (start, vectors, lanes) = (self.address(port), self.vectors(), self.lanes());
        // SAFETY: as for `run_plane`.
        unsafe {
            match port.lane_step {
                1 => unrolled!(N, |i| if i < vectors {
                    store_part(self.simd, tile[i], start.add(i * port.step), lanes);
                }),
                _ => {
                    unrolled!(N, |i| store::<S>(tile[i], port.pending.add(i * S::f32s::LEN)));
                    copy_strided(
                        port.pending,
                        [S::f32s::LEN, 1],
                        start,
                        [port.step, port.lane_step],
                        [self.vectors(), self.lanes()],
                    );
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn fold(self, fold: Fold, port: Port, mut tile: [S::f32s; N]) {
        let (simd, start) = (self.simd, self.address(port));
        if !self.is_whole() {
            let (identity, real) = (S::f32s::splat(simd, fold.identity() as f32), first_lanes(simd, self.lanes()));
            unrolled!(N, |i| tile[i] = if i < self.vectors() { real.select(tile[i], identity) } else { identity });
        }
        // SAFETY: as for `run_plane`. A folded result is contiguous, so its last stride is 0 or 1.
        unsafe {
            if port.across == 0 {
                fold_pending::<S, N>(simd, fold, &port, tile);
            } else if port.down == 0 {
                let total = combine::<S>(fold, load_part(simd, start, self.lanes()), folded::<S, N>(fold, tile));
                store_part(simd, total, start, self.lanes());
            } else {
                unrolled!(N, |i| if i < self.vectors() {
                    let address = start.add(i * port.step);
                    store_part(
                        simd,
                        combine::<S>(fold, load_part(simd, address, self.lanes()), tile[i]),
                        address,
                        self.lanes(),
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
