//! From files to minibatches.
//!
//! ```text
//! formats ─chunks─▶ store ─rows─▶ prepare ─blocks─▶ dataset ─▶ source ─▶ minibatches
//! ```
//!
//! A format only cuts a file into chunks and parses one. Everything after that is written once, for all formats. Data is
//! parsed and checked in full when a reader is opened, so a bad row never ends a run that has begun.

mod cache;
mod column;
mod dataset;
pub mod explore;
mod formats;
mod image;
mod layout;
mod loader;
mod prepare;
mod preprocessing;
mod replace;
mod runs;
mod source;
mod spec;
mod store;
mod vocabulary;
mod watch;
pub mod write;

pub use self::dataset::{Dataset, Fingerprint};
pub use self::image::{IGNORED, MaskCoding, MaskValues, best_classes, planes};
pub use self::loader::Loader;
pub use self::preprocessing::{CodedColumn, Preprocessing};
pub use self::source::{Delivery, MinibatchSource, Pass, Position, Shard, Size};
pub use self::spec::*;
pub use self::vocabulary::Vocabulary;
pub use self::watch::{Progress, Watch};
