//! Finds the experiments and runs in a folder.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use crate::diag::{Error, Result};
use crate::gui::look::format;
use crate::run::{EXPERIMENT_FILE, RUNS_FOLDER, files, is_run};

/// How many levels of other folders may lie between an opened folder, or an experiment's `runs`, and what is found.
const DEEPEST: usize = 3;
/// Bounds the search, and the watches, when someone opens a whole disk.
const MOST_OTHER_FOLDERS: usize = 2000;

#[derive(Debug, Default)]
pub struct Survey {
    pub experiments: BTreeSet<PathBuf>,
    /// Each run's experiment, or if it lies in none, its parent folder.
    pub runs: BTreeMap<PathBuf, PathBuf>,
    /// Where a change could matter.
    pub folders: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn of(roots: &[PathBuf]) -> Self {
        let mut survey = Self::default();
        roots.iter().for_each(|root| survey.search(root));
        survey
    }

    /// Breadth first, so that the limit cuts off the far folders. An experiment's data folders are not entered.
    fn search(&mut self, root: &Path) {
        let mut queue: VecDeque<(PathBuf, usize, Option<PathBuf>)> = [(root.into(), DEEPEST, None)].into();
        let mut others = 0;
        while let Some((folder, depth, owner)) = queue.pop_front() {
            if is_run(&folder) {
                let owner =
                    owner.unwrap_or_else(|| if folder == root { root } else { folder.parent().unwrap_or(root) }.into());
                self.runs.entry(folder.clone()).or_insert(owner);
            } else if folder.join(EXPERIMENT_FILE).is_file() && owner.is_none() {
                let depth_below = |inner: &Path| if inner.ends_with(RUNS_FOLDER) { DEEPEST } else { 0 };
                queue.extend(
                    subfolders(&folder).map(|inner| (inner.clone(), depth_below(&inner), Some(folder.clone()))),
                );
                self.experiments.insert(folder.clone());
            } else if others == MOST_OTHER_FOLDERS {
                continue;
            } else {
                others += 1;
                if let Some(depth) = depth.checked_sub(1) {
                    queue.extend(subfolders(&folder).map(|inner| (inner, depth, owner.clone())));
                }
            }
            self.folders.insert(folder);
        }
    }
}

/// The folder to list for a path that the user gave: for a run, or a file of one, its experiment's.
pub fn root_for(path: &Path) -> Result<PathBuf> {
    let mut folder = path.canonicalize().map_err(files::cannot_read(path))?;
    if !folder.is_dir() && !(folder.pop() && (is_run(&folder) || path.ends_with(EXPERIMENT_FILE))) {
        let error = Error::input(format!("`{}` is not a folder", format::path(path)));
        return Err(error.hint(format!("open a folder that has an `{EXPERIMENT_FILE}`, or runs")));
    }
    let runs = folder.ancestors().take(1 + DEEPEST).find(|above| above.ends_with(RUNS_FOLDER));
    let experiment = runs.and_then(Path::parent).filter(|above| above.join(EXPERIMENT_FILE).is_file());
    Ok(experiment.unwrap_or(&folder).into())
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    visible
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()))
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_experiments_and_runs_but_stays_out_of_data() {
        let temporary = tempfile::tempdir().unwrap();
        let root = temporary.path().canonicalize().unwrap();
        for file in [
            "a/experiment.toml",
            "a/runs/1/run.json",
            "a/runs/1/experiment.toml",
            "a/runs/sweep/2/run.json",
            "a/images/cats/run.json",
            "deep/er/b/experiment.toml",
            "copied/3/run.json",
            ".hidden/experiment.toml",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        let survey = Survey::of(std::slice::from_ref(&root));
        assert_eq!(survey.experiments, ["a", "deep/er/b"].map(|name| root.join(name)).into());
        let runs = [("a/runs/1", "a"), ("a/runs/sweep/2", "a"), ("copied/3", "copied")];
        assert_eq!(survey.runs, runs.map(|(run, owner)| (root.join(run), root.join(owner))).into());
        for given in ["a", "a/experiment.toml", "a/runs", "a/runs/sweep/2/run.json"] {
            assert_eq!(root_for(&root.join(given)), Ok(root.join("a")));
        }
    }
}
