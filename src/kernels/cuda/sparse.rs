//! Products with sparse rows. Their pattern is on the host, which sorts it so that no two threads add to one element.

use std::ops::Range;

use super::{Address, Function, Gpu, Queue};
use crate::diag::Result;

/// As in `sparse.cu`: the entries that are summed ahead if they all go to one row of a table.
const RUN: usize = 32;
pub(super) const SOURCE: &str = include_str!("sparse.cu");

/// Some rows of a matrix whose row `r` has the entries `starts[r]..starts[r + 1]`.
pub struct SparseRows<'a> {
    pub starts: &'a [u32],
    pub indices: &'a [u32],
    pub values: &'a [f32],
    pub rows: Range<usize>,
    pub width: usize,
}

impl SparseRows<'_> {
    /// With each row cut into vectors of `length`: for each entry its vector, its index there, and its value's bits.
    fn entries(&self, length: usize) -> impl Iterator<Item = [u32; 3]> + Clone {
        let (per_row, length) = ((self.width / length) as u32, length as u32);
        (0u32..).zip(self.rows.clone()).flat_map(move |(number, row)| {
            (self.starts[row] as usize..self.starts[row + 1] as usize).map(move |entry| {
                let index = self.indices[entry];
                [number * per_row + index / length, index % length, self.values[entry].to_bits()]
            })
        })
    }

    /// The addresses of the starts of these rows, of the indices and of the values.
    fn stage(&self, queue: &mut Queue) -> Result<[Address; 3]> {
        let [starts, indices, values] =
            queue.stage_once([self.starts, self.indices, bytemuck::cast_slice(self.values)])?;
        Ok([starts + (size_of::<u32>() * self.rows.start) as u64, indices, values])
    }
}

/// Items by key. Those of key `k` are at `starts[k]..starts[k + 1]`, in the order in which they came.
#[derive(Default)]
pub(super) struct Groups<T> {
    pub starts: Vec<u32>,
    pub items: Vec<T>,
}

impl<T: Copy + Default> Groups<T> {
    /// The items' keys are below `keys`.
    pub fn sort(&mut self, keys: usize, items: impl Iterator<Item = (u32, T)> + Clone) {
        let starts = &mut self.starts;
        starts.clear();
        starts.resize(keys + 2, 0);
        items.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
        (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
        self.items.resize(starts[keys + 1] as usize, T::default());
        for (key, item) in items {
            self.items[starts[key as usize + 1] as usize] = item;
            starts[key as usize + 1] += 1;
        }
        starts.pop();
    }
}

pub struct SparseKernels {
    look_up: Function,
    dot: Function,
    add_scaled: Function,
    indices: Groups<u32>,
    values: Groups<u32>,
}

impl SparseKernels {
    pub fn new(gpu: &Gpu) -> Self {
        let [look_up, dot, add_scaled] = ["look_up", "sparse_dot", "add_scaled"].map(|name| gpu.function(SOURCE, name));
        Self { look_up, dot, add_scaled, indices: Groups::default(), values: Groups::default() }
    }

    /// `x · table`.
    pub fn look_up(
        &mut self,
        queue: &mut Queue,
        result: Address,
        table: Address,
        x: &SparseRows,
        [length, width]: [usize; 2],
    ) -> Result<()> {
        let vectors = x.rows.len() * (x.width / length);
        let [starts, indices, values] = if x.width == length {
            x.stage(queue)?
        } else {
            self.indices.sort(vectors, x.entries(length).map(|[vector, index, _]| (vector, index)));
            self.values.sort(vectors, x.entries(length).map(|[vector, _, value]| (vector, value)));
            queue.stage_all([&self.indices.starts, &self.indices.items, &self.values.items])?
        };
        let count = vectors * width;
        queue.for_each(&self.look_up, count, [result, table, starts, indices, values, width as u64, count as u64]);
        Ok(())
    }

