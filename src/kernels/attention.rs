//! Attention, one head of one sequence at a time, in cache. The weights are never stored: the backward pass works them
//! out again for a block of queries at a time.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::product::multiply_here;
use super::simd::{each_vector, first_lanes, load_part, store_part};
use super::team::each;
use super::threads::with_scratch;
use super::{Isa, Matrix, Region, math};

const QUERY_BLOCK: usize = 64;

/// The rows of the queries, or of the keys: those of sequence `i` are `rows[starts[i]..starts[i + 1]]`.
#[derive(Default)]
pub struct Side {
    pub rows: Vec<u32>,
    pub starts: Vec<u32>,
}

impl Side {
    fn of(&self, sequence: usize) -> &[u32] {
        &self.rows[self.starts[sequence] as usize..self.starts[sequence + 1] as usize]
    }
}

pub struct Attender {
    pub isa: Isa,
    pub heads: usize,
    pub width: usize,
    pub causal: bool,
    pub queries: Side,
    pub keys: Side,
}

/// One head's operands and results as matrices in scratch memory, and room for two blocks of weights.
struct Head<'a, const OPERANDS: usize, const RESULTS: usize> {
    operands: [Matrix<'a>; OPERANDS],
    results: [Matrix<'a>; RESULTS],
    blocks: [Matrix<'a>; 2],
}

impl Attender {
    /// From queries, keys and values.
    pub fn forward(&self, operands: [Region; 3], out: Region) {
        self.each_head(operands, [out], |head, rows, weights| {
            let [out] = head.results;
            multiply_here(
                self.isa,
                weights,
                first_rows(head.operands[2], weights.columns),
                out.block(rows, 0..out.columns),
                false,
            );
        });
    }

    /// From queries, keys, values and the upstream gradient to the gradients of the first three.
    pub fn backward(&self, operands: [Region; 4], gradients: [Region; 3]) {
        self.each_head(operands, gradients, |head, rows, weights| {
            let own = |matrix| Matrix::block(matrix, rows.clone(), 0..self.depth());
            let seen = |matrix| first_rows(matrix, weights.columns);
            let ([queries, keys, values, upstream], [of_queries, of_keys, of_values]) = (head.operands, head.results);
            let of_scores = head.blocks[1].block(0..weights.rows, 0..weights.columns);
            multiply_here(self.isa, own(upstream), seen(values).transposed(), of_scores, false);
            dispatch!(self.isa.0, simd => for row in 0..weights.rows {
                softmax_gradient(simd, weights.row(row), of_scores.row(row), self.scale());
            });
            multiply_here(self.isa, of_scores, seen(keys), own(of_queries), false);
            multiply_here(self.isa, of_scores.transposed(), own(queries), seen(of_keys), true);
            multiply_here(self.isa, weights.transposed(), own(upstream), seen(of_values), true);
        });
    }

    fn depth(&self) -> usize {
        self.width / self.heads
    }

    fn scale(&self) -> f32 {
        (self.depth() as f32).sqrt().recip()
    }

    /// Calls `work` with each block of queries and its weights. Operands and results 1 and 2 go with the keys.
    fn each_head<const OPERANDS: usize, const RESULTS: usize>(
        &self,
        operands: [Region; OPERANDS],
        results: [Region; RESULTS],
        work: impl Fn(&Head<OPERANDS, RESULTS>, Range<usize>, Matrix) + Sync,
    ) {
        let depth = self.depth();
        each((self.queries.starts.len() - 1) * self.heads, |task| {
            let (sequence, head) = (task / self.heads, task % self.heads);
            let rows =
                |index: usize| if matches!(index, 1 | 2) { self.keys.of(sequence) } else { self.queries.of(sequence) };
            let (queries, keys) = (rows(0).len(), rows(1).len());
            let (room, pitch) = ((queries.max(keys) * depth).next_multiple_of(16), keys.next_multiple_of(32) + 16);
            with_scratch((OPERANDS + RESULTS) * room + 2 * QUERY_BLOCK * pitch, |scratch| {
                let (matrices, blocks) = scratch.split_at_mut((OPERANDS + RESULTS) * room);
                matrices[OPERANDS * room..].fill(0.0);
                let (matrices, blocks) = (Region::from(matrices), Region::from(blocks));
                let matrix = |slot: usize, index: usize| {
                    Matrix::new(matrices.row(slot, room).part(0..rows(index).len() * depth), depth)
                };
                let own = Head {
                    operands: std::array::from_fn(|index| matrix(index, index)),
                    results: std::array::from_fn(|index| matrix(OPERANDS + index, index)),
                    blocks: std::array::from_fn(|index| Matrix::new(blocks.row(index, QUERY_BLOCK * pitch), pitch)),
                };
                let copy = |index: usize, all: Region, matrix: Matrix, back: bool| {
                    dispatch!(self.isa.0, simd => for (step, &row) in rows(index).iter().enumerate() {
                        let (outer, inner) = (all.row(row as usize * self.heads + head, depth), matrix.row(step));
                        if back { copy_line(simd, inner, outer) } else { copy_line(simd, outer, inner) }
                    });
                };
                (0..OPERANDS).for_each(|index| copy(index, operands[index], own.operands[index], false));
                for first in (0..queries).step_by(QUERY_BLOCK).filter(|_| keys > 0) {
                    let block = first..(first + QUERY_BLOCK).min(queries);
                    work(&own, block.clone(), self.weights(&own, block));
                }
                (0..RESULTS).for_each(|index| copy(index, results[index], own.results[index], true));
            });
        });
    }

    fn weights<'a, const OPERANDS: usize, const RESULTS: usize>(
        &self,
        head: &Head<'a, OPERANDS, RESULTS>,
        rows: Range<usize>,
    ) -> Matrix<'a> {
        let (queries, keys) = (head.operands[0], head.operands[1]);
        let visible = |query: usize| if self.causal { keys.rows.min(query + 1) } else { keys.rows };
        let weights = head.blocks[0].block(0..rows.len(), 0..visible(rows.end - 1));
        multiply_here(
            self.isa,
            queries.block(rows.clone(), 0..queries.columns),
            first_rows(keys, weights.columns).transposed(),
            weights,
            false,
        );
        dispatch!(self.isa.0, simd => for (row, query) in rows.enumerate() {
            softmax(simd, weights.row(row).part(0..visible(query)), self.scale());
            if self.causal {
                weights.row(row).write()[visible(query)..].fill(0.0);
            }
        });
        weights
    }
}

