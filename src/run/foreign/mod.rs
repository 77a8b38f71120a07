//! Other tools' records of training: TensorBoard's event files and CNTK's progress logs, read and written.
//!
//! They are read as reports, so that everything else treats them as it does Tallow's own. A counter that a format lacks is 0.

mod cntk_log;
mod events;
mod tags;
mod writers;

use std::path::{Path, PathBuf};

use jiff::Timestamp;

pub use self::writers::Writers;
use super::{Record, Status};
use crate::diag::{Error, Result};
use crate::train::{Phase, Progress, Report, Scope, Scores};

/// A folder of training data may have millions of files, and no events.
const MOST_LISTED: usize = 5000;
/// Each is looked for among the others.
const MOST_SERIES: usize = 10_000;
/// Metrics with one of these words in their names are taken to be better when higher.
const HIGHER_IS_BETTER: [&str; 14] = [
    "acc",
    "accuracy",
    "auc",
    "bleu",
    "dice",
    "f1",
    "iou",
    "map",
    "precision",
    "psnr",
    "r2",
    "recall",
    "reward",
    "ssim",
];
/// Unless they also have one of these, as `dice_loss` does.
const LOWER_IS_BETTER: [&str; 3] = ["err", "error", "loss"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A folder of event files, or of folders of them that are named after phases, as Keras makes.
    TensorBoard,
    /// A file.
    CntkLog,
}

impl Format {
    /// As the experiment's `writers` names them.
    pub const NAMES: [(&str, Self); 2] = [("tensorboard", Self::TensorBoard), ("cntk", Self::CntkLog)];

    pub fn of(path: &Path) -> Option<Self> {
        if path.is_dir() {
            (!event_files(path).is_empty()).then_some(Self::TensorBoard)
        } else {
            cntk_log::is_log(path).then_some(Self::CntkLog)
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TensorBoard => "TensorBoard",
            Self::CntkLog => "CNTK log",
        }
    }

    /// The files that the run at `path` consists of.
    pub fn files(self, path: &Path) -> Vec<PathBuf> {
        match self {
            Self::TensorBoard => event_files(path).into_iter().map(|(file, _)| file).collect(),
            Self::CntkLog => vec![path.into()],
        }
    }

    /// Gives `take` all reports, those of each phase in order of their steps, and sums them up.
    pub fn read(self, path: &Path, mut take: impl FnMut(&Report)) -> Result<Record> {
        let mut summing = Summing::default();
        let mut take = |report: &Report| {
            summing.add(report);
            if summing.series.len() <= MOST_SERIES {
                take(report);
            }
        };
        let started = match self {
            Self::TensorBoard => tags::read(&event_files(path), &mut take)?,
            Self::CntkLog => cntk_log::read(path, &mut take).map(|()| None)?,
        };
        if summing.series.len() > MOST_SERIES {
            return Err(Error::input(format!("this run has more than {MOST_SERIES} different curves")).in_file(path));
        }
        let modified = |file: &PathBuf| Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok();
        let updated = self.files(path).iter().filter_map(modified).max().unwrap_or_default();
        Ok(Record { started: started.unwrap_or(updated), updated, ..summing.finish() })
    }
}

pub fn is_event_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains("tfevents")) && path.is_file()
}

/// Whether the event files in this folder belong to the run that its parent is.
pub fn is_phase_folder(folder: &Path) -> bool {
    phase_of(folder).is_some()
}

/// The phase and metric that a TensorBoard tag stands for, such as `Loss/val`.
pub fn meaning_of(tag: &str) -> (Phase, String) {
    let meaning = tags::Meaning::of(tag, None);
    (meaning.phase, meaning.metric)
}

fn phase_of(folder: &Path) -> Option<Phase> {
    tags::phase_named(&folder.file_name()?.to_str()?.to_lowercase())
}

/// Each with the phase that its folder is named after.
fn event_files(folder: &Path) -> Vec<(PathBuf, Option<Phase>)> {
    let listed = |folder: &Path| {
        std::fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_LISTED).map(|entry| entry.path())
    };
    let mut found = Vec::new();
    for entry in listed(folder) {
        match phase_of(&entry) {
            None => found.push((entry, None)),
            phase => found.extend(listed(&entry).map(|file| (file, phase))),
        }
    }
    found.retain(|(file, _)| is_event_file(file));
    found.sort();
    found
}

/// The scores of a run, for which updates stand in where there are no summaries.
#[derive(Default)]
struct Summing {
    series: Vec<Summed>,
    progress: Option<Progress>,
}

struct Summed {
    kind: (Phase, Scope),
    metric: String,
    sign: f64,
    /// Steps and values.
    best: (u64, f64),
    last: (u64, f64),
}

impl Summing {
    fn add(&mut self, report: &Report) {
        let Report { phase, scope, epoch, step, samples, seconds, .. } = *report;
        for (metric, value) in report.metrics.iter() {
            if self.series.len() > MOST_SERIES {
                return;
            }
            let (kind, point) = ((phase, scope), (step, value));
            match self.series.iter_mut().find(|series| series.kind == kind && series.metric == metric) {
                Some(series) if (value - series.best.1) * series.sign > 0.0 || !series.best.1.is_finite() => {
                    (series.best, series.last) = (point, point);
                }
                Some(series) => series.last = point,
                None => {
                    let has = |words: &[&str]| {
                        metric.split(|next: char| !next.is_alphanumeric()).any(|word| words.contains(&word))
                    };
                    let sign = if has(&HIGHER_IS_BETTER) && !has(&LOWER_IS_BETTER) { 1.0 } else { -1.0 };
                    self.series.push(Summed { kind, metric: metric.into(), sign, best: point, last: point });
                }
            }
        }
        if self.progress.is_none_or(|progress| progress.step <= step) {
            self.progress = Some(Progress::at(phase, [epoch, step, samples], seconds));
        }
    }

    fn finish(self) -> Record {
        let maximized = self.series.iter().filter(|series| series.sign > 0.0);
        let mut scores =
            Scores { maximize: maximized.map(|series| series.metric.clone()).collect(), ..Scores::default() };
        for Summed { kind: (phase, scope), metric, best, last, .. } in &self.series {
            let is_summary = |other: &Summed| other.kind == (*phase, Scope::Summary) && other.metric == *metric;
            if *scope == Scope::Summary || !self.series.iter().any(is_summary) {
                for &(step, value) in [best, last] {
                    let mut report = blank_report(*phase, Scope::Summary, step);
                    report.metrics.0.push((metric.clone(), value));
                    scores.record(&report);
                }
            }
        }
        Record { status: Status::Finished, progress: self.progress, scores, ..Record::default() }
    }
}

fn blank_report(phase: Phase, scope: Scope, step: u64) -> Report {
    let (metrics, learning_rate, worst) = (Default::default(), None, None);
    Report { phase, scope, epoch: 0, step, samples: 0, seconds: 0.0, metrics, learning_rate, worst }
}
