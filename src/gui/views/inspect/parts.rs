//! What the pages of the Inspect tab and the explanation of a step share.

use eframe::egui::{Align, Align2, Color32, Frame, Layout, Rect, Response, Sense, Ui, vec2};
use egui_material_icons::icons;

use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::Asked;
use crate::gui::model::Run;
use crate::gui::model::inspection::Listed;
use crate::gui::views::{sample, scene};
use crate::train::Number;

pub fn from_right() -> Layout {
    Layout::right_to_left(Align::Center)
}

/// A line above a chart or a list.
pub fn heading(ui: &mut Ui, title: &str, detail: &str, buttons: impl FnOnce(&mut Ui)) {
    ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), from_right(), |ui| {
        buttons(ui);
        widgets::from_left(ui, |ui| {
            widgets::line(ui, widgets::strong(ui, title));
            widgets::line(ui, widgets::weak(ui, detail));
        });
    });
}

/// The answer, if it has come. Otherwise fills the room with what is being done, or with why it failed.
pub fn awaited<'a, T>(ui: &mut Ui, asked: &'a Asked<T>, doing: &str, run: &Run) -> Option<&'a T> {
    match asked {
        Asked::Given(answer) => return Some(answer),
        Asked::Failed(error) => drop(Frame::new().inner_margin(space::WIDE).show(ui, |ui| {
            for diagnostic in &error.diagnostics {
                scene::explain(ui, icons::ICON_ERROR, colours(ui).error, diagnostic, &run.folder);
            }
        })),
        Asked::Waiting(fraction) if !doing.is_empty() => {
            widgets::empty_view(ui, icons::ICON_HOURGLASS, doing, "", |ui| {
                fraction.iter().for_each(|&fraction| widgets::progress_bar(ui, fraction, colours(ui).accent));
            })
        }
        _ => {}
    }
    None
}

/// Fills the room, and returns the id of the one that was clicked.
pub fn samples(ui: &mut Ui, listed: &Listed) -> Option<u64> {
    let caption = |index: usize| format!("loss {}", Number(listed.losses[index]));
    sample::gallery(ui, &listed.samples, caption).map(|index| listed.samples[index].id)
}

/// Such as `The worst 120 of 3,000`.
pub fn extent(listed: &Listed) -> String {
    match (listed.samples.len(), format::exact(listed.count as u64)) {
        (shown, all) if shown < listed.count => format!("The worst {shown} of {all}"),
        (1, _) => "1 sample".into(),
        (_, all) => format!("{all} samples, worst first"),
    }
}

/// A table of names, with figures to their right in columns of these widths.
#[derive(Clone, Copy)]
pub struct Columns<'a>(pub &'a [f32]);

impl Columns<'_> {
    /// The name's, and then each figure's.
    fn cells(self, row: Rect) -> impl Iterator<Item = (Option<usize>, Rect)> {
        let row = row.shrink2(vec2(space::NORMAL, 0.0));
        let name = row.with_max_x(row.right() - self.0.iter().sum::<f32>());
        let figures = self.0.iter().enumerate().scan(name.right(), move |left, (column, width)| {
            *left += width;
            Some((Some(column), row.with_min_x(*left - width).with_max_x(*left)))
        });
        [(None, name)].into_iter().chain(figures)
    }

    /// Each figure's heading comes with its help.
    pub fn headings(self, ui: &mut Ui, name: &str, figures: &[(&str, &str)]) {
        let (id, row) = ui.allocate_space(vec2(ui.available_width(), size::CONTROL));
        for (column, cell) in self.cells(row) {
            let (text, align) =
                column.map_or((name, Align2::LEFT_CENTER), |column| (figures[column].0, Align2::RIGHT_CENTER));
            ui.painter().text(align.pos_in_rect(&cell), align, text, font::SMALL, colours(ui).text_weak);
            if let Some(column) = column {
                ui.interact(cell, id.with(column), Sense::hover()).on_hover_text(figures[column].1);
            }
        }
        ui.painter().hline(row.x_range(), row.bottom(), (1.0, colours(ui).border));
    }

    /// `paint` gets each cell, with its column or `None` for the name.
    pub fn row(
        self,
        ui: &mut Ui,
        label: &str,
        is_selected: bool,
        mut paint: impl FnMut(&Ui, Option<usize>, Rect),
    ) -> Response {
        let response = widgets::row(ui, label, is_selected, |_| {});
        if ui.is_rect_visible(response.rect) {
            self.cells(response.rect).for_each(|(column, cell)| paint(ui, column, cell));
        }
        response
    }
}

pub fn paint_name(ui: &Ui, cell: Rect, name: &str, colour: Color32) {
    ui.painter_at(cell).text(cell.left_center(), Align2::LEFT_CENTER, name, font::CODE, colour);
}

pub fn paint_figure(ui: &Ui, cell: Rect, text: &str, colour: Color32) {
    ui.painter().text(cell.right_center(), Align2::RIGHT_CENTER, text, font::FIGURES, colour);
}

/// A figure of which only the size matters.
pub fn paint_size(ui: &Ui, cell: Rect, size: Option<f64>) {
    if let Some(size) = size {
        paint_figure(
            ui,
            cell,
            &format::brief(size),
            if size.is_finite() { colours(ui).text } else { colours(ui).error },
        );
    }
}
