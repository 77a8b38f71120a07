//! Streams that are made a sample at a time, and classes as streams.

use crate::dtype::DType;
use crate::minibatch::{Pattern, Stream, Values};
use crate::network::{Axes, Variable};

impl Stream {
    pub(super) fn empty(dtype: DType, is_sparse: bool) -> Self {
        let values = if dtype == DType::F64 { Values::F64(Vec::new()) } else { Values::F32(Vec::new()) };
        let pattern = is_sparse.then(|| Pattern { starts: vec![0], indices: Vec::new() });
        Self { values, pattern, lengths: Vec::new() }
    }

    /// Takes all its elements, even for a sparse stream.
    pub(super) fn push_sample(&mut self, elements: impl Iterator<Item = f64>) {
        match self.pattern {
            Some(_) => self.push_entries(elements.enumerate().filter(|&(_, value)| value != 0.0)),
            None => extend(&mut self.values, elements),
        }
    }

    fn push_entries(&mut self, entries: impl Iterator<Item = (usize, f64)>) {
        let pattern = self.pattern.get_or_insert_default();
        let values = entries.map(|(index, value)| {
            pattern.indices.push(index as u32);
            value
        });
        extend(&mut self.values, values);
        pattern.starts.push(pattern.indices.len() as u32);
    }

    pub(super) fn push_one_hot(&mut self, index: usize, width: usize) {
        match self.pattern {
            Some(_) => self.push_entries([(index, 1.0)].into_iter()),
            None => self.push_sample((0..width).map(|other| f64::from(other == index))),
        }
    }

    /// A sample of one element holds the index itself.
    pub(super) fn push_class(&mut self, class: u32, width: usize) {
        if width == 1 { self.push_sample([class.into()].into_iter()) } else { self.push_one_hot(class as usize, width) }
    }

    /// Appends the sequence of this number in `other`, whose samples have `width` elements.
    pub(super) fn push_sequence(&mut self, other: &Self, sequence: usize, width: usize) {
        self.lengths.extend(other.lengths.get(sequence));
        for sample in other.samples_of(sequence) {
            match other.pattern {
                Some(_) => self.push_entries(other.sparse_row(sample)),
                None => self.push_sample((sample * width..(sample + 1) * width).map(|at| other.values.get(at))),
            }
        }
    }

    fn samples_of(&self, sequence: usize) -> std::ops::Range<usize> {
        let Some(&length) = self.lengths.get(sequence) else { return sequence..sequence + 1 };
        let start = self.lengths[..sequence].iter().sum::<u32>() as usize;
        start..start + length as usize
    }
}

fn extend(values: &mut Values, more: impl Iterator<Item = f64>) {
    match values {
        Values::F32(values) => values.extend(more.map(|value| value as f32)),
        Values::F64(values) => values.extend(more),
    }
}

/// What feeds `input` with these classes. Without a sequence axis, each of the `sequences` must have one.
pub fn class_stream(input: &Variable, sequences: &[Vec<u32>]) -> Stream {
    let mut stream = Stream::empty(input.dtype(), input.is_sparse());
    sequences.iter().flatten().for_each(|&class| stream.push_class(class, input.shape().iter().product()));
    if matches!(input.axes(), Axes::Sequence(_)) {
        stream.lengths = sequences.iter().map(|classes| classes.len() as u32).collect();
    }
    stream
}

/// The class of each sample of one sequence, where samples have `width` elements.
pub fn classes_of(stream: &Stream, width: usize, sequence: usize) -> Vec<u32> {
    let class = |sample: usize| {
        let element = |index: usize| stream.values.get(sample * width + index);
        match stream.pattern {
            Some(_) if width == 1 => stream.sparse_row(sample).next().map_or(0, |(_, index)| index as u32),
            Some(_) => stream.sparse_argmax(sample) as u32,
            None if width == 1 => element(0) as u32,
            None => (0..width).rev().max_by(|&a, &b| element(a).total_cmp(&element(b))).unwrap_or(0) as u32,
        }
    };
    stream.samples_of(sequence).map(class).collect()
}
