//! One node or parameter over the whole run: its histograms side by side, and a chart for each of its figures.

use eframe::egui::{
    Color32, Id, Label, Mesh, PopupAnchor, Pos2, Rect, RichText, ScrollArea, Stroke, Tooltip, Ui, pos2, vec2,
};
use egui_plot::{PlotPoint, PlotResponse};

use crate::gui::look::tokens::{colours, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::curves::Axis;
use crate::gui::model::inspection::Inspection;
use crate::gui::views::curves::chart::framed;
use crate::gui::views::curves::scale::Scale;
use crate::inspect::{Reading, Spread};
use crate::train::Number;

const BANDS: usize = 56;
const MOST_COLUMNS: usize = 160;
const LEAST_CHART_HEIGHT: f32 = 76.0;
/// How many of the other charts the histograms are as high as.
const HISTOGRAM_HEIGHTS: f32 = 1.9;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Node(String),
    Parameter(String),
}

/// What one reading says of a subject.
#[derive(Clone, Copy, Default)]
pub struct Figures<'a> {
    pub values: Option<&'a Spread>,
    pub gradient: Option<f64>,
    pub update: Option<f64>,
    pub dead: Option<f64>,
}

impl Subject {
    pub fn all(reading: &Reading) -> impl Iterator<Item = Self> {
        let nodes = reading.nodes.iter().map(|node| Self::Node(node.name.clone()));
        nodes.chain(reading.parameters.iter().map(|parameter| Self::Parameter(parameter.name.clone())))
    }

    pub fn name(&self) -> &str {
        let (Self::Node(name) | Self::Parameter(name)) = self;
        name
    }

    /// Of `[network]`.
    pub fn key(&self) -> &str {
        self.name().split('.').next().unwrap_or_default()
    }

    pub fn kind(&self) -> &'static str {
        if matches!(self, Self::Node(_)) { "Node" } else { "Parameter" }
    }

    pub fn figures<'a>(&self, reading: &'a Reading) -> Option<Figures<'a>> {
        let size = |number: Option<Number>| number.map(|number| number.0);
        let (values, gradient, update, dead) = match self {
            Self::Node(name) => {
                let node = reading.nodes.iter().find(|node| node.name == *name)?;
                (&node.values, node.gradient, None, node.dead)
            }
            Self::Parameter(name) => {
                let parameter = reading.parameters.iter().find(|parameter| parameter.name == *name)?;
                (&parameter.values, parameter.gradient, parameter.update, None)
            }
        };
        let values = Some(values).filter(|values| !values.counts.is_empty());
        Some(Figures { values, gradient: size(gradient), update: size(update), dead: dead.map(f64::from) })
    }
}

/// A figure over the steps.
struct Series {
    title: &'static str,
    scale: Scale,
    points: Vec<(u64, f64)>,
}

pub fn show(ui: &mut Ui, inspection: &Inspection, subject: &Subject, colour: Color32) {
    let readings = inspection.readings();
    let shown = readings.iter().rev().step_by(readings.len().div_ceil(MOST_COLUMNS).max(1)).rev();
    let figures: Vec<(&Reading, Figures)> =
        shown.filter_map(|reading| Some((reading, subject.figures(reading)?))).collect();
    heading(ui, inspection, subject, figures.last().and_then(|(_, figures)| figures.values));

    let series = |title, scale: Scale, value: &dyn Fn(&Reading, &Figures) -> Option<f64>| {
        let points = figures.iter().filter_map(|(reading, figures)| Some((reading.step, value(reading, figures)?)));
        Series { title, scale, points: points.filter(|&(_, value)| scale.height(value as f32).is_finite()).collect() }
    };
    let is_node = matches!(subject, Subject::Node(_));
    let milliseconds =
        |reading: &Reading| reading.seconds_of(subject.name()).filter(|_| is_node).map(|it| 1e3 * f64::from(it));
    let mut charts = vec![
        series("Gradient", Scale::Log, &|_, figures| figures.gradient),
        series("Update over size", Scale::Log, &|_, figures| figures.update),
        series("Dead units, %", Scale::Linear, &|_, figures| figures.dead.map(|dead| 100.0 * dead)),
        series("Time in a step, ms", Scale::Linear, &|reading, _| milliseconds(reading)),
    ];
    charts.retain(|chart| !chart.points.is_empty());
    let spreads: Vec<_> =
        figures.iter().filter_map(|(reading, figures)| Some((reading.step, figures.values?))).collect();
    let last_step = inspection.last_step().unwrap_or(1);
    ui.spacing_mut().item_spacing.y = 2.0;
    let room = ui.available_height() - (charts.len() + 1) as f32 * (size::CONTROL + space::NORMAL);
    let height = (room / (charts.len().max(1) as f32 + HISTOGRAM_HEIGHTS)).max(LEAST_CHART_HEIGHT).floor();
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        if !spreads.is_empty() {
            histograms(ui, subject, &spreads, (last_step, (HISTOGRAM_HEIGHTS * height).floor()), colour);
        }
        charts.iter().for_each(|series| chart(ui, subject, series, (last_step, height), colour));
    });
}

