//! What `--data` makes of a reader.

use std::path::{Path, PathBuf};

use super::spec::{FileSpec, Format, Input, ReaderSpec, StreamSpec};

/// Makes `reader` read `path` in place of its main file, which had the format `old_format`.
pub fn main_file(reader: &mut ReaderSpec, path: &Path, old_format: Option<Format>) {
    // Lists and CTF files often end in `.txt`, so that says nothing.
    let format = Format::of(path).filter(|&format| format != Format::Text).or(old_format).unwrap_or(Format::Ctf);
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    if format == Format::Images && move_folders(reader, &path) {
        return;
    }
    let main_stream = reader.streams.iter_mut().map(|stream| &mut stream.file).find(|file| file.is_some());
    let main_file = if reader.file.is_some() { &mut reader.file } else { main_stream.unwrap_or(&mut reader.file) };
    *main_file = Some(FileSpec { path, format: Some(format), ..FileSpec::default() });
}

/// If the folder `path` is laid out as the reader's data is, makes all streams read from it. That is so if it has their
/// folders by name, or if they share one folder.
fn move_folders(reader: &mut ReaderSpec, path: &Path) -> bool {
    let olds: Vec<PathBuf> = reader.files().map(|file| file.path.clone()).collect();
    if olds.len() == 1 {
        return false;
    }
    let are_together = olds.first().is_some_and(|first| olds.iter().all(|other| other == first));
    // A model knows its streams, but none of their files.
    let own = reader.streams.iter_mut().filter(|stream| stream.file.is_some() || olds.is_empty());
    let own = own.map(|StreamSpec { input, file, .. }| (input.as_str(), file));
    let mut has_moved = false;
    for (input, file) in own.chain(reader.file.is_some().then_some(("image", &mut reader.file))) {
        let old = file.clone().unwrap_or_default();
        let old_names = [old.path.file_name(), old.path.file_stem()].into_iter().flatten().map(|name| path.join(name));
        let mut candidates = old_names.chain([path.join(input), path.join(format!("{input}s"))]);
        let inner = candidates.find(|inner| inner.exists() && Format::of(inner) == Some(Format::Images));
        if let Some(path) = inner.or(are_together.then(|| path.into())) {
            *file = Some(FileSpec { path, format: Some(Format::Images), pattern: old.pattern, ..FileSpec::default() });
            has_moved = true;
        }
    }
    has_moved
}

/// Lets a stream that feeds one of `inputs` set the order, since old masks do not go with new images. If none of those
/// reads the new images at `path`, the first gets them.
pub fn prefer_needed_images(reader: &mut ReaderSpec, inputs: &[Input], path: &Path) {
    let Some(main) = reader.main_file().filter(|file| reader.file.is_none() && file.format == Some(Format::Images))
    else {
        return;
    };
    let is_needed = |input: &String| inputs.iter().any(|needed| needed.name == *input);
    let (main, path) = (main.clone(), std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let is_read = |file: &FileSpec| file.path.starts_with(&path);
    let is_used = reader.streams.iter().any(|it| is_needed(&it.input) && it.file.as_ref().is_some_and(is_read));
    reader.streams.sort_by_key(|stream| !is_needed(&stream.input));
    if let Some(first) = reader.streams.first_mut().filter(|stream| !is_used && is_needed(&stream.input)) {
        first.file = Some(main);
    }
}
