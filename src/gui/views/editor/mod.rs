//! The text of `experiment.toml`, with its mistakes underlined and each node's figures beside its line.

mod assist;
mod layout;
mod margins;
mod problems;

use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use eframe::egui::text::{CCursor, CCursorRange};
use eframe::egui::text_edit::{TextEditOutput, TextEditState};
use eframe::egui::{Event, EventFilter, Frame, Id, ScrollArea, Shape, TextBuffer, TextEdit, Ui};

pub use self::assist::describe;
use self::assist::{Assist, Subject};
use self::layout::Typesetter;
use self::margins::Margins;
pub use self::problems::keys_with_mistakes;
use super::Scene;
use super::network::figures::Figures;
use crate::gui::action::{EditorAction, NetworkAction};
use crate::gui::language::{Outline, Spot, rewrite};
use crate::gui::look::tokens::size;
use crate::gui::model::Experiment;
use crate::gui::model::document::Document;

#[derive(Default)]
pub struct Editor {
    /// Carried out at the next drawing, when the text's layout is at hand.
    pub pending: Option<EditorAction>,
    pub has_focus: bool,
    typesetter: Typesetter,
    assist: Assist,
    /// The experiment and its text as last drawn, by which a change from elsewhere is noticed.
    drawn: Option<(PathBuf, String)>,
    /// The selected key, as far as the editor has followed it.
    picked: Option<Spot>,
}

/// The text as this frame changes it before the widget gets it.
struct Draft {
    text: String,
    selection: Range<usize>,
    is_moved: bool,
    takes_focus: bool,
}

impl Draft {
    fn show(&mut self, bytes: Range<usize>) {
        (self.selection, self.is_moved) = (bytes, true);
    }

    fn select(&mut self, bytes: Range<usize>) {
        self.show(bytes);
        self.takes_focus = true;
    }

    /// Leaves the cursor after the new text, or that selected if it has several lines.
    fn replace(&mut self, (bytes, new): (Range<usize>, String)) {
        let end = bytes.start + new.len();
        self.select(if new.contains('\n') { bytes.start } else { end }..end);
        self.text.replace_range(bytes, &new);
    }
}

impl Editor {
    pub fn outline_of(&mut self, text: &str) -> Rc<Outline> {
        self.typesetter.outline_of(text)
    }

    pub fn show(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene,
        experiment: &Experiment,
        document: &Document,
        figures: &Figures,
    ) {
        problems::list(ui, scene, experiment);
        let scroll = ScrollArea::vertical().id_salt(&experiment.folder).auto_shrink(false).animated(false);
        scroll.show(ui, |ui| self.text(ui, scene, experiment, document, figures));
    }

    fn text(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene,
        experiment: &Experiment,
        document: &Document,
        figures: &Figures,
    ) {
        let id = Id::unique(("editor", &experiment.folder));
        let mut state = TextEditState::load(ui, id).unwrap_or_default();
        let mut draft = self.draft(ui, experiment, document.text(), state.cursor.char_range().unwrap_or_default());
        let moved_to = draft.is_moved.then(|| characters(&draft.text, draft.selection.clone()));
        if moved_to.is_some() {
            state.cursor.set_char_range(moved_to);
        }
        if draft.takes_focus {
            ui.memory_mut(|memory| memory.request_focus(id));
        }
        let cursor_before = state.cursor.char_range().map(|range| range.primary.index);
        // The experiment has the history, so that forms and the graph share it.
        state.clear_undoer();
        state.store(ui, id);

        let margins = Margins::new(ui, experiment, figures, &draft.text);
        let behind_text = ui.painter().add(Shape::Noop);
        let output = self.text_edit(ui, id, &mut draft.text, &margins);
        let outline = self.outline_of(&draft.text);
        margins.paint(ui, scene, &output, &outline, behind_text);
        problems::underline(ui, &output, experiment, margins.number_column(&output));
        self.assist.show(ui, &Subject { output: &output, outline: &outline, experiment, figures });

        if let Some(selection) = moved_to {
            let place = output.galley.pos_from_cursor(selection.primary).translate(output.galley_pos.to_vec2());
            ui.scroll_to_rect(place.expand(2.0 * size::CODE_LINE), None);
        }
        let cursor = output.state.cursor.char_range().map(|range| range.primary);
        let is_steered = draft.takes_focus || output.response.clicked() || cursor.map(|at| at.index) != cursor_before;
        if let Some(cursor) = cursor.filter(|_| is_steered && output.response.has_focus()) {
            self.pick(scene, outline.entry_at(byte_of(&outline.text, cursor)).and_then(|entry| entry.spot.clone()));
        }
        if let Some(cursor) = cursor.filter(|_| output.response.changed() && ends_in_quote(ui)) {
            let byte = byte_of(&draft.text, cursor);
            rewrite::pair_quote(&outline, byte)
                .into_iter()
                .for_each(|(bytes, new)| draft.text.replace_range(bytes, &new));
        }
        self.has_focus = output.response.has_focus();
        self.drawn = Some((experiment.folder.clone(), draft.text.clone()));
        if draft.text != document.text() {
            scene.edit(draft.text, Some(id).filter(|_| !draft.takes_focus));
        }
    }

