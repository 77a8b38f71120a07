//! The public functions of the expression language, each a composition of primitives.
//!
//! This registry is the one source for the parser, completion, the suggestions in errors and the reference page.

mod alignment;
mod arg;
mod call;
mod cntk;
mod convolution;
mod criteria;
mod crops;
mod decoded;
mod elementwise;
mod images;
mod layers;
mod leaves;
mod losses;
mod normalization;
mod pass_metrics;
mod pooling;
mod random;
mod ranking;
mod recurrent;
mod reductions;
mod reference;
mod sampling;
mod scope;
mod sequence;
mod shapes;
mod statistics;
mod upsampling;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use arg::{Arg, Given};
pub use call::{Call, check_size};
pub use decoded::{Decoded, MOST_BEAMS, Unit};
pub use losses::Quotient;
pub use reference::reference_page;
pub use scope::{Mode, Moment, Scope, Statistic, Target};

pub use sequence::Shortened;

use crate::diag::{Error, Result};
use crate::graph::Var;
use crate::ops::{align_rows, no_gradient};
use crate::syntax::{self, Expression, Form};

/// The families, under the headings of the reference page.
pub const FAMILIES: &[(&str, &[Function])] = &[
    ("Leaves and initializers", leaves::FUNCTIONS),
    ("Layers", layers::FUNCTIONS),
    ("Recurrent layers", recurrent::FUNCTIONS),
    ("Convolution", convolution::FUNCTIONS),
    ("Pooling", pooling::FUNCTIONS),
    ("Upsampling", upsampling::FUNCTIONS),
    ("Images", images::FUNCTIONS),
    ("Crops", crops::FUNCTIONS),
    ("Normalization", normalization::FUNCTIONS),
    ("Statistics of the data", statistics::FUNCTIONS),
    ("Elementwise", elementwise::FUNCTIONS),
    ("Reductions", reductions::FUNCTIONS),
    ("Shapes, indexing and products", shapes::FUNCTIONS),
    ("Sequences", sequence::FUNCTIONS),
    ("Losses and metrics", criteria::FUNCTIONS),
    ("Losses as PyTorch has them", losses::FUNCTIONS),
    ("Metrics over a whole pass", pass_metrics::FUNCTIONS),
    ("Losses and metrics of whole sequences", alignment::FUNCTIONS),
    ("Metrics of decoded sequences", decoded::FUNCTIONS),
    ("Similarity and ranking", ranking::FUNCTIONS),
    ("Large vocabularies", sampling::FUNCTIONS),
    ("Random values", random::FUNCTIONS),
];

/// The families whose results judge a prediction, and so are none themselves.
const JUDGES: &[&[Function]] =
    &[criteria::FUNCTIONS, losses::FUNCTIONS, pass_metrics::FUNCTIONS, alignment::FUNCTIONS, decoded::FUNCTIONS];

pub fn losses_and_metrics() -> impl Iterator<Item = &'static Function> {
    JUDGES.iter().copied().flatten()
}

pub struct Function {
    pub name: &'static str,
    /// Such as `x, units, bias=true`. A first parameter with a star takes all positional arguments. A default that is
    /// not a literal only documents what the function does without that argument.
    pub signature: &'static str,
    pub help: &'static str,
    body: Body,
}

enum Body {
    Node(for<'g> fn(&Call<'_, 'g>) -> Result<Var<'g>>),
    Other(for<'g> fn(&Call<'_, 'g>) -> Result<Arg<'g>>),
}

/// A function that gives a node.
const fn function(
    name: &'static str,
    signature: &'static str,
    help: &'static str,
    body: for<'g> fn(&Call<'_, 'g>) -> Result<Var<'g>>,
) -> Function {
    Function { name, signature, help, body: Body::Node(body) }
}

/// A function that gives something else: an initializer, or several nodes.
const fn other_function(
    name: &'static str,
    signature: &'static str,
    help: &'static str,
    body: for<'g> fn(&Call<'_, 'g>) -> Result<Arg<'g>>,
) -> Function {
    Function { name, signature, help, body: Body::Other(body) }
}

pub fn functions() -> impl Iterator<Item = &'static Function> {
    FAMILIES.iter().flat_map(|(_, family)| *family)
}

