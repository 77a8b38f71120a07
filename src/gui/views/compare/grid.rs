//! Draws the table. Only the rows in sight are drawn, and the headings and the names stay in place as the rest scrolls.

use std::cmp::Ordering;

use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Align, Color32, FontId, Painter, Rect, Response, Role, ScrollArea, Sense, Stroke, StrokeKind, Ui, Vec2, WidgetInfo,
    pos2, vec2,
};
use egui_material_icons::icons;

use super::Scene;
use crate::compare::table::{Cell, Column, Kind, Row, Table};
use crate::gui::action::{CompareAction, ViewAction};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets;
use crate::gui::model::comparison::{Choices, Page};

const ROW_HEIGHT: f32 = size::CONTROL;
const HEADING_HEIGHT: f32 = 28.0;
const WIDEST_COLUMN: f32 = 260.0;
/// The rows that decide how wide the columns are.
const MEASURED_ROWS: usize = 32;
/// Before a row's name stand its box and its dot, and after it its pin.
const NAME_INDENT: f32 = 46.0;
const BOX_SIDE: f32 = 12.0;

pub fn height(rows: usize) -> f32 {
    HEADING_HEIGHT + rows as f32 * ROW_HEIGHT + space::WIDE
}

struct Grid<'a> {
    table: &'a Table,
    /// The left edge of each column, and the right edge of the last.
    edges: Vec<f32>,
    /// How much of each column's width is for the differences from the baseline.
    delta_widths: Vec<f32>,
    /// The room on the screen, and how far the columns after the first have scrolled.
    frame: Rect,
    shift: f32,
}

/// Returns the row under the pointer.
pub fn show(ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) -> Option<usize> {
    let (state, frame) = (scene.state, ui.available_rect_before_wrap());
    let mut grid = Grid::new(ui, &state.comparison.sheet.table, frame);
    let (rows, picked, mut pointed_at) = (&grid.table.rows, state.picked_rows(), None);
    ui.spacing_mut().item_spacing.y = 0.0;
    let (_, heading) = ui.allocate_space(vec2(frame.width(), HEADING_HEIGHT));
    ScrollArea::both().id_salt(choices.page as u8).auto_shrink(false).show_viewport(ui, |ui, view| {
        ui.set_min_size(vec2(grid.edges[grid.edges.len() - 1], rows.len() as f32 * ROW_HEIGHT + space::NORMAL));
        grid.shift = view.left();
        let first = (view.top() / ROW_HEIGHT) as usize;
        for (index, row) in rows.iter().enumerate().skip(first).take((view.height() / ROW_HEIGHT) as usize + 2) {
            let rect = Rect::from_min_size(
                pos2(frame.left(), ui.max_rect().top() + index as f32 * ROW_HEIGHT),
                vec2(frame.width(), ROW_HEIGHT),
            );
            let is_picked = picked.iter().any(|own| std::ptr::eq(*own, row));
            pointed_at =
                pointed_at.or(grid.row(ui, scene, choices, rect, index, is_picked).contains_pointer().then_some(index));
        }
    });
    grid.headings(
        ui,
        heading,
        if choices.page == Page::Runs { &mut choices.layout.sort } else { &mut choices.sweep_sort },
    );
    pointed_at
}

fn font_of(column: &Column) -> FontId {
    if column.kind == Kind::Text { font::BODY } else { font::FIGURES }
}

impl<'a> Grid<'a> {
    fn new(ui: &Ui, table: &'a Table, frame: Rect) -> Self {
        let width = |text: Option<String>, font| {
            ui.painter().layout_no_wrap(text.unwrap_or_default(), font, Color32::PLACEHOLDER).size().x
        };
        let rows = || table.rows.iter().step_by(table.rows.len().div_ceil(MEASURED_ROWS).max(1));
        let (mut edges, mut delta_widths) = (vec![0.0], Vec::new());
        for (place, column) in table.columns.iter().enumerate() {
            let texts = rows().map(|row| column.text(&row.cells[place]));
            let text = match column.kind {
                Kind::Text => texts.map(|text| width(Some(text), font::BODY)).fold(0.0, f32::max),
                _ => width(texts.max_by_key(String::len), font::FIGURES),
            };
            let delta = rows().filter_map(|row| Some(column.delta(row, &row.cells[place])?.1)).max_by_key(String::len);
            delta_widths.push(delta.map_or(0.0, |delta| width(Some(delta), font::FIGURES) + space::NORMAL));
            let inner = (text + delta_widths[place])
                .max(width(Some(table.heading(place).into()), font::SMALL))
                .min(WIDEST_COLUMN);
            let around = if place == 0 { NAME_INDENT + size::CONTROL + space::NORMAL } else { space::SECTION };
            edges.push(
                edges[place] + (inner + around).ceil().min(if place == 0 { 0.45 * frame.width() } else { f32::MAX }),
            );
        }
        Self { table, edges, delta_widths, frame, shift: 0.0 }
    }

