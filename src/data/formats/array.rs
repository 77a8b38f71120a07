//! Arrays whose first axis counts the rows: what IDX and NPY share, and the IDX header.

use std::io::Read;
use std::sync::Arc;

use super::chunk::{At, Chunk, ChunkBuilder, FieldBuilder, Form, not_finite, utf8};
use super::{Field, Found, Job, Request, Role, Sink, file};
use crate::data::column::{Cells, Column, View};
use crate::diag::{Error, Result, bail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Unsigned,
    Signed,
    Float,
    /// UTF-8, padded with zeros.
    Bytes,
    /// UTF-32, padded with zeros.
    Unicode,
}

#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub kind: Kind,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    pub fn is_text(self) -> bool {
        matches!(self.kind, Kind::Bytes | Kind::Unicode)
    }

    /// Appends the numbers in `bytes`.
    pub fn decode(self, bytes: &[u8], to: &mut Vec<f64>) {
        macro_rules! decode {
            ($type:ty, $widen:expr) => {{
                let each = bytes.as_chunks().0.iter();
                if self.big_endian {
                    to.extend(each.map(|&raw| <$type>::from_be_bytes(raw)).map($widen))
                } else {
                    to.extend(each.map(|&raw| <$type>::from_le_bytes(raw)).map($widen))
                }
            }};
        }
        match (self.kind, self.bytes) {
            (Kind::Unsigned, 1) => decode!(u8, f64::from),
            (Kind::Unsigned, 2) => decode!(u16, f64::from),
            (Kind::Unsigned, 4) | (Kind::Unicode, _) => decode!(u32, f64::from),
            (Kind::Unsigned, _) => decode!(u64, |value| value as f64),
            (Kind::Signed, 1) => decode!(i8, f64::from),
            (Kind::Signed, 2) => decode!(i16, f64::from),
            (Kind::Signed, 4) => decode!(i32, f64::from),
            (Kind::Signed, _) => decode!(i64, |value| value as f64),
            (Kind::Float, 2) => decode!(half::f16, f64::from),
            (Kind::Float, 4) => decode!(f32, f64::from),
            (Kind::Float, _) => decode!(f64, |value| value),
            (Kind::Bytes, _) => decode!(u8, f64::from),
        }
    }

    /// Adds `bytes` as a sample of numbers, which must be finite.
    pub fn push_sample(self, request: &Request, name: &str, bytes: &[u8], to: &mut FieldBuilder) -> Result<()> {
        let before = to.values.len();
        self.decode(bytes, &mut to.values);
        match to.values[before..].iter().find(|&&value| !request.holds(value)) {
            Some(&value) => return Err(not_finite(name, value)),
            None => to.end_sample(),
        }
        Ok(())
    }

    /// Adds `bytes` as a word: the text, or the numbers spelled out.
    pub fn push_word(self, bytes: &[u8], to: &mut FieldBuilder) -> Result<()> {
        let mut values = Vec::new();
        self.decode(bytes, &mut values);
        let word: String = match self.kind {
            Kind::Bytes => utf8(bytes)?.into(),
            Kind::Unicode => values.iter().filter_map(|&code| char::from_u32(code as u32)).collect(),
            // An id has more digits than a float.
            Kind::Signed | Kind::Unsigned if self.bytes == 8 => {
                let spell = |&raw| match (
                    if self.big_endian { u64::from_be_bytes(raw) } else { u64::from_le_bytes(raw) },
                    self.kind,
                ) {
                    (bits, Kind::Signed) => bits.cast_signed().to_string(),
                    (bits, _) => bits.to_string(),
                };
                bytes.as_chunks().0.iter().map(spell).collect::<Vec<_>>().join(" ")
            }
            _ => values.iter().map(f64::to_string).collect::<Vec<_>>().join(" "),
        };
        to.push_word(word.trim_end_matches('\0'));
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Array {
    pub element: Element,
    /// The rows come first.
    shape: Vec<usize>,
}

/// Where an array's values are.
pub enum Body<'a> {
    /// From this offset in the request's file.
    InFile(u64),
    Stream(&'a mut dyn Read),
}

impl Array {
    pub fn new(element: Element, shape: Vec<usize>) -> Result<Self> {
        match shape.iter().try_fold(element.bytes, |bytes, &length| bytes.checked_mul(length)) {
            _ if shape.is_empty() => bail!("the array is a single value, and has no rows"),
            Some(0) => bail!("the array is empty: it has the shape {shape:?}"),
            None => bail!("the header is damaged: it gives the shape {shape:?}"),
            Some(bytes) if bytes / shape[0] > file::LONGEST_RECORD_BYTES => {
                bail!("a row of the array {shape:?} is longer than {} MiB", file::LONGEST_RECORD_BYTES >> 20)
            }
            Some(_) => Ok(Self { element, shape }),
        }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> usize {
        self.shape[0] * self.row_bytes()
    }

    fn row_values(&self) -> usize {
        self.shape[1..].iter().product()
    }

    fn row_bytes(&self) -> usize {
        self.row_values() * self.element.bytes
    }

    pub fn found(&self, name: &str) -> Found {
        let discrete = self.row_values() == 1 && self.element.kind != Kind::Float;
        let shape = if self.shape.len() == 1 { vec![1] } else { self.shape[1..].to_vec() };
        Found { shape: Some(shape), rows: Some(self.shape[0]), discrete, ..Found::named(name) }
    }

    /// How a row feeds `field`: its form, and the samples in a row.
    fn arrangement(&self, field: &Field) -> Result<(Form, usize)> {
        let values = self.row_values();
        let steps = if field.sequence { self.shape.get(1).copied().unwrap_or(1) } else { 1 };
        let whole = self.element.kind != Kind::Float;
        let size = field.size;
        Ok(match size {
            _ if field.role == Role::Words => (Form::Words, 1),
            _ if values == steps && self.element.is_text() => (Form::Words, steps),
            _ if self.element.is_text() => bail!("`{}` has {values} texts a row, but a label is one", field.name()),
            _ if values == 1 && size != Some(1) => (Form::Words, 1),
            _ if values == steps && whole && size != Some(1) && (field.sparse || size != Some(values)) => {
                (Form::Words, steps)
            }
            None => (Form::Dense(values / steps), steps),
            Some(size) if size == values => (Form::Dense(size), 1),
            Some(size)
                if field.sequence
                    && (size * steps == values || self.shape.len() == 2 && values.is_multiple_of(size)) =>
            {
                (Form::Dense(size), values / size)
            }
            Some(size) => {
                let (name, shape) = (field.name(), &self.shape);
                bail!("a row of the array {shape:?} has {values} values, but the input for `{name}` takes {size}")
            }
        })
    }

    /// Reads the array as the request's only field.
    pub fn read(self, request: &Arc<Request>, mut body: Body, sink: Sink) -> Result<()> {
        let (form, steps) = self.arrangement(&request.fields[0])?;
        if let Body::InFile(offset) = body {
            self.check_length(file::length(&request.path)?.saturating_sub(offset))?;
        }
        let (rows, row_bytes) = (self.shape[0], self.row_bytes());
        let chunk_rows = (request.chunk_bytes / row_bytes.max(4)).max(1);
        for first_row in (0..rows).step_by(chunk_rows) {
            let bytes = chunk_rows.min(rows - first_row) * row_bytes;
            let parser = Parser { request: request.clone(), element: self.element, form, steps, row_bytes, first_row };
            sink(match &mut body {
                &mut Body::InFile(offset) => Job::rereading(bytes, move || {
                    let (path, offset) = (&parser.request.path, offset + (first_row * row_bytes) as u64);
                    Ok(parser.parse(file::read_at(&file::open(path)?, offset, bytes, path)?))
                }),
                Body::Stream(reader) => {
                    let read = file::read_exactly(reader, bytes, &request.path)?;
                    Job::once(bytes, move || Ok(parser.parse(read.clone())))
                }
            })?;
        }
        if let Body::Stream(reader) = body {
            // Reading on to the end also verifies the checksum of compressed data.
            let surplus = std::io::copy(reader, &mut std::io::sink());
            self.check_length(self.bytes() as u64 + surplus.map_err(|error| file::unreadable(&request.path, &error))?)?;
        }
        Ok(())
    }

    fn check_length(&self, found: u64) -> Result<()> {
        let (shape, needed) = (&self.shape, self.bytes() as u64);
        let sizes = format!("the shape {shape:?} takes {needed} bytes, but there are {found}");
        match found.cmp(&needed) {
            std::cmp::Ordering::Less => Err(file::truncated().within(sizes)),
            std::cmp::Ordering::Equal => Ok(()),
            std::cmp::Ordering::Greater => bail!("the file goes on after its array: {sizes}"),
        }
    }
}

struct Parser {
    request: Arc<Request>,
    element: Element,
    form: Form,
    steps: usize,
    row_bytes: usize,
    first_row: usize,
}

impl Parser {
    fn parse(&self, bytes: Vec<u8>) -> Chunk {
        let mut chunk = ChunkBuilder::new(&self.request, &[self.form], &bytes);
        let whole = |chunk: ChunkBuilder, width: usize, cells: Cells| {
            let view = View::of_samples(Column::Dense { width, cells });
            Chunk { rows: view.sequences(), fields: vec![(view, Vec::new())], ..chunk.finish() }
        };
        match (self.form, self.element, self.steps) {
            // Bytes are kept as they are, and cannot be bad.
            (Form::Dense(width), Element { kind: Kind::Unsigned, bytes: 1, .. }, 1) => {
                return whole(chunk, width, Cells::U8(bytes));
            }
            // So is f32, unless it is bad somewhere or might fit into bytes.
            (Form::Dense(width), Element { kind: Kind::Float, bytes: 4, big_endian: false }, 1) => {
                let values: Vec<f32> = bytes.as_chunks().0.iter().map(|&raw| f32::from_le_bytes(raw)).collect();
                let is_finite = values.iter().fold(true, |all, value| all & value.is_finite());
                if is_finite && values.iter().any(|&value| f32::from(value as u8) != value) {
                    return whole(chunk, width, Cells::F32(values));
                }
            }
            _ => {}
        }
        let name = self.request.fields[0].name();
        for (row, row_bytes) in (self.first_row..).zip(bytes.chunks(self.row_bytes)) {
            for sample in row_bytes.chunks(self.row_bytes / self.steps) {
                let outcome = match self.form {
                    Form::Words => self.element.push_word(sample, &mut chunk.fields[0]),
                    _ => self.element.push_sample(&self.request, name, sample, &mut chunk.fields[0]),
                };
                chunk.check(0, At::Row(row), outcome);
            }
            chunk.end_row(At::Row(row));
        }
        chunk.finish()
    }
}

pub fn read_idx(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let mut reader = file::open_content(&request.path)?;
    let array = idx_header(&mut reader, request)?;
    let offset = 4 + 4 * array.shape.len() as u64;
    let body = if file::is_compressed(&request.path) { Body::Stream(&mut reader) } else { Body::InFile(offset) };
    array.read(request, body, sink)
}

pub fn survey_idx(request: &Request) -> Result<Vec<Found>> {
    Ok(vec![idx_header(&mut file::open_content(&request.path)?, request)?.found("values")])
}

fn idx_header(reader: &mut dyn Read, request: &Request) -> Result<Array> {
    let magic = file::read_exactly(&mut *reader, 4, &request.path)?;
    let (kind, bytes) = match magic[..3] {
        [0, 0, 0x08] => (Kind::Unsigned, 1),
        [0, 0, 0x09] => (Kind::Signed, 1),
        [0, 0, 0x0b] => (Kind::Signed, 2),
        [0, 0, 0x0c] => (Kind::Signed, 4),
        [0, 0, 0x0d] => (Kind::Float, 4),
        [0, 0, 0x0e] => (Kind::Float, 8),
        [0x1f, 0x8b, _] => return Err(Error::input("this file is compressed").hint("let its name end in `.gz`")),
        _ => bail!("this is not an IDX file"),
    };
    let lengths = file::read_exactly(reader, 4 * usize::from(magic[3]), &request.path)?;
    let shape = lengths.as_chunks().0.iter().map(|&length| u32::from_be_bytes(length) as usize).collect();
    Array::new(Element { kind, bytes, big_endian: true }, shape)
}