fn heading(ui: &mut Ui, inspection: &Inspection, subject: &Subject, values: Option<&Spread>) {
    ui.horizontal(|ui| {
        widgets::line(ui, widgets::strong(ui, subject.name()));
        values
            .iter()
            .for_each(|values| drop(widgets::line(ui, widgets::figures(describe(values), colours(ui).text_weak))));
    });
    if let Some(concern) = inspection.vitals(subject.name()).and_then(|vitals| vitals.concern) {
        ui.add(Label::new(RichText::new(concern).color(colours(ui).warning)).wrap());
    }
}

fn describe(Spread { mean, deviation, min, max, .. }: &Spread) -> String {
    let [mean, deviation, min, max] = [mean, deviation, min, max].map(|&value| format::brief(value.into()));
    format!("{mean} ± {deviation}, from {min} to {max}")
}

/// Titled axes from step 0 to the last, that take in these heights.
fn axes(
    ui: &mut Ui,
    title: &str,
    scale: Scale,
    [low, high]: [f64; 2],
    (last_step, height): (u64, f32),
) -> PlotResponse<()> {
    ui.add_space(space::TIGHT);
    ui.label(title);
    ui.add_space(space::TIGHT);
    let margin = if high > low { 0.06 * (high - low) } else { 0.5 };
    let plot = framed(ui, Id::unique(("history", title)), (Axis::Step, Scale::Linear), scale).height(height);
    let plot = plot.allow_boxed_zoom(false).allow_axis_zoom_drag(false).allow_double_click_reset(false);
    plot.show(ui, |plot| {
        plot.set_plot_bounds_x(0.0..=1.05 * last_step as f64);
        plot.set_plot_bounds_y(low - margin..=high + margin);
    })
}

/// The one of `points` nearest to the pointer, while that is over the plot.
fn pointed_at<'a, T>(plot: &PlotResponse<()>, points: &'a [(u64, T)]) -> Option<&'a (u64, T)> {
    let position = plot.transform.value_from_position(plot.response.hover_pos()?).x.max(0.0) as u64;
    points.iter().min_by_key(|(step, _)| step.abs_diff(position))
}

fn readout(ui: &Ui, plot: &PlotResponse<()>, step: u64, contents: impl FnOnce(&mut Ui)) {
    let x = plot.transform.position_from_point_x(step as f64);
    ui.painter().vline(x, plot.transform.frame().y_range(), Stroke::new(1.0, colours(ui).text_faint));
    let tooltip =
        Tooltip::always_open(ui.ctx().clone(), plot.response.layer_id, plot.response.id, PopupAnchor::Pointer);
    tooltip.gap(space::WIDE).show(|ui| {
        ui.label(widgets::strong(ui, Axis::Step.describe(step as f64)));
        contents(ui);
    });
}

