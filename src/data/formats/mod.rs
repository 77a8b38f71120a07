//! The deserializers. Each cuts a file into chunks and says how to parse one; it knows nothing of joining, shuffling,
//! caching or threads.

mod array;
mod cbf;
mod chunk;
mod csv;
mod csv_header;
mod ctf;
mod file;
mod htk;
mod images;
mod npy;
mod parquet;
mod table;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::cbf::{MAGIC as CBF_MAGIC, VERSION as CBF_VERSION};
pub use self::chunk::{At, BadRow, Chunk, Keys, ListedFile, SAVE_AS_UTF8};
pub use self::file::{is_compressed, read_text, unreadable};
pub use self::images::{Patterns, warnings as image_warnings};
pub use self::table::{ColumnIndex, find_column, is_gap};
pub use self::text::for_each_token;
use super::spec::{Format, TextSpec};
use crate::diag::{Error, Result};

/// What is wanted of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub path: PathBuf,
    pub format: Format,
    pub patterns: Patterns,
    pub fields: Vec<Field>,
    /// What paths inside the file start from.
    pub folder: PathBuf,
    /// Whether values are kept in f64.
    pub precise: bool,
    pub chunk_bytes: usize,
    pub memory_bytes: usize,
    pub max_errors: usize,
    /// Whether a CSV file starts with its data, so that its columns are named by number.
    pub headerless: bool,
    pub text: TextSpec,
    /// Whether a text is one stream of tokens, and not a sequence a line.
    pub running_text: bool,
}

impl Request {
    /// Whether `value` is finite in the experiment's precision.
    #[inline]
    fn holds(&self, value: f64) -> bool {
        if self.precise { value.is_finite() } else { (value as f32).is_finite() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Field {
    /// Several only for the columns of a table.
    pub names: Vec<String>,
    pub role: Role,
    /// The values in a sample, where the input says so.
    pub size: Option<usize>,
    pub sparse: bool,
    /// Whether a row may have several samples.
    pub sequence: bool,
    /// Whether empty cells are read, as NaN or the empty word.
    pub gaps: bool,
}

impl Field {
    pub fn name(&self) -> &str {
        &self.names[0]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Numbers, unless the file has one label where the input is a vector.
    #[default]
    Sample,
    Numbers,
    /// Text that is only compared: a category, or what rows are grouped by.
    Words,
}

/// The parsing of one chunk, which any thread may do.
pub struct Job {
    pub parse: Box<dyn Fn() -> Result<Chunk> + Send + Sync>,
    /// Whether `parse` holds no data and is about as fast as reading the file, so that its result need not be kept.
    pub rereads: bool,
    pub bytes: usize,
}

impl Job {
    fn once(bytes: usize, parse: impl Fn() -> Result<Chunk> + Send + Sync + 'static) -> Self {
        Self { parse: Box::new(parse), rereads: false, bytes }
    }

    fn rereading(bytes: usize, parse: impl Fn() -> Result<Chunk> + Send + Sync + 'static) -> Self {
        Self { rereads: true, ..Self::once(bytes, parse) }
    }
}

/// Takes the jobs of a file in order. An error ends the reading.
pub type Sink<'a> = &'a mut dyn FnMut(Job) -> Result<()>;

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let read = match request.format {
        Format::Ctf => ctf::read,
        Format::Cbf => cbf::read,
        Format::Csv => csv::read,
        Format::Idx => array::read_idx,
        Format::Npy => npy::read,
        Format::Parquet => parquet::read,
        Format::Images => images::read,
        Format::Text => text::read,
        Format::Htk => htk::read_features,
        Format::Mlf => htk::read_labels,
    };
    read(request, sink).map_err(|error| error.in_file(&request.path))
}

/// The first chunks of a file, up to about `bytes` of it.
pub fn read_start(request: Request, bytes: usize) -> Result<Vec<Chunk>> {
    let (mut chunks, mut done_bytes) = (Vec::new(), 0);
    let outcome = read(&Arc::new(request), &mut |job| {
        chunks.push((job.parse)()?);
        done_bytes += job.bytes;
        if done_bytes < bytes { Ok(()) } else { Err(Error::input("that is enough")) }
    });
    if done_bytes < bytes { outcome.map(|()| chunks) } else { Ok(chunks) }
}

/// A field as a file's header, or else its first chunk, shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Found {
    pub name: String,
    /// Where the file states it.
    pub shape: Option<Vec<usize>>,
    /// Of an array.
    pub rows: Option<usize>,
    pub sparse: bool,
    pub sequence: bool,
    /// Whether it holds words or whole numbers, one a sample.
    pub discrete: bool,
}

impl Found {
    fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// All the fields of a file. A table's header is the row that has the names of the request's fields.
pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let survey = match request.format {
        Format::Ctf => ctf::survey,
        Format::Cbf => cbf::survey,
        Format::Csv => csv::survey,
        Format::Idx => array::survey_idx,
        Format::Npy => npy::survey,
        Format::Parquet => parquet::survey,
        Format::Images => images::survey,
        Format::Text => text::survey,
        Format::Htk => |_: &_| Ok(vec![Found { sequence: true, ..Found::named("features") }]),
        Format::Mlf => {
            |_: &_| Ok(vec![Found { sequence: true, sparse: true, discrete: true, ..Found::named("states") }])
        }
    };
    survey(request).map_err(|error| error.in_file(&request.path))
}
