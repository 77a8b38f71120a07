//! Steps that run the whole sequence again, as training does. This serves any network.

use super::derived::Derived;
use super::survey::{log_probabilities, output_of};
use super::{Decoder, Stepping, Traits, branch, class_stream};
use crate::diag::Result;
use crate::minibatch::{Minibatch, Stream};
use crate::network::Variable;

pub struct Rerun {
    scores: Derived,
    traits: Traits,
    sources: Minibatch,
    /// Each one's sequence of the sources, and its tokens.
    lanes: Vec<(usize, Vec<u32>)>,
}

impl Rerun {
    pub fn new(Decoder { engine, network, wiring, traits }: &Decoder, sources: &Minibatch) -> Result<Self> {
        let name = wiring.output.clone();
        let scores = Derived::new(engine, network, move |network, lowered| {
            output_of(network, lowered, &name).map(|output| log_probabilities(output, output))
        })?;
        let lanes = (0..sources.sequences()).map(|source| (source, Vec::new())).collect();
        Ok(Self { scores, traits: traits.clone(), sources: sources.clone(), lanes })
    }

    /// The step whose scores are for what follows these tokens.
    fn last_step(&self, tokens: &[u32]) -> usize {
        tokens.len() - usize::from(self.traits.needs_first_token)
    }

    fn stream(&self, input: &Variable) -> Stream {
        let Some(at) = self.traits.sources.iter().position(|source| source.name() == input.name()) else {
            return class_stream(input, &self.lanes.iter().map(|lane| self.padded(lane)).collect::<Vec<_>>());
        };
        let (mut stream, width) = (Stream::empty(input.dtype(), input.is_sparse()), input.shape().iter().product());
        self.lanes.iter().for_each(|&(source, _)| stream.push_sequence(&self.sources.streams[at], source, width));
        stream
    }

    /// With stand-ins for the tokens that the network expects, but does not see from the last step.
    fn padded(&self, (source, tokens): &(usize, Vec<u32>)) -> Vec<u32> {
        let paced = self.traits.pacer.map(|(at, spare)| self.sources.streams[at].lengths[*source] as usize - spare);
        let mut padded = tokens.clone();
        padded.resize(paced.unwrap_or(self.last_step(tokens) + 1) + self.traits.dropped_steps, 0);
        padded
    }
}

impl Stepping for Rerun {
    fn rearrange(&mut self, parents: &[usize]) {
        branch(&mut self.lanes, parents);
    }

    fn clear(&mut self, lane: usize) {
        self.lanes[lane].1.clear();
    }

    fn advance(&mut self, tokens: &[&[u32]], scores: &mut [f32]) -> Result<()> {
        self.lanes.iter_mut().zip(tokens).for_each(|((_, own), new)| own.extend(*new));
        let of_sources = |numbers: &[u64]| self.lanes.iter().map(|&(source, _)| numbers[source]).collect();
        let minibatch = Minibatch {
            streams: self.scores.inputs().iter().map(|input| self.stream(input)).collect(),
            ids: of_sources(&self.sources.ids),
            draws: of_sources(&self.sources.draws),
            continues: Vec::new(),
        };
        let (all, classes) = (self.scores.of(&minibatch)?, self.traits.classes);
        for (((_, tokens), range), own) in
            self.lanes.iter().zip(all.ranges(tokens.len())).zip(scores.chunks_mut(classes))
        {
            let start = (range.start + self.last_step(tokens) * classes).min(range.end.saturating_sub(classes));
            own.iter_mut().zip(start..range.end).for_each(|(score, at)| *score = all.stream.values.get(at) as f32);
        }
        Ok(())
    }
}
