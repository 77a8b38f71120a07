//! A chart for each metric, with the runs overlaid, and the controls that all charts share.

pub(super) mod chart;
mod explanation;
mod marks;
pub(super) mod scale;
pub(super) mod trace;

use std::path::{Path, PathBuf};

use eframe::egui::{
    Align, Atom, Button, Color32, Frame, Id, IdSalt, Layout, Modifiers, Rect, Response, RichText, ScrollArea, Shape,
    Slider, Ui, UiBuilder, vec2,
};
use egui_material_icons::icons;

use self::chart::{Chart, Drawn};
pub use self::explanation::ExplanationView;
use self::scale::Scale;
use super::Scene;
use super::scene::run_colour;
use crate::gui::action::InspectAction;
use crate::gui::command;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::curves::{Axis, LEARNING_RATE};
use crate::gui::model::{Experiment, Run, Stage, State};
use crate::train::Phase;

/// Charts are stacked, and go side by side only where each gets this much width.
const CHART_WIDTH: f32 = 460.0;
const LEAST_CHART_HEIGHT: f32 = 150.0;
const MOST_SMALL_CHARTS: usize = 3;
/// With less room, the header leaves out what the menus also offer.
const ROOMY_WIDTH: f32 = 700.0;
const MOST_SMOOTHING: f32 = 0.99;

#[derive(Default)]
pub struct CurvesView {
    /// Whether to zoom out at the next drawing.
    pub fits: bool,
    is_zoomed: bool,
    cursor: Option<f64>,
    click: Option<Click>,
}

/// On a step of a run, at this time of the window's clock.
struct Click {
    run: PathBuf,
    step: u64,
    seconds: f64,
}

impl CurvesView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let metrics = metrics(scene.state);
        if metrics.is_empty() {
            return nothing_yet(ui, scene, experiment);
        }
        widgets::header(ui, |ui| self.controls(ui, scene));
        Frame::new().inner_margin(widgets::margin(space::WIDE, 0.0)).show(ui, |ui| {
            ui.add_space(space::TIGHT);
            ui.horizontal(|ui| legend(ui, scene));
            let room = ui.available_size();
            let fits_stacked = room.y / metrics.len() as f32 >= 1.3 * LEAST_CHART_HEIGHT;
            let columns = if fits_stacked { 1 } else { ((room.x / CHART_WIDTH) as usize).clamp(1, metrics.len()) };
            ScrollArea::vertical()
                .auto_shrink(false)
                .show(ui, |ui| self.charts(ui, scene, &metrics, columns, LEAST_CHART_HEIGHT));
        });
    }

    /// Only the first charts, side by side, for the dock below other tabs.
    pub fn show_small(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let mut metrics = metrics(scene.state);
        if metrics.is_empty() {
            return nothing_yet(ui, scene, experiment);
        }
        metrics.truncate(MOST_SMALL_CHARTS);
        ui.add_space(space::TIGHT);
        Frame::new()
            .inner_margin(widgets::margin(space::WIDE, 0.0))
            .show(ui, |ui| self.charts(ui, scene, &metrics, metrics.len(), 0.0));
    }

    /// From the right.
    fn controls(&self, ui: &mut Ui, scene: &mut Scene) {
        let mut options = scene.state.preferences.charts;
        if ui.available_width() >= ROOMY_WIDTH && scene.state.inspection.step.is_none() {
            scene.button(ui, Weight::Normal, &command::inspect::FORK);
            scene.button(ui, Weight::Normal, &command::inspect::EXPLAIN_SPIKE);
            ui.add_space(space::NORMAL);
        }
        if self.is_zoomed {
            scene.icon_button(ui, &command::FIT_CURVES);
        }
        scene.control(ui, &command::LOG_SCALE, |ui| widgets::chip(ui, options.is_log, "Log y"));
        scene.control(ui, &command::inspect::LOG_X, |ui| widgets::chip(ui, options.is_x_log, "Log x"));
        axis_menu(ui, &mut options.axis);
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

    /// Fills the room, or more if its rows are too low.
    fn charts(&mut self, ui: &mut Ui, scene: &mut Scene, metrics: &[&str], columns: usize, least_height: f32) {
        let (state, pointed_at) = (scene.state, scene.pointed_at.clone());
        let (options, room, flags) =
            (state.preferences.charts, ui.available_rect_before_wrap(), marks::flags(ui, state));
        let rows = metrics.len().div_ceil(columns);
        let cell = vec2((room.width() + space::WIDE) / columns as f32, (room.height() / rows as f32).max(least_height))
            .floor();
        let (cursor, fits) = (self.cursor.take(), std::mem::take(&mut self.fits));
        let was_zoomed = std::mem::take(&mut self.is_zoomed);
        for (index, &metric) in metrics.iter().enumerate() {
            let runs = state
                .charted()
                .map(|(experiment, run)| drawn(ui, state, experiment, run, metric, pointed_at.as_deref()));
            let chart = Chart {
                metric,
                runs: runs.filter(|run| !run.curves.is_empty()).collect(),
                axis: options.axis,
                x_scale: Scale::of(options.is_x_log),
                scale: Scale::of(options.is_log),
                flags: &flags,
                group: Id::unique((&state.selected, options.axis, options.is_x_log)),
                cursor,
                fits,
                charts: metrics.len(),
                awaited: state.charted().filter(|(_, run)| run.curves.is_none()).count(),
            };
            // The first chart, which is the loss's, takes the cells that would stay empty.
            let spare = rows * columns - metrics.len();
            let (place, span) = if index == 0 { (0, 1 + spare) } else { (index + spare, 1) };
            let corner = room.min + cell * vec2((place % columns) as f32, (place / columns) as f32);
            let rect = Rect::from_min_size(corner, cell * vec2(span as f32, 1.0) - vec2(space::WIDE, space::NORMAL));
            let outcome = ui.scope_builder(UiBuilder::new().max_rect(rect), |ui| chart.show(ui)).inner;
            self.cursor = self.cursor.or(outcome.pointed_at);
            self.is_zoomed |= outcome.is_zoomed;
            if let Some((run, step)) = outcome.picked {
                self.click =
                    (!outcome.is_double_clicked).then(|| Click { run, step, seconds: ui.input(|input| input.time) });
            }
        }
        self.pass_on_click(ui, scene);
        if (self.cursor, self.is_zoomed) != (cursor, was_zoomed) {
            ui.request_repaint();
        }
    }

    /// In a zoomed chart a click waits a moment, since it may be the first of the two that zoom out.
    fn pass_on_click(&mut self, ui: &Ui, scene: &mut Scene) {
        let patience =
            if self.is_zoomed { ui.options(|options| options.input_options.max_double_click_delay) } else { 0.0 };
        match self.click.take_if(|click| ui.input(|input| input.time) >= click.seconds + patience) {
            Some(Click { run, step, .. }) => scene.queue(InspectAction::Explain { run, step }),
            None if self.click.is_some() => ui.request_repaint(),
            None => {}
        }
    }
}

