//! One value of a file, with its place there.

use super::node::Node;
use super::{Document, FromValue, KeyPath, Table};
use crate::diag::{Error, Result, Span, quoted};

/// What stands under a key, or an item of the list there.
#[derive(Clone)]
pub struct Value<'a> {
    pub(super) document: &'a Document,
    pub(super) name: String,
    pub(super) path: KeyPath,
    pub(super) key: &'a toml_edit::Key,
    pub(super) node: Node<'a>,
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
