//! Direct convolution, channels last, on the product tile.
//!
//! A few images at a time are given a halo of zeros in scratch memory. In such a frame every window is a fixed set of
//! contiguous runs, so tables of offsets let the tile read (or add to) windows in place, and nothing is unfolded.

use std::ops::Range;

use super::depthwise::{Depthwise, Target};
use super::weights::Taps;
use crate::kernels::panels::{Packed, Panels, as_panel};
use crate::kernels::product::WORK_PER_THREAD;
use crate::kernels::team::{each, threads};
use crate::kernels::threads::{Aligned, share, with_scratch, worth};
use crate::kernels::tile::{Offsets, Strip, TILE_ROWS};
use crate::kernels::{Filters, Isa, Matrix, Region};

/// Output cells that are worked on together, so that their windows stay in the first-level cache.
const BLOCK_CELLS: usize = 256;
/// The partial sums of the filters' gradient may take this many elements, in at most so many copies.
const PARTIAL_ELEMENTS: usize = 1 << 20;
const MOST_PARTIALS: usize = 16;
const MOST_BANDS: usize = 16;

type PanelWork<'a> = dyn Fn(&[usize], *mut f32, usize, &Packed, usize) + Sync + 'a;

pub struct Direct {
    isa: Isa,
    filters: Filters,
    /// The images of one batch of frames.
    batch: usize,
    /// The elements of a frame; of an image, if it needs no halo.
    frame_length: usize,
    /// Where in a frame each line of the image starts. Empty if there is no halo.
    image_lines: Vec<usize>,
    /// Where in a batch of frames each output cell's window starts, and each line's first.
    windows: Vec<usize>,
    window_lines: Vec<usize>,
    /// The contiguous runs of a window, and their length.
    runs: Vec<usize>,
    run_length: usize,
    /// For each element of a window, its offset in it.
    in_window: Vec<usize>,
    packed: Vec<Packed>,
    /// The weights of a depthwise convolution, as `[taps, channels]`.
    by_tap: Aligned,
}

/// The offsets of all points of a grid, whose axes are (count, distance), in row-major order.
fn grid(start: usize, axes: impl IntoIterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.into_iter().fold(vec![start], |points, (count, distance)| {
        points.iter().flat_map(|point| (0..count).map(move |index| point + index * distance)).collect()
    })
}

impl Direct {
    pub fn new(isa: Isa, filters: &Filters) -> Self {
        let Filters { window, channels, groups, .. } = filters;
        let slides = &window.0;
        let last = slides.len() - 1;
        let margins = |before: isize| (before.max(0) as usize, (-before).max(0) as usize);
        let frame: Vec<usize> = slides
            .iter()
            .map(|slide| {
                let (halo, skipped) = margins(slide.before);
                (halo + slide.input).max(skipped + (slide.output - 1) * slide.stride + slide.span())
            })
            .collect();
        let pitch: Vec<usize> = (0..=last).map(|axis| frame[axis + 1..].iter().product::<usize>() * channels).collect();
        let axes = || slides.iter().zip(pitch.iter().copied());
        let (image_start, window_start) = axes().fold((0, 0), |(image, first), (slide, pitch)| {
            (image + margins(slide.before).0 * pitch, first + margins(slide.before).1 * pitch)
        });
        let (frame_length, depth) = (frame[0] * pitch[0], channels / groups);
        let batch = (BLOCK_CELLS / 2).div_ceil(window.output_cells()).min(16);
        let windows = grid(
            window_start,
            [(batch, frame_length)]
                .into_iter()
                .chain(axes().map(|(slide, pitch)| (slide.output, slide.stride * pitch))),
        );
        let taps = || axes().map(|(slide, pitch)| (slide.size, slide.dilation * pitch));
        let in_window = grid(0, taps().chain([(depth, 1)]));
        let run_length = if *groups == 1 && slides[last].dilation == 1 { slides[last].size * depth } else { depth };
        Self {
            isa,
            filters: filters.clone(),
            batch,
            frame_length,
            image_lines: if frame == window.input() {
                Vec::new()
            } else {
                grid(image_start, axes().take(last).map(|(slide, pitch)| (slide.input, pitch)))
            },
            window_lines: windows.iter().copied().step_by(slides[last].output).collect(),
            windows,
            runs: in_window.iter().copied().step_by(run_length).collect(),
            run_length,
            in_window,
            packed: Vec::new(),
            by_tap: Aligned::default(),
        }
    }

