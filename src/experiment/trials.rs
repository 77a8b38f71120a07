//! Several runs of one experiment: its named variants, the folds of a cross-validation, and seeds.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::queue::{Task, Work};
use super::{Checked, Experiment, Override, Request, overrides};
use crate::data::SplitMethod;
use crate::diag::{Error, Result, Source};
use crate::settings::{Document, Table, Value};
use crate::train::Phase;

pub const MOST_TRIALS: usize = 10_000;
/// What the experiment is called as it stands, beside its variants.
pub const BASE_VARIANT: &str = "base";

/// One of the runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    /// Fit to name a folder, such as `wide_seed-2`. Empty for the experiment as it stands.
    pub name: String,
    pub overrides: Vec<Override>,
}

impl Trial {
    pub(super) fn new(name: &str, overrides: Vec<Override>) -> Self {
        let is_safe = |letter: char| letter.is_alphanumeric() || "-_+".contains(letter);
        Self { name: name.replace(|letter| !is_safe(letter), "-"), overrides }
    }

    pub fn of_seed(seed: u64) -> Result<Self> {
        Ok(Self::new(&format!("seed-{seed}"), vec![Override::new("seed", seed)?]))
    }

    /// Its run, for a queue. `text` is that of the experiment in `folder`.
    pub fn task(self, folder: &Path, text: &str, out: Option<PathBuf>) -> Task {
        let request = Request::Train { experiment: folder.into(), out, overrides: self.overrides };
        Task { text: Some(text.into()), ..Task::new(self.name, folder, Work::Run(request)) }
    }

    pub(super) fn and(&self, other: &Self) -> Self {
        let names = [&*self.name, &*other.name].into_iter().filter(|name| !name.is_empty());
        Self { name: Vec::from_iter(names).join("_"), overrides: [&self.overrides[..], &other.overrides].concat() }
    }

    /// Finds its mistakes without reading any data.
    pub(super) fn check(&self, source: &Arc<Source>, folder: &Path) -> Result<Checked> {
        let checked = overrides::apply(source.clone(), &self.overrides).and_then(|text| Checked::of(&text, folder));
        let trainable = checked.and_then(|checked| checked.experiment.check_trainable().map(drop).and(Ok(checked)));
        let settings: Vec<String> = self.overrides.iter().map(Override::to_string).collect();
        trainable.map_err(|error| {
            if settings.is_empty() { error } else { error.within(format!("with `{}`", settings.join("`, `"))) }
        })
    }
}

/// Every way to take one trial from each list, with the last list changing fastest.
pub(super) fn combinations(lists: &[Vec<Trial>]) -> Result<Vec<Trial>> {
    check_count(lists.iter().fold(1, |count: usize, list| count.saturating_mul(list.len())))?;
    Ok(lists.iter().fold(vec![Trial::default()], |all, list| {
        all.iter().flat_map(|one| list.iter().map(move |other| one.and(other))).collect()
    }))
}

pub(super) fn check_names(trials: &[Trial]) -> Result<()> {
    let mut seen = std::collections::HashSet::new();
    let twice = trials.iter().find(|trial| !seen.insert(trial.name.to_lowercase()));
    twice.map_or(Ok(()), |trial| {
        Err(Error::input(format!("two runs would be named `{}`", trial.name)).hint("leave one out, or rename it"))
    })
}

/// Fails if every trial overrules one of `settings`, which would then change nothing.
pub fn check_heeded(settings: &[Override], trials: &[Trial]) -> Result<()> {
    // Seeds and folds are made from these.
    let mut keys = settings.iter().map(Override::key).filter(|key| !["seed", "readers.validation"].contains(&&**key));
    let sets = |trial: &Trial, key: &str| trial.overrides.iter().any(|own| own.key() == key);
    keys.find(|key| trials.iter().all(|trial| sets(trial, key))).map_or(Ok(()), |key| {
        let error = Error::input(format!("`--set {key}` would have no effect, since every run sets that key itself"));
        Err(error.hint("change it in the variant, or in the sweep's `space`"))
    })
}

pub(super) fn check_count(trials: usize) -> Result<()> {
    let error = Error::input(format!("that makes {trials} runs, and the limit is {MOST_TRIALS}"));
    if trials > MOST_TRIALS { Err(error.hint("ask for fewer values, or draw some `trials` at random")) } else { Ok(()) }
}

/// Which runs to make. All that is asked for is combined.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Repeats {
    /// With no names: all variants, and the experiment as it stands.
    pub variants: Option<Vec<String>>,
    pub folds: Option<NonZeroUsize>,
    /// They count up from the experiment's own.
    pub seeds: Option<NonZeroUsize>,
}

impl Repeats {
    /// Each has been checked, so that no mistake waits behind hours of training.
    pub fn trials(&self, source: &Arc<Source>, folder: &Path) -> Result<Vec<Trial>> {
        let [folds, seeds] = [self.folds, self.seeds].map(|count| count.map_or(0, NonZeroUsize::get));
        check_count(folds.max(seeds))?;
        let variants = self.variants.as_ref().map(|names| chosen_variants(source, names)).transpose()?;
        let mut trials = Vec::new();
        for variant in variants.unwrap_or_else(|| vec![Trial::default()]) {
            let experiment = variant.check(source, folder)?.experiment;
            let folds: Vec<_> = (1..=folds).map(|number| fold(&experiment, number, folds)).collect::<Result<_>>()?;
            folds.iter().take(1).try_for_each(|fold| variant.and(fold).check(source, folder).map(drop))?;
            let seeds = (experiment.seed..).take(seeds).map(Trial::of_seed).collect::<Result<_>>()?;
            let lists = [vec![variant], folds, seeds].into_iter().filter(|list| !list.is_empty());
            trials.extend(combinations(&Vec::from_iter(lists))?);
        }
        check_count(trials.len()).and_then(|()| check_names(&trials)).map(|()| trials)
    }
}

