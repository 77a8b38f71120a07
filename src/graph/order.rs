//! The order in which nodes can be computed, with each recurrence found and checked.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::{Axis, Entry, Graph, Node, Rows, Source};
use crate::diag::{Error, Result};

#[derive(Clone, Debug)]
pub enum Unit {
    Single(Node),
    /// A cycle, which runs a time step at a time. Its nodes are in order but for the inputs of delays.
    Loop {
        axis: Axis,
        backward: bool,
        nodes: Vec<Node>,
    },
}

impl Unit {
    pub fn nodes(&self) -> &[Node] {
        match self {
            Self::Single(node) => std::slice::from_ref(node),
            Self::Loop { nodes, .. } => nodes,
        }
    }
}

impl Graph {
    /// A node's inputs, and the node that gives the lengths of its sequence axis, if one does.
    pub fn needs(&self, node: Node) -> Vec<Node> {
        let entry = &self.entries()[node.0];
        // A shape rule may have looked through a gradient rule's input, which must not drop out of the order for that.
        let of_rule = entry.rule.iter().flat_map(|rule| &rule.inputs);
        entry.inputs.iter().chain(of_rule).copied().chain(self.lengths_of(entry.ty.rows)).collect()
    }

    pub fn lengths_of(&self, rows: Rows) -> Option<Node> {
        if let Rows::Steps(axis) = rows { self.axes()[axis.0].lengths } else { None }
    }

    /// `roots` and all that they need, by number.
    pub fn ancestors(&self, roots: impl IntoIterator<Item = Node>) -> Vec<Node> {
        let mut seen = vec![false; self.entries().len()];
        let mut open: Vec<Node> = roots.into_iter().collect();
        while let Some(node) = open.pop() {
            if !std::mem::replace(&mut seen[node.0], true) {
                open.extend(self.needs(node));
            }
        }
        (0..seen.len()).filter(|&number| seen[number]).map(Node).collect()
    }

    /// The inputs that `roots` need, by number. Some input must say how long the sequences on an axis are, even if none of
    /// its values is used.
    pub fn inputs_for(&self, roots: &[Node]) -> Vec<Node> {
        let (entries, live) = (self.entries(), self.ancestors(roots.iter().copied()));
        let is_input = |node: &Node| matches!(entries[node.0].source, Source::Input(_));
        let mut inputs: Vec<Node> = live.iter().copied().filter(is_input).collect();
        for rows in live
            .iter()
            .map(|node| entries[node.0].ty.rows)
            .filter(|rows| matches!(rows, Rows::Steps(_)))
            .collect::<BTreeSet<_>>()
        {
            if inputs.iter().all(|input| entries[input.0].ty.rows != rows) {
                inputs.extend(
                    (0..entries.len()).map(Node).filter(is_input).find(|input| entries[input.0].ty.rows == rows),
                );
            }
        }
        inputs.sort_unstable();
        inputs
    }

    /// What `roots` need, in an order that stays as near as it can to the one in which it was added.
    pub fn order(&self, roots: impl IntoIterator<Item = Node>) -> Result<Vec<Unit>> {
        let nodes = self.ancestors(roots);
        let needs =
            |item: usize| self.needs(nodes[item]).iter().filter_map(|need| nodes.binary_search(need).ok()).collect();
        let groups = components(nodes.len(), needs);
        groups.iter().map(|group| self.unit(group.iter().map(|&item| nodes[item]).collect())).collect()
    }

    fn unit(&self, nodes: Vec<Node>) -> Result<Unit> {
        let entries = self.entries();
        if let [node] = nodes[..]
            && !entries[node.0].inputs.contains(&node)
        {
            return Ok(Unit::Single(node));
        }
        let delay = |node: &Node| entries[node.0].op().and_then(|op| op.delay());
        let blame =
            |node: Node, message: &str, hint: &str| entries[node.0].origin.blame(Error::input(message).hint(hint));
        let needs = |item: usize| match delay(&nodes[item]) {
            Some(_) => Vec::new(),
            None => self.needs(nodes[item]).iter().filter_map(|need| nodes.binary_search(need).ok()).collect(),
        };
        let order = topological(nodes.len(), needs).map_err(|stuck| {
            let hint = "a recurrence must go through `sequence.past_value` or `sequence.future_value`";
            blame(nodes[stuck], "this depends on itself, in a cycle with no delay", hint)
        })?;
        let first = *nodes.iter().find(|node| delay(node).is_some()).expect("a cycle that can be ordered has a delay");
        let (axis, backward) = (self.var(first).sequence_axis()?, delay(&first) < Some(0));
        if let Some(&node) = nodes.iter().find(|node| delay(node).is_some_and(|steps| (steps < 0) != backward)) {
            return Err(blame(
                node,
                "one recurrence looks both back and ahead",
                "give each direction a recurrence of its own",
            ));
        }
        if let Some(&node) = nodes.iter().find(|node| !runs_stepwise(&entries[node.0], axis)) {
            let message = "this needs whole sequences or minibatches, so it cannot stand inside a recurrence";
            return Err(blame(node, message, "apply it before or after the recurrence"));
        }
        Ok(Unit::Loop { axis, backward, nodes: order.into_iter().map(|item| nodes[item]).collect() })
    }
}

fn runs_stepwise(entry: &Entry, axis: Axis) -> bool {
    let is_local = match &entry.source {
        Source::Op(op) => op.is_rowwise() || op.delay().is_some(),
        _ => true,
    };
    is_local && !entry.ty.sparse && entry.ty.rows == Rows::Steps(axis)
}

/// Sorts `0..count` so that each item follows those that it needs, the lowest ready item first. The error is an item
/// that a cycle holds up.
pub fn topological(count: usize, needs: impl Fn(usize) -> Vec<usize>) -> Result<Vec<usize>, usize> {
    let mut users = vec![Vec::new(); count];
    let mut waiting = vec![0usize; count];
    for (item, waiting) in waiting.iter_mut().enumerate() {
        for need in needs(item) {
            users[need].push(item);
            *waiting += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|&item| waiting[item] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(item)) = ready.pop() {
        order.push(item);
        for &user in &users[item] {
            waiting[user] -= 1;
            if waiting[user] == 0 {
                ready.push(Reverse(user));
            }
        }
    }
    waiting.iter().rposition(|&count| count > 0).map_or(Ok(order), Err)
}

/// The strongly connected components of `0..count`, each sorted, in [`topological`] order.
pub fn components(count: usize, needs: impl Fn(usize) -> Vec<usize>) -> Vec<Vec<usize>> {
    let mut edges = DiGraph::<(), ()>::new();
    let indices: Vec<NodeIndex> = (0..count).map(|_| edges.add_node(())).collect();
    for item in 0..count {
        edges.extend_with_edges(needs(item).into_iter().map(|need| (indices[item], indices[need])));
    }
    let mut groups: Vec<Vec<usize>> =
        kosaraju_scc(&edges).iter().map(|group| group.iter().map(|index| index.index()).collect()).collect();
    groups.iter_mut().for_each(|group| group.sort_unstable());
    groups.sort_unstable();
    let group_of: HashMap<usize, usize> =
        groups.iter().enumerate().flat_map(|(at, group)| group.iter().map(move |&item| (item, at))).collect();
    let outer_needs = |at: usize| {
        groups[at]
            .iter()
            .flat_map(|&item| needs(item))
            .map(|need| group_of[&need])
            .filter(|&other| other != at)
            .collect()
    };
    let order = topological(groups.len(), outer_needs).expect("components form no cycle");
    order.into_iter().map(|at| std::mem::take(&mut groups[at])).collect()
}
