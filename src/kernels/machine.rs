//! An interpreter for elementwise programs that runs near the speed of compiled loops.
//!
//! It has one accumulator, a tile of several vectors that stays in registers from one instruction to the next. So a
//! chain of functions reads and writes memory once, and the cost of decoding is spread over the whole tile.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{
    first_lanes, has_many_registers, load, load_part, prefetch, prefetch_to_write, store, store_part, unrolled,
};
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
    Square,
    /// Asks for a later tile of a contiguous port, and says whether it will be written.
    Prefetch(usize, bool),
    /// Adds the first port's values times the second's one number.
    AddScaled(usize, usize),
    /// The accumulator is the first operand, unless they are swapped.
    Binary(Func, usize, bool),
}

/// What a port is, as far as that makes it cheaper to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A tile's vectors follow each other, and all are real.
    Contiguous,
    Scalar,
    Memory,
}

/// An instruction with one number that selects its whole routine, since decoding is most of an interpreter's cost.
pub struct Decoded {
    routine: u8,
    port: usize,
    instruction: Instruction,
}

#[rustfmt::skip]
const BINARY: [(Func, bool); 17] = {
    use Func::*;
    let (plain, swapped) = (false, true);
    [
        (Add, plain), (Mul, plain), (Equal, plain), (Sub, plain), (Div, plain), (Max, plain), (Min, plain), (Less, plain), (LessEqual, plain), (Gate, plain),
        (Sub, swapped), (Div, swapped), (Max, swapped), (Min, swapped), (Less, swapped), (LessEqual, swapped), (Gate, swapped),
    ]
};
const UNARY: [Func; 8] = [Func::Neg, Func::Abs, Func::Sqrt, Func::Exp, Func::Log, Func::Tanh, Func::Sigmoid, Func::Erf];

/// Routines are numbered: `BINARY` with a contiguous operand, `BINARY` with a scalar, `UNARY`, and then these.
const FIRST_UNARY: u8 = 2 * BINARY.len() as u8;
const RECALL: u8 = FIRST_UNARY + UNARY.len() as u8;
const KEEP: u8 = RECALL + 1;
const SQUARE: u8 = RECALL + 2;
const LOAD: u8 = RECALL + 3;
const STORE: u8 = RECALL + 4;
const ADD_SCALED: u8 = RECALL + 5;
const PREFETCH: u8 = RECALL + 6;
const PREFETCH_TO_WRITE: u8 = RECALL + 7;
const GENERAL: u8 = RECALL + 8;

impl Instruction {
    pub fn decoded(self, reach: impl Fn(usize) -> Reach) -> Decoded {
        let (routine, port) = match self {
            Self::Load(port) => (if reach(port) == Reach::Contiguous { RECALL } else { LOAD }, port),
            Self::Store(port) => (if reach(port) == Reach::Contiguous { KEEP } else { STORE }, port),
            Self::Fold(_, port) => (GENERAL, port),
            Self::Unary(func) => {
                (UNARY.iter().position(|&other| other == func).map_or(GENERAL, |at| FIRST_UNARY + at as u8), 0)
            }
            Self::Square => (SQUARE, 0),
            Self::Prefetch(port, writes) => (PREFETCH + u8::from(writes), port),
            Self::AddScaled(port, _) => (if reach(port) == Reach::Contiguous { ADD_SCALED } else { GENERAL }, port),
            Self::Binary(func, port, swapped) => {
                let find = |swapped| BINARY.iter().position(|&other| other == (func, swapped));
                let at = find(swapped).or(find(false)).filter(|_| reach(port) != Reach::Memory);
                (at.map_or(GENERAL, |at| (at + reach(port) as usize * BINARY.len()) as u8), port)
            }
        };
        Decoded { routine, port, instruction: self }
    }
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
        _ => {}
    }
    x
}

#[inline(always)]
fn rare_unary<S: Simd, const N: usize>(simd: S, func: Func, mut x: [S::f32s; N]) -> [S::f32s; N] {
    match func {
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
