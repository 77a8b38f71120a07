//! Tells probabilities from scores, by how they were made.

use super::{Map, Meaning, Narrow, Reshape, Transpose};
use crate::graph::Var;
use crate::kernels::Func;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Squashing {
    Sigmoid,
    Softmax,
}

impl Var<'_> {
    /// The function that made these values probabilities, if they were at most moved or cut since.
    pub fn squashing(self) -> Option<Squashing> {
        let mut values = self;
        loop {
            if let Some(Meaning::Softmax { is_logarithm, .. }) = values.explained().map(|it| it.meaning.clone()) {
                return (!is_logarithm).then_some(Squashing::Softmax);
            }
            let entry = values.entry();
            let moves = entry.op_as::<Reshape>().is_some()
                || entry.op_as::<Transpose>().is_some()
                || entry.op_as::<Narrow>().is_some();
            match entry.op_as::<Map>() {
                Some(Map(Func::Sigmoid)) => return Some(Squashing::Sigmoid),
                Some(Map(Func::Copy)) => {}
                _ if moves => {}
                _ => return None,
            }
            values = values.graph.var(entry.inputs[0]);
        }
    }
}
