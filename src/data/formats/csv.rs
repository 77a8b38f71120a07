//! Comma-, semicolon- and tab-separated tables, as spreadsheets save them.

use std::sync::Arc;

use csv::ByteRecord;

use super::chunk::{At, Chunk, ChunkBuilder};
use super::csv_header::{Header, record_start, records, trim};
use super::file::{TextBlock, TextReader, after_last_line, count_lines};
use super::table::{Cell, Layout};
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
    layout.points_are_ambiguous = layout.decimal_commas && has_decimal_commas(text.preview()?);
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

impl Parser {
    fn parse(&self, block: &TextBlock) -> Result<Chunk> {
        let (request, bytes) = (&*self.request, &block.bytes[..]);
        if let Some(at) = scan_quotes(bytes, self.separator).unclosed {
            let error = Error::input("a quote opens here and is never closed");
            return Err(error.on_line(&request.path, block.first_line + count_lines(&bytes[..at])));
        }
        let mut chunk = ChunkBuilder::new(request, &self.layout.forms, bytes);
        let (mut reader, mut record) = (records(bytes, self.separator), ByteRecord::new());
        loop {
            let (from, lines_before) = (reader.position().byte() as usize, reader.position().line() as usize - 1);
            if !reader.read_byte_record(&mut record).map_err(|error| Error::input(error.to_string()))? {
                return Ok(chunk.finish());
            }
            if record.iter().all(|cell| trim(cell).is_empty()) {
                continue;
            }
            let blank_lines = bytes[from..record_start(bytes, from)].iter().filter(|&&byte| byte == b'\n').count();
            let at = At::Line(block.first_line + lines_before + blank_lines);
            if let Err(error) = self.check_length(&record) {
                chunk.fail(at, error);
            }
            let cell = |column| [Cell::Text(trim(record.get(column).unwrap_or_default()))];
            self.layout.push_row(request, &mut chunk, at, cell);
        }
    }

    fn check_length(&self, record: &ByteRecord) -> Result<()> {
        let (cells, header_cells) = (record.len(), self.layout.names.len());
        if cells >= self.named_cells && (header_cells..cells).all(|surplus| trim(&record[surplus]).is_empty()) {
            return Ok(());
        }
        let error = Error::input(format!("this row has {cells} cells, but the header has {header_cells}"));
        Err(error.hint(if cells > header_cells {
            "a cell that holds the separator needs quotes around it"
        } else {
            "remove notes and totals from the table, and complete a row that was cut short"
        }))
    }
}
