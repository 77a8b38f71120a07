//! Which fields of which file feed an input.

use std::path::PathBuf;

use crate::data::formats::{Field, Patterns, Request, Role, survey};
use crate::data::image::{Pair, planes};
use crate::data::spec::{Format, Input, Missing, ReaderSpec, StreamSpec, Transform};
use crate::diag::{Diagnostic, Error, Result, bail};

const DEFAULT_MEMORY_BYTES: usize = 512 << 20;
const CHUNK_BYTES: usize = 1 << 20;
/// A shuffling window mixes well only if many chunks fit in memory.
const FEWEST_CHUNKS_IN_MEMORY: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DataFile {
    pub path: PathBuf,
    pub format: Format,
    pub patterns: Patterns,
}

impl DataFile {
    pub fn is_read_by(&self, request: &Request) -> bool {
        (&self.path, &self.patterns) == (&request.path, &request.patterns)
    }
}

pub fn request(reader: &ReaderSpec, file: &DataFile, fields: Vec<Field>, precise: bool) -> Request {
    let memory_bytes = reader.memory_bytes.unwrap_or(DEFAULT_MEMORY_BYTES);
    Request {
        path: file.path.clone(),
        format: file.format,
        patterns: file.patterns.clone(),
        fields,
        folder: reader.folder.clone(),
        precise,
        chunk_bytes: (memory_bytes / FEWEST_CHUNKS_IN_MEMORY).clamp(1, CHUNK_BYTES),
        memory_bytes,
        max_errors: reader.max_errors,
        headerless: reader.headerless,
        text: reader.text.clone(),
        running_text: reader.window.is_some(),
    }
}

/// The field by which rows are grouped or stratified: that of the input called `name`, or else the one so called.
pub fn key_field(reader: &ReaderSpec, name: &str, format: Format) -> Field {
    let stream = reader.stream(name);
    let is_implied = stream.field.is_none() && matches!(format, Format::Images | Format::Text);
    let name = if is_implied { "label" } else { stream.field() };
    let gaps = stream.missing != Missing::Error;
    Field { names: vec![name.into()], role: Role::Words, sequence: true, gaps, ..Field::default() }
}

/// Which end of a line's tokens an input goes without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trim {
    Nothing,
    First,
    Last,
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub input: Input,
    pub stream: StreamSpec,
    pub file: DataFile,
    /// The parts of a sample, side by side.
    pub fields: Vec<Field>,
    /// How many rows make up one sample of the input.
    pub rows_per_sample: usize,
    pub trim: Trim,
}

impl Binding {
    /// A warning if an array of images with their channels last is reshaped to an input that has them first.
    pub fn scrambling(&self, reader: &ReaderSpec) -> Option<Diagnostic> {
        let (&[channels @ 2..=4, height, width], Format::Npy) = (self.input.shape.as_deref()?, self.file.format) else {
            return None;
        };
        let found = survey(&request(reader, &self.file, Vec::new(), false)).ok()?;
        let own = found.iter().find(|array| found.len() == 1 || array.name == self.fields[0].name())?;
        let shape = own.shape.as_ref().filter(|shape| **shape == [height, width, channels] && height != channels)?;
        let name = &self.input.name;
        let error = Error::input(format!(
            "rows of the shape {shape:?} are only reshaped for `{name}`, which scrambles their pixels"
        ));
        let hint = format!("write `input({shape:?})`, and put the channels first with `transpose({name}, [2, 0, 1])`");
        error.hint(hint).in_file(&self.file.path).diagnostics.pop()
    }

    /// `columns` are those of a table that make up the vector.
    pub fn new(
        reader: &ReaderSpec,
        stream: StreamSpec,
        input: &Input,
        file: DataFile,
        columns: Option<Vec<String>>,
    ) -> Result<Self> {
        check_keys(reader, &stream, &file)?;
        let steps = if input.sequence.is_some() { 1 } else { stream.steps.unwrap_or(1) };
        let rows_per_sample =
            steps.saturating_mul(stream.context[0].saturating_add(stream.context[1]).saturating_add(1));
        let mut binding =
            Self { input: input.clone(), stream, file, fields: Vec::new(), rows_per_sample, trim: Trim::Nothing };
        match input.size() {
            Some(size) if size == 0 || size % rows_per_sample != 0 => {
                bail!("`{}` takes {size} values, which {rows_per_sample} rows cannot share evenly", input.name)
            }
            _ if input.sparse && rows_per_sample > 1 => {
                bail!("`{}` joins several rows, so it cannot be sparse", input.name)
            }
            _ => {}
        }
        let cut_from_rows = reader.window.is_some() || reader.group.is_some();
        let field = Field {
            names: vec![binding.stream.field().into()],
            role: Role::Sample,
            size: binding.row_size(),
            sparse: input.sparse,
            sequence: reader.frame_mode || (input.sequence.is_some() && !cut_from_rows),
            gaps: binding.stream.missing != Missing::Error,
        };
        binding.fields = match (binding.file.format, columns) {
            (_, Some(columns)) => binding.column_fields(&columns, &field)?,
            (Format::Images, _) => vec![binding.image_field(reader)?],
            (Format::Text, _) => vec![binding.text_field(reader)?],
            (Format::Csv | Format::Parquet | Format::Npy, _) if binding.is_binary() => {
                vec![Field { role: Role::Words, ..field }]
            }
            _ => vec![field],
        };
        Ok(binding)
    }

    /// The values that one row gives, where the input says so.
    pub fn row_size(&self) -> Option<usize> {
        self.input.size().map(|size| size / self.rows_per_sample)
    }

