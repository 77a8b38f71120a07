//! The Data tab: the readers' settings, beside what the network gets from them.

mod problems;
mod reader;
mod statistics;

use eframe::egui::{CentralPanel, Frame, Panel, ScrollArea, Ui};
use egui_material_icons::icons;

use super::form::{Forms, Sheet};
use super::{Scene, sample};
use crate::data::TRAINING_READER;
use crate::experiment::form::Sweep;
use crate::gui::action::DataAction;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Experiment;
use crate::gui::model::preview::{Page, Preview, Reading, Stage};

const FORM_WIDTH: f32 = 356.0;
const NARROWEST_FORM: f32 = 280.0;
const NARROWEST_PREVIEW: f32 = 420.0;
/// In a narrower header, the minibatch goes by its number alone.
const WORDY_HEADER_WIDTH: f32 = 500.0;
/// How much of what is out of date still shows.
const STALE_OPACITY: f32 = 0.45;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Part {
    #[default]
    Samples,
    Statistics,
    Problems,
    /// The form, where there is no room for it beside the others.
    Reader,
}

#[derive(Default)]
pub struct DataView {
    forms: Forms,
    part: Part,
}

impl DataView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let Some(preview) = scene.state.preview.as_ref().filter(|preview| preview.folder == experiment.folder) else {
            return;
        };
        self.forms.show(ui, scene, experiment, |ui, mut sheet| {
            let is_known = sheet.form.experiment.readers.has(&preview.reader);
            if !is_known && preview.reader != TRAINING_READER {
                sheet.queue(DataAction::ShowReader(TRAINING_READER.into()));
            }
            sheet.columns = preview.columns.get(&preview.reader).map_or(&[], Vec::as_slice);
            let widest = ui.available_width() - NARROWEST_PREVIEW;
            let is_narrow = widest < NARROWEST_FORM;
            if !is_narrow {
                self.part = if self.part == Part::Reader { Part::default() } else { self.part };
                let panel = Panel::left("readers").default_size(FORM_WIDTH).size_range(NARROWEST_FORM..=widest);
                panel
                    .frame(Frame::new().fill(colours(ui).chrome))
                    .show(ui, |ui| reader::pane(ui, &sheet, &preview.reader));
            }
            CentralPanel::no_frame().show(ui, |ui| {
                let reading = preview.readers.get(&preview.reader).and_then(|reading| reading.as_ref().ok());
                let reading = reading.filter(|_| matches!(preview.stage, Stage::Ready | Stage::Reading(_)));
                widgets::header(ui, |ui| header(ui, &sheet, preview, reading, &mut self.part, is_narrow));
                if self.part == Part::Reader {
                    return drop(ui.push_id("reader", |ui| reader::pane(ui, &sheet, &preview.reader)));
                }
                Frame::new().inner_margin(space::WIDE).show(ui, |ui| body(ui, &sheet, preview, reading, self.part));
            });
        });
    }
}

/// From the right.
fn header(ui: &mut Ui, sheet: &Sheet, preview: &Preview, reading: Option<&Reading>, part: &mut Part, is_narrow: bool) {
    if let Stage::Reading(progress) = &preview.stage {
        if widgets::icon_button(ui, icons::ICON_CLOSE, "Stop reading").on_hover_text("Stop reading").clicked() {
            sheet.queue(DataAction::Cancel);
        }
        if let Some((done, total)) = progress.as_ref().and_then(|it| Some((it.done_bytes, it.total_bytes?))) {
            widgets::progress_bar(ui, done as f32 / total.max(1) as f32, colours(ui).accent);
        }
    } else if let Some(reading) = reading {
        if widgets::icon_button(ui, icons::ICON_REFRESH, "Read again").on_hover_text("Read the files again").clicked() {
            sheet.queue(DataAction::Read);
        }
        reading.page.iter().filter(|_| *part == Part::Samples).for_each(|page| pager(ui, sheet, page));
    }
    widgets::from_left(ui, |ui| {
        let count = reading.map_or(0, |reading| reading.bad_rows.len() + reading.remarks().count());
        let problems =
            if count > 0 { format!("Problems ({})", format::exact(count as u64)) } else { "Problems".into() };
        let parts = [(Part::Samples, "Samples"), (Part::Statistics, "Statistics"), (Part::Problems, &problems)];
        for (own, name) in is_narrow.then_some((Part::Reader, "Reader")).into_iter().chain(parts) {
            if widgets::chip(ui, *part == own, name).clicked() {
                *part = own;
            }
        }
        if let Some(reading) = reading {
            if count > 0 {
                let is_fatal = reading.bad_rows.len() > reading.allowed_bad_rows;
                widgets::symbol(
                    ui,
                    icons::ICON_WARNING,
                    if is_fatal { colours(ui).error } else { colours(ui).warning },
                );
            }
            ui.add_space(space::NORMAL);
            widgets::line(ui, widgets::figures(amount(reading.sweep), colours(ui).text_faint));
        }
    });
}

