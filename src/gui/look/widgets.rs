//! The small controls that views share. Each has an accessible name.

use eframe::egui::containers::menu::MenuButton;
use eframe::egui::{
    Align, Align2, Atoms, Button, Color32, FontId, Frame, Id, Label, Layout, Margin, Panel, Rect, Response, RichText,
    Role, Sense, Slider, Stroke, TextStyle, Ui, UiBuilder, UiStackInfo, Vec2, WidgetInfo, text::LayoutJob,
    text::TextFormat, vec2,
};
use egui_material_icons::{MaterialIcon, icons};

use super::tokens::{colours, font, size, space};

const DOT_RADIUS: f32 = 4.5;
/// The tag under which a [`bar`] keeps the id that those of its controls derive from.
const ANCHOR: &str = "anchor";

fn icon(icon: MaterialIcon) -> RichText {
    icon.rich_text().size(size::ICON)
}

pub fn paint_icon(ui: &Ui, rect: Rect, icon: MaterialIcon, colour: Color32) {
    let font = FontId::new(size::ICON, icon.font_family());
    ui.painter().text(rect.center() + vec2(0.0, 1.0), Align2::CENTER_CENTER, icon.codepoint, font, colour);
}

/// An icon that only decorates.
pub fn symbol(ui: &mut Ui, icon: MaterialIcon, colour: Color32) {
    let (_, rect) = ui.allocate_space(vec2(size::ICON, size::ICON));
    paint_icon(ui, rect, icon, colour);
}

pub fn dot(ui: &mut Ui, colour: Color32) {
    let (_, rect) = ui.allocate_space(Vec2::splat(2.0 * DOT_RADIUS));
    ui.painter().circle_filled(rect.center(), DOT_RADIUS, colour);
}

pub fn icon_button(ui: &mut Ui, icon: MaterialIcon, name: &str) -> Response {
    icon_switch(ui, false, icon, name)
}

pub fn icon_switch(ui: &mut Ui, is_on: bool, icon: MaterialIcon, name: &str) -> Response {
    let response = steady(ui, name, |ui| square(ui, is_on));
    response.widget_info(|| WidgetInfo::labeled(Role::Button, ui.is_enabled(), name));
    let colour = if is_on || response.hovered() { colours(ui).text_strong } else { colours(ui).text_weak };
    paint_icon(ui, response.rect, icon, colour);
    response
}

/// A dot that is filled while it is on.
pub fn swatch(ui: &mut Ui, is_on: bool, colour: Color32, name: &str) -> Response {
    let response = square(ui, false);
    response.widget_info(|| WidgetInfo::selected(Role::CheckBox, true, is_on, name));
    let fill = if is_on { colour } else { Color32::TRANSPARENT };
    ui.painter().circle(response.rect.center(), DOT_RADIUS - 1.0, fill, Stroke::new(1.2, colour));
    response
}

/// The ground of a small button, which shows only when it is pointed at, focused or on.
fn square(ui: &mut Ui, is_on: bool) -> Response {
    let (rect, response) = ui.allocate_exact_size(Vec2::splat(size::CONTROL), Sense::click());
    if response.hovered() || response.has_focus() {
        ui.painter().rect_filled(rect, size::CORNER, colours(ui).hovered);
    } else if is_on {
        ui.painter().rect_filled(rect, size::CORNER, colours(ui).selected);
    }
    response
}

/// The button of a menu that shows its present `choice`.
pub fn dropdown(ui: &Ui, picture: Option<MaterialIcon>, choice: &str) -> Button<'static> {
    let weak = |picture| icon(picture).color(colours(ui).text_weak);
    let mut atoms = Atoms::new((choice.to_owned(), weak(icons::ICON_EXPAND_MORE)));
    picture.into_iter().for_each(|picture| atoms.push_left(weak(picture)));
    Button::new(atoms).gap(space::TIGHT).frame_when_inactive(false)
}

/// A [`dropdown`] with what it opens.
pub fn menu(ui: &mut Ui, name: &str, button: Button, contents: impl FnOnce(&mut Ui)) -> Response {
    steady(ui, name, |ui| MenuButton::from_button(button).ui(ui, contents).0).accessible_name(name)
}

/// Without a `picture`, a blank of the same width.
pub fn menu_icon(ui: &Ui, picture: Option<MaterialIcon>) -> RichText {
    icon(picture.unwrap_or(icons::ICON_CHECK)).color(picture.map_or(Color32::TRANSPARENT, |_| colours(ui).text_weak))
}

pub fn menu_choice(ui: &mut Ui, is_chosen: bool, name: &str) -> Response {
    ui.add(Button::new((menu_icon(ui, is_chosen.then_some(icons::ICON_CHECK)), name))).accessible_name(name)
}

