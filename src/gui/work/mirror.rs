//! What the window has been told of the disk. Asked to look again, it tells only what differs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use rayon::prelude::*;

use super::{Outbox, Pace};
use crate::compare::Entry;
use crate::compare::curves::Curves;
use crate::compare::survey::Survey;
use crate::experiment;
use crate::experiment::sweep::Sweep;
use crate::gui::action::News;
use crate::run::foreign::Format;
use crate::run::{EXPERIMENT_FILE, METRICS_FILE, Notes, RECORD_FILE, Status, Tail};
use crate::train::Scope;

/// Another tool's run is read whole each time, and then left alone for this many times as long as that took.
const REST_AFTER_READING: u32 = 10;

pub struct Mirror {
    outbox: Outbox,
    /// The content of each experiment's file, once it could be read.
    texts: BTreeMap<PathBuf, Option<String>>,
    runs: BTreeMap<PathBuf, SeenRun>,
    /// Each with its experiment and status.
    sweeps: BTreeMap<PathBuf, (PathBuf, Option<Status>)>,
}

/// What tells that a file has changed.
type Stamp = Option<(SystemTime, u64)>;

struct SeenRun {
    experiment: PathBuf,
    format: Option<Format>,
    stamps: Vec<Stamp>,
    status: Option<Status>,
    rests_until: Instant,
    /// Only the runs that are charted have one.
    tail: Option<(Tail, Stamp)>,
}

impl Mirror {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, texts: BTreeMap::new(), runs: BTreeMap::new(), sweeps: BTreeMap::new() }
    }

    pub fn has_own_run(&self, folder: &Path) -> bool {
        self.runs.get(folder).is_some_and(|run| run.format.is_none())
    }

    pub fn running(&self) -> impl Iterator<Item = &PathBuf> {
        self.runs.iter().filter(|(_, run)| run.status == Some(Status::Running)).map(|(folder, _)| folder)
    }

    /// Forgets what is gone and reads what is new.
    pub fn adopt(&mut self, Survey { experiments, runs, sweeps, .. }: Survey) {
        let is_gone = |folder: &PathBuf, run: &mut SeenRun| {
            runs.get(folder).is_none_or(|now| (&now.0, now.1) != (&run.experiment, run.format))
        };
        for (folder, _) in self.runs.extract_if(.., is_gone) {
            self.outbox.send(Pace::Now, News::RunGone(folder));
        }
        for (folder, (experiment, _)) in self.sweeps.extract_if(.., |folder, seen| sweeps.get(folder) != Some(&seen.0))
        {
            self.outbox.send(Pace::Now, News::Sweep { experiment, folder, sweep: None });
        }
        for (folder, _) in self.texts.extract_if(.., |folder, _| !experiments.contains(folder)) {
            self.outbox.send(Pace::Now, News::ExperimentGone(folder));
        }
        let mut new = BTreeSet::from_iter(sweeps.keys().cloned());
        for (folder, experiment) in sweeps {
            self.sweeps.entry(folder).or_insert((experiment, None));
        }
        for folder in experiments {
            self.texts.entry(folder).or_insert_with_key(|folder| {
                new.insert(folder.clone());
                None
            });
        }
        for (folder, (experiment, format)) in runs {
            self.runs.entry(folder).or_insert_with_key(|folder| {
                new.insert(folder.clone());
                SeenRun {
                    experiment,
                    format,
                    stamps: Vec::new(),
                    status: None,
                    rests_until: Instant::now(),
                    tail: None,
                }
            });
        }
        self.look_at(&new, Pace::Now);
    }

    /// Reads the experiments, sweeps and runs among `folders` again.
    pub fn look_at(&mut self, folders: &BTreeSet<PathBuf>, pace: Pace) {
        for folder in folders {
            self.read_text(folder);
            self.read_sweep(folder);
        }
        let runs = Vec::from_iter(self.runs.iter_mut().filter(|(folder, _)| folders.contains(*folder)));
        let news: Vec<News> = runs.into_par_iter().flat_map_iter(|(folder, run)| run.look(folder)).collect();
        news.into_iter().for_each(|news| self.outbox.send(pace, news));
    }

    /// Sends these runs' curves, now and as they grow. Those of other tools' runs are sent unasked.
    pub fn follow(&mut self, folders: &[PathBuf]) {
        let runs = self.runs.iter_mut().filter(|(folder, run)| run.format.is_none() && folders.contains(folder));
        Vec::from_iter(runs).into_par_iter().for_each(|(folder, run)| {
            run.tail = Some((Tail::new(folder), None));
            run.read_curves(folder, true).into_iter().for_each(|news| self.outbox.send(Pace::Now, news));
        });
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
            // Only once, since the folder is looked at again and again.
            Err(error) if path.exists() && known.replace(error.to_string()) != *known => {
                self.outbox.send(Pace::Now, News::Failed(error))
            }
            _ => {}
        }
    }

    fn read_sweep(&mut self, folder: &Path) {
        let Some((experiment, status)) = self.sweeps.get_mut(folder) else { return };
        let sweep = Sweep::open(folder);
        let now = sweep.as_ref().map_or(Status::Failed, |sweep| sweep.status);
        if status.replace(now) != Some(now) {
            let news = |sweep| News::Sweep {
                experiment: experiment.clone(),
                folder: folder.into(),
                sweep: Some(Box::new(sweep)),
            };
            self.outbox.send(Pace::Now, sweep.map_or_else(News::Failed, news));
        }
    }
}

