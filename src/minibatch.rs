//! Samples on the host: what readers hand to the engine, and what the engine hands back.
//!
//! Sequences are packed one after another, never padded.

/// Numbers in the precision of the experiment.
#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Values {
    pub fn len(&self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, index: usize) -> f64 {
        match self {
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }

    pub fn into_f32(self) -> Vec<f32> {
        match self {
            Self::F32(values) => values,
            Self::F64(values) => values.into_iter().map(|value| value as f32).collect(),
        }
    }

    pub fn to_f64(&self) -> Vec<f64> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }
}

impl Default for Values {
    fn default() -> Self {
        Self::F32(Vec::new())
    }
}

/// Where the values of sparse samples stand. Within a sample no index repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    /// Sample `i` owns the entries `starts[i]..starts[i + 1]`.
    pub starts: Vec<u32>,
    pub indices: Vec<u32>,
}

/// The samples of one input or result.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    /// Dense samples in row-major order, or the entries of sparse ones.
    pub values: Values,
    /// Present exactly for a sparse input.
    pub pattern: Option<Pattern>,
    /// The number of samples in each sequence. Empty where there is no sequence axis, and so one sample an id.
    pub lengths: Vec<u32>,
}

impl Stream {
    fn first(&self, count: usize, sequences: usize) -> Self {
        let samples =
            |count: usize| self.lengths.get(..count).map_or(count, |lengths| lengths.iter().sum::<u32>() as usize);
        let mut first = Self { lengths: self.lengths.iter().take(count).copied().collect(), ..Self::default() };
        let end = self.values.len() / samples(sequences).max(1) * samples(count);
        match &self.values {
            _ if self.pattern.is_some() => first.take_sparse_rows(self, (0..samples(count)).map(Some)),
            Values::F32(values) => first.values = Values::F32(values[..end].into()),
            Values::F64(values) => first.values = Values::F64(values[..end].into()),
        }
        first
    }

    pub fn sparse_row_count(&self) -> usize {
        self.pattern.as_ref().map_or(0, |pattern| pattern.starts.len().saturating_sub(1))
    }

    /// Whether its samples are single words, and at least twice as many as the `vocabulary` has.
    pub fn repeats_words(&self, vocabulary: usize) -> bool {
        self.values.len() <= self.sparse_row_count() && self.sparse_row_count() >= 2 * vocabulary
    }

    /// The indices and values of one sparse sample.
    pub fn sparse_row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        self.pattern.iter().flat_map(move |pattern| {
            let entries = pattern.starts[row] as usize..pattern.starts[row + 1] as usize;
            entries.map(|entry| (pattern.indices[entry] as usize, self.values.get(entry)))
        })
    }

    /// The first index of a sparse sample's largest value, or 0 if none is positive.
    pub fn sparse_argmax(&self, row: usize) -> usize {
        let better =
            |best: (usize, f64), next: (usize, f64)| if (next.1, best.0) > (best.1, next.0) { next } else { best };
        self.sparse_row(row).fold((0, 0.0), better).0
    }

    /// Becomes the given samples of the sparse `source`, with an empty one for each `None`.
    pub fn take_sparse_rows(&mut self, source: &Self, rows: impl Iterator<Item = Option<usize>>) {
        let (pattern, Some(from)) = (self.pattern.get_or_insert_default(), &source.pattern) else { return };
        pattern.starts.clear();
        pattern.starts.push(0);
        pattern.indices.clear();
        match (&mut self.values, &source.values) {
            (Values::F32(values), Values::F32(_)) => values.clear(),
            (_, Values::F32(_)) => self.values = Values::F32(Vec::new()),
            (_, Values::F64(_)) => self.values = Values::F64(Vec::new()),
        }
        for row in rows {
            let entries = row.map_or(0..0, |row| from.starts[row] as usize..from.starts[row + 1] as usize);
            pattern.indices.extend(&from.indices[entries.clone()]);
            pattern.starts.push(pattern.indices.len() as u32);
            match (&mut self.values, &source.values) {
                (Values::F32(values), Values::F32(from)) => values.extend(&from[entries]),
                (Values::F64(values), Values::F64(from)) => values.extend(&from[entries]),
                _ => unreachable!("the precisions were made equal above"),
            }
        }
    }

    /// The same for all rows.
    pub fn copy_rows_from(&mut self, source: &Self) {
        self.take_sparse_rows(source, std::iter::empty());
        if let (Some(pattern), Some(from)) = (&mut self.pattern, &source.pattern) {
            pattern.starts.clone_from(&from.starts);
            pattern.indices.clone_from(&from.indices);
        }
        match (&mut self.values, &source.values) {
            (Values::F32(values), Values::F32(from)) => values.clone_from(from),
            (values, from) => *values = from.clone(),
        }
    }
}

/// What one step sees. Every stream has one sequence, or one sample, for each id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Minibatch {
    /// In the order of the inputs that the consumer asked for.
    pub streams: Vec<Stream>,
    /// The id of each sequence in its file, or else its position there from 0.
    pub ids: Vec<u64>,
    /// A number for each sequence that no other in the run has, whatever the minibatch size, worker count and point of
    /// resume. Dropout and other random values derive from it.
    pub draws: Vec<u64>,
    /// For truncated back-propagation: the sequence of the previous minibatch that each of these goes on from.
    /// Empty where sequences come whole.
    pub continues: Vec<Option<u32>>,
}

impl Minibatch {
    /// A copy of the first `count` sequences, of which there are at least that many.
    pub fn first(&self, count: usize) -> Self {
        Self {
            streams: self.streams.iter().map(|stream| stream.first(count, self.sequences())).collect(),
            ids: self.ids[..count].into(),
            draws: self.draws[..count].into(),
            continues: self.continues.iter().take(count).copied().collect(),
        }
    }

    pub fn sequences(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}
