//! Samples as they are kept between the file and the minibatch, in the narrowest form that loses nothing.

use std::ops::Range;
use std::sync::Arc;

use crate::minibatch::{Pattern, Stream};

/// A code that stands for no class: a sample of zeros.
pub const NO_CLASS: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    U8(Vec<u8>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

/// Evaluates `$body` with `$values` bound to the vector inside [`Cells`], whatever its type.
macro_rules! with_cells {
    ($cells:expr, $values:ident => $body:expr) => {
        match $cells {
            $crate::data::column::Cells::U8($values) => $body,
            $crate::data::column::Cells::F32($values) => $body,
            $crate::data::column::Cells::F64($values) => $body,
        }
    };
}
pub(super) use with_cells;

impl Cells {
    /// Bytes if all values are such, and else floats, rounded to f32 unless `precise`.
    pub fn narrowest(values: &[f64], precise: bool) -> Self {
        // Adding 2^52 leaves a small whole number in the low bits, which vectorizes where a cast does not.
        let byte = |value: f64| (value + 4_503_599_627_370_496.0).to_bits() as u8;
        let differences = |values: &[f64]| {
            values.iter().fold(0, |bits, &value| bits | (f64::from(byte(value)).to_bits() ^ value.to_bits()))
        };
        if values.chunks(256).all(|values| differences(values) == 0) {
            Self::U8(values.iter().map(|&value| byte(value)).collect())
        } else if precise {
            Self::F64(values.to_vec())
        } else {
            Self::F32(values.iter().map(|&value| value as f32).collect())
        }
    }

    pub fn len(&self) -> usize {
        with_cells!(self, values => values.len())
    }

    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::U8(values) => values[index].into(),
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }

    pub fn iter(&self, range: Range<usize>) -> impl Iterator<Item = f64> {
        range.map(|index| self.get(index))
    }

    fn bytes(&self) -> usize {
        with_cells!(self, values => size_of_val(values.as_slice()))
    }

    /// Appends a range of `other`, widening either side as needed.
    pub fn append(&mut self, other: &Self, range: Range<usize>) {
        match (&mut *self, other) {
            (Self::U8(to), Self::U8(from)) => to.extend_from_slice(&from[range]),
            (Self::F32(to), Self::F32(from)) => to.extend_from_slice(&from[range]),
            (Self::F64(to), Self::F64(from)) => to.extend_from_slice(&from[range]),
            (Self::F32(to), Self::U8(from)) => to.extend(from[range].iter().map(|&value| f32::from(value))),
            (Self::F64(to), _) => to.extend(other.iter(range)),
            (Self::U8(to), Self::F32(_)) => {
                *self = Self::F32(to.iter().map(|&value| value.into()).collect());
                self.append(other, range);
            }
            (_, Self::F64(_)) => {
                *self = Self::F64(self.iter(0..self.len()).collect());
                self.append(other, range);
            }
        }
    }
}

/// A run of samples of one field or stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Dense {
        width: usize,
        cells: Cells,
    },
    /// Sample `i` owns the entries `starts[i]..starts[i + 1]`.
    Sparse {
        width: usize,
        starts: Vec<u32>,
        indices: Vec<u32>,
        cells: Cells,
    },
    /// One number a sample: a word of a lexicon as read, and a class once encoded.
    Codes(Vec<u32>),
}

impl Column {
    pub fn samples(&self) -> usize {
        match self {
            Self::Dense { width, cells } => cells.len() / width,
            Self::Sparse { starts, .. } => starts.len() - 1,
            Self::Codes(codes) => codes.len(),
        }
    }

    /// `None` for codes.
    pub fn width(&self) -> Option<usize> {
        match self {
            Self::Dense { width, .. } | Self::Sparse { width, .. } => Some(*width),
            Self::Codes(_) => None,
        }
    }

    /// Empty for numbers.
    pub fn codes(&self) -> &[u32] {
        match self {
            Self::Codes(codes) => codes,
            Self::Dense { .. } | Self::Sparse { .. } => &[],
        }
    }

    /// Calls `visit` with the index and value of each entry that one sample stores.
    pub fn for_each_entry(&self, sample: usize, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Dense { width, cells } => {
                cells.iter(sample * width..(sample + 1) * width).enumerate().for_each(|(at, value)| visit(at, value));
            }
            Self::Sparse { starts, indices, cells, .. } => {
                entries(starts, sample..sample + 1).for_each(|entry| visit(indices[entry] as usize, cells.get(entry)));
            }
            Self::Codes(codes) if codes[sample] == NO_CLASS => {}
            Self::Codes(codes) => visit(codes[sample] as usize, 1.0),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Dense { cells, .. } => cells.bytes(),
            Self::Sparse { starts, indices, cells, .. } => 4 * (starts.len() + indices.len()) + cells.bytes(),
            Self::Codes(codes) => 4 * codes.len(),
        }
    }

    pub fn empty_like(&self) -> Self {
        let cells = Cells::U8(Vec::new());
        match *self {
            Self::Dense { width, .. } => Self::Dense { width, cells },
            Self::Sparse { width, .. } => Self::Sparse { width, starts: vec![0], indices: Vec::new(), cells },
            Self::Codes(_) => Self::Codes(Vec::new()),
        }
    }

    /// Appends samples of `other`, which is of the same kind.
    pub fn append(&mut self, other: &Self, samples: Range<usize>) {
        match (self, other) {
            (Self::Dense { width, cells }, Self::Dense { cells: from, .. }) => {
                cells.append(from, samples.start * *width..samples.end * *width);
            }
            (
                Self::Sparse { starts, indices, cells, .. },
                Self::Sparse { starts: from_starts, indices: from_indices, cells: from_cells, .. },
            ) => {
                append_pattern((starts, indices), (from_starts, from_indices), samples.clone());
                cells.append(from_cells, entries(from_starts, samples));
            }
            (Self::Codes(codes), Self::Codes(from)) => codes.extend_from_slice(&from[samples]),
            _ => unreachable!("all chunks of a field are of one kind"),
        }
    }
}

