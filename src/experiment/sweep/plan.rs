//! `[sweep]`, and the candidates that it makes.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::diag::{Error, Result, Source};
use crate::experiment::score::Scope;
use crate::experiment::trials::{Trial, check_count, check_names, combinations, leaves, setting, validation_split};
use crate::experiment::{Experiment, Override, overrides};
use crate::format;
use crate::seed::Seed;
use crate::settings::{Document, Fraction, Table, Value};
use crate::train::{Phase, Score, Training};

const EXAMPLE: &str = r#"space = { "learner.learning_rate" = [0.1, 0.01], seed = [1, 2, 3] }"#;
const DEFAULT_FACTOR: usize = 3;
/// A small space may not have as many different candidates as are asked for.
const DRAWS_FOR_EACH_TRIAL: usize = 20;

/// All that is decided before the first trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The experiment that the trials change.
    pub text: String,
    /// The settings to choose among.
    pub candidates: Vec<Trial>,
    /// The seeds and folds with which each candidate is run.
    pub repeats: Vec<Trial>,
    /// The score that ranks the candidates, such as `validation.error`.
    pub metric: Option<String>,
    pub maximizes: bool,
    pub halving: Option<Halving>,
    /// How many trials run at once.
    pub parallel: usize,
}

/// Once the metric has `after` values, one candidate in `factor` goes on, for `factor` times as long; and so on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Halving {
    pub after: usize,
    pub factor: usize,
}

enum Values {
    Choices(Vec<Override>),
    Between { key: String, min: f64, max: f64, is_log: bool, is_whole: bool },
}

impl Plan {
    pub fn trials(&self) -> usize {
        self.candidates.len() * self.repeats.len()
    }

    /// Each trial has been checked, so that no mistake waits behind hours of training.
    pub fn of(source: &Arc<Source>, folder: &Path) -> Result<Self> {
        let document = Document::parse(source)?;
        let Some(mut table) = document.root().table("sweep") else {
            let error = Error::input("the experiment has no `[sweep]` table").in_file(&source.path);
            return document.finish().and(Err(error.hint(format!("add one, with such as: {EXAMPLE}"))));
        };
        let source = with_holdout(source, folder, &mut table)?;
        let experiment = Experiment::parse(&source, folder)?;
        let space = table.required_value("space").map(|space| dimensions(&space)).unwrap_or_default();
        let (repeats, space): (Vec<_>, Vec<_>) = space.into_iter().partition(Values::is_repeat);
        let (trials, parallel) =
            (table.get::<NonZeroUsize>("trials"), table.get("parallel").map_or(1, NonZeroUsize::get));
        let (metric, halving) =
            (metric(&mut table, &experiment), table.value("halving").and_then(|value| halving(&value)));
        if metric.is_none() && halving.is_some() && table.peek("metric").is_none() {
            let error = Error::input("`halving` needs validation data, to tell the weak trials");
            table.report(error.hint("`holdout = 0.2` in `[sweep]` takes some from the training data"));
        }
        let seed = Seed(experiment.seed).named("sweep");
        let candidates = table.check(trials.map_or_else(|| grid(&space), |trials| drawn(&space, trials.get(), seed)));
        let repeats = table.check(grid(&repeats));
        table.finish();
        document.finish()?;

        let (mut candidates, repeats) = (candidates.unwrap_or_default(), repeats.unwrap_or_default());
        check_count(candidates.len() * repeats.len())?;
        check_names(&repeats)?;
        let digits = candidates.len().to_string().len();
        for (number, candidate) in (1..).zip(&mut candidates) {
            candidate.name = format!("trial-{number:0digits$}");
            repeats.iter().try_for_each(|repeat| candidate.and(repeat).check(&source, folder).map(drop))?;
        }
        let maximizes = match (&metric, candidates.first().zip(repeats.first())) {
            (Some(score), Some((candidate, repeat))) => {
                candidate.and(repeat).check(&source, folder)?.maximizes(score)?
            }
            _ => false,
        };
        let halving = halving.map(|halving| halving.fitted(candidates.len(), &experiment.training));
        let metric = metric.map(|score| score.to_string());
        Ok(Self { text: source.text.clone(), candidates, repeats, metric, maximizes, halving, parallel })
    }
}

/// The experiment with a share of its training data as validation data, if the table asks for that.
fn with_holdout(source: &Arc<Source>, folder: &Path, table: &mut Table) -> Result<Arc<Source>> {
    let Some(Fraction(share)) = table.get("holdout") else { return Ok(source.clone()) };
    let experiment = Experiment::parse(source, folder)?;
    if experiment.readers.has(Phase::Validation.name()) {
        table.report(Error::input("`holdout` would be ignored: the experiment has a validation reader"));
    }
    overrides::apply(source.clone(), &[validation_split(&experiment, &format!("fraction = {share}"))?])
}

fn metric(table: &mut Table, Experiment { training, readers, .. }: &Experiment) -> Option<Score> {
    if let Some(value) = table.value("metric") {
        return Scope { criteria: &training.criteria, readers }.deciding_score(&value);
    }
    let criterion = training.criteria.iter().take(2).next_back().filter(|_| readers.has(Phase::Validation.name()));
    let kept = training.keep_best.clone().filter(|score| score.phase == Phase::Validation);
    kept.or_else(|| Some(Score::new(Phase::Validation, criterion?)))
}

