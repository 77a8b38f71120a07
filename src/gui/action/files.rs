//! Opening, editing, saving and closing.

use std::path::{Path, PathBuf};

use eframe::egui::Id;

use super::{Action, RunAction};
use crate::experiment::templates::Template;
use crate::gui::Window;
use crate::gui::model::document::{Document, Side};
use crate::gui::model::history::{Gesture, History};
use crate::gui::model::{Dialog, Experiment};
use crate::gui::work::disk::{Request, Save};
use crate::gui::work::picker;

/// A path is that of an experiment's folder, unless it is said to be something else.
pub enum FileAction {
    Browse,
    BrowseModel,
    /// Any path that the user gave.
    Open(PathBuf),
    /// A root.
    Close(PathBuf),
    /// Saves, or else discards, the unsaved edits that stand in the way of closing a root, or with `None` the window.
    SettleAndClose {
        root: Option<PathBuf>,
        save: bool,
    },
    /// Closes the window. Unsaved edits are there again when their experiment is next opened.
    CloseKeepingEdits,
    /// The edits are on the disk, so the window may close.
    EditsKept,
    Create {
        template: Template,
        train: bool,
    },
    /// One step of undo, which quick further edits through the same `control` join.
    Edit {
        folder: PathBuf,
        text: String,
        control: Option<Id>,
    },
    Undo(PathBuf),
    Redo(PathBuf),
    Save(PathBuf),
    Revert(PathBuf),
    /// Goes on with one side of a conflict, and keeps a copy of the other.
    Resolve(PathBuf, Side),
}

impl Window {
    pub(super) fn apply_file(&mut self, action: FileAction) {
        match action {
            FileAction::Browse => picker::browse(self.outbox.clone(), self.state.roots.last().cloned()),
            FileAction::BrowseModel => picker::browse_model(self.outbox.clone()),
            FileAction::Open(path) => {
                self.state.dialog = None;
                self.open(Request::Open { path, home: self.state.home.clone() });
            }
            FileAction::Create { template, train } => {
                self.open(Request::Create { template, parent: self.state.home.clone(), train });
            }
            FileAction::Close(root) => self.close_or_ask(Some(root)),
            FileAction::SettleAndClose { root, save } => self.settle_and_close(root, save),
            FileAction::CloseKeepingEdits => {
                self.state.dialog = None;
                self.store_drafts(Some(FileAction::EditsKept.into()));
            }
            FileAction::EditsKept => self.close(None),
            FileAction::Edit { folder, text, control } => {
                let gesture = control.map(|control| Gesture { control, seconds: self.ctx.time() });
                self.change_in(gesture, &folder, |document| document.edit(&text));
            }
            FileAction::Undo(folder) => self.travel(&folder, History::undo),
            FileAction::Redo(folder) => self.travel(&folder, History::redo),
            FileAction::Revert(folder) => self.change_document(&folder, Document::revert),
            FileAction::Save(folder) => self.save_then(folder, None),
            FileAction::Resolve(folder, side) => self.resolve(folder, side),
        }
    }

    fn open(&mut self, request: Request) {
        self.state.opening += 1;
        self.disk.ask(request);
    }

    /// If the text changes, that is a step of undo.
    pub(super) fn change_document(&mut self, folder: &Path, change: impl FnOnce(&mut Document)) {
        self.change_in(None, folder, change);
    }

    fn change_in(&mut self, gesture: Option<Gesture>, folder: &Path, change: impl FnOnce(&mut Document)) {
        self.rewrite(folder, |document, history| {
            let before = document.text().to_owned();
            change(document);
            if document.text() != before {
                history.record(before, gesture);
            }
        });
    }

    fn travel(&mut self, folder: &Path, step: fn(&mut History, &str) -> Option<String>) {
        self.rewrite(folder, |document, history| {
            if let Some(text) = step(history, document.text()) {
                document.edit(&text);
            }
        });
    }

    /// Has the text checked again if it changed.
    fn rewrite(&mut self, folder: &Path, change: impl FnOnce(&mut Document, &mut History)) {
        let Some(Experiment { document: Some(document), history, training_problems, .. }) =
            self.state.experiments.get_mut(folder)
        else {
            return;
        };
        let before = document.text().to_owned();
        change(document, history);
        if document.text() != before {
            training_problems.clear();
            self.checker.check(folder, document.text());
            self.keep_drafts_soon();
        }
    }

    /// `then` follows only if the file then holds the text. A conflict must be resolved first.
    pub(super) fn save_then(&mut self, folder: PathBuf, then: Option<Action>) {
        if let Some(document) = self.document(&folder).filter(|document| document.conflict().is_none()) {
            let save = Save { content: document.content(), expected: document.base().into(), folder, then };
            self.disk.ask(Request::Save(save));
        }
    }

    fn resolve(&mut self, folder: PathBuf, side: Side) {
        let Some(document) = self.document(&folder) else { return };
        let Some(theirs) = document.conflict().map(String::from) else { return };
        let (content, expected) = (document.content(), theirs);
        self.disk.ask(match side {
            Side::Mine => Request::Overrule(Save { folder, content, expected, then: None }),
            Side::File => Request::SetAside { folder, content },
        });
    }

    fn document(&self, folder: &Path) -> Option<&Document> {
        self.state.experiments.get(folder)?.document.as_ref()
    }

    fn unsaved_with(&self, root: Option<&Path>) -> Vec<PathBuf> {
        let unsaved = self.state.closed_with(root).filter(|experiment| experiment.is_unsaved());
        unsaved.map(|experiment| experiment.folder.clone()).collect()
    }

    pub(super) fn close_or_ask(&mut self, root: Option<PathBuf>) {
        if self.unsaved_with(root.as_deref()).is_empty() {
            self.close(root);
        } else {
            self.state.dialog = Some(Dialog::Unsaved(root));
        }
    }

    /// Saves one experiment at a time, so that a failure or a conflict leaves everything open, and in view.
    fn settle_and_close(&mut self, root: Option<PathBuf>, save: bool) {
        self.state.dialog = None;
        for folder in self.unsaved_with(root.as_deref()) {
            if save {
                self.state.selected = Some(folder.clone());
                return self.save_then(folder, Some(FileAction::SettleAndClose { root, save }.into()));
            }
            self.change_document(&folder, Document::revert);
        }
        self.close(root);
    }

    fn close(&mut self, root: Option<PathBuf>) {
        let Some(root) = root else { return self.close_or_offer_headless() };
        let closed: Vec<PathBuf> =
            self.state.closed_with(Some(&root)).map(|experiment| experiment.folder.clone()).collect();
        if self.state.job.as_ref().is_some_and(|job| closed.contains(&job.experiment)) {
            self.apply_run(RunAction::Stop);
        }
        self.state.unlist(|experiment| closed.contains(&experiment.folder));
        self.state.roots.retain(|open| *open != root);
        self.disk.ask(Request::Close(root));
    }
}
