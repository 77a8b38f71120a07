//! The commands for making runs to compare, and for what follows from a comparison.

use std::num::NonZeroUsize;

use eframe::egui::Key;
use egui_material_icons::icons;

use super::{Command, SHIFT_COMMAND};
use crate::experiment::trials::Repeats;
use crate::gui::action::{Action, CompareAction};
use crate::gui::model::comparison::Page;
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Dialog, State};
use crate::run::Status;

/// Enough to tell a difference of about two deviations.
pub const USUAL_SEEDS: usize = 5;

pub const RUN_SEEDS: Command = Command::new("Run 5 seeds", icons::ICON_CASINO, |state| {
    let repeats = Repeats { seeds: NonZeroUsize::new(USUAL_SEEDS), ..Repeats::default() };
    Ok(CompareAction::Repeat(state.repeatable()?.folder.clone(), repeats).into())
})
.help("Save the experiment and queue it with five seeds, which then form a group")
.key(SHIFT_COMMAND, Key::R);

pub const RUN_SEVERAL: Command = Command::new("Seeds, variants and folds…", icons::ICON_TUNE, |state| {
    state.repeatable().map(|_| CompareAction::Ask(Dialog::Repeats).into())
})
.help("Queue any number of seeds, the variants of an ablation, or a cross-validation");

pub const START_SWEEP: Command = Command::new("Start sweep", icons::ICON_MANAGE_SEARCH, |state| {
    let has_table = state.edited()?.1.has_sweep();
    let folder = state.repeatable()?.folder.clone();
    let is_planning = state.tab() == Tab::Compare && state.comparison.choices.page == Page::Sweep;
    match (has_table, is_planning) {
        (true, _) => Ok(CompareAction::Sweep(folder).into()),
        (false, false) => Ok(CompareAction::PlanSweep.into()),
        (false, true) => Err("First choose a setting to search over"),
    }
})
.help("Save the experiment, and search over the settings in its [sweep] table");

pub const RESUME_SWEEP: Command = Command::new("Resume sweep", icons::ICON_RESUME, |state| {
    let sweep = state.sweep().filter(|sweep| sweep.status == Status::Interrupted && !state.has_in_hand(sweep));
    let (sweep, experiment) = sweep.zip(state.selected.clone()).ok_or("No sweep has stopped before its end")?;
    Ok(CompareAction::QueueSweep { experiment, sweep: sweep.folder.clone() }.into())
})
.help("Go on from where the sweep stopped");

pub const PIN: Command =
    Command::new("Pin as baseline", icons::ICON_KEEP, |state| Ok(CompareAction::Pin(state.picked_runs()?).into()))
        .help("Show how much better or worse each other row is. Again to unpin")
        .key(SHIFT_COMMAND, Key::B);

pub const TRASH: Command =
    Command::new("Move to trash", icons::ICON_DELETE, |state| Ok(CompareAction::Trash(state.picked_runs()?).into()))
        .help("Move the selected runs to the system's trash, from where they can be restored");

pub const EXPORT: Command = Command::new("Export…", icons::ICON_IOS_SHARE, |state| with_runs(state, Dialog::Export))
    .help("Save a figure, the table or every point")
    .key(SHIFT_COMMAND, Key::E);

pub const GUARD: Command =
    Command::new("Guard in CI…", icons::ICON_VERIFIED_USER, |state| with_runs(state, Dialog::Guard))
        .help("Turn the present result into an [expect] table and a command for CI");

fn with_runs(state: &State, dialog: Dialog) -> Result<Action, &'static str> {
    state.run().map(|_| CompareAction::Ask(dialog).into()).ok_or("There are no runs yet")
}
