//! CNTK's binary format. It is little-endian; the header stands at the end, and lists the streams and the chunks.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::array::{Element, Kind};
use super::chunk::{At, Chunk, ChunkBuilder, FieldBuilder, Form, wrong_size};
use super::{Field, Found, Job, Request, Role, Sink, file};
use crate::diag::{Error, Result, bail};

pub const MAGIC: u64 = 0x636e_746b_5f62_696e;
pub const VERSION: u32 = 1;
/// Also of the header.
const LARGEST_CHUNK_BYTES: u64 = 1 << 30;

struct Stream {
    name: String,
    sparse: bool,
    element: Element,
    size: usize,
}

#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    bytes: usize,
    sequences: usize,
    first_row: usize,
}

/// Bytes that are taken from the front.
struct Cursor<'a>(&'a [u8]);

fn damaged() -> Error {
    Error::input("the CBF file is damaged or truncated")
}

impl<'a> Cursor<'a> {
    fn take(&mut self, count: usize, each_bytes: usize) -> Result<&'a [u8]> {
        count.checked_mul(each_bytes).and_then(|bytes| self.0.split_off(..bytes)).ok_or_else(damaged)
    }

    fn number(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(1, bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    fn count(&mut self) -> Result<usize> {
        self.number(4).map(|count| count as usize)
    }
}

/// One stream's part of a sequence.
struct Sequence<'a> {
    samples: usize,
    values: &'a [u8],
    indices: &'a [u8],
    counts: &'a [u8],
}

impl Stream {
    fn read(header: &mut Cursor) -> Result<Self> {
        let storage = header.number(1)?;
        let name_bytes = header.count()?;
        let name = String::from_utf8_lossy(header.take(name_bytes, 1)?).into();
        let (precision, size) = (header.number(1)?, header.count()?);
        if storage > 1 || precision > 1 || size == 0 {
            return Err(damaged());
        }
        let element = Element { kind: Kind::Float, bytes: 4 << precision, big_endian: false };
        Ok(Self { name, sparse: storage == 1, element, size })
    }

    fn next_sequence<'a>(&self, chunk: &mut Cursor<'a>) -> Result<Sequence<'a>> {
        let samples = chunk.count()?;
        if !self.sparse {
            let values = chunk.take(samples, self.size * self.element.bytes)?;
            return Ok(Sequence { samples, values, indices: &[], counts: &[] });
        }
        let entries = chunk.count()?;
        let (values, indices) = (chunk.take(entries, self.element.bytes)?, chunk.take(entries, 4)?);
        Ok(Sequence { samples, values, indices, counts: chunk.take(samples, 4)? })
    }

    fn form(&self, field: &Field) -> Result<Form> {
        match field.size {
            _ if field.role == Role::Words => Ok(Form::Words),
            Some(size) if size != self.size => Err(wrong_size(&self.name, self.size, size)),
            _ => Ok(if self.sparse { Form::Sparse(Some(self.size)) } else { Form::Dense(self.size) }),
        }
    }

    fn push(&self, request: &Request, sequence: &Sequence, to: &mut FieldBuilder) -> Result<()> {
        if to.form == Form::Words {
            to.push_word(&format!("{:x?}{:x?}", sequence.indices, sequence.values));
            return Ok(());
        }
        let [mut values, mut indices, mut counts] = [sequence.values, sequence.indices, sequence.counts].map(Cursor);
        for _ in 0..sequence.samples {
            let entries = if self.sparse { counts.count()? } else { self.size };
            if self.sparse {
                self.push_indices(indices.take(entries, 4)?, to)?;
            }
            self.element.push_sample(request, &self.name, values.take(entries, self.element.bytes)?, to)?;
        }
        Ok(())
    }

    fn push_indices(&self, bytes: &[u8], to: &mut FieldBuilder) -> Result<()> {
        for index in bytes.as_chunks().0.iter().map(|&raw| i32::from_le_bytes(raw)) {
            if !(0..self.size as i64).contains(&index.into()) {
                bail!("`{}` has the index {index}, but its size is {}", self.name, self.size);
            }
            to.indices.push(index as u32);
        }
        match to.repeated_index() {
            Some(index) => bail!("`{}` has the index {index} twice", self.name),
            None => Ok(()),
        }
    }
}

