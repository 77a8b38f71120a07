//! `KEY=VALUE` changes to the text of an experiment. Everything else in it, comments included, stays as it is.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use toml_edit::{DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use crate::diag::{Error, Result, Source, Span};
use crate::settings::Document;

/// A dotted key and a TOML value. A value that is not TOML is text, since shells strip quotes.
#[derive(Clone, Debug)]
pub struct Override {
    keys: Vec<Key>,
    value: Value,
    written: String,
}

impl FromStr for Override {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (key, value) = written.split_once('=').ok_or("write it as KEY=VALUE, such as training.epochs=3")?;
        let keys = Key::parse(key.trim()).map_err(|error| format!("`{key}` is not a key: {}", error.message()))?;
        let value = value.trim().parse().unwrap_or_else(|_| value.trim().into());
        Ok(Self { keys, value, written: written.into() })
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

impl serde::Serialize for Override {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Override {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl Override {
    /// `value` is written as TOML.
    pub fn new(key: &str, value: impl fmt::Display) -> Result<Self> {
        format!("{key}={value}").parse().map_err(Error::input)
    }

    /// Dotted, without quotes.
    pub fn key(&self) -> String {
        Vec::from_iter(self.keys.iter().map(Key::get)).join(".")
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn apply(&self, document: &mut DocumentMut) -> Result<()> {
        let Some((last, parents)) = self.keys.split_last() else { return Ok(()) };
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for (depth, key) in parents.iter().enumerate() {
            let fresh = if depth == 0 { Item::Table(Table::new()) } else { InlineTable::new().into() };
            table = table.entry(key).or_insert(fresh).as_table_like_mut().ok_or_else(|| {
                let error = Error::input(format!("cannot set `{self}`: `{}` is not a table", key.get()));
                error.hint(format!("set `{}` as a whole", key.get()))
            })?;
        }
        let mut value = self.value.clone();
        match (table.get_mut(last), &value) {
            (Some(Item::Value(old)), _) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            // A table under a header keeps its place in the file.
            (Some(Item::Table(old)), Value::InlineTable(new)) if !old.is_dotted() => {
                old.clear();
                old.extend(new.iter().map(|(key, value)| (key, value.clone().decorated(" ", ""))));
            }
            _ => drop(table.insert(last, value.into())),
        }
        Ok(())
    }

    /// Whether `span` is in what this has put into its text.
    pub fn has_written(&self, span: &Span) -> bool {
        let written = || {
            let document = toml_edit::Document::parse(span.source.text.as_str()).ok()?;
            let (last, parents) = self.keys.split_last()?;
            let parent = parents.iter().try_fold(document.as_item(), |item, key| item.get(key.get()))?;
            let (key, item) = parent.as_table_like()?.get_key_value(last.get())?;
            Some(key.span()?.start..item.span()?.end)
        };
        written().is_some_and(|bytes| bytes.contains(&span.bytes.start))
    }

    /// The key of `[network]` that this sets.
    fn node(&self) -> Option<&str> {
        match &self.keys[..] {
            [table, key] if table.get() == "network" => Some(key.get()),
            _ => None,
        }
    }
}

pub(super) fn apply(source: Arc<Source>, overrides: &[Override]) -> Result<Arc<Source>> {
    if overrides.is_empty() {
        return Ok(source);
    }
    Document::parse(&source)?;
    let mut document: DocumentMut = source.text.parse().map_err(|error| Error::input(format!("{error}")))?;
    let network = document.get("network").and_then(Item::as_table_like);
    let nodes: Vec<String> = network.into_iter().flat_map(TableLike::iter).map(|(key, _)| key.into()).collect();
    overrides.iter().try_for_each(|one| one.apply(&mut document))?;

    // Any key is valid in `[network]`, so a slip would otherwise change nothing and say nothing.
    let text = document.to_string();
    document.retain(|key, _| !["sweep", "variants"].contains(&key));
    let uses = document.to_string();
    let mentions = |name| uses.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|&word| word == name).count();
    let mut new_nodes = overrides.iter().filter_map(Override::node).filter(|name| !nodes.iter().any(|old| old == name));
    match new_nodes.find(|&name| mentions(name) < 2) {
        Some(name) => {
            Err(Error::input(format!("cannot set `network.{name}`: the network neither has nor uses `{name}`"))
                .suggest(name, &nodes))
        }
        None => Ok(Source::new(&source.path, text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str =
        "# Top\nseed = 1\n\n[network]\nwidth  = 3 # units\n\n[training]\nminibatch = { sequences = 2 }\n";

    fn applied(overrides: &[&str]) -> Result<String> {
        let overrides: Vec<Override> = overrides.iter().map(|text| text.parse().unwrap()).collect();
        apply(Source::new("experiment.toml", TEXT), &overrides).map(|source| source.text.clone())
    }

    #[test]
    fn changes_only_what_is_set() {
        let cases: [(&[&str], String); 6] = [
            (&["network.width=[4, 5]"], TEXT.replace("3 #", "[4, 5] #")),
            (&["seed = 2", "training.minibatch.sequences=8"], TEXT.replace("= 2", "= 8").replace("= 1", "= 2")),
            (&["training={ epochs = 2 }"], TEXT.replace("minibatch = { sequences = 2 }", "epochs = 2")),
            (&["training.loss=cost"], format!("{TEXT}loss = \"cost\"\n")),
            (&["dtype='f64'"], TEXT.replace("1\n", "1\ndtype = 'f64'\n")),
            (&["expect.\"test.error\".max=0.1"], format!("{TEXT}\n[expect]\n\"test.error\" = {{ max = 0.1 }}\n")),
        ];
        for (overrides, expected) in cases {
            assert_eq!(applied(overrides).unwrap(), expected);
        }
    }

    #[test]
    fn refuses_what_could_have_no_effect() {
        for (written, message) in [("network.widht=4", "did you mean `width`"), ("seed.x=1", "`seed` is not a table")] {
            let error = applied(&[written]).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
        assert!(applied(&["network.depth=2", "network.width='2 * depth'"]).is_ok());
    }
}
