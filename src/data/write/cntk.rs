//! CNTK's text and binary formats, as `formats/ctf.rs` and `formats/cbf.rs` read them.

use std::io::{self, Write};

use super::{Layout, Output, Part, Sink, little_endian, spell};
use crate::data::formats::{CBF_MAGIC, CBF_VERSION};
use crate::diag::Result;

const PREFIX_BYTES: u64 = 12;

struct Ctf {
    output: Output,
    precise: bool,
    /// The fields' names, without the characters that would end one.
    names: Vec<String>,
    with_ids: bool,
}

pub(super) fn ctf(output: Output, layout: &Layout) -> Result<Box<dyn Sink>> {
    let ends_a_name = |c: char| c.is_whitespace() || c == '|' || c == '#';
    let names = layout.fields.iter().map(|field| field.input.name.replace(ends_a_name, "_")).collect();
    let with_ids = layout.has_id_column();
    Ok(Box::new(Ctf { output, precise: layout.precise, names, with_ids }))
}

impl Sink for Ctf {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        for (sequence, id) in ids.iter().enumerate() {
            for step in 0..parts.iter().map(|part| part.spans[sequence].len()).max().unwrap_or(0) {
                let mut line = if self.with_ids { format!("{id} ") } else { String::new() };
                for (part, name) in parts.iter().zip(&self.names) {
                    let Some(sample) = part.spans[sequence].clone().nth(step) else { continue };
                    line.extend(["|", name, " "]);
                    part.for_each_entry(sample, |index, value| {
                        line.extend(part.stream.pattern.is_some().then(|| format!("{index}:")));
                        line.extend([spell(value, self.precise, &mut ryu::Buffer::new()), " "]);
                    });
                }
                writeln!(self.output, "{}", line.trim_end())?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<Output> {
        Ok(self.output)
    }
}

/// Each minibatch becomes a chunk.
struct Cbf {
    output: Output,
    layout: Layout,
    offset: u64,
    /// The header's entries for the chunks.
    table: Vec<u8>,
    chunks: usize,
}

fn push_count(to: &mut Vec<u8>, count: usize) {
    to.extend((count as u32).to_le_bytes());
}

pub(super) fn cbf(output: Output, layout: &Layout) -> Result<Box<dyn Sink>> {
    Ok(Box::new(Cbf { output, layout: layout.clone(), offset: PREFIX_BYTES, table: Vec::new(), chunks: 0 }))
}

impl Cbf {
    fn push_sequence(&self, part: &Part, sequence: usize, to: &mut Vec<u8>) {
        let (mut values, mut indices, mut counts) = (Vec::new(), Vec::new(), Vec::new());
        for sample in part.spans[sequence].clone() {
            let before = indices.len();
            part.for_each_entry(sample, |index, value| {
                little_endian(value, self.layout.precise, &mut values);
                push_count(&mut indices, index);
            });
            push_count(&mut counts, (indices.len() - before) / 4);
        }
        push_count(to, part.spans[sequence].len());
        if part.stream.pattern.is_some() {
            push_count(to, indices.len() / 4);
            values.extend([indices, counts].concat());
        }
        to.extend(values);
    }
}

impl Sink for Cbf {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        if self.chunks == 0 {
            self.output.write_all(&[&CBF_MAGIC.to_le_bytes()[..], &CBF_VERSION.to_le_bytes()].concat())?;
        }
        let longest = |sequence: usize| parts.iter().map(|part| part.spans[sequence].len()).max().unwrap_or(0);
        let mut chunk = Vec::new();
        (0..ids.len()).for_each(|sequence| push_count(&mut chunk, longest(sequence)));
        for part in parts {
            (0..ids.len()).for_each(|sequence| self.push_sequence(part, sequence, &mut chunk));
        }
        self.table.extend(self.offset.to_le_bytes());
        push_count(&mut self.table, ids.len());
        push_count(&mut self.table, (0..ids.len()).map(longest).sum());
        (self.offset, self.chunks) = (self.offset + chunk.len() as u64, self.chunks + 1);
        self.output.write_all(&chunk)
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        let mut header = CBF_MAGIC.to_le_bytes().to_vec();
        push_count(&mut header, self.chunks);
        push_count(&mut header, self.layout.fields.len());
        for field in &self.layout.fields {
            header.push(field.input.sparse.into());
            push_count(&mut header, field.input.name.len());
            header.extend(field.input.name.bytes());
            header.push(self.layout.precise.into());
            push_count(&mut header, field.size());
        }
        self.output.write_all(&[header, self.table, self.offset.to_le_bytes().into()].concat())?;
        Ok(self.output)
    }
}
