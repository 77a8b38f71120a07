//! `tallow queue`.

use std::path::PathBuf;

use super::output::{diagnose, print, say};
use super::{Exit, terminal};
use crate::diag::{Result, Severity};
use crate::experiment::queue::{Queue, check_reach};
use crate::run::files::shell_word;
use crate::train::Ending;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A queue that the window wrote
    file: PathBuf,
    /// Print the command of each task, and run nothing
    #[arg(long)]
    list: bool,
    /// Have the process that works through the queue checkpoint its run and stop
    #[arg(long, conflicts_with = "list")]
    stop: bool,
}

pub(super) fn run(Args { file, list, stop }: Args) -> Result<Exit> {
    let tasks = Queue::read(&file)?;
    if list {
        print(tasks.iter().map(|task| task.command() + "\n").collect::<String>())?;
        return Ok(Exit::Done);
    }
    if stop {
        return Queue::ask_to_stop(&file).map(|()| Exit::Done);
    }
    check_reach(&file, &tasks)?;
    let (queue, tasks) = Queue::open(&file)?;
    let (audience, mut exit) = (terminal::audience(), Exit::Done);
    super::train::stop_on_signals(&audience.control)?;
    let left = queue.work_through(tasks, &audience, |task, result| match result {
        Ok(outcome) if outcome.ending == Ending::Stopped => {}
        Ok(outcome) => {
            say(format_args!("Done: {}", task.command()));
            diagnose(Severity::Error, &outcome.unmet);
            if !outcome.unmet.is_empty() && matches!(exit, Exit::Done) {
                exit = Exit::Unmet;
            }
        }
        Err(error) => {
            say(format_args!("Failed: {}", task.command()));
            diagnose(Severity::Error, &error.diagnostics);
            exit = Exit::RunFailed;
        }
    })?;
    if left > 0 {
        say(format_args!("Stopped, with {left} left. To go on: tallow queue {}", shell_word(&file)));
        return Ok(Exit::Interrupted);
    }
    Ok(exit)
}
