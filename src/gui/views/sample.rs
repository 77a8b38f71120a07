//! Samples, wherever they are shown: as cards, or as a table if they are nothing but rows.

use std::collections::HashMap;

use eframe::egui::cache::CacheTrait;
use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Align, Color32, ColorImage, FontId, Layout, Pos2, Rect, Response, RichText, Role, ScrollArea, Sense, Stroke,
    StrokeKind, TextureFilter, TextureHandle, TextureId, TextureOptions, Ui, Vec2, WidgetInfo, pos2, remap, vec2,
};
use egui_extras::{Column, TableBuilder};

use crate::data::explore::{Cell, Content, Picture, Sample};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::train::Number;

const PICTURE_SIDE: f32 = 88.0;
const CURVES_SIZE: Vec2 = vec2(196.0, 64.0);
const TEXT_WIDTH: f32 = 300.0;
const TEXT_LINES: usize = 3;
const LINE_HEIGHT: f32 = 16.0;
const PADDING: f32 = 6.0;
/// More lines would be a blur.
const MOST_CURVES: usize = 16;
/// How much larger a tooltip shows a picture or curves.
const ENLARGEMENT: f32 = 2.2;
const MOST_TOOLTIP_CELLS: usize = 24;
/// The rows of a table that decide how wide its columns are.
const MEASURED_ROWS: usize = 16;

/// Fills the room with `samples`, and returns the one that was clicked. A `caption` may be empty.
pub fn gallery(ui: &mut Ui, samples: &[Sample], caption: impl Fn(usize) -> String) -> Option<usize> {
    let first = samples.first()?;
    if first.parts.iter().all(|part| matches!(part.content, Content::Row(_) | Content::Label(_))) {
        return table(ui, samples, caption);
    }
    let has_captions = !caption(0).is_empty();
    let least = samples.iter().fold(Vec2::ZERO, |least, sample| least.max(card_size(sample, has_captions)));
    ui.spacing_mut().item_spacing = Vec2::splat(space::NORMAL);
    let room = ui.available_width() - space::NORMAL;
    let across = (((room + space::NORMAL) / (least.x + space::NORMAL)) as usize).max(1);
    let size = vec2(((room + space::NORMAL) / across as f32 - space::NORMAL).floor(), least.y);
    let mut clicked = None;
    let scroll = ScrollArea::vertical().id_salt("samples").auto_shrink(false);
    scroll.show_rows(ui, size.y, samples.len().div_ceil(across), |ui, rows| {
        for row in rows {
            ui.horizontal(|ui| {
                for (index, sample) in samples.iter().enumerate().skip(row * across).take(across) {
                    if sized_card(ui, sample, &caption(index), size).clicked() {
                        clicked = Some(index);
                    }
                }
            });
        }
    });
    clicked
}

/// One sample, with its file and line. The `caption` may be empty.
pub fn card(ui: &mut Ui, sample: &Sample, caption: &str) -> Response {
    sized_card(ui, sample, caption, card_size(sample, !caption.is_empty()))
}

/// One value, at this size.
pub fn content(ui: &mut Ui, content: &Content, size: Vec2) -> Response {
    let (rect, response) = ui.allocate_exact_size(size, Sense::hover());
    paint(ui, content, rect);
    response
}

fn is_picture(content: &Content) -> bool {
    matches!(content, Content::Picture(_))
}

/// The least room for a value.
fn content_size(content: &Content) -> Vec2 {
    match content {
        Content::Picture(_) => Vec2::splat(PICTURE_SIDE),
        Content::Curves { .. } => CURVES_SIZE,
        Content::Text(text) => {
            let lines = text.chars().count().div_ceil(40).clamp(1, TEXT_LINES);
            vec2(if lines > 1 { TEXT_WIDTH } else { CURVES_SIZE.x }, lines as f32 * LINE_HEIGHT)
        }
        Content::Label(_) | Content::Row(_) => vec2(PICTURE_SIDE, LINE_HEIGHT),
    }
}

/// Pictures stand side by side at the top, and the rest below them.
fn card_size(sample: &Sample, has_caption: bool) -> Vec2 {
    let pictures = sample.parts.iter().filter(|part| is_picture(&part.content)).count() as f32;
    let top = vec2(pictures, pictures.min(1.0)) * (PICTURE_SIDE + space::TIGHT) - vec2(space::TIGHT, 0.0);
    let others = sample.parts.iter().filter(|part| !is_picture(&part.content)).map(|part| content_size(&part.content));
    let inner = others.fold(top, |sum, own| vec2(sum.x.max(own.x), sum.y + own.y + 2.0));
    inner + vec2(0.0, LINE_HEIGHT * if has_caption { 2.0 } else { 1.0 }) + Vec2::splat(2.0 * PADDING)
}

