//! What an experiment says about its readers, as plain data.
//!
//! A model stores a [`ReaderSpec`] without its files, so the serialized names are a stored format.

mod file;
mod stream;
mod transform;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::file::*;
pub use self::stream::*;
pub use self::transform::*;
use crate::diag::{Error, Result, Span};

/// The reader that preprocessing is fitted on.
pub const TRAINING_READER: &str = "train";

/// An input of the network that a reader must feed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    pub name: String,
    /// `None` leaves the size to the data.
    pub shape: Option<Vec<usize>>,
    pub sparse: bool,
    /// The name of its sequence axis.
    pub sequence: Option<String>,
}

impl Input {
    /// The number of values in a sample.
    pub fn size(&self) -> Option<usize> {
        self.shape.as_ref().map(|shape| shape.iter().product())
    }
}

/// One `[readers.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderSpec {
    /// What relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub file: Option<FileSpec>,
    /// Takes the data, and how it is read, from another reader.
    #[serde(skip)]
    pub split: Option<Split>,
    #[serde(skip)]
    pub randomize: bool,
    /// The number of sequences that are shuffled together, if fewer than fit in memory.
    #[serde(skip)]
    pub shuffle_window: Option<usize>,
    /// The number of shuffled sequences that are sorted by length together.
    #[serde(skip)]
    pub bucket: Option<usize>,
    /// The steps of truncated back-propagation.
    #[serde(skip)]
    pub truncate: Option<usize>,
    #[serde(skip)]
    pub max_errors: usize,
    #[serde(skip)]
    pub memory_bytes: Option<usize>,
    #[serde(skip)]
    pub span: Option<Span>,
    /// For what was trained before version 0.3: folders are joined by position, no input is a mask, and no image
    /// follows another.
    #[serde(skip)]
    pub predates_masks: bool,

    /// Whether a CSV file starts with its data, so that its columns are called `1`, `2` and so on.
    pub headerless: bool,
    /// Whether each step of a sequence stands alone.
    pub frame_mode: bool,
    /// The column whose equal values make rows into a sequence.
    pub group: Option<String>,
    /// The rows or tokens in a sliding window.
    pub window: Option<usize>,
    pub stride: Option<usize>,
    pub text: TextSpec,
    /// By input, in the order of the file.
    pub streams: Vec<StreamSpec>,
}

impl ReaderSpec {
    /// A reader of one file, with every default.
    pub fn of_file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(FileSpec { path: path.into(), ..FileSpec::default() }), ..Self::default() }
    }

    /// This reader with the way that `other` turns a file into samples. Files stay as they are.
    pub fn reading_like(self, other: &Self) -> Self {
        let unfiled = |stream: &StreamSpec| StreamSpec { file: None, ..stream.clone() };
        let Self { headerless, frame_mode, group, window, stride, text, .. } = other.clone();
        Self {
            headerless,
            frame_mode,
            group,
            window,
            stride,
            text,
            streams: other.streams.iter().map(unfiled).collect(),
            ..self
        }
    }

    /// The file that sets the order and the ids.
    pub fn main_file(&self) -> Option<&FileSpec> {
        self.files().next()
    }

    /// Whether images without a partner are left out.
    pub fn skips_unmatched(&self) -> bool {
        self.streams.iter().any(|stream| stream.missing == Missing::Skip)
    }

    /// Its own file, and those of its streams.
    pub fn files(&self) -> impl Iterator<Item = &FileSpec> {
        self.file.iter().chain(self.streams.iter().flat_map(|stream| &stream.file))
    }

    /// What is said of `input`, which may be nothing.
    pub fn stream(&self, input: &str) -> StreamSpec {
        let given = self.streams.iter().find(|stream| stream.input == input).cloned();
        given.unwrap_or_else(|| StreamSpec { input: input.into(), span: self.span.clone(), ..StreamSpec::default() })
    }
}

