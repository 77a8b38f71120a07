//! The dialog that exports a model as ONNX.

use std::path::PathBuf;

use eframe::egui::{Id, Key, Ui};

use super::Scene;
use super::dialogs::{answers, command_line, errors, modal};
use crate::gui::action::ModelAction;
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::models::Order;

const DEFAULT_FILE: &str = "model.onnx";

/// What the user has typed.
#[derive(Default)]
pub struct ExportDialog {
    target: PathBuf,
    file: String,
    nodes: String,
}

impl ExportDialog {
    pub fn show(&mut self, ui: &Ui, scene: &mut Scene) {
        let export = &scene.state.export;
        if self.target != export.target {
            *self = Self { target: export.target.clone(), file: DEFAULT_FILE.into(), nodes: String::new() };
        }
        modal(ui, scene, "Export as ONNX", |ui, scene| {
            let what = match scene.state.run().filter(|run| run.folder == export.target) {
                Some(run) => {
                    format!("The model of the run `{}`, written into its folder unless you give a path.", run.title)
                }
                None => "There is no run yet, so this is the network with its starting weights.".into(),
            };
            form::note(ui, &what, colours(ui).text_weak);
            ui.add_space(space::TIGHT);
            let is_entered = ui.add_enabled_ui(!export.is_busy, |ui| self.fields(ui)).inner;
            ui.add_space(space::TIGHT);
            export.failure.iter().for_each(|error| errors(ui, error, &self.order().file));
            command_line(ui, scene, self.order().command());
            answers(ui, scene, |ui, scene| {
                let name = if export.is_busy { "Exporting…" } else { "Export" };
                let button = |ui: &mut Ui| widgets::button(ui, Weight::Primary, None, name);
                if ui.add_enabled(!export.is_busy, button).clicked() || is_entered {
                    scene.queue(ModelAction::Export(self.order()));
                }
            });
        });
    }

    /// Returns whether Enter was pressed in one.
    fn fields(&mut self, ui: &mut Ui) -> bool {
        let fields = [
            ("File", "ONNX file", DEFAULT_FILE, &mut self.file),
            ("Nodes", "Nodes to export", "the model's outputs", &mut self.nodes),
        ];
        let mut is_left = false;
        for (label, name, hint, text) in fields {
            let id = Id::unique(name);
            form::row(ui, id, label, colours(ui).text, |ui| {
                let response = TextBox { id, name, hint, is_wrong: false }.show(ui, text);
                is_left |= response.lost_focus();
                if ui.memory(|memory| memory.focused().is_none()) {
                    response.request_focus();
                }
            });
        }
        is_left && ui.input(|input| input.key_pressed(Key::Enter))
    }

    fn order(&self) -> Order {
        let file = format::typed_path(if self.file.trim().is_empty() { DEFAULT_FILE } else { &self.file });
        let nodes = self.nodes.split([',', ' ']).filter(|node| !node.is_empty()).map(str::to_owned).collect();
        Order { target: self.target.clone(), file: self.target.join(file), nodes }
    }
}
