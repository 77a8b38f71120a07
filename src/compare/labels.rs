//! Names runs by the settings in which they differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};

use super::Entry;
use crate::diag::Source;
use crate::experiment::sweep::is_repeat;
use crate::experiment::trials::{self, BASE_VARIANT};
use crate::experiment::{DEFAULT_SEED, Override};
use crate::format;

/// An experiment's values by dotted key.
pub type Settings = BTreeMap<String, String>;

/// Stands among a run's settings for the name of the variant that it is.
pub const VARIANT: &str = "variant";
/// The keys and tables that do not change what a run computes.
const WITHOUT_EFFECT: [&str; 5] = ["description", "expect", "sweep", "variants", "writers"];
/// These are worth showing, but runs that differ in them alone learn the same.
const BOOKKEEPING: [&str; 4] =
    [VARIANT, "training.checkpoint_every", "training.checkpoint_megabytes", "training.report_every"];
/// More would not fit a row of the list.
const MOST_SETTINGS_IN_A_LABEL: usize = 2;

/// Empty if `text` is not TOML.
pub fn settings(text: &str) -> Settings {
    let mut settings = Settings::new();
    if let Ok(document) = text.parse::<DocumentMut>() {
        document.iter().for_each(|(key, item)| flatten(key.to_owned(), item, &mut settings));
    }
    settings.retain(|key, _| !WITHOUT_EFFECT.contains(&key.split('.').next().unwrap_or(key)));
    settings
}

/// A run's settings, with the seed where it is left out, and the name of the variant that the settings amount to.
pub fn of_run(text: &str) -> Settings {
    let mut settings = settings(text);
    if settings.is_empty() {
        return settings;
    }
    settings.entry("seed".into()).or_insert_with(|| DEFAULT_SEED.to_string());
    let variants = text.contains("variants").then(|| trials::variants(&Source::new("", text)).ok()).flatten();
    if let Some(variants) = variants.filter(|variants| !variants.is_empty()) {
        let holds = |setting: &Override| {
            let mut wanted = Settings::new();
            flatten(setting.key(), &setting.value().clone().into(), &mut wanted);
            // A table replaces the old one whole.
            let is_within = |key: &str| {
                key.strip_prefix(&setting.key()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            settings.iter().filter(|(key, _)| is_within(key)).eq(&wanted)
        };
        let fitting = variants.into_iter().filter(|(_, overrides)| overrides.iter().all(holds));
        let name = fitting.max_by_key(|(_, overrides)| overrides.len()).map_or(BASE_VARIANT.into(), |(name, _)| name);
        settings.insert(VARIANT.into(), name);
    }
    settings
}

/// Those that decide what a run learns.
pub fn decisive(settings: &Settings) -> impl Iterator<Item = (&String, &String)> {
    settings.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()))
}

/// Whether runs that differ in `key` are more than repeats of each other.
pub fn sets_apart(key: &str) -> bool {
    !BOOKKEEPING.contains(&key) && !is_repeat(key)
}

fn flatten(key: String, item: &Item, settings: &mut Settings) {
    if let Some(table) = item.as_table_like() {
        table.iter().for_each(|(inner, item)| flatten(format!("{key}.{inner}"), item, settings));
    } else if let Some(value) = item.as_value() {
        settings.insert(key, plain(value));
    } else if let Ok(list) = item.clone().into_value() {
        settings.insert(key, plain(&list));
    }
}

/// A value without its spelling, so that `1e-3` and `0.001` are the same.
pub fn plain(value: &toml_edit::Value) -> String {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().clone(),
        Float(number) => format::round(*number.value()),
        Integer(number) => number.value().to_string(),
        Array(list) => format!("[{}]", list.iter().map(plain).collect::<Vec<_>>().join(", ")),
        InlineTable(table) => {
            let entries = table.iter().map(|(key, value)| format!("{key} = {}", plain(value)));
            format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
        }
        other => other.clone().decorated("", "").to_string(),
    }
}

/// The keys on which `runs` do not all agree.
pub fn differing_keys<'a>(runs: &[&'a Settings]) -> Vec<&'a str> {
    let mut keys = BTreeSet::new();
    for (one, other) in runs.iter().zip(runs.iter().skip(1)) {
        // Side by side is much quicker than by looking up, and nearly always the keys are the same.
        let unequal = one.iter().zip(*other).filter(|(mine, theirs)| mine != theirs);
        let rest = one.keys().skip(other.len()).chain(other.keys().skip(one.len()));
        let suspects = unequal.flat_map(|(mine, theirs)| [mine.0, theirs.0]).chain(rest);
        keys.extend(suspects.filter(|key| one.get(*key) != other.get(*key)).map(String::as_str));
    }
    keys.into_iter().collect()
}

