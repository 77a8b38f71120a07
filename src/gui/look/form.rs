//! The parts of a form: sections, labelled rows, and boxes to type or choose in.

use eframe::egui::containers::menu::MenuConfig;
use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Align, Color32, Frame, Id, Label, Layout, Popup, PopupCloseBehavior, Rect, Response, RichText, Role, ScrollArea,
    Sense, Stroke, StrokeKind, TextEdit, Ui, UiBuilder, Vec2, WidgetInfo, vec2,
};
use egui_material_icons::icons;

use super::tokens::{colours, font, size, space};
use super::widgets;

const LABEL_WIDTH: f32 = 122.0;
const TALLEST_MENU: f32 = 320.0;
const NARROWEST_MENU: f32 = 180.0;
const SWITCH_SIZE: Vec2 = vec2(26.0, 14.0);
const TEXT_INSET: f32 = 7.0;

pub fn card(ui: &Ui) -> Frame {
    widgets::card(ui).fill(colours(ui).chrome).inner_margin(widgets::margin(space::WIDE, space::NORMAL))
}

/// A card with a `title`.
pub fn section(ui: &mut Ui, title: &str, contents: impl FnOnce(&mut Ui)) {
    section_with(ui, title, |_| {}, contents);
}

/// The same, with `controls` at the right of the title.
pub fn section_with(ui: &mut Ui, title: &str, controls: impl FnOnce(&mut Ui), contents: impl FnOnce(&mut Ui)) {
    card(ui).show(ui, |ui| {
        heading(ui, widgets::strong(ui, title), controls);
        contents(ui);
    });
    ui.add_space(space::NORMAL);
}

/// One line: `title` from the left, and `controls` from the right.
pub fn heading(ui: &mut Ui, title: RichText, controls: impl FnOnce(&mut Ui)) {
    ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), Layout::right_to_left(Align::Center), |ui| {
        ui.set_min_height(size::CONTROL);
        controls(ui);
        widgets::from_left(ui, |ui| drop(widgets::line(ui, title)));
    });
}

/// A label, whose response is returned, and then `controls`, which are laid out from the right.
pub fn row(ui: &mut Ui, id: Id, label: &str, colour: Color32, controls: impl FnOnce(&mut Ui)) -> Response {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width(), size::CONTROL));
    let (left, right) = rect.split_left_right_at_x(rect.left() + LABEL_WIDTH.min(0.45 * rect.width()));
    let within =
        |rect: Rect, layout, salt: &str| UiBuilder::new().scope_id(id.with(salt)).max_rect(rect).layout(layout);
    let text = Label::new(RichText::new(label).color(colour)).truncate().show_tooltip_when_elided(false);
    let response =
        ui.new_child(within(left, Layout::left_to_right(Align::Center), "label")).add(text.sense(Sense::CLICK));
    let mut inner = ui.new_child(within(right, Layout::right_to_left(Align::Center), "controls"));
    inner.spacing_mut().item_spacing.x = space::TIGHT;
    controls(&mut inner);
    response
}

/// A remark among the rows.
pub fn note(ui: &mut Ui, text: &str, colour: Color32) {
    ui.add(Label::new(widgets::prose(text, colour)).wrap());
}

fn paint_box(ui: &Ui, rect: Rect, edge: Color32) {
    ui.painter().rect(rect, size::CORNER, colours(ui).canvas, Stroke::new(1.0, edge), StrokeKind::Inside);
}

/// A box to type in.
pub struct TextBox<'a> {
    pub id: Id,
    pub name: &'a str,
    /// Shown while it is empty.
    pub hint: &'a str,
    pub is_wrong: bool,
}

impl TextBox<'_> {
    /// Takes all the width that is left.
    pub fn show(&self, ui: &mut Ui, text: &mut String) -> Response {
        self.show_with(ui, text, |_| {})
    }

    /// Gives what was typed in place of `stored` once the box is left, unless by Escape.
    pub fn entered(&self, ui: &mut Ui, stored: &str) -> Option<String> {
        let draft = ui.data_mut(|data| data.remove_temp::<[String; 2]>(self.id));
        let mut typed = draft.filter(|[before, _]| before == stored).map_or(stored.into(), |[_, typed]| typed);
        self.show(ui, &mut typed);
        // The response would also lose its focus when the whole window does.
        if ui.memory(|memory| memory.has_focus(self.id)) {
            ui.data_mut(|data| data.insert_temp(self.id, [stored.to_owned(), typed]));
            return None;
        }
        (typed != stored && !ui.input(|input| input.key_pressed(eframe::egui::Key::Escape))).then_some(typed)
    }

    /// A `button` stands within it, at the right.
    pub fn show_with(&self, ui: &mut Ui, text: &mut String, button: impl FnOnce(&mut Ui)) -> Response {
        let colours = colours(ui);
        let (_, rect) = ui.allocate_space(vec2(ui.available_width(), size::CONTROL));
        let edge = match ui.memory(|memory| memory.has_focus(self.id)) {
            _ if self.is_wrong => colours.error,
            true => colours.accent_text,
            false if ui.rect_contains_pointer(rect) => colours.text_faint,
            false => colours.hovered,
        };
        paint_box(ui, rect, edge);
        let layout = Layout::right_to_left(Align::Center);
        let mut end = ui.new_child(UiBuilder::new().scope_id(self.id.with("button")).max_rect(rect).layout(layout));
        button(&mut end);
        let rect = rect.with_max_x(end.min_rect().left());
        let edit = TextEdit::singleline(text)
            .id(self.id)
            .font(font::CODE)
            .text_color(colours.text_strong)
            .hint_text(RichText::new(self.hint).font(font::BODY).color(colours.text_weak))
            .frame(Frame::new().inner_margin(widgets::margin(TEXT_INSET, 0.0)))
            .align(eframe::egui::Align2::LEFT_CENTER)
            .desired_width(rect.width());
        ui.place(rect, edit).accessible_name(self.name)
    }
}