    fn image_length(&self) -> usize {
        self.filters.window.input_cells() * self.filters.channels
    }

    fn response_length(&self) -> usize {
        self.filters.window.output_cells() * self.filters.count
    }

    /// The channels and the filters of each group.
    fn group_sizes(&self) -> (usize, usize) {
        (self.filters.channels / self.filters.groups, self.filters.count / self.filters.groups)
    }

    /// The number of images, after checking that there are as many responses.
    pub fn count(&self, images: Region, responses: Region) -> usize {
        let count = images.len() / self.image_length();
        assert_eq!(responses.len(), count * self.response_length());
        count
    }

    /// Runs `work` on each batch of `images`, with frames whose halo is zero at first.
    fn each_batch(&self, images: Range<usize>, mut work: impl FnMut(Range<usize>, Region)) {
        let most = if self.image_lines.is_empty() { 0 } else { self.batch.min(images.len()) };
        with_scratch(most * self.frame_length, |frames| {
            frames.fill(0.0);
            let frames = Region::from(frames);
            images
                .clone()
                .step_by(self.batch)
                .for_each(|first| work(first..(first + self.batch).min(images.end), frames));
        });
    }

    /// A lone batch stays whole, for `work` to split. A few are evened out, by shape alone, since sums follow their bounds.
    fn spread(&self, count: usize, work: impl Fn(Range<usize>, Region) + Sync) {
        let (parts, unit) = match count.div_ceil(self.batch) {
            batches @ ..8 => (batches.next_power_of_two().min(count), 1),
            batches => (batches.min(if threads() > 1 { 4 * threads() } else { 1 }), self.batch),
        };
        each(parts, |part| self.each_batch(share(count, unit, parts, part), &work));
    }

    /// Calls `copy` with each line of the images `batch`, and its place in `frames`.
    fn each_line(&self, images: Region, batch: Range<usize>, frames: Region, copy: impl Fn(Region, Region)) {
        let length = self.image_length() / self.image_lines.len();
        for (slot, image) in batch.enumerate() {
            let (image, frame) = (images.row(image, self.image_length()), frames.row(slot, self.frame_length));
            self.image_lines
                .iter()
                .enumerate()
                .for_each(|(line, &start)| copy(image.row(line, length), frame.part(start..start + length)));
        }
    }

    /// The images `batch` as frames.
    fn framed<'a>(&self, images: Region<'a>, batch: Range<usize>, frames: Region<'a>) -> Region<'a> {
        if self.image_lines.is_empty() {
            return images.part(batch.start * self.frame_length..batch.end * self.frame_length);
        }
        self.each_line(images, batch, frames, |line, place| place.copy_from(line));
        frames
    }

    /// Packs a matrix for each group, and for the transpose one for each of its runs.
    pub fn pack(&mut self, taps: Taps, is_transpose: bool) {
        let ((depth, each), isa, length) = (self.group_sizes(), self.isa, self.in_window.len());
        if self.is_depthwise() {
            let lines = self.by_tap.take(length * self.filters.count).chunks_mut(self.filters.count);
            return lines.enumerate().for_each(|(tap, line)| line.copy_from_slice(taps.of(tap).row(0).read()));
        }
        let (runs, run_length) = (if is_transpose { self.runs.len() } else { 1 }, self.run_length);
        self.packed.resize_with(self.filters.groups * runs, Packed::default);
        for (matrix, packed) in self.packed.iter_mut().enumerate() {
            let (first, run) = (matrix / runs * each, matrix % runs * run_length);
            if is_transpose {
                packed.pack(isa, taps.all.block(first..first + each, run..run + run_length), 1);
                continue;
            }
            packed.fill(length, Panels::for_filters(isa, each), |columns, into, step| {
                for (tap, into) in into.chunks_mut(depth * step).enumerate() {
                    taps.of(tap).block(0..depth, first + columns.start..first + columns.end).pack(isa, into, step);
                }
            });
        }
    }

    pub fn is_depthwise(&self) -> bool {
        self.group_sizes() == (1, 1) && self.filters.groups > 1
    }