/// The learning rate has a chart only if it changes during some run.
fn metrics(state: &State) -> Vec<&str> {
    let mut metrics: Vec<&str> = Vec::new();
    for curves in state.charted().filter_map(|(_, run)| run.curves.as_ref()) {
        let rates =
            curves.curve(LEARNING_RATE, Phase::Train, Axis::Step).map(|rates| rates.values.extent(0..rates.len()));
        for metric in
            curves.metrics().filter(|&metric| metric != LEARNING_RATE || rates.is_some_and(|it| it.min < it.max))
        {
            if !metrics.contains(&metric) {
                metrics.push(metric);
            }
        }
    }
    metrics.sort_by_key(|&metric| metric == LEARNING_RATE);
    metrics
}

pub fn axis_menu(ui: &mut Ui, chosen: &mut Axis) {
    let axes = widgets::menu(ui, "X axis", widgets::dropdown(ui, None, chosen.name()), |ui| {
        for axis in Axis::ALL {
            if widgets::menu_choice(ui, *chosen == axis, axis.name()).clicked() {
                *chosen = axis;
            }
        }
    });
    axes.on_hover_text("What the x axis counts");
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
    let curves = curves.map(|curve| curve.logarithmic(options.is_x_log));
    Drawn {
        label: if state.is_selected(experiment) {
            run.title.clone()
        } else {
            format!("{}: {}", experiment.name(), run.title)
        },
        colour: run_colour(ui, run),
        is_group: false,
        replayable: run.is_replayable().then_some(&run.folder),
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
    let pole = |rect: Rect, colour: Color32| {
        Shape::dashed_line(
            &[rect.center_top(), rect.center_bottom()].map(|end| end + (end - rect.center()) / 2.0),
            (1.0, colour),
            2.0,
            2.0,
        )
    };
    scene.control(ui, &command::inspect::SHOW_MARKS, |ui| legend_entry(ui, "marks", options.shows_marks, pole));
    ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
        let hint =
            format!("Click a point to explain it · {} and scroll to zoom", ui.format_modifiers(Modifiers::COMMAND));
        if ui.available_width() >= ROOMY_WIDTH / 2.0 {
            ui.label(RichText::new(hint).font(font::SMALL).color(colours(ui).text_faint));
        }
    });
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
