//! Each [`Func`] on a tile of vectors.

use std::hint::black_box;

use fearless_simd::prelude::*;

use super::machine::TEMPORARY;
use super::simd::{has_many_registers, unrolled};
use super::{Func, Library, math};

/// Applies a long function to each vector. With few registers the tile waits in memory meanwhile, and goes through in
/// parts. Otherwise the optimizer runs out of registers here, and keeps the tile in memory in every routine.
macro_rules! in_parts {
    ($x:ident, |$vector:ident| $result:expr) => {
        if const { has_many_registers::<S>() } {
            unrolled!(N, |i| $x[i] = {
                let $vector = $x[i];
                $result
            });
        } else {
            let mut parked = $x;
            for part in black_box(&mut parked[..]).as_chunks_mut::<PART>().0 {
                unrolled!(PART, |i| part[i] = {
                    let $vector = part[i];
                    $result
                });
            }
            $x = parked;
        }
    };
}

const PART: usize = 4;

#[inline(always)]
pub fn unary<S: Simd, const N: usize>(simd: S, func: Func, mut x: [S::f32s; N]) -> [S::f32s; N] {
    match func {
        Func::Neg => unrolled!(N, |i| x[i] = -x[i]),
        Func::Abs => unrolled!(N, |i| x[i] = x[i].abs()),
        Func::Sqrt => unrolled!(N, |i| x[i] = x[i].sqrt()),
        Func::Exp => in_parts!(x, |one| math::exp(simd, one)),
        Func::Log => in_parts!(x, |one| math::log(simd, one)),
        Func::Tanh => in_parts!(x, |one| math::tanh(simd, one)),
        Func::Sigmoid => in_parts!(x, |one| math::sigmoid(simd, one)),
        Func::Erf => in_parts!(x, |one| math::erf(simd, one)),
        _ => {}
    }
    x
}

#[inline(always)]
pub fn rare_unary<S: Simd, const N: usize>(simd: S, func: Func, mut x: [S::f32s; N]) -> [S::f32s; N] {
    match func {
        Func::Floor => unrolled!(N, |i| x[i] = x[i].floor()),
        Func::Round(format) => in_parts!(x, |one| math::round(simd, one, format)),
        Func::Library(function) => {
            let mut lanes = [0.0; TEMPORARY];
            unrolled!(N, |i| x[i].store_slice(&mut lanes[i * S::f32s::LEN..][..S::f32s::LEN]));
            each_lane(simd, function, &mut lanes[..N * S::f32s::LEN]);
            unrolled!(N, |i| x[i] = S::f32s::from_slice(simd, &lanes[i * S::f32s::LEN..][..S::f32s::LEN]));
        }
        _ => {}
    }
    x
}

#[cold]
#[inline(never)]
fn each_lane<S: Simd>(simd: S, function: &Library, lanes: &mut [f32]) {
    let exactly = |x: f32| (function.apply)(f64::from(x)) as f32;
    let Some(quarters) = [Library::SIN, Library::COS].iter().position(|known| known == function) else {
        return lanes.iter_mut().for_each(|lane| *lane = exactly(*lane));
    };
    let (is_small, quarters) = (|x: f32| x.abs() <= math::LARGEST_ANGLE, quarters as u32);
    simd.vectorize(
        #[inline(always)]
        || match lanes.iter().fold(true, |all, &lane| all & is_small(lane)) {
            true => {
                for lane in lanes {
                    *lane = math::sine(*lane, quarters)
                }
            }
            false => lanes
                .iter_mut()
                .for_each(|lane| *lane = if is_small(*lane) { math::sine(*lane, quarters) } else { exactly(*lane) }),
        },
    );
}

#[inline(always)]
pub fn binary<S: Simd, const N: usize>(
    simd: S,
    func: Func,
    mut x: [S::f32s; N],
    y: [S::f32s; N],
    swapped: bool,
) -> [S::f32s; N] {
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    macro_rules! either_way {
        (|$a:ident, $b:ident| $result:expr) => {
            if swapped {
                unrolled!(N, |i| x[i] = {
                    let ($a, $b) = (y[i], x[i]);
                    $result
                });
            } else {
                unrolled!(N, |i| x[i] = {
                    let ($a, $b) = (x[i], y[i]);
                    $result
                });
            }
        };
    }
    match func {
        Func::Add => unrolled!(N, |i| x[i] += y[i]),
        Func::Mul => unrolled!(N, |i| x[i] *= y[i]),
        Func::Equal => unrolled!(N, |i| x[i] = x[i].simd_eq(y[i]).select(one, zero)),
        Func::Sub => either_way!(|a, b| a - b),
        Func::Div => either_way!(|a, b| a / b),
        Func::Max => either_way!(|a, b| math::max::<S>(a, b)),
        Func::Min => either_way!(|a, b| math::min::<S>(a, b)),
        Func::Less => either_way!(|a, b| a.simd_lt(b).select(one, zero)),
        Func::LessEqual => either_way!(|a, b| a.simd_le(b).select(one, zero)),
        Func::Gate => either_way!(|a, b| b.simd_eq(zero).select(zero, a)),
        _ => {}
    }
    x
}