    /// Sums each row of `source` into the row of `result` that is its partner, if it has one.
    pub fn spill(
        &mut self,
        queue: &mut Queue,
        result: Address,
        source: Address,
        partners: &[u32],
        [rows, width]: [usize; 2],
    ) -> Result<()> {
        self.indices.sort(rows, partners.iter().copied().zip(0..).filter(|&(partner, _)| partner != u32::MAX));
        let ([starts, sources], count) = (queue.stage_all([&self.indices.starts, &self.indices.items])?, rows * width);
        queue.for_each(&self.look_up, count, [result, source, starts, sources, 0, width as u64, count as u64]);
        Ok(())
    }

    pub fn dot(&self, queue: &mut Queue, result: Address, dense: Address, x: &SparseRows) -> Result<()> {
        for_each_row(queue, &self.dot, [result, dense], x)
    }

    /// Adds each row of `x`, times its scale, to `dense`.
    pub fn add_scaled(&self, queue: &mut Queue, dense: Address, scales: Address, x: &SparseRows) -> Result<()> {
        for_each_row(queue, &self.add_scaled, [dense, scales], x)
    }
}

fn for_each_row(queue: &mut Queue, function: &Function, buffers: [Address; 2], x: &SparseRows) -> Result<()> {
    let (lists, sizes) = (x.stage(queue)?, [x.width as u64, x.rows.len() as u64]);
    queue.for_each(function, x.rows.len(), buffers.into_iter().chain(lists).chain(sizes));
    Ok(())
}

/// `table += xᵀ · rows`. A row of the table that many entries name is summed in parts, side by side.
pub struct TableAdder {
    sum_runs: Function,
    add_to_table: Function,
    /// For each row of the table: zero, except while entries are being sorted.
    tallies: Vec<u32>,
    named: Vec<u32>,
}

impl TableAdder {
    pub fn new(gpu: &Gpu) -> Self {
        let [sum_runs, add_to_table] = ["sum_runs", "add_to_table"].map(|name| gpu.function(SOURCE, name));
        Self { sum_runs, add_to_table, tallies: Vec::new(), named: Vec::new() }
    }

    pub fn record(
        &mut self,
        queue: &mut Queue,
        table: Address,
        rows: Address,
        x: &SparseRows,
        [length, width]: [usize; 2],
    ) -> Result<()> {
        // Rounded up, so that the launch stays the same while the number varies a little.
        let entries = (x.starts[x.rows.end] - x.starts[x.rows.start]) as usize;
        let entries = entries.next_multiple_of((entries.next_power_of_two() / 8).max(RUN));
        let (count, in_runs) = (entries * width, entries / RUN * width);
        let runs = queue.scratch(size_of::<f32>() * in_runs)?;
        let (sorted, memory) = queue.stage_with(entries)?;
        self.sort(x, length, memory);
        queue.for_each(&self.sum_runs, in_runs, [runs, rows, sorted, width as u64, in_runs as u64]);
        queue.for_each(&self.add_to_table, count, [table, rows, runs, sorted, width as u64, count as u64]);
        Ok(())
    }

    /// Writes an `Entry` of `sparse.cu` for each. This takes no time for the rows of the table that none names.
    fn sort(&mut self, x: &SparseRows, length: usize, sorted: &mut [[u32; 4]]) {
        self.tallies.resize(length, 0);
        x.entries(length).for_each(|[_, row, _]| {
            self.named.extend((self.tallies[row as usize] == 0).then_some(row));
            self.tallies[row as usize] += 1;
        });
        let mut total = 0;
        for &row in &self.named {
            total += std::mem::replace(&mut self.tallies[row as usize], total);
        }
        x.entries(length).for_each(|[source, row, scale]| {
            sorted[self.tallies[row as usize] as usize] = [row, source, scale, 0];
            self.tallies[row as usize] += 1;
        });
        let mut first = 0;
        for row in self.named.drain(..) {
            let end = std::mem::take(&mut self.tallies[row as usize]);
            sorted[std::mem::replace(&mut first, end) as usize][3] = end;
        }
        sorted[total as usize..].fill([u32::MAX, 0, 0, 0]);
    }
}