fn sized_card(ui: &mut Ui, sample: &Sample, caption: &str, size: Vec2) -> Response {
    let (rect, response) = ui.allocate_exact_size(size, Sense::click());
    response.widget_info(|| WidgetInfo::labeled(Role::Button, true, description(sample, caption)));
    if !ui.is_rect_visible(rect) {
        return response;
    }
    let colours = colours(ui);
    let edge = if response.hovered() || response.has_focus() { colours.text_faint } else { colours.border };
    ui.painter().rect(rect, size::CORNER, colours.chrome, Stroke::new(1.0, edge), StrokeKind::Inside);
    let mut rest = rect.shrink(PADDING);
    let footer = rest.with_min_y(rest.bottom() - LINE_HEIGHT);
    let mut take = |height: f32, gap: f32| {
        let taken = rest.with_max_y(rest.top() + height);
        rest.min.y += height + gap;
        taken
    };
    let (pictures, others): (Vec<_>, Vec<_>) = sample.parts.iter().partition(|part| is_picture(&part.content));
    if !pictures.is_empty() {
        let strip = take(PICTURE_SIDE, space::TIGHT);
        let pitch = (strip.width() + space::TIGHT) / pictures.len() as f32;
        for (index, part) in pictures.iter().enumerate() {
            let corner = strip.min + vec2(index as f32 * pitch, 0.0);
            paint(ui, &part.content, Rect::from_min_size(corner, vec2(pitch - space::TIGHT, PICTURE_SIDE)));
        }
    }
    for part in &others {
        let room = take(content_size(&part.content).y, 2.0);
        match &part.content {
            Content::Label(label) => paint_named(ui, room, &part.name, label),
            Content::Row(cells) if cells.len() == 1 => paint_named(ui, room, &part.name, &cell_text(&cells[0].1)),
            content => paint(ui, content, room),
        }
    }
    if !caption.is_empty() {
        paint_text(ui, footer.translate(vec2(0.0, -LINE_HEIGHT)), caption, font::FIGURES, colours.accent_text);
    }
    paint_text(ui, footer, &short_origin(ui, sample, footer.width()), font::SMALL, colours.text_weak);
    response.on_hover_ui(|ui| details(ui, sample, caption))
}

/// The end of the origin says the most, so it is the file's name that gives way.
fn short_origin(ui: &Ui, sample: &Sample, width: f32) -> String {
    let origin = sample.origin();
    let fits = ui.painter().layout_no_wrap(origin.clone(), font::SMALL, Color32::PLACEHOLDER).size().x <= width;
    match sample.place.as_ref().and_then(|place| place.line()) {
        _ if fits => origin,
        Some(line) => format!("line {line}"),
        None => origin.rfind(" #").map_or(origin.as_str(), |at| &origin[at + 1..]).into(),
    }
}

fn description(sample: &Sample, caption: &str) -> String {
    let words = sample.parts.iter().filter_map(|part| match &part.content {
        Content::Label(text) | Content::Text(text) => Some(format!("{} {text}", part.name)),
        _ => None,
    });
    let parts = [format!("Sample {}", sample.origin())].into_iter().chain(words);
    parts.chain((!caption.is_empty()).then(|| caption.into())).collect::<Vec<_>>().join(", ")
}

fn details(ui: &mut Ui, sample: &Sample, caption: &str) {
    let colours = colours(ui);
    ui.label(widgets::strong(ui, sample.origin()));
    sample.place.iter().for_each(|place| drop(ui.label(widgets::weak(ui, format::path(place.path())))));
    if !caption.is_empty() {
        ui.label(widgets::figures(caption, colours.accent_text));
    }
    for part in &sample.parts {
        ui.add_space(space::TIGHT);
        let extent = match &part.content {
            Content::Picture(picture) => format!(" · {} × {}", picture.height, picture.width),
            Content::Curves { width, values, .. } => {
                let [low, high] = range(values.iter().copied()).map(|end| Number(end.into()));
                format!(" · {} steps of {width}, from {low} to {high}", values.len() / width)
            }
            _ => String::new(),
        };
        ui.label(widgets::weak(ui, format!("{}{extent}", part.name)));
        match &part.content {
            Content::Label(text) | Content::Text(text) => drop(ui.label(widgets::figures(text, colours.text_strong))),
            Content::Row(cells) => cells.iter().take(MOST_TOOLTIP_CELLS).for_each(|(name, cell)| {
                ui.label(widgets::figures(format!("{name} = {}", cell_text(cell)), colours.text_strong));
            }),
            other => drop(content(ui, other, ENLARGEMENT * content_size(other))),
        }
        if let Content::Curves { names, .. } = &part.content {
            ui.horizontal_wrapped(|ui| {
                for (name, colour) in names.iter().zip(colours.runs.iter().cycle()).take(MOST_CURVES) {
                    ui.label(RichText::new(name).color(*colour));
                }
            });
        }
    }
}

