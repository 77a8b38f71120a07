//! From the scalars of event files to reports. Each tool words its tags in its own way; all become a phase and a metric.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use jiff::Timestamp;

use super::{blank_report, events};
use crate::diag::Result;
use crate::run::files::cannot_read;
use crate::train::{Phase, Report, Scope};

const SEPARATORS: [char; 4] = ['/', '_', '.', ' '];

pub(super) fn phase_named(word: &str) -> Option<Phase> {
    match word {
        "train" | "training" => Some(Phase::Train),
        "val" | "valid" | "validation" | "dev" | "eval" => Some(Phase::Validation),
        "test" | "testing" => Some(Phase::Test),
        _ => None,
    }
}

pub(super) struct Meaning {
    pub phase: Phase,
    pub metric: String,
    /// Whether the tag has a value for each epoch. Its steps may then count epochs.
    is_per_epoch: bool,
}

impl Meaning {
    /// `phase` is that of the file's folder.
    pub fn of(tag: &str, phase: Option<Phase>) -> Self {
        let tag = tag.to_lowercase();
        let mut words: Vec<&str> = tag.split(SEPARATORS).filter(|word| !word.is_empty()).collect();
        let mut take = |is_wanted: &dyn Fn(&str) -> bool| {
            words.iter().position(|word| is_wanted(word)).filter(|_| words.len() > 1).map(|at| words.remove(at))
        };
        let named = take(&|word| phase_named(word).is_some()).and_then(phase_named);
        let clock = take(&|word| matches!(word, "epoch" | "summary" | "batch" | "minibatch"));
        if matches!(clock, Some("summary" | "minibatch")) {
            take(&|word| word == "avg");
        }
        words.truncate(words.len() - usize::from(matches!(words[..], [_, .., "step"])));
        let is_per_epoch = matches!(clock, Some("epoch" | "summary"));
        Self { phase: named.or(phase).unwrap_or(Phase::Train), metric: words.join("_"), is_per_epoch }
    }
}

struct Series {
    tag: String,
    meaning: Meaning,
    points: Vec<Point>,
}

#[derive(Clone, Copy)]
struct Point {
    step: u64,
    seconds: f32,
    value: f32,
}

impl Series {
    /// A job that restarts from a checkpoint writes some steps again, and those replace the old ones.
    fn forget_from(&mut self, step: u64) {
        if self.points.last().is_some_and(|last| last.step >= step) {
            self.points.truncate(self.points.partition_point(|point| point.step < step));
        }
    }
}

/// Returns the time of the first event.
pub(super) fn read(files: &[(PathBuf, Option<Phase>)], take: &mut impl FnMut(&Report)) -> Result<Option<Timestamp>> {
    let (mut all, mut started) = (Vec::<Series>::new(), None);
    for folder in files.chunk_by(|one, other| one.0.parent() == other.0.parent()) {
        let (first, mut places) = (all.len(), HashMap::<String, usize>::new());
        for (path, phase) in folder {
            let add = |event: &events::Event| {
                let step = event.step.max(0) as u64;
                let seconds = (event.wall_time - *started.get_or_insert(event.wall_time)) as f32;
                if event.is_restart() {
                    all[first..].iter_mut().for_each(|series| series.forget_from(step));
                }
                for (tag, value) in event.scalars() {
                    if all.len() > super::MOST_SERIES {
                        return;
                    }
                    let place = places.get(tag).copied().unwrap_or_else(|| {
                        places.insert(tag.into(), all.len());
                        all.push(Series { tag: tag.into(), meaning: Meaning::of(tag, *phase), points: Vec::new() });
                        all.len() - 1
                    });
                    // Many values at one step come from a script that passes no step, and are all kept.
                    if all[place].points.last().is_some_and(|last| last.step > step) {
                        all[place].forget_from(step);
                    }
                    all[place].points.push(Point { step, seconds, value });
                }
            };
            File::open(path).and_then(|file| events::read(file, add)).map_err(cannot_read(path))?;
        }
    }
    tell_apart(&mut all);
    Phase::ALL.into_iter().for_each(|phase| merge(phase, &all, take));
    Ok(started.and_then(|seconds| Timestamp::from_second(seconds as i64).ok()))
}

/// Renames the series that would otherwise share a chart with another clock, or a name with another series.
fn tell_apart(all: &mut [Series]) {
    let by_step = all.iter().map(|series| &series.meaning).filter(|meaning| !meaning.is_per_epoch);
    let by_step: HashSet<String> = by_step.map(|meaning| meaning.metric.clone()).collect();
    let mut taken = HashSet::new();
    for Series { tag, meaning, .. } in all {
        if meaning.is_per_epoch && by_step.contains(&meaning.metric) {
            meaning.metric.insert_str(0, "epoch_");
        }
        if !taken.insert((meaning.phase, meaning.metric.clone())) {
            meaning.metric.clone_from(tag);
        }
    }
}

/// Makes one report of the values that a phase has at each step.
fn merge(phase: Phase, all: &[Series], take: &mut impl FnMut(&Report)) {
    let own = all.iter().filter(|series| series.meaning.phase == phase);
    let mut rests: Vec<(&str, &[Point])> = own.map(|series| (&*series.meaning.metric, &series.points[..])).collect();
    rests.sort_by_key(|(metric, _)| *metric != "loss");
    let mut report = blank_report(phase, if phase == Phase::Train { Scope::Update } else { Scope::Summary }, 0);
    while let Some(step) = rests.iter().filter_map(|(_, points)| Some(points.first()?.step)).min() {
        let mut count = 0;
        for (metric, points) in rests.iter_mut().filter(|(_, points)| points.first().is_some_and(|at| at.step == step))
        {
            // The names of the report before are reused, since allocating them would take longer than all else.
            if report.metrics.0.get(count).is_none_or(|(name, _)| name != metric) {
                report.metrics.0.insert(count, (metric.to_string(), 0.0));
            }
            report.metrics.0[count].1 = points[0].value.into();
            report.seconds = report.seconds.max(points[0].seconds.into());
            (*points, count) = (&points[1..], count + 1);
        }
        report.metrics.0.truncate(count);
        report.step = step;
        take(&report);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tags_of_each_tool_are_understood() {
        for (tag, folder, expected) in [
            ("Loss/train", None, "train.loss"),
            ("Accuracy/test", None, "test.accuracy"),
            ("val_loss", None, "validation.loss"),
            ("train_loss_step", None, "train.loss"),
            ("eval/top-1 error", None, "validation.top-1_error"),
            ("epoch", None, "train.epoch"),
            ("epoch_accuracy", Some(Phase::Validation), "validation.accuracy"),
            ("minibatch/test_avg_metric", None, "test.metric"),
            ("summary/avg_loss", None, "train.loss"),
        ] {
            let Meaning { phase, metric, .. } = Meaning::of(tag, folder);
            assert_eq!(format!("{}.{metric}", phase.name()), expected);
        }
    }
}
