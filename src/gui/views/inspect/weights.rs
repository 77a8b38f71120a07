//! The weights that an experiment starts from, which is what there is to inspect until it has a run.

use eframe::egui::{Frame, ScrollArea, Ui, vec2};
use egui_material_icons::icons;

use super::history::paint_histogram;
use super::parts::{Columns, paint_figure, paint_name, paint_size};
use crate::gui::action::{ModelAction, ViewAction};
use crate::gui::command::models::EXPORT;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Asked;
use crate::gui::model::Experiment;
use crate::gui::model::models::Weights;
use crate::gui::views::Scene;
use crate::gui::views::dialogs::errors;
use crate::inspect::is_under;

const COLUMNS: Columns = Columns(&[140.0, 128.0, 72.0, 72.0, 72.0, 72.0]);
const HEADINGS: [(&str, &str); 6] = [
    ("Shape", "Row-major, as in NumPy"),
    ("Values", "The histogram of the elements, from the least to the largest"),
    ("Least", "The smallest element"),
    ("Largest", "The largest element"),
    ("Mean", "The mean of the elements"),
    ("Deviation", "Their standard deviation"),
];
/// Beyond this, a name would stand too far from its figures.
const WIDEST_TABLE: f32 = 880.0;

/// Returns whether the experiment has any to show.
pub fn show(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) -> bool {
    let Some(document) = &experiment.document else { return false };
    let starting = &experiment.starting_weights;
    if starting.text != document.base() {
        scene.queue(ModelAction::Weigh(experiment.folder.clone(), document.base().into()));
    }
    match &starting.found {
        Asked::Given(all) if all.is_empty() => return false,
        Asked::Given(all) => table(ui, scene, experiment, all),
        Asked::Failed(error) => {
            drop(Frame::new().inner_margin(space::WIDE).show(ui, |ui| errors(ui, error, &experiment.file())))
        }
        _ => widgets::empty_view(ui, icons::ICON_HOURGLASS, "Reading the weights", "", |_| {}),
    }
    true
}

fn table(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, all: &[Weights]) {
    widgets::header(ui, |ui| {
        scene.button(ui, Weight::Normal, &EXPORT);
        widgets::from_left(ui, |ui| {
            ui.add_space(space::TIGHT);
            ui.spacing_mut().item_spacing.x = space::NORMAL;
            widgets::line(ui, widgets::strong(ui, "Starting weights"));
            widgets::line(ui, widgets::weak(ui, format!("of {}", experiment.name())));
        });
    });
    Frame::new().inner_margin(widgets::margin(space::TIGHT, 0.0)).show(ui, |ui| {
        ui.set_max_width(ui.available_width().min(WIDEST_TABLE));
        COLUMNS.headings(ui, "Parameter", &HEADINGS);
        ui.spacing_mut().item_spacing.y = 0.0;
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, size::CONTROL, all.len(), |ui, range| {
            for weights in &all[range] {
                let is_selected = experiment.selected_node.as_deref().is_some_and(|key| is_under(&weights.name, key));
                if row(ui, weights, is_selected) {
                    scene.queue(ViewAction::SelectNode(weights.name.split('.').next().map(str::to_owned)));
                }
            }
        });
    });
}

/// Returns whether it was clicked.
fn row(ui: &mut Ui, Weights { name, shape, spread }: &Weights, is_selected: bool) -> bool {
    let figures = [spread.min, spread.max, spread.mean, spread.deviation];
    let response = COLUMNS.row(ui, &format!("Weights {name}"), is_selected, |ui, column, cell| match column {
        None => paint_name(ui, cell, name, colours(ui).text),
        Some(0) => paint_figure(ui, cell, &format!("{shape:?}"), colours(ui).text_weak),
        Some(1) => {
            let room = cell.with_min_x(cell.left() + space::WIDE).shrink2(vec2(0.0, space::TIGHT));
            paint_histogram(ui, room, spread, colours(ui).accent);
        }
        Some(column) => paint_size(ui, cell, Some(figures[column - 2].into())),
    });
    response.clicked()
}