    /// Whether two named classes feed one number.
    pub fn is_binary(&self) -> bool {
        self.row_size() == Some(1) && self.stream.classes.as_ref().is_some_and(|classes| classes.len() == 2)
    }

    /// A mask is an image too.
    pub fn is_image(&self) -> bool {
        self.file.format == Format::Images && ["image", "mask"].contains(&self.fields[0].name())
    }

    pub fn is_mask(&self) -> bool {
        self.is_image() && self.fields[0].name() == "mask"
    }

    /// The channels and the size, if the input has a picture's shape.
    pub fn planes(&self) -> Option<(usize, Pair)> {
        self.input.shape.as_deref().and_then(planes)
    }

    pub fn is_tokens(&self) -> bool {
        self.file.format == Format::Text && matches!(self.fields[0].name(), "text" | "source")
    }

    /// A field for each categorical column, and one for each run of numeric ones.
    fn column_fields(&self, columns: &[String], like: &Field) -> Result<Vec<Field>> {
        let among =
            |names: &[String], name: &str| names.iter().any(|other| other.to_lowercase() == name.to_lowercase());
        let categorical = &self.stream.categorical;
        if let Some(stray) = categorical.iter().find(|name| !among(columns, name)) {
            let error =
                Error::input(format!("the categorical column `{stray}` is not among those of `{}`", self.input.name));
            return Err(error.suggest(stray, columns));
        }
        if columns.is_empty() {
            bail!("no column is left for `{}`", self.input.name);
        }
        let field = |names: &[String]| {
            let role = if among(categorical, &names[0]) { Role::Words } else { Role::Numbers };
            Field { names: names.into(), role, gaps: like.gaps, ..Field::default() }
        };
        Ok(columns.chunk_by(|a, b| !among(categorical, a) && !among(categorical, b)).map(field).collect())
    }

    fn image_field(&self, reader: &ReaderSpec) -> Result<Field> {
        let Self { input, stream, .. } = self;
        let channels = self.planes().map(|(channels, _)| channels);
        let has_marks = !stream.values.is_empty() || stream.ignore.is_some();
        let name = match (stream.field(), channels) {
            (name, _) if stream.field.is_some() || name == "image" => name,
            (name, Some(_)) if reader.predates_masks && name != "label" => "image",
            ("mask", Some(_)) => "mask",
            ("label", Some(_)) if stream.file.is_some() && !reader.predates_masks => "mask",
            ("label", _) => "label",
            (_, Some(_)) if has_marks || stream.classes.is_some() => "mask",
            (_, Some(channels)) if stream.file.is_some() && ![1, 3].contains(&channels) => "mask",
            _ if input.shape.as_ref().is_some_and(|shape| shape.len() > 1) => "image",
            _ => "label",
        };
        let shapeless = |hint| {
            Err(Error::input(format!("`{}` is fed by {name}s, so it must be dense and have a shape", input.name))
                .hint(hint))
        };
        let changes_colors = stream.channels.is_some() || !stream.transforms.iter().all(Transform::moves_pixels);
        match name {
            "image" if input.sparse || !matches!(channels, Some(1 | 3)) => {
                shapeless("the shape is [channels, height, width], with 1 or 3 channels")
            }
            "mask" if input.sparse || channels.is_none() => shapeless("the shape is [classes, height, width]"),
            "mask" if changes_colors => {
                Err(Error::input(format!("`{}` is a mask, so it has no colours to change", input.name))
                    .hint("give `transforms` and `channels` to its image alone"))
            }
            "image" | "label" if has_marks => bail!("`values` and `ignore` are for masks, but the field is `{name}`"),
            _ => Ok(Field { names: vec![name.into()], ..Field::default() }),
        }
    }

    fn text_field(&mut self, reader: &ReaderSpec) -> Result<Field> {
        let (running, is_sequence) = (reader.window.is_some(), self.input.sequence.is_some());
        let name = match self.stream.field() {
            name if self.stream.field.is_some() || ["text", "next", "label"].contains(&name) => name,
            _ if is_sequence || running => "text",
            _ => "label",
        };
        let name = name.to_owned();
        match name.as_str() {
            "next" if running => self.stream.ahead += 1,
            "text" | "next" | "source" if !running && !is_sequence && !reader.frame_mode => {
                bail!("`{}` is fed by the tokens of a line, so it needs `sequence=true`", self.input.name)
            }
            "next" => self.trim = Trim::First,
            "text" if !running => self.trim = Trim::Last,
            _ => {}
        }
        Ok(Field { names: vec![if name == "next" { "text".into() } else { name }], ..Field::default() })
    }
}

/// Refuses the keys that would be ignored.
fn check_keys(reader: &ReaderSpec, stream: &StreamSpec, file: &DataFile) -> Result<()> {
    let format = file.format;
    if format == Format::Images && !matches!(stream.missing, Missing::Error | Missing::Skip) {
        bail!("nothing can stand in for an image, so `missing` can only be \"skip\"");
    }
    let keys = [
        ("pattern", file.patterns.own.is_some()),
        ("values", !stream.values.is_empty()),
        ("ignore", stream.ignore.is_some()),
        ("columns", stream.columns.is_some()),
        ("missing", stream.missing != Missing::Error),
        ("transforms", !stream.transforms.is_empty()),
        ("channels", stream.channels.is_some()),
        ("window", reader.window.is_some()),
        ("group", reader.group.is_some()),
    ];
    match keys.iter().find(|&&(key, is_given)| is_given && !format.takes(key)) {
        Some((key, _)) => bail!("`{key}` does not apply to a file of the format `{}`", format.name()),
        None => Ok(()),
    }
}
