//! The commands that look into the selected run, or fork it.

use eframe::egui::{Key, Modifiers};
use egui_material_icons::icons;

use super::{Command, SHIFT_COMMAND};
use crate::gui::action::{GenerateAction, InspectAction, ViewAction};
use crate::gui::model::Asked;
use crate::gui::model::{Dialog, State};

fn last_step(state: &State) -> Result<u64, &'static str> {
    let run = state.run().ok_or("No run is selected")?;
    let run = run.is_replayable().then_some(run).ok_or("Only Tallow's own runs can be replayed")?;
    run.last_step().ok_or("The selected run has no curves in view")
}

pub const EXPLAIN_SPIKE: Command = Command::new("Explain spike", icons::ICON_TROUBLESHOOT, |state| {
    last_step(state).map(|_| InspectAction::ExplainSpike.into())
})
.help("Replay the step in which the selected run's loss jumped the most, and name the samples and the node behind it")
.key(Modifiers::NONE, Key::F9);

pub const FORK: Command = Command::new("Fork…", icons::ICON_FORK_RIGHT, |state| {
    let last = last_step(state)?;
    // What went wrong in a step is best avoided by not taking it.
    let troubled = state.inspection.step.or(state.run().and_then(|run| run.diverged_step()));
    Ok(ViewAction::Ask(Some(Dialog::Fork(troubled.map_or(last, |step| step.saturating_sub(1))))).into())
})
.help("Start a new run from any step of the selected one, with other settings")
.key(Modifiers::SHIFT, Key::F9);

pub const RETAKE: Command = Command::new("Replay for detail", icons::ICON_REPLAY, |state| {
    state.inspection.subject.as_ref().ok_or("Select one of Tallow's own runs")?;
    let is_busy = matches!(state.inspection.retaking, Asked::Waiting(_));
    if is_busy { Err("The run is being replayed") } else { Ok(InspectAction::Retake.into()) }
})
.help("Train the selected run again in memory, and read its layers at even steps. It takes as long as the run did");

pub const SHOW_SAMPLES: Command =
    Command::new("Samples", icons::ICON_DOCK_TO_LEFT, |_| Ok(GenerateAction::TogglePanel.into()))
        .help("Show or hide, beside the curves, what a run with a `[generate]` table generates as it trains")
        .switch(|state| !state.preferences.hides_samples);

pub const LOG_X: Command = Command::new("Log x axis", icons::ICON_STRAIGHTEN, |state| {
    Ok(state.preferences.charts.with(|charts| charts.is_x_log ^= true).into())
})
.help("Give each factor of ten the same width, which spreads out the start of a run")
.key(SHIFT_COMMAND, Key::L)
.switch(|state| state.preferences.charts.is_x_log);

pub const SHOW_MARKS: Command = Command::new("Marks on curves", icons::ICON_FLAG, |state| {
    Ok(state.preferences.charts.with(|charts| charts.shows_marks ^= true).into())
})
.help("Mark the selected run's checkpoints, resumes, forks and changes of the rate")
.switch(|state| state.preferences.charts.shows_marks);
