//! Runs side by side, for both front ends: finding and loading them, and the tables, verdicts and figures about them.
//!
//! All that is known of a run comes from its files, and none of it is cached on disk. `docs/comparing.md` is the manual.

pub mod column;
mod counter;
pub mod curves;
pub mod diff;
mod entry;
pub mod export;
pub mod figure;
mod filter;
pub mod gate;
pub mod group;
pub mod labels;
pub mod mean;
pub mod samples;
pub mod survey;
pub mod table;
pub mod ticks;
pub mod verdict;

pub use self::entry::{Entry, find, trash};
