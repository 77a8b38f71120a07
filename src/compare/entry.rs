//! One run as a comparison knows it, whichever tool made it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rayon::prelude::*;
use regex::Regex;

use super::curves::{Axis, Curve, Curves};
use super::labels::{self, Settings};
use super::survey::Survey;
use crate::diag::{Error, Result};
use crate::experiment::read_source;
use crate::experiment::sweep::is_repeat;
use crate::format;
use crate::run::foreign::{self, Format};
use crate::run::{EXPERIMENT_FILE, Mark, Notes, Record, Run, Status, Tail, files, is_run};
use crate::train::{Best, Phase, Report, Score};

/// How other tools' runs are named after their seeds.
static SEED_IN_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("[-_ ]?[Ss]eed[-_= ]?[0-9]+").expect("the pattern is valid"));

#[derive(Clone, Debug)]
pub struct Entry {
    /// For a CNTK log, the file.
    pub folder: PathBuf,
    /// `None` for Tallow's own runs.
    pub format: Option<Format>,
    pub record: Result<Record>,
    /// Empty for other tools' runs.
    pub settings: Settings,
    pub notes: Notes,
    /// Its validations and tests, as far as [`Entry::hear`] has been told of them.
    pub evaluations: Vec<Report>,
    /// The same for runs that differ only in seed or fold; and whether it has been set apart.
    pub(super) kin: (u64, bool),
}

/// The runs in and under `paths`, each once, and those of one path in the order of their starts.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Entry>> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let mut root = dunce::canonicalize(path).map_err(files::cannot_read(path))?;
        if root.is_file()
            && (foreign::is_event_file(&root) || root.parent().is_some_and(is_run))
            && Format::of(&root).is_none()
        {
            root.pop();
        }
        let runs = Survey::of(&[root]).runs;
        if runs.is_empty() {
            let error = Error::input(format!("there is no run in `{}`", path.display()));
            return Err(error.hint("name a run, a folder of runs or of TensorBoard event files, or a CNTK log"));
        }
        let new = Vec::from_iter(runs.into_iter().filter(|(run, _)| seen.insert(run.clone())));
        let mut found: Vec<Entry> = new.into_par_iter().map(|(run, (_, format))| Entry::whole(run, format)).collect();
        found.sort_by_key(|run| run.record.as_ref().map(|record| record.started).ok());
        all.extend(found);
    }
    Ok(all)
}

/// Moves a run to the system's trash, from where it can be restored.
pub fn trash(run: &Path) -> Result<()> {
    let refusal = |why: &str| Error::input(format!("`{}` {why}", format::path(run)));
    match Format::of(run).filter(|_| !is_run(run)) {
        None if Run::open(run).is_ok_and(|run| run.record.status == Status::Running) => {
            return Err(refusal("is running").hint("stop it first"));
        }
        None if !is_run(run) => return Err(refusal("is not a run")),
        // Other tools write events into folders that may hold anything else.
        Some(format) => trash::delete_all(
            format.files(run).into_iter().chain(Some(Notes::path(run)).filter(|notes| notes.exists())),
        ),
        None => trash::delete(run),
    }
    .map_err(|error| Error::run(format!("cannot move `{}` to the trash: {error}", format::path(run))))
}

impl Entry {
    /// Reads only the small files of one of Tallow's runs. Another tool's must be read whole, and `take` gets its reports.
    pub fn open(folder: PathBuf, format: Option<Format>, mut take: impl FnMut(&Report)) -> Self {
        let (mut evaluations, mut settings) = (Vec::new(), Settings::new());
        let record = match format {
            Some(format) => format.read(&folder, |report| {
                evaluations.extend((report.phase == Phase::Test).then(|| report.clone()));
                take(report);
            }),
            None => {
                settings = labels::of_run(
                    &read_source(&folder.join(EXPERIMENT_FILE), &[])
                        .map(|source| source.text.clone())
                        .unwrap_or_default(),
                );
                Run::open(&folder).map(|run| run.record)
            }
        };
        let notes = Notes::read(&folder).unwrap_or_default();
        Self {
            kin: (kin(&folder, &settings, record.as_ref().ok()), false),
            folder,
            format,
            record,
            settings,
            notes,
            evaluations,
        }
    }

    /// With all that only the curves tell.
    pub fn whole(folder: PathBuf, format: Option<Format>) -> Self {
        let mut entry = Self::open(folder, format, |_| {});
        let has = |phase| entry.scores().any(|score| score.phase == phase);
        if format.is_none()
            && (entry.is_provisional() || (has(Phase::Validation) && (has(Phase::Test) || entry.kept_by().is_some())))
        {
            entry.hear(Tail::new(&entry.folder).summaries().unwrap_or_default());
        }
        entry
    }

    /// Whether its record may be behind its curves.
    fn is_provisional(&self) -> bool {
        matches!(self.status(), Some(Status::Running | Status::Interrupted)) || self.scores().next().is_none()
    }

