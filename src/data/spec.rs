//! What an experiment says about its readers, as plain data.
//!
//! A model stores a [`ReaderSpec`] without its files, so the serialized names are a stored format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::diag::{Error, Result, Span};

/// The reader that preprocessing is fitted on.
pub const TRAINING_READER: &str = "train";

/// An input of the network that a reader must feed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    pub name: String,
    /// `None` leaves the size to the data.
    pub shape: Option<Vec<usize>>,
    pub sparse: bool,
    /// The name of its sequence axis.
    pub sequence: Option<String>,
}

impl Input {
    /// The number of values in a sample.
    pub fn size(&self) -> Option<usize> {
        self.shape.as_ref().map(|shape| shape.iter().product())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Ctf,
    Cbf,
    Csv,
    Idx,
    Npy,
    Parquet,
    Images,
    Text,
    Htk,
    Mlf,
}

impl Format {
    pub const NAMES: [(&str, Self); 10] = [
        ("ctf", Self::Ctf),
        ("cbf", Self::Cbf),
        ("csv", Self::Csv),
        ("idx", Self::Idx),
        ("npy", Self::Npy),
        ("parquet", Self::Parquet),
        ("images", Self::Images),
        ("text", Self::Text),
        ("htk", Self::Htk),
        ("mlf", Self::Mlf),
    ];

