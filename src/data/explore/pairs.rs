//! A folder that holds a folder of images and one of their masks or targets, told by their names.

use std::path::{Path, PathBuf};

use super::guess::{self, Guess};
use crate::data::formats::{self, Field};
use crate::data::image::{Census, IGNORED, Surveyor};
use crate::data::prepare::{DataFile, request};
use crate::data::{FileSpec, Format, Input, ReaderSpec, StreamSpec, Watch};
use crate::diag::{Error, Result};

const IMAGES: [&str; 10] = ["image", "img", "input", "jpegimage", "photo", "noisy", "blur", "low", "lr", "source"];
const MASKS: [&str; 6] = ["mask", "label", "annotation", "segmentation", "segmentationclass", "trimap"];
/// These hold masks only if their first file has few colours.
const TARGETS: [&str; 8] = ["target", "gt", "groundtruth", "output", "clean", "sharp", "high", "hr"];
const MOST_MASK_SHADES: usize = 32;

/// A reader without a file of its own, whose inputs are `image` and then `mask` or `target`.
pub(super) fn guess(folder: &Path) -> Result<Option<Guess>> {
    let (masks, Some(images)) = (inner(folder, &MASKS), inner(folder, &IMAGES)) else { return Ok(None) };
    let Some(targets) = masks.clone().or_else(|| inner(folder, &TARGETS)) else { return Ok(None) };
    let (image, mut target) = (stream("image", &images)?, stream("target", &targets)?);
    target.1.transforms.clear();

    let (paths, mut surveyor, watch) = (paths(&targets)?, Surveyor::default(), Watch::default());
    let paths: Vec<&str> = paths.iter().map(String::as_str).collect();
    let first = surveyor.masks(&paths[..1], &watch)?.remove(0);
    if masks.is_some() || first.is_ok_and(|mask| mask.shades.len() <= MOST_MASK_SHADES) {
        let masks = surveyor.masks(&paths, &watch)?;
        masks.iter().find(|mask| mask.is_ok()).unwrap_or(&masks[0]).clone()?;
        let (count, values) =
            Census::new(masks.iter().flatten().map(|mask| &**mask).collect(), &target.1).usual_classes();
        if count > IGNORED.into() {
            let error =
                Error::input(format!("the masks have {count} different values or colours, too many for classes"));
            return Err(error.hint("save masks as PNG, since JPEG and smooth resizing blend colours").in_file(targets));
        }
        let shape = image.0.shape.as_ref().map(|shape| vec![count.max(2), shape[1], shape[2]]);
        let stream = StreamSpec { input: "mask".into(), field: None, values, ..target.1 };
        target = (Input { name: "mask".into(), shape, ..target.0 }, stream);
    }
    let (inputs, streams) = [image, target].into_iter().unzip();
    Ok(Some(Guess {
        reader: ReaderSpec { streams, ..ReaderSpec::default() },
        inputs,
        format: Format::Images,
        columns: Vec::new(),
    }))
}

/// The folder or archive in `folder` that has one of `names`, in any letter case and number.
fn inner(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let is_named = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase().replace(['_', '-', ' '], "");
        let name = if path.is_dir() { Some(name.as_str()) } else { name.strip_suffix(".zip") };
        name.is_some_and(|name| names.iter().any(|&known| matches!(name.strip_prefix(known), Some("" | "s"))))
    };
    folder.read_dir().ok()?.flatten().map(|entry| entry.path()).filter(is_named).min()
}

fn listing(path: &Path, fields: Vec<Field>) -> formats::Request {
    let file = DataFile { path: path.into(), format: Format::Images, patterns: Default::default() };
    request(&ReaderSpec::default(), &file, fields, false)
}

fn stream(name: &str, path: &Path) -> Result<(Input, StreamSpec)> {
    let (input, stream) = guess::stream(&formats::survey(&listing(path, Vec::new()))?[0], Format::Images);
    let file = Some(FileSpec { path: path.into(), ..FileSpec::default() });
    Ok((Input { name: name.into(), ..input }, StreamSpec { input: name.into(), file, ..stream }))
}

fn paths(folder: &Path) -> Result<Vec<String>> {
    let chunks =
        formats::read_start(listing(folder, vec![Field { names: vec!["image".into()], ..Field::default() }]), 1)?;
    Ok(chunks.into_iter().flat_map(|mut chunk| chunk.fields.remove(0).1).collect())
}
