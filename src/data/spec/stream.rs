//! How one input is fed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{FileSpec, Transform};
use crate::diag::Span;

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
