//! Which columns a table of runs has, and where their values come from.

use indexmap::{IndexMap, IndexSet};

use super::{Cell, Kind};
use crate::compare::group::{self, Group};
use crate::compare::verdict::Spread;
use crate::compare::{Entry, labels};
use crate::experiment::sweep::is_repeat;
use crate::train::{Phase, Score};

type Getter<'a, T> = Box<dyn Fn(&Entry) -> Option<T> + 'a>;

/// How a run's value in a column is found.
pub enum Source<'a> {
    Label,
    Text(Getter<'a, String>),
    Number(Getter<'a, f64>),
    Size,
    Status,
}

impl Source<'_> {
    pub fn cell(&self, group: &Group, counted: &[&Entry]) -> Cell {
        let text =
            |parts: Vec<String>| Some(parts.join(", ")).filter(|text| !text.is_empty()).map_or(Cell::Blank, Cell::Text);
        match self {
            Self::Label => Cell::Text(group.label.clone()),
            Self::Text(value) => {
                text(Vec::from_iter(IndexSet::<String>::from_iter(group.runs.iter().filter_map(|run| value(run)))))
            }
            Self::Number(value) => {
                Spread::of(counted.iter().filter_map(|run| value(run))).map_or(Cell::Blank, Cell::Number)
            }
            Self::Size => Spread::of([counted.len() as f64]).map_or(Cell::Blank, Cell::Number),
            Self::Status => {
                let mut counts: IndexMap<&str, usize> = IndexMap::new();
                group.runs.iter().for_each(|run| *counts.entry(run.status_name()).or_default() += 1);
                let part =
                    |(&name, count)| if counts.len() == 1 { str::to_owned(name) } else { format!("{count} {name}") };
                text(counts.iter().map(part).collect())
            }
        }
    }
}

pub fn sources<'a>(runs: &[&'a Entry], is_grouped: bool) -> Vec<(String, Kind, Source<'a>)> {
    let mut all = vec![(if is_grouped { "group" } else { "run" }.into(), Kind::Text, Source::Label)];
    all.extend(is_grouped.then(|| ("n".into(), Kind::Count, Source::Size)));
    all.push(("status".into(), Kind::Text, Source::Status));
    let settings = Vec::from_iter(runs.iter().map(|run| &run.settings).filter(|settings| !settings.is_empty()));
    for key in labels::differing_keys(&settings)
        .into_iter()
        .filter(|key| !(is_grouped && (is_repeat(key) || *key == labels::VARIANT)))
    {
        all.push((key.into(), Kind::Setting, Source::Text(Box::new(move |run| run.settings.get(key).cloned()))));
    }
    all.extend(score_sources(runs));
    let unless_empty =
        |text: fn(&Entry) -> String| Source::Text(Box::new(move |run| Some(text(run)).filter(|text| !text.is_empty())));
    let progress = |run: &Entry| run.record.as_ref().ok()?.progress.filter(|progress| progress.seconds > 0.0);
    let speed =
        move |run: &Entry| progress(run).filter(|done| done.samples > 0).map(|done| done.samples as f64 / done.seconds);
    all.extend([
        ("samples/s".into(), Kind::Count, Source::Number(Box::new(speed))),
        ("time".into(), Kind::Seconds, Source::Number(Box::new(move |run| progress(run).map(|done| done.seconds)))),
        ("lineage".into(), Kind::Text, Source::Text(Box::new(Entry::lineage))),
        ("tags".into(), Kind::Text, unless_empty(|run| run.notes.tags.join(" "))),
        ("note".into(), Kind::Text, unless_empty(|run| run.notes.note.clone())),
    ]);
    all
}

/// The main score comes first, with its best value, the step of that, and the test there. Then the others.
fn score_sources<'a>(runs: &[&Entry]) -> Vec<(String, Kind, Source<'a>)> {
    let kind = |score: &Score| Kind::Score { maximizes: runs.iter().any(|run| run.maximizes(&score.criterion)) };
    let last = |score: &Score| {
        let name = score.to_string();
        (name.clone(), kind(score), Source::Number(Box::new(move |run| run.final_value(&name))))
    };
    let best = |score: &Score| {
        let name = score.to_string();
        (format!("best {name}"), kind(score), Source::Number(Box::new(move |run| Some(run.best(&name)?.value))))
    };
    let scores = group::scores(runs);
    let kept = runs
        .iter()
        .find_map(|run| run.settings.get("training.keep_best")?.parse().ok())
        .filter(|kept| scores.contains(kept));
    let Some(main) = kept.or_else(|| group::main_score(runs)) else { return scores.iter().map(last).collect() };
    let name = main.to_string();
    let step = Source::Number(Box::new(move |run| Some(run.best(&name)?.step as f64)));
    let (step, mut at_best) = (("at step".into(), Kind::Count, step), vec![best(&main)]);
    if main.phase == Phase::Validation {
        let (test, chosen_by) = (Score::new(Phase::Test, &main.criterion), main.to_string());
        let (name, kind) = (format!("{test} at best"), kind(&test));
        at_best.push((name, kind, Source::Number(Box::new(move |run| run.test_at_best(&test.criterion, &chosen_by)))));
    }
    let (mut all, others) = (vec![last(&main)], || scores.iter().filter(|score| **score != main));
    if runs.iter().all(|run| run.kept_step().is_some()) {
        // The final values are then those at the best, so the columns that repeat them make way.
        all.extend([step].into_iter().chain(others().map(last)).chain(at_best));
    } else {
        let (alike, unlike): (Vec<_>, Vec<_>) = others().partition(|score| score.criterion == main.criterion);
        at_best.insert(1, step);
        all.extend(at_best.into_iter().chain(alike.into_iter().chain(unlike).map(last)));
    }
    all.extend(others().filter(|score| score.phase == main.phase).map(best));
    all
}
