//! The experiments that are built into the binary, from the repository's `experiments` folder.

use std::path::Path;

use include_dir::{Dir, include_dir};

use crate::data::explore::{Guess, starter};
use crate::data::{Format, Watch};
use crate::diag::{Error, Result, Source};
use crate::run::EXPERIMENT_FILE;
use crate::run::files::{self, cannot_write};

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/experiments");

/// The template for a first try: it needs no download, and trains in a moment.
pub const DEFAULT: &str = "digits";

#[derive(Clone, Debug)]
pub struct Template {
    pub name: &'static str,
    pub description: String,
    /// Whether its data is fetched on first use.
    pub downloads: bool,
    folder: &'static Dir<'static>,
}

/// The default one first, and the rest by name.
pub fn all() -> Vec<Template> {
    let mut templates: Vec<_> = BUNDLED.dirs().filter_map(Template::new).collect();
    templates.sort_by_key(|template| (template.name != DEFAULT, template.name));
    templates
}

pub fn named(name: &str) -> Result<Template> {
    let templates = all();
    templates.iter().find(|template| template.name == name).cloned().ok_or_else(|| {
        Error::input(format!("there is no template `{name}`")).suggest(name, templates.iter().map(|one| one.name))
    })
}

/// Writes into `folder`, which must be new or empty, an experiment that learns `label` from the file `data`. Returns its
/// description, and [`Guess::remarks`]. This reads all of the data, which stays where it is.
pub fn create_for_data(
    folder: &Path,
    data: &Path,
    format: Option<Format>,
    label: Option<&str>,
    watch: Watch,
) -> Result<(String, Vec<String>)> {
    check_is_free(folder)?;
    let guess = Guess::of(data, format)?;
    let remarks = guess.remarks();
    let data = data.canonicalize().map_err(files::cannot_read(data))?;
    // Data beside the new folder is named from there, so that the two can move together.
    let beside = std::path::absolute(folder).ok().and_then(|folder| folder.parent()?.canonicalize().ok());
    let relative = beside
        .filter(|_| !folder.is_symlink())
        .and_then(|parent| Some(Path::new("..").join(data.strip_prefix(parent).ok()?)));
    let text = starter(guess, &relative.unwrap_or(data), label, watch)
        .map_err(|error| error.hint("`tallow data FILE` shows what it holds"))?;
    let file = folder.join(EXPERIMENT_FILE);
    let description = super::Experiment::parse(&Source::new(&file, &text), folder)?.description;
    std::fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    files::write_atomically(&file, text.as_bytes()).map(|()| (description, remarks))
}

fn check_is_free(folder: &Path) -> Result<()> {
    if files::is_taken(folder) {
        return Err(Error::input(format!("`{}` exists already", folder.display())).hint("choose a new folder"));
    }
    Ok(())
}

impl Template {
    fn new(folder: &'static Dir) -> Option<Self> {
        let text = folder.get_file(folder.path().join(EXPERIMENT_FILE))?.contents_utf8()?;
        let experiment = super::Experiment::parse(&Source::new(EXPERIMENT_FILE, text), Path::new("")).ok()?;
        let downloads = experiment.files().any(|file| file.download.is_some());
        Some(Self { name: folder.path().to_str()?, description: experiment.description, downloads, folder })
    }

    /// Writes the experiment and its data into `folder`, which must be new or empty.
    pub fn create(&self, folder: &Path) -> Result<()> {
        check_is_free(folder)?;
        std::fs::create_dir_all(folder).map_err(cannot_write(folder))?;
        self.folder.files().try_for_each(|file| {
            let path = folder.join(file.path().file_name().unwrap_or_default());
            std::fs::write(&path, file.contents()).map_err(cannot_write(&path))
        })
    }
}
