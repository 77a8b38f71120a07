//! `tallow explain`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::output::{print, print_json, print_table, say};
use super::terminal;
use crate::diag::Result;
use crate::engine::{Engine, Options};
use crate::experiment::replay::{Agreement, Explanation, explain};
use crate::inspect::{NodeFinding, SampleFinding};
use crate::run::Run;
use crate::train::Number;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A run's folder
    run: PathBuf,
    /// The step to replay, from 1
    #[arg(long)]
    step: u64,
    /// How many samples to list, worst first [default: 10, and all with --json]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const LISTED_SAMPLES: usize = 10;

pub(super) fn run(args: Args, options: Options) -> Result<()> {
    let explanation = explain(&Run::open(&args.run)?, args.step, &Engine::new(options)?, &terminal::audience())?;
    if let Agreement { from_step, compared: compared @ 1.., difference: None, .. } = explanation.agreement {
        let losses = if compared == 1 { "1 recorded loss".into() } else { format!("{compared} recorded losses") };
        say(format_args!("Replayed from step {from_step}, and met {losses} exactly."));
    }
    if args.json {
        print_json(&to_json(&explanation, args.samples.unwrap_or(usize::MAX)))
    } else {
        print_tables(&explanation, args.samples.unwrap_or(LISTED_SAMPLES))
    }
}

fn to_json(explanation: &Explanation, most_samples: usize) -> Value {
    let Explanation { step, loss, findings, agreement, .. } = explanation;
    let sample = |sample: &SampleFinding| {
        let place = explanation.place_of(sample);
        let (file, line) = (place.map(|place| place.path().to_string_lossy()), place.and_then(|place| place.line()));
        json!({ "id": sample.id, "loss": Number(sample.loss), "file": file, "line": line })
    };
    json!({
        "step": step,
        "loss": Number(*loss),
        "samples": findings.samples.iter().take(most_samples).map(sample).collect::<Vec<_>>(),
        "first_non_finite": findings.first_non_finite(),
        "first_non_finite_gradient": findings.first_non_finite_gradient(),
        "non_finite_parameters": findings.broken_parameters,
        "first_unusual": findings.first_unusual().map(|(node, _)| node),
        "replay": agreement,
    })
}

fn print_tables(explanation: &Explanation, most_samples: usize) -> Result<()> {
    let Explanation { step, loss, findings, .. } = explanation;
    print(format!("Step {step} has a loss of {}. {}\n\n", Number(*loss), explanation.summary()))?;
    let sample =
        |sample: &SampleFinding| [explanation.name_of(sample), sample.id.to_string(), Number(sample.loss).to_string()];
    let samples = findings.samples.iter().take(most_samples).map(sample);
    print_table(&[["sample", "id", "loss"].map(String::from)].into_iter().chain(samples).collect::<Vec<_>>(), 1)?;

    let Some(worst) = findings.samples.first() else { return Ok(()) };
    let node = |node: &NodeFinding| {
        let numbers = [Some(node.peaks[worst.position]), Some(node.median_peak()), node.gradient];
        let [worst, median, gradient] =
            numbers.map(|number| number.map(|number| Number(number).to_string()).unwrap_or_default());
        [node.name.clone(), worst, median, gradient]
    };
    let heading = ["largest magnitude in", "worst sample", "median sample", "gradient"].map(String::from);
    print("\n")?;
    print_table(&[heading].into_iter().chain(findings.nodes.iter().map(node)).collect::<Vec<_>>(), 1)
}
