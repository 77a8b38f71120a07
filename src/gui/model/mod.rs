//! What the window knows, as plain data. Views only read it, and actions change it.
//!
//! Nothing here touches the disk or draws. Experiments and runs are known by their canonical folders.

mod asked;
mod compare_command;
pub mod comparison;
pub mod document;
mod experiment;
pub mod generated;
pub mod history;
pub mod inspection;
pub mod models;
pub mod preferences;
pub mod preview;
pub mod queue;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use self::asked::Asked;
pub use self::compare_command::flag;
use self::document::Document;
pub use self::experiment::{Experiment, Run};
use self::preferences::{Lens, Preferences, Tab};
use super::language::Spot;
use super::look::format;
pub use crate::compare::{column, curves, labels};
use crate::diag::{Diagnostic, Severity};
use crate::engine::{Device, Options};
use crate::experiment::queue::{Task, flags};
use crate::run::Status;
use crate::train::Progress;

#[derive(Default)]
pub struct State {
    /// The folders that the user opened.
    pub roots: Vec<PathBuf>,
    /// How many more are still being searched.
    pub opening: usize,
    pub experiments: BTreeMap<PathBuf, Experiment>,
    /// With none, the window offers the bundled experiments.
    pub selected: Option<PathBuf>,
    pub selected_run: Option<PathBuf>,
    pub job: Option<Job>,
    pub queue: queue::Queue,
    /// Of the selected experiment, once a tab has needed it.
    pub preview: Option<preview::Preview>,
    pub import: preview::Import,
    pub export: models::Export,
    pub inspection: inspection::Inspection,
    /// The latest thing that a job had to say.
    pub note: Option<String>,
    pub engine: Options,
    /// Those that the menu offers.
    pub devices: Vec<Device>,
    /// Where new experiments are made.
    pub home: PathBuf,
    pub notices: Vec<Notice>,
    pub dialog: Option<Dialog>,
    /// The window closes as soon as no job is left.
    pub is_closing: bool,
    pub preferences: Preferences,
    pub comparison: comparison::Comparison,
}

/// The run that this window is working on. Its curves and status come from its folder, like any other run's.
pub struct Job {
    pub experiment: PathBuf,
    /// `None` until a new run has a folder.
    pub run: Option<PathBuf>,
    pub task: Task,
    /// The learning rate of its latest report.
    pub rate: Option<f64>,
    pub stage: Stage,
    pub wish: Wish,
    /// Whether the user has just asked for it, and it is not merely next in the queue.
    pub is_awaited: bool,
}

pub enum Stage {
    Loading { label: String, fraction: Option<f32> },
    Training(Progress),
}

/// What the user last asked of a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    Run,
    Pause,
    Stop,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// `None` for plain news.
    pub severity: Option<Severity>,
    pub diagnostic: Diagnostic,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Dialog {
    /// Asks for a folder to open.
    Path,
    /// Offers every command.
    Commands,
    /// Offers the network's nodes, to go to.
    Nodes,
    /// Offers the layers that can be inserted after this key.
    Layers(Spot),
    /// Asks what to do with unsaved edits before closing a root, or with `None` the window.
    Unsaved(Option<PathBuf>),
    /// Asks for the settings of a fork of the selected run, after this step.
    Fork(u64),
    /// Asks which seeds, variants and folds to run.
    Repeats,
    /// Asks which figure or table to write.
    Export,
    /// Offers an expectation and a command for CI.
    Guard,
    /// Asks for the new learning rate of the run in progress.
    Rate,
    /// Asks whether that run goes on once the window has closed.
    Headless,
    /// Asks how to make an experiment for a data file.
    Import,
    /// Asks where to export a model to.
    Onnx,
}

/// Either the thing, or why the user cannot have it now.
type Available<T> = Result<T, &'static str>;

impl Job {
    /// What would be left to do if it were stopped now.
    pub fn rest(&self) -> Task {
        self.run.as_ref().map_or_else(|| self.task.clone(), |run| self.task.continuation(run))
    }

    pub fn is_paused(&self) -> bool {
        self.wish == Wish::Pause
    }
}

impl State {
    pub fn experiment(&self) -> Option<&Experiment> {
        self.experiments.get(self.selected.as_ref()?)
    }

    pub fn experiment_mut(&mut self) -> Option<&mut Experiment> {
        self.experiments.get_mut(self.selected.as_ref()?)
    }

    /// Without a run there is no health to show.
    pub fn lens(&self) -> Lens {
        if self.run().is_some() { self.preferences.lens } else { Lens::Shapes }
    }

    /// The tab in view. A folder that holds only runs has none that edit.
    pub fn tab(&self) -> Tab {
        let tab = self.preferences.tab;
        if tab.edits() && self.edited().is_err() { Tab::Curves } else { tab }
    }

    /// The run picked in the list, or else the selected experiment's newest.
    pub fn run(&self) -> Option<&Run> {
        let runs = &self.experiment()?.runs;
        runs.iter().find(|run| Some(&run.folder) == self.selected_run.as_ref()).or(runs.last())
    }

