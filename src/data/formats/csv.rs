//! Comma-, semicolon- and tab-separated tables, as spreadsheets save them.

use std::io;
use std::sync::Arc;

use csv::{ByteRecord, Position};

use super::chunk::{At, Chunk, ChunkBuilder};
use super::csv_header::{Header, records, trim};
use super::file::{TextBlock, TextReader, after_last_line, count_lines, lines};
use super::table::{Cell, Layout, may_have_thousands};
use super::{Found, Job, Request, Sink};
use crate::diag::{Error, Result};

struct Parser {
    request: Arc<Request>,
    layout: Layout,
    separator: u8,
    /// The cells up to the header's last name. A spreadsheet may pad rows with empty ones.
    named_cells: usize,
}

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let mut text = TextReader::open(&request.path, request.chunk_bytes)?;
    let Header { separator, names, end, .. } = Header::find(text.preview()?, request)?;
    text.skip(end);
    let named_cells = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut layout = Layout { decimal_commas: separator == b';', ..Layout::new(request, names, |_| None)? };
    layout.points_are_ambiguous = layout.decimal_commas && {
        let preview = text.preview()?;
        has_decimal_commas(preview) || has_thousands(preview)
    };
    let parser = Arc::new(Parser { request: request.clone(), layout, separator, named_cells });
    while let Some(block) = text.next(|bytes| scan_quotes(bytes, separator).last_record_end)? {
        let parser = parser.clone();
        sink(Job::once(block.bytes.len(), move || parser.parse(&block)))?;
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let header = Header::find(TextReader::open(&request.path, request.chunk_bytes)?.preview()?, request)?;
    Ok(header.names.into_iter().filter(|name| !name.is_empty()).map(Found::named).collect())
}

/// Whether any cell of a semicolon-separated text is a number like `1,5`.
fn has_decimal_commas(bytes: &[u8]) -> bool {
    let mut cells = bytes.split(|byte| b";\n\"".contains(byte)).filter_map(|cell| str::from_utf8(cell).ok());
    cells.any(|cell| cell.contains(',') && cell.trim().replacen(',', ".", 1).parse::<f64>().is_ok())
}

/// Whether a column of a semicolon-separated text has both `950` and `1.250`, and no number like `1.25`. Whatever writes
/// three decimals would have written `950.000`.
fn has_thousands(bytes: &[u8]) -> bool {
    let mut columns: Vec<[bool; 3]> = Vec::new();
    for (column, cell) in lines(bytes).flat_map(|line| line.split(|&byte| byte == b';').map(trim).enumerate()) {
        columns.resize(columns.len().max(column + 1), [false; 3]);
        let [has_whole, has_padded, has_decimal] = &mut columns[column];
        *has_whole |= cell.len() > 1 && cell.iter().all(u8::is_ascii_digit);
        *has_padded |= may_have_thousands(cell) && cell.ends_with(b"0");
        *has_decimal |= cell.contains(&b'.') && !may_have_thousands(cell);
    }
    columns.contains(&[true, true, false])
}

struct Quotes {
    last_record_end: usize,
    unclosed: Option<usize>,
}

/// Follows the quotes as the parser will: only one at the start of a cell opens, and two in a row do not close.
fn scan_quotes(bytes: &[u8], separator: u8) -> Quotes {
    let (mut last_record_end, mut open, mut outside_from) = (0, None, 0);
    let mut outside = |from: usize, to: usize| match after_last_line(&bytes[from..to]) {
        0 => {}
        end => last_record_end = from + end,
    };
    let mut quotes = memchr::memchr_iter(b'"', bytes).peekable();
    while let Some(at) = quotes.next() {
        if open.is_some() {
            if quotes.next_if_eq(&(at + 1)).is_none() {
                (open, outside_from) = (None, at + 1);
            }
        } else if at == 0 || [separator, b'\n', b'\r'].contains(&bytes[at - 1]) {
            outside(outside_from, at);
            open = Some(at);
        }
    }
    if open.is_none() {
        outside(outside_from, bytes.len());
    }
    Quotes { last_record_end, unclosed: open }
}

