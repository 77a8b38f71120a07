//! CSV and Parquet. A vector `x` becomes the columns `x.0`, `x.1` and so on. A sequence becomes a row for each step, with
//! its id in the first column and its single samples in every row.

use std::io;
use std::sync::Arc;

use parquet::basic::{Compression, ConvertedType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use super::{Layout, Meaning, Output, Part, Sink, spell};
use crate::diag::{Error, Result};

/// What a spreadsheet can open.
const MOST_COLUMNS: usize = 16_384;
const ROW_GROUP_CELLS: usize = 1 << 21;
const DICTIONARY_BYTES: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Id,
    Number,
    Text,
}

#[derive(Clone)]
enum Cell {
    Id(u64),
    Number(f64),
    Text(String),
    Empty,
}

fn class_name(names: &[String], index: usize) -> String {
    names.get(index).cloned().unwrap_or_else(|| index.to_string())
}

fn header(layout: &Layout) -> Result<Vec<(String, Kind)>> {
    let id = if layout.fields.iter().any(|field| field.input.name == "id") { "sequence id" } else { "id" };
    let mut columns = Vec::from_iter(layout.has_id_column().then(|| (id.into(), Kind::Id)));
    columns.extend((!layout.image_paths.is_empty()).then(|| ("file".into(), Kind::Text)));
    for field in &layout.fields {
        let name = &field.input.name;
        let numbers = |names| {
            (0..field.size().min(MOST_COLUMNS + 1))
                .map(move |at| (format!("{name}.{}", class_name(names, at)), Kind::Number))
        };
        match &field.meaning {
            Meaning::Label(_) => columns.push((name.clone(), Kind::Text)),
            Meaning::Scores(names) => columns.extend([(name.clone(), Kind::Text)].into_iter().chain(numbers(names))),
            _ if field.size() == 1 => columns.push((name.clone(), Kind::Number)),
            Meaning::Numbers | Meaning::Mask { .. } | Meaning::Image(_) => columns.extend(numbers(&[])),
        }
        if columns.len() > MOST_COLUMNS {
            let error = Error::input(format!(
                "with the {} values of `{name}`, a table would have over {MOST_COLUMNS} columns",
                field.size()
            ));
            return Err(error.hint("write a `.ctf`, `.cbf` or `.npz` file"));
        }
    }
    Ok(columns)
}

fn for_each_row(
    ids: &[u64],
    parts: &[Part],
    layout: &Layout,
    mut visit: impl FnMut(Vec<Cell>) -> io::Result<()>,
) -> io::Result<()> {
    for (sequence, &id) in ids.iter().enumerate() {
        for step in 0..parts.iter().map(|part| part.spans[sequence].len()).max().unwrap_or(0) {
            let mut row = Vec::from_iter(layout.has_id_column().then_some(Cell::Id(id)));
            row.extend(layout.image_paths.get(&id).cloned().map(Cell::Text));
            for part in parts {
                let step = if part.field.input.sequence.is_some() { step } else { 0 };
                push_cells(part, part.spans[sequence].clone().nth(step), &mut row);
            }
            visit(row)?;
        }
    }
    Ok(())
}

/// The cells of a sample, or empty ones where a shorter stream has none.
fn push_cells(part: &Part, sample: Option<usize>, row: &mut Vec<Cell>) {
    if let Meaning::Label(names) | Meaning::Scores(names) = &part.field.meaning {
        let mut best = (None, f64::NEG_INFINITY);
        if let Some(sample) = sample {
            part.for_each_entry(sample, |index, value| best = if value > best.1 { (Some(index), value) } else { best });
        }
        row.push(best.0.map_or(Cell::Empty, |index| Cell::Text(class_name(names, index))));
    }
    match (&part.field.meaning, sample) {
        (Meaning::Label(_), _) => {}
        (_, Some(sample)) => row.extend(part.dense(sample).into_iter().map(Cell::Number)),
        (_, None) => row.resize(row.len() + part.field.size(), Cell::Empty),
    }
}

struct Csv {
    writer: csv::Writer<Output>,
    layout: Layout,
}

/// An apostrophe keeps a spreadsheet from running text as a formula.
pub fn inert(text: String) -> String {
    let is_formula =
        text.len() > 1 && text.starts_with(['=', '+', '-', '@', '\t', '\r']) && text.parse::<f64>().is_err();
    if is_formula { format!("'{text}") } else { text }
}

