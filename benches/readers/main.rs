//! Times an experiment's training reader alone: `cargo bench --bench readers -- EXPERIMENT`. It prints one JSON line.

use std::time::Instant;

use tallow::data::{Pass, TRAINING_READER, Watch};
use tallow::diag::Result;
use tallow::experiment::Checked;
use tallow::minibatch::Minibatch;
use tallow::train::reader_inputs;

fn main() -> Result<()> {
    let Some(path) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        eprintln!("name an experiment, or run benches/readers/compare.py");
        return Ok(());
    };
    let mut checked = Checked::load(path.as_ref(), &[])?;
    let mut loader = checked.loader(Watch::default());
    let network = checked.sized_network(&mut loader)?;
    let training = &checked.experiment.training;
    let inputs = reader_inputs(&network.inputs_of(&training.criteria)?);

    let start = Instant::now();
    let dataset = loader.open(TRAINING_READER, &inputs)?;
    let open_secs = start.elapsed().as_secs_f64();

    let (mut source, mut minibatch) = (dataset.source(&inputs, Pass::Training)?, Minibatch::default());
    let (start, mut remaining, mut minibatches) = (Instant::now(), dataset.samples(), 0);
    while let Some(delivery) = source.fill(&mut minibatch, *training.minibatch.at(1), remaining)? {
        (remaining, minibatches) = (remaining.saturating_sub(delivery.samples), minibatches + 1);
    }
    let sweep_secs = start.elapsed().as_secs_f64();
    println!("{}", serde_json::json!({ "open_secs": open_secs, "sweep_secs": sweep_secs, "minibatches": minibatches }));
    Ok(())
}
