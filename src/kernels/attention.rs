//! Attention, one head of one sequence at a time, in cache. The weights are never stored: the backward pass works them
//! out again for a block of queries at a time. A block has a row for each key, so that the lanes of a vector are
//! separate queries and the softmax never sums across them.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::product::multiply_here;
use super::simd::{each_vector, load, load_part, store, store_part, unrolled};
use super::team::each;
use super::threads::with_scratch;
use super::{Isa, Matrix, Region, ahead, math};

const QUERY_BLOCK: usize = 64;
/// The distance between a block's rows: an odd number of cache lines.
const PITCH: usize = QUERY_BLOCK + ahead::LINE;
/// The softmax works on this many vectors of queries at once, to hide latencies.
const VECTORS: usize = 4;

/// The rows of the queries, or of the keys: those of sequence `i` are `rows[starts[i]..starts[i + 1]]`.
#[derive(Default)]
pub struct Side {
    pub rows: Vec<u32>,
    pub starts: Vec<u32>,
}

impl Side {
    pub(super) fn of(&self, sequence: usize) -> &[u32] {
        &self.rows[self.starts[sequence] as usize..self.starts[sequence + 1] as usize]
    }

    /// The same rows, if there are any and they lie together.
    fn range(&self, sequence: usize) -> Option<Range<usize>> {
        let rows = self.of(sequence);
        let range = *rows.first()? as usize..*rows.last()? as usize + 1;
        (range.len() == rows.len()).then_some(range)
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

/// One head's operands and results as matrices, and room for two blocks of weights.
struct Head<'a, const OPERANDS: usize, const RESULTS: usize> {
    operands: [Matrix<'a>; OPERANDS],
    results: [Matrix<'a>; RESULTS],
    blocks: [Matrix<'a>; 2],
}

impl Attender {
    /// From queries, keys and values.
    pub fn forward(&self, operands: [Region; 3], out: Region) {
        self.each_head(operands, [out], |head, rows, weights| {
            let (values, out) = (first_rows(head.operands[2], weights.rows), head.results[0]);
            multiply_here(self.isa, weights.transposed(), values, out.block(rows, 0..out.columns), false);
        });
    }

    /// From queries, keys, values and the upstream gradient to the gradients of the first three.
    pub fn backward(&self, operands: [Region; 4], gradients: [Region; 3]) {
        self.each_head(operands, gradients, |head, rows, weights| {
            let own = |matrix| Matrix::block(matrix, rows.clone(), 0..self.depth());
            let seen = |matrix| first_rows(matrix, weights.rows);
            let ([queries, keys, values, upstream], [of_queries, of_keys, of_values]) = (head.operands, head.results);
            let of_scores = head.blocks[1].block(0..weights.rows, 0..weights.columns);
            multiply_here(self.isa, seen(values), own(upstream).transposed(), of_scores, false);
            // SAFETY: both are the starts of blocks.
            dispatch!(self.isa.0, simd => unsafe { softmax_gradient(simd, weights, of_scores, self.scale()) });
            multiply_here(self.isa, of_scores.transposed(), seen(keys), own(of_queries), false);
            multiply_here(self.isa, of_scores, own(queries), seen(of_keys), rows.start > 0);
            multiply_here(self.isa, weights, own(upstream), seen(of_values), rows.start > 0);
        });
    }

    fn depth(&self) -> usize {
        self.width / self.heads
    }

    fn scale(&self) -> f32 {
        (self.depth() as f32).sqrt().recip()
    }

    /// Operands and results 1 and 2 go with the keys.
    fn side(&self, index: usize) -> &Side {
        if matches!(index, 1 | 2) { &self.keys } else { &self.queries }
    }

    /// This head's share of the next sequence's rows of `all`, if those lie together.
    fn following<'a>(&self, side: &Side, all: Region<'a>, sequence: usize, head: usize) -> Option<Region<'a>> {
        let rows = (sequence + 2 < side.starts.len()).then(|| side.range(sequence + 1))??;
        Some(all.part(rows.start * self.width..rows.end * self.width).row(head, rows.len() * self.depth()))
    }

    /// Calls `work` with each block of queries and its weights. The first block writes the results, and the others add
    /// to those that go with the keys.
    fn each_head<const OPERANDS: usize, const RESULTS: usize>(
        &self,
        operands: [Region; OPERANDS],
        results: [Region; RESULTS],
        work: impl Fn(&Head<OPERANDS, RESULTS>, Range<usize>, Matrix) + Sync,
    ) {
        let depth = self.depth();
        each((self.queries.starts.len() - 1) * self.heads, |task| {
            let (sequence, head) = (task / self.heads, task % self.heads);
            let rows = |index: usize| self.side(index).of(sequence);
            let (queries, keys) = (rows(0).len(), rows(1).len());
            let room = (queries.max(keys) * depth).next_multiple_of(32) + ahead::LINE;
            let all = operands.iter().enumerate().chain(results.iter().enumerate());
            ahead::expect(all.filter_map(|(index, &all)| self.following(self.side(index), all, sequence, head)));
            // A short sequence whose rows lie together is not worth copying.
            let place = |index: usize| self.side(index).range(sequence).filter(|_| queries <= 2 * QUERY_BLOCK);
            with_scratch((OPERANDS + RESULTS) * room + 2 * keys * PITCH, |scratch| {
                let (matrices, blocks) = scratch.split_at_mut((OPERANDS + RESULTS) * room);
                let (matrices, blocks) = (Region::from(matrices), Region::from(blocks));
                let matrix = |slot: usize, index: usize, all| match place(index) {
                    Some(rows) => Matrix::new(all, self.width).block(rows, head * depth..(head + 1) * depth),
                    None => Matrix::new(matrices.row(slot, room).part(0..rows(index).len() * depth), depth),
                };
                let own = Head {
                    operands: std::array::from_fn(|index| matrix(index, index, operands[index])),
                    results: std::array::from_fn(|index| matrix(OPERANDS + index, index, results[index])),
                    blocks: std::array::from_fn(|index| Matrix::new(blocks.row(index, keys * PITCH), PITCH)),
                };
                let copy = |index: usize, all: Region, matrix: Matrix, back: bool| {
                    let rows = if place(index).is_some() { &[] } else { rows(index) };
                    dispatch!(self.isa.0, simd => for (step, &row) in rows.iter().enumerate() {
                        let (outer, inner) = (all.row(row as usize * self.heads + head, depth), matrix.row(step));
                        if back { copy_line(simd, inner, outer) } else { copy_line(simd, outer, inner) }
                    });
                };
                (0..OPERANDS).for_each(|index| copy(index, operands[index], own.operands[index], false));
                for (index, result) in own.results.into_iter().enumerate() {
                    let written = match index {
                        _ if queries == 0 || keys == 0 => 0,
                        1 | 2 if self.causal => queries.min(QUERY_BLOCK),
                        _ => result.rows,
                    };
                    (written..result.rows).for_each(|row| result.row(row).write().fill(0.0));
                }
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
        let keys = first_rows(keys, if self.causal { keys.rows.min(rows.end) } else { keys.rows });
        let weights = head.blocks[0].block(0..keys.rows, 0..rows.len());
        multiply_here(self.isa, keys, queries.block(rows.clone(), 0..queries.columns).transposed(), weights, false);
        // SAFETY: the weights are the start of a block.
        dispatch!(self.isa.0, simd => unsafe { softmax(simd, weights, self.causal.then_some(rows.start), self.scale()) });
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

/// Runs the body for `VECTORS` vectors side by side in each row of a block, with their offset.
macro_rules! down_the_block {
    ($lanes:expr, $rows:expr, $first:expr, |$i:ident, $offset:ident| $body:expr) => {
        for row in $rows {
            unrolled!(VECTORS, |$i| {
                let $offset = row * PITCH + $first + $i * $lanes;
                $body
            });
        }
    };
}

/// The softmax of `scale` times each column, in place. With the step of the first query, later keys are hidden.
///
/// # Safety
/// `scores` must be the start of a block, whose other columns are overwritten too.
#[inline(always)]
unsafe fn softmax<S: Simd>(simd: S, scores: Matrix, first_step: Option<usize>, scale: f32) {
    let (start, keys, lanes) = (scores.start(), scores.rows, S::f32s::LEN);
    if let Some(first_step) = first_step {
        for key in first_step + 1..keys {
            scores.row(key).write()[..key - first_step].fill(f32::NEG_INFINITY);
        }
    }
    for first in (0..scores.columns).step_by(VECTORS * lanes) {
        let mut largest = [S::f32s::splat(simd, f32::NEG_INFINITY); VECTORS];
        let mut totals = [S::f32s::splat(simd, 0.0); VECTORS];
        // SAFETY: the caller's promise; a block's rows are whole groups of vectors.
        unsafe {
            down_the_block!(lanes, 0..keys, first, |i, at| largest[i] = largest[i].max(load(simd, start.add(at))));
            down_the_block!(lanes, 0..keys, first, |i, at| {
                let power = math::exp(simd, (load(simd, start.add(at)) - largest[i]) * scale);
                totals[i] += power;
                store::<S>(power, start.add(at));
            });
            unrolled!(VECTORS, |i| totals[i] = S::f32s::splat(simd, 1.0) / totals[i]);
            down_the_block!(lanes, 0..keys, first, |i, at| store::<S>(
                load(simd, start.add(at)) * totals[i],
                start.add(at)
            ));
        }
    }
}

/// Turns the gradient of the weights into that of the scores, in place.
///
/// # Safety
/// As for `softmax`, of both.
#[inline(always)]
unsafe fn softmax_gradient<S: Simd>(simd: S, weights: Matrix, gradient: Matrix, scale: f32) {
    let (keys, queries, lanes) = (weights.rows, weights.columns, S::f32s::LEN);
    let (weights, gradient) = (weights.start(), gradient.start());
    for first in (0..queries).step_by(VECTORS * lanes) {
        let mut means = [S::f32s::splat(simd, 0.0); VECTORS];
        // SAFETY: the caller's promise.
        unsafe {
            down_the_block!(lanes, 0..keys, first, |i, at| {
                means[i] = load(simd, weights.add(at)).mul_add(load(simd, gradient.add(at)), means[i]);
            });
            down_the_block!(lanes, 0..keys, first, |i, at| {
                let centred = (load(simd, gradient.add(at)) - means[i]) * scale;
                store::<S>(centred * load(simd, weights.add(at)), gradient.add(at));
            });
        }
    }
}
