//! How two runs differ: their experiments, line by line, and their data.

use std::path::Path;

use similar::{ChangeTag, TextDiff};

use super::Entry;
use crate::diag::{Diagnostic, Error};
use crate::experiment::read_source;
use crate::format;
use crate::run::{EXPERIMENT_FILE, Mark, Run};

const CONTEXT_LINES: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Line {
    Same(String),
    Removed(String),
    Added(String),
    /// Stands for lines that are the same.
    Gap,
}

/// The lines that differ, with a few around them. `None` if a run has no experiment.
pub fn experiments(old: &Path, new: &Path) -> Option<Vec<Line>> {
    let (old, new) = (story(old)?, story(new)?);
    let [old, new] = [&old, &new].map(|lines| Vec::from_iter(lines.iter().map(String::as_str)));
    let diff = TextDiff::from_slices(&old, &new);
    let hunks = diff.grouped_ops(CONTEXT_LINES).into_iter().map(|hunk| {
        let changes = hunk.iter().flat_map(|step| diff.iter_changes(step));
        Vec::from_iter(changes.map(|change| match change.tag() {
            ChangeTag::Equal => Line::Same(change.value().into()),
            ChangeTag::Delete => Line::Removed(change.value().into()),
            ChangeTag::Insert => Line::Added(change.value().into()),
        }))
    });
    Some(Vec::from_iter(hunks).join(&Line::Gap))
}

/// The lines of a run's experiment, and a comment for each change that was made as it ran.
fn story(run: &Path) -> Option<Vec<String>> {
    let source = read_source(&run.join(EXPERIMENT_FILE), &[]).ok()?;
    let change = |mark: Mark| match mark {
        Mark::RateSet { step, rate } => {
            Some(format!("# After step {step}: the rate was set to {}", format::round(rate)))
        }
        Mark::Resumed { step, overrides, earlier_experiment, .. } => {
            earlier_experiment.map(|_| format!("# After step {step}: {}", overrides.join(", ")))
        }
    };
    let changes = Run::open(run).into_iter().flat_map(|run| run.record.marks).filter_map(change);
    Some(source.text.lines().map(String::from).chain(changes).collect())
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Same(text) => write!(f, "  {text}"),
            Self::Removed(text) => write!(f, "- {text}"),
            Self::Added(text) => write!(f, "+ {text}"),
            Self::Gap => f.write_str("  …"),
        }
    }
}

/// A warning if a reader that both runs have read other files.
pub fn data(one: &Entry, other: &Entry) -> Option<Diagnostic> {
    let (mine, theirs) = (&one.record.as_ref().ok()?.data, &other.record.as_ref().ok()?.data);
    let differs = |reader: &&String| {
        theirs
            .get(*reader)
            .is_some_and(|files| files.iter().map(|file| &file.hash).ne(mine[*reader].iter().map(|file| &file.hash)))
    };
    let readers = Vec::from_iter(mine.keys().filter(differs).map(String::as_str));
    let names = super::labels::names(&[one, other]);
    let message = format!("`{}` and `{}` read different {} data", names[0], names[1], readers.join(" and "));
    Error::input(message).hint("their values may not be comparable").diagnostics.pop().filter(|_| !readers.is_empty())
}
