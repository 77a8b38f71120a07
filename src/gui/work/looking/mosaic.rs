//! Values as a picture of tiles. Zero is dark, in either theme; positive values are warm and negative ones cool.

use eframe::egui::Color32;

use crate::data::explore::Picture;
use crate::gui::look::format;
use crate::gui::look::tokens::heat;
use crate::gui::model::inspection::Mosaic;

const MOST_TILES: usize = 64;
/// A longer side of a tile is thinned out.
const MOST_TILE_SIDE: usize = 256;
/// Small tiles are enlarged to about this many pixels, so that the lines between them are thin.
const LEAST_TILE_SIDE: usize = 18;

#[derive(Clone, Copy)]
pub struct Tiles {
    pub height: usize,
    pub width: usize,
    /// Whether each has three planes, which are shown as its colours.
    pub is_rgb: bool,
}

impl Tiles {
    pub fn grey(height: usize, width: usize) -> Self {
        Self { height, width, is_rgb: false }
    }

    pub fn size(self) -> usize {
        self.height * self.width * if self.is_rgb { 3 } else { 1 }
    }
}

/// `values` go tile by tile, and row by row within each. The last tile may be cut short.
pub fn mosaic(name: &str, shape: &str, values: &[f64], tiles: Tiles) -> Mosaic {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().fold(f64::INFINITY, f64::min), finite().fold(f64::NEG_INFINITY, f64::max));
    let (peak, all) = (low.abs().max(high.abs()).max(f64::MIN_POSITIVE), values.len().div_ceil(tiles.size()));
    let count = all.min(MOST_TILES);
    let zoom = if count > 1 { LEAST_TILE_SIDE.div_ceil(tiles.height.max(tiles.width)) } else { 1 };
    let [height, width] = [tiles.height, tiles.width].map(|side| (side * zoom).min(MOST_TILE_SIDE));
    let across = ((count as f64).sqrt().ceil() as usize).next_multiple_of(if count > 16 { 8 } else { 1 });
    let (rows, columns) = (count.div_ceil(across) * (height + 1) - 1, across * (width + 1) - 1);
    let pixel = |at: usize| {
        let (row, column) = (at / columns, at % columns);
        let (tile, y, x) =
            (row / (height + 1) * across + column / (width + 1), row % (height + 1), column % (width + 1));
        let place = tile * tiles.size() + y * tiles.height / height * tiles.width + x * tiles.width / width;
        let plane =
            |plane: usize| values.get(place + plane * tiles.height * tiles.width).map(|value| (value / peak) as f32);
        match plane(0).filter(|_| tile < count && y < height && x < width) {
            None => heat::GAP,
            Some(_) if tiles.is_rgb => {
                let [red, green, blue] = [0, 1, 2].map(|own| (127.5 * (1.0 + plane(own).unwrap_or(0.0))) as u8);
                Color32::from_rgb(red, green, blue)
            }
            Some(value) => colour(value),
        }
    };
    let rgb = (0..rows * columns).map(pixel).flat_map(|colour| [colour.r(), colour.g(), colour.b()]).collect();
    let some = if all > count { format!(", first {count}") } else { String::new() };
    let caption = format!("{shape}{some}, from {} to {}", format::brief(low), format::brief(high));
    Mosaic { name: name.into(), caption, picture: Picture::new(columns, rows, rgb) }
}

/// For a value from -1 to 1. The root keeps the many small values from vanishing beside a few large ones.
fn colour(value: f32) -> Color32 {
    if !value.is_finite() {
        return heat::BROKEN;
    }
    heat::ZERO.lerp_to_gamma(if value < 0.0 { heat::NEGATIVE } else { heat::POSITIVE }, value.abs().powf(0.7))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_gets_its_place_and_colour() {
        let values = [[2.0; 400], [-2.0; 400], [f64::NAN; 400]].concat();
        let Mosaic { picture, caption, .. } = mosaic("h", "[3, 20, 20]", &values, Tiles::grey(20, 20));
        let at = |x: usize, y: usize| &picture.rgb[3 * (y * picture.width + x)..][..3];
        let expected = [heat::POSITIVE, heat::GAP, heat::NEGATIVE, heat::BROKEN, heat::GAP];
        for (found, expected) in [at(19, 19), at(20, 0), at(21, 0), at(0, 40), at(40, 40)].into_iter().zip(expected) {
            assert_eq!(found, &expected.to_array()[..3]);
        }
        assert_eq!(caption, "[3, 20, 20], from -2 to 2");
    }
}
