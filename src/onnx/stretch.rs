//! Finds the lengths and numbers of a graph that follow from the length of an unpacked axis.
//!
//! A graph has concrete shapes, with a stand-in for each such length. Lowering the network again with other stand-ins
//! shows what moves with each of them, and one more lowering checks that it does so linearly.

use std::collections::{BTreeMap, BTreeSet};

use crate::diag::{Result, bail};
use crate::functions::Mode;
use crate::graph::{Entry, Graph, Node, Rows, Source, Store};
use crate::network::Network;

pub struct Stretch<'g> {
    base: &'g Graph,
    /// Each unpacked axis with its stand-in, and the graph in which that alone is doubled.
    doubled: Vec<(Rows, usize, Graph)>,
    /// The graph in which the first stand-in is tripled, the second quadrupled, and so on.
    check: Option<Graph>,
}

/// A number that is `constant` plus a multiple of the length of each of some unpacked axes.
pub struct Law {
    pub constant: f64,
    pub slopes: Vec<(Rows, f64)>,
}

impl<'g> Stretch<'g> {
    pub fn new(network: &Network, base: &'g Graph, live: &[Node]) -> Result<Self> {
        let assumed: BTreeSet<(Rows, usize)> =
            live.iter().filter_map(|node| base.entries()[node.0].op()?.assumes()).collect();
        let lowered = |extents: BTreeMap<Rows, usize>| {
            let graph = Graph::new(network.dtype());
            network.lower(&graph, &Mode { extents, ..Mode::default() }, &Store::default())?;
            if graph.entries().len() != base.entries().len() {
                bail!("the network's ops change with the length of an unpacked axis, so it has no form in ONNX");
            }
            Ok(graph)
        };
        let doubled = assumed.iter().map(|&(rows, extent)| Ok((rows, extent, lowered([(rows, 2 * extent)].into())?)));
        let further = assumed.iter().zip(3..).map(|(&(rows, extent), factor)| (rows, factor * extent));
        let check = (!assumed.is_empty()).then(|| lowered(further.collect())).transpose()?;
        Ok(Self { base, doubled: doubled.collect::<Result<_>>()?, check })
    }

    /// Whether neither the node's shape nor, if it is a number, its value depends on an unpacked axis.
    pub fn is_fixed(&self, node: Node) -> bool {
        let facts = |graph: &Graph| {
            let entry = &graph.entries()[node.0];
            (entry.ty.shape.clone(), if let Source::Number(number) = entry.source { number.to_bits() } else { 0 })
        };
        self.doubled.iter().all(|(.., graph)| facts(graph) == facts(self.base))
    }

    /// How what `read` takes from the node depends on the unpacked axes.
    pub fn law(&self, node: Node, read: impl Fn(&Entry) -> f64) -> Result<Law> {
        let of = |graph: &Graph| read(&graph.entries()[node.0]);
        let mut law = Law { constant: of(self.base), slopes: Vec::new() };
        let mut expected = of(self.base);
        for ((rows, extent, graph), factor) in self.doubled.iter().zip(3..) {
            let growth = of(graph) - of(self.base);
            law.constant -= growth;
            law.slopes.extend((growth != 0.0).then(|| (*rows, growth / *extent as f64)));
            expected += growth * f64::from(factor - 1);
        }
        if self.check.as_ref().is_some_and(|graph| of(graph) != expected) {
            bail!("this is not linear in the length of an unpacked axis, and so has no form in ONNX");
        }
        Ok(law)
    }
}
