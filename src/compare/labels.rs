//! Names runs by the settings in which they differ.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{DocumentMut, Item};

use crate::format;

/// An experiment's values by dotted key.
pub type Settings = BTreeMap<String, String>;

/// More would not fit a row of the list.
const MOST_SETTINGS_IN_A_LABEL: usize = 2;

/// Empty if `text` is not TOML.
pub fn settings(text: &str) -> Settings {
    let mut settings = Settings::new();
    if let Ok(document) = text.parse::<DocumentMut>() {
        document.iter().for_each(|(key, item)| flatten(key.to_owned(), item, &mut settings));
    }
    settings.remove("description");
    settings
}

fn flatten(key: String, item: &Item, settings: &mut Settings) {
    if let Some(table) = item.as_table_like() {
        table.iter().for_each(|(inner, item)| flatten(format!("{key}.{inner}"), item, settings));
    } else if let Some(value) = item.as_value() {
        settings.insert(key, plain(value));
    }
}

/// A value without its spelling, so that `1e-3` and `0.001` are the same.
fn plain(value: &toml_edit::Value) -> String {
    use toml_edit::Value::*;
    match value {
        String(text) => text.value().clone(),
        Float(number) => format::round(*number.value()),
        Integer(number) => number.value().to_string(),
        Array(list) => format!("[{}]", list.iter().map(plain).collect::<Vec<_>>().join(", ")),
        other => other.clone().decorated("", "").to_string(),
    }
}

/// The keys on which `runs` do not all agree.
pub fn differing_keys<'a>(runs: &[&'a Settings]) -> Vec<&'a str> {
    let keys: BTreeSet<&str> = runs.iter().flat_map(|settings| settings.keys()).map(String::as_str).collect();
    keys.into_iter().filter(|key| runs.iter().any(|settings| settings.get(*key) != runs[0].get(*key))).collect()
}

/// A few of `keys` that tell `runs` apart: each in turn the one that separates the most, the briefest among equals.
pub fn telling_keys<'a>(runs: &[&Settings], keys: &[&'a str]) -> Vec<&'a str> {
    let groups = |keys: &[&str]| {
        let values = |settings: &Settings| keys.iter().map(|key| settings.get(*key).cloned()).collect::<Vec<_>>();
        runs.iter().map(|settings| values(settings)).collect::<BTreeSet<_>>().len()
    };
    let longest = |key: &str| runs.iter().filter_map(|settings| settings.get(key)).map(String::len).max();
    let mut chosen = Vec::new();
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
        let name = match key.rsplit('.').next().unwrap_or(key) {
            "learning_rate" => "lr",
            name => name,
        };
        match settings.get(*key) {
            Some(value) if name == "kind" => value.clone(),
            Some(value) => format!("{name} {value}"),
            None => format!("no {name}"),
        }
    };
    keys.iter().map(part).collect::<Vec<_>>().join(", ")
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
