//! The queue: its list, and its place in the status bar.

use eframe::egui::containers::menu::{MenuButton, MenuConfig};
use eframe::egui::{Align, Button, Layout, PopupCloseBehavior, RichText, ScrollArea, Ui, vec2};
use egui_material_icons::icons;

use super::Scene;
use crate::experiment::queue::Task;
use crate::gui::action::QueueAction;
use crate::gui::command::runs;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::queue::Headless;

const POPUP_WIDTH: f32 = 360.0;
const MOST_ROWS_IN_VIEW: f32 = 9.5;

/// Shows nothing while nothing is queued.
pub fn status(ui: &mut Ui, scene: &mut Scene) {
    let (queue, colours) = (&scene.state.queue, colours(ui));
    let headless: usize = queue.headless.iter().map(|queue| queue.tasks).sum();
    let (text, colour) = match queue.waiting.len() {
        0 if headless == 0 => return,
        0 => (format!("{headless} headless"), colours.text),
        count if queue.held == count => (format!("{count} queued, on hold"), colours.warning),
        count if queue.held > 0 => (format!("{count} queued, {} on hold", queue.held), colours.warning),
        count => (format!("{count} queued"), colours.text),
    };
    let button = Button::new(widgets::figures(text, colour)).frame_when_inactive(false);
    let config = MenuConfig::new().close_behavior(PopupCloseBehavior::CloseOnClickOutside);
    let (response, _) = MenuButton::from_button(button).config(config).ui(ui, |ui| {
        ui.set_width(POPUP_WIDTH);
        list(ui, scene);
    });
    response.on_hover_text("Show the queue");
}

pub fn list(ui: &mut Ui, scene: &mut Scene) {
    let queue = &scene.state.queue;
    ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), Layout::right_to_left(Align::Center), |ui| {
        if !queue.waiting.is_empty() {
            scene.button(ui, Weight::Normal, if queue.held > 0 { &runs::START_QUEUE } else { &runs::HOLD_QUEUE });
        }
        widgets::from_left(ui, |ui| drop(ui.label(widgets::strong(ui, "Queue"))));
    });
    queue.headless.iter().for_each(|headless| headless_row(ui, scene, headless));
    if queue.waiting.is_empty() && queue.headless.is_empty() {
        ui.label(widgets::weak(
            ui,
            "While one run trains, change a setting and add the next. Each keeps its settings.",
        ));
    }
    ui.spacing_mut().item_spacing.y = 0.0;
    let scroll = ScrollArea::vertical().id_salt("queue").max_height(MOST_ROWS_IN_VIEW * size::CONTROL);
    scroll.show_rows(ui, size::CONTROL, queue.waiting.len(), |ui, rows| {
        rows.for_each(|index| row(ui, scene, index, &queue.waiting[index]));
    });
}

fn row(ui: &mut Ui, scene: &mut Scene, index: usize, task: &Task) {
    let (experiment, number) = (format::name(&task.experiment), index + 1);
    let run = task.resumed().and_then(|run| scene.state.owner_of(run)?.runs.iter().find(|own| own.folder == run));
    let title = run.map_or(task.title.clone(), |run| format!("resume {}", run.title));
    let row = widgets::row(ui, format!("Queued {number}: {experiment} {title}").trim_end(), false, |ui| {
        ui.spacing_mut().item_spacing.x = 0.0;
        let remove = widgets::icon_button(ui, icons::ICON_CLOSE, &format!("Remove {number} from the queue"));
        if remove.on_hover_text("Remove from the queue").clicked() {
            scene.queue(QueueAction::Remove(index));
        }
        if index > 0 {
            let advance = widgets::icon_button(ui, icons::ICON_ARROW_UPWARD, &format!("Move {number} up"));
            if advance.on_hover_text("Move up").clicked() {
                scene.queue(QueueAction::Advance(index));
            }
        }
        widgets::from_left(ui, |ui| {
            ui.spacing_mut().item_spacing.x = space::NORMAL;
            ui.label(widgets::figures(format!("{number:>2}"), colours(ui).text_faint));
            widgets::line(ui, RichText::new(&experiment).color(colours(ui).text_strong));
            widgets::line(ui, widgets::weak(ui, if title.is_empty() { "new run" } else { &title }));
            if index + scene.state.queue.held >= scene.state.queue.waiting.len() {
                widgets::line(ui, RichText::new("on hold").font(font::SMALL).color(colours(ui).warning));
            }
        });
    });
    row.on_hover_ui(|ui| drop(ui.label(widgets::figures(task.command(), colours(ui).text))));
}

fn headless_row(ui: &mut Ui, scene: &mut Scene, Headless { file, experiment, tasks }: &Headless) {
    ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), Layout::right_to_left(Align::Center), |ui| {
        let button = widgets::button(ui, Weight::Normal, None, "Take back");
        if button.on_hover_text("Checkpoint the headless run, and queue it and the rest here").clicked() {
            scene.queue(QueueAction::TakeBack(file.clone()));
        }
        widgets::from_left(ui, |ui| {
            let text = match tasks {
                ..=1 => format!("{} goes on headless", format::name(experiment)),
                _ => format!("{} and {} more go on headless", format::name(experiment), tasks - 1),
            };
            widgets::line(ui, RichText::new(text)).on_hover_text(format!("tallow queue {}", format::shell_path(file)));
        });
    });
}
