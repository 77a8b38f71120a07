//! An image on its way through the transforms. A crop only narrows the view, so cropping and scaling is one pass.

use std::sync::Arc;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};

use crate::data::spec::Interpolation;

/// A height and a width, or a row and a column.
pub type Pair = [usize; 2];

/// Grey or RGB pixels, with the channels of each side by side.
#[derive(Clone)]
pub struct Picture {
    pub size: Pair,
    pub channels: usize,
    origin: Pair,
    whole: Pair,
    bytes: Arc<Vec<u8>>,
}

thread_local! {
    /// It keeps its buffers between images.
    static RESIZER: std::cell::RefCell<Resizer> = Resizer::new().into();
}

impl Picture {
    pub fn new(bytes: Vec<u8>, size: Pair, channels: usize) -> Self {
        Self { size, channels, origin: [0, 0], whole: size, bytes: Arc::new(bytes) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        let rows = self.bytes.chunks(self.whole[1] * self.channels).skip(self.origin[0]).take(self.size[0]);
        rows.map(|row| &row[self.origin[1] * self.channels..][..self.size[1] * self.channels])
    }

    /// The part must lie inside.
    pub fn crop(self, corner: Pair, size: Pair) -> Self {
        Self { origin: [0, 1].map(|axis| self.origin[axis] + corner[axis]), size, ..self }
    }

    pub fn resize(self, size: Pair, interpolation: Interpolation) -> Self {
        if size == self.size {
            return self;
        }
        let algorithm = match interpolation {
            Interpolation::Nearest => ResizeAlg::Nearest,
            Interpolation::Linear => ResizeAlg::Convolution(FilterType::Bilinear),
            Interpolation::Cubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Interpolation::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        };
        let ([top, left], [height, width]) = (self.origin.map(|at| at as f64), self.size.map(|length| length as f64));
        let options = ResizeOptions::new().resize_alg(algorithm).crop(left, top, width, height);
        let resize = if self.channels == 1 { Self::resize_as::<U8> } else { Self::resize_as::<U8x3> };
        Self::new(resize(&self, size, &options), size, self.channels)
    }

    fn resize_as<P: PixelTrait>(&self, size: Pair, options: &ResizeOptions) -> Vec<u8> {
        let mut bytes = vec![0; size[0] * size[1] * self.channels];
        let from = TypedImageRef::<P>::from_buffer(self.whole[1] as u32, self.whole[0] as u32, &self.bytes);
        let to = TypedImage::<P>::from_buffer(size[1] as u32, size[0] as u32, &mut bytes);
        let (from, mut to) = (from.expect("the buffer has that size"), to.expect("the buffer has that size"));
        RESIZER.with_borrow_mut(|resizer| resizer.resize_typed(&from, &mut to, options)).expect("the crop lies inside");
        bytes
    }

    /// On a canvas, inside which it must lie.
    pub fn pad(self, [top, left]: Pair, size: Pair, value: u8) -> Self {
        let mut bytes = vec![value; size[0] * size[1] * self.channels];
        for (to, from) in bytes.chunks_mut(size[1] * self.channels).skip(top).zip(self.rows()) {
            to[left * self.channels..][..from.len()].copy_from_slice(from);
        }
        Self::new(bytes, size, self.channels)
    }

    pub fn mirror(self) -> Self {
        self.edit(|row, channels| if channels == 1 { row.reverse() } else { row.as_chunks_mut::<3>().0.reverse() })
    }

    /// Multiplies by `contrast`, adds `brightness` times the mean, and multiplies the saturation (of HSV).
    pub fn recolor(self, brightness: f32, contrast: f32, saturation: f32) -> Self {
        let sum: u64 = self.rows().map(|row| u64::from(row.iter().map(|&value| u32::from(value)).sum::<u32>())).sum();
        let shift = brightness * sum as f32 / (self.size[0] * self.size[1] * self.channels) as f32;
        let levels: [u8; 256] = std::array::from_fn(|level| (level as f32 * contrast + shift).round() as u8);
        // In 256ths. It scales how far each channel lies below the brightest, until the dullest reaches 0.
        let factor = (saturation * 256.0) as u32;
        self.edit(|row, channels| {
            row.iter_mut().for_each(|value| *value = levels[usize::from(*value)]);
            for pixel in row.as_chunks_mut::<3>().0.iter_mut().filter(|_| channels == 3 && factor != 256) {
                let [red, green, blue] = pixel.map(u32::from);
                let (top, spread) = (red.max(green).max(blue), red.max(green).max(blue) - red.min(green).min(blue));
                let factor = if spread * factor > top * 256 { top * 256 / spread } else { factor };
                *pixel = [red, green, blue].map(|value| (top - ((top - value) * factor + 128) / 256) as u8);
            }
        })
    }

    /// The channels one after another, the last first if `reversed`.
    pub fn planes(&self, reversed: bool) -> Vec<u8> {
        if self.channels == 1 {
            return self.rows().collect::<Vec<_>>().concat();
        }
        let area = self.size[0] * self.size[1];
        let mut planes = vec![0; 3 * area];
        let [first, green, last] =
            planes.get_disjoint_mut([0..area, area..2 * area, 2 * area..3 * area]).expect("they are");
        let (red, blue) = if reversed { (last, first) } else { (first, last) };
        let [red, green, blue] = [red, green, blue].map(|plane| plane.chunks_mut(self.size[1]));
        for (((row, red), green), blue) in self.rows().zip(red).zip(green).zip(blue) {
            for (((pixel, red), green), blue) in row.as_chunks::<3>().0.iter().zip(red).zip(green).zip(blue) {
                [*red, *green, *blue] = *pixel;
            }
        }
        planes
    }

    /// Changes each row, in place if nothing else uses the pixels.
    fn edit(self, change: impl Fn(&mut [u8], usize)) -> Self {
        let (size, channels) = (self.size, self.channels);
        let mut bytes = if size == self.whole {
            Arc::unwrap_or_clone(self.bytes)
        } else {
            self.rows().collect::<Vec<_>>().concat()
        };
        bytes.chunks_mut(size[1] * channels).for_each(|row| change(row, channels));
        Self::new(bytes, size, channels)
    }
}
