//! What every view is handed: the model, a queue for actions, and the controls that need both.

use std::path::{Path, PathBuf};

use eframe::egui::{
    Align, Button, Color32, Frame, Id, Label, Layout, Response, Role, Sense, Shape, Ui, UiBuilder, WidgetInfo,
};
use egui_material_icons::{MaterialIcon, icons};

use crate::diag::{Diagnostic, Place};
use crate::gui::action::{Action, EditorAction, FileAction};
use crate::gui::command::Command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::{Run, State};
use crate::run::{EXPERIMENT_FILE, Status};

pub struct Scene<'a> {
    pub state: &'a State,
    /// The run under the pointer in the list, which charts bring forward.
    pub pointed_at: Option<PathBuf>,
    actions: Vec<Action>,
}

impl<'a> Scene<'a> {
    pub fn new(state: &'a State) -> Self {
        Self { state, pointed_at: None, actions: Vec::new() }
    }

    pub fn queue(&mut self, action: impl Into<Action>) {
        self.actions.push(action.into());
    }

    /// Replaces the selected experiment's text, as one step of undo. Edits in quick succession that name the same
    /// `control`, as in typing or dragging, share their step.
    pub fn edit(&mut self, text: String, control: Option<Id>) {
        if let Some(folder) = self.state.selected.clone() {
            self.queue(FileAction::Edit { folder, text, control });
        }
    }

    pub fn into_actions(self) -> Vec<Action> {
        self.actions
    }

    pub fn can(&self, command: &Command) -> bool {
        (command.action)(self.state).is_ok()
    }

    pub fn button(&mut self, ui: &mut Ui, weight: Weight, command: &Command) {
        let weight = if self.can(command) { weight } else { Weight::Normal };
        self.control(ui, command, |ui| widgets::button(ui, weight, Some(command.icon), command.name));
    }

    pub fn icon_button(&mut self, ui: &mut Ui, command: &Command) {
        let is_on = command.is_on.is_some_and(|is_on| is_on(self.state));
        self.control(ui, command, |ui| widgets::icon_switch(ui, is_on, command.icon, command.name));
    }

    pub fn menu_item(&mut self, ui: &mut Ui, command: &Command) {
        let picture = command.is_on.map_or(Some(command.icon), |is_on| is_on(self.state).then_some(icons::ICON_CHECK));
        let keys = command.shortcuts[0].map(|shortcut| ui.format_shortcut(&shortcut)).unwrap_or_default();
        self.control(ui, command, |ui| {
            let button = Button::new((widgets::menu_icon(ui, picture), command.name)).shortcut_text(keys);
            ui.add(button).accessible_name(command.name)
        });
    }

    /// Makes `widget` stand for `command`: enabled when it can be done, and with a tooltip that says how or why not.
    pub fn control(&mut self, ui: &mut Ui, command: &Command, widget: impl FnOnce(&mut Ui) -> Response) {
        let action = (command.action)(self.state);
        let response = widgets::steady(ui, command.name, |ui| ui.add_enabled(action.is_ok(), widget));
        let help = action.as_ref().map_or_else(|&reason| reason, |_| command.help);
        let tooltip = |ui: &mut Ui| {
            ui.horizontal(|ui| {
                ui.label(widgets::strong(ui, command.name));
                command.shortcuts[0]
                    .iter()
                    .for_each(|shortcut| drop(ui.label(widgets::weak(ui, ui.format_shortcut(shortcut)))));
            });
            ui.label(help);
        };
        if response.on_hover_ui(tooltip).on_disabled_hover_ui(tooltip).clicked() {
            self.actions.extend(action);
        }
    }

    /// A mistake in the experiment at `folder`. A click goes to its place in the text.
    pub fn diagnostic(&mut self, ui: &mut Ui, diagnostic: &Diagnostic, folder: &Path) {
        let colours = colours(ui);
        let in_text = diagnostic.place.as_ref().filter(|place| place.path() == folder.join(EXPERIMENT_FILE));
        let background = ui.painter().add(Shape::Noop);
        let row = ui.scope_builder(UiBuilder::new().sense(Sense::click()), |ui| {
            Frame::new().inner_margin(widgets::margin(space::NORMAL, space::TIGHT)).show(ui, |ui| {
                ui.set_width(ui.available_width());
                explain(ui, icons::ICON_ERROR, colours.error, diagnostic, folder);
            });
        });
        row.response
            .widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Problem: {}", diagnostic.message)));
        if let Some(place) = in_text {
            if row.response.hovered() {
                ui.painter().set(background, Shape::rect_filled(row.response.rect, size::CORNER, colours.selected));
            }
            if row.response.clicked() {
                self.queue(EditorAction::Reveal(place.clone()));
            }
        }
    }

    /// The word, the icon and the colour for a run's status.
    pub fn status(&self, ui: &Ui, run: &Run) -> (&'static str, MaterialIcon, Color32) {
        let colours = colours(ui);
        let Some(status) = run.status() else { return ("unreadable", icons::ICON_QUESTION_MARK, colours.error) };
        if run.format.is_some() {
            return (run.status_name(), icons::ICON_INPUT, colours.text_weak);
        }
        let (picture, colour) = match status {
            Status::Running if self.state.job_of(run).is_some_and(|job| job.is_paused()) => {
                return ("paused", icons::ICON_PAUSE, colours.warning);
            }
            Status::Running => (icons::ICON_PLAY_ARROW, colours.accent_text),
            Status::Finished => (icons::ICON_CHECK, colours.success),
            Status::Stopped => (icons::ICON_STOP, colours.text_weak),
            Status::Failed => (icons::ICON_ERROR, colours.error),
            Status::Interrupted => (icons::ICON_BOLT, colours.warning),
        };
        (status.name(), picture, colour)
    }
}

pub fn run_colour(ui: &Ui, run: &Run) -> Color32 {
    colours(ui).runs[run.colour.unwrap_or_default()]
}

/// Why, where and what to try. Paths are given from `folder` where they lie in it.
pub fn explain(ui: &mut Ui, picture: MaterialIcon, tint: Color32, diagnostic: &Diagnostic, folder: &Path) {
    let colours = colours(ui);
    let place = diagnostic.place.as_ref().map(|place| place_name(place, folder));
    let detail: Vec<&str> =
        [place.as_deref(), diagnostic.hint.as_deref()].into_iter().flatten().filter(|part| !part.is_empty()).collect();
    ui.with_layout(Layout::left_to_right(Align::Min), |ui| {
        widgets::symbol(ui, picture, tint);
        ui.vertical(|ui| {
            ui.spacing_mut().item_spacing.y = 2.0;
            ui.add(Label::new(widgets::prose(&diagnostic.message, colours.text_strong)).wrap());
            if !detail.is_empty() {
                ui.add(Label::new(widgets::prose(&detail.join(" · "), colours.text_weak)).wrap());
            }
        });
    });
}

fn place_name(place: &Place, folder: &Path) -> String {
    let path = place.path().strip_prefix(folder).unwrap_or(place.path());
    let file = (path != Path::new(EXPERIMENT_FILE)).then(|| format::path(path));
    file.into_iter().chain(place.line().map(|line| format!("line {line}"))).collect::<Vec<_>>().join(", ")
}
