//! Forms over the experiment's text. A form holds no values: it shows the text, and each change is an edit of that.

mod controls;

use std::cell::RefCell;
use std::collections::HashSet;

use eframe::egui::{Frame, Id, Panel, ScrollArea, Ui};
use egui_material_icons::icons;
use toml_edit::Value;

use super::Scene;
use crate::diag::{Diagnostic, Place, Result, Source, Span};
use crate::experiment::form::{Field, Form};
use crate::gui::action::{EditorAction, News};
use crate::gui::language::pytorch;
use crate::gui::look::form;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Experiment;
use crate::settings::KeyPath;

/// A link in place of a single row would save nothing.
const FEWEST_FOLDED_ROWS: usize = 2;

/// What a tab keeps of its forms from frame to frame.
#[derive(Default)]
pub struct Forms {
    /// With the file and text that it was made from.
    made: Option<(std::sync::Arc<Source>, Result<Form>)>,
    scratch: Scratch,
}

#[derive(Default)]
struct Scratch {
    draft: Option<Draft>,
    /// The groups of rows whose rarer settings are shown.
    unfolded: HashSet<Id>,
}

/// What is being typed into one box, which may be no value yet.
struct Draft {
    id: Id,
    typed: String,
    /// The experiment's text after the last edit from here. Any other edit, as by undo, ends the draft.
    text: String,
}

/// The form of one experiment, for one frame.
pub struct Sheet<'a, 's> {
    pub form: &'a Form,
    pub scene: RefCell<&'a mut Scene<'s>>,
    /// The columns of the file that the rows are about.
    pub columns: &'s [String],
    pub experiment: &'a Experiment,
    scratch: RefCell<&'a mut Scratch>,
}

impl Forms {
    /// Has `contents` draw the form, unless the text is not TOML.
    pub fn show<'s>(
        &mut self,
        ui: &mut Ui,
        scene: &mut Scene<'s>,
        experiment: &Experiment,
        contents: impl FnOnce(&mut Ui, Sheet<'_, 's>),
    ) {
        let Some(document) = &experiment.document else { return };
        let (file, text) = (experiment.file(), document.text());
        self.made.take_if(|(source, _)| source.path != file || source.text != text);
        self.scratch.draft.take_if(|draft| draft.text != text);
        let (_, form) = self.made.get_or_insert_with(|| {
            let source = Source::new(file, text);
            (source.clone(), Form::of(&source, &experiment.folder))
        });
        match form {
            Ok(form) => {
                let (scene, scratch) = (RefCell::new(scene), RefCell::new(&mut self.scratch));
                contents(ui, Sheet { form, scene, columns: &[], experiment, scratch });
            }
            Err(error) => {
                let advice = error.diagnostics.first().map_or("", |first| &first.message);
                widgets::empty_view(ui, icons::ICON_ERROR, "The text cannot be read", advice, |ui| {
                    if widgets::button(ui, Weight::Normal, None, "Go to the mistake").clicked() {
                        scene.queue(EditorAction::NextProblem);
                    }
                });
            }
        }
    }
}

impl Sheet<'_, '_> {
    pub fn queue(&self, action: impl Into<crate::gui::action::Action>) {
        self.scene.borrow_mut().queue(action);
    }

    /// Makes `edited` the experiment's text. Quick edits through one `control` are one step of undo.
    pub fn submit(&self, edited: Result<String>, control: Option<Id>) {
        match edited {
            Ok(text) if text == self.form.text() => {}
            Ok(text) => {
                let mut scratch = self.scratch.borrow_mut();
                scratch
                    .draft
                    .iter_mut()
                    .filter(|draft| Some(draft.id) == control)
                    .for_each(|draft| draft.text = text.clone());
                self.scene.borrow_mut().edit(text, control);
            }
            Err(error) => self.queue(News::Failed(error)),
        }
    }

    pub fn set(&self, path: &KeyPath, value: Option<Value>) {
        self.submit(self.form.with(path, value.as_ref()), None);
    }

