//! `[generate]`.

use std::num::{NonZeroU64, NonZeroUsize};

use super::Experiment;
use crate::diag::{Error, Result};
use crate::generate::{Settings, check_possible};
use crate::network::Network;
use crate::settings::{FromValue, Kind, Located, NonNegative, OneOrMore, Positive, Table, Value};
use crate::train::{Phase, Training};

#[derive(Clone, Debug)]
pub struct Generation {
    pub settings: Settings,
    /// The steps between samples in training. By default they take a small share of the time.
    pub every: Option<NonZeroU64>,
    /// The nodes that the settings name, with their places.
    nodes: Vec<Located<String>>,
}

/// A name, or an index.
struct Token(String);

impl FromValue for Token {
    const KIND: Kind = Kind::Text;

    fn from_value(value: &Value) -> Result<Self> {
        u64::from_value(value).map(|index| index.to_string()).or_else(|_| String::from_value(value)).map(Self)
    }
}

pub(super) fn parse(mut table: Table) -> Generation {
    let [output, input, noise] = ["output", "input", "noise"].map(|key| table.get::<Located<String>>(key));
    let [length, count, top_k, beam, context] =
        ["length", "count", "top_k", "beam", "context"].map(|key| table.get(key).map(NonZeroUsize::get));
    let name = |node: &Option<Located<String>>| node.as_ref().map(|node| node.value.clone());
    let settings = Settings {
        output: name(&output),
        input: name(&input),
        noise: name(&noise),
        prompts: texts(&mut table, "prompt").unwrap_or_default(),
        sources: texts(&mut table, "source").unwrap_or_default(),
        start: table.get("start").map(|Token(token)| token),
        stop: texts(&mut table, "stop").map(Settings::stop_tokens),
        temperature: table.get("temperature").map(|NonNegative(number)| number),
        top_p: table.get("top_p").map(|Positive(share)| share),
        length_penalty: table.get("length_penalty").map(|NonNegative(power)| power),
        seed: table.get("seed"),
        cache: table.get("cache"),
        length,
        count,
        top_k,
        beam,
        context,
    };
    table.check(settings.check());
    let generation = Generation {
        settings,
        every: table.get("every"),
        nodes: [output, input, noise].into_iter().flatten().collect(),
    };
    table.finish();
    generation
}

fn texts(table: &mut Table, key: &'static str) -> Option<Vec<String>> {
    table.get(key).map(|OneOrMore(texts)| texts.into_iter().map(|Token(text)| text).collect())
}

impl Experiment {
    /// Fails if something waits for a score of decoded sequences from training, which decodes none.
    pub(super) fn check_decoded_scores(&self, network: &Network) -> Result<()> {
        let Training { keep_best, early_stopping, .. } = &self.training;
        let deciding = keep_best.iter().chain(early_stopping.iter().map(|patience| &patience.score));
        let mut scores = deciding.chain(self.expectations.iter().map(|expectation| &expectation.score));
        let decodes = |name: &str| network.computed(name).is_ok_and(|metric| metric.decoded().is_some());
        scores.find(|score| score.phase == Phase::Train && decodes(&score.criterion)).map_or(Ok(()), |score| {
            let error = Error::input(format!("the run has no value `{score}`, since training decodes no sequences"));
            Err(error.hint(format!("use `validation.{}`", score.criterion)))
        })
    }
}

impl Generation {
    pub(super) fn check_against(&self, network: &Network, criteria: &[String]) -> Result<()> {
        let errors =
            self.nodes.iter().filter_map(|node| Some(network.variable(&node.value).err()?.at(node.span.clone())));
        Error::unless_empty(errors.flat_map(|error| error.diagnostics).collect())?;
        check_possible(network, criteria, &self.settings).map_err(|error| error.within("for `[generate]`"))
    }
}
