//! A chart for each metric, with the runs overlaid, and the controls that all charts share.

mod chart;
mod scale;
mod trace;

use std::path::Path;

use eframe::egui::containers::menu::MenuButton;
use eframe::egui::{
    Atom, Button, Color32, Frame, Id, IdSalt, Rect, Response, RichText, ScrollArea, Shape, Slider, Ui, UiBuilder, vec2,
};
use egui_material_icons::icons;

use self::chart::{Chart, Drawn};
use self::scale::Scale;
use super::Scene;
use super::scene::run_colour;
use crate::gui::command;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::curves::Axis;
use crate::gui::model::{Experiment, Run, Stage, State};
use crate::train::Phase;

/// Charts are stacked, and go side by side only where each gets this much width.
const CHART_WIDTH: f32 = 460.0;
const LEAST_CHART_HEIGHT: f32 = 170.0;
const MOST_SMOOTHING: f32 = 0.99;

#[derive(Default)]
pub struct CurvesView {
    /// Whether to zoom out at the next drawing.
    pub fits: bool,
    is_zoomed: bool,
    cursor: Option<f64>,
}

impl CurvesView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, pointed_at: Option<&Path>) {
        let state = scene.state;
        let metrics = metrics(state);
        if metrics.is_empty() {
            return nothing_yet(ui, scene, experiment);
        }
        widgets::header(ui, |ui| self.controls(ui, scene));
        Frame::new().inner_margin(widgets::margin(space::WIDE, 0.0)).show(ui, |ui| {
            ui.add_space(space::TIGHT);
            ui.horizontal(|ui| legend(ui, scene));
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| self.charts(ui, state, &metrics, pointed_at));
        });
    }

    /// Only the charts, for the dock below other tabs.
    pub fn show_small(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, pointed_at: Option<&Path>) {
        let metrics = metrics(scene.state);
        if metrics.is_empty() {
            return nothing_yet(ui, scene, experiment);
        }
        Frame::new().inner_margin(widgets::margin(space::WIDE, 0.0)).show(ui, |ui| {
            ScrollArea::vertical().auto_shrink(false).show(ui, |ui| self.charts(ui, scene.state, &metrics, pointed_at));
        });
    }

    /// From the right.
    fn controls(&self, ui: &mut Ui, scene: &mut Scene) {
        let mut options = scene.state.preferences.charts;
        if self.is_zoomed {
            scene.icon_button(ui, &command::FIT_CURVES);
        }
        scene.control(ui, &command::LOG_SCALE, |ui| widgets::chip(ui, options.is_log, "Log"));
        let (axes, _) = MenuButton::from_button(widgets::dropdown(ui, None, options.axis.name())).ui(ui, |ui| {
            for axis in Axis::ALL {
                if widgets::menu_choice(ui, options.axis == axis, axis.name()).clicked() {
                    options.axis = axis;
                }
            }
        });
        axes.accessible_name("X axis").on_hover_text("What the x axis counts");
        widgets::from_left(ui, |ui| {
            ui.spacing_mut().item_spacing.x = space::NORMAL;
            ui.add_space(space::TIGHT);
            ui.label(widgets::weak(ui, "Smoothing"));
            widgets::slider(ui, Slider::new(&mut options.smoothing, 0.0..=MOST_SMOOTHING).step_by(0.01), "Smoothing");
            ui.label(widgets::figures(format!("{:.2}", options.smoothing), colours(ui).text_weak));
        });
        if options != scene.state.preferences.charts {
            scene.queue(options);
        }
    }

    fn charts(&mut self, ui: &mut Ui, state: &State, metrics: &[&str], pointed_at: Option<&Path>) {
        let options = state.preferences.charts;
        let room = ui.available_rect_before_wrap();
        let fits_stacked = room.height() / metrics.len() as f32 >= 1.5 * LEAST_CHART_HEIGHT;
        let columns = if fits_stacked { 1 } else { ((room.width() / CHART_WIDTH) as usize).clamp(1, metrics.len()) };
        let rows = metrics.len().div_ceil(columns);
        let cell =
            vec2((room.width() + space::WIDE) / columns as f32, (room.height() / rows as f32).max(LEAST_CHART_HEIGHT))
                .floor();
        let (cursor, fits) = (self.cursor.take(), std::mem::take(&mut self.fits));
        let was_zoomed = std::mem::take(&mut self.is_zoomed);
        for (index, &metric) in metrics.iter().enumerate() {
            let runs = state.charted().map(|(experiment, run)| drawn(ui, state, experiment, run, metric, pointed_at));
            let chart = Chart {
                metric,
                runs: runs.filter(|run| !run.curves.is_empty()).collect(),
                axis: options.axis,
                scale: if options.is_log { Scale::Log } else { Scale::Linear },
                group: Id::unique((&state.selected, options.axis)),
                cursor,
                fits,
                charts: metrics.len(),
            };
            let corner = room.min + cell * vec2((index % columns) as f32, (index / columns) as f32);
            let rect = Rect::from_min_size(corner, cell - vec2(space::WIDE, space::NORMAL));
            let outcome = ui.scope_builder(UiBuilder::new().max_rect(rect), |ui| chart.show(ui)).inner;
            self.cursor = self.cursor.or(outcome.pointed_at);
            self.is_zoomed |= outcome.is_zoomed;
        }
        if (self.cursor, self.is_zoomed) != (cursor, was_zoomed) {
            ui.request_repaint();
        }
    }
}

