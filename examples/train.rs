//! Trains on the bundled digits without an experiment file, and follows the run with a progress writer of its own.
//!
//!     cargo run --release --example train

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::path::Path;

use tallow::data::{Columns, Loader, Preprocessing, ReaderSpec, Readers, Size, StreamSpec, Watch};
use tallow::diag::Result;
use tallow::dtype::DType;
use tallow::engine::{Engine, Evaluator, Options};
use tallow::learn::Rule;
use tallow::network::{Definition, Network};
use tallow::train::{
    Command, Control, Data, Event, Learning, Phase, ProgressWriter, Score, Trainer, Training, evaluate, reader_inputs,
};

const SEED: u64 = 1;

/// Draws a bar for each epoch's error, and stops the run once that is low enough.
struct Bars {
    control: Control,
}

impl ProgressWriter for Bars {
    fn write(&mut self, event: &Event) -> Result<()> {
        if let Event::Report(report) = event
            && let Some(error) = Score::new(Phase::Train, "error").in_report(report)
        {
            println!("epoch {:2}  {:5.1} %  {}", report.epoch, 100.0 * error, "█".repeat((100.0 * error) as usize));
            if error < 0.01 {
                self.control.send(Command::Stop);
            }
        }
        Ok(())
    }
}

fn network() -> Result<Network> {
    let nodes = [
        ("pixels", "input([64])"),
        ("digit", "input([10])"),
        ("logits", "dense(relu(dense(pixels / 16, 64)), 10)"),
        ("loss", "cross_entropy_with_softmax(logits, digit)"),
        ("error", "classification_error(logits, digit)"),
    ];
    Network::new(Definition::from_expressions(nodes), DType::F32, SEED)
}

fn loader() -> Loader {
    let reader = |name: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("experiments/digits/{name}.csv"));
        let columns = Some(Columns::Except(vec!["digit".into()]));
        let streams = vec![StreamSpec { input: "pixels".into(), columns, ..StreamSpec::default() }];
        (name.to_owned(), ReaderSpec { streams, randomize: name == "train", ..ReaderSpec::of_file(path) })
    };
    Loader::new(
        Readers(["train", "test"].map(reader).into()),
        Preprocessing::default(),
        DType::F32,
        SEED,
        Watch::default(),
    )
}

fn main() -> Result<()> {
    let (engine, network, mut loader) = (Engine::new(Options::default())?, network()?, loader());
    let criteria = vec!["loss".to_owned(), "error".to_owned()];
    let inputs = reader_inputs(&network.inputs_of(&criteria)?);
    let (train, test) = (loader.open("train", &inputs)?, loader.open("test", &inputs)?);

    let trainer = Trainer {
        engine: engine.clone(),
        network: network.clone(),
        learning: Learning::new(Rule::MomentumSgd { momentum: 0.9, unit_gain: true }, 0.5),
        training: Training { epochs: NonZeroU64::new(50), ..Training::new(criteria.clone()) },
        data: Data { train, validation: None, test: None, preprocessing: loader.preprocessing().clone() },
    };
    let control = Control::default();
    let outcome = trainer.run(None, &control, &mut Bars { control: control.clone() })?;

    // A clone of a network shares its parameters, so this one is trained too.
    let mut evaluator = Evaluator::new(&engine, &network, &criteria, &[])?;
    let go_on = |_: &_, _: &_| Ok(ControlFlow::Continue(()));
    if let Some(tested) = engine.install(|| evaluate(&mut evaluator, &criteria, &test, Size::Samples(256), go_on))? {
        println!("after {} steps, on {} test samples: {}", outcome.step, tested.samples, tested.metrics);
    }
    Ok(())
}
