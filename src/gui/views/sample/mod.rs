//! Samples, wherever they are shown: as cards, or as a table if they are nothing but rows.

mod paint;
mod table;

use eframe::egui::{
    Align, Color32, Layout, Rect, Response, RichText, Role, ScrollArea, Sense, Stroke, StrokeKind, Ui, Vec2,
    WidgetInfo, vec2,
};

pub use self::paint::{cell_text, paint_picture};
use self::paint::{paint, paint_named, paint_text, range};
use crate::data::explore::{ClassShare, Content, Part, Sample};
use crate::gui::look::tokens::{colours, font, size, space};
use crate::gui::look::{format, widgets};
use crate::train::Number;

const PICTURE_SIDE: f32 = 88.0;
const CURVES_SIZE: Vec2 = vec2(196.0, 64.0);
const TEXT_WIDTH: f32 = 280.0;
/// Of that, for the name of the text.
const TEXT_INDENT: f32 = 56.0;
const TEXT_LINE_BYTES: usize = 32;
const TEXT_LINES: usize = 3;
const LINE_HEIGHT: f32 = 16.0;
const SWATCH_SIDE: f32 = 10.0;
const PADDING: f32 = 6.0;
/// More lines would be a blur.
const MOST_CURVES: usize = 16;
/// How much larger a tooltip shows a picture or curves.
const ENLARGEMENT: f32 = 2.2;
const MOST_TOOLTIP_CELLS: usize = 24;
/// Side by side.
const MOST_TOOLTIP_PICTURES: usize = 3;

/// Fills the room with `samples`, and returns the one that was clicked. A `caption` may be empty.
pub fn gallery(ui: &mut Ui, samples: &[Sample], caption: impl Fn(usize) -> String) -> Option<usize> {
    let first = samples.first()?;
    if first.parts.iter().all(|part| matches!(part.content, Content::Row(_) | Content::Label(_))) {
        return table::show(ui, samples, caption);
    }
    let has_captions = !caption(0).is_empty();
    let least = samples.iter().fold(Vec2::ZERO, |least, sample| least.max(card_size(sample, has_captions)));
    let caption_width = ui.painter().layout_no_wrap(caption(0), font::FIGURES, Color32::PLACEHOLDER).size().x;
    let least = least.max(vec2(caption_width.min(TEXT_WIDTH) + 2.0 * PADDING, 0.0));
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
                    if card(ui, sample, &caption(index), size).clicked() {
                        clicked = Some(index);
                    }
                }
            });
        }
    });
    clicked
}

/// One value, at this size.
pub fn content(ui: &mut Ui, content: &Content, size: Vec2) -> Response {
    let (rect, response) = ui.allocate_exact_size(size, Sense::hover());
    paint(ui, content, rect);
    response
}

/// The colour, name and share of each class, if `content` is a mask.
pub fn mask_key(ui: &mut Ui, content: &Content) {
    let Content::Picture(picture) = content else { return };
    for ClassShare { name, color: [red, green, blue], share } in picture.classes.iter().take(MOST_TOOLTIP_CELLS) {
        ui.allocate_ui_with_layout(
            vec2(ui.available_width(), LINE_HEIGHT),
            Layout::left_to_right(Align::Center),
            |ui| {
                ui.spacing_mut().item_spacing.x = space::TIGHT;
                let (_, swatch) = ui.allocate_space(Vec2::splat(SWATCH_SIDE));
                let edge = Stroke::new(1.0, colours(ui).text_faint);
                ui.painter().rect(swatch, 2, Color32::from_rgb(*red, *green, *blue), edge, StrokeKind::Inside);
                widgets::line(ui, widgets::weak(ui, format!("{name} {:.0} %", 100.0 * share)).font(font::SMALL));
            },
        );
    }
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
            let lines = text.len().div_ceil(TEXT_LINE_BYTES).clamp(1, TEXT_LINES);
            vec2(TEXT_WIDTH, lines as f32 * LINE_HEIGHT)
        }
        Content::Label(_) | Content::Row(_) => vec2(PICTURE_SIDE, LINE_HEIGHT),
    }
}

