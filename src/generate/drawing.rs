//! Samples from noise, as arrays or as a grid of pictures.

use std::ops::Range;
use std::path::Path;

use super::{Settings, width};
use crate::data::explore::{Picture, picture_of};
use crate::data::write::{Field, Meaning, Writer};
use crate::data::{Input, Preprocessing};
use crate::diag::{Error, Result, bail};
use crate::dtype::DType;
use crate::engine::{Engine, NoiseSampler, class_stream};
use crate::minibatch::{Minibatch, Stream};
use crate::network::{Axes, Network, Variable};
use crate::seed::Seed;

const DEFAULT_COUNT: usize = 64;
const MINIBATCH: usize = 64;
const MOST_GRID_PIXELS: usize = 1 << 26;
/// The pixels between the pictures of a grid, and their grey.
const GUTTER: usize = 2;
const GUTTER_LEVEL: u8 = 128;
/// Values that all lie in one of these are taken to span it.
const USUAL_RANGES: [[f64; 2]; 2] = [[0.0, 1.0], [-1.0, 1.0]];

pub struct Drawing {
    sampler: NoiseSampler,
    output: Variable,
    count: usize,
    seed: Seed,
    /// The classes that the samples get in turn, if the network takes one.
    classes: Vec<u32>,
}

impl Drawing {
    /// `None` if the output has no noise in it.
    pub(super) fn new(
        engine: &Engine,
        network: &Network,
        preprocessing: &Preprocessing,
        output: &str,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let scale = settings.temperature.unwrap_or(1.0);
        let Some(sampler) = NoiseSampler::new(engine, network, output, settings.noise.as_deref(), scale)? else {
            return Ok(None);
        };
        refuse_settings_for_tokens(output, settings, sampler.replaced.is_some())?;
        let is_class = |input: &Variable| {
            let has_classes =
                input.is_sparse() || preprocessing.has_classes(input.name()) || !settings.sources.is_empty();
            has_classes && *input.axes() == Axes::Batch && width(input) > 1
        };
        let classes = match sampler.inputs() {
            [] if settings.sources.is_empty() => Vec::new(),
            [] => bail!("`{output}` follows from noise alone, so it takes no source"),
            [input] if is_class(input) && settings.sources.is_empty() => (0..width(input) as u32).collect(),
            [input] if is_class(input) => {
                let vocabulary = preprocessing.vocabulary(input.name(), width(input));
                settings.sources.iter().map(|name| vocabulary.class(name)).collect::<Result<_>>()?
            }
            [input, ..] => {
                let error = Error::input(format!("`{output}` needs the input `{}` besides noise", input.name()));
                return Err(
                    error.hint("name a later node as the `noise`, or classes as the `source`; or use `tallow predict`")
                );
            }
        };
        let (count, seed) = (settings.count.unwrap_or(DEFAULT_COUNT), Seed(settings.seed.unwrap_or(0)));
        Ok(Some(Self { sampler, output: network.computed(output)?, count, seed, classes }))
    }

    /// Such as ``64 samples of `decoded`, with noise in place of `code` ``.
    pub fn describe(&self) -> String {
        let noise = self.sampler.replaced.as_ref().map(|node| format!(", with noise in place of `{node}`"));
        let plural = if self.count == 1 { "" } else { "s" };
        format!("{} sample{plural} of `{}`{}", self.count, self.output.name(), noise.unwrap_or_default())
    }

    fn each_minibatch(&mut self, mut visit: impl FnMut(&[u64], &Stream) -> Result<()>) -> Result<()> {
        let size = if self.sampler.shares_noise { 1 } else { MINIBATCH };
        for first in (0..self.count).step_by(size) {
            let numbers: Range<usize> = first..self.count.min(first + size);
            let classes =
                || Vec::from_iter(numbers.clone().map(|number| vec![self.classes[number % self.classes.len()]]));
            let ids: Vec<u64> = numbers.clone().map(|number| number as u64).collect();
            let minibatch = Minibatch {
                streams: self.sampler.inputs().iter().map(|input| class_stream(input, &classes())).collect(),
                draws: ids.iter().map(|&id| self.seed.numbered(id).0).collect(),
                ids,
                continues: Vec::new(),
            };
            visit(&minibatch.ids, &self.sampler.draw(&minibatch)?.stream)?;
        }
        Ok(())
    }

