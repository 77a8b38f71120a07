//! The panel beside the charts with what the selected run generates: at each stage of its training, and on request.

use eframe::egui::text::LayoutJob;
use eframe::egui::{
    Color32, DragValue, Frame, Key, Label, Panel, Role, ScrollArea, Sense, Slider, TextEdit, TextFormat, Ui,
    WidgetInfo, vec2,
};
use egui_material_icons::icons;

use super::inspect::parts;
use super::{Scene, sample};
use crate::data::explore::Picture;
use crate::generate::{LIVELY_TEMPERATURE, Passage};
use crate::gui::action::{GenerateAction, ViewAction};
use crate::gui::command;
use crate::gui::look::format;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets::{self, Weight};
use crate::gui::model::Asked;
use crate::gui::model::Run;
use crate::gui::model::generated::Generated;
use crate::run::samples::Samples;

const WIDTH: f32 = 380.0;
/// Longer passages are cut short, since laying them out would stall the window.
const MOST_CHARACTERS: usize = 5000;
const MOST_PASSAGES: usize = 100;

#[derive(Default)]
pub struct GeneratedView {
    /// The prompt or source to try.
    text: String,
    /// Until the user sets one, it is the run's.
    temperature: Option<f64>,
}

impl GeneratedView {
    pub fn show(&mut self, ui: &mut Ui, scene: &mut Scene) {
        let (state, generated) = (scene.state, &scene.state.inspection.generated);
        let is_shown =
            !(generated.steps.is_empty() || state.preferences.hides_samples) && state.inspection.step.is_none();
        let Some(run) = state.run().filter(|_| is_shown) else { return ui.skip_ahead_auto_ids(1) };
        let widest = (0.6 * ui.available_width()).max(WIDTH / 1.5);
        let panel = Panel::right("samples").default_size(WIDTH.min(0.4 * ui.available_width()));
        panel.size_range(WIDTH / 1.5..=widest).frame(Frame::new()).show(ui, |ui| {
            ui.take_available_space();
            widgets::header(ui, |ui| heading(ui, scene, run, generated));
            let footer = Frame::new().fill(colours(ui).chrome).inner_margin(space::NORMAL);
            Panel::bottom("try").resizable(false).frame(footer).show(ui, |ui| self.request(ui, scene, run, generated));
            let samples = match &generated.fresh {
                Asked::Not => parts::awaited(ui, &generated.shown, "", run).map(|(_, samples)| samples),
                fresh => parts::awaited(ui, fresh, "Generating", run),
            };
            if let Some(samples) = samples {
                let area = ScrollArea::vertical().auto_shrink(false);
                area.show(ui, |ui| Frame::new().inner_margin(space::WIDE).show(ui, |ui| contents(ui, samples)));
            }
        });
    }

    fn request(&mut self, ui: &mut Ui, scene: &mut Scene, run: &Run, generated: &Generated) {
        let of_run = || run.settings.get("generate.temperature")?.parse().ok();
        let mut temperature = self.temperature.or_else(of_run).unwrap_or(LIVELY_TEMPERATURE);
        ui.horizontal(|ui| {
            ui.with_layout(parts::from_right(), |ui| {
                let (takes_source, help) =
                    (generated.takes_source(), "From the run's saved model, with a new seed each time");
                let mut is_sent = widgets::button(ui, Weight::Normal, None, "Generate").on_hover_text(help).clicked();
                if takes_source == Some(false) {
                    let dial = DragValue::new(&mut temperature).range(0.0..=3.0).speed(0.01).fixed_decimals(2);
                    let help = "Temperature: 0 always takes the likeliest token, and above 1 the text gets wild";
                    if ui.add(dial.prefix("T ")).accessible_name("Temperature").on_hover_text(help).changed() {
                        self.temperature = Some(temperature);
                    }
                }
                match takes_source.map(|takes_source| if takes_source { "Source" } else { "Prompt" }) {
                    Some(name) => {
                        let hint = format!("Try a {}", name.to_lowercase());
                        let field = TextEdit::singleline(&mut self.text).hint_text(hint).desired_width(f32::INFINITY);
                        let field = ui.add(field.font(font::CODE).margin(4)).accessible_name(name);
                        if field.lost_focus() && ui.input(|input| input.key_pressed(Key::Enter)) {
                            field.request_focus();
                            is_sent = true;
                        }
                    }
                    None => {
                        widgets::from_left(ui, |ui| drop(widgets::line(ui, widgets::weak(ui, "Draw from new noise"))))
                    }
                }
                if is_sent {
                    scene.queue(GenerateAction::Try(self.text.clone(), temperature));
                }
            });
        });
    }
}

