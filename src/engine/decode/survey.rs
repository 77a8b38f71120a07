//! Finds the input that an output is fed back into, and the nodes that change as its sequence grows.

use std::collections::{BTreeMap, HashSet};

use super::{Traits, Wiring};
use crate::diag::{Error, Result, quoted};
use crate::functions::{Decoded, Shortened};
use crate::graph::{Entry, Graph, Node, Rows, Source, Var};
use crate::network::{Lowered, Network};
use crate::ops::{Attention, Link, Route, Squashing};

pub struct Survey<'g> {
    pub output: Var<'g>,
    pub input: Var<'g>,
    /// The input's axis, and those of its leading steps, each with how many of the last it goes without.
    axes: BTreeMap<Rows, usize>,
    sources: Vec<Var<'g>>,
    /// What changes as the sequence grows. All else can be computed beforehand.
    moving: HashSet<Node>,
    /// What needs the token of its own step.
    fresh: HashSet<Node>,
    /// The moving nodes that the output needs, in order but for the inputs of delays.
    pub order: Vec<Var<'g>>,
}

/// The node that the wiring's `output` stands for.
pub fn output_of<'g>(network: &Network, lowered: &Lowered<'g>, name: &str) -> Result<Var<'g>> {
    let named = network.node(lowered, name)?;
    Ok(named.noted::<Decoded>().map_or(named, |decoded| lowered.graph.var(decoded.output)))
}

/// The logarithms of the probabilities that `scores` stand for, which is a value of `output`.
pub fn log_probabilities<'g>(scores: Var<'g>, output: Var) -> Var<'g> {
    let scores = scores.dense().flat();
    if output.squashing() == Some(Squashing::Softmax) {
        return scores.log();
    }
    let centred = scores - scores.largest(&[0]);
    centred - centred.exp().sum(&[0]).log()
}

impl<'g> Survey<'g> {
    pub fn new(network: &Network, lowered: &Lowered<'g>, wiring: &Wiring) -> Result<Self> {
        let (graph, output) = (lowered.graph, output_of(network, lowered, &wiring.output)?);
        let mut sources: Vec<Var> = graph.inputs_for(&[output.node]).into_iter().map(|node| graph.var(node)).collect();
        let input = sources.remove(fed_back(output, &sources, wiring)?);
        let (axes, moving, fresh, order) =
            (leading_axes(graph, input.rows()), HashSet::new(), HashSet::new(), Vec::new());
        let mut survey = Self { output, input, axes, sources, moving, fresh, order };
        survey.trace()?;
        Ok(survey)
    }

    pub fn moves(&self, node: Node) -> bool {
        self.moving.contains(&node)
    }

    pub fn is_fresh(&self, node: Node) -> bool {
        self.fresh.contains(&node)
    }

    pub fn grows(&self, rows: Rows) -> bool {
        self.axes.contains_key(&rows)
    }

    /// The most steps that a node goes without, at the end of the input.
    fn dropped_steps(&self) -> usize {
        self.order.iter().filter_map(|var| self.axes.get(&var.rows()).copied()).max().unwrap_or(0)
    }

    /// Whether these rows have some of those steps.
    pub fn has_predicted_steps(&self, rows: Rows) -> bool {
        self.axes.get(&rows).is_some_and(|&dropped| dropped < self.dropped_steps())
    }

    fn trace(&mut self) -> Result<()> {
        let graph = self.output.graph;
        // With a source on the same axis, the length is known, and what ignores the tokens may even look ahead.
        let has_known_length = self.sources.iter().any(|source| self.grows(source.rows()));
        for unit in graph.order([self.output.node])? {
            let nodes = || unit.nodes().iter().map(|&node| graph.var(node));
            let is_moved = |var: Var| {
                var.node == self.input.node
                    || (self.grows(var.rows()) && !has_known_length)
                    || operands(var).iter().any(|&operand| self.moves(operand))
            };
            if !nodes().any(is_moved) {
                continue;
            }
            for var in nodes() {
                let is_delayed = var.entry().op().and_then(|op| op.delay()).is_some_and(|steps| steps > 0);
                if var.node == self.input.node || (!is_delayed && operands(var).iter().any(|&it| self.is_fresh(it))) {
                    self.fresh.insert(var.node);
                }
                self.moving.insert(var.node);
                self.order.push(var);
            }
        }
        let (mut needed, mut open) = (HashSet::new(), vec![self.output.node]);
        while let Some(node) = open.pop() {
            if self.moves(node) && needed.insert(node) {
                open.extend(operands(graph.var(node)));
            }
        }
        self.order.retain(|var| needed.contains(&var.node));
        Ok(())
    }

