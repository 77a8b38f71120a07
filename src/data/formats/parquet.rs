//! Parquet tables. Only the wanted columns are decoded, a batch of rows at a time, however large the row groups.

use std::fs::File;
use std::sync::Arc;

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field as Value;
use parquet::schema::types::ColumnDescPtr;

use super::chunk::{At, Chunk, ChunkBuilder};
use super::table::{Cell, ColumnIndex, Layout};
use super::{Found, Job, Request, Role, Sink, file};
use crate::diag::{Error, Result};

/// So many lists tell how long those of their column are.
const MEASURED_LISTS: usize = 32;

struct Table {
    reader: SerializedFileReader<File>,
    leaves: Vec<ColumnDescPtr>,
    names: Vec<String>,
}

/// Some rows of one column. Row `i` has the values `starts[i]..starts[i + 1]`.
#[derive(Default)]
struct Batch {
    values: Vec<Value>,
    starts: Vec<usize>,
}

fn damaged(error: ParquetError) -> Error {
    Error::input(format!("this is not a readable Parquet file, or it is truncated: {error}"))
}

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    let table = Table::open(request)?;
    let layout = Arc::new(table.layout(request)?);
    let mut wanted: Vec<usize> = layout.0.columns.concat();
    wanted.sort_unstable();
    wanted.dedup();
    let mut first_row = 0;
    for group in 0..table.reader.num_row_groups() {
        let group = table.reader.get_row_group(group).map_err(damaged)?;
        let readers = wanted.iter().map(|&column| group.get_column_reader(column).map_err(damaged));
        let mut readers = readers.collect::<Result<Vec<_>>>()?;
        let group_rows = group.metadata().num_rows().max(0) as usize;
        let values: i64 = wanted.iter().map(|&column| group.metadata().column(column).num_values()).sum();
        let batch_rows = (request.chunk_bytes / 4 / (values.max(0) as usize / group_rows.max(1)).max(1)).max(1);
        for done in (0..group_rows).step_by(batch_rows) {
            let rows = batch_rows.min(group_rows - done);
            let mut batches: Vec<Batch> = table.names.iter().map(|_| Batch::default()).collect();
            for (&column, reader) in wanted.iter().zip(&mut readers) {
                batches[column] = Batch::read(reader, &table.leaves[column], rows).map_err(damaged)?;
            }
            let (request, layout) = (request.clone(), layout.clone());
            let bytes = group.metadata().compressed_size().max(0) as usize / group_rows * rows;
            sink(Job::once(bytes, move || Ok(parse(&request, &layout, &batches, first_row..first_row + rows))))?;
            first_row += rows;
        }
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let table = Table::open(request)?;
    let found = |(column, name): (usize, &String)| {
        Ok(Found { shape: table.list_length(column)?.map(|length| vec![length]), ..Found::named(name) })
    };
    table.names.iter().enumerate().map(found).collect()
}

fn parse(
    request: &Request,
    (layout, lengths): &(Layout, Vec<Option<usize>>),
    batches: &[Batch],
    rows: std::ops::Range<usize>,
) -> Chunk {
    let mut chunk = ChunkBuilder::new(request, &layout.forms, &[]);
    let lists = Vec::from_iter(lengths.iter().enumerate().filter_map(|(column, &length)| Some((column, length?))));
    for (index, row) in rows.enumerate() {
        for &(column, length) in &lists {
            let (list, name) = (batches[column].row(index), &layout.names[column]);
            if list.len() != length && !is_null(list) {
                let error =
                    Error::input(format!("`{name}` has {} values here, but {length} in other rows", list.len()));
                chunk.fail(
                    At::Row(row),
                    error.hint("a list is a vector. For sequences, write a row for each step, and set `group`"),
                );
            }
        }
        layout.push_row(request, &mut chunk, At::Row(row), |column| {
            // A missing list is a gap in each of its places.
            let list = batches[column].row(index);
            list.iter().cycle().take(lengths[column].filter(|_| is_null(list)).unwrap_or(list.len())).map(cell)
        });
    }
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    batches.iter().flat_map(|batch| &batch.values).for_each(|value| match cell(value) {
        Cell::Number(number) => hasher.update(&number.to_le_bytes()),
        Cell::Whole(number) => hasher.update(&(number as f64).to_le_bytes()),
        Cell::Text(text) => hasher.update(text),
    });
    Chunk { hash: hasher.digest(), ..chunk.finish() }
}

fn cell(value: &Value) -> Cell<'_> {
    Cell::Number(match *value {
        Value::Bool(value) => return Cell::Text(if value { b"true" } else { b"false" }),
        Value::Str(ref text) => return Cell::Text(text.trim().as_bytes()),
        Value::Bytes(ref bytes) => return Cell::Text(bytes.data()),
        Value::Byte(value) => value.into(),
        Value::Short(value) => value.into(),
        Value::Int(value) | Value::Date(value) | Value::TimeMillis(value) => value.into(),
        Value::UByte(value) => value.into(),
        Value::UShort(value) => value.into(),
        Value::UInt(value) => value.into(),
        Value::Long(value)
        | Value::TimeMicros(value)
        | Value::TimestampMillis(value)
        | Value::TimestampMicros(value) => return Cell::Whole(value.into()),
        Value::ULong(value) => return Cell::Whole(value.into()),
        Value::Float16(value) => value.into(),
        Value::Float(value) => value.into(),
        Value::Double(value) => value,
        Value::Decimal(_) => value.to_string().parse().unwrap_or(f64::NAN),
        Value::Null | Value::Group(_) | Value::ListInternal(_) | Value::MapInternal(_) => return Cell::Text(b""),
    })
}

