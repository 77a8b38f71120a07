//! The words for each key, from `keys.toml`.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml_edit::DocumentMut;

use crate::settings::KeyPath;

static KEYS: LazyLock<Vec<(String, String, Wording)>> = LazyLock::new(|| {
    let document: DocumentMut = include_str!("keys.toml").parse().expect("it is TOML");
    let scopes = document.iter().filter_map(|(scope, keys)| Some((scope, keys.as_table()?)));
    let keys = scopes.flat_map(|(scope, keys)| keys.iter().map(move |(key, item)| (scope, key, item.as_value())));
    let described = keys.enumerate().map(|(order, (scope, key, value))| {
        let wording = value.and_then(|value| Wording::deserialize(value.clone().into_deserializer()).ok());
        (scope.into(), key.into(), Wording { order, ..wording.expect("each key has a wording") })
    });
    described.collect()
});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wording {
    pub label: String,
    pub help: String,
    pub unset: Option<String>,
    pub unit: Option<String>,
    pub common: bool,
    pub names: Option<Names>,
    pub section: Option<String>,
    #[serde(skip)]
    pub(super) order: usize,
}

/// What a key's value is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Names {
    Nodes,
    Metrics,
    Scores,
    Readers,
    Columns,
}

impl Wording {
    /// A key that has no words yet goes by its name, after the others.
    pub(super) fn of(path: &KeyPath) -> Self {
        let keys: Vec<&str> = path.keys().collect();
        let scopes: &[&str] = match keys[..] {
            [_] => &["file"],
            ["learner", "groups", _, _] => &["groups", "learner"],
            ["learner", "schedule", _] => &["schedule", "early_stopping"],
            ["readers", _, _] => &["readers"],
            ["readers", _, "streams", _, _] => &["streams", "readers"],
            [.., ref table, _] => std::slice::from_ref(table),
            [] => &[],
        };
        let in_scope = |scope: &&str| KEYS.iter().find(|(own, key, _)| own == scope && key == path.name());
        let known = scopes.iter().find_map(in_scope).map(|(.., wording)| wording.clone());
        let is_borrowed = scopes.first().is_some_and(|own| in_scope(own).is_none());
        match known {
            Some(known) => Self { order: known.order + usize::from(is_borrowed) * KEYS.len(), ..known },
            None => Self { label: path.name().into(), order: usize::MAX, ..Self::default() },
        }
    }
}
