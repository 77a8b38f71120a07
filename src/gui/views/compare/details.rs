//! Beside the curves: the verdict on two rows, and the name, tags, note and colour of what is picked.

use eframe::egui::{Align2, Id, Label, Sense, Stroke, Ui, pos2, remap, vec2};
use egui_material_icons::icons;

use super::Scene;
use crate::compare::diff;
use crate::compare::table::Row;
use crate::compare::verdict::{Finding, Verdict, signed};
use crate::format;
use crate::format::counted;
use crate::gui::action::CompareAction;
use crate::gui::command::compare::{self as commands, USUAL_SEEDS};
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Run;
use crate::gui::model::comparison::{Choices, Pane, brief_labels};
use crate::gui::views::scene::explain;
use crate::run::Notes;

const INTERVAL_HEIGHT: f32 = 44.0;
const LISTED_DIFFERENCES: usize = 4;

pub fn show(ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) {
    let state = scene.state;
    match state.pair() {
        Some(pair) => verdict(ui, scene, pair, choices),
        None => {
            form::heading(ui, widgets::strong(ui, "Verdict"), |_| {});
            let advice = match state.comparison.sheet.table.rows.len() {
                1 => "Change a setting and run it too, to see whether it is better than this.",
                _ => "Tick two rows, or pin a baseline and click another row, to see which is better.",
            };
            form::note(ui, advice, colours(ui).text_weak);
        }
    }
    let rows = state.picked_rows();
    let runs = Vec::from_iter(rows.iter().flat_map(|row| state.runs_in(row)));
    if !runs.is_empty() {
        ui.add_space(space::TIGHT);
        ui.separator();
        let title = if let [only] = &rows[..] { only.label.clone() } else { counted(runs.len(), "run") };
        form::heading(ui, widgets::strong(ui, title), |ui| {
            ui.spacing_mut().item_spacing.x = 0.0;
            scene.icon_button(ui, &commands::TRASH);
            scene.icon_button(ui, &commands::PIN);
        });
        notes(ui, scene, &runs, rows.len() == 1);
    }
}

fn verdict(ui: &mut Ui, scene: &mut Scene, rows: [&Row; 2], choices: &mut Choices) {
    let (state, colours) = (scene.state, colours(ui));
    let [baseline, other] = rows.map(|row| state.group_in(row));
    form::heading(ui, widgets::strong(ui, "Verdict"), |_| {});
    if !(baseline.has_finished() && other.has_finished()) {
        return form::note(ui, "One of the two has no finished run yet.", colours.text_weak);
    }
    let found = state.compared_score().and_then(|score| Some((score, Verdict::between(&baseline, &other, score)?)));
    let Some((score, verdict)) = found else {
        return form::note(ui, "One of the two has no value of this metric yet.", colours.text_weak);
    };
    let [old, new] = brief_labels(rows);
    let tint = match verdict.finding {
        Finding::Better => colours.success,
        Finding::Worse => colours.error,
        Finding::CannotTell => colours.text_strong,
    };
    ui.add(Label::new(widgets::strong(ui, verdict.headline(&old, &new)).color(tint)).wrap());
    interval(ui, &verdict, tint);
    ui.add_space(space::TIGHT);
    ui.add(Label::new(widgets::weak(ui, verdict.evidence(score))).wrap().selectable(true));

    let differences = state.pair_differences();
    differences
        .iter()
        .take(LISTED_DIFFERENCES)
        .for_each(|line| drop(widgets::line(ui, widgets::figures(line, colours.text))));
    if differences.len() > LISTED_DIFFERENCES
        && form::link(ui, &format!("and {} more", differences.len() - LISTED_DIFFERENCES), "All differences").clicked()
    {
        choices.pane = Pane::Settings;
    }
    if let Some(warning) = baseline.runs.first().zip(other.runs.first()).and_then(|(one, other)| diff::data(one, other))
    {
        explain(ui, icons::ICON_WARNING, colours.warning, &warning, "".as_ref());
    }
    let has_text = |run: &Run| state.owner_of(&run.folder).is_some_and(|owner| owner.document.is_some());
    let can_repeat =
        rows.iter().all(|row| state.runs_in(row).next().is_some_and(|run| run.takes_more_seeds() && has_text(run)));
    if verdict.finding == Finding::CannotTell && can_repeat && choices.layout.is_grouped {
        let wanted = (verdict.baseline.n.min(verdict.other.n) / USUAL_SEEDS + 1) * USUAL_SEEDS;
        ui.add_space(space::TIGHT);
        let button =
            widgets::button(ui, Weight::Normal, Some(icons::ICON_CASINO), &format!("Run {wanted} seeds of each"));
        if button.on_hover_text("Queue both as they were run, with the seeds that they lack").clicked() {
            scene.queue(CompareAction::MoreSeeds(rows.map(|row| row.runs.clone()).into(), wanted));
        }
    }
}

