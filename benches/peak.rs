//! Measures this machine's f32 peak: fused multiply-adds on registers alone, on all cores at once.
//!
//!     cargo bench --bench peak

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

/// Enough independent sums to hide the latency of each.
const CHAINS: usize = 12;
const ROUNDS: usize = 200_000_000;

/// Returns the number of operations done.
#[inline(always)]
fn multiply_and_add<S: Simd>(simd: S) -> usize {
    let (factor, mut sums) = (black_box(S::f32s::splat(simd, 0.5)), black_box([S::f32s::splat(simd, 1.0); CHAINS]));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
    2 * S::f32s::LEN * CHAINS * ROUNDS
}

fn main() {
    let started = Instant::now();
    let operations = rayon::broadcast(|_| dispatch!(Level::new(), simd => multiply_and_add(simd)));
    let rate = operations.iter().sum::<usize>() as f64 / started.elapsed().as_secs_f64() / 1e9;
    println!("{rate:.0} GFLOP/s on {} cores", operations.len());
}
