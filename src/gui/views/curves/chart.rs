//! The chart of one metric, over all runs in view.

use eframe::egui::{Color32, Grid, Id, PopupAnchor, Response, Stroke, Tooltip, Ui, Vec2b, vec2};
use egui_plot::{AxisHints, Plot, PlotResponse};

use super::scale::{self, Scale};
use super::trace::{self, Trace};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::widgets;
use crate::gui::model::curves::{Axis, Curve};
use crate::train::{Number, Phase};

/// More would outgrow the window.
const MOST_RUNS_IN_READOUT: usize = 12;
const ONLY_X: Vec2b = Vec2b { x: true, y: false };

/// One run's curves of the metric.
pub struct Drawn<'a> {
    pub label: String,
    pub colour: Color32,
    /// Whether another run is being pointed at.
    pub is_dimmed: bool,
    pub curves: Vec<Curve<'a>>,
}

pub struct Chart<'a> {
    pub metric: &'a str,
    pub runs: Vec<Drawn<'a>>,
    pub axis: Axis,
    pub scale: Scale,
    /// Charts of one group zoom together.
    pub group: Id,
    /// Where on the x axis some chart is being pointed at.
    pub cursor: Option<f64>,
    pub fits: bool,
    /// How many charts the frame has, this one included.
    pub charts: usize,
}

pub struct Outcome {
    pub pointed_at: Option<f64>,
    pub is_zoomed: bool,
}

impl Chart<'_> {
    pub fn show(&self, ui: &mut Ui) -> Outcome {
        widgets::line(ui, widgets::strong(ui, self.metric));
        let plot = self.plot(ui).show(ui, |plot| {
            if self.fits {
                plot.set_auto_bounds(true);
            }
            let view = (!plot.auto_bounds().x && !self.fits).then(|| plot.plot_bounds().range_x());
            for run in &self.runs {
                let colour = run.colour.gamma_multiply(if run.is_dimmed { 0.15 } else { 1.0 });
                for &curve in &run.curves {
                    plot.add(Trace::new(curve, self.scale, colour, view.clone()).among(self.charts * self.runs.len()));
                }
            }
            view.is_some()
        });
        plot.response.clone().accessible_name(self.description());
        let pointed_at = plot.response.hover_pos().map(|pointer| plot.transform.value_from_position(pointer).x);
        if let Some(position) = pointed_at.or(self.cursor) {
            self.paint_cursor(ui, &plot, position);
            self.readout(&plot.response, position);
        }
        Outcome { pointed_at, is_zoomed: plot.inner }
    }

    fn description(&self) -> String {
        let phases = |run: &Drawn| run.curves.iter().map(|curve| curve.phase.name()).collect::<Vec<_>>().join(", ");
        let runs: Vec<_> = self.runs.iter().map(|run| format!("{} ({})", run.label, phases(run))).collect();
        let kind = if self.scale == Scale::Log { "Log chart" } else { "Chart" };
        format!("{kind} of {} by {}: {}", self.metric, self.axis.name().to_lowercase(), runs.join("; "))
    }

    fn plot<'p>(&self, ui: &Ui) -> Plot<'p> {
        let (axis, scale, colours) = (self.axis, self.scale, colours(ui));
        let ticks = |hints: AxisHints<'p>| hints.tick_label_font(font::SMALL).tick_label_color(colours.text_weak);
        let x = AxisHints::new_x().formatter(move |mark, view| scale::x_label(axis, mark.value, *view.end()));
        let y = AxisHints::new_y().formatter(move |mark, _| scale.label(mark.value));
        Plot::new((self.group, self.metric, scale == Scale::Log))
            .custom_x_axes(vec![ticks(x).min_thickness(16.0)])
            .custom_y_axes(vec![ticks(y).min_thickness(38.0)])
            .x_grid_spacer(move |grid| scale::x_marks(axis, &grid))
            .y_grid_spacer(move |grid| scale.marks(&grid))
            .grid_spacing(26.0..=27.0)
            .grid_color(colours.grid)
            .show_background(false)
            .show_x(false)
            .show_y(false)
            .set_margin_fraction(vec2(0.015, 0.06))
            .link_axis(self.group, ONLY_X)
            .allow_drag(ONLY_X)
            .allow_zoom(ONLY_X)
            .allow_scroll(false)
    }

    fn paint_cursor<R>(&self, ui: &Ui, plot: &PlotResponse<R>, position: f64) {
        let frame = *plot.transform.frame();
        let painter = ui.painter_at(frame);
        let x = plot.transform.position_from_point_x(position);
        painter.vline(x, frame.y_range(), Stroke::new(1.0, colours(ui).text_faint));
        for run in &self.runs {
            for curve in &run.curves {
                let Some((at, value)) = curve.point_near(position) else { continue };
                let centre = trace::screen_point(&plot.transform, self.scale, at, value);
                painter.circle(centre, 4.0, run.colour, Stroke::new(1.5, colours(ui).canvas));
            }
        }
    }

    /// A table beside the pointer, of each run's values at `position`.
    fn readout(&self, plot: &Response, position: f64) {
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
                    ui.label(widgets::strong(ui, self.axis.describe(position)));
                    phases.iter().for_each(|phase| drop(ui.label(widgets::weak(ui, phase.name()))));
                    ui.end_row();
                    self.runs
                        .iter()
                        .rev()
                        .take(MOST_RUNS_IN_READOUT)
                        .for_each(|run| readout_row(ui, run, &phases, position));
                });
        });
    }
}

fn readout_row(ui: &mut Ui, run: &Drawn, phases: &[Phase], position: f64) {
    widgets::dot(ui, run.colour);
    ui.label(&run.label);
    for phase in phases {
        let point = run.curves.iter().find(|curve| curve.phase == *phase).and_then(|curve| curve.point_near(position));
        let text = point.map_or("–".into(), |(_, value)| Number(value.into()).to_string());
        ui.label(widgets::figures(text, colours(ui).text_strong));
    }
    ui.end_row();
}