fn read_header(opened: &File, path: &Path) -> Result<(Vec<Stream>, Vec<Extent>)> {
    let length = opened.metadata().map_err(|error| file::unreadable(path, &error))?.len();
    let prefix = file::read_at(opened, 0, 12, path)?;
    match (Cursor(&prefix).number(8)?, Cursor(&prefix[8..]).number(4)?) {
        (MAGIC, version) if version == u64::from(VERSION) => {}
        (MAGIC, version) => bail!("this is version {version} of CBF, but only version {VERSION} is known"),
        _ => bail!("this is not a CBF file"),
    }
    let start = Cursor(&file::read_at(opened, length - 8, 8, path)?).number(8)?;
    let bytes = file::read_at(opened, start.min(length), chunk_bytes(length.saturating_sub(start))?, path)?;
    let mut header = Cursor(&bytes);
    if header.number(8)? != MAGIC {
        return Err(damaged());
    }
    let (chunks, streams) = (header.count()?, header.count()?);
    let streams = (0..streams).map(|_| Stream::read(&mut header)).collect::<Result<_>>()?;
    let table = header.take(chunks, 16)?;
    let (mut extents, mut first_row) = (Vec::new(), 0);
    for (chunk, mut entry) in table.chunks(16).map(Cursor).enumerate() {
        let (offset, sequences) = (entry.number(8)?, entry.count()?);
        let end = Cursor(&table[16 * (chunk + 1)..]).number(8).unwrap_or(start);
        let bytes = chunk_bytes(end.checked_sub(offset).filter(|_| end <= start).ok_or_else(damaged)?)?;
        extents.push(Extent { offset, bytes, sequences, first_row });
        first_row += sequences;
    }
    Ok((streams, extents))
}

fn chunk_bytes(bytes: u64) -> Result<usize> {
    if bytes > LARGEST_CHUNK_BYTES {
        bail!("a chunk of the CBF file is larger than {} MiB, or the file is damaged", LARGEST_CHUNK_BYTES >> 20);
    }
    Ok(bytes as usize)
}

/// For each stream, its sequences.
fn split<'a>(bytes: &'a [u8], streams: &[Stream], sequences: usize) -> Result<Vec<Vec<Sequence<'a>>>> {
    let mut chunk = Cursor(bytes);
    chunk.take(sequences, 4)?;
    streams.iter().map(|stream| (0..sequences).map(|_| stream.next_sequence(&mut chunk)).collect()).collect()
}

struct Parser {
    request: Arc<Request>,
    streams: Vec<Stream>,
    /// For each field, its stream.
    wanted: Vec<usize>,
    forms: Vec<Form>,
}

impl Parser {
    fn parse(&self, bytes: &[u8], extent: Extent) -> Result<Chunk> {
        let sequences = split(bytes, &self.streams, extent.sequences)?;
        let mut chunk = ChunkBuilder::new(&self.request, &self.forms, bytes);
        for (index, at) in (extent.first_row..).map(At::Row).take(extent.sequences).enumerate() {
            for (field, &stream) in self.wanted.iter().enumerate() {
                let outcome =
                    self.streams[stream].push(&self.request, &sequences[stream][index], &mut chunk.fields[field]);
                chunk.check(field, at, outcome);
            }
            chunk.end_sequence(at);
        }
        Ok(chunk.finish())
    }
}

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let opened = file::open_seekable(&request.path)?;
    let (streams, extents) = read_header(&opened, &request.path)?;
    let (mut wanted, mut forms) = (Vec::new(), Vec::new());
    for field in &request.fields {
        let Some(stream) = streams.iter().position(|stream| stream.name == field.name()) else {
            let error = Error::input(format!("the file has no field `{}`", field.name()));
            return Err(error.suggest(field.name(), streams.iter().map(|stream| &stream.name)));
        };
        wanted.push(stream);
        forms.push(streams[stream].form(field)?);
    }
    let parser = Arc::new(Parser { request: request.clone(), streams, wanted, forms });
    for extent in extents {
        let (parser, bytes) = (parser.clone(), file::read_at(&opened, extent.offset, extent.bytes, &request.path)?);
        sink(Job::once(extent.bytes, move || parser.parse(&bytes, extent)))?;
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let opened = file::open_seekable(&request.path)?;
    let (streams, extents) = read_header(&opened, &request.path)?;
    let found =
        |stream: &Stream| Found { shape: Some(vec![stream.size]), sparse: stream.sparse, ..Found::named(&stream.name) };
    let mut found: Vec<Found> = streams.iter().map(found).collect();
    for extent in extents.iter().take_while(|extent| extent.offset < request.chunk_bytes as u64) {
        let bytes = file::read_at(&opened, extent.offset, extent.bytes, &request.path)?;
        for (field, sequences) in found.iter_mut().zip(split(&bytes, &streams, extent.sequences)?) {
            field.sequence |= sequences.iter().any(|sequence| sequence.samples > 1);
        }
    }
    Ok(found)
}
