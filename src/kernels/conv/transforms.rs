//! The changes of basis of Winograd's F(4×4, 3×3), with the matrices of Lavin and Gray (2016).

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::kernels::simd::{load, load_part, opaque, store, store_part, unrolled};
use crate::kernels::threads::with_scratch;
use crate::kernels::{Region, ahead};

pub const POINTS: usize = 36;

pub const OF_IMAGE: [[f32; 6]; 6] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
pub const OF_FILTER: [[f32; 3]; 6] = [
    [0.25, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
pub const OF_RESPONSE: [[f32; 4]; 6] = [
    [1.0, 0.0, 0.0, 0.0],
    [1.0, 1.0, 1.0, 1.0],
    [1.0, -1.0, 1.0, -1.0],
    [1.0, 2.0, 4.0, 8.0],
    [1.0, -2.0, 4.0, -8.0],
    [0.0, 0.0, 0.0, 1.0],
];

pub const fn transposed<const M: usize, const N: usize>(matrix: [[f32; N]; M]) -> [[f32; M]; N] {
    let (mut result, mut cell) = ([[0.0; M]; N], 0);
    while cell < M * N {
        result[cell % N][cell / N] = matrix[cell / N][cell % N];
        cell += 1;
    }
    result
}

/// The sum of the terms of `line` that `counts`, by `weights`. Those are constants, so zeros and ones cost nothing.
#[inline(always)]
fn dot<S: Simd, const N: usize>(simd: S, weights: [f32; N], line: [S::f32s; N], counts: [bool; 6]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, -0.0);
    unrolled!(N, |j| if counts[j] && weights[j] == 1.0 {
        sum += line[j];
    });
    unrolled!(N, |j| if counts[j] && weights[j] != 1.0 && weights[j] != 0.0 {
        sum = line[j].mul_add(weights[j], sum);
    });
    sum
}

/// `matrix · line`. Points 1 and 2 are each other's negatives, as are 3 and 4, so their even and odd parts are shared.
#[inline(always)]
pub fn applied<S: Simd, const M: usize, const N: usize>(
    simd: S,
    matrix: [[f32; N]; M],
    line: [S::f32s; N],
) -> [S::f32s; M] {
    const EVEN: [bool; 6] = [true, false, true, false, true, false];
    const ODD: [bool; 6] = [false, true, false, true, false, true];
    let mut result = [line[0]; M];
    if const { M == 6 } {
        unrolled!(M, |i| if i == 1 || i == 3 {
            let (even, odd) = (dot(simd, matrix[i], line, EVEN), dot(simd, matrix[i], line, ODD));
            (result[i], result[(i + 1) % M]) = (even + odd, even - odd);
        } else if i == 0 || i == 5 {
            result[i] = dot(simd, matrix[i], line, [true; 6]);
        });
    } else {
        let (mut sums, mut differences) = (line, line);
        unrolled!(N, |j| if j == 1 || j == 3 {
            (sums[j], differences[j]) = (line[j] + line[(j + 1) % N], line[j] - line[(j + 1) % N]);
        });
        let firsts = [true, true, false, true, false, true];
        unrolled!(M, |i| result[i] = dot(simd, matrix[i], if EVEN[i] { sums } else { differences }, firsts));
    }
    result
}

/// `matrix · square · matrixᵀ`, with the square's cells read and the result's written by the two expressions.
macro_rules! transform {
    ($simd:ident, $matrix:expr, $from:literal => $to:literal, |$y:ident, $x:ident| $read:expr, |$value:ident| $write:expr) => {{
        let zero = S::f32s::splat($simd, 0.0);
        let mut halfway = [[zero; $to]; $from];
        for ($y, done) in halfway.iter_mut().enumerate() {
            let mut line = [zero; $from];
            unrolled!($from, |$x| line[$x] = $read);
            *done = $crate::kernels::conv::transforms::applied($simd, const { $matrix }, line);
        }
        for $x in 0..$to {
            let mut line = [zero; $from];
            unrolled!($from, |$y| line[$y] = halfway[$y][$x]);
            let done = $crate::kernels::conv::transforms::applied($simd, const { $matrix }, line);
            unrolled!($to, |$y| {
                let $value = done[$y];
                $write
            });
        }
    }};
}
pub(super) use transform;

/// The points of a block of tiles, as a matrix of tiles by channels for each point.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    memory: Region<'a>,
    pub pitch: usize,
    plane: usize,
}

impl Points<'_> {
    /// Distances are odd numbers of cache lines, so that no two planes compete for the same cache sets.
    pub fn with<T>(rows: usize, channels: usize, work: impl FnOnce(Points) -> T) -> T {
        let pitch = if channels.next_multiple_of(16).is_multiple_of(128) {
            channels.next_multiple_of(32) + 16
        } else {
            channels.next_multiple_of(16)
        };
        let plane = (rows * pitch).next_multiple_of(32) + 16;
        with_scratch(POINTS * plane, |memory| work(Points { memory: memory.into(), pitch, plane }))
    }

    #[inline(always)]
    pub fn at(self, point: usize, row: usize, channel: usize) -> *mut f32 {
        self.memory.start().wrapping_add(point * self.plane + row * self.pitch + channel)
    }
}

/// Images or responses, and where the first tile's square starts in each.
#[derive(Clone, Copy)]
pub struct Sheet {
    pub size: [usize; 2],
    pub channels: usize,
    pub before: [isize; 2],
}

