//! Filters are stored as `[filters, depth, taps]`, where the depth is the channels of a group. Kernels want each tap
//! as a matrix.

use crate::kernels::ahead::LINE;
use crate::kernels::threads::{each_range, with_scratch};
use crate::kernels::{Filters, Isa, Matrix, Region};

/// A matrix for each tap, side by side: `[depth, filters]`, or transposed and then with no gaps between taps.
#[derive(Clone, Copy)]
pub struct Taps<'a> {
    pub all: Matrix<'a>,
    pitch: usize,
    columns: usize,
}

impl<'a> Taps<'a> {
    pub fn with(isa: Isa, filters: &Filters, weights: Region, transposed: bool, work: impl FnOnce(Taps)) {
        let (taps, count, depth) = (filters.window.taps(), filters.count, filters.channels / filters.groups);
        let (length, pitch) = (taps * depth, count.next_multiple_of(LINE));
        assert_eq!(weights.len(), count * length);
        with_scratch(length * pitch, |memory| {
            let (memory, turned) = (Region::from(memory), Matrix::new(weights, length).transposed());
            each_stripe(length, count, |rows| {
                turned.block(rows.clone(), 0..count).pack(
                    isa,
                    memory.part(rows.start * pitch..rows.end * pitch).write(),
                    pitch,
                );
            });
            let plain = Taps { all: Matrix::new(memory, taps * pitch), pitch, columns: count };
            if transposed { plain.with_transposed(isa, taps, work) } else { work(plain) }
        });
    }

    fn with_transposed(self, isa: Isa, taps: usize, work: impl FnOnce(Taps)) {
        let (depth, count) = (self.all.rows, self.columns);
        let step = (taps * depth).next_multiple_of(LINE) + LINE;
        with_scratch((count + 1) * step, |memory| {
            let memory = Region::from(memory);
            each_stripe(count, taps * depth, |rows| {
                // Each tap overwrites the zeros that the one before has left behind it.
                for tap in 0..taps {
                    let into = memory.part(rows.start * step + tap * depth..rows.end * step);
                    self.of(tap).transposed().block(rows.clone(), 0..depth).pack(isa, into.write(), step);
                }
            });
            work(Taps {
                all: Matrix::new(memory, step).block(0..count, 0..taps * depth),
                pitch: depth,
                columns: depth,
            });
        });
    }

    #[inline]
    pub fn of(self, tap: usize) -> Matrix<'a> {
        self.all.block(0..self.all.rows, tap * self.pitch..tap * self.pitch + self.columns)
    }
}

/// Splits `count` rows of `length` elements between threads, at whole squares of vectors.
fn each_stripe(count: usize, length: usize, work: impl Fn(std::ops::Range<usize>) + Sync) {
    each_range(count.div_ceil(LINE), LINE * length, |stripes| {
        work(stripes.start * LINE..(stripes.end * LINE).min(count))
    });
}

/// Stores `sum`, which is `[taps, depth, filters]`, as weights.
pub fn store(isa: Isa, filters: &Filters, sum: Region, weights: Region) {
    let (taps, count, depth) = (filters.window.taps(), filters.count, filters.channels / filters.groups);
    let (length, step) = (taps * depth, (taps * depth).next_multiple_of(LINE));
    each_stripe(count, length, |own| {
        with_scratch(LINE * (length + step), |memory| {
            let (turned, lines) = memory.split_at_mut(LINE * step);
            for first in own.clone().step_by(LINE) {
                let stripe = first..(first + LINE).min(own.end);
                for tap in 0..taps {
                    let source = Matrix::new(sum.row(tap, depth * count), count).block(0..depth, stripe.clone());
                    source.pack(isa, &mut lines[tap * LINE..], taps * LINE);
                }
                Matrix::new((&mut *lines).into(), LINE)
                    .block(0..length, 0..stripe.len())
                    .transposed()
                    .pack(isa, turned, step);
                for (filter, line) in stripe.zip(turned.chunks(step)) {
                    weights.row(filter, length).copy_from_slice(&line[..length]);
                }
            }
        });
    });
}
