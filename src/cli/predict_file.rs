//! `tallow predict --out FILE`.

use std::ops::ControlFlow;
use std::path::Path;

use super::eval::Opened;
use super::output::say;
use crate::data::write::{Field, Meaning, Writer, is_pictures};
use crate::data::{Dataset, Format};
use crate::diag::Result;
use crate::engine::Evaluator;
use crate::run::files::check_replaceable;
use crate::train::evaluate_together;

pub(super) fn write(
    path: &Path,
    opened: Opened,
    evaluator: &mut Evaluator,
    nodes: &[String],
    dataset: &Dataset,
) -> Result<()> {
    let Opened { engine, target, .. } = opened;
    target.check_is_not_data(path)?;
    if Format::of(path) == Some(Format::Csv) {
        check_replaceable(path, |start| has_predictions(start, nodes))?;
    }
    let field = |node: &String| {
        let field = target.field(node, evaluator.inputs())?;
        let tones = if is_pictures(path) { target.tones(node, &engine)? } else { None };
        Ok(Field { meaning: tones.map_or(field.meaning, Meaning::Image), ..field })
    };
    let fields = nodes.iter().map(field).collect::<Result<_>>()?;
    let (mut writer, size) = (Writer::create(path, fields, dataset, true)?, target.usage.minibatch);
    drop(target);
    evaluate_together(&engine, evaluator, &[], dataset, size, |ids, evaluation| {
        writer.write(ids, evaluation.outputs.iter().map(|output| &output.stream)).map(ControlFlow::Continue)
    })?;
    writer.finish()?;
    say(format_args!("Wrote `{}`.", path.display()));
    Ok(())
}

/// Whether a table that starts so has an id and one of `nodes`. `--out` is easily typed for `--data`.
fn has_predictions(start: &str, nodes: &[String]) -> bool {
    let mut cells = start.lines().next().unwrap_or_default().split([',', '\t']);
    matches!(cells.next(), Some("id" | "sequence id"))
        && cells.any(|cell| nodes.iter().any(|node| cell.strip_suffix(".0").unwrap_or(cell) == node))
}
