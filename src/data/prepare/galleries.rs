//! Opening the images of an input. Masks are read in full, and whatever follows another image is checked to fit it.

use std::collections::HashMap;

use super::binding::Binding;
use super::feed::Findings;
use super::selection::Selection;
use crate::data::image::{Census, Gallery, IGNORED, Inventory, Leader, MaskCoding, Pair, Surveyor, class_count};
use crate::data::preprocessing::{Classes, Fitted};
use crate::data::spec::{StreamSpec, Transform};
use crate::data::watch::Watch;
use crate::diag::{Error, Result};

/// How many targets are looked at to tell whether they are masks that are read as images.
const PEEKED_TARGETS: usize = 8;

pub struct Opener<'a> {
    pub selection: &'a Selection,
    pub binding: &'a Binding,
    pub surveyor: &'a mut Surveyor,
    pub findings: &'a mut Findings,
    pub watch: &'a Watch,
}

/// The images of one input, for each row of the selection.
struct Listing<'a> {
    rows: Vec<u64>,
    /// In the input's gallery.
    numbers: Vec<usize>,
    paths: Vec<&'a str>,
}

impl<'a> Listing<'a> {
    fn of(selection: &'a Selection, binding: &Binding) -> Result<Self> {
        let (id, mut numbers) = (selection.field_ids(binding)[0], Vec::new());
        selection
            .joined
            .scan(id, &selection.rows, |_, view, sample| numbers.push(view.column.codes()[sample] as usize))?;
        let paths = numbers.iter().map(|&number| selection.joined.words(id)[number].as_str()).collect();
        Ok(Self { rows: selection.rows.iter().collect(), numbers, paths })
    }
}

impl<'a> Opener<'a> {
    /// Adds how masks are coded to `fitted`, if it lacks that.
    pub fn open(mut self, fitted: &mut Fitted) -> Result<Gallery> {
        let (joined, Binding { input, stream, .. }) = (&self.selection.joined, self.binding);
        let paths = joined.words(self.selection.field_ids(self.binding)[0]).to_vec();
        let mut gallery =
            Gallery::new(paths, input, stream, fitted.mean.as_deref(), joined.stores[0].request.memory_bytes)?;
        if self.selection.reader.predates_masks {
            return Ok(gallery);
        }
        if self.binding.is_mask() {
            self.read_masks(&mut gallery, fitted)?;
        }
        gallery.leader = self.leader(&gallery)?;
        self.check_arrays_need_not_follow(gallery.size);
        let mut transforms = gallery.leader.iter().flat_map(|leader| &leader.transforms).chain(&stream.transforms);
        gallery.has_ignored |= self.binding.is_mask() && gallery.channels > 1 && transforms.any(Transform::pads);
        Ok(gallery)
    }

    fn read_masks(&mut self, gallery: &mut Gallery, fitted: &mut Fitted) -> Result<()> {
        let (stream, listing) = (&self.binding.stream, Listing::of(self.selection, self.binding)?);
        let (count, masks) = (class_count(gallery.channels, stream)?, self.surveyor.masks(&listing.paths, self.watch)?);
        let coding = match &fitted.mask {
            Some(coding) if stream.values.is_empty() || stream.values == coding.classes => {
                MaskCoding { ignored: stream.ignore.clone().unwrap_or(coding.ignored.clone()), ..coding.clone() }
            }
            _ => {
                let census = Census::new(masks.iter().flatten().map(|mask| &**mask).collect(), stream);
                if count == 2 && stream.values.is_empty() && census.is_blurred() {
                    let message = format!("the masks of `{}` have greys between black and white", stream.input);
                    self.warn(Error::input(message).hint("those from 128 on are read as white"));
                }
                census.coding(count)?
            }
        };
        if fitted.mask.is_none() {
            let colors = coding.classes.iter().map(|marks| marks[0].hex());
            fitted.classes = fitted.classes.take().or(coding.has_colors().then(|| Classes::Names(colors.collect())));
            fitted.mask = Some(coding.clone());
        }
        for ((mask, &row), path) in masks.into_iter().zip(&listing.rows).zip(&listing.paths) {
            let checked = mask.and_then(|mask| check_mask(&mask, &coding, gallery.channels));
            match checked {
                Ok(has_ignored) => gallery.has_ignored |= has_ignored,
                Err(error) => self.reject(row, error.in_file(path)),
            }
        }
        gallery.coding = Some(coding);
        Ok(())
    }

