//! A look inside a training step: every node's value and the size of every gradient, from a second plan over the same
//! parameters.
//!
//! That plan assigns nothing and has memory of its own, which is freed afterwards, so a probe changes no bit of a run.

use std::collections::{BTreeMap, HashSet};

use super::Session;
use crate::autodiff::gradients;
use crate::diag::Result;
use crate::engine::Fetched;
use crate::engine::criteria::{shares, summed};
use crate::functions::Mode;
use crate::graph::{Graph, Node, Role, Rows, Source, Var};
use crate::minibatch::{Minibatch, Stream, Values};
use crate::network::Lowered;
use crate::ops::{PassMetric, Product, Sparse};
use crate::plan::{Outcome, Plan, Workspace};

/// With more numbers than this, memory and time begin to matter.
const MANY_NUMBERS: usize = 1 << 20;
/// A glance at a large minibatch takes one in so many of its sequences.
const GLANCED_PART: usize = 4;
/// Of a large matrix's gradient, a glance computes one column or row in so many. It is prime, so that it falls in step with no gate.
const GLANCED_STRIDE: usize = 13;
const MOST_GLANCED_NODES: usize = 128;

/// How much a probe takes in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only what fits into the memory that the step itself takes.
    Glance,
    Whole,
}

/// What a probe found. The size of a gradient is the root mean square of its elements, and NaN if any is not finite.
pub struct Probe<T> {
    /// Each sequence's part in the loss's sum, for the first sequences of the minibatch or all.
    pub losses: Vec<f64>,
    /// Those that the criteria depend on, in the order in which they are computed.
    pub nodes: Vec<ProbedNode<T>>,
    /// Those that are trained.
    pub parameters: Vec<ProbedParameter>,
}

pub struct ProbedNode<T> {
    pub name: String,
    pub digest: T,
    /// Of each sample's own loss.
    pub gradient: Option<f64>,
}

pub struct ProbedParameter {
    pub name: String,
    /// Of the mean loss.
    pub gradient: Option<f64>,
    /// For a table that a sparse input looks up: the elements of each row that the minibatch names.
    pub touched: Vec<std::ops::Range<usize>>,
}

/// How to learn the size of a gradient from the wanted values, which go by their numbers.
enum Measure {
    None,
    Squares(usize),
    /// A table's gradient is mostly zeros, so it is summed on the host from the gradient of what was looked up.
    Table {
        looked_up: usize,
        input: String,
        length: usize,
        width: usize,
    },
}

struct Layout {
    wanted: Vec<Node>,
    losses: usize,
    counted: Rows,
    nodes: Vec<(String, usize, Measure)>,
    parameters: Vec<(String, usize, Measure)>,
    /// In the nodes, for one row of each.
    numbers_a_row: usize,
}

impl Session {
    /// `digest` gets the nodes' values one at a time, so that they are never all copied.
    pub fn probe<T>(
        &mut self,
        minibatch: &Minibatch,
        depth: Depth,
        digest: impl FnMut(&Fetched) -> T,
    ) -> Result<Probe<T>> {
        self.reserve_lanes(minibatch.continues.len())?;
        let mut mode = Mode { training: true, lanes: self.mode.lanes, ..Mode::default() };
        let mut workspace = Workspace::default();
        loop {
            let (mut plan, layout) = self.compile_probe(&mode, depth)?;
            let part = self.make_room(&layout, minibatch, depth);
            let minibatch = part.as_ref().unwrap_or(minibatch);
            let access = self.network.store().access.read();
            let outcome = plan.run(minibatch, &mut workspace, self.backend.as_mut())?;
            drop(access);
            match outcome {
                Outcome::Resize(rows, extent) => drop(mode.extents.insert(rows, extent)),
                Outcome::Done => return layout.read(&plan, &workspace, minibatch, digest),
            }
        }
    }

    /// For a large probe, frees the step's own memory, and returns the part of the minibatch that is to be glanced at.
    fn make_room(&mut self, layout: &Layout, minibatch: &Minibatch, depth: Depth) -> Option<Minibatch> {
        let steps = minibatch.streams.iter().map(|stream| stream.lengths.iter().sum::<u32>() as usize);
        let in_nodes = layout.numbers_a_row.saturating_mul(steps.fold(minibatch.sequences(), usize::max));
        let dense = layout.parameters.iter().filter(|(.., measure)| matches!(measure, Measure::Squares(_)));
        if in_nodes.max(dense.map(|(_, size, _)| size).sum()).max(self.workspace.numbers()) > MANY_NUMBERS {
            self.workspace.release();
        }
        let is_cut = depth == Depth::Glance && in_nodes > MANY_NUMBERS;
        is_cut.then(|| minibatch.first(minibatch.sequences().div_ceil(GLANCED_PART)))
    }

