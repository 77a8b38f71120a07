//! Moving whole rows: along dynamic axes, and through sparse matrices.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{each_vector, load_part, prefetch, store_part};
use super::team::each;
use super::threads::{each_range, share, worth};
use super::{Isa, Region};

/// How many entries ahead the rows of a table are asked for.
const LOOK_AHEAD: usize = 8;

/// `to += scale · from`.
#[inline(always)]
fn add_scaled<S: Simd>(simd: S, to: Region, scale: f32, from: Region) {
    assert_eq!(to.len(), from.len());
    // SAFETY: both regions have the length that is walked.
    each_vector!(simd, to.len(), |start, lanes| unsafe {
        let sum = load_part(simd, from.start().add(start), lanes)
            .mul_add(scale, load_part(simd, to.start().add(start), lanes));
        store_part(simd, sum, to.start().add(start), lanes);
    });
}

/// Copies each row of `out` from its partner in `table`, or zeroes it if that is `u32::MAX`.
pub fn take_rows(partners: &[u32], width: usize, table: Region, out: Region) {
    each_range(partners.len(), width, |rows| {
        for row in rows {
            match partners[row] {
                u32::MAX => out.row(row, width).write().fill(0.0),
                partner => out.row(row, width).copy_from(table.row(partner as usize, width)),
            }
        }
    });
}

/// Fills `out` from the host's rows: row `i` from row `order[i]`, or in order if that is empty.
pub fn load_rows(values: &[f32], order: &[u32], width: usize, out: Region) {
    each_range(values.len() / width, width / 8, |rows| {
        if order.is_empty() {
            let elements = rows.start * width..rows.end * width;
            return out.part(elements.clone()).copy_from_slice(&values[elements]);
        }
        rows.for_each(|row| out.row(row, width).copy_from_slice(&values[order[row] as usize * width..][..width]));
    });
}

/// The adjoint of [`take_rows`].
pub fn spill_rows(isa: Isa, partners: &[u32], width: usize, rows: Region, table: Region) {
    each_range(table.len() / width, rows.len() / (table.len() / width).max(1), |own| {
        table.part(own.start * width..own.end * width).write().fill(0.0);
        dispatch!(isa.0, simd => for (row, &partner) in partners.iter().enumerate() {
            if own.contains(&(partner as usize)) {
                add_scaled(simd, table.row(partner as usize, width), 1.0, rows.row(row, width));
            }
        });
    });
}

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

    /// Which of its sample's vectors an entry belongs to, and its row in a table of `length`.
    #[inline(always)]
    fn locate(self, entry: usize, length: usize) -> (usize, usize) {
        let index = self.indices[entry] as usize;
        if self.per_sample == 1 { (0, index) } else { (index / length, index % length) }
    }

    /// Asks for the table row of a later entry, if `wanted` says so.
    #[inline(always)]
    fn look_ahead(self, entry: usize, table: Region, width: usize, wanted: impl Fn(usize) -> bool) {
        if let Some(index) =
            self.indices.get(entry + LOOK_AHEAD).map(|&index| index as usize).filter(|&index| wanted(index))
        {
            (0..width.min(256)).step_by(16).for_each(|line| prefetch(table.start().wrapping_add(index * width + line)));
        }
    }

    /// `out = self · table`, for rows of `width`.
    pub fn look_up(self, isa: Isa, width: usize, table: Region, out: Region) {
        let length = table.len() / width;
        each_range(self.count(), width * self.indices.len().div_ceil(self.count().max(1)), |rows| {
            dispatch!(isa.0, simd => for row in rows {
                           let sums = out.row(row, width * self.per_sample);
                           sums.write().fill(0.0);
                           for entry in self.entries(row) {
                               self.look_ahead(entry, table, width, |_| true);
                               let (vector, index) = self.locate(entry, length);
            add_scaled(simd, sums.row(vector, width), self.values[entry], table.row(index, width));
                           }
                       });
        });
    }

    /// `table += selfᵀ · rows`. Each thread owns a range of the table, so sums keep their order.
    pub fn add_to_table(self, isa: Isa, width: usize, rows: Region, table: Region) {
        let (parts, length) = (worth(self.indices.len() * width, 1 << 14), table.len() / width);
        each(parts, |part| {
            let own = share(length, 1, parts, part);
            dispatch!(isa.0, simd => for row in 0..self.count() {
                for entry in self.entries(row) {
                    self.look_ahead(entry, table, width, |index| own.contains(&index));
                    let (vector, index) = self.locate(entry, length);
                    if own.contains(&index) {
                        add_scaled(simd, table.row(index, width), self.values[entry], rows.row(row * self.per_sample + vector, width));
                    }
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
