//! The schedule's settings, under a drawing of the rate that they give.

use eframe::egui::{Align2, Pos2, Rect, Role, Sense, Stroke, Ui, WidgetInfo, pos2, remap_clamp, vec2};

use crate::experiment::form::{Outlook, Sweep};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{form, format};
use crate::gui::views::curves::trace::strip;
use crate::gui::views::form::Sheet;
use crate::gui::views::run_dialogs::rate_text;
use crate::settings::KeyPath;

const HEIGHT: f32 = 112.0;
const POINTS: usize = 400;
/// Stands in for data that has not been read.
const SUPPOSED_SWEEP: Sweep = Sweep { samples: 50_000, sequences: 50_000 };

pub fn card(ui: &mut Ui, sheet: &Sheet) {
    let experiment = &sheet.form.experiment;
    let sweep = sheet.scene.borrow().state.preview.as_ref().and_then(|preview| preview.training_sweep());
    form::section(ui, "Schedule", |ui| {
        let (rect, response) = ui.allocate_exact_size(vec2(ui.available_width(), HEIGHT), Sense::hover());
        ui.painter().rect_filled(rect, size::CORNER, colours(ui).canvas);
        let Some(outlook) = Outlook::of(experiment, sweep.unwrap_or(SUPPOSED_SWEEP)) else {
            let text = "The rate is drawn once the learner is right";
            ui.painter().text(rect.center(), Align2::CENTER_CENTER, text, font::SMALL, colours(ui).text_weak);
            return sheet.table(ui, "Schedule", &KeyPath::of(&["learner", "schedule"]));
        };
        let drawing = Drawing::new(&outlook, rect, sweep.is_some() || experiment.training.epoch_samples.is_some());
        drawing.paint(ui, response.hover_pos());
        response.widget_info(|| WidgetInfo::labeled(Role::Image, true, drawing.description()));
        sheet.table(ui, "Schedule", &KeyPath::of(&["learner", "schedule"]));
        if outlook.is_supposed() {
            form::note(ui, "The drawing supposes two plateaus; the run decides when they come.", colours(ui).text_weak);
        }
    });
}

struct Drawing<'a> {
    outlook: &'a Outlook<'a>,
    /// Epochs and rates.
    points: Vec<(f64, f64)>,
    highest: f64,
    plot: Rect,
    knows_steps: bool,
}

impl<'a> Drawing<'a> {
    fn new(outlook: &'a Outlook, rect: Rect, knows_steps: bool) -> Self {
        let mut epochs: Vec<f64> = (0..=POINTS).map(|point| outlook.epochs * point as f64 / POINTS as f64).collect();
        epochs.push(outlook.warmup_epochs().min(outlook.epochs));
        epochs.sort_by(f64::total_cmp);
        let points: Vec<_> = epochs.into_iter().map(|epochs| (epochs, outlook.rate(epochs))).collect();
        let highest = points.iter().map(|&(_, rate)| rate).fold(0.0, f64::max);
        Self { outlook, points, highest, plot: rect.shrink2(vec2(space::NORMAL, size::CODE_LINE + 2.0)), knows_steps }
    }

    fn description(&self) -> String {
        let [first, last] = [0.0, self.outlook.epochs].map(|epochs| rate_text(self.outlook.rate(epochs)));
        format!("Planned rate: {first} at first, {} at most, {last} at the end", rate_text(self.highest))
    }

    fn place(&self, (epochs, rate): (f64, f64)) -> Pos2 {
        let share = if self.highest > 0.0 { rate / self.highest } else { 0.0 };
        self.plot.lerp_inside(vec2((epochs / self.outlook.epochs) as f32, 1.0 - share as f32))
    }

    fn steps(&self, epochs: f64) -> String {
        let steps = format::exact(self.outlook.steps(epochs).round() as u64);
        if self.knows_steps { format!(" · {steps} steps") } else { String::new() }
    }

    fn paint(&self, ui: &Ui, pointer: Option<Pos2>) {
        let (colours, painter, plot) = (colours(ui), ui.painter(), self.plot);
        let line: Vec<Pos2> = self.points.iter().map(|&point| self.place(point)).collect();
        let below = line.iter().map(|&point| [point, pos2(point.x, plot.bottom())]);
        painter.add(strip(below, colours.accent.gamma_multiply(0.12)));
        painter.hline(plot.x_range(), plot.bottom(), Stroke::new(1.0, colours.border));
        painter.line(line, Stroke::new(1.5, colours.accent));
        let label = |at: Pos2, anchor, text: String, colour| painter.text(at, anchor, text, font::SMALL, colour);
        let (above, below, end) = (vec2(0.0, -space::TIGHT), vec2(0.0, space::TIGHT), self.outlook.epochs);
        label(plot.left_bottom() + below, Align2::LEFT_TOP, "0".into(), colours.text_weak);
        let length =
            format!("{} {}{}", format::exact(end as u64), if end == 1.0 { "epoch" } else { "epochs" }, self.steps(end));
        label(plot.right_bottom() + below, Align2::RIGHT_TOP, length, colours.text_weak);
        let Some(pointer) = pointer else {
            label(
                plot.left_top() + above,
                Align2::LEFT_BOTTOM,
                format!("peak {}", rate_text(self.highest)),
                colours.text_weak,
            );
            return;
        };
        let epochs = end * f64::from(remap_clamp(pointer.x, plot.x_range(), 0.0..=1.0));
        let rate = self.outlook.rate(epochs);
        painter.vline(self.place((epochs, rate)).x, plot.y_range(), Stroke::new(1.0, colours.text_faint));
        painter.circle(self.place((epochs, rate)), 3.5, colours.accent, Stroke::new(1.5, colours.canvas));
        let readout = format!("{} after {epochs:.1} epochs{}", rate_text(rate), self.steps(epochs));
        label(plot.left_top() + above, Align2::LEFT_BOTTOM, readout, colours.text_strong);
    }
}
