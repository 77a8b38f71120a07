//! `tallow predict --out FILE`.

use std::ops::ControlFlow;
use std::path::Path;

use super::eval::Opened;
use super::output::say;
use crate::data::Dataset;
use crate::data::write::{Field, Meaning, Writer, is_pictures};
use crate::diag::Result;
use crate::engine::Evaluator;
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
