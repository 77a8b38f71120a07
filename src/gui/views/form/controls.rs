//! The control of one setting, chosen by what the parser takes there.

use eframe::egui::{Id, Key, Ui};
use egui_material_icons::icons;
use toml_edit::{Array, InlineTable, Value};

use super::{Draft, Sheet};
use crate::experiment::form::{Field, names};
use crate::gui::action::{DataAction, Purpose};
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::tokens::{font, space};
use crate::gui::look::widgets;
use crate::gui::views::import;
use crate::settings::Kind;

const UNIT_WIDTH: f32 = 104.0;
/// A menu lists no more, since nobody finds a name among them by eye; the rest can be typed.
const MOST_SUGGESTIONS: usize = 300;

pub struct Control<'a, 'b, 's> {
    pub sheet: &'a Sheet<'b, 's>,
    pub field: &'a Field,
    pub id: Id,
    pub name: &'a str,
    pub is_wrong: bool,
}

impl Control<'_, '_, '_> {
    /// From the right.
    pub fn show(&self, ui: &mut Ui) {
        let (field, suggestions) = (self.field, self.sheet.form.suggestions(self.field, self.sheet.columns));
        match (field.asked.kind, field.path.name()) {
            (Kind::Flag, _) => {
                if form::switch(ui, self.name, field.is_on()).clicked() {
                    self.set(Some((!field.is_on()).into()));
                }
            }
            (Kind::Choice, _) => self.choice(ui),
            (_, "minibatch") => self.minibatch(ui),
            (_, "columns") if !suggestions.is_empty() => self.columns(ui, &suggestions),
            (Kind::File, _) => self.text(ui, field, |value| value, |ui| self.browse(ui)),
            _ if suggestions.is_empty() => self.text(ui, field, |value| value, |ui| self.unit(ui)),
            _ => self.text(ui, field, |value| value, |ui| self.suggest(ui, &suggestions)),
        }
    }

    fn set(&self, value: Option<Value>) {
        self.sheet.set(&self.field.path, value);
    }

    /// Each keystroke that makes a value edits the text. Anything else waits until the box is left.
    fn text(&self, ui: &mut Ui, field: &Field, wrap: impl Fn(Value) -> Value, button: impl FnOnce(&mut Ui)) {
        let draft = self.sheet.scratch.borrow_mut().draft.take_if(|draft| draft.id == self.id);
        let had_draft = draft.is_some();
        let mut typed = draft.map_or_else(|| field.shown(), |draft| draft.typed);
        let text_box = TextBox { id: self.id, name: self.name, hint: field.unset(), is_wrong: self.is_wrong };
        let response = text_box.show_with(ui, &mut typed, button);
        let is_dirty = had_draft || response.changed();
        if is_dirty && response.has_focus() {
            let draft = Draft { id: self.id, typed: typed.clone(), text: self.sheet.form.text().into() };
            self.sheet.scratch.borrow_mut().draft = Some(draft);
        }
        let is_left = is_dirty && !response.has_focus() && !ui.input(|input| input.key_pressed(Key::Escape));
        if is_left || response.changed() && !field.is_unfinished(&typed) {
            self.sheet.submit(self.sheet.form.with(&field.path, field.typed(&typed).map(wrap).as_ref()), Some(self.id));
        }
    }

    fn choice(&self, ui: &mut Ui) {
        let (field, chosen) = (self.field, self.field.shown());
        let shown = if field.value.is_some() { Ok(chosen.as_str()) } else { Err(field.unset()) };
        form::menu(&form::choice_box(ui, self.name, shown, ui.available_width()), false, |ui| {
            let has_own_entry = !field.asked.is_required && field.asked.choices.iter().all(|it| it != field.unset());
            if has_own_entry && widgets::menu_choice(ui, field.value.is_none(), field.unset()).clicked() {
                self.set(None);
            }
            for choice in &field.asked.choices {
                if widgets::menu_choice(ui, choice == shown.unwrap_or_else(|unset| unset), choice).clicked() {
                    self.set(Some(choice.into()));
                }
            }
        });
    }

    /// Beside a number, but not beside a default in words.
    fn unit(&self, ui: &mut Ui) {
        let has_number = self.field.value.is_some() || self.field.unset().parse::<f64>().is_ok();
        if let Some(unit) = self.field.wording.unit.as_ref().filter(|_| has_number) {
            ui.add_space(space::NORMAL);
            ui.label(widgets::weak(ui, unit).font(font::SMALL));
        }
    }

    fn suggest(&self, ui: &mut Ui, suggestions: &[String]) {
        let (chosen, is_list) = (self.field.names(), self.field.asked.kind == Kind::Names);
        let button = widgets::icon_button(ui, icons::ICON_EXPAND_MORE, &format!("Choose {}", self.name));
        form::menu(&button, is_list, |ui| {
            for name in suggestions.iter().take(MOST_SUGGESTIONS) {
                if widgets::menu_choice(ui, chosen.contains(name), name).clicked() {
                    let list = Some(toggled(&chosen, name)).filter(|list| !list.is_empty()).map(Value::from);
                    self.set(if is_list { list } else { (!chosen.contains(name)).then(|| name.into()) });
                }
            }
        });
    }

    fn browse(&self, ui: &mut Ui) {
        let (name, purpose) = (format!("Browse for {}", self.name), Purpose::Key(self.field.path.clone()));
        let browse = |is_folder| self.sheet.queue(DataAction::Browse { purpose: purpose.clone(), is_folder });
        if self.field.path.name() == "path" {
            import::browse(ui, &name, browse);
        } else if widgets::icon_button(ui, icons::ICON_FOLDER_OPEN, &name).on_hover_text("Choose a file").clicked() {
            browse(false);
        }
    }

    /// A number and its unit.
    fn minibatch(&self, ui: &mut Ui) {
        let inner = self.field.value.as_ref().and_then(|value| value.as_inline_table()?.iter().next());
        let (unit, count) =
            inner.map_or(("samples", self.field.clone()), |(unit, count)| (unit, self.field.holding(count)));
        let in_unit = |unit: &str, count: Value| match unit {
            "sequences" if !count.is_array() => InlineTable::from_iter([(unit, count)]).into(),
            _ => count,
        };
        if !count.value.as_ref().is_some_and(Value::is_array) {
            form::menu(&form::choice_box(ui, &format!("{} unit", self.name), Err(unit), UNIT_WIDTH), false, |ui| {
                for other in ["samples", "sequences"] {
                    if widgets::menu_choice(ui, other == unit, other).clicked() {
                        self.set(count.value.clone().or(count.typed(count.unset())).map(|count| in_unit(other, count)));
                    }
                }
            });
        }
        self.text(ui, &count, |count| in_unit(unit, count), |_| {});
    }

    /// A list of the file's columns to tick, which stays a list of those that are left out if it was one.
    fn columns(&self, ui: &mut Ui, all: &[String]) {
        let left_out = self.field.value.as_ref().and_then(|value| Some(names(value.as_inline_table()?.get("except")?)));
        let listed = left_out.clone().unwrap_or_else(|| self.field.names());
        let summary = match &left_out {
            Some(names) if names.is_empty() => "all".into(),
            Some(names) => format!("all but {}", names.join(", ")),
            None => listed.join(", "),
        };
        let shown = if self.field.value.is_some() { Ok(summary.as_str()) } else { Err(self.field.unset()) };
        let all_but = |names: Array| Value::from(InlineTable::from_iter([("except", names)]));
        form::menu(&form::choice_box(ui, self.name, shown, ui.available_width()), true, |ui| {
            ui.horizontal(|ui| {
                for (name, value) in [("All", Some(all_but(Array::new()))), ("None", None)] {
                    if ui.button(name).clicked() {
                        self.set(value);
                    }
                }
            });
            ui.separator();
            let is_listed = |column: &String| listed.iter().find(|name| name.to_lowercase() == column.to_lowercase());
            for column in all.iter().take(MOST_SUGGESTIONS).chain(listed.iter().filter(|name| !all.contains(name))) {
                if widgets::menu_choice(ui, is_listed(column).is_some() != left_out.is_some(), column).clicked() {
                    let names = toggled(&listed, is_listed(column).unwrap_or(column));
                    self.set(if left_out.is_some() {
                        Some(all_but(names))
                    } else {
                        (!names.is_empty()).then(|| names.into())
                    });
                }
            }
        });
    }
}

fn toggled(names: &[String], name: &String) -> Array {
    names.iter().filter(|other| *other != name).chain((!names.contains(name)).then_some(name)).collect()
}