/// Calls `visit` with the index and value of each entry that a minibatch stores of one sample of `size` values.
pub fn for_each_stream_entry(stream: &Stream, size: usize, sample: usize, mut visit: impl FnMut(usize, f64)) {
    match &stream.pattern {
        None => (0..size).for_each(|index| visit(index, stream.values.get(sample * size + index))),
        Some(Pattern { starts, indices }) => {
            entries(starts, sample..sample + 1)
                .for_each(|entry| visit(indices[entry] as usize, stream.values.get(entry)));
        }
    }
}

/// The samples of each of a minibatch's `sequences` in `stream`.
pub fn stream_spans(stream: &Stream, sequences: usize) -> Vec<Range<usize>> {
    let mut end = 0;
    let span = |sequence| {
        let start = end;
        end += stream.lengths.get(sequence).map_or(1, |&length| length as usize);
        start..end
    };
    (0..sequences).map(span).collect()
}

/// The entries that some sparse samples own.
pub fn entries(starts: &[u32], samples: Range<usize>) -> Range<usize> {
    starts[samples.start] as usize..starts[samples.end] as usize
}

/// Appends the starts and indices of some sparse samples.
pub fn append_pattern(to: (&mut Vec<u32>, &mut Vec<u32>), from: (&[u32], &[u32]), samples: Range<usize>) {
    let (base, first) = (to.1.len() as u32, from.0[samples.start]);
    to.0.extend(from.0[samples.start + 1..=samples.end].iter().map(|end| end - first + base));
    to.1.extend_from_slice(&from.1[entries(from.0, samples)]);
}

/// Which samples of a column make up each sequence.
#[derive(Clone, Debug, PartialEq)]
pub enum Spans {
    /// Each of these samples is a sequence.
    Single(Range<usize>),
    /// The start and end of each sequence. They may overlap, as windows do.
    Listed(Vec<[u32; 2]>),
}

/// Sequences over a column that other views may share.
#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub column: Arc<Column>,
    pub spans: Spans,
}

impl View {
    /// `spans` must cover the column in order.
    pub fn new(column: Column, mut spans: Vec<[u32; 2]>) -> Self {
        if spans.iter().all(|[start, end]| end - start == 1) {
            return Self::of_samples(column);
        }
        spans.shrink_to_fit();
        Self { column: Arc::new(column), spans: Spans::Listed(spans) }
    }

    pub fn of_samples(column: Column) -> Self {
        Self { spans: Spans::Single(0..column.samples()), column: Arc::new(column) }
    }

    /// A copy of some sequences, one after another, in a column like `like`.
    pub fn copy_of<'a>(like: &Column, sequences: impl IntoIterator<Item = (&'a Self, usize)>) -> Self {
        let (mut column, mut spans, mut end) = (like.empty_like(), Vec::new(), 0);
        for (view, sequence) in sequences {
            let span = view.span(sequence);
            spans.push([end, end + span.len() as u32]);
            end += span.len() as u32;
            column.append(&view.column, span);
        }
        Self::new(column, spans)
    }

    /// The same sequences over a column that holds them alone, in order.
    pub fn compact(&self) -> Self {
        match &self.spans {
            Spans::Single(range) if range.len() == self.column.samples() => self.clone(),
            _ => Self::copy_of(&self.column, (0..self.sequences()).map(|sequence| (self, sequence))),
        }
    }

    pub fn with_spans(&self, spans: impl IntoIterator<Item = Range<usize>>) -> Self {
        let spans = spans.into_iter().map(|span| [span.start as u32, span.end as u32]);
        Self { column: self.column.clone(), spans: Spans::Listed(spans.collect()) }
    }

    pub fn sequences(&self) -> usize {
        match &self.spans {
            Spans::Single(range) => range.len(),
            Spans::Listed(spans) => spans.len(),
        }
    }

    #[inline]
    pub fn span(&self, sequence: usize) -> Range<usize> {
        match &self.spans {
            Spans::Single(range) => range.start + sequence..range.start + sequence + 1,
            Spans::Listed(spans) => spans[sequence][0] as usize..spans[sequence][1] as usize,
        }
    }

    pub fn each_span(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.sequences()).map(|sequence| self.span(sequence))
    }

    /// The memory that this view accounts for. Neighbours that share a column each count their part.
    pub fn bytes(&self) -> usize {
        match &self.spans {
            Spans::Single(range) => self.column.bytes() * range.len() / self.column.samples().max(1),
            Spans::Listed(spans) => self.column.bytes() + size_of_val(spans.as_slice()),
        }
    }
}