/// The difference and its interval on a line, with a mark at no difference.
fn interval(ui: &mut Ui, verdict: &Verdict, tint: eframe::egui::Color32) {
    let Some([low, high]) = verdict.interval.filter(|[low, high]| low < high) else { return };
    let (rect, _) = ui.allocate_exact_size(vec2(ui.available_width(), INTERVAL_HEIGHT), Sense::hover());
    let (track, colours, painter) =
        (rect.shrink2(vec2(space::SECTION + space::NORMAL, 0.0)), colours(ui), ui.painter());
    let x = |value: f64| remap(value, low.min(0.0)..=high.max(0.0), track.left().into()..=track.right().into()) as f32;
    let y = rect.center().y;
    painter.hline(rect.x_range(), y, Stroke::new(1.0, colours.border));
    painter.vline(x(0.0), y - space::NORMAL..=y + space::TIGHT, Stroke::new(1.0, colours.text_weak));
    painter.text(pos2(x(0.0), y - space::NORMAL), Align2::CENTER_BOTTOM, "equal", font::SMALL, colours.text_weak);
    painter.hline(x(low)..=x(high), y, Stroke::new(3.0, tint.gamma_multiply(0.55)));
    painter.circle_filled(pos2(x(verdict.difference), y), 4.0, tint);
    // The labels of a short interval move apart.
    let reach = ((x(high) - x(low)) / 2.0).max(space::SECTION + space::NORMAL);
    let middle = x(verdict.difference).clamp(
        track.left() + reach.min(track.width() / 2.0) - 1.0,
        track.right() - reach.min(track.width() / 2.0) + 1.0,
    );
    for (value, side) in [(low, -1.0), (high, 1.0)] {
        let text = signed(value, verdict.baseline.mean);
        painter.text(
            pos2(middle + side * reach, y + space::NORMAL),
            Align2::CENTER_TOP,
            text,
            font::FIGURES,
            colours.text_weak,
        );
    }
}

/// A box shows what all the runs have in common.
fn notes(ui: &mut Ui, scene: &mut Scene, runs: &[&Run], is_one_row: bool) {
    let (colours, folders) = (colours(ui), Vec::from_iter(runs.iter().map(|run| run.folder.clone())));
    let field = |ui: &mut Ui, name: &str, hint: &str, stored: &str| {
        let (id, mut entered) = (Id::unique((name, &folders)), None);
        ui.horizontal(|ui| {
            let (label, _) = ui.allocate_exact_size(vec2(2.0 * size::CONTROL, size::CONTROL), Sense::hover());
            ui.painter().text(label.left_center(), Align2::LEFT_CENTER, name, font::BODY, colours.text_weak);
            entered = TextBox { id, name, hint, is_wrong: false }.entered(ui, stored);
        });
        entered
    };
    let shared = |text: fn(&Notes) -> &str| {
        Some(text(&runs[0].notes)).filter(|first| runs.iter().all(|run| text(&run.notes) == *first))
    };
    let mut change =
        |change: Box<dyn Fn(&mut Notes) + Send>| scene.queue(CompareAction::Annotate(folders.clone(), change));
    let hint = if let [only] = runs { format::name(&only.folder) } else { "For tables and legends".into() };
    if let Some(name) =
        is_one_row.then(|| field(ui, "Name", &hint, shared(|notes| &notes.name).unwrap_or_default())).flatten()
    {
        change(Box::new(move |notes| notes.name = name.trim().into()));
    }
    let common = Vec::from_iter(
        runs[0].notes.tags.iter().filter(|tag| runs.iter().all(|run| run.notes.tags.contains(tag))).cloned(),
    );
    if let Some(tags) = field(ui, "Tags", "Separated by commas", &common.join(", ")) {
        change(Box::new(move |notes| {
            notes.tags.retain(|tag| !common.contains(tag));
            notes.tags.extend(tags.split(',').map(|tag| tag.trim().into()));
        }));
    }
    let note = shared(|notes| &notes.note);
    if let Some(note) = field(
        ui,
        "Note",
        if note.is_some() { "What you learned" } else { "Replaces their notes" },
        note.unwrap_or_default(),
    ) {
        change(Box::new(move |notes| notes.note.clone_from(&note)));
    }
    ui.horizontal(|ui| {
        ui.spacing_mut().item_spacing.x = 0.0;
        ui.add_space(2.0 * size::CONTROL);
        for (index, &colour) in colours.runs.iter().enumerate() {
            let is_on = runs.iter().all(|run| run.colour == Some(index));
            if widgets::swatch(ui, is_on, colour, &format!("Colour {}", index + 1))
                .on_hover_text("Use this colour")
                .clicked()
            {
                change(Box::new(move |notes| notes.colour = Some(index)));
            }
        }
    });
    if let [Run { entry, .. }] = runs {
        let failure = entry
            .record
            .as_ref()
            .map_or_else(|error| Some(&error.diagnostics[0].message), |record| record.error.as_ref());
        failure.iter().for_each(|message| form::note(ui, message, colours.error));
    }
}
