//! Gradients as further nodes of the same graph, so that they get the same planning as the forward pass.
//!
//! The driver sums fan-out, undoes broadcasting and closes the cycles of recurrences; ops give only local rules.

use std::collections::{HashMap, HashSet};

use crate::diag::Result;
use crate::graph::{Entry, Gradients, Graph, Node, Site, Source, Unit, Var};
use crate::ops;

/// The gradient of the sum of `seed` times `value` for each of `targets`, or `None` where `value` does not depend on it.
pub fn gradients<'g>(value: Var<'g>, seed: Var<'g>, targets: &[Var<'g>]) -> Result<Gradients<'g>> {
    let graph = value.graph;
    let units = graph.order([value.node])?;
    let mut pass = Backward { graph, varying: varying(graph, &units, targets), parts: HashMap::new() };
    pass.add(value, seed.expand(&value.ty())?)?;
    let origin = graph.set_origin(Default::default());
    for unit in units.iter().rev() {
        pass.through(unit)?;
    }
    graph.set_origin(origin);
    let totals = targets.iter().map(|target| pass.total(target.node)).collect();
    graph.check().map(|()| totals)
}

fn differentiated_inputs(entry: &Entry) -> &[Node] {
    entry.rule.as_ref().map_or(&entry.inputs, |rule| &rule.inputs)
}

/// The nodes that depend on a target.
fn varying(graph: &Graph, units: &[Unit], targets: &[Var]) -> HashSet<Node> {
    let entries = graph.entries();
    let mut varying: HashSet<Node> = targets.iter().map(|target| target.node).collect();
    for unit in units {
        let mut known = usize::MAX;
        while std::mem::replace(&mut known, varying.len()) != varying.len() {
            for &node in unit.nodes() {
                if differentiated_inputs(&entries[node.0]).iter().any(|input| varying.contains(input)) {
                    varying.insert(node);
                }
            }
        }
    }
    varying
}

struct Backward<'g> {
    graph: &'g Graph,
    varying: HashSet<Node>,
    /// What each user has contributed to a node's gradient so far.
    parts: HashMap<Node, Vec<Var<'g>>>,
}

impl<'g> Backward<'g> {
    fn add(&mut self, to: Var<'g>, gradient: Var<'g>) -> Result<()> {
        if self.varying.contains(&to.node) {
            self.parts.entry(to.node).or_default().push(gradient.sum_to(&to.ty())?);
        }
        Ok(())
    }

    fn total(&self, node: Node) -> Option<Var<'g>> {
        self.parts.get(&node).map(|parts| ops::add_all(parts))
    }

    fn through(&mut self, unit: &Unit) -> Result<()> {
        if !unit.nodes().iter().any(|node| self.parts.contains_key(node)) {
            return Ok(());
        }
        // A delay's input comes up before the delay's own gradient is known, so a placeholder stands in for that.
        let mut promised = HashMap::new();
        if let Unit::Loop { nodes, .. } = unit {
            for &node in nodes {
                let var = self.graph.var(node);
                if self.varying.contains(&node) && var.entry().op().is_some_and(|op| op.delay().is_some()) {
                    let promise = *promised.entry(node).or_insert(self.graph.placeholder(var.ty()));
                    self.propagate(var, promise)?;
                }
            }
        }
        for &node in unit.nodes().iter().rev() {
            self.graph.set_origin(self.graph.var(node).entry().origin);
            match (promised.get(&node), self.total(node)) {
                (Some(promise), total) => {
                    promise.bind(total.unwrap_or(self.graph.number(0.0)).expand(&promise.ty())?)?
                }
                (None, Some(total)) => self.propagate(self.graph.var(node), total)?,
                (None, None) => {}
            }
        }
        Ok(())
    }

    fn propagate(&mut self, result: Var<'g>, upstream: Var<'g>) -> Result<()> {
        let (graph, entry) = (self.graph, result.entry());
        graph.set_origin(entry.origin.clone());
        let vars = |nodes: &[Node]| nodes.iter().map(|&node| graph.var(node)).collect::<Vec<_>>();
        let inputs = vars(differentiated_inputs(&entry));
        let gradients = match (&entry.rule, &entry.source) {
            (Some(rule), _) => {
                (rule.gradient)(upstream, &vars(&rule.saved)).map(|all| all.into_iter().map(Some).collect())
            }
            (None, Source::Op(op)) => op.gradient(&Site { inputs: inputs.clone(), result, upstream }),
            (None, Source::Placeholder) => Ok(vec![Some(upstream)]),
            (None, Source::Extra(_)) => ops::no_gradient("a further result"),
            (None, _) => Ok(Vec::new()),
        };
        for (input, gradient) in inputs.into_iter().zip(gradients.map_err(|error| entry.origin.blame(error))?) {
            gradient.map_or(Ok(()), |gradient| self.add(input, gradient))?;
        }
        Ok(())
    }
}
