//! 3×3 convolution by Winograd's minimal filtering, F(4×4, 3×3), with the matrices of Lavin and Gray (2016).
//!
//! Images, filters and responses are each taken to 6×6 points, at which the convolution of a 4×4 tile is one product:
//! 36 multiplications in place of 144. The rounding error is about ten times that of the direct sum.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::kernels::product::{Packed, Panels};
use crate::kernels::simd::{each_vector, load, load_part, prefetch, store, store_part, unrolled};
use crate::kernels::team::{each, threads};
use crate::kernels::threads::{each_range, share, with_scratch};
use crate::kernels::tile::{Strip, TILE_ROWS};
use crate::kernels::{Filters, Isa, Matrix, Region};

const POINTS: usize = 36;
/// The points of a block of tiles take about this many elements, and so stay in the second-level cache.
const BLOCK_ELEMENTS: usize = 1 << 16;

const OF_IMAGE: [[f32; 6]; 6] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
const OF_FILTER: [[f32; 3]; 6] = [
    [0.25, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
const OF_RESPONSE: [[f32; 4]; 6] = [
    [1.0, 0.0, 0.0, 0.0],
    [1.0, 1.0, 1.0, 1.0],
    [1.0, -1.0, 1.0, -1.0],
    [1.0, 2.0, 4.0, 8.0],
    [1.0, -2.0, 4.0, -8.0],
    [0.0, 0.0, 0.0, 1.0],
];

const fn transposed<const M: usize, const N: usize>(matrix: [[f32; N]; M]) -> [[f32; M]; N] {
    let (mut result, mut cell) = ([[0.0; M]; N], 0);
    while cell < M * N {
        result[cell % N][cell / N] = matrix[cell / N][cell % N];
        cell += 1;
    }
    result
}

/// `matrix · line`. The matrix is a constant, so its zeros and ones cost nothing.
#[inline(always)]
fn applied<S: Simd, const M: usize, const N: usize>(
    simd: S,
    matrix: [[f32; N]; M],
    line: [S::f32s; N],
) -> [S::f32s; M] {
    let mut result = [S::f32s::splat(simd, -0.0); M];
    unrolled!(M, |i| unrolled!(N, |j| if matrix[i][j] != 0.0 {
        result[i] = line[j].mul_add(matrix[i][j], result[i]);
    }));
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
            *done = applied($simd, const { $matrix }, line);
        }
        for $x in 0..$to {
            let mut line = [zero; $from];
            unrolled!($from, |$y| line[$y] = halfway[$y][$x]);
            let done = applied($simd, const { $matrix }, line);
            unrolled!($to, |$y| {
                let $value = done[$y];
                $write
            });
        }
    }};
}

/// Images or responses, and where the first tile's square starts in each.
#[derive(Clone, Copy)]
struct Sheet {
    size: [usize; 2],
    channels: usize,
    before: [isize; 2],
}

/// The points of a block of tiles, as a matrix of tiles by channels for each point.
#[derive(Clone, Copy)]
struct Points<'a> {
    memory: Region<'a>,
    pitch: usize,
    plane: usize,
}

impl Points<'_> {
    /// Distances are odd numbers of cache lines, so that no two planes compete for the same cache sets.
    fn with<T>(rows: usize, channels: usize, work: impl FnOnce(Points) -> T) -> T {
        let pitch = if channels.next_multiple_of(16).is_multiple_of(128) {
            channels.next_multiple_of(32) + 16
        } else {
            channels.next_multiple_of(16)
        };
        let plane = (rows * pitch).next_multiple_of(32) + 16;
        with_scratch(POINTS * plane, |memory| work(Points { memory: memory.into(), pitch, plane }))
    }

    #[inline(always)]
    fn at(self, point: usize, row: usize, channel: usize) -> *mut f32 {
        self.memory.start().wrapping_add(point * self.plane + row * self.pitch + channel)
    }
}

pub struct Winograd {
    isa: Isa,
    images: Sheet,
    responses: Sheet,
    /// The filters at each point.
    packed: Vec<Packed>,
}

impl Sheet {
    fn tiles(self) -> [usize; 2] {
        self.size.map(|length| length.div_ceil(4))
    }

    /// For a tile of a sheet with `tiles`: the address of its square's corner, which may lie outside, and the rows and
    /// columns of the square that lie inside.
    #[inline(always)]
    fn square(self, all: Region, tiles: [usize; 2], tile: usize) -> (*mut f32, [Range<usize>; 2]) {
        let (image, within) = (tile / (tiles[0] * tiles[1]), tile % (tiles[0] * tiles[1]));
        let corner =
            [4 * (within / tiles[1]) as isize - self.before[0], 4 * (within % tiles[1]) as isize - self.before[1]];
        let start = all.row(image, self.size[0] * self.size[1] * self.channels).start();
        let inside = [0, 1]
            .map(|axis| (-corner[axis]).max(0) as usize..(self.size[axis] as isize - corner[axis]).max(0) as usize);
        (start.wrapping_offset((corner[0] * self.size[1] as isize + corner[1]) * self.channels as isize), inside)
    }

