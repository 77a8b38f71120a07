//! Looks through the ops that only move values, and so tells probabilities from scores by how they were made.

use super::{Map, Meaning, Narrow, Reshape, Route, Transpose};
use crate::graph::Var;
use crate::kernels::Func;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Squashing {
    Sigmoid,
    Softmax,
    /// To 0 or 1, by a comparison or by rounding.
    Decision,
}

impl Var<'_> {
    /// The node that later ones may read in place of one that only rearranges it.
    pub fn as_held(self) -> Self {
        let rearranged =
            self.made_by::<Transpose>().map(|made| made.1).or(self.made_by::<Reshape>().map(|made| made.1));
        rearranged.map_or(self, |inputs| inputs[0].as_held())
    }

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
                || entry.op_as::<Narrow>().is_some()
                || entry.op_as::<Route>().is_some_and(|route| !route.spills);
            match entry.op_as::<Map>() {
                Some(Map(Func::Sigmoid)) => return Some(Squashing::Sigmoid),
                Some(Map(Func::Less | Func::LessEqual | Func::Equal)) => return Some(Squashing::Decision),
                Some(Map(Func::Floor)) => {
                    let (_, rounded) = values.graph.var(entry.inputs[0]).made_by::<Map>()?;
                    return rounded[0].squashing().map(|_| Squashing::Decision);
                }
                Some(Map(Func::Copy)) => {}
                _ if moves => {}
                _ => return None,
            }
            values = values.graph.var(entry.inputs[0]);
        }
    }
}
