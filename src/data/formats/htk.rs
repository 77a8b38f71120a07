//! Speech corpora: HTK feature files listed in an SCP file, and the states of their frames in an MLF file.
//!
//! Both name an utterance by a path without its extension.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::array::{Element, Kind};
use super::chunk::{At, Chunk, ChunkBuilder, FieldBuilder, Form, Keys, excerpt, utf8, wrong_size};
use super::file::{self, TextBlock, TextReader};
use super::images::listed_path;
use super::{Job, Request, Role, Sink};
use crate::diag::{Error, Result, bail};

const HEADER_BYTES: usize = 12;
const FEATURE: Element = Element { kind: Kind::Float, bytes: 4, big_endian: true };
/// The bit of a file's kind that marks 16-bit compressed values.
const COMPRESSED: u16 = 0o2000;
/// MLF times count 100 ns, and a frame lasts 10 ms.
const TIME_PER_FRAME: f64 = 100_000.0;
const LONGEST_UTTERANCE_FRAMES: u32 = 1 << 24;
/// A line of a few bytes can claim millions, each of which takes memory.
const MOST_CHUNK_FRAMES: usize = 1 << 26;

fn key(name: &str) -> String {
    let name = name.trim_matches('"').trim_start_matches("*/");
    name.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(name, |(stem, _)| stem).into()
}

struct Utterance {
    line: usize,
    key: String,
    path: PathBuf,
    /// The first and last frame, unless it is the whole file.
    frames: Option<(usize, usize)>,
}

impl Utterance {
    /// Reads `key.ext=path[first,last]`, of which only the path is needed.
    fn parse(request: &Request, line: usize, text: &str) -> Result<Self> {
        let (name, place) = text.split_once('=').map_or((None, text), |(name, place)| (Some(name), place));
        let (path, frames) = match place.strip_suffix(']').and_then(|place| place.rsplit_once('[')) {
            None => (place, None),
            Some((path, range)) => {
                match range.split(',').map(|bound| bound.trim().parse::<u32>()).collect::<Vec<_>>()[..] {
                    [Ok(first), Ok(last)] if first <= last => (path, Some((first as usize, last as usize))),
                    _ => bail!("`[{}]` is not a range of frames like `[0,99]`", excerpt(range.as_bytes())),
                }
            }
        };
        let name = name.unwrap_or_else(|| path.rsplit(['/', '\\']).next().unwrap_or(path));
        Ok(Self { line, key: key(name), path: listed_path(request, path), frames })
    }

    /// The values in a frame, and the utterance's offset and length in bytes.
    fn locate(&self) -> Result<(usize, u64, usize)> {
        let header = file::read_exactly(file::open(&self.path)?, HEADER_BYTES, &self.path)?;
        let half = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
        let (frames, frame_bytes) = (usize::from(half(0)) << 16 | usize::from(half(2)), usize::from(half(8)));
        if half(10) & COMPRESSED != 0 || frame_bytes == 0 || frame_bytes % FEATURE.bytes != 0 {
            bail!("this is not an HTK file of uncompressed, big-endian features");
        }
        let (first, last) = self.frames.unwrap_or((0, frames.saturating_sub(1)));
        if last >= frames {
            bail!("frame {last} is wanted, but the file has {frames} frames");
        }
        if (last + 1 - first) * frame_bytes > file::LONGEST_RECORD_BYTES {
            bail!("the utterance is longer than {} MiB", file::LONGEST_RECORD_BYTES >> 20);
        }
        Ok((frame_bytes / FEATURE.bytes, (HEADER_BYTES + first * frame_bytes) as u64, (last + 1 - first) * frame_bytes))
    }

    /// Adds the frames, and returns their hash.
    fn push(&self, request: &Request, size: usize, fields: &mut [FieldBuilder]) -> Result<u64> {
        let (values, offset, bytes) = self.locate()?;
        let bytes = file::read_at(&file::open(&self.path)?, offset, bytes, &self.path)?;
        for (field, to) in request.fields.iter().zip(fields) {
            if values != size {
                return Err(wrong_size(field.name(), values, size));
            }
            bytes
                .chunks(size * FEATURE.bytes)
                .try_for_each(|frame| FEATURE.push_sample(request, field.name(), frame, to))?;
        }
        Ok(xxhash_rust::xxh3::xxh3_64(&bytes))
    }

    /// Names the feature file in the message, so that the error can stand on the list's line.
    fn blame(&self, error: Error) -> Error {
        Error::input(&error.diagnostics[0].message).within(self.path.display())
    }
}

