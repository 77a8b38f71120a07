//! What the x axis of a curve counts.

use serde::{Deserialize, Serialize};

use crate::format;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    Step,
    Samples,
    Epoch,
    Time,
}

impl Axis {
    pub const ALL: [Self; 4] = [Self::Step, Self::Samples, Self::Epoch, Self::Time];

    pub fn name(self) -> &'static str {
        match self {
            Self::Step => "Step",
            Self::Samples => "Samples",
            Self::Epoch => "Epoch",
            Self::Time => "Time",
        }
    }

    pub fn describe(self, position: f64) -> String {
        let whole = format::exact(position.round() as u64);
        match self {
            Self::Step => format!("step {whole}"),
            Self::Samples => format!("{whole} samples"),
            Self::Epoch => format!("epoch {:.2}", position.max(0.0)),
            Self::Time => format::duration(position.max(0.0)),
        }
    }
}
