//! The chart of one metric, over all runs in view.

use std::path::{Path, PathBuf};

use eframe::egui::{Color32, Grid, Id, PopupAnchor, Pos2, Response, Stroke, Tooltip, Ui, Vec2b, vec2};
use egui_plot::{AxisHints, Plot, PlotResponse, PlotTransform};

use super::marks::{self, Flag};
use super::scale::{self, Scale};
use super::trace::{self, Trace};
use crate::compare::mean;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::curves::{Axis, Curve, LEARNING_RATE};
use crate::train::Phase;

/// More would outgrow the window.
const MOST_RUNS_IN_READOUT: usize = 12;
/// How far beside a spike a click may land, in points.
const AIM_RADIUS: f32 = 6.0;
const ONLY_X: Vec2b = Vec2b { x: true, y: false };

/// One run's curves of the metric.
pub struct Drawn<'a> {
    pub label: String,
    pub colour: Color32,
    /// Whether another run is being pointed at.
    pub is_dimmed: bool,
    pub curves: Vec<Curve<'a>>,
    /// Whether the curves are those of several runs. Those of each phase stand together, and are drawn as their mean.
    pub is_group: bool,
    /// Its folder, if its steps can be explained.
    pub replayable: Option<&'a Path>,
}

pub struct Chart<'a> {
    pub metric: &'a str,
    pub runs: Vec<Drawn<'a>>,
    pub axis: Axis,
    pub x_scale: Scale,
    pub scale: Scale,
    pub flags: &'a [Flag<'a>],
    /// Charts of one group zoom together.
    pub group: Id,
    /// Where on the x axis some chart is being pointed at.
    pub cursor: Option<f64>,
    pub fits: bool,
    /// How many charts the frame has, this one included.
    pub charts: usize,
    /// The runs whose curves are still being read. They count already, or the first to come would be drawn too finely.
    pub awaited: usize,
}

pub struct Outcome {
    pub pointed_at: Option<f64>,
    pub is_zoomed: bool,
    /// The run and the step that were clicked.
    pub picked: Option<(PathBuf, u64)>,
    pub is_double_clicked: bool,
}

/// What a click would pick.
struct Aim {
    run: usize,
    step: u64,
    at: Pos2,
}

impl<'a> Drawn<'a> {
    /// The curves behind each of its lines.
    fn lines(&self) -> impl Iterator<Item = &[Curve<'a>]> {
        self.curves.chunk_by(|one, other| one.phase == other.phase)
    }
}

