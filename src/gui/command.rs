//! The table of commands. Menus, shortcuts, buttons and tooltips all read it, so they cannot disagree.

pub mod compare;
pub mod inspect;
pub mod models;
pub mod network;
pub mod runs;

use eframe::egui::{Context, Key, KeyboardShortcut, Modifiers, ThemePreference};
use egui_material_icons::{MaterialIcon, icons};

use super::action::{Action, EditorAction, FileAction, RunAction, ViewAction};
use super::model::preferences::Tab;
use super::model::{Dialog, State};

pub struct Command {
    pub name: &'static str,
    pub help: &'static str,
    pub icon: MaterialIcon,
    /// The first is the one that is shown.
    pub shortcuts: [Option<KeyboardShortcut>; 2],
    /// What the command would do now, or why it cannot.
    pub action: fn(&State) -> Result<Action, &'static str>,
    /// For a switch: whether it is on.
    pub is_on: Option<fn(&State) -> bool>,
}

/// An entry of a menu.
pub enum Entry {
    Command(&'static Command),
    Separator,
    RecentFolders,
    Devices,
    Themes,
    Zoom,
}

use Entry::{Command as Do, Separator};

pub const MENUS: [(&str, &[Entry]); 4] = [
    (
        "File",
        &[
            Do(&NEW),
            Do(&runs::NEW_FROM_DATA),
            Do(&models::OPEN_MODEL),
            Do(&OPEN),
            Do(&OPEN_PATH),
            Entry::RecentFolders,
            Separator,
            Do(&SAVE),
            Do(&REVERT),
            Do(&models::EXPORT),
            Do(&compare::EXPORT),
            Do(&compare::GUARD),
            Separator,
            Do(&CLOSE),
            Do(&QUIT),
        ],
    ),
    (
        "Edit",
        &[
            Do(&UNDO),
            Do(&REDO),
            Separator,
            Do(&network::COMPLETE),
            Do(&network::COMMENT),
            Separator,
            Do(&network::INSERT_LAYER),
            Do(&network::REMOVE_NODE),
            Separator,
            Do(&network::GO_TO_NODE),
            Do(&NEXT_PROBLEM),
            Separator,
            Do(&compare::PIN),
            Do(&compare::TRASH),
        ],
    ),
    (
        "Run",
        &[
            Do(&TRAIN),
            Do(&PAUSE),
            Do(&CONTINUE),
            Do(&STOP),
            Do(&RESUME),
            Do(&runs::CHANGE_RATE),
            Separator,
            Do(&inspect::EXPLAIN_SPIKE),
            Do(&inspect::FORK),
            Do(&inspect::RETAKE),
            Separator,
            Do(&compare::RUN_SEEDS),
            Do(&compare::RUN_SEVERAL),
            Do(&compare::START_SWEEP),
            Do(&compare::RESUME_SWEEP),
            Separator,
            Do(&runs::ENQUEUE),
            Do(&runs::HOLD_QUEUE),
            Do(&runs::START_QUEUE),
            Separator,
            Entry::Devices,
            Do(&COPY_COMMAND),
        ],
    ),
    (
        "View",
        &[
            Do(&PALETTE),
            Separator,
            Do(&NETWORK_TAB),
            Do(&DATA_TAB),
            Do(&TRAINING_TAB),
            Do(&CURVES_TAB),
            Do(&INSPECT_TAB),
            Do(&COMPARE_TAB),
            Separator,
            Do(&SHOW_LIST),
            Do(&SHOW_EDITOR),
            Do(&network::SHOW_GRAPH),
            Do(&SHOW_DOCK),
            Do(&inspect::SHOW_SAMPLES),
            Separator,
            Do(&network::SHOW_SHAPES),
            Do(&network::SHOW_HEALTH),
            Do(&network::FIT_GRAPH),
            Separator,
            Do(&LOG_SCALE),
            Do(&inspect::LOG_X),
            Do(&SHOW_WORST),
            Do(&inspect::SHOW_MARKS),
            Do(&FIT_CURVES),
            Separator,
            Entry::Themes,
            Entry::Zoom,
        ],
    ),
];

const SHIFT_COMMAND: Modifiers = Modifiers::COMMAND.plus(Modifiers::SHIFT);

pub const NEW: Command = Command::new("New experiment", icons::ICON_ADD, |_| Ok(ViewAction::ShowTemplates.into()))
    .help("Start from a bundled experiment")
    .key(Modifiers::COMMAND, Key::N);
pub const OPEN: Command = Command::new("Open folder…", icons::ICON_FOLDER_OPEN, |_| Ok(FileAction::Browse.into()))
    .help("Open a folder of experiments or runs")
    .key(Modifiers::COMMAND, Key::O);
pub const OPEN_PATH: Command =
    Command::new("Open by path…", icons::ICON_KEYBOARD, |_| Ok(ViewAction::Ask(Some(Dialog::Path)).into()))
        .help("Type or paste a folder's path")
        .key(SHIFT_COMMAND, Key::O);
pub const SAVE: Command =
    Command::new("Save", icons::ICON_SAVE, |state| Ok(FileAction::Save(state.savable()?.folder.clone()).into()))
        .help("Write experiment.toml")
        .key(Modifiers::COMMAND, Key::S);
pub const REVERT: Command =
    Command::new("Revert", icons::ICON_HISTORY, |state| Ok(FileAction::Revert(state.savable()?.folder.clone()).into()))
        .help("Go back to the file's text; Undo brings your edits back");
pub const CLOSE: Command =
    Command::new("Close folder", icons::ICON_CLOSE, |state| Ok(FileAction::Close(state.closable_root()?).into()))
        .help("Take the folder off the list; its files stay")
        .key(Modifiers::COMMAND, Key::W);
pub const QUIT: Command = Command::new("Quit", icons::ICON_LOGOUT, |_| Ok(Action::Quit))
    .help("Close the window; a run in progress can go on without it")
    .key(Modifiers::COMMAND, Key::Q);

pub const UNDO: Command = Command::new("Undo", icons::ICON_UNDO, |state| {
    let (experiment, _) = state.edited()?;
    experiment
        .history
        .can_undo()
        .then(|| FileAction::Undo(experiment.folder.clone()).into())
        .ok_or("Nothing was edited")
})
.help("Take back the last edit")
.key(Modifiers::COMMAND, Key::Z);
pub const REDO: Command = Command::new("Redo", icons::ICON_REDO, |state| {
    let (experiment, _) = state.edited()?;
    experiment
        .history
        .can_redo()
        .then(|| FileAction::Redo(experiment.folder.clone()).into())
        .ok_or("Nothing was undone")
})
.help("Make the edit again")
.key(SHIFT_COMMAND, Key::Z)
.key(Modifiers::COMMAND, Key::Y);
pub const NEXT_PROBLEM: Command = Command::new("Next problem", icons::ICON_ERROR, |state| {
    let has_problems = !state.edited()?.0.problems().is_empty();
    if has_problems { Ok(EditorAction::NextProblem.into()) } else { Err("The experiment has no problems") }
})
.help("Go to the next mistake in the text")
.key(Modifiers::NONE, Key::F8);

pub const TRAIN: Command = Command::new("Train", icons::ICON_PLAY_ARROW, |state| {
    Ok(RunAction::Train(state.trainable()?.folder.clone()).into())
})
.help("Save the experiment and start a new run")
.key(Modifiers::COMMAND, Key::Enter)
.key(Modifiers::NONE, Key::F5);
pub const PAUSE: Command = Command::new("Pause", icons::ICON_PAUSE, |state| {
    if state.steerable_job()?.is_paused() { Err("The run is paused") } else { Ok(RunAction::Pause.into()) }
})
.help("Hold the run in memory and free the processor")
.key(Modifiers::NONE, Key::F6);
pub const CONTINUE: Command = Command::new("Continue", icons::ICON_PLAY_ARROW, |state| {
    if state.steerable_job()?.is_paused() { Ok(RunAction::Continue.into()) } else { Err("The run is not paused") }
})
.help("Let the paused run go on")
.key(Modifiers::NONE, Key::F6);
pub const STOP: Command =
    Command::new("Stop", icons::ICON_STOP, |state| state.steerable_job().map(|_| RunAction::Stop.into()))
        .help("Checkpoint the run and end it; it can be resumed")
        .key(Modifiers::COMMAND, Key::Period);
pub const RESUME: Command =
    Command::new("Resume", icons::ICON_RESUME, |state| Ok(RunAction::Resume(state.resumable()?.folder.clone()).into()))
        .help("Go on from the selected run's last checkpoint")
        .key(Modifiers::COMMAND, Key::R);
pub const COPY_COMMAND: Command = Command::new("Copy command line", icons::ICON_TERMINAL, |state| {
    Ok(ViewAction::Copy(state.command_line().ok_or("No experiment is selected")?).into())
})
.help("Copy the command that does the same without a window");

pub const PALETTE: Command =
    Command::new("Find a command…", icons::ICON_SEARCH, |_| Ok(ViewAction::Ask(Some(Dialog::Commands)).into()))
        .help("Search everything that the window can do")
        .key(Modifiers::COMMAND, Key::K)
        .key(SHIFT_COMMAND, Key::P);

pub const THEMES: [(ThemePreference, &str); 3] =
    [(ThemePreference::System, "As the system"), (ThemePreference::Light, "Light"), (ThemePreference::Dark, "Dark")];

pub const TABS: [&Command; 6] = [&NETWORK_TAB, &DATA_TAB, &TRAINING_TAB, &CURVES_TAB, &INSPECT_TAB, &COMPARE_TAB];

macro_rules! tab {
    ($tab:ident, $icon:ident, $key:ident, $help:literal) => {
        Command::new(stringify!($tab), icons::$icon, |state| show_tab(state, Tab::$tab))
            .help($help)
            .key(Modifiers::COMMAND, Key::$key)
            .switch(|state| state.tab() == Tab::$tab)
    };
}
pub const NETWORK_TAB: Command = tab!(Network, ICON_ACCOUNT_TREE, Num1, "Edit the network, as text and as a graph");
pub const DATA_TAB: Command = tab!(Data, ICON_DATABASE, Num2, "Set up the readers, and see what the network gets");
pub const TRAINING_TAB: Command = tab!(Training, ICON_TUNE, Num3, "Set the learner, its schedule and the minibatch");
pub const CURVES_TAB: Command = tab!(Curves, ICON_MONITORING, Num4, "Watch the runs learn");
pub const INSPECT_TAB: Command = tab!(Inspect, ICON_TROUBLESHOOT, Num5, "Look into a run's layers and mistakes");
pub const COMPARE_TAB: Command = tab!(Compare, ICON_COMPARE_ARROWS, Num6, "Compare runs, seeds and sweeps");

pub const SHOW_LIST: Command =
    Command::new("Experiment list", icons::ICON_DOCK_TO_RIGHT, |_| Ok(ViewAction::ToggleList.into()))
        .help("Show or hide the experiments and runs")
        .key(Modifiers::COMMAND, Key::B)
        .switch(|state| state.preferences.shows_list);
pub const SHOW_EDITOR: Command = Command::new("Editor", icons::ICON_CODE, |_| Ok(ViewAction::ToggleEditor.into()))
    .help("Show or hide the experiment's text")
    .key(Modifiers::COMMAND, Key::E)
    .switch(|state| state.preferences.shows_editor);
pub const SHOW_DOCK: Command =
    Command::new("Live curves", icons::ICON_DOCK_TO_BOTTOM, |_| Ok(ViewAction::ToggleDock.into()))
        .help("Show or hide the curves below Network and Training")
        .key(Modifiers::COMMAND, Key::J)
        .switch(|state| state.preferences.shows_dock);
pub const LOG_SCALE: Command = Command::new("Log scale", icons::ICON_SHOW_CHART, |state| {
    Ok(state.preferences.charts.with(|charts| charts.is_log ^= true).into())
})
.help("Give each factor of ten the same height")
.key(Modifiers::COMMAND, Key::L)
.switch(|state| state.preferences.charts.is_log);
pub const SHOW_WORST: Command = Command::new("Worst minibatch", icons::ICON_AREA_CHART, |state| {
    Ok(state.preferences.charts.with(|charts| charts.shows_worst ^= true).into())
})
.help("Shade up to the worst single minibatch behind each point of the training loss")
.switch(|state| state.preferences.charts.shows_worst);
pub const FIT_CURVES: Command =
    Command::new("Fit curves", icons::ICON_FIT_SCREEN, |_| Ok(ViewAction::FitCurves.into()))
        .help("Zoom out to the whole curves, as a double click on a chart does");

fn show_tab(state: &State, tab: Tab) -> Result<Action, &'static str> {
    if tab.edits() {
        state.edited()?;
    }
    state.experiment().map(|_| ViewAction::ShowTab(tab).into()).ok_or("No experiment is selected")
}

