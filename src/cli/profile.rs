//! The table of `tallow train --profile`.

use indexmap::IndexMap;

use super::output::print_table;
use crate::diag::Result;
use crate::engine::Timing;
use crate::train::Number;

/// One row for each key of `[network]`, with its forward pass, gradients and updates together.
pub(super) fn print(steps: &[Timing]) -> Result<()> {
    let mut keys: IndexMap<&str, (f64, f64)> = IndexMap::new();
    for step in steps {
        let key = step.key.split('.').next().filter(|key| !key.is_empty()).unwrap_or("(other)");
        let (seconds, flops) = keys.entry(key).or_default();
        (*seconds, *flops) = (*seconds + step.seconds, *flops + step.flops);
    }
    let total = keys.values().fold((0.0, 0.0), |total, key| (total.0 + key.0, total.1 + key.1));
    let row = |(key, (seconds, flops)): (&str, (f64, f64))| {
        [
            key.into(),
            Number(seconds).to_string(),
            format!("{:.1} %", 100.0 * seconds / total.0),
            format!("{:.1}", flops / seconds / 1e9),
        ]
    };
    let heading = ["key", "seconds", "share", "GFLOP/s"].map(String::from);
    let rows: Vec<[String; 4]> =
        [heading].into_iter().chain(keys.into_iter().chain([("all", total)]).map(row)).collect();
    if steps.is_empty() { Ok(()) } else { print_table(&rows, 1) }
}
