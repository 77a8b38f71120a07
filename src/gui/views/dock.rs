//! The curves in small, below the tabs in which an experiment is changed, so that a run stays in sight.

use eframe::egui::{Frame, Panel, Ui, UiBuilder};

use super::curves::CurvesView;
use super::{Scene, run_summary};
use crate::gui::command;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets;
use crate::gui::model::Experiment;

const LEAST_HEIGHT: f32 = 150.0;
/// What the dock leaves to the tab above it.
const LEAST_REST: f32 = 270.0;

pub fn fits(ui: &Ui) -> bool {
    ui.available_height() >= LEAST_HEIGHT + LEAST_REST
}

pub fn show(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, curves: &mut CurvesView) {
    let height = ui.available_height();
    let panel = Panel::bottom("dock").resizable(true).default_size(0.33 * height);
    panel.size_range(LEAST_HEIGHT..=height - LEAST_REST).frame(Frame::new()).show(ui, |ui| {
        ui.take_available_space();
        let top = ui.max_rect().with_max_y(ui.max_rect().top() + size::HEADER);
        ui.painter().rect_filled(top, 0, colours(ui).chrome);
        widgets::header(ui, |ui| {
            scene.control(ui, &command::SHOW_DOCK, |ui| {
                widgets::icon_button(ui, egui_material_icons::icons::ICON_CLOSE, "Hide live curves")
            });
            ui.spacing_mut().item_spacing.x = space::NORMAL;
            if let Some(run) = scene.state.run() {
                let rest = ui.available_rect_before_wrap();
                let inset = UiBuilder::new().max_rect(rest.with_min_x(rest.left() + space::TIGHT));
                ui.scope_builder(inset, |ui| run_summary::heading(ui, scene, run));
            }
        });
        if let Some(error) = scene.state.run().and_then(|run| run.record.as_ref().ok()?.error.as_ref()) {
            widgets::banner(ui, colours(ui).error, |ui| {
                widgets::prose_line(ui, error, colours(ui).error).on_hover_text(error);
            });
        }
        curves.show_small(ui, scene, experiment);
    });
}
