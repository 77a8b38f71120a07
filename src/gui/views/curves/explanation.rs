//! The panel beside the charts that explains one step: what went wrong, its samples worst first, and its nodes.

use eframe::egui::{Frame, Label, Panel, RichText, ScrollArea, Ui};
use egui_material_icons::icons;

use crate::experiment::replay::Agreement;
use crate::gui::action::{InspectAction, ViewAction};
use crate::gui::command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Run;
use crate::gui::model::inspection::{Explained, Page};
use crate::gui::views::Scene;
use crate::gui::views::inspect::parts::{self, Columns};
use crate::gui::views::scene::run_colour;
use crate::train::{Number, Phase};

const WIDTH: f32 = 410.0;
const FIGURE_WIDTH: f32 = 76.0;

#[derive(Default)]
pub struct ExplanationView {
    shows_nodes: bool,
}

impl ExplanationView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene) {
        let state = scene.state;
        let Some((run, step)) = state.run().zip(state.inspection.step) else { return ui.skip_ahead_auto_ids(1) };
        let widest = (0.6 * ui.available_width()).max(WIDTH / 2.0);
        let panel = Panel::right("explanation").default_size(WIDTH).size_range(WIDTH / 2.0..=widest);
        panel.frame(Frame::new()).show(ui, |ui| {
            ui.take_available_space();
            widgets::header(ui, |ui| heading(ui, scene, run, step));
            if let Some(explained) = parts::awaited(ui, &state.inspection.explained, "Replaying the step", run) {
                Frame::new().inner_margin(space::WIDE).show(ui, |ui| self.findings(ui, scene, run, step, explained));
            }
        });
    }

    fn findings(&mut self, ui: &mut Ui, scene: &mut Scene, run: &Run, step: u64, explained: &Explained) {
        let colours = colours(ui);
        ui.horizontal(|ui| {
            ui.label(widgets::weak(ui, "Loss"));
            let tint = if explained.loss.is_finite() { colours.text_strong } else { colours.error };
            ui.label(RichText::new(Number(explained.loss).to_string()).font(font::heading()).color(tint));
        });
        ui.add(Label::new(widgets::prose(&explained.summary, colours.text)).wrap().selectable(true));
        agreement(ui, explained.agreement);
        ui.add_space(space::NORMAL);
        ui.horizontal(|ui| {
            ui.spacing_mut().item_spacing.x = space::TIGHT;
            for (shows_nodes, name) in [(false, "Samples"), (true, "Nodes")] {
                if widgets::chip(ui, self.shows_nodes == shows_nodes, name).clicked() {
                    self.shows_nodes = shows_nodes;
                }
            }
            ui.with_layout(parts::from_right(), |ui| {
                let line = format!("tallow explain {} --step {step}", format::shell_path(&run.folder));
                if widgets::icon_button(ui, icons::ICON_TERMINAL, "Copy the command").on_hover_text(&line).clicked() {
                    scene.queue(ViewAction::Copy(line));
                }
                if !self.shows_nodes {
                    widgets::line(ui, widgets::weak(ui, parts::extent(&explained.listed)).font(font::SMALL));
                }
            });
        });
        ui.add_space(space::TIGHT);
        if self.shows_nodes {
            nodes(ui, scene, explained);
        } else if let Some(id) = parts::samples(ui, &explained.listed) {
            scene.queue(InspectAction::ShowSample { reader: Some(Phase::Train.name().into()), id });
        }
    }
}

/// From the right.
fn heading(ui: &mut Ui, scene: &mut Scene, run: &Run, step: u64) {
    if widgets::icon_button(ui, icons::ICON_CLOSE, "Close explanation").on_hover_text("Close").clicked() {
        scene.queue(InspectAction::CloseExplanation);
    }
    scene.button(ui, Weight::Normal, &command::inspect::FORK);
    let neighbours = [
        (icons::ICON_CHEVRON_RIGHT, "Next step", Some(step + 1).filter(|&next| Some(next) <= run.last_step())),
        (icons::ICON_CHEVRON_LEFT, "Previous step", Some(step - 1).filter(|&previous| previous > 0)),
    ];
    for (icon, name, step) in neighbours {
        let button = ui.add_enabled(step.is_some(), |ui: &mut Ui| widgets::icon_button(ui, icon, name));
        if let Some(step) = step.filter(|_| button.on_hover_text(name).clicked()) {
            scene.queue(InspectAction::Explain { run: run.folder.clone(), step });
        }
    }
    widgets::from_left(ui, |ui| {
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        ui.add_space(space::TIGHT);
        widgets::dot(ui, run_colour(ui, run));
        ui.label(widgets::strong(ui, format!("Step {}", format::exact(step))));
        widgets::line(ui, widgets::weak(ui, &run.title));
    });
}

fn agreement(ui: &mut Ui, Agreement { from_step, compared, difference, drift }: Agreement) {
    let from = if from_step == 0 { "the start".into() } else { format!("step {}", format::exact(from_step)) };
    let (text, colour) = match difference {
        Some(difference) => {
            let (step, percent) = (format::exact(difference.step), format::brief(100.0 * drift.0));
            let text = format!(
                "This replay is not exact: from step {step} on, its losses differ from the recorded ones by up to \
                 {percent} %. Another build or processor rounds differently; the samples are the same."
            );
            (text, colours(ui).warning)
        }
        None if compared == 0 => {
            (format!("Replayed from {from}. No loss is recorded yet to check it by."), colours(ui).text_weak)
        }
        None => (format!("Replayed from {from}, and matches the recorded losses exactly."), colours(ui).text_weak),
    };
    ui.add(Label::new(RichText::new(text).font(font::SMALL).color(colour)).wrap());
}

fn nodes(ui: &mut Ui, scene: &mut Scene, explained: &Explained) {
    let (colours, columns) = (colours(ui), Columns(&[FIGURE_WIDTH; 3]));
    let headings = [
        ("Worst", "The largest magnitude for the worst sample"),
        ("Median", "The largest magnitude for the median sample"),
        ("Gradient", "The root mean square of the gradient of each sample's loss"),
    ];
    columns.headings(ui, "Node", &headings);
    ui.spacing_mut().item_spacing.y = 0.0;
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        for (name, figures) in &explained.nodes {
            let is_culprit = explained.culprit.as_ref() == Some(name);
            let label = format!("Node {name}{}", if is_culprit { ", the first to go wrong" } else { "" });
            let row =
                columns.row(ui, &label, is_culprit, |ui, column, rect| match column.map(|column| figures[column]) {
                    None => parts::paint_name(
                        ui,
                        rect,
                        name,
                        if is_culprit { colours.accent_text } else { colours.text_strong },
                    ),
                    Some(figure) => parts::paint_size(ui, rect, figure),
                });
            if row.on_hover_text("Show it over the whole run").clicked() {
                scene.queue(ViewAction::SelectNode(name.split('.').next().map(Into::into)));
                scene.queue(InspectAction::Show(Page::Layers));
            }
        }
    });
}
