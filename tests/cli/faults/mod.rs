//! The promises of `docs/faults.md`.

mod damage;
mod disks;
mod killing;
mod strangers;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::fixture::{EXPERIMENT, Fixture};
use crate::resuming::with_epochs;

/// Four trials, of which two go on to a second round and one to its end.
const SWEEP: &str = "[sweep]\nhalving = { after = 1, factor = 2 }\nmetric = 'validation.loss'
space.learner.learning_rate = [0.001, 0.05]\nspace.network.width = [3, 5]\n";

fn with_sweep() -> Fixture {
    let fixture = Fixture::new();
    fixture.write("experiment.toml", format!("{EXPERIMENT}\n{SWEEP}"));
    fixture
}

/// One with `run`, which has checkpoints at steps 7, 14 and 19, and `unbroken`, which went on for one more epoch.
fn with_run() -> Fixture {
    let fixture = Fixture::new();
    for (run, epochs) in [("run", "training.epochs=4"), ("unbroken", LONGER)] {
        fixture.train(run, &[with_epochs(epochs), vec!["training.report_every=1"]].concat());
    }
    fixture
}
const LONGER: &str = "training.epochs=5";

/// All that is under `folder`, but not behind links.
fn paths(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let below = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir()).then(|| paths(&entry.path()));
    entries.flat_map(|entry| below(&entry).into_iter().flatten().chain([entry.path()])).collect()
}

/// The same, with the content of each file.
fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    paths(folder).into_iter().map(|path| (path.clone(), path.is_file().then(|| fs::read(path).unwrap()))).collect()
}

fn is_partial(path: &Path) -> bool {
    path.file_name().unwrap().to_string_lossy().starts_with(".partial-")
}

impl Fixture {
    fn copy(&self, from: &str, to: &str) {
        assert!(
            std::process::Command::new("cp")
                .arg("-R")
                .args([self.path(from), self.path(to)])
                .status()
                .unwrap()
                .success()
        );
    }

    fn change(&self, file: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(file);
        change(&mut bytes);
        self.write(file, bytes);
    }

    /// Sets what a JSON pointer names.
    fn set(&self, file: &str, pointer: &str, value: impl Into<serde_json::Value>) {
        let mut json: serde_json::Value = serde_json::from_slice(&self.read(file)).unwrap();
        *json.pointer_mut(pointer).unwrap() = value.into();
        self.write(file, json.to_string());
    }
}
