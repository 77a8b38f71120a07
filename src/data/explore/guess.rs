//! What a file holds, as far as its start tells: a reader for it, with an input for each field.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::data::formats::{self, Chunk, Field, Found, Role, is_gap};
use crate::data::layout::{PARTS, inner};
use crate::data::prepare::{DataFile, request};
use crate::data::{Columns, Format, Input, Interpolation, Loader, Preprocessing, ReaderSpec, Readers};
use crate::data::{ScaleMode, StreamSpec, TRAINING_READER, Transform, Watch};
use crate::diag::{Error, Result, quoted};
use crate::dtype::DType;

const SAMPLED_BYTES: usize = 8 << 20;
/// Words in a column are categories if there are this few, or if each comes many times.
const FEW_CATEGORIES: usize = 30;
const ROWS_PER_CATEGORY: usize = 10;
const MOST_CATEGORIES: usize = 1000;
/// So many measurements hardly stand in order by chance.
const ORDERED_NAMES: usize = 8;
const LONGEST_SURVEYED_SIDE: usize = 1024;
const MOST_SURVEYED_COLUMNS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Numbers,
    /// Few whole numbers from 0, which may be classes.
    SmallIndices,
    /// Whole numbers that count the rows.
    Counter,
    Categories,
    /// Names, dates, notes, or nothing at all.
    FreeText,
}

#[derive(Clone, Debug)]
pub(super) struct TableColumn {
    pub name: String,
    pub kind: Kind,
    pub has_gaps: bool,
    pub is_list: bool,
    /// Whether some cell holds the column's name.
    pub holds_its_name: bool,
    /// The spellings, in order, if there are just two whole numbers, such as -1 and 1.
    pub pair: Option<Vec<String>>,
}

