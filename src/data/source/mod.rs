//! Minibatches from a dataset.
//!
//! Every worker walks the same order and chooses the same global minibatch, and then packs only its own part of it. So
//! each sequence goes to exactly one worker, and a position is good for any number of them.

mod chosen;
mod lanes;
mod order;
mod pack;
mod pictures;
#[cfg(target_arch = "x86_64")]
mod prefetch;

use serde::{Deserialize, Serialize};

use self::lanes::{Lanes, SavedLane};
use self::order::Order;
use self::pack::Slice;
use self::pictures::Pictures;
use super::dataset::Dataset;
use crate::diag::{Error, Result, bail};
use crate::minibatch::{Minibatch, Stream};
use crate::seed::Seed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Endless; shuffled, augmented and truncated as the reader says.
    Training,
    /// One sweep in file order.
    Evaluation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Samples(usize),
    Sequences(usize),
}

impl Size {
    /// How many lanes it has if sequences are cut after so many `steps`.
    pub fn lanes(self, steps: usize) -> usize {
        match self {
            Self::Samples(samples) => (samples / steps).max(1),
            Self::Sequences(sequences) => sequences,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    pub worker: usize,
    pub workers: usize,
}

impl Shard {
    /// This worker's positions among `count`.
    fn part(self, count: usize) -> std::ops::Range<usize> {
        let start = |worker: usize| worker * (count / self.workers) + worker.min(count % self.workers);
        start(self.worker)..start(self.worker + 1)
    }
}

/// What a minibatch holds, over all workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    pub samples: u64,
    pub sequences: u64,
    /// Whether it has the last sequence of a sweep.
    pub sweep_ended: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The sequences that have been begun since the start of the run.
    sequences: u64,
    lanes: Vec<SavedLane>,
    /// The sequences and samples of a sweep, and the hashes of the files.
    sweep: (u64, u64),
    hashes: Vec<String>,
}

impl Position {
    /// The sequences that have been begun.
    pub fn sequences(&self) -> u64 {
        self.sequences
    }
}

pub struct MinibatchSource {
    dataset: Dataset,
    /// For each stream of a minibatch, its channel in the dataset.
    channels: Vec<usize>,
    shard: Shard,
    order: Order,
    lanes: Option<Lanes>,
    pictures: Pictures,
    slices: Vec<Slice>,
    /// For each channel with a limit of its own, the samples that the minibatch may still take.
    allowances: Vec<(usize, usize)>,
}

impl MinibatchSource {
    pub(super) fn new(dataset: Dataset, channels: Vec<usize>, pass: Pass) -> Self {
        let (reader, training) = (&dataset.0.reader, pass == Pass::Training);
        Self {
            channels,
            shard: Shard { worker: 0, workers: 1 },
            order: Order::new(dataset.clone(), training && reader.randomize, training),
            lanes: reader.truncate.filter(|_| training).map(|steps| Lanes::new(dataset.clone(), steps)),
            pictures: Pictures::new(dataset.clone(), training),
            slices: Vec::new(),
            allowances: Vec::new(),
            dataset,
        }
    }

    pub fn sharded(self, shard: Shard) -> Self {
        Self { shard, ..self }
    }

    /// Holds from the next minibatch on.
    pub fn set_shard(&mut self, shard: Shard) {
        self.shard = shard;
    }

    /// Those of this worker's part of the last minibatch.
    pub fn own_samples(&self) -> usize {
        self.slices.iter().map(|slice| self.size_of(slice)).sum()
    }

    fn size_of(&self, Slice { pick, steps }: &Slice) -> usize {
        steps.as_ref().map_or_else(|| self.dataset.size_in_samples(&pick.block, pick.sequence), |steps| steps.len())
    }

    /// Whether sequences are cut, and go on in lanes.
    pub fn truncates(&self) -> bool {
        self.lanes.is_some()
    }

    /// Which of `workers` gets each sequence of the last minibatch, if there are lanes.
    pub fn lane_owners(&self, workers: usize) -> Vec<usize> {
        self.lanes.as_ref().map(|lanes| lanes.owners(workers)).unwrap_or_default()
    }

    /// Fills `minibatch` with whole sequences, at least one, and starts none once it has `remaining_samples`.
    /// `None` if there is nothing more. A worker's own part may be empty.
    pub fn fill(&mut self, minibatch: &mut Minibatch, size: Size, remaining_samples: u64) -> Result<Option<Delivery>> {
        if let Size::Samples(0) | Size::Sequences(0) = size {
            bail!("the size of a minibatch must be at least 1");
        }
        let sweeps_done = self.order.sweeps_done();
        self.slices.clear();
        minibatch.continues.clear();
        let delivery = match &mut self.lanes {
            Some(lanes) => {
                let outputs = (&mut self.slices, &mut minibatch.continues);
                lanes.advance(&mut self.order, (size, remaining_samples), self.shard, outputs)?
            }
            None => self.choose(size, remaining_samples)?,
        };
        self.pack(minibatch, delivery)?;
        Ok((delivery.sequences > 0)
            .then_some(Delivery { sweep_ended: self.order.sweeps_done() > sweeps_done, ..delivery }))
    }

