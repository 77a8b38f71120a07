//! What the window offers when no experiment is selected: the bundled ones, and folders to open.

use std::sync::LazyLock;

use eframe::egui::{Align, Label, Layout, Rect, RichText, ScrollArea, Ui, UiBuilder, vec2};
use egui_material_icons::icons;

use super::Scene;
use crate::experiment::templates::{self, Template};
use crate::gui::action::FileAction;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::look::{self, format};
use crate::gui::{NAME, command};

const PAGE_WIDTH: f32 = 760.0;
const CARD_WIDTH: f32 = 300.0;
const DESCRIPTION_HEIGHT: f32 = 36.0;

static TEMPLATES: LazyLock<Vec<Template>> = LazyLock::new(templates::all);

pub fn show(ui: &mut Ui, scene: &mut Scene) {
    // Folders named at launch are about to take this place.
    if scene.state.opening > 0 && scene.state.roots.is_empty() {
        return;
    }
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let room = ui.available_rect_before_wrap();
        let page = Rect::from_center_size(
            room.center(),
            vec2(PAGE_WIDTH.min(room.width() - 2.0 * space::SECTION), room.height()),
        );
        ui.scope_builder(UiBuilder::new().max_rect(page), |ui| {
            ui.add_space((0.12 * room.height() - space::SECTION).max(space::SECTION));
            title(ui);
            bundled(ui, scene);
            own(ui, scene);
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
    let columns = ((ui.available_width() / CARD_WIDTH) as usize).max(1);
    for row in TEMPLATES.chunks(columns) {
        ui.scope(|ui| {
            ui.spacing_mut().item_spacing.x = space::WIDE;
            ui.columns(columns, |cells| cells.iter_mut().zip(row).for_each(|(ui, template)| card(ui, scene, template)));
        });
        ui.add_space(space::NORMAL);
    }
}

fn card(ui: &mut Ui, scene: &mut Scene, template: &Template) {
    widgets::card(ui).show(ui, |ui| {
        ui.with_layout(Layout::top_down(Align::Min), |ui| {
            ui.set_width(ui.available_width());
            ui.label(widgets::strong(ui, template.name));
            ui.scope(|ui| {
                ui.set_min_height(DESCRIPTION_HEIGHT);
                ui.add(Label::new(widgets::weak(ui, &template.description)).wrap());
            });
            ui.horizontal(|ui| {
                for (train, picture, verb) in [(true, Some(command::TRAIN.icon), "Train"), (false, None, "Open")] {
                    let is_possible = !train || scene.state.job.is_none();
                    let weight = if train && is_possible { Weight::Primary } else { Weight::Normal };
                    let button = ui.add_enabled(is_possible, |ui: &mut Ui| widgets::button(ui, weight, picture, verb));
                    if button.accessible_name(format!("{verb} {}", template.name)).clicked() {
                        scene.queue(FileAction::Create { template: template.clone(), train });
                    }
                }
                if template.downloads {
                    ui.with_layout(Layout::right_to_left(Align::Center), |ui| {
                        widgets::line(ui, widgets::weak(ui, "Downloads its data").font(font::SMALL));
                    });
                }
            });
        });
    });
}

fn own(ui: &mut Ui, scene: &mut Scene) {
    section(
        ui,
        "Or open your own",
        "Any folder with an `experiment.toml` or runs in it. You can also drop it on this window.",
    );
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
        if row.clicked() {
            scene.queue(FileAction::Open(folder.clone()));
        }
    }
}
