//! What is wrong with a reader's data: bad rows with their file and line, and warnings.

use eframe::egui::{ScrollArea, Ui};
use egui_material_icons::icons;

use crate::diag::Error;
use crate::gui::action::DataAction;
use crate::gui::look::tokens::{colours, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::look::{form, format};
use crate::gui::model::preview::Reading;
use crate::gui::views::form::Sheet;
use crate::gui::views::scene::explain;
use crate::settings::KeyPath;

const MOST_SHOWN_ROWS: usize = 100;

pub fn show(ui: &mut Ui, sheet: &Sheet, reader: &str, reading: &Reading) {
    let (colours, bad, folder) = (colours(ui), &reading.bad_rows, &sheet.form.experiment.folder);
    if bad.is_empty() && reading.remarks().next().is_none() {
        let advice = "Every row was checked.";
        return widgets::empty_view(ui, icons::ICON_CHECK_CIRCLE, &format!("No bad rows in {reader}"), advice, |ui| {
            let others = sheet.scene.borrow().state.preview.iter().flat_map(|preview| preview.with_bad_rows());
            for other in others.filter(|other| sheet.form.experiment.readers.has(other)) {
                if widgets::button(ui, Weight::Normal, Some(icons::ICON_WARNING), &format!("Show those of {other}"))
                    .clicked()
                {
                    sheet.queue(DataAction::ShowReader(other.into()));
                }
            }
        });
    }
    ScrollArea::vertical().id_salt("problems").auto_shrink(false).show(ui, |ui| {
        ui.spacing_mut().item_spacing.y = space::NORMAL;
        reading.remarks().for_each(|remark| explain(ui, icons::ICON_WARNING, colours.warning, remark, folder));
        if bad.is_empty() {
            return;
        }
        let is_excused = bad.len() <= reading.allowed_bad_rows;
        let rows =
            if bad.len() == 1 { "1 bad row".into() } else { format!("{} bad rows", format::exact(bad.len() as u64)) };
        let title = format!("{rows}, which training {}", if is_excused { "skips" } else { "refuses" });
        form::heading(ui, widgets::strong(ui, title), |ui| {
            if !is_excused {
                offer_to_skip(ui, sheet, reader);
            }
        });
        let (picture, tint) =
            if is_excused { (icons::ICON_WARNING, colours.warning) } else { (icons::ICON_ERROR, colours.error) };
        bad.iter().take(MOST_SHOWN_ROWS).for_each(|row| explain(ui, picture, tint, row, folder));
        if bad.len() > MOST_SHOWN_ROWS {
            form::note(ui, &format!("`tallow data --limit {}` lists them all.", bad.len()), colours.text_weak);
        }
    });
}

/// The limit is the file's, so it covers the bad rows of all its splits.
fn offer_to_skip(ui: &mut Ui, sheet: &Sheet, reader: &str) {
    let readers = &sheet.form.experiment.readers;
    let origin =
        |name: &str| readers.0.get(name).and_then(|it| it.split.as_ref()).map_or(name.into(), |it| it.from.clone());
    let button = widgets::button(ui, Weight::Normal, None, "Skip bad rows");
    if button.on_hover_text("Set `max_errors` to their number; the file stays as it is").clicked() {
        let readings = sheet.scene.borrow().state.preview.iter().flat_map(|preview| &preview.readers);
        let of_file = readings.filter(|(name, _)| readers.has(name) && origin(name) == origin(reader));
        let count: usize = of_file.flat_map(|(_, reading)| reading).map(|reading| reading.bad_rows.len()).sum();
        sheet.set(&KeyPath::of(&["readers", &origin(reader), "max_errors"]), Some((count as i64).into()));
    }
}

/// Why there is nothing to show.
pub fn failure(ui: &mut Ui, sheet: &Sheet, error: &Error) {
    if !sheet.experiment.text_problems.is_empty() && error.diagnostics == sheet.experiment.text_problems {
        let advice = "The data is shown once the mistakes that are marked on the left are mended.";
        return widgets::empty_view(ui, icons::ICON_ERROR, "The experiment has a mistake", advice, |_| {});
    }
    form::heading(ui, widgets::strong(ui, "The data cannot be read"), |ui| {
        if widgets::button(ui, Weight::Normal, Some(icons::ICON_REFRESH), "Try again").clicked() {
            sheet.queue(DataAction::Read);
        }
    });
    ScrollArea::vertical().id_salt("failure").auto_shrink(false).show(ui, |ui| {
        for diagnostic in error.diagnostics.iter().take(MOST_SHOWN_ROWS) {
            sheet.scene.borrow_mut().diagnostic(ui, diagnostic, &sheet.form.experiment.folder);
        }
    });
}
