//! The reference page, written from the registry.

use super::FAMILIES;
use super::cntk::{IGNORED, LEFT_OUT};

const OPENING: &str = "\
# Functions

Everything that an expression in `[network]` can call. [Networks](networks.md) describes the language. Functions that
CNTK 2.7 has keep its names, arguments and defaults. Shapes and axes are row-major, and leave out the batch and sequence
axes. `*operands` stands for any number of positional arguments.

<!-- Written from src/functions by `UPDATE_DOCS=1 cargo test --test networks reference`. -->
";

/// The text of `docs/functions.md`.
pub fn reference_page() -> String {
    let mut page = OPENING.to_owned();
    for (heading, family) in FAMILIES {
        let rows = family.iter().map(|one| (format!("`{}({})`", one.name, one.signature), one.help.to_owned()));
        page += &table(heading, "function | result", rows);
    }
    let left_out = LEFT_OUT.iter().map(|(names, instead)| (listed(names, ""), (*instead).to_owned()));
    page += &table("CNTK's functions that are left out", "function | instead", left_out);
    let takers = |starts: &[&str]| if starts == [""] { "all".into() } else { listed(starts, "…") };
    let ignored = IGNORED.iter().map(|(name, starts)| (format!("`{name}`"), takers(starts)));
    page + &table("CNTK's arguments that are accepted and ignored", "argument | functions", ignored)
}

fn listed(names: &[&str], ending: &str) -> String {
    names.iter().map(|name| format!("`{name}{ending}`")).collect::<Vec<_>>().join(", ")
}

fn table(heading: &str, columns: &str, rows: impl Iterator<Item = (String, String)>) -> String {
    let rows: String = rows.map(|(first, second)| format!("| {first} | {second} |\n")).collect();
    format!("\n## {heading}\n\n| {columns} |\n| --- | --- |\n{rows}")
}