/// A box that shows `choice`, or else its `hint`, and opens a [`menu`].
pub fn choice_box(ui: &mut Ui, name: &str, choice: Result<&str, &str>, width: f32) -> Response {
    let colours = colours(ui);
    let (rect, response) = ui.allocate_exact_size(vec2(width, size::CONTROL), Sense::click());
    let (text, font, colour) = match choice {
        Ok(choice) => (choice, font::CODE, colours.text_strong),
        Err(hint) => (hint, font::BODY, colours.text_weak),
    };
    response.widget_info(|| WidgetInfo {
        current_text_value: Some(text.into()),
        ..WidgetInfo::labeled(Role::ComboBox, ui.is_enabled(), name)
    });
    paint_box(ui, rect, if response.hovered() || response.has_focus() { colours.text_faint } else { colours.hovered });
    let (room, arrow) = rect.split_left_right_at_x(rect.right() - size::CONTROL);
    let mut job = LayoutJob::simple_singleline(text.into(), font, colour);
    job.wrap = TextWrapping::truncate_at_width(room.width() - TEXT_INSET);
    let galley = ui.painter().layout_job(job);
    ui.painter().galley(room.left_center() + vec2(TEXT_INSET, -galley.size().y / 2.0), galley, colour);
    widgets::paint_icon(ui, arrow, icons::ICON_EXPAND_MORE, colours.text_weak);
    response
}

/// The choices under `button`. With `stays_open`, several can be made.
pub fn menu(button: &Response, stays_open: bool, contents: impl FnOnce(&mut Ui)) {
    let closes = if stays_open { PopupCloseBehavior::CloseOnClickOutside } else { MenuConfig::new().close_behavior };
    Popup::menu(button).close_behavior(closes).gap(2.0).show(|ui| {
        ui.set_min_width(NARROWEST_MENU.max(button.rect.width() - space::WIDE));
        ui.spacing_mut().item_spacing.y = 0.0;
        ScrollArea::vertical().max_height(TALLEST_MENU).min_scrolled_height(TALLEST_MENU).show(ui, contents);
    });
}

/// A switch at the left of the room that is left.
pub fn switch(ui: &mut Ui, name: &str, is_on: bool) -> Response {
    let (_, room) = ui.allocate_space(vec2(ui.available_width(), size::CONTROL));
    let place = room.with_max_x(room.left() + SWITCH_SIZE.x);
    let response = ui.interact(place, ui.scope_id().with(name), Sense::click());
    response.widget_info(|| WidgetInfo::selected(Role::CheckBox, ui.is_enabled(), is_on, name));
    let (colours, track) = (colours(ui), Rect::from_center_size(place.center(), SWITCH_SIZE));
    let (fill, knob, side) =
        if is_on { (colours.accent, colours.on_accent, 1.0) } else { (colours.hovered, colours.text_weak, -1.0) };
    let edge = if response.hovered() || response.has_focus() { colours.text_weak } else { fill };
    let radius = SWITCH_SIZE.y / 2.0;
    ui.painter().rect(track, radius, fill, Stroke::new(1.0, edge), StrokeKind::Inside);
    ui.painter().circle_filled(track.center() + vec2(side * (SWITCH_SIZE.x / 2.0 - radius), 0.0), radius - 2.5, knob);
    response
}

/// A quiet button in the form's own flow, such as one that shows more rows.
pub fn link(ui: &mut Ui, text: &str, name: &str) -> Response {
    let label = Label::new(RichText::new(text).font(font::SMALL).color(Color32::PLACEHOLDER)).sense(Sense::click());
    let (position, galley, response) = label.layout_in_ui(ui);
    response.widget_info(|| WidgetInfo::labeled(Role::Button, ui.is_enabled(), name));
    let is_lit = response.hovered() || response.has_focus();
    ui.painter().galley(position, galley, if is_lit { colours(ui).accent_text } else { colours(ui).text_weak });
    response.on_hover_cursor(eframe::egui::CursorIcon::PointingHand)
}
