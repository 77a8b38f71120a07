//! How values are distributed, in a few numbers.

use serde::{Deserialize, Serialize};

use crate::engine::Fetched;

const BINS: usize = 40;
/// A histogram gains nothing from more values.
const MOST_BINNED: usize = 1 << 13;
/// The search for dead units ends with the sample that passes this many values.
const MOST_SEARCHED: usize = 1 << 18;
/// On fewer values than this, a unit may be flat by chance.
const LEAST_VALUES_A_UNIT: usize = 8;

/// Of the finite ones among some values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spread {
    pub mean: f32,
    pub deviation: f32,
    pub min: f32,
    pub max: f32,
    /// For bins of equal width, from `min` to `max`.
    pub counts: Vec<u32>,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<f64> = values.into_iter().filter(|&value| (value as f32).is_finite()).collect();
        let Some(min) = values.iter().copied().reduce(f64::min) else { return Self::default() };
        let (max, count) = (values.iter().copied().fold(min, f64::max), values.len() as f64);
        let mean = values.iter().sum::<f64>() / count;
        let deviation = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
        let mut counts = vec![0; if max > min { BINS } else { 1 }];
        let last = counts.len() - 1;
        values.iter().for_each(|value| counts[(((value - min) / (max - min) * BINS as f64) as usize).min(last)] += 1);
        Self { mean: mean as f32, deviation: deviation as f32, min: min as f32, max: max as f32, counts }
    }

    /// Of a node's values, or of an even selection if they are many.
    pub(super) fn of_node(node: &Fetched) -> Self {
        let values = &node.stream.values;
        if values.len() <= MOST_BINNED {
            return Self::of(values.to_f64());
        }
        // A fixed stride could fall in step with a shape, and see one unit alone; the golden ratio cannot.
        let place = |index: usize| ((index as f64 * 0.618_033_988_749_895).fract() * values.len() as f64) as usize;
        Self::of((0..MOST_BINNED).map(|index| values.get(place(index))))
    }

    pub fn root_mean_square(&self) -> f32 {
        self.mean.hypot(self.deviation)
    }

    /// The share of the values that lie below `limit`, taking each bin to be evenly filled.
    pub fn share_below(&self, limit: f32) -> f32 {
        if self.max <= self.min {
            return f32::from(limit > self.min);
        }
        let place = (limit - self.min) / (self.max - self.min) * self.counts.len() as f32;
        let below =
            self.counts.iter().enumerate().map(|(bin, &count)| count as f32 * (place - bin as f32).clamp(0.0, 1.0));
        below.sum::<f32>() / self.counts.iter().sum::<u32>().max(1) as f32
    }
}

/// The share of a node's units, which lie along its first axis, that have one value for all samples: a ReLU that is
/// always 0, or a saturated tanh.
pub(super) fn dead_share(node: &Fetched) -> Option<f32> {
    let (units, width) = (*node.shape.first().filter(|&&units| units > 1)?, node.shape.iter().product::<usize>());
    let (values, each) = (&node.stream.values, width / units);
    let rows = (values.len() / width).min(MOST_SEARCHED.div_ceil(width).max(LEAST_VALUES_A_UNIT));
    let is_dead = |unit: &usize| {
        let mut places = (0..rows).flat_map(|row| (0..each).map(move |at| row * width + unit * each + at));
        places.all(|place| values.get(place) == values.get(unit * each))
    };
    let is_finite = (0..rows * width).all(|place| values.get(place).is_finite());
    (is_finite && rows > 1 && rows * each >= LEAST_VALUES_A_UNIT)
        .then(|| (0..units).filter(is_dead).count() as f32 / units as f32)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::minibatch::{Stream, Values};

    #[test]
    fn a_spread_leaves_out_what_is_not_finite() {
        let spread = Spread::of([1.0, f64::NAN, 3.0, 3.0, 1.0, f64::INFINITY]);
        assert_eq!((spread.mean, spread.deviation, spread.min, spread.max), (2.0, 1.0, 1.0, 3.0));
        assert_eq!([0.0, 2.0, 3.0].map(|limit| spread.share_below(limit)), [0.0, 0.5, 1.0]);
        assert_eq!((Spread::of([5.0; 3]).counts, Spread::of([f64::NAN])), (vec![3], Spread::default()));
    }

    #[test]
    fn a_unit_is_an_element_of_a_vector_or_a_channel_of_an_image() {
        let values: Vec<f32> = (0..8).flat_map(|row| [0.0, 0.0, 1.0, row as f32]).collect();
        for (shape, rows, expected) in
            [(vec![4], 8, Some(0.75)), (vec![2, 1, 2], 8, Some(0.5)), (vec![4], 2, None), (vec![1, 4], 8, None)]
        {
            let stream = Stream { values: Values::F32(values[..4 * rows].into()), ..Stream::default() };
            assert_eq!(dead_share(&Fetched { shape, per_sample: true, sequence: false, stream }), expected);
        }
    }
}