impl Chart<'_> {
    pub fn show(&self, ui: &mut Ui) -> Outcome {
        widgets::line(
            ui,
            widgets::strong(ui, if self.metric == LEARNING_RATE { "learning rate" } else { self.metric }),
        );
        let plot = self.plot(ui).show(ui, |plot| {
            if self.fits {
                plot.set_auto_bounds(true);
            }
            let view = (!plot.auto_bounds().x && !self.fits).then(|| plot.plot_bounds().range_x());
            let curve_count: usize = self.runs.iter().map(|run| if run.is_group { run.curves.len() } else { 1 }).sum();
            for run in &self.runs {
                let colour = run.colour.gamma_multiply(if run.is_dimmed { 0.15 } else { 1.0 });
                for curves in run.lines() {
                    plot.add(
                        Trace::new(curves, self.scale, colour, view.clone())
                            .among(self.charts * (curve_count + self.awaited)),
                    );
                }
            }
            view.is_some()
        });
        plot.response.clone().accessible_name(self.description());
        let pointed_at = plot.response.hover_pos().map(|pointer| plot.transform.value_from_position(pointer).x);
        let flagged = marks::show(ui, &plot, self.flags);
        let pointer = plot.response.hover_pos().or(plot.response.interact_pointer_pos());
        let aim = pointer.filter(|_| !plot.response.dragged()).and_then(|pointer| self.aim(&plot.transform, pointer));
        if let Some(position) = pointed_at.or(self.cursor) {
            self.paint_cursor(ui, &plot, position);
            self.readout(&plot.response, position, aim.as_ref());
        }
        if let Some(aim) = &aim {
            ui.painter().circle_stroke(aim.at, AIM_RADIUS, Stroke::new(1.5, self.runs[aim.run].colour));
        }
        let clicked =
            aim.filter(|_| plot.response.clicked()).and_then(|aim| Some((self.runs[aim.run].replayable?, aim.step)));
        let picked = flagged.or(clicked).map(|(run, step)| (run.into(), step));
        Outcome { pointed_at, is_zoomed: plot.inner, picked, is_double_clicked: plot.response.double_clicked() }
    }

    fn description(&self) -> String {
        let phases = |run: &Drawn| run.lines().map(|curves| curves[0].phase.name()).collect::<Vec<_>>().join(", ");
        let runs: Vec<_> = self.runs.iter().map(|run| format!("{} ({})", run.label, phases(run))).collect();
        let kind = if self.scale == Scale::Log { "Log chart" } else { "Chart" };
        format!("{kind} of {} by {}: {}", self.metric, self.axis.name().to_lowercase(), runs.join("; "))
    }

    fn plot<'p>(&self, ui: &Ui) -> Plot<'p> {
        framed(
            ui,
            Id::unique((self.group, self.metric, self.scale == Scale::Log)),
            (self.axis, self.x_scale),
            self.scale,
        )
        .link_axis(self.group, ONLY_X)
        .allow_drag(ONLY_X)
        .allow_zoom(ONLY_X)
    }

    /// The worst step near the pointer, of the run whose training curve comes closest to it. A spike is a pixel wide, so
    /// aiming beside it must do.
    fn aim(&self, transform: &PlotTransform, pointer: Pos2) -> Option<Aim> {
        let window =
            [-AIM_RADIUS, 0.0, AIM_RADIUS].map(|shift| transform.value_from_position(pointer + vec2(shift, 0.0)).x);
        let replayable = self.runs.iter().enumerate().filter(|(_, run)| run.replayable.is_some());
        let aims = replayable.filter_map(|(index, run)| {
            let curve = run.curves.iter().find(|curve| curve.phase == Phase::Train)?;
            let (row, position, [peak, low]) = peak_within(curve, window)?;
            let [top, bottom] = [peak, low].map(|value| trace::screen_point(transform, self.scale, position, value));
            let distance = (pointer.y - pointer.y.max(top.y).min(bottom.y)).abs();
            Some((distance, Aim { run: index, step: curve.worst_step(row), at: transform.frame().clamp(top) }))
        });
        aims.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, aim)| aim)
    }

    fn paint_cursor<R>(&self, ui: &Ui, plot: &PlotResponse<R>, position: f64) {
        let frame = *plot.transform.frame();
        let painter = ui.painter_at(frame);
        let x = plot.transform.position_from_point_x(position);
        painter.vline(x, frame.y_range(), Stroke::new(1.0, colours(ui).text_faint));
        for run in &self.runs {
            for (at, spread) in run.lines().filter_map(|curves| mean::near(curves, position)) {
                let centre = trace::screen_point(&plot.transform, self.scale, at, spread.mean as f32);
                painter.circle(centre, 4.0, run.colour, Stroke::new(1.5, colours(ui).canvas));
            }
        }
    }

    /// A table beside the pointer, of each run's values at `position`.
    fn readout(&self, plot: &Response, position: f64, aim: Option<&Aim>) {
        if !plot.hovered() || plot.dragged() {
            return;
        }
        let has = |phase: &Phase| self.runs.iter().flat_map(|run| &run.curves).any(|curve| curve.phase == *phase);
        let phases: Vec<Phase> = Phase::ALL.into_iter().filter(has).collect();
        let tooltip = Tooltip::always_open(plot.ctx.clone(), plot.layer_id, plot.id, PopupAnchor::Pointer);
        tooltip.gap(space::WIDE).show(|ui| {
            Grid::new("readout")
                .min_row_height(size::ICON)
                .min_col_width(0.0)
                .spacing(vec2(space::WIDE, space::TIGHT))
                .show(ui, |ui| {
                    ui.label("");
                    ui.label(widgets::strong(ui, self.axis.describe(self.x_scale.value(position))));
                    phases.iter().for_each(|phase| drop(ui.label(widgets::weak(ui, phase.name()))));
                    ui.end_row();
                    self.runs
                        .iter()
                        .rev()
                        .filter(|run| run.curves.iter().any(|curve| curve.point_near(position).is_some()))
                        .take(MOST_RUNS_IN_READOUT)
                        .for_each(|run| readout_row(ui, run, &phases, position));
                });
            if let Some(aim) = aim {
                let hint =
                    format!("Click to explain step {}, the worst nearby, or to fork there", format::exact(aim.step));
                ui.label(widgets::weak(ui, hint).font(font::SMALL));
            }
        });
    }
}