    /// Takes the tiles `block` to points: 6×6 squares of images, or 4×4 squares of responses.
    #[inline(always)]
    fn spread<S: Simd>(
        self,
        simd: S,
        all: Region,
        tiles: [usize; 2],
        block: Range<usize>,
        is_image: bool,
        points: Points,
    ) {
        for (row, tile) in block.enumerate() {
            let (corner, [ys, xs]) = self.square(all, tiles, tile);
            // SAFETY: only cells inside the sheet are read, and the points have room for whole vectors of the block.
            each_vector!(simd, self.channels, |channel, lanes| unsafe {
                macro_rules! to_points {
                    ($matrix:expr, $side:literal) => {
                        transform!(simd, $matrix, $side => 6, |y, x| {
                            let address = corner.wrapping_add((y * self.size[1] + x) * self.channels + channel);
                            prefetch(address.wrapping_add(4 * self.size[1] * self.channels));
                            if ys.contains(&y) && xs.contains(&x) { load_part(simd, address, lanes) } else { S::f32s::splat(simd, 0.0) }
                        }, |value| store::<S>(value, points.at(6 * y + x, row, channel)))
                    };
                }
                if is_image { to_points!(OF_IMAGE, 6) } else { to_points!(OF_RESPONSE, 4) }
            });
        }
    }

    /// From points to the 4×4 squares of the tiles `block`.
    #[inline(always)]
    fn gather<S: Simd>(self, simd: S, points: Points, block: Range<usize>, all: Region) {
        for (row, tile) in block.enumerate() {
            let (corner, [ys, xs]) = self.square(all, self.tiles(), tile);
            // SAFETY: as in `spread`.
            each_vector!(simd, self.channels, |channel, lanes| unsafe {
                transform!(simd, transposed(OF_RESPONSE), 6 => 4, |y, x| load(simd, points.at(6 * y + x, row, channel)), |value| {
                    let address = corner.wrapping_add((y * self.size[1] + x) * self.channels + channel);
                    prefetch(address.wrapping_add(4 * self.size[1] * self.channels));
                    if y < ys.end && x < xs.end {
                        store_part(simd, value, address, lanes);
                    }
                });
            });
        }
    }
}

impl Winograd {
    /// `None` unless the filters are plain 3×3 ones with enough channels, over an image that tiles do not overhang much.
    pub fn new(isa: Isa, filters: &Filters) -> Option<Self> {
        let &[down, across] = &filters.window.0[..] else { return None };
        let is_plain = filters.groups == 1
            && [down, across].iter().all(|slide| (slide.size, slide.stride, slide.dilation) == (3, 1, 1));
        let is_filled =
            5 * down.output * across.output >= 3 * down.output.next_multiple_of(4) * across.output.next_multiple_of(4);
        // Taking the filters to points costs as much as several tiles do, so large filters need large images.
        let tiles = down.output.div_ceil(4) * across.output.div_ceil(4);
        let has_channels =
            filters.channels.min(filters.count) >= 8 && filters.channels * filters.count <= tiles.min(16) << 14;
        (is_plain && is_filled && has_channels).then(|| Self {
            isa,
            images: Sheet {
                size: [down.input, across.input],
                channels: filters.channels,
                before: [down.before, across.before],
            },
            responses: Sheet { size: [down.output, across.output], channels: filters.count, before: [0, 0] },
            packed: Vec::new(),
        })
    }

    fn tile_count(&self, images: usize) -> usize {
        images * self.responses.tiles().iter().product::<usize>()
    }

    /// Calls `work` with each block of `tiles`, and room for its points on both sides.
    fn each_block(tiles: Range<usize>, channels: [usize; 2], mut work: impl FnMut(Range<usize>, Points, Points)) {
        let rows = (BLOCK_ELEMENTS / (POINTS * (channels[0] + channels[1]))).next_multiple_of(TILE_ROWS).clamp(24, 64);
        Points::with(rows, channels[0], |first| {
            Points::with(rows, channels[1], |second| {
                tiles.clone().step_by(rows).for_each(|start| work(start..(start + rows).min(tiles.end), first, second))
            });
        });
    }

    /// The transpose is the same convolution from responses to images, with each filter turned around.
    pub fn convolve(&mut self, count: usize, source: Region, weights: Region, target: Region, is_transpose: bool) {
        let (from, to) = match is_transpose {
            false => (self.images, self.responses),
            true => (
                Sheet { before: self.images.before.map(|before| 2 - before), ..self.responses },
                Sheet { before: [0, 0], ..self.images },
            ),
        };
        self.pack(weights.read(), [from.channels, to.channels], is_transpose);
        let tiles = count * to.tiles()[0] * to.tiles()[1];
        let parts = (4 * threads()).min(tiles.div_ceil(64).next_power_of_two()).max(threads());
        each(parts, |part| {
            Self::each_block(
                share(tiles, TILE_ROWS, parts, part),
                [from.channels, to.channels],
                |block, taken, given| {
                    dispatch!(self.isa.0, simd => from.spread(simd, source, to.tiles(), block.clone(), true, taken));
                    for (point, packed) in self.packed.iter().enumerate() {
                        for panel in 0..packed.panels.count {
                            let columns = packed.panels.columns(panel);
                            let (left, out) = (
                                (taken.at(point, 0, 0), taken.pitch, 1),
                                (given.at(point, 0, columns.start), given.pitch),
                            );
                            let strip = Strip::plain(
                                [block.len(), from.channels, columns.len()],
                                left,
                                (packed.panel(panel), packed.panels.step(panel)),
                                out,
                                false,
                            );
                            // SAFETY: the points have room for the block, and the panel was packed for these channels.
                            unsafe { strip.run(self.isa) };
                        }
                    }
                    dispatch!(self.isa.0, simd => to.gather(simd, given, block, target));
                },
            );
        });
    }

