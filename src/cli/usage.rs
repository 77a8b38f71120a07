//! Reads the command line, and says what was probably meant where it makes no sense.

use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser};

use super::Arguments;
use crate::diag::{Error, Place, nearest};
use crate::experiment::Override;
use crate::shell;

pub(super) const FIRST_STEPS: &str = "\
First steps:
  tallow new digits                 # or: tallow new mine --data table.csv --label NAME
  tallow train digits --out first
  tallow predict first";

/// What other tools call a command, and what Tallow does.
const SYNONYMS: [(&[&str], &str); 7] = [
    (&["create", "init"], "new"),
    (&["fit", "run"], "train"),
    (&["evaluate", "test"], "eval"),
    (&["infer"], "predict"),
    (&["list", "ls", "runs", "plot"], "compare"),
    (&["delete", "rm"], "trash"),
    (&["version"], "--version"),
];

/// Ends the process if the arguments are wrong, or ask for help.
pub(super) fn parse() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|mut error| {
        if let Some(tip) = tip(&error) {
            error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
        }
        error.exit()
    })
}

/// For a setting that is given as an option, or a data file that is given without one.
fn tip(error: &clap::Error) -> Option<String> {
    let is_lost = error.kind() == ErrorKind::UnknownArgument && error.get(ContextKind::SuggestedArg).is_none();
    let word = error.get(ContextKind::InvalidArg).filter(|_| is_lost)?.to_string();
    let all = Arguments::command();
    let command = std::env::args_os().skip(1).find_map(|word| all.find_subcommand(word))?;
    let takes = |name| command.get_arguments().any(|option| option.get_long() == Some(name));
    if word.starts_with("--") && takes("set") {
        Some("to change a setting, use '--set KEY=VALUE', such as '--set training.epochs=3'".into())
    } else {
        (takes("data") && Path::new(&word).exists()).then(|| format!("to read it, use --data {}", shell::word(&word)))
    }
}

/// Names the `--set` behind each mistake that is quoted from a line which the user's file does not have.
pub(super) fn blame(mut error: Error, overrides: &[Override]) -> Error {
    for diagnostic in &mut error.diagnostics {
        if let Some(Place::Span(span)) = &diagnostic.place
            && let Some(setting) = overrides.iter().rfind(|setting| setting.has_written(span))
        {
            diagnostic.message = format!("with `--set {setting}`: {}", diagnostic.message);
        }
    }
    error
}

pub(super) fn stray_word(word: &str) -> Error {
    let error = Error::input(format!("`{word}` is neither a command nor a folder to open"));
    let all = Arguments::command();
    let synonym = SYNONYMS.iter().find(|(others, _)| others.contains(&word)).map(|&(_, own)| own);
    match synonym.or_else(|| nearest(word, all.get_subcommands().map(clap::Command::get_name))) {
        Some(command) => error.hint(format!("did you mean `tallow {command}`?")),
        None => error.hint("`tallow --help` lists the commands"),
    }
}
