//! `tallow annotate` and `tallow trash`.

use std::path::PathBuf;

use clap::ArgGroup;

use super::output::say;
use crate::compare::{self, find};
use crate::diag::Result;
use crate::run::Notes;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("change").args(["name", "tags", "untags", "note", "colour"]).multiple(true).required(true))]
pub(super) struct Args {
    /// Runs, or folders of runs
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// What to call them in tables and legends; empty to use the folder's name again
    #[arg(long)]
    name: Option<String>,
    /// Add a tag
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Remove a tag
    #[arg(long = "untag", value_name = "TAG")]
    untags: Vec<String>,
    /// Replace the note
    #[arg(long)]
    note: Option<String>,
    /// Their colour's place in the palette, from 1 to 8
    #[arg(long, alias = "color", value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    colour: Option<u8>,
}

#[derive(clap::Args)]
pub(super) struct TrashArgs {
    /// Runs. A folder of runs is refused
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
}

pub(super) fn annotate(args: Args) -> Result<()> {
    let change = |notes: &mut Notes| {
        args.name.iter().for_each(|name| notes.name = name.trim().into());
        args.note.iter().for_each(|note| notes.note.clone_from(note));
        notes.colour = args.colour.map(|colour| usize::from(colour - 1)).or(notes.colour);
        notes.tags.extend(args.tags.iter().map(|tag| tag.trim().into()));
        notes.tags.retain(|tag| !args.untags.contains(tag));
    };
    find(&args.runs)?.iter().try_for_each(|run| Notes::change(&run.folder, change))
}

pub(super) fn trash(TrashArgs { runs }: TrashArgs) -> Result<()> {
    runs.iter()
        .try_for_each(|run| compare::trash(run).map(|()| say(format_args!("Moved `{}` to the trash.", run.display()))))
}
