//! A form for the selected node: its name, and the arguments of each call in its expression.

use eframe::egui::{Align, Frame, Id, Layout, Panel, RichText, ScrollArea, Ui, vec2};
use egui_material_icons::icons;

use crate::gui::action::NetworkAction;
use crate::gui::command::network::INSERT_LAYER;
use crate::gui::language::rewrite::Change;
use crate::gui::language::{Call, Entry, Outline, Signature};
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::views::{Scene, editor};

/// The most of the pane's height that the form takes.
const SHARE: f32 = 0.55;

/// Returns whether it stays open.
pub fn panel(ui: &mut Ui, scene: &mut Scene, outline: &Outline, entry: &Entry) -> bool {
    let Some(spot) = &entry.spot else { return false };
    let tallest = (SHARE * ui.available_height() - size::HEADER).min(11.0 * size::CONTROL);
    let frame = Frame::new().fill(colours(ui).chrome).inner_margin(widgets::margin(space::WIDE, space::NORMAL));
    let (id, mut changes, mut stays) = (Id::unique(("arguments", spot)), Vec::new(), true);
    Panel::bottom("arguments").resizable(false).frame(frame).show(ui, |ui| {
        row(ui, |ui| {
            stays = !widgets::icon_button(ui, icons::ICON_CLOSE, "Close arguments").on_hover_text("Close").clicked();
            scene.button(ui, Weight::Normal, &INSERT_LAYER);
            let name = TextBox { id, name: "Node name", hint: "", is_wrong: false };
            changes.extend(name.entered(ui, &entry.name).map(Change::Rename));
        });
        let scroll = ScrollArea::vertical().id_salt(spot).max_height(tallest).min_scrolled_height(tallest);
        scroll.auto_shrink([false, true]).show(ui, |ui| {
            for (index, call) in entry.terms.calls.iter().enumerate() {
                call_rows(ui, id.with(index), outline, (index, call), &mut changes);
            }
            if entry.terms.calls.is_empty() {
                ui.label(widgets::weak(ui, "This node calls no function. Change it in the text."));
            }
        });
    });
    changes.into_iter().for_each(|change| scene.queue(NetworkAction::Change(spot.clone(), change)));
    stays
}

fn call_rows(ui: &mut Ui, id: Id, outline: &Outline, (index, call): (usize, &Call), changes: &mut Vec<Change>) {
    let Some(signature) = Signature::of_call(outline, call) else { return };
    let function = &call.function;
    row(ui, |ui| {
        let wraps = signature.parameters.first().is_some_and(|first| first.default.is_none());
        let name = format!("Remove {function}");
        if wraps && widgets::icon_button(ui, icons::ICON_REMOVE, &name).on_hover_text(&name).clicked() {
            changes.push(Change::Unwrap { call: index });
        }
        widgets::from_left(ui, |ui| {
            let title = RichText::new(function).font(font::CODE).color(colours(ui).code_function);
            widgets::line(ui, title).on_hover_ui(|ui| editor::describe(ui, &signature, None));
            widgets::prose_line(ui, signature.summary(), colours(ui).text_weak)
                .on_hover_ui(|ui| editor::describe(ui, &signature, None));
        });
    });
    for (place, parameter) in signature.parameters.iter().enumerate() {
        let value = signature.value_of(call, place).map_or("", |bytes| &outline.text[bytes]);
        // An input that is itself a call has rows of its own above.
        if place == 0 && value.ends_with(')') && index > 0 {
            continue;
        }
        let (id, name) = (id.with(place), format!("{} of {function}", parameter.name));
        let label = form::row(ui, id, &parameter.name, colours(ui).text, |ui| {
            let hint = parameter.default.as_deref().unwrap_or("required");
            let typed = TextBox { id, name: &name, hint, is_wrong: false }.entered(ui, value);
            changes.extend(typed.map(|value| Change::SetArgument { call: index, parameter: place, value }));
        });
        label.on_hover_text(parameter.written());
    }
}

/// From the right.
fn row(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.allocate_ui_with_layout(
        vec2(ui.available_width(), size::CONTROL),
        Layout::right_to_left(Align::Center),
        contents,
    );
}