    /// A mask follows an image, and so does an image that has no crop, scale, pad or flip of its own while another has.
    fn leader(&mut self, gallery: &Gallery) -> Result<Option<Leader>> {
        let (Selection { reader, bindings, .. }, own) = (self.selection, self.binding);
        let others = bindings.iter().filter(|it| it.is_image() && !it.is_mask() && it.input.name != own.input.name);
        let place = |binding: &&Binding| reader.streams.iter().position(|stream| stream.input == binding.input.name);
        let moving = others.clone().filter(|other| moves(&other.stream)).min_by_key(place);
        match moving.or(others.clone().next().filter(|_| own.is_mask())) {
            Some(leader) if own.is_mask() && !own.stream.transforms.is_empty() => {
                let (own, leader) = (&own.input.name, &leader.input.name);
                let error = Error::input(format!("the mask `{own}` is cropped, scaled and flipped as `{leader}` is"));
                Err(error.hint("remove its own `transforms`"))
            }
            Some(leader) if moves(&own.stream) => {
                self.check_independent(leader);
                Ok(None)
            }
            Some(leader) => self.follow(leader, gallery).map(Some),
            None if moves(&own.stream) => Ok(None),
            None => {
                if others.count() > 0 {
                    self.check_is_no_mask(gallery.channels)?;
                }
                let unread = reader.streams.iter().find(|stream| moves(stream)).map(|stream| stream.transforms.clone());
                let transforms = unread.or(own.is_mask().then(Vec::new));
                Ok(transforms.map(|transforms| Leader { transforms, input_size: gallery.size, file_sizes: Vec::new() }))
            }
        }
    }

    fn follow(&mut self, leader: &Binding, gallery: &Gallery) -> Result<Leader> {
        let (own, led) = (Listing::of(self.selection, self.binding)?, Listing::of(self.selection, leader)?);
        let own_sizes = self.surveyor.sizes(&own.paths, self.watch)?;
        let mut known = HashMap::new();
        for (at, size) in self.surveyor.sizes(&led.paths, self.watch)?.into_iter().enumerate() {
            let checked = size.and_then(|size| {
                let is_as_before = *known.entry(own.numbers[at]).or_insert(size) == size;
                check_proportions((own.paths[at], own_sizes[at].clone()?), (led.paths[at], size), is_as_before)
            });
            checked.unwrap_or_else(|error| self.reject(own.rows[at], error));
        }
        if gallery.coding.is_none() {
            self.check_is_no_mask(gallery.channels)?;
        }
        let (_, input_size) = leader.planes().expect("the binding has checked it");
        let numbers = 0..known.keys().max().map_or(0, |last| last + 1);
        let file_sizes = numbers.map(|number| known.get(&number).copied().unwrap_or(input_size)).collect();
        Ok(Leader { transforms: leader.stream.transforms.clone(), input_size, file_sizes })
    }

    /// Warns if two folders that are joined by name would show different parts of their images.
    fn check_independent(&mut self, other: &Binding) {
        let size = |binding: &Binding| binding.planes().map(|(_, size)| size);
        let (own, first) = (self.binding, |binding: &Binding| {
            self.selection.reader.streams.iter().position(|it| it.input == binding.input.name)
        });
        let differ = moving_part(&own.stream) != moving_part(&other.stream) || size(own) != size(other);
        let is_random = |binding: &Binding| binding.stream.transforms.iter().any(Transform::moves_at_random);
        if differ && first(other) < first(own) && (is_random(own) || is_random(other)) {
            let (own, other) = (&own.input.name, &other.input.name);
            let warning = Error::input(format!("`{own}` and `{other}` are not cropped and flipped alike"));
            self.warn(warning.hint("an image without such transforms of its own gets those of the other"));
        }
    }

