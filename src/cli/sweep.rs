//! `tallow sweep`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{print, print_json, say};
use super::{Exit, terminal};
use crate::compare::table::Table;
use crate::compare::{export, labels};
use crate::diag::{Error, Result, Source, quoted};
use crate::engine::Options;
use crate::experiment::sweep::{Sweep, is_sweep};
use crate::experiment::{Override, overridden, read_source};
use crate::run::Run;
use crate::run::files::shell_word;
use crate::train::Ending;

#[derive(clap::Args, Default)]
pub(super) struct Args {
    /// An experiment with a [sweep] table, or the folder of a sweep to go on with
    experiment: PathBuf,
    /// The sweep's folder. If the sweep there was stopped, it goes on [default: one in the experiment's `runs`]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Change a setting, by its dotted key and a TOML value
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    /// How many trials run at once, sharing the threads [default: as [sweep] says, or 1]
    #[arg(long, value_name = "N", value_parser = super::count)]
    parallel: Option<NonZeroUsize>,
    /// Write the winner's settings into the experiment's file
    #[arg(long)]
    apply: bool,
    /// Print the ranking as JSON
    #[arg(long)]
    json: bool,
}

/// For `tallow resume`.
pub(super) fn resume(folder: &Path, overrides: Vec<Override>, json: bool, options: Options) -> Result<Exit> {
    super::batch::refuse_ranks()?;
    run(Args { experiment: folder.into(), overrides, json, ..Args::default() }, options)
}

pub(super) fn run(Args { experiment, out, overrides, parallel, apply, json }: Args, options: Options) -> Result<Exit> {
    let mut sweep = match is_sweep(&experiment) {
        true if out.is_some() || !overrides.is_empty() => {
            let error = Error::input("a sweep that has begun takes neither `--out` nor `--set`");
            return Err(error.hint("to begin another, name the experiment"));
        }
        true => Sweep::open(&experiment)?,
        false => Sweep::begin(&experiment, out.as_deref(), &overrides)?,
    };
    sweep.plan.parallel = parallel.map_or(sweep.plan.parallel, NonZeroUsize::get);
    let (audience, word) = (terminal::audience(), shell_word(&sweep.folder));
    super::train::stop_on_signals(&audience.control)?;
    say(format_args!("The sweep is in `{}`. Trials: {}.", sweep.folder.display(), sweep.plan.trials()));
    let ending = sweep.run(options, &audience);
    drop(audience);
    if ending? == Ending::Stopped {
        say(format_args!("Stopped. To go on: tallow sweep {word}"));
        return Ok(Exit::Interrupted);
    }

    let standings = sweep.standings(|folder| Run::open(folder).ok());
    let (table, winner) =
        (Table::of_sweep(&sweep, &standings), standings.first().filter(|first| first.value.is_some()));
    if json {
        let winner = winner.map(|winner| &winner.candidate.overrides);
        print_json(
            &json!({ "sweep": sweep.folder.to_string_lossy(), "metric": sweep.plan.metric, "winner": winner, "rows": export::json(&table) }),
        )?;
    } else {
        print(export::plain(&table))?;
    }
    let unranked = Error::input("the trials are not ranked, since test data must not choose among them")
        .hint("`holdout = 0.2` in `[sweep]` takes validation data from the training data");
    match winner.map(|winner| winner.candidate) {
        Some(winner) if apply => {
            let file = sweep.adopt(winner)?;
            say(format_args!("Wrote the settings of {} into `{}`.", winner.name, file.display()));
            let tried = overridden(&Source::new(&file, &sweep.plan.text), &winner.overrides)?;
            let [tried, written] = [tried, read_source(&file, &[])?].map(|source| labels::settings(&source.text));
            let others = labels::differing_keys(&[&tried, &written]);
            if !others.is_empty() {
                say(format_args!("The file still differs from that trial in {}.", quoted(&others)));
            }
        }
        Some(winner) => say(format_args!(
            "The winner is {}. To write it into the experiment: tallow sweep {word} --apply",
            winner.name
        )),
        None if apply => return Err(unranked),
        None => {
            say(format_args!("Without validation data there is no ranking. To see all values: tallow compare {word}"))
        }
    }
    Ok(Exit::Done)
}