    fn depthwise_weights(&self) -> Region<'_> {
        self.by_tap.shared(self.in_window.len() * self.filters.count)
    }

    fn depthwise(&self, target: Target, frames: Region, weights: Region, responses: Region) {
        let (channels, windows) = (self.filters.channels, &self.windows[..responses.len() / self.filters.channels]);
        Depthwise { channels, windows, taps: &self.in_window, frames, weights, responses }.compute(self.isa, target);
    }

    fn responses_of<'a>(&self, batch: &Range<usize>, responses: Region<'a>) -> Region<'a> {
        responses.part(batch.start * self.response_length()..batch.end * self.response_length())
    }

    /// Calls `work` for each block of these `cells` of a batch, and each panel of each packed matrix, with the block's
    /// windows and first response, and the matrix's number. It takes only one of several parts of the panels.
    fn each_panel(&self, responses: Region, cells: Range<usize>, (part, parts): (usize, usize), work: &PanelWork) {
        for (start, windows) in cells.clone().step_by(BLOCK_CELLS).zip(self.windows[cells].chunks(BLOCK_CELLS)) {
            let first = responses.start().wrapping_add(start * self.filters.count);
            for (matrix, packed) in self.packed.iter().enumerate() {
                share(packed.panels.count, 1, parts, part)
                    .for_each(|panel| work(windows, first, matrix, packed, panel));
            }
        }
    }

    /// Splits a lone batch between the threads: by its filters if they outweigh its cells, and else by those.
    fn in_parts(&self, responses: Region, work: &PanelWork) {
        let cells = responses.len() / self.filters.count;
        let parts = worth(responses.len() * self.in_window.len(), WORK_PER_THREAD);
        let by_filters = cells < self.filters.count && self.packed[0].panels.count >= 2 * parts;
        each(parts, |part| match by_filters {
            true => self.each_panel(responses, 0..cells, (part, parts), work),
            false => self.each_panel(responses, share(cells, TILE_ROWS, parts, part), (0, 1), work),
        });
    }

    /// The same for work that adds to the windows. A large image is cut into bands by its shape. The windows of neighbours
    /// overlap, so every other band waits its turn.
    fn in_bands(&self, responses: Region, work: &PanelWork) {
        let (slide, cells) = (self.filters.window.0[0], responses.len() / self.filters.count);
        let most_bands = (self.filters.window.output_cells() / (2 * BLOCK_CELLS)).min(MOST_BANDS);
        let bands = (slide.output / slide.span().div_ceil(slide.stride)).min(most_bands).max(1);
        for parity in 0..2 {
            each((bands + 1 - parity) / 2, |task| {
                let band = share(cells, (cells / slide.output).max(1), bands, 2 * task + parity);
                self.each_panel(responses, band, (0, 1), work);
            });
        }
    }

    pub fn respond(&self, count: usize, images: Region, responses: Region) {
        let (depth, each) = self.group_sizes();
        self.spread(count, |batch, frames| {
            let frames = self.framed(images, batch.clone(), frames);
            if self.is_depthwise() {
                let responses = self.responses_of(&batch, responses);
                return self.depthwise(Target::Responses, frames, self.depthwise_weights(), responses);
            }
            self.in_parts(self.responses_of(&batch, responses), &|windows, first, group, packed, panel| {
                let columns = packed.panels.columns(panel);
                let (left, right) = ((frames.start().wrapping_add(group * depth), 0, 1), packed.panel(panel));
                let out = (first.wrapping_add(group * each + columns.start), self.filters.count);
                let strip = Strip::plain([windows.len(), self.run_length, columns.len()], left, right, out, false);
                // SAFETY: frames are sized to hold every window, and `count` checked the responses.
                unsafe { Strip { left_rows: Offsets::Listed(windows), segments: &self.runs, ..strip }.run(self.isa) };
            });
        });
    }

    /// The transpose: each response is spread over its window, one run at a time.
    pub fn spread_back(&self, count: usize, responses: Region, images: Region) {
        let ((depth, each), runs) = (self.group_sizes(), self.runs.len());
        self.add_up_images(count, responses, images, |responses, frames| {
            if self.is_depthwise() {
                return self.depthwise(Target::Frames, frames, self.depthwise_weights(), responses);
            }
            self.in_bands(responses, &|windows, first, matrix, packed, panel| {
                let (group, columns) = (matrix / runs, packed.panels.columns(panel));
                let (left, right) = ((first.wrapping_add(group * each), self.filters.count, 1), packed.panel(panel));
                let out = (frames.start().wrapping_add(group * depth + self.runs[matrix % runs] + columns.start), 0);
                let strip = Strip::plain([windows.len(), each, columns.len()], left, right, out, true);
                // SAFETY: as in `respond`.
                unsafe { Strip { out_rows: Offsets::Listed(windows), ..strip }.run(self.isa) };
            });
        });
    }

    /// Has `add` add each batch's responses to frames of zeros, which then become the images.
    fn add_up_images(&self, count: usize, responses: Region, images: Region, add: impl Fn(Region, Region) + Sync) {
        self.spread(count, |batch, frames| {
            let target = if self.image_lines.is_empty() { self.framed(images, batch.clone(), frames) } else { frames };
            target.write().fill(0.0);
            add(self.responses_of(&batch, responses), target);
            if !self.image_lines.is_empty() {
                self.each_line(images, batch, frames, |line, place| line.copy_from(place));
            }
        });
    }

    /// How many partial sums a gradient of `length` is split into, by shape; and into how many bands each, by threads.
    pub fn partials(&self, count: usize, length: usize) -> (usize, usize) {
        let parts = 1 << (PARTIAL_ELEMENTS / length).min(count.div_ceil(self.batch)).clamp(1, MOST_PARTIALS).ilog2();
        (
            parts,
            if self.is_depthwise() {
                1
            } else {
                threads().div_ceil(parts).min(self.in_window.len().div_ceil(TILE_ROWS))
            },
        )
    }

    /// Writes one band of the filters' gradient over one part of the images to `sum`, as `[taps, depth, filters]`.
    pub fn correlate(
        &self,
        count: usize,
        [images, responses]: [Region; 2],
        (part, parts): (usize, usize),
        (band, bands): (usize, usize),
        sum: Region,
        accumulate: bool,
    ) {
        let (band, filters) = (share(self.in_window.len(), TILE_ROWS, bands, band), self.filters.count);
        let sum = sum.part(band.start * filters..band.end * filters);
        if !accumulate {
            sum.write().fill(0.0);
        }
        self.each_batch(share(count, self.batch, parts, part), |batch, frames| {
            let (responses, frames) = (self.responses_of(&batch, responses), self.framed(images, batch, frames));
            if self.is_depthwise() {
                self.depthwise(Target::Weights, frames, sum, responses);
            } else {
                self.correlate_batch(frames, Matrix::new(responses, filters), band.clone(), sum);
            }
        });
    }

    /// Adds to `sum`, which has a row for each window element of `band` and a column for each filter.
    fn correlate_batch(&self, frames: Region, responses: Matrix, band: Range<usize>, sum: Region) {
        let ((depth, each), slide) = (self.group_sizes(), self.filters.window.0[self.filters.window.0.len() - 1]);
        // Windows far apart fall into few cache sets, so fewer of them stay.
        let cells_per_block =
            if (slide.stride * self.filters.channels).is_multiple_of(128) { BLOCK_CELLS / 4 } else { BLOCK_CELLS };
        let (panels, lines_per_block) = (Panels::new(self.isa, each, 1), (cells_per_block / slide.output).max(1));
        for (block, lines) in self.window_lines[..responses.rows / slide.output].chunks(lines_per_block).enumerate() {
            let first_cell = block * lines_per_block * slide.output;
            let cells = first_cell..first_cell + lines.len() * slide.output;
            for (group, panel) in
                (0..self.filters.groups).flat_map(|group| (0..panels.count).map(move |panel| (group, panel)))
            {
                let columns = group * each + panels.columns(panel).start..group * each + panels.columns(panel).end;
                with_scratch(cells.len() * panels.step(panel), |memory| {
                    let right = as_panel(self.isa, responses.block(cells.clone(), columns.clone()), band.len(), memory);
                    let left = (frames.start().wrapping_add(group * depth), 0, slide.stride * self.filters.channels);
                    let out = (sum.start().wrapping_add(columns.start), self.filters.count);
                    let strip = Strip::plain([band.len(), slide.output, columns.len()], left, right, out, true);
                    let left_rows = Offsets::Listed(&self.in_window[band.clone()]);
                    // SAFETY: as in `respond`; `sum` has a row for each element of the band.
                    unsafe { Strip { left_rows, segments: lines, ..strip }.run(self.isa) };
                });
            }
        }
    }
}
