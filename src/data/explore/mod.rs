//! Looking at data before there is an experiment for it, or before it is trained on.

mod guess;
mod legend;
mod pairs;
mod sample;
mod spread;
mod starter;
mod subject;
mod summary;
mod unet;

pub use self::guess::Guess;
pub use self::legend::{Legend, picture_of};
pub use self::sample::{Cell, ClassShare, Content, Part, Picture, Sample, Sampler};
pub use self::spread::{Spread, spreads};
pub use self::starter::starter;
pub use self::subject::{BadRows, Subject};
pub use self::summary::{Overlap, StreamSummary, Summary};
