//! 3×3 convolution by Winograd's minimal filtering, F(4×4, 3×3).
//!
//! Images, filters and responses are each taken to 6×6 points, at which the convolution of a 4×4 tile is one product:
//! 36 multiplications in place of 144. The rounding error is about ten times that of the direct sum.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::transforms::{OF_FILTER, OF_IMAGE, OF_RESPONSE, POINTS, Points, Sheet, transform, transposed};
use super::weights::Taps;
use crate::kernels::panels::{Packed, Panels};
use crate::kernels::simd::{each_vector, load, load_part, store, store_part, unrolled};
use crate::kernels::team::{each, threads};
use crate::kernels::threads::share;
use crate::kernels::tile::{Strip, TILE_ROWS};
use crate::kernels::{Filters, Isa, Matrix, Region, ahead};

/// The points of a block of tiles take about this many elements, and so stay in the second-level cache.
const BLOCK_ELEMENTS: usize = 1 << 16;

pub struct Winograd {
    isa: Isa,
    images: Sheet,
    responses: Sheet,
    /// The filters at each point, one below the other.
    packed: Packed,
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
            packed: Packed::default(),
        })
    }

    fn tile_count(&self, images: usize) -> usize {
        images * self.responses.tiles().iter().product::<usize>()
    }

    /// Calls `work` with each block of `tiles`, and room for its points on both sides.
    fn each_block(tiles: Range<usize>, channels: [usize; 2], mut work: impl FnMut(Range<usize>, Points, Points)) {
        let most = (BLOCK_ELEMENTS / (POINTS * (channels[0] + channels[1]))).clamp(32, 64);
        let rows = tiles.len().div_ceil(tiles.len().div_ceil(most).max(1)).next_multiple_of(TILE_ROWS).max(1);
        Points::with(rows, channels[0], |first| {
            Points::with(rows, channels[1], |second| {
                tiles.clone().step_by(rows).for_each(|start| work(start..(start + rows).min(tiles.end), first, second))
            });
        });
    }

    /// The transpose is the same convolution from responses to images, with each filter turned around.
    pub fn convolve(&self, count: usize, source: Region, target: Region, is_transpose: bool) {
        let (from, to) = match is_transpose {
            false => (self.images, self.responses),
            true => (
                Sheet { before: self.images.before.map(|before| 2 - before), ..self.responses },
                Sheet { before: [0, 0], ..self.images },
            ),
        };
        let (packed, channels) = (&self.packed, [from.channels, to.channels]);
        assert_eq!([packed.depth, packed.panels.width], [POINTS * from.channels, to.channels]);
        let tiles = count * to.tiles()[0] * to.tiles()[1];
        // With few tiles and many filters, it is those that threads split, so that each reads only its own.
        let by_filters = 4 * tiles <= to.channels && packed.panels.count >= 2 * threads();
        let parts = if threads() > 1 && !by_filters {
            tiles.div_ceil(64).next_power_of_two().clamp(threads(), 4 * threads())
        } else {
            1
        };
        each(parts, |part| {
            Self::each_block(share(tiles, TILE_ROWS, parts, part), channels, |block, taken, given| {
                if ahead::is_idle() {
                    let next = block.end..block.end + block.len();
                    ahead::expect([
                        Sheet::span(target, count, to.tiles(), block.clone()),
                        Sheet::span(source, count, to.tiles(), next),
                    ]);
                }
                dispatch!(self.isa.0, simd => from.spread(simd, OF_IMAGE, (source, to.tiles()), block.clone(), taken));
                each(packed.panels.count, |panel| {
                    let (columns, (filters, step)) = (packed.panels.columns(panel), packed.panel(panel));
                    for point in 0..POINTS {
                        let left = (taken.at(point, 0, 0), taken.pitch, 1);
                        let right = (filters.wrapping_add(point * from.channels * step), step);
                        let out = (given.at(point, 0, columns.start), given.pitch);
                        let strip = Strip::plain([block.len(), from.channels, columns.len()], left, right, out, false);
                        // SAFETY: the points have room for the block, and the panel was packed for these channels.
                        unsafe { strip.run(self.isa) };
                    }
                });
                dispatch!(self.isa.0, simd => to.gather(simd, given, block, target));
            });
        });
    }

    pub fn pack(&mut self, taps: Taps, is_transpose: bool) {
        #[inline(always)]
        fn to_points<S: Simd>(simd: S, taps: [Matrix; 9], into: &mut [f32], step: usize) {
            let (inputs, outputs) = (taps[0].rows, taps[0].columns);
            assert!(into.len() == POINTS * inputs * step && step >= outputs.next_multiple_of(S::f32s::LEN));
            let into = into.as_mut_ptr();
            for input in 0..inputs {
                let lines = taps.map(|tap| tap.row(input).start());
                // SAFETY: each line has the outputs, and the target was checked.
                each_vector!(simd, outputs, |first, lanes| unsafe {
                    transform!(simd, OF_FILTER, 3 => 6, |y, x| load_part(simd, lines[3 * y + x].add(first), lanes), |value| {
                        store::<S>(value, into.add(((6 * y + x) * inputs + input) * step + first))
                    });
                });
            }
        }
        let (isa, inputs, outputs) = (self.isa, taps.of(0).rows, taps.of(0).columns);
        self.packed.fill(POINTS * inputs, Panels::for_filters(isa, outputs), |columns, into, step| {
            let tap = |tap: usize| taps.of(if is_transpose { 8 - tap } else { tap }).block(0..inputs, columns.clone());
            dispatch!(isa.0, simd => to_points(simd, std::array::from_fn(tap), into, step));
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
        [images, responses]: [Region; 2],
        (part, parts): (usize, usize),
        sum: Region,
        accumulate: bool,
    ) {
        #[inline(always)]
        fn to_taps<S: Simd>(simd: S, points: Points, [channels, filters]: [usize; 2], sum: Region) {
            assert_eq!(sum.len(), 9 * channels * filters);
            for channel in 0..channels {
                // SAFETY: the points have a row of whole vectors for each channel, and `sum` was checked.
                each_vector!(simd, filters, |first, lanes| unsafe {
                    transform!(simd, transposed(OF_FILTER), 6 => 3, |y, x| load(simd, points.at(6 * y + x, channel, first)), |value| {
                        let address = sum.start().add(((3 * y + x) * channels + channel) * filters + first);
                        store_part(simd, value + load_part(simd, address, lanes), address, lanes)
                    });
                });
            }
        }
        let (sizes, tiles) = ([self.images.channels, self.responses.channels], self.responses.tiles());
        let (panels, own) = (Panels::new(self.isa, sizes[1], 1), share(self.tile_count(count), 1, parts, part));
        if !accumulate {
            sum.write().fill(0.0);
        }
        if own.is_empty() {
            return;
        }
        Points::with(sizes[0], sizes[1], |totals| {
            Self::each_block(own.clone(), sizes, |block, of_images, of_responses| {
                if ahead::is_idle() {
                    let next = block.end..block.end + block.len();
                    ahead::expect([images, responses].map(|all| Sheet::span(all, count, tiles, next.clone())));
                }
                dispatch!(self.isa.0, simd => self.images.spread(simd, OF_IMAGE, (images, tiles), block.clone(), of_images));
                dispatch!(self.isa.0, simd => self.responses.spread(simd, OF_RESPONSE, (responses, tiles), block.clone(), of_responses));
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
