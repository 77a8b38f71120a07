//! `tallow completions`.

use clap::builder::PossibleValuesParser;
use clap::{Args as _, CommandFactory, Subcommand};
use clap_complete::Shell;

use super::output::print;
use super::{Arguments, Command, Compute};
use crate::diag::Result;
use crate::experiment::templates;

const SETUP: &str = "\
To use it:
  bash        echo 'eval \"$(tallow completions bash)\"' >> ~/.bashrc
  zsh         echo 'source <(tallow completions zsh)' >> ~/.zshrc
  fish        echo 'tallow completions fish | source' >> ~/.config/fish/config.fish
  PowerShell  Add-Content $PROFILE 'tallow completions powershell | Out-String | Invoke-Expression'";

#[derive(clap::Args)]
#[command(after_help = SETUP)]
pub(super) struct Args {
    /// The shell that the script is for
    shell: Shell,
}

pub(super) fn run(Args { shell }: Args) -> Result<()> {
    // Only here are the templates a closed list: `new` itself has a better message for an unknown one than clap's.
    let names = PossibleValuesParser::new(templates::all().iter().map(|template| template.name));
    let whole = if shell == Shell::Zsh { without_folders() } else { Arguments::command() };
    let mut command = whole.mut_subcommand("new", |new| new.mut_arg("template", |option| option.value_parser(names)));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "tallow", &mut script);
    print(script).map(drop)
}

/// The script for zsh would take every word for one more folder to open, and so complete no command's options.
fn without_folders() -> clap::Command {
    let bare = clap::Command::new("tallow").version(env!("CARGO_PKG_VERSION"));
    Command::augment_subcommands(Compute::augment_args(bare))
}
