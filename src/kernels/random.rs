//! Random numbers by hashing: any element can be drawn alone, in any order and on any device.

use fearless_simd::dispatch;

use super::threads::each_range;
use super::{Isa, Region};

/// MurmurHash3's finalizer.
#[inline(always)]
fn mix(bits: u32) -> u32 {
    let bits = (bits ^ (bits >> 16)).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ (bits >> 13)).wrapping_mul(0xc2b2_ae35);
    bits ^ (bits >> 16)
}

/// Element `index` of the stream `key`, strictly between 0 and 1.
#[inline(always)]
pub fn uniform(key: u64, index: u32) -> f32 {
    let bits = mix(mix(index.wrapping_add(key as u32)) ^ (key >> 32) as u32);
    ((bits >> 9) as i32 as f32 + 0.5) / (1 << 23) as f32
}

/// Fills each row of `out` from its own stream.
pub fn fill_uniform(isa: Isa, width: usize, key: impl Fn(usize) -> u64 + Sync, out: Region) {
    each_range(out.len() / width, width, |rows| {
        for row in rows {
            let (key, line) = (key(row), out.row(row, width).write());
            dispatch!(isa.0, _ => for (index, value) in line.iter_mut().enumerate() {
                *value = uniform(key, index as u32);
            });
        }
    });
}