    pub fn traits(&self, network: &Network) -> Result<Traits> {
        let entries: Vec<Entry> = self.order.iter().map(|var| var.entry()).collect();
        let routes = || entries.iter().filter_map(Entry::op_as::<Route>).filter(|route| !route.spills);
        let dropped_steps = self.dropped_steps();
        let paces = |(index, source): (usize, &Var)| match self.grows(source.rows()) {
            true => Some((index, dropped_steps)),
            false => {
                routes().any(|route| (route.link, route.table) == (Link::Same, source.rows())).then_some((index, 0))
            }
        };
        let variable = |input: &Var| network.variable(&input.entry().origin.key);
        Ok(Traits {
            input: variable(&self.input)?,
            sources: self.sources.iter().map(variable).collect::<Result<_>>()?,
            classes: self.output.width(),
            needs_first_token: self.is_fresh(self.output.node),
            positions: routes().filter_map(|route| route.link.cells()).min(),
            attends: entries
                .iter()
                .filter_map(Entry::op_as::<Attention>)
                .any(|op| self.grows(Rows::Steps(op.key_axis))),
            pacer: self.sources.iter().enumerate().find_map(paces),
            dropped_steps,
        })
    }
}

/// The nodes whose values this one needs. Which steps a sequence's leading ones are is no matter of values.
fn operands(var: Var) -> Vec<Node> {
    let mut inputs = var.entry().inputs;
    inputs.truncate(if var.noted::<Shortened>().is_some() { 1 } else { inputs.len() });
    inputs
}

fn leading_axes(graph: &Graph, rows: Rows) -> BTreeMap<Rows, usize> {
    let mut axes = BTreeMap::from([(rows, 0)]);
    for var in (0..graph.entries().len()).map(|number| graph.var(Node(number))) {
        if let Some(shortened) = var.noted::<Shortened>()
            && let Some(&earlier) = axes.get(&graph.var(operands(var)[0]).rows())
        {
            axes.insert(var.rows(), earlier + shortened.0);
        }
    }
    axes
}

/// Which of the `inputs` that `output` depends on takes the tokens that it scores.
fn fed_back(output: Var, inputs: &[Var], wiring: &Wiring) -> Result<usize> {
    let name = |input: &Var| if let Source::Input(name) = input.entry().source { name } else { String::new() };
    let fits = |input: &Var| {
        let is_named = wiring.input.as_ref().map(|wanted| *wanted == name(input));
        let takes_indices = is_named.is_some() && input.width() == 1;
        let is_on_axis =
            output.rows() == Rows::Batch || leading_axes(input.graph, input.rows()).contains_key(&output.rows());
        is_named != Some(false)
            && input.sequence_axis().is_ok()
            && is_on_axis
            && (input.width() == output.width() || takes_indices)
    };
    let fitting: Vec<usize> = (0..inputs.len()).filter(|&at| output.width() > 1 && fits(&inputs[at])).collect();
    let (origin, classes) = (output.entry().origin, output.width());
    let error = match (&fitting[..], &wiring.input) {
        (&[only], _) => return Ok(only),
        ([], _) if classes == 1 => Error::input(format!("`{}` is one number, not a score for each token", origin.key))
            .hint("name the node of scores as the `output`"),
        ([], Some(input)) => Error::input(format!("the {classes} scores of `{}` cannot be fed back into `{input}`", origin.key))
            .hint("they must depend on it, and it must be a sequence on their axis, of as many classes or of indices"),
        ([], None) => Error::input(format!("`{}` depends on no sequence of its own {classes} classes, so nothing can be fed back", origin.key))
            .hint("name another `output`, an `input` that takes indices, or a node to replace by `noise`; for outputs that need no feeding back, use `tallow predict`"),
        (several, _) => {
            let names: Vec<String> = several.iter().map(|&at| name(&inputs[at])).collect();
            Error::input(format!("`{}` could be fed back into any of {}", origin.key, quoted(&names))).hint("name the `input`")
        }
    };
    Err(error.at(origin.span.clone()))
}
