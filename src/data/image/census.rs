//! Telling from all the masks of the training data how they name their classes.

use std::collections::{BTreeMap, HashMap};

use super::coding::{IGNORED, MaskCoding};
use super::mask::{Inventory, Shade};
use crate::data::spec::{Mark, StreamSpec};
use crate::diag::{Error, Result, bail};

const WHITE: Mark = Mark::Number(255);
const LISTED_MARKS: usize = 24;
/// How near to black or white the noise of a JPEG or of a smooth edge stays.
const NOISE_LEVELS: u16 = 32;
const FEWEST_NOISY_LEVELS: usize = 8;
/// Beside numbers below this, white is no class but the mark of what to ignore.
const SMALL_NUMBERS: u16 = 64;

pub struct Census<'a> {
    masks: Vec<&'a Inventory>,
    by_color: bool,
    /// The pixels that have each mark, but for those that the stream says to ignore.
    pixels: BTreeMap<Mark, u64>,
    stream: &'a StreamSpec,
}

impl<'a> Census<'a> {
    pub fn new(masks: Vec<&'a Inventory>, stream: &'a StreamSpec) -> Self {
        let shades = || masks.iter().flat_map(|mask| &mask.shades);
        let names_colors = stream.values.iter().chain(&stream.ignore).flatten().any(|mark| mark.is_color());
        let by_color = names_colors || are_told_by_color(shades());
        let mut pixels = BTreeMap::new();
        shades().for_each(|shade| *pixels.entry(shade.mark(by_color)).or_default() += shade.pixels);
        pixels.retain(|mark, _| stream.ignore.as_ref().is_none_or(|ignored| !ignored.contains(mark)));
        Self { masks, by_color, pixels, stream }
    }

    /// For an input that tells `count` classes apart.
    pub fn coding(&self, count: usize) -> Result<MaskCoding> {
        let classes = self.classes(count)?;
        let usual = Vec::from_iter(classes.iter().all(|marks| !marks.contains(&WHITE)).then_some(WHITE));
        let ignored = self.stream.ignore.clone().unwrap_or(usual);
        let coding = MaskCoding { classes, ignored, by_color: self.by_color, palette: Vec::new() };
        // A few such masks are bad rows. Most of them mean that the classes are numbered otherwise.
        if 2 * self.masks.iter().filter(|mask| coding.classes_of(mask).is_err()).count() > self.masks.len() {
            return Err(self.misfit(count, self.pixels.keys().find(|&&mark| coding.class(mark).is_none())));
        }
        Ok(MaskCoding { palette: self.palette(&coding), ..coding })
    }

    /// For masks of which nothing is said yet: the number of classes, and their `values` if these must be listed.
    pub fn usual_classes(&self) -> (usize, Vec<Vec<Mark>>) {
        let numbered: Vec<Mark> = self.pixels.keys().copied().filter(|&mark| mark != WHITE).collect();
        match numbered[..] {
            _ if self.has_colors() => (self.pixels.len(), Vec::new()),
            _ if self.foreground().is_some() || self.is_blurred() => (2, Vec::new()),
            [Mark::Number(0), .., Mark::Number(last)] if usize::from(last) < 4 * numbered.len() => {
                (usize::from(last) + 1, Vec::new())
            }
            [_, .., Mark::Number(..SMALL_NUMBERS)] => {
                (numbered.len(), numbered.iter().map(|&mark| vec![mark]).collect())
            }
            _ => (self.pixels.len(), self.pixels.keys().map(|&mark| vec![mark]).collect()),
        }
    }

    /// Whether the masks are black and white with noise, which two classes share at the middle grey.
    pub fn is_blurred(&self) -> bool {
        let within =
            |low: u16, high: u16| self.pixels.range(Mark::Number(low)..=Mark::Number(high)).map(|(_, count)| count);
        let plain: u64 = within(0, NOISE_LEVELS).chain(within(255 - NOISE_LEVELS, 255)).sum();
        self.stream.ignore.is_none()
            && self.pixels.keys().all(|&mark| mark <= WHITE)
            && self.pixels.len() > FEWEST_NOISY_LEVELS
            && within(255 - NOISE_LEVELS, 254).next().is_some()
            && 2 * plain > self.pixels.values().sum()
    }

    fn classes(&self, count: usize) -> Result<Vec<Vec<Mark>>> {
        match (self.foreground(), Vec::from_iter(self.pixels.keys()).as_slice()) {
            _ if !self.stream.values.is_empty() => Ok(self.stream.values.clone()),
            (_, [only]) if self.masks.len() > 1 => {
                Err(Error::input(format!("all pixels of the masks of `{}` have {only}", self.stream.input))
                    .hint("transparency is not read, so save them on a plain background"))
            }
            _ if self.has_colors() => self.color_classes(count),
            (Some(foreground), _) => Ok(vec![vec![Mark::Number(0)], vec![foreground]]),
            _ if count == 2 && self.is_blurred() => {
                Ok(vec![(0..128).map(Mark::Number).collect(), (128..=255).rev().map(Mark::Number).collect()])
            }
            (_, [Mark::Number(0), Mark::Number(1), Mark::Number(255)]) if self.mixes_foregrounds() => {
                Err(Error::input(format!("some masks of `{}` have 0 and 1, and others 0 and 255", self.stream.input))
                    .hint("if both mean the same, write `values = [0, [1, 255]]`; if not, `ignore = 255`"))
            }
            _ => Ok(MaskCoding::of_indices(count).classes),
        }
    }