    /// In the format that the name of the file says.
    pub fn write_arrays(&mut self, path: &Path) -> Result<()> {
        let (name, shape) = (self.output.name().into(), Some(self.output.shape().into()));
        let sequence = if let Axes::Sequence(axis) = self.output.axes() { Some(axis.clone()) } else { None };
        let field = Field { input: Input { name, shape, sparse: false, sequence }, meaning: Meaning::Numbers };
        let mut writer = Writer::of_new_samples(path, vec![field], self.output.dtype() == DType::F64)?;
        self.each_minibatch(|ids, stream| writer.write(ids, [stream]))?;
        writer.finish()
    }

    /// All samples on one scale, row by row. With classes, each has a column.
    pub fn grid(&mut self) -> Result<Picture> {
        let (shape, size) = (self.output.shape().to_vec(), width(&self.output));
        let blank = picture_of(&shape, &vec![0.0; size]).filter(|_| !matches!(self.output.axes(), Axes::Sequence(_)));
        let Some(Picture { width, height, .. }) = blank else {
            let error =
                Error::input(format!("`{}` has the shape {shape:?}, which is no picture's", self.output.name()));
            return Err(error.hint(
                "a picture is [height, width], [1 or 3, height, width], or a flattened square; or write an `.npy` file",
            ));
        };
        if self.count * width * height > MOST_GRID_PIXELS {
            bail!("a grid has room for {} such pictures, not {}", MOST_GRID_PIXELS / (width * height), self.count);
        }
        let mut values = Vec::new();
        self.each_minibatch(|_, stream| {
            values.extend(stream.values.to_f64());
            Ok(())
        })?;
        let [low, high] = span(&values);
        values.iter_mut().for_each(|value| *value = 255.0 * (*value - low) / (high - low));
        let square = (self.count as f64).sqrt().ceil() as usize;
        let columns = Some(self.classes.len()).filter(|classes| (2..=2 * square).contains(classes)).unwrap_or(square);
        Ok(tiled(&values.chunks(size).filter_map(|levels| picture_of(&shape, levels)).collect::<Vec<_>>(), columns))
    }
}

fn refuse_settings_for_tokens(output: &str, settings: &Settings, has_own_noise: bool) -> Result<()> {
    let given = [
        ("prompt", !settings.prompts.is_empty()),
        ("input", settings.input.is_some()),
        ("start", settings.start.is_some()),
        ("stop", settings.stop.is_some()),
        ("length", settings.length.is_some()),
        ("top_k", settings.top_k.is_some()),
        ("top_p", settings.top_p.is_some()),
        ("beam", settings.beam.is_some()),
        ("context", settings.context.is_some()),
        ("temperature", settings.temperature.is_some() && !has_own_noise),
    ];
    match given.iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => bail!("`{name}` would be ignored: `{output}` is drawn from noise, and has no tokens"),
        None => Ok(()),
    }
}

/// The values that become black and white.
fn span(values: &[f64]) -> [f64; 2] {
    let finite = values.iter().copied().filter(|value| value.is_finite());
    let [low, high] = finite.fold([0.0, 0.0], |[low, high], value| [value.min(low), value.max(high)]);
    USUAL_RANGES.into_iter().find(|range| range[0] <= low && high <= range[1]).unwrap_or([low, high])
}

/// There is at least one picture, and all have one size.
fn tiled(pictures: &[Picture], columns: usize) -> Picture {
    let (across, down) = (pictures[0].width + GUTTER, pictures[0].height + GUTTER);
    let (width, height) =
        (columns.min(pictures.len()) * across - GUTTER, pictures.len().div_ceil(columns) * down - GUTTER);
    let mut rgb = vec![GUTTER_LEVEL; 3 * width * height];
    for (at, picture) in pictures.iter().enumerate() {
        for (line, pixels) in picture.rgb.chunks(3 * picture.width).enumerate() {
            let start = 3 * ((at / columns * down + line) * width + at % columns * across);
            rgb[start..start + pixels.len()].copy_from_slice(pixels);
        }
    }
    Picture::new(width, height, rgb)
}
