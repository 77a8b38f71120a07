//! Dividing a reader's rows into groups, and among the readers that split parts off it.
//!
//! A division depends on the seed, the number of rows and the key columns alone, so it is the same whichever inputs are
//! wanted. It comes before windows are cut, so no row is in two parts.

use std::collections::HashMap;
use std::ops::Range;

use rand::seq::SliceRandom;

use super::join::{FieldId, Joined};
use crate::data::runs::Runs;
use crate::data::spec::{Fold, ReaderSpec, Split, SplitMethod};
use crate::diag::{Error, Result};
use crate::seed::Seed;

/// The series of the reader `part`, which is among `splits` or else gets what they leave. Earlier splits take later
/// rows. `key` finds a column or input by name.
pub fn divide(
    reader: &ReaderSpec,
    joined: &Joined,
    splits: &[(&str, &Split)],
    part: &str,
    seed: Seed,
    key: impl Fn(&str) -> FieldId,
) -> Result<Vec<Runs>> {
    let all = Runs::of(0..joined.index().rows);
    let keys = |name: &str| row_keys(joined, key(name), &all);
    let mut rest = match &reader.group {
        Some(name) => classes(&keys(name)?).iter().map(|rows| rows.iter().map(|&row| row as u64).collect()).collect(),
        None => vec![all.clone()],
    };
    let mut share_left = 1.0;
    for &(name, split) in splits {
        let division =
            Division { reader, share: split.fraction / share_left, fold: split.fold, seed: seed.named(name) };
        let [kept, taken] = match &split.method {
            SplitMethod::Default if reader.window.is_none() => division.stratified(&rest, None),
            SplitMethod::Default | SplitMethod::InOrder => division.in_order(&rest),
            _ if reader.window.is_some() && reader.group.is_none() => {
                let error =
                    Error::input(format!("`{name}` cannot take random rows from a series that is cut into windows"));
                return Err(error.hint("leave out `stratify` and `keep_together`, or give the series a `group`"));
            }
            SplitMethod::Stratify(key) => division.stratified(&rest, Some(&keys(key)?)),
            SplitMethod::KeepTogether(key) => division.keeping_together(&rest, &keys(key)?),
        };
        if name == part {
            return Ok(taken);
        }
        (rest, share_left) = (kept, share_left - split.fraction);
    }
    Ok(rest)
}

/// For each row, the code of its last word in a field.
fn row_keys(joined: &Joined, id: FieldId, rows: &Runs) -> Result<Vec<u32>> {
    let mut keys = vec![0; rows.len()];
    joined.scan(id, rows, |row, view, sample| keys[row as usize] = view.column.codes()[sample])?;
    Ok(keys)
}

/// The positions of equal keys, in order of first appearance.
fn classes(keys: &[u32]) -> Vec<Vec<usize>> {
    let (mut classes, mut numbers) = (Vec::new(), HashMap::new());
    for (position, key) in keys.iter().enumerate() {
        let number = *numbers.entry(key).or_insert(classes.len());
        classes.resize_with(classes.len().max(number + 1), Vec::new);
        classes[number].push(position);
    }
    classes
}

/// One split. Its units are groups if there are any, and else rows. Each method returns what is kept and what is taken.
struct Division<'a> {
    reader: &'a ReaderSpec,
    share: f64,
    fold: Option<Fold>,
    seed: Seed,
}

impl Division<'_> {
    fn wanted(&self, units: usize) -> usize {
        ((self.share * units as f64).round() as usize).min(units)
    }

    /// The stretch of so many units that is taken in order.
    fn stretch(&self, units: usize) -> Range<usize> {
        match self.fold {
            Some(Fold { index, count }) => units * index / count..units * (index + 1) / count,
            None => units - self.wanted(units)..units,
        }
    }

    fn in_order(&self, series: &[Runs]) -> [Vec<Runs>; 2] {
        if self.reader.group.is_some() && self.reader.window.is_none() {
            let Range { start, end } = self.stretch(series.len());
            return [[&series[..start], &series[end..]].concat(), series[start..end].into()];
        }
        let (mut kept, mut taken) = (Vec::new(), Vec::new());
        for rows in series {
            let stretch = self.stretch(rows.len());
            // As two series, so that no window reaches over the gap.
            kept.push(rows.slice(0..stretch.start));
            kept.extend((stretch.end < rows.len()).then(|| rows.slice(stretch.end..rows.len())));
            taken.push(rows.slice(stretch));
        }
        [kept, taken]
    }

    fn stratified(&self, series: &[Runs], keys: Option<&[u32]>) -> [Vec<Runs>; 2] {
        let strata = self.classes_of_units(series, keys);
        let mut taken = vec![false; strata.iter().map(Vec::len).sum()];
        let (mut generator, mut units) = (self.seed.generator(), 0);
        for mut stratum in strata {
            // Rounding the running total keeps the overall share right, however small the strata.
            let count = self.wanted(units + stratum.len()) - self.wanted(units);
            if let Some(fold) = self.fold {
                stratum.shuffle(&mut generator);
                (units..).zip(&stratum).for_each(|(turn, &unit)| taken[unit] = turn % fold.count == fold.index);
            } else {
                stratum.partial_shuffle(&mut generator, count).0.iter().for_each(|&unit| taken[unit] = true);
            }
            units += stratum.len();
        }
        self.partition(series, &taken)
    }

    fn keeping_together(&self, series: &[Runs], keys: &[u32]) -> [Vec<Runs>; 2] {
        let mut clusters = self.classes_of_units(series, Some(keys));
        let mut taken = vec![false; clusters.iter().map(Vec::len).sum()];
        clusters.shuffle(&mut self.seed.generator());
        let (wanted, mut count) = (self.wanted(taken.len()), 0);
        let mut fold_sizes = vec![0; self.fold.map_or(0, |fold| fold.count)];
        for cluster in clusters {
            let smallest = fold_sizes.iter_mut().enumerate().min_by_key(|(_, size)| **size);
            let is_taken = match self.fold.zip(smallest) {
                Some((fold, (index, size))) => {
                    *size += cluster.len();
                    index == fold.index
                }
                None => count == 0 || count + cluster.len() / 2 < wanted,
            };
            if is_taken {
                count += cluster.len();
                cluster.into_iter().for_each(|unit| taken[unit] = true);
            }
        }
        self.partition(series, &taken)
    }

    /// A group has the key of its last row.
    fn classes_of_units(&self, series: &[Runs], keys: Option<&[u32]>) -> Vec<Vec<usize>> {
        let key = |row: Option<u64>| keys.zip(row).map_or(0, |(keys, row)| keys[row as usize]);
        classes(&match self.reader.group {
            Some(_) => series.iter().map(|rows| key(rows.iter().last())).collect::<Vec<_>>(),
            None => series[0].iter().map(Some).map(key).collect(),
        })
    }

    fn partition(&self, series: &[Runs], taken: &[bool]) -> [Vec<Runs>; 2] {
        [false, true].map(|side| match self.reader.group {
            Some(_) => series.iter().zip(taken).filter(|(_, is)| **is == side).map(|(rows, _)| rows.clone()).collect(),
            None => vec![series[0].iter().zip(taken).filter(|(_, is)| **is == side).map(|(row, _)| row).collect()],
        })
    }
}
