//! The Training tab: how the network learns, for how long and where, and the runs that wait their turn.

mod compute;
mod schedule;

use eframe::egui::{CentralPanel, Frame, ScrollArea, Ui};
use egui_material_icons::icons;

use super::form::{Forms, Sheet};
use super::{Scene, queue};
use crate::experiment::form::Field;
use crate::gui::command;
use crate::gui::look::form;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Experiment;
use crate::settings::KeyPath;

const NARROWEST_COLUMN: f32 = 320.0;
const WIDEST_COLUMN: f32 = 440.0;

type Card = fn(&mut Ui, &Sheet);

/// The cards of each column, for one, two and three columns.
const LAYOUTS: [&[&[Card]]; 3] = [
    &[&[learner, groups, schedule::card, run, early_stopping, checkpoints, compute::card, waiting]],
    &[&[learner, groups, run, early_stopping, checkpoints], &[schedule::card, compute::card, waiting]],
    &[&[learner, groups, early_stopping, waiting], &[schedule::card, compute::card], &[run, checkpoints]],
];

#[derive(Default)]
pub struct TrainingView {
    forms: Forms,
}

impl TrainingView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        widgets::header(ui, |ui| {
            scene.button(ui, Weight::Normal, &command::runs::ENQUEUE);
            widgets::from_left(ui, |ui| {
                ui.add_space(space::TIGHT);
                widgets::line(
                    ui,
                    widgets::weak(ui, "These are the settings of the next run. Each change edits experiment.toml."),
                );
            });
        });
        self.forms.show(ui, scene, experiment, |ui, sheet| {
            sheet.other_problems(ui, |path| !matches!(path.keys().next(), Some("readers" | "description" | "base")));
            CentralPanel::no_frame().show(ui, |ui| {
                ScrollArea::vertical().id_salt(&experiment.folder).auto_shrink(false).show(ui, |ui| {
                    Frame::new().inner_margin(space::WIDE).show(ui, |ui| cards(ui, &sheet));
                });
            });
        });
    }
}

fn cards(ui: &mut Ui, sheet: &Sheet) {
    let count = ((ui.available_width() / NARROWEST_COLUMN) as usize).clamp(1, LAYOUTS.len());
    ui.set_max_width(ui.available_width().min(count as f32 * WIDEST_COLUMN));
    ui.spacing_mut().item_spacing.x = space::WIDE;
    ui.columns(count, |columns| {
        for (column, cards) in columns.iter_mut().zip(LAYOUTS[count - 1]) {
            column.vertical(|ui| cards.iter().for_each(|card| card(ui, sheet)));
        }
    });
}

fn learner(ui: &mut Ui, sheet: &Sheet) {
    let add_group = |ui: &mut Ui| {
        let button = widgets::icon_button(ui, icons::ICON_ADD, "Add a group");
        if button.on_hover_text("Give some parameters settings of their own; at first, the biases").clicked() {
            let groups = KeyPath::of(&["learner", "groups"]);
            let taken = sheet.form.tables_in(&groups);
            let name = (1..).map(|number| format!("group{number}")).find(|name| !taken.contains(name));
            sheet.set(&groups.key(&name.unwrap_or_default()).key("rank"), Some(1.into()));
        }
    };
    form::section_with(ui, "Learner", add_group, |ui| sheet.table(ui, "Learner", &KeyPath::of(&["learner"])));
}

fn groups(ui: &mut Ui, sheet: &Sheet) {
    let groups = KeyPath::of(&["learner", "groups"]);
    for name in sheet.form.tables_in(&groups) {
        let (title, path) = (format!("Learner for {name}"), groups.key(&name));
        let remove = |ui: &mut Ui| {
            let button = widgets::icon_button(ui, icons::ICON_CLOSE, &format!("Remove the group {name}"));
            if button.on_hover_text("Treat these parameters like the rest").clicked() {
                sheet.set(&path, None);
            }
        };
        // What a group does not set it takes from the learner, so only its own choices are worth a row.
        let own =
            |field: &Field| field.with_prominence(["parameters", "rank", "learning_rate"].contains(&field.path.name()));
        let fields: Vec<Field> = sheet.form.fields_of(&path).map(own).collect();
        form::section_with(ui, &title, remove, |ui| sheet.rows(ui, &title, &fields));
    }
}

fn early_stopping(ui: &mut Ui, sheet: &Sheet) {
    let (title, table) = ("Early stopping", KeyPath::of(&["training", "early_stopping"]));
    let is_on = sheet.form.field(&table).is_some_and(|field| field.value.is_some());
    form::section(ui, title, |ui| {
        sheet.rows(ui, title, sheet.form.fields_of(&table).filter(|field| is_on || field.path.name() == "patience"));
    });
}

fn run(ui: &mut Ui, sheet: &Sheet) {
    let table = KeyPath::of(&["training"]);
    form::section(ui, "Run", |ui| {
        sheet.rows(ui, "Run", sheet.form.fields_of(&table).filter(|field| field.wording.section.is_some()));
        let sweep = sheet.scene.borrow().state.preview.as_ref().and_then(|preview| preview.training_sweep());
        if let Some(sweep) = sweep.filter(|sweep| sweep.samples != sweep.sequences) {
            form::note(
                ui,
                &sheet.form.experiment.describe_minibatch_of(sweep.samples, sweep.sequences),
                colours(ui).text_weak,
            );
        }
    });
}

fn checkpoints(ui: &mut Ui, sheet: &Sheet) {
    let table = KeyPath::of(&["training"]);
    let fields = sheet.form.fields_of(&table).filter(|field| field.wording.section.is_none());
    form::section(ui, "Checkpoints and reports", |ui| sheet.rows(ui, "Checkpoints", fields));
}

fn waiting(ui: &mut Ui, sheet: &Sheet) {
    form::card(ui).show(ui, |ui| queue::list(ui, &mut sheet.scene.borrow_mut()));
}
