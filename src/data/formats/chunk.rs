//! What every deserializer produces, and the builder that it does so with.
//!
//! A *row* is one sequence of a file. A bad row keeps its place, with placeholders for what could not be read, so that
//! positions, joins and splits do not depend on which fields were wanted.

use std::collections::HashMap;
use std::path::PathBuf;

use super::Request;
use crate::data::column::{Cells, Column, View};
use crate::data::runs::Runs;
use crate::diag::{Diagnostic, Error, Result};

/// The longest stretch of a bad value that a message quotes.
const QUOTED_CHARS: usize = 60;
/// The most placeholder values in a chunk. A wrongly declared wide input would otherwise fill memory with them.
const MOST_PLACEHOLDER_VALUES: usize = 1 << 22;

/// What rows are matched by across files.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Keys {
    #[default]
    Positions,
    Numbers(Runs),
    Names(Vec<String>),
    /// They match only other files, and are as positions to anything else.
    Files(Vec<ListedFile>),
}

/// An image in a folder or an archive.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedFile {
    /// Its path from there.
    pub name: String,
    /// The same in lower case, without the extension and without what a pattern adds to it.
    pub stem: String,
}

#[derive(Clone, Debug)]
pub struct BadRow {
    pub row: usize,
    pub diagnostic: Diagnostic,
}

#[derive(Default)]
pub struct Chunk {
    pub rows: usize,
    pub keys: Keys,
    /// The line on which each row starts. Empty if the file has none.
    pub lines: Runs,
    /// For each field of the request, its samples and the words that their codes stand for.
    pub fields: Vec<(View, Vec<String>)>,
    pub bad: Vec<BadRow>,
    /// Whether so much is bad that the fields are incomplete, and no row may be skipped.
    pub is_spoilt: bool,
    /// Of the bytes that were parsed.
    pub hash: u64,
}

/// The form in which a field's samples are collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Dense(usize),
    /// With its width, or `None` if the largest index decides that.
    Sparse(Option<usize>),
    Words,
}

pub struct FieldBuilder {
    pub form: Form,
    /// The values of dense samples, or of sparse entries.
    pub values: Vec<f64>,
    /// The indices of sparse entries, or the codes of words.
    pub indices: Vec<u32>,
    starts: Vec<u32>,
    samples: u32,
    placeholder_values: usize,
    spans: Vec<[u32; 2]>,
    words: HashMap<Box<str>, u32>,
}

impl FieldBuilder {
    fn new(form: Form) -> Self {
        let (values, indices, spans, words) = Default::default();
        Self { form, values, indices, starts: vec![0], samples: 0, placeholder_values: 0, spans, words }
    }

    /// Adds a whole sample.
    pub fn push_word(&mut self, word: &str) {
        self.push_words(word, 1);
    }

    /// Adds `count` samples that are alike.
    #[inline]
    pub fn push_words(&mut self, word: &str, count: u32) {
        let next = self.words.len() as u32;
        let code = self.words.get(word).copied().unwrap_or_else(|| *self.words.entry(word.into()).or_insert(next));
        self.indices.extend(std::iter::repeat_n(code, count as usize));
        self.samples += count;
    }

    /// Makes a sample of the values that were pushed since the last.
    pub fn end_sample(&mut self) {
        if let Form::Sparse(_) = self.form {
            self.starts.push(self.indices.len() as u32);
        }
        self.samples += 1;
    }

    /// An index that the unfinished sparse sample has twice.
    pub fn repeated_index(&self) -> Option<u32> {
        let indices = &self.indices[self.starts[self.samples as usize] as usize..];
        if indices.is_sorted_by(|a, b| a < b) {
            return None;
        }
        // A filter on the low bits clears almost every index without sorting.
        let mut seen = [0u64; 256];
        let mut suspects = indices.iter().enumerate().filter(|&(_, &index)| {
            let (word, bit) = (&mut seen[(index / 64 % 256) as usize], 1 << (index % 64));
            std::mem::replace(word, *word | bit) & bit != 0
        });
        if indices.len() <= 512 {
            return suspects.find(|&(at, index)| indices[..at].contains(index)).map(|(_, &index)| index);
        }
        let mut sorted = indices.to_vec();
        sorted.sort_unstable();
        sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
    }

    /// Replaces the unfinished sample by an empty one.
    pub fn push_placeholder(&mut self) {
        let samples = self.samples as usize;
        match self.form {
            Form::Words => return self.push_word(""),
            Form::Dense(width) => {
                self.placeholder_values = self.placeholder_values.saturating_add(width);
                if !self.is_spoilt() {
                    self.values.truncate(samples * width);
                    self.values.resize((samples + 1) * width, 0.0);
                }
            }
            Form::Sparse(_) => {
                self.values.truncate(self.starts[samples] as usize);
                self.indices.truncate(self.starts[samples] as usize);
            }
        }
        self.end_sample();
    }

    fn is_spoilt(&self) -> bool {
        self.placeholder_values > MOST_PLACEHOLDER_VALUES
    }

    /// The samples of the unfinished row.
    pub fn row_samples(&self) -> u32 {
        self.samples - self.spans.last().map_or(0, |span| span[1])
    }