    /// Follows what happened elsewhere, and carries out what was asked.
    fn draft(&mut self, ui: &Ui, experiment: &Experiment, text: &str, selection: CCursorRange) -> Draft {
        let (outline, [start, end]) = (self.outline_of(text), selection.sorted_cursors().map(|end| byte_of(text, end)));
        let mut draft = Draft { text: text.into(), selection: start..end, is_moved: false, takes_focus: false };
        match self.drawn.take().filter(|(folder, _)| *folder == experiment.folder) {
            Some((_, drawn)) if drawn == text => {}
            Some((_, drawn)) => {
                let end = end_of_change(&drawn, text);
                draft.show(end..end);
                self.assist = Assist::default();
            }
            None => self.assist = Assist::default(),
        }
        let picked = experiment.selected_spot();
        let is_new = std::mem::replace(&mut self.picked, picked.clone()) != picked;
        if let Some(entry) = picked.filter(|_| is_new).and_then(|spot| outline.find(&spot)) {
            draft.show(entry.name_bytes.start..entry.name_bytes.start);
        }
        match self.pending.take() {
            Some(action) => self.perform(action, experiment, &outline, &mut draft),
            None => self.assist.accepted(ui, text).into_iter().for_each(|splice| draft.replace(splice)),
        }
        draft
    }

    fn perform(&mut self, action: EditorAction, experiment: &Experiment, outline: &Outline, draft: &mut Draft) {
        let place = match action {
            EditorAction::Reveal(place) => problems::locate(&place, experiment, &outline.text),
            EditorAction::NextProblem => {
                let places = problems::located(experiment, &outline.text).map(|(bytes, _)| bytes);
                places.min_by_key(|bytes| (bytes.start <= draft.selection.start, bytes.start))
            }
            EditorAction::Complete => {
                self.assist.is_asked = true;
                Some(draft.selection.clone())
            }
            EditorAction::ToggleComment => {
                return draft.replace(rewrite::toggle_comment(outline, draft.selection.clone()));
            }
        };
        place.into_iter().for_each(|bytes| draft.select(bytes));
    }

    fn pick(&mut self, scene: &mut Scene, spot: Option<Spot>) {
        if self.picked != spot {
            self.picked = spot.clone();
            scene.queue(NetworkAction::Pick { spot, within: None });
        }
    }

    fn text_edit(&mut self, ui: &mut Ui, id: Id, text: &mut String, margins: &Margins) -> TextEditOutput {
        let keys =
            EventFilter { tab: true, horizontal_arrows: true, vertical_arrows: true, escape: self.assist.is_active };
        let mut layouter = |ui: &Ui, text: &dyn TextBuffer, width| {
            self.typesetter.galley(ui, text.as_str(), width, margins.figures_width())
        };
        let edit = TextEdit::multiline(text).id(id).code_editor().event_filter(keys).cursor_at_end(false);
        let edit = edit.layouter(&mut layouter).frame(Frame::new().inner_margin(margins.around_text()));
        let output = edit.min_size(ui.available_size()).show(ui);
        output.response.response.clone().accessible_name("Experiment text");
        output
    }
}

/// Whether this frame's typing does.
fn ends_in_quote(ui: &Ui) -> bool {
    let is_quote = |event: &Event| if let Event::Text(typed) = event { Some(typed.ends_with('"')) } else { None };
    ui.input(|input| input.events.iter().rev().find_map(is_quote)) == Some(true)
}

/// The byte of `new` after the last that differs from `old`.
fn end_of_change(old: &str, new: &str) -> usize {
    let same_start = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
    let same_end = old.bytes().rev().zip(new.bytes().rev()).take_while(|(a, b)| a == b).count();
    new.floor_char_boundary(new.len() - same_end.min(old.len().min(new.len()) - same_start))
}

fn byte_of(text: &str, cursor: CCursor) -> usize {
    text.char_indices().nth(cursor.index.0).map_or(text.len(), |(byte, _)| byte)
}

fn characters(text: &str, bytes: Range<usize>) -> CCursorRange {
    CCursorRange::two(CCursor::end_of_str(&text[..bytes.start]), CCursor::end_of_str(&text[..bytes.end]))
}