pub fn slider(ui: &mut Ui, slider: Slider, name: &str) {
    ui.scope(|ui| {
        let colours = colours(ui);
        // The handle takes its size from these two.
        ui.spacing_mut().interact_size.y = space::WIDE;
        ui.style_mut().text_styles.insert(TextStyle::Body, font::SMALL);
        let visuals = ui.visuals_mut();
        visuals.selection.bg_fill = colours.text_weak;
        visuals.widgets.inactive.fg_stroke.color = colours.text_weak;
        ui.add(slider.show_value(false)).accessible_name(name);
    });
}

/// How much a button draws the eye.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// What the user most likely wants next; one to a view.
    Primary,
    Normal,
}

pub fn button(ui: &mut Ui, weight: Weight, picture: Option<MaterialIcon>, text: &str) -> Response {
    let colours = colours(ui);
    let dress = |text: RichText| if weight == Weight::Primary { text.color(colours.on_accent) } else { text };
    let label = dress(RichText::new(text).font(if weight == Weight::Primary { font::strong() } else { font::BODY }));
    let button = match picture {
        Some(picture) => Button::new((dress(icon(picture)), label)).gap(space::TIGHT),
        None => Button::new(label),
    };
    let scope = ui.scope(|ui| {
        if weight == Weight::Primary {
            let widgets = &mut ui.visuals_mut().widgets;
            widgets.inactive.weak_bg_fill = colours.accent;
            widgets.hovered.weak_bg_fill = colours.accent.lerp_to_gamma(Color32::WHITE, 0.2);
            widgets.active = widgets.hovered;
        }
        steady(ui, text, |ui| ui.add(button)).accessible_name(text)
    });
    scope.inner
}

/// Text that is lit while its choice holds.
pub fn chip(ui: &mut Ui, is_on: bool, text: &str) -> Response {
    let colours = colours(ui);
    let label = RichText::new(text).color(if is_on { colours.text_strong } else { colours.text_weak });
    let scope = ui.scope(|ui| {
        ui.visuals_mut().selection.bg_fill = colours.selected;
        steady(ui, text, |ui| ui.add(Button::selectable(is_on, label)))
    });
    scope.inner
}

/// One of the tabs in the menu bar. Without `has_name`, only its icon shows.
pub fn tab(ui: &mut Ui, is_on: bool, picture: MaterialIcon, name: &str, has_name: bool) -> Response {
    let colours = colours(ui);
    let text = ui.painter().layout_no_wrap(if has_name { name } else { "" }.into(), font::BODY, Color32::PLACEHOLDER);
    let width = size::ICON + 2.0 * space::NORMAL + if has_name { text.size().x + space::WIDE } else { 0.0 };
    let (rect, response) = ui.allocate_exact_size(vec2(width, size::CONTROL), Sense::click());
    response.widget_info(|| WidgetInfo::selected(Role::Tab, ui.is_enabled(), is_on, name));
    let is_lit = response.hovered() || response.has_focus();
    if is_on || is_lit {
        let fill = colours.selected.gamma_multiply(if is_on { 1.0 } else { 0.55 });
        ui.painter().rect_filled(rect.shrink2(vec2(1.0, -1.0)), size::CORNER, fill);
    }
    let colour = if is_on || is_lit { colours.text_strong } else { colours.text_weak };
    let (icon_place, text_place) = rect.split_left_right_at_x(rect.left() + size::ICON + 2.0 * space::NORMAL);
    paint_icon(ui, icon_place, picture, if is_on { colours.accent_text } else { colour });
    ui.painter().galley(text_place.left_center() - vec2(2.0, text.size().y / 2.0), text, colour);
    response
}

/// A full-width row of a list. `contents` are laid out from the right, so that a label added last takes what is left.
pub fn row(ui: &mut Ui, name: &str, is_selected: bool, contents: impl FnOnce(&mut Ui)) -> Response {
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), size::CONTROL), Sense::click());
    response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_selected, name));
    let is_lit = response.contains_pointer() || response.has_focus();
    if is_selected || is_lit {
        let fill = colours(ui).selected.gamma_multiply(if is_selected { 1.0 } else { 0.55 });
        ui.painter().rect_filled(rect, size::CORNER, fill);
    }
    let layout = Layout::right_to_left(Align::Center);
    let mut inner = ui.new_child(UiBuilder::new().id_salt(response.id).max_rect(rect).layout(layout));
    inner.spacing_mut().item_spacing.x = space::TIGHT;
    contents(&mut inner);
    response
}

/// Lays out from the left, in what a right-to-left layout has left over.
pub fn from_left(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    steady(ui, "from the left", |ui| drop(ui.with_layout(Layout::left_to_right(Align::Center), contents)));
}

