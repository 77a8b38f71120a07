//! API sketch: being implemented.
#![allow(unused_variables, dead_code)]

use std::collections::BTreeMap;

use candle_core::Tensor;
use serde::{Deserialize, Serialize};

use crate::diag::{Result, Span};
use crate::dtype::DType;

/// The value of a key: an expression, or a hyperparameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    Bool(bool),
    Number(f64),
    /// A string. Directly under a key it is an expression; inside a list it is plain text.
    Text(String),
    List(Vec<Term>),
}

/// A key of `[network]` or of a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub term: Term,
    /// The value in the file, quotes included.
    #[serde(skip)]
    pub span: Option<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    pub args: Vec<String>,
    pub entries: Vec<Entry>,
    #[serde(skip)]
    pub span: Option<Span>,
}

/// A network as its author wrote it: public functions and their arguments. This is what a model file stores.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub entries: Vec<Entry>,
    pub blocks: Vec<Block>,
    /// The sizes that the data gave to inputs written without a shape, as `input()`.
    pub input_sizes: BTreeMap<String, usize>,
}

impl Definition {
    /// The keys that are inputs without a shape, for which `input_sizes` needs a value before the network is built.
    pub fn unsized_inputs(&self) -> Vec<UnsizedInput> {
        todo!()
    }

    /// `base` followed by this one. Redefining a name of the base is an error.
    pub fn on_top_of(self, base: &Definition) -> Result<Definition> {
        todo!()
    }
}

pub struct UnsizedInput {
    pub name: String,
    pub sparse: bool,
    pub sequence: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Input,
    Output,
    Parameter,
    Constant,
    Placeholder,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axes {
    /// One value for the whole minibatch.
    None,
    /// One value for each sample.
    Batch,
    /// One value for each step of the named sequence axis.
    Sequence(String),
}

/// A cheap, shared handle.
#[derive(Clone, Debug)]
pub struct Variable;

impl Variable {
    pub fn name(&self) -> &str {
        todo!()
    }
    pub fn kind(&self) -> Kind {
        todo!()
    }
    pub fn shape(&self) -> &[usize] {
        todo!()
    }
    pub fn dtype(&self) -> DType {
        todo!()
    }
    pub fn axes(&self) -> &Axes {
        todo!()
    }
    pub fn is_sparse(&self) -> bool {
        todo!()
    }
    /// A copy, on the CPU, of a parameter's or constant's value. The first call initializes it.
    pub fn value(&self) -> Result<Tensor> {
        todo!()
    }
    /// Checks shape and dtype (`DType::storage`).
    pub fn set_value(&self, value: &Tensor) -> Result<()> {
        todo!()
    }
}

/// What one key of `[network]` amounts to.
#[derive(Clone, Debug)]
pub struct Summary {
    pub name: String,
    /// Such as `[784]`, `steps × [300]`, or a hyperparameter's value.
    pub shape: String,
    pub parameters: u64,
    /// Floating-point operations for one sample, forward.
    pub flops: u64,
    pub span: Option<Span>,
}

/// A checked definition with its parameters. A clone shares them.
#[derive(Clone)]
pub struct Network;

impl Network {
    /// Infers every shape and touches no weights. Reports all independent mistakes, too large parameters included.
    pub fn new(definition: Definition, dtype: DType, seed: u64) -> Result<Self> {
        todo!()
    }
    pub fn definition(&self) -> &Definition {
        todo!()
    }
    pub fn dtype(&self) -> DType {
        todo!()
    }
    pub fn summaries(&self) -> &[Summary] {
        todo!()
    }
    /// A key or a parameter; the error suggests the nearest name.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        todo!()
    }
    /// The inputs that the named nodes depend on, in the order of the definition.
    pub fn inputs_of(&self, nodes: &[String]) -> Result<Vec<Variable>> {
        todo!()
    }
    /// What learners train.
    pub fn parameters(&self) -> Vec<Variable> {
        todo!()
    }
    /// All that a model file holds: the parameters, and constants such as statistics and running means.
    pub fn stored(&self) -> Vec<Variable> {
        todo!()
    }
    /// The nodes to predict when none is named: those that `criteria` (the loss and metrics) are computed from.
    pub fn outputs(&self, criteria: &[String]) -> Vec<String> {
        todo!()
    }

    /// A safetensors file with the stored variables by name, and in its metadata a format version, the definition and `extra`.
    pub fn to_bytes(&self, extra: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        todo!()
    }
    /// The reverse. The caller attaches the file's name to errors.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, BTreeMap<String, String>)> {
        todo!()
    }
    /// Sets the stored variables that the safetensors file `bytes` has by name, converting the dtype. A wrong shape is an error.
    pub fn load_values(&self, bytes: &[u8]) -> Result<Loaded> {
        todo!()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Loaded {
    pub loaded: Vec<String>,
    /// Variables that the file lacks.
    pub missing: Vec<String>,
    /// Tensors of the file that match no variable.
    pub unused: Vec<String>,
}

/// A public function of the expression language.
pub struct Function {
    pub name: &'static str,
    /// Such as `x, units, bias=true`.
    pub signature: &'static str,
    pub help: &'static str,
}

pub fn functions() -> impl Iterator<Item = &'static Function> {
    std::iter::empty()
}
