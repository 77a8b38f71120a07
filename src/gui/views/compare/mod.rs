//! The Compare tab: the table of runs with their curves, differences and verdict; and the experiment's sweeps.

mod details;
mod dialogs;
mod grid;
mod panes;
mod plots;
mod setup;
mod sweep;

use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::{CentralPanel, Frame, Id, Panel, PopupCloseBehavior, Ui, vec2};
use egui_material_icons::icons;

pub use self::dialogs::CompareDialogs;
use super::Scene;
use crate::gui::command::compare as commands;
use crate::gui::look::form::TextBox;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Experiment;
use crate::gui::model::comparison::{Choices, Page};

const SIDE_WIDTH: f32 = 310.0;
const FILTER_WIDTH: f32 = 230.0;
/// With less room, the header shows icons in place of buttons.
const ROOMY_WIDTH: f32 = 920.0;

#[derive(Default)]
pub struct CompareView {
    panes: panes::Panes,
    /// The row under the pointer, which the charts bring forward.
    pointed_at: Option<usize>,
}

impl CompareView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let state = scene.state;
        let mut choices = state.comparison.choices.clone();
        widgets::header(ui, |ui| header(ui, scene, &mut choices));
        match state.comparison.choices.page {
            Page::Runs if !state.comparison.sheet.has_runs() => {
                let advice = "Runs appear here as they train, also those from a terminal, TensorBoard or CNTK. \
                              With several seeds each, Tallow can tell whether one setting beats another.";
                widgets::empty_view(ui, icons::ICON_COMPARE_ARROWS, "Nothing to compare yet", advice, |_| {});
            }
            Page::Runs => self.runs(ui, scene, &mut choices),
            Page::Sweep => sweep::show(self, ui, scene, experiment, &mut choices),
        }
        if choices != state.comparison.choices {
            scene.queue(choices);
        }
    }

    fn runs(&mut self, ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) {
        if scene.state.comparison.sheet.table.rows.is_empty() {
            let advice =
                "Words are looked for in names, tags and notes. Settings and scores can be compared, as in lr<0.01.";
            return widgets::empty_view(ui, icons::ICON_FILTER_ALT_OFF, "No run passes the filter", advice, |ui| {
                if widgets::button(ui, Weight::Normal, None, "Clear the filter").clicked() {
                    choices.layout.filter.clear();
                }
            });
        }
        self.table(ui, scene, choices);
        side(ui, |ui| details::show(ui, scene, choices));
        CentralPanel::no_frame().show(ui, |ui| self.panes.show(ui, scene, choices, self.pointed_at));
    }

    /// As tall as its rows, up to a share of the room that the user can change.
    fn table(&mut self, ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) {
        let (rows, room) = (scene.state.comparison.sheet.table.rows.len(), ui.available_height());
        let (whole, usual) = (grid::height(rows), (0.42 * room).floor());
        let panel = match whole <= usual {
            true => Panel::top("short table").exact_size(whole).resizable(false),
            false => Panel::top("table")
                .resizable(true)
                .default_size(usual)
                .size_range(grid::height(1)..=room.max(grid::height(1))),
        };
        self.pointed_at = panel.frame(Frame::new()).show(ui, |ui| grid::show(ui, scene, choices)).inner;
    }
}

/// The panel at the right, which scrolls.
fn side(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    let width = SIDE_WIDTH.min(0.45 * ui.available_width());
    Panel::right("side").exact_size(width).resizable(false).frame(Frame::new().fill(colours(ui).chrome)).show(
        ui,
        |ui| {
            eframe::egui::ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
                Frame::new().inner_margin(widgets::margin(space::WIDE, space::NORMAL)).show(ui, contents);
            });
        },
    );
}

/// From the right.
fn header(ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) {
    let (state, is_roomy) = (scene.state, ui.available_width() >= ROOMY_WIDTH);
    let has_table = choices.page == Page::Runs && state.comparison.sheet.has_runs();
    if choices.page == Page::Runs {
        scene.icon_button(ui, &commands::RUN_SEVERAL);
        for command in
            [&commands::RUN_SEEDS, &commands::GUARD, &commands::EXPORT].into_iter().take(if has_table { 3 } else { 1 })
        {
            if is_roomy || !has_table {
                scene.button(ui, Weight::Normal, command)
            } else {
                scene.icon_button(ui, command)
            }
        }
    }
    widgets::from_left(ui, |ui| {
        for (page, name, help) in
            [(Page::Runs, "Runs", "All runs side by side"), (Page::Sweep, "Sweep", "Search over settings")]
        {
            if widgets::chip(ui, choices.page == page, name).on_hover_text(help).clicked() {
                choices.page = page;
            }
        }
        if !has_table {
            return;
        }
        ui.add_space(space::NORMAL);
        let hint = "Filter, such as lr<0.01 adam";
        let filter = TextBox { id: Id::unique("filter of runs"), name: "Filter", hint, is_wrong: false };
        ui.allocate_ui(vec2(FILTER_WIDTH.min(0.4 * ui.available_width()), size::CONTROL), |ui| {
            filter.show(ui, &mut choices.layout.filter)
        });
        let grouping = widgets::chip(ui, choices.layout.is_grouped, "Group seeds");
        choices.layout.is_grouped ^=
            grouping.on_hover_text("One row and one mean curve for runs that differ only in seed or fold").clicked();
        if state.experiments.len() > 1 {
            choices.shows_all ^= widgets::chip(ui, choices.shows_all, "All folders")
                .on_hover_text("The runs of every open folder")
                .clicked();
        }
        widgets::steady(ui, "Columns", |ui| columns_menu(ui, &state.comparison.sheet.columns, choices));
    });
}

fn columns_menu(ui: &mut Ui, columns: &[String], choices: &mut Choices) {
    let menu = MenuButton::from_button(widgets::dropdown(ui, None, "Columns"));
    let menu = menu.config(MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside));
    let (button, _) = menu.ui(ui, |ui| {
        for name in columns.iter().skip(1) {
            let is_shown = !choices.hidden_columns.contains(name);
            if widgets::menu_choice(ui, is_shown, name).clicked() {
                choices.hidden_columns.retain(|hidden| hidden != name);
                choices.hidden_columns.extend(is_shown.then(|| name.clone()));
            }
        }
    });
    button.accessible_name("Columns").on_hover_text("Which columns the table has, also when it is exported");
}
