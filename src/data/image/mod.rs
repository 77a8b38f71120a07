//! From the path of an image to the values of an input. Decoded images are kept while the memory budget lasts.

mod files;
mod picture;
mod transform;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use self::files::{ImageFiles, read_mean_file};
use self::picture::{Pair, Picture};
use self::transform::Transformer;
use super::spec::{Channels, Input, StreamSpec, Transform};
use crate::diag::{Error, Result, bail};
use crate::seed::Seed;

pub struct Gallery {
    /// What is subtracted from each value of the input.
    pub mean: Vec<f32>,
    paths: Vec<String>,
    files: ImageFiles,
    transforms: Vec<Transform>,
    pub channels: usize,
    pub size: Pair,
    pub bgr: bool,
    decoded: Vec<OnceLock<Picture>>,
    free_bytes: AtomicUsize,
}

impl Gallery {
    /// `file_mean` is what the stream's mean file held.
    pub fn new(
        paths: Vec<String>,
        input: &Input,
        stream: &StreamSpec,
        file_mean: Option<&[f32]>,
        memory_bytes: usize,
    ) -> Result<Self> {
        let (channels, size) = match input.shape.as_deref() {
            Some(&[channels, height, width]) => (channels, [height, width]),
            Some(&[height, width]) => (1, [height, width]),
            _ => unreachable!("the binding has checked the shape"),
        };
        let given = stream.transforms.iter().find_map(|transform| match transform {
            Transform::Mean(values) => Some(values.as_slice()),
            Transform::MeanFile(_) => file_mean,
            _ => None,
        });
        let (given, values) = (given.unwrap_or(&[0.0]), channels * size[0] * size[1]);
        if ![1, channels, values].contains(&given.len()) {
            bail!(
                "the mean has {} values, but `{}` has {channels} channels and {values} values",
                given.len(),
                input.name
            );
        }
        Ok(Self {
            mean: given.iter().flat_map(|&mean| std::iter::repeat_n(mean, values / given.len())).collect(),
            files: ImageFiles::default(),
            transforms: stream.transforms.clone(),
            channels,
            size,
            bgr: stream.channels == Some(Channels::Bgr),
            decoded: vec![OnceLock::new(); paths.len()],
            free_bytes: memory_bytes.into(),
            paths,
        })
    }

    pub fn path(&self, number: usize) -> &str {
        &self.paths[number]
    }

    /// The image numbered `number`, channels first. With a seed it is augmented.
    pub fn render(&self, number: usize, seed: Option<Seed>) -> Result<Vec<u8>> {
        let about = |error: Error| error.within(format_args!("the image `{}`", self.paths[number]));
        let mut transformer = Transformer { input_size: self.size, generator: seed.map(Seed::generator) };
        let transformed =
            self.transforms.iter().try_fold(self.picture(number)?, |picture, step| transformer.apply(picture, step));
        let picture = transformed.map_err(about)?;
        if picture.size != self.size {
            let ([height, width], [input_height, input_width]) = (picture.size, self.size);
            let error =
                Error::input(format!("it is {height} × {width}, but its input takes {input_height} × {input_width}"));
            return Err(about(error.hint("add `transforms = [{ kind = \"scale\" }]` to the stream")));
        }
        Ok(picture.planes(self.bgr))
    }

    fn picture(&self, number: usize) -> Result<Picture> {
        if let Some(picture) = self.decoded[number].get() {
            return Ok(picture.clone());
        }
        let image = self.files.decode(&self.paths[number])?;
        let size = [image.height() as usize, image.width() as usize];
        let bytes = if self.channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() };
        let picture = Picture::new(bytes, size, self.channels);
        if self.free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(picture.bytes())).is_ok() {
            self.decoded[number].get_or_init(|| picture.clone());
        }
        Ok(picture)
    }
}
