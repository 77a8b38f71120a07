//! One sample: its inputs with the output beside the target, each node's activations, and the filters.

use eframe::egui::text::{LayoutJob, TextFormat};
use eframe::egui::{
    Color32, DragValue, Frame, Grid, Label, Panel, RichText, Role, ScrollArea, Sense, Ui, Vec2, WidgetInfo, vec2,
};
use egui_material_icons::icons;

use super::parts;
use crate::data::explore::{Content, Part};
use crate::gui::action::{InspectAction, ViewAction};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::Run;
use crate::gui::model::inspection::{Closeup, Judged, Mosaic};
use crate::gui::views::scene::run_colour;
use crate::gui::views::{Scene, sample};
use crate::train::Number;

const SIDE_WIDTH: f32 = 280.0;
const CURVES_HEIGHT: f32 = 90.0;
const LEAST_CARD_WIDTH: f32 = 220.0;
const MOST_CELLS: usize = 40;

pub fn show(ui: &mut Ui, scene: &mut Scene, run: &Run, judged: &Judged) {
    let Some(closeup) = parts::awaited(ui, &scene.state.inspection.closeup, "", run) else { return };
    let frame = Frame::new().fill(colours(ui).chrome).inner_margin(widgets::margin(space::WIDE, space::NORMAL));
    Panel::left("sample").default_size(SIDE_WIDTH).size_range(220.0..=2.0 * SIDE_WIDTH).frame(frame).show(ui, |ui| {
        ui.take_available_space();
        ui.allocate_ui_with_layout(vec2(ui.available_width(), size::CONTROL), parts::from_right(), |ui| {
            chooser(ui, scene, judged, closeup)
        });
        ScrollArea::vertical().auto_shrink(false).show(ui, |ui| facts(ui, judged, closeup, run_colour(ui, run)));
    });
    ScrollArea::vertical().id_salt("mosaics").auto_shrink(false).show(ui, |ui| {
        Frame::new().inner_margin(space::WIDE).show(ui, |ui| {
            let legend = "orange is positive, blue negative and black zero";
            mosaics(ui, scene, ("Activations", legend), &closeup.activations);
            mosaics(ui, scene, ("Filters", "the same for every sample"), &closeup.filters);
        });
    });
}

/// From the right.
fn chooser(ui: &mut Ui, scene: &mut Scene, judged: &Judged, closeup: &Closeup) {
    ui.spacing_mut().item_spacing.x = space::TIGHT;
    let neighbours = [
        (icons::ICON_CHEVRON_RIGHT, "Next better sample", judged.ranking.get(closeup.rank + 1)),
        (icons::ICON_CHEVRON_LEFT, "Next worse sample", judged.ranking.get(closeup.rank.wrapping_sub(1))),
    ];
    for (icon, name, id) in neighbours {
        let button = ui.add_enabled(id.is_some(), |ui: &mut Ui| widgets::icon_button(ui, icon, name));
        if let Some(&id) = id.filter(|_| button.on_hover_text(name).clicked()) {
            scene.queue(InspectAction::ShowSample { reader: None, id });
        }
    }
    widgets::from_left(ui, |ui| {
        ui.label(widgets::weak(ui, "Sample"));
        let (samples, shown) = (&judged.verdicts.samples, scene.state.inspection.sample.unwrap_or(closeup.sample.id));
        let mut id = shown;
        let field = ui.add(DragValue::new(&mut id).update_while_editing(false)).accessible_name("Sample id");
        if field.on_hover_text("Its id: type one, or drag").changed() {
            // Ids may have gaps, so this takes the nearest in the direction of the change.
            let ids = samples.iter().map(|sample| sample.id).filter(|&other| other.cmp(&shown) == id.cmp(&shown));
            ids.min_by_key(|other| other.abs_diff(id))
                .into_iter()
                .for_each(|id| scene.queue(InspectAction::ShowSample { reader: None, id }));
        }
    });
}

fn facts(ui: &mut Ui, judged: &Judged, closeup: &Closeup, colour: Color32) {
    let Closeup { sample, loss, rank, .. } = closeup;
    let place = sample.place.as_ref().map(|place| format::path(place.path())).unwrap_or_default();
    widgets::line(ui, widgets::strong(ui, sample.origin())).on_hover_text(place);
    let [rank, all] = [rank + 1, judged.ranking.len()].map(|count| format::exact(count as u64));
    ui.label(widgets::weak(ui, format!("Loss {}, rank {rank} of {all}", Number(*loss))));
    let (pictures, others): (Vec<&Part>, Vec<&Part>) =
        sample.parts.iter().partition(|part| matches!(part.content, Content::Picture(_)));
    for row in pictures.chunks(2) {
        ui.add_space(space::TIGHT);
        let side = ((ui.available_width() - space::NORMAL) / 2.0).floor();
        ui.spacing_mut().item_spacing.x = space::NORMAL;
        ui.horizontal_top(|ui| {
            for part in row {
                ui.allocate_ui(vec2(side, side + size::CONTROL), |ui| {
                    ui.vertical(|ui| {
                        widgets::line(ui, widgets::weak(ui, &part.name).font(font::SMALL));
                        sample::content(ui, &part.content, Vec2::splat(side));
                        sample::mask_key(ui, &part.content);
                    })
                });
            }
        });
    }
    for part in others.into_iter().chain(&closeup.overlay) {
        value(ui, part, if Some(part) == sample.parts.last() { &closeup.misses } else { &[] });
    }
    if !closeup.classes.is_empty() {
        ui.add_space(space::NORMAL);
        ui.label(widgets::weak(ui, "Likeliest classes").font(font::SMALL));
        closeup.classes.iter().for_each(|class| class_bar(ui, class, colour));
    }
}

