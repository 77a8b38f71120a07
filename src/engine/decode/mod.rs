//! Runs a network on sequences that grow by the tokens which it scores itself, and draws from one that starts from noise.
//!
//! ```text
//! graph ─survey─▶ what moves with the sequence ─rewrite─▶ a graph that runs once, and one for a single step
//! ```
//!
//! A *lane* is one growing sequence. Which token comes next is the caller's choice.

mod cached;
mod derived;
mod noise;
mod rerun;
mod rewrite;
mod streams;
mod supply;
mod survey;

use self::cached::Cached;
pub(super) use self::derived::Derivation;
pub use self::derived::References;
pub use self::noise::NoiseSampler;
use self::rerun::Rerun;
use self::rewrite::{Obstacle, rewrite};
pub use self::streams::{class_stream, classes_of};
use self::survey::Survey;
use super::Engine;
use crate::diag::Result;
use crate::functions::Mode;
use crate::graph::{Graph, Store};
use crate::minibatch::Minibatch;
use crate::network::{Network, Variable};

/// What is fed back into what.
#[derive(Clone, Debug)]
pub struct Wiring {
    /// The node that scores the next token, or a metric of decoded sequences that has it as its operand.
    pub output: String,
    /// Unless given: the sequence input that has as many classes.
    pub input: Option<String>,
    /// If false, each step runs the whole sequence again.
    pub caches: bool,
}

/// What a network's graph says about generating with it.
#[derive(Clone, Debug)]
pub struct Traits {
    /// The input that takes the tokens.
    pub input: Variable,
    /// The other inputs that the scores depend on, in the order in which a minibatch must have them.
    pub sources: Vec<Variable>,
    pub classes: usize,
    /// Whether a step's scores are for the token after that step's own, so that a first one must be given. Otherwise the
    /// network delays its input itself.
    pub needs_first_token: bool,
    /// The steps that its tables of positions have room for.
    pub positions: Option<usize>,
    /// Whether it attends to its own earlier steps.
    pub attends: bool,
    /// The source that has a step for each step of the output, and how many more it has.
    pacer: Option<(usize, usize)>,
    /// How many of the input's last steps the output goes without.
    dropped_steps: usize,
}

impl Traits {
    /// Fails, naming the node, if the network looks ahead. It touches no weights.
    pub fn of(network: &Network, wiring: &Wiring) -> Result<Self> {
        let (graph, mode) = (Graph::new(network.dtype()), Mode::default());
        let survey = Survey::new(network, &network.lower(&graph, &mode, &Store::default())?, wiring)?;
        match rewrite(&survey, &[(); 2].map(|()| Graph::new(network.dtype())), &mode, 0) {
            Err(Obstacle::Opaque(_)) if !wiring.caches => {}
            outcome => drop(outcome?),
        }
        survey.traits(network)
    }

    /// The most tokens, a prompt's included, that can stand beside this sequence of the sources.
    pub fn paced_length(&self, sources: &Minibatch, sequence: usize) -> Option<usize> {
        let steps = |(source, spare): (usize, usize)| {
            (sources.streams[source].lengths[sequence] as usize).saturating_sub(spare)
        };
        self.pacer.map(|pacer| self.tokens_in(steps(pacer)))
    }

    /// The tokens that a sequence has after so many steps, with the one that the last step scores.
    pub fn tokens_in(&self, steps: usize) -> usize {
        steps + usize::from(self.needs_first_token)
    }
}

pub struct Decoder {
    engine: Engine,
    network: Network,
    wiring: Wiring,
    traits: Traits,
}

impl Decoder {
    pub fn new(engine: &Engine, network: &Network, wiring: Wiring) -> Result<Self> {
        Ok(Self { engine: engine.clone(), network: network.clone(), traits: Traits::of(network, &wiring)?, wiring })
    }

    pub fn traits(&self) -> &Traits {
        &self.traits
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// An empty lane for each sequence of `sources`, whose encoder runs here. The parameters must stay as they are for
    /// as long as the lanes are used, which is best done inside [`Engine::install`].
    ///
    /// A lane that would pass `context` steps begins again from the last half of its tokens.
    pub fn begin(&self, sources: &Minibatch, context: Option<usize>) -> Result<Lanes> {
        let stepping: Box<dyn Stepping> = if self.wiring.caches {
            Box::new(Cached::new(self, sources)?)
        } else {
            Box::new(Rerun::new(self, sources)?)
        };
        let room = context.map(|steps| self.traits.tokens_in(steps).saturating_sub(1).max(1));
        let tokens = vec![Vec::new(); sources.sequences()];
        Ok(Lanes { stepping, classes: self.traits.classes, room, tokens, scores: Vec::new() })
    }
}

/// A way to get from tokens to scores.
trait Stepping: Send {
    fn rearrange(&mut self, parents: &[usize]);

    fn clear(&mut self, lane: usize);

    /// Writes each lane's scores to its place.
    fn advance(&mut self, tokens: &[&[u32]], scores: &mut [f32]) -> Result<()>;
}

pub struct Lanes {
    stepping: Box<dyn Stepping>,
    classes: usize,
    /// The most tokens that a lane takes in.
    room: Option<usize>,
    /// Those that each lane has taken in, if there is such a limit.
    tokens: Vec<Vec<u32>>,
    scores: Vec<f32>,
}

impl Lanes {
    /// Makes lane `i` a copy of lane `parents[i]`. Lanes that none names end.
    pub fn rearrange(&mut self, parents: &[usize]) {
        if !parents.iter().copied().eq(0..self.tokens.len()) {
            self.stepping.rearrange(parents);
            branch(&mut self.tokens, parents);
        }
    }

    /// Appends tokens to each lane, and returns the logarithms of each one's probabilities for its next. Only the first
    /// call may give a lane none, and only if no first token is needed.
    pub fn advance(&mut self, tokens: &[&[u32]]) -> Result<std::slice::ChunksExact<'_, f32>> {
        assert_eq!(tokens.len(), self.tokens.len(), "each lane needs its tokens");
        let mut tokens = tokens.to_vec();
        if let Some(room) = self.room {
            for (lane, (seen, new)) in self.tokens.iter_mut().zip(&mut tokens).enumerate() {
                let mut count = new.len();
                seen.extend(*new);
                if seen.len() > room {
                    count = count.clamp(room.div_ceil(2), room);
                    seen.drain(..seen.len() - count);
                    self.stepping.clear(lane);
                }
                *new = &seen[seen.len() - count..];
            }
        }
        self.scores.resize(tokens.len() * self.classes, 0.0);
        self.stepping.advance(&tokens, &mut self.scores)?;
        Ok(self.scores.chunks_exact(self.classes))
    }
}

/// Makes item `i` what item `parents[i]` was. Only an item that several name is cloned.
fn branch<T: Clone + Default>(items: &mut Vec<T>, parents: &[usize]) {
    let mut heirs = vec![0; items.len()];
    parents.iter().for_each(|&parent| heirs[parent] += 1);
    let inherit = |&parent: &usize| {
        heirs[parent] -= 1;
        if heirs[parent] == 0 { std::mem::take(&mut items[parent]) } else { items[parent].clone() }
    };
    *items = parents.iter().map(inherit).collect();
}
