//! Below the table: the rows' curves, or how two rows differ in their settings or on single samples.

use eframe::egui::{Frame, Id, Label, RichText, ScrollArea, Ui};
use egui_material_icons::{MaterialIcon, icons};

use super::Scene;
use crate::compare::curves::Curve;
use crate::compare::diff::Line;
use crate::compare::table::Row;
use crate::diag::Error;
use crate::gui::command;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets;
use crate::gui::model::comparison::{ChangedSamples, Choices, MOST_DRAWN_ROWS, Pane};
use crate::gui::views::curves::chart::{Chart, Drawn};
use crate::gui::views::curves::scale::Scale;
use crate::gui::views::{curves, sample};
use crate::train::{Phase, Score};

const PANES: [(Pane, &str, &str); 3] = [
    (Pane::Curves, "Mean curves", "Each row's curve. A group has its mean, and a band of one standard deviation"),
    (Pane::Settings, "Differences", "How the experiments of two rows differ"),
    (Pane::Samples, "Fixed and broken", "The samples that one of two rows gets right and the other wrong"),
];

#[derive(Default)]
pub struct Panes {
    /// 0 for the fixed samples and 1 for the broken, once the user has chosen.
    side: Option<usize>,
}

impl Panes {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene, choices: &mut Choices, pointed_at: Option<usize>) {
        let (state, pane) = (scene.state, choices.pane);
        widgets::header(ui, |ui| header(ui, scene, choices));
        Frame::new().inner_margin(widgets::margin(space::WIDE, space::NORMAL)).show(ui, |ui| {
            match (pane, state.pair()) {
                (Pane::Curves, _) => chart(ui, scene, pointed_at),
                (_, None) => tell(ui, icons::ICON_CHECKLIST, "Select two rows", "Tick their boxes in the table."),
                (Pane::Settings, Some(pair)) => settings(ui, scene, pair),
                (Pane::Samples, Some(pair)) => self.awaited_samples(ui, scene, pair),
            }
        });
    }

    fn awaited_samples(&mut self, ui: &mut Ui, scene: &Scene, pair: [&Row; 2]) {
        match scene.state.comparison.samples.as_ref().and_then(|asked| asked.1.as_ref()) {
            Some(Ok(found)) => self.samples(ui, found, pair),
            Some(Err(Error { diagnostics, .. })) => {
                let reason = diagnostics.first().map(|first| first.message.replace('`', "")).unwrap_or_default();
                tell(ui, icons::ICON_BLOCK, "Their samples cannot be compared", &reason);
            }
            None => tell(ui, icons::ICON_HOURGLASS, "Running both models…", "Each is asked about every sample."),
        }
    }

    fn samples(&mut self, ui: &mut Ui, ChangedSamples { changes, shown }: &ChangedSamples, [old, new]: [&Row; 2]) {
        let lists = [&changes.fixed, &changes.broken];
        let side = self.side.unwrap_or(usize::from(changes.fixed.is_empty()));
        ui.horizontal(|ui| {
            for (index, heading) in changes.headings().into_iter().enumerate() {
                if widgets::chip(ui, side == index, &format!("{heading} {}", lists[index].len())).clicked() {
                    self.side = Some(index);
                }
            }
            let which = if old.runs.len() + new.runs.len() > 2 { ", one run of each" } else { "" };
            let text = format!("of {}; from {} to {}{which}", changes.scope(), old.label, new.label);
            widgets::line(ui, widgets::weak(ui, &text)).on_hover_text(text);
        });
        ui.add_space(space::TIGHT);
        if shown[side].is_empty() {
            tell(ui, icons::ICON_EQUAL, "None", "No sample has changed in this way.");
        }
        sample::gallery(ui, &shown[side], |index| lists[side][index].outputs.clone());
    }
}

fn tell(ui: &mut Ui, picture: MaterialIcon, title: &str, advice: &str) {
    widgets::empty_view(ui, picture, title, advice, |_| {});
}

fn settings(ui: &mut Ui, scene: &Scene, pair: [&Row; 2]) {
    match scene.state.comparison.diff.as_ref().and_then(|asked| asked.1.as_ref()) {
        Some(Some(lines)) if !lines.is_empty() => difference(ui, lines, pair),
        Some(Some(_)) => tell(ui, icons::ICON_EQUAL, "The same experiment", "These two were run from the same text."),
        Some(None) => tell(ui, icons::ICON_BLOCK, "No settings", "Only Tallow's own runs have an experiment."),
        None => {}
    }
}

