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
    pub fn sequences(&self) -> usize {
        self.ids.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }
}
