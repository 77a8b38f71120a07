//! Applying a stream's transforms. Without a generator, each random step takes its neutral or central choice.

use rand::Rng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::picture::{Pair, Picture};
use crate::data::spec::{Extent, ScaleMode, Transform};
use crate::diag::{Error, Result};

/// After this many random crops that do not fit, the whole image is taken.
const CROP_ATTEMPTS: usize = 10;

pub struct Transformer {
    /// The height and width of the input.
    pub input_size: Pair,
    pub generator: Option<Xoshiro256PlusPlus>,
}

impl Transformer {
    pub fn apply(&mut self, picture: Picture, transform: &Transform) -> Result<Picture> {
        Ok(match *transform {
            Transform::Crop { random, extent, aspect } => self.crop(picture, random, extent, aspect)?,
            Transform::Scale { mode, size, interpolation, pad_value } => {
                let size = size.unwrap_or(self.input_size);
                match mode {
                    ScaleMode::Fill => picture.resize(size, interpolation),
                    ScaleMode::Crop => {
                        let part = fitted(size, picture.size);
                        centre(picture, part).resize(size, interpolation)
                    }
                    ScaleMode::Pad => {
                        let inner = fitted(picture.size, size);
                        picture.resize(inner, interpolation).pad(size, pad_value)
                    }
                }
            }
            Transform::Pad(border) => {
                let size = picture.size.map(|length| length + 2 * border);
                picture.pad(size, 0)
            }
            Transform::Flip(probability) if self.uniform([0.0, 1.0]).is_some_and(|it| it < probability) => {
                picture.mirror()
            }
            Transform::Color { brightness, contrast, saturation } if self.generator.is_some() => {
                let mut change = |radius: f64| self.uniform([-radius, radius]).unwrap_or(0.0) as f32;
                picture.recolor(change(brightness), 1.0 + change(contrast), 1.0 + change(saturation))
            }
            Transform::Flip(_) | Transform::Color { .. } | Transform::Mean(_) | Transform::MeanFile(_) => picture,
        })
    }

    fn uniform(&mut self, [low, high]: [f64; 2]) -> Option<f64> {
        Some(low + (high - low) * self.generator.as_mut()?.random::<f64>())
    }

    fn crop(&mut self, picture: Picture, random: bool, extent: Extent, aspect: [f64; 2]) -> Result<Picture> {
        let whole = picture.size;
        let fits = |size: &Pair| size[0] <= whole[0] && size[1] <= whole[1];
        let size = match extent {
            Extent::Input => self.input_size,
            Extent::Pixels(size) => size,
            Extent::Side(share) | Extent::Area(share) => {
                let by_area = matches!(extent, Extent::Area(_));
                (0..CROP_ATTEMPTS).map(|_| self.propose(whole, share, by_area, aspect)).find(fits).unwrap_or(whole)
            }
        };
        if !fits(&size) {
            let error = Error::input(format!(
                "it is {} × {}, too small for a crop of {} × {}",
                whole[0], whole[1], size[0], size[1]
            ));
            return Err(error.hint("put a `scale` or `pad` transform before the crop"));
        }
        Ok(match self.generator.as_mut().filter(|_| random) {
            Some(generator) => {
                picture.crop([0, 1].map(|axis| generator.random_range(0..=whole[axis] - size[axis])), size)
            }
            None => centre(picture, size),
        })
    }

    /// A size with a share of the short side or of the area. Evaluation takes the largest share, as a square.
    fn propose(&mut self, whole: Pair, share: [f64; 2], by_area: bool, aspect: [f64; 2]) -> Pair {
        let (short, area) = (whole[0].min(whole[1]) as f64, (whole[0] * whole[1]) as f64);
        let drawn = self.uniform(share);
        let side = match (by_area, drawn) {
            (true, Some(share)) => (share * area).sqrt(),
            (true, None) => (share[1] * area).sqrt().min(short),
            (false, _) => drawn.unwrap_or(share[1]) * short,
        };
        let stretch = self.uniform(aspect).unwrap_or(1.0).sqrt();
        let stretch = if self.uniform([0.0, 1.0]).is_some_and(|it| it < 0.5) { 1.0 / stretch } else { stretch };
        [side * stretch, side / stretch].map(|length| (length.round() as usize).max(1))
    }
}

fn centre(picture: Picture, size: Pair) -> Picture {
    let corner = [0, 1].map(|axis| (picture.size[axis] - size[axis]) / 2);
    picture.crop(corner, size)
}

/// The largest size with the proportions of `shape` that fits in `room`.
fn fitted(shape: Pair, room: Pair) -> Pair {
    let scale = (room[0] as f64 / shape[0] as f64).min(room[1] as f64 / shape[1] as f64);
    [0, 1].map(|axis| ((shape[axis] as f64 * scale).round() as usize).clamp(1, room[axis]))
}