impl Table {
    fn open(request: &Request) -> Result<Self> {
        let reader = SerializedFileReader::new(file::open_seekable(&request.path)?).map_err(damaged)?;
        let leaves = reader.metadata().file_metadata().schema_descr().columns().to_vec();
        // A list goes by its own name, and a member of a struct by its dotted path.
        let is_alone = |leaf: &ColumnDescPtr| {
            leaves.iter().filter(|it| it.path().parts()[0] == leaf.path().parts()[0]).count() == 1
        };
        let name = |leaf: &ColumnDescPtr| match leaf.max_rep_level() > 0 && is_alone(leaf) {
            true => leaf.path().parts()[0].clone(),
            false => leaf.path().string(),
        };
        Ok(Self { names: leaves.iter().map(name).collect(), leaves, reader })
    }

    /// With the length of each column of lists that is read as numbers.
    fn layout(&self, request: &Request) -> Result<(Layout, Vec<Option<usize>>)> {
        let (index, mut lengths) = (ColumnIndex::new(&self.names), vec![None; self.names.len()]);
        for name in request.fields.iter().filter(|field| field.role != Role::Words).flat_map(|field| &field.names) {
            let column = index.find(name)?;
            lengths[column] = self.list_length(column)?;
        }
        Ok((Layout::new(request, self.names.clone(), |column| lengths[column])?, lengths))
    }

    /// The commonest length among a column's first lists, if it has lists.
    fn list_length(&self, column: usize) -> Result<Option<usize>> {
        let mut groups = self.reader.metadata().row_groups().iter().map(|group| group.num_rows()).enumerate();
        let filled = groups.find(|&(_, rows)| rows > 0).filter(|_| self.leaves[column].max_rep_level() > 0);
        let Some((group, rows)) = filled else { return Ok(None) };
        let mut reader =
            self.reader.get_row_group(group).and_then(|it| it.get_column_reader(column)).map_err(damaged)?;
        let rows = MEASURED_LISTS.min(rows as usize);
        let batch = Batch::read(&mut reader, &self.leaves[column], rows).map_err(damaged)?;
        let lengths = Vec::from_iter((0..rows).map(|row| batch.row(row)).filter(|list| !is_null(list)).map(<[_]>::len));
        let count = |length: &&usize| lengths.iter().filter(|other| other == length).count();
        Ok(Some(lengths.iter().rev().max_by_key(count).map_or(1, |&length| length)))
    }
}

fn is_null(list: &[Value]) -> bool {
    matches!(list, [Value::Null])
}

impl Batch {
    fn read(reader: &mut ColumnReader, leaf: &ColumnDescPtr, rows: usize) -> Result<Self, ParquetError> {
        match reader {
            ColumnReader::BoolColumnReader(it) => Self::decode(it, leaf, rows, |value| Ok(Value::Bool(value))),
            ColumnReader::Int32ColumnReader(it) => Self::decode(it, leaf, rows, |v| Ok(Value::convert_int32(leaf, v))),
            ColumnReader::Int64ColumnReader(it) => Self::decode(it, leaf, rows, |v| Ok(Value::convert_int64(leaf, v))),
            ColumnReader::Int96ColumnReader(it) => Self::decode(it, leaf, rows, |v| Ok(Value::convert_int96(leaf, v))),
            ColumnReader::FloatColumnReader(it) => Self::decode(it, leaf, rows, |value| Ok(Value::Float(value))),
            ColumnReader::DoubleColumnReader(it) => Self::decode(it, leaf, rows, |value| Ok(Value::Double(value))),
            ColumnReader::ByteArrayColumnReader(it) => {
                Self::decode(it, leaf, rows, |value| Value::convert_byte_array(leaf, value))
            }
            ColumnReader::FixedLenByteArrayColumnReader(it) => {
                Self::decode(it, leaf, rows, |value| Value::convert_byte_array(leaf, value.into()))
            }
        }
    }

    fn decode<T: DataType>(
        reader: &mut ColumnReaderImpl<T>,
        leaf: &ColumnDescPtr,
        rows: usize,
        convert: impl Fn(T::T) -> Result<Value, ParquetError>,
    ) -> Result<Self, ParquetError> {
        let (mut definitions, mut repetitions, mut present) = (Vec::new(), Vec::new(), Vec::new());
        let (_, _, levels) = reader.read_records(rows, Some(&mut definitions), Some(&mut repetitions), &mut present)?;
        let (mut batch, mut present) = (Self::default(), present.into_iter());
        for level in 0..levels {
            if repetitions.get(level).is_none_or(|&repetition| repetition == 0) {
                batch.starts.push(level);
            }
            let is_present = definitions.get(level).is_none_or(|&definition| definition == leaf.max_def_level());
            let value = if is_present { present.next() } else { None };
            batch.values.push(value.map_or(Ok(Value::Null), &convert)?);
        }
        batch.starts.push(levels);
        if batch.starts.len() == rows + 1 { Ok(batch) } else { Err(ParquetError::EOF("a column ends early".into())) }
    }

    fn row(&self, row: usize) -> &[Value] {
        &self.values[self.starts[row]..self.starts[row + 1]]
    }
}
