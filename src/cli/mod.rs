//! The command line. Results go to standard output, and progress and messages to standard error.

mod annotate;
mod batch;
mod check;
mod compare;
mod completions;
mod data;
mod desktop;
mod eval;
mod explain;
mod export;
mod generate;
mod new;
mod output;
mod predict;
mod predict_file;
mod profile;
mod queue;
mod reports;
mod sweep;
mod terminal;
mod train;
mod usage;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};

use crate::diag::{Error, Fault, Result, Severity};
use crate::engine::{Device, Options};
use crate::workers::Launch;

/// A workbench for training neural networks. Without a command, it opens its window.
#[derive(Parser)]
#[command(name = "tallow", version, override_usage = "tallow [FOLDER]...\n       tallow <COMMAND>")]
#[command(after_help = usage::FIRST_STEPS)]
struct Arguments {
    /// Experiments or runs to open in the window
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    compute: Compute,
}

#[derive(Subcommand)]
enum Command {
    /// Make an experiment folder
    New(new::Args),
    /// Validate an experiment, and print each node's shape, parameters and cost
    Check(check::Args),
    /// Show what a data file or an experiment's readers hold, list bad rows, or convert
    Data(data::Args),
    /// Train an experiment
    Train(train::TrainArgs),
    /// Go on with a run from its last good checkpoint
    Resume(train::ResumeArgs),
    /// Start a new run from any step of an old one, with other settings
    Fork(train::ForkArgs),
    /// Replay a step of a run, and name its worst samples and the first node that went wrong
    Explain(explain::Args),
    /// Train the runs of a queue, one after another
    Queue(queue::Args),
    /// Search over settings, as an experiment's [sweep] says
    Sweep(sweep::Args),
    /// Set runs side by side: tables, verdicts, figures and gates for CI
    Compare(Box<compare::Args>),
    /// Name, tag, annotate or recolour runs
    Annotate(annotate::Args),
    /// Move runs to the trash
    Trash(annotate::TrashArgs),
    /// Measure a model's loss and metrics
    Eval(eval::Args),
    /// Print a model's outputs for each sample or sequence
    Predict(predict::Args),
    /// Generate text or other sequences from a model, or samples from noise
    Generate(Box<generate::Args>),
    /// Write a model as an ONNX file
    Export(export::Args),
    /// List the devices that this build can compute on
    Devices,
    /// Print a script with which a shell completes Tallow's commands
    Completions(completions::Args),
    /// Add Tallow to the desktop's menu of applications, on Linux
    Desktop(desktop::Args),
}

#[derive(clap::Args)]
#[command(next_help_heading = "Computing")]
struct Compute {
    /// Where to compute: cpu, cuda or cuda:N
    #[arg(long, global = true, default_value = "cpu")]
    device: Device,
    /// How many workers share each minibatch [default: 1, as many as a resumed run had, or the ranks of `mpirun`]
    #[arg(long, global = true, value_name = "N", value_parser = count)]
    workers: Option<NonZeroUsize>,
    /// How many threads each worker computes on [default: its share of the cores]
    #[arg(long, global = true, value_name = "N", value_parser = count)]
    threads: Option<NonZeroUsize>,
    /// Which kernels compute: Tallow's own, which are the fastest, or only candle's
    #[arg(long, global = true, value_enum, default_value_t = Kernels::Tuned)]
    engine: Kernels,
}

fn count(text: &str) -> Result<NonZeroUsize, &'static str> {
    text.parse().map_err(|_| "it must be a whole number, 1 or more")
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kernels {
    Tuned,
    Portable,
}

/// The exit statuses.
#[derive(Clone, Copy)]
enum Exit {
    Done = 0,
    RunFailed = 1,
    BadInput = 2,
    Unmet = 3,
    Interrupted = 130,
}

/// Runs the command that the process was given.
pub fn main() -> ExitCode {
    let arguments = usage::parse();
    #[cfg(unix)]
    survive_size_limits();
    let can_share = matches!(arguments.command, Some(Command::Train(_) | Command::Resume(_) | Command::Eval(_)));
    let only_looks = matches!(arguments.command, Some(Command::Check(_) | Command::Devices | Command::Completions(_)));
    let work = || dispatch(arguments).map(|exit| exit as u8);
    let status = match Launch::find().filter(|_| !only_looks) {
        None => work(),
        Some(launch) if can_share => launch.join(work, fail),
        Some(launch) => Err(launch.refusal("only `train`, `resume` and `eval` can work that way", "start it once")),
    };
    ExitCode::from(status.unwrap_or_else(|error| fail(&error)))
}

/// Makes a limit on the size of files an error like a full disk, and not a sudden death.
#[cfg(unix)]
fn survive_size_limits() {
    let unread = std::sync::Arc::<std::sync::atomic::AtomicBool>::default();
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, unread).ok();
}

/// Reports an error, and returns the exit status for it.
fn fail(error: &Error) -> u8 {
    output::diagnose(Severity::Error, &error.diagnostics);
    match error.fault {
        Fault::Input => Exit::BadInput as u8,
        Fault::Run | Fault::Write => Exit::RunFailed as u8,
    }
}

fn dispatch(Arguments { folders, command, compute }: Arguments) -> Result<Exit> {
    let [threads, workers] = [compute.threads, compute.workers].map(|count| count.map(NonZeroUsize::get));
    let options = Options {
        device: compute.device,
        threads,
        workers,
        portable: compute.engine == Kernels::Portable,
        profile: false,
    };
    if let Some(folder) = folders.iter().find(|folder| command.is_some() || !folder.exists()) {
        return Err(usage::stray_word(&folder.to_string_lossy()));
    }
    match command {
        Some(Command::Train(args)) => return train::train(args, options),
        Some(Command::Resume(args)) => return train::resume(args, options),
        Some(Command::Queue(args)) => return queue::run(args),
        Some(Command::Fork(args)) => return train::fork(args, options),
        Some(Command::Explain(args)) => explain::run(args, options)?,
        Some(Command::Sweep(args)) => return sweep::run(args, options),
        Some(Command::Compare(args)) => return compare::run(*args, options),
        Some(Command::Annotate(args)) => annotate::annotate(args)?,
        Some(Command::Trash(args)) => annotate::trash(args)?,
        Some(Command::New(args)) => new::run(args)?,
        Some(Command::Check(args)) => check::run(args)?,
        Some(Command::Data(args)) => data::run(args)?,
        Some(Command::Eval(args)) => eval::run(args, options)?,
        Some(Command::Predict(args)) => predict::run(args, options)?,
        Some(Command::Generate(args)) => generate::run(*args, options)?,
        Some(Command::Export(args)) => export::run(args, options)?,
        Some(Command::Completions(args)) => completions::run(args)?,
        Some(Command::Desktop(args)) => desktop::run(args)?,
        Some(Command::Devices) => {
            let rows: Vec<_> =
                Device::available().into_iter().map(|(device, what)| [device.to_string(), what]).collect();
            output::print_table(&rows, 2)?;
        }
        None => open_window(folders, options)?,
    }
    Ok(Exit::Done)
}

#[cfg(feature = "gui")]
fn open_window(folders: Vec<PathBuf>, options: Options) -> Result<()> {
    crate::gui::open(folders, options)
}

#[cfg(not(feature = "gui"))]
fn open_window(_: Vec<PathBuf>, _: Options) -> Result<()> {
    Err(Error::input("this build of Tallow has no window").hint("`tallow --help` lists the commands that need none"))
}
