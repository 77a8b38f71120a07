//! `tallow new`.

use std::path::PathBuf;

use super::output::{print_table, say, shell_word};
use crate::diag::Result;
use crate::experiment::templates::{self, Template};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to make [default: the template's name]
    folder: Option<PathBuf>,
    /// The bundled experiment to start from
    #[arg(long, value_name = "NAME", default_value = templates::DEFAULT)]
    template: String,
    /// List the templates, and make nothing
    #[arg(long, exclusive = true)]
    list: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    if args.list {
        let row = |Template { name, description, downloads, .. }| {
            [name.into(), description + if downloads { " (downloads its data)" } else { "" }]
        };
        return print_table(&templates::all().into_iter().map(row).collect::<Vec<_>>(), 2);
    }
    let template = templates::named(&args.template)?;
    let folder = args.folder.unwrap_or_else(|| template.name.into());
    template.create(&folder)?;
    say(format_args!("Made `{}`. {}.", folder.display(), template.description));
    say(format_args!("To train it: tallow train {}", shell_word(&folder)));
    Ok(())
}