/// Pictures stand side by side at the top, with their names if there are several, and the rest below them.
fn card_size(sample: &Sample, has_caption: bool) -> Vec2 {
    let pictures = sample.parts.iter().filter(|part| is_picture(&part.content)).count() as f32;
    let top = vec2(pictures, pictures.min(1.0)) * (PICTURE_SIDE + space::TIGHT) - vec2(space::TIGHT, 0.0);
    let top = top + vec2(0.0, if pictures > 1.0 { LINE_HEIGHT } else { 0.0 });
    let others = sample.parts.iter().filter(|part| !is_picture(&part.content)).map(|part| content_size(&part.content));
    let inner = others.fold(top, |sum, own| vec2(sum.x.max(own.x), sum.y + own.y + 2.0));
    inner + vec2(0.0, LINE_HEIGHT * if has_caption { 2.0 } else { 1.0 }) + Vec2::splat(2.0 * PADDING)
}

fn card(ui: &mut Ui, sample: &Sample, caption: &str, size: Vec2) -> Response {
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
        let names = (pictures.len() > 1).then(|| take(LINE_HEIGHT, 0.0));
        let strip = take(PICTURE_SIDE, space::TIGHT);
        let pitch = (strip.width() + space::TIGHT) / pictures.len() as f32;
        for (index, part) in pictures.iter().enumerate() {
            let corner = strip.min + vec2(index as f32 * pitch, 0.0);
            paint(ui, &part.content, Rect::from_min_size(corner, vec2(pitch - space::TIGHT, PICTURE_SIDE)));
            if let Some(names) = names {
                let left = corner.x + (pitch - space::TIGHT - PICTURE_SIDE) / 2.0;
                let room = names.with_min_x(left).with_max_x(left + PICTURE_SIDE);
                paint_text(ui, room, &part.name, font::SMALL, colours.text_weak);
            }
        }
    }
    for part in &others {
        let room = take(content_size(&part.content).y, 2.0);
        match &part.content {
            Content::Label(label) => paint_named(ui, room, &part.name, label),
            Content::Row(cells) if cells.len() == 1 => paint_named(ui, room, &part.name, &cell_text(&cells[0].1)),
            Content::Text(_) => {
                let (name, text) = room.split_left_right_at_x(room.left() + TEXT_INDENT);
                paint_text(ui, name.with_max_y(name.top() + LINE_HEIGHT), &part.name, font::FIGURES, colours.text_weak);
                paint(ui, &part.content, text);
            }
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
    if fits { origin } else { sample.position() }
}

fn description(sample: &Sample, caption: &str) -> String {
    let words = sample.parts.iter().filter_map(|part| match &part.content {
        Content::Label(text) | Content::Text(text) => Some(format!("{} {text}", part.name)),
        Content::Picture(picture) if !picture.classes.is_empty() => Some(format!(
            "{} of {}",
            part.name,
            Vec::from_iter(picture.classes.iter().map(|it| &*it.name)).join(" and ")
        )),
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
    let (pictures, others): (Vec<_>, Vec<_>) = sample.parts.iter().partition(|part| is_picture(&part.content));
    for row in pictures.chunks(MOST_TOOLTIP_PICTURES) {
        ui.horizontal_top(|ui| {
            for part in row {
                ui.vertical(|ui| {
                    ui.set_width(ENLARGEMENT * PICTURE_SIDE);
                    detail(ui, part);
                });
            }
        });
    }
    others.into_iter().for_each(|part| detail(ui, part));
}

fn detail(ui: &mut Ui, part: &Part) {
    let colours = colours(ui);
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
    mask_key(ui, &part.content);
    if let Content::Curves { names, .. } = &part.content {
        ui.horizontal_wrapped(|ui| {
            for (name, colour) in names.iter().zip(colours.runs.iter().cycle()).take(MOST_CURVES) {
                ui.label(RichText::new(name).color(*colour));
            }
        });
    }
}
