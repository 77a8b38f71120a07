//! What floats above the panes: questions, notices, and the target for a dropped folder.

use std::path::{Path, PathBuf};

use eframe::egui::{
    Align, Align2, Area, Context, Id, Key, Label, LayerId, Layout, Modal, Order, ScrollArea, Sense, Stroke, StrokeKind,
    TextEdit, Ui, vec2,
};
use egui_material_icons::icons;

use super::Scene;
use super::palette::Palette;
use super::scene::explain;
use crate::diag::{Error, Severity, quoted};
use crate::gui::action::{FileAction, ViewAction};
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::document::Side;
use crate::gui::model::{Dialog, Notice};

const WIDTH: f32 = 400.0;
const MOST_SHOWN_ERRORS: usize = 20;
const NEWS_SECONDS: f64 = 10.0;

#[derive(Default)]
pub struct Dialogs {
    typed_path: String,
    palette: Palette,
    typed_rate: Option<String>,
    import: super::import::ImportDialog,
    export: super::export::ExportDialog,
    fork: Option<super::fork::Draft>,
    compare: super::compare::CompareDialogs,
}

impl Dialogs {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene) {
        notices(ui, scene);
        drop_target(ui);
        self.typed_rate.take_if(|_| scene.state.dialog.is_none());
        self.fork.take_if(|_| scene.state.dialog.is_none());
        match &scene.state.dialog {
            &Some(Dialog::Fork(step)) => super::fork::show(ui, scene, step, &mut self.fork),
            Some(Dialog::Rate) => super::run_dialogs::rate(ui, scene, &mut self.typed_rate),
            Some(Dialog::Import) => self.import.show(ui, scene),
            Some(Dialog::Repeats) => self.compare.repeats(ui, scene),
            Some(Dialog::Export) => self.compare.export(ui, scene),
            Some(Dialog::Guard) => self.compare.guard(ui, scene),
            Some(Dialog::Onnx) => self.export.show(ui, scene),
            Some(Dialog::Headless) => super::run_dialogs::headless(ui, scene),
            Some(Dialog::Commands) => self.palette.commands(ui, scene),
            Some(Dialog::Nodes) => self.palette.nodes(ui, scene),
            Some(Dialog::Layers(after)) => self.palette.layers(ui, scene, after),
            Some(Dialog::Path) => modal(ui, scene, "Open a folder or a model", |ui, scene| self.ask_path(ui, scene)),
            Some(Dialog::Unsaved(root)) => {
                modal(ui, scene, "Save your edits?", |ui, scene| ask_to_save(ui, scene, root))
            }
            None if scene.state.is_closing && scene.state.job.is_some() => {
                modal(ui, scene, "Saving a checkpoint…", |ui, scene| {
                    ui.label(match scene.state.queue.is_handing_over {
                        true => "The window closes in a moment, and the run goes on from here.",
                        false => "The window closes in a moment. Resume the run to go on from here.",
                    });
                })
            }
            None => {}
        }
    }

    fn ask_path(&mut self, ui: &mut Ui, scene: &mut Scene) {
        let edit = TextEdit::singleline(&mut self.typed_path).font(font::CODE).hint_text("~/experiments");
        let field = ui.add(edit.desired_width(f32::INFINITY).margin(6)).accessible_name("Folder");
        if ui.memory(|memory| memory.focused().is_none()) {
            field.request_focus();
        }
        let is_entered = field.has_focus() && ui.input(|input| input.key_pressed(Key::Enter));
        answers(ui, scene, |ui, scene| {
            let is_chosen = widgets::button(ui, Weight::Primary, None, "Open").clicked() || is_entered;
            if is_chosen && !self.typed_path.trim().is_empty() {
                scene.queue(FileAction::Open(format::typed_path(&std::mem::take(&mut self.typed_path))));
            }
        });
    }
}

fn ask_to_save(ui: &mut Ui, scene: &mut Scene, root: &Option<PathBuf>) {
    let unsaved = scene.state.closed_with(root.as_deref()).filter(|experiment| experiment.is_unsaved());
    let names: Vec<String> = unsaved.map(|experiment| experiment.name()).collect();
    ui.label(widgets::prose(&format!("There are unsaved edits in {}.", quoted(&names)), colours(ui).text));
    answers(ui, scene, |ui, scene| {
        for (save, weight, label) in
            [(true, Weight::Primary, "Save and close"), (false, Weight::Normal, "Discard edits")]
        {
            if widgets::button(ui, weight, None, label).clicked() {
                scene.queue(FileAction::SettleAndClose { root: root.clone(), save });
            }
        }
        let help = "Leave the file as it is, and find the edits here again next time";
        if root.is_none() && ui.button("Keep for later").on_hover_text(help).clicked() {
            scene.queue(FileAction::CloseKeepingEdits);
        }
    });
}

/// Asks which side of a collision between the text and the file to go on with.
pub fn conflict_banner(ui: &mut Ui, scene: &mut Scene, folder: &Path) {
    widgets::banner(ui, colours(ui).warning, |ui| {
        ui.label(widgets::strong(ui, "The file changed while you were editing it"));
        ui.label("Choose the version to go on with. The other is saved as a copy beside it.");
        ui.add_space(space::TIGHT);
        ui.horizontal(|ui| {
            for (side, label) in [(Side::Mine, "Keep my edits"), (Side::File, "Load the file")] {
                if ui.button(label).clicked() {
                    scene.queue(FileAction::Resolve(folder.into(), side));
                }
            }
        });
    });
}

