//! Samples that are nothing but labels and rows, as one table.

use eframe::egui::{Align, Color32, FontId, Layout, RichText, Role, ScrollArea, Sense, Ui, WidgetInfo};
use egui_extras::TableBuilder;

use super::description;
use super::paint::cell_text;
use crate::data::explore::{Cell, Content, Sample};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};

/// The rows that decide how wide a column is, and how many decimals it has.
const MEASURED_ROWS: usize = 24;
const WIDEST_COLUMN: f32 = 200.0;

struct Column<'a> {
    heading: &'a str,
    is_numeric: bool,
    decimals: usize,
    width: f32,
}

/// Returns the row that was clicked.
pub fn show(ui: &mut Ui, samples: &[Sample], caption: impl Fn(usize) -> String) -> Option<usize> {
    let (colours, columns, has_captions) = (colours(ui), columns(ui, samples), !caption(0).is_empty());
    let file = samples[0].place.as_ref().map(|place| format::name(place.path())).unwrap_or_default();
    let first_width = text_width(ui, &file, font::BODY).max(text_width(ui, "line 000000", font::FIGURES));
    let caption_width = has_captions.then(|| text_width(ui, &format!("{}000", caption(0)), font::FIGURES));
    let widths = [first_width].into_iter().chain(caption_width).chain(columns.iter().map(|column| column.width));
    let mut clicked = None;
    ScrollArea::horizontal().id_salt("sample table").auto_shrink(false).show(ui, |ui| {
        ui.visuals_mut().faint_bg_color = colours.current_line;
        let table = TableBuilder::new(ui).striped(true).sense(Sense::click()).auto_shrink(false);
        let table = widths.fold(table, |table, width| table.column(egui_extras::Column::exact(width).clip(true)));
        let table = table.header(size::CONTROL, |mut row| {
            row.col(|ui| cell(ui, false, widgets::weak(ui, &file)));
            has_captions.then(|| row.col(|_| {}));
            for column in &columns {
                row.col(|ui| cell(ui, column.is_numeric, widgets::weak(ui, column.heading)));
            }
        });
        table.body(|body| {
            body.rows(size::CODE_LINE, samples.len(), |mut row| {
                let (index, sample) = (row.index(), &samples[row.index()]);
                let (_, origin) = row.col(|ui| cell(ui, false, widgets::figures(sample.position(), colours.text_weak)));
                origin.widget_info(|| WidgetInfo::labeled(Role::Button, true, description(sample, &caption(index))));
                has_captions
                    .then(|| row.col(|ui| cell(ui, false, widgets::figures(caption(index), colours.accent_text))));
                for (column, (_, value)) in columns.iter().zip(cells(sample)) {
                    row.col(|ui| {
                        cell(ui, column.is_numeric, widgets::figures(column.text(&value), colours.text_strong))
                    });
                }
                clicked = clicked.or(row.response().clicked().then_some(index));
            });
        });
    });
    clicked
}

fn cell(ui: &mut Ui, is_numeric: bool, text: RichText) {
    let layout = if is_numeric { Layout::right_to_left } else { Layout::left_to_right };
    ui.with_layout(layout(Align::Center), |ui| {
        ui.add_space(space::TIGHT);
        widgets::line(ui, text);
    });
}

/// The heading and the value of each column. Labels and targets come first, since a wide row would push them out of view.
fn cells(sample: &Sample) -> Vec<(&str, Cell)> {
    let (mut single, mut wide) = (Vec::new(), Vec::new());
    for part in &sample.parts {
        match &part.content {
            Content::Label(label) => single.push((part.name.as_str(), Cell::Word(label.clone()))),
            Content::Row(cells) if cells.len() == 1 => single.push((cells[0].0.as_str(), cells[0].1.clone())),
            Content::Row(cells) => wide.extend(cells.iter().map(|(name, cell)| (name.as_str(), cell.clone()))),
            _ => {}
        }
    }
    single.append(&mut wide);
    single
}

fn columns<'a>(ui: &Ui, samples: &'a [Sample]) -> Vec<Column<'a>> {
    let rows: Vec<_> = samples.iter().take(MEASURED_ROWS).map(cells).collect();
    let column = |(index, (heading, first)): (usize, &(&'a str, Cell))| {
        let values = || rows.iter().filter_map(|row| Some(&row.get(index)?.1));
        let decimals = values().filter_map(|value| decimals(&cell_text(value))).max().unwrap_or(0);
        let column = Column { heading, is_numeric: matches!(first, Cell::Number(_)), decimals, width: 0.0 };
        let longest = values().map(|value| column.text(value)).max_by_key(String::len).unwrap_or_default();
        let width = text_width(ui, heading, font::BODY).max(text_width(ui, &format!("{longest}0"), font::FIGURES));
        Column { width, ..column }
    };
    rows[0].iter().enumerate().map(column).collect()
}

/// `None` for what has an exponent or is no number.
fn decimals(text: &str) -> Option<usize> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte));
    is_plain.then(|| text.split_once('.').map_or(0, |(_, decimals)| decimals.len()))
}

fn text_width(ui: &Ui, text: &str, font: FontId) -> f32 {
    ui.painter().layout_no_wrap(text.into(), font, Color32::PLACEHOLDER).size().x.min(WIDEST_COLUMN) + space::NORMAL
}

impl Column<'_> {
    fn text(&self, cell: &Cell) -> String {
        match (cell, cell_text(cell)) {
            (Cell::Number(number), text) if decimals(&text).is_some_and(|own| own < self.decimals) => {
                format!("{:.*}", self.decimals, number)
            }
            (_, text) => text,
        }
    }
}
