//! From the path of an image or a mask to the values of an input. What is decoded is kept while the memory budget lasts.

mod census;
mod coding;
mod files;
mod mask;
mod picture;
mod steps;
mod survey;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use self::census::{Census, class_count};
pub use self::coding::{IGNORED, MaskCoding, MaskValues, best_classes};
pub use self::files::{ImageFiles, read_mean_file};
pub use self::mask::Inventory;
use self::mask::MaskFile;
pub use self::picture::Pair;
use self::picture::Picture;
use self::steps::{Plan, Sizes, Step};
pub use self::survey::Surveyor;
use super::spec::{Channels, Input, StreamSpec, Transform};
use crate::diag::{Error, Result, bail};
use crate::seed::Seed;

pub struct Gallery {
    /// What is subtracted from each value of the input.
    pub mean: Vec<f32>,
    paths: Vec<String>,
    files: ImageFiles,
    transforms: Vec<Transform>,
    pub leader: Option<Leader>,
    /// Present if the images are masks.
    pub coding: Option<MaskCoding>,
    /// Whether some pixels do not count.
    pub has_ignored: bool,
    pub channels: usize,
    pub size: Pair,
    pub bgr: bool,
    decoded: Vec<OnceLock<Picture>>,
    free_bytes: AtomicUsize,
}

/// The stream whose crops and flips another one takes.
pub struct Leader {
    pub transforms: Vec<Transform>,
    pub input_size: Pair,
    /// For each image that follows, the size of its partner. Empty if the leader is not read, and so taken to be alike.
    pub file_sizes: Vec<Pair>,
}

/// The channels and the size of an input or a node that can be an image or a mask.
pub fn planes(shape: &[usize]) -> Option<(usize, Pair)> {
    match *shape {
        [channels, height, width] => Some((channels, [height, width])),
        [height, width] => Some((1, [height, width])),
        _ => None,
    }
}

/// What the stream subtracts from each value of an input. `file_mean` is what its mean file held.
pub fn mean(stream: &StreamSpec, file_mean: Option<&[f32]>, (channels, size): (usize, Pair)) -> Result<Vec<f32>> {
    let given = stream.transforms.iter().find_map(|transform| match transform {
        Transform::Mean(values) => Some(values.as_slice()),
        Transform::MeanFile(_) => file_mean,
        _ => None,
    });
    let (given, values) = (given.unwrap_or(&[0.0]), channels * size[0] * size[1]);
    if ![1, channels, values].contains(&given.len()) {
        let (found, name) = (given.len(), &stream.input);
        bail!("the mean has {found} values, but `{name}` has {channels} channels and {values} values");
    }
    Ok(given.iter().flat_map(|&mean| std::iter::repeat_n(mean, values / given.len())).collect())
}

impl Gallery {
    pub fn new(
        paths: Vec<String>,
        input: &Input,
        stream: &StreamSpec,
        file_mean: Option<&[f32]>,
        memory_bytes: usize,
    ) -> Result<Self> {
        let (channels, size) = input.shape.as_deref().and_then(planes).expect("the binding has checked the shape");
        Ok(Self {
            mean: mean(stream, file_mean, (channels, size))?,
            files: ImageFiles::default(),
            transforms: stream.transforms.clone(),
            leader: None,
            coding: None,
            has_ignored: false,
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
        let picture = self.picture(number)?;
        let steps = self.steps(number, picture.size, seed).map_err(about)?.into_iter();
        if self.coding.is_none() {
            return Ok(steps.fold(picture, |picture, step| step.apply(picture)).planes(self.bgr));
        }
        // One channel has no way to say that a pixel does not count.
        let border = if self.channels == 1 { 0 } else { IGNORED };
        let classes = steps.fold(picture, |picture, step| step.for_mask(border).apply(picture)).planes(false);
        let plane = |class: usize| classes.iter().map(move |&own| u8::from(usize::from(own) == class));
        Ok(if self.channels == 1 { classes } else { (0..self.channels).flat_map(plane).collect() })
    }

    /// The `classes` of an input's pixels, fitted to its image at `path`. `None` if the input shows only a part of that.
    pub fn uncover(&self, path: &str, classes: &[u8]) -> Result<Option<(Vec<u8>, Pair)>> {
        let plan = Plan::new(&self.transforms, Sizes { file: self.files.size(path)?, input: self.size }, None)?;
        let Some(steps) = plan.undone().filter(|_| plan.size == self.size) else { return Ok(None) };
        let mask = Picture::new(classes.into(), self.size, 1);
        let mask = steps.into_iter().fold(mask, |mask, step| step.for_mask(0).apply(mask));
        Ok(Some((mask.planes(false), mask.size)))
    }

    fn steps(&self, number: usize, file: Pair, seed: Option<Seed>) -> Result<Vec<Step>> {
        let (mut steps, mut sizes) = (Vec::new(), Sizes { file, input: self.size });
        if let Some(Leader { transforms, input_size, file_sizes }) = &self.leader {
            let of_leader = Sizes { file: file_sizes.get(number).copied().unwrap_or(file), input: *input_size };
            (steps, sizes.file) = (Plan::new(transforms, of_leader, seed)?.followed_by(sizes), self.size);
        }
        let plan = Plan::new(&self.transforms, sizes, seed)?;
        if plan.size != self.size {
            let ([height, width], [input_height, input_width]) = (plan.size, self.size);
            let error =
                Error::input(format!("it is {height} × {width}, but its input takes {input_height} × {input_width}"));
            return Err(error.hint("add `transforms = [{ kind = \"scale\" }]` to the stream"));
        }
        steps.extend(plan.steps);
        Ok(steps)
    }

    fn picture(&self, number: usize) -> Result<Picture> {
        if let Some(picture) = self.decoded[number].get() {
            return Ok(picture.clone());
        }
        let picture = self.decode(&self.paths[number])?;
        if self.free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(picture.bytes())).is_ok() {
            self.decoded[number].get_or_init(|| picture.clone());
        }
        Ok(picture)
    }

    fn decode(&self, path: &str) -> Result<Picture> {
        if let Some(coding) = &self.coding {
            return MaskFile::read(&self.files, path)?.classes(coding).map_err(|error| error.in_file(path));
        }
        let image = self.files.decode(path)?;
        let size = [image.height() as usize, image.width() as usize];
        let bytes = if self.channels == 1 { image.into_luma8().into_raw() } else { image.into_rgb8().into_raw() };
        Ok(Picture::new(bytes, size, self.channels))
    }
}
