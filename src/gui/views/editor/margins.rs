//! What stands beside the editor's text: line numbers on the left, and each node's figures on the right.

use eframe::egui::layers::ShapeIdx;
use eframe::egui::text_edit::TextEditOutput;
use eframe::egui::{
    Align, Align2, Label, Layout, Margin, Rangef, Rect, Role, Sense, Shape, Ui, UiBuilder, WidgetInfo, pos2,
};

use crate::gui::action::ViewAction;
use crate::gui::language::{Entry, Outline};
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets;
use crate::gui::model::Experiment;
use crate::gui::model::preferences::{Lens, Tab};
use crate::gui::views::Scene;
use crate::gui::views::network::figures::{Figures, brief_shape};

/// As wide as `4.16 k`, in characters.
const COUNT_WIDTH: usize = 6;
const LONGEST_SHAPE: usize = 18;

pub struct Margins<'a> {
    experiment: &'a Experiment,
    figures: &'a Figures<'a>,
    number_width: f32,
    column_widths: [f32; 3],
}

impl<'a> Margins<'a> {
    pub fn new(ui: &Ui, experiment: &'a Experiment, figures: &'a Figures<'a>, text: &str) -> Self {
        let digit = ui.fonts_mut(|fonts| fonts.glyph_width(&font::FIGURES, '0'));
        let width = |characters: usize| (digit * characters as f32).ceil() + space::WIDE;
        let longest_shape =
            experiment.nodes.iter().map(|node| brief_shape(&node.shape).chars().count()).max().unwrap_or(0);
        let columns = match figures.lens {
            Lens::Shapes => [longest_shape.clamp(COUNT_WIDTH, LONGEST_SHAPE), COUNT_WIDTH, COUNT_WIDTH],
            Lens::Health => [COUNT_WIDTH + 2, COUNT_WIDTH + 2, COUNT_WIDTH],
        };
        let number_width = width(text.split('\n').count().to_string().len().max(2)) + space::NORMAL;
        Self { experiment, figures, number_width, column_widths: columns.map(width) }
    }

    /// Only the left margin is set aside: most lines have no figures, and may run to the edge.
    pub fn around_text(&self) -> Margin {
        Margin { left: (self.number_width + space::TIGHT) as i8, ..widgets::margin(space::WIDE, space::NORMAL) }
    }

    pub fn figures_width(&self) -> f32 {
        self.column_widths.iter().sum()
    }

    pub fn number_column(&self, output: &TextEditOutput) -> Rangef {
        let left = output.response.rect.left();
        Rangef::new(left, left + self.number_width)
    }

    pub fn paint(
        &self,
        ui: &mut Ui,
        scene: &mut Scene,
        output: &TextEditOutput,
        outline: &Outline,
        behind_text: ShapeIdx,
    ) {
        let (colours, numbers) = (colours(ui), self.number_column(output));
        let cursor = output.cursor_range.map(|range| output.galley.layout_from_cursor(range.primary).row);
        let picked = self.experiment.selected_spot().and_then(|spot| outline.find(&spot)).map(|entry| entry.line);
        let (mut first_row, mut bands) = (0, Vec::new());
        for (line, rows) in output.galley.rows.split_inclusive(|row| row.ends_with_newline).enumerate() {
            let place = |row: usize| rows[row].rect().translate(output.galley_pos.to_vec2());
            let (first, last) = (place(0), place(rows.len() - 1));
            let band = Rect::from_x_y_ranges(output.response.rect.x_range(), first.top()..=last.bottom());
            if ui.is_rect_visible(band) {
                let is_lit = picked == Some(line)
                    || cursor.is_some_and(|row| (first_row..first_row + rows.len()).contains(&row));
                bands.extend(is_lit.then(|| Shape::rect_filled(band, 0, colours.current_line)));
                if picked == Some(line) {
                    bands.push(Shape::rect_filled(band.with_max_x(band.left() + 2.0), 0, colours.accent));
                }
                let colour = if is_lit { colours.text } else { colours.text_faint };
                let corner = pos2(numbers.max - space::NORMAL, first.center().y);
                ui.painter().text(corner, Align2::RIGHT_CENTER, line + 1, font::FIGURES, colour);
                if let Some(node) = self.beside(ui, outline, line, first, band.right() - space::WIDE) {
                    scene.queue(ViewAction::SelectNode(Some(node)));
                    scene.queue(ViewAction::ShowTab(Tab::Inspect));
                }
            }
            first_row += rows.len();
        }
        ui.painter().set(behind_text, Shape::Vec(bands));
    }

    /// The figures of a key's line, or the headings on that of `[network]`. Its text fills `row`.
    /// Returns the key of `[network]` whose health was clicked.
    fn beside(&self, ui: &mut Ui, outline: &Outline, line: usize, row: Rect, right: f32) -> Option<String> {
        let mut left = right - self.figures_width();
        let is_clear = row.right() <= left;
        let cells = self.column_widths.map(|width| {
            left += width;
            Rect::from_x_y_ranges(left - width..=left, row.y_range())
        });
        let is_heading = outline.headers.iter().any(|header| header.line == line && header.table == ["network"]);
        if is_heading && is_clear {
            for (cell, heading) in cells.iter().zip(self.figures.headings()) {
                ui.painter().text(
                    cell.right_center(),
                    Align2::RIGHT_CENTER,
                    heading,
                    font::SMALL,
                    colours(ui).text_faint,
                );
            }
        }
        let entry = &outline.entries[outline.entries.binary_search_by_key(&line, |entry| entry.line).ok()?];
        let (path, mut is_clicked) = (self.path(entry)?, false);
        let sense = if self.figures.lens == Lens::Health { Sense::CLICK } else { Sense::hover() };
        for (column, (place, cell)) in cells.into_iter().zip(self.figures.row(&path)).enumerate() {
            if !cell.text.is_empty() {
                let builder = UiBuilder::new().id_salt((line, column)).max_rect(place);
                let mut ui = ui.new_child(builder.layout(Layout::right_to_left(Align::Center)));
                let name = format!("{} of {path}: {}", self.figures.headings()[column], cell.text);
                let label = Label::new(widgets::figures(cell.text, cell.colour)).sense(sense);
                let response = ui.add(label.truncate().show_tooltip_when_elided(false));
                response.widget_info(|| WidgetInfo::labeled(Role::Cell, true, &name));
                is_clicked |= response.on_hover_ui(|ui| self.figures.tooltip(ui, &path)).clicked();
            }
        }
        path.split('.').next().filter(|_| is_clicked).map(String::from)
    }

    fn path(&self, entry: &Entry) -> Option<String> {
        entry.expression.as_ref().and_then(|_| self.experiment.path_of(entry.spot.as_ref()?))
    }
}