/// A few of `keys` that tell `runs` apart: each in turn the one that separates the most, the briefest among equals.
pub fn telling_keys<'a>(runs: &[&Settings], keys: &[&'a str]) -> Vec<&'a str> {
    let groups = |keys: &[&str]| {
        let values = runs.iter().map(|settings| keys.iter().map(|key| settings.get(*key)).collect::<Vec<_>>());
        values.collect::<HashSet<_>>().len()
    };
    let longest = |key: &str| runs.iter().filter_map(|settings| settings.get(key)).map(String::len).max();
    let mut chosen = Vec::from_iter(keys.iter().copied().filter(|&key| key == VARIANT));
    while chosen.len() < MOST_SETTINGS_IN_A_LABEL {
        let ranked = keys.iter().map(|&key| (Reverse(groups(&[&chosen[..], &[key]].concat())), longest(key), key));
        match ranked.min() {
            Some((Reverse(count), _, key)) if count > groups(&chosen) => chosen.push(key),
            _ => break,
        }
    }
    chosen
}

/// Such as `lr 0.003, hidden 256`; empty if there are no `keys`.
pub fn label(settings: &Settings, keys: &[&str]) -> String {
    let part = |key: &&str| {
        let name = short(key);
        match settings.get(*key) {
            Some(value) if name == "kind" || name == VARIANT => value.clone(),
            Some(value) => format!("{name} {value}"),
            None => format!("no {name}"),
        }
    };
    keys.iter().map(part).collect::<Vec<_>>().join(", ")
}

/// The last part of a key.
pub fn short(key: &str) -> &str {
    match key.rsplit('.').next().unwrap_or(key) {
        "learning_rate" => "lr",
        name => name,
    }
}

/// The name that each run was given, or else as much of the end of its path as tells it from the others.
pub fn names(runs: &[&Entry]) -> Vec<String> {
    let tail =
        |path: &Path, parts: usize| PathBuf::from_iter(path.iter().skip(path.iter().count().saturating_sub(parts)));
    let mut names: Vec<String> = runs.iter().map(|run| run.name()).collect();
    for parts in 2..=runs.iter().map(|run| run.folder.iter().count()).max().unwrap_or(0) {
        for index in repeated(&names) {
            let (given, path) = (&runs[index].notes.name, tail(&runs[index].folder, parts - 1));
            names[index] = match given.is_empty() {
                true => tail(&runs[index].folder, parts).display().to_string(),
                false => format!("{given} ({})", path.display()),
            };
        }
    }
    names
}

/// The places of the texts that stand more than once.
pub(super) fn repeated(texts: &[String]) -> Vec<usize> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    texts.iter().for_each(|text| *counts.entry(text).or_default() += 1);
    (0..texts.len()).filter(|&index| counts[&*texts[index]] > 1).collect()
}

/// What sets each run apart from the others, for lists and legends. `runs` are in the order of their starts.
pub fn titles(runs: &[&Entry]) -> Vec<String> {
    let all: Vec<&Settings> = runs.iter().map(|run| &run.settings).filter(|settings| !settings.is_empty()).collect();
    let telling = telling_keys(&all, &differing_keys(&all));
    let labels = Vec::from_iter(
        runs.iter().map(|run| label(&run.settings, if run.settings.is_empty() { &[] } else { &telling })),
    );
    let ambiguous: HashSet<usize> = repeated(&labels).into_iter().collect();
    let words = |text: &str| {
        Vec::from_iter(text.split(|next: char| !next.is_alphanumeric()).filter(|word| !word.is_empty())).join(" ")
    };
    let title = |(index, (name, label)): (usize, (String, String))| {
        // Tallow names folders by the time, which would not fit a row; a name that the user gave is kept.
        let is_dated = name.split('_').next().is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
        match (label.is_empty(), is_dated && runs[index].format.is_none()) {
            _ if !runs[index].notes.name.is_empty() => name,
            (true, true) => format!("run {}", index + 1),
            (false, true) if ambiguous.contains(&index) => format!("{label} · run {}", index + 1),
            (false, true) => label,
            (_, false) => {
                let is_news = |part: &&str| !format!(" {} ", words(&name)).contains(&format!(" {} ", words(part)));
                let rest = Vec::from_iter(label.split(", ").filter(|part| !part.is_empty()).filter(is_news));
                if rest.is_empty() { name } else { format!("{name}: {}", rest.join(", ")) }
            }
        }
    };
    names(runs).into_iter().zip(labels).enumerate().map(title).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(runs: &[&str], expected: &[&str]) {
        let runs: Vec<Settings> = runs.iter().map(|text| settings(text)).collect();
        let runs: Vec<&Settings> = runs.iter().collect();
        let keys = telling_keys(&runs, &differing_keys(&runs));
        assert_eq!(runs.iter().map(|run| label(run, &keys)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn labels_say_what_differs() {
        check(&["seed = 1\ndescription = 'a'", "seed = 1 # same\ndescription = 'b'"], &["", ""]);
        check(&["learner.learning_rate = 1e-3", "[learner]\nlearning_rate = 0.01"], &["lr 0.001", "lr 0.01"]);
        check(&["learner = { kind = 'sgd', l2 = 0.1 }", "learner.kind = 'adam'"], &["l2 0.1", "no l2"]);
        check(
            &["a = 1\nb = 1\nc = 1", "a = 2\nb = 2\nc = 1", "a = 1\nb = 1\nc = 2"],
            &["a 1, c 1", "a 2, c 1", "a 1, c 2"],
        );
    }
}
