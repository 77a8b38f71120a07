//! The commands of the Network tab.

use eframe::egui::{Key, Modifiers};
use egui_material_icons::icons;

use super::Command;
use crate::gui::action::{Action, EditorAction, NetworkAction, ViewAction};
use crate::gui::language::Spot;
use crate::gui::language::rewrite::Change;
use crate::gui::model::preferences::{Lens, Tab};
use crate::gui::model::{Dialog, State};

pub const COMPLETE: Command =
    Command::new("Complete", icons::ICON_LIST, |state| in_text(state, EditorAction::Complete))
        .help("List what can be typed at the cursor")
        .key(Modifiers::CTRL, Key::Space);
pub const COMMENT: Command =
    Command::new("Toggle comment", icons::ICON_TAG, |state| in_text(state, EditorAction::ToggleComment))
        .help("Turn the selected lines into comments, or back")
        .key(Modifiers::COMMAND, Key::Slash);
pub const GO_TO_NODE: Command = Command::new("Go to node…", icons::ICON_MY_LOCATION, |state| {
    state.edited().map(|_| ViewAction::Ask(Some(Dialog::Nodes)).into())
})
.help("Find a node by its name or by what it calls")
.key(Modifiers::COMMAND, Key::F);
pub const INSERT_LAYER: Command = Command::new("Insert layer…", icons::ICON_ADD, |state| {
    picked(state).map(|spot| ViewAction::Ask(Some(Dialog::Layers(spot))).into())
})
.help("Put a layer between the selected node and those that use it")
.key(Modifiers::COMMAND, Key::I);
pub const REMOVE_NODE: Command = Command::new("Remove node", icons::ICON_DELETE, |state| {
    picked(state).map(|spot| NetworkAction::Change(spot, Change::Remove).into())
})
.help("Take the selected node out and join its neighbours, as Delete does in the graph");

pub const SHOW_GRAPH: Command = Command::new("Graph", icons::ICON_SCHEMA, |_| Ok(NetworkAction::ToggleGraph.into()))
    .help("Show or hide the network's graph")
    .key(Modifiers::COMMAND, Key::G)
    .switch(|state| state.preferences.shows_graph);
pub const FIT_GRAPH: Command =
    Command::new("Fit graph", icons::ICON_FIT_SCREEN, |state| in_view(state).map(|()| NetworkAction::FitGraph.into()))
        .help("Show the whole graph. Drag or scroll to move it, and scroll with Ctrl to zoom");
pub const SHOW_SHAPES: Command = Command::new("Shapes", icons::ICON_STRAIGHTEN, |state| {
    state.edited().map(|_| NetworkAction::Show(Lens::Shapes).into())
})
.help("Beside each node: its shape, its parameters and its operations for one sample")
.switch(|state| state.lens() == Lens::Shapes);
pub const SHOW_HEALTH: Command = Command::new("Health", icons::ICON_MONITOR_HEART, |state| {
    state.edited()?;
    state.run().map(|_| NetworkAction::Show(Lens::Health).into()).ok_or("Train first: health is measured in a run")
})
.help("Beside each node: its time, gradient size and dead units in the selected run")
.switch(|state| state.lens() == Lens::Health);

fn in_view(state: &State) -> Result<(), &'static str> {
    state.edited()?;
    if state.tab() == Tab::Network { Ok(()) } else { Err("This is for the Network tab") }
}

fn in_text(state: &State, action: EditorAction) -> Result<Action, &'static str> {
    in_view(state).map(|()| action.into())
}

fn picked(state: &State) -> Result<Spot, &'static str> {
    in_view(state)?;
    state.edited()?.0.selected_spot().ok_or("First select a node, in the graph or the text")
}
