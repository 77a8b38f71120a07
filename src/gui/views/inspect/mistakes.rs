//! Where a model goes wrong: a confusion matrix or the residuals, and beside that the samples, worst first.

use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Align2, Color32, Frame, Id, Panel, PopupAnchor, Pos2, Rect, Role, Sense, Shape, Stroke, StrokeKind, Tooltip, Ui,
    Vec2, WidgetInfo, epaint::TextShape, pos2, vec2,
};
use egui_material_icons::icons;
use egui_plot::{AxisHints, GridInput, HLine, PlotPoint};

use super::parts::{self, heading};
use crate::gui::action::InspectAction;
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::gui::model::Run;
use crate::gui::model::curves::Axis;
use crate::gui::model::inspection::{Judged, Residual};
use crate::gui::views::Scene;
use crate::gui::views::curves::chart::{framed, ticks};
use crate::gui::views::curves::scale::Scale;
use crate::gui::views::scene::run_colour;
use crate::train::Number;

const LARGEST_CELL: f32 = 64.0;
/// Smaller cells show no count.
const LEAST_COUNTED_CELL: f32 = 22.0;
const LONGEST_NAME: f32 = 96.0;
/// How far beside a point a click may land.
const AIM_RADIUS: f32 = 12.0;

pub fn show(ui: &mut Ui, scene: &mut Scene, run: &Run, judged: &Judged) {
    let (inspection, colour, room) = (&scene.state.inspection, run_colour(ui, run), ui.available_size());
    if judged.verdicts.task.is_some() {
        let panel = Panel::left("overview")
            .default_size((0.5 * room.x).min(room.y))
            .size_range(200.0..=(0.75 * room.x).max(200.0));
        panel.frame(Frame::new().inner_margin(space::WIDE)).show(ui, |ui| {
            ui.take_available_space();
            if judged.verdicts.classes > 0 {
                matrix(ui, scene, judged, colour)
            } else {
                residuals(ui, scene, judged, colour)
            }
        });
    }
    Frame::new().inner_margin(space::WIDE).show(ui, |ui| {
        let title = inspection.cell.map_or("All samples".into(), |cell| cell_name(judged, cell));
        let extent = inspection.listed.given().map(parts::extent).unwrap_or_default();
        heading(ui, &title, &extent, |ui| {
            let mut button =
                || widgets::icon_button(ui, icons::ICON_CLOSE, "List all samples").on_hover_text("List all samples");
            if inspection.cell.is_some() && button().clicked() {
                scene.queue(InspectAction::ListCell(None));
            }
        });
        if let Some(id) = parts::awaited(ui, &inspection.listed, "", run).and_then(|listed| parts::samples(ui, listed))
        {
            scene.queue(InspectAction::ShowSample { reader: None, id });
        }
    });
}

fn cell_name(Judged { verdicts, .. }: &Judged, (target, output): (usize, usize)) -> String {
    let [own, other] = [target, output].map(|class| verdicts.class_name(class));
    if target == output { format!("{own} taken rightly") } else { format!("{own} taken for {other}") }
}

