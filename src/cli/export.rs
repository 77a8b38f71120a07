//! `tallow export`.

use std::path::PathBuf;

use super::output::say;
use super::terminal;
use crate::diag::Result;
use crate::engine::{Engine, Options};
use crate::experiment::Target;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder, a model file, or an experiment's folder for its network as initialized
    target: PathBuf,
    /// The ONNX file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// A node to export [default: the model's outputs]
    #[arg(long = "node", value_name = "NAME")]
    nodes: Vec<String>,
    /// A sparse input that is to take indices, and not one-hot vectors
    #[arg(long = "indices", value_name = "INPUT")]
    indexed: Vec<String>,
}

pub(super) fn run(args: Args, options: Options) -> Result<()> {
    let audience = terminal::audience();
    let mut target = Target::open(&args.target, &Engine::new(options)?, &audience)?;
    let [inputs, outputs] = target.export(&args.out, &args.nodes, &args.indexed, &audience)?;
    drop((target, audience));
    say(format_args!("Wrote `{}`, in ONNX format.", args.out.display()));
    inputs.iter().for_each(|port| say(format_args!("  takes {port}")));
    outputs.iter().for_each(|port| say(format_args!("  gives {port}")));
    say("Its metadata has the order of the columns and classes, and all other preprocessing, as JSON.");
    Ok(())
}
