//! Lists of images: CNTK's map files, folders or zip archives of class folders, and single images.
//!
//! The fields `image` and `mask` hold only the paths. Pixels are decoded when a minibatch needs them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::chunk::{At, Chunk, ChunkBuilder, Form, Keys, ListedFile, excerpt};
use super::{Found, Job, Request, Sink, file};
use crate::data::image::ImageFiles;
use crate::diag::{Diagnostic, Error, Result, bail};

/// About what an image takes once decoded, for the length of a chunk.
const BYTES_PER_IMAGE: usize = 4096;
/// Deeper folders are taken for a loop of links.
const DEEPEST_FOLDER: usize = 16;
const ENDINGS: [&str; 6] = [".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp"];
const UNREAD_ENDINGS: [&str; 6] = [".webp", ".tif", ".tiff", ".gif", ".heic", ".avif"];
/// How many images are looked at before all are taken to be grey.
const SURVEYED_IMAGES: usize = 32;
/// Below this, a 16-bit image keeps at most 16 levels.
const LEAST_BRIGHTEST: u16 = 1 << 12;
const FIELDS: [&str; 3] = ["image", "label", "mask"];

/// Which images of a folder are taken. Each pattern has one `*`, and may end in an extension.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Patterns {
    pub own: Option<String>,
    /// Those of other streams that read the same folder. What fits one that says more than `own` is left to it.
    pub others: Vec<String>,
}

impl Patterns {
    /// The [`ListedFile::stem`] of a file that is taken.
    fn stem(&self, path: &str) -> Option<String> {
        let (path, own) = (path.to_lowercase(), self.own.as_deref().unwrap_or("*"));
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
        let shared = |pattern: &str| {
            let name = if is_image(pattern) { name } else { name.rsplit_once('.')?.0 };
            let pattern = pattern.to_lowercase();
            let (start, end) = pattern.split_once('*')?;
            name.strip_prefix(start)?.strip_suffix(end)
        };
        let stem = shared(own)?;
        let is_left = self.others.iter().any(|other| other.len() > own.len() && shared(other).is_some());
        (!is_left).then(|| format!("{folder}{stem}"))
    }
}

#[derive(Clone)]
struct Entry {
    at: At,
    key: Option<String>,
    listed: Option<ListedFile>,
    path: String,
    /// Empty if there is none.
    label: String,
}

/// A path in a map or SCP file. `...` stands for the list's own folder.
pub fn listed_path(request: &Request, written: &str) -> PathBuf {
    let written = written.replace('\\', "/");
    match written.strip_prefix("...") {
        Some(rest) => request.path.with_file_name(rest.trim_start_matches('/')),
        None => request.folder.join(written),
    }
}

pub fn read(request: &Arc<Request>, sink: Sink) -> Result<()> {
    if let Some(field) = request.fields.iter().find(|field| !FIELDS.contains(&field.name())) {
        return Err(Error::input(format!("images have no field `{}`", field.name())).suggest(field.name(), FIELDS));
    }
    let files = Arc::new(ImageFiles::default());
    let entries = list(request, &files)?;
    let numbered = entries.iter().all(|entry| entry.key.as_ref().is_some_and(|key| key.parse::<u64>().is_ok()));
    let named = entries.iter().all(|entry| entry.key.is_some());
    for batch in entries.chunks(request.chunk_bytes.div_ceil(BYTES_PER_IMAGE)) {
        let names = batch.iter().filter_map(|entry| entry.key.clone());
        let keys = match (numbered, named) {
            (true, _) => Keys::Numbers(names.filter_map(|key| key.parse().ok()).collect()),
            (_, true) => Keys::Names(names.collect()),
            _ if batch[0].listed.is_some() => Keys::Files(batch.iter().filter_map(|it| it.listed.clone()).collect()),
            _ => Keys::Positions,
        };
        let (request, files, batch) = (request.clone(), files.clone(), batch.to_vec());
        sink(Job::once(0, move || Ok(Chunk { keys: keys.clone(), ..parse(&request, &files, &batch) })))?;
    }
    Ok(())
}

