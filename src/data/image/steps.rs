//! A stream's transforms as definite steps for one image, which a mask or a target can then take too.
//!
//! Without a generator, each random transform takes its neutral or central choice.

use rand::Rng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::picture::{Pair, Picture};
use crate::data::spec::{Extent, Interpolation, ScaleMode, Transform};
use crate::diag::{Error, Result};
use crate::seed::Seed;

/// After this many random crops that do not fit, the whole image is taken.
const CROP_ATTEMPTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Crop {
        corner: Pair,
        size: Pair,
    },
    Resize {
        size: Pair,
        interpolation: Interpolation,
    },
    /// Puts the picture at `corner` on a canvas.
    Pad {
        corner: Pair,
        size: Pair,
        value: u8,
    },
    Mirror,
    Recolor {
        brightness: f32,
        contrast: f32,
        saturation: f32,
    },
}

impl Step {
    pub fn apply(self, picture: Picture) -> Picture {
        match self {
            Self::Crop { corner, size } => picture.crop(corner, size),
            Self::Resize { size, interpolation } => picture.resize(size, interpolation),
            Self::Pad { corner, size, value } => picture.pad(corner, size, value),
            Self::Mirror => picture.mirror(),
            Self::Recolor { brightness, contrast, saturation } => picture.recolor(brightness, contrast, saturation),
        }
    }

    /// The same for class indices, which must never be blended. A border gets the class `border`.
    pub fn for_mask(self, border: u8) -> Self {
        match self {
            Self::Resize { size, .. } => Self::Resize { size, interpolation: Interpolation::Nearest },
            Self::Pad { corner, size, .. } => Self::Pad { corner, size, value: border },
            _ => self,
        }
    }

    fn size_after(self, before: Pair) -> Pair {
        match self {
            Self::Crop { size, .. } | Self::Resize { size, .. } | Self::Pad { size, .. } => size,
            Self::Mirror | Self::Recolor { .. } => before,
        }
    }
}

/// The size of an image in its file, and that of its input.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub file: Pair,
    pub input: Pair,
}

pub struct Plan {
    pub steps: Vec<Step>,
    /// After the steps.
    pub size: Pair,
    sizes: Sizes,
    generator: Option<Xoshiro256PlusPlus>,
}

impl Plan {
    pub fn new(transforms: &[Transform], sizes: Sizes, seed: Option<Seed>) -> Result<Self> {
        let mut plan = Self { steps: Vec::new(), size: sizes.file, sizes, generator: seed.map(Seed::generator) };
        transforms.iter().try_for_each(|transform| plan.add(transform))?;
        Ok(plan)
    }

    /// The steps that show the same part of another image, at that one's own resolution. Its colours are left alone.
    pub fn followed_by(&self, other: Sizes) -> Vec<Step> {
        let (mut own, mut size, mut steps) = (self.sizes.file, other.file, Vec::new());
        for &step in &self.steps {
            let like = |lengths: Pair| scaled(lengths, size, own);
            let followed = match step {
                Step::Crop { corner, size: part } => {
                    let part = like(part).map(|length| length.max(1));
                    Step::Crop {
                        corner: [0, 1].map(|axis| like(corner)[axis].min(size[axis] - part[axis])),
                        size: part,
                    }
                }
                Step::Resize { size, interpolation } => {
                    let size = scaled(size, other.input, self.sizes.input).map(|length| length.max(1));
                    Step::Resize { size, interpolation }
                }
                Step::Pad { corner, size: canvas, value } => {
                    let corner = [0, 1].map(|axis| like(corner)[axis].min(like(canvas)[axis] - size[axis]));
                    Step::Pad { corner, size: like(canvas), value }
                }
                Step::Mirror => step,
                Step::Recolor { .. } => continue,
            };
            (own, size) = (step.size_after(own), followed.size_after(size));
            steps.push(followed);
        }
        steps.push(Step::Resize { size: other.input, interpolation: Interpolation::Linear });
        steps
    }

    /// The steps that lead back to the image in its file. `None` if a part of that was cut off.
    pub fn undone(&self) -> Option<Vec<Step>> {
        let (mut size, mut steps) = (self.sizes.file, Vec::new());
        for &step in &self.steps {
            steps.extend(match step {
                Step::Crop { size: part, .. } if part != size => return None,
                Step::Crop { .. } | Step::Recolor { .. } => None,
                Step::Resize { interpolation, .. } => Some(Step::Resize { size, interpolation }),
                Step::Pad { corner, .. } => Some(Step::Crop { corner, size }),
                Step::Mirror => Some(step),
            });
            size = step.size_after(size);
        }
        Some(steps.into_iter().rev().collect())
    }

