//! Draws one value of a sample into a given room.

use std::collections::HashMap;

use eframe::egui::cache::CacheTrait;
use eframe::egui::text::{LayoutJob, TextWrapping};
use eframe::egui::{
    Color32, ColorImage, FontId, Pos2, Rect, Stroke, TextureFilter, TextureHandle, TextureId, TextureOptions, Ui, pos2,
    remap, vec2,
};

use super::{LINE_HEIGHT, MOST_CURVES};
use crate::data::explore::{Cell, Content, Picture};
use crate::gui::look::tokens::{colours, font, space};
use crate::train::Number;

pub fn paint(ui: &Ui, content: &Content, rect: Rect) {
    let colour = colours(ui).text_strong;
    match content {
        Content::Picture(picture) => {
            let natural = vec2(picture.width as f32, picture.height as f32);
            let fitted = Rect::from_center_size(rect.center(), natural * (rect.size() / natural).min_elem());
            paint_picture(ui, picture, fitted);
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

/// It fills `rect`, whatever its own proportions.
pub fn paint_picture(ui: &Ui, picture: &Picture, rect: Rect) {
    ui.painter().image(texture(ui, picture), rect, Rect::from_min_max(Pos2::ZERO, pos2(1.0, 1.0)), Color32::WHITE);
}

/// As many lines as fit.
pub fn paint_text(ui: &Ui, rect: Rect, text: &str, font: FontId, colour: Color32) {
    let mut job = LayoutJob::simple(text.into(), font, colour, rect.width());
    let max_rows = (rect.height() / LINE_HEIGHT).round().max(1.0) as usize;
    job.wrap = TextWrapping { max_rows, break_anywhere: max_rows == 1, ..job.wrap };
    ui.painter().galley(rect.min + vec2(0.0, 1.0), ui.painter().layout_job(job), colour);
}

/// The name gives way if both do not fit.
pub fn paint_named(ui: &Ui, rect: Rect, name: &str, value: &str) {
    let colours = colours(ui);
    let width = |text: &str, font| ui.painter().layout_no_wrap(text.into(), font, Color32::PLACEHOLDER).size().x;
    let indent = width(name, font::FIGURES) + space::NORMAL;
    let indent = if indent + width(value, font::FIGURES) <= rect.width() { indent } else { 0.0 };
    if indent > 0.0 {
        paint_text(ui, rect, name, font::FIGURES, colours.text_weak);
    }
    paint_text(ui, rect.with_min_x(rect.left() + indent), value, font::FIGURES, colours.text_strong);
}

pub fn range(values: impl Iterator<Item = f32>) -> [f32; 2] {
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

pub fn cell_text(cell: &Cell) -> String {
    match cell {
        Cell::Word(word) if word.is_empty() => "–".into(),
        Cell::Word(word) => word.clone(),
        // What a file says in few digits is shown as it says it.
        Cell::Number(number) => {
            Some((*number as f32).to_string()).filter(|text| text.len() <= 7).unwrap_or(Number(*number).to_string())
        }
    }
}
