//! Single samples as people know them: pictures, labels, text, curves and rows, each with its place in its file.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::legend::{Entries, Legend};
use crate::data::column::{for_each_stream_entry, stream_spans};
use crate::data::{Dataset, IGNORED, Input, MaskCoding, Preprocessing};
use crate::diag::{Place, Result};
use crate::minibatch::{Minibatch, Stream};

/// How many sequences are looked at to tell what an input holds.
const PEEKED_SEQUENCES: usize = 64;
/// How much of a mask's colour covers the image under it.
const MASK_OPACITY: f32 = 0.7;
pub(super) const IGNORED_NAME: &str = "(ignored)";

/// A sample, or a whole sequence.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub id: u64,
    pub place: Option<Place>,
    pub parts: Vec<Part>,
}

/// The value of one input or node.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Picture(Picture),
    Label(String),
    Text(String),
    /// `width` lines, step by step. They have `names` if a table gave them any.
    Curves {
        width: usize,
        values: Vec<f32>,
        names: Vec<String>,
    },
    Row(Vec<(String, Cell)>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Number(f64),
    Word(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Picture {
    pub width: usize,
    pub height: usize,
    /// Three bytes a pixel, row by row.
    pub rgb: Arc<[u8]>,
    /// Of all the above.
    pub hash: u64,
    /// Empty unless it is a mask.
    pub classes: Arc<[ClassShare]>,
}

/// One of the classes that a mask has.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassShare {
    pub name: String,
    pub color: [u8; 3],
    /// Of the pixels.
    pub share: f32,
}

impl ClassShare {
    /// `classes` has the class of each pixel.
    pub fn of_each(classes: &[u8], names: &[String], coding: &MaskCoding) -> Vec<Self> {
        let mut counts = [0usize; 256];
        classes.iter().for_each(|&class| counts[usize::from(class)] += 1);
        let share = |(class, count): (u8, usize)| {
            let unnamed = || if class == IGNORED { IGNORED_NAME.into() } else { format!("class {class}") };
            let name = names.get(usize::from(class)).cloned().unwrap_or_else(unnamed);
            Self { name, color: coding.color(class), share: count as f32 / classes.len() as f32 }
        };
        (0..=u8::MAX).zip(counts).filter(|&(_, count)| count > 0).map(share).collect()
    }
}

impl Picture {
    pub fn new(width: usize, height: usize, rgb: Vec<u8>) -> Self {
        Self { width, height, hash: xxh3_64_with_seed(&rgb, width as u64), rgb: rgb.into(), classes: Arc::default() }
    }

    /// This mask, with `image` showing through it in grey.
    fn over(&self, image: &Self) -> Self {
        let pixel = |(at, color): (usize, &[u8; 3])| {
            let (row, column) =
                (at / self.width * image.height / self.height, at % self.width * image.width / self.width);
            let under = image.rgb.as_chunks::<3>().0[row * image.width + column];
            let grey = under.iter().map(|&level| f32::from(level)).sum::<f32>() / 3.0;
            color.map(|level| (MASK_OPACITY * f32::from(level) + (1.0 - MASK_OPACITY) * grey) as u8)
        };
        let rgb = self.rgb.as_chunks::<3>().0.iter().enumerate().flat_map(pixel).collect();
        Self { classes: self.classes.clone(), ..Self::new(self.width, self.height, rgb) }
    }
}

impl Sample {
    /// A mask is laid over the sample's first image.
    pub fn add(&mut self, mut part: Part) {
        let image = self.parts.iter().find_map(|part| match &part.content {
            Content::Picture(picture) if picture.classes.is_empty() => Some(picture),
            _ => None,
        });
        if let (Content::Picture(mask), Some(image)) = (&mut part.content, image)
            && !mask.classes.is_empty()
        {
            *mask = mask.over(image);
        }
        self.parts.push(part);
    }

    /// Such as `train.csv:12`, or `images.idx #11` in a file without lines.
    pub fn origin(&self) -> String {
        let Some(place) = &self.place else { return self.position() };
        let file = place.path().file_name().unwrap_or_default().to_string_lossy();
        match place.line() {
            Some(line) => format!("{file}:{line}"),
            None if image::ImageFormat::from_path(place.path()).is_ok() => file.into(),
            None => format!("{file} #{}", self.id),
        }
    }

    /// The same without the file's name, unless the sample is the whole file.
    pub fn position(&self) -> String {
        match self.place.as_ref().map(|place| (place.path(), place.line())) {
            Some((_, Some(line))) => format!("line {line}"),
            Some((path, None)) if image::ImageFormat::from_path(path).is_ok() => self.origin(),
            _ => format!("#{}", self.id),
        }
    }
}

/// Turns a dataset's minibatches into [`Sample`]s.
#[derive(Clone)]
pub struct Sampler {
    dataset: Dataset,
    legends: Vec<Legend>,
}

impl Sampler {
    pub fn new(dataset: &Dataset, preprocessing: &Preprocessing) -> Self {
        let first_ids = dataset.block(0).map(|block| Vec::from_iter(block.ids.iter().take(PEEKED_SEQUENCES)));
        let first_ids = first_ids.unwrap_or_default();
        let legends = dataset.0.channels.iter().zip(dataset.inputs()).map(|(channel, input)| {
            // Data that cannot be read says so when it is fetched.
            let peeked = channel.gallery.is_none().then(|| dataset.pick(&[input], &first_ids).ok()).flatten();
            let seen = peeked.map(|minibatch| steps(&minibatch.streams[0], channel.size, minibatch.sequences()));
            Legend::of(channel, preprocessing, &seen.unwrap_or_default().concat())
        });
        Self { legends: legends.collect(), dataset: dataset.clone() }
    }

    /// One for each input of the dataset.
    pub fn legends(&self) -> &[Legend] {
        &self.legends
    }

    pub fn legend(&self, input: &str) -> Option<&Legend> {
        self.legends.iter().find(|legend| legend.name == input)
    }

    /// The samples with these ids, in this order, without random transforms.
    pub fn fetch(&self, ids: &[u64]) -> Result<Vec<Sample>> {
        let inputs = self.dataset.inputs();
        Ok(self.samples(&self.dataset.pick(&inputs, ids)?, &inputs))
    }

    /// The samples of a minibatch that has a stream for each of `inputs`.
    pub fn samples(&self, minibatch: &Minibatch, inputs: &[Input]) -> Vec<Sample> {
        let places = self.dataset.places(&minibatch.ids);
        let mut samples: Vec<Sample> =
            minibatch.ids.iter().zip(places).map(|(&id, place)| Sample { id, place, parts: Vec::new() }).collect();
        let mut streams = Vec::from_iter(minibatch.streams.iter().zip(inputs));
        streams.sort_by_key(|(_, input)| self.legend(&input.name).is_some_and(Legend::is_mask));
        for (stream, input) in streams {
            let Some(at) = self.legends.iter().position(|legend| legend.name == input.name) else { continue };
            let sequences = steps(stream, self.dataset.0.channels[at].size, samples.len());
            for (sample, steps) in samples.iter_mut().zip(sequences) {
                sample.add(self.legends[at].part_of_steps(&steps));
            }
        }
        samples
    }
}

/// The steps of each sequence.
fn steps(stream: &Stream, size: usize, sequences: usize) -> Vec<Vec<Entries>> {
    let entries = |step| {
        let mut entries = Entries::new();
        for_each_stream_entry(stream, size, step, |index, value| {
            entries.extend((value != 0.0).then_some((index, value)))
        });
        entries
    };
    stream_spans(stream, sequences).into_iter().map(|span| span.map(entries).collect()).collect()
}
