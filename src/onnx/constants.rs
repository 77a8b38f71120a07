//! Computes ahead of time whatever depends on stored values alone, so that weights reach ONNX's ops as they want them.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};

use super::stretch::Stretch;
use crate::diag::Result;
use crate::graph::{Call, Context, Entry, Graph, Node, Role, Rows, Source, Value, Var};
use crate::ops::{Dial, Meaning, Random};

/// The results of each constant node, in single precision.
pub struct Constants(HashMap<Node, Vec<Value>>);

impl Constants {
    /// `live` is in the order of the graph.
    pub fn new(graph: &Graph, live: &[Node], stretch: &Stretch) -> Result<Self> {
        let mut constants = Self(HashMap::new());
        for &node in live {
            let entry = graph.var(node).entry();
            if entry.ty.rows == Rows::One
                && stretch.is_fixed(node)
                && !varies(graph.var(node))
                && entry.inputs.iter().all(|&input| constants.has(input))
            {
                let results = constants.compute(&entry).map_err(|error| entry.origin.blame(error))?;
                constants.0.extend(results.map(|results| (node, results)));
            }
        }
        Ok(constants)
    }

    pub fn has(&self, node: Node) -> bool {
        self.0.contains_key(&node)
    }

    /// With a first axis for its one row.
    pub fn dense(&self, node: Node) -> Option<&Tensor> {
        if let Value::Dense(tensor) = &self.0.get(&node)?[0] { Some(tensor) } else { None }
    }

    fn compute(&self, entry: &Entry) -> Result<Option<Vec<Value>>> {
        let dense = |tensor: Tensor| Ok(Some(vec![tensor.to_dtype(DType::F32)?.into()]));
        let (width, cpu) = (entry.ty.width(), &Device::Cpu);
        let results: Result<_> = match &entry.source {
            Source::Stored(stored) if matches!(stored.role, Role::Parameter | Role::Constant) => dense(stored.value()?),
            Source::Number(number) => dense(Tensor::full(*number, width, cpu)?),
            Source::Table(values) => dense(Tensor::from_slice(values, width, cpu)?),
            Source::Counting => dense(Tensor::arange(0, width as u32, cpu)?),
            Source::Extra(index) => Ok(Some(vec![self.0[&entry.inputs[0]][*index].clone()])),
            Source::Op(op) => {
                let inputs = entry.inputs.iter().map(|input| self.0[input][0].clone()).collect();
                let context = &Context::default();
                op.run(&Call { inputs, result: &entry.ty, rows: 0..1, context, dtype: DType::F32, device: cpu })
                    .map(Some)
            }
            _ => Ok(None),
        };
        let Some(mut results) = results? else { return Ok(None) };
        if let Value::Dense(tensor) = &mut results[0] {
            *tensor = tensor.reshape([&[1], &entry.ty.shape[..]].concat())?;
        }
        Ok(Some(results))
    }
}

/// Whether a node gives something else with each minibatch.
fn varies(x: Var) -> bool {
    let is_sampled = x.explained().is_some_and(|explained| matches!(explained.meaning, Meaning::SampledClasses));
    is_sampled || x.entry().op_as::<Dial>().is_some() || x.entry().op_as::<Random>().is_some()
}
