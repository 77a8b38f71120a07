//! The text of `experiment.toml`, with its mistakes underlined and each node's shape and size beside its line.

mod highlight;
mod layout;
mod margins;
mod problems;

use std::ops::Range;
use std::path::Path;

use eframe::egui::text::{CCursor, CCursorRange};
use eframe::egui::text_edit::{TextEditOutput, TextEditState};
use eframe::egui::{Frame, Id, ScrollArea, Shape, TextBuffer, TextEdit, Ui};

use self::margins::Margins;
use super::Scene;
use crate::gui::action::{EditorAction, FileAction, ViewAction};
use crate::gui::command;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::Experiment;
use crate::gui::model::document::{Document, Side};
use crate::run::EXPERIMENT_FILE;

#[derive(Default)]
pub struct Editor {
    /// Carried out at the next drawing, when the text's layout is at hand.
    pub pending: Option<EditorAction>,
}

impl Editor {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment) {
        let Some(document) = &experiment.document else { return };
        widgets::header(ui, |ui| header(ui, scene, experiment, document));
        if document.conflict().is_some() {
            conflict_banner(ui, scene, &experiment.folder);
        }
        problems::list(ui, scene, experiment);
        let scroll = ScrollArea::vertical().id_salt(&experiment.folder).auto_shrink(false).animated(false);
        scroll.show(ui, |ui| self.text(ui, scene, experiment, document));
    }

    fn text(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, document: &Document) {
        let id = Id::unique(("editor", &experiment.folder));
        let mut state = TextEditState::load(ui, id).unwrap_or_default();
        let mut text = document.text().to_owned();
        let selection = state.cursor.char_range().unwrap_or_default();
        let moved_to = self.pending.take().and_then(|action| perform(action, experiment, &text, selection));
        if moved_to.is_some() {
            state.cursor.set_char_range(moved_to);
            // Without the focus, the widget would drop the selection.
            ui.memory_mut(|memory| memory.request_focus(id));
        }
        // The experiment has the history, so that forms share it.
        state.clear_undoer();
        state.store(ui, id);

        let margins = Margins::new(ui, experiment, &text);
        let behind_text = ui.painter().add(Shape::Noop);
        let output = text_edit(ui, id, &mut text, &margins);
        margins.paint(ui, &output, behind_text);
        problems::underline(ui, &output, experiment, margins.number_column(&output));

        if let Some(selection) = moved_to {
            let place = output.galley.pos_from_cursor(selection.primary).translate(output.galley_pos.to_vec2());
            ui.scroll_to_rect(place.expand(2.0 * size::CODE_LINE), None);
        }
        if let Some(now) = output.cursor_range.filter(|now| *now != selection) {
            let line = text.chars().take(now.primary.index.0).filter(|&letter| letter == '\n').count();
            let node = layout::node_lines(&text).into_iter().find(|node| node.0 == line).map(|node| node.1);
            if node != experiment.selected_node.as_deref() {
                scene.queue(ViewAction::SelectNode(node.map(String::from)));
            }
        }
        if text != document.text() {
            scene.edit(text, Some(id));
        }
    }
}

fn header(ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, document: &Document) {
    if document.is_unsaved() {
        scene.button(ui, widgets::Weight::Normal, &command::SAVE);
    }
    ui.add_space(space::TIGHT);
    let parameters: u64 = experiment.nodes.iter().map(|node| node.parameters).sum();
    if parameters > 0 {
        let flops: u64 = experiment.nodes.iter().map(|node| node.flops).sum();
        let detail = margins::cost(parameters, flops);
        ui.label(widgets::weak(ui, format!("{} parameters", format::count(parameters as f64)))).on_hover_text(detail);
    }
    widgets::from_left(ui, |ui| {
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        ui.add_space(space::TIGHT);
        widgets::line(ui, widgets::strong(ui, experiment.name())).on_hover_text(format::path(&experiment.folder));
        widgets::line(ui, widgets::weak(ui, EXPERIMENT_FILE));
    });
}

fn conflict_banner(ui: &mut Ui, scene: &mut Scene, folder: &Path) {
    widgets::banner(ui, colours(ui).warning, |ui| {
        ui.label(widgets::strong(ui, "The file changed while you were editing it"));
        ui.label("Choose the version to go on with. The other is saved as a copy beside it.");
        ui.add_space(space::TIGHT);
        ui.horizontal(|ui| {
            for (side, label) in [(Side::Mine, "Keep my edits"), (Side::File, "Load the file")] {
                if ui.button(label).clicked() {
                    scene.queue(FileAction::Resolve(folder.into(), side));
                }
            }
        });
    });
}

fn text_edit(ui: &mut Ui, id: Id, text: &mut String, margins: &Margins) -> TextEditOutput {
    let mut layouter =
        |ui: &Ui, text: &dyn TextBuffer, width| layout::galley(ui, text.as_str(), width, margins.figures_width());
    let edit = TextEdit::multiline(text).id(id).code_editor().layouter(&mut layouter).cursor_at_end(false);
    let output = edit.frame(Frame::new().inner_margin(margins.around_text())).min_size(ui.available_size()).show(ui);
    output.response.response.clone().accessible_name("Experiment text");
    output
}

/// The selection after `action`, if it does anything.
fn perform(action: EditorAction, experiment: &Experiment, text: &str, now: CCursorRange) -> Option<CCursorRange> {
    match action {
        EditorAction::Reveal(place) => Some(characters(text, problems::locate(&place, experiment, text)?)),
        EditorAction::NextProblem => {
            let mut places: Vec<_> =
                problems::located(experiment, text).map(|(bytes, _)| characters(text, bytes)).collect();
            places.sort_by_key(|place| place.secondary.index);
            let cursor = now.sorted_cursors()[0].index;
            places.iter().find(|place| place.secondary.index > cursor).or(places.first()).copied()
        }
    }
}

fn characters(text: &str, bytes: Range<usize>) -> CCursorRange {
    CCursorRange::two(CCursor::end_of_str(&text[..bytes.start]), CCursor::end_of_str(&text[..bytes.end]))
}
