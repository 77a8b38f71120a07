//! Reading image files, members of zip archives, and OpenCV's mean files. A member's path is `archive.zip@/member`.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;
use std::sync::Mutex;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use zip::ZipArchive;

use super::picture::Pair;
use crate::data::formats::read_text;
use crate::diag::{Error, Result};

const MEMBER_MARK: &str = "@/";
/// As a file, and once decoded, at three bytes a pixel or more.
const LARGEST_IMAGE_BYTES: u64 = 512 << 20;

#[derive(Default)]
pub struct ImageFiles {
    archives: Mutex<HashMap<String, ZipArchive<BufReader<File>>>>,
}

pub(super) fn failed(path: &str, cause: impl Display) -> Error {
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

    pub fn decode(&self, path: &str) -> Result<DynamicImage> {
        decode(path, self.read(path)?)
    }

    /// The height and width that [`Self::decode`] would give.
    pub fn size(&self, path: &str) -> Result<Pair> {
        let size = match as_member(path) {
            Some(_) => upright_size(Cursor::new(self.read(path)?)),
            None => upright_size(BufReader::new(File::open(path).map_err(|cause| failed(path, cause))?)),
        };
        size.map_err(|cause| failed(path, cause))
    }

    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>> {
        if self.length(path)? > LARGEST_IMAGE_BYTES {
            return Err(failed(path, format_args!("it is larger than {} MiB", LARGEST_IMAGE_BYTES >> 20)));
        }
        let mut bytes = Vec::new();
        let mut read = |file: &mut dyn Read| file.take(LARGEST_IMAGE_BYTES).read_to_end(&mut bytes);
        match as_member(path) {
            None => File::open(path).and_then(|mut file| read(&mut file)).map_err(|cause| failed(path, cause))?,
            Some((archive, member)) => self
                .with_archive(archive, |archive| Ok(read(&mut archive.by_name(member)?)?))
                .map_err(|cause| failed(path, cause))?,
        };
        Ok(bytes)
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

/// The image, turned upright as its EXIF data says.
pub(super) fn decode(path: &str, bytes: Vec<u8>) -> Result<DynamicImage> {
    let decode = || -> ImageResult<DynamicImage> {
        let (decoder, orientation) = open(Cursor::new(bytes))?;
        let mut image = DynamicImage::from_decoder(decoder)?;
        image.apply_orientation(orientation);
        Ok(image)
    };
    decode().map_err(|cause| failed(path, cause))
}

fn open<'a>(file: impl BufRead + Seek + 'a) -> ImageResult<(impl ImageDecoder + 'a, Orientation)> {
    let mut decoder = ImageReader::new(file).with_guessed_format()?.into_decoder()?;
    check_size(decoder.dimensions(), decoder.color_type().bytes_per_pixel())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((decoder, orientation))
}

pub(super) fn check_size((width, height): (u32, u32), pixel_bytes: u8) -> io::Result<()> {
    match (u64::from(width) * u64::from(height)).saturating_mul(pixel_bytes.max(3).into()) {
        0 => Err(io::Error::other("it has no pixels")),
        1..=LARGEST_IMAGE_BYTES => Ok(()),
        _ => Err(io::Error::other(format!(
            "its {height} × {width} pixels take more than {} MiB",
            LARGEST_IMAGE_BYTES >> 20
        ))),
    }
}

fn upright_size(file: impl BufRead + Seek) -> ImageResult<Pair> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (decoder, orientation) = open(file)?;
    let (width, height) = decoder.dimensions();
    let is_turned = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
    Ok(if is_turned { [width, height] } else { [height, width] }.map(|length| length as usize))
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
