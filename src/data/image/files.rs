//! Reading image files, members of zip archives, and OpenCV's mean files. A member's path is `archive.zip@/member`.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Mutex;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader, Limits};
use zip::ZipArchive;

use crate::data::formats::read_text;
use crate::diag::{Error, Result};

const MEMBER_MARK: &str = "@/";
const LARGEST_FILE_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct ImageFiles {
    archives: Mutex<HashMap<String, ZipArchive<BufReader<File>>>>,
}

fn failed(path: &str, cause: impl Display) -> Error {
    Error::input(format!("cannot read the image `{path}`: {cause}"))
}

fn as_member(path: &str) -> Option<(&str, &str)> {
    path.rsplit_once(MEMBER_MARK).filter(|(archive, _)| archive.to_lowercase().ends_with(".zip"))
}

impl ImageFiles {
    pub fn members(&self, archive: &str) -> Result<Vec<String>> {
        let names =
            self.with_archive(archive, |archive| archive.file_names().map(|name| name.map(String::from)).collect());
        names.map_err(|cause| Error::input(format!("cannot read the archive: {cause}")))
    }

    /// The size of the file in bytes.
    pub fn length(&self, path: &str) -> Result<u64> {
        match as_member(path) {
            None => Ok(std::fs::metadata(path).map_err(|cause| failed(path, cause))?.len()),
            Some((archive, member)) => self
                .with_archive(archive, |archive| Ok(archive.by_name(member)?.size()))
                .map_err(|cause| failed(path, cause)),
        }
    }

    /// The image, turned upright as its EXIF data says.
    pub fn decode(&self, path: &str) -> Result<DynamicImage> {
        let decode = |bytes: Vec<u8>| -> image::ImageResult<DynamicImage> {
            let mut decoder = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?.into_decoder()?;
            Limits::default().reserve(decoder.total_bytes())?;
            let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
            let mut image = DynamicImage::from_decoder(decoder)?;
            image.apply_orientation(orientation);
            Ok(image)
        };
        decode(self.read(path)?).map_err(|cause| failed(path, cause))
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let Some((archive, member)) = as_member(path) else {
            return std::fs::read(path).map_err(|cause| failed(path, cause));
        };
        let mut bytes = Vec::new();
        let read = self.with_archive(archive, |archive| {
            Ok(archive.by_name(member)?.take(LARGEST_FILE_BYTES).read_to_end(&mut bytes)?)
        });
        read.map(|_| bytes).map_err(|cause| failed(path, cause))
    }

    fn with_archive<T>(
        &self,
        path: &str,
        work: impl FnOnce(&mut ZipArchive<BufReader<File>>) -> zip::result::ZipResult<T>,
    ) -> zip::result::ZipResult<T> {
        let mut archives = self.archives.lock().expect("no holder panics");
        if !archives.contains_key(path) {
            archives.insert(path.into(), ZipArchive::new(BufReader::new(File::open(path)?))?);
        }
        work(archives.get_mut(path).expect("it was just opened"))
    }
}

/// The matrix `MeanImg`, which the file has by row, column and channel, with its channels first.
pub fn read_mean_file(path: &Path) -> Result<Vec<f32>> {
    let text = read_text(path)?;
    let document = roxmltree::Document::parse(&text)
        .map_err(|cause| Error::input(format!("this is not XML: {cause}")).in_file(path))?;
    let numbers = |tag: &str| {
        let text = document.descendants().find(|node| node.has_tag_name(tag)).and_then(|node| node.text());
        let numbers = text.and_then(|text| {
            text.split_whitespace().map(|word| word.parse().ok().filter(|it: &f32| it.is_finite())).collect()
        });
        numbers.filter(|numbers: &Vec<f32>| !numbers.is_empty()).ok_or_else(|| {
            Error::input(format!("this is not an OpenCV mean file: it has no numbers in `<{tag}>`")).in_file(path)
        })
    };
    let (channels, values) = ((numbers("Channel")?[0] as usize).clamp(1, 4), numbers("data")?);
    Ok((0..channels).flat_map(|channel| values.iter().skip(channel).step_by(channels)).copied().collect())
}
