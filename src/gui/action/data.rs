//! Keeping the preview of the data in step with the text, and choosing files for readers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::ImportAction;
use crate::compare::labels::{self, Settings};
use crate::data::explore::BadRows;
use crate::diag::{Diagnostic, Result, Source};
use crate::experiment::form::Form;
use crate::gui::Window;
use crate::gui::model::preferences::Tab;
use crate::gui::model::preview::{Page, Preview, Reading, Stage, Statistics};
use crate::gui::work::picker;
use crate::gui::work::previewer::{self, Ask, Order, Previewer};
use crate::settings::KeyPath;

pub enum DataAction {
    ShowReader(String),
    /// The minibatch of this number, of the reader in view.
    Turn(usize),
    /// Reads the data again, downloading it if need be.
    Read,
    Cancel,
    /// From a previewer, with the flag that is set once it is out of date.
    Found(Arc<AtomicBool>, Box<Finding>),
    Browse {
        purpose: Purpose,
        is_folder: bool,
    },
    /// `None` if the desktop has no dialog for choosing.
    Picked(Purpose, Option<PathBuf>),
}

pub enum Finding {
    Stage(Stage),
    Columns(BTreeMap<String, Vec<String>>),
    Reader(String, Result<Reading>),
    Page(String, Result<Page>),
    Statistics(String, Result<Statistics>),
    FilesChanged,
    /// One that showed only when it was used, as a damaged image does.
    BadRow,
}

/// What a file is chosen for.
#[derive(Clone)]
pub enum Purpose {
    Key(KeyPath),
    Reader(String),
    Import,
}

/// The threads behind the Data tab.
#[derive(Default)]
pub struct DataWork {
    previewer: Option<Previewer>,
    /// The text that was last seen, and what in it bears on the data. `None` has the data read when it is next needed.
    read: Option<(String, Settings)>,
    has_asked_for_statistics: bool,
    pub(super) import_cancel: Arc<AtomicBool>,
}

impl Window {
    pub(super) fn apply_data(&mut self, action: DataAction) {
        match (action, &mut self.state.preview) {
            (DataAction::Browse { purpose, is_folder }, _) => {
                let picked = move |file| DataAction::Picked(purpose, file).into();
                picker::ask(self.outbox.clone(), "Choose the data", self.state.selected.clone(), is_folder, picked);
            }
            (DataAction::Picked(purpose, file), _) => self.use_file(purpose, file),
            (DataAction::ShowReader(name), Some(preview)) => preview.reader = name,
            (DataAction::Turn(number), Some(preview)) => {
                self.data
                    .previewer
                    .iter()
                    .for_each(|previewer| previewer.ask(Ask::Page(preview.reader.clone(), number)));
            }
            (DataAction::Read, _) => self.read_data(true, BadRows::Refuse, Duration::ZERO),
            (DataAction::Cancel, Some(preview)) => (preview.stage, self.data.previewer) = (Stage::Cancelled, None),
            (DataAction::Found(is_outdated, finding), Some(preview)) if !is_outdated.load(Ordering::Relaxed) => {
                match *finding {
                    Finding::Stage(stage) => preview.stage = stage,
                    Finding::Columns(columns) => preview.columns = columns,
                    Finding::Reader(name, reading) => drop(preview.readers.insert(name, reading)),
                    Finding::Page(name, page) => update(preview, &name, |reading| reading.page = page),
                    Finding::Statistics(name, new) => update(preview, &name, |reading| reading.statistics = Some(new)),
                    Finding::FilesChanged => self.data.read = None,
                    Finding::BadRow => self.read_data(false, BadRows::Count, Duration::ZERO),
                }
            }
            _ => {}
        }
    }