pub fn read_features(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let list: &Path = &request.path;
    if request.fields.iter().any(|field| field.role == Role::Words) {
        bail!("HTK features cannot tell groups or classes apart");
    }
    let mut size = request.fields.first().and_then(|field| field.size);
    let (mut batch, mut batch_bytes) = (Vec::new(), 0);
    let text = file::read_text(list)?;
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, text)| !text.is_empty()).peekable();
    while let Some((line, text)) = lines.next() {
        let utterance = Utterance::parse(request, line, text).map_err(|error| error.on_line(list, line))?;
        let located = utterance.locate().map_err(|error| utterance.blame(error).on_line(list, line));
        let size = *size.get_or_insert(size.map_or_else(|| located.clone().map(|(values, ..)| values), Ok)?);
        batch_bytes += located.map_or(0, |(.., bytes)| bytes);
        batch.push(utterance);
        if batch_bytes >= request.chunk_bytes || lines.peek().is_none() {
            let (request, batch) = (request.clone(), std::mem::take(&mut batch));
            sink(Job::rereading(std::mem::take(&mut batch_bytes), move || Ok(parse_features(&request, &batch, size))))?;
        }
    }
    Ok(())
}

fn parse_features(request: &Request, utterances: &[Utterance], size: usize) -> Chunk {
    let mut chunk = ChunkBuilder::new(request, &vec![Form::Dense(size); request.fields.len()], &[]);
    let mut hash = 0u64;
    for utterance in utterances {
        match utterance.push(request, size, &mut chunk.fields) {
            Ok(own) => hash = hash.rotate_left(1) ^ own,
            Err(error) => {
                chunk.fields.iter_mut().for_each(FieldBuilder::push_placeholder);
                chunk.fail(At::Line(utterance.line), utterance.blame(error));
            }
        }
        chunk.end_sequence(At::Line(utterance.line));
    }
    chunk.keys = Keys::Names(utterances.iter().map(|utterance| utterance.key.clone()).collect());
    Chunk { hash, ..chunk.finish() }
}

pub fn read_labels(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let mut text = TextReader::open(&request.path, request.chunk_bytes)?;
    if !text.preview()?.trim_ascii_start().starts_with(b"#!MLF!#") {
        bail!("this is not an MLF file: it does not start with `#!MLF!#`");
    }
    let after_last_utterance = |bytes: &[u8]| {
        let ends =
            [&b"\n.\n"[..], b"\n.\r\n"].map(|end| memchr::memmem::rfind(bytes, end).map_or(0, |at| at + end.len()));
        ends[0].max(ends[1])
    };
    while let Some(block) = text.next(after_last_utterance)? {
        let request = request.clone();
        sink(Job::once(block.bytes.len(), move || parse_labels(&request, &block)))?;
    }
    Ok(())
}

fn parse_labels(request: &Request, block: &TextBlock) -> Result<Chunk> {
    let mut chunk = ChunkBuilder::new(request, &vec![Form::Words; request.fields.len()], &block.bytes);
    // The first line of the unfinished utterance, and its frames so far.
    let (mut keys, mut open) = (Vec::new(), None);
    for (line, bytes) in block.lines() {
        match (utf8(bytes).map_err(|error| error.on_line(&request.path, line))?.trim(), &mut open) {
            ("" | "#!MLF!#", _) => {}
            (name, None) => {
                keys.push(key(name));
                open = Some((line, 0));
            }
            (".", &mut Some((first_line, _))) => {
                chunk.end_sequence(At::Line(first_line));
                open = None;
            }
            (segment, Some((_, frames))) => {
                if let Err(error) = push_segment(segment, frames, &mut chunk.fields) {
                    chunk.fail(At::Line(line), error);
                }
                if chunk.fields.iter().any(|field| field.indices.len() > MOST_CHUNK_FRAMES) {
                    let error = Error::input(format!(
                        "the lines up to here cover more than {MOST_CHUNK_FRAMES} frames in 1 MiB"
                    ));
                    return Err(error.hint("times in an MLF file count 100 ns").on_line(&request.path, line));
                }
            }
        }
    }
    if let Some((line, _)) = open {
        return Err(Error::input("this utterance is truncated: no line `.` ends it").on_line(&request.path, line));
    }
    chunk.keys = Keys::Names(keys);
    Ok(chunk.finish())
}

fn push_segment(segment: &str, frames: &mut u32, fields: &mut [FieldBuilder]) -> Result<()> {
    let mut words = segment.split_whitespace();
    let mut frame = || words.next()?.parse::<u64>().ok().map(|time| (time as f64 / TIME_PER_FRAME).round() as u32);
    let (Some(start), Some(end), Some(state)) = (frame(), frame(), words.next()) else {
        bail!("`{}` is not of the form `start end state`", excerpt(segment.as_bytes()));
    };
    if start != *frames || !(start..=LONGEST_UTTERANCE_FRAMES).contains(&end) {
        bail!("`{state}` covers the frames {start} to {end}, but the state before it ends at frame {frames}");
    }
    fields.iter_mut().filter(|_| start < end).for_each(|field| field.push_words(state, end - start));
    *frames = end;
    Ok(())
}
