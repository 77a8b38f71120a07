//! Reading and writing whole files, with errors that name them.
//!
//! A folder may be someone else's, so where Tallow chooses a file's name it never writes through a symbolic link, and
//! never reads a pipe or a device. Only [`save_as`] goes where a link leads.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::lock::LOCK_FILE;
use crate::diag::{Error, Fault, Result};

pub const LARGEST_EXPERIMENT_BYTES: u64 = 16 << 20;
/// Of a JSON file, a line or an event.
pub const LARGEST_RECORD_BYTES: u64 = 64 << 20;
/// How much of a file tells whether it is an earlier result.
const OPENING_BYTES: u64 = 4096;
/// What the name of a file starts with while it is being written.
const PARTIAL_PREFIX: &str = ".partial-";

/// Replaces the file, so that after a crash at any moment it is either the old one or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

pub fn replace_with(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(cannot_write(path))
}

/// As [`replace_with`], for a file that the user has named. A link stays one, a read-only file is refused, and a pipe or
/// device is written into.
pub fn save_as(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let save = || match File::options().append(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => replace(path, write),
        Err(error) => Err(error),
        Ok(_) if path.is_file() => replace(&dunce::canonicalize(path)?, write),
        Ok(stream) => write_buffered(&stream, write),
    };
    save().map_err(cannot_write(path))
}

/// A slip must not cost someone their data or their paper, so only what starts as an earlier result does is written over.
pub fn check_replaceable(path: &Path, is_result: impl FnOnce(&str) -> bool) -> Result<()> {
    let mut start = Vec::new();
    open(path).and_then(|file| file.take(OPENING_BYTES).read_to_end(&mut start)).ok();
    if start.is_empty() || is_result(&String::from_utf8_lossy(&start)) {
        return Ok(());
    }
    let error =
        Error::input(format!("`{}` exists, and is not such a file as Tallow writes for this command", path.display()));
    Err(error.hint("choose another name, or remove the file first"))
}

fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    Replacement::write(path, write)?.put_in_place()
}

/// A file that is whole on the disk, but does not have its name yet. It is removed if it is dropped.
pub(super) struct Replacement {
    partial: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    pub fn write(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let mut builder = tempfile::Builder::new();
        // `File::create_new` gives the usual permissions, where a temporary file would be private.
        let partial =
            builder.prefix(PARTIAL_PREFIX).make_in(path.parent().unwrap_or(&path), |name| File::create_new(name))?;
        if let Some(old) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
            partial.as_file().set_permissions(old.permissions())?;
        }
        write_buffered(partial.as_file(), write)?;
        partial.as_file().sync_data()?;
        Ok(Self { partial, path })
    }

    pub fn put_in_place(mut self) -> io::Result<()> {
        // On Windows, `persist` would fail while an onlooker reads the old file.
        fs::rename(self.partial.path(), &self.path).map(|()| self.partial.disable_cleanup(true))
    }
}