pub fn survey(request: &Request) -> Result<Vec<Found>> {
    let files = ImageFiles::default();
    let entries = list(request, &files)?;
    let Some(first) = entries.first() else { bail!("there are no images here") };
    let image = files.decode(&first.path)?;
    let mut others = entries.iter().step_by(entries.len().div_ceil(SURVEYED_IMAGES));
    let has_colour = others.any(|entry| files.decode(&entry.path).is_ok_and(|image| image.color().has_color()));
    let shape = [if has_colour { 3 } else { 1 }, image.height() as usize, image.width() as usize];
    let label = (!first.label.is_empty()).then(|| Found { discrete: true, ..Found::named("label") });
    Ok([Found { shape: Some(shape.into()), ..Found::named("image") }].into_iter().chain(label).collect())
}

fn parse(request: &Request, files: &ImageFiles, entries: &[Entry]) -> Chunk {
    let mut chunk = ChunkBuilder::new(request, &vec![Form::Words; request.fields.len()], &[]);
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    for entry in entries {
        hasher.update(entry.label.as_bytes());
        for (index, field) in request.fields.iter().enumerate() {
            let word = match field.name() {
                "image" | "mask" => check_image(request, files, &entry.path).map(|bytes| {
                    hasher.update(&bytes.to_le_bytes());
                    &entry.path
                }),
                _ if entry.label.is_empty() => Err(Error::input(format!("`{}` has no label", entry.path))
                    .hint("a map file has a tab and the class after each path; a folder has a folder for each class")),
                _ => Ok(&entry.label),
            };
            let outcome = word.map(|word| chunk.fields[index].push_word(word));
            chunk.check(index, entry.at, outcome);
        }
        chunk.end_row(entry.at);
    }
    Chunk { hash: hasher.digest(), ..chunk.finish() }
}

/// The size of the image's file. Only if bad images may be skipped is it worth decoding all of them beforehand.
fn check_image(request: &Request, files: &ImageFiles, path: &str) -> Result<u64> {
    if request.max_errors > 0 {
        files.decode(path)?;
    }
    files.length(path)
}

fn is_image(name: &str) -> bool {
    has_ending(name, &ENDINGS)
}

