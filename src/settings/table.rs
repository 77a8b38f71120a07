//! Asks a table for its keys, and reports those that are missing or left over.

use std::fmt::Display;

use toml_edit::TableLike;

use super::node::Node;
use super::{Asked, Document, FromValue, KeyPath, Kind, Value};
use crate::diag::{Error, MOST_MISTAKES, Result, Span, nearest};

/// A table in any of TOML's spellings. Ask for every key that it may have, then call [`Table::finish`].
#[must_use = "`finish` reports unknown and missing keys"]
pub struct Table<'a> {
    document: &'a Document,
    name: String,
    path: KeyPath,
    table: &'a dyn TableLike,
    span: Option<Span>,
    known: Vec<&'static str>,
    missing: Vec<&'static str>,
}

impl<'a> Table<'a> {
    pub(super) fn new(
        document: &'a Document,
        (name, path): (String, KeyPath),
        table: &'a dyn TableLike,
        span: Option<Span>,
    ) -> Self {
        Self { document, name, path, table, span, known: Vec::new(), missing: Vec::new() }
    }

    /// The dotted path, such as `readers.train`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The table's key in the file.
    pub fn span(&self) -> Option<Span> {
        self.span.clone()
    }

    /// Records a mistake, placed at this table unless it has a place already.
    pub fn report(&self, error: Error) {
        self.document.report(error.at(self.span()));
    }

    /// Records the error, if there is one.
    pub fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Looks at a key without making it a known one.
    pub fn peek(&self, key: &str) -> Option<Value<'a>> {
        let (key, item) = self.table.get_key_value(key)?;
        let (node, path) = (Node::of(item)?, self.path.key(key.get()));
        let name = if self.name.is_empty() { key.get().into() } else { format!("{}.{}", self.name, key.get()) };
        Some(Value { document: self.document, name, path, key, node })
    }

    pub fn value(&mut self, key: &'static str) -> Option<Value<'a>> {
        if !self.known.contains(&key) {
            self.known.push(key);
        }
        self.note(key, |_| {});
        self.peek(key)
    }

    /// As [`Table::value`], but a missing key is a mistake.
    pub fn required_value(&mut self, key: &'static str) -> Option<Value<'a>> {
        let value = self.value(key);
        self.note(key, |asked| asked.is_required = true);
        if value.is_none() {
            self.missing.push(key);
        }
        value
    }

    pub fn get<T: FromValue>(&mut self, key: &'static str) -> Option<T> {
        self.describe::<T>(key);
        self.value(key)?.get()
    }

    pub fn get_or<T: FromValue + Display>(&mut self, key: &'static str, default: T) -> T {
        self.describe_default(key, &default);
        self.get(key).unwrap_or(default)
    }

    pub fn require<T: FromValue>(&mut self, key: &'static str) -> Option<T> {
        self.describe::<T>(key);
        self.required_value(key)?.get()
    }

    /// The option that the key's text names.
    pub fn choice<T: Clone>(&mut self, key: &'static str, options: &[(&str, T)]) -> Option<T> {
        self.offer(key, options);
        let choice = self.value(key)?.choice(options);
        self.check(choice)
    }

    pub fn table(&mut self, key: &'static str) -> Option<Table<'a>> {
        self.note(key, |asked| asked.kind = Kind::Table);
        self.value(key)?.table()
    }

    /// Tells forms the type of a key that is read through [`Table::value`].
    pub fn describe<T: FromValue>(&self, key: &str) {
        self.note(key, |asked| asked.kind = T::KIND);
    }

    pub fn describe_default(&self, key: &str, default: &impl Display) {
        self.note(key, |asked| asked.default = Some(default.to_string()));
    }

    /// Tells forms the options of a key that is read through [`Table::value`].
    pub fn offer<T>(&self, key: &str, options: &[(&str, T)]) {
        let choices = options.iter().map(|&(name, _)| name.into()).collect();
        self.note(key, |asked| (asked.kind, asked.choices) = (Kind::Choice, choices));
    }

    /// Tells forms that the other settings leave a key without a use.
    pub fn withhold(&self, key: &str) {
        self.note(key, |asked| asked.is_withheld = true);
    }

    fn note(&self, key: &str, change: impl FnOnce(&mut Asked)) {
        change(self.document.asked.borrow_mut().entry(self.path.key(key)).or_default());
    }

    /// Ends the reading of a table whose keys the user names, such as `[network]`: returns those not asked for.
    pub fn rest(self) -> Vec<Value<'a>> {
        let rest: Vec<_> = self.unknown().collect();
        self.missing.iter().for_each(|key| self.report_missing(key));
        rest
    }

    /// Reports the keys that are other tools' names for ours. Each pair is their name, and then ours.
    pub fn refuse_foreign(&mut self, names: &[(&'static str, &str)]) {
        for &(foreign, ours) in names {
            if let Some(value) = self.peek(foreign).and_then(|_| self.value(foreign)) {
                let error = Error::input(format!("unknown key `{}`", value.name())).at(value.key_span());
                self.report(error.hint(format!("here it is called `{ours}`")));
            }
        }
    }

    /// Reports the keys that were not asked for, and the required ones that are missing and not just misspelt.
    pub fn finish(mut self) {
        for value in self.unknown().take(MOST_MISTAKES + 1).collect::<Vec<_>>() {
            let error = Error::input(format!("unknown key `{}`", value.name)).at(value.key_span());
            let meant = nearest(value.key(), self.known.iter().copied());
            self.report(match self.inner_table_with(value.key()).filter(|_| meant.is_none()) {
                Some(inner) => error.hint(format!("did you mean `{inner}.{}`?", value.key())),
                None => error.suggest(value.key(), &self.known),
            });
            self.missing.retain(|&key| Some(key) != meant);
        }
        self.missing.iter().for_each(|key| self.report_missing(key));
    }

    fn inner_table_with(&self, key: &str) -> Option<&'a str> {
        self.table.iter().find(|(_, item)| item.get(key).is_some()).map(|(name, _)| name)
    }

    fn unknown(&self) -> impl Iterator<Item = Value<'a>> {
        self.table.iter().filter(|(key, _)| !self.known.contains(key)).filter_map(|(key, _)| self.peek(key))
    }

    fn report_missing(&self, key: &str) {
        let owner = if self.name.is_empty() { "the file".into() } else { format!("`{}`", self.name) };
        self.report(Error::input(format!("{owner} needs the key `{key}`")));
    }
}
