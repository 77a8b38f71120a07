//! Plain text as tokens. Running text has a row for each token, from which windows are cut later. Otherwise each line
//! is a sequence, and what stands before its first tab is its label or its source. The end of a line is a token,
//! and its start may be one.

use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use super::chunk::{At, Chunk, ChunkBuilder, Form, utf8};
use super::file::{TextBlock, TextReader, after_last_line, count_lines, lines};
use super::{Found, Job, Request, Sink};
use crate::data::column::{Column, View};
use crate::data::spec::{TextSpec, Tokens};
use crate::diag::{Error, Result};

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let known: &[&str] = if request.running_text { &["text"] } else { &["text", "label", "source"] };
    if let Some(field) = request.fields.iter().find(|field| !known.contains(&field.name())) {
        let error = Error::input(format!("this text has no field `{}`", field.name()));
        return Err(error.hint("the fields are `text`, `next` and, without a `window`, `label` and `source`"));
    }
    let after_last_space = |bytes: &[u8]| memchr::memrchr2(b'\n', b' ', bytes).map_or(0, |at| at + 1);
    let mut text = TextReader::open(&request.path, request.chunk_bytes)?;
    while let Some(block) = text.next(if request.running_text { after_last_space } else { after_last_line })? {
        let request = request.clone();
        let parse = if request.running_text { parse_running } else { parse_lines };
        sink(Job::once(block.bytes.len(), move || parse(&request, &block)))?;
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let mut text = TextReader::open(&request.path, request.chunk_bytes)?;
    let filled = lines(text.preview()?).filter(|line| !line.trim_ascii().is_empty());
    let (with_tab, without): (Vec<_>, Vec<_>) = filled.partition(|line| line.trim_ascii_start().contains(&b'\t'));
    // A few lines that lack their label are bad rows.
    let labelled = with_tab.len() >= 9 * without.len();
    let tokens = Found { sparse: true, sequence: true, discrete: true, ..Found::named("text") };
    Ok([tokens].into_iter().chain(labelled.then(|| Found { discrete: true, ..Found::named("label") })).collect())
}

/// Words are parted by white space, and punctuation at either end of one is a token of its own.
pub fn for_each_token(text: &str, spec: &TextSpec, mut visit: impl FnMut(&str)) {
    let lowered = spec.lowercase.then(|| text.to_lowercase());
    let text = lowered.as_deref().unwrap_or(text);
    let characters = |text| str::split_inclusive(text, |_| true);
    if spec.tokens == Tokens::Characters {
        return characters(text).for_each(visit);
    }
    // Markers such as `<unk>` stay whole.
    let is_sign = |piece: &&str| piece.starts_with(|c: char| !c.is_alphanumeric() && !"<>_".contains(c));
    for word in text.split_whitespace() {
        if word.is_ascii() || spec.parts_accents {
            split_off_signs(word, characters, is_sign, &mut visit);
        } else {
            split_off_signs(word, |text| text.graphemes(true), is_sign, &mut visit);
        }
    }
}

fn split_off_signs<'a, I: DoubleEndedIterator<Item = &'a str>>(
    word: &'a str,
    pieces: impl Fn(&'a str) -> I,
    is_sign: impl Fn(&&str) -> bool,
    visit: impl FnMut(&'a str),
) {
    let (before, rest) = word.split_at(pieces(word).take_while(&is_sign).map(str::len).sum());
    let (core, after) =
        rest.split_at(rest.len() - pieces(rest).rev().take_while(&is_sign).map(str::len).sum::<usize>());
    pieces(before).chain([core]).chain(pieces(after)).filter(|token| !token.is_empty()).for_each(visit);
}

fn parse_running(request: &Request, block: &TextBlock) -> Result<Chunk> {
    let mut chunk = ChunkBuilder::new(request, &[Form::Words], &block.bytes);
    let unended_line = block.first_line + count_lines(&block.bytes);
    for (line, bytes) in block.lines() {
        let text = utf8(bytes).map_err(|error| error.on_line(&request.path, line))?;
        for_each_token(text, &request.text, |token| chunk.fields[0].push_word(token));
        if line < unended_line {
            chunk.fields[0].push_word(request.text.line_end());
        }
    }
    let mut chunk = chunk.finish();
    let (tokens, words) = chunk.fields.remove(0);
    let tokens = View::of_samples(Column::Codes(tokens.column.codes().to_vec()));
    Ok(Chunk { rows: tokens.sequences(), fields: vec![(tokens, words); request.fields.len()], ..chunk })
}

fn parse_lines(request: &Request, block: &TextBlock) -> Result<Chunk> {
    let mut chunk = ChunkBuilder::new(request, &vec![Form::Words; request.fields.len()], &block.bytes);
    for (line, bytes) in block.lines().filter(|(_, bytes)| !bytes.trim_ascii().is_empty()) {
        for (index, field) in request.fields.iter().enumerate() {
            let to = &mut chunk.fields[index];
            let outcome = utf8(bytes).and_then(|line| {
                let (label, text) = line.split_once('\t').unwrap_or(("", line));
                match (field.name(), label.trim()) {
                    ("label", "") => {
                        return Err(Error::input("this line has no label").hint("write `label`, a tab, and the text"));
                    }
                    ("label", label) => to.push_word(label),
                    ("source", "") => {
                        return Err(
                            Error::input("this line has no source").hint("write the source, a tab, and the text")
                        );
                    }
                    ("source", source) => for_each_token(source, &request.text, |token| to.push_word(token)),
                    _ if text.trim().is_empty() => return Err(Error::input("this line has a label but no text")),
                    _ => {
                        request.text.start_token.iter().for_each(|token| to.push_word(token));
                        for_each_token(text, &request.text, |token| to.push_word(token));
                        to.push_word(request.text.line_end());
                    }
                }
                Ok(())
            });
            chunk.check(index, At::Line(line), outcome);
        }
        chunk.end_row(At::Line(line));
    }
    Ok(chunk.finish())
}
