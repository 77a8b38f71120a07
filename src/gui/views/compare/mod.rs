//! The Compare tab: runs side by side.

use eframe::egui::Ui;

use super::Scene;
use crate::gui::look::widgets;
use crate::gui::model::Experiment;

#[derive(Default)]
pub struct CompareView {}

impl CompareView {
    pub fn show(&mut self, ui: &mut Ui, _: &mut Scene, _: &Experiment) {
        widgets::empty_view(ui, egui_material_icons::icons::ICON_COMPARE_ARROWS, "Compare", "Nothing to show.", |_| {});
    }
}
