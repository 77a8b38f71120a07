//! How to generate. A model file holds its experiment's settings, so the serialized names are a stored format.

use serde::{Deserialize, Serialize};

use super::search::Method;
use crate::diag::{Error, Result, bail};
use crate::engine::Wiring;
use crate::functions::MOST_BEAMS;

const MOST_SAMPLES: usize = 1_000_000;

/// Tokens are names, or indices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub output: Option<String>,
    /// The input that tokens are fed back into.
    pub input: Option<String>,
    /// The node that noise takes the place of.
    pub noise: Option<String>,
    pub prompts: Vec<String>,
    /// Texts or classes for the network's other input.
    pub sources: Vec<String>,
    pub start: Option<String>,
    pub stop: Option<Vec<String>>,
    /// The most tokens to generate.
    pub length: Option<usize>,
    /// The samples for each prompt or source, or in all from noise.
    pub count: Option<usize>,
    pub temperature: Option<f64>,
    pub top_k: Option<usize>,
    pub top_p: Option<f64>,
    pub beam: Option<usize>,
    pub length_penalty: Option<f64>,
    /// The most steps that the network sees at once.
    pub context: Option<usize>,
    pub seed: Option<u64>,
    pub cache: Option<bool>,
}

impl Settings {
    /// The empty name stands for none, so that a default can be turned off.
    pub fn stop_tokens(mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| !name.is_empty());
        names
    }

    /// These, with those of `defaults` where they say nothing. A way to choose tokens replaces the other way whole.
    pub fn over(self, defaults: &Self) -> Self {
        let mut rest = defaults.clone();
        if self.beam.is_some() || self.temperature == Some(0.0) {
            (rest.temperature, rest.top_k, rest.top_p, rest.count) = (None, None, None, None);
        }
        if self.has_sampling() {
            (rest.beam, rest.length_penalty) = (None, None);
            rest.temperature.take_if(|temperature| *temperature == 0.0);
        }
        let listed = |own: Vec<String>, rest: Vec<String>| if own.is_empty() { rest } else { own };
        Self {
            output: self.output.or(rest.output),
            input: self.input.or(rest.input),
            noise: self.noise.or(rest.noise),
            prompts: listed(self.prompts, rest.prompts),
            sources: listed(self.sources, rest.sources),
            start: self.start.or(rest.start),
            stop: self.stop.or(rest.stop),
            length: self.length.or(rest.length),
            count: self.count.or(rest.count),
            temperature: self.temperature.or(rest.temperature),
            top_k: self.top_k.or(rest.top_k),
            top_p: self.top_p.or(rest.top_p),
            beam: self.beam.or(rest.beam),
            length_penalty: self.length_penalty.or(rest.length_penalty),
            context: self.context.or(rest.context),
            seed: self.seed.or(rest.seed),
            cache: self.cache.or(rest.cache),
        }
    }

    pub(super) fn wiring(&self, output: &str) -> Wiring {
        Wiring { output: output.into(), input: self.input.clone(), caches: self.cache != Some(false) }
    }

    /// Whether they say how tokens are chosen.
    pub(super) fn chooses(&self) -> bool {
        self.has_sampling() || self.beam.is_some() || self.count > Some(1)
    }

    fn has_sampling(&self) -> bool {
        self.temperature.is_some() || self.top_k.is_some() || self.top_p.is_some()
    }

    /// Refuses what is out of range, and what would be ignored whatever the network.
    pub fn check(&self) -> Result<()> {
        let sizes = [
            ("length", self.length, 1..=usize::MAX),
            ("count", self.count, 1..=MOST_SAMPLES),
            ("top_k", self.top_k, 1..=usize::MAX),
            ("beam", self.beam, 1..=MOST_BEAMS),
            ("context", self.context, 2..=usize::MAX),
        ];
        for (name, value, range) in sizes {
            match value {
                Some(value) if value < *range.start() => bail!("`{name}` must be at least {}", range.start()),
                Some(value) if value > *range.end() => bail!("`{name}` must be at most {}", range.end()),
                _ => {}
            }
        }
        for (name, value) in [("temperature", self.temperature), ("length_penalty", self.length_penalty)] {
            if value.is_some_and(|value| !(value.is_finite() && value >= 0.0)) {
                bail!("`{name}` must be a number, 0 or more");
            }
        }
        let clash = |message: &str, hint: &str| Err(Error::input(message).hint(hint));
        match (self.beam, self.count.unwrap_or(1)) {
            _ if self.top_p.is_some_and(|share| !(share > 0.0 && share <= 1.0)) => {
                bail!("`top_p` must be above 0, and at most 1")
            }
            (Some(_), _) if self.has_sampling() => clash(
                "a `beam` searches, and draws nothing at random",
                "leave out `temperature`, `top_k` and `top_p`, or the beam",
            ),
            (None, count)
                if self.temperature == Some(0.0) && (count > 1 || self.top_k.is_some() || self.top_p.is_some()) =>
            {
                clash(
                    "at the `temperature` 0 there is only one choice",
                    "leave out `count`, `top_k` and `top_p`, or raise it",
                )
            }
            (Some(beam), count) if count > beam => clash("the `count` is larger than the `beam`", "widen the beam"),
            (None, _) if self.length_penalty.is_some() => {
                clash("`length_penalty` would be ignored", "it needs a `beam`")
            }
            _ => Ok(()),
        }
    }

    /// Several sequences for one prompt are sampled, unless there is a beam.
    pub(super) fn method(&self) -> Method {
        let (count, temperature) = (self.count.unwrap_or(1), self.temperature.unwrap_or(1.0));
        match self.beam {
            None if temperature > 0.0 && (self.has_sampling() || count > 1) => {
                Method::Sample { count, temperature, top_k: self.top_k, top_p: self.top_p }
            }
            None => Method::Beam { count: 1, width: 1, length_penalty: 0.0 },
            Some(width) => Method::Beam { count, width, length_penalty: self.length_penalty.unwrap_or(0.0) },
        }
    }
}
