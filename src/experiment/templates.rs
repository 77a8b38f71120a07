//! The experiments that are built into the binary, from the repository's `experiments` folder.

use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use crate::data::explore::{BadRows, Guess, starter};
use crate::data::{Format, Watch};
use crate::diag::{Error, Result, Source};
use crate::run::{EXPERIMENT_FILE, files};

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

/// Where the window makes new experiments, and keeps its queues.
pub fn home() -> PathBuf {
    dirs::home_dir().unwrap_or_default().join("Tallow")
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

/// What a first experiment is made from.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub data: PathBuf,
    pub format: Option<Format>,
    /// The column or field to predict.
    pub label: Option<String>,
    pub skips_bad_rows: bool,
}

impl Recipe {
    /// The command that makes the experiment in `folder`.
    pub fn command(&self, folder: &Path) -> String {
        let options = [
            self.format.map(|format| format!(" --format {}", format.name())),
            self.label.as_ref().map(|label| format!(" --label={}", files::shell_word(Path::new(label)))),
            self.skips_bad_rows.then(|| " --skip-bad-rows".into()),
        ];
        let [folder, data] = [folder, &self.data].map(crate::format::shell_path);
        format!("tallow new {folder} --data {data}{}", String::from_iter(options.into_iter().flatten()))
    }
}

/// Writes an experiment into `folder`, which must be new or empty. Returns its description, and [`Guess::remarks`].
/// This reads all of the data, which stays where it is.
pub fn create_for_data(folder: &Path, recipe: &Recipe, watch: Watch) -> Result<(String, Vec<String>)> {
    let (data, bad_rows) = (&recipe.data, if recipe.skips_bad_rows { BadRows::Count } else { BadRows::Refuse });
    check_is_free(folder)?;
    let guess = Guess::of(data, recipe.format)?;
    let remarks = guess.remarks();
    let text = starter(guess, &path_from(folder, data)?, recipe.label.as_deref(), bad_rows, watch)
        .map_err(|error| error.hint("`tallow data FILE` shows what it holds"))?;
    let file = folder.join(EXPERIMENT_FILE);
    let description = super::Experiment::parse(&Source::new(&file, &text), folder)?.description;
    files::fill_folder(folder, &[(EXPERIMENT_FILE.as_ref(), text.as_bytes())]).map(|()| (description, remarks))
}

/// What an experiment in `folder` calls the file `data`. One beside the folder is named from there, so that the two can
/// move together.
pub(super) fn path_from(folder: &Path, data: &Path) -> Result<PathBuf> {
    let data = dunce::canonicalize(data).map_err(files::cannot_read(data))?;
    let beside = std::path::absolute(folder).ok().and_then(|folder| dunce::canonicalize(folder.parent()?).ok());
    let relative = beside
        .filter(|_| !folder.is_symlink())
        .and_then(|parent| Some(Path::new("..").join(data.strip_prefix(parent).ok()?)));
    // Every system reads `/`, so an experiment that was made on Windows opens elsewhere too.
    let portable = |path: PathBuf| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").into();
    Ok(relative.map_or(data, portable))
}

pub(super) fn check_is_free(folder: &Path) -> Result<()> {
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
        let named =
            self.folder.files().map(|file| (Path::new(file.path().file_name().unwrap_or_default()), file.contents()));
        files::fill_folder(folder, &Vec::from_iter(named))
    }
}
