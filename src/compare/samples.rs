//! The samples that one run's model gets right and another's wrong.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;

use crate::data::explore::{Sample, Sampler};
use crate::diag::{Error, Result};
use crate::engine::Engine;
use crate::experiment::{Audience, Study};
use crate::format;
use crate::inspect::{Verdict, Verdicts};
use crate::train::Number;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub id: u64,
    /// With the old model, and with the new.
    pub loss: [Number; 2],
    /// Such as `3 → 8`: the two models' classes, or else their losses.
    pub outputs: String,
}

#[derive(Serialize)]
pub struct Changes {
    pub reader: String,
    /// How many samples both runs have. Splits by other seeds share only some.
    pub shared: usize,
    /// How many the old run has.
    total: usize,
    /// Without classes, a sample counts as fixed if its loss fell at all.
    pub has_classes: bool,
    /// The greatest change of loss first.
    pub fixed: Vec<Change>,
    pub broken: Vec<Change>,
    #[serde(skip)]
    sampler: Sampler,
}

impl Changes {
    /// Without a `reader`, it takes the first that the old run has of validation, test and train.
    pub fn between(runs: [&Path; 2], reader: Option<&str>, engine: &Engine, audience: &Audience) -> Result<Self> {
        let old = Study::open(runs[0], reader, engine, audience)?;
        let new = Study::open(runs[1], Some(&old.reader), engine, audience)?;
        let [mine, theirs] = [&old, &new].map(|study| study.dataset.fingerprints().iter().map(|file| &file.hash));
        if mine.ne(theirs) {
            let [one, other] = runs.map(format::name);
            return Err(Error::input(format!(
                "`{one}` and `{other}` have different {} data, so their samples do not match",
                old.reader
            )));
        }
        let (before, after) = (old.judge(&audience.control)?, new.judge(&audience.control)?);
        let by_id: HashMap<u64, &Verdict> = after.samples.iter().map(|sample| (sample.id, sample)).collect();
        let (has_classes, sampler) =
            (before.are_labels() && after.are_labels(), Sampler::new(&old.dataset, &old.preprocessing));
        let mut changes = Self {
            reader: old.reader,
            shared: 0,
            total: before.samples.len(),
            has_classes,
            fixed: Vec::new(),
            broken: Vec::new(),
            sampler,
        };
        for (one, other) in before.samples.iter().filter_map(|one| Some((one, *by_id.get(&one.id)?))) {
            let (was_right, is_right) = before
                .is_right(one)
                .zip(after.is_right(other))
                .unwrap_or((one.loss < other.loss, other.loss < one.loss));
            changes.shared += 1;
            if was_right != is_right {
                let outputs = format!("{} → {}", output(&before, one), output(&after, other));
                let change = Change { id: one.id, loss: [Number(one.loss), Number(other.loss)], outputs };
                if is_right { changes.fixed.push(change) } else { changes.broken.push(change) }
            }
        }
        let size = |change: &Change| (change.loss[1].0 - change.loss[0].0).abs();
        for list in [&mut changes.fixed, &mut changes.broken] {
            list.sort_by(|one, other| size(other).total_cmp(&size(one)));
        }
        Ok(changes)
    }

    /// The samples of the first changes in one of the lists.
    pub fn fetch(&self, list: &[Change], most: usize) -> Result<Vec<Sample>> {
        let ids = Vec::from_iter(list.iter().take(most).map(|change| change.id));
        if ids.is_empty() { Ok(Vec::new()) } else { self.sampler.fetch(&ids) }
    }

    /// Such as `359 test samples`.
    pub fn scope(&self) -> String {
        let Self { shared, total, reader, .. } = self;
        let why = if shared < total {
            format!(" that both have, of {total}: their seeds split the data differently")
        } else {
            String::new()
        };
        format!("{shared} {reader} samples{why}")
    }

    /// What to call the two lists.
    pub fn headings(&self) -> [&'static str; 2] {
        if self.has_classes { ["Fixed", "Broken"] } else { ["Lower loss", "Higher loss"] }
    }
}

fn output(verdicts: &Verdicts, sample: &Verdict) -> String {
    match verdicts.guesses(sample) {
        _ if !verdicts.are_labels() => Number(sample.loss).to_string(),
        [only] => verdicts.class_name(only.output as usize),
        steps => format!("{} wrong", steps.iter().filter(|guess| guess.output != guess.target).count()),
    }
}
