//! Turns the stretch of a curve that is in view into shapes.
//!
//! Where several points share a column of pixels, both the least and the greatest are drawn, so no spike is lost
//! however long the curve is. Zooming in brings back every point.

use std::ops::{Range, RangeInclusive};

use eframe::egui::{Color32, Mesh, Pos2, Rect, Shape, Stroke, Ui, pos2, vec2};
use egui_plot::{PlotBounds, PlotGeometry, PlotItem, PlotItemBase, PlotPoint, PlotTransform};

use super::scale::Scale;
use crate::gui::model::column::{Column, Extent};
use crate::gui::model::curves::Curve;
use crate::train::Phase;

/// Markers closer than this, in points, would merge into a thick line.
const LEAST_MARKER_GAP: f32 = 9.0;
const RAW_OPACITY: f32 = 0.3;
const WORST_OPACITY: f32 = 0.1;

/// A curve as an item of a plot.
pub struct Trace<'a> {
    base: PlotItemBase,
    curve: Curve<'a>,
    scale: Scale,
    colour: Color32,
    bounds: PlotBounds,
}

impl<'a> Trace<'a> {
    /// Its bounds take in the values over the positions in `view` alone, so that the height fits a zoomed stretch.
    pub fn new(curve: Curve<'a>, scale: Scale, colour: Color32, view: Option<RangeInclusive<f64>>) -> Self {
        let around = |view: RangeInclusive<f64>| {
            curve.rows_before(*view.start()).saturating_sub(1)..curve.len().min(curve.rows_before(*view.end()) + 1)
        };
        let rows = view.map_or(0..curve.len(), around);
        let mut bounds = PlotBounds::NOTHING;
        bounds.extend_with_x(0.0);
        bounds.extend_with_x(curve.position(curve.len() - 1));
        for column in [Some(curve.values), curve.worst].into_iter().flatten() {
            let Extent { mut min, max } = column.extent(rows.clone());
            if scale == Scale::Log && min <= 0.0 {
                min = column.values()[rows.clone()].iter().copied().filter(|&value| value > 0.0).fold(max, f32::min);
            }
            [min, max]
                .map(|value| scale.height(value))
                .into_iter()
                .filter(|y| y.is_finite())
                .for_each(|y| bounds.extend_with_y(y));
        }
        Self { base: PlotItemBase::new(String::new()), curve, scale, colour, bounds }
    }

    fn line(&self, column: &Column, groups: &[Range<usize>], transform: &PlotTransform) -> Vec<Pos2> {
        let point = |(row, value)| screen_point(transform, self.scale, self.curve.position(row), value);
        let mut points: Vec<Pos2> = outline(column, groups).map(point).collect();
        points.dedup();
        points
    }

    /// The area from each mean up to the worst minibatch that went into it.
    fn worst_band(&self, worst: &Column, groups: &[Range<usize>], transform: &PlotTransform) -> Shape {
        let mut mesh = Mesh::default();
        for rows in groups {
            let edges = [self.curve.values.extent(rows.clone()).min, worst.extent(rows.clone()).max];
            if edges.iter().all(|value| value.is_finite()) {
                for value in edges {
                    let corner = screen_point(transform, self.scale, self.curve.position(rows.start), value);
                    mesh.colored_vertex(corner, self.colour.gamma_multiply(WORST_OPACITY));
                }
            }
        }
        (2..mesh.vertices.len() as u32).for_each(|last| mesh.add_triangle(last - 2, last - 1, last));
        mesh.into()
    }
}

impl PlotItem for Trace<'_> {
    fn shapes(&self, ui: &Ui, transform: &PlotTransform, shapes: &mut Vec<Shape>) {
        let pixels = (transform.frame().width() * ui.pixels_per_point()) as usize;
        let groups = groups(&self.curve, transform.bounds().range_x(), pixels);
        shapes.extend(self.curve.worst.map(|worst| self.worst_band(worst, &groups, transform)));
        let raw = self.line(self.curve.values, &groups, transform);
        let line = match self.curve.smoothed {
            Some(smoothed) => {
                shapes.push(Shape::line(raw, Stroke::new(1.0, self.colour.gamma_multiply(RAW_OPACITY))));
                self.line(smoothed, &groups, transform)
            }
            None => raw,
        };
        let markers = marked(self.curve.phase, &line, self.colour);
        shapes.extend(stroked(self.curve.phase, cut_to(line, transform.frame().x_range().into()), self.colour));
        shapes.extend(markers);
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
    let stroke = Stroke::new(1.4, colour);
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

/// The rows that fall into each column of pixels that has any, and one row more on either side of the `view`.
fn groups(curve: &Curve, view: RangeInclusive<f64>, pixels: usize) -> Vec<Range<usize>> {
    let pixel_width = (view.end() - view.start()) / pixels.max(1) as f64;
    let mut edges: Vec<usize> =
        (0..=pixels).map(|pixel| curve.rows_before(view.start() + pixel as f64 * pixel_width)).collect();
    edges.insert(0, edges[0].saturating_sub(1));
    edges.push((edges[edges.len() - 1] + 1).min(curve.len()));
    edges.dedup();
    edges.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

/// The extremes of each group with a row to draw them at, in the order that keeps the line short.
fn outline(column: &Column, groups: &[Range<usize>]) -> impl Iterator<Item = (usize, f32)> {
    groups.iter().flat_map(|rows| {
        let extent = column.extent(rows.clone());
        let (first, last) = (rows.start, rows.end - 1);
        let falls = !extent.is_empty() && column.values().get(first) >= column.values().get(last);
        let (before, after) = if falls { (extent.max, extent.min) } else { (extent.min, extent.max) };
        [(first, before), (last, after)].into_iter().filter(move |_| !extent.is_empty())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gui::model::curves::{Axis, Curves, tests::reports};

    #[test]
    fn every_spike_is_drawn_and_zooming_brings_back_every_point() {
        let spikes: Vec<(usize, f32)> =
            (1..50).map(|index| (index * 2003, [9.0, -9.0][index % 2] * index as f32)).collect();
        let mut losses: Vec<f64> = (0..100_000).map(|step| f64::from(step % 7) / 7.0).collect();
        spikes.iter().for_each(|&(row, value)| losses[row] = value.into());
        let curves = Curves::from_reports(&reports(&losses));
        let curve = curves.curve("loss", Phase::Train, Axis::Step).unwrap();
        let drawn = |view| outline(curve.values, &groups(&curve, view, 400)).collect::<Vec<_>>();

        let whole = drawn(0.0..=100_000.0);
        assert!(whole.len() <= 2 * 402, "{}", whole.len());
        for (row, value) in spikes {
            assert!(whole.iter().any(|point| point.1 == value && point.0.abs_diff(row) <= 250), "row {row}");
        }
        let near = drawn(500.0..=600.0);
        assert!((499..600).all(|row| near.contains(&(row, losses[row] as f32))));
    }
}
