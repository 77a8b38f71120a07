//! The one place that knows which instructions the CPU has.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

/// An instruction set that this CPU can run.
#[derive(Clone, Copy, Debug)]
pub struct Isa(pub(super) Level);

impl Isa {
    /// All that this CPU has, the fastest first.
    pub fn available() -> Vec<Self> {
        let best = Level::new();
        let mut levels = vec![best];
        #[cfg(target_arch = "x86_64")]
        levels.extend([best.as_avx2().map(Level::Avx2), best.as_sse4_2().map(Level::Sse4_2)].into_iter().flatten());
        levels.dedup_by_key(|level| std::mem::discriminant(level));
        levels.into_iter().map(Self).collect()
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) => "sse4.2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "neon",
            _ => "baseline",
        }
    }

    /// The number of f32 in a vector.
    #[inline]
    pub(super) fn lanes(self) -> usize {
        dispatch!(self.0, simd => lane_count(simd))
    }
}

#[inline(always)]
pub(super) fn lane_count<S: Simd>(_: S) -> usize {
    S::f32s::LEN
}

/// Whether there are 32 vector registers, and not 16.
#[inline(always)]
pub(super) const fn has_many_registers<S: Simd>() -> bool {
    S::f32s::LEN == 16 || cfg!(target_arch = "aarch64")
}

/// Makes this thread treat denormal numbers as zero. They are a hundred times slower on some CPUs, and decaying learner
/// state is full of them.
pub fn flush_denormals() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is the default control word with the two flush bits set; it changes only how tiny values round.
    unsafe {
        std::arch::asm!("ldmxcsr [{}]", in(reg) &0x9fc0u32, options(nostack, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this sets only the flush-to-zero bit.
    unsafe {
        std::arch::asm!("mrs {0}, fpcr", "orr {0}, {0}, #0x1000000", "msr fpcr, {0}", out(reg) _, options(nostack, nomem));
    }
}

/// The same number, of which the optimizer then knows nothing. In a tile it would otherwise turn one shared offset
/// into a pointer for each row, and spend an instruction on each in every step.
#[inline(always)]
pub(super) fn opaque(mut number: usize) -> usize {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) number, options(nomem, nostack, preserves_flags));
    }
    number
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The same for a line that is about to be written. Stores would otherwise take it from other cores one at a time.
#[inline(always)]
pub(super) fn prefetch_to_write(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and CPUs that lack this one ignore it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// The same, but only into the second-level cache, which can wait for many more lines at once.
#[inline(always)]
pub(super) fn prefetch_far(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// # Safety
/// A whole vector at `address` must be readable.
#[inline(always)]
pub(super) unsafe fn load<S: Simd>(simd: S, address: *const f32) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::load_array(simd, unsafe { address.cast::<<S::f32s as SimdBase<S>>::Array>().read() })
}

/// # Safety
/// A whole vector at `address` must be writable.
#[inline(always)]
pub(super) unsafe fn store<S: Simd>(vector: S::f32s, address: *mut f32) {
    // SAFETY: the caller's promise.
    unsafe { address.cast::<<S::f32s as SimdBase<S>>::Array>().write(vector.to_array()) };
}

/// Loads the first `count` lanes, and makes the others zero.
///
/// # Safety
/// `count` elements at `address` must be readable, and a vector must have that many.
#[inline(always)]
pub(super) unsafe fn load_part<S: Simd>(simd: S, address: *const f32, count: usize) -> S::f32s {
    // SAFETY: masked lanes are not touched. The level proves that the instructions exist and that the sizes agree.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::{_mm256_maskload_ps, _mm512_maskz_loadu_ps};
        match simd.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => std::mem::transmute_copy(&_mm512_maskz_loadu_ps(((1u32 << count) - 1) as u16, address)),
            _ if count == S::f32s::LEN => load(simd, address),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => std::mem::transmute_copy(&_mm256_maskload_ps(
                address,
                std::mem::transmute_copy(&first_lanes(simd, count)),
            )),
            _ => S::f32s::from_fn(simd, |lane| if lane < count { *address.add(lane) } else { 0.0 }),
        }
    }
}

/// Stores the first `count` lanes.
///
/// # Safety
/// `count` elements at `address` must be writable, and a vector must have that many.
#[inline(always)]
pub(super) unsafe fn store_part<S: Simd>(simd: S, vector: S::f32s, address: *mut f32, count: usize) {
    // SAFETY: as for `load_part`.
    unsafe {
        match simd.level() {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => {
                std::arch::x86_64::_mm512_mask_storeu_ps(
                    address,
                    ((1u32 << count) - 1) as u16,
                    std::mem::transmute_copy(&vector),
                );
            }
            _ if count == S::f32s::LEN => store::<S>(vector, address),
            _ if count == 0 => {}
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => std::arch::x86_64::_mm256_maskstore_ps(
                address,
                std::mem::transmute_copy(&first_lanes(simd, count)),
                std::mem::transmute_copy(&vector),
            ),
            // Volatile keeps this from becoming a call, around which callers would hold their vectors in memory.
            _ => (0..count).for_each(|lane| address.add(lane).write_volatile(vector.as_slice()[lane])),
        }
    }
}

#[inline(always)]
pub(super) fn first_lanes<S: Simd>(simd: S, count: usize) -> S::mask32s {
    S::f32s::from_fn(simd, |lane| lane as f32).simd_lt(count as f32)
}

/// Runs the body for each index below a constant count of at most 8. The optimizer gives up on unrolling larger loop
/// bodies, and an array that a loop indexes then lives in memory, not in registers.
macro_rules! unrolled {
    ($count:expr, |$index:ident| $body:expr) => {
        unrolled!(@ [0 1 2 3 4 5 6 7] $count, $index, $body)
    };
    (@ [$($number:literal)*] $count:expr, $index:ident, $body:expr) => {{
        $(if const { $number < $count } {
            let $index: usize = std::convert::identity($number);
            $body;
        })*
    }};
}
pub(super) use unrolled;

/// Runs the body for each vector of `length` elements, with its start and its number of lanes.
macro_rules! each_vector {
    ($simd:expr, $length:expr, |$start:ident, $lanes:ident| $body:expr) => {{
        let (length, full) = ($length, $crate::kernels::simd::lane_count($simd));
        let mut $start = 0;
        while $start + full <= length {
            let $lanes = full;
            $body;
            $start += full;
        }
        if $start < length {
            let $lanes = length - $start;
            $body;
        }
    }};
}
pub(super) use each_vector;
