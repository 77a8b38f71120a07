//! Every node and parameter at the latest reading, as a table; beside it, the picked one over the whole run.

use eframe::egui::{Align2, Color32, FontId, Frame, Label, Panel, Rect, ScrollArea, Ui, vec2};
use egui_material_icons::icons;

use super::history::{self, Subject};
use super::parts::{self, Columns};
use crate::gui::action::ViewAction;
use crate::gui::command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Asked;
use crate::gui::model::inspection::Inspection;
use crate::gui::model::{Experiment, Run};
use crate::gui::views::Scene;
use crate::gui::views::scene::run_colour;
use crate::inspect::{Reading, Vitals, is_under};
use crate::run::Status;

const COLUMNS: Columns = Columns(&[96.0, 70.0, 62.0, 54.0, 104.0]);
const HEADINGS: [(&str, &str); 5] = [
    ("Values", "The histogram of a node's values on one minibatch, or of a parameter's elements"),
    ("Gradient", "The root mean square: for a node of each sample's gradient, for a parameter of the mean one"),
    ("Update", "How much one step changes a parameter, over its size. About 1e-3 is usual"),
    ("Dead", "The share of the units that gave one value for every sample of the minibatch"),
    ("Time", "Its share of a step: forward pass, gradients and updates"),
];
const TIME_BAR_WIDTH: f32 = 48.0;
/// What the table needs, with room for names.
const TABLE_WIDTH: f32 = 560.0;

#[derive(Default)]
pub struct LayersView {
    /// A node or parameter under the experiment's selected key, which tells it apart from its siblings.
    picked: Option<Subject>,
}

impl LayersView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, experiment: &Experiment, run: &Run) {
        let inspection = &scene.state.inspection;
        let Some(last) = inspection.readings().last() else { return nothing_yet(ui, scene, run) };
        if let Asked::Failed(error) = &inspection.retaking {
            let text = widgets::prose(&error.diagnostics[0].message, colours(ui).warning);
            widgets::banner(ui, colours(ui).warning, |ui| drop(ui.add(Label::new(text).wrap())));
        }
        let key =
            experiment.selected_node.as_deref().filter(|key| Subject::all(last).any(|one| is_under(one.name(), key)));
        let picked = self.picked.clone().filter(|picked| key.is_some_and(|key| is_under(picked.name(), key)));
        let picked = picked.or_else(|| usual_subject(inspection, last, key));
        let width = ui.available_width();
        let panel = Panel::right("history").default_size((width - TABLE_WIDTH).clamp(260.0, 0.55 * width.max(480.0)));
        panel.size_range(240.0..=(0.7 * width).max(240.0)).frame(Frame::new().inner_margin(space::WIDE)).show(
            ui,
            |ui| {
                ui.take_available_space();
                picked.iter().for_each(|subject| history::show(ui, inspection, subject, run_colour(ui, run)));
            },
        );
        Frame::new().inner_margin(widgets::margin(space::TIGHT, 0.0)).show(ui, |ui| {
            COLUMNS.headings(ui, "Node or parameter", &HEADINGS);
            ui.spacing_mut().item_spacing.y = 0.0;
            let open = picked.as_ref().map(|subject| subject.key());
            let subjects = rows(last, open);
            ScrollArea::vertical().auto_shrink(false).show_rows(ui, size::CONTROL, subjects.len(), |ui, range| {
                for subject in &subjects[range] {
                    if row(ui, inspection, last, subject, Some(subject) == picked.as_ref(), run_colour(ui, run)) {
                        scene.queue(ViewAction::SelectNode(Some(subject.key().into())));
                        self.picked = Some(subject.clone());
                    }
                }
            });
        });
    }
}

/// The selected key, or else the first that looks sick, or else the first parameter.
fn usual_subject(inspection: &Inspection, last: &Reading, key: Option<&str>) -> Option<Subject> {
    let is_sick = |subject: &Subject| inspection.vitals(subject.name()).is_some_and(|vitals| vitals.concern.is_some());
    let mut all = Subject::all(last);
    match key {
        Some(key) => all.filter(|subject| is_under(subject.name(), key)).min_by_key(|subject| subject.name() != key),
        None => {
            all.find(is_sick).or_else(|| Subject::all(last).find(|subject| matches!(subject, Subject::Parameter(_))))
        }
    }
}

