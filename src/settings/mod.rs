//! Reads typed settings out of a TOML file, remembering where each one stands.
//!
//! A getter never stops the reading: it records its mistake in the [`Document`] and returns `None`, so that all
//! independent mistakes are reported together. A key that nobody asked for is a mistake too. The document also
//! notes which keys were asked for, and as what.

mod convert;
pub mod edit;
mod key;
mod node;
mod table;
mod value;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;

pub use self::convert::{Fraction, FromValue, Located, NonNegative, OneOrMore, Positive};
pub use self::key::{Asked, KeyPath, Kind, Step};
pub use self::table::Table;
pub use self::value::Value;
use crate::diag::{Diagnostic, Error, Place, Result, Source, Span};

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
