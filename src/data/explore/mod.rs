//! Looking at data before there is an experiment for it, or before it is trained on.

mod guess;
mod starter;
mod summary;

pub use self::guess::Guess;
pub use self::starter::starter;
pub use self::summary::{Overlap, StreamSummary, Summary};
