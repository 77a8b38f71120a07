//! Reading and writing whole files, with errors that name them.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::diag::{Error, Result};

/// What the name of a file starts with while it is being written.
const PARTIAL_PREFIX: &str = ".partial-";

/// Replaces the file, so that after a crash at any moment it is either the old one or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

pub fn replace_with(path: &Path, write: impl FnOnce(&mut BufWriter<&fs::File>) -> io::Result<()>) -> Result<()> {
    let replace = || {
        // Following a link keeps it one, and writes where the user expects.
        let path = dunce::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let mut builder = tempfile::Builder::new();
        // `File::create_new` gives the usual permissions, where a temporary file would be private.
        let mut partial = builder
            .prefix(PARTIAL_PREFIX)
            .make_in(path.parent().unwrap_or(&path), |name| fs::File::create_new(name))?;
        if let Ok(old) = fs::metadata(&path) {
            partial.as_file().set_permissions(old.permissions())?;
        }
        let mut output = BufWriter::new(partial.as_file());
        write(&mut output)?;
        output.into_inner()?.sync_data()?;
        // On Windows, `persist` would fail while an onlooker reads the old file.
        fs::rename(partial.path(), &path).map(|()| partial.disable_cleanup(true))
    };
    replace().map_err(cannot_write(path))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(cannot_read(path))
}

/// Reads a file with a `format_version`, unless that is above `known_version`.
pub fn read_json<T: DeserializeOwned>(path: &Path, known_version: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        format_version: u32,
    }
    let bytes = read(path)?;
    let version: Version = serde_json::from_slice(&bytes).map_err(cannot_read(path))?;
    check_version(path, version.format_version, known_version)?;
    serde_json::from_slice(&bytes).map_err(cannot_read(path))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).map_err(cannot_write(path))?;
    write_atomically(path, (json + "\n").as_bytes())
}

/// The first of the names with no suffix, `-2`, `-3` and so on at which nothing stands.
pub fn unused(name: impl Fn(&str) -> PathBuf) -> PathBuf {
    let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
    suffixes.map(|suffix| name(&suffix)).find(|path| !path.exists()).expect("the suffixes never end")
}

pub fn cannot_read<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::input(format!("cannot read `{}`: {error}", path.display()))
}

pub fn cannot_write<E: Display>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::run(format!("cannot write `{}`: {error}", path.display()))
}

/// A path as one word of a shell command.
pub fn shell_word(path: &Path) -> String {
    crate::shell::word(&path.to_string_lossy())
}

/// Whether something stands at `path`, other than an empty folder.
pub fn is_taken(path: &Path) -> bool {
    fs::read_dir(path).map_or_else(|_| path.exists(), |mut entries| entries.next().is_some())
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

pub(super) fn is_partial(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PARTIAL_PREFIX))
}

/// Removes what a killed process left half-written.
pub(super) fn remove_partials(folder: &Path) -> Result<()> {
    entries(folder).iter().filter(|path| is_partial(path)).try_for_each(|path| remove(path))
}
