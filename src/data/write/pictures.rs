//! Masks and images as PNG files: one file, or a folder with a file for each sample.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use png::{BitDepth, ColorType};
use rayon::prelude::*;
use tempfile::TempDir;

use super::{Field, Meaning, Part};
use crate::data::Dataset;
use crate::data::image::{Gallery, IGNORED, MaskCoding, MaskValues, Pair, best_classes, planes};
use crate::diag::{Error, Result, bail};

/// An image of unknown range is taken to run from 0 to 1 if its first minibatch stays below this, and else from 0 to 255.
const BRIGHTEST_SHARE: f64 = 2.0;

/// What each value of an image is where it is black, and where it is white.
#[derive(Clone, Debug, PartialEq)]
pub struct Tones {
    pub black: Vec<f64>,
    pub white: Vec<f64>,
    pub is_bgr: bool,
}

pub(super) struct Album {
    partial: TempDir,
    /// Whether the result is one file, and not a folder.
    is_single: bool,
    /// The images that the samples come from, and the path of each id.
    gallery: Option<Arc<Gallery>>,
    paths: HashMap<u64, String>,
    /// The names that are taken, in lower case.
    names: HashSet<String>,
    /// For each field, what white is if nothing else says so.
    whites: HashMap<String, f64>,
}

/// Whether `path` names a PNG file or a folder.
pub fn is_pictures(path: &Path) -> bool {
    path.extension().is_none_or(|extension| extension.eq_ignore_ascii_case("png"))
}

impl Album {
    pub fn create(path: &Path, fields: &[Field], source: &Dataset) -> Result<Self> {
        fields.iter().try_for_each(check_is_picture)?;
        let is_single = path.extension().is_some();
        if is_single && fields.len() as u64 * source.sequences() > 1 {
            let error =
                Error::input(format!("there are {} pictures to write", fields.len() as u64 * source.sequences()));
            return Err(error.hint("give `--out` the name of a new folder"));
        }
        if !is_single && path.read_dir().map_or(path.exists(), |mut entries| entries.next().is_some()) {
            return Err(Error::input(format!("`{}` exists already", path.display())).hint("choose a new folder"));
        }
        let partial = super::beside(path).and_then(tempfile::tempdir_in).map_err(super::unwritable(path))?;
        let gallery = source.pictured().map(|(_, gallery)| gallery.clone());
        Ok(Self {
            partial,
            is_single,
            gallery,
            paths: source.image_paths()?,
            names: HashSet::new(),
            whites: HashMap::new(),
        })
    }

    /// Several fields get a folder each.
    pub fn write(&mut self, ids: &[u64], parts: &[Part]) -> io::Result<()> {
        let names: Vec<String> = ids.iter().map(|&id| self.name(id)).collect();
        for part in parts {
            let values = &part.stream.values;
            let white = || if (0..values.len()).any(|at| values.get(at) > BRIGHTEST_SHARE) { 255.0 } else { 1.0 };
            self.whites.entry(part.field.input.name.clone()).or_insert_with(white);
            let inner = part.field.input.name.replace(['/', '\\', '.'], "_");
            let folder = if parts.len() > 1 { self.folder().join(inner) } else { self.folder() };
            std::fs::create_dir_all(&folder)?;
            ids.par_iter().zip(&names).enumerate().try_for_each(|(sample, (id, name))| {
                std::fs::write(folder.join(name), self.encode(part.field, &part.dense(sample), self.paths.get(id))?)
            })?;
        }
        Ok(())
    }

    pub fn finish(self, path: &Path) -> io::Result<()> {
        if !self.is_single {
            return std::fs::rename(self.folder(), path);
        }
        self.folder().read_dir()?.try_for_each(|only| std::fs::rename(only?.path(), path))
    }

    /// Inside the temporary folder, which is itself private.
    fn folder(&self) -> PathBuf {
        self.partial.path().join("pictures")
    }

    /// The stem of the sample's image, with its id if that is taken or there is none.
    fn name(&mut self, id: u64) -> String {
        let stem = self.paths.get(&id).and_then(|path| Path::new(path).file_stem());
        let mut name = stem.map_or(id.to_string(), |stem| stem.to_string_lossy().into());
        while !self.names.insert(name.to_lowercase()) {
            name += &format!("-{id}");
        }
        name + ".png"
    }