    fn pack(&mut self, weights: &[f32], [inputs, outputs]: [usize; 2], is_transpose: bool) {
        #[inline(always)]
        fn to_points<S: Simd>(
            simd: S,
            weight: impl Fn(usize, usize) -> f32,
            input: usize,
            outputs: usize,
            points: Points,
        ) {
            // SAFETY: the points have a row of whole vectors for each input.
            each_vector!(simd, outputs, |first, lanes| unsafe {
                transform!(simd, OF_FILTER, 3 => 6, |y, x| S::f32s::from_fn(simd, |lane| weight(first + lane.min(lanes - 1), 3 * y + x)), |value| {
                    store::<S>(value, points.at(6 * y + x, input, first))
                });
            });
        }
        let isa = self.isa;
        self.packed.resize_with(POINTS, Packed::default);
        Points::with(inputs, outputs, |points| {
            each_range(inputs, POINTS * outputs, |range| {
                for input in range {
                    let weight = |output: usize, tap: usize| {
                        weights[if is_transpose {
                            (input * outputs + output) * 9 + 8 - tap
                        } else {
                            (output * inputs + input) * 9 + tap
                        }]
                    };
                    dispatch!(isa.0, simd => to_points(simd, weight, input, outputs, points));
                }
            });
            for (point, packed) in self.packed.iter_mut().enumerate() {
                let plane = Matrix::new(points.memory.row(point, points.plane), points.pitch);
                packed.fill(inputs, Panels::new(isa, outputs, 1), |columns, into, step| {
                    plane.block(0..inputs, columns).pack(isa, into, step)
                });
            }
        });
    }

    /// How many partial sums the filters' gradient is split into.
    pub fn partials(&self, images: usize) -> usize {
        1 << (self.tile_count(images) / 128).clamp(2, 16).ilog2()
    }

    /// Writes the filters' gradient over one of several parts of the tiles to `sum`, as `[taps, channels, filters]`.
    pub fn correlate(
        &self,
        count: usize,
        images: Region,
        responses: Region,
        (part, parts): (usize, usize),
        sum: Region,
    ) {
        #[inline(always)]
        fn to_taps<S: Simd>(simd: S, points: Points, [channels, filters]: [usize; 2], sum: Region) {
            assert_eq!(sum.len(), 9 * channels * filters);
            for channel in 0..channels {
                // SAFETY: the points have a row of whole vectors for each channel, and `sum` was checked.
                each_vector!(simd, filters, |first, lanes| unsafe {
                    transform!(simd, transposed(OF_FILTER), 6 => 3, |y, x| load(simd, points.at(6 * y + x, channel, first)), |value| {
                        store_part(simd, value, sum.start().add(((3 * y + x) * channels + channel) * filters + first), lanes)
                    });
                });
            }
        }
        let (sizes, tiles) = ([self.images.channels, self.responses.channels], self.responses.tiles());
        let (panels, own) = (Panels::new(self.isa, sizes[1], 1), share(self.tile_count(count), 1, parts, part));
        if own.is_empty() {
            return sum.write().fill(0.0);
        }
        Points::with(sizes[0], sizes[1], |totals| {
            Self::each_block(own.clone(), sizes, |block, of_images, of_responses| {
                dispatch!(self.isa.0, simd => self.images.spread(simd, images, tiles, block.clone(), true, of_images));
                dispatch!(self.isa.0, simd => self.responses.spread(simd, responses, tiles, block.clone(), false, of_responses));
                for (point, columns) in
                    (0..POINTS).flat_map(|point| (0..panels.count).map(move |panel| (point, panels.columns(panel))))
                {
                    let (left, out) = (
                        (of_images.at(point, 0, 0), 1, of_images.pitch),
                        (totals.at(point, 0, columns.start), totals.pitch),
                    );
                    let right = (of_responses.at(point, 0, columns.start).cast_const(), of_responses.pitch);
                    // SAFETY: all three are points with room for these sizes.
                    unsafe {
                        Strip::plain([sizes[0], block.len(), columns.len()], left, right, out, block.start > own.start)
                            .run(self.isa)
                    };
                }
            });
            dispatch!(self.isa.0, simd => to_taps(simd, totals, sizes, sum));
        });
    }
}
