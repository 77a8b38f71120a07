//! CNTK's text format: `[id] |name values |name index:value |# comment`.
//!
//! What CNTK passes over in silence is an error here: a short row, a repeated index or name, ids that begin late, `1-2`.

use std::sync::Arc;

use super::chunk::{At, Chunk, ChunkBuilder, FieldBuilder, Form, Keys, excerpt, not_finite, utf8, wrong_size};
use super::file::{TextBlock, TextReader, after_last_line, lines};
use super::{Field, Found, Job, Request, Role, Sink};
use crate::data::runs::Runs;
use crate::diag::{Error, Result, bail};

struct Parser {
    request: Arc<Request>,
    forms: Vec<Form>,
    has_ids: bool,
}

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let mut text = TextReader::open(&request.path, request.chunk_bytes)?;
    let preview = text.preview()?;
    let has_ids = lines(preview).find(|line| has_data(line)).is_some_and(|line| !split_id(line).0.is_empty());
    let found = find_fields(preview)?;
    let forms = request.fields.iter().map(|field| form(field, &found)).collect::<Result<_>>()?;
    let parser = Arc::new(Parser { request: request.clone(), forms, has_ids });
    while let Some(block) = text.next(if has_ids { before_last_sequence } else { after_last_line })? {
        let parser = parser.clone();
        sink(Job::once(block.bytes.len(), move || Ok(parser.parse(&block))))?;
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    find_fields(TextReader::open(&request.path, request.chunk_bytes)?.preview()?)
}

fn find_fields(preview: &[u8]) -> Result<Vec<Found>> {
    // With each field, the last sequence that had it.
    let mut found: Vec<(Found, usize)> = Vec::new();
    let (mut sequence, mut last_id) = (0, None);
    for (id, rest) in lines(preview).filter(|line| has_data(line)).map(split_id) {
        if last_id.is_none_or(|last: &[u8]| last.is_empty() || !(id.is_empty() || id == last)) {
            (sequence, last_id) = (sequence + 1, Some(id));
        }
        for (name, values) in samples(rest) {
            if let Some((field, seen_in)) = found.iter_mut().find(|(field, _)| field.name.as_bytes() == name) {
                field.sequence |= std::mem::replace(seen_in, sequence) == sequence;
            } else if found.len() < 1000 {
                let size = values.split(u8::is_ascii_whitespace).filter(|value| !value.is_empty()).count();
                let sparse = size == 0 || values.contains(&b':');
                let shape = (!sparse).then(|| vec![size]);
                found.push((Found { shape, sparse, ..Found::named(String::from_utf8_lossy(name)) }, sequence));
            }
        }
    }
    match (found.is_empty(), sequence) {
        (true, 0) => bail!("the file is empty: it has no samples"),
        (true, _) => Err(Error::input("the file has no CTF fields").hint("a line looks like `|name 1 2 3 |other 7:1`")),
        _ => Ok(found.into_iter().map(|(field, _)| field).collect()),
    }
}

fn form(field: &Field, found: &[Found]) -> Result<Form> {
    let Some(seen) = found.iter().find(|seen| seen.name == field.name()) else {
        let error = Error::input(format!("the file has no field `{}`", field.name()));
        return Err(error.suggest(field.name(), found.iter().map(|seen| &seen.name)));
    };
    Ok(match field.size.or(seen.shape.as_ref().map(|shape| shape[0])) {
        _ if field.role == Role::Words => Form::Words,
        Some(size) if !field.sparse => Form::Dense(size),
        _ => Form::Sparse(field.size),
    })
}

/// What stands before the first bar, and the rest of the line.
fn split_id(line: &[u8]) -> (&[u8], &[u8]) {
    let (id, rest) = line.split_at(line.iter().position(|&byte| byte == b'|').unwrap_or(line.len()));
    (id.trim_ascii(), rest)
}

/// The name and the values of each field in what follows the id, without comments.
fn samples(mut rest: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let parts = std::iter::from_fn(move || {
        rest.split_off_first()?;
        rest.split_off(..memchr::memchr(b'|', rest).unwrap_or(rest.len()))
    });
    let fields = parts.filter(|part| !part.starts_with(b"#"));
    fields.map(|part| part.split_at(part.iter().position(u8::is_ascii_whitespace).unwrap_or(part.len())))
}

fn has_data(line: &[u8]) -> bool {
    let (id, rest) = split_id(line);
    !id.is_empty() || samples(rest).next().is_some()
}

/// Where the last sequence starts, since it may go on.
fn before_last_sequence(bytes: &[u8]) -> usize {
    let mut end = after_last_line(bytes);
    let mut last: Option<(u64, usize)> = None;
    while end > 0 {
        let start = after_last_line(&bytes[..end - 1]);
        match (parse_id(split_id(&bytes[start..end]).0), last) {
            (Some(id), Some((last_id, last_start))) if id != last_id => return last_start,
            (Some(id), _) => last = Some((id, start)),
            (None, _) => {}
        }
        end = start;
    }
    0
}

fn parse_id(text: &[u8]) -> Option<u64> {
    leading_digits(text).filter(|&(_, used)| used == text.len()).map(|(id, _)| id)
}

/// The whole number at the start of `text`, and its length.
#[inline]
fn leading_digits(text: &[u8]) -> Option<(u64, usize)> {
    let (mut number, mut used) = (0u64, 0);
    while let Some(digit @ 0..=9) = text.get(used).map(|byte| byte.wrapping_sub(b'0')) {
        (number, used) = (number.checked_mul(10)?.checked_add(digit.into())?, used + 1);
    }
    (used > 0).then_some((number, used))
}

