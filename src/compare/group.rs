//! Runs that differ only in their seeds or folds, and so measure the same thing.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::entry::without_seed;
use super::{Entry, labels};
use crate::diag::{Error, Result};
use crate::experiment::sweep::is_repeat;
use crate::run::{Status, foreign};
use crate::train::{Phase, Score};

#[derive(Clone)]
pub struct Group<'a> {
    pub label: String,
    /// Never empty.
    pub runs: Vec<&'a Entry>,
}

/// A group for each run. `titles` has one for each.
pub fn singles<'a>(runs: &[&'a Entry], titles: &[String]) -> Vec<Group<'a>> {
    runs.iter().zip(titles).map(|(&run, title)| Group { label: title.clone(), runs: vec![run] }).collect()
}

/// In the order of their first runs, and labelled by what differs between them.
pub fn groups<'a>(runs: &[&'a Entry], titles: &[String]) -> Vec<Group<'a>> {
    let mut by_kin: IndexMap<_, Group> = IndexMap::new();
    for (&run, title) in runs.iter().zip(titles) {
        by_kin.entry(run.kin).or_insert_with(|| Group { label: title.clone(), runs: Vec::new() }).runs.push(run);
    }
    let mut groups: Vec<Group> = by_kin.into_values().collect();
    let settings =
        Vec::from_iter(groups.iter().map(|group| &group.runs[0].settings).filter(|settings| !settings.is_empty()));
    let mut differing = labels::differing_keys(&settings);
    differing.retain(|key| !is_repeat(key));
    let keys = labels::telling_keys(&settings, &differing);
    for group in &mut groups {
        let first = group.runs[0];
        group.label = match labels::label(&first.settings, &keys) {
            _ if !first.notes.name.is_empty() && group.runs.iter().all(|run| run.notes.name == first.notes.name) => {
                first.name()
            }
            _ if first.settings.is_empty() && group.runs.len() > 1 => without_seed(&group.label),
            _ if first.settings.is_empty() || (keys.is_empty() && group.runs.len() == 1) => continue,
            label => label,
        };
        if group.label.is_empty() {
            let parent = first.folder.ancestors().skip(1).find(|folder| !folder.ends_with(crate::run::RUNS_FOLDER));
            group.label = crate::format::name(parent.unwrap_or(&first.folder));
        }
    }
    let ambiguous = |groups: &[Group]| labels::repeated(&Vec::from_iter(groups.iter().map(|it| it.label.clone())));
    for index in ambiguous(&groups) {
        if let Some((step, rate)) = groups[index].runs[0].rate_change(u64::MAX) {
            groups[index].label += &format!(", rate {} after step {step}", crate::format::brief(rate));
        }
    }
    for index in ambiguous(&groups) {
        groups[index].label += &format!(" · {}", index + 1);
    }
    groups
}

/// Whether any two of the runs would share a group.
pub fn has_repeats(runs: &[&Entry]) -> bool {
    let mut seen = std::collections::HashSet::new();
    !runs.iter().all(|run| seen.insert(run.kin))
}

impl<'a> Group<'a> {
    /// The runs whose curves are drawn. One that diverged would swamp the mean of the others.
    pub fn drawn(&self) -> impl Iterator<Item = &'a Entry> {
        self.distinct(|run| run.status() != Some(Status::Failed)).into_iter()
    }

    /// The runs whose values count, since those of unfinished ones are not final.
    pub fn counted(&self) -> Vec<&'a Entry> {
        self.distinct(|run| run.status() == Some(Status::Finished))
    }

    /// Whether it has a run whose values are final.
    pub fn has_finished(&self) -> bool {
        self.runs.iter().any(|run| run.status() == Some(Status::Finished))
    }

    /// The runs that are fit, or all if none is. The same run made twice is no further evidence, and stands once.
    fn distinct(&self, is_fit: impl Fn(&Entry) -> bool) -> Vec<&'a Entry> {
        let takes_all = !self.runs.iter().any(|run| is_fit(run));
        let mut runs = Vec::from_iter(self.runs.iter().copied().filter(|run| takes_all || is_fit(run)));
        let mut by_settings: HashMap<_, Vec<&Entry>> = HashMap::new();
        if runs.len() > 1 {
            runs.retain(|run| {
                let earlier = by_settings.entry(Vec::from_iter(labels::decisive(&run.settings))).or_default();
                let is_new = run.settings.is_empty() || !earlier.iter().any(|other| have_equal_results(run, other));
                earlier.extend(is_new.then_some(*run));
                is_new
            });
        }
        runs
    }

    /// The final value of a score in each run that counts: the last, or that of the kept model.
    pub fn values(&self, score: &Score) -> Vec<f64> {
        self.counted().iter().filter_map(|run| run.of_kept_model(score).or(run.last(score))).collect()
    }
}

/// But for rounding, in which other workers or another processor make them differ.
fn have_equal_results(one: &Entry, other: &Entry) -> bool {
    let (Ok(one), Ok(other)) = (&one.record, &other.record) else { return false };
    let agrees = |(name, value): (&str, f64)| {
        other.scores.last.get(name).is_some_and(|own| (own - value).abs() <= 1e-3 * own.abs())
    };
    one.scores.last.iter().all(agrees)
}

/// Every score that any of the runs has, held-out data first.
pub fn scores(runs: &[&Entry]) -> Vec<Score> {
    let names =
        runs.iter().flat_map(|run| &run.record).flat_map(|record| record.scores.last.iter().map(|(name, _)| name));
    let mut scores: Vec<Score> =
        indexmap::IndexSet::<&str>::from_iter(names).iter().filter_map(|name| name.parse().ok()).collect();
    scores.sort_by_key(|score| score.phase == Phase::Train);
    scores
}

/// The score that a user means by a name such as `test.error`, or by a TensorBoard tag.
pub fn score_named(name: &str, runs: &[&Entry]) -> Result<Score> {
    let known = scores(runs);
    let tag =
        (name.contains(['/', '_']) || runs.iter().any(|run| run.format.is_some())).then(|| foreign::meaning_of(name));
    let mut meanings = name.parse().into_iter().chain(tag.map(|(phase, metric)| Score::new(phase, metric)));
    let is_loss = |score: &Score| score.criterion == "loss" && runs.iter().any(|run| run.last(score).is_some());
    meanings.find(|score| known.contains(score) || is_loss(score)).ok_or_else(|| {
        Error::input(format!("no run has a value `{name}`")).suggest(name, known.iter().map(Score::to_string))
    })
}

/// The score to compare by if none is named.
pub fn main_score(runs: &[&Entry]) -> Option<Score> {
    let mut headlines = runs.iter().filter_map(|run| run.headline()?.0.parse::<Score>().ok());
    headlines.clone().take(100).find(|score| runs.iter().all(|run| run.last(score).is_some())).or(headlines.next_back())
}
