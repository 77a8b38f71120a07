//! Writes networks as ONNX.
//!
//! What is exported is the graph of primitives for inference, so every function that is composed of them needs no rule
//! here. Where a node has a [`Meaning`](crate::ops::Meaning), such as a whole LSTM, that becomes ONNX's own op for it.
//! Everything is written in single precision, which is the one that runtimes have all ops for.

mod builder;
mod constants;
mod exporter;
mod meanings;
mod message;
mod ports;
mod primitives;
mod recurrence;
mod routes;
mod schedule;
mod stretch;
mod windows;

use std::cell::RefCell;

use prost::Message;

use self::constants::Constants;
use self::exporter::{Exporter, Held};
pub use self::ports::Port;
use self::ports::Ports;
use self::schedule::Schedule;
use self::stretch::Stretch;
use crate::diag::{Diagnostic, Error, Result};
use crate::dtype::DType;
use crate::functions::Mode;
use crate::graph::{Graph, Node, Rows, Source, Store, Var};
use crate::network::Network;
use crate::ops::Random;

const OPERATOR_SET: i64 = 17;
const IR_VERSION: i64 = 8;
/// The most that protocol buffers allow.
const MOST_BYTES: usize = i32::MAX as usize;

/// A network in ONNX's terms.
pub struct Exported {
    graph: message::Graph,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Where a runtime's results will differ from Tallow's.
    pub remarks: Vec<String>,
}

/// The part of `network` that computes `outputs`. The sparse inputs among `indexed` take indices in place of one-hot
/// vectors. The error names all that cannot be exported.
pub fn export(network: &Network, outputs: &[String], indexed: &[String]) -> Result<Exported> {
    let graph = Graph::new(network.dtype());
    let lowered = network.lower(&graph, &Mode::default(), &Store::default())?;
    let results = outputs.iter().map(|name| network.node(&lowered, name)).collect::<Result<Vec<_>>>()?;
    let roots: Vec<Node> = results.iter().map(|result| result.node).collect();
    let live = schedule::live(&graph, &roots);
    let stretch = Stretch::new(network, &graph, &live)?;
    let exporter = Exporter::new(Constants::new(&graph, &live, &stretch)?, stretch);
    let schedule = Schedule::new(&graph, &roots, &live, &exporter.constants)?;

    let named = |x: Var<'_>| x.entry().origin.key.clone();
    let inputs = inputs_for(&graph, &roots).into_iter().map(|node| graph.var(node));
    let inputs: Vec<_> = inputs.map(|x| (x, exporter.onnx.wire(&named(x)))).collect();
    let sparse: Vec<String> =
        inputs.iter().filter(|(x, _)| x.is_sparse() && x.rank() > 0).map(|&(x, _)| named(x)).collect();
    if let Some(stray) = indexed.iter().find(|name| !sparse.contains(name)) {
        return Err(Error::input(format!("`{stray}` is not among the sparse inputs that the outputs need"))
            .suggest(stray, &sparse));
    }
    let wire = |name: &String| {
        inputs.iter().find(|&&(x, _)| named(x) == *name).map_or_else(|| exporter.onnx.wire(name), |input| input.1)
    };
    let results: Vec<_> = results.into_iter().zip(outputs.iter().map(wire)).collect();

    let taken = Ports::of_inputs(&exporter, &inputs, indexed)?;
    write_nodes(&exporter, &schedule, &graph)?;
    let given = Ports::of_outputs(&exporter, &results, &inputs)?;
    let remarks = remarks(&graph, &schedule);
    Ok(Exported {
        graph: exporter.onnx.finish(taken.values, given.values),
        inputs: taken.ports,
        outputs: given.ports,
        remarks,
    })
}

/// Some input must say how large the batch is, even if none of its values is used.
fn inputs_for(graph: &Graph, roots: &[Node]) -> Vec<Node> {
    let mut inputs = graph.inputs_for(roots);
    if inputs.is_empty()
        && graph.ancestors(roots.iter().copied()).iter().any(|&node| graph.var(node).rows() != Rows::One)
    {
        inputs.extend(graph.entries().iter().position(|entry| matches!(entry.source, Source::Input(_))).map(Node));
    }
    inputs
}

/// Goes on after a node that has no form, so that all of them are named.
fn write_nodes<'g>(exporter: &Exporter<'g>, schedule: &Schedule<'g>, graph: &'g Graph) -> Result<()> {
    let mistakes: RefCell<Vec<Diagnostic>> = RefCell::default();
    let refuse = |nodes: &[Var], error: Error| {
        let new = nodes[0].entry().origin.blame(error).diagnostics.into_iter();
        let new: Vec<_> = new.filter(|mistake| !mistakes.borrow().contains(mistake)).collect();
        mistakes.borrow_mut().extend(new);
        nodes.iter().for_each(|&node| exporter.hold(node, exporter.onnx.number(0.0)));
    };
    let write = |y: Var<'g>| {
        exporter.onnx.prefix.replace(y.entry().origin.key.clone());
        let operands = schedule.operands(y.node);
        let held: Result<Held> = match schedule.meaning(y.node) {
            Some(meaning) => exporter.meant(meaning, y, &operands),
            None => exporter.primitive(y, &operands),
        };
        held.map_or_else(|error| refuse(&[y], error), |held| drop(exporter.held.borrow_mut().insert(y.node, held)));
    };
    for group in &schedule.groups {
        let nodes: Vec<Var> = group.iter().map(|&node| graph.var(node)).collect();
        if schedule.is_loop(group) {
            exporter.scan(schedule, &nodes, write).unwrap_or_else(|error| refuse(&nodes, error));
        } else if !matches!(nodes[0].entry().source, Source::Input(_)) {
            write(nodes[0]);
        }
    }
    Error::unless_empty(mistakes.take())
}

fn remarks(graph: &Graph, schedule: &Schedule) -> Vec<String> {
    let mut entries = schedule.groups.iter().flatten().map(|&node| graph.var(node).entry());
    let random = entries.find(|entry| entry.op_as::<Random>().is_some());
    let random =
        random.map(|entry| format!("`{}` is random, and a runtime draws other values than Tallow.", entry.origin.key));
    let precision = (graph.dtype == DType::F64).then(|| "The model is in `f64`, and is exported in `f32`.".into());
    random.into_iter().chain(precision).collect()
}

impl Exported {
    /// The file, with `metadata` as its properties.
    pub fn into_bytes(self, metadata: impl IntoIterator<Item = (String, String)>) -> Result<Vec<u8>> {
        let model = message::Model {
            ir_version: IR_VERSION,
            producer_name: env!("CARGO_PKG_NAME").into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: self.graph,
            opset_import: vec![message::OperatorSet { domain: String::new(), version: OPERATOR_SET }],
            metadata_props: metadata.into_iter().map(|(key, value)| message::Property { key, value }).collect(),
        };
        match model.encoded_len() {
            ..=MOST_BYTES => Ok(model.encode_to_vec()),
            bytes => Err(Error::input(format!("the model takes {bytes} bytes, but an ONNX file holds at most 2 GiB"))
                .hint("export its parts, with `--node NAME`")),
        }
    }
}