impl Parser {
    fn parse(&self, block: &TextBlock) -> Chunk {
        let mut chunk = ChunkBuilder::new(&self.request, &self.forms, &block.bytes);
        let mut ids = Runs::default();
        let mut last_lines = vec![0; self.forms.len()];
        // The id and first line of the unfinished sequence.
        let mut open: Option<(Option<u64>, usize)> = None;
        for (line, bytes) in block.lines().filter(|(_, bytes)| has_data(bytes)) {
            let (id_text, rest) = split_id(bytes);
            let id = parse_id(id_text);
            if open.is_none_or(|(open_id, _)| !self.has_ids || (id.is_some() && id != open_id)) {
                if let Some((_, first_line)) = open.replace((id, line)) {
                    chunk.end_sequence(At::Line(first_line));
                }
                if self.has_ids {
                    ids.push(id.unwrap_or(u64::MAX));
                }
            }
            if !id_text.is_empty() && (id.is_none() || !self.has_ids) {
                chunk.fail(At::Line(line), bad_id(id_text, id));
            }
            self.parse_fields(&mut chunk, rest, line, &mut last_lines);
        }
        if let Some((_, first_line)) = open {
            chunk.end_sequence(At::Line(first_line));
        }
        if self.has_ids {
            chunk.keys = Keys::Numbers(ids);
        }
        chunk.finish()
    }

    fn parse_fields(&self, chunk: &mut ChunkBuilder, rest: &[u8], line: usize, last_lines: &mut [usize]) {
        for (name, values) in samples(rest) {
            if name.is_empty() && !values.trim_ascii().is_empty() {
                chunk.fail(At::Line(line), Error::input("a field's name must follow the `|` without a space"));
            }
            for (index, field) in self.request.fields.iter().enumerate() {
                if field.name().as_bytes() != name {
                    continue;
                }
                let outcome = if std::mem::replace(&mut last_lines[index], line) == line {
                    Err(Error::input(format!("the field `{}` stands twice on this line", field.name())))
                } else {
                    self.parse_sample(field.name(), values, &mut chunk.fields[index])
                };
                chunk.check(index, At::Line(line), outcome);
            }
        }
    }

    fn parse_sample(&self, name: &str, text: &[u8], to: &mut FieldBuilder) -> Result<()> {
        let mut rest = text.trim_ascii_start();
        match to.form {
            Form::Words => return utf8(rest.trim_ascii_end()).map(|word| to.push_word(word)),
            Form::Dense(size) => {
                let before = to.values.len();
                while !rest.is_empty() {
                    to.values.push(self.take_number(name, &mut rest)?);
                }
                if to.values.len() - before != size {
                    return Err(wrong_size(name, to.values.len() - before, size));
                }
            }
            Form::Sparse(size) => {
                while !rest.is_empty() {
                    to.indices.push(take_index(name, &mut rest, size)?);
                    to.values.push(self.take_number(name, &mut rest)?);
                }
                if let Some(index) = to.repeated_index() {
                    bail!("`{name}` has the index {index} twice");
                }
            }
        }
        to.end_sample();
        Ok(())
    }

    /// Takes a number and the spaces after it.
    #[inline(always)]
    fn take_number(&self, name: &str, rest: &mut &[u8]) -> Result<f64> {
        let (value, used) = match **rest {
            // One-hot and pixel data are mostly single digits.
            [digit @ b'0'..=b'9', b' ', ..] | [digit @ b'0'..=b'9'] => (f64::from(digit - b'0'), 1),
            _ => fast_float2::parse_partial(*rest).map_err(|_| not_a_number(name, rest))?,
        };
        if rest.get(used).is_some_and(|next| !next.is_ascii_whitespace()) {
            return Err(not_a_number(name, rest));
        }
        if !self.request.holds(value) {
            return Err(not_finite(name, value).within(format_args!("`{}`", excerpt(&rest[..used]))));
        }
        *rest = rest[used..].trim_ascii_start();
        Ok(value)
    }
}

/// Takes `index:`.
#[inline(always)]
fn take_index(name: &str, rest: &mut &[u8], size: Option<usize>) -> Result<u32> {
    let Some((index, used)) = leading_digits(rest).filter(|&(_, used)| rest.get(used) == Some(&b':')) else {
        let error = Error::input(format!("`{name}` has `{}` where `index:value` should stand", first_word(rest)));
        return Err(error.hint("indices count from 0; for plain values, leave `sparse=true` off the input"));
    };
    let size = size.unwrap_or(i32::MAX as usize);
    if index >= size as u64 {
        bail!("`{name}` has the index {index}, but its input has the size {size}, so the last index is {}", size - 1);
    }
    *rest = &rest[used + 1..];
    Ok(index as u32)
}

fn first_word(text: &[u8]) -> String {
    excerpt(text.split(u8::is_ascii_whitespace).next().unwrap_or_default())
}

#[cold]
fn not_a_number(name: &str, text: &[u8]) -> Error {
    let word = first_word(text);
    let error = Error::input(format!("`{name}` has `{word}`, which is not a number"));
    match word {
        _ if word.contains(':') => error.hint("for `index:value` pairs, give the input `sparse=true`"),
        _ if word.contains(',') => error.hint("CTF numbers have a decimal point, and spaces between them"),
        _ => error,
    }
}

#[cold]
fn bad_id(text: &[u8], id: Option<u64>) -> Error {
    match id {
        Some(id) => Error::input(format!("this line has the sequence id {id}, but the first line has none"))
            .hint("start the first line with an id too"),
        None => Error::input(format!("`{}` is not a sequence id", excerpt(text)))
            .hint("a line starts with a whole number or with `|`; a comment starts with `|#`"),
    }
}
