//! The threads that look into a dropped file, and make an experiment for it as `tallow new --data` does.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::{Outbox, Pace};
use crate::compare::survey::{self, Survey};
use crate::data::Watch;
use crate::data::explore::Guess;
use crate::diag::Result;
use crate::experiment::is_model_file;
use crate::experiment::templates::{self, Recipe};
use crate::gui::action::{FileAction, ImportAction};
use crate::gui::look::format;
use crate::gui::model::preview::Contents;

/// Opens what holds experiments, runs or a model, and offers an experiment for anything else.
pub fn sort_dropped(path: PathBuf, outbox: Outbox) {
    super::spawn("drop", move || {
        let is_data = match survey::root_for(&path) {
            Ok(root) if path.is_dir() => {
                let Survey { experiments, runs, .. } = Survey::of(&[root]);
                experiments.is_empty() && runs.is_empty() && Guess::of(&path, None).is_ok()
            }
            opened => opened.is_err() && path.is_file() && !is_model_file(&path),
        };
        match is_data {
            true => outbox.send(Pace::Now, ImportAction::Choose(path)),
            false => outbox.send(Pace::Now, FileAction::Open(path)),
        }
    });
}

/// `home` is where the experiment would be made.
pub fn look_into(file: PathBuf, home: PathBuf, outbox: Outbox) {
    super::spawn("guess", move || {
        let contents = super::surviving(|| contents(&file, &home)).flatten();
        outbox.send(Pace::Now, ImportAction::Looked(file, Box::new(contents)));
    });
}

fn contents(file: &Path, home: &Path) -> Result<Contents> {
    let (guess, name) = (Guess::of(file, None)?, format::name(file));
    let stem = name.split('.').find(|part| !part.is_empty()).unwrap_or("data");
    let name = format::name(&crate::run::files::unused(|suffix| home.join(format!("{stem}{suffix}"))));
    Ok(Contents {
        format: guess.format,
        fields: guess.fields(),
        label: guess.usual_label(),
        remarks: guess.remarks(),
        name,
    })
}

pub fn create(folder: PathBuf, recipe: Recipe, train: bool, cancel: Arc<AtomicBool>, outbox: Outbox) {
    super::spawn("new", move || {
        let teller = outbox.clone();
        let progress = Arc::new(move |progress| teller.send(Pace::Soon, ImportAction::Progress(progress)));
        let made = super::surviving(|| {
            templates::create_for_data(&folder, &recipe, Watch { cancel, progress, ..Watch::default() })
        });
        outbox.send(Pace::Now, ImportAction::Made { folder: made.flatten().map(|_| folder), train });
    });
}
