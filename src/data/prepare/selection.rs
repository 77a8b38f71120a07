//! The rows of a reader, before anything is fitted or encoded.

use std::collections::{BTreeMap, BTreeSet};

use super::binding::Binding;
use super::join::{FieldId, Joined};
use crate::data::runs::Runs;
use crate::data::spec::ReaderSpec;
use crate::diag::{Diagnostic, Result};

pub struct Selection {
    /// The reader that names the files.
    pub reader: ReaderSpec,
    pub joined: Joined,
    pub bindings: Vec<Binding>,
    /// The rows of each group, or else one list of all.
    pub series: Vec<Runs>,
    /// The rows of all series, ascending, without the bad ones.
    pub rows: Runs,
    /// The bad rows of the files, also those that other readers split off.
    pub bad: BTreeMap<u64, Diagnostic>,
}

impl Selection {
    pub fn new(reader: ReaderSpec, joined: Joined, bindings: Vec<Binding>, series: Vec<Runs>) -> Self {
        let mut runs: Vec<(u64, usize)> = series.iter().flat_map(Runs::each_run).collect();
        runs.sort_unstable();
        let mut rows = Runs::default();
        runs.into_iter().for_each(|(first, count)| rows.push_run(first, count));
        let mut bad = joined.bad_rows();
        let holes = BTreeSet::from_iter(bad.keys().chain(joined.unmatched.keys()).copied());
        let rows = Runs::concat(&rows.between(&Vec::from_iter(holes)));
        if !reader.skips_unmatched() {
            bad.extend(joined.unmatched.clone());
        }
        Self { reader, joined, bindings, series, rows, bad }
    }

    pub fn field_ids(&self, binding: &Binding) -> Vec<FieldId> {
        binding.fields.iter().map(|field| self.joined.find(&binding.file, field)).collect()
    }

    /// The words of a field in these rows, sorted, each with its count and first row.
    pub fn tally(&self, id: FieldId) -> Result<Vec<Word<'_>>> {
        let words = self.joined.words(id).iter().map(|text| Word { text, count: 0, first_row: 0 });
        let mut words: Vec<Word> = words.collect();
        self.joined.scan(id, &self.rows, |row, view, sample| {
            let word = &mut words[view.column.codes()[sample] as usize];
            if word.count == 0 {
                word.first_row = row;
            }
            word.count += 1;
        })?;
        words.retain(|word| word.count > 0);
        words.sort_unstable_by_key(|word| word.text);
        Ok(words)
    }
}

pub struct Word<'a> {
    pub text: &'a str,
    pub count: u64,
    pub first_row: u64,
}