fn has_ending(name: &str, endings: &[&str]) -> bool {
    let hidden = name.split('/').any(|part| part.starts_with('.') || part == "__MACOSX");
    !hidden && endings.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// Of a folder or an archive: what the names follow in a path, and the names.
fn contents(path: &Path, files: &ImageFiles) -> Result<Option<(String, Vec<String>)>> {
    let root = path.to_string_lossy();
    Ok(if path.is_dir() {
        Some((format!("{}/", root.trim_end_matches('/')), walk(path, DEEPEST_FOLDER)?))
    } else if root.to_lowercase().ends_with(".zip") {
        Some((format!("{root}@/"), files.members(&root)?))
    } else {
        None
    })
}

/// What gets lost in reading a folder or an archive: images in other formats, and the levels of dim 16-bit ones.
pub fn warnings(request: &Request) -> Vec<Diagnostic> {
    let files = ImageFiles::default();
    let Ok(Some((prefix, mut names))) = contents(&request.path, &files) else { return Vec::new() };
    names.sort();
    let unread = Vec::from_iter(names.iter().filter(|name| has_ending(name, &UNREAD_ENDINGS)));
    let left_out = unread.first().map(|first| {
        let error =
            Error::input(format!("images in other formats are left out: {} in all, such as `{first}`", unread.len()));
        error.hint("convert them to JPEG or PNG")
    });
    let has_pixels = request.fields.iter().any(|field| field.name() == "image");
    let first = names.iter().find(|name| has_pixels && is_image(name) && request.patterns.stem(name).is_some());
    let brightest = first.and_then(|name| {
        files.decode(&format!("{prefix}{name}")).ok()?.as_flat_samples_u16()?.samples.iter().max().copied()
    });
    let dim = first.zip(brightest.filter(|&brightest| brightest < LEAST_BRIGHTEST)).map(|(name, brightest)| {
        let error = Error::input(format!(
            "`{name}` has 16 bits but values only up to {brightest}, most of which is lost in 8 bits"
        ));
        error.hint("stretch the values to the whole range, or save the images as one NumPy array")
    });
    left_out.into_iter().chain(dim).flat_map(|warning| warning.in_file(&request.path).diagnostics).collect()
}

fn list(request: &Request, files: &ImageFiles) -> Result<Vec<Entry>> {
    let path = &request.path;
    let Some((prefix, mut names)) = contents(path, files)? else {
        if !path.file_name().is_some_and(|name| is_image(&name.to_string_lossy())) {
            return read_map(request);
        }
        let path = path.to_string_lossy().into();
        return Ok(vec![Entry { at: At::Row(0), key: None, listed: None, path, label: String::new() }]);
    };
    names.retain(|name| is_image(name));
    let example = names.iter().min().cloned();
    names.retain(|name| request.patterns.stem(name).is_some());
    if let (Some(pattern), Some(example), true) = (&request.patterns.own, example, names.is_empty()) {
        bail!("no image here fits the pattern `{pattern}`; the names are like `{example}`");
    }
    names.sort();
    // An archive often wraps its class folders in one more.
    let wrapper = names.first().and_then(|name| name.split_inclusive('/').next()).unwrap_or_default();
    let wrapped = names.iter().all(|name| name.strip_prefix(wrapper).is_some_and(|rest| rest.contains('/')));
    let entry = |(row, name): (usize, &String)| {
        let label = name[if wrapped { wrapper.len() } else { 0 }..].split_once('/').map_or("", |(class, _)| class);
        let listed = request.patterns.stem(name).map(|stem| ListedFile { name: name.clone(), stem });
        Entry { at: At::Row(row), key: None, listed, path: format!("{prefix}{name}"), label: label.into() }
    };
    Ok(names.iter().enumerate().map(entry).collect())
}

/// The paths of all images under `folder`, relative to it.
fn walk(folder: &Path, depth_left: usize) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in folder.read_dir().map_err(|error| file::unreadable(folder, &error))? {
        let entry = entry.map_err(|error| file::unreadable(folder, &error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_image(&name) || has_ending(&name, &UNREAD_ENDINGS) {
            names.push(name);
        } else if entry.path().is_dir() && !name.starts_with('.') {
            let Some(depth_left) = depth_left.checked_sub(1) else {
                return Err(Error::input(format!("folders are nested more than {DEEPEST_FOLDER} deep")).in_file(folder));
            };
            names.extend(walk(&entry.path(), depth_left)?.into_iter().map(|inner| format!("{name}/{inner}")));
        }
    }
    Ok(names)
}

fn read_map(request: &Request) -> Result<Vec<Entry>> {
    let text = file::read_text(&request.path)?;
    let entry = |(line, text): (usize, &str)| {
        let (key, path, label) = match text.trim().split('\t').map(str::trim).collect::<Vec<_>>()[..] {
            [path] => (None, path, ""),
            [path, label] => (None, path, label),
            [key, path, label] => (Some(key.into()), path, label),
            _ => {
                let error = Error::input(format!("`{}` has more than three parts", excerpt(text.as_bytes())));
                return Err(error.hint("a line is `[key TAB] path TAB class`").on_line(&request.path, line));
            }
        };
        Ok(Entry {
            at: At::Line(line),
            key,
            listed: None,
            path: listed_path(request, path).to_string_lossy().into(),
            label: label.into(),
        })
    };
    (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()).map(entry).collect()
}
