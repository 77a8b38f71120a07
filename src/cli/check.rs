//! `tallow check`. It reads data only to learn an input's size, or the lengths of sequences, and downloads none.

use std::path::PathBuf;

use indicatif::HumanCount;

use super::output::{print, print_table};
use super::terminal;
use crate::data::Loader;
use crate::diag::{Error, Result, quoted};
use crate::experiment::{Checked, Experiment, Override, Target, is_model_file};
use crate::network::{Network, Summary};
use crate::train::{Phase, reader_inputs};

#[derive(clap::Args)]
pub(super) struct Args {
    /// An experiment's folder or file, or a model file
    experiment: PathBuf,
    /// Change a setting, by its dotted key and a TOML value
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<Override>,
    /// List each parameter too
    #[arg(long)]
    parameters: bool,
}

pub(super) fn run(args: Args) -> Result<()> {
    if is_model_file(&args.experiment) && args.overrides.is_empty() {
        let Target { network, usage, .. } = Target::of_file(&args.experiment, &terminal::audience())?;
        print_network(&network, args.parameters)?;
        let roles = [("Outputs", network.outputs(&usage.criteria)), ("Loss and metrics", usage.criteria)];
        let roles = roles.iter().filter(|(_, names)| !names.is_empty());
        return print(roles.fold("\n".to_owned(), |text, (role, names)| format!("{text}{role}: {}\n", quoted(names))))
            .map(drop);
    }
    let blame = |error| super::usage::blame(error, &args.overrides);
    let mut checked = Checked::load(&args.experiment, &args.overrides).map_err(blame)?;
    let audience = terminal::audience().offline();
    let mut loader = checked.loader(audience.watch());
    let network = match checked.sized_network(&mut loader) {
        Err(error) if checked.experiment.lacks_training_data() => {
            audience.warn(
                error.within("the shapes are not checked, since an input takes its size from the data").diagnostics,
            );
            return Ok(());
        }
        network => network.map_err(blame)?,
    };
    let minibatch = describe_minibatch(&checked.experiment, &network, loader);
    let minibatch = minibatch.map_err(|error| audience.warn(error.diagnostics)).ok().flatten();
    drop(audience);

    print_network(&network, args.parameters)?;
    minibatch.iter().try_for_each(|sentence| print(format!("\n{sentence}\n")).map(drop))
}

/// The sentence about sequences, where there are any and they are at hand. Missing files are an error.
fn describe_minibatch(experiment: &Experiment, network: &Network, mut loader: Loader) -> Result<Option<String>> {
    let absent =
        experiment.files().filter(|file| file.download.is_none() && !experiment.folder.join(&file.path).exists());
    let absent =
        absent.map(|file| Error::input(format!("there is no file `{}`", file.path.display())).at(file.span.clone()));
    Error::unless_empty(absent.flat_map(|error| error.diagnostics).collect())?;

    let inputs = reader_inputs(&network.inputs_of(&experiment.training.criteria)?);
    let is_at_hand =
        experiment.readers.has(Phase::Train.name()) && experiment.files().all(|file| file.download.is_none());
    if !is_at_hand || inputs.iter().all(|input| input.sequence.is_none()) {
        return Ok(None);
    }
    Ok(Some(experiment.describe_minibatch(&loader.open(Phase::Train.name(), &inputs)?)))
}

fn print_network(network: &Network, with_parameters: bool) -> Result<()> {
    print_nodes(network.summaries())?;
    if with_parameters { print("\n").and_then(|_| print_parameters(network)) } else { Ok(()) }
}

fn print_nodes(summaries: &[Summary]) -> Result<()> {
    let count = |count: u64| if count == 0 { String::new() } else { HumanCount(count).to_string() };
    let total =
        |part: fn(&Summary) -> u64| HumanCount(summaries.iter().map(part).fold(0, u64::saturating_add)).to_string();
    let mut rows = vec![["node", "shape", "parameters", "FLOP a sample"].map(String::from)];
    rows.extend(
        summaries.iter().map(|node| [node.name.clone(), node.shape.clone(), count(node.parameters), count(node.flops)]),
    );
    rows.push(["total".into(), String::new(), total(|node| node.parameters), total(|node| node.flops)]);
    print_table(&rows, 2)
}

fn print_parameters(network: &Network) -> Result<()> {
    let mut rows = vec![["parameter", "shape"].map(String::from)];
    rows.extend(
        network.parameters().iter().map(|parameter| [parameter.name().into(), format!("{:?}", parameter.shape())]),
    );
    print_table(&rows, 2)
}
