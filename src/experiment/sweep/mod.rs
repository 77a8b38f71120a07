//! A search over settings, in a folder that has a run for each trial.
//!
//! `sweep.json` holds the plan, which never changes. How far the sweep has come, and every decision to stop a trial, follow
//! from the runs alone, so a sweep that is killed goes on to the same result.

mod plan;
mod work;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::plan::{Halving, Plan, is_repeat};
use super::trials::{Trial, check_count, check_heeded};
use super::{Override, is_experiment, locate, read_source};
use crate::diag::{Error, Result};
use crate::format;
use crate::run::files::{self, cannot_write, shell_word};
use crate::run::{Lock, Origin, RUNS_FOLDER, Record, Status};

const FORMAT_VERSION: u32 = 1;
const SWEEP_FILE: &str = "sweep.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    format_version: u32,
    #[serde(skip)]
    pub folder: PathBuf,
    /// Never `Stopped` or `Failed`. As a run's, it reads as `Interrupted` while no process works on it.
    pub status: Status,
    pub started: Timestamp,
    experiment: Origin,
    /// The name of the experiment's file in that folder.
    #[serde(default = "usual_file")]
    file: String,
    #[serde(flatten)]
    pub plan: Plan,
}

/// How a candidate has done so far.
#[derive(Clone, Debug)]
pub struct Standing<'a> {
    pub candidate: &'a Trial,
    /// The folders of its runs, whether or not they have begun.
    pub runs: Vec<PathBuf>,
    /// The mean of its runs' best values of the metric. `None` if one of them has failed.
    pub value: Option<f64>,
    /// That of its least finished run. `None` until one has begun.
    pub status: Option<Status>,
    pub epochs: u64,
    /// By all its runs together.
    pub samples: u64,
}

fn usual_file() -> String {
    crate::run::EXPERIMENT_FILE.into()
}

pub fn is_sweep(folder: &Path) -> bool {
    folder.join(SWEEP_FILE).is_file()
}

impl Sweep {
    pub fn open(folder: &Path) -> Result<Self> {
        let is_live = Lock::is_held(folder);
        let mut sweep = Self { folder: folder.into(), ..files::read_json(&folder.join(SWEEP_FILE), FORMAT_VERSION)? };
        sweep.check_names().map_err(|error| error.in_file(folder.join(SWEEP_FILE)))?;
        if sweep.status == Status::Running && !is_live {
            sweep.status = Status::Interrupted;
        }
        Ok(sweep)
    }

    /// Someone else's file must not lead out of the sweep's folder, or out of the experiment's.
    fn check_names(&self) -> Result<()> {
        check_count(self.plan.trials())?;
        let mut names = self.trials().map(|trial| trial.name).chain([self.file.clone()]);
        let stray = names.find(|name| Path::new(name).file_name() != Some(name.as_ref()));
        stray.map_or(Ok(()), |name| Err(Error::input(format!("`{name}` is a path, where a plain name belongs"))))
    }

    /// The sweep of the experiment at `path`, in `out` or else in its `runs`: the one begun with the same text, or a new one.
    ///
    /// Without `out`, one that has finished is left alone.
    pub fn begin(path: &Path, out: Option<&Path>, overrides: &[Override]) -> Result<Self> {
        let (file, experiment) = locate(path)?;
        let (plan, runs) = (Plan::of(&read_source(&file, overrides)?, &experiment)?, experiment.join(RUNS_FOLDER));
        check_heeded(overrides, &plan.candidates)?;
        let folder = match out {
            Some(out) if is_sweep(out) => return Self::open(out)?.unless_changed(&plan),
            Some(out) if files::is_taken(out) => {
                let error = Error::input(format!("`{}` exists already, and is no sweep", out.display()));
                return Err(error.hint("choose a new folder with `--out`"));
            }
            Some(out) => out.into(),
            None => {
                let mut earlier = files::entries(&runs).into_iter().filter_map(|folder| Self::open(&folder).ok());
                if let Some(sweep) =
                    earlier.rfind(|sweep| sweep.status != Status::Finished && sweep.plan.text == plan.text)
                {
                    return Ok(sweep);
                }
                // One that was killed before it had stored its plan leaves its name free.
                files::first_free(|suffix| runs.join(format!("sweep{suffix}")), files::is_taken)
            }
        };
        fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        let _lock = Lock::acquire(&folder)?;
        if is_sweep(&folder) {
            return Self::open(&folder)?.unless_changed(&plan);
        }
        let experiment = Origin::new(&experiment, &folder)?;
        let sweep = Self {
            format_version: FORMAT_VERSION,
            folder,
            status: Status::Running,
            started: Timestamp::now(),
            experiment,
            file: format::name(&file),
            plan,
        };
        sweep.store().map(|()| sweep)
    }