    pub fn position(&self) -> Position {
        Position {
            sequences: self.order.turn,
            lanes: self.lanes.as_ref().map(Lanes::save).unwrap_or_default(),
            sweep: (self.dataset.sequences(), self.dataset.samples()),
            hashes: self.dataset.fingerprints().iter().map(|fingerprint| fingerprint.hash.clone()).collect(),
        }
    }

    /// Fails if the data is not what it was.
    pub fn restore(&mut self, position: &Position) -> Result<()> {
        let now = self.position();
        if (now.sweep, &now.hashes) != (position.sweep, &position.hashes) {
            let files = self.dataset.fingerprints();
            let changed = files.iter().find(|file| !position.hashes.contains(&file.hash)).unwrap_or(&files[0]);
            let (then, now) = (position.sweep.1, now.sweep.1);
            let error = Error::input(format!(
                "the data has changed since the checkpoint: it had {then} samples, and has {now}"
            ));
            let hint = "put the old data back, or start a new run from this model with `training.init`";
            return Err(error.hint(hint).in_file(&changed.path));
        }
        self.order.turn = position.sequences;
        self.lanes.as_mut().map_or(Ok(()), |lanes| lanes.restore(&position.lanes))
    }

    fn choose(&mut self, size: Size, remaining_samples: u64) -> Result<Delivery> {
        let (most_samples, most_sequences) = match size {
            Size::Samples(samples) => (samples, samples),
            Size::Sequences(sequences) => (usize::MAX, sequences),
        };
        let channels = self.dataset.0.channels.iter().enumerate();
        self.allowances.clear();
        self.allowances.extend(channels.filter_map(|(index, channel)| Some((index, channel.limit?))));
        let mut samples = 0;
        while self.slices.len() < most_sequences && (samples as u64) < remaining_samples {
            let Some(pick) = self.order.peek()? else { break };
            let own = self.dataset.size_in_samples(&pick.block, pick.sequence);
            let mut fits = samples + own <= most_samples;
            for (channel, allowance) in &mut self.allowances {
                let length = pick.block.views[*channel].span(pick.sequence).len();
                fits &= length <= *allowance;
                *allowance = allowance.saturating_sub(length);
            }
            if !fits && !self.slices.is_empty() {
                break;
            }
            samples += own;
            self.order.turn += 1;
            self.slices.push(Slice { pick, steps: None });
        }
        let sequences = self.slices.len();
        let part = self.own_part(samples);
        self.slices.truncate(part.end);
        self.slices.drain(..part.start);
        Ok(Delivery { samples: samples as u64, sequences: sequences as u64, sweep_ended: false })
    }

    /// This worker's share of the chosen sequences, which have `samples` in all. Shares are even in samples, since the
    /// slowest worker sets the pace; the first worker's is never empty.
    fn own_part(&self, samples: usize) -> std::ops::Range<usize> {
        let Shard { worker, workers } = self.shard;
        let start = |worker: usize| match worker {
            0 => 0,
            _ if worker == workers => self.slices.len(),
            _ => {
                let sizes = self.slices.iter().map(|slice| self.size_of(slice));
                let middles = sizes.scan(0, |end, size| Some(std::mem::replace(end, *end + size) + size / 2));
                let first_sample = Shard { worker, workers }.part(samples).start;
                middles.take_while(|&middle| middle < first_sample).count().max(1).min(self.slices.len())
            }
        };
        start(worker)..start(worker + 1)
    }

    fn pack(&mut self, minibatch: &mut Minibatch, delivery: Delivery) -> Result<()> {
        let (contents, slices) = (&self.dataset.0, &self.slices);
        minibatch.ids.clear();
        minibatch.ids.extend(slices.iter().map(|Slice { pick, .. }| pick.block.ids.get(pick.sequence)));
        minibatch.draws.clear();
        minibatch.draws.extend(slices.iter().map(|Slice { pick, steps }| match steps {
            Some(steps) if steps.start > 0 => Seed(pick.turn).numbered(steps.start as u64).0,
            _ => pick.turn,
        }));
        minibatch.streams.resize_with(self.channels.len(), Stream::default);
        for (stream, &index) in minibatch.streams.iter_mut().zip(&self.channels) {
            let channel = &contents.channels[index];
            pack::reset(stream, channel, contents.precise);
            if channel.input.sequence.is_some() {
                stream.lengths.extend(slices.iter().map(|slice| slice.samples(index).1.len() as u32));
            }
            if channel.gallery.is_some() {
                let upcoming = self.shard.part(delivery.sequences as usize);
                let upcoming = upcoming.map_while(|offset| self.order.loaded(self.order.turn + offset as u64));
                self.pictures.pack(slices, upcoming, index, stream)?;
            } else {
                pack::pack(slices, index, channel.width, stream);
            }
        }
        Ok(())
    }
}
