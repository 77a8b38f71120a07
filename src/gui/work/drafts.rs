//! Unsaved edits on disk, where they outlive a crash.
//!
//! Each experiment's are a file that is replaced whole. So neither a full disk nor a second window loses the others.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::diag::Result;
use crate::gui::model::document::Document;
use crate::run::files;

const FOLDER: &str = ".drafts";
const FORMAT_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Draft {
    format_version: u32,
    experiment: PathBuf,
    document: Document,
}

/// Each with its experiment's folder.
pub fn read(home: &Path) -> impl Iterator<Item = Result<(PathBuf, Document)>> + use<> {
    let paths = files::entries(&home.join(FOLDER)).into_iter().filter(|path| !files::is_partial(path));
    paths.map(|path| files::read_json(&path, FORMAT_VERSION).map(|draft: Draft| (draft.experiment, draft.document)))
}

/// Without a `document`, removes the draft. One that cannot be read, as a newer Tallow's, is left as it is.
pub fn write(home: &Path, experiment: PathBuf, document: Option<Document>) -> Result<()> {
    let folder = home.join(FOLDER);
    let path = folder.join(format!("{:016x}.json", xxh3_64(experiment.as_os_str().as_encoded_bytes())));
    path.exists().then(|| files::read_json::<Draft>(&path, FORMAT_VERSION)).transpose()?;
    let Some(document) = document else { return files::remove(&path) };
    fs::create_dir_all(&folder).map_err(files::cannot_write(&folder))?;
    files::write_json(&path, &Draft { format_version: FORMAT_VERSION, experiment, document })
}
