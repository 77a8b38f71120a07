//! Refuses to go on from a checkpoint with settings or data that would make it another run, and names the difference.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use serde_json::Value;

use super::Experiment;
use crate::data::Fingerprint;
use crate::diag::{Error, Result, Source};
use crate::network::{Definition, Entry};
use crate::run::Setup;
use crate::train::{Learning, Phase};

pub(super) const START_ANEW: &str =
    "start a new run with `tallow train`; `training.init` can give it this run's weights";

/// The keys of readers and streams that a resume may change: where files are, whose content is checked by itself, and how
/// samples are served.
const FREE_READER_KEYS: [&str; 14] = [
    "path",
    "pattern",
    "format",
    "url",
    "sha256",
    "max_errors",
    "memory_mb",
    "randomize",
    "shuffle_window",
    "bucket",
    "truncate",
    "transforms",
    "defines_minibatch_size",
    "minibatch_limit",
];

pub(super) fn check_settings(now: &Experiment, before: &Setup) -> Result<()> {
    let before = Experiment::parse(&Source::new(&now.source.path, &before.experiment), &now.folder)?;
    let keys = changed_keys(&now.definition, &before.definition).into_iter().chain(changed_reader_keys(now, &before));
    let changes = changed_settings(now, &before).into_iter().chain(keys.map(|key| format!("`{key}`")));
    refuse(changes.map(|what| format!("{what} has changed since the checkpoint")), START_ANEW)
}

/// Of those outside the network that make a run what it is.
pub(super) fn changed_settings(now: &Experiment, before: &Experiment) -> Vec<String> {
    let base = |experiment: &Experiment| experiment.base.as_ref().map(|base| base.value.clone());
    let rules = |learning: &Option<Learning>| {
        let methods = learning.iter().flat_map(|learning| {
            learning.exceptions.iter().map(|exception| exception.method.as_ref()).chain([Some(&learning.method)])
        });
        methods.map(|method| method.map(|method| discriminant(&method.settings.rule))).collect::<Vec<_>>()
    };
    // A parameter that thaws would miss the correction for its moments' start at zero.
    let frozen = |learning: &Option<Learning>| {
        let frozen = learning.iter().flat_map(|learning| &learning.exceptions).filter(|one| one.method.is_none());
        BTreeSet::from_iter(frozen.flat_map(|one| &one.selection.value.patterns).map(|pattern| pattern.value.clone()))
    };
    let differences = [
        ("`seed`", now.seed != before.seed),
        ("`dtype`", now.dtype != before.dtype),
        ("`base`", base(now) != base(before)),
        ("`training.loss` or `training.metrics`", now.training.criteria != before.training.criteria),
        ("`learner.freeze`", frozen(&now.learning) != frozen(&before.learning)),
        ("`learner.kind`, or the learner's groups", rules(&now.learning) != rules(&before.learning)),
    ];
    differences.into_iter().filter(|(_, differs)| *differs).map(|(what, _)| what.to_owned()).collect()
}

pub(super) fn changed_keys(now: &Definition, before: &Definition) -> Vec<String> {
    differences(&keys(now), &keys(before))
}

/// Of those that decide which samples a reader has, and their values. A reader of files of its own may come or go.
fn changed_reader_keys(now: &Experiment, before: &Experiment) -> Vec<String> {
    let matters = |name: &str| {
        let readers = [now, before].map(|experiment| experiment.readers.0.get(name));
        let is_used = Phase::ALL.iter().any(|phase| phase.name() == name) && readers.iter().all(Option::is_some);
        is_used || readers.iter().flatten().any(|reader| reader.split.is_some())
    };
    let keys = |experiment: &Experiment| {
        let (document, mut keys) =
            (toml_edit::de::from_str::<Value>(&experiment.source.text).unwrap_or_default(), BTreeMap::new());
        for (name, reader) in members(&document["readers"]).filter(|(name, _)| matters(name)) {
            let streams =
                members(&reader["streams"]).map(|(input, stream)| (format!("{name}.streams.{input}"), stream));
            for (table, values) in streams.chain([(name.clone(), reader)]) {
                let fixed =
                    members(values).filter(|(key, _)| *key != "streams" && !FREE_READER_KEYS.contains(&key.as_str()));
                keys.extend(fixed.map(|(key, value)| (format!("readers.{table}.{key}"), value.clone())));
            }
        }
        keys
    };
    differences(&keys(now), &keys(before))
}

fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

fn differences<T: PartialEq>(new: &BTreeMap<String, T>, old: &BTreeMap<String, T>) -> Vec<String> {
    let changed = new.keys().filter(|key| new.get(*key) != old.get(*key));
    changed.chain(old.keys().filter(|key| !new.contains_key(*key))).cloned().collect()
}

pub(super) fn check_data(now: &Setup, before: &Setup) -> Result<()> {
    let content = |file: &Fingerprint| (file.bytes, file.hash.clone());
    let readers = now.data.iter().filter_map(|(reader, files)| Some((reader, files, before.data.get(reader)?)));
    let changed = readers.filter(|(_, new, old)| new.iter().map(content).ne(old.iter().map(content)));
    let messages = changed.map(|(reader, new, old)| {
        let file = new.iter().find(|file| old.iter().all(|known| content(known) != content(file)));
        let file = file.map(|file| format!(": `{}` is different", file.path.display())).unwrap_or_default();
        format!("the data of the reader `{reader}` has changed since the checkpoint{file}")
    });
    refuse(messages, &format!("put the old data back, or {START_ANEW}"))
}

/// Every key of the network and its blocks, with its value.
fn keys(definition: &Definition) -> BTreeMap<String, String> {
    let key = |table: &str, entry: &Entry| (format!("{table}.{}", entry.name), format!("{:?}", entry.term));
    let mut keys: BTreeMap<_, _> = definition.entries.iter().map(|entry| key("network", entry)).collect();
    for block in &definition.blocks {
        let table = format!("blocks.{}", block.name);
        keys.extend(block.entries.iter().map(|entry| key(&table, entry)));
        keys.insert(format!("{table}.args"), block.args.join(","));
    }
    keys
}

pub(super) fn refuse(messages: impl Iterator<Item = String>, hint: &str) -> Result<()> {
    Error::unless_empty(messages.flat_map(|message| Error::input(message).hint(hint).diagnostics).collect())
}
