//! What a run has generated as it trained: in its `samples` folder, a JSON file of passages or a picture for each step
//! that has any.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, cannot_read, cannot_write};
use crate::data::explore::Picture;
use crate::diag::Result;
use crate::generate::Passage;

pub const SAMPLES_FOLDER: &str = "samples";
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq)]
pub enum Samples {
    Passages(Vec<Passage>),
    Grid(Picture),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format_version: u32,
    passages: Vec<Passage>,
}

/// The files of a run, by step.
pub fn list(run: &Path) -> Vec<(u64, PathBuf)> {
    let step = |path: &Path| {
        path.extension().filter(|&extension| extension == "json" || extension == "png")?;
        path.file_stem()?.to_str()?.parse().ok()
    };
    let paths = files::entries(&run.join(SAMPLES_FOLDER)).into_iter().filter(|path| path.is_file());
    let mut listed: Vec<(u64, PathBuf)> = paths.filter_map(|path| Some((step(&path)?, path))).collect();
    listed.sort_unstable();
    listed
}

pub fn remove_after(run: &Path, step: u64) -> Result<()> {
    files::remove_partials(&run.join(SAMPLES_FOLDER))?;
    list(run).iter().filter(|(own, _)| *own > step).try_for_each(|(_, path)| files::remove(path))
}

impl Samples {
    pub fn read(path: &Path) -> Result<Self> {
        if path.extension().is_some_and(|extension| extension == "json") {
            return files::read_json(path, FORMAT_VERSION).map(|stored: Stored| Self::Passages(stored.passages));
        }
        let picture = image::open(path).map_err(cannot_read(path))?.into_rgb8();
        Ok(Self::Grid(Picture::new(picture.width() as usize, picture.height() as usize, picture.into_raw())))
    }

    pub fn write(self, run: &Path, step: u64) -> Result<()> {
        let folder = run.join(SAMPLES_FOLDER);
        std::fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        let path = folder.join(format!("{step:08}"));
        match self {
            Self::Passages(passages) => {
                files::write_json(&path.with_extension("json"), &Stored { format_version: FORMAT_VERSION, passages })
            }
            Self::Grid(picture) => {
                let path = path.with_extension("png");
                files::write_atomically(&path, &encoded(&path, &picture)?)
            }
        }
    }
}

/// To a file that the user has named.
pub fn write_picture(path: &Path, picture: &Picture) -> Result<()> {
    let bytes = encoded(path, picture)?;
    files::save_as(path, |file| file.write_all(&bytes))
}

/// In the format that the name of the file says.
fn encoded(path: &Path, Picture { width, height, rgb, .. }: &Picture) -> Result<Vec<u8>> {
    let (format, mut bytes) =
        (image::ImageFormat::from_path(path).map_err(cannot_write(path))?, io::Cursor::new(Vec::new()));
    image::write_buffer_with_format(&mut bytes, rgb, *width as u32, *height as u32, image::ColorType::Rgb8, format)
        .map_err(cannot_write(path))?;
    Ok(bytes.into_inner())
}
