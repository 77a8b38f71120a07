//! The Data tab: the readers and what they read.

use eframe::egui::Ui;

use super::Scene;
use crate::gui::look::widgets;
use crate::gui::model::Experiment;

#[derive(Default)]
pub struct DataView {}

impl DataView {
    pub fn show(&mut self, ui: &mut Ui, _: &mut Scene, _: &Experiment) {
        widgets::empty_view(ui, egui_material_icons::icons::ICON_DATABASE, "Data", "Nothing to show.", |_| {});
    }
}