pub(super) fn csv(output: Output, layout: &Layout, separator: u8) -> Result<Box<dyn Sink>> {
    let columns = header(layout)?;
    let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(output);
    let names = columns.iter().map(|(name, _)| inert(name.clone()));
    writer.write_record(names).map_err(|error| Error::run(format!("cannot write the header: {error}")))?;
    Ok(Box::new(Csv { writer, layout: layout.clone() }))
}

impl Sink for Csv {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        let Self { writer, layout } = self;
        for_each_row(ids, parts, layout, |row| {
            for cell in row {
                match cell {
                    Cell::Id(id) => writer.write_field(id.to_string()),
                    Cell::Number(value) => writer.write_field(spell(value, layout.precise, &mut ryu::Buffer::new())),
                    Cell::Text(text) => writer.write_field(inert(text)),
                    Cell::Empty => writer.write_field(""),
                }?;
            }
            Ok(writer.write_record(None::<&str>)?)
        })
    }

    fn finish(self: Box<Self>) -> io::Result<Output> {
        self.writer.into_inner().map_err(|error| error.into_error())
    }
}

struct Parquet {
    writer: SerializedFileWriter<Output>,
    layout: Layout,
    /// The unwritten cells of each column.
    columns: Vec<Vec<Cell>>,
}

pub(super) fn parquet(output: Output, layout: &Layout) -> Result<Box<dyn Sink>> {
    let columns = header(layout)?;
    let column = |(name, kind): &(String, Kind)| {
        let (physical, converted) = match kind {
            Kind::Id => (Physical::INT64, ConvertedType::UINT_64),
            Kind::Number => (if layout.precise { Physical::DOUBLE } else { Physical::FLOAT }, ConvertedType::NONE),
            Kind::Text => (Physical::BYTE_ARRAY, ConvertedType::UTF8),
        };
        let builder = Type::primitive_type_builder(name, physical).with_converted_type(converted);
        builder.with_repetition(Repetition::OPTIONAL).build().map(Arc::new)
    };
    let open = || {
        let schema = Type::group_type_builder("table")
            .with_fields(columns.iter().map(column).collect::<Result<_, _>>()?)
            .build()?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY);
        // Scores hardly repeat, so a column soon gives up its dictionary.
        let properties = properties.set_dictionary_page_size_limit(DICTIONARY_BYTES).build();
        SerializedFileWriter::new(output, schema.into(), properties.into())
    };
    let writer = open().map_err(|error| Error::run(format!("cannot begin the Parquet file: {error}")))?;
    Ok(Box::new(Parquet { writer, layout: layout.clone(), columns: vec![Vec::new(); columns.len()] }))
}

fn write_row_group(writer: &mut SerializedFileWriter<Output>, columns: &mut [Vec<Cell>]) -> Result<(), ParquetError> {
    let mut group = writer.next_row_group()?;
    for cells in columns.iter_mut().map(std::mem::take) {
        let mut column = group.next_column()?.expect("the schema has this column");
        let levels: Vec<i16> = cells.iter().map(|cell| i16::from(!matches!(cell, Cell::Empty))).collect();
        macro_rules! write_all {
            ($writer:expr, $pattern:pat => $value:expr) => {{
                let values = cells.iter().filter_map(|cell| if let $pattern = cell { Some($value) } else { None });
                $writer.write_batch(&values.collect::<Vec<_>>(), Some(&levels), None)?
            }};
        }
        match column.untyped() {
            ColumnWriter::Int64ColumnWriter(writer) => write_all!(writer, &Cell::Id(id) => id as i64),
            ColumnWriter::FloatColumnWriter(writer) => write_all!(writer, &Cell::Number(value) => value as f32),
            ColumnWriter::DoubleColumnWriter(writer) => write_all!(writer, &Cell::Number(value) => value),
            ColumnWriter::ByteArrayColumnWriter(writer) => {
                write_all!(writer, Cell::Text(text) => ByteArray::from(text.as_str()))
            }
            _ => unreachable!("the schema has no other types"),
        };
        column.close()?;
    }
    group.close().map(drop)
}

impl Sink for Parquet {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        let Self { writer, layout, columns } = self;
        for_each_row(ids, parts, layout, |row| {
            if columns.len() * columns[0].len() >= ROW_GROUP_CELLS {
                write_row_group(writer, columns)?;
            }
            columns.iter_mut().zip(row).for_each(|(column, cell)| column.push(cell));
            Ok(())
        })
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        write_row_group(&mut self.writer, &mut self.columns)?;
        Ok(self.writer.into_inner()?)
    }
}