    fn compile_probe(&self, mode: &Mode, depth: Depth) -> Result<(Plan, Layout)> {
        let (network, graph) = (&self.network, Graph::new(self.network.dtype()));
        let lowered = network.lower(&graph, mode, &self.state)?;
        graph.forget_assignments();
        let criteria = self.job.criteria.iter().map(|name| network.node(&lowered, name)).collect::<Result<Vec<_>>>()?;
        let (loss, counted) = summed(criteria[0])?;
        let nodes = probed_nodes(&lowered, &criteria, depth);
        let groups = self.job.learner.iter().flat_map(|learner| &learner.groups);
        let parameters =
            groups.flat_map(|group| &group.parameters).map(|name| Ok((name, network.node(&lowered, name)?)));
        let parameters = parameters.collect::<Result<Vec<_>>>()?;

        let learned = learned(&graph);
        let held = nodes.iter().map(|&(_, node)| node.as_held()).filter(|node| learned[node.node.0]);
        let targets: Vec<Var> = parameters.iter().map(|&(_, parameter)| parameter).chain(held).collect();
        // A node behind `stop_gradient` may reach the loss through a function that has no gradient.
        let found = gradients(loss, graph.number(1.0), &targets)
            .or_else(|_| gradients(loss, graph.number(1.0), &targets[..parameters.len()]))?;
        let found: BTreeMap<Node, Var> =
            targets.iter().zip(found).filter_map(|(target, gradient)| Some((target.node, gradient?))).collect();

        // The criteria make the plan take the same streams as the step's own.
        let mut wanted: Vec<Node> = criteria.iter().map(|criterion| criterion.dense().node).collect();
        let mut want = |value: Var| {
            wanted.push(value.node);
            wanted.len() - 1
        };
        let losses = want(shares(criteria[0])?);
        let parameters = parameters.into_iter().filter_map(|(name, parameter)| {
            Some((name.clone(), parameter.width(), measure(glanced(*found.get(&parameter.node)?, depth), &mut want)))
        });
        let parameters = parameters.collect();
        let numbers_a_row = nodes.iter().map(|(_, node)| node.width()).sum();
        let nodes = nodes.into_iter().map(|(name, node)| {
            let gradient = found
                .get(&node.as_held().node)
                .filter(|gradient| node.rows() != Rows::One && gradient.as_held().filling().is_none());
            (name.to_owned(), want(node), gradient.map_or(Measure::None, |&gradient| measure(gradient, &mut want)))
        });
        let nodes = nodes.collect();
        graph.check()?;
        let layout = Layout { wanted, losses, counted, nodes, parameters, numbers_a_row };
        Ok((Plan::new(&graph, &layout.wanted, self.backend.as_ref())?, layout))
    }
}

/// The dense keys that go into the criteria.
fn probed_nodes<'a, 'g>(lowered: &'a Lowered<'g>, criteria: &[Var], depth: Depth) -> Vec<(&'a str, Var<'g>)> {
    let (graph, used) = (lowered.graph, lowered.graph.ancestors(criteria.iter().map(|criterion| criterion.node)));
    // A later function may read through a key's last operation, as a loss does through a sigmoid.
    let used_keys: HashSet<String> = used.iter().map(|node| graph.entries()[node.0].origin.key.clone()).collect();
    let is_probed = |(name, node): &(&str, Var)| {
        let is_used = used_keys.contains(*name) || used.binary_search(&node.as_held().node).is_ok();
        let varies = node.rows() != Rows::One || node.width() == 1 && node.entry().op().is_some();
        is_used
            && !node.is_sparse()
            && node.made_by::<PassMetric>().is_none()
            && !matches!(node.entry().source, Source::Placeholder)
            && (varies || depth == Depth::Whole)
    };
    let mut nodes: Vec<_> = lowered.nodes().filter(is_probed).collect();
    if depth == Depth::Glance && nodes.len() > MOST_GLANCED_NODES {
        nodes.retain(|(name, _)| !name.contains('.'));
    }
    nodes
}

/// For each node, whether it may depend on a parameter.
fn learned(graph: &Graph) -> Vec<bool> {
    let mut learned: Vec<bool> = Vec::new();
    for entry in graph.entries().iter() {
        learned.push(match &entry.source {
            Source::Stored(stored) => stored.role == Role::Parameter,
            _ => entry.inputs.iter().any(|input| learned.get(input.0).is_none_or(|&learned| learned)),
        });
    }
    learned
}

