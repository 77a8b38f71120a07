//! `[training]`.

use std::fmt;
use std::num::NonZeroUsize;

use super::Init;
use super::score::Scope;
use crate::data::{Readers, Size};
use crate::diag::{Error, Result};
use crate::settings::{FromValue, Located, OneOrMore, Positive, Table, Value};
use crate::train::{PerEpoch, Phase, Training};

pub(super) struct Parsed {
    pub training: Training,
    pub criteria: Vec<Located<String>>,
    pub init: Option<Init>,
}

pub(super) fn parse(root: &mut Table, readers: &Readers) -> Parsed {
    let (learns, starts_from_base) = (root.peek("learner").is_some(), root.peek("base").is_some());
    let value = if learns { root.required_value("training") } else { root.value("training") };
    let Some(mut table) = value.and_then(|value| value.table()) else {
        return Parsed { training: Training::new(Vec::new()), criteria: Vec::new(), init: None };
    };
    let criteria = criteria(&mut table, learns);
    let names: Vec<String> = criteria.iter().map(|criterion| criterion.value.clone()).collect();
    let (scope, default) = (Scope { criteria: &names, readers }, Training::new(names.clone()));
    let has_other_end = table.peek("max_seconds").or(table.peek("early_stopping")).is_some();
    let training = Training {
        maximize: maximize(&mut table, &names),
        minibatch: table.get_or("minibatch", default.minibatch),
        accumulate: table.get_or("accumulate", default.accumulate),
        epochs: match default.epochs.filter(|_| !has_other_end) {
            Some(epochs) => Some(table.get_or("epochs", epochs)),
            None => table.get("epochs"),
        },
        epoch_samples: table.get("epoch_size"),
        max_seconds: table.get("max_seconds").map(|Positive(seconds)| seconds),
        early_stopping: table.table("early_stopping").and_then(|mut table| {
            let patience = scope.patience(&mut table);
            table.finish();
            patience
        }),
        keep_best: table.value("keep_best").and_then(|value| scope.deciding_score(&value)),
        report_steps: table.get_or("report_every", default.report_steps),
        validation_steps: table.get("validate_every"),
        test_epochs: table.get("test_every"),
        checkpoint_steps: table.get("checkpoint_every"),
        checkpoint_budget_bytes: (table
            .get_or("checkpoint_megabytes", Positive(default.checkpoint_budget_bytes as f64 / 1e6))
            .0
            * 1e6) as u64,
        saves_start: starts_from_base || table.peek("init").is_some(),
        records: table.get_or("record", default.records),
        halt: None,
        generation: None,
        distributed: default.distributed,
        criteria: default.criteria,
    };
    for (key, reader) in [("validate_every", Phase::Validation.name()), ("test_every", Phase::Test.name())] {
        if readers.has(reader) {
            continue;
        }
        table.withhold(key);
        if let Some(value) = table.peek(key) {
            value.report(Error::input(format!("`{}` needs a `[readers.{reader}]` table", value.name())));
        }
    }
    table.describe::<String>("keep_best");
    if table.peek("init").is_none_or(|init| init.as_table().is_none()) {
        table.describe::<std::path::PathBuf>("init");
    }
    let init = table.value("init").as_ref().and_then(Init::parse);
    table.refuse_foreign(&[("batch_size", "minibatch"), ("batch", "minibatch")]);
    table.refuse_foreign(&super::LEARNER_KEYS_ELSEWHERE);
    table.finish();
    Parsed { training, criteria, init }
}

/// The loss and then the metrics, each once; nothing if there is no loss.
fn criteria(table: &mut Table, learns: bool) -> Vec<Located<String>> {
    let needs_loss = learns || table.peek("metrics").is_some();
    let loss = if needs_loss { table.require("loss") } else { table.get("loss") };
    let metrics: Vec<Located<String>> = table.get("metrics").unwrap_or_default();
    let mut criteria = Vec::from_iter(loss);
    for metric in metrics {
        if !criteria.is_empty() && criteria.iter().all(|known: &Located<String>| known.value != metric.value) {
            criteria.push(metric);
        }
    }
    criteria
}

/// An accuracy is known by its name, since keeping the model with the lowest would be a quiet disaster.
fn maximize(table: &mut Table, criteria: &[String]) -> Vec<String> {
    let means_accuracy = |word: &str| matches!(&*word.to_lowercase(), "acc" | "accuracy");
    let Some(names) = table.get::<Vec<Located<String>>>("maximize") else {
        let is_accuracy = |name: &&String| name.split('_').any(means_accuracy);
        return criteria.iter().skip(1).filter(is_accuracy).cloned().collect();
    };
    let metrics = criteria.get(1..).unwrap_or_default();
    for Located { value, span } in names.iter().filter(|name| !metrics.contains(&name.value)) {
        let error = Error::input(format!("`{value}` is not among `training.metrics`"));
        table.report(error.suggest(value, metrics).at(span.clone()));
    }
    let names = Vec::from_iter(names.into_iter().map(|name| name.value));
    // A list can leave out such as `acc_error`, but an accuracy that it leaves out was forgotten.
    let is_forgotten =
        |name: &&String| !names.is_empty() && !names.contains(name) && name.rsplit('_').take(1).any(means_accuracy);
    names.iter().chain(metrics.iter().filter(is_forgotten)).cloned().collect()
}

impl<T: FromValue> FromValue for PerEpoch<T> {
    fn from_value(value: &Value) -> Result<Self> {
        Self::new(OneOrMore::from_value(value)?.0).ok_or_else(|| value.expected("a value for each epoch"))
    }
}

/// As it is written.
impl<T: fmt::Display> fmt::Display for PerEpoch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.values().iter().map(T::to_string).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Samples(samples) => write!(f, "{samples}"),
            Self::Sequences(sequences) => write!(f, "{{ sequences = {sequences} }}"),
        }
    }
}

impl FromValue for Size {
    fn from_value(value: &Value) -> Result<Self> {
        let count = |value: &Value| NonZeroUsize::from_value(value).map(NonZeroUsize::get);
        let Some(table) = value.as_table() else { return count(value).map(Self::Samples) };
        match &table.rest()[..] {
            [only] if only.key() == "sequences" => count(only).map(Self::Sequences),
            [only] if only.key() == "samples" => count(only).map(Self::Samples),
            [only] => {
                let error = Error::input(format!("unknown key `{}`", only.name())).at(only.key_span());
                Err(error.suggest(only.key(), ["sequences", "samples"]))
            }
            _ => Err(value.expected("a number of samples, or like `{ sequences = 32 }`")),
        }
    }
}
