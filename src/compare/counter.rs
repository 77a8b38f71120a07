//! A rising list of counts, such as a curve's steps, stored as stretches of even strides. Most curves need only a few.

#[derive(Debug, Default)]
pub(super) struct Counter {
    stretches: Vec<Stretch>,
    rows: usize,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    row: usize,
    first: u64,
    stride: u64,
}

impl Counter {
    pub fn push(&mut self, count: u64) {
        let row = self.rows;
        match self.stretches.last_mut() {
            Some(last) if last.row + 1 == row && last.first <= count => last.stride = count - last.first,
            Some(last) if last.at(row) == count => {}
            _ => self.stretches.push(Stretch { row, first: count, stride: 0 }),
        }
        self.rows += 1;
    }

    pub fn at(&self, row: usize) -> u64 {
        self.stretches[self.stretches.partition_point(|stretch| stretch.row <= row) - 1].at(row)
    }

    pub fn last(&self) -> Option<u64> {
        self.stretches.last().map(|stretch| stretch.at(self.rows - 1))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        (0..self.rows).map(|row| self.at(row))
    }

    pub fn rows_below(&self, count: f64) -> usize {
        let next = self.stretches.partition_point(|stretch| (stretch.first as f64) < count);
        let Some(stretch) = self.stretches[..next].last() else { return 0 };
        let strides = ((count - stretch.first as f64) / stretch.stride as f64).ceil() as usize;
        stretch.row.saturating_add(strides).min(self.stretches.get(next).map_or(self.rows, |next| next.row))
    }
}

impl Stretch {
    fn at(&self, row: usize) -> u64 {
        self.first.saturating_add(self.stride.saturating_mul((row - self.row) as u64))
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
        fn agrees_with_a_plain_list(strides in prop::collection::vec(0..3u64, 0..60), halves in 0..130u32) {
            let counts: Vec<u64> = (0..strides.len()).map(|row| strides[..=row].iter().sum()).collect();
            let (mut counter, limit) = (Counter::default(), f64::from(halves) / 2.0);
            counts.iter().for_each(|&count| counter.push(count));
            prop_assert_eq!(counter.rows_below(limit), counts.partition_point(|&count| (count as f64) < limit));
            prop_assert_eq!(counter.iter().collect::<Vec<_>>(), counts);
        }
    }
}
