//! A classifier's ROC and precision–recall curves, with what each threshold gives, and a table of the classes.

use eframe::egui::epaint::TextShape;
use eframe::egui::{
    Align2, Color32, Frame, Grid, Id, Panel, PopupAnchor, Pos2, Rect, Response, ScrollArea, Shape, Stroke, Tooltip, Ui,
    Vec2, vec2,
};
use egui_material_icons::icons;
use egui_plot::{AxisHints, Plot, PlotPoint, PlotTransform};

use super::parts::{self, Columns};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::curves::Axis;
use crate::gui::views::curves::chart::{framed, ticks};
use crate::gui::views::curves::scale::Scale;
use crate::inspect::Tradeoff;
use crate::metrics::Cut;
use crate::train::Number;

/// More curves behind the chosen one would be a smear.
const MOST_IN_BACKGROUND: usize = 30;
/// What a chart's heading and axes take beside its square.
const CHART_MARGINS: Vec2 = vec2(54.0, 66.0);
const COLUMNS: Columns = Columns(&[80.0, 80.0, 120.0, 80.0, 100.0]);
const HEADINGS: [(&str, &str); 5] = [
    ("targets", "How many targets are of this class"),
    ("ROC AUC", "The area under the ROC curve. Guessing gives 0.5"),
    ("average precision", "The area under the precision–recall curve. Guessing gives the class's share of the targets"),
    ("best F1", "The highest F1 at any threshold. A ring marks it on the curves"),
    ("at threshold", "The least probability that counts as this class, for the best F1"),
];
const LEGEND: &str = "The ring marks the best F1, and the dashed line is guessing. Point at a curve for any threshold.";
const WIDEST_TABLE: f32 = 680.0;

#[derive(Clone, Copy, PartialEq)]
enum Chart {
    Roc,
    PrecisionRecall,
}

#[derive(Default)]
pub struct TradeoffsView {
    /// The name of the class in front. Without one, it is the weakest.
    chosen: Option<String>,
    /// The cut under the pointer in the last frame, which both charts mark.
    pointed_at: Option<Cut>,
}

impl TradeoffsView {
    pub fn show(&mut self, ui: &mut Ui, tradeoffs: Option<&[Tradeoff]>, colour: Color32) {
        let Some(tradeoffs) = tradeoffs else {
            let advice = "These curves need a loss or a metric that compares scores with classes.";
            return widgets::empty_view(ui, icons::ICON_SHOW_CHART, "Not a classifier", advice, |_| {});
        };
        let weakest = tradeoffs.iter().min_by(|a, b| a.average_precision.total_cmp(&b.average_precision));
        let Some(chosen) = tradeoffs.iter().find(|one| self.chosen.as_ref() == Some(&one.class)).or(weakest) else {
            let advice = "The targets of this reader are all of one class. Choose another reader.";
            return widgets::empty_view(ui, icons::ICON_SHOW_CHART, "Nothing to tell apart", advice, |_| {});
        };
        let (room, margin) = (ui.available_size(), Frame::new().inner_margin(space::WIDE));
        let table = (size::CONTROL * (2 + tradeoffs.len()) as f32 + 2.0 * space::WIDE).min(0.3 * room.y);
        let side = ((room.x - 2.0 * space::WIDE - space::SECTION) / 2.0 - CHART_MARGINS.x)
            .min(room.y - table - 2.0 * space::WIDE - CHART_MARGINS.y)
            .max(size::CONTROL);
        let marked = self.pointed_at.take();
        let charts = Panel::top("tradeoffs").exact_size(side + CHART_MARGINS.y + 2.0 * space::WIDE).resizable(false);
        charts.frame(margin).show(ui, |ui| {
            ui.horizontal_top(|ui| {
                for chart in [Chart::Roc, Chart::PrecisionRecall] {
                    let drawing = Drawing { chart, all: tradeoffs, chosen, colour };
                    let pointed_at = ui.vertical(|ui| drawing.show(ui, side, marked)).inner;
                    self.pointed_at = self.pointed_at.or(pointed_at);
                    ui.add_space(space::WIDE);
                }
            });
        });
        if marked != self.pointed_at {
            ui.request_repaint();
        }
        margin.show(ui, |ui| self.table(ui, tradeoffs, chosen));
    }