fn paint(ui: &Ui, content: &Content, rect: Rect) {
    let colour = colours(ui).text_strong;
    match content {
        Content::Picture(picture) => {
            let natural = vec2(picture.width as f32, picture.height as f32);
            let fitted = Rect::from_center_size(rect.center(), natural * (rect.size() / natural).min_elem());
            let whole = Rect::from_min_max(Pos2::ZERO, pos2(1.0, 1.0));
            ui.painter().image(texture(ui, picture), fitted, whole, Color32::WHITE);
        }
        Content::Curves { width, values, .. } => paint_curves(ui, rect, *width, values),
        Content::Label(text) | Content::Text(text) => {
            paint_text(ui, rect, &text.replace('\n', "¶"), font::FIGURES, colour)
        }
        Content::Row(cells) => {
            let texts: Vec<String> = cells.iter().map(|(_, cell)| cell_text(cell)).collect();
            paint_text(ui, rect, &texts.join("  "), font::FIGURES, colour);
        }
    }
}

/// As many lines as fit.
fn paint_text(ui: &Ui, rect: Rect, text: &str, font: FontId, colour: Color32) {
    let mut job = LayoutJob::simple(text.into(), font, colour, rect.width());
    let max_rows = (rect.height() / LINE_HEIGHT).round().max(1.0) as usize;
    job.wrap = TextWrapping { max_rows, break_anywhere: max_rows == 1, ..job.wrap };
    ui.painter().galley(rect.min + vec2(0.0, 1.0), ui.painter().layout_job(job), colour);
}

/// The name gives way if both do not fit.
fn paint_named(ui: &Ui, rect: Rect, name: &str, value: &str) {
    let colours = colours(ui);
    let width = |text: &str, font| ui.painter().layout_no_wrap(text.into(), font, Color32::PLACEHOLDER).size().x;
    let indent = width(name, font::SMALL) + space::TIGHT;
    let indent = if indent + width(value, font::FIGURES) <= rect.width() { indent } else { 0.0 };
    if indent > 0.0 {
        paint_text(ui, rect, name, font::SMALL, colours.text_weak);
    }
    paint_text(ui, rect.with_min_x(rect.left() + indent), value, font::FIGURES, colours.text_strong);
}

fn range(values: impl Iterator<Item = f32>) -> [f32; 2] {
    let finite = values.filter(|value| value.is_finite());
    finite.fold([f32::INFINITY, f32::NEG_INFINITY], |[low, high], value| [low.min(value), high.max(value)])
}

fn paint_curves(ui: &Ui, rect: Rect, width: usize, values: &[f32]) {
    let (colours, steps) = (colours(ui), values.len() / width.max(1));
    ui.painter().rect_filled(rect, 3, colours.canvas);
    let (rect, [low, high]) = (rect.shrink(3.0), range(values.iter().copied()));
    let height =
        |value: f32| if low < high { remap(value, low..=high, rect.bottom()..=rect.top()) } else { rect.center().y };
    // Where steps share a column of pixels, the least and the greatest stand for them.
    let stride = steps.div_ceil(rect.width().max(1.0) as usize).max(1);
    for (line, colour) in (0..width.min(MOST_CURVES)).zip(colours.runs.iter().cycle()) {
        let points = (0..steps).step_by(stride).flat_map(|first| {
            let x = rect.left() + rect.width() * first as f32 / (steps - 1).max(1) as f32;
            let ends = range((first..steps.min(first + stride)).map(|step| values[step * width + line]));
            ends.into_iter().take(stride).filter(|end| end.is_finite()).map(move |end| pos2(x, height(end)))
        });
        match points.collect::<Vec<_>>() {
            only if only.len() == 1 => drop(ui.painter().circle_filled(only[0], 2.0, *colour)),
            points => drop(ui.painter().line(points, Stroke::new(1.0, *colour))),
        }
    }
}

/// The textures of the pictures that the last frame drew.
#[derive(Default)]
struct Textures(HashMap<u64, (TextureHandle, bool)>);

impl CacheTrait for Textures {
    fn update(&mut self) {
        self.0.retain(|_, (_, is_used)| std::mem::take(is_used));
    }

    fn len(&self) -> usize {
        self.0.len()
    }
}

