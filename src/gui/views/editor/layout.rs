//! Sets the editor's text in colour, a line at a time, so that a node's line can wrap short of its figures.

use std::sync::Arc;

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{Align, Color32, Galley, Ui};

use super::highlight::{self, Syntax};
use crate::gui::look::tokens::{Colours, colours, font, size};

/// The key of `[network]` on each line that gives an expression, by line from 0.
pub fn node_lines(text: &str) -> Vec<(usize, &str)> {
    let (mut nodes, mut line) = (Vec::new(), 0);
    for (bytes, syntax) in highlight::pieces(text) {
        let value = text[bytes.end..].trim_start_matches([' ', '\t', '=']);
        if syntax == Syntax::Node && value.starts_with(['"', '\'']) {
            nodes.push((line, text[bytes.clone()].trim_matches(['"', '\''])));
        }
        line += text[bytes].matches('\n').count();
    }
    nodes
}

pub fn galley(ui: &Ui, text: &str, width: f32, figures_width: f32) -> Arc<Galley> {
    let colours = colours(ui);
    let empty_line = || {
        let mut job = LayoutJob::simple_format(String::new(), text_format(colours.text));
        (job.wrap.max_width, job.keep_trailing_whitespace) = (width, true);
        job
    };
    let mut lines: Vec<LayoutJob> = text.split('\n').map(|_| empty_line()).collect();
    let mut line = 0;
    for (bytes, syntax) in highlight::pieces(text) {
        for (index, part) in text[bytes].split('\n').enumerate() {
            line += usize::from(index > 0);
            lines[line].append(part, 0.0, text_format(colour(syntax, colours)));
        }
    }
    node_lines(text).into_iter().for_each(|(line, _)| lines[line].wrap.max_width = width - figures_width);
    let galleys: Vec<_> = ui.fonts_mut(|fonts| lines.into_iter().map(|line| fonts.layout_job(line)).collect());
    let whole = LayoutJob::simple_format(text.into(), text_format(colours.text));
    Arc::new(Galley::concat(Arc::new(whole), &galleys, ui.pixels_per_point()))
}

fn text_format(colour: Color32) -> TextFormat {
    TextFormat { line_height: Some(size::CODE_LINE), valign: Align::Center, ..TextFormat::simple(font::CODE, colour) }
}

fn colour(syntax: Syntax, colours: &Colours) -> Color32 {
    match syntax {
        Syntax::Plain | Syntax::Key => colours.text,
        Syntax::Node => colours.text_strong,
        Syntax::Punctuation | Syntax::Argument => colours.text_weak,
        Syntax::Comment => colours.code_comment,
        Syntax::Table => colours.code_table,
        Syntax::String => colours.code_string,
        Syntax::Literal => colours.code_number,
        Syntax::Function => colours.code_function,
    }
}
