//! What the window has been told of the disk. Asked to look again, it tells only what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::survey::Survey;
use super::{Outbox, Pace};
use crate::diag::Result;
use crate::experiment;
use crate::gui::action::News;
use crate::gui::model::curves::Curves;
use crate::gui::model::labels;
use crate::run::{self, EXPERIMENT_FILE, Record, Status, Tail};
use crate::train::Scope;

pub struct Mirror {
    outbox: Outbox,
    /// The content of each experiment's file, once it could be read.
    texts: BTreeMap<PathBuf, Option<String>>,
    runs: BTreeMap<PathBuf, SeenRun>,
}

struct SeenRun {
    experiment: PathBuf,
    record: Option<Result<Record>>,
    /// Only the runs that are charted have one.
    tail: Option<Tail>,
}

impl Mirror {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, texts: BTreeMap::new(), runs: BTreeMap::new() }
    }

    pub fn has_run(&self, folder: &Path) -> bool {
        self.runs.contains_key(folder)
    }

    pub fn running(&self) -> impl Iterator<Item = &PathBuf> {
        let is_running = |run: &SeenRun| matches!(&run.record, Some(Ok(record)) if record.status == Status::Running);
        self.runs.iter().filter(move |(_, run)| is_running(run)).map(|(folder, _)| folder)
    }

    /// Forgets what is gone and reads what is new.
    pub fn adopt(&mut self, Survey { experiments, runs, .. }: Survey) {
        for (folder, _) in self.runs.extract_if(.., |folder, run| runs.get(folder) != Some(&run.experiment)) {
            self.outbox.send(Pace::Now, News::RunGone(folder));
        }
        for (folder, _) in self.texts.extract_if(.., |folder, _| !experiments.contains(folder)) {
            self.outbox.send(Pace::Now, News::ExperimentGone(folder));
        }
        let mut new = BTreeSet::new();
        for folder in experiments {
            self.texts.entry(folder).or_insert_with_key(|folder| {
                new.insert(folder.clone());
                None
            });
        }
        new.iter().for_each(|folder| self.look_at(folder));
        for (folder, experiment) in runs {
            if !self.has_run(&folder) {
                self.runs.insert(folder.clone(), SeenRun { experiment, record: None, tail: None });
                self.look_at(&folder);
            }
        }
    }

    /// Reads an experiment or a run again. Any other folder is ignored.
    pub fn look_at(&mut self, folder: &Path) {
        self.read_text(folder);
        self.read_record(folder);
        self.read_curves(folder, false);
    }

    pub fn follow(&mut self, folder: &Path) {
        if let Some(run) = self.runs.get_mut(folder) {
            run.tail = Some(Tail::new(folder));
            self.read_curves(folder, true);
        }
    }

    /// The window knows of this content already.
    pub fn wrote_text(&mut self, folder: &Path, content: String) {
        self.texts.insert(folder.into(), Some(content));
    }

    fn read_text(&mut self, folder: &Path) {
        let Some(known) = self.texts.get_mut(folder) else { return };
        let path = folder.join(EXPERIMENT_FILE);
        match experiment::read_source(&path, &[]) {
            Ok(source) if known.as_ref() != Some(&source.text) => {
                *known = Some(source.text.clone());
                self.outbox.send(Pace::Now, News::Text { folder: folder.into(), content: source.text.clone() });
            }
            Err(error) if path.exists() => self.outbox.send(Pace::Now, News::Failed(error)),
            _ => {}
        }
    }

    fn read_record(&mut self, folder: &Path) {
        let Some(seen) = self.runs.get_mut(folder) else { return };
        let record = run::Run::open(folder).map(|run| run.record);
        // A score may be NaN, which differs from itself; the time of writing stands for them all.
        let stamp = |record: &Result<Record>| record.clone().map(|record| (record.updated, record.status));
        if seen.record.as_ref().map(stamp) != Some(stamp(&record)) {
            seen.record = Some(record.clone());
            let settings = labels::settings(&fs::read_to_string(folder.join(EXPERIMENT_FILE)).unwrap_or_default());
            let (experiment, folder, record) = (seen.experiment.clone(), folder.into(), Box::new(record));
            self.outbox.send(Pace::Soon, News::Run { experiment, folder, record, settings });
        }
    }

    fn read_curves(&mut self, folder: &Path, is_first: bool) {
        let Some(tail) = self.runs.get_mut(folder).and_then(|run| run.tail.as_mut()) else { return };
        let news = tail.read().unwrap_or_else(|error| {
            self.outbox.send(Pace::Now, News::Failed(error));
            run::News::default()
        });
        let is_whole = is_first || news.restarted;
        if is_whole || !news.reports.is_empty() {
            let curves = Box::new(Curves::from_reports(&news.reports));
            let pace = if is_first { Pace::Now } else { Pace::Soon };
            self.outbox.send(pace, News::Curves { run: folder.into(), curves, is_whole });
        }
        let summaries: Vec<_> = news.reports.into_iter().filter(|report| report.scope == Scope::Summary).collect();
        if !summaries.is_empty() {
            self.outbox.send(Pace::Soon, News::Summaries { run: folder.into(), summaries });
        }
    }
}