    fn table(&mut self, ui: &mut Ui, tradeoffs: &[Tradeoff], chosen: &Tradeoff) {
        ui.set_max_width(ui.available_width().min(WIDEST_TABLE));
        ui.spacing_mut().item_spacing.y = 0.0;
        ui.label(widgets::weak(ui, LEGEND).font(font::SMALL));
        ui.add_space(space::TIGHT);
        COLUMNS.headings(ui, "class, against the rest", &HEADINGS);
        ScrollArea::vertical().auto_shrink(false).show_rows(ui, size::CONTROL, tradeoffs.len(), |ui, in_view| {
            for one in &tradeoffs[in_view] {
                let figures = [one.roc_auc, one.average_precision, one.f1(one.best), one.best.threshold].map(Number);
                let name = format::class_name(&one.class);
                let label = format!("Class {name}, ROC AUC {}, average precision {}", figures[0], figures[1]);
                let is_lit = tradeoffs.len() > 1 && one.class == chosen.class;
                let row = COLUMNS.row(ui, &label, is_lit, |ui, column, cell| match column {
                    None => parts::paint_name(ui, cell, &name, colours(ui).text),
                    Some(0) => parts::paint_figure(ui, cell, &format::exact(one.all.positives), colours(ui).text_weak),
                    Some(column) => parts::paint_figure(ui, cell, &figures[column - 1].to_string(), colours(ui).text),
                });
                if row.clicked() {
                    self.chosen = Some(one.class.clone());
                }
            }
        });
    }
}

/// One chart of all classes.
#[derive(Clone, Copy)]
struct Drawing<'a> {
    chart: Chart,
    all: &'a [Tradeoff],
    chosen: &'a Tradeoff,
    colour: Color32,
}

impl Drawing<'_> {
    /// Returns the cut that is pointed at.
    fn show(&self, ui: &mut Ui, side: f32, marked: Option<Cut>) -> Option<Cut> {
        let Self { chart, chosen, .. } = *self;
        let (title, [across, upward], area) = match chart {
            Chart::Roc => ("ROC curve", ["false positive rate", "recall"], chosen.roc_auc),
            Chart::PrecisionRecall => ("Precision–recall curve", ["recall", "precision"], chosen.average_precision),
        };
        ui.set_width(side + CHART_MARGINS.x);
        parts::heading(
            ui,
            title,
            &format!("class {}, area {}", format::class_name(&chosen.class), Number(area)),
            |_| {},
        );
        let plot = unit_square(ui, title, side).show(ui, |_| {});
        plot.response.clone().accessible_name(format!("{title} of {}", chosen.class));
        name_axes(ui, *plot.transform.frame(), [across, upward]);
        self.paint(ui, &plot.transform, marked);

        let pointer = plot.response.hover_pos().filter(|_| !plot.response.dragged())?;
        let distance = |cut: &Cut| self.place(&plot.transform, chosen, *cut).distance(pointer);
        let nearest = chosen.cuts.iter().copied().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        readout(&plot.response, chosen, nearest);
        Some(nearest)
    }

    fn paint(&self, ui: &Ui, transform: &PlotTransform, marked: Option<Cut>) {
        let (Self { chart, chosen, colour, .. }, colours) = (*self, colours(ui));
        let (painter, place) = (ui.painter_at(*transform.frame()), |cut: Cut| self.place(transform, chosen, cut));
        let chance = if chart == Chart::Roc { [0.0, 1.0] } else { [chosen.all.precision(); 2] };
        let chance = [0, 1].map(|end| transform.position_from_point(&PlotPoint::new(end as f64, chance[end])));
        // Zoomed far in, dashes of one length would be millions.
        let dash = (chance[0].distance(chance[1]) / 1000.0).max(4.0);
        painter.extend(Shape::dashed_line(&chance, Stroke::new(1.0, colours.text_faint), dash, dash));
        for other in self.all.iter().take(MOST_IN_BACKGROUND).filter(|other| other.class != chosen.class) {
            painter.add(Shape::line(self.line(transform, other), Stroke::new(1.0, colour.gamma_multiply(0.3))));
        }
        painter.add(Shape::line(self.line(transform, chosen), Stroke::new(2.0, colour)));
        painter.circle(place(chosen.best), 4.0, colours.canvas, Stroke::new(1.5, colour));
        if let Some(cut) = marked {
            painter.circle_filled(place(cut), 3.5, colours.text_strong);
        }
    }

    fn place(&self, transform: &PlotTransform, of: &Tradeoff, cut: Cut) -> Pos2 {
        transform.position_from_point(&match self.chart {
            Chart::Roc => PlotPoint::new(of.false_positive_rate(cut), of.recall(cut)),
            Chart::PrecisionRecall => PlotPoint::new(of.recall(cut), cut.precision()),
        })
    }

    /// Precision is drawn in steps, since that is the area which is reported.
    fn line(&self, transform: &PlotTransform, of: &Tradeoff) -> Vec<Pos2> {
        let origin = transform.position_from_point(&PlotPoint::new(0.0, 0.0));
        let mut line = Vec::from_iter((self.chart == Chart::Roc).then_some(origin));
        let mut cuts = of.cuts.clone();
        if self.chart == Chart::PrecisionRecall {
            // A cut that finds no further positive adds no area, and would only hang below the line.
            cuts.dedup_by_key(|cut| cut.positives);
            cuts.push(of.all);
        }
        for point in cuts.iter().map(|&cut| self.place(transform, of, cut)) {
            let left = line.last().unwrap_or(&origin).x;
            line.extend((self.chart == Chart::PrecisionRecall).then_some(Pos2::new(left, point.y)));
            line.push(point);
        }
        line.dedup_by(|next, last| next.distance(*last) < 1.0);
        line
    }
}

