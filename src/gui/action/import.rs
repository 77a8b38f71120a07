//! From a data file to a new experiment.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{FileAction, RunAction};
use crate::data::Progress;
use crate::diag::Result;
use crate::experiment::Request;
use crate::experiment::queue::{Task, Work};
use crate::experiment::templates::Recipe;
use crate::gui::Window;
use crate::gui::model::Dialog;
use crate::gui::model::preferences::Tab;
use crate::gui::model::preview::{Contents, Import};
use crate::gui::work::importer;

pub enum ImportAction {
    /// Anything that was dropped on the window.
    Dropped(PathBuf),
    /// Opens the dialog for this file, or for none if it is empty.
    Choose(PathBuf),
    Looked(PathBuf, Box<Result<Contents>>),
    Create {
        folder: PathBuf,
        recipe: Recipe,
        train: bool,
    },
    Progress(Progress),
    Made {
        folder: Result<PathBuf>,
        train: bool,
    },
}

impl Window {
    pub(super) fn apply_import(&mut self, action: ImportAction) {
        let (import, outbox) = (&mut self.state.import, self.outbox.clone());
        match action {
            ImportAction::Dropped(path) => importer::sort_dropped(path, outbox),
            ImportAction::Choose(_) | ImportAction::Create { .. } if import.making.is_some() => {}
            ImportAction::Choose(file) => {
                if !file.as_os_str().is_empty() {
                    importer::look_into(file.clone(), self.state.home.clone(), outbox);
                }
                (*import, self.state.dialog) = (Import { file, ..Import::default() }, Some(Dialog::Import));
            }
            ImportAction::Looked(file, contents) if file == import.file => import.contents = Some(*contents),
            ImportAction::Looked(..) => {}
            ImportAction::Create { folder, recipe, train } => {
                (import.making, import.failure, self.data.import_cancel) = (Some(None), None, Arc::default());
                importer::create(folder, recipe, train, self.data.import_cancel.clone(), outbox);
            }
            ImportAction::Progress(progress) => import.making.iter_mut().for_each(|now| *now = Some(progress.clone())),
            ImportAction::Made { folder, train } => {
                import.making = None;
                match folder {
                    Ok(folder) => self.open_imported(folder, train),
                    Err(error) => import.failure = Some(error),
                }
            }
        }
    }

    /// Closing the dialog is how the user cancels.
    pub(super) fn cancel_abandoned_import(&self) {
        if self.state.dialog != Some(Dialog::Import) {
            self.data.import_cancel.store(true, Ordering::Relaxed);
        }
    }

    fn open_imported(&mut self, folder: PathBuf, train: bool) {
        let folder = dunce::canonicalize(&folder).unwrap_or(folder);
        self.apply(FileAction::Open(folder.clone()).into());
        self.state.preferences.tab = if train { Tab::Curves } else { Tab::Data };
        if train {
            let request = Request::Train { experiment: folder.clone(), out: None, overrides: Vec::new() };
            self.apply_run(RunAction::Enqueue(vec![Task::new("", folder, Work::Run(request))]));
        }
    }
}
