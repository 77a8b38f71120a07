//! The questions about a run in progress: its new rate, and whether it goes on once the window has closed.

use eframe::egui::text::{CCursor, CCursorRange};
use eframe::egui::text_edit::TextEditState;
use eframe::egui::{Id, Key, RichText, Ui, vec2};

use super::Scene;
use super::dialogs::{answers, modal};
use crate::gui::action::{Action, QueueAction, RunAction, ViewAction};
use crate::gui::look::form::TextBox;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};

const FACTORS: [(&str, f64); 4] = [("÷ 10", 0.1), ("÷ 2", 0.5), ("× 2", 2.0), ("× 10", 10.0)];
const FIELD_WIDTH: f32 = 130.0;

pub fn headless(ui: &Ui, scene: &mut Scene) {
    modal(ui, scene, "Keep training without the window?", |ui, scene| {
        let (work, kept) = match scene.state.queue.waiting.len() {
            0 => ("The run".into(), "it can be resumed later"),
            1 => ("The run and the one in the queue".into(), "the queue waits for the next time"),
            count => (format!("The run and the {count} in the queue"), "the queue waits for the next time"),
        };
        ui.label(format!("{work} can go on in the background. Open Tallow again to watch, or to take over."));
        ui.add_space(space::TIGHT);
        ui.label(widgets::weak(ui, format!("If you stop, the run gets a checkpoint, and {kept}.")));
        answers(ui, scene, |ui, scene| {
            if widgets::button(ui, Weight::Primary, None, "Keep training").clicked() {
                scene.queue(QueueAction::GoHeadless);
            }
            if widgets::button(ui, Weight::Normal, None, "Stop and close").clicked() {
                scene.queue(Action::CloseWindow);
            }
        });
    });
}

/// `typed` is `None` when the dialog opens.
pub fn rate(ui: &Ui, scene: &mut Scene, typed: &mut Option<String>) {
    let Some(now) = scene.state.job.as_ref().and_then(|job| job.rate) else {
        return scene.queue(ViewAction::Ask(None));
    };
    modal(ui, scene, "Change the learning rate", |ui, scene| {
        let advice = "The change is marked on the curve and recorded, so the run still resumes and replays exactly. \
                      A schedule goes on in proportion.";
        ui.label(widgets::weak(ui, advice));
        ui.add_space(space::NORMAL);
        let is_fresh = typed.is_none();
        let text = typed.get_or_insert_with(|| rate_text(now));
        let is_entered = ui.horizontal(|ui| rate_field(ui, text, now, is_fresh)).inner;
        let rate = text.trim().parse::<f64>().ok().filter(|rate| rate.is_finite() && *rate > 0.0);
        ui.label(match rate {
            Some(_) => widgets::weak(ui, format!("It is {} now.", rate_text(now))),
            None => RichText::new("Type a number above 0, such as 0.001 or 1e-3.").color(colours(ui).error),
        });
        answers(ui, scene, |ui, scene| {
            let button =
                ui.add_enabled(rate.is_some(), |ui: &mut Ui| widgets::button(ui, Weight::Primary, None, "Set rate"));
            if let Some(rate) = rate.filter(|_| button.clicked() || is_entered) {
                scene.queue(RunAction::SetRate(rate));
            }
        });
    });
}

/// Returns whether Enter was pressed in it.
fn rate_field(ui: &mut Ui, text: &mut String, now: f64, is_fresh: bool) -> bool {
    let text_box = TextBox { id: Id::unique("new rate"), name: "New learning rate", hint: "", is_wrong: false };
    let response = ui.allocate_ui(vec2(FIELD_WIDTH, size::CONTROL), |ui| text_box.show(ui, text)).inner;
    if is_fresh {
        let mut state = TextEditState::default();
        state.cursor.set_char_range(Some(CCursorRange::two(CCursor::new(0), CCursor::end_of_str(text))));
        state.store(ui, response.id);
        response.request_focus();
    }
    for (label, factor) in FACTORS {
        if ui.button(label).clicked() {
            *text = rate_text(text.trim().parse().unwrap_or(now) * factor);
        }
    }
    response.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter))
}

/// A rate to three digits.
pub fn rate_text(rate: f64) -> String {
    format::round(format!("{rate:.2e}").parse().unwrap_or(rate))
}
