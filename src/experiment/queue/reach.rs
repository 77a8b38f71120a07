//! Where a queue may write. The user's own may name any folder; one from elsewhere, only those beside it.

use std::path::{Component, Path, PathBuf};

use super::{FOLDER, Task, Work};
use crate::diag::{Error, Result};
use crate::experiment::{Request, locate, templates};
use crate::run::files::{cannot_read, shell_word};
use crate::run::{RUNS_FOLDER, Run};

/// Refuses the `tasks` of the queue at `path` if one of them would write out of its reach.
pub fn check_reach(path: &Path, tasks: &[Task]) -> Result<()> {
    let folder = std::path::absolute(path).and_then(|path| dunce::canonicalize(path.with_file_name("")));
    let folder = folder.map_err(cannot_read(path))?;
    if dunce::canonicalize(templates::home().join(FOLDER)).is_ok_and(|own| own == folder) {
        return Ok(());
    }
    let reach = folder.parent().filter(|_| folder.ends_with(FOLDER)).unwrap_or(&folder);
    let stays = |task: &&Task| destination(task).and_then(|to| resolved(&to)).is_some_and(|to| to.starts_with(reach));
    let Some(task) = tasks.iter().find(|task| !stays(task)) else { return Ok(()) };
    let message =
        format!("this queue is not your window's, and `{}` may write outside `{}`", task.command(), reach.display());
    Err(Error::input(message)
        .hint(format!("to see its commands and run them yourself: tallow queue {} --list", shell_word(path))))
}

/// The folder that the task writes in, if that can be told.
fn destination(task: &Task) -> Option<PathBuf> {
    Some(match &task.work {
        Work::Sweep(folder)
        | Work::Run(
            Request::Resume { run: folder, .. }
            | Request::Train { out: Some(folder), .. }
            | Request::Fork { out: Some(folder), .. },
        ) => folder.clone(),
        Work::Run(Request::Train { experiment, .. }) => {
            locate(experiment).map_or_else(|_| experiment.clone(), |(_, folder)| folder).join(RUNS_FOLDER)
        }
        Work::Run(Request::Fork { run, .. }) => Run::open(run).ok()?.experiment_folder().join(RUNS_FOLDER),
    })
}

/// Where a path leads that need not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok())?;
    let rest =
        path.strip_prefix(existing).ok().filter(|rest| rest.components().all(|part| part != Component::ParentDir))?;
    Some(dunce::canonicalize(existing).ok()?.join(rest))
}
