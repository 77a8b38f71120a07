//! Writing streams to a file: converted data, or predictions. The file appears only when it is complete.

mod arrays;
mod cntk;
mod pictures;
mod table;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter};
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use self::pictures::Album;
pub use self::pictures::{Tones, is_pictures};
pub use self::table::inert;
use super::column::{for_each_stream_entry, stream_spans};
use super::{Dataset, Input, MaskCoding, MaskValues, Preprocessing};
use crate::diag::{Error, Result, quoted};
use crate::minibatch::Stream;

type Output = BufWriter<File>;
type Create = fn(Output, &Layout) -> Result<Box<dyn Sink>>;

const FORMATS: [(&str, Create); 7] = [
    ("csv", |output, layout| table::csv(output, layout, b',')),
    ("tsv", |output, layout| table::csv(output, layout, b'\t')),
    ("parquet", table::parquet),
    ("npy", arrays::npy),
    ("npz", arrays::npz),
    ("ctf", cntk::ctf),
    ("cbf", cntk::cbf),
];

/// What a stream's values mean, for a table or a picture.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Numbers,
    /// One-hot: written as the class's name, or its index where there is no name.
    Label(Vec<String>),
    /// A score for each class: written as the best class, and then the scores.
    Scores(Vec<String>),
    /// A score for each class and pixel, or a one-hot target: as a picture, the best class of each pixel.
    Mask {
        coding: MaskCoding,
        names: Vec<String>,
        kind: MaskValues,
    },
    Image(Tones),
}

#[derive(Clone, Debug)]
pub struct Field {
    pub input: Input,
    pub meaning: Meaning,
}

impl Field {
    fn size(&self) -> usize {
        self.input.size().unwrap_or(1)
    }
}

#[derive(Clone)]
struct Layout {
    fields: Vec<Field>,
    precise: bool,
    /// Predictions have a column of ids, even without sequences, and their numbers are not compressed.
    is_predicted: bool,
    /// The image of each id, to stand beside it.
    image_paths: HashMap<u64, String>,
}

impl Layout {
    fn has_id_column(&self) -> bool {
        self.is_predicted || self.has_sequences()
    }

    fn has_sequences(&self) -> bool {
        self.fields.iter().any(|field| field.input.sequence.is_some())
    }
}

/// One field's part of a minibatch.
struct Part<'a> {
    field: &'a Field,
    stream: &'a Stream,
    spans: Vec<Range<usize>>,
}

impl Part<'_> {
    fn for_each_entry(&self, sample: usize, visit: impl FnMut(usize, f64)) {
        for_each_stream_entry(self.stream, self.field.size(), sample, visit);
    }

    fn dense(&self, sample: usize) -> Vec<f64> {
        let mut values = vec![0.0; self.field.size()];
        self.for_each_entry(sample, |index, value| values[index] = value);
        values
    }
}

trait Sink: Send {
    fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()>;
    fn finish(self: Box<Self>) -> io::Result<Output>;
}

/// The shortest text that reads back as the same value.
fn spell(value: f64, precise: bool, digits: &mut ryu::Buffer) -> &str {
    let text = if precise { digits.format(value) } else { digits.format(value as f32) };
    text.strip_suffix(".0").unwrap_or(text)
}

fn little_endian(value: f64, precise: bool, to: &mut Vec<u8>) {
    if precise { to.extend(value.to_le_bytes()) } else { to.extend((value as f32).to_le_bytes()) }
}

pub struct Writer {
    path: PathBuf,
    fields: Vec<Field>,
    draft: Draft,
}

enum Draft {
    File(NamedTempFile, Box<dyn Sink>),
    Pictures(Album),
}

impl Writer {
    /// The extension of `path` says the format. `source` is what the values come from.
    pub fn create(path: &Path, fields: Vec<Field>, source: &Dataset, is_predicted: bool) -> Result<Self> {
        if is_pictures(path) {
            return Ok(Self {
                path: path.into(),
                draft: Draft::Pictures(Album::create(path, &fields, source)?),
                fields,
            });
        }
        let image_paths = if is_predicted { source.image_paths()? } else { HashMap::new() };
        Self::with_layout(path, Layout { fields, precise: source.0.precise, is_predicted, image_paths })
    }

