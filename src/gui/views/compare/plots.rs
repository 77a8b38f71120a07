//! How a sweep's settings bear on its result: parallel coordinates, and a scatter plot for each setting.

use eframe::egui::{Align2, Color32, Pos2, Rect, Role, Sense, Shape, Stroke, Ui, WidgetInfo, lerp, pos2, vec2};
use egui_material_icons::icons;

use crate::compare::table::{Cell, Kind, Table};
use crate::compare::ticks;
use crate::gui::look::tokens::{colours, font, space};
use crate::gui::look::widgets;
use crate::train::Number;

/// Values that span more than this factor get a logarithmic axis.
const LOG_SPAN: f64 = 20.0;
/// A setting with at most so many values has just those marked.
const FEW_VALUES: usize = 5;
const LEAST_SCATTER_WIDTH: f32 = 150.0;
const LABEL_WIDTH: f32 = 46.0;
const LABEL_HEIGHT: f32 = 18.0;
const AIM_RADIUS: f32 = 8.0;

/// A column as an axis, from 0 to 1.
struct Dimension<'a> {
    name: &'a str,
    /// For each row of the table.
    places: Vec<Option<f32>>,
    marks: Vec<(f32, String)>,
}

impl<'a> Dimension<'a> {
    fn of(table: &'a Table, place: usize) -> Self {
        let (cells, name) = (table.rows.iter().map(|row| &row.cells[place]), table.heading(place));
        let texts = Vec::from_iter(cells.clone().map(|cell| table.columns[place].text(cell)));
        let numbers = Vec::from_iter(
            cells
                .zip(&texts)
                .map(|(cell, text)| cell.mean().or(text.parse().ok()).filter(|number: &f64| number.is_finite())),
        );
        let mut values = Vec::from_iter(numbers.iter().copied().zip(&texts).filter(|(_, text)| !text.is_empty()));
        values.sort_by(|one, other| one.0.unwrap_or(0.0).total_cmp(&other.0.unwrap_or(0.0)).then(one.1.cmp(other.1)));
        values.dedup_by_key(|value| value.1);
        let is_listed = values.len() <= FEW_VALUES && table.columns[place].kind == Kind::Setting;
        let range = values.first().and_then(|first| first.0).zip(values.last().and_then(|last| last.0));
        let Some((low, high)) =
            range.filter(|(low, high)| low < high && !is_listed && values.iter().all(|value| value.0.is_some()))
        else {
            let at = |index: usize| (index as f32 + 0.5) / values.len() as f32;
            let places = texts.iter().map(|text| values.iter().position(|value| value.1 == text).map(at)).collect();
            return Self {
                name,
                places,
                marks: values.iter().enumerate().map(|(index, value)| (at(index), value.1.clone())).collect(),
            };
        };
        let is_log = low > 0.0 && high / low > LOG_SPAN;
        let scale = ticks::Scale::of(is_log);
        let height = |value: f64| scale.height(value);
        let (bounds, span) = ((height(low), height(high)), height(high) - height(low));
        let at = |height: f64| (0.03 + 0.94 * (height - bounds.0) / span) as f32;
        let marks = scale.round_heights(bounds, span / if is_log { 4.0 } else { 5.0 });
        let marks = marks.into_iter().map(|mark| (at(mark), scale.label(mark)));
        Self {
            name,
            places: numbers.iter().map(|number| number.map(|number| at(height(number)))).collect(),
            marks: marks.collect(),
        }
    }
}

/// A trial's line or dot.
struct Mark {
    row: usize,
    points: Vec<Pos2>,
}

