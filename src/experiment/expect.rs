//! `[expect]`: limits on a run's final values.

use super::score::Scope;
use crate::diag::{Diagnostic, Error, Place, Span};
use crate::settings::{Table, Value};
use crate::train::{Metrics, Phase, Score};

#[derive(Clone, Debug, PartialEq)]
pub struct Expectation {
    pub score: Score,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub span: Option<Span>,
}

impl Expectation {
    /// `None` if the expectation holds.
    pub fn violation(&self, scores: &Metrics) -> Option<Diagnostic> {
        let name = self.score.to_string();
        let value = scores.get(&name).unwrap_or(f64::NAN);
        let too_low = self.min.filter(|&min| value < min || value.is_nan()).map(|min| format!("at least {min}"));
        let too_high = self.max.filter(|&max| value > max || value.is_nan()).map(|max| format!("at most {max}"));
        let message = format!("`{name}` is {}, but is expected to be {}", value as f32, too_low.or(too_high)?);
        Some(Diagnostic { message, place: self.span.clone().map(Place::Span), hint: None })
    }
}

pub(super) fn parse(table: Table, scope: Scope) -> Vec<Expectation> {
    let mut named = Vec::new();
    for value in table.rest() {
        // Without its quotes, `test.error` is a table `test` with the key `error`.
        match value.as_table().filter(|_| Phase::ALL.iter().any(|phase| phase.name() == value.key())) {
            Some(phase) => {
                named.extend(phase.rest().into_iter().map(|one| (format!("{}.{}", value.key(), one.key()), one)))
            }
            None => named.push((value.key().into(), value)),
        }
    }
    named.iter().filter_map(|(name, value)| expectation(name, value, scope)).collect()
}

fn expectation(name: &str, value: &Value, scope: Scope) -> Option<Expectation> {
    let score = scope.score(name).map_err(|error| value.report(error.at(value.key_span()))).ok();
    let Some(mut limits) = value.as_table() else {
        value.report(value.expected("like `{ max = 0.05 }` or `{ min = 0.9 }`"));
        return None;
    };
    let (min, max) = (limits.get("min"), limits.get("max"));
    if limits.is_empty() || min.zip(max).is_some_and(|(min, max)| min > max) {
        value.report(Error::input(format!("`{name}` needs a `min` or a `max`, with `min` not above `max`")));
    }
    limits.finish();
    Some(Expectation { score: score?, min, max, span: value.span() })
}
