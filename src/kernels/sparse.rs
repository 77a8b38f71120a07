//! Products of sparse samples with a table, and with dense rows.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};

use super::ahead::LINE;
use super::rows::add_scaled;
use super::simd::prefetch;
use super::team::each;
use super::threads::{share, with_scratch, worth};
use super::{Isa, Matrix, Region};

/// How many entries ahead the rows of a table are asked for.
const LOOK_AHEAD: usize = 24;
const MANY_ENTRIES: usize = 8;
const LARGE_TABLE: usize = 1 << 18;

/// An entry's row of the table, the number of its vector, and the bits of its value.
type Entry = [u32; 3];

/// Sparse samples in compressed rows.
#[derive(Clone, Copy)]
pub struct SparseRows<'a> {
    pub starts: &'a [u32],
    pub indices: &'a [u32],
    pub values: &'a [f32],
    /// How many vectors over a table's rows each sample consists of.
    pub per_sample: usize,
}

impl SparseRows<'_> {
    fn count(self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    fn entries(self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// Which of its sample's vectors an index belongs to, and its row in a table of `length`.
    #[inline(always)]
    fn locate(self, index: usize, length: usize) -> (usize, usize) {
        if self.per_sample == 1 { (0, index) } else { (index / length, index % length) }
    }

    /// Lends `work` room for the entries of `rows`, and one more.
    fn with_list(self, rows: &Range<usize>, work: impl FnOnce(&mut [Entry])) {
        let count = (self.starts[rows.end] - self.starts[rows.start]) as usize;
        with_scratch(3 * (count + 1), |memory| work(bytemuck::cast_slice_mut(memory)));
    }

    /// Lists the entries of `row` that name one of the rows `own` in a table of `length`, and returns their number.
    #[inline(always)]
    fn list(self, row: usize, own: &Range<usize>, length: usize, list: &mut [Entry]) -> usize {
        let (entries, first, owned, mut count) = (self.entries(row), own.start, own.len(), 0);
        for (&index, value) in self.indices[entries.clone()].iter().zip(&self.values[entries]) {
            let (vector, index) = self.locate(index as usize, length);
            // Whose an entry is cannot be predicted, so there is no branch on it.
            list[count] = [index as u32, (row * self.per_sample + vector) as u32, value.to_bits()];
            count += usize::from(index.wrapping_sub(first) < owned);
        }
        count
    }

    /// Transfers the entries of `rows` that name the table's rows `own`; into vectors, from zero. Listing them overlaps the
    /// wait for those rows.
    fn transfer<const TO_TABLE: bool>(
        self,
        isa: Isa,
        rows: Range<usize>,
        own: Range<usize>,
        width: usize,
        vectors: Region,
        table: Region,
    ) {
        let length = table.len() / width;
        self.with_list(&rows, |list| {
            dispatch!(isa.0, simd => {
                let (mut rows, mut count) = (rows.clone(), 0);
                for at in 0.. {
                    while count <= at && let Some(row) = rows.next() {
                        if !TO_TABLE {
                            vectors.row(row, width * self.per_sample).write().fill(0.0);
                        }
                        count += self.list(row, &own, length, &mut list[count..]);
                    }
                    if at < count {
                        let start = table.start().wrapping_add(list[at][0] as usize * width);
                        (0..width.min(256).div_ceil(LINE)).for_each(|line| prefetch(start.wrapping_add(line * LINE)));
                    }
                    match at.checked_sub(LOOK_AHEAD) {
                        Some(due) if due >= count => break,
                        Some(due) => transfer::<_, TO_TABLE>(simd, list[due], width, vectors, (table, 0)),
                        None => {}
                    }
                }
            })
        });
    }

    fn entry_count(self) -> usize {
        (self.starts[self.count()] - self.starts[0]) as usize
    }

    /// `out = self · table`, for rows of `width`. Where samples have many entries, the table's two halves are summed
    /// apart: then its rows are read by the core that will update them.
    pub fn look_up(self, isa: Isa, width: usize, table: Region, out: Region) {
        let halves =
            if self.entry_count() >= MANY_ENTRIES * out.len() / width && table.len() >= LARGE_TABLE { 2 } else { 1 };
        let parts = worth(self.entry_count() * width, 1 << 14).div_ceil(halves);
        with_scratch((halves - 1) * out.len(), |lower| {
            let sums = [out, lower.into()];
            each(halves * parts, |task| {
                let (half, rows) = (task / parts, share(self.count(), 1, parts, task % parts));
                let own = share(table.len() / width, 1, halves, half);
                self.transfer::<false>(isa, rows, own, width, sums[half], table);
            });
            if halves > 1 {
                Matrix::new(out, width).add(isa, Matrix::new(sums[1], width));
            }
        });
    }

    /// `table += selfᵀ · rows`. Each thread owns a range of the table, so sums keep their order.
    pub fn add_to_table(self, isa: Isa, width: usize, rows: Region, table: Region) {
        let parts = worth(self.entry_count() * width, 1 << 14);
        each(parts, |part| {
            Matrix::new(rows, width).fetch_if_small();
            let own = share(table.len() / width, 1, parts, part);
            self.transfer::<true>(isa, 0..self.count(), own, width, rows, table);
        });
    }

    /// Calls `work` with the first row of each block of the rows `own` of `selfᵀ · rows`, and that block. The table has
    /// `length` rows.
    pub(super) fn each_block_of_gradient(
        self,
        isa: Isa,
        (rows, width): (Region, usize),
        (own, length): (Range<usize>, usize),
        block_rows: usize,
        work: impl Fn(usize, Region),
    ) {
        self.with_list(&(0..self.count()), |list| {
            let count =
                (0..self.count()).fold(0, |count, row| count + self.list(row, &own, length, &mut list[count..]));
            let entries = &mut list[..count];
            entries.sort_unstable();
            with_scratch(block_rows * width, |block| {
                block.fill(0.0);
                let (block, mut rest) = (Region::from(block), &*entries);
                for first in own.clone().step_by(block_rows) {
                    let end = (first + block_rows).min(own.end);
                    let entries;
                    (entries, rest) = rest.split_at(rest.partition_point(|entry| (entry[0] as usize) < end));
                    dispatch!(isa.0, simd => for &entry in entries {
                        transfer::<_, true>(simd, entry, width, rows, (block, first));
                    });
                    work(first, block.part(0..(end - first) * width));
                    entries.iter().for_each(|entry| block.row(entry[0] as usize - first, width).write().fill(0.0));
                }
            });
        });
    }

    /// Each row's dot product with its row of `dense`.
    pub fn dot(self, width: usize, dense: Region, out: Region) {
        out.fill_with(|row| {
            self.entries(row)
                .map(|entry| self.values[entry] * dense.get(row * width + self.indices[entry] as usize))
                .sum()
        });
    }

    /// Adds each row, times its scale, to its row of `dense`.
    pub fn add_scaled(self, width: usize, scales: Region, dense: Region) {
        for row in 0..self.count() {
            let line = dense.row(row, width).write();
            self.entries(row)
                .for_each(|entry| line[self.indices[entry] as usize] += scales.get(row) * self.values[entry]);
        }
    }
}

/// Adds an entry's row of the table, times its value, to its vector; or the other way round. The table's memory begins
/// with its row `first`.
#[inline(always)]
fn transfer<S: Simd, const TO_TABLE: bool>(
    simd: S,
    [index, vector, value]: Entry,
    width: usize,
    vectors: Region,
    (table, first): (Region, usize),
) {
    let (line, vector) = (table.row(index as usize - first, width), vectors.row(vector as usize, width));
    let (to, from) = if TO_TABLE { (line, vector) } else { (vector, line) };
    add_scaled(simd, to, f32::from_bits(value), from);
}
