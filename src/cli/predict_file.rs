//! `tallow predict --out FILE`.

use std::ops::ControlFlow;
use std::path::Path;

use super::eval::Opened;
use super::output::say;
use crate::data::Dataset;
use crate::data::write::{Field, Meaning, Writer};
use crate::diag::{Result, bail};
use crate::engine::Evaluator;
use crate::experiment::Target;
use crate::network::{Axes, Kind, Variable};
use crate::train::{evaluate_together, reader_inputs};

pub(super) fn write(
    path: &Path,
    opened: Opened,
    evaluator: &mut Evaluator,
    nodes: &[String],
    dataset: &Dataset,
) -> Result<()> {
    let Opened { engine, target, .. } = opened;
    target.loader.check_is_not_data(path)?;
    let fields = nodes.iter().map(|node| field(&target, node, evaluator.inputs())).collect::<Result<_>>()?;
    let (mut writer, size) = (Writer::create(path, fields, dataset, true)?, target.usage.minibatch);
    drop(target);
    evaluate_together(&engine, evaluator, &[], dataset, size, |ids, evaluation| {
        writer.write(ids, evaluation.outputs.iter().map(|output| &output.stream)).map(ControlFlow::Continue)
    })?;
    writer.finish()?;
    say(format_args!("Wrote `{}`.", path.display()));
    Ok(())
}

/// A node is taken to score the classes of a label of its own shape, unless it is computed from that label.
pub(super) fn field(target: &Target, node: &str, needed: &[Variable]) -> Result<Field> {
    let (network, preprocessing) = (&target.network, target.loader.preprocessing());
    let variable = network.variable(node)?;
    if *variable.axes() == Axes::None {
        bail!("`{node}` has one value for a whole minibatch, so it has no rows to write");
    }
    let names = |label: &Variable| preprocessing.class_names(label.name()).unwrap_or_default().to_vec();
    let is_label = |input: &Variable| {
        preprocessing.has_classes(input.name()) && input.shape() == variable.shape() && input.shape() != [1]
    };
    let is_unused = |input: &Variable| needed.iter().all(|used| used.name() != input.name());
    let meaning = match network
        .inputs_of(&target.usage.criteria)?
        .into_iter()
        .find(|input| is_label(input) && is_unused(input))
    {
        _ if variable.kind() == Kind::Input && is_label(&variable) => Meaning::Label(names(&variable)),
        Some(label) if variable.kind() != Kind::Input => Meaning::Scores(names(&label)),
        _ => Meaning::Numbers,
    };
    let input = crate::data::Input { name: node.into(), sparse: false, ..reader_inputs(&[variable]).remove(0) };
    Ok(Field { input, meaning })
}
