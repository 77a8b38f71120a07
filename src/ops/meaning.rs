//! What a node amounts to, where its own op does not tell.
//!
//! A host function is opaque, and a cell's cycle is a dozen primitives. A [`Meaning`] names the whole, so that it can be
//! exported as one op. It never changes what is computed, and plans ignore it.

use std::sync::Arc;

use crate::graph::{Node, Rows, Var};
use crate::kernels::Window;

/// Each says what its operands are.
#[derive(Clone, Debug)]
pub enum Meaning {
    /// The only operand's value.
    Same,
    /// Classes that are drawn anew for each minibatch.
    SampledClasses,
    RowCount(Rows),
    StepNumber,
    SampleNumber,
    /// 1 where the step this many earlier exists.
    Within(isize),
    /// The largest value over each sequence of the operand.
    LargestOfSteps,
    /// How many steps of each sequence a condition chooses.
    ChosenCount,
    /// The numbers of the steps that a condition chooses.
    ChosenSteps,
    /// The indices of the largest values along the operand's last axis.
    TopIndices,
    Softmax {
        axis: usize,
        is_logarithm: bool,
    },
    /// Of (x, scale, bias), over the last axis.
    LayerNorm {
        epsilon: f64,
    },
    /// Of (x with its channels last, scale, bias, mean, variance).
    BatchNorm {
        epsilon: f64,
    },
    /// Of (values, image), both with their channels last.
    Unpool(Window),
    /// Of (image, regions).
    RegionPool {
        scale: f64,
    },
    /// Of a sequence of vectors, followed by the weights.
    Recurrent {
        cell: Cell,
        layout: CellLayout,
        is_backward: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    Lstm,
    Gru,
    Relu,
    Tanh,
}

/// Whose weights, order of gates and formulas a cell has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CellLayout {
    /// (`W`, `b`, `H`), and then a GRU's `H1`.
    Cntk,
    /// The matrix and the bias for the input, and then those for the state.
    Cudnn,
}

pub struct Explained {
    pub meaning: Meaning,
    pub operands: Vec<Node>,
}

impl Var<'_> {
    /// Notes that this node equals `meaning` of `operands`.
    pub fn meaning(self, meaning: Meaning, operands: &[Self]) -> Self {
        self.note(Explained { meaning, operands: operands.iter().map(|operand| operand.node).collect() })
    }

    pub fn explained(self) -> Option<Arc<Explained>> {
        self.noted()
    }
}
