//! Moving and adding whole rows.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::simd::{each_vector, load_part, store_part};
use super::threads::each_range;
use super::{Fold, Isa, Region, Side};

/// `to += scale · from`.
#[inline(always)]
pub(super) fn add_scaled<S: Simd>(simd: S, to: Region, scale: f32, from: Region) {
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

/// Folds the start of each of `rows`, which are `pitch` apart, into `out`. That may be the first of them.
pub fn fold_rows(isa: Isa, fold: Fold, rows: Region, pitch: usize, out: Region) {
    each_range(out.len(), rows.len() / pitch, |own| {
        let (total, part) = (out.part(own.clone()), |row: usize| rows.row(row, pitch).part(own.clone()));
        total.copy_from(part(0));
        dispatch!(isa.0, simd => for row in 1..rows.len() / pitch {
            match fold {
                Fold::Sum => add_scaled(simd, total, 1.0, part(row)),
                Fold::Max => keep_larger(total, part(row)),
            }
        });
    });
}

/// Makes each row of `out` the largest of a sequence's `rows`, element by element, or zeros if it has none.
pub fn largest_rows(isa: Isa, sequences: &Side, width: usize, rows: Region, out: Region) {
    let count = out.len() / width;
    each_range(count, rows.len() / count.max(1), |own| {
        dispatch!(isa.0, _simd => for sequence in own {
            let (steps, peak) = (sequences.of(sequence), out.row(sequence, width));
            peak.write().fill(if steps.is_empty() { 0.0 } else { f32::NEG_INFINITY });
            for &row in steps {
                keep_larger(peak, rows.row(row as usize, width));
            }
        });
    });
}

#[inline(always)]
fn keep_larger(to: Region, from: Region) {
    for (a, &b) in to.write().iter_mut().zip(from.read()) {
        *a = Fold::Max.combine(*a, b);
    }
}
