//! Where data lies, and in which format.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::diag::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Ctf,
    Cbf,
    Csv,
    Idx,
    Npy,
    Parquet,
    Images,
    Text,
    Htk,
    Mlf,
}

impl Format {
    pub const NAMES: [(&str, Self); 10] = [
        ("ctf", Self::Ctf),
        ("cbf", Self::Cbf),
        ("csv", Self::Csv),
        ("idx", Self::Idx),
        ("npy", Self::Npy),
        ("parquet", Self::Parquet),
        ("images", Self::Images),
        ("text", Self::Text),
        ("htk", Self::Htk),
        ("mlf", Self::Mlf),
    ];

    /// The format that a file's name stands for, in any letter case and under `.gz`. A folder holds images.
    pub fn of(path: &Path) -> Option<Self> {
        if path.is_dir() {
            return Some(Self::Images);
        }
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let name = name.strip_suffix(".gz").unwrap_or(&name);
        match name.rsplit(['.', '-']).next()? {
            "tsv" => Some(Self::Csv),
            "npz" => Some(Self::Npy),
            "ubyte" => Some(Self::Idx),
            "txt" => Some(Self::Text),
            "scp" => Some(Self::Htk),
            "jpg" | "jpeg" | "jpe" | "jfif" | "png" | "bmp" | "zip" => Some(Self::Images),
            extension => Self::NAMES.iter().find(|(name, _)| *name == extension).map(|&(_, format)| format),
        }
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].0
    }

    /// Whether a key of a reader or a stream has a use with this format.
    pub fn takes(self, key: &str) -> bool {
        match key {
            "columns" | "categorical" => self.is_table(),
            "missing" => self.is_table() || self == Self::Images,
            "transforms" | "channels" | "pattern" | "values" | "ignore" => self == Self::Images,
            "window" => !matches!(self, Self::Images | Self::Mlf),
            "group" => !matches!(self, Self::Images | Self::Mlf | Self::Text),
            "labels" => self == Self::Mlf,
            _ => true,
        }
    }

    pub fn is_table(self) -> bool {
        matches!(self, Self::Csv | Self::Parquet)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FileSpec {
    /// Relative to the reader's folder, or absolute.
    pub path: PathBuf,
    pub format: Option<Format>,
    /// The names of the images to take from a folder, with a `*` for the part that partners share.
    pub pattern: Option<String>,
    /// Where to fetch the file if it is not at `path`.
    pub download: Option<Download>,
    pub span: Option<Span>,
}

impl FileSpec {
    /// The format as given, or else as the name says.
    pub fn format(&self, folder: &Path) -> Option<Format> {
        self.format.or_else(|| Format::of(&folder.join(&self.path)))
    }

    /// Whether reading it would first fetch it.
    pub fn needs_download(&self, folder: &Path) -> bool {
        self.download.as_ref().is_some_and(|download| download.is_needed(&folder.join(&self.path)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Download {
    pub url: String,
    /// 64 hexadecimal digits in lower case.
    pub sha256: String,
}