/// The words or letters of `text`, with those in red for which `misses` holds.
fn marked(ui: &Ui, text: &str, misses: &[bool]) -> LayoutJob {
    let is_spelt = text.chars().count() == misses.len();
    let mut job = LayoutJob::default();
    for (index, token) in text.split_inclusive(|next| is_spelt || next == ' ').enumerate() {
        let is_missed = misses.get(if misses.len() == 1 { 0 } else { index }) == Some(&true);
        job.append(
            token,
            0.0,
            TextFormat::simple(font::CODE, if is_missed { colours(ui).error } else { colours(ui).text_strong }),
        );
    }
    job
}

fn value(ui: &mut Ui, Part { name, content }: &Part, misses: &[bool]) {
    let colours = colours(ui);
    ui.add_space(space::TIGHT);
    ui.label(widgets::weak(ui, name).font(font::SMALL));
    match content {
        Content::Label(text) | Content::Text(text) => {
            ui.add(Label::new(marked(ui, text, misses)).wrap().selectable(true));
        }
        Content::Row(cells) => {
            Grid::new(("cells", name)).min_row_height(0.0).spacing(vec2(space::WIDE, 2.0)).show(ui, |ui| {
                for (heading, cell) in cells.iter().take(MOST_CELLS) {
                    (cells.len() > 1).then(|| ui.label(widgets::figures(heading, colours.text_weak)));
                    ui.label(widgets::figures(sample::cell_text(cell), colours.text_strong));
                    ui.end_row();
                }
            });
            (cells.len() > MOST_CELLS)
                .then(|| ui.label(widgets::weak(ui, format!("and {} more", cells.len() - MOST_CELLS))));
        }
        other => {
            sample::content(ui, other, vec2(ui.available_width(), CURVES_HEIGHT));
            let names = if let Content::Curves { names, .. } = other { &names[..] } else { &[] };
            ui.horizontal_wrapped(|ui| {
                for (name, colour) in names.iter().zip(colours.runs) {
                    ui.label(RichText::new(name).font(font::SMALL).color(colour));
                }
            });
        }
    }
}

fn class_bar(ui: &mut Ui, (name, probability, is_target): &(String, f32, bool), colour: Color32) {
    let (colours, share) = (colours(ui), format!("{:.1} %", 100.0 * probability));
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), size::CODE_LINE), Sense::hover());
    let name = if *is_target { format!("{name} (target)") } else { name.clone() };
    response.widget_info(|| WidgetInfo::labeled(Role::Label, true, format!("{name}: {share}")));
    let tint = if *is_target { colours.success } else { colour };
    ui.painter().rect_filled(rect, 3, colours.canvas);
    ui.painter().rect_filled(
        rect.with_max_x(rect.left() + (rect.width() * probability).max(2.0)),
        3,
        tint.gamma_multiply(0.35),
    );
    let cell = rect.shrink2(vec2(space::NORMAL, 0.0));
    parts::paint_name(ui, cell.with_max_x(cell.right() - 52.0), &name, colours.text_strong);
    parts::paint_figure(ui, cell, &share, colours.text);
}

fn mosaics(ui: &mut Ui, scene: &mut Scene, (title, detail): (&str, &str), mosaics: &[Mosaic]) {
    if mosaics.is_empty() {
        return;
    }
    ui.horizontal(|ui| {
        ui.label(widgets::strong(ui, title));
        widgets::line(ui, widgets::weak(ui, detail));
    });
    ui.spacing_mut().item_spacing = vec2(space::WIDE, space::TIGHT);
    let across = (((ui.available_width() + space::WIDE) / (LEAST_CARD_WIDTH + space::WIDE)) as usize).max(1);
    let width = ((ui.available_width() + space::WIDE) / across as f32 - space::WIDE).floor();
    for row in mosaics.chunks(across) {
        ui.add_space(space::TIGHT);
        ui.horizontal_top(|ui| {
            row.iter().for_each(|mosaic| drop(ui.vertical(|ui| card(ui, scene, title, mosaic, width))))
        });
    }
    ui.add_space(space::SECTION);
}

fn card(ui: &mut Ui, scene: &mut Scene, kind: &str, Mosaic { name, caption, picture }: &Mosaic, width: f32) {
    ui.set_width(width);
    let (colours, key) = (colours(ui), name.split('.').next().unwrap_or_default());
    let is_selected =
        scene.state.experiment().is_some_and(|experiment| experiment.selected_node.as_deref() == Some(key));
    widgets::line(
        ui,
        RichText::new(name).font(font::CODE).color(if is_selected { colours.accent_text } else { colours.text_strong }),
    );
    widgets::line(ui, widgets::weak(ui, caption).font(font::SMALL));
    // A few units over many steps, or the reverse, would be a hairline.
    let height = (width * picture.height as f32 / picture.width as f32).clamp(size::ICON, width);
    let (rect, response) = ui.allocate_exact_size(vec2(width, height), Sense::click());
    if ui.is_rect_visible(rect) {
        sample::paint_picture(ui, picture, rect);
    }
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, format!("{kind} of {name}")));
    if response.clicked() {
        scene.queue(ViewAction::SelectNode(Some(key.into())));
    }
}