fn write_buffered(file: &File, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<()> {
    let mut output = BufWriter::new(file);
    write(&mut output).and_then(|()| output.flush())
}

/// Makes the replacements in `folder` so far outlast a loss of power, on the systems that can sync a folder.
pub(super) fn sync_folder(folder: &Path) {
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
}

/// Writes all of these files into a new or empty folder, or else leaves it free for the next attempt.
pub fn fill_folder(folder: &Path, contents: &[(&Path, &[u8])]) -> Result<()> {
    let is_new = !folder.exists();
    fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    contents.iter().try_for_each(|(name, bytes)| write_atomically(&folder.join(name), bytes)).inspect_err(|_| {
        contents.iter().for_each(|(name, _)| drop(fs::remove_file(folder.join(name))));
        if is_new {
            let _ = fs::remove_dir(folder);
        }
    })
}

/// Opens a file to add to, and makes it if need be.
pub fn append(path: &Path) -> Result<File> {
    refuse_link(path)?;
    // Windows locks no file that is open for appending alone.
    refuse_stream(path)
        .and_then(|()| File::options().read(true).append(true).create(true).open(path))
        .map_err(cannot_write(path))
}

pub(crate) fn refuse_link(path: &Path) -> Result<()> {
    if !path.is_symlink() {
        return Ok(());
    }
    let error = Error::input(format!("`{}` is a symbolic link, which Tallow does not write through", path.display()));
    Err(error.hint("put what it leads to in its place, or remove it"))
}

/// Opening a pipe can wait for ever, and reading a device need never end.
fn refuse_stream(path: &Path) -> io::Result<()> {
    let is_stream = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    if is_stream { Err(io::Error::other("it is a pipe or a device, not a file")) } else { Ok(()) }
}

pub fn open(path: &Path) -> io::Result<File> {
    refuse_stream(path).and_then(|()| File::open(path))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(cannot_read(path))?;
    Ok(bytes)
}

/// As [`read`], for a file that is refused if it is larger than `most_bytes`.
pub fn read_up_to(path: &Path, most_bytes: u64) -> Result<Vec<u8>> {
    if path.metadata().is_ok_and(|found| found.len() > most_bytes) {
        return Err(cannot_read(path)(format!("it is larger than {} MiB", most_bytes >> 20)));
    }
    read(path)
}

/// Puts the next line into `line`, with its end if it has one. Returns whether there was any.
pub fn read_line(file: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    match file.take(LARGEST_RECORD_BYTES + 1).read_until(b'\n', line)? as u64 {
        bytes @ 0..=LARGEST_RECORD_BYTES => Ok(bytes > 0),
        _ => Err(io::Error::other(format!("a line is longer than {} MiB", LARGEST_RECORD_BYTES >> 20))),
    }
}

/// Reads a file with a `format_version`, unless that is above `known_version`.
pub fn read_json<T: DeserializeOwned>(path: &Path, known_version: u32) -> Result<T> {
    parse_json(path, &read_up_to(path, LARGEST_RECORD_BYTES)?, known_version)?.map_err(cannot_read(path))
}

/// The outer error is that of a newer version, and the inner one that of damage.
pub(crate) fn parse_json<T: DeserializeOwned>(path: &Path, bytes: &[u8], known: u32) -> Result<serde_json::Result<T>> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u32,
    }
    match serde_json::from_slice::<Version>(bytes) {
        Ok(found) => check_version(path, found.format_version, known).map(|()| serde_json::from_slice(bytes)),
        Err(damage) => Ok(Err(damage)),
    }
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(cannot_write(path))?;
    write_atomically(path, (json + "\n").as_bytes())
}

/// The first of the names with no suffix, `-2`, `-3` and so on at which nothing stands.
pub fn unused(name: impl Fn(&str) -> PathBuf) -> PathBuf {
    first_free(name, Path::exists)
}

/// The first of those names that is not `is_used`.
pub(crate) fn first_free(name: impl Fn(&str) -> PathBuf, is_used: impl Fn(&Path) -> bool) -> PathBuf {
    let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
    suffixes
        .map(|suffix| name(&suffix))
        .find(|path| !is_used(path) && !path.is_symlink())
        .expect("the suffixes never end")
}

pub fn cannot_read<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::input(format!("cannot read `{}`: {error}", path.display()))
}

pub fn cannot_write<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error { fault: Fault::Write, ..Error::run(format!("cannot write `{}`: {error}", path.display())) }
}

/// A path as one word of a shell command.
pub fn shell_word(path: &Path) -> String {
    crate::shell::word(&path.to_string_lossy())
}

/// Whether something stands at `path`, other than a folder that is empty but for what a killed process leaves.
pub fn is_taken(path: &Path) -> bool {
    let is_leftover = |entry: fs::DirEntry| entry.file_name() == LOCK_FILE || is_partial(&entry.path());
    fs::read_dir(path).map_or_else(|_| path.exists(), |mut entries| !entries.all(|entry| entry.is_ok_and(is_leftover)))
}

pub(crate) fn check_version(path: &Path, found: u32, known: u32) -> Result<()> {
    if found <= known {
        return Ok(());
    }
    let message = format!("`{}` has format version {found}, but this Tallow knows only up to {known}", path.display());
    Err(Error::input(message).hint("a newer Tallow wrote it, and will open it"))
}

/// What stands in a folder, by name. Nothing, if it cannot be read.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Removes a file that need not exist.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(cannot_write(path)(error)),
        _ => Ok(()),
    }
}

pub(crate) fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL_PREFIX))
}

/// Removes what a killed process left half-written.
pub(crate) fn remove_partials(folder: &Path) -> Result<()> {
    entries(folder).iter().filter(|path| is_partial(path)).try_for_each(|path| remove(path))
}
