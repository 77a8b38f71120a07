//! Finding the header of a CSV file, and with it the separator, below any title lines.

use csv::{ByteRecord, Reader, ReaderBuilder};
use indexmap::IndexSet;

use super::Request;
use super::file::count_lines;
use super::table::{find_column, same_name};
use crate::diag::{Error, Result, bail};

const SEPARATORS: [u8; 3] = [b',', b';', b'\t'];
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";
/// How many rows may stand above the header.
const SEARCHED_ROWS: usize = 100;

#[derive(Clone)]
pub struct Header {
    pub separator: u8,
    pub names: Vec<String>,
    /// Where the data begins.
    pub end: usize,
    start: usize,
}

pub fn records<R: std::io::Read>(bytes: R, separator: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(bytes)
}

/// A cell without spaces around it, nor the quotes that a space before them kept in.
#[inline]
pub fn trim(cell: &[u8]) -> &[u8] {
    match cell {
        [first, ..] if first.is_ascii_graphic() && cell[cell.len() - 1].is_ascii_graphic() => cell,
        [b' ' | b'\t', ..] if let [b'"', inner @ .., b'"'] = cell.trim_ascii() => inner.trim_ascii(),
        _ => str::from_utf8(cell).map_or(cell, |text| text.trim().as_bytes()).trim_ascii(),
    }
}

/// Where the record that the reader began to look for at `from` starts, after blank lines.
fn record_start(bytes: &[u8], from: usize) -> usize {
    from + bytes[from..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count()
}

impl Header {
    /// The first row that names all the wanted columns. If none are wanted, the first that looks like a header.
    pub fn find(preview: &[u8], request: &Request) -> Result<Self> {
        if preview.starts_with(ZIP_MAGIC) {
            let error = Error::input("this is not CSV text, but a workbook or another zip archive");
            return Err(error.hint("save the sheet as CSV"));
        }
        let wanted: Vec<&String> = request.fields.iter().flat_map(|field| &field.names).collect();
        let rows = SEPARATORS.map(|separator| first_rows(preview, separator));
        let likely = rows.iter().filter_map(|rows| likely_header(rows));
        let likely = likely.min_by_key(|row| (row.names.len() == 1, row.start, usize::MAX - row.names.len()));
        let Some(likely) = likely.or(rows[0].first()) else { bail!("the file is empty: it has no header and no rows") };
        if request.headerless {
            let names = (1..=likely.names.len()).map(|number| number.to_string()).collect();
            return Ok(Self { names, end: likely.start, ..*likely });
        }
        // A sample of the names is enough to tell the header, however wide the table.
        let sample = &wanted[..wanted.len().min(8)];
        let named = |row: &Self| sample.iter().filter(|name| row.names.iter().any(|own| same_name(own, name))).count();
        let candidates = rows.iter().flatten().map(|row| (named(row), row)).filter(|&(named, _)| named > 0);
        let best = candidates.min_by_key(|&(named, row)| (usize::MAX - named, row.start, usize::MAX - row.names.len()));
        let header = best.map_or(likely, |(_, row)| row);
        let faults = sample
            .iter()
            .collect::<IndexSet<_>>()
            .into_iter()
            .filter_map(|name| find_column(&header.names, name).err());
        let faults = faults.flat_map(|fault| header.explain(fault, preview, request).diagnostics);
        Error::unless_empty(faults.collect()).map(|()| header.clone())
    }

    fn explain(&self, mut fault: Error, preview: &[u8], request: &Request) -> Error {
        let hint = if self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            Some("the header is not UTF-8 text; save the file with that encoding")
        } else if self.names.iter().filter(|name| name.parse::<f64>().is_ok()).count() * 2 > self.names.len() {
            Some(
                "the file seems to have no header; with `header = false` the columns are called \"1\", \"2\" and so on",
            )
        } else if self.names.len() == 1 && self.names[0].contains(['|', ' ']) {
            Some("the separator between cells must be a comma, a semicolon or a tab")
        } else {
            None
        };
        if let Some(hint) = hint {
            fault.diagnostics[0].hint = Some(hint.into());
        }
        fault.on_line(&request.path, 1 + count_lines(&preview[..self.start]))
    }
}

fn first_rows(preview: &[u8], separator: u8) -> Vec<Header> {
    let (mut reader, mut record, mut rows) = (records(preview, separator), ByteRecord::new(), Vec::new());
    let mut from = 0;
    while rows.len() < SEARCHED_ROWS && reader.read_byte_record(&mut record).unwrap_or(false) {
        let names: Vec<String> = record.iter().map(|cell| String::from_utf8_lossy(trim(cell)).into()).collect();
        let end = reader.position().byte() as usize;
        if names.iter().any(|name| !name.is_empty()) {
            rows.push(Header { separator, names, end, start: record_start(preview, from) });
        }
        from = end;
    }
    rows
}

/// The first row that is as long as most and is mostly filled.
fn likely_header(rows: &[Header]) -> Option<&Header> {
    let filled = |row: &Header| row.names.iter().filter(|name| !name.is_empty()).count();
    let mut lengths: Vec<usize> = rows.iter().map(|row| row.names.len()).collect();
    lengths.sort_unstable();
    let usual = *lengths.get(lengths.len() / 2)?;
    let fullest = rows.iter().map(filled).max()?;
    rows.iter().find(|row| row.names.len().abs_diff(usual) <= usual / 4 && 2 * filled(row) > fullest)
}
