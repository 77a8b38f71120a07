//! An experiment's mistakes: underlined in its text, and listed below it.

use std::collections::HashSet;
use std::ops::Range;

use eframe::egui::text_edit::TextEditOutput;
use eframe::egui::{Color32, Frame, Panel, Rangef, Rect, ScrollArea, Sense, Shape, Stroke, Ui, pos2};

use crate::diag::{Diagnostic, Place, Span};
use crate::gui::language::{Outline, Spot};
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets;
use crate::gui::model::Experiment;
use crate::gui::views::Scene;

const TALLEST_LIST: f32 = 150.0;

pub fn list(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
    let problems = experiment.problems();
    if problems.is_empty() {
        // The panel's share of automatic ids, so that the text keeps its own when a mistake appears.
        return ui.skip_ahead_auto_ids(1);
    }
    let frame = Frame::new().fill(colours(ui).chrome).inner_margin(space::TIGHT);
    Panel::bottom("problems").resizable(false).frame(frame).show(ui, |ui| {
        ScrollArea::vertical().max_height(TALLEST_LIST).min_scrolled_height(TALLEST_LIST).show(ui, |ui| {
            problems.iter().for_each(|problem| scene.diagnostic(ui, problem, &experiment.folder));
        });
    });
}

/// `gutter` gets a mark on each line that has a mistake.
pub fn underline(ui: &Ui, output: &TextEditOutput, experiment: &Experiment, gutter: Rangef) {
    let (text, colours) = (output.galley.text(), colours(ui));
    for (index, (bytes, problem)) in located(experiment, text).enumerate() {
        for (row, rect) in rows(output, bytes).into_iter().enumerate() {
            ui.painter().add(squiggle(rect, colours.error));
            let mark = Rect::from_x_y_ranges(gutter.min..=gutter.min + 2.0, rect.y_range());
            ui.painter().rect_filled(mark, 0, colours.error);
            ui.interact(rect, output.response.id.with((index, row)), Sense::hover()).on_hover_ui(|ui| {
                ui.label(widgets::prose(&problem.message, colours.text_strong));
                problem.hint.iter().for_each(|hint| drop(ui.label(widgets::prose(hint, colours.text_weak))));
            });
        }
    }
}

/// The problems that lie in `text`, with their bytes there.
pub fn located<'a>(experiment: &'a Experiment, text: &'a str) -> impl Iterator<Item = (Range<usize>, &'a Diagnostic)> {
    experiment
        .problems()
        .iter()
        .filter_map(|problem| Some((locate(problem.place.as_ref()?, experiment, text)?, problem)))
}

pub fn keys_with_mistakes<'a>(experiment: &Experiment, outline: &'a Outline) -> HashSet<&'a Spot> {
    located(experiment, &outline.text).filter_map(|(bytes, _)| outline.entry_at(bytes.start)?.spot.as_ref()).collect()
}

pub fn locate(place: &Place, experiment: &Experiment, text: &str) -> Option<Range<usize>> {
    match place {
        _ if place.path() != experiment.file() => None,
        Place::Span(span) => Some(follow_edit(span, text)),
        Place::File { line, .. } => {
            let start = text.split_inclusive('\n').take(line.as_ref()?.saturating_sub(1)).map(str::len).sum();
            Some(start..start + text[start..].lines().next().map_or(0, str::len))
        }
    }
}

/// Where `span` lies in `text`, which may have been typed in since it was checked.
fn follow_edit(span: &Span, text: &str) -> Range<usize> {
    let old = &span.source.text;
    let kept_start = old.bytes().zip(text.bytes()).take_while(|(a, b)| a == b).count();
    let moved = |byte: usize| {
        let from_end = old.len() - byte;
        text.floor_char_boundary(if byte <= kept_start {
            byte
        } else {
            text.len().saturating_sub(from_end).max(kept_start)
        })
    };
    moved(span.bytes.start)..moved(span.bytes.end)
}

/// The rectangles on screen that `bytes` of the text take up, at least one character wide.
pub fn rows(output: &TextEditOutput, bytes: Range<usize>) -> Vec<Rect> {
    let galley = &output.galley;
    let [start, end] =
        super::characters(galley.text(), bytes).sorted_cursors().map(|end| galley.layout_from_cursor(end));
    let part = |index: usize| {
        let (row, rect) = (&galley.rows[index], galley.rows[index].rect());
        let left = if index == start.row { row.pos.x + row.x_offset(start.column) } else { rect.left() };
        let right = if index == end.row { row.pos.x + row.x_offset(end.column) } else { rect.right() };
        let columns = left..=right.max(left + size::CODE_LINE / 2.0);
        Rect::from_x_y_ranges(columns, rect.y_range()).translate(output.galley_pos.to_vec2())
    };
    (start.row..=end.row).map(part).collect()
}

fn squiggle(under: Rect, colour: Color32) -> Shape {
    const HALF_WAVE: f32 = 2.0;
    let corner = |index: usize| {
        pos2(under.left() + index as f32 * HALF_WAVE, under.bottom() - 1.0 - (index % 2) as f32 * HALF_WAVE)
    };
    Shape::line((0..=(under.width() / HALF_WAVE) as usize).map(corner).collect(), Stroke::new(1.0, colour))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diag::Source;

    #[test]
    fn an_underline_stays_with_its_word_while_typing() {
        let span = Span::new(&Source::new("experiment.toml", "a = rleu(x)"), 4..8);
        for (text, expected) in
            [("é\na = rleu(x)", "rleu"), ("a = rleu(x, 3)", "rleu"), ("a = reu(x)", "reu"), ("", "")]
        {
            assert_eq!(&text[follow_edit(&span, text)], expected);
        }
    }
}
