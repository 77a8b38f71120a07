//! Direct convolution, channels last, on the product tile.
//!
//! A few images at a time are given a halo of zeros in scratch memory. In such a frame every window is a fixed set of
//! contiguous runs, so tables of offsets let the tile read (or add to) windows in place, and nothing is unfolded.

use std::ops::Range;

use super::product::{Packed, Panels};
use super::team::{each, threads};
use super::threads::{share, with_scratch};
use super::tile::{Offsets, Strip, TILE_ROWS};
use super::{Filters, Isa, Matrix, Region};

/// Output cells that are worked on together, so that their windows stay in the first-level cache.
const BLOCK_CELLS: usize = 256;
/// The partial sums of the filters' gradient may take this many elements, in at most so many copies.
const PARTIAL_ELEMENTS: usize = 1 << 21;
const MOST_PARTIALS: usize = 16;

pub struct Convolver {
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
    /// For each element of a window, its offset in the window and in a filter.
    in_window: Vec<usize>,
    in_filter: Vec<usize>,
    packed: Vec<Packed>,
}

/// The offsets of all points of a grid, whose axes are (count, distance), in row-major order.
fn grid(start: usize, axes: impl IntoIterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.into_iter().fold(vec![start], |points, (count, distance)| {
        points.iter().flat_map(|point| (0..count).map(move |index| point + index * distance)).collect()
    })
}

impl Convolver {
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
            in_filter: grid(0, [(window.taps(), 1), (depth, window.taps())]),
            packed: Vec::new(),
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

    /// The number of images, after checking that the three operands agree.
    fn count(&self, images: Region, weights: Region, responses: Region) -> usize {
        let count = images.len() / self.image_length();
        assert!(
            responses.len() == count * self.response_length()
                && weights.len() == self.filters.count * self.in_window.len()
        );
        count
    }

    /// Runs `work` on each batch of `images`, with frames whose halo is zero at first.
    fn each_batch(&self, images: Range<usize>, mut work: impl FnMut(Range<usize>, Region)) {
        with_scratch(if self.image_lines.is_empty() { 0 } else { self.batch * self.frame_length }, |frames| {
            frames.fill(0.0);
            let frames = Region::from(frames);
            images
                .clone()
                .step_by(self.batch)
                .for_each(|first| work(first..(first + self.batch).min(images.end), frames));
        });
    }

