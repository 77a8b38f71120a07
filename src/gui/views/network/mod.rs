//! The Network tab: the experiment's text and the graph of its network, side by side and with one selection.

mod arguments;
pub mod figures;
mod graph;
mod paint;
mod viewport;

use eframe::egui::{CentralPanel, Frame, Panel, Ui};

use self::figures::Figures;
use self::graph::GraphView;
use super::Scene;
use super::editor::Editor;
use crate::gui::command::{self, network};
use crate::gui::look::tokens::space;
use crate::gui::look::{format, widgets};
use crate::gui::model::Asked;
use crate::gui::model::preferences::Lens;
use crate::gui::model::{Experiment, Run, State};
use crate::run::EXPERIMENT_FILE;

/// With less room than both need, the text has it all.
const NARROWEST_TEXT: f32 = 440.0;
const NARROWEST_GRAPH: f32 = 280.0;

#[derive(Default)]
pub struct NetworkView {
    pub editor: Editor,
    pub graph: GraphView,
}

impl NetworkView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let Some(document) = &experiment.document else { return };
        let (preferences, width) = (&scene.state.preferences, ui.available_width());
        let figures = Figures::new(ui, scene.state, experiment);
        let outline = self.editor.outline_of(document.text());
        let both_fit = width >= NARROWEST_TEXT + NARROWEST_GRAPH;
        if preferences.shows_editor && preferences.shows_graph && both_fit {
            let panel =
                Panel::right("graph").default_size(0.37 * width).size_range(NARROWEST_GRAPH..=width - NARROWEST_TEXT);
            panel.frame(Frame::new()).show(ui, |ui| {
                widgets::header(ui, |ui| {
                    scene.icon_button(ui, &network::SHOW_GRAPH);
                    graph_tools(ui, scene);
                    widgets::from_left(ui, |ui| totals(ui, experiment));
                });
                self.graph.show(ui, scene, experiment, &outline, &figures);
            });
        } else {
            // The panel's share of automatic ids.
            ui.skip_ahead_auto_ids(1);
        }
        CentralPanel::no_frame().show(ui, |ui| {
            widgets::header(ui, |ui| header(ui, scene, experiment, both_fit));
            match preferences.shows_editor {
                true => self.editor.show(ui, scene, experiment, document, &figures),
                false => self.graph.show(ui, scene, experiment, &outline, &figures),
            }
        });
        self.graph.shows_arguments &= !std::mem::take(&mut self.editor.has_focus);
    }
}

/// From the right.
fn header(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, both_fit: bool) {
    let preferences = &scene.state.preferences;
    let is_alone = !(preferences.shows_editor && preferences.shows_graph && both_fit);
    if is_alone && both_fit {
        scene.icon_button(ui, &network::SHOW_GRAPH);
    }
    scene.icon_button(ui, &command::SHOW_EDITOR);
    if !preferences.shows_editor {
        graph_tools(ui, scene);
    }
    ui.add_space(space::TIGHT);
    for (lens, command) in [(Lens::Health, &network::SHOW_HEALTH), (Lens::Shapes, &network::SHOW_SHAPES)] {
        let is_on = scene.state.lens() == lens;
        scene.control(ui, command, |ui| widgets::chip(ui, is_on, command.name));
    }
    widgets::from_left(ui, |ui| {
        ui.add_space(space::TIGHT);
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        widgets::line(ui, widgets::strong(ui, experiment.name())).on_hover_text(format::path(&experiment.folder));
        match scene.state.run().filter(|_| scene.state.lens() == Lens::Health) {
            Some(run) => {
                widgets::dot(ui, super::scene::run_colour(ui, run));
                widgets::line(ui, widgets::weak(ui, format!("{} · {}", run.title, measured(scene.state, run))));
            }
            None if is_alone => totals(ui, experiment),
            None => drop(widgets::line(ui, widgets::weak(ui, EXPERIMENT_FILE))),
        }
    });
}

/// When the health that is shown was measured, or why none is.
fn measured(state: &State, run: &Run) -> String {
    match (state.inspection.last_step(), &state.inspection.retaking) {
        (Some(step), _) => format!("at step {}", format::exact(step)),
        (None, Asked::Waiting(_)) => "measuring…".into(),
        (None, _) if run.live_progress().is_some() => "not measured yet".into(),
        (None, _) => "not measured; Inspect says why".into(),
    }
}

/// From the right.
fn graph_tools(ui: &mut Ui, scene: &mut Scene) {
    for command in [&network::FIT_GRAPH, &network::REMOVE_NODE, &network::INSERT_LAYER] {
        scene.icon_button(ui, command);
    }
}

fn totals(ui: &mut Ui, experiment: &Experiment) {
    let total =
        |part: fn(&crate::network::Summary) -> u64| experiment.nodes.iter().map(part).fold(0, u64::saturating_add);
    let (parameters, flops) = (total(|node| node.parameters), total(|node| node.flops));
    if parameters > 0 {
        let text = format!("{} parameters · {} FLOP", format::count(parameters as f64), format::count(flops as f64));
        ui.add_space(space::TIGHT);
        widgets::line(ui, widgets::weak(ui, text)).on_hover_text(figures::cost(parameters, flops));
    }
}