/// Each key, followed by its own parameters. What lies inside blocks shows only under the `open` key.
fn rows(last: &Reading, open: Option<&str>) -> Vec<Subject> {
    let mut keys: indexmap::IndexMap<String, Vec<Subject>> = indexmap::IndexMap::new();
    for subject in Subject::all(last) {
        let depth = subject.name().matches('.').count();
        let is_own = depth <= usize::from(matches!(subject, Subject::Parameter(_)));
        let (is_shown, rows) = (is_own || open == Some(subject.key()), keys.entry(subject.key().into()).or_default());
        if is_shown {
            rows.insert(if depth == 0 { 0 } else { rows.len() }, subject);
        }
    }
    keys.into_values().flatten().collect()
}

/// Returns whether it was clicked.
fn row(
    ui: &mut Ui,
    inspection: &Inspection,
    last: &Reading,
    subject: &Subject,
    is_picked: bool,
    colour: Color32,
) -> bool {
    let (colours, figures) = (colours(ui), subject.figures(last).unwrap_or_default());
    let vitals = inspection.vitals(subject.name()).filter(|_| matches!(subject, Subject::Node(_)));
    let Vitals { time_share, concern, .. } = vitals.cloned().unwrap_or_default();
    let share = format::share;
    let facts = [
        figures.dead.map(|dead| format!("{} dead", share(dead as f32))),
        time_share.map(|time| format!("{} of the time", share(time))),
    ];
    let label =
        [Some(format!("{} {}", subject.kind(), subject.name()))].into_iter().chain(facts).flatten().collect::<Vec<_>>();
    let response = COLUMNS.row(ui, &label.join(", "), is_picked, |ui, column, cell| match column {
        None => name(ui, cell, subject, concern.is_some()),
        Some(0) => figures.values.iter().for_each(|spread| {
            history::paint_histogram(
                ui,
                cell.with_min_x(cell.left() + space::WIDE).shrink2(vec2(0.0, 4.0)),
                spread,
                colour,
            );
        }),
        Some(1) => parts::paint_size(ui, cell, figures.gradient),
        Some(2) => parts::paint_size(ui, cell, figures.update),
        Some(3) => figures.dead.iter().for_each(|&dead| {
            let tint = if dead >= 0.5 {
                colours.warning
            } else if dead > 0.0 {
                colours.text
            } else {
                colours.text_faint
            };
            parts::paint_figure(ui, cell, &share(dead as f32), tint);
        }),
        Some(_) => time_share.iter().for_each(|&time| {
            let track = Rect::from_min_size(
                cell.left_center() + vec2(space::WIDE + space::TIGHT, -2.0),
                vec2(TIME_BAR_WIDTH, 4.0),
            );
            ui.painter().rect_filled(track, 2, colours.control);
            ui.painter().rect_filled(track.with_max_x(track.left() + TIME_BAR_WIDTH * time), 2, colours.text_weak);
            parts::paint_figure(ui, cell, &share(time), colours.text);
        }),
    });
    concern.into_iter().fold(response, |response, concern| response.on_hover_text(concern)).clicked()
}

fn name(ui: &Ui, cell: Rect, subject: &Subject, is_sick: bool) {
    let colours = colours(ui);
    let text = cell.with_max_x(cell.right() - size::ICON);
    match subject.name().split_once('.') {
        Some((_, own)) => parts::paint_name(ui, text.with_min_x(cell.left() + space::WIDE), own, colours.text_weak),
        None => {
            parts::paint_name(ui, text, subject.name(), if is_sick { colours.warning } else { colours.text_strong })
        }
    }
    if is_sick {
        let font = FontId::new(size::ICON - 2.0, icons::ICON_WARNING.font_family());
        ui.painter().text(
            cell.right_center(),
            Align2::RIGHT_CENTER,
            icons::ICON_WARNING.codepoint,
            font,
            colours.warning,
        );
    }
}

fn nothing_yet(ui: &mut Ui, scene: &mut Scene, run: &Run) {
    let inspection = &scene.state.inspection;
    if matches!(inspection.retaking, Asked::Waiting(_) | Asked::Failed(_)) || !inspection.is_read {
        parts::awaited(ui, &inspection.retaking, "Replaying the run", run);
        return;
    }
    let seconds = run.record.as_ref().ok().and_then(|record| record.progress).map_or(0.0, |progress| progress.seconds);
    let advice = match run.status() {
        Some(Status::Running) => {
            "Readings are taken now and then, so that they do not slow the run. The first is to come.".into()
        }
        _ => format!("This run took none. A replay takes them now, in about {}.", format::duration(seconds)),
    };
    widgets::empty_view(ui, icons::ICON_TROUBLESHOOT, "No readings yet", &advice, |ui| {
        scene.control(ui, &command::inspect::RETAKE, |ui| widgets::button(ui, Weight::Normal, None, "Replay the run"));
    });
}