fn texture(ui: &Ui, picture: &Picture) -> TextureId {
    let known = ui.memory_mut(|memory| memory.caches.cache::<Textures>().0.remove(&picture.hash));
    let handle = known.map(|(handle, _)| handle).unwrap_or_else(|| {
        let image = ColorImage::from_rgb([picture.width, picture.height], &picture.rgb);
        let options = TextureOptions { magnification: TextureFilter::Nearest, ..TextureOptions::LINEAR };
        ui.load_texture("sample", image, options)
    });
    let id = handle.id();
    ui.memory_mut(|memory| memory.caches.cache::<Textures>().0.insert(picture.hash, (handle, true)));
    id
}

fn cell_text(cell: &Cell) -> String {
    match cell {
        Cell::Word(word) if word.is_empty() => "–".into(),
        Cell::Word(word) => word.clone(),
        // What a file says in few digits is shown as it says it.
        Cell::Number(number) => {
            Some((*number as f32).to_string()).filter(|text| text.len() <= 7).unwrap_or(Number(*number).to_string())
        }
    }
}

/// The heading and the value of each column.
fn cells(sample: &Sample) -> Vec<(&str, Cell)> {
    let own = sample.parts.iter().flat_map(|part| match &part.content {
        Content::Row(cells) if cells.len() == 1 => vec![(part.name.as_str(), cells[0].1.clone())],
        Content::Row(cells) => cells.iter().map(|(name, cell)| (name.as_str(), cell.clone())).collect(),
        Content::Label(label) => vec![(part.name.as_str(), Cell::Word(label.clone()))],
        _ => Vec::new(),
    });
    own.collect()
}

fn table(ui: &mut Ui, samples: &[Sample], caption: impl Fn(usize) -> String) -> Option<usize> {
    let (colours, headings, has_captions) = (colours(ui), cells(&samples[0]), !caption(0).is_empty());
    let text_width = |text: &str| ui.painter().layout_no_wrap(text.into(), font::CODE, Color32::PLACEHOLDER).size().x;
    let column = |widest: &str| Column::exact(text_width(widest).clamp(56.0, 200.0) + space::NORMAL).clip(true);
    let mut columns = vec![column(&format!("{}00", samples[0].origin()))];
    columns.extend(has_captions.then(|| column(&format!("{}00", caption(0)))));
    let mut widest: Vec<String> = headings.iter().map(|(name, _)| name.to_string()).collect();
    for sample in samples.iter().take(MEASURED_ROWS) {
        for (widest, (_, cell)) in widest.iter_mut().zip(cells(sample)) {
            *widest = std::cmp::max_by_key(std::mem::take(widest), cell_text(&cell), String::len);
        }
    }
    columns.extend(widest.iter().map(|text| column(text)));
    let aligned = |ui: &mut Ui, cell: &Cell, text: RichText| {
        let layout = if matches!(cell, Cell::Number(_)) { Layout::right_to_left } else { Layout::left_to_right };
        ui.with_layout(layout(Align::Center), |ui| {
            ui.add_space(space::TIGHT);
            widgets::line(ui, text);
        });
    };
    let mut clicked = None;
    ScrollArea::horizontal().id_salt("sample table").auto_shrink(false).show(ui, |ui| {
        ui.visuals_mut().faint_bg_color = colours.current_line;
        let table = TableBuilder::new(ui).striped(true).sense(Sense::click()).auto_shrink(false);
        let table =
            columns.into_iter().fold(table.cell_layout(Layout::left_to_right(Align::Center)), TableBuilder::column);
        let table = table.header(size::CONTROL, |mut row| {
            row.col(|ui| drop(ui.label(widgets::weak(ui, "from"))));
            has_captions.then(|| row.col(|_| {}));
            headings.iter().for_each(|(name, cell)| drop(row.col(|ui| aligned(ui, cell, widgets::weak(ui, *name)))));
        });
        table.body(|body| {
            body.rows(size::CODE_LINE, samples.len(), |mut row| {
                let (index, sample) = (row.index(), &samples[row.index()]);
                let (_, origin) =
                    row.col(|ui| drop(widgets::line(ui, widgets::figures(sample.origin(), colours.text_weak))));
                origin.widget_info(|| WidgetInfo::labeled(Role::Button, true, description(sample, &caption(index))));
                if has_captions {
                    row.col(|ui| drop(widgets::line(ui, widgets::figures(caption(index), colours.accent_text))));
                }
                for (_, cell) in cells(sample).iter().take(headings.len()) {
                    row.col(|ui| aligned(ui, cell, widgets::figures(cell_text(cell), colours.text_strong)));
                }
                clicked = clicked.or(row.response().clicked().then_some(index));
            });
        });
    });
    clicked
}
