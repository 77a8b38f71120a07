//! Pooling in either direction, over a table that links each cell of the result to cells of the operand.

use super::gpu::Table;
use super::sparse::Groups;
use super::{Address, Function, Gpu, Queue};
use crate::diag::Result;
use crate::kernels::Window;

pub struct Pooler {
    function: Function,
    starts: Table,
    links: Table,
    /// Of the result, and of the operand.
    cells: [usize; 2],
    channels: usize,
    gives_image: bool,
}

impl Pooler {
    /// It writes the winners.
    pub fn largest(gpu: &Gpu, window: &Window, channels: usize) -> Result<Self> {
        Self::new(gpu, "pool_largest", window, channels, false)
    }

    /// Sums each window, or only takes its winner.
    pub fn collecting(gpu: &Gpu, window: &Window, channels: usize) -> Result<Self> {
        Self::new(gpu, "pool_sum", window, channels, false)
    }

    /// The adjoint of [`Pooler::collecting`].
    pub fn distributing(gpu: &Gpu, window: &Window, channels: usize) -> Result<Self> {
        Self::new(gpu, "pool_sum", window, channels, true)
    }

    fn new(gpu: &Gpu, kernel: &str, window: &Window, channels: usize, gives_image: bool) -> Result<Self> {
        let (taps, mut cells) = (window.taps() as u32, [window.output_cells(), window.input_cells()]);
        if gives_image {
            cells.reverse();
        }
        let link = |(at, cell): (u32, u32)| match gives_image {
            true => (cell, [at / taps, at % taps]),
            false => (at / taps, [cell, at % taps]),
        };
        let links: Vec<_> = (0..).zip(window.cells()).filter(|&(_, cell)| cell != u32::MAX).map(link).collect();
        let mut groups = Groups::default();
        groups.sort(cells[0], links.iter().copied());
        let (starts, links) = (gpu.table(&groups.starts)?, gpu.table(groups.items.as_flattened())?);
        Ok(Self { function: gpu.library(kernel), starts, links, cells, channels, gives_image })
    }

    /// The result has `count` elements.
    pub fn record(&self, queue: &mut Queue, result: Address, operand: Address, winners: Option<Address>, count: usize) {
        let addresses = [result, operand, winners.unwrap_or(0), self.starts.address, self.links.address];
        let sizes = [self.cells[0], self.cells[1], self.channels, count, usize::from(!self.gives_image)];
        queue.for_each(&self.function, count, addresses.into_iter().chain(sizes.map(|size| size as u64)));
    }
}
