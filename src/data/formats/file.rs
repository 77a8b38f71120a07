//! Opening files, under `.gz` too, and cutting text into chunks of whole records.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::chunk::utf8;
use crate::diag::{Error, Result};

/// The longest row or sequence.
pub const LONGEST_RECORD_BYTES: usize = 256 << 20;
const LARGEST_LIST_BYTES: usize = 512 << 20;
/// How much is set aside at a header's word alone.
const TRUSTED_BYTES: usize = 16 << 20;
/// How much of a text file's start is looked at for its header and fields.
const PREVIEW_BYTES: usize = 1 << 20;

pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    let error = match error.kind() {
        io::ErrorKind::NotFound => Error::input(format!("there is no file `{}`", path.display()))
            .hint("paths in an experiment start from its folder"),
        io::ErrorKind::UnexpectedEof => truncated(),
        _ => Error::input(format!("cannot read the file: {error}")),
    };
    error.in_file(path)
}

pub fn truncated() -> Error {
    Error::input("the file is truncated: it ends too early").hint("copy or download it again")
}

pub fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| unreadable(path, &error))
}

pub fn length(path: &Path) -> Result<u64> {
    Ok(path.metadata().map_err(|error| unreadable(path, &error))?.len())
}

/// The content of a file, decompressed if it ends in `.gz`.
pub fn open_content(path: &Path) -> Result<Box<dyn Read + Send>> {
    let file = open(path)?;
    Ok(if is_compressed(path) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// A file to seek in. Compressed content is first unpacked into a temporary file.
pub fn open_seekable(path: &Path) -> Result<File> {
    if !is_compressed(path) {
        return open(path);
    }
    let mut unpacked = crate::data::cache::scratch_file()?;
    io::copy(&mut open_content(path)?, &mut unpacked).map_err(|error| unreadable(path, &error))?;
    Ok(unpacked)
}

/// Exactly `bytes` bytes. Memory grows with what is there, so a false size in a header costs nothing.
pub fn read_exactly(reader: impl Read, bytes: usize, path: &Path) -> Result<Vec<u8>> {
    let mut read = Vec::with_capacity(bytes.min(TRUSTED_BYTES));
    reader.take(bytes as u64).read_to_end(&mut read).map_err(|error| unreadable(path, &error))?;
    if read.len() == bytes { Ok(read) } else { Err(truncated().in_file(path)) }
}

pub fn read_at(mut file: &File, offset: u64, bytes: usize, path: &Path) -> Result<Vec<u8>> {
    file.seek(SeekFrom::Start(offset)).map_err(|error| unreadable(path, &error))?;
    read_exactly(file, bytes, path)
}

/// The whole of a list or other small text file.
pub fn read_text(path: &Path) -> Result<String> {
    let (mut reader, mut text) = (TextReader::open(path, PREVIEW_BYTES)?, String::new());
    while let Some(block) = reader.next(after_last_line)? {
        if text.len() + block.bytes.len() > LARGEST_LIST_BYTES {
            return Err(Error::input(format!("a list can have at most {} MiB", LARGEST_LIST_BYTES >> 20)).in_file(path));
        }
        for (line, bytes) in block.lines() {
            text.push_str(utf8(bytes).map_err(|error| error.on_line(path, line))?);
            text.push('\n');
        }
    }
    Ok(text)
}

/// Where the last whole line ends.
pub fn after_last_line(bytes: &[u8]) -> usize {
    memchr::memrchr(b'\n', bytes).map_or(0, |at| at + 1)
}

pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

/// Lines without their endings.
pub fn lines(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1);
        let line = bytes.split_off(..end).filter(|line| !line.is_empty())?;
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        Some(line.strip_suffix(b"\r").unwrap_or(line))
    })
}

pub struct TextBlock {
    pub bytes: Vec<u8>,
    pub first_line: usize,
}

impl TextBlock {
    /// Each line with its number.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        (self.first_line..).zip(lines(&self.bytes))
    }
}

pub struct TextReader<'a> {
    path: &'a Path,
    reader: Box<dyn Read + Send>,
    chunk_bytes: usize,
    buffer: Vec<u8>,
    line: usize,
    ended: bool,
    /// Whether lines end in a lone carriage return, as Excel's "CSV (Macintosh)" has it.
    carriage_returns: bool,
}

impl<'a> TextReader<'a> {
    pub fn open(path: &'a Path, chunk_bytes: usize) -> Result<Self> {
        let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(open_content(path)?);
        let (reader, buffer) = (Box::new(reader), Vec::new());
        let mut text = Self { path, reader, chunk_bytes, buffer, line: 1, ended: false, carriage_returns: false };
        text.fill(PREVIEW_BYTES)?;
        text.carriage_returns = !text.buffer.contains(&b'\n');
        text.carriage_returns &= text.buffer.split_last().is_some_and(|(_, before)| before.contains(&b'\r'));
        text.fill(0)?;
        Ok(text)
    }

    /// Some whole lines from the start of what is left.
    pub fn preview(&mut self) -> Result<&[u8]> {
        let end = self.cut(PREVIEW_BYTES, after_last_line)?;
        Ok(&self.buffer[..end])
    }

    pub fn skip(&mut self, bytes: usize) {
        self.line += count_lines(&self.buffer[..bytes]);
        self.buffer.drain(..bytes);
    }

    /// The next chunk. `last_end` says where the last record that is surely whole ends, or 0 if none is.
    pub fn next(&mut self, last_end: impl Fn(&[u8]) -> usize) -> Result<Option<TextBlock>> {
        let end = self.cut(self.chunk_bytes, last_end)?;
        let rest = self.buffer.split_off(end);
        let block = TextBlock { bytes: std::mem::replace(&mut self.buffer, rest), first_line: self.line };
        self.line += count_lines(&block.bytes);
        Ok((end > 0).then_some(block))
    }

    fn cut(&mut self, mut wanted: usize, last_end: impl Fn(&[u8]) -> usize) -> Result<usize> {
        loop {
            self.fill(wanted)?;
            if self.buffer.len() < wanted {
                return Ok(self.buffer.len());
            }
            match last_end(&self.buffer[..wanted]) {
                0 if wanted > LONGEST_RECORD_BYTES => break,
                0 => wanted = (2 * wanted).min(LONGEST_RECORD_BYTES + PREVIEW_BYTES),
                end => return Ok(end),
            }
        }
        let error = Error::input(format!("a row or sequence is longer than {} MiB", LONGEST_RECORD_BYTES >> 20));
        Err(error.hint("look for a quote that is never closed").on_line(self.path, self.line))
    }

    fn fill(&mut self, wanted: usize) -> Result<()> {
        let lacking = wanted.saturating_sub(self.buffer.len());
        if !self.ended && lacking > 0 {
            self.buffer.reserve_exact(lacking);
            let read = self.reader.by_ref().take(lacking as u64).read_to_end(&mut self.buffer);
            self.ended = read.map_err(|error| unreadable(self.path, &error))? < lacking;
        }
        if self.carriage_returns {
            self.buffer.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(())
    }
}
