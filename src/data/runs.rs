//! Lists of numbers that mostly count up by one: rows, lines and ids. They take memory only where they jump.

use std::ops::Range;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    /// For each run, its first number and the position in the list at which it ends.
    runs: Vec<(u64, usize)>,
}

impl Runs {
    pub fn of(numbers: Range<usize>) -> Self {
        let mut runs = Self::default();
        runs.push_run(numbers.start as u64, numbers.len());
        runs
    }

    pub fn len(&self) -> usize {
        self.runs.last().map_or(0, |&(_, end)| end)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn push(&mut self, number: u64) {
        self.push_run(number, 1);
    }

    pub fn push_run(&mut self, first: u64, count: usize) {
        let len = self.len();
        match self.runs.len().checked_sub(1) {
            _ if count == 0 => {}
            Some(last) if self.runs[last].0.checked_add((len - self.start(last)) as u64) == Some(first) => {
                self.runs[last].1 += count;
            }
            _ => self.runs.push((first, len + count)),
        }
    }

    pub fn append(&mut self, other: &Self) {
        other.each_run().for_each(|(first, count)| self.push_run(first, count));
    }

    pub fn get(&self, position: usize) -> u64 {
        let run = self.run_at(position);
        self.runs[run].0 + (position - self.start(run)) as u64
    }

    /// The first number and the length of each run.
    pub fn each_run(&self) -> impl Iterator<Item = (u64, usize)> {
        self.runs.iter().enumerate().map(|(run, &(first, end))| (first, end - self.start(run)))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.each_run().flat_map(|(first, count)| (0..count as u64).map(move |offset| first + offset))
    }

    pub fn position(&self, number: u64) -> Option<usize> {
        self.each_run().enumerate().find_map(|(run, (first, count))| {
            number.checked_sub(first).filter(|&offset| offset < count as u64).map(|at| self.start(run) + at as usize)
        })
    }

    pub fn slice(&self, positions: Range<usize>) -> Self {
        let (mut slice, mut at) = (Self::default(), positions.start);
        let mut run = self.run_at(at);
        while at < positions.end {
            let (first, end) = (self.runs[run].0, self.runs[run].1.min(positions.end));
            slice.push_run(first + (at - self.start(run)) as u64, end - at);
            (at, run) = (end, run + 1);
        }
        slice
    }

    /// Cuts an ascending list before each of the ascending `cuts`. No part is empty.
    pub fn cut_at(&self, cuts: &[u64]) -> Vec<Self> {
        let (mut parts, mut last_part) = (Vec::<Self>::new(), None);
        for (mut first, count) in self.each_run() {
            let end = first + count as u64;
            while first < end {
                let part = cuts.partition_point(|&cut| cut <= first);
                let stop = cuts.get(part).map_or(end, |&cut| cut.min(end));
                if last_part.replace(part) != Some(part) {
                    parts.push(Self::default());
                }
                parts.last_mut().expect("a part was begun").push_run(first, (stop - first) as usize);
                first = stop;
            }
        }
        parts
    }

    /// The stretches of an ascending list between the ascending `holes` that it has.
    pub fn between(&self, holes: &[u64]) -> Vec<Self> {
        let (mut stretches, mut from) = (Vec::new(), 0);
        for (run, (first, count)) in self.each_run().enumerate() {
            let later = &holes[holes.partition_point(|&hole| hole < first)..];
            for hole in later.iter().take_while(|&&hole| hole - first < count as u64) {
                let position = self.start(run) + (hole - first) as usize;
                stretches.push(self.slice(from..position));
                from = position + 1;
            }
        }
        stretches.push(self.slice(from..self.len()));
        stretches
    }

    pub fn concat<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.append(part));
        all
    }

    fn run_at(&self, position: usize) -> usize {
        self.runs.partition_point(|&(_, end)| end <= position)
    }

    fn start(&self, run: usize) -> usize {
        run.checked_sub(1).map_or(0, |before| self.runs[before].1)
    }
}

impl FromIterator<u64> for Runs {
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut runs = Self::default();
        numbers.into_iter().for_each(|number| runs.push(number));
        runs
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_set;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn behaves_like_a_plain_list(numbers in btree_set(0..40u64, 0..30), marks in btree_set(0..40u64, 0..6)) {
            let (numbers, marks) = (Vec::from_iter(numbers), Vec::from_iter(marks));
            let runs: Runs = numbers.iter().copied().collect();
            let plain = |parts: Vec<Runs>| parts.iter().map(|part| part.iter().collect()).collect::<Vec<Vec<u64>>>();
            for (position, &number) in numbers.iter().enumerate() {
                prop_assert_eq!((runs.get(position), runs.position(number)), (number, Some(position)));
            }
            let between: Vec<_> = numbers.split(|number| marks.contains(number)).collect();
            prop_assert_eq!(plain(runs.between(&marks)), between);
            let cut: Vec<_> = numbers.chunk_by(|a, b| !marks.iter().any(|mark| a < mark && mark <= b)).collect();
            prop_assert_eq!(plain(runs.cut_at(&marks)), cut);
        }
    }
}
