//! The Inspect tab: the selected run's layers over time, its mistakes, its ROC curves, and one sample on its way through the network.

mod history;
mod layers;
mod mistakes;
pub(super) mod parts;
mod sample;
mod tradeoffs;
mod weights;

use eframe::egui::Ui;
use egui_material_icons::icons;

use self::layers::LayersView;
use self::tradeoffs::TradeoffsView;
use super::Scene;
use super::scene::run_colour;
use crate::gui::action::InspectAction;
use crate::gui::command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Asked;
use crate::gui::model::inspection::{Judged, Page};
use crate::gui::model::{Experiment, Run};
use crate::run::Status;

const PAGES: [(Page, &str, &str); 4] = [
    (Page::Layers, "Layers", "Each node's and parameter's values, gradient, dead units and time, over the run"),
    (Page::Mistakes, "Mistakes", "The confusion matrix or the residuals, and the worst samples"),
    (Page::Tradeoffs, "ROC", "A classifier's ROC and precision–recall curves, and what each threshold gives"),
    (Page::Sample, "Sample", "One sample's output beside its target, its activations, and the filters"),
];

#[derive(Default)]
pub struct InspectView {
    layers: LayersView,
    tradeoffs: TradeoffsView,
}

impl InspectView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let (inspection, icon) = (&scene.state.inspection, icons::ICON_TROUBLESHOOT);
        let Some(run) = scene.state.run() else {
            if weights::show(ui, scene, experiment) {
                return;
            }
            let advice = "Train a run, and see here which layer is slow or sick, and which samples it gets wrong.";
            return widgets::empty_view(ui, icon, "No run to inspect", advice, |ui| {
                scene.control(ui, &command::TRAIN, |ui| {
                    widgets::button(ui, Weight::Normal, None, "Start the first run")
                });
            });
        };
        if !run.is_replayable() {
            let advice = "Only its curves can be read. Select one of Tallow's own runs in the list.";
            return widgets::empty_view(ui, icon, "This run cannot be inspected", advice, |_| {});
        }
        widgets::header(ui, |ui| heading(ui, scene, run));
        if inspection.page == Page::Layers {
            return self.layers.show(ui, scene, experiment, run);
        }
        if inspection.is_read && inspection.checkpoints.is_empty() && matches!(inspection.judged, Asked::Failed(_)) {
            let advice = match run.status() {
                Some(Status::Running) => {
                    "It saves one with each checkpoint: about once a minute, and when it is stopped."
                }
                _ => "The run ended before its first checkpoint. Fork it at any step, or select another.",
            };
            return widgets::empty_view(ui, icon, "No model yet", advice, |_| {});
        }
        match parts::awaited(ui, &inspection.judged, "Running the model on each sample", run) {
            Some(judged) if inspection.page == Page::Mistakes => mistakes::show(ui, scene, run, judged),
            Some(_) if inspection.page == Page::Tradeoffs => {
                if let Some(tradeoffs) = parts::awaited(ui, &inspection.tradeoffs, "Ranking the samples", run) {
                    let colour = run_colour(ui, run);
                    self.tradeoffs.show(ui, tradeoffs.as_deref(), colour);
                }
            }
            Some(judged) => sample::show(ui, scene, run, judged),
            None => {}
        }
    }
}

/// From the right.
fn heading(ui: &mut Ui, scene: &mut Scene, run: &Run) {
    let inspection = &scene.state.inspection;
    let step = match inspection.page {
        Page::Layers => {
            replay_controls(ui, scene);
            inspection.last_step()
        }
        _ => {
            inspection.judged.given().inspect(|judged| readers(ui, scene, judged)).map(|judged| judged.study.usage.step)
        }
    };
    widgets::from_left(ui, |ui| {
        for (page, name, help) in PAGES {
            if widgets::chip(ui, inspection.page == page, name).on_hover_text(help).clicked() {
                scene.queue(InspectAction::Show(page));
            }
        }
        ui.add_space(space::WIDE);
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        widgets::dot(ui, run_colour(ui, run));
        widgets::line(ui, widgets::strong(ui, &run.title));
        let is_best = inspection.page != Page::Layers && run.settings.contains_key("training.keep_best");
        if let Some(step) = step.map(format::exact) {
            widgets::line(
                ui,
                widgets::weak(
                    ui,
                    if is_best { format!("best model, from step {step}") } else { format!("at step {step}") },
                ),
            );
        }
    });
}

fn replay_controls(ui: &mut Ui, scene: &mut Scene) {
    match scene.state.inspection.retaking {
        Asked::Waiting(fraction) => {
            if widgets::icon_button(ui, icons::ICON_CLOSE, "Stop replaying").on_hover_text("Stop replaying").clicked() {
                scene.queue(InspectAction::StopRetaking);
            }
            widgets::progress_bar(ui, fraction.unwrap_or(0.0), colours(ui).accent);
            ui.label(widgets::weak(ui, "Replaying "));
        }
        _ => scene.button(ui, Weight::Normal, &command::inspect::RETAKE),
    }
}

fn readers(ui: &mut Ui, scene: &mut Scene, Judged { study, .. }: &Judged) {
    let button = widgets::dropdown(ui, Some(icons::ICON_DATABASE), &study.reader);
    let menu = widgets::menu(ui, "Reader", button, |ui| {
        for reader in &study.readers {
            if widgets::menu_choice(ui, *reader == study.reader, reader).clicked() {
                scene.queue(InspectAction::UseReader(reader.clone()));
            }
        }
    });
    menu.on_hover_text("The data to run the model on");
}
