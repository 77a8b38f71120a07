//! `notes.json`: what a person has said about a run. It is a file of its own, so that it can change while the run trains.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files;
use crate::diag::Result;

const FORMAT_VERSION: u32 = 1;
const NOTES_FILE: &str = "notes.json";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    format_version: u32,
    /// Shown in place of the folder's name, which stays, so that no path to the run breaks.
    pub name: String,
    pub tags: Vec<String>,
    pub note: String,
    /// Its place in the palette, from 0.
    pub colour: Option<usize>,
    /// Keys that this version does not know, kept as they are.
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

impl Notes {
    /// In the run's folder, or beside a run that is a single file.
    pub fn path(run: &Path) -> PathBuf {
        if run.is_file() { run.with_added_extension(NOTES_FILE) } else { run.join(NOTES_FILE) }
    }

    pub fn read(run: &Path) -> Result<Self> {
        let path = Self::path(run);
        if path.exists() { files::read_json(&path, FORMAT_VERSION) } else { Ok(Self::default()) }
    }

    /// Starts from what the file holds now, so that what others have written stays.
    pub fn change(run: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let mut notes = Self { format_version: FORMAT_VERSION, ..Self::read(run)? };
        change(&mut notes);
        notes.tags.retain(|tag| !tag.is_empty());
        notes.tags.sort();
        notes.tags.dedup();
        files::write_json(&Self::path(run), &notes)
    }
}
