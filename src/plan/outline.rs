//! The part of a graph that a plan needs, in order, with nodes that merely rename others looked through.

use std::collections::{BTreeSet, HashMap};

use super::sweeps::Part;
use crate::diag::Result;
use crate::graph::{Assignment, Axis, Entry, Graph, Node, Rows, Source, Unit};
use crate::kernels::Func;
use crate::ops::{Map, Reshape};

pub struct Outline {
    entries: Vec<Entry>,
    pub dtype: candle_core::DType,
    pub units: Vec<Unit>,
    pub wanted: Vec<Node>,
    /// At most one for each target.
    pub assignments: Vec<Assignment>,
    /// The live axes that a node gives the lengths of.
    pub computed_axes: Vec<(Axis, Node)>,
}

impl Outline {
    pub fn new(graph: &Graph, wanted: &[Node]) -> Result<Self> {
        let mut assignments = graph.effective_assignments(wanted);
        let mut roots: Vec<Node> =
            wanted.iter().copied().chain(assignments.iter().flat_map(|one| [one.value, one.target])).collect();

        roots.extend(graph.inputs_for(&roots));

        let mut entries = graph.entries().to_vec();
        let live = graph.ancestors(roots.clone());
        let computed =
            |rows: Rows| if let Rows::Steps(axis) = rows { Some((axis, graph.lengths_of(rows)?)) } else { None };
        let mut computed_axes: Vec<(Axis, Node)> = live
            .iter()
            .map(|node| entries[node.0].ty.rows)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .filter_map(computed)
            .collect();
        let mut units = graph.order(roots)?;
        let renames: Vec<Option<Node>> = entries.iter().map(|entry| renamed(entry, &entries)).collect();
        let resolve = |node: Node| std::iter::successors(Some(node), |node| renames[node.0]).last().unwrap_or(node);
        for node in live {
            entries[node.0].inputs.iter_mut().for_each(|input| *input = resolve(*input));
        }
        units.retain_mut(|unit| match unit {
            Unit::Single(node) => renames[node.0].is_none(),
            Unit::Loop { nodes, .. } => {
                nodes.retain(|node| renames[node.0].is_none());
                true
            }
        });
        assignments.iter_mut().for_each(|one| one.value = resolve(one.value));
        assignments.retain(|one| one.value != one.target);
        computed_axes.iter_mut().for_each(|(_, lengths)| *lengths = resolve(*lengths));
        Ok(Self {
            entries,
            dtype: graph.dtype.storage(),
            units,
            wanted: wanted.iter().copied().map(resolve).collect(),
            assignments,
            computed_axes,
        })
    }

    /// Moves elementwise nodes that only one recurrence reads into it. There they fuse with their users, where outside
    /// they would be written to memory and read back.
    pub fn sink_into_recurrences(&mut self) {
        // The one recurrence that reads each node, or `None` once anything else does.
        let mut readers: HashMap<Node, Option<usize>> = self.kept().map(|node| (node, None)).collect();
        let mut sunk = BTreeSet::new();
        for at in (0..self.units.len()).rev() {
            let (nodes, home) = match self.units[at] {
                Unit::Loop { ref nodes, .. } => (nodes.clone(), Some(at)),
                Unit::Single(node) => {
                    (vec![node], readers.get(&node).copied().flatten().filter(|&home| self.can_sink(node, home)))
                }
            };
            for entry in nodes.iter().map(|&node| self.entry(node)) {
                let reader = home.filter(|_| entry.op().is_none_or(|op| op.delay().is_none()));
                for &input in &entry.inputs {
                    readers
                        .entry(input)
                        .and_modify(|other| *other = other.filter(|_| *other == reader))
                        .or_insert(reader);
                }
            }
            if let Some(Unit::Loop { nodes: body, .. }) =
                home.filter(|&home| home != at).map(|home| &mut self.units[home])
            {
                body.insert(0, nodes[0]);
                sunk.insert(nodes[0]);
            }
        }
        self.units.retain(|unit| !matches!(unit, Unit::Single(node) if sunk.contains(node)));
    }

    fn can_sink(&self, node: Node, home: usize) -> bool {
        let is_on_axis =
            matches!(self.units[home], Unit::Loop { axis, .. } if self.entry(node).ty.rows == Rows::Steps(axis));
        is_on_axis && matches!(self.part(node), Some(Part::Map(_) | Part::View))
    }

    pub fn entry(&self, node: Node) -> &Entry {
        &self.entries[node.0]
    }

    pub fn live(&self) -> impl Iterator<Item = Node> {
        self.units.iter().flat_map(|unit| unit.nodes()).copied()
    }

    pub fn inputs(&self) -> impl Iterator<Item = (&str, Node)> {
        self.live().filter_map(|node| {
            if let Source::Input(name) = &self.entry(node).source { Some((name.as_str(), node)) } else { None }
        })
    }

    /// The extents that the graph was made for.
    pub fn assumptions(&self) -> impl Iterator<Item = (Rows, usize)> {
        self.live().filter_map(|node| self.entry(node).op()?.assumes())
    }

    /// The values that must exist whether or not a step reads them.
    pub fn kept(&self) -> impl Iterator<Item = Node> {
        let lengths = self.computed_axes.iter().map(|&(_, lengths)| lengths);
        self.wanted.iter().copied().chain(self.assignments.iter().map(|one| one.value)).chain(lengths)
    }

    /// The node that gives the lengths of the sequences that `node` lies on, if one does.
    pub fn lengths_for(&self, node: Node) -> Option<Node> {
        self.computed_axes
            .iter()
            .find(|(axis, _)| self.entry(node).ty.rows == Rows::Steps(*axis))
            .map(|&(_, lengths)| lengths)
    }

    /// The node whose memory this one is: a reshape has none of its own.
    pub fn root(&self, mut node: Node) -> Node {
        while self.entry(node).op_as::<Reshape>().is_some() {
            node = self.entry(node).inputs[0];
        }
        node
    }
}

fn renamed(entry: &Entry, entries: &[Entry]) -> Option<Node> {
    let input = *entry.inputs.first()?;
    let is_copy = entry.op_as::<Map>().is_some_and(|op| op.0 == Func::Copy) && entries[input.0].ty == entry.ty;
    (is_copy || matches!(entry.source, Source::Placeholder)).then_some(input)
}
