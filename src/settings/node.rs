//! A place in a parsed TOML file, whichever of TOML's spellings it has.

use std::ops::Range;

use toml_edit::{ArrayOfTables, Item, Key, TableLike};

#[derive(Clone, Copy)]
pub enum Node<'a> {
    Value(&'a toml_edit::Value),
    Table(&'a toml_edit::Table),
    Tables(&'a ArrayOfTables),
}

impl<'a> Node<'a> {
    pub fn of(item: &'a Item) -> Option<Self> {
        match item {
            Item::None => None,
            Item::Value(value) => Some(Self::Value(value)),
            Item::Table(table) => Some(Self::Table(table)),
            Item::ArrayOfTables(tables) => Some(Self::Tables(tables)),
        }
    }

    pub fn table(self) -> Option<&'a dyn TableLike> {
        match self {
            Self::Value(value) => Some(value.as_inline_table()?),
            Self::Table(table) => Some(table),
            Self::Tables(_) => None,
        }
    }

    pub fn items(self) -> Option<Vec<Self>> {
        match self {
            Self::Value(value) => Some(value.as_array()?.iter().map(Self::Value).collect()),
            Self::Tables(tables) => Some(tables.iter().map(Self::Table).collect()),
            Self::Table(_) => None,
        }
    }

    pub fn children(self) -> Vec<(Option<&'a Key>, Self)> {
        let Some(table) = self.table() else {
            return self.items().into_iter().flatten().map(|item| (None, item)).collect();
        };
        let entries = table.iter().filter_map(|(name, _)| table.get_key_value(name));
        entries.filter_map(|(key, item)| Some((Some(key), Self::of(item)?))).collect()
    }

    /// Whether it is only the first part of dotted keys.
    pub fn is_dotted(self) -> bool {
        self.table().is_some_and(|table| table.is_dotted())
    }

    /// Whether it has bytes of its own: a value, or a header.
    pub fn is_written(self) -> bool {
        match self {
            Self::Value(_) => !self.is_dotted(),
            Self::Table(table) => !table.is_implicit() && !table.is_dotted(),
            Self::Tables(_) => false,
        }
    }

    pub fn span(self) -> Range<usize> {
        let span = match self {
            Self::Value(value) => value.span(),
            Self::Table(table) => table.span(),
            Self::Tables(tables) => tables.span(),
        };
        span.unwrap_or_default()
    }

    /// Its headers and `key = value` lines, those of inner tables too.
    pub fn lines(self, key: Option<&Key>) -> Vec<Range<usize>> {
        if let Self::Value(_) = self {
            return Vec::from_iter(key.and_then(Key::span).map(|key| key.start..self.span().end));
        }
        let inner = self.children().into_iter().flat_map(|(key, child)| child.lines(key));
        self.is_written().then(|| self.span()).into_iter().chain(inner).collect()
    }

    /// Where its last value ends, of those that stand under no further header.
    pub fn own_end(self) -> Option<usize> {
        let ends = self.children().into_iter().filter_map(|(_, child)| match child {
            _ if child.is_dotted() => child.own_end(),
            Self::Value(_) => Some(child.span().end),
            Self::Table(_) | Self::Tables(_) => None,
        });
        ends.max()
    }

    pub fn end(self) -> usize {
        let own = self.is_written().then(|| self.span().end);
        self.children().into_iter().map(|(_, child)| child.end()).chain(own).max().unwrap_or_default()
    }
}
