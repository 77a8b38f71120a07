//! One metric's panel: its axes, and a trace for each line and phase.

use super::pen::{self, Anchor, FONT_SIZE, GRID, INK, Pen, Point, Style};
use super::{Figure, MARGIN, PANEL};
use crate::compare::curves::{Axis, Curve};
use crate::compare::mean;
use crate::compare::ticks::{self, Scale};
use crate::format;
use crate::train::{Phase, Score};

/// A long curve is drawn as the extremes of so many stretches, which is finer than print.
const COLUMNS: usize = 1000;
const MARKERS_ON_A_LINE: usize = 5;
const TICK: f64 = 2.5;

pub struct Trace {
    /// Its place among the figure's lines.
    pub line: usize,
    pub phase: Phase,
    /// A position, a value and a deviation.
    points: Vec<[f64; 3]>,
}

pub struct Panel<'a> {
    figure: &'a Figure<'a>,
    criterion: String,
    end: f64,
    pub traces: Vec<Trace>,
}

impl<'a> Panel<'a> {
    /// `None` if there is nothing to draw.
    pub(super) fn new(figure: &'a Figure, phases: &[Phase], criterion: &str) -> Option<Self> {
        let runs = || figure.lines.iter().flat_map(|line| &line.runs);
        let is_known =
            criterion == "loss" || runs().any(|(_, curves)| curves.metrics().any(|metric| metric == criterion));
        let mut found: Vec<(usize, Phase, Vec<Curve>)> = Vec::new();
        for (index, line) in figure.lines.iter().enumerate().filter(|_| is_known) {
            for &phase in phases {
                let score = Score::new(phase, criterion);
                let curves =
                    line.runs.iter().filter_map(|(run, curves)| run.curve_in(curves, &score, figure.look.axis));
                found.push((index, phase, curves.collect()));
            }
        }
        let end = found.iter().flat_map(|(.., curves)| curves).map(Curve::end).reduce(f64::max)?.max(f64::MIN_POSITIVE);
        let edges = || (0..=COLUMNS).map(|column| end * column as f64 / COLUMNS as f64);
        let traces = found.into_iter().map(|(line, phase, curves)| {
            let mut points: Vec<[f64; 3]> = match &curves[..] {
                [curve] => curve
                    .line()
                    .outline(&curve.groups(edges()))
                    .map(|(row, value)| [curve.position(row), value.into(), 0.0])
                    .collect(),
                _ => mean::along(&curves, edges())
                    .iter()
                    .map(|&(position, spread)| [position, spread.mean, spread.sd])
                    .collect(),
            };
            points.retain(|point| !figure.look.is_log || point[1] > 0.0);
            Trace { line, phase, points }
        });
        let traces: Vec<Trace> = traces.filter(|trace| !trace.points.is_empty()).collect();
        (!traces.is_empty()).then(|| Self { figure, criterion: criterion.into(), end, traces })
    }

    /// Whether it has several, which dashes then tell apart.
    pub fn has_phases(&self) -> bool {
        self.traces.iter().any(|trace| trace.phase != self.traces[0].phase)
    }

    fn scale(&self) -> Scale {
        Scale::of(self.figure.look.is_log)
    }

    /// The lowest and highest height, with some air, and the marks between them.
    fn vertical_axis(&self) -> ((f64, f64), Vec<(f64, String)>) {
        let values = self
            .traces
            .iter()
            .flat_map(|trace| &trace.points)
            .flat_map(|&[_, value, sd]| [value - sd, value, value + sd]);
        let heights = || values.clone().map(|value| self.scale().height(value)).filter(|height| height.is_finite());
        let (low, high) = (heights().fold(f64::INFINITY, f64::min), heights().fold(f64::NEG_INFINITY, f64::max));
        let air = if high > low { 0.05 * (high - low) } else { 0.1 * high.abs().max(0.1) };
        let (bounds, least) = ((low - air, high + air), (high - low + 2.0 * air) / 8.0);
        let marks = self.scale().round_heights(bounds, least);
        let values = Vec::from_iter(marks.iter().map(|&height| self.scale().value(height)));
        let decimals = values.iter().map(|&value| format::round(value)).map(|text| match text.split_once('.') {
            _ if self.figure.look.is_log || text.contains('e') => None,
            parts => Some(parts.map_or(0, |(_, decimals)| decimals.len())),
        });
        let decimals = decimals.collect::<Option<Vec<_>>>().and_then(|each| each.into_iter().max());
        let label = |value: f64| {
            decimals.map_or(format::round(value), |decimals| format!("{:.decimals$}", value + 0.0)).replace('-', "−")
        };
        (bounds, marks.into_iter().zip(values.into_iter().map(label)).collect())
    }

