//! Runs side by side, for both front ends: finding and loading them, and the tables, verdicts and figures about them.

pub mod column;
pub mod curves;
pub mod labels;