    fn push(&mut self, step: Step) {
        self.size = step.size_after(self.size);
        self.steps.push(step);
    }

    fn add(&mut self, transform: &Transform) -> Result<()> {
        match *transform {
            Transform::Crop { random, extent, aspect } => self.crop(random, extent, aspect)?,
            Transform::Scale { mode, size, interpolation, pad_value } => {
                self.scale(mode, size.unwrap_or(self.sizes.input), interpolation, pad_value);
            }
            Transform::Pad(border) => self.pad(self.size.map(|length| length + 2 * border), 0),
            Transform::Flip(probability) if self.uniform([0.0, 1.0]).is_some_and(|it| it < probability) => {
                self.push(Step::Mirror);
            }
            Transform::Color { brightness, contrast, saturation } if self.generator.is_some() => {
                let [brightness, contrast, saturation] = [brightness, contrast, saturation]
                    .map(|radius| self.uniform([-radius, radius]).unwrap_or(0.0) as f32);
                self.push(Step::Recolor { brightness, contrast: 1.0 + contrast, saturation: 1.0 + saturation });
            }
            Transform::Flip(_) | Transform::Color { .. } | Transform::Mean(_) | Transform::MeanFile(_) => {}
        }
        Ok(())
    }

    fn uniform(&mut self, [low, high]: [f64; 2]) -> Option<f64> {
        Some(low + (high - low) * self.generator.as_mut()?.random::<f64>())
    }

    fn scale(&mut self, mode: ScaleMode, size: Pair, interpolation: Interpolation, pad_value: u8) {
        if mode == ScaleMode::Crop {
            let part = fitted(size, self.size);
            self.push(Step::Crop { corner: centred(part, self.size), size: part });
        }
        if mode == ScaleMode::Pad {
            self.push(Step::Resize { size: fitted(self.size, size), interpolation });
            self.pad(size, pad_value);
        } else {
            self.push(Step::Resize { size, interpolation });
        }
    }

    fn pad(&mut self, size: Pair, value: u8) {
        self.push(Step::Pad { corner: centred(self.size, size), size, value });
    }

    fn crop(&mut self, random: bool, extent: Extent, aspect: [f64; 2]) -> Result<()> {
        let whole = self.size;
        let fits = |size: &Pair| size[0] <= whole[0] && size[1] <= whole[1];
        let size = match extent {
            Extent::Input => self.sizes.input,
            Extent::Pixels(size) => size,
            Extent::Side(share) | Extent::Area(share) => {
                let by_area = matches!(extent, Extent::Area(_));
                (0..CROP_ATTEMPTS).map(|_| self.propose(share, by_area, aspect)).find(fits).unwrap_or(whole)
            }
        };
        if !fits(&size) {
            let error = Error::input(format!(
                "it is {} × {}, too small for a crop of {} × {}",
                whole[0], whole[1], size[0], size[1]
            ));
            return Err(error.hint("put a `scale` or `pad` transform before the crop"));
        }
        let corner = match self.generator.as_mut().filter(|_| random) {
            Some(generator) => [0, 1].map(|axis| generator.random_range(0..=whole[axis] - size[axis])),
            None => centred(size, whole),
        };
        self.push(Step::Crop { corner, size });
        Ok(())
    }

    /// A size with a share of the short side or of the area. Evaluation takes the largest share, as a square.
    fn propose(&mut self, share: [f64; 2], by_area: bool, aspect: [f64; 2]) -> Pair {
        let [height, width] = self.size;
        let (short, area) = (height.min(width) as f64, (height * width) as f64);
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

/// The corner of something of the size `inner` in the middle of `outer`.
fn centred(inner: Pair, outer: Pair) -> Pair {
    [0, 1].map(|axis| (outer[axis] - inner[axis]) / 2)
}

/// `lengths` times `to` over `from`, rounded.
fn scaled(lengths: Pair, to: Pair, from: Pair) -> Pair {
    [0, 1].map(|axis| (lengths[axis] * to[axis] + from[axis] / 2) / from[axis])
}

/// The largest size with the proportions of `shape` that fits in `room`.
fn fitted(shape: Pair, room: Pair) -> Pair {
    let scale = (room[0] as f64 / shape[0] as f64).min(room[1] as f64 / shape[1] as f64);
    [0, 1].map(|axis| ((shape[axis] as f64 * scale).round() as usize).clamp(1, room[axis]))
}
