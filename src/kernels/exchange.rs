//! The arithmetic of an exchange between workers, on the host and in either precision.
//!
//! Every sum has a fixed order and no fused multiplication, so the results are the same on each instruction set.

use candle_core::WithDType;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16};

use super::simd::prefetch;
use super::{Fold, Region};

/// The signs that go into one `u16`.
pub const SIGNS: usize = 16;
/// How many entries ahead the rows of a table are asked for.
const LOOK_AHEAD: usize = 8;

/// The precision that a network is stored in.
pub trait Real: WithDType + bytemuck::Pod + From<f32> {}

impl Real for f32 {}
impl Real for f64 {}

/// Lends a step's operands as slices.
pub fn lend<T>(inputs: &[Region], result: Region, work: impl FnOnce(&[&[f32]], &mut [f32]) -> T) -> T {
    let span = |region: Region| region.start().addr()..region.start().wrapping_add(region.len()).addr();
    let is_apart = |input: &Region| span(*input).end <= span(result).start || span(result).end <= span(*input).start;
    assert!(inputs.iter().all(|input| input.len() == 0 || is_apart(input)), "a result overlaps an input");
    let inputs: smallvec::SmallVec<[&[f32]; 8]> = inputs.iter().map(|input| input.read()).collect();
    work(&inputs, result.write())
}

/// Folds two or more `parts` into `out`, from the first to the last.
pub fn fold_parts<'a, T: Real>(fold: Fold, parts: impl Iterator<Item = &'a [T]>, out: &mut [T]) {
    dispatch!(Level::new(), _ => match fold {
        Fold::Sum => fold_with(parts, out, |a, b| a + b),
        Fold::Max => fold_with(parts, out, |a, b| if b > a || b.to_f64().is_nan() { b } else { a }),
    });
}

#[inline(always)]
fn fold_with<'a, T: Real>(mut parts: impl Iterator<Item = &'a [T]>, out: &mut [T], join: impl Fn(T, T) -> T) {
    let (Some(first), Some(second)) = (parts.next(), parts.next()) else { panic!("a team has two workers or more") };
    for ((out, &a), &b) in out.iter_mut().zip(first).zip(second) {
        *out = join(a, b);
    }
    for part in parts {
        for (out, &b) in out.iter_mut().zip(part) {
            *out = join(*out, b);
        }
    }
}

/// `sums += values`.
pub fn add_into<T: Real, S: Real>(values: &[T], sums: &mut [S]) {
    dispatch!(Level::new(), _ => for (sum, value) in sums.iter_mut().zip(values) {
        *sum += S::from_f64(value.to_f64());
    });
}

/// For each entry `[from, to]`, adds row `from` of `rows`, times the entry's scale, to row `to` of `table`.
pub fn add_rows<T: Real>(entries: &[[u32; 2]], scales: &[T], width: usize, rows: &[T], table: &mut [T]) {
    dispatch!(Level::new(), _ => for (at, (&[from, to], &scale)) in entries.iter().zip(scales).enumerate() {
        if let Some(&[_, later]) = entries.get(at + LOOK_AHEAD) {
            table[later as usize * width..][..width.min(256)].iter().step_by(16).for_each(|line| {
                prefetch(std::ptr::from_ref(line).cast());
            });
        }
        for (sum, &value) in table[to as usize * width..][..width].iter_mut().zip(&rows[from as usize * width..]) {
            *sum += scale * value;
        }
    });
}

/// Turns each column of `run` values into their signs and the means of its other and its negative values, and leaves
/// in `values` what that loses. A column that is not finite keeps nothing, so that a skipped step leaves no trace.
pub fn quantize(values: &mut [f32], run: usize, means: &mut [[f32; 2]], signs: &mut [u16]) {
    let columns = values.chunks_exact_mut(run).zip(means).zip(signs.chunks_exact_mut(run.div_ceil(SIGNS)));
    dispatch!(Level::new(), simd => for ((column, means), signs) in columns {
        *means = split_by_sign(simd, column, signs);
        let [above, below] = *means;
        if !(above - below).is_finite() {
            column.fill(0.0);
            continue;
        }
        for value in column {
            *value -= if *value < 0.0 { below } else { above };
        }
    });
}

