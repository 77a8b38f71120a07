//! The bars along the top and bottom of the window.

use eframe::egui::containers::menu::{MenuBar, SubMenuButton};
use eframe::egui::{Align, Button, Label, Layout, RichText, Sense, Ui, gui_zoom, vec2};
use egui_material_icons::{MaterialIcon, icons};

use super::Scene;
use crate::gui::action::{Action, FileAction, RunAction, ViewAction};
use crate::gui::command::{self, Entry};
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Job, Stage, Wish};
use crate::train::{Phase, Progress};

const MENU_WIDTH: f32 = 230.0;
/// With less room, the tabs show only their icons.
const TABS_WIDTH: f32 = 610.0;
/// What the menus and the tabs' icons take, together with the device, the palette and Save.
const ROOM_FOR_EXTRAS: f32 = 580.0;
/// With less room, the status bar shows only the icon of the command line.
const NARROWEST_COMMAND: f32 = 120.0;

pub fn menus(ui: &mut Ui, scene: &mut Scene) {
    widgets::bar(ui, |ui| {
        ui.spacing_mut().item_spacing.x = 6.0;
        run_controls(ui, scene);
        widgets::steady(ui, "menus", |ui| {
            ui.allocate_ui(vec2(ui.available_width(), size::CONTROL), |ui| {
                MenuBar::new().ui(ui, |ui| menus_and_tabs(ui, scene));
            });
        });
    });
}

fn menus_and_tabs(ui: &mut Ui, scene: &mut Scene) {
    ui.spacing_mut().button_padding.x = space::NORMAL;
    ui.spacing_mut().item_spacing.x = 0.0;
    for (name, entries) in command::MENUS {
        ui.menu_button(name, |ui| {
            dress_menu(ui);
            entries.iter().for_each(|entry| menu_entry(ui, scene, entry));
        });
    }
    if scene.state.experiment().is_some() {
        tabs(ui, scene);
    }
}

fn tabs(ui: &mut Ui, scene: &mut Scene) {
    let has_names = ui.available_width() >= TABS_WIDTH;
    let to_panes = size::LIST + space::TIGHT - ui.cursor().left();
    ui.add_space(if has_names { to_panes.max(space::NORMAL) } else { space::NORMAL });
    for command in command::TABS {
        let is_on = command.is_on.is_some_and(|is_on| is_on(scene.state));
        scene.control(ui, command, |ui| widgets::tab(ui, is_on, command.icon, command.name, has_names));
    }
}

/// From the right.
fn run_controls(ui: &mut Ui, scene: &mut Scene) {
    if let Some(job) = &scene.state.job {
        scene.button(ui, Weight::Normal, &command::STOP);
        match job.is_paused() {
            true => scene.button(ui, Weight::Primary, &command::CONTINUE),
            false => scene.button(ui, Weight::Normal, &command::PAUSE),
        }
        scene.icon_button(ui, &command::runs::ENQUEUE);
    } else if scene.state.experiment().is_some() {
        scene.button(ui, Weight::Primary, &command::TRAIN);
    }
    // The menus have these too.
    if ui.available_width() < ROOM_FOR_EXTRAS {
        return;
    }
    let device = widgets::dropdown(ui, Some(icons::ICON_MEMORY), &scene.state.engine.device.to_string());
    widgets::menu(ui, "Device", device, |ui| devices(ui, scene)).on_hover_text("Where the next run trains");
    scene.icon_button(ui, &command::PALETTE);
    if scene.state.experiment().is_some_and(|experiment| experiment.is_unsaved()) {
        scene.button(ui, Weight::Normal, &command::SAVE);
    }
}

pub fn dress_menu(ui: &mut Ui) {
    ui.set_min_width(MENU_WIDTH);
    ui.spacing_mut().item_spacing.y = 0.0;
    ui.spacing_mut().button_padding.x = 6.0;
    ui.spacing_mut().icon_spacing = space::NORMAL;
}

fn menu_entry(ui: &mut Ui, scene: &mut Scene, entry: &Entry) {
    match entry {
        Entry::Command(command) => scene.menu_item(ui, command),
        Entry::Separator => drop(ui.separator()),
        Entry::Devices => submenu(ui, icons::ICON_MEMORY, "Device", |ui| devices(ui, scene)),
        Entry::Zoom => submenu(ui, icons::ICON_ZOOM_IN, "Text size", gui_zoom::zoom_menu_buttons),
        Entry::RecentFolders => submenu(ui, icons::ICON_SCHEDULE, "Recent folders", |ui| {
            let recent = &scene.state.preferences.recent;
            recent
                .iter()
                .for_each(|folder| choice(ui, scene, false, &format::path(folder), FileAction::Open(folder.clone())));
            if recent.is_empty() {
                ui.label(widgets::weak(ui, "None yet"));
            }
        }),
        Entry::Themes => submenu(ui, icons::ICON_CONTRAST, "Theme", |ui| {
            let chosen = ui.options(|options| options.theme_preference);
            for (theme, name) in command::THEMES {
                choice(ui, scene, theme == chosen, name, ViewAction::Theme(theme));
            }
        }),
    }
}

