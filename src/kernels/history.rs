//! The keys and values that attention has seen of a sequence, and the attention of single queries to them.
//!
//! They lie in pages, so that a new step moves no old one, and sequences that branch share what they have in common. A
//! page has first a line for each element of a key, with the steps side by side, so that scores need no sum across
//! lanes; then the values, head by head.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{each_vector, load, load_part, store, store_part, unrolled};
use super::threads::{each_range, with_scratch};
use super::{Isa, Region, math};
use crate::diag::locked;

const PAGE_STEPS: usize = 16;
/// Sums run in this many chains, to hide the latency of each addition.
const CHAINS: usize = 4;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; PAGE_STEPS]);

/// A clone shares its pages. Whichever goes on first copies the last of them.
#[derive(Clone, Default)]
pub struct History {
    pages: Vec<Arc<[Line]>>,
    steps: usize,
}

impl History {
    pub fn steps(&self) -> usize {
        self.steps
    }

    fn push(&mut self, heads: usize, key: Region, value: Region) {
        let (width, step) = (key.len(), self.steps % PAGE_STEPS);
        if step == 0 {
            self.pages.push(std::iter::repeat_n(Line([0.0; PAGE_STEPS]), 2 * width).collect());
        }
        let (keys, values) = Arc::make_mut(&mut self.pages[self.steps / PAGE_STEPS]).split_at_mut(width);
        keys.iter_mut().zip(key.read()).for_each(|(line, &element)| line.0[step] = element);
        // SAFETY: a line is its numbers and nothing else.
        let values = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len() * PAGE_STEPS) };
        let depth = width / heads;
        for (own, part) in values.chunks_exact_mut(PAGE_STEPS * depth).zip(value.read().chunks_exact(depth)) {
            own[step * depth..][..depth].copy_from_slice(part);
        }
        self.steps += 1;
    }
}

/// Appends each row of `keys` and `values` to the history whose number `lanes` has for it.
pub fn keep<'a>(heads: usize, histories: impl Iterator<Item = &'a mut History>, [lanes, keys, values]: [Region; 3]) {
    let (width, mut all_steps) = (keys.len() / lanes.len().max(1), lanes.len());
    let histories: Vec<_> = histories.inspect(|history| all_steps += history.steps).map(Mutex::new).collect();
    // Split as `recall` is, so that each page stays with one core.
    each_range(histories.len(), 2 * all_steps * width / histories.len().max(1), |own| {
        for (row, lane) in lanes.read().iter().map(|&lane| lane as usize).enumerate() {
            if own.contains(&lane) {
                locked(&histories[lane]).push(heads, keys.row(row, width), values.row(row, width));
            }
        }
    });
}

/// Each row of `queries` attends to as many of the first steps of a history as `seen` gives for it.
pub fn recall(isa: Isa, heads: usize, seen: &[(&History, usize)], queries: Region, out: Region) {
    let (width, all_steps) = (queries.len() / seen.len(), seen.iter().map(|&(_, steps)| steps).sum::<usize>());
    each_range(seen.len() * heads, 2 * all_steps * width / (seen.len() * heads), |own| {
        for (row, &(history, steps)) in seen.iter().enumerate().take(own.end.div_ceil(heads)).skip(own.start / heads) {
            let query = Query {
                pages: &history.pages[..steps.div_ceil(PAGE_STEPS)],
                steps,
                heads: own.start.saturating_sub(row * heads)..(own.end - row * heads).min(heads),
                depth: width / heads,
                elements: queries.row(row, width).read(),
            };
            assert!(query.pages.iter().all(|page| page.len() == 2 * width));
            with_scratch(query.heads.len() * query.pitch(), |weights| {
                // SAFETY: the pages have just been checked, and the weights have the room.
                dispatch!(isa.0, simd => unsafe { query.attend(simd, weights, out.row(row, width)) });
            });
        }
    });
}

/// Some heads of one query. They go through each page together, so that memory is read in long stretches.
struct Query<'a> {
    pages: &'a [Arc<[Line]>],
    steps: usize,
    heads: Range<usize>,
    depth: usize,
    elements: &'a [f32],
}

impl Query<'_> {
    /// The room for one head's weights.
    fn pitch(&self) -> usize {
        self.pages.len() * PAGE_STEPS
    }

    #[inline(always)]
    fn line(&self, page: usize, number: usize) -> *const f32 {
        self.pages[page].as_ptr().wrapping_add(number).cast()
    }

    /// # Safety
    /// Each page must have two lines for each element, and `weights` a pitch for each head.
    #[inline(always)]
    unsafe fn attend<S: Simd>(&self, simd: S, weights: &mut [f32], out: Region) {
        out.part(self.heads.start * self.depth..self.heads.end * self.depth).write().fill(0.0);
        let place = |page: usize, head: usize| (head - self.heads.start) * self.pitch() + page * PAGE_STEPS;
        for page in 0..self.pages.len() {
            for head in self.heads.clone() {
                // SAFETY: the caller's promise.
                unsafe { self.score(simd, page, head, weights.as_mut_ptr().add(place(page, head))) };
            }
        }
        for scores in weights.chunks_exact_mut(self.pitch().max(1)) {
            softmax(simd, scores, self.steps, (self.depth as f32).sqrt().recip());
        }
        for page in 0..self.pages.len() {
            let steps = (self.steps - page * PAGE_STEPS).min(PAGE_STEPS);
            for head in self.heads.clone() {
                let (weights, out) = (&weights[place(page, head)..][..steps], out.row(head, self.depth));
                // SAFETY: the caller's promise.
                unsafe { self.blend(simd, page, head, weights, out.start()) };
            }
        }
    }

    /// Writes a page's scores.
    #[inline(always)]
    unsafe fn score<S: Simd>(&self, simd: S, page: usize, head: usize, scores: *mut f32) {
        let keys = self.line(page, head * self.depth);
        let elements = &self.elements[head * self.depth..][..self.depth];
        for step in (0..PAGE_STEPS).step_by(S::f32s::LEN) {
            // SAFETY: as for `attend`; a line is whole vectors.
            unsafe { store::<S>(combine(simd, elements, keys.add(step), PAGE_STEPS, S::f32s::LEN), scores.add(step)) };
        }
    }

    /// Adds a page's values by their weights.
    #[inline(always)]
    unsafe fn blend<S: Simd>(&self, simd: S, page: usize, head: usize, weights: &[f32], out: *mut f32) {
        let values = self.line(page, self.elements.len() + head * self.depth);
        // SAFETY: as for `attend`; `out` is a head wide.
        each_vector!(simd, self.depth, |start, lanes| unsafe {
            let sum = combine(simd, weights, values.add(start), self.depth, lanes);
            store_part(simd, sum + load_part(simd, out.add(start), lanes), out.add(start), lanes);
        });
    }
}

