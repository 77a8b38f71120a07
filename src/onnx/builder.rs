//! Writes ONNX nodes. An op that is asked for twice is written once, and one that nothing reads is dropped at the end,
//! so that rules may ask freely for what they need.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use candle_core::Tensor;
use prost::Message;

use super::message::{self, Attribute, Element, Graph, Node, ValueInfo, int, ints};
use crate::diag::Result;

/// A tensor of the ONNX graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wire(usize);

#[derive(Default)]
pub struct Builder {
    names: RefCell<Vec<String>>,
    taken: RefCell<HashSet<String>>,
    /// What the names of the next nodes begin with.
    pub prefix: RefCell<String>,
    scope: RefCell<Scope>,
    initializers: RefCell<Vec<message::Tensor>>,
    literals: RefCell<HashMap<Vec<u8>, Wire>>,
}

/// The graph, or the body of a loop, that is being written.
#[derive(Default)]
struct Scope {
    nodes: Vec<Node>,
    /// The results of each node, by its bytes before it had any.
    known: HashMap<Vec<u8>, Vec<Wire>>,
}

impl Builder {
    /// A tensor called `name`, or as nearly so as is free.
    pub fn wire(&self, name: &str) -> Wire {
        let mut names = self.names.borrow_mut();
        let mut name = name.to_owned();
        while !self.taken.borrow_mut().insert(name.clone()) {
            name += &format!("_{}", names.len());
        }
        names.push(name);
        Wire(names.len() - 1)
    }

    pub fn name(&self, wire: Wire) -> String {
        self.names.borrow()[wire.0].clone()
    }

    fn node(&self, op: &str, inputs: &[Wire], attributes: Vec<Attribute>) -> Node {
        Node {
            inputs: inputs.iter().map(|&input| self.name(input)).collect(),
            op_type: op.into(),
            attributes,
            ..Node::default()
        }
    }

    fn push(&self, node: Node, outputs: &[Wire]) {
        let outputs: Vec<String> = outputs.iter().map(|&output| self.name(output)).collect();
        self.scope.borrow_mut().nodes.push(Node { name: outputs[0].clone(), outputs, ..node });
    }

    pub fn results(&self, op: &str, inputs: &[Wire], attributes: Vec<Attribute>, count: usize) -> Vec<Wire> {
        let node = self.node(op, inputs, attributes);
        let key = [node.encode_to_vec(), count.to_le_bytes().into()].concat();
        if let Some(known) = self.scope.borrow().known.get(&key) {
            return known.clone();
        }
        let outputs: Vec<Wire> = (0..count).map(|_| self.wire(&format!("{}/{op}", self.prefix.borrow()))).collect();
        self.push(node, &outputs);
        self.scope.borrow_mut().known.insert(key, outputs.clone());
        outputs
    }

    pub fn op_with<const N: usize>(&self, op: &str, inputs: &[Wire], attributes: [Attribute; N]) -> Wire {
        self.results(op, inputs, attributes.into(), 1)[0]
    }

    pub fn op(&self, op: &str, inputs: &[Wire]) -> Wire {
        self.op_with(op, inputs, [])
    }

    pub fn copy(&self, from: Wire, to: Wire) {
        self.push(self.node("Identity", &[from], Vec::new()), &[to]);
    }

    fn initializer(&self, name: &str, tensor: message::Tensor) -> Wire {
        let wire = self.wire(name);
        self.initializers.borrow_mut().push(message::Tensor { name: self.name(wire), ..tensor });
        wire
    }

    pub fn weights(&self, name: &str, tensor: &Tensor) -> Result<Wire> {
        let (dims, values) =
            (tensor.dims().iter().map(|&length| length as i64).collect(), tensor.flatten_all()?.to_vec1::<f32>()?);
        let raw_data = values.into_iter().flat_map(f32::to_le_bytes).collect();
        Ok(self.initializer(
            name,
            message::Tensor { dims, data_type: Element::Float as i32, raw_data, ..Default::default() },
        ))
    }

    fn literal(&self, element: Element, dims: Vec<i64>, raw_data: Vec<u8>) -> Wire {
        let tensor = message::Tensor { dims, data_type: element as i32, raw_data, ..Default::default() };
        *self
            .literals
            .borrow_mut()
            .entry(tensor.encode_to_vec())
            .or_insert_with(|| self.initializer("/literal", tensor))
    }

    pub fn number(&self, value: f64) -> Wire {
        self.literal(Element::Float, Vec::new(), (value as f32).to_le_bytes().into())
    }