fn submenu(ui: &mut Ui, picture: MaterialIcon, name: &str, contents: impl FnOnce(&mut Ui)) {
    let button = Button::new((widgets::menu_icon(ui, Some(picture)), name))
        .right_text(widgets::menu_icon(ui, Some(icons::ICON_CHEVRON_RIGHT)));
    let (response, _) = SubMenuButton::from_button(button).ui(ui, |ui| {
        dress_menu(ui);
        contents(ui);
    });
    response.accessible_name(name);
}

fn choice(ui: &mut Ui, scene: &mut Scene, is_chosen: bool, name: &str, action: impl Into<Action>) {
    if widgets::menu_choice(ui, is_chosen, name).clicked() {
        scene.queue(action);
    }
}

fn devices(ui: &mut Ui, scene: &mut Scene) {
    for &device in &scene.state.devices {
        choice(ui, scene, device == scene.state.engine.device, &device.to_string(), RunAction::UseDevice(device));
    }
}

pub fn status(ui: &mut Ui, scene: &mut Scene) {
    let state = scene.state;
    ui.horizontal_centered(|ui| {
        ui.spacing_mut().item_spacing.x = space::WIDE;
        ui.add_space(space::TIGHT);
        match (&state.job, state.run().and_then(|run| run.live_progress())) {
            (Some(job), _) => job_status(ui, job),
            (None, Some(progress)) => training(ui, "Training elsewhere", progress, true),
            (None, None) => {
                let text = if state.opening > 0 { "Opening…" } else { state.note.as_deref().unwrap_or("Ready") };
                widgets::prose_line(ui, text, colours(ui).text_weak);
            }
        }
        problems(ui, scene);
        super::queue::status(ui, scene);
        if let Some(line) = state.command_line() {
            ui.with_layout(Layout::right_to_left(Align::Center), |ui| command_line(ui, scene, line));
        }
    });
}

/// Where the editor is out of sight, tells that the text has mistakes.
fn problems(ui: &mut Ui, scene: &mut Scene) {
    let state = scene.state;
    let count = state.experiment().map_or(0, |experiment| experiment.problems().len());
    if count > 0 && !(state.tab() == Tab::Network && state.preferences.shows_editor) {
        let text = RichText::new(format::counted(count, "problem"));
        let button = Button::new(text.color(colours(ui).error)).frame_when_inactive(false);
        scene.control(ui, &command::NEXT_PROBLEM, |ui| ui.add(button));
    }
}

fn job_status(ui: &mut Ui, job: &Job) {
    let doing = match job.wish {
        Wish::Run => "Training",
        Wish::Pause => "Paused",
        Wish::Stop => "Stopping…",
    };
    match &job.stage {
        Stage::Training(progress) => training(ui, doing, progress, job.wish == Wish::Run),
        Stage::Loading { label, fraction } => {
            ui.label(if job.wish == Wish::Stop { doing } else { label });
            if let Some(fraction) = *fraction {
                widgets::progress_bar(ui, fraction, colours(ui).accent);
                ui.label(widgets::figures(format::percent(fraction.into()), colours(ui).text_weak));
            }
        }
    }
}

fn training(ui: &mut Ui, doing: &str, progress: &Progress, is_moving: bool) {
    let colours = colours(ui);
    ui.label(doing);
    if let Some(fraction) = progress.fraction {
        widgets::progress_bar(ui, fraction as f32, if is_moving { colours.accent } else { colours.text_faint });
    }
    let epochs = progress.epochs.map(|epochs| format!(" of {epochs}")).unwrap_or_default();
    let parts = [
        Some(format!("epoch {}{epochs}", progress.epoch)),
        is_moving.then(|| format!("{} samples/s", format::count(progress.samples_per_second))),
        progress.seconds_left.map(|seconds| format!("{} left", format::duration(seconds))),
        (progress.phase != Phase::Train && is_moving).then(|| progress.phase.name().into()),
    ];
    parts.into_iter().flatten().for_each(|part| drop(ui.label(widgets::figures(part, colours.text_weak))));
}

fn command_line(ui: &mut Ui, scene: &mut Scene, line: String) {
    ui.spacing_mut().item_spacing.x = space::TIGHT;
    scene.icon_button(ui, &command::COPY_COMMAND);
    if ui.available_width() >= NARROWEST_COMMAND {
        let text = Label::new(widgets::figures(line, colours(ui).text_weak));
        let label = text.truncate().show_tooltip_when_elided(false).sense(Sense::CLICK);
        scene.control(ui, &command::COPY_COMMAND, |ui| ui.add(label));
    }
}