    /// The same for values that come from no data. They are in f64 if `precise`.
    pub fn of_new_samples(path: &Path, fields: Vec<Field>, precise: bool) -> Result<Self> {
        Self::with_layout(path, Layout { fields, precise, is_predicted: false, image_paths: HashMap::new() })
    }

    fn with_layout(path: &Path, layout: Layout) -> Result<Self> {
        let extension = path.extension().unwrap_or_default();
        let Some((_, create)) = FORMATS.iter().find(|(name, _)| extension.eq_ignore_ascii_case(name)) else {
            let error =
                Error::input(format!("the name `{}` does not end in a format that can be written", path.display()));
            return Err(error.hint(format!(
                "the formats are {}, and `png` or a folder for pictures",
                quoted(&FORMATS.map(|(name, _)| name))
            )));
        };
        // A link stays one.
        let path = &if path.is_symlink() { dunce::canonicalize(path).map_err(unwritable(path))? } else { path.into() };
        let folder = beside(path).map_err(unwritable(path))?;
        // `File::create_new` gives the usual permissions, where a temporary file would be private.
        let partial =
            tempfile::Builder::new().make_in(folder, |name| File::create_new(name)).map_err(unwritable(path))?;
        let sink = create(BufWriter::new(partial.reopen().map_err(unwritable(path))?), &layout)?;
        Ok(Self { path: path.into(), fields: layout.fields, draft: Draft::File(partial, sink) })
    }

    /// Adds the sequences of one minibatch, which has a stream for each field.
    pub fn write<'a>(&mut self, ids: &[u64], streams: impl IntoIterator<Item = &'a Stream>) -> Result<()> {
        let parts = self.fields.iter().zip(streams).map(|(field, stream)| Part {
            field,
            stream,
            spans: stream_spans(stream, ids.len()),
        });
        let parts: Vec<Part> = parts.collect();
        let written = match &mut self.draft {
            Draft::File(_, sink) => sink.write(ids, &parts),
            Draft::Pictures(album) => album.write(ids, &parts),
        };
        written.map_err(unwritable(&self.path))
    }

    pub fn finish(self) -> Result<()> {
        let finished = match self.draft {
            Draft::File(partial, sink) => {
                let complete = sink.finish().and_then(|output| output.into_inner()?.sync_data());
                complete.and_then(|()| Ok(partial.persist(&self.path).map(drop)?))
            }
            Draft::Pictures(album) => album.finish(&self.path),
        };
        finished.map_err(unwritable(&self.path))
    }
}

/// The folder that `path` lies in.
fn beside(path: &Path) -> io::Result<PathBuf> {
    Ok(std::path::absolute(path)?.with_file_name(""))
}

fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::InvalidData => Error::input(format!("cannot write `{}`: {error}", path.display())),
        _ => Error::run(format!("cannot write `{}`: {error}", path.display())),
    }
}

/// Writes all of a dataset, as its inputs see it.
pub fn convert(dataset: &Dataset, preprocessing: &Preprocessing, path: &Path) -> Result<()> {
    let field = |input: Input| {
        let names = preprocessing.class_names(&input.name).unwrap_or_default();
        let is_label = preprocessing.has_classes(&input.name) && input.size() > Some(1);
        let picture = preprocessing
            .mask_meaning(&input.name, MaskValues::Target)
            .or(preprocessing.tones(&input).map(Meaning::Image));
        Field {
            meaning: if is_label { Meaning::Label(names.into()) } else { picture.unwrap_or(Meaning::Numbers) },
            input,
        }
    };
    let mut writer = Writer::create(path, dataset.inputs().into_iter().map(field).collect(), dataset, false)?;
    dataset.sweep(|minibatch| writer.write(&minibatch.ids, &minibatch.streams))?;
    writer.finish()
}