    fn has_colors(&self) -> bool {
        self.pixels.keys().any(|mark| mark.is_color())
    }

    /// White, if the masks have only that and black.
    fn foreground(&self) -> Option<Mark> {
        let mut others = self.pixels.keys().filter(|&&mark| mark != Mark::Number(0));
        let only = others.next().filter(|_| others.next().is_none());
        only.copied().filter(|mark| matches!(mark, Mark::Number(255 | u16::MAX)))
    }

    fn mixes_foregrounds(&self) -> bool {
        let has = |mask: &Inventory, mark| mask.shades.iter().any(|shade| shade.mark(self.by_color) == mark);
        self.stream.ignore.is_none() && !self.masks.iter().any(|mask| has(mask, Mark::Number(1)) && has(mask, WHITE))
    }

    /// Colours are numbered in sorted order, as text labels are.
    fn color_classes(&self, count: usize) -> Result<Vec<Vec<Mark>>> {
        let (mut colors, input) = (Vec::from_iter(self.pixels.keys().copied()), &self.stream.input);
        colors.sort_by_key(|mark| mark.color());
        if colors.len() > count {
            return Err(self.misfit(count, None));
        }
        if self.stream.classes.is_some() {
            let error = Error::input(format!("nothing says which colour of the masks is which class of `{input}`"));
            return Err(error.hint(format!("write `values = {}`, in the order of `classes`", self.written(&colors))));
        }
        Ok(colors.into_iter().map(|color| vec![color]).collect())
    }

    fn misfit(&self, count: usize, stray: Option<&Mark>) -> Error {
        let (input, found) = (&self.stream.input, self.pixels.len());
        let mut marks = Vec::from_iter(self.pixels.keys().copied());
        let message = match stray {
            Some(stray) if !self.stream.values.is_empty() => {
                format!("the masks have {stray}, which is not among the `values` of `{input}`")
            }
            Some(stray) => format!("the masks have {stray}, but the classes of `{input}` are 0 to {}", count - 1),
            None => format!("the masks have {found} colours, but `{input}` has {count} classes"),
        };
        if found <= count {
            return Error::input(message)
                .hint(format!("to make each a class, write `values = {}`", self.written(&marks)));
        }
        marks.sort_by_key(|mark| std::cmp::Reverse(self.pixels[mark]));
        Error::input(message).hint(format!(
            "from the commonest, they have {}. Give the input a channel for each class, or sort these into the stream's \
             `values` and `ignore`. If they blend at the edges, the masks were saved as JPEG or resized smoothly",
            self.written(&marks)
        ))
    }

    /// As a list in an experiment.
    fn written(&self, marks: &[Mark]) -> String {
        let has_colors = self.has_colors();
        let each = marks.iter().take(LISTED_MARKS).map(|mark| match has_colors {
            true => format!("\"{}\"", mark.hex()),
            false => mark.to_string(),
        });
        format!("[{}{}]", Vec::from_iter(each).join(", "), if marks.len() > LISTED_MARKS { ", …" } else { "" })
    }

    fn palette(&self, coding: &MaskCoding) -> Vec<Option<[u8; 3]>> {
        let mut palette = vec![None; coding.classes.len()];
        let shades = self.masks.iter().flat_map(|mask| &mask.shades);
        let shades = shades.filter(|shade| !self.by_color && shade.index.is_some() && !shade.is_repeated);
        if shades.clone().any(|shade| shade.color.is_color()) {
            for shade in shades {
                if let Some(color) =
                    coding.class(shade.mark(false)).and_then(|class| palette.get_mut(usize::from(class)))
                {
                    color.get_or_insert(shade.color.color());
                }
            }
        }
        palette
    }
}

/// A palette may hold the classes in order, as Pascal VOC's does. But programs that shrink a PNG make one up for each
/// file, and then only the colours mean anything.
fn are_told_by_color<'a>(shades: impl Iterator<Item = &'a Shade> + Clone) -> bool {
    let mut indices = HashMap::new();
    let moves = |shade: &Shade| *indices.entry(shade.color).or_insert(shade.mark(false)) != shade.mark(false);
    let is_plain_grey = |shade: &Shade| !shade.color.is_color() && !shade.is_repeated;
    shades.clone().any(|shade| shade.mark(false).is_color())
        || shades.clone().filter(|shade| !shade.is_repeated).any(moves)
        || shades.clone().all(is_plain_grey) && shades.clone().any(|shade| shade.mark(false) != shade.color)
}

/// How many classes a mask with so many channels has. One channel holds the class's index.
pub fn class_count(channels: usize, stream: &StreamSpec) -> Result<usize> {
    let (named, listed) = (stream.classes.as_ref().map_or(0, Vec::len), stream.values.len());
    let (count, input) = (if channels == 1 { named.max(listed).max(2) } else { channels }, &stream.input);
    if named.max(listed) > count {
        bail!("{} classes are listed, but `{input}` has {count} channels", named.max(listed));
    }
    if named > 0 && listed > 0 && named != listed {
        bail!("`{input}` has {named} `classes`, but {listed} `values`");
    }
    if count > IGNORED.into() {
        bail!("`{input}` has {count} classes, but a mask can have at most {IGNORED}");
    }
    Ok(count)
}
