//! Turns the stretch of a curve that is in view into shapes.
//!
//! Where several points share a column of pixels, both the least and the greatest are drawn, so no spike is lost
//! however long the curve is. Zooming in brings back every point.

use std::ops::{Range, RangeInclusive};

use eframe::egui::{Color32, Mesh, Pos2, Rect, Shape, Stroke, Ui, pos2, vec2};
use egui_plot::{PlotBounds, PlotGeometry, PlotItem, PlotItemBase, PlotPoint, PlotTransform};

use super::scale::Scale;
use crate::compare::mean;
use crate::compare::verdict::Spread;
use crate::gui::model::column::{Column, Extent, Line};
use crate::gui::model::curves::Curve;
use crate::train::Phase;

/// Markers closer than this, in points, would merge into a thick line.
const LEAST_MARKER_GAP: f32 = 9.0;
const LINE_WIDTH: f32 = 1.4;
/// Many curves share these, and so get columns that are wider than a pixel.
const COLUMNS_IN_A_FRAME: usize = 20_000;
const LEAST_COLUMNS: usize = 60;
const RAW_OPACITY: f32 = 0.3;
const BAND_OPACITY: f32 = 0.16;
/// How far above the means the chart makes room for the worst minibatches, as a share of their range.
const WORST_HEADROOM: f32 = 0.5;
const WORST_OPACITY: f32 = 0.1;
const WORST_EDGE_OPACITY: f32 = 0.22;

/// A curve, or the mean of several, as an item of a plot.
pub struct Trace<'a> {
    base: PlotItemBase,
    /// The first of `curves`.
    curve: Curve<'a>,
    curves: &'a [Curve<'a>],
    scale: Scale,
    colour: Color32,
    bounds: PlotBounds,
    most_columns: usize,
}

impl<'a> Trace<'a> {
    /// Its bounds take in the values over the positions in `view` alone, so that the height fits a zoomed stretch.
    pub fn new(curves: &'a [Curve<'a>], scale: Scale, colour: Color32, view: Option<RangeInclusive<f64>>) -> Self {
        let mut bounds = PlotBounds::NOTHING;
        for curve in curves {
            let column = curve.values;
            let around = |view: RangeInclusive<f64>| {
                curve.rows_before(*view.start()).saturating_sub(1)..curve.len().min(curve.rows_before(*view.end()) + 1)
            };
            let rows = view.clone().map_or(0..curve.len(), around);
            bounds.extend_with_x(curve.start());
            bounds.extend_with_x(curve.end());
            let Extent { mut min, max } = column.extent(rows.clone());
            if scale == Scale::Log && min <= 0.0 {
                min = column.values()[rows.clone()].iter().copied().filter(|&value| value > 0.0).fold(max, f32::min);
            }
            // One wild minibatch must not flatten the curves: its spike runs off the top instead.
            let ceiling = if scale == Scale::Log { f32::INFINITY } else { max + WORST_HEADROOM * (max - min) };
            let worst = curve.worst.map_or(max, |worst| worst.extent(rows.clone()).max.min(ceiling).max(max));
            [min, worst]
                .map(|value| scale.height(value))
                .into_iter()
                .filter(|y| y.is_finite())
                .for_each(|y| bounds.extend_with_y(y));
        }
        if bounds.height() == 0.0 {
            // The plot would make a flat curve's chart as high as it is wide.
            bounds.expand_y(1e-3 * bounds.max()[1].abs().max(1e-3));
        }
        Self {
            base: PlotItemBase::new(String::new()),
            curve: curves[0],
            curves,
            scale,
            colour,
            bounds,
            most_columns: usize::MAX / 2,
        }
    }

    /// Tells it how many long curves the frame has, so that together they stay quick to draw.
    pub fn among(self, curves: usize) -> Self {
        Self { most_columns: most_columns(curves), ..self }
    }

    fn line(&self, line: Line, groups: &[Range<usize>], transform: &PlotTransform) -> Vec<Pos2> {
        let point = |(row, value)| screen_point(transform, self.scale, self.curve.position(row), value);
        let mut points: Vec<Pos2> = line.outline(groups).map(point).collect();
        points.dedup();
        points
    }

    /// The mean line in a band of one standard deviation, which for a single point is a bar.
    fn mean(&self, columns: usize, transform: &PlotTransform) -> impl Iterator<Item = Shape> {
        let points = mean::along(self.curves, column_edges(transform, columns));
        let at = |&(position, Spread { mean, sd, .. }): &(f64, Spread), side: f64| {
            screen_point(transform, self.scale, position, (mean + side * sd) as f32)
        };
        let band = match &points[..] {
            [only] => Shape::line_segment([at(only, -1.0), at(only, 1.0)], (LINE_WIDTH, self.colour)),
            _ => strip(
                points.iter().map(|point| [at(point, -1.0), at(point, 1.0)]),
                self.colour.gamma_multiply(BAND_OPACITY),
            ),
        };
        let line: Vec<Pos2> = points.iter().map(|point| at(point, 0.0)).collect();
        let markers = marked(if line.len() == 1 { self.curve.phase } else { Phase::Train }, &line, self.colour);
        [band, Shape::line(line, (LINE_WIDTH, self.colour))].into_iter().chain(markers)
    }

    /// The shade up to the worst minibatches, each at its own step. Without its edge, a spike a pixel wide would not show.
    fn worst(&self, worst: &Column, groups: &[Range<usize>], transform: &PlotTransform, has_edge: bool) -> Vec<Shape> {
        let columns = groups.iter().filter_map(|rows| {
            let (low, high) = (self.curve.values.extent(rows.clone()).min, worst.extent(rows.clone()).max);
            let row = rows.start.midpoint(rows.end - 1);
            let position = if rows.len() == 1 { self.curve.worst_position(row) } else { self.curve.position(row) };
            let corner = |value| screen_point(transform, self.scale, position, value);
            (low.is_finite() && high.is_finite()).then(|| [corner(low), corner(high)])
        });
        let columns: Vec<[Pos2; 2]> = columns.collect();
        let edge = has_edge.then(|| {
            Shape::line(
                columns.iter().map(|corners| corners[1]).collect(),
                (1.0, self.colour.gamma_multiply(WORST_EDGE_OPACITY)),
            )
        });
        [strip(columns.into_iter(), self.colour.gamma_multiply(WORST_OPACITY))].into_iter().chain(edge).collect()
    }

    /// The area between the values that `edges` gives for each group, at least a line thick.
    fn area(
        &self,
        groups: &[Range<usize>],
        transform: &PlotTransform,
        opacity: f32,
        edges: impl Fn(Range<usize>) -> Extent,
    ) -> Shape {
        let columns = groups.iter().filter_map(|rows| {
            let (Extent { min, max }, position) =
                (edges(rows.clone()), self.curve.position(rows.start.midpoint(rows.end - 1)));
            let corner = |value, shift| screen_point(transform, self.scale, position, value) + vec2(0.0, shift);
            (min <= max).then(|| [corner(min, LINE_WIDTH / 2.0), corner(max, -LINE_WIDTH / 2.0)])
        });
        strip(columns, self.colour.gamma_multiply(opacity))
    }
}