/// A part of another reader's data, which that reader then goes without.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub from: String,
    /// Of all the other reader's data.
    pub fraction: f64,
    /// Stands in place of the fraction, which is then 0.
    pub fold: Option<Fold>,
    pub method: SplitMethod,
}

/// One of some equal parts, which together hold just what the other splits leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    /// From 0.
    pub index: usize,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SplitMethod {
    /// In order for windows, else at random.
    Default,
    /// The end of the data.
    InOrder,
    /// At random, with the same share of each value of this column or input.
    Stratify(String),
    /// At random, never parting rows that have the same value in this column or input.
    KeepTogether(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextSpec {
    pub tokens: Tokens,
    pub lowercase: bool,
    /// The most tokens to keep, the one for unknown tokens included.
    pub vocabulary: Option<usize>,
    /// The token before each line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_token: Option<String>,
    /// The token after each line, in place of [`LINE_END`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_token: Option<String>,
    /// Whether a combining mark at the end of a word is a token, as in the vocabularies of models that do not say.
    #[serde(default = "always")]
    pub parts_accents: bool,
}

fn always() -> bool {
    true
}

pub const LINE_END: &str = "\n";

impl TextSpec {
    pub fn line_end(&self) -> &str {
        self.end_token.as_deref().unwrap_or(LINE_END)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tokens {
    #[default]
    Words,
    Characters,
}

/// All the readers of an experiment, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readers(pub BTreeMap<String, ReaderSpec>);

impl Readers {
    /// Whether the seed decides which rows are held out.
    pub fn splits_at_random(&self) -> bool {
        self.0.iter().any(|(name, reader)| match reader.split.as_ref().map(|split| &split.method) {
            None | Some(SplitMethod::InOrder) => false,
            Some(SplitMethod::Default) => self.origin(name).is_ok_and(|origin| origin.window.is_none()),
            Some(_) => true,
        })
    }

    /// The splits that divide the same data as `name` does: `test` first, so that in order of time it comes last.
    pub fn splits_of(&self, name: &str) -> Vec<(&str, &Split)> {
        let origin = self.0.get(name).and_then(|reader| reader.split.as_ref()).map_or(name, |split| &split.from);
        let splits = self.0.iter().filter_map(|(name, reader)| Some((name.as_str(), reader.split.as_ref()?)));
        let mut splits: Vec<_> = splits.filter(|(_, split)| split.from == origin).collect();
        splits.sort_by_key(|&(name, split)| (split.fold.is_some(), name != "test"));
        splits
    }

    pub fn set_predates_masks(&mut self, predates: bool) {
        self.0.values_mut().for_each(|reader| reader.predates_masks = predates);
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The training reader first, and the test reader last.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.0.keys().map(String::as_str).collect();
        names.sort_by_key(|&name| (name != TRAINING_READER, name == "test"));
        names
    }

    pub fn get(&self, name: &str) -> Result<&ReaderSpec> {
        self.0.get(name).ok_or_else(|| {
            let error = Error::input(format!("there is no reader `{name}`")).suggest(name, self.0.keys());
            error.hint(format!("add a `[readers.{name}]` table with a `path`"))
        })
    }

    /// The reader that says where the data of `name` is and how it is read: another one, if `name` is a split.
    pub fn origin(&self, name: &str) -> Result<&ReaderSpec> {
        let reader = self.get(name)?;
        reader.split.as_ref().map_or(Ok(reader), |split| self.get(&split.from))
    }

    /// Fails if a `streams` table names something that is not among the network's `inputs`.
    pub fn check_streams(&self, inputs: &[&str]) -> Result<()> {
        let streams = self.0.values().flat_map(|reader| &reader.streams);
        let strays = streams.filter(|stream| !inputs.contains(&stream.input.as_str())).flat_map(|stream| {
            let error = Error::input(format!("the network has no input `{}`", stream.input));
            error.suggest(&stream.input, inputs).at(stream.span.clone()).diagnostics
        });
        Error::unless_empty(strays.collect())
    }
}
