//! Where the inputs of a single step come from, and what each lane keeps for them.

use std::ops::Range;
use std::sync::Arc;

use crate::diag::{Result, bail};
use crate::engine::Fetched;
use crate::kernels::uniform;
use crate::minibatch::Stream;
use crate::ops::Random;

#[derive(Clone, Copy)]
pub enum Supply {
    Token,
    Lane,
    Step,
    OneHotStep,
    /// The kept value of this number, so many steps before.
    Earlier {
        kept: usize,
        steps: usize,
    },
    /// The value of this number among those that are computed once: for the lane's source, and for the step if it has any.
    Known(usize),
    Noise(Random),
}

/// One row of a run.
#[derive(Clone, Copy)]
pub struct Row {
    pub lane: usize,
    pub step: usize,
    pub token: u32,
}

#[derive(Clone, Default)]
pub struct Lane {
    /// Its sequence of the sources.
    pub source: usize,
    /// How many steps have been scored.
    pub steps: usize,
    pub kept: Vec<Ring>,
}

/// The values of the last few steps.
#[derive(Clone)]
pub struct Ring {
    length: usize,
    values: Vec<Arc<[f64]>>,
}

impl Ring {
    pub fn new(reach: usize) -> Self {
        Self { length: reach.saturating_add(1), values: Vec::new() }
    }

    /// Steps come in order, from 0.
    pub fn set(&mut self, step: usize, value: Arc<[f64]>) {
        match self.values.get_mut(step % self.length) {
            Some(place) => *place = value,
            None => self.values.push(value),
        }
    }
}

/// A value that was computed once, with each source's part of it.
pub struct Known {
    fetched: Fetched,
    ranges: Vec<Range<usize>>,
}

impl Known {
    pub fn new(fetched: Fetched, sources: usize) -> Self {
        Self { ranges: fetched.ranges(sources).collect(), fetched }
    }
}

/// All that supplies draw on.
pub struct Stock {
    pub lanes: Vec<Lane>,
    pub known: Vec<Known>,
    /// For each source.
    pub draws: Vec<u64>,
}

impl Stock {
    /// Appends a row of `width` elements.
    pub fn supply(&self, supply: Supply, row: Row, width: usize, to: &mut Stream) -> Result<()> {
        let lane = &self.lanes[row.lane];
        match supply {
            Supply::Token => to.push_class(row.token, width),
            Supply::Lane => to.push_sample([row.lane as f64].into_iter()),
            Supply::Step => to.push_sample([row.step as f64].into_iter()),
            Supply::OneHotStep if row.step >= width => bail!("the network has positions for only {width} steps"),
            Supply::OneHotStep => to.push_one_hot(row.step, width),
            Supply::Earlier { kept, steps } => match (&lane.kept[kept], row.step.checked_sub(steps)) {
                (ring, Some(step)) => to.push_sample(ring.values[step % ring.length].iter().copied()),
                (_, None) => to.push_sample(std::iter::repeat_n(0.0, width)),
            },
            Supply::Known(index) => {
                let Known { fetched, ranges } = &self.known[index];
                let start = ranges[lane.source].start + if fetched.sequence { row.step * width } else { 0 };
                if start >= ranges[lane.source].end {
                    bail!("the sequence that the output follows step by step has only {} steps", row.step);
                }
                to.push_sample((start..start + width).map(|at| fetched.stream.values.get(at)));
            }
            Supply::Noise(random) => {
                let key = random.key_at(self.draws[lane.source], row.step);
                to.push_sample((0..width).map(|index| uniform(key, index as u32).into()));
            }
        }
        Ok(())
    }
}