    fn unless_changed(self, plan: &Plan) -> Result<Self> {
        let error =
            Error::input(format!("the experiment has changed since the sweep in `{}` began", self.folder.display()));
        let hint =
            format!("choose a new folder with `--out`, or go on as it was: tallow sweep {}", shell_word(&self.folder));
        if self.plan.text == plan.text { Ok(self) } else { Err(error.hint(hint)) }
    }

    fn store(&self) -> Result<()> {
        files::write_json(&self.folder.join(SWEEP_FILE), self)
    }

    pub fn experiment_folder(&self) -> PathBuf {
        self.experiment.resolve(&self.folder)
    }

    fn trials(&self) -> impl Iterator<Item = Trial> {
        self.plan.candidates.iter().flat_map(|candidate| self.trials_of(candidate))
    }

    fn trials_of(&self, candidate: &Trial) -> impl Iterator<Item = Trial> {
        self.plan.repeats.iter().map(|repeat| candidate.and(repeat))
    }

    /// The best first. `record` gives that of the run in a folder, if it has begun.
    pub fn standings<R: AsRef<Record>>(&self, record: impl Fn(&Path) -> Option<R>) -> Vec<Standing<'_>> {
        let standing = |candidate| {
            let runs: Vec<PathBuf> = self.trials_of(candidate).map(|trial| self.folder.join(trial.name)).collect();
            let owned: Vec<R> = runs.iter().filter_map(|run| record(run)).collect();
            let records = || owned.iter().map(R::as_ref);
            let order = [Status::Running, Status::Failed, Status::Interrupted, Status::Stopped, Status::Finished];
            let status = order.into_iter().find(|&status| records().any(|record| record.status == status));
            let bests = records().filter_map(|record| record.scores.best.get(self.plan.metric.as_ref()?));
            let value =
                mean(bests.map(|best| best.value)).filter(|_| records().all(|record| record.status != Status::Failed));
            let progress = || records().filter_map(|record| record.progress);
            let epochs = progress().map(|progress| progress.epoch).max().unwrap_or(0);
            Standing {
                candidate,
                runs,
                value,
                status,
                epochs,
                samples: progress().map(|progress| progress.samples).sum(),
            }
        };
        let mut standings: Vec<Standing> = self.plan.candidates.iter().map(standing).collect();
        // Of equals, the one that has trained longest was chosen by the halving.
        standings.sort_by(|one, other| {
            self.cost(one.value).total_cmp(&self.cost(other.value)).then(other.epochs.cmp(&one.epochs))
        });
        standings
    }

    /// Lower is better.
    fn cost(&self, value: Option<f64>) -> f64 {
        value.map_or(f64::INFINITY, |value| if self.plan.maximizes { -value } else { value })
    }

    /// Writes a candidate's settings into the experiment's file, and leaves the rest of it as it is.
    pub fn adopt(&self, candidate: &Trial) -> Result<PathBuf> {
        let file = self.experiment_folder().join(&self.file);
        if !is_experiment(&file) {
            let error = Error::input(format!(
                "`{}` is not an experiment without mistakes, so it is left alone",
                file.display()
            ));
            return Err(error.hint("`tallow check` names them"));
        }
        let source = read_source(&file, &candidate.overrides)?;
        let text = format::in_style_of(&String::from_utf8_lossy(&files::read(&file)?), &source.text);
        files::save_as(&file, |output| output.write_all(text.as_bytes())).map(|()| file)
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    Some(sum / count).filter(|mean| mean.is_finite())
}
