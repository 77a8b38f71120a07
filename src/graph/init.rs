//! Starting values, as functions of a shape and a seed.

use std::sync::Arc;

use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::elements;
use crate::diag::{Error, Result, bail};
use crate::seed::Seed;

/// Each block of this many values has a generator of its own, so that any number of threads gives the same result.
const BLOCK: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distribution {
    Uniform,
    Normal,
    /// Normal, within two standard deviations.
    TruncatedNormal,
}

/// How the spread shrinks with the size of a layer: by `sqrt(gain / fan)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fans {
    pub gain: f64,
    /// Whether the fan is fan-in plus fan-out, and not fan-in alone.
    pub with_outputs: bool,
    /// How many of the last axes before the filter's are outputs; of the first, if negative.
    pub output_rank: Option<isize>,
    /// How many of the last axes are a filter's window.
    pub filter_rank: Option<usize>,
}

impl Fans {
    fn spread(&self, shape: &[usize]) -> Result<f64> {
        let (output_rank, filter_rank) = (self.output_rank.unwrap_or(1), self.filter_rank.unwrap_or(0));
        if filter_rank.saturating_add(output_rank.unsigned_abs()) > shape.len() {
            let message = format!(
                "the shape {shape:?} has too few axes for output rank {output_rank} and filter rank {filter_rank}"
            );
            return Err(Error::input(message).hint("give `init` a number, or `normal(scale)`"));
        }
        let (rest, window) = shape.split_at(shape.len() - filter_rank);
        let count = output_rank.unsigned_abs();
        let outputs = elements(if output_rank < 0 { &rest[..count] } else { &rest[rest.len() - count..] }) as f64;
        let inputs = elements(rest) as f64 / outputs;
        let fan = elements(window) as f64 * if self.with_outputs { inputs + outputs } else { inputs };
        Ok((self.gain / fan).sqrt())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Initializer {
    Constant(f64),
    Values(Arc<[f64]>),
    Random {
        distribution: Distribution,
        scale: f64,
        fans: Option<Fans>,
        seed: Option<u64>,
    },
    /// The kernel, of this side, with which a transposed convolution interpolates.
    Bilinear(usize),
}

impl Initializer {
    pub const GLOROT_UNIFORM: Self = Self::Random {
        distribution: Distribution::Uniform,
        scale: 1.0,
        fans: Some(Fans { gain: 6.0, with_outputs: true, output_rank: None, filter_rank: None }),
        seed: None,
    };

    /// Fills in the ranks that a layer knows. It is an error if the user gave others.
    pub fn with_ranks(mut self, output_rank: isize, filter_rank: usize) -> Result<Self> {
        if let Self::Random { fans: Some(fans), .. } = &mut self
            && (*fans.output_rank.get_or_insert(output_rank) != output_rank
                || *fans.filter_rank.get_or_insert(filter_rank) != filter_rank)
        {
            let message = format!("this layer's weights have output rank {output_rank} and filter rank {filter_rank}");
            return Err(Error::input(message).hint("leave the ranks out of the initializer"));
        }
        Ok(self)
    }

    pub fn check(&self, shape: &[usize]) -> Result<()> {
        match self {
            Self::Values(values) if values.len() != elements(shape) => {
                bail!("{} values are listed, but the shape {shape:?} has {}", values.len(), elements(shape))
            }
            Self::Random { fans: Some(fans), .. } => fans.spread(shape).map(drop),
            &Self::Bilinear(side) if !matches!(*shape, [a, b, height, width] if a == b && height == side && width == side) =>
            {
                bail!("`bilinear` needs the shape [channels, channels, {side}, {side}], not {shape:?}")
            }
            _ => Ok(()),
        }
    }

    /// Writes the values. An explicit seed stands alone; otherwise `seed` is used.
    pub fn fill<T: candle_core::WithDType>(&self, shape: &[usize], seed: Seed, values: &mut [T]) -> Result<()> {
        match *self {
            Self::Constant(value) => values.fill(T::from_f64(value)),
            Self::Values(ref listed) => {
                values.iter_mut().zip(listed.iter()).for_each(|(to, &from)| *to = T::from_f64(from))
            }
            Self::Bilinear(side) => {
                let tap = |at: usize| 1.0 - (at as f64 - (side - 1) as f64 / 2.0).abs() / side.div_ceil(2) as f64;
                for (index, value) in values.iter_mut().enumerate() {
                    let (pair, cell) = (index / (side * side), index % (side * side));
                    let same_channel = pair / shape[1] == pair % shape[1];
                    *value = T::from_f64(if same_channel { tap(cell / side) * tap(cell % side) } else { 0.0 });
                }
            }
            Self::Random { distribution, scale, fans, seed: explicit } => {
                let spread = scale * fans.map_or(Ok(1.0), |fans| fans.spread(shape))?;
                let seed = explicit.map_or(seed, Seed);
                values.par_chunks_mut(BLOCK).enumerate().for_each(|(block, values)| {
                    let mut generator = seed.numbered(block as u64).generator();
                    values.fill_with(|| T::from_f64(spread * distribution.draw(&mut generator)));
                });
            }
        }
        Ok(())
    }
}

impl Distribution {
    fn draw(self, generator: &mut impl Rng) -> f64 {
        loop {
            let value = match self {
                Self::Uniform => 2.0 * generator.random::<f64>() - 1.0,
                Self::Normal | Self::TruncatedNormal => generator.sample(StandardNormal),
            };
            if self != Self::TruncatedNormal || value.abs() <= 2.0 {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fans_follow_the_ranks() {
        let cases: [(&[usize], isize, usize, f64, f64); 4] = [
            (&[20, 30], 1, 0, 20.0, 30.0),
            (&[30], 1, 0, 1.0, 30.0),
            (&[2, 5, 7], 2, 0, 2.0, 35.0),
            (&[11, 3, 5, 7], -1, 2, 105.0, 385.0),
        ];
        for (shape, output_rank, filter_rank, fan_in, fan_out) in cases {
            let fans =
                Fans { gain: 6.0, with_outputs: true, output_rank: Some(output_rank), filter_rank: Some(filter_rank) };
            assert_eq!(fans.spread(shape).unwrap(), (6.0 / (fan_in + fan_out)).sqrt());
            assert_eq!(Fans { with_outputs: false, ..fans }.spread(shape).unwrap(), (6.0 / fan_in).sqrt());
        }
    }

    #[test]
    fn distributions_have_their_spread() {
        let cases = [
            (Distribution::Uniform, 0.577, 1.0),
            (Distribution::Normal, 1.0, 6.0),
            (Distribution::TruncatedNormal, 0.88, 2.0),
        ];
        for (distribution, deviation, bound) in cases {
            let mut values = vec![0.0f64; 3 * BLOCK];
            let init = Initializer::Random { distribution, scale: 0.5, fans: None, seed: None };
            init.fill(&[values.len()], Seed(1), &mut values).unwrap();
            let measured = (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt();
            assert!((measured / 0.5 - deviation).abs() < 0.01, "{distribution:?}: {measured}");
            assert!(values.iter().all(|value| value.abs() <= 0.5 * bound));
            assert_ne!(values[0], values[BLOCK]);
        }
    }
}
