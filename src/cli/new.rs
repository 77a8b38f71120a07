//! `tallow new`.

use std::path::{Path, PathBuf};

use super::output::{print_table, say};
use crate::data::Format;
use crate::diag::Result;
use crate::experiment::create_for_model;
use crate::experiment::templates::{self, Template};
use crate::run::files::shell_word;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The folder to make [default: the template's name]
    folder: Option<PathBuf>,
    /// The bundled experiment to start from [default: the one that the folder is named after, else digits]
    #[arg(long, value_name = "NAME")]
    template: Option<String>,
    /// Write an experiment for this data file or folder of images
    #[arg(long, value_name = "FILE", requires = "folder", conflicts_with = "template")]
    data: Option<PathBuf>,
    /// Write an experiment for this model, CNTK's or Tallow's, with its weights; `--data` is then its test data
    #[arg(long, value_name = "FILE", requires = "folder", conflicts_with_all = ["template", "label", "format"])]
    model: Option<PathBuf>,
    /// The column or field of the data to predict [default: one called label, class or target, else the last]
    #[arg(long, value_name = "NAME", requires = "data")]
    label: Option<String>,
    /// The data's format [default: as its name says]
    #[arg(long, value_parser = super::data::format, requires = "data")]
    format: Option<Format>,
    /// Let the experiment skip the bad rows that the data has
    #[arg(long, requires = "data")]
    skip_bad_rows: bool,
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
    let template = match &args.template {
        Some(name) => templates::named(name)?,
        None => namesake(args.folder.as_deref()).or_else(|_| templates::named(templates::DEFAULT))?,
    };
    let folder = args.folder.unwrap_or_else(|| template.name.into());
    let (description, remarks) = match (&args.model, &args.data) {
        (Some(model), data) => create_for_model(&folder, model, data.as_deref())?,
        (None, Some(data)) => {
            let watch = super::terminal::audience().watch();
            let recipe = templates::Recipe {
                data: data.clone(),
                format: args.format,
                label: args.label,
                skips_bad_rows: args.skip_bad_rows,
            };
            templates::create_for_data(&folder, &recipe, watch)?
        }
        (None, None) => template.create(&folder).map(|()| (template.description, Vec::new()))?,
    };
    say(format_args!("Made `{}`. {description}.", folder.display()));
    remarks.iter().for_each(say);
    let folder = shell_word(&folder);
    say(match (args.model, args.data) {
        (None, _) => format!("To train it: tallow train {folder}"),
        (Some(_), Some(_)) => format!("To use it: tallow predict {folder}"),
        (Some(_), None) => format!("To use it: tallow predict {folder} --data FILE"),
    });
    Ok(())
}

/// The template that `folder` is named after.
fn namesake(folder: Option<&Path>) -> Result<Template> {
    templates::named(&folder.map(crate::format::name).unwrap_or_default())
}
