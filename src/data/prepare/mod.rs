//! From the rows of files to the sequences of a reader: binding inputs to fields, joining files, splitting, fitting,
//! encoding, and cutting groups and windows. Every step works on row numbers, and touches values a chunk at a time.

mod binding;
mod classes;
mod feed;
mod fit;
mod galleries;
mod join;
mod pieces;
mod selection;
mod split;
mod stems;

pub use self::binding::{Binding, DataFile, key_field, request};
pub use self::feed::{Feed, Findings};
pub use self::fit::{fit, needs_fitting};
pub use self::galleries::Opener;
pub use self::join::Joined;
pub use self::pieces::{Assembler, Block};
pub use self::selection::Selection;
pub use self::split::divide;
pub use self::stems::usual_patterns;
