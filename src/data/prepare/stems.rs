//! Joining two folders of images by the names of their files, without extensions and in any letter case.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::join::{Matched, NO_PARTNER};
use crate::data::formats::ListedFile;
use crate::data::store::Index;
use crate::diag::{Error, Result};

const SKIP_HINT: &str = "`missing = \"skip\"` in a stream leaves out the files that have no partner";

/// A folder, and the files in it.
pub type Folder<'a> = (&'a Index, &'a [ListedFile]);

/// With `skips`, the files that `other` has to spare are no mistake.
pub fn match_files(first: Folder, other: Folder, skips: bool) -> Result<Matched> {
    // Subfolders count only where the names alone do not tell the files apart.
    let (own_rows, mut rows) = match (rows_by(first, bare_stems(first.1)), rows_by(other, bare_stems(other.1))) {
        (Ok(own_rows), Ok(rows)) => (own_rows, rows),
        _ => (rows_by(first, inner_stems(first.1))?, rows_by(other, inner_stems(other.1))?),
    };
    let mut order = vec![NO_PARTNER; first.1.len()];
    own_rows.iter().for_each(|(stem, &row)| order[row] = rows.remove(stem).map_or(NO_PARTNER, |row| row as u64));
    if rows.len() == other.1.len() {
        return Err(strangers(first, other));
    }
    let lonely = |has: Folder, lacks: Folder, row: usize| {
        let message = format!("`{}` has no partner in `{}`", has.1[row].name, lacks.0.path.display());
        Error::input(message).hint(SKIP_HINT).in_file(&has.0.path).diagnostics.remove(0)
    };
    let unmatched = (0..order.len()).filter(|&row| order[row] == NO_PARTNER);
    let unmatched: BTreeMap<_, _> = unmatched.map(|row| (row as u64, lonely(first, other, row))).collect();
    if let Some(&row) = rows.values().min().filter(|_| !skips) {
        let mut spare = lonely(other, first, row);
        if rows.len() > 1 {
            spare.message += &format!(", nor have {} more", rows.len() - 1);
        }
        // A misspelt name leaves a file alone on each side.
        Error::unless_empty(unmatched.values().take(1).cloned().chain([spare]).collect())?;
    }
    Ok(Matched { order: Some(order.into()), unmatched })
}

fn bare_stems(files: &[ListedFile]) -> impl Iterator<Item = &str> {
    files.iter().map(|file| file.stem.rsplit('/').next().unwrap_or_default())
}

/// The paths below the folder that holds all the files, as archives often have one.
fn inner_stems(files: &[ListedFile]) -> impl Iterator<Item = &str> {
    let first = &files[0].stem;
    let mut ends = first.rmatch_indices('/').map(|(at, _)| at + 1);
    let shared = ends.find(|&end| files.iter().all(|file| file.stem.starts_with(&first[..end]))).unwrap_or(0);
    files.iter().map(move |file| &file.stem[shared..])
}

fn rows_by<'a>((index, files): Folder, stems: impl Iterator<Item = &'a str>) -> Result<HashMap<&'a str, usize>> {
    let mut rows = HashMap::new();
    for (row, stem) in stems.enumerate() {
        if let Some(earlier) = rows.insert(stem, row) {
            let (earlier, later) = (&files[earlier].name, &files[row].name);
            let error = Error::input(format!("`{earlier}` and `{later}` have the same stem, so both fit one partner"));
            return Err(error.hint("remove one, or choose with a `pattern` such as \"*.png\"").in_file(&index.path));
        }
    }
    Ok(rows)
}

/// For two folders whose `stems` have nothing in common: the pattern of the one that adds something to the other's.
pub fn usual_patterns(stems: [Vec<String>; 2]) -> [Option<String>; 2] {
    let known: HashSet<&String> = stems[0].iter().collect();
    let pattern = |longer: &[String], shorter: &[String]| {
        let stem = longer.first()?;
        let inner = shorter.iter().filter(|inner| stem.contains(*inner)).max_by_key(|inner| inner.len())?;
        Some(stem.replacen(inner, "*", 1))
    };
    match pattern(&stems[1], &stems[0]) {
        _ if stems[1].iter().any(|stem| known.contains(stem)) => [None, None],
        None => [pattern(&stems[0], &stems[1]), None],
        second => [None, second],
    }
}

/// The error for two folders that have no name in common, with the pattern that would give them some.
fn strangers(first: Folder, other: Folder) -> Error {
    let patterns = usual_patterns([first, other].map(|folder| bare_stems(folder.1).map(String::from).collect()));
    let mut hints = [first, other].into_iter().zip(patterns).filter_map(|((index, _), pattern)| {
        let (path, pattern) = (index.path.display(), pattern?);
        Some(format!("folders are joined by file stem; give the stream of `{path}` the `pattern = \"{pattern}\"`"))
    });
    let usual = "folders are joined by file stem; a `pattern` such as \"*_mask\" says which part of a name that is";
    let (own, others, path) = (&first.1[0].name, &other.1[0].name, first.0.path.display());
    let message =
        format!("no file here has a partner in `{path}`: the names are like `{others}`, and there like `{own}`");
    let hint = hints.next().unwrap_or(usual.into());
    Error::input(message).hint(hint).in_file(&other.0.path)
}
