//! Each stream of a reader in figures: the balance of its classes, the lengths of its sequences, and each dimension.

use std::collections::BTreeMap;

use eframe::egui::{
    Align, Align2, Color32, Layout, Rect, Response, Role, ScrollArea, Sense, Ui, Vec2, WidgetInfo, pos2, vec2,
};

use crate::data::explore::{Legend, Spread, StreamSummary};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{form, format, widgets};
use crate::gui::model::preview::Statistics;
use crate::gui::views::sample;
use crate::train::Number;

const MOST_ROWS_IN_VIEW: f32 = 12.5;
const NAME_WIDTH: f32 = 150.0;
const FIGURE_WIDTH: f32 = 68.0;
const LENGTHS_HEIGHT: f32 = 56.0;
const MOST_LENGTH_BARS: usize = 60;
const PICTURE_SIDE: f32 = 112.0;

pub fn show(ui: &mut Ui, Statistics { summary, spreads, .. }: &Statistics, legends: &[Legend]) {
    for ((stream, spreads), legend) in summary.streams.iter().zip(spreads).zip(legends) {
        let facts = |ui: &mut Ui| drop(ui.label(widgets::weak(ui, facts(stream))));
        ui.push_id(&stream.name, |ui| {
            form::section_with(ui, &stream.name, facts, |ui| {
                if let Some([shortest, longest]) = stream.lengths.filter(|[shortest, longest]| shortest < longest) {
                    let mean = stream.samples as f64 / summary.sequences as f64;
                    ui.label(widgets::weak(ui, format!("Lengths from {shortest} to {longest}, {mean:.1} on average")));
                    lengths(ui, &stream.length_counts, [shortest, longest]);
                }
                match &stream.classes {
                    Some(classes) => balance(ui, classes, stream),
                    None if legend.is_image() => {
                        pictures(ui, stream, legend);
                        ui.collapsing("Each dimension", |ui| dimensions(ui, stream, spreads, legend));
                    }
                    None => dimensions(ui, stream, spreads, legend),
                }
            });
        });
    }
}

fn facts(stream: &StreamSummary) -> String {
    let length =
        stream.lengths.filter(|[shortest, longest]| shortest == longest).map(|[all, _]| format!("{all} steps"));
    let values = match &stream.classes {
        Some(classes) => {
            let unseen = classes.iter().filter(|(_, count)| *count == 0).count();
            let counted = if stream.ignored_pixels.is_some() { ", counted in pixels" } else { "" };
            [
                Some(format!("{} classes{counted}", format::exact(classes.len() as u64))),
                (unseen > 0).then(|| format!("{unseen} without a sample")),
            ]
        }
        None => [
            Some(format!("{:?} · {} to {}", stream.shape, figure(stream.min), figure(stream.max))),
            (stream.constant_dimensions > 0).then(|| format!("{} constant", stream.constant_dimensions)),
        ],
    };
    values.into_iter().chain([length]).flatten().collect::<Vec<_>>().join(" · ")
}

fn figure(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e7 { (value + 0.0).to_string() } else { Number(value).to_string() }
}

/// `count` rows, of which only those in view are drawn.
fn rows(ui: &mut Ui, count: usize, mut row: impl FnMut(&mut Ui, usize)) {
    ui.spacing_mut().item_spacing.y = 0.0;
    let tallest = MOST_ROWS_IN_VIEW.min(count as f32) * size::CODE_LINE;
    let scroll = ScrollArea::vertical().max_height(tallest).min_scrolled_height(tallest);
    scroll.show_rows(ui, size::CODE_LINE, count, |ui, in_view| in_view.for_each(|index| row(ui, index)));
}

/// A name on the left and `figures` on the right. Returns the room between them.
fn row(ui: &mut Ui, name: &str, figures: &[String], colour: Color32) -> Rect {
    let (_, rect) = ui.allocate_space(vec2(ui.available_width() - space::NORMAL, size::CODE_LINE));
    let (left, rest) = rect.split_left_right_at_x(rect.left() + NAME_WIDTH.min(0.3 * rect.width()));
    let mut cell = |rect: Rect, layout, text| {
        widgets::line(&mut ui.new_child(eframe::egui::UiBuilder::new().max_rect(rect).layout(layout)), text);
    };
    cell(left, Layout::left_to_right(Align::Center), widgets::figures(name, colour));
    let start = rest.right() - figures.len() as f32 * FIGURE_WIDTH;
    for (index, figure) in figures.iter().enumerate() {
        let place = Rect::from_min_size(
            pos2(start + index as f32 * FIGURE_WIDTH, rect.top()),
            vec2(FIGURE_WIDTH, rect.height()),
        );
        cell(place, Layout::right_to_left(Align::Center), widgets::figures(figure, colour));
    }
    rest.with_max_x(start.max(rest.left())).shrink2(vec2(space::NORMAL, 3.0))
}