    /// Warns of a mask or target that comes from an array, and so stays as it is while its image moves.
    fn check_arrays_need_not_follow(&mut self, size: Pair) {
        let (own, mut others) = (self.binding, self.selection.bindings.iter().filter(|other| !other.is_image()));
        let array = others.find(|other| other.planes().is_some_and(|(_, theirs)| theirs == size));
        if let Some(array) = array.filter(|_| own.stream.transforms.iter().any(Transform::moves_at_random)) {
            let warning =
                Error::input(format!("`{}` is not cropped and flipped with `{}`", array.input.name, own.input.name));
            self.warn(warning.hint("only images are; save it as PNG files"));
        }
    }

    /// Warns of a target that is read as an image, but has hardly more colours than channels.
    fn check_is_no_mask(&mut self, channels: usize) -> Result<()> {
        let (stream, listing) = (&self.binding.stream, Listing::of(self.selection, self.binding)?);
        if stream.field.is_some() || listing.paths.is_empty() {
            return Ok(());
        }
        let peeked = self.surveyor.masks(&listing.paths[..listing.paths.len().min(PEEKED_TARGETS)], self.watch)?;
        if peeked.iter().all(|mask| mask.as_ref().is_ok_and(|mask| mask.shades.len() <= channels + 1)) {
            let warning =
                Error::input(format!("`{}` is read as an image, but its files look like masks", stream.input));
            self.warn(warning.hint("give the stream `field = \"mask\"`, or `field = \"image\"` if that is meant"));
        }
        Ok(())
    }

    fn warn(&mut self, warning: Error) {
        self.findings.warnings.extend(warning.at(self.binding.stream.span.clone()).diagnostics);
    }

    fn reject(&mut self, row: u64, mut error: Error) {
        self.findings.bad.entry(row).or_insert(error.diagnostics.remove(0));
    }
}

fn moves(stream: &StreamSpec) -> bool {
    !moving_part(stream).is_empty()
}

/// The transforms up to the last that moves pixels. Those before it draw random numbers too.
fn moving_part(stream: &StreamSpec) -> &[Transform] {
    &stream.transforms[..stream.transforms.iter().rposition(Transform::moves_pixels).map_or(0, |last| last + 1)]
}

/// Returns whether it has ignored pixels.
fn check_mask(mask: &Inventory, coding: &MaskCoding, channels: usize) -> Result<bool> {
    let ignored = coding.classes_of(mask)?.into_iter().position(|class| class == IGNORED);
    let Some(shade) = ignored.filter(|_| channels == 1).map(|at| mask.shades[at]) else { return Ok(ignored.is_some()) };
    let mark = shade.mark(coding.by_color);
    let error = Error::input(format!("the mask has {mark}, which is to be ignored, but one channel cannot say that"));
    Err(error.hint("give the input a channel for each class and use `cross_entropy`, or add it to a class in `values`"))
}

/// Either may be larger than the other, and a pixel off for it.
fn check_proportions((path, own): (&str, Pair), (partner, other): (&str, Pair), is_as_before: bool) -> Result<()> {
    let slack = own.iter().chain(&other).max().copied().unwrap_or(0);
    let is_turned = own[0] != own[1] && own == [other[1], other[0]];
    if is_as_before && !is_turned && (own == other || (own[0] * other[1]).abs_diff(own[1] * other[0]) < slack) {
        return Ok(());
    }
    let message =
        format!("this is {} × {}, which does not fit `{partner}` with {} × {}", own[0], own[1], other[0], other[1]);
    let hint = match is_turned {
        true => "one of them lies on its side; a photograph is turned upright as its EXIF data says",
        false => "partners may differ in size, but not in their proportions",
    };
    Err(Error::input(message).hint(hint).in_file(path))
}
