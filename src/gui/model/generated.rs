//! What the selected run has generated as it trained, and what it generates when it is asked to.

use jiff::Timestamp;

use super::Asked;
use crate::run::samples::Samples;

#[derive(Default)]
pub struct Generated {
    /// Those that have samples, in order.
    pub steps: Vec<u64>,
    /// `None` follows the run.
    pub chosen: Option<u64>,
    /// With their step. They stay in view until the next have been read.
    pub shown: Asked<(u64, Samples)>,
    /// The time of the run's record, its last step and the choice, when the samples were last sent for.
    pub read_for: Option<(Timestamp, Option<u64>, Option<u64>)>,
    pub is_reading: bool,
    /// From the run's saved model.
    pub fresh: Asked<Samples>,
    /// How often those have been asked for, which is their seed.
    pub tries: u64,
}

impl Generated {
    /// Whether a text to try is a source, and not a prompt. `None` if the run takes no text.
    pub fn takes_source(&self) -> Option<bool> {
        let (_, Samples::Passages(passages)) = self.shown.given()? else { return None };
        Some(passages.iter().any(|passage| passage.source.is_some()))
    }
}