/// From the right.
fn heading(ui: &mut Ui, scene: &mut Scene, run: &Run, generated: &Generated) {
    scene
        .control(ui, &command::inspect::SHOW_SAMPLES, |ui| widgets::icon_button(ui, icons::ICON_CLOSE, "Hide samples"));
    let out = if generated.takes_source().is_none() { " --out samples.png" } else { "" };
    let line = format!("tallow generate {}{out}", format::shell_path(&run.folder));
    if widgets::icon_button(ui, icons::ICON_TERMINAL, "Copy the command to generate").on_hover_text(&line).clicked() {
        scene.queue(ViewAction::Copy(line));
    }
    let is_fresh = !matches!(generated.fresh, Asked::Not);
    if !is_fresh {
        timeline(ui, scene, generated);
    } else if widgets::chip(ui, false, "Back to training").clicked() {
        scene.queue(GenerateAction::ForgetTry);
    }
    widgets::from_left(ui, |ui| {
        ui.add_space(space::TIGHT);
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        ui.label(widgets::strong(ui, "Samples"));
        let step = generated.shown.given().map(|(step, _)| format!("step {}", format::exact(*step)));
        widgets::line(ui, widgets::weak(ui, if is_fresh { "saved model".into() } else { step.unwrap_or_default() }));
    });
}

/// At its right end it follows the run.
fn timeline(ui: &mut Ui, scene: &mut Scene, Generated { steps, chosen, .. }: &Generated) {
    let last = steps.len() - 1;
    let now = chosen.map_or(last, |chosen| steps.partition_point(|&step| step < chosen).min(last));
    let mut place = now;
    ui.add_enabled_ui(last > 0, |ui| {
        widgets::slider(ui, Slider::new(&mut place, 0..=last.max(1)), "Step of the samples")
    });
    if place != now {
        scene.queue(GenerateAction::Choose(steps.get(place).copied().filter(|_| place < last)));
    }
}

fn contents(ui: &mut Ui, samples: &Samples) {
    match samples {
        Samples::Grid(picture) => grid(ui, picture),
        Samples::Passages(passages) if passages.iter().all(|passage| passage.source.is_none()) => {
            ui.spacing_mut().item_spacing.y = space::NORMAL;
            for passage in passages.iter().take(MOST_PASSAGES) {
                widgets::card(ui).show(ui, |ui| {
                    ui.take_available_width();
                    written(ui, passage, colours(ui).text_strong);
                });
            }
        }
        Samples::Passages(passages) => passages.iter().take(MOST_PASSAGES).for_each(|passage| translated(ui, passage)),
    }
}

fn grid(ui: &mut Ui, picture: &Picture) {
    let natural = vec2(picture.width as f32, picture.height as f32);
    let (rect, response) = ui.allocate_exact_size(natural * ui.available_width() / natural.x, Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, "Grid of samples"));
    sample::paint_picture(ui, picture, rect);
}

fn written(ui: &mut Ui, passage: &Passage, colour: Color32) {
    let mut job = LayoutJob::default();
    for (text, colour) in [(&passage.prompt, colours(ui).accent_text), (&passage.text, colour)] {
        job.append(&String::from_iter(text.chars().take(MOST_CHARACTERS)), 0.0, TextFormat::simple(font::CODE, colour));
    }
    if passage.text.trim().is_empty() {
        let remark = if passage.text.is_empty() { " (nothing)" } else { " (only white space)" };
        job.append(remark, 0.0, TextFormat::simple(font::CODE, colours(ui).text_weak));
    }
    ui.add(Label::new(job).wrap().selectable(true));
}

/// The source, what the network makes of it, and what the data has if that differs.
fn translated(ui: &mut Ui, passage: &Passage) {
    let (colours, whole) = (colours(ui), format!("{}{}", passage.prompt, passage.text));
    let missed = passage.reference.as_ref().filter(|reference| **reference != whole);
    ui.spacing_mut().item_spacing.y = space::TIGHT / 2.0;
    ui.horizontal_top(|ui| {
        match (missed, &passage.reference) {
            (Some(_), _) => widgets::symbol(ui, icons::ICON_CLOSE, colours.warning),
            (None, Some(_)) => widgets::symbol(ui, icons::ICON_CHECK, colours.success),
            (None, None) => {}
        }
        ui.vertical(|ui| {
            ui.add(Label::new(widgets::strong(ui, passage.source.clone().unwrap_or_default())).wrap());
            written(ui, passage, colours.text);
            if let Some(reference) = missed {
                ui.add(Label::new(widgets::weak(ui, reference).font(font::CODE)).wrap())
                    .on_hover_text("What the data has");
            }
        });
    });
    ui.add_space(space::NORMAL);
}