    /// The room for a column's text within `line`, and a painter that keeps it off the names.
    fn cell(&self, ui: &Ui, line: Rect, place: usize) -> (Rect, Painter) {
        let x = |edge: usize| self.frame.left() + self.edges[edge] - if place == 0 { 0.0 } else { self.shift };
        let (before, after) = if place == 0 { (NAME_INDENT, size::CONTROL) } else { (space::WIDE, space::WIDE - 1.0) };
        let clip = if place == 0 { line } else { line.with_min_x(self.frame.left() + self.edges[1]) };
        (line.with_min_x(x(place) + before).with_max_x(x(place + 1) - after), ui.painter().with_clip_rect(clip))
    }

    fn headings(&self, ui: &Ui, line: Rect, sort: &mut Option<(String, bool)>) {
        let colours = colours(ui);
        for (place, column) in self.table.columns.iter().enumerate() {
            let (room, painter) = self.cell(ui, line, place);
            let target = room.expand2(vec2(space::WIDE, 0.0)).intersect(painter.clip_rect());
            if !target.is_positive() {
                continue;
            }
            let response = ui.interact(target, ui.scope_id().with(("heading", place)), Sense::click());
            response.widget_info(|| WidgetInfo::labeled(Role::Button, true, format!("Sort by {}", column.name)));
            let way = sort.as_ref().filter(|(name, _)| *name == column.name).map(|(_, is_reversed)| *is_reversed);
            let colour = if way.is_some() || response.hovered() || response.has_focus() {
                colours.text_strong
            } else {
                colours.text_weak
            };
            let written = write(&painter, room, self.table.heading(place), font::SMALL, colour, column.is_numeric());
            if let Some(is_reversed) = way {
                let rises = is_reversed == (column.kind == Kind::Score { maximizes: true });
                painter.text(
                    written.right_center() + vec2(2.0, 0.0),
                    eframe::egui::Align2::LEFT_CENTER,
                    if rises { "↑" } else { "↓" },
                    font::SMALL,
                    colours.accent_text,
                );
            }
            if response.on_hover_text(format!("Sort by {}", column.name)).clicked() {
                *sort = (way != Some(true)).then(|| (column.name.clone(), way.is_some()));
            }
        }
        ui.painter().hline(line.x_range(), line.bottom() - 0.5, Stroke::new(1.0, colours.border));
        if self.shift > 0.0 {
            ui.painter().vline(
                self.frame.left() + self.edges[1],
                self.frame.y_range(),
                Stroke::new(1.0, colours.border),
            );
        }
    }