    /// A row for each of `fields`; the rare ones that are unset wait behind a link. `owner` tells these rows from like ones.
    pub fn rows<'f>(&self, ui: &mut Ui, owner: &str, fields: impl IntoIterator<Item = &'f Field>) {
        let fields: Vec<&Field> = fields.into_iter().collect();
        let id = ui.scope_id().with(("more", owner, fields.first().map(|field| field.path.parent())));
        let rare: Vec<&str> =
            fields.iter().filter(|it| !it.is_prominent()).map(|it| it.wording.label.as_str()).collect();
        let is_unfolded = rare.len() < FEWEST_FOLDED_ROWS || self.scratch.borrow().unfolded.contains(&id);
        fields.iter().filter(|field| is_unfolded || field.is_prominent()).for_each(|field| self.row(ui, owner, field));
        if rare.len() < FEWEST_FOLDED_ROWS {
            return;
        }
        let text = if is_unfolded { "Fewer settings".into() } else { format!("{} more…", rare.len()) };
        let name = format!("{} settings of {owner}", if is_unfolded { "Fewer" } else { "More" });
        if form::link(ui, &text, &name).on_hover_text(rare.join(", ")).clicked() {
            let unfolded = &mut self.scratch.borrow_mut().unfolded;
            if !unfolded.remove(&id) {
                unfolded.insert(id);
            }
        }
    }

    /// The rows of a whole table.
    pub fn table(&self, ui: &mut Ui, owner: &str, table: &KeyPath) {
        self.rows(ui, owner, self.form.fields_of(table));
    }

    /// The control's accessible name is like `Learner: Learning rate`.
    pub fn row(&self, ui: &mut Ui, owner: &str, field: &Field) {
        let (colours, problems) = (colours(ui), self.problems_in(field));
        let (id, name) =
            (Id::unique((&self.experiment.folder, &field.path)), format!("{owner}: {}", field.wording.label));
        let colour = if field.value.is_some() { colours.text } else { colours.text_weak };
        let control = controls::Control { sheet: self, field, id, name: &name, is_wrong: !problems.is_empty() };
        let label = form::row(ui, id, &field.wording.label, colour, |ui| control.show(ui));
        let label = label.on_hover_ui(|ui| {
            for paragraph in pytorch::setting_help(&field.wording.help, &field.path, &field.shown()).lines() {
                ui.label(widgets::prose(paragraph, colours.text_strong));
            }
            ui.label(widgets::figures(field.path.to_string(), colours.text_weak));
            field.bytes.iter().for_each(|_| drop(ui.label(widgets::weak(ui, "Click to see it in the text"))));
        });
        if let Some(bytes) = field.bytes.clone().filter(|_| label.clicked()) {
            self.queue(EditorAction::Reveal(Place::Span(Span::new(&self.form.experiment.source, bytes))));
        }
        self.notes(ui, field);
    }

    /// What is wrong with one setting.
    pub fn notes(&self, ui: &mut Ui, field: &Field) {
        for Diagnostic { message, hint, .. } in self.problems_in(field) {
            let hint = hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
            form::note(
                ui,
                &format!("{}{hint}", message.replacen(&format!("`{}`", field.path), "It", 1)),
                colours(ui).error,
            );
        }
    }

    fn problems_in(&self, field: &Field) -> Vec<&Diagnostic> {
        let is_here = |problem: &&Diagnostic| self.form.field_at(problem).is_some_and(|at| at.path == field.path);
        self.experiment.problems().iter().filter(is_here).collect()
    }

    /// Lists the mistakes that no row shows, given which settings have a row.
    pub fn other_problems(&self, ui: &mut Ui, has_row: impl Fn(&KeyPath) -> bool) {
        let is_current = |problem: &&Diagnostic| match &problem.place {
            Some(Place::Span(span)) => span.source.text == self.form.text(),
            _ => true,
        };
        let problems = self.experiment.problems().iter().filter(is_current);
        let others: Vec<_> = problems.filter(|it| self.form.field_at(it).is_none_or(|at| !has_row(&at.path))).collect();
        if others.is_empty() {
            // The panel's share of automatic ids, so that a box keeps its focus when the panel appears.
            return ui.skip_ahead_auto_ids(1);
        }
        let frame = Frame::new().fill(colours(ui).chrome).inner_margin(space::TIGHT);
        Panel::bottom("other problems").resizable(false).frame(frame).show(ui, |ui| {
            let tallest = 4.0 * size::CONTROL;
            ScrollArea::vertical().max_height(tallest).min_scrolled_height(tallest).show(ui, |ui| {
                others
                    .iter()
                    .for_each(|problem| self.scene.borrow_mut().diagnostic(ui, problem, &self.experiment.folder));
            });
        });
    }
}
