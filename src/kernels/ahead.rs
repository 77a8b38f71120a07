//! Memory that this thread will need next. Arithmetic asks for a line of it now and then, so that the waiting for memory
//! overlaps the computing. Nothing here affects a result.

use std::cell::Cell;

use super::Region;
use super::simd::prefetch;

const MOST_SPANS: usize = 64;
/// The elements of a cache line.
pub(super) const LINE: usize = 16;

/// An address and a number of lines.
type Span = (*const f32, usize);

struct Queue {
    spans: [Cell<Span>; MOST_SPANS],
    next: Cell<usize>,
    end: Cell<usize>,
}

thread_local! {
    static QUEUE: Queue = const {
        let spans = [const { Cell::new((std::ptr::null(), 0)) }; MOST_SPANS];
        Queue { spans, next: Cell::new(0), end: Cell::new(0) }
    };
}

/// Replaces what is expected.
pub fn expect<'a>(regions: impl IntoIterator<Item = Region<'a>>) {
    QUEUE.with(|queue| {
        queue.next.set(0);
        queue.end.set(0);
        for (span, region) in queue.spans.iter().zip(regions) {
            span.set((region.start(), region.len() / LINE + 1));
            queue.end.set(queue.end.get() + 1);
        }
    });
}

pub(super) fn is_idle() -> bool {
    QUEUE.with(|queue| queue.next.get() == queue.end.get())
}

/// The start and number of the next expected lines, which the caller then asks for. There are 1 to `most`.
#[inline(always)]
pub(super) fn take(most: usize) -> Option<(*const f32, usize)> {
    QUEUE.with(|queue| {
        let span = queue.spans[..queue.end.get()].get(queue.next.get())?;
        let (start, lines) = span.get();
        let taken = lines.min(most);
        span.set((start.wrapping_add(taken * LINE), lines - taken));
        queue.next.set(queue.next.get() + usize::from(taken == lines));
        Some((start, taken))
    })
}

/// Asks for the next few lines.
#[inline(always)]
pub(super) fn fetch() {
    const LINES: usize = 8;
    if let Some((start, _)) = take(LINES) {
        (0..LINES).for_each(|line| prefetch(start.wrapping_add(line * LINE)));
    }
}
