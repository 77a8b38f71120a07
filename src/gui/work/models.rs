//! The threads that read an experiment's starting weights, and that export a model.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use candle_core::DType;

use super::{Outbox, Pace};
use crate::diag::Result;
use crate::engine::{Engine, Options};
use crate::experiment::{Audience, Checked, Target};
use crate::gui::action::ModelAction;
use crate::gui::look::format;
use crate::gui::model::models::{Order, Weights};
use crate::inspect::Spread;
use crate::network::Variable;
use crate::train::{Control, Event};

pub fn weigh(folder: PathBuf, text: String, outbox: Outbox) {
    super::spawn("weights", move || {
        let found = super::surviving(|| starting_weights(&folder)).flatten();
        outbox.send(Pace::Now, ModelAction::Weighed(folder, text, found));
    });
}

fn starting_weights(folder: &Path) -> Result<Vec<Weights>> {
    // The editor tells of an experiment's mistakes.
    let Ok(checked) = Checked::load(folder, &[]) else { return Ok(Vec::new()) };
    let describe = |variable: Variable| {
        let values: Vec<f64> = variable.value()?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?;
        Ok(Weights { name: variable.name().into(), shape: variable.shape().into(), spread: Spread::of(values) })
    };
    checked.values_at_hand()?.into_iter().map(describe).collect()
}

pub fn export(order: Order, options: Options, outbox: Outbox) {
    super::spawn("export", move || {
        outbox.send(Pace::Now, ModelAction::Exported(super::surviving(|| write(&order, options)).flatten()));
    });
}

/// Returns what there is to say.
fn write(order: &Order, options: Options) -> Result<Vec<String>> {
    let (sender, remarks) = mpsc::channel();
    let listen = move |event: &Event| match event {
        Event::Note(note) => drop(sender.send(note.clone())),
        Event::Warning(warning) => drop(sender.send(warning.message.clone())),
        _ => {}
    };
    let audience = Audience::new(listen, Control::default());
    let mut target = Target::open(&order.target, &Engine::new(options)?, &audience)?;
    // What an experiment has loaded is no news here.
    let of_opening: Vec<String> = remarks.try_iter().filter(|_| target.usage.step > 0).collect();
    let ports = target.export(&order.file, &order.nodes, &[], &audience)?;
    let [inputs, outputs] = ports.map(|ports| ports.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "));
    let summary = format!("Wrote `{}`. It takes {inputs}, and gives {outputs}.", format::path(&order.file));
    Ok(of_opening.into_iter().chain(remarks.try_iter()).chain([summary]).collect())
}
