//! Convolution in which each channel has a filter of its own, and no sum runs over channels: a vector of them at a time.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use crate::kernels::simd::{each_vector, load_part, store_part};
use crate::kernels::{Isa, Region};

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
        let (channels, frames, weights, responses) =
            (self.channels, self.frames.start(), self.weights.start(), self.responses.start());
        for (cell, &window) in self.windows.iter().enumerate() {
            // SAFETY: `compute` checked the furthest element of each region.
            each_vector!(simd, channels, |channel, lanes| unsafe {
                let place = responses.add(cell * channels + channel);
                let mut response =
                    if target == Target::Responses { S::f32s::splat(simd, 0.0) } else { load_part(simd, place, lanes) };
                for (tap, &offset) in self.taps.iter().enumerate() {
                    let (in_frame, in_weights) =
                        (frames.add(window + offset + channel), weights.add(tap * channels + channel));
                    let (value, weight) = (load_part(simd, in_frame, lanes), load_part(simd, in_weights, lanes));
                    match target {
                        Target::Frames => store_part(simd, response.mul_add(weight, value), in_frame, lanes),
                        Target::Weights => store_part(simd, response.mul_add(value, weight), in_weights, lanes),
                        Target::Responses => response = value.mul_add(weight, response),
                    }
                }
                if target == Target::Responses {
                    store_part(simd, response, place, lanes);
                }
            });
        }
    }
}