impl Command {
    pub const fn new(
        name: &'static str,
        icon: MaterialIcon,
        action: fn(&State) -> Result<Action, &'static str>,
    ) -> Self {
        Self { name, help: "", icon, shortcuts: [None; 2], action, is_on: None }
    }

    pub const fn help(self, help: &'static str) -> Self {
        Self { help, ..self }
    }

    pub const fn key(self, modifiers: Modifiers, key: Key) -> Self {
        let (new, [first, _]) = (Some(KeyboardShortcut::new(modifiers, key)), self.shortcuts);
        Self { shortcuts: if first.is_some() { [first, new] } else { [new, None] }, ..self }
    }

    pub const fn switch(self, is_on: fn(&State) -> bool) -> Self {
        Self { is_on: Some(is_on), ..self }
    }
}

/// Every command, in the order of the menus.
pub fn all() -> impl Iterator<Item = &'static Command> {
    let entries = MENUS.iter().flat_map(|(_, entries)| *entries);
    entries.filter_map(|entry| if let Do(command) = entry { Some(*command) } else { None })
}

/// Takes the shortcuts out of this frame's input, before any widget sees them.
pub fn pressed(ctx: &Context, state: &State) -> Vec<Action> {
    let keys = |command: &'static Command| command.shortcuts.iter().flatten().map(move |shortcut| (shortcut, command));
    // A note or a filter is no part of the experiment, and its box has a history of its own.
    let is_in_other_text = ctx.text_edit_focused() && !state.tab().edits();
    let applies = |command: &&Command| !is_in_other_text || ![UNDO.name, REDO.name].contains(&command.name);
    let mut shortcuts: Vec<_> = all().filter(applies).flat_map(keys).collect();
    // A shortcut also matches with Shift held, so those that name Shift go first.
    shortcuts.sort_by_key(|(shortcut, _)| !shortcut.modifiers.shift);
    let is_pressed = |shortcut| ctx.input_mut(|input| input.consume_shortcut(shortcut));
    let actions =
        shortcuts.into_iter().map(|(shortcut, command)| (command.action)(state).ok().filter(|_| is_pressed(shortcut)));
    actions.flatten().collect()
}
