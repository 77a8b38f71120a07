//! Convolution, channels last. What cuDNN cannot take as it is passes through scratch memory: the filters, which users
//! have channels first, and images whose padding is uneven.

use std::collections::HashMap;
use std::sync::Arc;

use super::dnn::Prepared;
use super::gpu::Table;
use super::queue::Action;
use super::{Address, Function, Gpu, Queue};
use crate::diag::Result;
use crate::kernels::{Filters, Slide, Window};

/// Of each part of the scratch memory, in bytes.
const ALIGNMENT: usize = 1024;

/// Which of image, filters and response is computed from the other two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Image,
    Filters,
    Response,
}

pub struct Convolver {
    /// As cuDNN gets them, with even padding.
    filters: Filters,
    pass: Pass,
    uses_tensor_cores: bool,
    transpose: Function,
    /// Pads the images, or crops them if they are the result.
    reframer: Option<Reframer>,
    /// By the number of images. `None` if cuDNN has no algorithm.
    prepared: HashMap<usize, Option<Arc<Prepared>>>,
}

struct Reframer {
    take_cells: Function,
    sources: Table,
    /// Of an image before and after.
    cells: [usize; 2],
}

/// The slide as cuDNN can express it, and the one that copies the image's cells to where that expects them.
fn evened(slide: Slide) -> (Slide, Slide) {
    let before = usize::try_from(slide.before).ok().filter(|&before| before < slide.span());
    let room = before.and_then(|before| (slide.input + 2 * before).checked_sub(slide.span()));
    let (input, own, ahead) = match room.is_some_and(|room| room / slide.stride + 1 == slide.output) {
        true => (slide.input, slide.before, 0),
        false => ((slide.output - 1) * slide.stride + slide.span(), 0, slide.before),
    };
    let copy = Slide { input: slide.input, output: input, size: 1, stride: 1, dilation: 1, before: ahead };
    (Slide { input, before: own, ..slide }, copy)
}

impl Convolver {
    pub fn new(gpu: &Gpu, filters: &Filters, pass: Pass, uses_tensor_cores: bool) -> Result<Self> {
        let (slides, copies): (Vec<_>, Vec<_>) = filters.window.0.iter().copied().map(evened).unzip();
        let reversed = |copy: Slide| Slide { input: copy.output, output: copy.input, before: -copy.before, ..copy };
        let copy = Window(if pass == Pass::Image { copies.into_iter().map(reversed).collect() } else { copies });
        let reframer = || -> Result<Reframer> {
            let (sources, cells) = (copy.cells().collect::<Vec<_>>(), [copy.input_cells(), copy.output_cells()]);
            Ok(Reframer { take_cells: gpu.library("take_cells"), sources: gpu.table(&sources)?, cells })
        };
        Ok(Self {
            reframer: (slides != filters.window.0).then(reframer).transpose()?,
            filters: Filters { window: Window(slides), ..*filters },
            pass,
            uses_tensor_cores,
            transpose: gpu.library("transpose"),
            prepared: HashMap::new(),
        })
    }

    /// Takes the addresses of `count` images, of the filters and of the responses. Returns whether cuDNN can do it.
    pub fn record(&mut self, queue: &mut Queue, count: usize, addresses: [Address; 3]) -> Result<bool> {
        let ([images, weights, responses], pass) = (addresses, self.pass);
        let (depth, taps) = (self.filters.channels / self.filters.groups, self.filters.window.taps());
        let elements = self.filters.count * depth * taps;
        if count == 0 {
            queue.fill(weights, 0.0, if pass == Pass::Filters { elements } else { 0 });
            return Ok(true);
        }
        let Some(prepared) = self.prepare(queue, count)? else { return Ok(false) };
        let framed = self.reframer.as_ref().map_or(0, |_| self.filters.window.input_cells() * self.filters.channels);
        let rooms = [elements, count * framed].map(|numbers| (size_of::<f32>() * numbers).next_multiple_of(ALIGNMENT));
        let scratch = queue.scratch(rooms[0] + rooms[1] + prepared.workspace_bytes)?;
        let turned = if depth == 1 || taps == 1 { weights } else { scratch };
        let padded = if self.reframer.is_some() { scratch + rooms[0] as u64 } else { images };

        if pass != Pass::Filters {
            self.turn(queue, [turned, weights], [depth, taps]);
        }
        if pass != Pass::Image {
            self.reframe(queue, [padded, images], count);
        }
        queue.push(Action::Convolve(prepared), [padded, turned, responses, scratch + (rooms[0] + rooms[1]) as u64]);
        match pass {
            Pass::Filters => self.turn(queue, [weights, turned], [taps, depth]),
            Pass::Image => self.reframe(queue, [images, padded], count),
            Pass::Response => {}
        }
        Ok(true)
    }

    fn prepare(&mut self, queue: &mut Queue, count: usize) -> Result<Option<Arc<Prepared>>> {
        if !self.prepared.contains_key(&count) {
            let prepared =
                Prepared::new(queue.player().dnn()?, &self.filters, self.pass, self.uses_tensor_cores, count)?;
            self.prepared.insert(count, prepared.map(Arc::new));
        }
        Ok(self.prepared[&count].clone())
    }

    /// Transposes each filter.
    fn turn(&self, queue: &mut Queue, [to, from]: [Address; 2], [rows, columns]: [usize; 2]) {
        let count = if to == from { 0 } else { self.filters.count * rows * columns };
        queue.for_each(&self.transpose, count, [to, from, rows as u64, columns as u64, count as u64]);
    }

    fn reframe(&self, queue: &mut Queue, [to, from]: [Address; 2], images: usize) {
        let Some(Reframer { take_cells, sources, cells }) = &self.reframer else { return };
        let count = images * cells[1] * self.filters.channels;
        let sizes = [cells[1], cells[0], self.filters.channels, count].map(|size| size as u64);
        queue.for_each(take_cells, count, [to, from, sources.address].into_iter().chain(sizes));
    }
}