    pub fn draw(&self, pen: &mut Pen, [left, top]: Point) {
        let ((low, high), marks) = self.vertical_axis();
        let labels_width = marks.iter().map(|(_, label)| pen::width_of(label)).fold(0.0, f64::max);
        let (x0, x1) = (left + MARGIN + 1.6 * FONT_SIZE + labels_width + TICK, left + PANEL[0] - 2.0 * MARGIN);
        let (y0, y1) = (top + PANEL[1] - 3.6 * FONT_SIZE, top + MARGIN);
        let x = |position: f64| x0 + (x1 - x0) * position / (1.02 * self.end);
        let y = |height: f64| y0 + (y1 - y0) * (height.max(low) - low) / (high - low);

        for (height, label) in &marks {
            pen.rule(&[[x0, y(*height)], [x1, y(*height)]], GRID);
            pen.rule(&[[x0 - TICK, y(*height)], [x0, y(*height)]], INK);
            pen.text([x0 - 2.0 * TICK, y(*height) + 0.35 * FONT_SIZE], Anchor::End, label);
        }
        let axis = self.figure.look.axis;
        for position in ticks::positions(axis, (0.0, self.end), self.end / 6.0) {
            pen.rule(&[[x(position), y0], [x(position), y0 + TICK]], INK);
            pen.text(
                [x(position), y0 + TICK + 1.15 * FONT_SIZE],
                Anchor::Middle,
                &ticks::label(axis, position, self.end),
            );
        }
        pen.rule(&[[x0, y1], [x0, y0], [x1, y0]], INK);
        let name = if axis == Axis::Samples { "training samples".into() } else { axis.name().to_lowercase() };
        pen.text([x0.midpoint(x1), y0 + 2.9 * FONT_SIZE], Anchor::Middle, &name);
        let phase = if self.has_phases() { String::new() } else { format!("{} ", self.traces[0].phase.name()) };
        pen.text(
            [left + MARGIN + 0.6 * FONT_SIZE, y0.midpoint(y1)],
            Anchor::Upright,
            &pen::shortened(&(phase + &self.criterion), y0 - y1),
        );

        let place =
            |&[position, value, sd]: &[f64; 3], side: f64| [x(position), y(self.scale().height(value + side * sd))];
        for trace in self.traces.iter().filter(|trace| trace.points.iter().any(|point| point[2] > 0.0)) {
            let lower = trace.points.iter().rev().map(|point| place(point, -1.0));
            let outline = Vec::from_iter(trace.points.iter().map(|point| place(point, 1.0)).chain(lower));
            let style = Style::of_line(self.figure.lines[trace.line].colour, trace.line);
            if trace.points.len() == 1 { pen.line(&outline, style) } else { pen.band(&outline, style) }
        }
        for trace in &self.traces {
            let style = Style::of_line(self.figure.lines[trace.line].colour, trace.line);
            let points = Vec::from_iter(trace.points.iter().map(|point| place(point, 0.0)));
            pen.line(&points, if self.has_phases() { style.in_phase(trace.phase) } else { style });
            // Each line's markers start elsewhere, so that those of lines that run together stay apart.
            let gap = if points.len() <= 2 * MARKERS_ON_A_LINE { 1 } else { points.len() / MARKERS_ON_A_LINE };
            let first = gap * (2 * trace.line + 1) / (2 * self.figure.lines.len());
            points.iter().skip(first).step_by(gap).for_each(|&point| pen.marker(point, style));
        }
    }
}