fn balance(ui: &mut Ui, classes: &[(String, u64)], stream: &StreamSummary) {
    let (ignored, samples) = (stream.ignored(), stream.classified());
    let (colours, most) = (colours(ui), classes.iter().map(|&(_, count)| count).max().unwrap_or(1));
    rows(ui, classes.len() + ignored.iter().len(), |ui, index| {
        let Some((name, count)) = classes.get(index).or(ignored.as_ref()) else { return };
        let figures = [format::exact(*count), format!("{:.1} %", 100.0 * *count as f64 / samples as f64)];
        let room =
            row(ui, &format::class_name(name), &figures, if *count == 0 { colours.warning } else { colours.text });
        let bar = room.with_max_x(room.left() + room.width() * most.min(*count) as f32 / most as f32);
        ui.painter().rect_filled(bar.shrink2(vec2(0.0, 2.5)), 2, colours.runs[0].gamma_multiply(0.8));
    });
}

fn dimensions(ui: &mut Ui, stream: &StreamSummary, spreads: &[Spread], legend: &Legend) {
    let colours = colours(ui);
    row(ui, "dimension", &["min", "mean", "std dev", "max"].map(String::from), colours.text_weak);
    rows(ui, stream.ranges.len(), |ui, index| {
        let [min, max] = stream.ranges[index];
        let figures = [min, stream.mean[index], deviation(stream, index), max].map(figure);
        let room =
            row(ui, &legend.dimension_name(index), &figures, if min < max { colours.text } else { colours.warning });
        spreads.get(index).filter(|_| min < max).into_iter().for_each(|spread| paint_bars(ui, room, spread));
    });
}

fn deviation(stream: &StreamSummary, index: usize) -> f64 {
    let [min, max] = stream.ranges[index];
    if min < max { stream.inv_std_dev[index].recip() } else { 0.0 }
}

fn pictures(ui: &mut Ui, stream: &StreamSummary, legend: &Legend) {
    let id = ui.scope_id().with((stream.samples, stream.overall_mean.to_bits(), stream.mean.len()));
    let parts = ui.data_mut(|data| {
        let deviations = || Vec::from_iter((0..stream.mean.len()).map(|index| deviation(stream, index)));
        data.get_temp_mut_or_insert_with(id, || {
            [legend.output("mean", &stream.mean), legend.output("std dev", &deviations())]
        })
        .clone()
    });
    ui.horizontal(|ui| {
        for (part, overall) in parts.iter().zip([stream.overall_mean, stream.overall_std_dev]) {
            ui.vertical(|ui| {
                sample::content(ui, &part.content, Vec2::splat(PICTURE_SIDE));
                ui.label(widgets::weak(ui, format!("{} {}", part.name, figure(overall))));
            });
        }
    });
}

fn lengths(ui: &mut Ui, counts: &BTreeMap<usize, u64>, [shortest, longest]: [usize; 2]) -> Response {
    let span = (longest - shortest + 1).div_ceil(MOST_LENGTH_BARS);
    let mut bars = vec![0; (longest - shortest) / span + 1];
    counts.iter().for_each(|(length, count)| bars[(length - shortest) / span] += count);
    let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), LENGTHS_HEIGHT), Sense::hover());
    response.widget_info(|| WidgetInfo::labeled(Role::Image, true, "Histogram of lengths"));
    paint_bars(ui, rect, &bars);
    let (_, axis) = ui.allocate_space(vec2(rect.width(), size::CODE_LINE));
    for (corner, length) in [(Align2::LEFT_TOP, shortest), (Align2::RIGHT_TOP, longest)] {
        ui.painter().text(corner.pos_in_rect(&axis), corner, length, font::SMALL, colours(ui).text_weak);
    }
    let Some(pointer) = response.hover_pos() else { return response };
    let bar = ((bars.len() as f32 * (pointer.x - rect.left()) / rect.width()) as usize).min(bars.len() - 1);
    let first = shortest + bar * span;
    let lengths = if span == 1 { first.to_string() } else { format!("{first} to {}", first + span - 1) };
    response.on_hover_text_at_pointer(format!("{} of length {lengths}", format::exact(bars[bar])))
}

/// A count above 0 is always a pixel high, so that an outlier shows.
fn paint_bars(ui: &Ui, rect: Rect, counts: &[u64]) {
    let (most, pitch) = (counts.iter().copied().max().unwrap_or(1) as f32, rect.width() / counts.len() as f32);
    for (index, &count) in counts.iter().enumerate().filter(|&(_, &count)| count > 0 && pitch >= 2.0) {
        let (left, height) = (rect.left() + index as f32 * pitch, (rect.height() * count as f32 / most).max(1.0));
        let bar = Rect::from_min_max(pos2(left, rect.bottom() - height), pos2(left + pitch - 1.0, rect.bottom()));
        ui.painter().rect_filled(bar, 0, colours(ui).runs[0].gamma_multiply(0.8));
    }
}