/// A column for each reading, which is brightest where its values are densest.
fn histograms(ui: &mut Ui, subject: &Subject, spreads: &[(u64, &Spread)], extent: (u64, f32), colour: Color32) {
    let low = spreads.iter().map(|(_, spread)| spread.min).fold(f32::INFINITY, f32::min);
    let high = spreads.iter().map(|(_, spread)| spread.max).fold(low, f32::max);
    let (low, high) = if high > low { (low, high) } else { (low - 0.5, high + 0.5) };
    let plot = axes(ui, "Histograms over the steps", Scale::Linear, [low.into(), high.into()], extent);
    plot.response.clone().accessible_name(format!("Histograms of {} at {} steps", subject.name(), spreads.len()));
    let edge = |band: usize| (f64::from(low) + (f64::from(high) - f64::from(low)) * band as f64 / BANDS as f64) as f32;
    let mut mesh = Mesh::default();
    for (index, &(step, spread)) in spreads.iter().enumerate() {
        let halfway = |other: Option<&(u64, _)>| (step + other.map_or(step, |other| other.0)) as f64 / 2.0;
        let sides = [halfway(spreads.get(index.wrapping_sub(1))), halfway(spreads.get(index + 1))];
        let below: Vec<f32> = (0..BANDS).map(|band| spread.share_below(edge(band))).chain([1.0]).collect();
        let most = below.windows(2).map(|pair| pair[1] - pair[0]).fold(f32::MIN_POSITIVE, f32::max);
        for (band, pair) in below.windows(2).enumerate().filter(|(_, pair)| pair[1] > pair[0]) {
            let corner =
                |side: usize| plot.transform.position_from_point(&PlotPoint::new(sides[side], edge(band + side)));
            let rect = Rect::from_two_pos(corner(0), corner(1));
            let rect = if spreads.len() == 1 { rect.expand2(vec2(space::NORMAL, 0.0)) } else { rect };
            mesh.add_colored_rect(rect, colour.gamma_multiply(0.06 + 0.94 * ((pair[1] - pair[0]) / most).sqrt()));
        }
    }
    ui.painter_at(*plot.transform.frame()).add(mesh);
    if let Some(&(step, spread)) = pointed_at(&plot, spreads) {
        readout(ui, &plot, step, |ui| {
            let (_, rect) = ui.allocate_space(vec2(220.0, 64.0));
            paint_histogram(ui, rect, spread, colour);
            ui.label(widgets::figures(describe(spread), colours(ui).text));
        });
    }
}

fn chart(
    ui: &mut Ui,
    subject: &Subject,
    Series { title, scale, points }: &Series,
    extent: (u64, f32),
    colour: Color32,
) {
    let heights = || points.iter().map(|&(_, value)| scale.height(value as f32));
    let (low, high) = (heights().fold(f64::INFINITY, f64::min), heights().fold(f64::NEG_INFINITY, f64::max));
    // A narrow range would blow noise up into a drama.
    let range = match scale {
        Scale::Log => [low.min(low.midpoint(high) - 0.6), high.max(low.midpoint(high) + 0.6)],
        Scale::Linear => [0.0, if high > 0.0 { high } else { 10.0 }],
    };
    let plot = axes(ui, title, *scale, range, extent);
    plot.response.clone().accessible_name(format!("{title} of {}", subject.name()));
    let place = |&(step, value): &(u64, f64)| {
        plot.transform.position_from_point(&PlotPoint::new(step as f64, scale.height(value as f32)))
    };
    let line: Vec<Pos2> = points.iter().map(place).collect();
    line.iter().filter(|_| line.len() < 16).for_each(|&point| _ = ui.painter().circle_filled(point, 2.0, colour));
    ui.painter().line(line, Stroke::new(1.4, colour));
    if let Some(point) = pointed_at(&plot, points) {
        readout(ui, &plot, point.0, |ui| {
            drop(ui.label(widgets::figures(Number(point.1).to_string(), colours(ui).text_strong)))
        });
        ui.painter().circle(place(point), 4.0, colour, Stroke::new(1.5, colours(ui).canvas));
    }
}

/// Heights follow the root of the counts, or the zeros of a ReLU would hide all else.
pub fn paint_histogram(ui: &Ui, rect: Rect, spread: &Spread, colour: Color32) {
    let (most, bins) = (spread.counts.iter().copied().max().unwrap_or(1) as f32, spread.counts.len() as f32);
    let rect =
        if spread.counts.len() == 1 { Rect::from_center_size(rect.center(), vec2(2.0, rect.height())) } else { rect };
    let mut mesh = Mesh::default();
    for (bin, &count) in spread.counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
        let x = |bin: usize| rect.left() + rect.width() * bin as f32 / bins;
        let top = rect.bottom() - (rect.height() * (count as f32 / most).sqrt()).max(1.0);
        mesh.add_colored_rect(
            Rect::from_min_max(pos2(x(bin), top), pos2(x(bin + 1), rect.bottom())),
            colour.gamma_multiply(0.75),
        );
    }
    ui.painter().add(mesh);
}