    fn spread(&self, count: usize, work: impl Fn(Range<usize>, Region) + Sync) {
        let parts = count.div_ceil(self.batch).min(4 * threads());
        each(parts, |part| self.each_batch(share(count, self.batch, parts, part), &work));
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

    /// Packs `count` matrices, whose elements `index(matrix, row, column)` finds among `weights`.
    fn pack(
        &mut self,
        weights: Region,
        count: usize,
        shape: [usize; 2],
        index: impl Fn(&[usize], usize, usize, usize) -> usize + Sync,
    ) {
        let (weights, in_filter) = (weights.read(), &self.in_filter);
        self.packed.resize_with(count, Packed::default);
        for (matrix, packed) in self.packed.iter_mut().enumerate() {
            packed.fill(shape[0], Panels::new(self.isa, shape[1], 1), |columns, into, step| {
                for (row, line) in into.chunks_exact_mut(step).enumerate() {
                    line.iter_mut()
                        .zip(columns.clone())
                        .for_each(|(to, column)| *to = weights[index(in_filter, matrix, row, column)]);
                }
            });
        }
    }

    pub fn respond(&mut self, images: Region, weights: Region, responses: Region) {
        let (count, (depth, each), length) =
            (self.count(images, weights, responses), self.group_sizes(), self.in_window.len());
        self.pack(weights, self.filters.groups, [length, each], |in_filter, group, element, filter| {
            (group * each + filter) * length + in_filter[element]
        });
        self.spread(count, |batch, frames| {
            let (cells, first_cell) =
                (batch.len() * self.filters.window.output_cells(), batch.start * self.filters.window.output_cells());
            let frames = self.framed(images, batch, frames);
            for (block, windows) in self.windows[..cells].chunks(BLOCK_CELLS).enumerate() {
                for (group, packed) in self.packed.iter().enumerate() {
                    for panel in 0..packed.panels.count {
                        let columns = packed.panels.columns(panel);
                        let strip = Strip {
                            rows: windows.len(),
                            columns: columns.len(),
                            left: frames.start().wrapping_add(group * depth),
                            left_rows: Offsets::Listed(windows),
                            segments: &self.runs,
                            length: self.run_length,
                            left_step: 1,
                            right: packed.panel(panel),
                            right_step: packed.panels.step(panel),
                            out: responses.start().wrapping_add(
                                (first_cell + block * BLOCK_CELLS) * self.filters.count + group * each + columns.start,
                            ),
                            out_rows: Offsets::Every(self.filters.count),
                            accumulate: false,
                        };
                        // SAFETY: frames are sized to hold every window, and `count` checked the responses.
                        unsafe { strip.run(self.isa) };
                    }
                }
            }
        });
    }

    /// The transpose: each response is spread over its window, one run at a time.
    pub fn spread_back(&mut self, weights: Region, responses: Region, images: Region) {
        let (count, (depth, each), length) =
            (self.count(images, weights, responses), self.group_sizes(), self.in_window.len());
        let (runs, run_length) = (self.runs.len(), self.run_length);
        self.pack(weights, self.filters.groups * runs, [each, run_length], |in_filter, matrix, filter, element| {
            (matrix / runs * each + filter) * length + in_filter[matrix % runs * run_length + element]
        });
        self.spread(count, |batch, frames| {
            let (cells, first_cell) =
                (batch.len() * self.filters.window.output_cells(), batch.start * self.filters.window.output_cells());
            let target = if self.image_lines.is_empty() { self.framed(images, batch.clone(), frames) } else { frames };
            target.write().fill(0.0);
            for (block, windows) in self.windows[..cells].chunks(BLOCK_CELLS).enumerate() {
                for (matrix, packed) in self.packed.iter().enumerate() {
                    let (group, run) = (matrix / runs, self.runs[matrix % runs]);
                    for panel in 0..packed.panels.count {
                        let columns = packed.panels.columns(panel);
                        let strip = Strip {
                            rows: windows.len(),
                            columns: columns.len(),
                            left: responses
                                .start()
                                .wrapping_add((first_cell + block * BLOCK_CELLS) * self.filters.count + group * each),
                            left_rows: Offsets::Every(self.filters.count),
                            segments: &[0],
                            length: each,
                            left_step: 1,
                            right: packed.panel(panel),
                            right_step: packed.panels.step(panel),
                            out: target.start().wrapping_add(group * depth + run + columns.start),
                            out_rows: Offsets::Listed(windows),
                            accumulate: true,
                        };
                        // SAFETY: as in `respond`.
                        unsafe { strip.run(self.isa) };
                    }
                }
            }
            if !self.image_lines.is_empty() {
                self.each_line(images, batch, frames, |line, place| line.copy_from(place));
            }
        });
    }

    /// The gradient of the filters, summed over all images.
    pub fn correlate(&self, images: Region, responses: Region, weights: Region) {
        let (count, length, filters) =
            (self.count(images, weights, responses), self.in_window.len(), self.filters.count);
        let partials =
            (PARTIAL_ELEMENTS / weights.len()).clamp(1, MOST_PARTIALS).min(count.div_ceil(self.batch).max(1));
        let bands = threads().div_ceil(partials).min(length.div_ceil(TILE_ROWS));
        with_scratch(partials * weights.len(), |sums| {
            let sums = Region::from(sums);
            each(partials * bands, |task| {
                let band = share(length, TILE_ROWS, bands, task % bands);
                let sum = sums.row(task / bands, weights.len()).part(band.start * filters..band.end * filters);
                sum.write().fill(0.0);
                self.each_batch(share(count, self.batch, partials, task / bands), |batch, frames| {
                    let responses =
                        responses.part(batch.start * self.response_length()..batch.end * self.response_length());
                    self.correlate_batch(
                        self.framed(images, batch, frames),
                        Matrix::new(responses, filters),
                        band.clone(),
                        sum,
                    );
                });
            });
            let (total, others) = sums.write().split_at_mut(weights.len());
            others
                .chunks_exact(weights.len())
                .for_each(|other| total.iter_mut().zip(other).for_each(|(total, other)| *total += other));
            for (filter, gradient) in weights.write().chunks_exact_mut(length).enumerate() {
                self.in_filter
                    .iter()
                    .enumerate()
                    .for_each(|(element, &place)| gradient[place] = total[element * filters + filter]);
            }
        });
    }

    /// Adds to `sum`, which has a row for each window element of `band` and a column for each filter.
    fn correlate_batch(&self, frames: Region, responses: Matrix, band: Range<usize>, sum: Region) {
        let ((depth, each), slide) = (self.group_sizes(), self.filters.window.0[self.filters.window.0.len() - 1]);
        let (panels, lines_per_block) = (Panels::new(self.isa, each, 1), (BLOCK_CELLS / slide.output).max(1));
        for (block, lines) in self.window_lines[..responses.rows / slide.output].chunks(lines_per_block).enumerate() {
            let first_cell = block * lines_per_block * slide.output;
            let cells = first_cell..first_cell + lines.len() * slide.output;
            for (group, panel) in
                (0..self.filters.groups).flat_map(|group| (0..panels.count).map(move |panel| (group, panel)))
            {
                let columns = group * each + panels.columns(panel).start..group * each + panels.columns(panel).end;
                with_scratch(cells.len() * panels.step(panel), |memory| {
                    let (right, right_step) = super::product::as_panel(
                        self.isa,
                        responses.block(cells.clone(), columns.clone()),
                        band.len(),
                        memory,
                    );
                    let strip = Strip {
                        rows: band.len(),
                        columns: columns.len(),
                        left: frames.start().wrapping_add(group * depth),
                        left_rows: Offsets::Listed(&self.in_window[band.clone()]),
                        segments: lines,
                        length: slide.output,
                        left_step: slide.stride * self.filters.channels,
                        right,
                        right_step,
                        out: sum.start().wrapping_add(columns.start),
                        out_rows: Offsets::Every(self.filters.count),
                        accumulate: true,
                    };
                    // SAFETY: as in `respond`; `sum` has a row for each element of the band.
                    unsafe { strip.run(self.isa) };
                });
            }
        }
    }
}