fn fold(experiment: &Experiment, number: usize, count: usize) -> Result<Trial> {
    let reader = validation_split(experiment, &format!("folds = {count}, fold = {number}"))?;
    Ok(Trial::new(&format!("fold-{number}"), vec![reader]))
}

/// Takes the place of the validation reader, and is drawn in the manner of that one, or else of the test split.
/// `share` has the keys that say how much it takes.
pub(super) fn validation_split(experiment: &Experiment, share: &str) -> Result<Override> {
    let split = |phase: Phase| experiment.readers.0.get(phase.name())?.split.as_ref();
    let quoted = |name: &str| toml_edit::Value::from(name);
    let method = match split(Phase::Validation).or(split(Phase::Test)).map(|split| &split.method) {
        None | Some(SplitMethod::Default) => String::new(),
        Some(SplitMethod::InOrder) => ", in_order = true".into(),
        Some(SplitMethod::Stratify(key)) => format!(", stratify = {}", quoted(key)),
        Some(SplitMethod::KeepTogether(key)) => format!(", keep_together = {}", quoted(key)),
    };
    Override::new("readers.validation", format!("{{ from = \"train\", {share}{method} }}"))
}

/// The tables under `[variants]`, by their names as written.
pub fn variants(source: &Arc<Source>) -> Result<Vec<(String, Vec<Override>)>> {
    let document = Document::parse(source)?;
    let tables = document.root().table("variants").map(Table::rest).unwrap_or_default();
    let variant = |value: &Value| {
        // `network = { width = 3 }` leaves the rest of the network, but a table of another `kind` has other keys.
        let is_whole = |key: &str, table: &Table| key.contains('.') || table.peek("kind").is_some();
        let settings = leaves("", value.table()?, &is_whole).into_iter();
        let set = |(key, value): (String, Value)| document.check(setting(&key, &value));
        Some((value.key().to_owned(), settings.filter_map(set).collect()))
    };
    let variants = tables.iter().filter_map(variant).collect();
    document.finish().map(|()| variants)
}

fn chosen_variants(source: &Arc<Source>, names: &[String]) -> Result<Vec<Trial>> {
    let mut all = variants(source)?;
    if all.is_empty() {
        let error = Error::input("the experiment has no variants").in_file(&source.path);
        return Err(error.hint("add a table such as `[variants.slow]`, with `learner.learning_rate = 0.001` in it"));
    }
    if all.iter().all(|(name, overrides)| name != BASE_VARIANT && !overrides.is_empty()) {
        all.insert(0, (BASE_VARIANT.into(), Vec::new()));
    }
    if let Some(name) = names.iter().find(|name| all.iter().all(|(known, _)| known != *name)) {
        return Err(
            Error::input(format!("there is no variant `{name}`")).suggest(name, all.iter().map(|(name, _)| name))
        );
    }
    all.retain(|(name, _)| names.is_empty() || names.contains(name));
    Ok(all.into_iter().map(|(name, overrides)| Trial::new(&name, overrides)).collect())
}

/// The values in a table by their dotted keys. A table in braces is a value if `is_whole` says so.
pub(super) fn leaves<'a>(
    prefix: &str,
    table: Table<'a>,
    is_whole: &dyn Fn(&str, &Table) -> bool,
) -> Vec<(String, Value<'a>)> {
    let each = table.rest().into_iter().flat_map(|value| {
        let key = format!("{prefix}{}", value.key());
        let has_braces = value.raw().and_then(|raw| raw.as_inline_table()).is_some_and(|table| !table.is_dotted());
        match value.as_table().filter(|table| !(has_braces && is_whole(&key, table))) {
            Some(table) => leaves(&format!("{key}."), table, is_whole),
            None => vec![(key, value)],
        }
    });
    each.collect()
}

pub(super) fn setting(key: &str, value: &Value) -> Result<Override> {
    let written = value.raw().and(value.span()).ok_or_else(|| value.expected("written after `=`"))?;
    Override::new(key, written.text()).map_err(|error| error.at(value.key_span()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variant_sets_what_it_names_and_leaves_the_rest() {
        for (table, expected) in [
            ("learner.learning_rate = 1e-3", "learner.learning_rate=1e-3"),
            ("'learner.kind' = 'sgd' # plain\nseed = 2", "learner.kind='sgd' seed=2"),
            ("network = { width = 3 }", "network.width=3"),
            ("learner = { kind = 'sgd' }", "learner={ kind = 'sgd' }"),
            ("training.minibatch = { sequences = 2 }", "training.minibatch={ sequences = 2 }"),
        ] {
            let found = variants(&Source::new("experiment.toml", format!("[variants.a]\n{table}"))).unwrap();
            assert_eq!(Vec::from_iter(found[0].1.iter().map(Override::to_string)).join(" "), expected);
        }
    }
}