/// Returns the row that was clicked.
pub fn show(ui: &mut Ui, table: &Table, pointed_at: Option<usize>, picked: Option<usize>) -> Option<usize> {
    let score = table.columns.iter().position(|column| matches!(column.kind, Kind::Score { .. }));
    let settings = (0..table.columns.len()).filter(|&place| table.columns[place].kind == Kind::Setting);
    let mut dimensions = Vec::from_iter(settings.map(|place| Dimension::of(table, place)));
    let Some(score) =
        score.filter(|&score| !dimensions.is_empty() && table.rows.iter().any(|row| row.cells[score] != Cell::Blank))
    else {
        let advice = "Once trials have validation values, plots show here how each setting bears on them.";
        widgets::empty_view(ui, icons::ICON_SCATTER_PLOT, "Nothing to plot yet", advice, |_| {});
        return None;
    };
    dimensions.push(Dimension::of(table, score));
    let (room, response) = ui.allocate_exact_size(ui.available_size(), Sense::click());
    let names = Vec::from_iter(dimensions.iter().map(|dimension| dimension.name)).join(", ");
    response.widget_info(|| {
        WidgetInfo::labeled(Role::Image, true, format!("Parallel coordinates and scatter plots of {names}"))
    });
    let (upper, lower) = room.split_top_bottom_at_fraction(0.52);
    // The lines go below the labels.
    let below = ui.painter().add(Shape::Noop);
    let mut marks = parallel(ui, upper, &dimensions);
    marks.extend(scatters(ui, lower.with_min_y(lower.top() + space::SECTION), &dimensions));

    let near = response.hover_pos().and_then(|pointer| {
        let distances = marks.iter().map(|mark| (distance(&mark.points, pointer), mark.row));
        distances
            .filter(|(distance, _)| *distance < AIM_RADIUS)
            .min_by(|one, other| one.0.total_cmp(&other.0))
            .map(|(_, row)| row)
    });
    let maximizes = table.columns[score].kind == Kind::Score { maximizes: true };
    let merit = |row: usize| {
        dimensions[dimensions.len() - 1].places[row].map_or(0.0, |place| if maximizes { place } else { 1.0 - place })
    };
    let (lit, colours) = (near.or(pointed_at).or(picked), colours(ui));
    let best = (0..table.rows.len()).map(merit).fold(0.0, f32::max);
    marks.sort_by(|one, other| {
        (Some(one.row) == lit).cmp(&(Some(other.row) == lit)).then(merit(one.row).total_cmp(&merit(other.row)))
    });
    let shapes = marks.into_iter().map(|Mark { row, points }| {
        let (colour, width) = match merit(row) {
            _ if Some(row) == lit => (colours.text_strong, 2.0),
            merit if merit == best => (colours.accent, 2.0),
            merit => (colours.runs[0].gamma_multiply(lerp(0.35..=0.95, merit * merit)), 1.2),
        };
        match points[..] {
            [dot] => Shape::circle_filled(dot, 2.0 + width, colour),
            _ => Shape::line(points, Stroke::new(width, colour)),
        }
    });
    ui.painter().set(below, Shape::Vec(shapes.collect()));
    let clicked = near.filter(|_| response.clicked());
    if let Some(row) = near.map(|row| &table.rows[row]) {
        let value = row.cells[score].mean().map(|value| format!(": {}", Number(value))).unwrap_or_default();
        response.on_hover_text_at_pointer(format!("{}{value}", row.label));
    }
    clicked
}

fn distance(points: &[Pos2], to: Pos2) -> f32 {
    let lines = points.windows(2).map(|ends| {
        let along = ends[1] - ends[0];
        to.distance(ends[0] + along * ((to - ends[0]).dot(along) / along.length_sq()).clamp(0.0, 1.0))
    });
    lines.fold(to.distance(points[0]), f32::min)
}

fn label(ui: &Ui, at: Pos2, anchor: Align2, text: &str, colour: Color32) {
    let galley = ui.painter().layout_no_wrap(text.chars().take(28).collect(), font::SMALL, colour);
    let rect = anchor.anchor_size(at, galley.size());
    ui.painter().rect_filled(rect.expand2(vec2(2.0, 0.0)), 2, colours(ui).canvas.gamma_multiply(0.8));
    ui.painter().galley(rect.min, galley, colour);
}

