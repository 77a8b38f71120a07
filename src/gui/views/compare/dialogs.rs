//! The questions of the Compare tab: which runs to make, what to export, and how to guard a result. Each shows its command.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use eframe::egui::{Frame, Id, Label, RichText, Ui};
use egui_material_icons::icons;

use super::Scene;
use crate::compare::curves::Axis;
use crate::compare::export::TableFormat;
use crate::compare::figure::FigureFormat;
use crate::compare::labels::{self, Settings};
use crate::compare::{gate, table};
use crate::diag::Source;
use crate::experiment::trials::{self, Repeats};
use crate::format;
use crate::format::counted;
use crate::gui::action::{CompareAction, Export, ViewAction};
use crate::gui::look::form::{self, TextBox};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::{State, flag};
use crate::gui::views::dialogs::{answers, modal};
use crate::train::Phase;

const RESULTS_FOLDER: &str = "results";
const REPORTS: &str = "--junit tallow.xml --summary \"$GITHUB_STEP_SUMMARY\"";

pub struct CompareDialogs {
    seeds: String,
    folds: String,
    has_variants: bool,
    export: Export,
    /// Empty until the dialog opens, and after the experiment changes.
    file: (Option<PathBuf>, String),
}

impl Default for CompareDialogs {
    fn default() -> Self {
        Self {
            seeds: "5".into(),
            folds: String::new(),
            has_variants: true,
            export: Export::Figure,
            file: Default::default(),
        }
    }
}

impl CompareDialogs {
    pub fn repeats(&mut self, ui: &Ui, scene: &mut Scene) {
        let Ok((experiment, document)) = scene.state.edited() else { return scene.queue(ViewAction::Ask(None)) };
        let variants = trials::variants(&Source::new(experiment.file(), document.text()));
        let names = Vec::from_iter(variants.iter().flatten().map(|(name, _)| name.as_str()));
        modal(ui, scene, "Seeds, variants and folds", |ui, scene| {
            let colour = colours(ui).text_weak;
            let seeds = count_box(ui, "Seeds", "Only the experiment's own", &mut self.seeds, 1);
            let folds = count_box(ui, "Folds", "No cross-validation", &mut self.folds, 2);
            if names.is_empty() {
                form::note(
                    ui,
                    "For an ablation, add tables such as `[variants.slow]` with `learner.learning_rate = 0.001`.",
                    colour,
                );
            } else {
                form::row(ui, Id::unique("variants"), "Variants", colour, |ui| {
                    self.has_variants ^= form::switch(ui, "Variants", self.has_variants).clicked()
                });
                form::note(ui, &format!("The experiment as it stands, and `{}`.", names.join("`, `")), colour);
            }
            let variants = (self.has_variants && !names.is_empty()).then(Vec::new);
            let repeats = seeds.zip(folds).map(|(seeds, folds)| Repeats { variants, folds, seeds });
            let words = repeats.iter().flat_map(|repeats| {
                let counts = [("seeds", repeats.seeds), ("folds", repeats.folds)]
                    .map(|(name, count)| count.map(|count| format!(" --{name} {count}")));
                counts.into_iter().flatten().chain(repeats.variants.as_ref().map(|_| " --variants".into()))
            });
            code(ui, scene, scene.state.command("train", &experiment.folder) + &String::from_iter(words));
            answers(ui, scene, |ui, scene| {
                let button = ui.add_enabled(repeats.is_some(), |ui: &mut Ui| {
                    widgets::button(ui, Weight::Primary, None, "Queue the runs")
                });
                if let Some(repeats) = repeats.filter(|_| button.clicked()) {
                    scene.queue(CompareAction::Repeat(experiment.folder.clone(), repeats));
                }
            });
        });
    }

