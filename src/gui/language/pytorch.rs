//! What someone who knows PyTorch should hear of a function or a setting.
//!
//! The facts are the rows of the tables in `docs/pytorch.md`, so that the manual and the editor cannot differ.

use std::sync::LazyLock;

use crate::settings::KeyPath;

const PAGE: &str = include_str!("../../../docs/pytorch.md");
const HEADING: &str = "| in Tallow | in PyTorch | note |";

/// Each name in a row's first cell, with the row as a paragraph of help.
static FACTS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    let tables = PAGE.split(HEADING).skip(1);
    let rows = tables.flat_map(|table| table.lines().skip(2).take_while(|line| line.starts_with('|')));
    rows.flat_map(facts).collect()
});

fn facts(row: &str) -> Vec<(&str, String)> {
    let [_, names, theirs, note, _] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else { return Vec::new() };
    let paragraph = format!("In PyTorch: {theirs}. {note}");
    names.split('`').skip(1).step_by(2).map(|name| (name, paragraph.trim_end().to_owned())).collect()
}

/// `help`, and on a line of its own what there is to say of `name`.
pub fn with_fact(help: &str, name: &str) -> String {
    let facts = FACTS.iter().filter(|(known, _)| *known == name).map(|(_, fact)| fact.as_str());
    [help].into_iter().chain(facts).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// A key of a group of parameters means what it does in `[learner]`. A fact may be about one `value` alone.
pub fn setting_help(help: &str, path: &KeyPath, value: &str) -> String {
    let keys: Vec<&str> = path.keys().collect();
    let name = if let ["learner", "groups", _, key] = keys[..] { format!("learner.{key}") } else { keys.join(".") };
    with_fact(&with_fact(help, &name), &format!("{name} = \"{value}\""))
}

#[cfg(test)]
mod tests {
    use super::super::{Outline, Signature, settings};
    use super::*;

    #[test]
    fn every_row_of_the_page_reaches_the_editor() {
        let rows = PAGE.lines().filter(|line| line.starts_with("| `"));
        assert_eq!(rows.map(|row| facts(row).len().max(1)).sum::<usize>(), FACTS.len());
        for (name, fact) in FACTS.iter() {
            assert!(!fact.contains("]("), "the editor shows no links: {fact}");
            let of_setting = |(table, key): (&str, &str)| {
                let line = if key.contains('=') { key.to_owned() } else { format!("{key} = 1") };
                let kind = if table == "learner" && !key.starts_with("kind") { "kind = 'adamw'" } else { "" };
                let text = format!("[{table}]\n{kind}\n{line}");
                let outline = Outline::new(&text);
                settings::help(&outline, outline.entry_at(text.len() - 1)?)
            };
            let of_function = Signature::named(&Outline::new(""), name).map(|signature| signature.help);
            let help = of_function.or_else(|| name.split_once('.').and_then(of_setting));
            assert!(help.is_some_and(|help| help.contains(fact.as_str())), "no help for {name}");
        }
    }
}