/// The sum of vectors that are `pitch` apart, each times its factor.
///
/// # Safety
/// There must be `lanes` elements of a vector for each factor.
#[inline(always)]
unsafe fn combine<S: Simd>(simd: S, factors: &[f32], vectors: *const f32, pitch: usize, lanes: usize) -> S::f32s {
    let (mut sums, mut offset) = ([S::f32s::splat(simd, 0.0); CHAINS], 0);
    macro_rules! add {
        ($chain:expr, $factor:expr) => {{
            // SAFETY: the caller's promise.
            sums[$chain] = unsafe { load_part(simd, vectors.add(offset), lanes) }.mul_add($factor, sums[$chain]);
            offset += pitch;
        }};
    }
    let (rounds, rest) = factors.as_chunks::<CHAINS>();
    for round in rounds {
        unrolled!(CHAINS, |chain| add!(chain, round[chain]));
    }
    for &factor in rest {
        add!(0, factor);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3])
}

/// Of `scale` times the first `steps` scores, in place. The length is whole pages.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: &mut [f32], steps: usize, scale: f32) {
    scores[steps..].fill(f32::NEG_INFINITY);
    let (start, vectors) = (scores.as_mut_ptr(), (0..scores.len()).step_by(S::f32s::LEN));
    let (mut largest, mut total) = (S::f32s::splat(simd, f32::NEG_INFINITY), S::f32s::splat(simd, 0.0));
    // SAFETY: a page is whole vectors.
    unsafe {
        for at in vectors.clone() {
            largest = largest.max(load(simd, start.add(at)));
        }
        let largest = largest.as_slice().iter().copied().fold(f32::NEG_INFINITY, f32::max);
        for at in vectors.clone() {
            let power = math::exp(simd, (load(simd, start.add(at)) - largest) * scale);
            total += power;
            store::<S>(power, start.add(at));
        }
        let share = total.as_slice().iter().sum::<f32>().recip();
        for at in vectors {
            store::<S>(load(simd, start.add(at)) * share, start.add(at));
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;
    use crate::seed::Seed;

    /// Of one head, whose keys and values are `steps`.
    fn by_definition(query: &[f32], steps: &[[Vec<f32>; 2]], head: Range<usize>) -> Vec<f32> {
        let score = |key: &[f32]| head.clone().map(|at| key[at] * query[at]).sum::<f32>() / (head.len() as f32).sqrt();
        let powers: Vec<f32> = steps.iter().map(|[key, _]| score(key).exp()).collect();
        let blend = |at: usize| steps.iter().zip(&powers).map(|([_, value], power)| value[at] * power).sum::<f32>();
        head.clone().map(|at| blend(at) / powers.iter().sum::<f32>().max(f32::MIN_POSITIVE)).collect()
    }

    #[test]
    fn every_instruction_set_matches_the_definition_and_a_branch_leaves_its_trunk_alone() {
        let mut random = Seed(1).generator();
        for (heads, depth, length) in [(1, 1, 0), (3, 5, 7), (2, 16, 16), (4, 38, 41)] {
            let mut vector = || Vec::from_iter((0..heads * depth).map(|_| random.random_range(-1.0..1.0f32)));
            let (mut steps, mut history) =
                (Vec::from_iter((0..=length).map(|_| [vector(), vector()])), History::default());
            let push = |history: &mut History, [key, value]: &[Vec<f32>; 2]| {
                history.push(heads, Region::to_read(key), Region::to_read(value))
            };
            let last = steps.pop().unwrap();
            steps.iter().for_each(|step| push(&mut history, step));
            let mut branch = history.clone();
            push(&mut history, &last);
            push(&mut branch, &[vector(), vector()]);
            steps.push(last);
            let (query, seen) = (vector(), [(&history, length + 1), (&branch, length)]);
            for isa in Isa::available() {
                let mut out = vec![9.0; 2 * query.len()];
                recall(isa, heads, &seen, Region::to_read(&query.repeat(2)), (&mut out[..]).into());
                for (at, got) in out.chunks(depth).enumerate() {
                    let (visible, first) = (seen[at / heads].1, at % heads * depth);
                    let wanted = by_definition(&query, &steps[..visible], first..first + depth);
                    assert!(got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 1e-5), "{}", isa.name());
                }
            }
        }
    }
}