fn matrix(ui: &mut Ui, scene: &mut Scene, judged: &Judged, colour: Color32) {
    let (Judged { confusion, classes, verdicts, .. }, colours) = (judged, colours(ui));
    let wrong = || confusion.iter().filter(|((target, output), _)| target != output).map(|(_, &count)| count);
    let (all, mistakes) = (confusion.values().sum::<usize>(), wrong().sum::<usize>());
    let rate = 100.0 * mistakes as f64 / all.max(1) as f64;
    let unit = if verdicts.are_labels() { "" } else { " pixels" };
    let detail =
        format!("{} of {}{unit} wrong, {rate:.1} %", format::exact(mistakes as u64), format::exact(all as u64));
    heading(ui, "Confusion matrix", &detail, |_| {});
    if classes.len() < verdicts.classes {
        let note = format!(
            "The {} classes with the most mistakes, of {}",
            classes.len(),
            format::exact(verdicts.classes as u64)
        );
        ui.label(widgets::weak(ui, note).font(font::SMALL));
    }
    let (grid, side) = names(ui, judged);
    let most_wrong = wrong().max().unwrap_or(1);
    let of_class = |class: usize| confusion.range((class, 0)..(class + 1, 0)).map(|(_, count)| count).sum::<usize>();
    for (row, column) in (0..classes.len()).flat_map(|row| (0..classes.len()).map(move |column| (row, column))) {
        let rect = Rect::from_min_size(grid + side * vec2(column as f32, row as f32), Vec2::splat(side - 1.0));
        let cell = (classes[row], classes[column]);
        ui.painter().rect_filled(rect, 2, colours.chrome);
        let Some(&count) = confusion.get(&cell) else { continue };
        // Mistakes have a scale of their own, or the diagonal would outshine them.
        let (tint, most, depth) =
            if row == column { (colour, of_class(cell.0), 0.4) } else { (colours.error, most_wrong, 0.65) };
        ui.painter().rect_filled(rect, 2, tint.gamma_multiply(0.1 + depth * count as f32 / most as f32));
        if side >= LEAST_COUNTED_CELL {
            let text = format::count(count as f64).replace(' ', "");
            let galley = ui.painter().layout_no_wrap(text, font::SMALL, colours.text_strong);
            if galley.size().x <= side {
                ui.painter().galley(rect.center() - galley.size() / 2.0, galley, colours.text_strong);
            }
        }
        let response = ui.interact(rect, ui.scope_id().with(cell), Sense::click());
        let (is_listed, label) =
            (scene.state.inspection.cell == Some(cell), || format!("{}: {count}", cell_name(judged, cell)));
        response.widget_info(|| WidgetInfo::selected(Role::Button, true, is_listed, label()));
        if is_listed || response.hovered() || response.has_focus() {
            let edge = if is_listed { colours.text_strong } else { colours.text_weak };
            ui.painter().rect_stroke(rect, 2, Stroke::new(1.5, edge), StrokeKind::Inside);
        }
        let tooltip = |ui: &mut Ui| {
            let of_class = of_class(cell.0);
            ui.label(widgets::strong(ui, label()));
            ui.label(format!(
                "{:.1} % of the {of_class} of this class. Click to list them.",
                100.0 * count as f64 / of_class as f64
            ));
        };
        if response.on_hover_ui(tooltip).clicked() {
            scene.queue(InspectAction::ListCell((!is_listed).then_some(cell)));
        }
    }
}

/// Paints the names of the rows and the columns. Returns the corner of the cells, and the side of each.
fn names(ui: &Ui, Judged { classes, verdicts, .. }: &Judged) -> (Pos2, f32) {
    let (room, painter, colours) = (ui.available_rect_before_wrap(), ui.painter(), colours(ui));
    let lay_out = |class: &usize| {
        let mut job = LayoutJob::simple_singleline(verdicts.class_name(*class), font::SMALL, colours.text);
        job.wrap = TextWrapping::truncate_at_width(LONGEST_NAME);
        painter.layout_job(job)
    };
    let names: Vec<_> = classes.iter().map(lay_out).collect();
    let (widest, title) = (names.iter().map(|name| name.size().x).fold(0.0, f32::max), size::ICON + space::TIGHT);
    let side_under = |heading: f32| {
        let free = room.size() - vec2(widest, heading) - Vec2::splat(title + space::TIGHT);
        (free.min_elem() / classes.len() as f32).clamp(4.0, LARGEST_CELL).floor()
    };
    let is_upright = widest + 2.0 <= side_under(size::ICON);
    let heading = if is_upright { size::ICON } else { widest };
    let (grid, side) = (room.min + vec2(widest, heading) + Vec2::splat(title + space::TIGHT), side_under(heading));
    let turned = |at: Pos2, galley| TextShape::new(at, galley, colours.text).with_angle(-std::f32::consts::FRAC_PI_2);
    for (index, name) in names.into_iter().enumerate() {
        let (middle, size) = (side * (index as f32 + 0.5), name.size());
        painter.galley(grid + vec2(-size.x - space::TIGHT - 2.0, middle - size.y / 2.0), name.clone(), colours.text);
        painter.add(match is_upright {
            true => Shape::galley(grid + vec2(middle - size.x / 2.0, -size.y - space::TIGHT), name, colours.text),
            false => turned(grid + vec2(middle - size.y / 2.0, -space::TIGHT), name).into(),
        });
    }
    let middle = grid + Vec2::splat(side * classes.len() as f32 / 2.0);
    painter.text(pos2(middle.x, room.top()), Align2::CENTER_TOP, "Output", font::SMALL, colours.text_weak);
    let target = painter.layout_no_wrap("Target".into(), font::SMALL, colours.text_weak);
    painter.add(turned(pos2(room.left(), middle.y + target.size().x / 2.0), target));
    (grid, side)
}

