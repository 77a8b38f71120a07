//! The system's dialog for choosing a folder.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Outbox, Pace};
use crate::gui::action::{FileAction, ViewAction};
use crate::gui::model::Dialog;

/// A desktop that has no dialog to offer answers just as a user who cancels, only sooner than one could.
const QUICKEST_CANCEL: Duration = Duration::from_millis(500);

pub fn browse(outbox: Outbox, near: Option<PathBuf>) {
    super::spawn("picker", move || {
        let dialog = rfd::FileDialog::new().set_title("Open a folder of experiments or runs");
        let start = Instant::now();
        match near.into_iter().fold(dialog, rfd::FileDialog::set_directory).pick_folder() {
            Some(folder) => outbox.send(Pace::Now, FileAction::Open(folder)),
            None if start.elapsed() < QUICKEST_CANCEL => outbox.send(Pace::Now, ViewAction::Ask(Some(Dialog::Path))),
            None => {}
        }
    });
}
