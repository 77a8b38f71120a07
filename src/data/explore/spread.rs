//! A histogram of each dimension of an input, from a second pass over the data once the ranges are known.

use super::StreamSummary;
use crate::data::column::for_each_stream_entry;
use crate::data::{Dataset, Input, Watch};
use crate::diag::Result;

const BINS: usize = 24;
/// Nobody reads more histograms than this one by one.
const MOST_DIMENSIONS: usize = 256;

/// The counts in equal bins from a dimension's least value to its greatest.
pub type Spread = [u64; BINS];

/// Empty for classes, and for an input that is sparse or wide.
pub fn spreads(dataset: &Dataset, input: &Input, summary: &StreamSummary, watch: &Watch) -> Result<Vec<Spread>> {
    let size = summary.ranges.len();
    if input.sparse || summary.classes.is_some() || size > MOST_DIMENSIONS {
        return Ok(Vec::new());
    }
    let mut spreads = vec![[0; BINS]; size];
    dataset.sweep_over(std::slice::from_ref(input), |minibatch| {
        let stream = &minibatch.streams[0];
        for sample in 0..stream.values.len() / size {
            for_each_stream_entry(stream, size, sample, |index, value| {
                let [low, high] = summary.ranges[index];
                spreads[index][((BINS as f64 * (value - low) / (high - low)) as usize).min(BINS - 1)] += 1;
            });
        }
        watch.check()
    })?;
    Ok(spreads)
}
