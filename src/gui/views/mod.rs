//! What is drawn. A view reads the model, changes only its own scratch state, and queues actions.

mod bars;
mod compare;
mod curves;
mod data;
mod dialogs;
mod dock;
mod editor;
mod export;
mod fork;
mod form;
mod generated;
mod import;
mod inspect;
mod list;
mod network;
mod palette;
mod queue;
mod run_dialogs;
mod run_summary;
mod sample;
mod scene;
mod training;
mod welcome;
mod workers;

use eframe::egui::{CentralPanel, Frame, Panel, Ui};
use egui_material_icons::icons;

use self::compare::CompareView;
use self::curves::{CurvesView, ExplanationView};
use self::data::DataView;
use self::dialogs::Dialogs;
use self::generated::GeneratedView;
use self::inspect::InspectView;
use self::list::List;
use self::network::NetworkView;
pub use self::scene::Scene;
use self::training::TrainingView;
use super::action::EditorAction;
use super::look::tokens::{colours, size, space};
use super::look::widgets;
use super::model::Experiment;
use super::model::preferences::Tab;
use super::work;
use crate::diag::Error;

#[derive(Default)]
pub struct Views {
    list: List,
    network: NetworkView,
    data: DataView,
    training: TrainingView,
    curves: CurvesView,
    explanation: ExplanationView,
    generated: GeneratedView,
    inspect: InspectView,
    compare: CompareView,
    dialogs: Dialogs,
    /// Whether the window was tall enough for the dock, when last drawn.
    dock_fits: bool,
    /// The tab whose drawing met a bug. It stays away until the user tries again.
    broken: Option<(Tab, Error)>,
}

impl Views {
    pub fn edit(&mut self, action: EditorAction) {
        self.network.editor.pending = Some(action);
    }

    pub fn fit_graph(&mut self) {
        self.network.graph.fits = true;
    }

    pub fn show_arguments(&mut self) {
        self.network.graph.shows_arguments = true;
    }

    pub fn dock_fits(&self) -> bool {
        self.dock_fits
    }

    pub fn fit_curves(&mut self) {
        self.curves.fits = true;
    }

    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene) {
        let (state, colours) = (scene.state, colours(ui));
        let bar = Frame::new().fill(colours.chrome).inner_margin(widgets::margin(space::NORMAL, 0.0));
        Panel::top("menus")
            .exact_size(size::MENU_BAR)
            .resizable(false)
            .frame(bar)
            .show(ui, |ui| bars::menus(ui, scene));
        Panel::bottom("status")
            .exact_size(size::STATUS_BAR)
            .resizable(false)
            .frame(bar)
            .show(ui, |ui| bars::status(ui, scene));
        self.dock_fits = dock::fits(ui);
        if state.preferences.shows_list && !state.experiments.is_empty() {
            let panel =
                Panel::left("list").default_size(size::LIST).size_range(170.0..=0.3 * ui.available_width().max(600.0));
            panel.frame(Frame::new().fill(colours.chrome)).show(ui, |ui| self.list.show(ui, scene));
        }
        CentralPanel::no_frame().show(ui, |ui| match state.experiment() {
            Some(experiment) => self.workbench(ui, scene, experiment),
            None => welcome::show(ui, scene),
        });
        self.dialogs.show(ui, scene);
    }

    fn workbench(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let (state, tab) = (scene.state, scene.state.tab());
        let has_runs = !experiment.runs.is_empty() || state.job.is_some();
        if tab.has_dock() && state.preferences.shows_dock && self.dock_fits && has_runs {
            dock::show(ui, scene, experiment, &mut self.curves);
        } else {
            // The dock's share of automatic ids, so that the tab keeps its own when the dock appears.
            ui.skip_ahead_auto_ids(1);
        }
        CentralPanel::no_frame().show(ui, |ui| {
            match experiment.document.as_ref().and_then(|document| document.conflict()) {
                Some(_) => dialogs::conflict_banner(ui, scene, &experiment.folder),
                None => ui.skip_ahead_auto_ids(1),
            }
            ui.push_id(tab, |ui| self.guarded_tab(ui, scene, experiment, tab));
        });
    }

    /// Keeps a bug in one tab from taking the window, and the work in it, along.
    fn guarded_tab(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, tab: Tab) {
        let Some((_, error)) = self.broken.take_if(|(broken, _)| *broken == tab) else {
            self.broken = work::surviving(|| self.tab(ui, scene, experiment, tab)).err().map(|error| (tab, error));
            return self.broken.iter().for_each(|_| ui.request_repaint());
        };
        let cause: Vec<&str> = error.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
        let advice = format!("{}. Your edits and runs are safe. Please report this bug.", cause.join(". "));
        let mut is_retried = false;
        widgets::empty_view(ui, icons::ICON_BUG_REPORT, "This tab cannot be drawn", &advice, |ui| {
            is_retried = ui.button("Try again").clicked();
        });
        self.broken = (!is_retried).then_some((tab, error));
    }

    fn tab(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, tab: Tab) {
        match tab {
            Tab::Network => self.network.show(ui, scene, experiment),
            Tab::Data => self.data.show(ui, scene, experiment),
            Tab::Training => self.training.show(ui, scene, experiment),
            Tab::Curves => {
                self.explanation.show(ui, scene);
                self.generated.show(ui, scene);
                if let Some(run) = scene.state.run() {
                    run_summary::show(ui, scene, experiment, run);
                }
                self.curves.show(ui, scene, experiment);
            }
            Tab::Inspect => self.inspect.show(ui, scene, experiment),
            Tab::Compare => self.compare.show(ui, scene, experiment),
        }
    }
}
