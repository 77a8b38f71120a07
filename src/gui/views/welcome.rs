//! What the window offers when no experiment is selected: the bundled ones, and folders to open.

use std::sync::LazyLock;

use eframe::egui::{Align, Frame, Label, Layout, Rect, RichText, ScrollArea, Separator, Ui, UiBuilder, vec2};
use egui_material_icons::icons;

use super::Scene;
use crate::experiment::templates::{self, Template};
use crate::gui::action::FileAction;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::look::{self, format};
use crate::gui::{NAME, command};

const PAGE_WIDTH: f32 = 1040.0;
/// The width of the column for the user's own folders. A page under three times as wide has one column.
const OWN_WIDTH: f32 = 250.0;

static TEMPLATES: LazyLock<Vec<Template>> = LazyLock::new(templates::all);

pub fn show(ui: &mut Ui, scene: &mut Scene) {
    // Folders named at launch are about to take this place.
    if scene.state.opening > 0 && scene.state.roots.is_empty() {
        return;
    }
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let room = ui.available_rect_before_wrap();
        let width = PAGE_WIDTH.min(room.width() - 2.0 * space::SECTION);
        let page = Rect::from_center_size(room.center(), vec2(width, room.height()));
        ui.scope_builder(UiBuilder::new().max_rect(page), |ui| {
            ui.add_space((0.3 * (room.height() - 560.0)).max(space::SECTION));
            title(ui);
            if width < 3.0 * OWN_WIDTH {
                bundled(ui, scene);
                own(ui, scene);
            } else {
                let rest = ui.available_rect_before_wrap();
                let (left, right) = rest.split_left_right_at_x(rest.right() - OWN_WIDTH);
                let left = left.with_max_x(left.right() - 2.0 * space::SECTION);
                ui.scope_builder(UiBuilder::new().max_rect(right), |ui| own(ui, scene));
                ui.scope_builder(UiBuilder::new().max_rect(left), |ui| bundled(ui, scene));
            }
            ui.add_space(space::SECTION);
        });
    });
}

fn title(ui: &mut Ui) {
    ui.horizontal(|ui| {
        look::logo(ui, 56.0);
        ui.add_space(space::TIGHT);
        ui.vertical(|ui| {
            ui.add_space(2.0);
            ui.label(widgets::strong(ui, NAME).font(font::title()));
            ui.label(widgets::weak(ui, "Write a network, press Train, and watch it learn."));
        });
    });
}

fn section(ui: &mut Ui, name: &str, advice: &str) {
    ui.add_space(space::SECTION + space::TIGHT);
    ui.label(widgets::strong(ui, name).font(font::heading()));
    ui.label(widgets::prose(advice, colours(ui).text_weak));
    ui.add_space(space::NORMAL);
}

fn bundled(ui: &mut Ui, scene: &mut Scene) {
    let advice = format!("You get a copy of your own, in `{}`.", format::path(&scene.state.home));
    section(ui, "Start from a bundled experiment", &advice);
    widgets::card(ui).inner_margin(0).show(ui, |ui| {
        ui.spacing_mut().item_spacing.y = 0.0;
        for (index, template) in TEMPLATES.iter().enumerate() {
            if index > 0 {
                ui.add(Separator::default().spacing(1.0));
            }
            Frame::new().inner_margin(widgets::margin(space::WIDE, 10.0)).show(ui, |ui| {
                let row = vec2(ui.available_width(), size::HEADER);
                ui.allocate_ui_with_layout(row, Layout::right_to_left(Align::Center), |ui| offer(ui, scene, template));
            });
        }
    });
}

/// From the right.
fn offer(ui: &mut Ui, scene: &mut Scene, template: &Template) {
    for (train, picture, verb) in [(true, Some(command::TRAIN.icon), "Train"), (false, None, "Open")] {
        let is_possible = !train || scene.state.job.is_none();
        let is_suggested = train && is_possible && template.name == templates::DEFAULT;
        let weight = if is_suggested { Weight::Primary } else { Weight::Normal };
        let button = ui.add_enabled(is_possible, |ui: &mut Ui| widgets::button(ui, weight, picture, verb));
        if button.accessible_name(format!("{verb} {}", template.name)).clicked() {
            scene.queue(FileAction::Create { template: template.clone(), train });
        }
    }
    ui.vertical(|ui| {
        ui.spacing_mut().item_spacing.y = 3.0;
        ui.spacing_mut().interact_size.y = size::ICON;
        ui.horizontal(|ui| {
            ui.label(widgets::strong(ui, template.name));
            if template.downloads {
                ui.label(RichText::new("downloads its data").font(font::SMALL).color(colours(ui).text_faint));
            }
        });
        ui.add(Label::new(widgets::weak(ui, &template.description)).truncate());
    });
}

fn own(ui: &mut Ui, scene: &mut Scene) {
    section(ui, "Or bring your data", "Drop a table, a CTF file, text or a folder of images here.");
    ui.horizontal(|ui| scene.button(ui, Weight::Normal, &command::runs::NEW_FROM_DATA));
    section(ui, "Or open your own", "Drop a folder or a CNTK model here, or choose one.");
    ui.horizontal(|ui| scene.button(ui, Weight::Normal, &command::OPEN));
    ui.add_space(space::NORMAL);
    ui.spacing_mut().item_spacing.y = 1.0;
    for folder in &scene.state.preferences.recent {
        let row = widgets::row(ui, &format!("Open recent {}", format::name(folder)), false, |ui| {
            widgets::from_left(ui, |ui| {
                ui.spacing_mut().item_spacing.x = space::NORMAL;
                ui.add_space(space::NORMAL);
                widgets::symbol(ui, icons::ICON_SCHEDULE, colours(ui).text_faint);
                widgets::line(ui, RichText::new(format::name(folder)));
                widgets::line(ui, widgets::weak(ui, format::path(folder.parent().unwrap_or(folder))));
            });
        });
        if row.on_hover_text(format::path(folder)).clicked() {
            scene.queue(FileAction::Open(folder.clone()));
        }
    }
}