fn unit_square<'p>(ui: &Ui, name: &str, side: f32) -> Plot<'p> {
    let axis = |hints: AxisHints<'p>| ticks(ui, hints.formatter(|mark, _| format::round(mark.value)));
    framed(ui, Id::unique(name), (Axis::Step, Scale::Linear), Scale::Linear)
        .custom_x_axes(vec![axis(AxisHints::new_x()).min_thickness(size::ICON)])
        .custom_y_axes(vec![axis(AxisHints::new_y()).min_thickness(CHART_MARGINS.x)])
        .x_grid_spacer(|grid| Scale::Linear.marks(&grid))
        .grid_spacing(44.0..=45.0)
        .height(side + size::ICON)
        .include_x(0.0)
        .include_x(1.0)
        .include_y(0.0)
        .include_y(1.0)
        .set_margin_fraction(Vec2::splat(0.03))
        .allow_drag(true)
        .allow_zoom(true)
}

fn name_axes(ui: &Ui, frame: Rect, [across, upward]: [&str; 2]) {
    let (painter, colour) = (ui.painter(), colours(ui).text_weak);
    let below = frame.center_bottom() + vec2(0.0, size::ICON + space::TIGHT);
    painter.text(below, Align2::CENTER_TOP, across, font::SMALL, colour);
    let name = painter.layout_no_wrap(upward.into(), font::SMALL, colour);
    let beside = frame.left_center() + vec2(-CHART_MARGINS.x, name.size().x / 2.0);
    painter.add(TextShape::new(beside, name, colour).with_angle(-std::f32::consts::FRAC_PI_2));
}

fn readout(chart: &Response, tradeoff: &Tradeoff, cut: Cut) {
    let of = |part: u64, whole: u64| format!("{} of {}", format::exact(part), format::exact(whole));
    let rows = [
        ("precision", cut.precision(), of(cut.positives, cut.positives + cut.negatives)),
        ("recall", tradeoff.recall(cut), of(cut.positives, tradeoff.all.positives)),
        ("false positive rate", tradeoff.false_positive_rate(cut), of(cut.negatives, tradeoff.all.negatives)),
        ("F1", tradeoff.f1(cut), String::new()),
    ];
    let tooltip = Tooltip::always_open(chart.ctx.clone(), chart.layer_id, chart.id, PopupAnchor::Pointer);
    tooltip.gap(space::WIDE).show(|ui| {
        ui.label(widgets::strong(ui, format!("At the threshold {}", Number(cut.threshold))));
        Grid::new("rates").min_row_height(0.0).spacing(vec2(space::WIDE, space::TIGHT)).show(ui, |ui| {
            for (name, rate, counts) in rows {
                ui.label(name);
                ui.label(widgets::figures(format!("{rate:.3}"), colours(ui).text_strong));
                ui.label(widgets::figures(counts, colours(ui).text_weak));
                ui.end_row();
            }
        });
    });
}
