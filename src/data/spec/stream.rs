//! How one input is fed.

use std::fmt;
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
    /// What stands for each class in a mask.
    pub values: Vec<Vec<Mark>>,
    /// What stands for the pixels of a mask that do not count.
    pub ignore: Option<Vec<Mark>>,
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

/// What a pixel of a mask holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Mark {
    /// A level of grey, or an index into a palette.
    Number(u16),
    /// Never a grey.
    Color([u8; 3]),
}

impl Mark {
    pub fn of_color(color: [u8; 3]) -> Self {
        if color == [color[0]; 3] { Self::Number(color[0].into()) } else { Self::Color(color) }
    }

    pub fn is_color(self) -> bool {
        matches!(self, Self::Color(_))
    }

    pub fn color(self) -> [u8; 3] {
        match self {
            Self::Number(level) => [level.min(255) as u8; 3],
            Self::Color(color) => color,
        }
    }

    /// Its colour, as `#rrggbb`.
    pub fn hex(self) -> String {
        let [red, green, blue] = self.color();
        format!("#{red:02x}{green:02x}{blue:02x}")
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Color(_) => f.write_str(&self.hex()),
        }
    }
}
