//! The system's dialog for choosing a file or a folder.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Outbox, Pace};
use crate::gui::action::{Action, FileAction, ViewAction};
use crate::gui::model::Dialog;

/// A desktop that has no dialog to offer answers just as a user who cancels, only sooner than one could.
const QUICKEST_CANCEL: Duration = Duration::from_millis(500);

pub fn browse(outbox: Outbox, near: Option<PathBuf>) {
    ask(outbox, "Open a folder of experiments or runs", near, true, open_or_ask);
}

pub fn browse_model(outbox: Outbox) {
    ask(outbox, "Open a model file", None, false, open_or_ask);
}

fn open_or_ask(path: Option<PathBuf>) -> Action {
    path.map_or(ViewAction::Ask(Some(Dialog::Path)).into(), |path| FileAction::Open(path).into())
}

/// `answer` gets `None` if there is no dialog, and is not called if the user cancels.
pub fn ask(
    outbox: Outbox,
    title: &'static str,
    near: Option<PathBuf>,
    is_folder: bool,
    answer: impl FnOnce(Option<PathBuf>) -> Action + Send + 'static,
) {
    super::spawn("picker", move || {
        let dialog = near.into_iter().fold(rfd::FileDialog::new().set_title(title), rfd::FileDialog::set_directory);
        let start = Instant::now();
        let chosen = if is_folder { dialog.pick_folder() } else { dialog.pick_file() };
        if chosen.is_some() || start.elapsed() < QUICKEST_CANCEL {
            outbox.send(Pace::Now, answer(chosen));
        }
    });
}