/// One parameter of a signature.
#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub default: Option<Expression>,
    pub takes_rest: bool,
}

/// The function called `name`, with its parameters.
pub fn find(name: &str) -> Option<&'static (&'static Function, Vec<Parameter>)> {
    static BY_NAME: LazyLock<HashMap<&str, (&Function, Vec<Parameter>)>> =
        LazyLock::new(|| functions().map(|function| (function.name, (function, function.parameters()))).collect());
    BY_NAME.get(name)
}

/// Those whose spelling does not lead to ours.
const PYTORCH_NAMES: [(&str, &[&str]); 8] = [
    ("dense", &["linear"]),
    ("splice", &["cat", "concat"]),
    ("conv", &["conv1d", "conv2d", "conv3d"]),
    ("batch_norm", &["batchnorm1d", "batchnorm2d"]),
    ("attention", &["multiheadattention"]),
    ("silu", &["swish"]),
    ("mse", &["mse_loss", "mseloss"]),
    ("mae", &["l1_loss", "l1loss"]),
];

/// The error for a function that does not exist, with what to use instead.
pub fn unknown<'a>(name: &str, blocks: impl Iterator<Item = &'a String>) -> Error {
    let error = Error::input(format!("there is no function `{name}`"));
    if let Some(instead) = cntk::instead_of(name) {
        return error.hint(instead);
    }
    let in_pytorch = PYTORCH_NAMES.iter().find(|(_, names)| names.iter().any(|other| other.eq_ignore_ascii_case(name)));
    if let Some(own) = pass_metrics::known_as(name).or(in_pytorch.map(|&(own, _)| own)) {
        return error.hint(format!("here it is `{own}`"));
    }
    let in_family = |function: &&Function| function.name.split_once('.').is_some_and(|(_, short)| short == name);
    match functions().find(in_family) {
        Some(function) => error.hint(format!("did you mean `{}`?", function.name)),
        None => error.suggest(
            name,
            functions().map(|function| function.name).chain(["repeat"]).chain(blocks.map(String::as_str)),
        ),
    }
}

impl Function {
    fn parameters(&self) -> Vec<Parameter> {
        let parsed = syntax::parse(&format!("f({})", self.signature.trim_start_matches('*')));
        let Ok(Expression { form: Form::Call { arguments, .. }, .. }) = parsed else {
            panic!("the signature of {} is malformed", self.name)
        };
        let parameter = |(index, argument): (usize, syntax::Argument)| match (argument.keyword, argument.value) {
            (None, Expression { form: Form::Name(name), .. }) => {
                Parameter { name, default: None, takes_rest: index == 0 && self.signature.starts_with('*') }
            }
            (keyword, default) => {
                Parameter { name: keyword.unwrap_or_default(), default: Some(default), takes_rest: false }
            }
        };
        arguments.into_iter().enumerate().map(parameter).collect()
    }

    pub(crate) fn apply<'g>(&self, call: &Call<'_, 'g>) -> Result<Arg<'g>> {
        let result = match self.body {
            Body::Node(body) => body(call).map(Arg::Node),
            Body::Other(body) => body(call),
        };
        // A deferred mistake came first, and may be the cause of any other.
        call.graph.check().and(result)
    }
}

/// The operands, all on the dynamic axes that they broadcast to.
fn on_same_rows<'g, const N: usize>(mut operands: [Var<'g>; N]) -> Result<[Var<'g>; N]> {
    let (rows, aligned) = align_rows(&operands)?;
    for (operand, aligned) in operands.iter_mut().zip(aligned) {
        *operand = aligned.on_rows(rows)?;
    }
    Ok(operands)
}

/// `value`, which depends on `operand`, but through which it is an error to train.
fn forward_only<'g>(what: &'static str, value: Var<'g>, operand: Var<'g>) -> Var<'g> {
    value.with_gradient(&[operand], &[], move |_, _| no_gradient(what).map(|_| Vec::new()))
}

/// A `total` over the samples of `operand` that has no gradient.
fn metric<'g>(what: &'static str, total: Var<'g>, operand: Var<'g>) -> Var<'g> {
    forward_only(what, total, operand).tallied(operand.rows(), false)
}
