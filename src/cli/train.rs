//! `tallow train`, `tallow resume` and `tallow fork`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::output::{diagnose, print_json, print_table, say};
use super::{Exit, terminal};
use crate::compare::Entry;
use crate::diag::{Error, Result, Severity};
use crate::engine::Options;
use crate::experiment::{self, Override, Request};
use crate::run::BEST_FILE;
use crate::run::files::shell_word;
use crate::train::{Control, Ending, Number, Outcome};
use crate::workers;

/// How long a stop may take before a second Ctrl-C ends the process outright. Some tools send a signal twice at once.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(super) struct TrainArgs {
    /// An experiment's folder or file
    experiment: PathBuf,
    /// The run's folder, which must be new or empty [default: one in the experiment's `runs`]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    batch: super::batch::Args,
}

#[derive(clap::Args)]
pub(super) struct ResumeArgs {
    /// A run's folder
    run: PathBuf,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(super) struct ForkArgs {
    /// The old run's folder
    run: PathBuf,
    /// The last step that the two runs share
    #[arg(long, value_name = "STEP")]
    at: u64,
    /// The new run's folder, which must be new or empty [default: one in the experiment's `runs`]
    #[arg(long, value_name = "RUN")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// Change a setting, by its dotted key and a TOML value
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Report the time and GFLOP/s of each key of the network; with --json, of each step of the plan
    #[arg(long)]
    profile: bool,
}

pub(super) fn train(TrainArgs { experiment, out, common, batch }: TrainArgs, options: Options) -> Result<Exit> {
    if batch.is_wanted() {
        if common.profile {
            let warning = Error::input("`--profile` is for a single run without reports, so nothing is profiled");
            diagnose(Severity::Warning, &warning.diagnostics);
        }
        return batch.train(&experiment, out.as_deref(), &common.overrides, common.json, options);
    }
    run(|overrides| Request::Train { experiment, out, overrides }, common, options)
}

pub(super) fn resume(ResumeArgs { run: folder, common }: ResumeArgs, options: Options) -> Result<Exit> {
    if experiment::sweep::is_sweep(&folder) {
        return super::sweep::resume(&folder, common.overrides, common.json, options);
    }
    run(|overrides| Request::Resume { run: folder, overrides }, common, options)
}

pub(super) fn fork(ForkArgs { run: folder, at, out, common }: ForkArgs, options: Options) -> Result<Exit> {
    run(|overrides| Request::Fork { run: folder, step: at, out, overrides }, common, options)
}

fn run(request: impl FnOnce(Vec<Override>) -> Request, common: Common, options: Options) -> Result<Exit> {
    let Common { overrides, json, profile } = common;
    let (request, options) = (request(overrides.clone()), Options { profile, ..options });
    let audience = terminal::audience();
    stop_on_signals(&audience.control)?;
    if let Some(team) = workers::as_follower() {
        return experiment::follow(team, request, options, audience).map(|()| Exit::Done);
    }
    let blame = |error| super::usage::blame(error, &overrides);
    let job = experiment::start(request, options, audience).map_err(blame)?;
    let folder = job.folder().to_owned();
    let outcome = job.join().map_err(blame)?;
    say(describe(&outcome, &folder));
    if json {
        let Outcome { ending, step, scores, profile, .. } = &outcome;
        let mut result = json!({ "run": folder.to_string_lossy(), "ending": ending, "step": step, "metrics": scores });
        if options.profile {
            result["profile"] = json!(profile);
        }
        print_json(&result)?;
    } else if outcome.ending != Ending::Stopped {
        print_scores(&outcome, &folder)?;
    }
    if options.profile && !json {
        super::profile::print(&outcome.profile)?;
    }
    diagnose(Severity::Error, &outcome.unmet);
    Ok(match outcome.ending {
        Ending::Stopped => Exit::Interrupted,
        _ if outcome.unmet.is_empty() => Exit::Done,
        _ => Exit::Unmet,
    })
}

/// With `keep_best` the final test is of the kept model, so the validation beside it must be too.
fn print_scores(outcome: &Outcome, folder: &Path) -> Result<()> {
    let run = Entry::whole(folder.into(), None);
    let of_kept = |name: &str| run.of_kept_model(&name.parse().ok()?);
    if outcome.scores.iter().any(|(name, _)| of_kept(name).is_some()) {
        say(format_args!("The validation and test values are those of the kept model, `{BEST_FILE}`."));
    }
    let row = |(name, last): (&str, f64)| [name.into(), Number(of_kept(name).unwrap_or(last)).to_string()];
    print_table(&Vec::from_iter(outcome.scores.iter().map(row)), 2)
}

fn describe(Outcome { ending, step, .. }: &Outcome, folder: &Path) -> String {
    let why = match ending {
        Ending::Stopped => return format!("Stopped after step {step}. To go on: tallow resume {}", shell_word(folder)),
        Ending::Epochs => "Finished",
        Ending::TimeLimit => "Reached the time limit",
        Ending::NoImprovement => "Stopped early, for lack of improvement,",
    };
    format!("{why} after step {step}. The run is in `{}`.", folder.display())
}

/// SIGHUP is left alone, so that `nohup` works.
pub(super) fn stop_on_signals(control: &Control) -> Result<()> {
    let hurry = workers::ranks().map(|ranks| (SIGTERM, ranks.hurry.clone()));
    for (signal, flag) in [SIGINT, SIGTERM].map(|signal| (signal, control.stop_flag())).into_iter().chain(hurry) {
        flag::register(signal, flag).map_err(|error| Error::run(format!("cannot catch Ctrl-C: {error}")))?;
    }
    if workers::ranks().is_some() {
        return Ok(());
    }
    let control = control.clone();
    std::thread::spawn(move || {
        while !control.is_stopping() {
            std::thread::sleep(PATIENCE / 4);
        }
        std::thread::sleep(PATIENCE);
        if flag::register_conditional_shutdown(SIGINT, Exit::Interrupted as i32, control.stop_flag()).is_ok() {
            say("Stopping. Ctrl-C again quits at once, and loses the steps since the last checkpoint.");
        }
    });
    Ok(())
}