/// `after` is 0 where it is left out.
fn halving(value: &Value) -> Option<Halving> {
    let Some(mut table) = value.as_table() else {
        return value.get::<bool>()?.then_some(Halving { after: 0, factor: DEFAULT_FACTOR });
    };
    let (after, factor) =
        (table.get("after").map_or(0, NonZeroUsize::get), table.get("factor").unwrap_or(DEFAULT_FACTOR));
    if factor < 2 {
        table.report(Error::input("`factor` must be 2 or more"));
    }
    table.finish();
    Some(Halving { after, factor })
}

impl Halving {
    /// Unless it is given, the first round is as long as lets the rounds fill the whole run.
    fn fitted(self, candidates: usize, training: &Training) -> Self {
        let epochs =
            training.epochs.filter(|_| training.validation_steps.is_none()).map_or(1, |epochs| epochs.get() as usize);
        let rounds = std::iter::successors(Some(candidates), |left| Some(left.div_ceil(self.factor)))
            .take_while(|&left| left > 1);
        let after =
            if self.after > 0 { self.after } else { rounds.fold(epochs, |length, _| length / self.factor).max(1) };
        Self { after, ..self }
    }
}

fn dimensions(space: &Value) -> Vec<Values> {
    let is_range =
        |table: &Table| ["min", "max"].iter().any(|key| table.peek(key).is_some_and(|end| end.items().is_none()));
    let Some(table) = space.table() else { return Vec::new() };
    if table.is_empty() {
        space.report(Error::input("`space` is empty").hint(format!("such as: {EXAMPLE}")));
    }
    let leaves = leaves("", table, &|_, table| is_range(table));
    leaves
        .iter()
        .filter_map(|(key, value)| Values::parse(key, value).map_err(|error| value.report(error)).ok())
        .collect()
}

impl Values {
    fn parse(key: &str, value: &Value) -> Result<Self> {
        let wrong = || value.expected("a list of values, or a range like `{ min = 1e-4, max = 0.1, log = true }`");
        let Some(mut table) = value.as_table() else {
            let items = value.items().filter(|items| !items.is_empty()).ok_or_else(wrong)?;
            return items.iter().map(|item| setting(key, item)).collect::<Result<_>>().map(Self::Choices);
        };
        let is_whole =
            ["min", "max"].iter().all(|key| table.peek(key).and_then(|end| end.raw()?.as_integer()).is_some());
        let (min, max, is_log) = (table.get::<f64>("min"), table.get("max"), table.get("log").unwrap_or(false));
        table.finish();
        match min.zip(max).ok_or_else(wrong)? {
            _ if is_repeat(key) => {
                Err(Error::input(format!("a range of `{key}` would be searched, and the best is only the luckiest"))
                    .hint("list some values, with all of which each setting is then run"))
            }
            (min, max) if min >= max => Err(Error::input("`min` must be below `max`")),
            (..=0.0, _) if is_log => Err(Error::input("with `log`, `min` must be above 0")),
            (min, max) => Ok(Self::Between { key: key.into(), min, max, is_log, is_whole }),
        }
    }

    /// Seeds and folds are not chosen among: the best seed is only the luckiest.
    fn is_repeat(&self) -> bool {
        matches!(self, Self::Choices(choices) if is_repeat(&choices[0].key()))
    }

    fn draw(&self, generator: &mut impl Rng) -> Result<Override> {
        match self {
            Self::Choices(choices) => Ok(choices[generator.random_range(0..choices.len())].clone()),
            &Self::Between { ref key, min, max, is_log, is_whole } => {
                let (end, share) = (max + f64::from(is_whole), generator.random::<f64>());
                let value = if is_log { min * (end / min).powf(share) } else { min + (end - min) * share };
                // Three digits of the range are enough to search it, and can be read.
                let digits = 2 + (value.abs() / (max - min)).log10().ceil().clamp(0.0, 7.0) as usize;
                let rounded =
                    if is_whole { value.floor() } else { format!("{value:.digits$e}").parse().unwrap_or(value) };
                Override::new(key, format::round(rounded.clamp(min, max)))
            }
        }
    }
}

/// Whether runs that differ only in this key measure the same thing again.
pub fn is_repeat(key: &str) -> bool {
    key == "seed" || (key.starts_with("readers.") && key.ends_with(".fold"))
}

fn grid(space: &[Values]) -> Result<Vec<Trial>> {
    let list = |values: &Values| match values {
        Values::Choices(choices) => {
            Ok(choices.iter().map(|one| Trial::new(&folder_name(one), vec![one.clone()])).collect())
        }
        Values::Between { key, .. } => {
            let error = Error::input(format!("a grid cannot cover the range of `{key}`"));
            Err(error.hint("`trials = 20` in `[sweep]` draws that many at random"))
        }
    };
    combinations(&space.iter().map(list).collect::<Result<Vec<_>>>()?)
}

/// Such as `seed=2`.
fn folder_name(setting: &Override) -> String {
    format!("{}-{}", setting.key().rsplit('.').next().unwrap_or_default(), setting.value())
}

/// No two are the same.
fn drawn(space: &[Values], trials: usize, seed: Seed) -> Result<Vec<Trial>> {
    check_count(trials)?;
    let (mut generator, mut seen, mut candidates) = (seed.generator(), std::collections::HashSet::new(), Vec::new());
    for _ in 0..DRAWS_FOR_EACH_TRIAL * trials {
        let overrides: Vec<Override> = space.iter().map(|values| values.draw(&mut generator)).collect::<Result<_>>()?;
        if candidates.len() < trials && seen.insert(Vec::from_iter(overrides.iter().map(Override::to_string))) {
            candidates.push(Trial::new("", overrides));
        }
    }
    Ok(candidates)
}
