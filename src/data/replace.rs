//! What `--data` makes of a reader. Its path is absolute here.

use std::path::{Path, PathBuf};

use super::layout;
use super::preprocessing::Preprocessing;
use super::spec::{FileSpec, Format, Input, ReaderSpec, StreamSpec};
use crate::diag::{Error, Result};

/// Makes `reader` read `path` in place of its main file, which had the format `old_format`.
pub fn main_file(reader: &mut ReaderSpec, path: &Path, old_format: Option<Format>, preprocessing: &Preprocessing) {
    // Lists and CTF files often end in `.txt`, so that says nothing.
    let format = Format::of(path).filter(|&format| format != Format::Text).or(old_format).unwrap_or(Format::Ctf);
    let is_mask = |input: &str| preprocessing.mask(input).is_some();
    reader.streams.sort_by_key(|stream| is_mask(&stream.input));
    if format == Format::Images && !reader.predates_masks && move_folders(reader, path, is_mask) {
        return;
    }
    let main_stream = reader.streams.iter_mut().map(|stream| &mut stream.file).find(|file| file.is_some());
    let main_file = if reader.file.is_some() { &mut reader.file } else { main_stream.unwrap_or(&mut reader.file) };
    *main_file = Some(FileSpec { path: path.into(), format: Some(format), ..FileSpec::default() });
}

/// If the folder `path` is laid out as the reader's data is, makes all streams read from it. That is so if it has their
/// folders by name, or if they share one folder.
fn move_folders(reader: &mut ReaderSpec, path: &Path, is_mask: impl Fn(&str) -> bool) -> bool {
    let olds: Vec<PathBuf> = reader.files().map(|file| file.path.clone()).collect();
    if olds.len() == 1 {
        return false;
    }
    let are_together = olds.first().is_some_and(|first| olds.iter().all(|other| other == first));
    let has_masks = reader.streams.iter().any(|stream| is_mask(&stream.input));
    // A model knows its streams, but none of their files.
    let own = reader.streams.iter_mut().filter(|stream| stream.file.is_some() || olds.is_empty());
    let own = own.map(|StreamSpec { input, file, .. }| (input.as_str(), file));
    let mut has_moved = false;
    for (input, file) in own.chain(reader.file.is_some().then_some(("image", &mut reader.file))) {
        let old = file.clone().unwrap_or_default();
        let old_names = [old.path.file_name(), old.path.file_stem()].into_iter().flatten().map(|name| path.join(name));
        let mut candidates = old_names.chain([path.join(input), path.join(format!("{input}s"))]);
        let inner = candidates.find(|inner| inner.exists() && Format::of(inner) == Some(Format::Images));
        let usual = if is_mask(input) { layout::MASKS } else { layout::IMAGES };
        let inner = inner.or_else(|| layout::inner(path, usual).filter(|_| has_masks));
        if let Some(path) = inner.or(are_together.then(|| path.into())) {
            *file = Some(FileSpec { path, format: Some(Format::Images), pattern: old.pattern, ..FileSpec::default() });
            has_moved = true;
        }
    }
    has_moved
}

/// Lets a stream that feeds one of `inputs` set the order, and gives it the new images at `path` if no such stream has
/// them. Fails if another has no new folder: its old files would be joined to new ones of the same names.
pub fn prefer_needed_images(
    reader: &mut ReaderSpec,
    inputs: &[Input],
    path: &Path,
    preprocessing: &Preprocessing,
) -> Result<()> {
    let is_new = |file: &FileSpec| file.path.starts_with(path) && file.format == Some(Format::Images);
    let Some(new) = reader.files().find(|file| is_new(file) && !reader.predates_masks).cloned() else { return Ok(()) };
    let is_needed = |stream: &StreamSpec| inputs.iter().any(|needed| needed.name == stream.input);
    if reader.file.is_none() {
        let is_used = reader.streams.iter().any(|stream| is_needed(stream) && stream.file.as_ref().is_some_and(is_new));
        reader.streams.sort_by_key(|stream| !is_needed(stream));
        if let Some(first) = reader.streams.first_mut().filter(|stream| !is_used && is_needed(stream)) {
            first.file = Some(new);
        }
    }
    let is_old = |file: &FileSpec| !is_new(file) && Format::of(&reader.folder.join(&file.path)) == Some(Format::Images);
    let lacks_folder = |input: &&Input| match reader.stream(&input.name).file {
        Some(file) => is_old(&file),
        None => inputs.len() > 1 && preprocessing.mask(&input.name).is_some(),
    };
    let Some(Input { name: input, .. }) = inputs.iter().find(lacks_folder) else { return Ok(()) };
    let error = Error::input(format!("`{}` has no folder for `{input}`", path.display()));
    Err(error.hint(format!("give `--data` a folder that holds one for each stream, and call this one `{input}`")))
}
