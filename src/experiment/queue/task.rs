//! One entry of a queue, with all that it needs to be carried out later or by another process.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::diag::Result;
use crate::engine::{Device, Options};
use crate::experiment::job::start_as_of;
use crate::experiment::sweep::Sweep;
use crate::experiment::{Audience, Override, Request};
use crate::format::shell_path;
use crate::train::Outcome;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// What sets it apart from the experiment's other tasks, such as `seed 3`. It may be empty.
    pub title: String,
    /// The folder of the experiment that it belongs to.
    pub experiment: PathBuf,
    pub work: Work,
    /// For a new run: the experiment's text when it was queued, so that later edits do not reach it.
    #[serde(default)]
    pub text: Option<String>,
    #[serde(default)]
    pub options: Options,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Run(Request),
    /// The folder of a sweep that has been begun.
    Sweep(PathBuf),
}

impl Task {
    pub fn new(title: impl Into<String>, experiment: impl Into<PathBuf>, work: Work) -> Self {
        Self { title: title.into(), experiment: experiment.into(), work, text: None, options: Options::default() }
    }

    /// Returns when the work has ended. `began` hears of each run's folder.
    pub fn carry_out(&self, audience: Audience, mut began: impl FnMut(&Path)) -> Result<Outcome> {
        match &self.work {
            Work::Run(request) => {
                let job = start_as_of(request.clone(), self.text.as_deref(), self.options, audience)?;
                began(job.folder());
                job.join()
            }
            Work::Sweep(folder) => {
                let ending = Sweep::open(folder)?.run(self.options, &audience)?;
                Ok(Outcome { ending, step: 0, scores: Default::default(), unmet: Vec::new(), profile: Vec::new() })
            }
        }
    }

    /// What is left of this task once it has begun `run`.
    pub fn continuation(&self, run: &Path) -> Self {
        let work = match &self.work {
            // Its overrides may not have been recorded yet, and giving them twice does no harm.
            Work::Run(resume @ Request::Resume { .. }) => Work::Run(resume.clone()),
            Work::Sweep(folder) => Work::Sweep(folder.clone()),
            Work::Run(_) => Work::Run(Request::Resume { run: run.into(), overrides: Vec::new() }),
        };
        Self { work, text: None, ..self.clone() }
    }

    /// Whether it starts a run from the experiment's own text.
    pub fn is_new_run(&self) -> bool {
        matches!(self.work, Work::Run(Request::Train { .. }))
    }

    /// The run that it goes on with, if it is such a task.
    pub fn resumed(&self) -> Option<&Path> {
        if let Work::Run(Request::Resume { run, .. }) = &self.work { Some(run) } else { None }
    }

    /// The command that does the same.
    pub fn command(&self) -> String {
        let sets = |overrides: &[Override]| -> String {
            overrides.iter().map(|one| format!(" --set {}", shell_path(Path::new(&one.to_string())))).collect()
        };
        let into =
            |out: &Option<PathBuf>| out.as_ref().map(|out| format!(" --out {}", shell_path(out))).unwrap_or_default();
        let words = match &self.work {
            Work::Run(Request::Train { experiment, out, overrides }) => {
                format!("train {}{}{}", shell_path(experiment), into(out), sets(overrides))
            }
            Work::Run(Request::Resume { run, overrides }) => format!("resume {}{}", shell_path(run), sets(overrides)),
            Work::Run(Request::Fork { run, step, out, overrides }) => {
                format!("fork {} --at {step}{}{}", shell_path(run), into(out), sets(overrides))
            }
            Work::Sweep(folder) => format!("sweep {}", shell_path(folder)),
        };
        format!("tallow {words}{}", flags(self.options))
    }
}

/// The arguments that ask for `options`, each after a space.
pub fn flags(Options { device, threads, workers, portable, .. }: Options) -> String {
    let flags = [
        (device != Device::Cpu).then(|| format!(" --device {device}")),
        threads.map(|threads| format!(" --threads {threads}")),
        workers.map(|workers| format!(" --workers {workers}")),
        portable.then(|| " --engine portable".into()),
    ];
    flags.into_iter().flatten().collect()
}
