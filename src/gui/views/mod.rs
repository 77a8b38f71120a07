//! What is drawn. A view reads the model, changes only its own scratch state, and queues actions.

mod bars;
mod curves;
mod dialogs;
mod editor;
mod list;
mod run_summary;
mod scene;
mod welcome;

use eframe::egui::{CentralPanel, Frame, Panel, Ui};

use self::curves::CurvesView;
use self::dialogs::Dialogs;
use self::editor::Editor;
use self::list::List;
pub use self::scene::Scene;
use super::action::EditorAction;
use super::look::tokens::{colours, size, space};
use super::look::widgets;
use super::model::Experiment;

/// The least width of the editor, and of the charts, side by side. With less room they take turns.
const NARROWEST_PANE: f32 = 400.0;

/// What fills the middle of a window that is too narrow for both.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Tab {
    #[default]
    Experiment,
    Curves,
}

#[derive(Default)]
pub struct Views {
    list: List,
    editor: Editor,
    curves: CurvesView,
    dialogs: Dialogs,
    tab: Tab,
}

impl Views {
    pub fn edit(&mut self, action: EditorAction) {
        (self.tab, self.editor.pending) = (Tab::Experiment, Some(action));
    }

    pub fn show_curves(&mut self) {
        self.tab = Tab::Curves;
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
        self.list.pointed_at = None;
        if state.preferences.shows_list && !state.experiments.is_empty() {
            let panel =
                Panel::left("list").default_size(250.0).size_range(170.0..=0.3 * ui.available_width().max(600.0));
            panel.frame(Frame::new().fill(colours.chrome)).show(ui, |ui| self.list.show(ui, scene));
        }
        CentralPanel::no_frame().show(ui, |ui| match state.experiment() {
            Some(experiment) => self.workbench(ui, scene, experiment),
            None => welcome::show(ui, scene),
        });
        self.dialogs.show(ui, scene);
    }

    fn workbench(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let width = ui.available_width();
        match experiment.document.as_ref().filter(|_| scene.state.preferences.shows_editor) {
            Some(document) if width >= 2.0 * NARROWEST_PANE => {
                let panel =
                    Panel::left("editor").default_size(0.5 * width).size_range(NARROWEST_PANE..=width - NARROWEST_PANE);
                panel.frame(Frame::new()).show(ui, |ui| self.editor.show(ui, scene, experiment, document));
            }
            Some(document) => {
                self.tabs(ui);
                if self.tab == Tab::Experiment {
                    ui.push_id("editor", |ui| self.editor.show(ui, scene, experiment, document));
                    return;
                }
            }
            None => {}
        }
        CentralPanel::no_frame().show(ui, |ui| {
            if let Some(run) = scene.state.run() {
                run_summary::show(ui, scene, experiment, run);
            }
            self.curves.show(ui, scene, experiment, self.list.pointed_at.as_deref());
        });
    }

    fn tabs(&mut self, ui: &mut Ui) {
        widgets::header(ui, |ui| {
            widgets::from_left(ui, |ui| {
                for (tab, name) in [(Tab::Experiment, "Experiment"), (Tab::Curves, "Curves")] {
                    if widgets::chip(ui, self.tab == tab, name).clicked() {
                        self.tab = tab;
                    }
                }
            });
        });
    }
}