    pub fn export(&mut self, ui: &Ui, scene: &mut Scene) {
        let state = scene.state;
        if self.file.0 != state.selected {
            self.choose(state, self.export);
        }
        modal(ui, scene, "Export", |ui, scene| {
            let kinds = [(Export::Figure, "Figure"), (Export::Table, "Table"), (Export::Points, "Every point")];
            if let Some(kind) = chips(ui, "What", kinds.map(|(kind, name)| (kind, name.into(), kind == self.export))) {
                self.choose(state, kind);
            }
            let file = format::typed_path(&self.file.1);
            let name = |extension: &str| match extension {
                "md" => "Markdown".into(),
                "tex" => "LaTeX".into(),
                other => other.to_uppercase(),
            };
            let formats = extensions(self.export)
                .into_iter()
                .map(|own| (own, name(own), file.extension().is_some_and(|now| now.eq_ignore_ascii_case(own))));
            let is_known = formats.clone().any(|format| format.2);
            if let Some(extension) = chips(ui, "Format", formats) {
                self.file.1 = format::path(&file.with_extension(extension));
            }
            let id = Id::unique("exported file");
            form::row(ui, id, "File", colours(ui).text_weak, |ui| {
                drop(TextBox { id, name: "File to write", hint: "", is_wrong: !is_known }.show(ui, &mut self.file.1))
            });
            let place = if file.is_relative() { " The path is from the experiment's folder." } else { "" };
            form::note(ui, &(contents(state, self.export, &file) + place), colours(ui).text_weak);
            let file = state.selected.clone().unwrap_or_default().join(file);
            code(ui, scene, export_command(state, self.export, &format::shell_path(&file)));
            answers(ui, scene, |ui, scene| {
                let verb = if file.exists() { "Replace the file" } else { "Write the file" };
                if ui.add_enabled(is_known, |ui: &mut Ui| widgets::button(ui, Weight::Primary, None, verb)).clicked() {
                    scene.queue(CompareAction::Export(file, self.export));
                }
            });
        });
    }

    fn choose(&mut self, state: &State, export: Export) {
        let name = ["figure.pdf", "table.tex", "points.csv"][export as usize];
        (self.export, self.file) = (export, (state.selected.clone(), format!("{RESULTS_FOLDER}/{name}")));
    }

    pub fn guard(&self, ui: &Ui, scene: &mut Scene) {
        let state = scene.state;
        let newest = state
            .run()
            .and_then(|run| state.comparison.sheet.table.rows.iter().find(|row| row.runs.contains(&run.folder)));
        let group = state.picked_rows().first().copied().or(newest).map(|row| state.group_in(row));
        modal(ui, scene, "Guard this result in CI", |ui, scene| {
            let colour = colours(ui).text_weak;
            let Some((group, limit)) = group.as_ref().and_then(|group| Some((group, gate::suggested_limit(group)?)))
            else {
                form::note(ui, "Select a run that has finished. Its result sets the limit.", colour);
                return answers(ui, scene, |_, _| {});
            };
            form::note(
                ui,
                &format!(
                    "`{}` meets this limit with room for chance, going by {}:",
                    group.label,
                    counted(group.counted().len(), "run")
                ),
                colour,
            );
            code(ui, scene, gate::expect_table(&limit).trim_end().into());
            ui.add_space(space::NORMAL);
            let keys = state.edited().map(|(_, document)| unlike(&group.runs[0].settings, document.text()));
            if let Some(keys) = keys.ok().filter(|keys| !keys.is_empty()) {
                let warning = format!("The experiment now differs in `{}`, and may miss the limit.", keys.join("`, `"));
                form::note(ui, &warning, colours(ui).warning);
                ui.add_space(space::NORMAL);
            }
            form::note(
                ui,
                "With it in the experiment, this command in the experiment's folder fails if a change breaks the limit:",
                colour,
            );
            code(ui, scene, format!("tallow train . {REPORTS}"));
            answers(ui, scene, |ui, scene| {
                let button = |ui: &mut Ui| widgets::button(ui, Weight::Primary, None, "Add to the experiment");
                if ui.add_enabled(state.edited().is_ok(), button).clicked() {
                    scene.queue(CompareAction::Adopt(vec![limit]));
                }
            });
        });
    }
}

/// The keys in which an experiment's `text` would learn otherwise than a run with these `settings`.
fn unlike(settings: &Settings, text: &str) -> Vec<String> {
    let file = labels::of_run(text);
    let differing = labels::differing_keys(&[settings, &file]);
    differing.into_iter().filter(|key| labels::sets_apart(key)).map(String::from).collect()
}

fn extensions(export: Export) -> Vec<&'static str> {
    match export {
        Export::Figure => FigureFormat::EXTENSIONS.map(|format| format.0).into(),
        Export::Table => TableFormat::EXTENSIONS.map(|format| format.0).into(),
        Export::Points => vec!["csv"],
    }
}

