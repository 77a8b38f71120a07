//! Generating: sequences, by feeding the tokens that a network scores back into it, and samples from noise.
//!
//! What comes out depends on the seed and each sequence's own place, never on which others share its minibatch.
//! `docs/generating.md` is the manual.

mod drawing;
mod passages;
mod scoring;
mod search;
mod settings;

pub use self::drawing::Drawing;
pub use self::passages::{LIVELY_TEMPERATURE, Passage, Writing};
pub use self::scoring::{Scoring, check_decodable};
pub use self::settings::Settings;
use crate::data::Preprocessing;
use crate::diag::{Error, Result};
use crate::engine::{Engine, Traits};
use crate::minibatch::Minibatch;
use crate::network::{Axes, Network, Variable};

pub enum Generator {
    Writing(Box<Writing>),
    Drawing(Box<Drawing>),
}

impl Generator {
    /// Unless `settings` name the output, it is the first of the network's that can generate. `criteria` are none of those.
    pub fn new(
        engine: &Engine,
        network: &Network,
        criteria: &[String],
        preprocessing: &Preprocessing,
        settings: &Settings,
    ) -> Result<Self> {
        settings.check()?;
        first_output(network, criteria, settings, |output| {
            if may_draw(network, output, settings)?
                && let Some(drawing) = Drawing::new(engine, network, preprocessing, output, settings)?
            {
                return Ok(Self::Drawing(Box::new(drawing)));
            }
            Ok(Self::Writing(Box::new(Writing::new(engine, network, preprocessing, output, settings)?)))
        })
    }
}

/// Fails if the network has nothing to feed back, or looks ahead. It touches no weights, and knows no tokens by name.
pub fn check_possible(network: &Network, criteria: &[String], settings: &Settings) -> Result<()> {
    first_output(network, criteria, settings, |output| match may_draw(network, output, settings)? {
        true => Ok(()),
        false => Traits::of(network, &settings.wiring(output)).map(drop),
    })
}

/// The result for the first output that has one, or else the error for the first of all.
fn first_output<T>(
    network: &Network,
    criteria: &[String],
    settings: &Settings,
    attempt: impl Fn(&str) -> Result<T>,
) -> Result<T> {
    let outputs = settings.output.clone().map_or_else(|| network.outputs(criteria), |output| vec![output]);
    let mut attempts = outputs.iter().map(|output| attempt(output));
    let first = attempts.next().ok_or_else(|| Error::input("the network has no output to generate with"))?;
    first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
}

fn may_draw(network: &Network, output: &str, settings: &Settings) -> Result<bool> {
    let is_sequence = |input: &Variable| matches!(input.axes(), Axes::Sequence(_));
    Ok(settings.noise.is_some() || !network.inputs_of(&[output.into()])?.iter().any(is_sequence))
}

/// A minibatch with the inputs that its streams are for.
#[derive(Clone, Copy)]
pub struct Fed<'a> {
    pub inputs: &'a [Variable],
    pub minibatch: &'a Minibatch,
}

impl Fed<'_> {
    fn place_of(&self, input: &Variable) -> Option<usize> {
        self.inputs.iter().position(|own| own.name() == input.name())
    }

    /// The same sequences, with the streams of `inputs` alone.
    fn only(&self, inputs: &[Variable]) -> Result<Minibatch> {
        let Minibatch { streams, ids, draws, continues } = self.minibatch;
        if !continues.is_empty() {
            return Err(Error::input("sequences cannot be decoded in pieces").hint("take `truncate` from this reader"));
        }
        let stream = |input: &Variable| {
            let place = self.place_of(input).ok_or_else(|| Error::input(format!("no data feeds `{}`", input.name())));
            place.map(|place| streams[place].clone())
        };
        let streams = inputs.iter().map(stream).collect::<Result<_>>()?;
        Ok(Minibatch { streams, ids: ids.clone(), draws: draws.clone(), continues: Vec::new() })
    }

    /// Those of each sequence, if there is a stream for `input`.
    fn classes(&self, input: &Variable) -> Option<Vec<Vec<u32>>> {
        let stream = &self.minibatch.streams[self.place_of(input)?];
        let classes = |sequence| crate::engine::classes_of(stream, width(input), sequence);
        Some((0..self.minibatch.sequences()).map(classes).collect())
    }
}

fn width(input: &Variable) -> usize {
    input.shape().iter().product()
}
