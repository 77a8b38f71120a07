//! What stands beside the editor's text: line numbers on the left, shapes and parameter counts on the right.

use std::collections::HashMap;

use eframe::egui::layers::ShapeIdx;
use eframe::egui::text_edit::TextEditOutput;
use eframe::egui::{Align, Align2, Layout, Margin, Rangef, Rect, Shape, Ui, UiBuilder, pos2};

use super::highlight::{self, Syntax};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::Experiment;
use crate::network::Summary;

/// As wide as `4.16 k`, in characters.
const COUNT_WIDTH: usize = 6;
const LONGEST_SHAPE: usize = 18;

pub struct Margins<'a> {
    /// By line, from 0. Nodes are found by name, so that they stay with their lines while the text has mistakes.
    nodes: HashMap<usize, &'a Summary>,
    /// Whether the shapes date from before a mistake.
    are_stale: bool,
    number_width: f32,
    shape_width: f32,
    count_width: f32,
}

impl<'a> Margins<'a> {
    pub fn new(ui: &Ui, experiment: &'a Experiment, text: &str) -> Self {
        let by_name: HashMap<_, _> = experiment.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
        let (mut nodes, mut line) = (HashMap::new(), 0);
        for (bytes, syntax) in highlight::pieces(text) {
            let piece = &text[bytes];
            if syntax == Syntax::Node {
                nodes.extend(by_name.get(piece.trim_matches(['"', '\''])).map(|node| (line, *node)));
            }
            line += piece.matches('\n').count();
        }
        let digit = ui.fonts_mut(|fonts| fonts.glyph_width(&font::FIGURES, '0'));
        let longest_shape = experiment.nodes.iter().map(|node| node.shape.chars().count()).max();
        let width = |characters: usize| (digit * characters as f32).ceil() + space::NORMAL;
        Self {
            nodes,
            are_stale: experiment.nodes_are_stale,
            number_width: width((line + 1).to_string().len().max(2)) + space::WIDE,
            shape_width: width(longest_shape.unwrap_or(0).min(LONGEST_SHAPE)),
            count_width: width(COUNT_WIDTH),
        }
    }

    /// Only the left margin is set aside: most lines have no figures, and may run to the edge.
    pub fn around_text(&self) -> Margin {
        Margin { left: (self.number_width + space::TIGHT) as i8, ..widgets::margin(space::WIDE, space::NORMAL) }
    }

    pub fn number_column(&self, output: &TextEditOutput) -> Rangef {
        let left = output.response.rect.left();
        Rangef::new(left, left + self.number_width)
    }

    pub fn paint(&self, ui: &mut Ui, output: &TextEditOutput, behind_text: ShapeIdx) {
        let colours = colours(ui);
        let cursor = output.cursor_range.map(|range| output.galley.layout_from_cursor(range.primary).row);
        let (mut line, mut first_row) = (0, 0);
        for rows in output.galley.rows.split_inclusive(|row| row.ends_with_newline) {
            let place = |row: usize| rows[row].rect().translate(output.galley_pos.to_vec2());
            let (first, last) = (place(0), place(rows.len() - 1));
            let band = Rect::from_x_y_ranges(output.response.rect.x_range(), first.top()..=last.bottom());
            if ui.is_rect_visible(band) {
                let has_cursor = cursor.is_some_and(|row| (first_row..first_row + rows.len()).contains(&row));
                if has_cursor {
                    ui.painter().set(behind_text, Shape::rect_filled(band, 0, colours.current_line));
                }
                let corner = pos2(self.number_column(output).max - space::NORMAL, first.center().y);
                let colour = if has_cursor { colours.text } else { colours.text_faint };
                ui.painter().text(corner, Align2::RIGHT_CENTER, line + 1, font::FIGURES, colour);
                if let Some(node) = self.nodes.get(&line) {
                    self.figures(ui, node, last.with_min_x(last.right()).with_max_x(band.right() - space::WIDE));
                }
            }
            (line, first_row) = (line + 1, first_row + rows.len());
        }
    }

    /// Fills the `room` after a line's text. Columns give way to a long line, and the shape is the last to go.
    fn figures(&self, ui: &mut Ui, node: &Summary, room: Rect) {
        let colours = colours(ui);
        let colour = if self.are_stale { colours.text_faint.gamma_multiply(0.7) } else { colours.text_weak };
        let mut cell = |rect: Rect, text: String| {
            let builder =
                UiBuilder::new().id_salt(&node.name).max_rect(rect).layout(Layout::right_to_left(Align::Center));
            let mut ui = ui.new_child(builder);
            ui.spacing_mut().interact_size.y = size::CODE_LINE;
            widgets::line(&mut ui, widgets::figures(text, colour));
        };
        let has_columns = room.width() >= self.shape_width + self.count_width;
        let shape_end = room.right() - if has_columns { self.count_width } else { 0.0 };
        if room.width() >= self.count_width {
            cell(room.with_min_x(room.left() + space::NORMAL).with_max_x(shape_end), node.shape.clone());
        }
        if has_columns && node.parameters > 0 {
            cell(room.with_min_x(shape_end), format::count(node.parameters as f64));
        }
    }
}