#[inline(always)]
fn split_by_sign<S: Simd>(simd: S, column: &[f32], signs: &mut [u16]) -> [f32; 2] {
    let zero = f32x16::splat(simd, 0.0);
    let (mut above, mut below, mut negatives) = (zero, zero, 0);
    let ((whole, rest), mut last) = (column.as_chunks::<SIGNS>(), [0.0; SIGNS]);
    last[..rest.len()].copy_from_slice(rest);
    for (at, signs) in signs.iter_mut().enumerate() {
        let chunk = f32x16::from_slice(simd, whole.get(at).unwrap_or(&last));
        let is_negative = chunk.simd_lt(zero);
        above += is_negative.select(zero, chunk);
        below += is_negative.select(chunk, zero);
        *signs = is_negative.to_bitmask() as u16;
        negatives += signs.count_ones() as usize;
    }
    let mean = |sums: &[f32], count: usize| sums.iter().sum::<f32>() / count.max(1) as f32;
    [mean(above.as_slice(), column.len() - negatives), mean(below.as_slice(), negatives)]
}

/// Calls `put` with each element of `out` and the value that [`quantize`] has for it.
pub fn dequantize<T: Real>(means: &[[f32; 2]], signs: &[u16], run: usize, out: &mut [T], put: impl Fn(&mut T, T)) {
    let columns = out.chunks_exact_mut(run).zip(means).zip(signs.chunks_exact(run.div_ceil(SIGNS)));
    dispatch!(Level::new(), simd => for ((column, means), signs) in columns {
        let (whole, rest) = column.as_chunks_mut::<SIGNS>();
        for (chunk, &bits) in whole.iter_mut().zip(signs) {
            choose_by_sign(simd, chunk, bits, *means, &put);
        }
        choose_by_sign(simd, rest, signs[signs.len() - 1], *means, &put);
    });
}

#[inline(always)]
fn choose_by_sign<S: Simd, T: Real>(simd: S, chunk: &mut [T], bits: u16, means: [f32; 2], put: impl Fn(&mut T, T)) {
    let (above, below) = (f32x16::splat(simd, means[0]), f32x16::splat(simd, means[1]));
    let chosen = mask32x16::from_bitmask(simd, bits.into()).select(below, above);
    for (out, &value) in chunk.iter_mut().zip(chosen.as_slice()) {
        put(out, T::from(value));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// What is sent of `values`, and what is left of them.
    fn one_bit(values: &[f32], run: usize) -> (Vec<f32>, Vec<f32>) {
        let (mut left, mut sent, columns) = (values.to_vec(), values.to_vec(), values.len() / run);
        let (mut means, mut signs) = (vec![[0.0; 2]; columns], vec![0; columns * run.div_ceil(SIGNS)]);
        quantize(&mut left, run, &mut means, &mut signs);
        dequantize(&means, &signs, run, &mut sent, |out, value| *out = value);
        (sent, left)
    }

    #[test]
    fn each_column_becomes_the_means_of_its_signs() {
        let (sent, left) = one_bit(&[-1.0, 4.0, -3.0, 0.0, 1.0, 2.0, 3.0, 6.0, f32::INFINITY, 1.0, 1.0, 1.0], 4);
        assert_eq!(sent[..8], [-2.0, 2.0, -2.0, 2.0, 3.0, 3.0, 3.0, 3.0]);
        assert_eq!(left, [1.0, 2.0, -1.0, -2.0, -2.0, -1.0, 0.0, 3.0, 0.0, 0.0, 0.0, 0.0]);
        assert!(!sent[8].is_finite());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_sent_and_what_is_left_make_up_the_values(run in 1..70usize, all in prop::collection::vec(-9f32..9.0, 210)) {
            let values = &all[..3 * run];
            let (sent, left) = one_bit(values, run);
            for ((value, sent), left) in values.iter().zip(&sent).zip(&left) {
                prop_assert!((sent + left - value).abs() < 1e-5 && (*sent < 0.0) == (*value < 0.0));
            }
            prop_assert!(left.chunks(run).all(|column| column.iter().sum::<f32>().abs() < 1e-3));
        }
    }
}