/// The address of a square's corner, which may lie outside its sheet, and its place there.
struct Square {
    corner: *mut f32,
    place: [isize; 2],
}

impl Sheet {
    pub fn tiles(self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(4))
    }

    /// The squares of the tiles `block`, where each image has `tiles`.
    #[inline(always)]
    fn squares(self, all: Region, tiles: [usize; 2], block: Range<usize>) -> impl Iterator<Item = Square> {
        let length = self.size[0] * self.size[1] * self.channels;
        assert!(block.end <= all.len() / length * tiles[0] * tiles[1]);
        let (line, mut x) = (block.start / tiles[1], block.start % tiles[1]);
        let (mut image, mut y) = (all.start().wrapping_add(line / tiles[0] * length), line % tiles[0]);
        block.map(move |_| {
            let place = [4 * y as isize - self.before[0], 4 * x as isize - self.before[1]];
            let corner = image.wrapping_offset((place[0] * self.size[1] as isize + place[1]) * self.channels as isize);
            x += 1;
            if x == tiles[1] {
                (x, y) = (0, y + 1);
            }
            if y == tiles[0] {
                (y, image) = (0, image.wrapping_add(length));
            }
            Square { corner, place }
        })
    }

    /// About the memory that the tiles `block` cover.
    pub fn span(all: Region, images: usize, tiles: [usize; 2], block: Range<usize>) -> Region {
        let lines = images * tiles[0];
        let at = |line: usize| all.len() / lines * line.min(lines);
        all.part(at(block.start / tiles[1])..at(block.end.div_ceil(tiles[1])))
    }

    /// Whether row or column `index` of a square lies inside.
    #[inline(always)]
    fn has(self, square: &Square, axis: usize, index: usize) -> bool {
        index.wrapping_add_signed(square.place[axis]) < self.size[axis]
    }

    /// How many of `lanes` each column of a square has.
    #[inline(always)]
    fn lanes(self, square: &Square, lanes: usize) -> [usize; 6] {
        let mut counts = [0; 6];
        unrolled!(6, |x| counts[x] = if self.has(square, 1, x) { lanes } else { 0 });
        counts
    }

    /// Takes the tiles `block` to points: squares of `SIDE` 6 of images, or 4 of responses.
    #[inline(always)]
    pub fn spread<S: Simd, const SIDE: usize>(
        self,
        simd: S,
        matrix: [[f32; SIDE]; 6],
        (all, tiles): (Region, [usize; 2]),
        block: Range<usize>,
        points: Points,
    ) {
        let (zero, across, down) = (S::f32s::splat(simd, 0.0), self.channels, self.size[1] * self.channels);
        for (row, square) in self.squares(all, tiles, block).enumerate() {
            for channel in (0..self.channels).step_by(S::f32s::LEN) {
                ahead::fetch();
                let counts = self.lanes(&square, (self.channels - channel).min(S::f32s::LEN));
                let mut halfway = [[zero; 6]; SIDE];
                unrolled!(SIDE, |y| if self.has(&square, 0, y) {
                    let (start, mut line) = (square.corner.wrapping_add(opaque(y * down + channel)), [zero; SIDE]);
                    // SAFETY: only cells inside the sheet are read.
                    unrolled!(SIDE, |x| line[x] =
                        unsafe { load_part(simd, start.wrapping_add(x * across), counts[x]) });
                    halfway[y] = applied(simd, matrix, line);
                });
                unrolled!(6, |x| {
                    let (start, mut line) = (points.at(0, row, opaque(x * points.plane + channel)), [zero; SIDE]);
                    unrolled!(SIDE, |y| line[y] = halfway[y][x]);
                    let done = applied(simd, matrix, line);
                    // SAFETY: the points have room for whole vectors of the block.
                    unrolled!(6, |y| unsafe { store::<S>(done[y], start.add(6 * y * points.plane)) });
                });
            }
        }
    }

    /// From points to the 4×4 squares of the tiles `block`.
    #[inline(always)]
    pub fn gather<S: Simd>(self, simd: S, points: Points, block: Range<usize>, all: Region) {
        let (zero, across, down) = (S::f32s::splat(simd, 0.0), self.channels, self.size[1] * self.channels);
        let matrix = const { transposed(OF_RESPONSE) };
        for (row, square) in self.squares(all, self.tiles(), block).enumerate() {
            for channel in (0..self.channels).step_by(S::f32s::LEN) {
                ahead::fetch();
                let counts = self.lanes(&square, (self.channels - channel).min(S::f32s::LEN));
                let mut halfway = [[zero; 4]; 6];
                unrolled!(6, |x| {
                    let (start, mut line) = (points.at(0, row, opaque(x * points.plane + channel)), [zero; 6]);
                    // SAFETY: as in `spread`.
                    unrolled!(6, |y| line[y] = unsafe { load(simd, start.add(6 * y * points.plane)) });
                    halfway[x] = applied(simd, matrix, line);
                });
                unrolled!(4, |y| if self.has(&square, 0, y) {
                    let (start, mut line) = (square.corner.wrapping_add(opaque(y * down + channel)), [zero; 6]);
                    unrolled!(6, |x| line[x] = halfway[x][y]);
                    let done = applied(simd, matrix, line);
                    // SAFETY: as in `spread`.
                    unrolled!(4, |x| unsafe { store_part(simd, done[x], start.wrapping_add(x * across), counts[x]) });
                });
            }
        }
    }
}