    fn row(
        &self,
        ui: &Ui,
        scene: &mut Scene,
        choices: &mut Choices,
        line: Rect,
        index: usize,
        is_picked: bool,
    ) -> Response {
        let (row, colours, id) = (&self.table.rows[index], colours(ui), ui.scope_id().with(index));
        let response = ui.interact(line, id, Sense::click());
        response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_picked, format!("Row {}", row.label)));
        let is_lit = response.contains_pointer() || response.has_focus();
        if is_picked || is_lit {
            ui.painter().rect_filled(line, 0, colours.selected.gamma_multiply(if is_picked { 1.0 } else { 0.55 }));
        }
        (0..self.table.columns.len()).for_each(|place| self.paint_cell(ui, line, row, place));
        let dot = line.left_center() + vec2(NAME_INDENT - space::WIDE, 0.0);
        ui.painter().circle_filled(dot, 4.0, colours.runs[scene.state.comparison.sheet.colours[index]]);

        let is_toggled = choices.page == Page::Runs && self.controls(ui, scene, &response, row, is_picked, is_lit);
        if is_toggled || (response.clicked() && ui.input(|input| input.modifiers.command || input.modifiers.shift)) {
            choices.picked.retain(|run| !row.runs.contains(run));
            choices.picked.extend((!is_picked).then(|| row.runs[0].clone()));
        } else if response.clicked() {
            pick(scene, choices, row);
        }
        response
    }

    /// The row's box and its pin. Returns whether the box was clicked.
    fn controls(
        &self,
        ui: &Ui,
        scene: &mut Scene,
        response: &Response,
        row: &Row,
        is_picked: bool,
        is_lit: bool,
    ) -> bool {
        let (line, colours) = (response.rect, colours(ui));
        let at =
            |x: f32| Rect::from_center_size(pos2(self.frame.left() + x, line.center().y), Vec2::splat(size::CONTROL));
        let pin = ui.interact(at(self.edges[1] - size::CONTROL / 2.0), response.id.with("pin"), Sense::click());
        let name = format!("{} {}", if row.is_baseline { "Unpin" } else { "Pin" }, row.label);
        pin.widget_info(|| WidgetInfo::labeled(Role::Button, true, &name));
        if row.is_baseline || is_lit || pin.has_focus() {
            let colour = if row.is_baseline {
                colours.accent_text
            } else if pin.hovered() {
                colours.text_strong
            } else {
                colours.text_faint
            };
            widgets::paint_icon(ui, pin.rect, icons::ICON_KEEP, colour);
        }
        if pin
            .on_hover_text(if row.is_baseline { "This is the baseline. Click to unpin" } else { "Pin as the baseline" })
            .clicked()
        {
            scene.queue(CompareAction::Pin(row.runs.clone()));
        }
        let tick = ui.interact(at(space::NORMAL + BOX_SIDE / 2.0), response.id.with("box"), Sense::click());
        tick.widget_info(|| WidgetInfo::selected(Role::CheckBox, true, is_picked, format!("Select {}", row.label)));
        let square = Rect::from_center_size(tick.rect.center(), Vec2::splat(BOX_SIDE));
        let edge = if tick.hovered() || tick.has_focus() { colours.text } else { colours.text_faint };
        if is_picked {
            ui.painter().rect_filled(square, 3, colours.accent);
            let mark = [vec2(-3.0, 0.0), vec2(-1.0, 2.5), vec2(3.0, -2.5)].map(|corner| square.center() + corner);
            ui.painter().line(mark.into(), Stroke::new(1.5, colours.on_accent));
        } else {
            ui.painter().rect_stroke(square, 3, Stroke::new(1.0, edge), StrokeKind::Inside);
        }
        tick.on_hover_text("Select two rows to set them against each other").clicked()
    }

    fn paint_cell(&self, ui: &Ui, line: Rect, row: &Row, place: usize) {
        let (column, cell, colours) = (&self.table.columns[place], &row.cells[place], colours(ui));
        let (room, painter) = self.cell(ui, line, place);
        if !painter.clip_rect().intersects(room) || *cell == Cell::Blank {
            return;
        }
        if let Some((_, delta, order)) = column.delta(row, cell) {
            let colour = match order {
                Ordering::Less => colours.error,
                Ordering::Equal => colours.text_faint,
                Ordering::Greater => colours.success,
            };
            write(&painter, room, &delta, font::FIGURES, colour, true);
        }
        let text = column.text(cell);
        let colour = match column.kind {
            Kind::Text if column.name == "status" && (text.contains("failed") || text.contains("unreadable")) => {
                colours.error
            }
            Kind::Text if column.name == "status" && text.contains("running") => colours.accent_text,
            Kind::Score { .. } => colours.text_strong,
            Kind::Setting => colours.text,
            _ if place == 0 => colours.text_strong,
            _ => colours.text_weak,
        };
        let room = room.with_max_x(room.right() - self.delta_widths[place]);
        write(&painter, room, &text, font_of(column), colour, column.is_numeric());
        if text.len() as f32 * space::TIGHT > room.width() / 2.0
            && !column.is_numeric()
            && ui.rect_contains_pointer(room)
        {
            let whole = ui.painter().layout_no_wrap(text.clone(), font_of(column), colour).size().x;
            (whole > room.width())
                .then(|| ui.interact(room, ui.scope_id().with("cut cell"), Sense::hover()).on_hover_text(text));
        }
    }
}

/// Makes the row the only one that is picked, and its run the selected one in all tabs.
pub fn pick(scene: &mut Scene, choices: &mut Choices, row: &Row) {
    choices.picked = vec![row.runs[0].clone()];
    if let Some(owner) = scene.state.owner_of(&row.runs[0]).filter(|owner| scene.state.is_selected(owner)) {
        scene.queue(ViewAction::Select { experiment: owner.folder.clone(), run: Some(row.runs[0].clone()) });
    }
}

/// One line, cut short if need be. Returns where it stands.
fn write(painter: &Painter, room: Rect, text: &str, font: FontId, colour: Color32, is_right: bool) -> Rect {
    // The two fonts have their baselines a point apart.
    let room = room.translate(vec2(0.0, if font == font::FIGURES { -1.0 } else { 0.0 }));
    let mut job = LayoutJob::simple_singleline(text.replace(char::is_control, " "), font, colour);
    job.wrap = TextWrapping::truncate_at_width(if is_right { f32::INFINITY } else { room.width() });
    let galley = painter.layout_job(job);
    let side = eframe::egui::Align2([if is_right { Align::Max } else { Align::Min }, Align::Center]);
    let rect = side.align_size_within_rect(galley.size(), room);
    painter.galley(rect.min, galley, colour);
    rect
}
