//! The Inspect tab: what goes on inside a run.

use eframe::egui::Ui;

use super::Scene;
use crate::gui::look::widgets;
use crate::gui::model::Experiment;

#[derive(Default)]
pub struct InspectView {}

impl InspectView {
    pub fn show(&mut self, ui: &mut Ui, _: &mut Scene, _: &Experiment) {
        widgets::empty_view(ui, egui_material_icons::icons::ICON_TROUBLESHOOT, "Inspect", "Nothing to show.", |_| {});
    }
}
