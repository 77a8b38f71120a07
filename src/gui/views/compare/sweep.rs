//! A sweep's page: its ranking, how the settings bear on the result, its winner, and the form for the next one.

use eframe::egui::{CentralPanel, Frame, RichText, ScrollArea, Ui};
use egui_material_icons::icons;

use super::{CompareView, Scene, grid, plots, setup, side};
use crate::compare::labels;
use crate::experiment::sweep::{Standing, Sweep};
use crate::format;
use crate::format::counted;
use crate::gui::action::CompareAction;
use crate::gui::command::compare as commands;
use crate::gui::look::form;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Experiment;
use crate::gui::model::comparison::Choices;
use crate::run::Status;
use crate::train::Number;

const FORM_WIDTH: f32 = 460.0;

pub fn show(view: &mut CompareView, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, choices: &mut Choices) {
    let state = scene.state;
    let Some(sweep) = state.sweep() else { return first(ui, scene, experiment) };
    side(ui, |ui| {
        progress(ui, scene, experiment, sweep, choices);
        if let Some(document) = &experiment.document {
            ui.add_space(space::TIGHT);
            ui.separator();
            setup::show(ui, scene, document.text(), "Next sweep", Weight::Normal);
        }
    });
    CentralPanel::no_frame().show(ui, |ui| {
        view.table(ui, scene, choices);
        let table = &state.comparison.sheet.table;
        let picked = state.picked_rows().first().and_then(|row| table.rows.element_offset(*row));
        let shown = Frame::new()
            .inner_margin(widgets::margin(space::WIDE, space::NORMAL))
            .show(ui, |ui| plots::show(ui, table, view.pointed_at, picked));
        shown.inner.into_iter().for_each(|clicked| grid::pick(scene, choices, &table.rows[clicked]));
    });
}

fn first(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
    let (icon, advice) = (
        icons::ICON_MANAGE_SEARCH,
        "A sweep tries many settings, stops the weak ones early, and ranks the rest by validation.",
    );
    match &experiment.document {
        None => widgets::empty_view(
            ui,
            icon,
            "No sweep here",
            "This folder has runs, but no experiment to search over.",
            |_| {},
        ),
        Some(document) if !document.has_sweep() => widgets::empty_view(ui, icon, "No sweep yet", advice, |ui| {
            if widgets::button(ui, Weight::Primary, None, "Set up a sweep").clicked() {
                setup::begin(scene, document.text());
            }
        }),
        Some(document) => drop(ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
            let indent = ((ui.available_width() - FORM_WIDTH) / 2.0).max(space::WIDE);
            let room = ui.available_rect_before_wrap().shrink2(eframe::egui::vec2(indent, space::SECTION));
            ui.scope_builder(eframe::egui::UiBuilder::new().max_rect(room), |ui| {
                form::card(ui).show(ui, |ui| setup::show(ui, scene, document.text(), "New sweep", Weight::Primary));
            });
        })),
    }
}

fn progress(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, sweep: &Sweep, choices: &mut Choices) {
    let (state, colours) = (scene.state, colours(ui));
    let (status, tint) = match sweep.status {
        Status::Interrupted if state.has_in_hand(sweep) => ("queued", colours.text_weak),
        Status::Interrupted => ("interrupted", colours.warning),
        Status::Running => ("running", colours.accent_text),
        status => (status.name(), colours.success),
    };
    form::heading(ui, widgets::strong(ui, format::name(&sweep.folder)), |ui| {
        if experiment.sweeps.len() > 1 {
            widgets::menu(ui, "Other sweeps", widgets::dropdown(ui, None, "Others"), |ui| {
                for other in experiment.sweeps.iter().rev() {
                    if widgets::menu_choice(ui, other.folder == sweep.folder, &format::name(&other.folder)).clicked() {
                        choices.sweep = Some(other.folder.clone());
                    }
                }
            });
        }
        ui.label(RichText::new(status).color(tint));
    });
    let standings = sweep.standings(|folder| state.comparison.sheet.run(state, folder)?.record.as_ref().ok());
    let count = |status| standings.iter().filter(|standing| standing.status == status).count();
    let parts = [
        (Some(Status::Finished), "finished"),
        (Some(Status::Stopped), "stopped early"),
        (Some(Status::Failed), "failed"),
        (None, "waiting"),
    ];
    let parts = parts
        .into_iter()
        .filter(|(status, _)| count(*status) > 0)
        .map(|(status, word)| format!(", {} {word}", count(status)));
    form::note(ui, &format!("{}{}", counted(standings.len(), "trial"), String::from_iter(parts)), colours.text_weak);
    if scene.can(&commands::RESUME_SWEEP) {
        scene.button(ui, Weight::Primary, &commands::RESUME_SWEEP);
    }
    ui.add_space(space::TIGHT);
    let picked = standings.iter().position(|standing| standing.runs.iter().any(|run| choices.picked.contains(run)));
    match (&sweep.plan.metric, standings.get(picked.unwrap_or(0))) {
        (None, _) => form::note(
            ui,
            "Without validation data there is no ranking: test data must not choose the winner.",
            colours.text_weak,
        ),
        (Some(metric), Some(standing @ Standing { value: Some(value), .. })) => {
            let title = match picked.unwrap_or(0) {
                0 if sweep.status == Status::Finished => "The winner".into(),
                0 => "The best so far".into(),
                place => format!("In place {}", place + 1),
            };
            ui.label(widgets::strong(ui, format!("{title}: {}", standing.candidate.name)));
            ui.label(widgets::weak(ui, format!("with a best {metric} of {}", Number(*value))));
            candidate(
                ui,
                scene,
                standing,
                if sweep.status == Status::Finished { Weight::Primary } else { Weight::Normal },
            );
        }
        _ => {}
    }
}

fn candidate(ui: &mut Ui, scene: &mut Scene, Standing { candidate, .. }: &Standing, weight: Weight) {
    for setting in &candidate.overrides {
        widgets::line(
            ui,
            widgets::figures(format!("{} = {}", setting.key(), labels::plain(setting.value())), colours(ui).text),
        );
    }
    if scene.state.edited().is_ok() && !candidate.overrides.is_empty() {
        ui.add_space(space::TIGHT);
        let button = widgets::button(ui, weight, Some(icons::ICON_CHECK), "Use these settings");
        if button.on_hover_text("Write them into the experiment. Undo takes them back").clicked() {
            scene.queue(CompareAction::Adopt(candidate.overrides.clone()));
        }
    }
}
