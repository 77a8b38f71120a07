//! Truncated back-propagation. Each lane supplies a fixed number of steps of back-to-back sequences, and a sequence that
//! is cut goes on in the same lane of the next minibatch.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::order::{Order, Pick};
use super::pack::Slice;
use super::{Delivery, Shard, Size};
use crate::data::dataset::Dataset;
use crate::diag::{Error, Result};

/// A lane as a position stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedLane {
    /// The block, the sequence in it, its turn and the steps that are done.
    unfinished: Option<(usize, usize, u64, usize)>,
    slices: u32,
}

#[derive(Clone, Default)]
struct Lane {
    /// With the steps that are left.
    unfinished: Option<(Pick, Range<usize>)>,
    /// How many slices it had in the last minibatch.
    slices: u32,
}

/// Dealing lanes in turn keeps each with its worker when their number changes.
fn owner(lane: usize, workers: usize) -> usize {
    lane % workers
}

pub struct Lanes {
    dataset: Dataset,
    steps: usize,
    lanes: Vec<Lane>,
}

impl Lanes {
    pub fn new(dataset: Dataset, steps: usize) -> Self {
        Self { dataset, steps, lanes: Vec::new() }
    }

    /// Fills `slices` and `continues` for the lanes of `shard`. What is unfinished counts against `remaining_samples`,
    /// so an epoch ends with all lanes empty.
    pub fn advance(
        &mut self,
        order: &mut Order,
        (size, remaining_samples): (Size, u64),
        shard: Shard,
        (slices, continues): (&mut Vec<Slice>, &mut Vec<Option<u32>>),
    ) -> Result<Delivery> {
        let open_lanes = size.lanes(self.steps);
        let unfinished = self.lanes.iter().filter_map(|lane| lane.unfinished.as_ref());
        let mut promised: u64 = unfinished.map(|(_, left)| left.len() as u64).sum();
        let (mut delivery, mut earlier_slices) = (Delivery::default(), 0);
        for number in 0.. {
            if number == self.lanes.len() {
                if number >= open_lanes || promised >= remaining_samples {
                    break;
                }
                self.lanes.push(Lane::default());
            }
            let is_own = owner(number, shard.workers) == shard.worker;
            earlier_slices += std::mem::take(&mut self.lanes[number].slices) * u32::from(is_own);
            let mut room = self.steps;
            while room > 0 {
                let (pick, left) = match self.lanes[number].unfinished.take() {
                    Some(unfinished) => unfinished,
                    None if number >= open_lanes || promised >= remaining_samples => break,
                    None => {
                        let Some(pick) = order.peek()? else { break };
                        let length = self.length(&pick)?;
                        (order.turn, promised) = (order.turn + 1, promised + length as u64);
                        (pick, 0..length)
                    }
                };
                let (lane, end) = (&mut self.lanes[number], left.end.min(left.start + room));
                room -= end - left.start;
                lane.slices += 1;
                lane.unfinished = (end < left.end).then(|| (pick.clone(), end..left.end));
                if is_own {
                    continues.push((left.start > 0).then(|| earlier_slices - 1));
                    slices.push(Slice { pick, steps: Some(left.start..end) });
                }
            }
            delivery.samples += (self.steps - room) as u64;
            delivery.sequences += u64::from(self.lanes[number].slices);
        }
        Ok(delivery)
    }

    fn length(&self, pick: &Pick) -> Result<usize> {
        let streams = self.dataset.0.channels.iter().zip(&pick.block.views);
        let mut lengths = streams.map(|(channel, view)| (&channel.input, view.span(pick.sequence).len()));
        let length = self.dataset.size_in_samples(&pick.block, pick.sequence);
        match lengths.find(|&(input, own)| input.sequence.is_none() || own != length) {
            None => Ok(length),
            Some((input, _)) => {
                let error =
                    Error::input(format!("`truncate` needs sequences of equal length, but `{}` differs", input.name));
                Err(error.hint("every input needs a sample at each step").at(self.dataset.0.reader.span.clone()))
            }
        }
    }

    /// The worker of each slice of the last minibatch.
    pub fn owners(&self, workers: usize) -> Vec<usize> {
        let of_lane =
            |(number, lane): (usize, &Lane)| std::iter::repeat_n(owner(number, workers), lane.slices as usize);
        self.lanes.iter().enumerate().flat_map(of_lane).collect()
    }

    pub fn save(&self) -> Vec<SavedLane> {
        let saved = |(pick, left): &(Pick, Range<usize>)| (pick.block_number, pick.sequence, pick.turn, left.start);
        self.lanes
            .iter()
            .map(|lane| SavedLane { unfinished: lane.unfinished.as_ref().map(saved), slices: lane.slices })
            .collect()
    }

    pub fn restore(&mut self, saved: &[SavedLane]) -> Result<()> {
        let unfinished = |(block_number, sequence, turn, done): (usize, usize, u64, usize)| {
            if self.dataset.0.counts.get(block_number).is_none_or(|&count| sequence >= count) {
                return Err(Error::input("the reader's saved position does not fit its data"));
            }
            let pick = Pick { block: self.dataset.block(block_number)?, block_number, sequence, turn };
            self.length(&pick).map(|length| (pick, done.min(length - 1)..length))
        };
        let lane = |lane: &SavedLane| {
            Ok(Lane { unfinished: lane.unfinished.map(unfinished).transpose()?, slices: lane.slices })
        };
        self.lanes = saved.iter().map(lane).collect::<Result<_>>()?;
        Ok(())
    }
}