/// Draws the axes, and returns the lines.
fn parallel(ui: &Ui, room: Rect, dimensions: &[Dimension]) -> Vec<Mark> {
    let (colours, frame) = (colours(ui), room.shrink2(vec2(LABEL_WIDTH, 0.0)).with_min_y(room.top() + LABEL_HEIGHT));
    let last = dimensions.len() - 1;
    let point = |axis: usize, place: f32| frame.lerp_inside(vec2(axis as f32 / last as f32, 1.0 - place));
    for (axis, Dimension { name, marks, .. }) in dimensions.iter().enumerate() {
        let x = point(axis, 0.0).x;
        ui.painter().vline(x, frame.y_range(), Stroke::new(1.0, colours.text_faint));
        let (side, anchor) = if axis == last { (1.0, Align2::LEFT_CENTER) } else { (-1.0, Align2::RIGHT_CENTER) };
        let (at, title) = if axis == last { (room.right(), Align2::RIGHT_TOP) } else { (x, Align2::CENTER_TOP) };
        label(ui, pos2(at, room.top()), title, name, colours.text);
        marks.iter().for_each(|(place, text)| {
            label(ui, point(axis, *place) + vec2(side * 6.0, 0.0), anchor, text, colours.text_weak)
        });
    }
    let line = |row: usize| {
        dimensions
            .iter()
            .enumerate()
            .map(|(axis, dimension)| Some(point(axis, dimension.places[row]?)))
            .collect::<Option<_>>()
    };
    (0..dimensions[0].places.len()).filter_map(|row| Some(Mark { row, points: line(row)? })).collect()
}

/// Draws the axes of as many plots as fit, and returns the dots.
fn scatters(ui: &Ui, room: Rect, dimensions: &[Dimension]) -> Vec<Mark> {
    let Some((score, settings)) = dimensions.split_last() else { return Vec::new() };
    let (colours, room) =
        (colours(ui), room.with_min_x(room.left() + LABEL_WIDTH).with_max_y(room.bottom() - 2.0 * LABEL_HEIGHT));
    let count = settings.len().min((room.width() / LEAST_SCATTER_WIDTH) as usize).max(1);
    let (pitch, mut dots) = ((room.width() + space::SECTION) / count as f32, Vec::new());
    for (index, setting) in settings.iter().take(count).enumerate() {
        let frame = Rect::from_min_size(
            room.min + vec2(index as f32 * pitch, 0.0),
            vec2(pitch - space::SECTION, room.height()),
        );
        let point = |x: f32, y: f32| frame.lerp_inside(vec2(x, 1.0 - y));
        for (place, text) in &score.marks {
            ui.painter().hline(frame.x_range(), point(0.0, *place).y, Stroke::new(1.0, colours.grid));
            (index == 0).then(|| {
                label(ui, point(0.0, *place) - vec2(space::WIDE, 0.0), Align2::RIGHT_CENTER, text, colours.text_weak)
            });
        }
        ui.painter().hline(frame.x_range(), frame.bottom() + space::TIGHT, Stroke::new(1.0, colours.border));
        ui.painter().vline(frame.left() - space::TIGHT, frame.y_range(), Stroke::new(1.0, colours.border));
        for (place, text) in &setting.marks {
            label(ui, point(*place, 0.0) + vec2(0.0, space::NORMAL), Align2::CENTER_TOP, text, colours.text_weak);
        }
        label(
            ui,
            frame.center_bottom() + vec2(0.0, LABEL_HEIGHT + space::TIGHT),
            Align2::CENTER_TOP,
            setting.name,
            colours.text,
        );
        let places = setting.places.iter().zip(&score.places).enumerate();
        dots.extend(places.filter_map(|(row, (x, y))| Some(Mark { row, points: vec![point((*x)?, (*y)?)] })));
    }
    dots
}
