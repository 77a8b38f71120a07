//! Transcendental functions on vectors, accurate to a few units in the last place of f32.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;

use super::Half;

/// `a` unless `b` is larger, even if one is NaN. That is just what x86's instruction does with its second operand.
#[inline(always)]
pub fn max<S: Simd>(a: S::f32s, b: S::f32s) -> S::f32s {
    if cfg!(target_arch = "x86_64") { b.max(a) } else { a.simd_lt(b).select(b, a) }
}

#[inline(always)]
pub fn min<S: Simd>(a: S::f32s, b: S::f32s) -> S::f32s {
    if cfg!(target_arch = "x86_64") { b.min(a) } else { b.simd_lt(a).select(b, a) }
}

/// Horner's rule, with the highest power's coefficient first.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: S::f32s, coefficients: [f32; N]) -> S::f32s {
    let mut sum = S::f32s::splat(simd, coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.mul_add(x, coefficient);
    }
    sum
}

/// Splits e^x, for x clamped to the bounds, into `2·half·(1 + rest)`, where `half` is a power of two.
#[inline(always)]
fn exp_parts<S: Simd>(simd: S, x: S::f32s, low: f32, high: f32) -> (S::f32s, S::f32s) {
    // Adding this rounds to a whole number, whose low bits are then the biased exponent of `half`.
    const SHIFTER: f32 = 12_582_912.0 + 126.0;
    // ln 2 in two parts, the first short enough to multiply exactly.
    const LN_2_HEAD: f32 = 355.0 / 512.0;
    const LN_2_TAIL: f32 = (std::f64::consts::LN_2 - LN_2_HEAD as f64) as f32;
    let x = min::<S>(max::<S>(x, S::f32s::splat(simd, low)), S::f32s::splat(simd, high));
    let shifted = x.mul_add(LOG2_E, SHIFTER);
    let whole = shifted - SHIFTER;
    let r = whole.mul_add(-LN_2_TAIL, whole.mul_add(-LN_2_HEAD, x));
    let series = polynomial(simd, r, [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0]);
    (S::f32s::from_bits(shifted.to_bits() << 23), series * r)
}

#[inline(always)]
pub fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (half, rest) = exp_parts(simd, x, -87.5, 89.0);
    half * rest.mul_add(2.0, 2.0)
}

#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let (half, rest) = exp_parts(simd, x + x, -20.0, 20.0);
    let scale = half + half;
    let exp_less_one = scale.mul_add(rest, scale - 1.0);
    exp_less_one / (exp_less_one + 2.0)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    S::f32s::splat(simd, 1.0) / (exp(simd, -x) + 1.0)
}

/// Formula 7.1.26 of Abramowitz and Stegun, whose absolute error is 1.5e-7.
#[inline(always)]
pub fn erf<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let t = S::f32s::splat(simd, 1.0) / x.abs().mul_add(0.327_591_1, 1.0);
    let series = polynomial(simd, t, [1.061_405_4, -1.453_152_1, 1.421_413_8, -0.284_496_72, 0.254_829_6]);
    (series * t).mul_add(-exp(simd, -(x * x)), 1.0).copysign(x)
}

#[inline(always)]
pub fn log<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // x = 2^exponent · mantissa, with the mantissa between √½ and √2.
    let lowest = FRAC_1_SQRT_2.to_bits();
    let bits = x.to_bits() + (1f32.to_bits() - lowest);
    let exponent = S::f32s::from_bits((bits >> 23) | 8_388_608f32.to_bits()) - (8_388_608.0 + 127.0);
    let mantissa = S::f32s::from_bits((bits & 0x007f_ffff) + lowest);
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let result = exponent.mul_add(LN_2, s * polynomial(simd, s * s, [2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]));
    let outside = x.simd_eq(0.0).select(S::f32s::splat(simd, f32::NEG_INFINITY), S::f32s::splat(simd, f32::NAN));
    x.simd_gt(0.0).select(x.simd_lt(f32::INFINITY).select(result, x), outside)
}

/// To the nearest value of the format, ties to even.
#[inline(always)]
pub fn round<S: Simd>(simd: S, x: S::f32s, format: Half) -> S::f32s {
    let bits = x.to_bits();
    let rounded = match format {
        Half::Bf16 => S::f32s::from_bits((bits + ((bits >> 16) & 1) + 0x7fff) & 0xffff_0000),
        Half::F16 => {
            // Adding a number 2^13 times as large drops the 13 bits that f16 lacks.
            let shifter = S::f32s::from_bits(bits & 0x7f80_0000).max(1.0 / 16_384.0) * 8192.0;
            let magnitude = (x.abs() + shifter) - shifter;
            magnitude.simd_le(65_504.0).select(magnitude, S::f32s::splat(simd, f32::INFINITY)).copysign(x)
        }
    };
    x.is_nan().select(x, rounded)
}

/// Up to this, [`sine`] finds the nearest quarter turn.
pub const LARGEST_ANGLE: f32 = 4096.0;

/// The sine of `x` plus so many quarter turns. It has no branches, so that a loop over it runs on vectors.
#[inline(always)]
pub fn sine(x: f32, quarters: u32) -> f32 {
    use std::f64::consts::FRAC_PI_2;
    const SHIFTER: f32 = 12_582_912.0;
    // In f64, the rest keeps most of its digits beside a zero of the function.
    let shifted = x * std::f32::consts::FRAC_2_PI + SHIFTER;
    let r = (f64::from(x) - f64::from(shifted - SHIFTER) * FRAC_PI_2) as f32;
    let (square, quarter) = (r * r, shifted.to_bits().wrapping_add(quarters));
    let series = |coefficients: [f32; 4]| coefficients.into_iter().fold(0.0, |sum, next| (sum + next) * square);
    let odd = r + r * series([1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0]);
    let even = 1.0 + series([1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5]);
    f32::from_bits(if quarter & 1 == 0 { odd } else { even }.to_bits() ^ (quarter & 2) << 30)
}