    pub fn integer(&self, value: i64) -> Wire {
        self.literal(Element::Int64, Vec::new(), value.to_le_bytes().into())
    }

    pub fn integers(&self, values: &[i64]) -> Wire {
        self.literal(
            Element::Int64,
            vec![values.len() as i64],
            values.iter().flat_map(|value| value.to_le_bytes()).collect(),
        )
    }

    pub fn counts(&self, values: impl IntoIterator<Item = usize>) -> Wire {
        self.integers(&values.into_iter().map(|value| value as i64).collect::<Vec<_>>())
    }

    pub fn cast(&self, x: Wire, element: Element) -> Wire {
        self.op_with("Cast", &[x], [int("to", element as usize)])
    }

    pub fn transpose(&self, x: Wire, order: &[usize]) -> Wire {
        if order.is_sorted() { x } else { self.op_with("Transpose", &[x], [ints("perm", order.iter().copied())]) }
    }

    pub fn unsqueeze(&self, x: Wire, axes: std::ops::Range<usize>) -> Wire {
        if axes.is_empty() { x } else { self.op("Unsqueeze", &[x, self.counts(axes)]) }
    }

    pub fn squeeze(&self, x: Wire, axes: std::ops::Range<usize>) -> Wire {
        if axes.is_empty() { x } else { self.op("Squeeze", &[x, self.counts(axes)]) }
    }

    /// These axes stay, with the length 1.
    pub fn sum(&self, x: Wire, axes: &[usize]) -> Wire {
        if axes.is_empty() { x } else { self.op("ReduceSum", &[x, self.counts(axes.iter().copied())]) }
    }

    pub fn largest(&self, x: Wire, axes: &[usize]) -> Wire {
        if axes.is_empty() { x } else { self.op_with("ReduceMax", &[x], [ints("axes", axes.iter().copied())]) }
    }

    /// The lengths of some axes of `x`, as a vector.
    pub fn lengths(&self, x: Wire, axes: std::ops::Range<usize>) -> Wire {
        self.op_with("Shape", &[x], [int("start", axes.start), int("end", axes.end)])
    }

    pub fn join(&self, vectors: &[Wire]) -> Wire {
        match vectors {
            [] => self.integers(&[]),
            [only] => *only,
            _ => self.op_with("Concat", vectors, [int("axis", 0)]),
        }
    }

    /// 0, 1, 2… for a length that is a vector of one.
    pub fn counting(&self, length: Wire) -> Wire {
        self.op("Range", &[self.integer(0), self.squeeze(length, 0..1), self.integer(1)])
    }

    /// The graph of what `write` adds, which returns its outputs. It may read all tensors around it.
    pub fn body(&self, inputs: &[(Wire, Element)], write: impl FnOnce() -> Result<Vec<Wire>>) -> Result<Graph> {
        let outer = self.scope.take();
        let own = |result: Wire| {
            let output = self.wire(&format!("{}/result", self.prefix.borrow()));
            self.copy(result, output);
            ValueInfo::new(self.name(output), Element::Float, None)
        };
        let outputs = write().map(|results| results.into_iter().map(own).collect());
        let nodes = self.scope.replace(outer).nodes;
        let inputs = inputs.iter().map(|&(wire, element)| ValueInfo::new(self.name(wire), element, None)).collect();
        Ok(Graph { nodes, name: "step".into(), inputs, outputs: outputs?, ..Graph::default() })
    }

    pub fn finish(&self, inputs: Vec<ValueInfo>, outputs: Vec<ValueInfo>) -> Graph {
        let mut graph =
            Graph { nodes: self.scope.take().nodes, name: "network".into(), inputs, outputs, ..Graph::default() };
        let mut read = HashSet::new();
        prune(&mut graph, &mut read);
        graph.initializers =
            self.initializers.take().into_iter().filter(|tensor| read.contains(&tensor.name)).collect();
        graph
    }
}

/// Drops the nodes that no output needs, and adds to `read` what the others read.
fn prune(graph: &mut Graph, read: &mut HashSet<String>) {
    read.extend(graph.outputs.iter().map(|output| output.name.clone()));
    graph.nodes.reverse();
    graph.nodes.retain_mut(|node| {
        let is_needed = node.outputs.iter().any(|output| read.contains(output));
        if is_needed {
            read.extend(node.inputs.iter().cloned());
            node.attributes.iter_mut().flat_map(|attribute| &mut attribute.graph).for_each(|body| prune(body, read));
        }
        is_needed
    });
    graph.nodes.reverse();
}
