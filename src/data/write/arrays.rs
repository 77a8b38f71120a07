//! NPY and NPZ. An array's header needs its length, so the values wait in scratch files until the end.
//!
//! Sequences of one length get an axis of their own. Others stand one after another, with their lengths in `NAME_lengths`.

use std::fs::File;
use std::io::{self, Seek, Write};

use npyz::{DType, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{Field, Layout, Meaning, Output, Part, Sink, little_endian};
use crate::data::cache::scratch_file;
use crate::diag::{Error, Result};

const BUFFER_BYTES: usize = 1 << 18;

struct Array {
    field: Field,
    body: File,
    lengths: Vec<u64>,
    method: CompressionMethod,
}

struct Arrays {
    output: Output,
    arrays: Vec<Array>,
    ids: Vec<u64>,
    precise: bool,
    is_archive: bool,
}

pub(super) fn npy(output: Output, layout: &Layout) -> Result<Box<dyn Sink>> {
    if layout.fields.len() > 1 {
        let error = Error::input(format!("an `.npy` file holds one array, but there are {}", layout.fields.len()));
        return Err(error.hint("write an `.npz` file"));
    }
    create(output, layout, false)
}

pub(super) fn npz(output: Output, layout: &Layout) -> Result<Box<dyn Sink>> {
    create(output, layout, true)
}

fn create(output: Output, layout: &Layout, is_archive: bool) -> Result<Box<dyn Sink>> {
    let array = |field: &Field| {
        // A network's numbers would take longer to shrink by a tenth than they took to compute.
        let is_computed = layout.is_predicted && !matches!(field.meaning, Meaning::Label(_));
        let method = if is_computed { CompressionMethod::Stored } else { CompressionMethod::Deflated };
        Ok(Array { field: field.clone(), body: scratch_file()?, lengths: Vec::new(), method })
    };
    let arrays = layout.fields.iter().map(array).collect::<Result<_>>()?;
    Ok(Box::new(Arrays { output, arrays, ids: Vec::new(), precise: layout.precise, is_archive }))
}

fn write_header(to: &mut impl Write, type_name: &str, shape: &[u64]) -> io::Result<()> {
    let dtype = DType::Plain(type_name.parse().map_err(io::Error::other)?);
    WriteOptions::new_header_only().dtype(dtype).shape(shape).writer(to).write_header_only().map(drop)
}

impl Array {
    fn is_ragged(&self) -> bool {
        self.lengths.iter().any(|&length| length != self.lengths[0])
    }

    fn write_to(&mut self, to: &mut impl Write, sequences: u64, precise: bool) -> io::Result<()> {
        let mut shape = match self.lengths.first() {
            None => vec![sequences],
            Some(_) if self.is_ragged() => vec![self.lengths.iter().sum()],
            Some(&length) => vec![sequences, length],
        };
        shape.extend(self.field.input.shape.iter().flatten().map(|&length| length as u64));
        write_header(to, if precise { "<f8" } else { "<f4" }, &shape)?;
        self.body.rewind()?;
        io::copy(&mut io::BufReader::with_capacity(BUFFER_BYTES, &self.body), to).map(drop)
    }
}

impl Sink for Arrays {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        self.ids.extend(ids);
        for (array, part) in self.arrays.iter_mut().zip(parts) {
            array.lengths.extend(part.stream.lengths.iter().map(|&length| u64::from(length)));
            if !self.is_archive && part.stream.lengths.iter().any(|&length| u64::from(length) != array.lengths[0]) {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "sequences of different lengths need an `.npz` file",
                ));
            }
            let (mut body, mut bytes) = (io::BufWriter::with_capacity(BUFFER_BYTES, &array.body), Vec::new());
            for sample in part.spans.iter().cloned().flatten() {
                bytes.clear();
                part.dense(sample).into_iter().for_each(|value| little_endian(value, self.precise, &mut bytes));
                body.write_all(&bytes)?;
            }
            body.flush()?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        let sequences = self.ids.len() as u64;
        if !self.is_archive {
            self.arrays[0].write_to(&mut self.output, sequences, self.precise)?;
            return Ok(self.output);
        }
        let (mut archive, options) = (ZipWriter::new(self.output), SimpleFileOptions::default().large_file(true));
        let mut counts = Vec::new();
        for array in &mut self.arrays {
            archive.start_file(format!("{}.npy", array.field.input.name), options.compression_method(array.method))?;
            array.write_to(&mut archive, sequences, self.precise)?;
            counts.extend(
                array.is_ragged().then(|| (format!("{}_lengths", array.field.input.name), array.lengths.clone())),
            );
        }
        let says_more =
            !self.ids.iter().copied().eq(0..sequences) && self.arrays.iter().all(|it| it.field.input.name != "id");
        for (name, values) in counts.into_iter().chain(says_more.then_some(("id".into(), self.ids))) {
            archive.start_file(format!("{name}.npy"), options)?;
            write_header(&mut archive, "<u8", &[sequences])?;
            archive.write_all(&values.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())?;
        }
        Ok(archive.finish()?)
    }
}