/// One line, cut short if need be.
pub fn line(ui: &mut Ui, text: RichText) -> Response {
    ui.add(Label::new(text).truncate().show_tooltip_when_elided(false))
}

pub fn weak(ui: &Ui, text: impl Into<String>) -> RichText {
    RichText::new(text).color(colours(ui).text_weak)
}

pub fn strong(ui: &Ui, text: impl Into<String>) -> RichText {
    RichText::new(text).font(font::strong()).color(colours(ui).text_strong)
}

pub fn figures(text: impl Into<String>, colour: Color32) -> RichText {
    RichText::new(text).font(font::FIGURES).color(colour)
}

/// A sentence in which the parts between backticks are set as code.
pub fn prose(text: &str, colour: Color32) -> LayoutJob {
    let mut job = LayoutJob::default();
    for (part, font) in text.split('`').zip([font::BODY, font::CODE].into_iter().cycle()) {
        job.append(part, 0.0, TextFormat { valign: Align::Center, ..TextFormat::simple(font, colour) });
    }
    job
}

/// [`prose`] on one line, cut short if need be.
pub fn prose_line(ui: &mut Ui, text: &str, colour: Color32) -> Response {
    ui.add(Label::new(prose(text, colour)).truncate().show_tooltip_when_elided(false))
}

pub fn margin(x: f32, y: f32) -> Margin {
    Margin::symmetric(x as i8, y as i8)
}

/// The bar across the top of a pane, laid out from the right.
pub fn header(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    let frame = Frame::new().inner_margin(margin(space::NORMAL, 0.0));
    Panel::top("header").exact_size(size::HEADER).resizable(false).frame(frame).show(ui, |ui| {
        ui.spacing_mut().item_spacing.x = space::TIGHT;
        bar(ui, contents);
    });
}

/// A line of controls that come and go, laid out from the right. Those that are [`steady`] need distinct names.
pub fn bar(ui: &mut Ui, contents: impl FnOnce(&mut Ui)) {
    ui.scope_builder(anchored(ui.unique_id().with(ANCHOR)).layout(Layout::right_to_left(Align::Center)), contents);
}

/// In a [`bar`], takes the ids of `contents` from `name`, as the controls of this module do.
///
/// egui otherwise numbers controls in turn. If one came or went while the mouse was down, the click would be lost, or
/// go to the control that has taken over the number.
pub fn steady<T>(ui: &mut Ui, name: &str, contents: impl FnOnce(&mut Ui) -> T) -> T {
    match ui.stack().iter().find_map(|outer| outer.tags().get_downcast::<Id>(ANCHOR).copied()) {
        Some(anchor) => ui.scope_builder(anchored(anchor.with(name)), contents).inner,
        None => contents(ui),
    }
}

fn anchored(id: Id) -> UiBuilder {
    UiBuilder::new().scope_id(id).ui_stack_info(UiStackInfo::default().with_tag_value(ANCHOR, id))
}

/// A tinted strip that asks for attention.
pub fn banner(ui: &mut Ui, tint: Color32, contents: impl FnOnce(&mut Ui)) {
    Frame::new().fill(tint.gamma_multiply(0.1)).inner_margin(margin(space::WIDE, space::NORMAL)).show(ui, |ui| {
        ui.set_width(ui.available_width());
        contents(ui);
    });
}

pub fn card(ui: &Ui) -> Frame {
    let colours = colours(ui);
    let frame = Frame::new().fill(colours.raised).stroke(Stroke::new(1.0, colours.border));
    frame.corner_radius(size::CARD_CORNER).inner_margin(space::WIDE)
}

/// Fills a view that has nothing to show with what to do next.
pub fn empty_view(ui: &mut Ui, picture: MaterialIcon, title: &str, advice: &str, buttons: impl FnOnce(&mut Ui)) {
    let room = ui.available_rect_before_wrap();
    let rect = Rect::from_center_size(room.center(), vec2((room.width() - space::SECTION).min(340.0), 160.0));
    ui.scope_builder(UiBuilder::new().max_rect(rect).layout(Layout::top_down(Align::Center)), |ui| {
        ui.label(picture.rich_text().size(2.0 * size::ICON).color(colours(ui).text_faint));
        ui.label(strong(ui, title).font(font::heading()));
        ui.label(weak(ui, advice));
        ui.add_space(space::NORMAL);
        buttons(ui);
    });
}

pub fn progress_bar(ui: &mut Ui, fraction: f32, colour: Color32) {
    let (_, track) = ui.allocate_space(vec2(110.0, 4.0));
    ui.painter().rect_filled(track, 2, colours(ui).hovered);
    let done = track.with_max_x(track.left() + track.width() * fraction.clamp(0.0, 1.0));
    ui.painter().rect_filled(done, 2, colour);
}
