//! The inputs and outputs of an exported model.

use std::fmt;

use serde::Serialize;

use super::builder::Wire;
use super::exporter::Exporter;
use super::message::{Dimension, Element, ValueInfo};
use crate::diag::Result;
use crate::graph::{Axis, Rows, Var};

/// What a caller needs to know of an input or an output. It goes into the file's metadata.
#[derive(Clone, Debug, Serialize)]
pub struct Port {
    pub name: String,
    /// The static axes. A length that depends on the data is `None`.
    pub shape: Vec<Option<usize>>,
    /// Whether a batch axis comes before them.
    pub batch: bool,
    /// For a sequence, whose steps are the second axis: the input or output that has its lengths.
    pub lengths: Option<String>,
    /// Whether it takes the index of each one-hot vector in place of the vector.
    pub indices: bool,
}

/// Such as `words [batch, steps, 943], with lengths`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dynamic = [self.batch.then(|| "batch".into()), self.lengths.as_ref().map(|_| "steps".into())];
        let fixed = self.shape.iter().map(|length| length.map_or("*".into(), |length| length.to_string()));
        write!(f, "`{}` [{}]", self.name, dynamic.into_iter().flatten().chain(fixed).collect::<Vec<_>>().join(", "))?;
        write!(f, "{}", if self.indices { " as indices" } else { "" })?;
        self.lengths.iter().try_for_each(|lengths| write!(f, ", with `{lengths}` [batch]"))
    }
}

#[derive(Default)]
pub struct Ports {
    pub ports: Vec<Port>,
    pub values: Vec<ValueInfo>,
}

fn free(name: &str) -> Dimension {
    Dimension { length: None, name: Some(name.into()) }
}

/// `word` for the default sequence axis, and else the word after the axis's name.
fn called(x: Var, axis: Axis, word: &str) -> String {
    match x.graph.axes()[axis.0].name.as_str() {
        "true" => word.into(),
        name if crate::syntax::is_name(name) => format!("{name}_{word}"),
        _ => format!("{word}_{}", axis.0),
    }
}

impl Ports {
    fn add(&mut self, exporter: &Exporter, wire: Wire, x: Var, lengths: Option<Wire>, indices: bool) -> Result<()> {
        let length = |axis: usize| {
            let law = exporter.stretch.law(x.node, |entry| entry.ty.shape[axis] as f64)?;
            Ok(law.slopes.is_empty().then(|| x.shape()[axis]))
        };
        let shape: Vec<Option<usize>> = (0..x.rank() - usize::from(indices)).map(length).collect::<Result<_>>()?;
        let dynamic = match x.rows() {
            Rows::One => Vec::new(),
            Rows::Batch => vec![free("batch")],
            Rows::Steps(axis) => vec![free("batch"), free(&called(x, axis, "steps"))],
        };
        let fixed = shape.iter().map(|length| Dimension { length: length.map(|length| length as i64), name: None });
        let (name, element) = (exporter.onnx.name(wire), if indices { Element::Int64 } else { Element::Float });
        self.values.push(ValueInfo::new(name.clone(), element, Some(dynamic.into_iter().chain(fixed).collect())));
        let lengths = lengths.map(|lengths| exporter.onnx.name(lengths));
        self.ports.push(Port { name, shape, batch: x.rows() != Rows::One, lengths, indices });
        Ok(())
    }

    fn add_lengths(&mut self, exporter: &Exporter, name: &str) -> Wire {
        let wire = exporter.onnx.wire(name);
        self.values.push(ValueInfo::new(exporter.onnx.name(wire), Element::Int64, Some(vec![free("batch")])));
        wire
    }

    /// Declares each input as its wire, and then the lengths of each sequence axis.
    pub fn of_inputs(exporter: &Exporter, inputs: &[(Var, Wire)], indexed: &[String]) -> Result<Self> {
        let (onnx, mut own, mut of_axes) = (&exporter.onnx, Self::default(), Self::default());
        inputs.iter().take(1).for_each(|&(_, wire)| exporter.batch_size.set(onnx.lengths(wire, 0..1)));
        for &(x, wire) in inputs {
            let mut declare = |axis: Axis| {
                let new = || (of_axes.add_lengths(exporter, &called(x, axis, "lengths")), onnx.lengths(wire, 1..2));
                exporter.axes.borrow_mut().entry(axis).or_insert_with(new).0
            };
            let indices = indexed.contains(&onnx.name(wire));
            own.add(exporter, wire, x, x.sequence_axis().ok().map(&mut declare), indices)?;
            exporter.hold(x, if indices { exporter.one_hot(x, wire)? } else { wire });
        }
        own.values.extend(of_axes.values);
        Ok(own)
    }

    /// Gives each output to its wire, with zeros as padding. One on an axis that the network computes has its lengths as
    /// a further output.
    pub fn of_outputs(exporter: &Exporter, outputs: &[(Var, Wire)], inputs: &[(Var, Wire)]) -> Result<Self> {
        let (onnx, mut own, mut of_axes) = (&exporter.onnx, Self::default(), Self::default());
        for &(y, wire) in outputs {
            onnx.prefix.replace(onnx.name(wire));
            if inputs.iter().all(|&(_, input)| input != wire) {
                onnx.copy(exporter.masked(y, 0.0)?, wire);
            }
            let mut lengths =
                y.sequence_axis().ok().map(|_| exporter.steps(y, y.rows())).transpose()?.map(|steps| steps.0);
            if let Some(computed) = lengths.filter(|_| y.graph.lengths_of(y.rows()).is_some()) {
                let output = of_axes.add_lengths(exporter, &format!("{}_lengths", onnx.name(wire)));
                onnx.copy(computed, *lengths.insert(output));
            }
            own.add(exporter, wire, y, lengths, false)?;
        }
        own.values.extend(of_axes.values);
        Ok(own)
    }
}