fn metrics(state: &State) -> Vec<&str> {
    let mut metrics: Vec<&str> = Vec::new();
    for metric in state.charted().filter_map(|(_, run)| run.curves.as_ref()).flat_map(|curves| curves.metrics()) {
        if !metrics.contains(&metric) {
            metrics.push(metric);
        }
    }
    metrics
}

fn drawn<'a>(
    ui: &Ui,
    state: &State,
    experiment: &Experiment,
    run: &'a Run,
    metric: &str,
    pointed_at: Option<&Path>,
) -> Drawn<'a> {
    let options = state.preferences.charts;
    let phases = Phase::ALL.into_iter().filter(|&phase| options.shows_phase[phase as usize]);
    let curves = phases.filter_map(|phase| run.curves.as_ref()?.curve(metric, phase, options.axis));
    Drawn {
        label: if state.is_selected(experiment) {
            run.title.clone()
        } else {
            format!("{}: {}", experiment.name(), run.title)
        },
        colour: run_colour(ui, run),
        is_dimmed: pointed_at.is_some_and(|folder| folder != run.folder),
        curves: curves.map(|curve| if options.shows_worst { curve } else { curve.without_worst() }).collect(),
    }
}

/// How each kind of curve is drawn. A click hides or shows it.
fn legend(ui: &mut Ui, scene: &mut Scene) {
    let state = scene.state;
    let options = state.preferences.charts;
    let is_reported =
        |phase: &Phase| state.charted().any(|(_, run)| run.curves.as_ref().is_some_and(|curves| curves.has(*phase)));
    ui.spacing_mut().item_spacing.x = 0.0;
    for phase in Phase::ALL.into_iter().filter(is_reported) {
        let is_shown = options.shows_phase[phase as usize];
        let entry = legend_entry(ui, phase.name(), is_shown, |rect, colour| trace::sample(phase, rect, colour));
        if entry.on_hover_text(if is_shown { "Hide these curves" } else { "Show these curves" }).clicked() {
            scene.queue(options.with(|options| options.shows_phase[phase as usize] ^= true));
        }
    }
    let band = |rect: Rect, colour: Color32| vec![Shape::rect_filled(rect, 2, colour.gamma_multiply(0.3))];
    scene.control(ui, &command::SHOW_WORST, |ui| legend_entry(ui, "worst minibatch", options.shows_worst, band));
}

fn legend_entry(ui: &mut Ui, name: &str, is_shown: bool, sample: impl Fn(Rect, Color32) -> Vec<Shape>) -> Response {
    let colour = if is_shown { colours(ui).text_weak } else { colours(ui).text_faint.gamma_multiply(0.6) };
    let place = IdSalt::new(name);
    let text = RichText::new(name).font(font::SMALL).color(colour);
    let button =
        Button::new((Atom::custom(place, vec2(21.0, 8.0)), text)).gap(6.0).frame_when_inactive(false).atom_ui(ui);
    ui.painter().extend(button.rect(place).into_iter().flat_map(|rect| sample(rect, colour)));
    button.response
}

fn nothing_yet(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
    let state = scene.state;
    let job = state.job.as_ref().filter(|job| job.experiment == experiment.folder);
    let (title, advice) = match job.map(|job| &job.stage) {
        Some(Stage::Loading { label, .. }) => ("Getting ready", label.as_str()),
        Some(Stage::Training(_)) => ("Training", "The curves begin with the first report."),
        None if experiment.runs.is_empty() => {
            ("No runs yet", "Curves appear here as the network learns, also for runs started in a terminal.")
        }
        None if state.charted().next().is_none() => {
            ("Every run is hidden", "Click a run's dot in the list to put it on the charts.")
        }
        None if state.charted().any(|(_, run)| run.curves.is_none()) => return,
        None => ("No curves", "Nothing has been reported so far. Resume a run, or train a new one."),
    };
    widgets::empty_view(ui, icons::ICON_MONITORING, title, advice, |ui| match job.map(|job| &job.stage) {
        Some(&Stage::Loading { fraction: Some(fraction), .. }) => {
            widgets::progress_bar(ui, fraction, colours(ui).accent)
        }
        None if experiment.runs.is_empty() => {
            scene.control(ui, &command::TRAIN, |ui| widgets::button(ui, Weight::Normal, None, "Start the first run"));
        }
        _ => {}
    });
}