/// From the right.
fn header(ui: &mut Ui, scene: &mut Scene, choices: &mut Choices) {
    let state = scene.state;
    if choices.pane == Pane::Curves {
        let mut options = state.preferences.charts;
        scene.control(ui, &command::LOG_SCALE, |ui| widgets::chip(ui, options.is_log, "Log y"));
        curves::axis_menu(ui, &mut options.axis);
        if options != state.preferences.charts {
            scene.queue(options);
        }
    }
    if let Some(chosen) = state.compared_score() {
        let menu = widgets::menu(ui, "Metric", widgets::dropdown(ui, None, &chosen.to_string()), |ui| {
            for score in &state.comparison.sheet.scores {
                if widgets::menu_choice(ui, score == chosen, &score.to_string()).clicked() {
                    choices.score = Some(score.clone());
                }
            }
        });
        menu.on_hover_text("What the curves, the verdict and the figure are about");
    }
    widgets::from_left(ui, |ui| {
        ui.set_clip_rect(ui.max_rect().intersect(ui.clip_rect()));
        for (pane, name, help) in PANES {
            if widgets::chip(ui, choices.pane == pane, name).on_hover_text(help).clicked() {
                choices.pane = pane;
            }
        }
    });
}

fn chart(ui: &mut Ui, scene: &mut Scene, pointed_at: Option<usize>) {
    let (state, options) = (scene.state, scene.state.preferences.charts);
    let Some(score) = state.compared_score() else {
        return tell(ui, icons::ICON_MONITORING, "No values yet", "They come with the end of the first epoch.");
    };
    let rows = Vec::from_iter(state.drawn_rows().take(MOST_DRAWN_ROWS + 1));
    let pointed_at = pointed_at.filter(|index| rows.iter().any(|(own, _)| own == index));
    let training = state.is_only_final(score).then(|| Score::new(Phase::Train, &score.criterion));
    let drawn = rows.iter().take(MOST_DRAWN_ROWS).map(|&(index, row)| {
        let group = state.group_in(row);
        let runs = group
            .drawn()
            .filter_map(|run| state.comparison.sheet.run(state, &run.folder))
            .filter(|run| run.shown != Some(false));
        let runs = Vec::from_iter(runs);
        let curves = training.iter().chain([score]).flat_map(|score| {
            runs.iter().filter_map(move |run| run.curve_in(run.curves.as_ref()?, score, options.axis))
        });
        Drawn {
            label: row.label.clone(),
            colour: colours(ui).runs[state.comparison.sheet.colours[index]],
            is_dimmed: pointed_at.is_some_and(|pointed_at| pointed_at != index),
            curves: curves.map(Curve::without_worst).collect(),
            is_group: row.runs.len() > 1,
            replayable: None,
        }
    });
    let runs: Vec<Drawn> = drawn.filter(|drawn| !drawn.curves.is_empty()).collect();
    let remarks = [
        (runs.iter().any(|drawn| drawn.is_group), ", mean ± sd"),
        (rows.len() > MOST_DRAWN_ROWS, ", the first 50 rows"),
    ];
    let remarks = String::from_iter(remarks.iter().filter(|remark| remark.0).map(|remark| remark.1));
    let phases = if training.is_some() { "train and final " } else { "" };
    let title = format!("{phases}{} {}{remarks}", score.phase.name(), score.criterion);
    let chart = Chart {
        metric: &title,
        runs,
        axis: options.axis,
        x_scale: Scale::Linear,
        scale: Scale::of(options.is_log),
        flags: &[],
        group: Id::unique(("compared", &state.selected, options.axis)),
        cursor: None,
        fits: false,
        charts: 1,
        awaited: 0,
    };
    chart.show(ui);
}

fn difference(ui: &mut Ui, lines: &[Line], [old, new]: [&Row; 2]) {
    let colours = colours(ui);
    ScrollArea::both().auto_shrink(false).show(ui, |ui| {
        ui.horizontal(|ui| {
            ui.label(RichText::new(format!("− {}", old.label)).color(colours.error));
            ui.label(RichText::new(format!("+ {}", new.label)).color(colours.success));
        });
        ui.add_space(space::TIGHT);
        ui.spacing_mut().item_spacing.y = 0.0;
        for line in lines {
            let (colour, tint) = match line {
                Line::Removed(_) => (colours.text_strong, colours.error.gamma_multiply(0.14)),
                Line::Added(_) => (colours.text_strong, colours.success.gamma_multiply(0.14)),
                Line::Same(_) | Line::Gap => (colours.text_weak, Default::default()),
            };
            Frame::new().fill(tint).inner_margin(widgets::margin(space::NORMAL, 2.0)).show(ui, |ui| {
                ui.set_min_width(ui.available_width());
                ui.add(
                    Label::new(RichText::new(line.to_string()).font(font::CODE).color(colour))
                        .extend()
                        .selectable(true),
                );
            });
        }
    });
}
