//! `tallow train` for several runs at a go, or with reports for CI.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{diagnose, fitted, print, print_json, say};
use super::reports::Reports;
use super::{Exit, terminal};
use crate::compare::table::{Layout, Table};
use crate::compare::{Entry, gate, labels};
use crate::diag::{Error, Fault, Result, Severity};
use crate::engine::Options;
use crate::experiment::queue::{Task, Work};
use crate::experiment::trials::{Repeats, Trial, check_heeded};
use crate::experiment::{self, Override, Request};
use crate::run::files::{is_taken, shell_word};
use crate::train::{Ending, Outcome};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Several runs, which --out then holds")]
pub(super) struct Args {
    /// Run with N seeds, from the experiment's own upwards
    #[arg(long, value_name = "N", value_parser = super::count)]
    seeds: Option<NonZeroUsize>,
    /// Run the experiment and each table under [variants]
    #[arg(long)]
    variants: bool,
    /// Run this variant
    #[arg(long = "variant", value_name = "NAME", conflicts_with = "variants")]
    names: Vec<String>,
    /// Cross-validate on K folds of the training data
    #[arg(long, value_name = "K", value_parser = super::count)]
    folds: Option<NonZeroUsize>,
    #[command(flatten)]
    reports: Reports,
}

impl Args {
    fn repeats(&self) -> Repeats {
        let variants = (self.variants || !self.names.is_empty()).then(|| self.names.clone());
        Repeats { variants, folds: self.folds, seeds: self.seeds }
    }

    pub fn is_wanted(&self) -> bool {
        self.repeats() != Repeats::default() || self.reports.are_wanted()
    }

    /// A run that fails does not hold up the others, but bad input does.
    pub fn train(
        &self,
        path: &Path,
        out: Option<&Path>,
        overrides: &[Override],
        json: bool,
        options: Options,
    ) -> Result<Exit> {
        refuse_ranks()?;
        self.reports.check_paths()?;
        let tasks = self.tasks(path, out, overrides, options)?;
        let audience = terminal::audience();
        super::train::stop_on_signals(&audience.control)?;
        let (mut folders, mut has_failed) = (Vec::<PathBuf>::new(), false);
        for (number, task) in (1..).zip(&tasks) {
            (tasks.len() > 1).then(|| say(format_args!("Run {number} of {}: {}", tasks.len(), task.title)));
            match task.carry_out(audience.clone(), |run| folders.push(run.into())) {
                Ok(Outcome { ending: Ending::Stopped, .. }) => {
                    let resume =
                        folders.last().map(|run| format!("\ntallow resume {}", shell_word(run))).unwrap_or_default();
                    let rest =
                        String::from_iter(tasks[number..].iter().map(|task| format!("\n{}", command(task, path))));
                    say(format_args!("Stopped. To go on:{resume}{rest}"));
                    return Ok(Exit::Interrupted);
                }
                Ok(Outcome { ending, step, scores, .. }) if json => {
                    let run = folders.last().map(|run| run.to_string_lossy());
                    print_json(&json!({ "run": run, "ending": ending, "step": step, "metrics": scores }))?;
                }
                Ok(_) => {}
                Err(error) if error.fault == Fault::Input || folders.len() < number => return Err(error),
                Err(error) => {
                    diagnose(Severity::Error, &error.diagnostics);
                    has_failed = true;
                }
            }
        }
        let exit = self.conclude(folders, json)?;
        Ok(if has_failed { Exit::RunFailed } else { exit })
    }

    fn tasks(&self, path: &Path, out: Option<&Path>, overrides: &[Override], options: Options) -> Result<Vec<Task>> {
        let (file, folder) = experiment::locate(path)?;
        let trials = self.repeats().trials(&experiment::read_source(&file, overrides)?, &folder)?;
        check_heeded(overrides, &trials)?;
        let source = experiment::read_source(&file, &[])?;
        let is_single = trials.len() == 1 && self.seeds.is_none();
        let task = |Trial { name, overrides: own }: Trial| {
            let out = out.map(|out| if is_single { out.into() } else { out.join(&name) });
            if let Some(out) = out.as_ref().filter(|out| is_taken(out)) {
                let error =
                    Error::input(format!("`{}` exists already, and a run never overwrites anything", out.display()));
                return Err(error.hint("choose a new folder with `--out`"));
            }
            let trial = Trial { name, overrides: [overrides, &own].concat() };
            Ok(Task { options, ..trial.task(&folder, &source.text, out) })
        };
        trials.into_iter().map(task).collect()
    }

    fn conclude(&self, folders: Vec<PathBuf>, json: bool) -> Result<Exit> {
        let entries = Vec::from_iter(folders.into_iter().map(|folder| Entry::whole(folder, None)));
        let runs = Vec::from_iter(&entries);
        let (titles, layout) = (labels::titles(&runs), Layout { is_grouped: runs.len() > 1, ..Layout::default() });
        let table = Table::new(&layout.groups(&runs, &titles), &layout);
        if !json {
            print(fitted(&table))?;
        }
        let checks =
            runs.iter().zip(&titles).map(|(run, title)| gate::expectations(run, title)).collect::<Result<Vec<_>>>()?;
        self.reports.conclude(&table, &checks.concat())
    }
}

/// A task knows only its experiment's folder, in which `path` may be a file of any name.
fn command(task: &Task, path: &Path) -> String {
    let mut task = task.clone();
    if let Work::Run(Request::Train { experiment, .. }) = &mut task.work {
        *experiment = path.into();
    }
    task.command()
}

pub(super) fn refuse_ranks() -> Result<()> {
    let error = Error::input("MPI's ranks make one run at a time, and write no reports");
    let hint = "start each run by itself, such as with `--set seed=2`; `tallow compare --expect` then reports on them";
    if crate::workers::ranks().is_some() { Err(error.hint(hint)) } else { Ok(()) }
}