impl SeenRun {
    fn look(&mut self, folder: &Path) -> Vec<News> {
        let began = Instant::now();
        let own_files = || [RECORD_FILE, EXPERIMENT_FILE].map(|name| folder.join(name)).into();
        let files: Vec<PathBuf> = self.format.map_or_else(own_files, |format| format.files(folder));
        let stamps = Vec::from_iter([Notes::path(folder)].iter().chain(&files).map(|file| stamp(file)));
        let is_due = began >= self.rests_until || stamps.first() != self.stamps.first();
        let mut news = Vec::new();
        // A run that is killed changes no file.
        if is_due && (stamps != self.stamps || self.status == Some(Status::Running)) {
            let mut curves = Box::<Curves>::default();
            let entry = Box::new(Entry::open(folder.into(), self.format, |report| curves.push(report)));
            if (&stamps, entry.status()) != (&self.stamps, self.status) {
                (self.stamps, self.status) = (stamps, entry.status());
                news.push(News::Run { experiment: self.experiment.clone(), entry });
            }
            if self.format.is_some() {
                curves.shrink_to_fit();
                news.push(News::Curves { run: folder.into(), curves, summaries: Vec::new(), is_whole: true });
                self.rests_until = Instant::now() + REST_AFTER_READING * began.elapsed();
            }
        }
        news.extend(self.read_curves(folder, false));
        news
    }

    fn read_curves(&mut self, folder: &Path, is_first: bool) -> Vec<News> {
        let Some((tail, seen)) = &mut self.tail else { return Vec::new() };
        if std::mem::replace(seen, stamp(&folder.join(METRICS_FILE))) == *seen && !is_first {
            return Vec::new();
        }
        let (mut curves, mut summaries) = (Box::<Curves>::default(), Vec::new());
        let restarted = tail.visit(|report| {
            curves.push(report);
            summaries.extend((report.scope == Scope::Summary).then(|| report.clone()));
        });
        curves.shrink_to_fit();
        let is_whole = is_first || restarted == Ok(true);
        let curves =
            (is_whole || !curves.is_empty()).then(|| News::Curves { run: folder.into(), curves, summaries, is_whole });
        restarted.err().map(News::Failed).into_iter().chain(curves).collect()
    }
}

fn stamp(file: &Path) -> Stamp {
    let facts = file.metadata().ok()?;
    Some((facts.modified().ok()?, facts.len()))
}