    /// The format that a file's name stands for, in any letter case and under `.gz`. A folder holds images.
    pub fn of(path: &Path) -> Option<Self> {
        if path.is_dir() {
            return Some(Self::Images);
        }
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        match name.rsplit(['.', '-']).next()? {
            "tsv" => Some(Self::Csv),
            "npz" => Some(Self::Npy),
            "ubyte" => Some(Self::Idx),
            "txt" => Some(Self::Text),
            "scp" => Some(Self::Htk),
            "jpg" | "jpeg" | "png" | "bmp" | "zip" => Some(Self::Images),
            extension => Self::NAMES.iter().find(|(name, _)| *name == extension).map(|&(_, format)| format),
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether a key of a reader or a stream has a use with this format.
    pub fn takes(self, key: &str) -> bool {
        match key {
            "columns" | "categorical" | "missing" => self.is_table(),
            "transforms" | "channels" => self == Self::Images,
            "window" => !matches!(self, Self::Images | Self::Mlf),
            "group" => !matches!(self, Self::Images | Self::Mlf | Self::Text),
            "labels" => self == Self::Mlf,
            _ => true,
        }
    }

    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Parquet)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileSpec {
    /// Relative to the reader's folder, or absolute.
    pub path: PathBuf,
    pub format: Option<Format>,
    /// Where to fetch the file if it is not at `path`.
    pub download: Option<Download>,
    pub span: Option<Span>,
}

impl FileSpec {
    /// The format as given, or else as the name says.
    pub fn format(&self, folder: &Path) -> Option<Format> {
        self.format.or_else(|| Format::of(&folder.join(&self.path)))
    }

    /// Whether reading it would first fetch it.
    pub fn needs_download(&self, folder: &Path) -> bool {
        self.download.as_ref().is_some_and(|download| download.is_needed(&folder.join(&self.path)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub url: String,
    /// 64 hexadecimal digits in lower case.
    pub sha256: String,
}

/// One `[readers.NAME]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReaderSpec {
    /// What relative paths start from.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub file: Option<FileSpec>,
    /// Takes the data, and how it is read, from another reader.
    #[serde(skip)]
    pub split: Option<Split>,
    #[serde(skip)]
    pub randomize: bool,
    /// The number of sequences that are shuffled together, if fewer than fit in memory.
    #[serde(skip)]
    pub shuffle_window: Option<usize>,
    /// The number of shuffled sequences that are sorted by length together.
    #[serde(skip)]
    pub bucket: Option<usize>,
    /// The steps of truncated back-propagation.
    #[serde(skip)]
    pub truncate: Option<usize>,
    #[serde(skip)]
    pub max_errors: usize,
    #[serde(skip)]
    pub memory_bytes: Option<usize>,
    #[serde(skip)]
    pub span: Option<Span>,

    /// Whether a CSV file starts with its data, so that its columns are called `1`, `2` and so on.
    pub headerless: bool,
    /// Whether each step of a sequence stands alone.
    pub frame_mode: bool,
    /// The column whose equal values make rows into a sequence.
    pub group: Option<String>,
    /// The rows or tokens in a sliding window.
    pub window: Option<usize>,
    pub stride: Option<usize>,
    pub text: TextSpec,
    /// By input, in the order of the file.
    pub streams: Vec<StreamSpec>,
}

impl ReaderSpec {
    /// A reader of one file, with every default.
    pub fn of_file(path: impl Into<PathBuf>) -> Self {
        Self { file: Some(FileSpec { path: path.into(), ..FileSpec::default() }), ..Self::default() }
    }

    /// This reader with the way that `other` turns a file into samples. Files stay as they are.
    pub fn reading_like(self, other: &Self) -> Self {
        let unfiled = |stream: &StreamSpec| StreamSpec { file: None, ..stream.clone() };
        let Self { headerless, frame_mode, group, window, stride, text, .. } = other.clone();
        Self {
            headerless,
            frame_mode,
            group,
            window,
            stride,
            text,
            streams: other.streams.iter().map(unfiled).collect(),
            ..self
        }
    }

    /// The file that sets the order and the ids.
    pub fn main_file(&self) -> Option<&FileSpec> {
        self.file.as_ref().or_else(|| self.streams.iter().find_map(|stream| stream.file.as_ref()))
    }

    /// What is said of `input`, which may be nothing.
    pub fn stream(&self, input: &str) -> StreamSpec {
        let given = self.streams.iter().find(|stream| stream.input == input).cloned();
        given.unwrap_or_else(|| StreamSpec { input: input.into(), span: self.span.clone(), ..StreamSpec::default() })
    }
}

/// A part of another reader's data, which that reader then goes without.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub from: String,
    /// Of all the other reader's data.
    pub fraction: f64,
    /// Stands in place of the fraction, which is then 0.
    pub fold: Option<Fold>,
    pub method: SplitMethod,
}

/// One of some equal parts, which together hold just what the other splits leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    /// From 0.
    pub index: usize,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SplitMethod {
    /// In order for windows, else at random.
    Default,
    /// The end of the data.
    InOrder,
    /// At random, with the same share of each value of this column or input.
    Stratify(String),
    /// At random, never parting rows that have the same value in this column or input.
    KeepTogether(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TextSpec {
    pub tokens: Tokens,
    pub lowercase: bool,
    /// The most tokens to keep, the one for unknown tokens included.
    pub vocabulary: Option<usize>,
    /// The token before each line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_token: Option<String>,
    /// The token after each line, in place of [`LINE_END`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_token: Option<String>,
}

pub const LINE_END: &str = "\n";

impl TextSpec {
    pub fn line_end(&self) -> &str {
        self.end_token.as_deref().unwrap_or(LINE_END)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tokens {
    #[default]
    Words,
    Characters,
}

/// One `streams.INPUT` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamSpec {
    pub input: String,
    #[serde(skip)]
    pub file: Option<FileSpec>,
    /// The state list of an MLF file.
    #[serde(skip)]
    pub labels: Option<PathBuf>,
    #[serde(skip)]
    pub span: Option<Span>,

    pub field: Option<String>,
    pub defines_minibatch_size: bool,
    /// The most samples of this stream in a minibatch.
    pub minibatch_limit: Option<usize>,
    pub columns: Option<Columns>,
    /// The columns that become one-hot.
    pub categorical: Vec<String>,
    pub missing: Missing,
    /// The class names in order, in place of those of the training data.
    pub classes: Option<Vec<String>>,
    /// How many rows after the end of a window this stream ends.
    pub ahead: usize,
    /// How many rows of a window this stream takes.
    pub steps: Option<usize>,
    /// The frames before and after that are joined to each frame.
    pub context: [usize; 2],
    pub channels: Option<Channels>,
    pub transforms: Vec<Transform>,
}

impl StreamSpec {
    pub fn field(&self) -> &str {
        self.field.as_deref().unwrap_or(&self.input)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Columns {
    Only(Vec<String>),
    Except(Vec<String>),
}

/// What stands in for an empty cell of a table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Missing {
    #[default]
    Error,
    /// The row is left out.
    Skip,
    Mean,
    Median,
    /// The value above it, or the mean where there is none.
    Previous,
    Value(f64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channels {
    Rgb,
    Bgr,
}

/// A step on an image's way to the network. Random steps act in training only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transform {
    /// Takes a part, at a random place if `random`, and else from the centre.
    Crop { random: bool, extent: Extent, aspect: [f64; 2] },
    /// Resizes to `size` (height, width), by default the input's.
    Scale { mode: ScaleMode, size: Option<[usize; 2]>, interpolation: Interpolation, pad_value: u8 },
    /// Adds a border of this many black pixels.
    Pad(usize),
    /// Mirrors left and right with this probability.
    Flip(f64),
    /// Each is the radius of a uniform random change.
    Color { brightness: f64, contrast: f64, saturation: f64 },
    /// Subtracts one value, one for each channel, or one for each value of the input.
    Mean(Vec<f32>),
    /// Subtracts the matrix in an OpenCV XML file.
    MeanFile(PathBuf),
}

/// The size of a crop. A pair is the range of a random share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    /// The height and width of the input.
    Input,
    Pixels([usize; 2]),
    Side([f64; 2]),
    Area([f64; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ScaleMode {
    Fill,
    Crop,
    Pad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    Lanczos,
}

/// All the readers of an experiment, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readers(pub BTreeMap<String, ReaderSpec>);

impl Readers {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The training reader first, and the test reader last.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.0.keys().map(String::as_str).collect();
        names.sort_by_key(|&name| (name != TRAINING_READER, name == "test"));
        names
    }

    pub fn get(&self, name: &str) -> Result<&ReaderSpec> {
        self.0.get(name).ok_or_else(|| {
            let error = Error::input(format!("there is no reader `{name}`")).suggest(name, self.0.keys());
            error.hint(format!("add a `[readers.{name}]` table with a `path`"))
        })
    }

    /// The reader that says where the data of `name` is and how it is read: another one, if `name` is a split.
    pub fn origin(&self, name: &str) -> Result<&ReaderSpec> {
        let reader = self.get(name)?;
        reader.split.as_ref().map_or(Ok(reader), |split| self.get(&split.from))
    }

    /// Fails if a `streams` table names something that is not among the network's `inputs`.
    pub fn check_streams(&self, inputs: &[&str]) -> Result<()> {
        let streams = self.0.values().flat_map(|reader| &reader.streams);
        let strays = streams.filter(|stream| !inputs.contains(&stream.input.as_str())).flat_map(|stream| {
            let error = Error::input(format!("the network has no input `{}`", stream.input));
            error.suggest(&stream.input, inputs).at(stream.span.clone()).diagnostics
        });
        Error::unless_empty(strays.collect())
    }
}
