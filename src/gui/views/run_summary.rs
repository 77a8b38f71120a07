//! The selected run in brief, below the charts: how it stands, its latest scores, and why it failed.

use eframe::egui::{Align, Frame, Grid, Label, Layout, Panel, RichText, ScrollArea, Ui, vec2};
use egui_material_icons::icons;

use super::Scene;
use super::scene::{explain, run_colour};
use crate::gui::command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::{Experiment, Run};
use crate::run::{Record, Status};
use crate::train::{Ending, Number, Phase, Score};

pub fn show(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, run: &Run) {
    let frame = Frame::new().fill(colours(ui).chrome).inner_margin(widgets::margin(space::WIDE, space::NORMAL));
    let tallest = 0.25 * ui.available_height();
    Panel::bottom("run").resizable(false).frame(frame).show(ui, |ui| {
        let layout = Layout::right_to_left(Align::Center);
        ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), layout, |ui| heading(ui, scene, run));
        let scroll = ScrollArea::vertical().max_height(tallest).min_scrolled_height(tallest).auto_shrink([false, true]);
        scroll.show(ui, |ui| match &run.record {
            Ok(record) => details(ui, run, record),
            Err(error) => {
                for diagnostic in &error.diagnostics {
                    explain(ui, icons::ICON_ERROR, colours(ui).error, diagnostic, &experiment.folder);
                }
            }
        });
    });
}

/// From the right.
pub fn heading(ui: &mut Ui, scene: &mut Scene, run: &Run) {
    let (status, _, tint) = scene.status(ui, run);
    if run.diverged_step().is_some() {
        // A resume would only diverge again.
        scene.button(ui, Weight::Normal, &command::inspect::FORK);
        let explain = &command::inspect::EXPLAIN_SPIKE;
        scene.control(ui, explain, |ui| widgets::button(ui, Weight::Normal, Some(explain.icon), "Explain"));
    } else if scene.can(&command::RESUME) {
        scene.button(ui, Weight::Normal, &command::RESUME);
    }
    if let Some(rate) = scene.state.job_of(run).and_then(|job| job.rate) {
        let (change, text) = (&command::runs::CHANGE_RATE, format!("Rate {}", super::run_dialogs::rate_text(rate)));
        scene.control(ui, change, |ui| {
            widgets::button(ui, Weight::Normal, Some(change.icon), &text).accessible_name(change.name)
        });
    }
    widgets::from_left(ui, |ui| {
        widgets::dot(ui, run_colour(ui, run));
        widgets::line(ui, widgets::strong(ui, &run.title)).on_hover_text(format::path(&run.folder));
        widgets::line(ui, RichText::new(status).color(tint));
        if let Ok(record) = &run.record {
            widgets::line(ui, widgets::weak(ui, facts(run, record))).on_hover_text(&record.device);
        }
    });
}

fn facts(run: &Run, record: &Record) -> String {
    let ending = match record.ending {
        Some(Ending::TimeLimit) => Some("at the time limit".into()),
        Some(Ending::NoImprovement) => Some("for lack of improvement".into()),
        _ => None,
    };
    let steps = |step: u64| format!("{} steps", format::exact(step));
    let work = match (record.status, record.progress) {
        (Status::Running, _) | (_, None) => Vec::new(),
        // Its record may be some seconds behind its curves.
        (Status::Interrupted, Some(done)) if run.last_step() > Some(done.step) => {
            Vec::from_iter(run.last_step().map(steps))
        }
        (_, Some(done)) => vec![steps(done.step), format::duration(done.seconds)],
    };
    let started = record.started.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%-d %b %H:%M").to_string();
    ending.into_iter().chain(work).chain([started]).collect::<Vec<_>>().join(" · ")
}

fn details(ui: &mut Ui, run: &Run, record: &Record) {
    let colours = colours(ui);
    if let Some(error) = &record.error {
        ui.add(Label::new(widgets::prose(error, colours.error)).wrap().selectable(true));
    }
    for unmet in &record.unmet {
        ui.add(Label::new(widgets::prose(unmet, colours.warning)).wrap());
    }
    scores(ui, run, record);
    let is_validated =
        run.headline().is_some_and(|(name, _)| run.settings.get("training.keep_best").is_some_and(|by| by == name));
    if let Some(step) = run.kept_step().filter(|_| is_validated).map(format::exact) {
        widgets::line(ui, widgets::weak(ui, format!("Validation and test are of the kept model, from step {step}.")));
    }
    super::workers::show(ui, &record.workers);
}

/// A row for each criterion and a column for each phase.
fn scores(ui: &mut Ui, run: &Run, Record { scores, .. }: &Record) {
    let colours = colours(ui);
    let criteria: indexmap::IndexSet<&str> =
        scores.last.iter().filter_map(|(name, _)| Some(name.split_once('.')?.1)).collect();
    Grid::new("scores").min_row_height(0.0).spacing(vec2(space::NORMAL, space::TIGHT)).min_col_width(0.0).show(
        ui,
        |ui| {
            for criterion in criteria {
                ui.label(criterion);
                for phase in Phase::ALL {
                    let name = Score::new(phase, criterion).to_string();
                    let Some(value) = run.final_value(&name) else {
                        // Decoded sequences have no score in training, and the others keep their columns.
                        if scores.last.iter().any(|(other, _)| other.starts_with(phase.name())) {
                            ui.label("");
                            ui.label("");
                        }
                        continue;
                    };
                    ui.label(widgets::weak(ui, format!("   {}", phase.name())));
                    let cell = ui.label(widgets::figures(Number(value).to_string(), colours.text_strong));
                    if let Some(last) = scores.last.get(&name).filter(|last| last.to_bits() != value.to_bits()) {
                        cell.on_hover_text(format!("This is the kept model's. The last was {}", Number(last)));
                    } else if let Some(best) = scores.best.get(&name) {
                        cell.on_hover_text(format!(
                            "The best was {}, at step {}",
                            Number(best.value),
                            format::exact(best.step)
                        ));
                    }
                }
                ui.end_row();
            }
        },
    );
}
