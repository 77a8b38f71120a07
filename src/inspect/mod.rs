//! What goes on inside a network: readings of its parameters and nodes while it trains, the findings on one step, and
//! verdicts on each sample of a reader, with the curves of a classifier.
//!
//! Nothing here changes a bit of the run that it looks at. `docs/inspecting.md` describes what is measured.

mod calls;
mod examiner;
mod pairing;
mod positive;
mod reading;
mod recorder;
mod spread;
mod tradeoffs;
mod verdicts;
mod vitals;

pub use examiner::{Examiner, Findings, NodeFinding, SampleFinding, broken_parameters};
pub use pairing::{Pairing, Task, counting_ignored};
pub use positive::default_positive;
pub use reading::{Journal, NodeReading, ParameterReading, Reading, is_under};
pub use recorder::Recorder;
pub use spread::Spread;
pub use tradeoffs::Tradeoff;
pub use verdicts::{Guess, Verdict, Verdicts};
pub use vitals::{Vitals, vitals};
