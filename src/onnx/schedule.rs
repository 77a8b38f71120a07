//! Which nodes are written, and in what order. A node with a meaning needs only the operands of that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::constants::Constants;
use super::exporter::no_form;
use crate::diag::Result;
use crate::graph::{Graph, Node, Var, components, topological};
use crate::ops::{Explained, Meaning};

pub struct Schedule<'g> {
    graph: &'g Graph,
    meanings: HashMap<Node, Arc<Explained>>,
    /// Each is one node, or the nodes of a recurrence, in order but for the operands of delays.
    pub groups: Vec<Vec<Node>>,
    /// The nodes that are read from outside their group.
    pub exposed: HashSet<Node>,
}

impl<'g> Schedule<'g> {
    pub fn new(graph: &'g Graph, roots: &[Node], live: &[Node], constants: &Constants) -> Result<Self> {
        let units = graph.order(live.iter().copied())?;
        let mut meanings = HashMap::new();
        for nodes in units.iter().map(|unit| unit.nodes()) {
            // ONNX's recurrent ops take whole sequences, so they cannot stand within a larger cycle.
            let is_usable = |explained: &Arc<Explained>| match (&explained.meaning, &explained.operands[..]) {
                (Meaning::Recurrent { .. }, [x, weights @ ..]) => {
                    !nodes.contains(x) && weights.iter().all(|&weights| constants.has(weights))
                }
                _ => true,
            };
            meanings
                .extend(nodes.iter().filter_map(|&node| Some((node, graph.var(node).explained().filter(is_usable)?))));
        }
        let mut schedule = Self { graph, meanings, groups: Vec::new(), exposed: roots.iter().copied().collect() };
        let nodes = reached(roots, |node| if constants.has(node) { Vec::new() } else { schedule.needs(node) });
        let nodes: Vec<Node> = nodes.into_iter().filter(|&node| !constants.has(node)).collect();
        for group in components(nodes.len(), |item| among(&nodes, schedule.needs(nodes[item]))) {
            let group: Vec<Node> = group.into_iter().map(|item| nodes[item]).collect();
            let needs: Vec<Node> = group.iter().flat_map(|&node| schedule.needs(node)).collect();
            schedule.exposed.extend(needs.into_iter().filter(|need| group.binary_search(need).is_err()));
            schedule.groups.push(schedule.stepwise(&group)?);
        }
        Ok(schedule)
    }

    pub fn meaning(&self, node: Node) -> Option<&Meaning> {
        self.meanings.get(&node).map(|explained| &explained.meaning)
    }

    pub fn operands(&self, node: Node) -> Vec<Var<'g>> {
        let operands =
            self.meanings.get(&node).map_or_else(|| self.graph.var(node).entry().inputs, |it| it.operands.clone());
        operands.into_iter().map(|operand| self.graph.var(operand)).collect()
    }

    pub fn is_loop(&self, group: &[Node]) -> bool {
        group.len() > 1 || self.needs(group[0]).contains(&group[0])
    }

    fn needs(&self, node: Node) -> Vec<Node> {
        let counted =
            if let Some(&Meaning::RowCount(rows)) = self.meaning(node) { rows } else { self.graph.var(node).rows() };
        self.operands(node).iter().map(|operand| operand.node).chain(self.graph.lengths_of(counted)).collect()
    }

    fn stepwise(&self, group: &[Node]) -> Result<Vec<Node>> {
        let needs = |item: usize| match delay(self.graph.var(group[item])) {
            Some(_) => Vec::new(),
            None => among(group, self.needs(group[item])),
        };
        let order = topological(group.len(), needs).map_err(|_| no_form("a cycle with no delay"))?;
        Ok(order.into_iter().map(|item| group[item]).collect())
    }
}

pub fn delay(x: Var) -> Option<isize> {
    x.entry().op()?.delay()
}

/// `roots`, what they need, and the operands of their meanings, by number.
pub fn live(graph: &Graph, roots: &[Node]) -> Vec<Node> {
    reached(roots, |node| {
        let explained = graph.var(node).explained();
        graph.needs(node).into_iter().chain(explained.iter().flat_map(|it| it.operands.clone())).collect()
    })
}

fn reached(roots: &[Node], needs: impl Fn(Node) -> Vec<Node>) -> Vec<Node> {
    let (mut seen, mut open) = (std::collections::BTreeSet::new(), roots.to_vec());
    while let Some(node) = open.pop() {
        if seen.insert(node) {
            open.extend(needs(node));
        }
    }
    seen.into_iter().collect()
}

/// The places in `sorted` of those of `nodes` that it has.
fn among(sorted: &[Node], nodes: Vec<Node>) -> Vec<usize> {
    nodes.iter().filter_map(|node| sorted.binary_search(node).ok()).collect()
}
