//! Copying the chosen sequences into a stream of the minibatch, whose memory is reused.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::order::Pick;
use crate::data::column::{Cells, Column, append_pattern, entries};
use crate::data::dataset::Channel;
use crate::minibatch::{Pattern, Stream, Values};

/// A sequence, or some steps of it.
pub struct Slice {
    pub pick: Pick,
    pub steps: Option<Range<usize>>,
}

impl Slice {
    #[inline]
    pub fn samples(&self, channel: usize) -> (&Column, Range<usize>) {
        let view = &self.pick.block.views[channel];
        let span = view.span(self.pick.sequence);
        (
            &view.column,
            self.steps.as_ref().map_or(span.clone(), |steps| span.start + steps.start..span.start + steps.end),
        )
    }
}

/// The precision of a minibatch.
pub trait Real: Copy + From<u8> + From<f32> {
    fn from_f64(value: f64) -> Self;
}

impl Real for f32 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Empties `stream`, and gives it the precision and the kind that `channel` has.
pub fn reset(stream: &mut Stream, channel: &Channel, precise: bool) {
    match (&mut stream.values, precise) {
        (Values::F32(values), false) => values.clear(),
        (Values::F64(values), true) => values.clear(),
        (values, false) => *values = Values::F32(Vec::new()),
        (values, true) => *values = Values::F64(Vec::new()),
    }
    stream.lengths.clear();
    stream.pattern = channel.input.sparse.then(|| {
        let Pattern { mut starts, mut indices } = stream.pattern.take().unwrap_or_default();
        starts.clear();
        starts.push(0);
        indices.clear();
        Pattern { starts, indices }
    });
}

/// Appends the values of the channel numbered `channel`, whose samples have `width` values.
pub fn pack(slices: &[Slice], channel: usize, width: usize, stream: &mut Stream) {
    let pattern = stream.pattern.as_mut();
    dispatch!(Level::new(), _ => match &mut stream.values {
        Values::F32(values) => pack_values(slices, channel, width, values, pattern),
        Values::F64(values) => pack_values(slices, channel, width, values, pattern),
    });
}

#[inline(always)]
fn pack_values<T: Real>(
    slices: &[Slice],
    channel: usize,
    width: usize,
    values: &mut Vec<T>,
    mut pattern: Option<&mut Pattern>,
) {
    for turn in 0..slices.len() {
        #[cfg(target_arch = "x86_64")]
        super::prefetch::before(turn, |later| Some(slices.get(later)?.samples(channel)));
        let (column, samples) = slices[turn].samples(channel);
        match (column, &mut pattern) {
            (Column::Dense { width, cells }, None) => widen(cells, samples.start * width..samples.end * width, values),
            (Column::Sparse { starts, indices, cells, .. }, Some(to)) => {
                append_pattern((&mut to.starts, &mut to.indices), (starts, indices), samples.clone());
                widen(cells, entries(starts, samples), values);
            }
            (_, None) => samples.for_each(|sample| {
                let start = values.len();
                values.resize(start + width, 0.into());
                column.for_each_entry(sample, |index, value| values[start + index] = T::from_f64(value));
            }),
            (_, Some(to)) => samples.for_each(|sample| {
                column.for_each_entry(sample, |index, value| {
                    if value != 0.0 {
                        to.indices.push(index as u32);
                        values.push(T::from_f64(value));
                    }
                });
                to.starts.push(to.indices.len() as u32);
            }),
        }
    }
}

/// The loops stand here, not in an iterator's method, so that they are compiled for the caller's instruction set.
#[inline(always)]
fn widen<T: Real>(cells: &Cells, range: Range<usize>, to: &mut Vec<T>) {
    let start = to.len();
    to.resize(start + range.len(), 0.into());
    macro_rules! convert {
        ($from:expr, $convert:expr) => {
            for (to, &from) in to[start..].iter_mut().zip(&$from[range]) {
                *to = $convert(from);
            }
        };
    }
    match cells {
        Cells::U8(from) => convert!(from, T::from),
        Cells::F32(from) => convert!(from, T::from),
        Cells::F64(from) => convert!(from, T::from_f64),
    }
}