    fn end_row(&mut self) {
        if self.row_samples() == 0 {
            self.push_placeholder();
        }
        self.spans.push([self.samples - self.row_samples(), self.samples]);
    }

    fn finish(mut self, precise: bool) -> (View, Vec<String>) {
        self.indices.shrink_to_fit();
        let cells = Cells::narrowest(&self.values, precise);
        let column = match self.form {
            Form::Dense(width) => Column::Dense { width, cells },
            Form::Sparse(width) => {
                let width = width.unwrap_or_else(|| self.indices.iter().max().map_or(1, |&last| last as usize + 1));
                Column::Sparse { width, starts: self.starts, indices: self.indices, cells }
            }
            Form::Words => Column::Codes(self.indices),
        };
        let mut words = vec![String::new(); self.words.len()];
        self.words.into_iter().for_each(|(word, code)| words[code as usize] = word.into());
        (View::new(column, self.spans), words)
    }
}

/// Where a row stands in its file.
#[derive(Clone, Copy, Debug)]
pub enum At {
    Line(usize),
    /// From 0, in a file without lines.
    Row(usize),
}

impl At {
    pub fn place(self, error: Error, path: impl Into<PathBuf>) -> Error {
        match self {
            Self::Line(line) => error.on_line(path, line),
            Self::Row(row) => error.within(format_args!("row {}", row + 1)).in_file(path),
        }
    }
}

pub struct ChunkBuilder<'a> {
    pub fields: Vec<FieldBuilder>,
    pub keys: Keys,
    request: &'a Request,
    chunk: Chunk,
}

impl<'a> ChunkBuilder<'a> {
    pub fn new(request: &'a Request, forms: &[Form], parsed_bytes: &[u8]) -> Self {
        let chunk = Chunk { hash: xxhash_rust::xxh3::xxh3_64(parsed_bytes), ..Chunk::default() };
        Self {
            fields: forms.iter().map(|&form| FieldBuilder::new(form)).collect(),
            keys: Keys::Positions,
            request,
            chunk,
        }
    }

    /// Marks the unfinished row as bad. Its first fault is the one reported.
    #[cold]
    pub fn fail(&mut self, at: At, error: Error) {
        if self.chunk.bad.last().is_none_or(|bad| bad.row != self.chunk.rows) {
            let diagnostic = at.place(error, &self.request.path).diagnostics.swap_remove(0);
            self.chunk.bad.push(BadRow { row: self.chunk.rows, diagnostic });
        }
    }

    /// If the unfinished sample of `field` could not be read, replaces it and marks the row as bad.
    pub fn check(&mut self, field: usize, at: At, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.fields[field].push_placeholder();
            self.fail(at, error);
        }
    }

    /// Ends a row that must have samples of every field, and just one where the input is no sequence.
    pub fn end_sequence(&mut self, at: At) {
        for (index, field) in self.request.fields.iter().enumerate() {
            let (name, samples) = (field.name(), self.fields[index].row_samples());
            if samples == 0 {
                self.fail(at, Error::input(format!("the field `{name}` is missing here")));
            } else if samples > 1 && !field.sequence {
                let error = Error::input(format!("`{name}` has {samples} samples here, but its input takes 1"));
                self.fail(at, error.hint("give the input `sequence=true`, or the reader `frame_mode = true`"));
            }
        }
        self.end_row(at);
    }

    pub fn end_row(&mut self, at: At) {
        self.fields.iter_mut().for_each(FieldBuilder::end_row);
        if let At::Line(line) = at {
            self.chunk.lines.push(line as u64);
        }
        self.chunk.rows += 1;
    }

    pub fn finish(self) -> Chunk {
        let is_spoilt = self.fields.iter().any(FieldBuilder::is_spoilt);
        let fields = self.fields.into_iter().map(|field| field.finish(self.request.precise)).collect();
        Chunk { fields, is_spoilt, keys: self.keys, ..self.chunk }
    }
}

/// Bytes of a file as a message may quote them.
pub fn excerpt(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * QUOTED_CHARS + 4)]);
    let mut shown: String = text.chars().take(QUOTED_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    if text.chars().count() > QUOTED_CHARS {
        shown.push('…');
    }
    shown
}

pub const SAVE_AS_UTF8: &str = "save the file with the encoding UTF-8, which Excel calls \"CSV UTF-8\"";

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .map_err(|_| Error::input(format!("`{}` is not UTF-8 text", excerpt(bytes))).hint(SAVE_AS_UTF8))
}

/// The error for a value that [`Request::holds`] refuses.
#[cold]
pub fn not_finite(name: &str, value: f64) -> Error {
    if value.is_finite() {
        Error::input(format!("`{name}` has the value {value:e}, which is too large for f32"))
            .hint("set `dtype = \"f64\"`")
    } else {
        Error::input(format!("`{name}` has the value {value}, which is not a finite number"))
    }
}

#[cold]
pub fn wrong_size(name: &str, found: usize, wanted: usize) -> Error {
    Error::input(format!("`{name}` has {found} values, but its input takes {wanted}"))
}
