//! Finds the experiments, sweeps and runs in a folder, those of other tools included.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use crate::diag::{Error, Result};
use crate::experiment::sweep::is_sweep;
use crate::format;
use crate::run::foreign::{self, Format};
use crate::run::{EXPERIMENT_FILE, RUNS_FOLDER, files, is_run};

/// How many levels of other folders may lie between an opened folder, or an experiment's `runs`, and what is found.
const DEEPEST: usize = 5;
/// Bounds the search, and the watches, when someone opens a whole disk.
const MOST_OTHER_FOLDERS: usize = 2000;
/// How many files of a folder are looked into for CNTK's logs.
const MOST_LOGS: usize = 200;

#[derive(Debug, Default)]
pub struct Survey {
    pub experiments: BTreeSet<PathBuf>,
    /// Each with its owner: its experiment, or if it lies in none, its parent folder.
    pub runs: BTreeMap<PathBuf, (PathBuf, Option<Format>)>,
    /// Each with the owner of its runs.
    pub sweeps: BTreeMap<PathBuf, PathBuf>,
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
        while let Some((path, depth, owner)) = queue.pop_front() {
            let home =
                || owner.clone().unwrap_or_else(|| path.parent().filter(|_| path != root).unwrap_or(root).into());
            if is_run(&path) {
                self.runs.entry(path.clone()).or_insert((home(), None));
            } else if path.join(EXPERIMENT_FILE).is_file() && owner.is_none() {
                let depth_below = |inner: &Path| if inner.ends_with(RUNS_FOLDER) { DEEPEST } else { 0 };
                queue.extend(inside(&path).map(|inner| (inner.clone(), depth_below(&inner), Some(path.clone()))));
                self.experiments.insert(path.clone());
            } else if others < MOST_OTHER_FOLDERS {
                let format = Format::of(&path);
                match format {
                    Some(_) => drop(self.runs.entry(path.clone()).or_insert((home(), format))),
                    None if path.is_file() => continue,
                    None => others += 1,
                }
                if is_sweep(&path) {
                    self.sweeps.insert(path.clone(), owner.clone().unwrap_or_else(|| path.clone()));
                }
                for inner in (depth > 0).then(|| inside(&path)).into_iter().flatten() {
                    if format.is_some() && foreign::is_phase_folder(&inner) {
                        self.folders.insert(inner);
                    } else {
                        queue.push_back((inner, depth - 1, owner.clone()));
                    }
                }
            } else {
                continue;
            }
            self.folders.insert(path);
        }
    }
}

/// The folder to list for a path that the user gave: for a run, or a file of one, its experiment's.
pub fn root_for(path: &Path) -> Result<PathBuf> {
    let mut folder = dunce::canonicalize(path).map_err(files::cannot_read(path))?;
    let is_part = |folder: &Path| is_run(folder) || path.ends_with(EXPERIMENT_FILE) || foreign::is_event_file(path);
    if !folder.is_dir() && Format::of(&folder).is_none() && !(folder.pop() && is_part(&folder)) {
        let error = Error::input(format!("`{}` is not a folder", format::path(path)));
        return Err(error.hint(format!("open a folder that has an `{EXPERIMENT_FILE}` or runs, or a CNTK log")));
    }
    let runs = folder.ancestors().take(1 + DEEPEST).find(|above| above.ends_with(RUNS_FOLDER));
    let experiment = runs.and_then(Path::parent).filter(|above| above.join(EXPERIMENT_FILE).is_file());
    Ok(experiment.unwrap_or(&folder).into())
}

/// The folders in a folder, and the files that may be logs.
fn inside(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut logs = 0;
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(move |entry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let may_be_log = !name.ends_with(".json") && ["log", ".txt", ".out"].iter().any(|part| name.contains(part));
        let is_folder =
            entry.file_type().is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir()));
        let may_be_log = may_be_log && !is_folder && !name.contains("tfevents");
        logs += usize::from(may_be_log);
        (!name.starts_with('.') && (is_folder || (may_be_log && logs <= MOST_LOGS))).then(|| entry.path())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_experiments_and_runs_but_stays_out_of_data() {
        let temporary = tempfile::tempdir().unwrap();
        let root = dunce::canonicalize(temporary.path()).unwrap();
        for file in [
            "a/experiment.toml",
            "a/runs/1/run.json",
            "a/runs/1/experiment.toml",
            "a/runs/sweep/2/run.json",
            "a/images/cats/run.json",
            "deep/er/b/experiment.toml",
            "copied/3/run.json",
            ".hidden/experiment.toml",
            "keras/fit/train/events.out.tfevents.1",
            "keras/fit/validation/events.out.tfevents.1",
            "a/runs/old.log",
            "a/runs/notes.txt",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), if file.ends_with("log") { "Finished Epoch[1]" } else { "" }).unwrap();
        }
        let survey = Survey::of(std::slice::from_ref(&root));
        assert_eq!(survey.experiments, ["a", "deep/er/b"].map(|name| root.join(name)).into());
        let runs = [
            ("a/runs/1", "a", None),
            ("a/runs/sweep/2", "a", None),
            ("a/runs/old.log", "a", Some(Format::CntkLog)),
            ("copied/3", "copied", None),
            ("keras/fit", "keras", Some(Format::TensorBoard)),
        ];
        assert_eq!(survey.runs, runs.map(|(run, owner, format)| (root.join(run), (root.join(owner), format))).into());
        for given in ["a", "a/experiment.toml", "a/runs", "a/runs/sweep/2/run.json"] {
            assert_eq!(root_for(&root.join(given)), Ok(root.join("a")));
        }
    }
}
