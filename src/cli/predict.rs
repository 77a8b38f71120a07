//! `tallow predict`: a line for each sample or sequence, in the order of the file.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use super::eval;
use super::output::{print, say};
use crate::data::explore::ClassShare;
use crate::data::write::Meaning;
use crate::data::{MaskCoding, best_classes, planes};
use crate::diag::{Error, Result};
use crate::engine::{Evaluator, Fetched, Options};
use crate::minibatch::Values;
use crate::train::{Number, evaluate_together};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    source: eval::Args,
    /// A node to print [default: the model's outputs]
    #[arg(long = "node", value_name = "NAME")]
    nodes: Vec<String>,
    /// Write a .csv, .tsv or .parquet table with the class names, a .npy, .npz, .ctf or .cbf file, or masks and
    /// images as a .png file or a new folder of them
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
}

pub(super) fn run(Args { source, nodes, out }: Args, options: Options) -> Result<()> {
    let mut opened = source.open(options)?;
    let (network, usage) = (opened.target.network.clone(), opened.target.usage.clone());
    let nodes = opened.target.nodes_or_outputs(&nodes)?;
    if source.json && nodes.iter().any(|node| node == "id") {
        return Err(Error::input("a node called `id` would hide each line's own `id`").hint("give it another name"));
    }
    let mut evaluator = Evaluator::new(&opened.engine, &network, &[], &nodes)?;
    let dataset = source.dataset(&mut opened, &evaluator)?;
    if let Some(path) = out {
        return super::predict_file::write(&path, opened, &mut evaluator, &nodes, &dataset);
    }
    let mut lines = Lines { json: source.json, ..Lines::default() };
    if !source.json {
        let meaning = |node: &String| Some((node.clone(), opened.target.field(node, evaluator.inputs()).ok()?.meaning));
        (lines.image_paths, lines.meanings) = (dataset.image_paths()?, nodes.iter().filter_map(meaning).collect());
    }
    let engine = opened.engine.clone();
    drop(opened);

    evaluate_together(&engine, &mut evaluator, &[], &dataset, usage.minibatch, |ids, evaluation| {
        lines.fill(ids, &nodes, &evaluation.outputs).map_err(|error| Error::run(error.to_string()))?;
        Ok(if print(&lines.text)? { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    if lines.meanings.values().any(|meaning| matches!(meaning, Meaning::Mask { .. })) {
        say("`--out FOLDER` writes the masks as images, and `--json` prints their scores.");
    }
    Ok(())
}

/// The share of the pixels that each class has.
fn class_shares(classes: &[u8], names: &[String]) -> String {
    let share = |share: ClassShare| format!("{} {:.1} %", share.name.escape_debug(), 100.0 * share.share);
    ClassShare::of_each(classes, names, &MaskCoding::default()).into_iter().map(share).collect::<Vec<_>>().join(", ")
}

/// A remark on which of `values[range]` is highest: its class's name, or else its number.
fn best_class(values: &Values, range: Range<usize>, names: &[String]) -> String {
    let scores = range.map(|index| values.get(index)).zip(0..).filter(|(score, _)| !score.is_nan());
    let best = scores.reduce(|best, next| if next.0 > best.0 { next } else { best });
    let name =
        |class: usize| names.get(class).map_or_else(|| class.to_string(), |name| name.escape_debug().to_string());
    best.map(|(_, class)| format!(" ({})", name(class))).unwrap_or_default()
}

/// The text for one minibatch.
#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    json: bool,
    image_paths: HashMap<u64, String>,
    /// By node. Empty for JSON.
    meanings: HashMap<String, Meaning>,
}

impl Lines {
    fn fill(&mut self, ids: &[u64], nodes: &[String], outputs: &[Fetched]) -> io::Result<()> {
        self.text.clear();
        let mut starts = vec![0; outputs.len()];
        for (row, id) in ids.iter().enumerate() {
            write!(self.text, "{}{id}", if self.json { "{\"id\":" } else { "" })?;
            if let Some(path) = self.image_paths.get(id) {
                write!(self.text, "  {path}")?;
            }
            for ((node, output), start) in nodes.iter().zip(outputs).zip(&mut starts) {
                if self.json {
                    self.text.push(b',');
                    serde_json::to_writer(&mut self.text, node)?;
                    self.text.push(b':');
                } else {
                    write!(self.text, "  {node} = ")?;
                }
                let steps = output.sequence.then(|| output.stream.lengths[row] as usize);
                let end = *start + steps.unwrap_or(1) * output.shape.iter().product::<usize>();
                self.value(node, output, *start..end, steps)?;
                if output.per_sample {
                    *start = end;
                }
            }
            self.text.extend_from_slice(if self.json { b"}\n" } else { b"\n" });
        }
        Ok(())
    }

    fn value(&mut self, node: &str, output: &Fetched, range: Range<usize>, steps: Option<usize>) -> io::Result<()> {
        let values = &output.stream.values;
        let remark = match (self.meanings.get(node).filter(|_| !output.sequence), planes(&output.shape)) {
            (Some(Meaning::Mask { names, kind, .. }), Some((channels, _))) => {
                let classes = best_classes(&Vec::from_iter(range.map(|at| values.get(at))), channels, *kind);
                return write!(self.text, "{}", class_shares(&classes, names));
            }
            (Some(Meaning::Scores(names)), _) => best_class(values, range.clone(), names),
            _ => String::new(),
        };
        self.array(values, range, steps, &output.shape)?;
        write!(self.text, "{remark}")
    }

    /// Writes `values[range]` as nested lists: `length` items, if given, each of the given shape.
    fn array(
        &mut self,
        values: &Values,
        range: Range<usize>,
        length: Option<usize>,
        shape: &[usize],
    ) -> io::Result<()> {
        let (length, shape) = match (length, shape) {
            (Some(length), _) => (length, shape),
            (None, [length, rest @ ..]) => (*length, rest),
            (None, []) => return self.number(values, range.start),
        };
        let size = range.len() / length.max(1);
        self.text.push(b'[');
        for item in 0..length {
            if item > 0 {
                self.text.extend_from_slice(if self.json { b"," } else { b", " });
            }
            self.array(values, range.start + item * size..range.start + (item + 1) * size, None, shape)?;
        }
        self.text.push(b']');
        Ok(())
    }

    fn number(&mut self, values: &Values, index: usize) -> io::Result<()> {
        match values {
            _ if !self.json => write!(self.text, "{}", Number(values.get(index))),
            Values::F32(values) if values[index].is_finite() => {
                Ok(serde_json::to_writer(&mut self.text, &values[index])?)
            }
            _ => Ok(serde_json::to_writer(&mut self.text, &Number(values.get(index)))?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::minibatch::Stream;

    fn fetched(shape: &[usize], values: &[f32], lengths: &[u32], per_sample: bool) -> Fetched {
        let stream = Stream { values: Values::F32(values.into()), pattern: None, lengths: lengths.into() };
        Fetched { shape: shape.into(), per_sample, sequence: !lengths.is_empty(), stream }
    }

    #[test]
    fn json_nests_by_shape_and_sequence() {
        let cases = [
            (fetched(&[], &[0.1, f32::NAN], &[], true), ["0.1", "\"NaN\""]),
            (fetched(&[2, 1], &[1.0, 2.0, 3.0, f32::NEG_INFINITY], &[], true), ["[[1.0],[2.0]]", "[[3.0],[\"-inf\"]]"]),
            (fetched(&[1], &[1.0, 2.0], &[0, 2], true), ["[]", "[[1.0],[2.0]]"]),
            (fetched(&[2], &[1.0, 2.0], &[], false), ["[1.0,2.0]", "[1.0,2.0]"]),
        ];
        for (output, [first, second]) in cases {
            let mut lines = Lines { json: true, ..Lines::default() };
            lines.fill(&[4, 7], &["y".into()], &[output]).unwrap();
            let expected = format!("{{\"id\":4,\"y\":{first}}}\n{{\"id\":7,\"y\":{second}}}\n");
            assert_eq!(String::from_utf8(lines.text).unwrap(), expected);
        }
    }
}