pub struct Guess {
    pub reader: ReaderSpec,
    pub inputs: Vec<Input>,
    pub format: Format,
    /// Empty unless the file is a table.
    pub(super) columns: Vec<TableColumn>,
    /// Those of an archive that have another number of rows than its largest.
    pub(super) other_arrays: Vec<String>,
    /// Empty unless it is a folder of pairs.
    pub(super) parts: Vec<super::pairs::Part>,
    /// For images that lie in parts such as `train` and `val`: each reader's folder, from the outer one.
    pub(super) folders: Vec<(&'static str, PathBuf)>,
}

impl Guess {
    pub fn of(path: &Path, format: Option<Format>) -> Result<Self> {
        path.metadata().map_err(|_| Error::input(format!("there is no file `{}`", path.display())))?;
        if let Some(guess) = super::pairs::guess(path)? {
            return Ok(guess);
        }
        let has_classes = |folder: &PathBuf| {
            formats::survey(&super::pairs::listing(folder, Vec::new()))
                .is_ok_and(|found| found.iter().any(|it| it.discrete))
        };
        let parts = PARTS.iter().filter_map(|&(reader, names)| Some((reader, inner(path, names)?)));
        let (labelled, flat): (Vec<_>, Vec<_>) = parts.partition(|(_, folder)| has_classes(folder));
        // `train` alone may be a class, beside `car` and `ship`.
        let parts = if labelled.is_empty() && flat.len() > 1 { flat } else { labelled };
        let name = |(reader, folder): (&'static str, PathBuf)| Some((reader, folder.file_name()?.into()));
        let folders: Vec<(&str, PathBuf)> = parts.into_iter().filter_map(name).collect();
        match folders.first() {
            Some((TRAINING_READER, first)) => {
                Ok(Self { folders: folders.clone(), ..Self::of_file(&path.join(first), format, false)? })
            }
            _ => Self::of_file(path, format, false),
        }
    }

    fn of_file(path: &Path, format: Option<Format>, headerless: bool) -> Result<Self> {
        let mut reader = ReaderSpec { headerless, ..ReaderSpec::of_file(path) };
        let request = |reader: &ReaderSpec, format, fields| {
            request(reader, &DataFile { path: path.into(), format, patterns: Default::default() }, fields, false)
        };
        let format = match format.or(Format::of(path)) {
            // CTF files and lists of images often end in `.txt`.
            None | Some(Format::Text) if format.is_none() => {
                let mut candidates = [Format::Images, Format::Ctf].into_iter();
                candidates.find(|&format| suits(&request(&reader, format, Vec::new()))).or(Format::of(path))
            }
            format => format,
        };
        let unknown = || {
            Error::input("the file's name does not tell its format").hint(format!(
                "name it with `--format`, as one of {}; save a spreadsheet as CSV first",
                quoted(&Format::NAMES.map(|(name, _)| name))
            ))
        };
        let format = format.ok_or_else(|| unknown().in_file(path))?;
        let mut found = formats::survey(&request(&reader, format, Vec::new()))?;
        let values = |array: &&Found| array.rows.map(|rows| rows * array.shape.iter().flatten().product::<usize>());
        let rows = found.iter().max_by_key(values).and_then(|largest| largest.rows);
        let other_arrays = found.extract_if(.., |array| array.rows != rows).map(|array| array.name).collect();
        let may_lack_header = format == Format::Csv && !headerless;
        if may_lack_header && is_data_row(&found) {
            return Self::of_file(path, Some(format), true);
        }
        let mut columns = Vec::new();
        if format.is_table() {
            let field = |found: &Found| Field {
                names: vec![found.name.clone()],
                role: Role::Words,
                gaps: true,
                ..Field::default()
            };
            let chunks =
                formats::read_start(request(&reader, format, found.iter().map(field).collect()), SAMPLED_BYTES)?;
            columns =
                found.iter().enumerate().map(|(index, found)| TableColumn::sampled(found, &chunks, index)).collect();
        }
        if may_lack_header && are_named_by_values(&columns) {
            return Self::of_file(path, Some(format), true);
        }
        let (inputs, streams) = match format {
            Format::Csv | Format::Parquet => table_streams(&columns).into_iter().unzip(),
            _ => found.iter().map(|found| stream(found, format)).unzip(),
        };
        reader.streams = streams;
        reader.file.iter_mut().for_each(|file| file.format = Some(format));
        Ok(Self { reader, inputs, format, columns, other_arrays, parts: Vec::new(), folders: Vec::new() })
    }

    /// What the user should know of how the file is read, in sentences.
    pub fn remarks(&self) -> Vec<String> {
        let unread = self.columns.iter().filter(|column| column.kind == Kind::FreeText);
        let unread: Vec<&str> = unread.map(|column| column.name.as_str()).collect();
        let header = "The first row looks like data, not like a header, so the columns are called 1, 2 and so on.";
        let left_out =
            format!("These columns hold neither numbers nor categories, and are left out: {}.", quoted(&unread));
        let parts =
            "Its parts are read as the readers of their names; `tallow data` on the folder shows only the first.";
        let remarks = [
            (self.parts.len() + self.folders.len() > 1).then(|| parts.into()),
            self.reader.headerless.then(|| header.into()),
            (!unread.is_empty()).then_some(left_out),
            (!self.other_arrays.is_empty()).then(|| {
                format!("These arrays have another number of rows, and are left out: {}.", quoted(&self.other_arrays))
            }),
        ];
        remarks.into_iter().flatten().collect()
    }

    /// The columns or fields, each with a word for what it holds.
    pub fn fields(&self) -> Vec<(String, &'static str)> {
        let column = |column: &TableColumn| match column.kind {
            Kind::Numbers if column.pair.is_some() => "two values",
            Kind::Numbers => "numbers",
            Kind::SmallIndices => "a few whole numbers",
            Kind::Counter => "row numbers",
            Kind::Categories => "categories",
            Kind::FreeText => "free text",
        };
        let input = |input: &Input| match input {
            Input { sequence: Some(_), .. } => "sequences",
            Input { sparse: true, .. } => "classes",
            _ if self.format == Format::Images && input.name == "mask" => "masks",
            _ if self.format == Format::Images => "images",
            _ => "numbers",
        };
        match self.format.is_table() {
            true => self.columns.iter().map(|it| (it.name.clone(), column(it))).collect(),
            false => self.inputs.iter().map(|it| (it.name.clone(), input(it))).collect(),
        }
    }

    /// The field that a first experiment had best predict. Free text and row numbers are passed over.
    pub fn usual_label(&self) -> Option<String> {
        let is_useless = |name: &String| {
            self.columns.iter().any(|it| it.name == *name && matches!(it.kind, Kind::FreeText | Kind::Counter))
        };
        let all: Vec<String> = self.fields().into_iter().map(|(name, _)| name).collect();
        let useful: Vec<String> = all.iter().filter(|name| !is_useless(name)).cloned().collect();
        let choice = |names: &[String]| super::starter::find_label(names, None).ok().map(|at| names[at].clone());
        let is_named_so = |name: &String| super::starter::LABEL_NAMES.contains(&name.to_lowercase().as_str());
        choice(&all).filter(is_named_so).or(choice(&useful)).or(choice(&all))
    }

    /// Keeps a survey quick: scales large images down, and makes one input of the numbers of a very wide table.
    pub(super) fn condense(&mut self) {
        let shapes =
            self.inputs.iter_mut().filter(|_| self.format == Format::Images).flat_map(|input| &mut input.shape);
        for shape in shapes {
            let factor = shape[1].max(shape[2]).div_ceil(LONGEST_SURVEYED_SIDE);
            shape[1..].iter_mut().for_each(|side| *side = side.div_ceil(factor));
        }
        if self.format.is_table() && self.inputs.len() > MOST_SURVEYED_COLUMNS {
            let (mut names, streams) = (Vec::new(), &mut self.reader.streams);
            for stream in streams.extract_if(.., |stream| stream.columns.is_some()) {
                names.extend(if let Some(Columns::Only(own)) = stream.columns { own } else { Vec::new() });
            }
            self.inputs.retain(|input| input.sparse);
            if let Some((first, last)) = names.first().zip(names.last()) {
                let name = format!("{first} to {last}");
                self.inputs.push(Input { name: name.clone(), ..Input::default() });
                streams.push(StreamSpec { input: name, columns: Some(Columns::Only(names)), ..StreamSpec::default() });
            }
        }
    }

    /// A loader that has the guessed reader as its training reader.
    pub fn loader(&self, dtype: DType, watch: Watch) -> Loader {
        let readers = Readers([(TRAINING_READER.into(), self.reader.clone())].into());
        Loader::new(readers, Preprocessing::default(), dtype, 0, watch)
    }
}

fn number(word: &str) -> Option<f64> {
    word.replacen(',', ".", 1).parse().ok()
}

/// Whether what was taken for a header is mostly numbers. Those that name columns, such as positions, years or
/// wavelengths, stand in order.
fn is_data_row(header: &[Found]) -> bool {
    let numbers: Vec<f64> = header.iter().filter_map(|found| number(&found.name)).collect();
    let counts_up = numbers.is_sorted_by(|a, b| *b == a + 1.0) && numbers.iter().all(|it| it.fract() == 0.0);
    let is_ordered = numbers.is_sorted_by(|a, b| a < b) || numbers.is_sorted_by(|a, b| a > b);
    let are_names = counts_up || is_ordered && numbers.len() >= ORDERED_NAMES;
    2 * numbers.len() >= header.len() && !are_names
}

/// Whether the columns of numbers have numbers for names, and those of categories one of their categories.
fn are_named_by_values(columns: &[TableColumn]) -> bool {
    let (words, numbers): (Vec<_>, Vec<_>) =
        columns.iter().filter(|it| it.kind != Kind::FreeText).partition(|it| it.kind == Kind::Categories);
    !words.is_empty()
        && !numbers.is_empty()
        && words.iter().all(|it| it.holds_its_name)
        && numbers.iter().all(|it| number(&it.name).is_some())
}

/// Whether a text file is of the request's format.
fn suits(request: &formats::Request) -> bool {
    let Ok(found) = formats::survey(request) else { return false };
    let fields = found.iter().take(1).map(|found| Field {
        names: vec![found.name.clone()],
        sparse: found.sparse,
        sequence: true,
        ..Field::default()
    });
    let start = formats::read_start(formats::Request { fields: fields.collect(), ..request.clone() }, 1);
    start.is_ok_and(|chunks| chunks.first().is_some_and(|chunk| 2 * chunk.bad.len() < chunk.rows))
}

pub(super) fn stream(found: &Found, format: Format) -> (Input, StreamSpec) {
    let Found { name, shape, sparse, sequence, discrete, .. } = found.clone();
    let mut stream = StreamSpec { input: name.clone(), field: Some(name.clone()), ..StreamSpec::default() };
    if format == Format::Images && !discrete {
        let (mode, interpolation) = (ScaleMode::Fill, Interpolation::Linear);
        stream.transforms.push(Transform::Scale { mode, size: None, interpolation, pad_value: 0 });
    }
    let sequence = sequence.then(|| name.clone());
    (Input { name, shape: shape.filter(|_| !discrete), sparse: sparse || discrete, sequence }, stream)
}

/// An input for each column, but one for neighbours that are numbered in turn, such as `pixel0`, `pixel1`.
fn table_streams(columns: &[TableColumn]) -> Vec<(Input, StreamSpec)> {
    let follows = |a: &TableColumn, b: &TableColumn| {
        let numbered = a.numbered().zip(b.numbered());
        numbered.is_some_and(|((stem, number), next)| next == (stem, number + 1))
    };
    let runs = columns.chunk_by(follows).filter(|run| run[0].kind != Kind::FreeText);
    let mut streams: Vec<(Input, StreamSpec)> = Vec::new();
    for run in runs {
        let is_free = |stem: &&str| {
            !stem.is_empty()
                && columns.iter().all(|it| it.name != *stem)
                && streams.iter().all(|(it, _)| it.name != *stem)
        };
        let stem = run[0].numbered().map(|(stem, _)| stem).filter(|_| run.len() > 1).filter(is_free);
        let name = stem.unwrap_or(&run[0].name).to_owned();
        let names = run.iter().map(|column| column.name.clone()).collect();
        let mut stream = StreamSpec { input: name.clone(), ..StreamSpec::default() };
        stream.columns = (run[0].kind != Kind::Categories).then_some(Columns::Only(names));
        streams.push((Input { name, shape: None, sparse: run[0].kind == Kind::Categories, sequence: None }, stream));
    }
    streams
}

impl TableColumn {
    fn sampled(found: &Found, chunks: &[Chunk], index: usize) -> Self {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        for (view, words) in chunks.iter().map(|chunk| &chunk.fields[index]) {
            let mut own = vec![0; words.len()];
            view.column.codes().iter().for_each(|&code| own[code as usize] += 1);
            words.iter().zip(own).for_each(|(word, count)| *counts.entry(word).or_default() += count);
        }
        let is_empty = counts.contains_key("");
        let distinct = counts.len();
        counts.retain(|word, _| !is_gap(word.as_bytes()));
        let rows: usize = counts.values().sum();
        let numeric_rows: usize =
            counts.iter().filter(|(word, _)| number(word).is_some()).map(|(_, count)| count).sum();
        let whole_below = |limit: usize| {
            counts
                .keys()
                .all(|word| number(word).is_some_and(|it| it.fract() == 0.0 && (0.0..limit as f64).contains(&it)))
        };
        let is_numeric = 10 * numeric_rows > 9 * rows;
        let repeats = counts.len() <= FEW_CATEGORIES.min(rows * 2 / 3)
            || counts.len() <= MOST_CATEGORIES.min(rows / ROWS_PER_CATEGORY);
        let is_named_id =
            ["id", "index"].contains(&found.name.to_lowercase().rsplit(['_', ' ']).next().unwrap_or_default());
        // pandas saves a frame's index under these names. After a filter it has holes, and after `concat` repeats.
        let is_index =
            found.name.is_empty() || ["__index_level_", "Unnamed: "].iter().any(|it| found.name.starts_with(it));
        let kind = match is_numeric {
            _ if found.shape.is_some() => Kind::Numbers,
            true if is_index && whole_below(usize::MAX) => Kind::Counter,
            true if counts.len() == rows
                && rows > 2
                && whole_below(if is_named_id { usize::MAX } else { rows + 1 }) =>
            {
                Kind::Counter
            }
            true if repeats && whole_below(FEW_CATEGORIES.max(counts.len())) => Kind::SmallIndices,
            true => Kind::Numbers,
            false if repeats && rows > 0 => Kind::Categories,
            false => Kind::FreeText,
        };
        let has_gaps = if is_numeric { counts.len() < distinct } else { is_empty };
        let is_pair = kind == Kind::Numbers
            && repeats
            && counts.len() == 2
            && counts.keys().all(|word| word.parse::<i64>().is_ok());
        let pair = is_pair.then(|| BTreeSet::from_iter(counts.keys()).into_iter().map(ToString::to_string).collect());
        let holds_its_name = counts.contains_key(found.name.as_str());
        Self { name: found.name.clone(), kind, holds_its_name, pair, has_gaps, is_list: found.shape.is_some() }
    }

    /// The stem and number of a numeric column with a name like `pixel_12`.
    fn numbered(&self) -> Option<(&str, u64)> {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = self.name[stem.len()..].parse::<u32>().ok()?;
        let is_plain = !self.is_list && !matches!(self.kind, Kind::Categories | Kind::FreeText);
        is_plain.then_some((stem.trim_end_matches(['.', '_', ' ']), number.into()))
    }
}
