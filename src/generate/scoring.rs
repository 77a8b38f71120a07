//! The evidence for metrics of decoded sequences, such as the word error rate.

use std::sync::Arc;

use super::{Fed, Settings, Writing};
use crate::data::Preprocessing;
use crate::diag::{Diagnostic, Error, Result};
use crate::engine::{Engine, References, Total, Traits, Wiring};
use crate::functions::{Decoded, Unit};
use crate::network::Network;
use crate::workers::Team;

/// A sequence that finds no stop token is cut off at twice its reference's length, and this many more tokens.
const SPARE_TOKENS: usize = 10;

/// Metrics that judge the same sequences, which are decoded once.
struct Group {
    decoded: Arc<Decoded>,
    writing: Writing,
    references: References,
    /// Each one's place among the criteria.
    metrics: Vec<(usize, Unit)>,
}

pub struct Scoring(Vec<Group>);

fn decoded<'a>(network: &Network, criteria: &'a [String]) -> impl Iterator<Item = (usize, &'a String, Arc<Decoded>)> {
    criteria.iter().enumerate().filter_map(|(at, name)| Some((at, name, network.computed(name).ok()?.decoded()?)))
}

fn blamed(network: &Network, metric: &str) -> impl FnOnce(Error) -> Error {
    let span = network.summaries().iter().find(|summary| summary.name == metric).and_then(|it| it.span.clone());
    move |error| error.within(format_args!("for `{metric}`")).at(span)
}

/// Fails if one of the criteria would decode with a network that cannot. It touches no weights.
pub fn check_decodable(network: &Network, criteria: &[String]) -> Result<()> {
    decoded(network, criteria).try_for_each(|(_, name, decoded)| {
        let wiring =
            Wiring { output: name.clone(), input: decoded.search.input.clone(), caches: decoded.search.caches };
        Traits::of(network, &wiring).map(drop).map_err(blamed(network, name))
    })
}

impl Scoring {
    /// For those of `criteria` that decode, which may be none.
    pub fn new(engine: &Engine, network: &Network, criteria: &[String], preprocessing: &Preprocessing) -> Result<Self> {
        let mut groups: Vec<Group> = Vec::new();
        for (at, name, decoded) in decoded(network, criteria) {
            let task = |it: &Decoded| (it.output, it.target, it.given, it.search.clone());
            let metric = (at, decoded.unit);
            if let Some(group) = groups.iter_mut().find(|group| task(&group.decoded) == task(&decoded)) {
                group.metrics.push(metric);
                continue;
            }
            let search = decoded.search.clone();
            let settings = Settings {
                stop: search.stop.map(|stop| vec![stop]),
                beam: Some(search.beam),
                length_penalty: Some(search.length_penalty),
                input: search.input,
                cache: Some(search.caches),
                ..Settings::default()
            };
            let writing =
                Writing::new(engine, network, preprocessing, name, &settings).map_err(blamed(network, name))?;
            let references = References::new(engine, network, name)?;
            groups.push(Group { decoded, writing, references, metrics: vec![metric] });
        }
        Ok(Self(groups))
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let mut warnings: Vec<_> = self.0.iter().flat_map(|group| group.writing.warnings()).collect();
        warnings.dedup();
        warnings
    }

    /// Adds a minibatch's mistakes to its `totals`. With a team, the minibatch is this worker's part, which may be empty.
    pub fn add(&mut self, fed: Fed, team: Option<&Team>, totals: &mut [Total]) -> Result<()> {
        for group in &mut self.0 {
            let pairs = if fed.minibatch.is_empty() { Vec::new() } else { group.pairs(fed)? };
            for &(at, unit) in &group.metrics {
                let own: (Vec<f64>, Vec<f64>) = pairs.iter().map(|pair| group.mistakes(unit, pair)).unzip();
                let [mistakes, units] = match team {
                    Some(team) => [team.gather(&own.0)?.concat(), team.gather(&own.1)?.concat()],
                    None => [own.0, own.1],
                };
                totals[at].evidence.iter_mut().for_each(|evidence| evidence.observe(&mistakes, &units));
            }
        }
        Ok(())
    }
}

impl Group {
    /// What the network writes for each sequence, and what it should have.
    fn pairs(&mut self, fed: Fed) -> Result<Vec<[Vec<u32>; 2]>> {
        let (writing, traits) = (&self.writing, self.writing.traits());
        let mut references = self.references.of(&fed.only(self.references.inputs())?)?;
        let firsts = fed.classes(&traits.input).filter(|_| traits.needs_first_token);
        let wish = |(at, reference): (usize, &mut Vec<u32>)| {
            let first = firsts.as_ref().map(|firsts| firsts[at].first().copied().unwrap_or(0));
            // One token is always left to be found.
            let given = reference.drain(..self.decoded.given.min(reference.len().saturating_sub(1)));
            let prompt = first.into_iter().chain(given).collect();
            (prompt, if writing.stop.is_empty() { reference.len().max(1) } else { 2 * reference.len() + SPARE_TOKENS })
        };
        let sequences = writing.sequences(fed, references.iter_mut().enumerate().map(wish))?;
        let both = sequences.iter().zip(&references).map(|(best, reference)| [&best[0].tokens, reference]);
        Ok(both.map(|both| both.map(|tokens| writing.before_stop(tokens).to_vec())).collect())
    }

    /// The mistakes, and how many units they are among.
    fn mistakes(&self, unit: Unit, [written, reference]: &[Vec<u32>; 2]) -> (f64, f64) {
        let [written, reference] = [written, reference].map(|tokens| match unit {
            Unit::Word => self.writing.vocabulary.words(tokens),
            Unit::Token => tokens.chunks(1).collect(),
            Unit::Sequence => vec![&tokens[..]],
        });
        // Left to inference, these types make the compiler overflow on macOS.
        let edits = strsim::generic_levenshtein::<Vec<&[u32]>, Vec<&[u32]>, _, _>(&written, &reference);
        (edits as f64, reference.len() as f64)
    }
}
