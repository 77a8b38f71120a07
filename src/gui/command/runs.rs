//! The commands for new data, for the queue and for a run in progress.

use eframe::egui::{Key, Modifiers};
use egui_material_icons::icons;

use super::{Command, SHIFT_COMMAND};
use crate::gui::action::{ImportAction, QueueAction, RunAction, ViewAction};
use crate::gui::model::Dialog;

pub const NEW_FROM_DATA: Command =
    Command::new("New from data…", icons::ICON_TABLE, |_| Ok(ImportAction::Choose(Default::default()).into()))
        .help("Make an experiment for a table, a CTF file, text or a folder of images")
        .key(SHIFT_COMMAND, Key::N);

pub const ENQUEUE: Command = Command::new("Add to queue", icons::ICON_PLAYLIST_ADD, |state| {
    Ok(RunAction::SaveAndEnqueue(state.repeatable()?.folder.clone()).into())
})
.help("Save the experiment, and train it as it is now once the runs before it have ended")
.key(SHIFT_COMMAND, Key::Enter);

pub const START_QUEUE: Command = Command::new("Start queue", icons::ICON_PLAYLIST_PLAY, |state| {
    (state.queue.held > 0).then(|| QueueAction::Hold(false).into()).ok_or("No queue is on hold")
})
.help("Train the queued runs, one after another");

pub const HOLD_QUEUE: Command = Command::new("Hold queue", icons::ICON_FRONT_HAND, |state| {
    state.queue.is_moving().then(|| QueueAction::Hold(true).into()).ok_or("No run is waiting to start")
})
.help("Start nothing more once the run in progress has ended");

pub const CHANGE_RATE: Command = Command::new("Change rate…", icons::ICON_SPEED, |state| {
    state.steerable_job()?.rate.map(|_| ViewAction::Ask(Some(Dialog::Rate)).into()).ok_or("The run has not begun yet")
})
.help("Give the run in progress another learning rate; the change is recorded")
.key(Modifiers::NONE, Key::F7);
