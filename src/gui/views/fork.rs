//! The question of where to fork the selected run, and with which settings.

use eframe::egui::{DragValue, Grid, Key, Label, RichText, TextEdit, Ui, vec2};

use super::Scene;
use super::dialogs::{answers, modal};
use super::run_dialogs::rate_text;
use crate::experiment::Override;
use crate::gui::action::{InspectAction, ViewAction};
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::labels::Settings;
use crate::train::Ending;

/// Those that have a field of their own, where the run sets them.
const USUAL_SETTINGS: [(&str, &str); 5] = [
    ("Learning rate", "learner.learning_rate"),
    ("Gradient clip", "learner.clip"),
    ("Minibatch", "training.minibatch"),
    ("Sequences in a minibatch", "training.minibatch.sequences"),
    ("Epochs", "training.epochs"),
];

pub struct Draft {
    step: u64,
    /// The run's own, after `step`.
    settings: Settings,
    /// For each of the usual settings. `None` until the user types in it.
    typed: [Option<String>; USUAL_SETTINGS.len()],
    /// `KEY=VALUE` words, as a shell would split them.
    others: String,
}

/// `draft` is `None` when the dialog opens.
pub fn show(ui: &Ui, scene: &mut Scene, step: u64, draft: &mut Option<Draft>) {
    let Some(run) = scene.state.run() else { return scene.queue(ViewAction::Ask(None)) };
    let fresh = || Draft { step, settings: run.settings_after(step), typed: Default::default(), others: String::new() };
    let draft = draft.get_or_insert_with(fresh);
    let last_step = run.diverged_step().map(|diverged| diverged.saturating_sub(1)).or(run.last_step()).unwrap_or(step);
    modal(ui, scene, "Fork the run", |ui, scene| {
        let advice = format!(
            "The new run goes on from “{}”, with its weights, its learner's state and its place in the data.",
            run.title
        );
        ui.label(widgets::weak(ui, advice));
        ui.add_space(space::NORMAL);
        let step_before = draft.step;
        let grid = Grid::new("fork").num_columns(2).spacing(vec2(space::WIDE, space::TIGHT + 2.0));
        let is_entered = grid.show(ui, |ui| draft.fields(ui, last_step)).inner;
        if draft.step != step_before {
            draft.settings = run.settings_after(draft.step);
        }
        ui.add_space(space::NORMAL);
        if let Some((step, rate)) = run.rate_change(draft.step) {
            let (step, rate) = (format::exact(step), rate_text(rate));
            let remark =
                format!("The rate was changed to {rate} after step {step}. That holds unless you type a new one.");
            ui.label(RichText::new(remark).color(colours(ui).warning));
            ui.add_space(space::NORMAL);
        }
        let overrides = draft.overrides().and_then(|overrides| {
            let is_at_end = draft.step == last_step
                && run.record.as_ref().is_ok_and(|record| record.ending == Some(Ending::Epochs));
            let is_longer = overrides.iter().any(|one| one.to_string().starts_with("training.epochs"));
            let refusal =
                "The run ended here, so nothing would be left to train. Raise the epochs, or choose an earlier step.";
            if is_at_end && !is_longer { Err(refusal.into()) } else { Ok(overrides) }
        });
        let line = match overrides.clone().map(|overrides| scene.state.fork_task(draft.step, overrides)) {
            Ok(task) => widgets::figures(task.map(|task| task.command()).unwrap_or_default(), colours(ui).text_weak),
            Err(mistake) => RichText::new(mistake).color(colours(ui).warning),
        };
        ui.add(Label::new(line).wrap().selectable(true));
        answers(ui, scene, |ui, scene| {
            let name = if scene.state.job.is_some() { "Queue fork" } else { "Start fork" };
            let button =
                ui.add_enabled(overrides.is_ok(), |ui: &mut Ui| widgets::button(ui, Weight::Primary, None, name));
            if let Some(overrides) = overrides.ok().filter(|_| button.clicked() || is_entered) {
                scene.queue(InspectAction::Fork { step: draft.step, overrides });
            }
        });
    });
}

impl Draft {
    /// Returns whether Enter was pressed in one.
    fn fields(&mut self, ui: &mut Ui, last_step: u64) -> bool {
        ui.label("After step");
        ui.horizontal(|ui| {
            ui.add(DragValue::new(&mut self.step).range(0..=last_step)).accessible_name("After step");
            ui.label(widgets::weak(ui, format!("of {}", format::exact(last_step))));
        });
        ui.end_row();
        let mut is_entered = false;
        let mut field = |ui: &mut Ui, name: &str, text: &mut String, hint: &str| {
            ui.label(name);
            let edit =
                TextEdit::singleline(text).font(font::CODE).hint_text(hint).desired_width(f32::INFINITY).margin(4);
            let response = ui.add(edit).accessible_name(name);
            is_entered |= response.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter));
            ui.end_row();
            response.changed()
        };
        for ((name, key), typed) in USUAL_SETTINGS.into_iter().zip(&mut self.typed) {
            let own = self.settings.get(key).cloned().or((key == "learner.clip").then(String::new));
            let Some(mut text) = typed.clone().or(own) else { continue };
            if field(ui, name, &mut text, self.settings.get(key).map_or("none", String::as_str)) {
                *typed = Some(text);
            }
        }
        field(ui, "Other settings", &mut self.others, "learner.l2=1e-4 …");
        is_entered
    }

    fn overrides(&self) -> Result<Vec<Override>, String> {
        let usual = USUAL_SETTINGS.iter().zip(&self.typed).filter_map(|((_, key), typed)| {
            let is_new = |typed: &&str| !typed.is_empty() && self.settings.get(*key).is_none_or(|own| own != typed);
            typed.as_deref().map(str::trim).filter(is_new).map(|typed| format!("{key}={typed}"))
        });
        let others = shlex::split(&self.others).ok_or("A quote in the other settings is not closed.")?;
        usual.chain(others).map(|word| word.parse().map_err(|why| format!("{word}: {why}."))).collect()
    }
}
