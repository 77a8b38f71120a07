//! Convolution in which each channel has a filter of its own, and no sum runs over channels: a vector of them at a time.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::kernels::simd::{each_vector, load_part, opaque, store_part, unrolled};
use crate::kernels::{Isa, Region, ahead};

const CELLS: usize = 8;

/// A batch of frames with its responses, and weights that are `[taps, channels]`.
pub struct Depthwise<'a> {
    pub channels: usize,
    /// Where in the frames each response's window starts, and each tap within it.
    pub windows: &'a [usize],
    pub taps: &'a [usize],
    pub frames: Region<'a>,
    pub weights: Region<'a>,
    pub responses: Region<'a>,
}

/// What is computed. Responses are written; frames and weights are added to.
#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Frames,
    Weights,
    Responses,
}

impl Depthwise<'_> {
    pub fn compute(&self, isa: Isa, target: Target) {
        let reach = self
            .windows
            .iter()
            .max()
            .zip(self.taps.iter().max())
            .map_or(0, |(window, tap)| window + tap + self.channels);
        assert!(
            reach <= self.frames.len()
                && self.weights.len() == self.taps.len() * self.channels
                && self.responses.len() == self.windows.len() * self.channels
        );
        dispatch!(isa.0, simd => match target {
            Target::Frames => self.walk(simd, Target::Frames),
            Target::Weights => self.walk(simd, Target::Weights),
            Target::Responses => self.walk(simd, Target::Responses),
        });
    }

    #[inline(always)]
    fn walk<S: Simd>(&self, simd: S, target: Target) {
        let (blocks, rest) = self.windows.as_chunks::<CELLS>();
        for (block, windows) in blocks.iter().enumerate() {
            self.cells(simd, target, block * CELLS, windows);
        }
        for (cell, window) in rest.iter().enumerate() {
            self.cells(simd, target, blocks.len() * CELLS + cell, &[*window]);
        }
    }

    /// Several cells at once, from `first` on. They share each weight, and none waits for another.
    #[inline(always)]
    fn cells<S: Simd, const N: usize>(&self, simd: S, target: Target, first: usize, windows: &[usize; N]) {
        let (channels, zero, mut frames) = (self.channels, S::f32s::splat(simd, 0.0), [self.frames.start(); N]);
        unrolled!(N, |i| frames[i] = frames[i].wrapping_add(opaque(windows[i])));
        // SAFETY: `compute` checked the furthest element of each region.
        each_vector!(simd, channels, |channel, lanes| unsafe {
            let (places, mut responses) = (self.responses.start().add(first * channels + channel), [zero; N]);
            if target != Target::Responses {
                unrolled!(N, |i| responses[i] = load_part(simd, places.add(i * channels), lanes));
            }
            for (tap, &offset) in self.taps.iter().enumerate() {
                let (offset, in_weights) =
                    (opaque(offset + channel), self.weights.start().add(tap * channels + channel));
                let (weight, mut sum) = (load_part(simd, in_weights, lanes), zero);
                unrolled!(N, |i| {
                    let value = load_part(simd, frames[i].add(offset), lanes);
                    match target {
                        Target::Frames => {
                            store_part(simd, responses[i].mul_add(weight, value), frames[i].add(offset), lanes)
                        }
                        Target::Weights => sum = responses[i].mul_add(value, sum),
                        Target::Responses => responses[i] = value.mul_add(weight, responses[i]),
                    }
                });
                if target == Target::Weights {
                    store_part(simd, weight + sum, in_weights, lanes);
                }
            }
            if target == Target::Responses {
                unrolled!(N, |i| store_part(simd, responses[i], places.add(i * channels), lanes));
            }
            ahead::fetch();
        });
    }
}
