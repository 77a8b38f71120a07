//! Runs side by side, for both front ends: finding and loading them, and the tables, verdicts and figures about them.

pub mod column;
mod counter;
pub mod curves;
pub mod labels;
pub mod ticks;