fn contents(state: &State, export: Export, file: &std::path::Path) -> String {
    let (table, drawn) = (&state.comparison.sheet.table, counted(state.drawn_rows().count(), "row"));
    let score = state.plotted_metric().unwrap_or_default();
    match export {
        Export::Figure => format!("`{score}` for {drawn}, as in the chart, with labels and a legend."),
        Export::Table if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tex")) => {
            let (rows, columns) = (table.rows.len(), table.clone().for_a_page().columns.len());
            format!("The table's {}, with {} for a page.", counted(rows, "row"), counted(columns, "column"))
        }
        Export::Table => format!(
            "{} and {}, as in the table.",
            counted(table.rows.len(), "row"),
            counted(table.columns.len(), "column")
        ),
        Export::Points => format!("All curves of {drawn}, a point to a line."),
    }
}

fn export_command(state: &State, export: Export, file: &str) -> String {
    let (sheet, charts) = (&state.comparison.sheet, state.preferences.charts);
    let listed: usize = sheet.table.rows.iter().map(|row| row.runs.len()).sum();
    let is_part = export != Export::Table && state.drawn_runs().count() < listed;
    let some = Vec::from_iter(state.drawn_runs().filter(|_| is_part).map(|run| run.folder.clone()));
    let mut words = vec![state.compare_command(&some)];
    match export {
        Export::Figure => {
            let score = state.compared_score();
            words.extend(state.plotted_metric().map(|metric| flag("metric", &metric)));
            words.extend((charts.axis != Axis::Step).then(|| flag("x", &charts.axis.name().to_lowercase())));
            words.extend(charts.is_log.then(|| "--log".into()));
            let is_smoothed = charts.smoothing > 0.0
                && score.is_some_and(|score| score.phase == Phase::Train || state.is_only_final(score));
            words.extend(is_smoothed.then(|| flag("smoothing", &format!("{:.2}", charts.smoothing))));
            words.push(format!("--plot {file}"));
        }
        Export::Table => {
            let names = Vec::from_iter(sheet.table.columns.iter().map(|table::Column { name, .. }| name.as_str()));
            words.extend((names.len() < sheet.columns.len()).then(|| flag("columns", &names.join(","))));
            let pinned = sheet.table.rows.iter().filter(|row| row.is_baseline).flat_map(|row| &row.runs);
            words.extend(pinned.map(|run| format!("--baseline {}", format::shell_path(run))));
            words.push(format!("--table {file}"));
        }
        Export::Points => words.push(format!("--csv {file}")),
    }
    words.join(" ")
}

/// `None` while the text is no such count, and `Some(None)` while it is empty.
fn count_box(ui: &mut Ui, name: &str, hint: &str, text: &mut String, least: usize) -> Option<Option<NonZeroUsize>> {
    let parsed =
        text.trim().parse().ok().filter(|count: &NonZeroUsize| (least..=trials::MOST_TRIALS).contains(&count.get()));
    let (count, id) = ((parsed.is_some() || text.trim().is_empty()).then_some(parsed), Id::unique(name));
    form::row(ui, id, name, colours(ui).text_weak, |ui| {
        drop(TextBox { id, name, hint, is_wrong: count.is_none() }.show(ui, text))
    });
    count
}

/// Returns the option that was clicked.
fn chips<T>(ui: &mut Ui, name: &str, options: impl IntoIterator<Item = (T, String, bool)>) -> Option<T> {
    let mut clicked = None;
    form::row(ui, Id::unique(name), name, colours(ui).text_weak, |ui| {
        widgets::from_left(ui, |ui| {
            clicked = options
                .into_iter()
                .filter(|(_, text, is_on)| widgets::chip(ui, *is_on, text).clicked())
                .last()
                .map(|option| option.0);
        });
    });
    clicked
}

/// Text to copy.
fn code(ui: &mut Ui, scene: &mut Scene, text: String) {
    /// More would push the buttons out of the window.
    const SHOWN_LETTERS: usize = 260;
    ui.add_space(space::TIGHT);
    Frame::new().fill(colours(ui).canvas).corner_radius(size::CORNER).inner_margin(space::NORMAL).show(ui, |ui| {
        ui.horizontal_top(|ui| {
            let shown =
                text.char_indices().nth(SHOWN_LETTERS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end]));
            let width = ui.available_width() - size::CONTROL - ui.spacing().item_spacing.x;
            ui.vertical(|ui| {
                ui.set_width(width);
                ui.add(
                    Label::new(RichText::new(shown).font(font::FIGURES).color(colours(ui).text))
                        .wrap()
                        .selectable(true),
                );
            });
            if widgets::icon_button(ui, icons::ICON_CONTENT_COPY, "Copy").on_hover_text("Copy").clicked() {
                scene.queue(ViewAction::Copy(text));
            }
        });
    });
}