    pub fn hear(&mut self, reports: Vec<Report>) {
        let is_provisional = self.is_provisional();
        if let Some(record) = self.record.as_mut().ok().filter(|_| is_provisional) {
            reports.iter().for_each(|report| record.scores.record(report));
        }
        self.evaluations.extend(reports.into_iter().filter(|report| report.phase != Phase::Train));
    }

    /// Every report, exactly as it was written.
    pub fn visit(&self, take: impl FnMut(&Report)) -> Result<()> {
        match self.format {
            Some(format) => format.read(&self.folder, take).map(drop),
            None => Tail::new(&self.folder).visit(take).map(drop),
        }
    }

    pub fn read_curves(&self) -> Result<Curves> {
        let mut curves = Curves::default();
        curves.kept_step = self.kept_step();
        self.visit(|report| curves.push(report)).map(|()| curves)
    }

    /// Keeps it out of the groups of runs that have not been set apart too.
    pub fn set_apart(&mut self) {
        self.kin.1 = true;
    }

    pub fn name(&self) -> String {
        if self.notes.name.is_empty() { format::name(&self.folder) } else { self.notes.name.clone() }
    }

    /// `None` if the run cannot be read.
    pub fn status(&self) -> Option<Status> {
        self.record.as_ref().ok().map(|record| record.status)
    }

    /// Nothing tells whether another tool's run has ended, so its format stands in place of a status.
    pub fn status_name(&self) -> &'static str {
        self.status().map_or("unreadable", |status| self.format.map_or(status.name(), Format::name))
    }

    pub fn scores(&self) -> impl Iterator<Item = Score> {
        self.record.iter().flat_map(|record| record.scores.last.iter()).filter_map(|(name, _)| name.parse().ok())
    }

    /// What this run calls a criterion. `loss` stands for a loss of any name, and CNTK's `metric` for any other criterion.
    fn own_name(&self, criterion: &str) -> String {
        let own: Vec<String> = self.scores().map(|score| score.criterion).collect();
        let stand_in = match criterion {
            _ if own.iter().any(|name| name == criterion) => None,
            "loss" => own.first().filter(|_| self.format != Some(Format::TensorBoard)),
            _ => own.iter().find(|name| *name == "metric" && self.format.is_some()),
        };
        stand_in.map_or(criterion, String::as_str).into()
    }

    pub fn last(&self, score: &Score) -> Option<f64> {
        self.record
            .as_ref()
            .ok()?
            .scores
            .last
            .get(&Score::new(score.phase, self.own_name(&score.criterion)).to_string())
    }

    pub fn best(&self, name: &str) -> Option<Best> {
        self.record.as_ref().ok()?.scores.best.get(name).copied()
    }

    pub fn maximizes(&self, criterion: &str) -> bool {
        self.record.as_ref().is_ok_and(|record| record.scores.maximizes(criterion))
    }

    /// A test criterion of the model that had the best value of the score `chosen_by`, if that model was tested.
    pub fn test_at_best(&self, criterion: &str, chosen_by: &str) -> Option<f64> {
        let mut tests = self.evaluations.iter().filter(|report| report.phase == Phase::Test);
        // The final test is then of the kept model, whatever its step.
        let kept = self.kept_by().map(|score| (score, tests.next_back()));
        if let Some((_, test)) = kept.filter(|(score, _)| *score == chosen_by) {
            return test?.metrics.get(criterion);
        }
        let step = self.best(chosen_by)?.step;
        tests.find(|test| test.step == step)?.metrics.get(criterion)
    }

    /// The score by which a finished run has kept its best model.
    fn kept_by(&self) -> Option<&str> {
        self.settings.get("training.keep_best").filter(|_| self.status() == Some(Status::Finished)).map(String::as_str)
    }

    /// The step of that model.
    pub fn kept_step(&self) -> Option<u64> {
        Some(self.best(self.kept_by()?)?.step)
    }

    /// A validation score of the model that `keep_best` chose. That is the one which is used, and which the test is of.
    pub fn of_kept_model(&self, score: &Score) -> Option<f64> {
        let name = self.kept_by().filter(|_| score.phase == Phase::Validation)?;
        let (best, criterion) = (self.best(name)?, self.own_name(&score.criterion));
        let recorded = self.record.as_ref().ok()?.scores.kept.as_ref().filter(|kept| kept.step == best.step);
        // Runs of earlier versions have it in their curves alone.
        let heard = self.evaluations.iter().find(|report| (report.phase, report.step) == (score.phase, best.step));
        let there = recorded.map(|kept| &kept.metrics).or(heard.map(|report| &report.metrics));
        there.and_then(|metrics| metrics.get(&criterion)).or((score.to_string() == name).then_some(best.value))
    }

    /// What the run comes to by a score's name: the kept model's value, or else the last.
    pub fn final_value(&self, name: &str) -> Option<f64> {
        let last = self.record.as_ref().ok()?.scores.last.get(name)?;
        Some(name.parse().ok().and_then(|score| self.of_kept_model(&score)).unwrap_or(last))
    }

    /// The one score that best sums up the run, with its name: that of `keep_best`, or else a metric rather than the loss,
    /// on held-out data if there is any.
    pub fn headline(&self) -> Option<(&str, f64)> {
        let scores = &self.record.as_ref().ok()?.scores.last;
        let watched = self.settings.get("training.keep_best").filter(|name| name.starts_with(Phase::Validation.name()));
        let watched = scores.iter().find(|(name, _)| watched.is_some_and(|watched| watched == name));
        let usual = [Phase::Validation, Phase::Test, Phase::Train].into_iter().find_map(|phase| {
            let is_result =
                |name: &str| !["learning_rate", "lr", "epoch"].contains(&name) && !name.starts_with("epoch_");
            let is_own =
                |name: &str| name.split_once('.').is_some_and(|(own, name)| own == phase.name() && is_result(name));
            scores.iter().filter(|(name, _)| is_own(name)).take(2).last()
        });
        let (name, _) = watched.or(usual)?;
        Some((name, self.final_value(name)?))
    }

    /// The curve of a score, among this run's `curves`.
    pub fn curve_in<'a>(
        &self,
        curves: &'a Curves,
        Score { phase, criterion }: &Score,
        axis: Axis,
    ) -> Option<Curve<'a>> {
        curves.curve(criterion, *phase, axis).or_else(|| curves.curve(&self.own_name(criterion), *phase, axis))
    }

    /// The last change of the rate that still holds after `step`: its step, and the rate.
    pub fn rate_change(&self, step: u64) -> Option<(u64, f64)> {
        let marks = self.record.iter().flat_map(|record| &record.marks).filter(|mark| mark.step() <= step);
        marks.fold(None, |change, mark| match mark {
            Mark::RateSet { step, rate } => Some((*step, *rate)),
            Mark::Resumed { overrides, forked_from: Some(_), .. } => {
                change.filter(|_| !overrides.iter().any(|one| one.starts_with("learner.learning_rate=")))
            }
            Mark::Resumed { .. } => change,
        })
    }

    /// Whether its experiment alone would make it again: it is no fork, and nothing was changed as it ran.
    pub fn is_unsteered(&self) -> bool {
        let is_plain = |mark: &Mark| matches!(mark, Mark::Resumed { earlier_experiment: None, forked_from: None, .. });
        !self.settings.is_empty() && self.record.as_ref().is_ok_and(|record| record.marks.iter().all(is_plain))
    }

    /// Whether its group can grow by seeds alone, which one of folds cannot.
    pub fn takes_more_seeds(&self) -> bool {
        self.is_unsteered() && self.settings.keys().filter(|key| is_repeat(key)).count() == 1
    }

    /// What it went on from.
    pub fn lineage(&self) -> Option<String> {
        let fork = self.record.as_ref().ok()?.lineage();
        let fork = fork.map(|(parent, step)| format!("fork of {} at step {step}", format::name(parent)));
        fork.or_else(|| {
            ["base", "training.init"].iter().find_map(|key| Some(format!("from {}", self.settings.get(*key)?)))
        })
    }
}