fn first_rows(matrix: Matrix, count: usize) -> Matrix {
    matrix.block(0..count, 0..matrix.columns)
}

#[inline(always)]
fn copy_line<S: Simd>(simd: S, from: Region, to: Region) {
    assert_eq!(from.len(), to.len());
    // SAFETY: both have the length that is walked.
    each_vector!(simd, to.len(), |start, lanes| unsafe {
        store_part(simd, load_part(simd, from.start().add(start), lanes), to.start().add(start), lanes)
    });
}

/// The softmax of `scale` times the scores, in place.
#[inline(always)]
fn softmax<S: Simd>(simd: S, scores: Region, scale: f32) {
    let (line, zero) = (scores.start(), S::f32s::splat(simd, 0.0));
    let (mut largest, mut total) = (S::f32s::splat(simd, f32::NEG_INFINITY), zero);
    // SAFETY: only the region's own elements are touched.
    unsafe {
        each_vector!(simd, scores.len(), |start, lanes| {
            largest = largest.max(first_lanes(simd, lanes).select(load_part(simd, line.add(start), lanes), largest));
        });
        let largest = largest.reduce_max();
        each_vector!(simd, scores.len(), |start, lanes| {
            let power = math::exp(simd, (load_part(simd, line.add(start), lanes) - largest) * scale);
            total += first_lanes(simd, lanes).select(power, zero);
            store_part(simd, power, line.add(start), lanes);
        });
        let share = total.reduce_sum().recip();
        each_vector!(simd, scores.len(), |start, lanes| store_part(
            simd,
            load_part(simd, line.add(start), lanes) * share,
            line.add(start),
            lanes
        ));
    }
}

/// Turns the gradient of the weights into that of the scores, in place.
#[inline(always)]
fn softmax_gradient<S: Simd>(simd: S, weights: Region, gradient: Region, scale: f32) {
    assert_eq!(weights.len(), gradient.len());
    let (count, weights, gradient, mut mean) =
        (weights.len(), weights.start(), gradient.start(), S::f32s::splat(simd, 0.0));
    // SAFETY: both have the length that is walked.
    unsafe {
        each_vector!(simd, count, |start, lanes| mean =
            load_part(simd, weights.add(start), lanes).mul_add(load_part(simd, gradient.add(start), lanes), mean));
        let mean = mean.reduce_sum();
        each_vector!(simd, count, |start, lanes| {
            let centred = (load_part(simd, gradient.add(start), lanes) - mean) * scale;
            store_part(simd, centred * load_part(simd, weights.add(start), lanes), gradient.add(start), lanes);
        });
    }
}
