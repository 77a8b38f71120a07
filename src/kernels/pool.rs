//! Pooling, channels last: a vector of channels at a time.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{each_vector, load_part, store_part};
use super::threads::each_range;
use super::{Isa, Region, Window, math};

pub struct Pooler {
    isa: Isa,
    channels: usize,
    image_length: usize,
    /// For each output cell, its real taps: the tap's number, and the offset of its input cell.
    windows: Vec<Vec<(f32, usize)>>,
    /// Whether no input cell lies in two windows, and whether each then lies in one.
    is_disjoint: bool,
    is_partition: bool,
}

/// The memory of one sample, and the output cells to work on.
struct Sample {
    cells: Range<usize>,
    image: *mut f32,
    pooled: *mut f32,
    winners: Option<*mut f32>,
}

impl Pooler {
    pub fn new(isa: Isa, window: &Window, channels: usize) -> Self {
        let cells: Vec<u32> = window.cells().collect();
        let real = |taps: &[u32]| {
            (0..)
                .zip(taps)
                .filter(|&(_, &cell)| cell != u32::MAX)
                .map(|(tap, &cell)| (tap as f32, cell as usize * channels))
                .collect()
        };
        let mut uses = vec![0u8; window.input_cells()];
        for &cell in cells.iter().filter(|&&cell| cell != u32::MAX) {
            uses[cell as usize] = uses[cell as usize].saturating_add(1);
        }
        Self {
            isa,
            is_disjoint: uses.iter().all(|&uses| uses <= 1),
            is_partition: uses.iter().all(|&uses| uses == 1),
            channels,
            image_length: window.input_cells() * channels,
            windows: cells.chunks(window.taps()).map(real).collect(),
        }
    }

    /// If the cells of `work` write to places of their own, it `splits` a lone image between the threads.
    fn each_sample(
        &self,
        [images, pooled]: [Region; 2],
        winners: Option<Region>,
        splits: bool,
        work: impl Fn(Sample) + Sync,
    ) {
        let (cells, pooled_length) = (self.windows.len(), self.windows.len() * self.channels);
        each_range(images.len() / self.image_length, self.image_length, |samples| {
            for sample in samples {
                let start = |region: Region| region.row(sample, pooled_length).start();
                each_range(if splits { cells } else { 1 }, self.image_length / cells, |own| {
                    work(Sample {
                        cells: if splits { own } else { 0..cells },
                        image: images.row(sample, self.image_length).start(),
                        pooled: start(pooled),
                        winners: winners.map(start),
                    });
                });
            }
        });
    }

    /// Each window's largest value, and if wanted the number of the first tap that has it.
    pub fn largest(&self, images: Region, pooled: Region, winners: Option<Region>) {
        self.each_sample(
            [images, pooled],
            winners,
            true,
            // SAFETY: `each_sample` checked the sample's bounds, and the offsets lie within an image.
            |sample| dispatch!(self.isa.0, simd => unsafe { self.find_largest(simd, sample) }),
        );
    }

    /// Sums each window: all its cells, or only its winner.
    pub fn collect(&self, images: Region, winners: Option<Region>, pooled: Region) {
        self.each_sample(
            [images, pooled],
            winners,
            true,
            // SAFETY: as in `largest`.
            |sample| dispatch!(self.isa.0, simd => unsafe { self.transfer::<_, false>(simd, sample) }),
        );
    }

    /// The adjoint of `collect`.
    pub fn distribute(&self, pooled: Region, winners: Option<Region>, images: Region) {
        // SAFETY: as in `largest`.
        self.each_sample([images, pooled], winners, self.is_partition, |sample| unsafe {
            if !self.is_partition {
                sample.image.write_bytes(0, self.image_length);
            }
            dispatch!(self.isa.0, simd => self.transfer::<_, true>(simd, sample));
        });
    }

    #[inline(always)]
    unsafe fn find_largest<S: Simd>(&self, simd: S, sample: Sample) {
        for (cell, taps) in sample.cells.clone().zip(&self.windows[sample.cells.clone()]) {
            // SAFETY: as in `largest`.
            each_vector!(simd, self.channels, |channel, lanes| unsafe {
                let (mut best, mut winner) = (S::f32s::splat(simd, f32::NEG_INFINITY), S::f32s::splat(simd, 0.0));
                // Backwards, so that the first of equal values wins.
                for &(tap, offset) in taps.iter().rev() {
                    let value = load_part(simd, sample.image.add(offset + channel), lanes);
                    winner = value.simd_lt(best).select(winner, S::f32s::splat(simd, tap));
                    best = best.is_nan().select(best, math::max::<S>(value, best));
                }
                store_part(simd, best, sample.pooled.add(cell * self.channels + channel), lanes);
                if let Some(winners) = sample.winners {
                    store_part(simd, winner, winners.add(cell * self.channels + channel), lanes);
                }
            });
        }
    }

    #[inline(always)]
    unsafe fn transfer<S: Simd, const TO_IMAGE: bool>(&self, simd: S, sample: Sample) {
        let zero = S::f32s::splat(simd, 0.0);
        for (cell, taps) in sample.cells.clone().zip(&self.windows[sample.cells.clone()]) {
            // SAFETY: as in `largest`.
            each_vector!(simd, self.channels, |channel, lanes| unsafe {
                let place = cell * self.channels + channel;
                let winner = match sample.winners {
                    Some(winners) => load_part(simd, winners.add(place), lanes),
                    None => zero,
                };
                let mut pooled = if TO_IMAGE { load_part(simd, sample.pooled.add(place), lanes) } else { zero };
                for &(tap, offset) in taps {
                    let (address, counts) = (
                        sample.image.add(offset + channel),
                        winner.simd_eq(if sample.winners.is_some() { tap } else { 0.0 }),
                    );
                    let value = if TO_IMAGE && self.is_disjoint { zero } else { load_part(simd, address, lanes) };
                    if TO_IMAGE {
                        store_part(simd, value + counts.select(pooled, zero), address, lanes);
                    } else {
                        pooled += counts.select(value, zero);
                    }
                }
                if !TO_IMAGE {
                    store_part(simd, pooled, sample.pooled.add(place), lanes);
                }
            });
        }
    }
}