fn kin(folder: &Path, settings: &Settings, record: Option<&Record>) -> u64 {
    let mut hasher = DefaultHasher::new();
    settings.iter().filter(|(key, _)| labels::sets_apart(key)).for_each(|setting| setting.hash(&mut hasher));
    if settings.is_empty() {
        SEED_IN_NAME.replace_all(&folder.to_string_lossy(), "").hash(&mut hasher);
    }
    for record in record.iter() {
        record.data.values().flatten().for_each(|file| file.hash.hash(&mut hasher));
        // Only data-parallel workers learn what one worker would.
        let has_own_way = settings.get("distributed.method").is_some_and(|method| method != "data_parallel");
        has_own_way.then_some(record.workers.count).hash(&mut hasher);
        for mark in &record.marks {
            match mark {
                Mark::RateSet { step, rate } => (step, rate.to_bits()).hash(&mut hasher),
                Mark::Resumed { step, earlier_experiment: Some(text), .. } => {
                    // More epochs change the past only through a schedule.
                    let is_length =
                        |key: &str| key == "training.epochs" && !settings.contains_key("learner.schedule.kind");
                    let matters = |key: &str| !is_repeat(key) && !is_length(key);
                    let earlier = labels::of_run(text);
                    let changed = labels::differing_keys(&[&earlier, settings]).into_iter().filter(|key| matters(key));
                    changed.for_each(|key| (step, key, earlier.get(key)).hash(&mut hasher));
                }
                Mark::Resumed { .. } => {}
            }
        }
    }
    hasher.finish()
}

/// The name of another tool's run, less its seed.
pub(super) fn without_seed(name: &str) -> String {
    SEED_IN_NAME.replace_all(name, "").trim_matches(['/', '_', '-']).into()
}
