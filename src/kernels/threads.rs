//! Splitting work into tasks, and scratch memory for each thread.

use std::cell::RefCell;
use std::ops::Range;

use super::Region;
use super::buffer::prefer_huge_pages;
use super::team::{each, threads};

/// How many threads are worth waking for this many elements read or multiplied, at `per_thread` or more each.
pub fn worth(work: usize, per_thread: usize) -> usize {
    if work < 2 * per_thread { 1 } else { (work / per_thread).min(threads()) }
}

/// Part number `index` of `parts` nearly equal ones of `0..length`, each starting on a multiple of `unit`.
#[inline]
pub fn share(length: usize, unit: usize, parts: usize, index: usize) -> Range<usize> {
    let bound = |index: usize| (length.div_ceil(unit) * index / parts * unit).min(length);
    bound(index)..bound(index + 1)
}

/// Runs `task` on ranges that cover `0..count`, where an item costs about `cost` elements of memory traffic.
pub fn each_range(count: usize, cost: usize, task: impl Fn(Range<usize>) + Sync) {
    let parts = worth(count * cost, 1 << 14).min(count);
    each(parts, |part| task(share(count, 1, parts, part)));
}

/// Memory that starts on a cache line, and grows but never shrinks.
#[derive(Default)]
pub struct Aligned(Vec<f32>);

impl Aligned {
    /// The contents are whatever was there before.
    pub fn take(&mut self, length: usize) -> &mut [f32] {
        if self.0.len() < length + 16 {
            self.0 = vec![0.0; length + 16];
            prefer_huge_pages(&mut self.0);
        }
        let start = self.0.as_ptr().align_offset(64);
        &mut self.0[start..start + length]
    }

    /// The start of what was taken last, to be read.
    pub fn shared(&self, length: usize) -> Region<'_> {
        Region::to_read(&self.0[self.0.as_ptr().align_offset(64)..][..length])
    }

    pub fn as_ptr(&self) -> *const f32 {
        self.0.as_ptr().wrapping_add(self.0.as_ptr().align_offset(64))
    }
}

/// Lends `work` memory that this thread used last, with arbitrary contents. Calls may nest.
#[inline(always)]
pub fn with_scratch<T>(length: usize, work: impl FnOnce(&mut [f32]) -> T) -> T {
    let mut memory = borrow();
    let result = work(memory.take(length));
    give_back(memory);
    result
}

thread_local!(static SPARE: RefCell<Vec<Aligned>> = const { RefCell::new(Vec::new()) });

fn borrow() -> Aligned {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_default()
}

fn give_back(memory: Aligned) {
    SPARE.with_borrow_mut(|spare| spare.push(memory));
}
