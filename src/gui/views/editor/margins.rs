//! What stands beside the editor's text: line numbers on the left, shapes and parameter counts on the right.

use std::collections::HashMap;

use eframe::egui::layers::ShapeIdx;
use eframe::egui::text_edit::TextEditOutput;
use eframe::egui::{Align, Align2, Layout, Margin, Rangef, Rect, Shape, Ui, UiBuilder, pos2};

use super::layout;
use crate::gui::look::tokens::{colours, font, space};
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
        let found = |(line, name)| Some((line, *by_name.get(name)?));
        let nodes: HashMap<_, _> = layout::node_lines(text).into_iter().filter_map(found).collect();
        let digit = ui.fonts_mut(|fonts| fonts.glyph_width(&font::FIGURES, '0'));
        let longest_shape = nodes.values().map(|node| node.shape.chars().count()).max();
        let width = |characters: usize| (digit * characters as f32).ceil() + space::NORMAL;
        Self {
            nodes,
            are_stale: experiment.nodes_are_stale,
            number_width: width(text.split('\n').count().to_string().len().max(2)) + space::WIDE,
            shape_width: width(longest_shape.unwrap_or(0).min(LONGEST_SHAPE)),
            count_width: width(COUNT_WIDTH) + space::TIGHT,
        }
    }

    /// Only the left margin is set aside: most lines have no figures, and may run to the edge.
    pub fn around_text(&self) -> Margin {
        Margin { left: (self.number_width + space::TIGHT) as i8, ..widgets::margin(space::WIDE, space::NORMAL) }
    }

    pub fn figures_width(&self) -> f32 {
        self.shape_width + self.count_width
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
                    self.figures(ui, node, first.with_max_x(band.right() - space::WIDE));
                }
            }
            (line, first_row) = (line + 1, first_row + rows.len());
        }
    }

    /// Fills the right end of the `row`.
    fn figures(&self, ui: &mut Ui, node: &Summary, row: Rect) {
        let colours = colours(ui);
        let colour = if self.are_stale { colours.text_faint.gamma_multiply(0.7) } else { colours.text_weak };
        let mut cell = |right: f32, width: f32, text: &str| {
            let rect = Rect::from_x_y_ranges(right - width..=right, row.y_range());
            let builder = UiBuilder::new().id_salt(&node.name).max_rect(rect);
            let mut ui = ui.new_child(builder.layout(Layout::right_to_left(Align::Center)));
            widgets::line(&mut ui, widgets::figures(text, colour)).on_hover_text(details(node));
        };
        cell(row.right() - self.count_width, self.shape_width, &node.shape);
        if node.parameters > 0 {
            cell(row.right(), self.count_width, &format::count(node.parameters as f64));
        }
    }
}

fn details(Summary { name, shape, parameters, flops, .. }: &Summary) -> String {
    format!("{name}: {shape}\n{}", cost(*parameters, *flops))
}

pub fn cost(parameters: u64, flops: u64) -> String {
    format!("{} parameters\n{} operations a sample", format::exact(parameters), format::exact(flops))
}