    pub fn run_mut(&mut self, folder: &Path) -> Option<&mut Run> {
        self.experiments.values_mut().flat_map(|experiment| &mut experiment.runs).find(|run| run.folder == folder)
    }

    pub fn unlist(&mut self, is_gone: impl Fn(&Experiment) -> bool) {
        self.experiments.retain(|_, experiment| !is_gone(experiment));
        if self.selected.is_some() && self.experiment().is_none() {
            self.selected = self.experiments.keys().next().cloned();
        }
    }

    pub fn owner_of(&self, run: &Path) -> Option<&Experiment> {
        self.experiments.values().find(|experiment| experiment.runs.iter().any(|own| own.folder == run))
    }

    pub fn is_selected(&self, experiment: &Experiment) -> bool {
        self.selected.as_ref() == Some(&experiment.folder)
    }

    pub fn is_charted(&self, experiment: &Experiment, run: &Run) -> bool {
        run.shown.unwrap_or(self.is_selected(experiment))
    }

    pub fn charted(&self) -> impl Iterator<Item = (&Experiment, &Run)> {
        let all =
            self.experiments.values().flat_map(|experiment| experiment.runs.iter().map(move |run| (experiment, run)));
        all.filter(|(experiment, run)| self.is_charted(experiment, run))
    }

    pub fn job_of(&self, run: &Run) -> Option<&Job> {
        self.job.as_ref().filter(|job| job.run.as_ref() == Some(&run.folder))
    }

    /// The experiments that would leave the list if `root` were closed, or with `None` the window.
    pub fn closed_with<'a>(&'a self, root: Option<&'a Path>) -> impl Iterator<Item = &'a Experiment> {
        let stays = move |folder: &Path| {
            root.is_some_and(|root| self.roots.iter().any(|other| other != root && folder.starts_with(other)))
        };
        self.experiments.values().filter(move |experiment| !stays(&experiment.folder))
    }

    pub fn edited(&self) -> Available<(&Experiment, &Document)> {
        let experiment = self.experiment().ok_or("No experiment is selected")?;
        Ok((experiment, experiment.document.as_ref().ok_or("This folder has runs, but no experiment.toml")?))
    }

    pub fn savable(&self) -> Available<&Experiment> {
        let (experiment, document) = self.edited()?;
        if document.is_unsaved() { self.undisputed().and(Ok(experiment)) } else { Err("There are no unsaved edits") }
    }

    pub fn trainable(&self) -> Available<&Experiment> {
        self.idle().and(self.undisputed()).and(self.edited()).map(|(experiment, _)| experiment)
    }

    pub fn resumable(&self) -> Available<&Run> {
        let can_resume =
            |run: &&Run| matches!(run.status(), Some(Status::Stopped | Status::Interrupted | Status::Failed));
        let run = self.run().filter(can_resume).ok_or("Select a run that stopped before its end")?;
        let mut tasks =
            self.job.iter().map(|job| &job.task).chain(self.queue.waiting.iter().filter(|_| self.job.is_some()));
        if tasks.any(|task| task.resumed() == Some(&run.folder)) { Err("The run is in the queue") } else { Ok(run) }
    }

    pub fn steerable_job(&self) -> Available<&Job> {
        let job = self.job.as_ref().ok_or("This window is not training")?;
        if job.wish == Wish::Stop { Err("The run is stopping") } else { Ok(job) }
    }

    pub fn closable_root(&self) -> Available<PathBuf> {
        let selected = self.selected.as_ref().ok_or("No experiment is selected")?;
        self.roots.iter().rfind(|root| selected.starts_with(root)).cloned().ok_or("No folder is open")
    }

    /// The command that does what the window is doing, or would do next.
    pub fn command_line(&self) -> Option<String> {
        if let Some(preview) = self.preview.as_ref().filter(|_| self.tab() == preferences::Tab::Data) {
            let [folder, reader] = [&preview.folder, Path::new(&preview.reader)].map(format::shell_path);
            return Some(format!("tallow data {folder} --reader {reader}"));
        }
        let running = self.job.as_ref().map(|job| job.task.command()).or_else(|| self.comparing_command());
        let resume = || {
            self.resumable()
                .ok()
                .filter(|run| self.selected_run.is_some() && run.diverged_step().is_none())
                .map(|run| self.command("resume", &run.folder))
        };
        running
            .or_else(resume)
            .or_else(|| self.edited().ok().map(|(experiment, _)| self.command("train", &experiment.folder)))
    }

    pub fn command(&self, verb: &str, folder: &Path) -> String {
        format!("tallow {verb} {}{}", format::shell_path(folder), flags(self.engine))
    }

    fn idle(&self) -> Available<()> {
        if self.job.is_some() { Err("This window is already training") } else { Ok(()) }
    }

    fn undisputed(&self) -> Available<()> {
        if self.edited()?.1.conflict().is_some() {
            Err("First choose between your edits and the changed file")
        } else {
            Ok(())
        }
    }
}