impl PlotItem for Trace<'_> {
    fn shapes(&self, ui: &Ui, transform: &PlotTransform, shapes: &mut Vec<Shape>) {
        let (curve, frame) = (self.curve, transform.frame());
        let pixels = (frame.width() * ui.pixels_per_point()) as usize;
        if self.curves.len() > 1 {
            return shapes.extend(self.mean(pixels.min(self.most_columns), transform));
        }
        let groups = curve.groups(column_edges(transform, pixels.min(self.most_columns)));
        shapes.extend(
            curve
                .worst
                .into_iter()
                .flat_map(|worst| self.worst(worst, &groups, transform, 2 * self.most_columns >= pixels)),
        );
        // A line through the extremes of columns wider than itself would look like a comb.
        let is_coarse = 2 * self.most_columns < pixels && groups.iter().any(|rows| rows.len() > 4);
        let (raw, line) = (Line { raw: curve.values, smoothed: None }, curve.line());
        if curve.smoothed.is_some() {
            shapes.push(match is_coarse {
                true => self.area(&groups, transform, RAW_OPACITY, |rows| raw.extent(rows)),
                false => {
                    Shape::line(self.line(raw, &groups, transform), (1.0, self.colour.gamma_multiply(RAW_OPACITY)))
                }
            });
        }
        if is_coarse {
            return shapes.push(self.area(&groups, transform, 1.0, |rows| line.extent(rows)));
        }
        shapes.extend(drawn(curve.phase, self.line(line, &groups, transform), frame, self.colour));
    }

    fn initialize(&mut self, _: RangeInclusive<f64>) {}

    fn color(&self) -> Color32 {
        self.colour
    }

    fn geometry(&self) -> PlotGeometry<'_> {
        PlotGeometry::None
    }

    fn bounds(&self) -> PlotBounds {
        self.bounds
    }

    fn base(&self) -> &PlotItemBase {
        &self.base
    }

    fn base_mut(&mut self) -> &mut PlotItemBase {
        &mut self.base
    }
}

