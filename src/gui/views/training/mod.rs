//! The Training tab: how the experiment is trained.

use eframe::egui::Ui;

use super::Scene;
use crate::gui::look::widgets;
use crate::gui::model::Experiment;

#[derive(Default)]
pub struct TrainingView {}

impl TrainingView {
    pub fn show(&mut self, ui: &mut Ui, _: &mut Scene, _: &Experiment) {
        widgets::empty_view(ui, egui_material_icons::icons::ICON_TUNE, "Training", "Nothing to show.", |_| {});
    }
}