/// From the right.
fn pager(ui: &mut Ui, sheet: &Sheet, page: &Page) {
    let turn = |ui: &mut Ui, picture, name: &str, to: Option<usize>| {
        let button = ui.add_enabled(to.is_some(), |ui: &mut Ui| widgets::icon_button(ui, picture, name));
        if let Some(number) = to.filter(|_| button.on_hover_text(name).clicked()) {
            sheet.queue(DataAction::Turn(number));
        }
    };
    let word = if ui.max_rect().width() >= WORDY_HEADER_WIDTH { "Minibatch " } else { "" };
    turn(ui, icons::ICON_CHEVRON_RIGHT, "Next minibatch", (!page.is_last).then_some(page.number + 1));
    let cut = (page.samples.len() as u64) < page.size.sequences;
    let shown = if cut { format!(", of which the first {} are shown", page.samples.len()) } else { String::new() };
    ui.label(format!("{word}{}", format::exact(page.number as u64 + 1)))
        .on_hover_text(format!("{}{shown}, after transforms and in the order of a run", amount(page.size)));
    turn(ui, icons::ICON_CHEVRON_LEFT, "Previous minibatch", page.number.checked_sub(1));
}

fn amount(Sweep { samples, sequences }: Sweep) -> String {
    format::amount(samples, sequences)
}

fn body(ui: &mut Ui, sheet: &Sheet, preview: &Preview, reading: Option<&Reading>, part: Part) {
    let offer = |ui: &mut Ui, picture, title, advice, verb| {
        widgets::empty_view(ui, picture, title, advice, |ui| {
            if widgets::button(ui, Weight::Normal, None, verb).clicked() {
                sheet.queue(DataAction::Read);
            }
        });
    };
    match (&preview.stage, reading, preview.readers.get(&preview.reader)) {
        _ if sheet.form.experiment.readers.0.is_empty() => {
            let advice = "Choose a file on the left, or drop one on the window.";
            widgets::empty_view(ui, icons::ICON_DATABASE, "No data yet", advice, |_| {});
        }
        (stage, Some(reading), _) => {
            ui.multiply_opacity(if matches!(stage, Stage::Ready) { 1.0 } else { STALE_OPACITY });
            ui.push_id(&preview.reader, |ui| contents(ui, sheet, preview, reading, part));
        }
        (Stage::NeedsDownload, ..) => {
            let advice = "It is fetched once, and kept for every experiment that uses it.";
            offer(ui, icons::ICON_DOWNLOAD, "The data is not here yet", advice, "Download");
        }
        (Stage::Cancelled, ..) => {
            offer(ui, icons::ICON_DATABASE, "Reading was stopped", "Nothing is shown.", "Read the data")
        }
        (Stage::Failed(error), ..) | (Stage::Ready, _, Some(Err(error))) => problems::failure(ui, sheet, error),
        (Stage::Reading(progress), ..) => {
            let task = progress.as_ref().map_or("Reading the data", |progress| &progress.task);
            widgets::empty_view(ui, icons::ICON_DATABASE, &format!("{task}…"), "Every row is checked.", |_| {});
        }
        (Stage::Ready, ..) => {}
    }
}

fn contents(ui: &mut Ui, sheet: &Sheet, preview: &Preview, reading: &Reading, part: Part) {
    match (part, &reading.page, &reading.statistics) {
        (Part::Samples, Ok(page), _) => drop(sample::gallery(ui, &page.samples, |_| String::new())),
        (Part::Samples, Err(error), _) | (Part::Statistics, _, Some(Err(error))) => problems::failure(ui, sheet, error),
        (Part::Statistics, _, Some(Ok(statistics))) => {
            let scroll = ScrollArea::vertical().id_salt("statistics").auto_shrink(false);
            scroll.show(ui, |ui| statistics::show(ui, statistics, &reading.legends));
        }
        (_, _, None) if part == Part::Statistics || reading.bad_rows.is_empty() => {
            widgets::empty_view(ui, icons::ICON_BAR_CHART, "Counting…", "This takes a pass over all the data.", |_| {});
        }
        _ => problems::show(ui, sheet, &preview.reader, reading),
    }
}