pub fn modal(ui: &Ui, scene: &mut Scene, title: &str, contents: impl FnOnce(&mut Ui, &mut Scene)) {
    let frame = widgets::card(ui).inner_margin(space::SECTION - space::TIGHT).shadow(ui.visuals().popup_shadow);
    let modal = Modal::new(Id::unique(title)).frame(frame).show(ui, |ui| {
        ui.set_width(WIDTH);
        ui.label(widgets::strong(ui, title).font(font::heading()));
        ui.add_space(space::NORMAL);
        contents(ui, scene);
    });
    if modal.should_close() {
        scene.queue(ViewAction::Ask(None));
    }
}

/// A dialog's row of buttons, from the right, with Cancel as the last.
pub fn answers(ui: &mut Ui, scene: &mut Scene, buttons: impl FnOnce(&mut Ui, &mut Scene)) {
    ui.add_space(space::WIDE);
    ui.allocate_ui_with_layout(vec2(WIDTH, size::CONTROL), Layout::right_to_left(Align::Center), |ui| {
        buttons(ui, scene);
        if ui.button("Cancel").clicked() {
            scene.queue(ViewAction::Ask(None));
        }
    });
}

/// Plain news goes by itself. What asks for something to be done stays until it is dismissed.
fn notices(ctx: &Context, scene: &mut Scene) {
    if scene.state.notices.is_empty() {
        return;
    }
    // They leave room for a pane's last row of controls.
    let offset = -vec2(space::WIDE, size::STATUS_BAR + size::CONTROL + 2.0 * space::NORMAL + space::WIDE);
    Area::new(Id::unique("notices")).order(Order::Foreground).anchor(Align2::RIGHT_BOTTOM, offset).show(ctx, |ui| {
        scene.state.notices.iter().for_each(|one| notice(ui, scene, one));
    });
}

fn notice(ui: &mut Ui, scene: &mut Scene, notice: &Notice) {
    let colours = colours(ui);
    let (picture, tint) = match notice.severity {
        Some(Severity::Error) => (icons::ICON_ERROR, colours.error),
        Some(Severity::Warning) => (icons::ICON_WARNING, colours.warning),
        None => (icons::ICON_INFO, colours.text_weak),
    };
    if notice.severity.is_none() && notice.diagnostic.hint.is_none() && is_old_news(ui, notice) {
        scene.queue(ViewAction::Dismiss(notice.clone()));
    }
    let folder = scene.state.selected.as_deref().unwrap_or(Path::new(""));
    widgets::card(ui).shadow(ui.visuals().popup_shadow).show(ui, |ui| {
        ui.horizontal_top(|ui| {
            ui.allocate_ui(vec2(WIDTH - size::CONTROL, 0.0), |ui| {
                ui.set_width(WIDTH - size::CONTROL);
                explain(ui, picture, tint, &notice.diagnostic, folder);
            });
            if widgets::icon_button(ui, icons::ICON_CLOSE, "Dismiss").clicked() {
                scene.queue(ViewAction::Dismiss(notice.clone()));
            }
        });
    });
}

/// Asks for a frame at the time when it will be.
fn is_old_news(ui: &Ui, notice: &Notice) -> bool {
    let (id, now) = (Id::unique(("notice", &notice.diagnostic.message)), ui.time());
    let seconds_left = ui.data_mut(|data| *data.get_temp_mut_or(id, now)) + NEWS_SECONDS - now;
    match seconds_left > 0.0 {
        true => ui.request_repaint_after_secs(seconds_left as f32),
        false => ui.data_mut(|data| data.remove::<f64>(id)),
    }
    seconds_left <= 0.0
}

fn drop_target(ui: &Ui) {
    if ui.input(|input| input.raw.hovered_files.is_empty()) {
        return;
    }
    let (colours, rect) = (colours(ui), ui.content_rect().shrink(space::NORMAL));
    let painter = ui.layer_painter(LayerId::new(Order::Foreground, Id::unique("drop target")));
    painter.rect(
        rect,
        size::CARD_CORNER,
        colours.canvas.gamma_multiply(0.9),
        Stroke::new(2.0, colours.accent),
        StrokeKind::Inside,
    );
    painter.text(
        rect.center(),
        Align2::CENTER_CENTER,
        "Drop a folder or a model to open it, or data to learn from",
        font::heading(),
        colours.text_strong,
    );
}

/// The command that does what a dialog does.
pub fn command_line(ui: &mut Ui, scene: &mut Scene, command: String) {
    let label = ui.add(Label::new(widgets::figures(&command, colours(ui).text_weak)).wrap().sense(Sense::CLICK));
    if label.on_hover_text("Copy the command that does the same").clicked() {
        scene.queue(ViewAction::Copy(command));
    }
}

pub fn errors(ui: &mut Ui, error: &Error, file: &Path) {
    let tallest = 6.0 * size::CONTROL;
    ScrollArea::vertical().max_height(tallest).min_scrolled_height(tallest).show(ui, |ui| {
        for diagnostic in error.diagnostics.iter().take(MOST_SHOWN_ERRORS) {
            explain(ui, icons::ICON_ERROR, colours(ui).error, diagnostic, file.parent().unwrap_or(file));
        }
    });
}
