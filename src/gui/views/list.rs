//! The open experiments, each with its runs, newest first. It is also the charts' legend.

use std::collections::BTreeSet;
use std::path::PathBuf;

use eframe::egui::{Frame, Id, RectAlign, Response, RichText, ScrollArea, Tooltip, Ui, UiBuilder};
use egui_material_icons::icons;

use super::Scene;
use super::scene::run_colour;
use crate::gui::action::{RunAction, ViewAction};
use crate::gui::command;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::{Experiment, Run};
use crate::train::Number;

#[derive(Default)]
pub struct List {
    folded: BTreeSet<PathBuf>,
}

impl List {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene) {
        widgets::header(ui, |ui| {
            ui.spacing_mut().item_spacing.x = 0.0;
            scene.icon_button(ui, &command::OPEN);
            scene.icon_button(ui, &command::NEW);
            widgets::from_left(ui, |ui| {
                ui.add_space(space::TIGHT);
                widgets::line(ui, widgets::strong(ui, "Experiments"));
            });
        });
        let mut rows: Vec<(&Experiment, Option<&Run>)> = Vec::new();
        for experiment in scene.state.experiments.values() {
            let runs = experiment.runs.iter().rev().filter(|_| !self.folded.contains(&experiment.folder));
            rows.extend([None].into_iter().chain(runs.map(Some)).map(|run| (experiment, run)));
        }
        Frame::new().inner_margin(6).show(ui, |ui| {
            ui.spacing_mut().item_spacing.y = 1.0;
            ScrollArea::vertical().auto_shrink(false).show_rows(ui, size::CONTROL, rows.len(), |ui, in_view| {
                for &(experiment, run) in &rows[in_view] {
                    // A run that appears above a row must not take over a click on it.
                    let id = Id::unique(("row of the list", &experiment.folder, run.map(|run| &run.folder)));
                    ui.scope_builder(UiBuilder::new().scope_id(id), |ui| match run {
                        Some(run) => self.run_row(ui, scene, experiment, run),
                        None => self.experiment_row(ui, scene, experiment),
                    });
                }
            });
        });
    }

    fn experiment_row(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let (state, colours, name) = (scene.state, colours(ui), experiment.name());
        let is_selected = state.is_selected(experiment);
        let row = widgets::row(ui, &name, is_selected && state.selected_run.is_none(), |ui| {
            ui.add_space(space::NORMAL);
            let is_folded = self.folded.contains(&experiment.folder);
            if is_folded {
                ui.label(widgets::figures(experiment.runs.len().to_string(), colours.text_weak));
            }
            if !experiment.problems().is_empty() {
                widgets::symbol(ui, icons::ICON_ERROR, colours.error);
            }
            if experiment.is_unsaved() {
                ui.label(widgets::weak(ui, "edited").font(font::SMALL));
            } else if let Some(score) = listed_score(experiment).filter(|_| !is_folded) {
                heading(ui, &name, score);
            }
            widgets::from_left(ui, |ui| {
                ui.spacing_mut().item_spacing.x = 0.0;
                let (picture, verb) =
                    if is_folded { (icons::ICON_CHEVRON_RIGHT, "Unfold") } else { (icons::ICON_EXPAND_MORE, "Fold") };
                if experiment.runs.is_empty() {
                    ui.add_space(size::CONTROL);
                } else if widgets::icon_button(ui, picture, &format!("{verb} {name}")).clicked()
                    && !self.folded.remove(&experiment.folder)
                {
                    self.folded.insert(experiment.folder.clone());
                }
                widgets::line(
                    ui,
                    widgets::strong(ui, &name).color(if is_selected { colours.text_strong } else { colours.text }),
                );
            });
        });
        tooltip_beside(&row, |ui| drop(ui.label(format::path(&experiment.folder))));
        if row.clicked() {
            scene.queue(ViewAction::Select { experiment: experiment.folder.clone(), run: None });
        }
    }

    fn run_row(&self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, run: &Run) {
        let (state, colours, title) = (scene.state, colours(ui), &run.title);
        let (status, picture, tint) = scene.status(ui, run);
        let is_charted = state.is_charted(experiment, run);
        let is_selected = state.is_selected(experiment) && state.selected_run.as_ref() == Some(&run.folder);
        let row = widgets::row(ui, &format!("{title}, {status}"), is_selected, |ui| {
            ui.add_space(6.0);
            widgets::symbol(ui, picture, tint);
            if let Some((value, unlike)) = listed_score(experiment).and_then(|score| listed_value(run, score)) {
                ui.label(widgets::figures(Number(value).to_string(), colours.text_weak));
                if let Some(word) = unlike {
                    ui.label(RichText::new(word).font(font::SMALL).color(colours.text_faint));
                }
            }
            widgets::from_left(ui, |ui| {
                ui.spacing_mut().item_spacing.x = 0.0;
                ui.add_space(space::WIDE);
                let switch = widgets::swatch(ui, is_charted, run_colour(ui, run), &format!("Chart {title}"));
                if switch.on_hover_text(if is_charted { "Take off the charts" } else { "Put on the charts" }).clicked()
                {
                    scene.queue(RunAction::Chart(run.folder.clone(), !is_charted));
                }
                widgets::line(
                    ui,
                    RichText::new(title).color(if is_charted { colours.text } else { colours.text_weak }),
                );
            });
        });
        if row.contains_pointer() && is_charted {
            scene.pointed_at = Some(run.folder.clone());
        }
        tooltip_beside(&row, |ui| run_tooltip(ui, run, status));
        if row.clicked() {
            scene.queue(ViewAction::Select { experiment: experiment.folder.clone(), run: Some(run.folder.clone()) });
        }
    }
}

/// That of the newest run which has one.
fn listed_score(experiment: &Experiment) -> Option<&str> {
    experiment.runs.iter().rev().find_map(|run| Some(run.headline()?.0))
}

/// The run's value of `score`. Without one, its own headline, with the word in which that differs.
fn listed_value<'a>(run: &'a Run, score: &str) -> Option<(f64, Option<&'a str>)> {
    run.final_value(score).map(|value| (value, None)).or_else(|| {
        let (name, value) = run.headline()?;
        let unlike = name.splitn(2, '.').zip(score.splitn(2, '.')).find(|(own, listed)| own != listed);
        Some((value, unlike.map(|(own, _)| own)))
    })
}

/// Names the `score` in the rows below, if the experiment's `name` leaves room.
fn heading(ui: &mut Ui, name: &str, score: &str) {
    let (score, colour) = (score.replacen('.', " ", 1), colours(ui).text_faint);
    let width = |text: &str, font| ui.painter().layout_no_wrap(text.into(), font, colour).size().x;
    if width(name, font::strong()) + width(&score, font::SMALL) + size::CONTROL + space::NORMAL <= ui.available_width()
    {
        ui.label(RichText::new(score).font(font::SMALL).color(colour));
    }
}

/// Below, it would hide the next rows.
fn tooltip_beside(row: &Response, contents: impl FnOnce(&mut Ui)) {
    let mut tooltip = Tooltip::for_enabled(row).gap(space::WIDE);
    tooltip.popup = tooltip.popup.align(RectAlign::RIGHT_START);
    tooltip.show(contents);
}

fn run_tooltip(ui: &mut Ui, run: &Run, status: &str) {
    ui.label(widgets::strong(ui, format!("{} · {status}", format::name(&run.folder))));
    let headline = run.headline().map(|(name, value)| (name.to_owned(), Number(value).to_string()));
    for (key, value) in headline.iter().chain(&run.differences) {
        ui.label(widgets::figures(format!("{key} = {value}"), colours(ui).text));
    }
}
