//! Reads typed settings out of a TOML file, remembering where each one stands.
//!
//! A getter never stops the reading: it records its mistake in the [`Document`] and returns `None`, so that all
//! independent mistakes are reported together. A key that nobody asked for is a mistake too. The document also
//! notes which keys were asked for, and as what.

mod convert;
pub mod edit;
mod key;
mod node;

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use toml_edit::TableLike;

pub use self::convert::{Fraction, FromValue, Located, NonNegative, OneOrMore, Positive};
pub use self::key::{Asked, KeyPath, Kind, Step};
use self::node::Node;
use crate::diag::{Diagnostic, Error, Place, Result, Source, Span, nearest, quoted};

/// A parsed file, and the mistakes found in it so far.
pub struct Document {
    source: Arc<Source>,
    root: toml_edit::Table,
    mistakes: RefCell<Vec<Diagnostic>>,
    asked: RefCell<IndexMap<KeyPath, Asked>>,
}

impl Document {
    pub fn parse(source: &Arc<Source>) -> Result<Self> {
        let parsed = toml_edit::Document::parse(source.text.as_str()).map_err(|error| {
            let span = error.span().map(|bytes| Span::new(source, bytes));
            Error::input(format!("this is not valid TOML: {}", error.message())).at(span).in_file(&source.path)
        })?;
        Ok(Self {
            source: source.clone(),
            root: parsed.into_table(),
            mistakes: RefCell::default(),
            asked: RefCell::default(),
        })
    }

    pub fn root(&self) -> Table<'_> {
        Table::new(self, (String::new(), KeyPath::default()), &self.root, None)
    }

    pub fn report(&self, error: Error) {
        self.mistakes.borrow_mut().extend(error.in_file(&self.source.path).diagnostics);
    }

    /// Records the error, if there is one.
    pub fn check<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// The keys that have been asked for so far, whether the file has them or not.
    pub fn take_asked(&self) -> IndexMap<KeyPath, Asked> {
        self.asked.take()
    }

    pub fn has_mistakes(&self) -> bool {
        !self.mistakes.borrow().is_empty()
    }

    /// Fails with all recorded mistakes, in the order of the file.
    pub fn finish(self) -> Result<()> {
        let mut mistakes = self.mistakes.into_inner();
        mistakes.sort_by_key(|mistake| match &mistake.place {
            Some(Place::Span(span)) => span.bytes.start,
            _ => usize::MAX,
        });
        mistakes.dedup();
        Error::unless_empty(mistakes)
    }

    fn span(&self, bytes: Option<Range<usize>>) -> Option<Span> {
        bytes.map(|bytes| Span::new(&self.source, bytes))
    }
}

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
    fn new(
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

    /// Reports the keys that were not asked for, and the required ones that are missing and not just misspelt.
    pub fn finish(mut self) {
        for value in self.unknown().collect::<Vec<_>>() {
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

/// What stands under a key, or an item of the list there.
#[derive(Clone)]
pub struct Value<'a> {
    document: &'a Document,
    name: String,
    path: KeyPath,
    key: &'a toml_edit::Key,
    node: Node<'a>,
}

impl<'a> Value<'a> {
    /// The dotted path, such as `learner.kind`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The last part of the path.
    pub fn key(&self) -> &'a str {
        self.key.get()
    }

    pub fn key_span(&self) -> Option<Span> {
        self.document.span(self.key.span())
    }

    /// The value as written, quotes included. For a table under a header, the header.
    pub fn span(&self) -> Option<Span> {
        let bytes = match self.node {
            Node::Value(value) => value.span(),
            Node::Table(table) if !table.is_implicit() => table.span(),
            Node::Table(_) | Node::Tables(_) => None,
        };
        self.document.span(bytes).or_else(|| self.key_span())
    }

    /// `None` for tables that are not written inline.
    pub fn raw(&self) -> Option<&'a toml_edit::Value> {
        match self.node {
            Node::Value(value) => Some(value),
            Node::Table(_) | Node::Tables(_) => None,
        }
    }

    /// Converts the value, and records the mistake if that fails.
    pub fn get<T: FromValue>(&self) -> Option<T> {
        self.document.check(T::from_value(self))
    }

    /// Records a mistake, placed at this value unless it has a place already.
    pub fn report(&self, error: Error) {
        self.document.report(error.at(self.span()));
    }

    /// The error that says what the value must be, such as "a number above 0".
    pub fn expected(&self, what: &str) -> Error {
        let found = match self.raw() {
            Some(toml_edit::Value::Array(items)) if items.is_empty() => "an empty list".into(),
            _ if self.items().is_some() => "a list".into(),
            _ if self.as_table().is_some() => "a table".into(),
            _ => self.span().map(|span| span.text().to_owned()).unwrap_or_default(),
        };
        Error::input(format!("`{}` must be {what}, not {found}", self.name)).at(self.span())
    }

    pub fn choice<T: Clone>(&self, options: &[(&str, T)]) -> Result<T> {
        let names: Vec<&str> = options.iter().map(|&(name, _)| name).collect();
        let text = String::from_value(self).map_err(|_| self.expected(&format!("one of {}", quoted(&names))))?;
        let option = options.iter().find(|(name, _)| *name == text).map(|(_, option)| option.clone());
        option.ok_or_else(|| {
            Error::input(format!("`{}` cannot be `{text}`", self.name)).suggest(&text, names).at(self.span())
        })
    }

    /// `None` if this is no list.
    pub fn items(&self) -> Option<Vec<Self>> {
        let item = |(index, node)| Self { node, path: self.path.index(index), ..self.clone() };
        Some(self.node.items()?.into_iter().enumerate().map(item).collect())
    }

    /// `None` if this is no table.
    pub fn as_table(&self) -> Option<Table<'a>> {
        Some(Table::new(self.document, (self.name.clone(), self.path.clone()), self.node.table()?, self.span()))
    }

    /// As [`Value::as_table`], but anything else is recorded as a mistake.
    pub fn table(&self) -> Option<Table<'a>> {
        self.document.check(self.as_table().ok_or_else(|| self.expected("a table")))
    }
}
