//! A mask's file as it was saved: which shades it has, and where. What they stand for is a [`MaskCoding`]'s to say.

use std::collections::HashMap;
use std::io::Cursor;

use image::DynamicImage;

use super::coding::MaskCoding;
use super::files::{self, ImageFiles};
use super::picture::{Pair, Picture};
use crate::data::spec::Mark;
use crate::diag::{Error, Result};

/// An image with more is taken for a photograph.
const MOST_SHADES: usize = 1024;

/// Some pixels of one mask that are all alike.
#[derive(Clone, Copy, Debug)]
pub struct Shade {
    pub color: Mark,
    /// Its place in the palette, if the file has one.
    pub index: Option<u8>,
    /// Whether the palette has its colour twice, so that only the index tells it apart.
    pub is_repeated: bool,
    pub pixels: u64,
}

impl Shade {
    pub fn mark(&self, by_color: bool) -> Mark {
        self.index.filter(|_| !by_color).map_or(self.color, |index| Mark::Number(index.into()))
    }
}

/// What a mask holds, without its pixels.
#[derive(Clone, Debug)]
pub struct Inventory {
    pub size: Pair,
    pub shades: Vec<Shade>,
}

pub struct MaskFile {
    pub inventory: Inventory,
    /// The position of each pixel's shade.
    cells: Vec<u16>,
}

impl MaskFile {
    pub fn read(files: &ImageFiles, path: &str) -> Result<Self> {
        let bytes = files.read(path)?;
        let mask = match with_palette(&bytes) {
            Some(reader) => Self::of_palette(reader).map_err(|cause| files::failed(path, cause))?,
            None => Self::of_colors(files::decode(path, bytes)?),
        };
        mask.ok_or_else(|| {
            Error::input(format!("`{path}` has more than {MOST_SHADES} colours, so it is no mask")).hint(
                "save masks as PNG, since JPEG and smooth resizing blend colours; \
                 for a target that is an image, set `field = \"image\"`",
            )
        })
    }

    /// The class of each pixel.
    pub fn classes(&self, coding: &MaskCoding) -> Result<Picture> {
        let classes = coding.classes_of(&self.inventory)?;
        Ok(Picture::new(self.cells.iter().map(|&cell| classes[usize::from(cell)]).collect(), self.inventory.size, 1))
    }

    fn of_colors(image: DynamicImage) -> Option<Self> {
        let size = [image.height() as usize, image.width() as usize];
        let shade = |color| Shade { color, index: None, is_repeated: false, pixels: 0 };
        match image {
            DynamicImage::ImageLuma16(_) | DynamicImage::ImageLumaA16(_) => {
                Self::tally(size, image.into_luma16().iter().map(|&level| Mark::Number(level)), shade)
            }
            _ => Self::tally(size, image.into_rgb8().pixels().map(|pixel| Mark::of_color(pixel.0)), shade),
        }
    }

    fn of_palette(mut reader: png::Reader<Cursor<&[u8]>>) -> Result<Option<Self>, png::DecodingError> {
        files::check_size(reader.info().size(), 3)?;
        let mut bytes = vec![0; reader.output_buffer_size().ok_or(png::DecodingError::LimitsExceeded)?];
        let frame = reader.next_frame(&mut bytes)?;
        let (bits, size) = (frame.bit_depth as usize, [frame.height as usize, frame.width as usize]);
        let index = |row: &[u8], column: usize| row[column * bits / 8] << (column * bits % 8) >> (8 - bits);
        let rows = bytes.chunks(frame.line_size).take(size[0]);
        let indices = rows.flat_map(|row| (0..size[1]).map(move |column| index(row, column)));

        // Encoders fill up a palette with black, so the entries after the last one in use say nothing.
        let mut palette = reader.info().palette.as_deref().unwrap_or_default().as_chunks::<3>().0.to_vec();
        palette.resize(usize::from(indices.clone().max().unwrap_or(0)) + 1, [0; 3]);
        Ok(Self::tally(size, indices, |index| {
            let color = palette[usize::from(index)];
            let is_repeated = palette.iter().filter(|&&other| other == color).count() > 1;
            Shade { color: Mark::of_color(color), index: Some(index), is_repeated, pixels: 0 }
        }))
    }

    /// `None` if there are too many shades.
    fn tally<P: Copy + Eq + std::hash::Hash>(
        size: Pair,
        pixels: impl Iterator<Item = P>,
        shade: impl Fn(P) -> Shade,
    ) -> Option<Self> {
        let (mut shades, mut cells) = (Vec::<Shade>::new(), Vec::with_capacity(size[0] * size[1]));
        let (mut positions, mut last) = (HashMap::new(), None);
        for pixel in pixels {
            let position = match last {
                Some((same, position)) if same == pixel => position,
                _ => *positions.entry(pixel).or_insert_with(|| {
                    shades.push(shade(pixel));
                    shades.len() - 1
                }),
            };
            if position == MOST_SHADES {
                return None;
            }
            last = Some((pixel, position));
            shades[position].pixels += 1;
            cells.push(position as u16);
        }
        Some(Self { inventory: Inventory { size, shades }, cells })
    }
}

/// A reader of the indices themselves, if `bytes` are a PNG with a palette. The `image` crate gives only their colours.
fn with_palette(bytes: &[u8]) -> Option<png::Reader<Cursor<&[u8]>>> {
    let reader = png::Decoder::new(Cursor::new(bytes)).read_info().ok()?;
    (reader.info().color_type == png::ColorType::Indexed).then_some(reader)
}