/// For a glance at a large dense layer: an even part of its gradient, scaled to about the same sum of squares. A step
/// applies such a gradient piece by piece, and so never needs the memory for all of it.
fn glanced(gradient: Var, depth: Depth) -> Var {
    let is_large = depth == Depth::Glance && gradient.width() > MANY_NUMBERS / 4;
    let made = gradient.as_held().made_by::<Product>().filter(|(op, _)| is_large && matches!(op, Product::Outer));
    let Some((_, mut operands)) = made else { return gradient };
    operands.sort_by_key(|operand| operand.shape().pop());
    let (axis, shape) = (operands[1].rank() - 1, operands[1].shape());
    let (leading, kept) = (&shape[..axis], shape[axis] / GLANCED_STRIDE);
    let groups =
        operands[1].narrow(axis, 0..kept * GLANCED_STRIDE).with_shape(&[leading, &[kept, GLANCED_STRIDE]].concat());
    let part = groups.narrow(axis + 1, 0..1).with_shape(&[leading, &[kept]].concat());
    operands[0].outer(part) * (shape[axis] as f64 / kept as f64).sqrt()
}

fn measure<'g>(gradient: Var<'g>, want: &mut impl FnMut(Var<'g>) -> usize) -> Measure {
    let table = gradient.as_held();
    let parts =
        table.made_by::<Sparse>().filter(|(op, inputs)| *op == Sparse::AddToTable && inputs[0].filling().is_some());
    match parts.map(|(_, inputs)| (inputs[1], inputs[2].as_held().entry().source)) {
        Some((rows, Source::Input(input))) => {
            Measure::Table { looked_up: want(rows), input, length: table.shape()[0], width: table.shape()[1] }
        }
        Some(_) if table.width() > MANY_NUMBERS => Measure::None,
        // The second sum tells elements that are not finite from squares that overflow.
        _ => Measure::Squares(want(table.square().total() + (table * 0.0).total())),
    }
}

impl Layout {
    fn read<T>(
        self,
        plan: &Plan,
        workspace: &Workspace,
        minibatch: &Minibatch,
        mut digest: impl FnMut(&Fetched) -> T,
    ) -> Result<Probe<T>> {
        let fetch = |number: usize| plan.fetch(number, workspace).map(Fetched::new);
        let squares = |measure: Measure| -> Result<_> {
            Ok(match measure {
                Measure::None => (None, Vec::new()),
                Measure::Squares(number) => (Some(fetch(number)?.stream.values.get(0)), Vec::new()),
                Measure::Table { looked_up, input, length, width } => {
                    let stream = plan.input_names().position(|name| name == input).expect("the input is live");
                    let looked_up = fetch(looked_up)?.stream.values;
                    let (squares, rows) = table_squares(&minibatch.streams[stream], &looked_up, length, width);
                    (Some(squares), rows.into_iter().map(|row| row * width..(row + 1) * width).collect())
                }
            })
        };
        let node = |(name, number, measure)| {
            let value = fetch(number)?;
            let gradient =
                squares(measure)?.0.map(|squares| (squares / value.stream.values.len().max(1) as f64).sqrt());
            Ok(ProbedNode { name, digest: digest(&value), gradient })
        };
        let samples = workspace.context.row_count(self.counted).max(1) as f64;
        let parameter = |(name, size, measure): (String, usize, Measure)| {
            let (squares, touched) = squares(measure)?;
            Ok(ProbedParameter { name, gradient: squares.map(|sum| (sum / size as f64).sqrt() / samples), touched })
        };
        Ok(Probe {
            losses: fetch(self.losses)?.stream.values.to_f64(),
            nodes: self.nodes.into_iter().map(node).collect::<Result<_>>()?,
            parameters: self.parameters.into_iter().map(parameter).collect::<Result<_>>()?,
        })
    }
}

/// The sum of the squares of `xᵀ · looked_up`, and the rows of it that `x` names.
fn table_squares(x: &Stream, looked_up: &Values, length: usize, width: usize) -> (f64, Vec<usize>) {
    let samples = x.sparse_row_count();
    let per_sample = looked_up.len() / (samples * width).max(1);
    let entries_of = |sample: usize| {
        x.sparse_row(sample).map(move |(index, weight)| (index % length, sample * per_sample + index / length, weight))
    };
    let mut entries: Vec<(usize, usize, f64)> = (0..samples).flat_map(entries_of).collect();
    entries.sort_unstable_by_key(|&(row, source, _)| (row, source));
    let (looked_up, mut sums, mut squares, mut rows) = (looked_up.to_f64(), vec![0.0; width], 0.0, Vec::new());
    for of_row in entries.chunk_by(|a, b| a.0 == b.0) {
        sums.fill(0.0);
        for &(_, source, weight) in of_row {
            sums.iter_mut().zip(&looked_up[source * width..]).for_each(|(sum, value)| *sum += weight * value);
        }
        squares += sums.iter().map(|sum| sum * sum).sum::<f64>();
        rows.push(of_row[0].0);
    }
    (if squares.is_finite() { squares } else { f64::NAN }, rows)
}
