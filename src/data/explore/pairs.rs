//! A folder that holds a folder of images and one of their masks or targets, told by their names.

use std::path::{Path, PathBuf};

use super::guess::{self, Guess};
use crate::data::formats::{self, Field};
use crate::data::image::{Census, IGNORED, Surveyor};
use crate::data::layout::{IMAGES, MASKS, PARTS, TARGETS, inner};
use crate::data::prepare::{DataFile, request, usual_patterns};
use crate::data::{FileSpec, Format, Input, Mark, ReaderSpec, StreamSpec, TRAINING_READER, Watch};
use crate::diag::{Error, Result};

/// A target with more colours is an image.
const MOST_MASK_SHADES: usize = 32;

/// The two folders of one reader's pairs, from the folder that holds them all.
pub(super) struct Part {
    pub reader: &'static str,
    pub folders: [PathBuf; 2],
}

/// A reader without a file of its own, whose inputs are `image` and then `mask` or `target`. The pairs may also be in
/// parts such as `train` and `val`, of which it reads the first.
pub(super) fn guess(folder: &Path) -> Result<Option<Guess>> {
    let parts = parts(folder);
    let Some([images, targets]) = parts.first().map(|part| part.folders.each_ref().map(|it| folder.join(it))) else {
        return Ok(None);
    };
    let (mut image, mut target) = (stream("image", &images)?, stream("target", &targets)?);
    let (image_paths, target_paths) = (paths(&images)?, paths(&targets)?);
    let patterns = usual_patterns([&image_paths, &target_paths].map(|paths| {
        paths
            .iter()
            .map(|path| Path::new(path).file_stem().unwrap_or_default().to_string_lossy().to_lowercase())
            .collect()
    }));
    for (stream, pattern) in [&mut image.1, &mut target.1].into_iter().zip(patterns) {
        stream.file.iter_mut().for_each(|file| file.pattern.clone_from(&pattern));
    }
    target.1.transforms.clear();
    let is_named_so = inner(&targets.with_file_name(""), MASKS).is_some();
    if let Some((count, values)) = classes(&target_paths, is_named_so).map_err(|error| error.in_file(targets))? {
        let shape = image.0.shape.as_ref().map(|shape| vec![count.max(2), shape[1], shape[2]]);
        let stream = StreamSpec { input: "mask".into(), field: None, values, ..target.1 };
        target = (Input { name: "mask".into(), shape, ..target.0 }, stream);
    }
    let (inputs, streams) = [image, target].into_iter().unzip();
    let reader = ReaderSpec { streams, ..ReaderSpec::default() };
    Ok(Some(Guess {
        reader,
        inputs,
        format: Format::Images,
        columns: Vec::new(),
        other_arrays: Vec::new(),
        parts,
        folders: Vec::new(),
    }))
}

/// Empty unless there is a part for training.
fn parts(whole: &Path) -> Vec<Part> {
    let part = |reader, folder: &Path| {
        let folders = [inner(folder, IMAGES)?, inner(folder, MASKS).or_else(|| inner(folder, TARGETS))?];
        Some(Part { reader, folders: folders.map(|path| path.strip_prefix(whole).unwrap_or(&path).into()) })
    };
    if let Some(only) = part(TRAINING_READER, whole) {
        return vec![only];
    }
    let parts = Vec::from_iter(PARTS.iter().filter_map(|&(reader, names)| part(reader, &inner(whole, names)?)));
    if parts.first().is_some_and(|first| first.reader == TRAINING_READER) { parts } else { Vec::new() }
}

/// As [`Census::usual_classes`], if the files are known to be masks, or the first has few colours.
fn classes(paths: &[String], are_masks: bool) -> Result<Option<(usize, Vec<Vec<Mark>>)>> {
    let (paths, mut surveyor, watch) =
        (Vec::from_iter(paths.iter().map(String::as_str)), Surveyor::default(), Watch::default());
    let first = surveyor.masks(&paths[..1], &watch)?.remove(0);
    if !are_masks && !first.is_ok_and(|mask| mask.shades.len() <= MOST_MASK_SHADES) {
        return Ok(None);
    }
    let (masks, stream) = (surveyor.masks(&paths, &watch)?, StreamSpec::default());
    masks.iter().find(|mask| mask.is_ok()).unwrap_or(&masks[0]).clone()?;
    let (count, values) = Census::new(masks.iter().flatten().map(|mask| &**mask).collect(), &stream).usual_classes();
    if count > IGNORED.into() {
        let error = Error::input(format!("the masks have {count} different values or colours, too many for classes"));
        return Err(error.hint("save masks as PNG, since JPEG and smooth resizing blend colours"));
    }
    Ok(Some((count, values)))
}

pub(super) fn listing(path: &Path, fields: Vec<Field>) -> formats::Request {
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