    fn encode(&self, field: &Field, values: &[f64], source: Option<&String>) -> io::Result<Vec<u8>> {
        let (channels, size) = field.input.shape.as_deref().and_then(planes).expect("it was checked");
        let plain = MaskCoding::of_indices(channels);
        let (coding, kind) = match &field.meaning {
            Meaning::Mask { coding, kind, .. } => (coding, *kind),
            Meaning::Image(tones) => {
                return image(values, channels, size, |at| [tones.black[at], tones.white[at]], tones.is_bgr);
            }
            _ if matches!(channels, 1 | 3) => {
                return image(values, channels, size, |_| [0.0, self.whites[&field.input.name]], false);
            }
            _ => (&plain, MaskValues::Logits),
        };
        let classes = best_classes(values, channels, kind);
        let uncovered = match self
            .gallery
            .as_ref()
            .filter(|gallery| gallery.size == size && kind != MaskValues::Target)
            .zip(source)
        {
            Some((gallery, path)) => gallery.uncover(path, &classes).map_err(io::Error::other)?,
            None => None,
        };
        let (classes, size) = uncovered.unwrap_or((classes, size));
        mask(&classes, size, coding)
    }
}

fn check_is_picture(Field { input, .. }: &Field) -> Result<()> {
    let (name, shape) = (&input.name, input.shape.as_deref().unwrap_or_default());
    match planes(shape).filter(|_| input.sequence.is_none()) {
        Some((channels, _)) if channels > IGNORED.into() => bail!("`{name}` has more than {IGNORED} channels"),
        Some(_) => Ok(()),
        None => Err(Error::input(format!("`{name}` has the shape {shape:?}, so it is neither a mask nor an image"))
            .hint("a name without an extension stands for a folder of pictures; for a table, end it in `.csv`")),
    }
}

/// As the training data had it: with the numbers of its classes, or else with their indices and a palette.
fn mask(classes: &[u8], size: Pair, coding: &MaskCoding) -> io::Result<Vec<u8>> {
    let Some(levels) = coding.levels() else {
        let palette: Vec<u8> = (0..=u8::MAX).flat_map(|class| coding.color(class)).collect();
        return encode(classes, size, (ColorType::Indexed, BitDepth::Eight), Some(palette));
    };
    let each = classes.iter().map(|&class| levels.get(usize::from(class)).copied().unwrap_or(IGNORED.into()));
    match levels.iter().all(|&level| level <= u8::MAX.into()) {
        true => {
            encode(&Vec::from_iter(each.map(|level| level as u8)), size, (ColorType::Grayscale, BitDepth::Eight), None)
        }
        false => encode(
            &Vec::from_iter(each.flat_map(u16::to_be_bytes)),
            size,
            (ColorType::Grayscale, BitDepth::Sixteen),
            None,
        ),
    }
}

/// `range` has black and white for each value.
fn image(
    values: &[f64],
    channels: usize,
    size: Pair,
    range: impl Fn(usize) -> [f64; 2],
    is_bgr: bool,
) -> io::Result<Vec<u8>> {
    let area = size[0] * size[1];
    let level = |at: usize| {
        let [black, white] = range(at);
        (255.0 * (values[at] - black) / (white - black)).round() as u8
    };
    let channel = |at: usize| if is_bgr { channels - 1 - at % channels } else { at % channels };
    let bytes: Vec<u8> = (0..values.len()).map(|at| level(channel(at) * area + at / channels)).collect();
    encode(&bytes, size, (if channels == 1 { ColorType::Grayscale } else { ColorType::Rgb }, BitDepth::Eight), None)
}

fn encode(bytes: &[u8], size: Pair, kind: (ColorType, BitDepth), palette: Option<Vec<u8>>) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, size[1] as u32, size[0] as u32);
    encoder.set_color(kind.0);
    encoder.set_depth(kind.1);
    palette.into_iter().for_each(|palette| encoder.set_palette(palette));
    let mut writer = encoder.write_header()?;
    writer.write_image_data(bytes)?;
    writer.finish()?;
    Ok(file)
}
