//! What is done to an image.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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

impl Transform {
    pub fn moves_pixels(&self) -> bool {
        matches!(self, Self::Crop { .. } | Self::Scale { .. } | Self::Pad(_) | Self::Flip(_))
    }

    pub fn pads(&self) -> bool {
        matches!(self, Self::Pad(_) | Self::Scale { mode: ScaleMode::Pad, .. })
    }

    pub fn moves_at_random(&self) -> bool {
        matches!(self, Self::Crop { random: true, .. } | Self::Flip(_))
    }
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
