//! Names of scores, such as `validation.error`, and the settings that watch one.

use std::num::NonZeroU64;

use crate::data::Readers;
use crate::diag::{Error, Result, nearest, quoted};
use crate::settings::{NonNegative, Table, Value};
use crate::train::{Patience, Phase, Score};

/// What the name of a score may refer to.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub criteria: &'a [String],
    pub readers: &'a Readers,
}

impl Scope<'_> {
    pub fn score(self, name: &str) -> Result<Score> {
        let measured = Phase::ALL.into_iter().filter(|phase| self.readers.has(phase.name()));
        let known =
            measured.flat_map(|phase| self.criteria.iter().map(move |name| Score::new(phase, name).to_string()));
        let known: Vec<String> = known.collect();
        let unknown = Error::input(format!("the run has no value `{name}`"));
        let advice = || match nearest(name, known.iter().map(String::as_str)) {
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("a value is a phase, and the loss or one of `training.metrics`: {}", quoted(&known)),
        };
        let Ok(Score { phase, criterion }) = name.parse() else { return Err(unknown.hint(advice())) };
        if !self.readers.has(phase.name()) {
            return Err(unknown.hint(format!("it needs a `[readers.{}]` table", phase.name())));
        }
        // With no criteria, the missing loss is the mistake to report.
        match self
            .criteria
            .iter()
            .find(|known| **known == criterion)
            .or(self.criteria.first().filter(|_| criterion == "loss"))
        {
            Some(criterion) => Ok(Score::new(phase, criterion)),
            None if self.criteria.is_empty() => Ok(Score::new(phase, criterion)),
            None => Err(unknown.hint(advice())),
        }
    }

    /// A score on which the run bases a decision.
    pub fn deciding_score(self, value: &Value) -> Option<Score> {
        let decide = |score: Score| match score.phase {
            Phase::Test => Err(Error::input(format!("`{}` must not look at the test data", value.name())).hint(
                format!("a test that took part in training flatters the model; use `validation.{}`", score.criterion),
            )),
            Phase::Train | Phase::Validation => Ok(score),
        };
        self.score(&value.get::<String>()?).and_then(decide).map_err(|error| value.report(error)).ok()
    }

    /// Reads `metric`, `patience` and `min_delta`.
    pub fn patience(self, table: &mut Table) -> Option<Patience> {
        table.describe::<String>("metric");
        let score = match table.value("metric") {
            Some(value) => self.deciding_score(&value),
            None => table.check(self.score("validation.loss")),
        };
        let values: Option<NonZeroU64> = table.require("patience");
        let min_delta = table.get_or("min_delta", NonNegative(0.0)).0;
        Some(Patience { score: score?, values: values?, min_delta })
    }
}