    /// Has the selected experiment's data read, if it is in view and what is known of it is out of date.
    pub(in crate::gui) fn prepare_data(&mut self) {
        self.cancel_abandoned_import();
        if self.state.preview.take_if(|preview| Some(&preview.folder) != self.state.selected.as_ref()).is_some() {
            (self.data.previewer, self.data.read) = (None, None);
        }
        let (tab, Ok((_, document))) = (self.state.tab(), self.state.edited()) else { return };
        let is_counting =
            self.data.has_asked_for_statistics && self.state.preview.as_ref().is_some_and(Preview::is_counting);
        let is_needed = matches!(tab, Tab::Data | Tab::Training);
        // Out of sight, it must take neither time nor memory from a run.
        if tab != Tab::Data && is_counting || !is_needed && self.state.job.is_some() {
            (self.data.previewer, self.data.read) = (None, None);
        }
        if !is_needed {
            return;
        }
        let has_failed = matches!(self.state.preview, Some(Preview { stage: Stage::Failed(_), .. }));
        match &mut self.data.read {
            Some((text, _)) if text == document.text() => {}
            Some((text, known)) if !has_failed && *known == bearing_on_data(document.text()) => {
                *text = document.text().into();
            }
            Some(_) => self.read_data(false, BadRows::Refuse, previewer::SETTLING),
            None => self.read_data(false, BadRows::Refuse, Duration::ZERO),
        }
        if tab == Tab::Data && !std::mem::replace(&mut self.data.has_asked_for_statistics, true) {
            self.data.previewer.iter().for_each(|previewer| previewer.ask(Ask::Statistics));
        }
    }

    fn read_data(&mut self, may_download: bool, bad_rows: BadRows, delay: Duration) {
        let Ok((experiment, document)) = self.state.edited() else { return };
        let (folder, text) = (experiment.folder.clone(), document.text().to_owned());
        self.state.preview.get_or_insert_with(|| Preview::new(folder.clone())).stage = Stage::Reading(None);
        (self.data.read, self.data.has_asked_for_statistics) = (Some((text.clone(), bearing_on_data(&text))), false);
        self.data.previewer =
            Some(Previewer::spawn(Order { folder, text, may_download, bad_rows, delay }, self.outbox.clone()));
    }

    fn use_file(&mut self, purpose: Purpose, file: Option<PathBuf>) {
        if file.is_none() {
            let (message, hint) = ("This desktop has no dialog for choosing a file", "type its path, or drop it here");
            self.notify(None, Diagnostic { message: message.into(), place: None, hint: Some(hint.into()) });
        }
        match (purpose, file.map(|file| dunce::canonicalize(&file).unwrap_or(file))) {
            (Purpose::Import, Some(file)) => self.apply_import(ImportAction::Choose(file)),
            (Purpose::Key(path), Some(file)) => self.fill_in(|form| form.with(&path, Some(&form.file_value(&file)))),
            (Purpose::Reader(name), file) => {
                self.fill_in(|form| form.with_reader_file(&name, file.as_deref().unwrap_or(Path::new(""))));
                self.state.dialog = None;
                self.apply_data(DataAction::ShowReader(name));
            }
            (_, None) => {}
        }
    }

    fn fill_in(&mut self, edit: impl FnOnce(&Form) -> Result<String>) {
        let Ok((experiment, document)) = self.state.edited() else { return };
        let folder = experiment.folder.clone();
        match Form::of(&Source::new(experiment.file(), document.text()), &folder).and_then(|form| edit(&form)) {
            Ok(text) => self.change_document(&folder, |document| document.edit(&text)),
            Err(error) => self.report(error),
        }
    }
}

fn update(preview: &mut Preview, reader: &str, change: impl FnOnce(&mut Reading)) {
    if let Some(Ok(reading)) = preview.readers.get_mut(reader) {
        change(reading);
    }
}

/// The network is among them, since it says which inputs are fed and what shapes they have.
fn bearing_on_data(text: &str) -> Settings {
    let keys =
        ["readers", "network", "seed", "dtype", "base", "training.minibatch", "training.loss", "training.metrics"];
    let mut settings = labels::settings(text);
    settings.retain(|key, _| keys.iter().any(|known| key.starts_with(known)));
    settings
}