/// The row with the highest value from `left` to `right`, or else the one nearest to the `middle`; where it is drawn; and
/// the highest and the lowest value there.
fn peak_within(curve: &Curve, [left, middle, right]: [f64; 3]) -> Option<(usize, f64, [f32; 2])> {
    curve.point_near(middle)?;
    let place = |row: usize| if curve.worst.is_some() { curve.worst_position(row) } else { curve.position(row) };
    let rows_before = |position: f64| {
        let rows = curve.rows_before(position);
        rows + usize::from(rows < curve.len() && place(rows) < position)
    };
    let around = rows_before(middle).saturating_sub(1)..curve.len().min(rows_before(middle) + 1);
    let nearest = around.min_by(|&a, &b| (place(a) - middle).abs().total_cmp(&(place(b) - middle).abs()))?;
    let (rows, heights) =
        (rows_before(left).min(nearest)..rows_before(right).max(nearest + 1), curve.worst.unwrap_or(curve.values));
    let (peak, low) = (heights.extent(rows.clone()).max, curve.values.extent(rows.clone()).min);
    let row = rows.into_iter().find(|&row| heights.values().get(row) == Some(&peak))?;
    Some((row, place(row), [peak, low]))
}

/// A plot in the window's manner, which cannot be moved.
pub fn framed<'p>(ui: &Ui, id: Id, (axis, x_scale): (Axis, Scale), scale: Scale) -> Plot<'p> {
    let x = AxisHints::new_x().formatter(move |mark, view| {
        let [position, end] = [mark.value, *view.end()].map(|position| x_scale.value(position));
        scale::x_label(axis, position, if x_scale == Scale::Log { 0.0 } else { end })
    });
    let y = AxisHints::new_y().formatter(move |mark, _| scale.label(mark.value));
    Plot::new(id)
        .custom_x_axes(vec![ticks(ui, x).min_thickness(16.0)])
        .custom_y_axes(vec![ticks(ui, y).min_thickness(38.0)])
        .x_grid_spacer(move |grid| scale::x_marks(axis, x_scale, &grid))
        .y_grid_spacer(move |grid| scale.marks(&grid))
        .grid_spacing(26.0..=27.0)
        .grid_color(colours(ui).grid)
        .min_size(vec2(48.0, 32.0))
        .show_background(false)
        .show_x(false)
        .show_y(false)
        .set_margin_fraction(vec2(0.015, 0.06))
        .allow_drag(false)
        .allow_zoom(false)
        .allow_scroll(false)
}

pub fn ticks<'p>(ui: &Ui, hints: AxisHints<'p>) -> AxisHints<'p> {
    hints.tick_label_font(font::SMALL).tick_label_color(colours(ui).text_weak)
}

fn readout_row(ui: &mut Ui, run: &Drawn, phases: &[Phase], position: f64) {
    widgets::dot(ui, run.colour);
    ui.label(&run.label);
    for phase in phases {
        let point =
            run.lines().find(|curves| curves[0].phase == *phase).and_then(|curves| mean::near(curves, position));
        let text = point.map_or("–".into(), |(_, spread)| {
            if run.is_group { format!("{spread}  n = {}", spread.n) } else { spread.to_string() }
        });
        ui.label(widgets::figures(text, colours(ui).text_strong));
    }
    ui.end_row();
}