/// Where each cell of a row without quotes starts, and where one more would.
fn find_bounds<'a>(row: &[u8], separator: u8, bounds: &'a mut Vec<u32>) -> &'a [u32] {
    bounds.resize(bounds.len().max(row.len() + 2), 0);
    let mut count = 1;
    // Cells are too short for a search to pay, and a branch here would mostly be mispredicted.
    for (after, &byte) in (1..).zip(row) {
        bounds[count] = after;
        count += usize::from(byte == separator);
    }
    bounds[count] = row.len() as u32 + 1;
    &bounds[..=count]
}

impl Parser {
    fn parse(&self, block: &TextBlock) -> Result<Chunk> {
        let (request, bytes) = (&*self.request, &block.bytes[..]);
        if let Some(at) = scan_quotes(bytes, self.separator).unclosed {
            let error = Error::input("a quote opens here and is never closed");
            return Err(error.on_line(&request.path, block.first_line + count_lines(&bytes[..at])));
        }
        let mut chunk = ChunkBuilder::new(request, &self.layout.forms, bytes);
        let (mut reader, mut record) = (records(io::Cursor::new(bytes), self.separator), ByteRecord::new());
        let (mut start, mut line, mut bounds) = (0, block.first_line, Vec::new());
        while start < bytes.len() {
            let rest = &bytes[start..];
            let stop = memchr::memchr3(b'\n', b'\r', b'"', rest).unwrap_or(rest.len());
            let length = if rest.get(stop) == Some(&b'"') {
                let position = Position::new().set_byte(start as u64).clone();
                let read = reader.seek(position).and_then(|()| reader.read_byte_record(&mut record));
                read.map_err(|error| Error::input(error.to_string()))?;
                let length = reader.position().byte() as usize - start;
                if self.swallows_rows(&rest[..length]) {
                    let error = Error::input("a quote opens here, and takes in what looks like further rows");
                    chunk.fail(At::Line(line), error.hint("put quotes around the cell, and double those within it"));
                }
                self.push_row(&mut chunk, line, record.len(), |cell| &record[cell]);
                length
            } else {
                // Most rows have no quotes, and need no copy.
                let bounds = find_bounds(&rest[..stop], self.separator, &mut bounds);
                self.push_row(&mut chunk, line, bounds.len() - 1, |cell| {
                    &rest[bounds[cell] as usize..bounds[cell + 1] as usize - 1]
                });
                rest.len().min(stop + 1)
            };
            line += if length == stop + 1 { usize::from(rest[stop] == b'\n') } else { count_lines(&rest[..length]) };
            start += length;
        }
        Ok(chunk.finish())
    }

    /// Whether each of a record's several lines has the tabs of a whole row. Such files are often written with no quoting.
    fn swallows_rows(&self, record: &[u8]) -> bool {
        let is_row = |line: &[u8]| memchr::memchr_iter(b'\t', line).count() + 1 == self.layout.names.len().max(2);
        self.separator == b'\t' && lines(record).nth(1).is_some() && lines(record).all(is_row)
    }

    #[inline]
    fn push_row<'a>(&self, chunk: &mut ChunkBuilder, line: usize, cells: usize, cell: impl Fn(usize) -> &'a [u8]) {
        let cell = |column| if column < cells { trim(cell(column)) } else { b"" };
        let Some(last_filled) = (0..cells).rfind(|&column| !cell(column).is_empty()) else { return };
        if cells < self.named_cells || last_filled >= self.layout.names.len() {
            chunk.fail(At::Line(line), self.wrong_length(cells));
        }
        self.layout.push_row(&self.request, chunk, At::Line(line), |column| [Cell::Text(cell(column))]);
    }

    fn wrong_length(&self, cells: usize) -> Error {
        let header_cells = self.layout.names.len();
        let error = Error::input(format!("this row has {cells} cells, but the header has {header_cells}"));
        error.hint(if cells > header_cells {
            "a cell that holds the separator needs quotes around it"
        } else {
            "remove notes and totals from the table, and complete a row that was cut short"
        })
    }
}
