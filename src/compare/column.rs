//! Growing lists of values that know the least and greatest of any stretch in logarithmic time.
//!
//! That lets a chart draw every spike of a long curve at a cost that follows its width in pixels.

use std::ops::Range;

/// The rows in the smallest stretch whose extent is stored.
pub const BLOCK: usize = 32;

/// The least and greatest of some values. NaN marks a gap and never counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub min: f32,
    pub max: f32,
}

impl Extent {
    pub const EMPTY: Self = Self { min: f32::INFINITY, max: f32::NEG_INFINITY };

    fn of(values: impl Iterator<Item = f32>) -> Self {
        values.fold(Self::EMPTY, |extent, value| extent.union(Self { min: value, max: value }))
    }

    pub fn union(self, other: Self) -> Self {
        // Unlike `f32::min`, these are one instruction each. They pass over a NaN in `other`.
        let min = if other.min < self.min { other.min } else { self.min };
        Self { min, max: if other.max > self.max { other.max } else { self.max } }
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

/// Entry `i` of level `k` covers the `i`th complete group of `2^k` blocks.
#[derive(Clone, Debug, Default)]
struct Pyramid(Vec<Vec<Extent>>);

impl Pyramid {
    fn push(&mut self, mut extent: Extent) {
        for depth in 0.. {
            if self.0.len() == depth {
                self.0.push(Vec::new());
            }
            let level = &mut self.0[depth];
            level.push(extent);
            if !level.len().is_multiple_of(2) {
                return;
            }
            extent = extent.union(level[level.len() - 2]);
        }
    }

    /// Growing in steps would leave holes in the heap, of which many curves have many.
    fn reserve(&mut self, blocks: usize) {
        let lengths = std::iter::successors(Some(blocks), |length| Some(length / 2)).take_while(|&length| length > 0);
        self.0 = lengths.map(Vec::with_capacity).collect();
    }

    /// `scan` gives the extent of the rows at either end that fill no block.
    fn extent(&self, rows: Range<usize>, scan: impl Fn(Range<usize>) -> Extent) -> Extent {
        let (mut start, end) = (rows.start.div_ceil(BLOCK), rows.end / BLOCK);
        if start >= end {
            return if rows.is_empty() { Extent::EMPTY } else { scan(rows) };
        }
        let ends = [rows.start..start * BLOCK, end * BLOCK..rows.end].into_iter().filter(|rows| !rows.is_empty());
        let mut extent = ends.map(scan).fold(Extent::EMPTY, Extent::union);
        while start < end {
            let depth = start.trailing_zeros().min((end - start).ilog2());
            extent = extent.union(self.0[depth as usize][start >> depth]);
            start += 1 << depth;
        }
        extent
    }
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    values: Vec<f32>,
    blocks: Pyramid,
}

impl Column {
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// A value that is not finite becomes a gap.
    pub fn push(&mut self, value: f32) {
        self.values.push(if value.is_finite() { value } else { f32::NAN });
        if self.values.len().is_multiple_of(BLOCK) {
            self.blocks.push(self.scan(self.values.len() - BLOCK..self.values.len()));
        }
    }

    /// Adds gaps until there are `length` values.
    pub fn pad_to(&mut self, length: usize) {
        self.extend(std::iter::repeat_n(f32::NAN, length.saturating_sub(self.values.len())));
    }

    pub fn extent(&self, rows: Range<usize>) -> Extent {
        self.blocks.extent(rows.start..rows.end.min(self.values.len()), |rows| self.scan(rows))
    }

    fn scan(&self, rows: Range<usize>) -> Extent {
        Extent::of(self.values[rows].iter().copied())
    }
}

impl Extend<f32> for Column {
    fn extend<I: IntoIterator<Item = f32>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

/// A column's exponential moving average, corrected so that its start is not pulled towards zero.
///
/// It stores one state for each block and works out the values in between, which takes a sixth of a column's memory.
#[derive(Debug, Default)]
pub struct Smoothed {
    weight: f32,
    /// The sum and its mass after each block.
    states: Vec<(f32, f32)>,
    blocks: Pyramid,
}

impl Smoothed {
    /// `weight` is the share that each step keeps of the past.
    pub fn catch_up(&mut self, raw: &Column, weight: f32) {
        if weight != self.weight {
            *self = Self { weight, ..Self::default() };
        }
        if self.states.is_empty() && weight > 0.0 {
            self.states.reserve_exact(raw.values.len() / BLOCK);
            self.blocks.reserve(raw.values.len() / BLOCK);
        }
        let mut state = self.states.last().copied().unwrap_or_default();
        for block in raw.values.chunks_exact(BLOCK).skip(self.states.len()).take_while(|_| weight > 0.0) {
            self.blocks.push(Extent::of(block.iter().map(|&value| average(&mut state, weight, value))));
            self.states.push(state);
        }
    }

    pub fn is_on(&self) -> bool {
        self.weight > 0.0
    }

    fn values<'a>(&'a self, raw: &'a Column, rows: Range<usize>) -> impl Iterator<Item = f32> + 'a {
        let blocks = (rows.start / BLOCK).min(self.states.len());
        let mut state = self.states[..blocks].last().copied().unwrap_or_default();
        let values = raw.values[blocks * BLOCK..rows.end].iter();
        values.map(move |&value| average(&mut state, self.weight, value)).skip(rows.start - blocks * BLOCK)
    }
}

fn average((sum, mass): &mut (f32, f32), kept: f32, value: f32) -> f32 {
    if value.is_nan() {
        return value;
    }
    (*sum, *mass) = (kept * *sum + (1.0 - kept) * value, kept * *mass + (1.0 - kept));
    // After many zeros, the sum would stick at the least float for ever, and be slow to compute with.
    if sum.abs() < f32::MIN_POSITIVE {
        *sum = 0.0;
    }
    *sum / *mass
}

/// A column as it is drawn: as it is, or smoothed.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub raw: &'a Column,
    pub smoothed: Option<&'a Smoothed>,
}

impl Line<'_> {
    pub fn at(&self, row: usize) -> f32 {
        match self.smoothed {
            Some(smoothed) => smoothed.values(self.raw, row..row + 1).next().unwrap_or(f32::NAN),
            None => self.raw.values[row],
        }
    }

    pub fn extent(&self, rows: Range<usize>) -> Extent {
        let Some(smoothed) = self.smoothed else { return self.raw.extent(rows) };
        let scan = |rows| Extent::of(smoothed.values(self.raw, rows));
        if rows.end / BLOCK > smoothed.states.len() { scan(rows) } else { smoothed.blocks.extent(rows, scan) }
    }

    /// The extremes of each group of rows with a row to draw them at, in the order that keeps the line short.
    pub fn outline(self, groups: &[Range<usize>]) -> impl Iterator<Item = (usize, f32)> {
        let mut latest = f32::INFINITY;
        let extents = groups.iter().map(move |rows| (rows, self.extent(rows.clone())));
        extents.filter(|(_, extent)| !extent.is_empty()).flat_map(move |(rows, Extent { min, max })| {
            let (before, after) = if latest > min.midpoint(max) { (max, min) } else { (min, max) };
            latest = after;
            [(rows.start, before), (rows.end - 1, after)].into_iter().take(rows.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn agrees_with_a_plain_scan(
            values in prop::collection::vec(prop::num::f32::ANY, 0..1200),
            ends in prop::array::uniform2(0..1200usize),
            is_smoothed: bool,
        ) {
            let (mut raw, mut smoothed) = (Column::default(), Smoothed::default());
            for part in values.chunks(100) {
                raw.extend(part.iter().copied());
                smoothed.catch_up(&raw, 0.5);
            }
            let line = Line { raw: &raw, smoothed: is_smoothed.then_some(&smoothed) };
            let rows = ends[0].min(ends[1]).min(values.len())..ends[0].max(ends[1]).min(values.len());
            let each = || rows.clone().map(|row| line.at(row));
            let (min, max) = (each().fold(f32::INFINITY, f32::min), each().fold(f32::NEG_INFINITY, f32::max));
            prop_assert_eq!(line.extent(rows.clone()), Extent { min, max });
        }
    }
}
