//! What happened to a run, marked on its curves: checkpoints along the foot of a chart, and all else at its head.

use std::path::Path;

use eframe::egui::{Align2, Color32, FontId, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, pos2, vec2};
use egui_material_icons::{MaterialIcon, icons};
use egui_plot::PlotResponse;

use super::scale::Scale;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size};
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Run, State};
use crate::gui::views::run_dialogs::rate_text;
use crate::gui::views::scene::run_colour;
use crate::run::Mark;

const TICK_HEIGHT: f32 = 5.0;

pub struct Flag<'a> {
    run: &'a Path,
    step: u64,
    position: f64,
    look: Look,
    colour: Color32,
    text: String,
}

#[derive(Clone, Copy)]
enum Look {
    Tick,
    Icon(MaterialIcon),
    /// The step that is being explained.
    Picked,
}

/// All marks of the selected run, and where any other has diverged.
pub fn flags<'a>(ui: &Ui, state: &'a State) -> Vec<Flag<'a>> {
    let (options, mut flags) = (state.preferences.charts, Vec::new());
    for (_, run) in state.charted() {
        let is_selected = state.run().is_some_and(|selected| selected.folder == run.folder);
        let mut add = |step: u64, look: Look, colour: Color32, text: String| {
            let position = run.curves.as_ref().and_then(|curves| curves.position_of_step(step, options.axis));
            let position =
                position.map(|position| if options.is_x_log { Scale::Log.height(position as f32) } else { position });
            flags.extend(position.map(|position| Flag { run: &run.folder, step, position, look, colour, text }));
        };
        let at = |step| format!("step {}", format::exact(step));
        if is_selected && options.shows_marks {
            for &step in &state.inspection.checkpoints {
                add(step, Look::Tick, colours(ui).text_faint, format!("Checkpoint at {}", at(step)));
            }
            if let Some(step) = run.kept_step() {
                let text = format!("The kept model is from {}. The final test is of it", at(step));
                add(step, Look::Icon(icons::ICON_STAR), run_colour(ui, run), text);
            }
            for mark in run.record.iter().flat_map(|record| &record.marks) {
                let (icon, what, detail) = describe(state, mark);
                add(
                    mark.step(),
                    Look::Icon(icon),
                    run_colour(ui, run),
                    format!("{what} after {}{detail}", at(mark.step())),
                );
            }
        }
        if let Some(step) = state.inspection.step.filter(|_| is_selected && state.tab() == Tab::Curves) {
            add(step, Look::Picked, colours(ui).text_strong.gamma_multiply(0.45), String::new());
        }
        if let Some(step) = run.diverged_step() {
            add(
                step,
                Look::Icon(icons::ICON_ERROR),
                colours(ui).error,
                format!("{} diverged in {}", run.title, at(step)),
            );
        }
    }
    flags
}

fn describe(state: &State, mark: &Mark) -> (MaterialIcon, String, String) {
    let with = |overrides: &[String]| {
        if overrides.is_empty() { String::new() } else { format!(", with {}", overrides.join(", ")) }
    };
    let title = |folder: &Path| {
        let mut runs = state.owner_of(folder).into_iter().flat_map(|owner| &owner.runs);
        runs.find(|run: &&Run| run.folder == folder).map_or_else(|| format::name(folder), |run| run.title.clone())
    };
    match (mark, mark.parent()) {
        (Mark::RateSet { rate, .. }, _) => {
            (icons::ICON_SPEED, format!("Rate set to {}", rate_text(*rate)), String::new())
        }
        (Mark::Resumed { overrides, .. }, Some(parent)) => {
            (icons::ICON_FORK_RIGHT, format!("Forked from {}", title(parent)), with(overrides))
        }
        (Mark::Resumed { overrides, .. }, None) => (icons::ICON_RESUME, "Resumed".into(), with(overrides)),
    }
}

/// Returns the run and the step of the one that was clicked.
pub fn show<'a, R>(ui: &Ui, plot: &PlotResponse<R>, flags: &[Flag<'a>]) -> Option<(&'a Path, u64)> {
    let (frame, mut clicked, mut taken) = (*plot.transform.frame(), None, Vec::<Rect>::new());
    for (index, flag) in flags.iter().enumerate() {
        let x = plot.transform.position_from_point_x(flag.position);
        if !frame.x_range().contains(x) {
            continue;
        }
        let rect = match flag.look {
            Look::Picked => {
                ui.painter().vline(x, frame.y_range(), Stroke::new(1.0, flag.colour));
                continue;
            }
            Look::Tick => {
                let corners =
                    [(-3.0, 0.0), (0.0, -TICK_HEIGHT), (3.0, 0.0)].map(|(dx, dy)| pos2(x + dx, frame.bottom() + dy));
                ui.painter().add(Shape::convex_polygon(corners.into(), flag.colour, Stroke::NONE));
                Rect::from_points(&corners).expand(2.0)
            }
            Look::Icon(icon) => {
                let mut rect =
                    Rect::from_min_size(pos2(x - size::ICON / 2.0, frame.top()), vec2(size::ICON, size::ICON));
                while taken.iter().any(|other| other.shrink(1.0).intersects(rect)) && rect.bottom() < frame.center().y {
                    rect = rect.translate(vec2(0.0, size::ICON));
                }
                taken.push(rect);
                let stroke = Stroke::new(1.0, flag.colour.gamma_multiply(0.5));
                ui.painter().extend(Shape::dashed_line(
                    &[rect.center_bottom(), pos2(x, frame.bottom())],
                    stroke,
                    2.0,
                    3.0,
                ));
                ui.painter().circle_filled(rect.center(), size::ICON / 2.0, colours(ui).canvas);
                let font = FontId::new(size::ICON - 2.0, icon.font_family());
                ui.painter().text(rect.center(), Align2::CENTER_CENTER, icon.codepoint, font, flag.colour);
                rect
            }
        };
        let response = ui.interact(rect, plot.response.id.with(("mark", index)), Sense::CLICK);
        response.widget_info(|| WidgetInfo::labeled(Role::Button, true, &flag.text));
        if response.on_hover_text(&flag.text).clicked() {
            clicked = Some((flag.run, flag.step.max(1)));
        }
    }
    clicked
}
