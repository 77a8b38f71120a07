//! Shuffled rows lie far apart in memory. Asking for them some turns ahead lets the waits overlap.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::ops::Range;

use fearless_simd::{Level, Sse2, kernel};

use crate::data::column::{Column, entries, with_cells};

/// In sequences.
const LEAD: usize = 12;
const CACHE_LINE_BYTES: usize = 64;
/// Beyond this the processor's own prefetcher has taken over.
const PREFETCHED_BYTES: usize = 1024;

kernel!(
    #[inline]
    fn request(_sse2: Sse2, bytes: &[u8]) {
        let bytes = &bytes[..bytes.len().min(PREFETCHED_BYTES)];
        for byte in bytes.iter().step_by(CACHE_LINE_BYTES).chain(bytes.last()) {
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast());
        }
    }
);

#[inline]
fn values<T: bytemuck::Pod>(sse2: Sse2, values: &[T]) {
    request(sse2, bytemuck::cast_slice(values));
}

/// Sparse entries can only be found once their starts have arrived, so those are asked for twice as early.
#[inline(always)]
pub fn before<'a>(turn: usize, sequence: impl Fn(usize) -> Option<(&'a Column, Range<usize>)>) {
    let Some(sse2) = Level::new().as_sse2() else { return };
    let due = |lead: usize| (if turn == 0 { 0 } else { turn + lead }..turn + lead + 1).map_while(&sequence);
    for (column, samples) in due(2 * LEAD) {
        if let Column::Sparse { starts: all, .. } | Column::Codes(all) = column {
            values(sse2, &all[samples]);
        }
    }
    for (column, samples) in due(LEAD) {
        match column {
            Column::Dense { width, cells } => {
                with_cells!(cells, all => values(sse2, &all[samples.start * width..samples.end * width]))
            }
            Column::Sparse { starts, indices, cells, .. } => {
                let entries = entries(starts, samples);
                values(sse2, &indices[entries.clone()]);
                with_cells!(cells, all => values(sse2, &all[entries]));
            }
            Column::Codes(_) => {}
        }
    }
}
