//! A growing list of values that knows the least and greatest of any stretch in logarithmic time.
//!
//! That lets a chart draw every spike of a long curve at a cost that follows its width in pixels.

use std::ops::Range;

/// How many entries of one level an entry of the next sums up.
const FAN_OUT: usize = 8;

/// The least and greatest of some values. NaN marks a gap and never counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    pub min: f32,
    pub max: f32,
}

impl Extent {
    pub const EMPTY: Self = Self { min: f32::INFINITY, max: f32::NEG_INFINITY };

    fn of(value: f32) -> Self {
        Self::EMPTY.union(Self { min: value, max: value })
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    values: Vec<f32>,
    /// Entry `i` of level `k` covers the `i`th complete group of `FAN_OUT^(k + 1)` values.
    levels: Vec<Vec<Extent>>,
}

impl Column {
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// A value that is not finite becomes a gap.
    pub fn push(&mut self, value: f32) {
        self.values.push(if value.is_finite() { value } else { f32::NAN });
        let (mut depth, mut length) = (0, self.values.len());
        while length.is_multiple_of(FAN_OUT) {
            let group = self.scan(depth, length - FAN_OUT..length);
            if self.levels.len() == depth {
                self.levels.push(Vec::new());
            }
            self.levels[depth].push(group);
            (depth, length) = (depth + 1, length / FAN_OUT);
        }
    }

    /// Adds gaps until there are `length` values.
    pub fn pad_to(&mut self, length: usize) {
        self.extend(std::iter::repeat_n(f32::NAN, length.saturating_sub(self.values.len())));
    }

    pub fn extent(&self, rows: Range<usize>) -> Extent {
        let (mut start, mut end) = (rows.start, rows.end.min(self.values.len()));
        let (mut depth, mut extent) = (0, Extent::EMPTY);
        while start < end {
            let (first_group, end_group) = (start.div_ceil(FAN_OUT), end / FAN_OUT);
            if first_group >= end_group {
                return extent.union(self.scan(depth, start..end));
            }
            extent = extent.union(self.scan(depth, start..first_group * FAN_OUT));
            extent = extent.union(self.scan(depth, end_group * FAN_OUT..end));
            (start, end, depth) = (first_group, end_group, depth + 1);
        }
        extent
    }

    /// Depth 0 is the values themselves.
    fn scan(&self, depth: usize, entries: Range<usize>) -> Extent {
        match depth {
            0 => self.values[entries].iter().map(|&value| Extent::of(value)).fold(Extent::EMPTY, Extent::union),
            _ => self.levels[depth - 1][entries].iter().copied().fold(Extent::EMPTY, Extent::union),
        }
    }
}

impl Extend<f32> for Column {
    fn extend<I: IntoIterator<Item = f32>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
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
            start in 0..1200usize,
            length in 0..1200usize,
        ) {
            let mut column = Column::default();
            column.extend(values.iter().copied());
            let finite = || values.iter().copied().skip(start).take(length).filter(|value| value.is_finite());
            let (min, max) = (finite().fold(f32::INFINITY, f32::min), finite().fold(f32::NEG_INFINITY, f32::max));
            prop_assert_eq!(column.extent(start..start + length), Extent { min, max });
        }
    }
}
