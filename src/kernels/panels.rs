//! The right operand of a product as tiles read it: in panels, each one tile wide.

use std::ops::Range;

use super::threads::{Aligned, each_range, share};
use super::tile::{TILE_ROWS, TILE_VECTORS};
use super::{Isa, Matrix, Region};

/// How the columns of a right operand are cut into panels.
#[derive(Clone, Copy, Default)]
pub(super) struct Panels {
    pub width: usize,
    lanes: usize,
    pub count: usize,
}

impl Panels {
    /// The count is a multiple of `groups`, so that as many threads get equal shares.
    pub fn new(isa: Isa, width: usize, groups: usize) -> Self {
        let vectors = width.div_ceil(isa.lanes());
        Self { width, lanes: isa.lanes(), count: vectors.div_ceil(TILE_VECTORS).next_multiple_of(groups).min(vectors) }
    }

    /// An even count, so that two threads can halve them, if there are enough to keep most of them wide.
    pub fn for_filters(isa: Isa, width: usize) -> Self {
        Self::new(isa, width, if Self::new(isa, width, 1).count >= 7 { 2 } else { 1 })
    }

    #[inline]
    pub fn columns(self, panel: usize) -> Range<usize> {
        if self.count == 1 { 0..self.width } else { share(self.width, self.lanes, self.count, panel) }
    }

    /// The distance between the rows of a packed panel.
    #[inline]
    pub fn step(self, panel: usize) -> usize {
        (self.columns(panel).len() + self.lanes - 1) & !(self.lanes - 1)
    }
}

/// Into how many groups `threads` can split the columns.
pub(super) fn column_groups(isa: Isa, columns: usize, threads: usize) -> usize {
    (columns / (isa.lanes() * TILE_VECTORS)).clamp(1, threads)
}

/// A right operand laid out panel by panel, for use in many products.
#[derive(Default)]
pub struct Packed {
    memory: Aligned,
    pub(super) depth: usize,
    pub(super) panels: Panels,
    /// Whether it has left the caches by the time that it is used again.
    pub is_far: bool,
}

impl Packed {
    /// For products that `threads` will work on together.
    pub fn pack(&mut self, isa: Isa, right: Matrix, threads: usize) {
        let panels = Panels::new(isa, right.columns, column_groups(isa, right.columns, threads));
        self.fill(right.rows, panels, |columns, into, step| right.block(0..right.rows, columns).pack(isa, into, step));
    }

    /// Has `write` fill each panel, given its columns and the distance between its rows.
    pub(super) fn fill(
        &mut self,
        depth: usize,
        panels: Panels,
        write: impl Fn(Range<usize>, &mut [f32], usize) + Sync,
    ) {
        (self.depth, self.panels) = (depth, panels);
        let memory = Region::from(self.memory.take(depth * panels.width.next_multiple_of(panels.lanes)));
        each_range(panels.count, depth * panels.step(0), |range| {
            for panel in range {
                let (columns, step) = (panels.columns(panel), panels.step(panel));
                let own = memory.part(columns.start * depth..(columns.start + step) * depth);
                write(columns, own.write(), step);
            }
        });
    }

    pub(super) fn elements(&self, panel: usize) -> Region<'_> {
        let start = self.panels.columns(panel).start * self.depth;
        let end = start + self.panels.step(panel) * self.depth;
        self.memory.shared(end).part(start..end)
    }

    /// The address of a panel, and the distance between its rows.
    #[inline]
    pub(super) fn panel(&self, panel: usize) -> (*const f32, usize) {
        (self.memory.as_ptr().wrapping_add(self.panels.columns(panel).start * self.depth), self.panels.step(panel))
    }
}

/// The address and row distance at which tiles read `block`: in place where a copy would not pay, else in `memory`.
pub(super) fn as_panel(isa: Isa, block: Matrix, uses: usize, memory: &mut [f32]) -> (*const f32, usize) {
    let is_whole = block.across == 1 && block.columns.is_multiple_of(isa.lanes());
    let is_aligned = block.down.is_multiple_of(isa.lanes()) && block.start().addr().is_multiple_of(4 * isa.lanes());
    let is_near = block.down <= 64 || (block.down < 1024 && !block.down.is_multiple_of(256) && uses <= 128);
    if is_whole && (uses <= TILE_ROWS || (is_aligned && is_near)) {
        return (block.start(), block.down);
    }
    let step = block.columns.next_multiple_of(isa.lanes());
    block.pack(isa, memory, step);
    (memory.as_ptr(), step)
}