/// A value that the scale has no place for lies on the lower edge.
pub fn screen_point(transform: &PlotTransform, scale: Scale, position: f64, value: f32) -> Pos2 {
    let height = Some(scale.height(value)).filter(|height| height.is_finite());
    transform.position_from_point(&PlotPoint::new(position, height.unwrap_or(transform.bounds().min()[1])))
}

/// For each of so many `curves`.
pub fn most_columns(curves: usize) -> usize {
    (COLUMNS_IN_A_FRAME / curves.max(1)).max(LEAST_COLUMNS)
}

/// The positions that divide the frame into so many `columns`.
pub fn column_edges(transform: &PlotTransform, columns: usize) -> impl Iterator<Item = f64> {
    let (frame, columns) = (*transform.frame(), columns.max(1));
    let edge = move |column| pos2(frame.left() + frame.width() * column as f32 / columns as f32, frame.top());
    (0..=columns).map(move |column| transform.value_from_position(edge(column)).x)
}

/// The area that joins each two corners to the next two.
pub fn strip(columns: impl Iterator<Item = [Pos2; 2]>, colour: Color32) -> Shape {
    let mut mesh = Mesh::default();
    mesh.reserve_vertices(2 * columns.size_hint().1.unwrap_or(0));
    columns.flatten().for_each(|corner| mesh.colored_vertex(corner, colour));
    mesh.indices = (2..mesh.vertices.len() as u32).flat_map(|last| [last - 2, last - 1, last]).collect();
    mesh.into()
}

/// A line in the manner of its phase.
pub fn drawn(phase: Phase, points: Vec<Pos2>, frame: &Rect, colour: Color32) -> impl Iterator<Item = Shape> {
    let markers = marked(phase, &points, colour);
    stroked(phase, cut_to(points, frame.x_range().into()), colour).into_iter().chain(markers)
}

/// A short piece of a phase's line, for a legend.
pub fn sample(phase: Phase, rect: Rect, colour: Color32) -> Vec<Shape> {
    let mut shapes = stroked(phase, vec![rect.left_center(), rect.right_center()], colour);
    shapes.extend((phase != Phase::Train).then(|| marker(phase, rect.center(), colour)));
    shapes
}

fn marked(phase: Phase, points: &[Pos2], colour: Color32) -> Vec<Shape> {
    let is_sparse = points.windows(2).all(|pair| pair[1].x == pair[0].x || pair[1].x - pair[0].x >= LEAST_MARKER_GAP);
    let is_marked = points.len() == 1 || (phase != Phase::Train && is_sparse);
    points.iter().filter(|_| is_marked).map(|&point| marker(phase, point, colour)).collect()
}

fn stroked(phase: Phase, points: Vec<Pos2>, colour: Color32) -> Vec<Shape> {
    let stroke = Stroke::new(LINE_WIDTH, colour);
    match phase {
        Phase::Train => vec![Shape::line(points, stroke)],
        Phase::Validation => Shape::dashed_line(&points, stroke, 5.0, 3.0),
        Phase::Test => Shape::dashed_line(&points, stroke, 1.5, 3.0),
    }
}

fn marker(phase: Phase, at: Pos2, colour: Color32) -> Shape {
    let diamond = [vec2(0.0, -1.0), vec2(1.0, 0.0), vec2(0.0, 1.0), vec2(-1.0, 0.0)];
    match phase {
        Phase::Test => Shape::convex_polygon(diamond.map(|corner| at + 3.6 * corner).into(), colour, Stroke::NONE),
        _ => Shape::circle_filled(at, 2.6, colour),
    }
}

/// Ends the line at the edges of the `view`. Zoomed in, its outer points are far away, and each dash to there would be a shape.
fn cut_to(mut points: Vec<Pos2>, view: RangeInclusive<f32>) -> Vec<Pos2> {
    if let Some(last) = points.len().checked_sub(1).filter(|&last| last > 0) {
        for (outer, inner) in [(0, 1), (last, last - 1)] {
            let (from, to) = (points[inner], points[outer]);
            let x = to.x.clamp(*view.start(), *view.end());
            if x != to.x && to.x != from.x {
                points[outer] = pos2(x, from.y + (to.y - from.y) * (x - from.x) / (to.x - from.x));
            }
        }
    }
    points
}
