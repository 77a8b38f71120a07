//! The public handle on a named value of a network.

use std::sync::Arc;

use candle_core::Tensor;

use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::functions::Decoded;
use crate::graph::{Role, Rows, Source, Stored, Var};
use crate::metrics::Evidence;
use crate::ops::PassMetric;
use crate::seed::Seed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Input,
    /// The result of a function.
    Output,
    Parameter,
    Constant,
    /// What a recurrence reads in place of a key that is not computed yet. For the key `h` it is called `h.fed_back`.
    Placeholder,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axes {
    /// One value for the whole minibatch.
    None,
    /// One value for each sample.
    Batch,
    /// One value for each step of the named sequence axis.
    Sequence(String),
}

/// A cheap, shared handle.
#[derive(Clone, Debug)]
pub struct Variable(Arc<Facts>);

#[derive(Debug)]
struct Facts {
    name: String,
    kind: Kind,
    shape: Vec<usize>,
    dtype: DType,
    axes: Axes,
    sparse: bool,
    is_probability: bool,
    stored: Option<Arc<Stored>>,
    /// The elements of a constant that is written out in the definition.
    literal: Option<Arc<[f64]>>,
    pass_metric: Option<Evidence>,
    decoded: Option<Arc<Decoded>>,
}

impl Variable {
    pub(super) fn new(name: &str, var: Var) -> Self {
        let entry = var.entry();
        let (kind, stored, literal) = match entry.source {
            Source::Input(input) if input == name => (Kind::Input, None, None),
            Source::Stored(stored) => {
                (if stored.role == Role::Parameter { Kind::Parameter } else { Kind::Constant }, Some(stored), None)
            }
            Source::Number(number) => (Kind::Constant, None, Some([number].into())),
            Source::Table(values) => (Kind::Constant, None, Some(values)),
            Source::Placeholder => (Kind::Placeholder, None, None),
            _ => (Kind::Output, None, None),
        };
        let axes = match entry.ty.rows {
            Rows::One => Axes::None,
            Rows::Batch => Axes::Batch,
            Rows::Steps(axis) => Axes::Sequence(var.graph.axes()[axis.0].name.clone()),
        };
        Self(Arc::new(Facts {
            name: name.into(),
            kind,
            shape: entry.ty.shape,
            dtype: var.graph.dtype,
            axes,
            sparse: entry.ty.sparse,
            is_probability: var.squashing().is_some(),
            stored,
            literal,
            decoded: var.noted(),
            pass_metric: var.made_by().map(|(PassMetric(empty), _)| empty),
        }))
    }

    /// Follows from the name alone, so it survives saving, loading and edits to other keys.
    pub fn id(&self) -> u64 {
        Seed(0).named(self.name()).0
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn axes(&self) -> &Axes {
        &self.0.axes
    }

    pub fn is_sparse(&self) -> bool {
        self.0.sparse
    }

    /// Whether it comes from a sigmoid or a softmax.
    pub fn is_probability(&self) -> bool {
        self.0.is_probability
    }

    /// If this is a metric over a whole pass: its evidence of no samples.
    pub fn pass_metric(&self) -> Option<&Evidence> {
        self.0.pass_metric.as_ref()
    }

    /// If this is a metric of decoded sequences: what it decodes, and how.
    pub(crate) fn decoded(&self) -> Option<Arc<Decoded>> {
        self.0.decoded.clone()
    }

    /// Fails if this cannot be a loss.
    pub fn check_minimizable(&self) -> Result<()> {
        if self.pass_metric().is_none() {
            return Ok(());
        }
        let error = Error::input(format!("`{}` is a metric over a whole pass, and so cannot be the loss", self.name()));
        Err(error.hint("name it in `training.metrics`, and train on a loss such as `cross_entropy` or `mse`"))
    }

    /// A copy, on the CPU, of a parameter's or constant's value. The first use initializes it, just once.
    pub fn value(&self) -> Result<Tensor> {
        match &self.0.literal {
            Some(values) => Ok(Tensor::from_slice(values, self.shape(), &candle_core::Device::Cpu)?
                .to_dtype(self.dtype().storage())?),
            None => self.storage()?.value(),
        }
    }

    /// Stretches of a stored value's elements, one after another, without copying the rest.
    pub fn elements(&self, stretches: &[std::ops::Range<usize>]) -> Result<Vec<f64>> {
        let mut elements = Vec::new();
        for stretch in stretches {
            let part = self.storage()?.part(stretch.start, stretch.len())?;
            elements.extend(part.to_dtype(candle_core::DType::F64)?.to_vec1::<f64>()?);
        }
        Ok(elements)
    }

    /// The value, without a copy if it is stored.
    pub(super) fn content(&self) -> Result<super::Content> {
        let stored = self.0.stored.clone().map(super::Content::Stored);
        stored.map_or_else(|| self.value().map(super::Content::Fixed), Ok)
    }

    /// Checks shape and dtype ([`DType::storage`]), and advances the timestamp.
    pub fn set_value(&self, value: &Tensor) -> Result<()> {
        self.storage()?.set_value(value)
    }

    /// How often the value has been set or updated.
    pub fn timestamp(&self) -> u64 {
        self.0.stored.as_ref().map_or(0, |stored| stored.timestamp())
    }

    pub(super) fn storage(&self) -> Result<&Stored> {
        self.0
            .stored
            .as_deref()
            .ok_or_else(|| Error::input(format!("`{}` is not a parameter or a stored constant", self.name())))
    }
}