fn residuals(ui: &mut Ui, scene: &mut Scene, Judged { residuals, .. }: &Judged, colour: Color32) {
    heading(ui, "Residuals", "output minus target, by output", |_| {});
    let point = |residual: &Residual| PlotPoint::new(residual.output, residual.output - residual.target);
    let x = ticks(ui, AxisHints::new_x().formatter(|mark, _| format::round(mark.value))).min_thickness(16.0);
    let plot = framed(ui, Id::unique("residuals"), (Axis::Step, Scale::Linear), Scale::Linear).custom_x_axes(vec![x]);
    let plot = plot
        .x_grid_spacer(|grid| Scale::Linear.marks(&GridInput { base_step_size: 2.0 * grid.base_step_size, ..grid }));
    let plot = residuals.iter().map(point).fold(plot, |plot, point| plot.include_x(point.x).include_y(point.y));
    let zero = HLine::new("", 0.0).color(colours(ui).text_faint).allow_hover(false);
    let plot =
        plot.set_margin_fraction(Vec2::splat(0.04)).allow_drag(true).allow_zoom(true).show(ui, |plot| plot.hline(zero));
    plot.response.clone().accessible_name(format!("Residual plot of {} values", residuals.len()));

    let (painter, place) = (ui.painter_at(*plot.transform.frame()), |residual: &Residual| {
        plot.transform.position_from_point(&point(residual))
    });
    let (radius, opacity) = if residuals.len() > 1000 { (1.6, 0.4) } else { (2.4, 0.65) };
    painter.extend(
        residuals.iter().map(|residual| Shape::circle_filled(place(residual), radius, colour.gamma_multiply(opacity))),
    );
    let Some(pointer) = plot.response.hover_pos().filter(|_| !plot.response.dragged()) else { return };
    let distance = |residual: &&Residual| place(residual).distance(pointer);
    let nearest = residuals.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
    let Some(nearest) = nearest.filter(|nearest| distance(nearest) <= AIM_RADIUS) else { return };
    painter.circle_stroke(place(nearest), 5.0, Stroke::new(1.5, colours(ui).text_strong));
    let tooltip =
        Tooltip::always_open(ui.ctx().clone(), plot.response.layer_id, plot.response.id, PopupAnchor::Pointer);
    tooltip.gap(space::WIDE).show(|ui| {
        let [target, output] = [nearest.target, nearest.output].map(|value| Number(value.into()));
        ui.label(widgets::figures(format!("target {target}, output {output}"), colours(ui).text_strong));
        ui.label(widgets::weak(ui, "Click to see the sample").font(font::SMALL));
    });
    if plot.response.clicked() {
        scene.queue(InspectAction::ShowSample { reader: None, id: nearest.id });
    }
}
