//! The number formats that an experiment can compute in.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    #[default]
    F32,
    F64,
    /// Products round their operands and results to bfloat16; everything is stored in f32.
    Bf16,
    /// As `Bf16`, with IEEE half precision and a scaled loss.
    F16,
}

impl DType {
    /// The format of data, parameters and learner state.
    pub fn storage(self) -> candle_core::DType {
        match self {
            Self::F64 => candle_core::DType::F64,
            Self::F32 | Self::Bf16 | Self::F16 => candle_core::DType::F32,
        }
    }
}
