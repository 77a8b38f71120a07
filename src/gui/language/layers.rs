//! The layers that the graph offers to insert.

use super::{Outline, Signature};
use crate::functions;

/// Offered first, each with the arguments after its input.
const USUAL: &[(&str, &str)] = &[
    ("dense", "128"),
    ("relu", ""),
    ("dropout", "0.2"),
    ("batch_norm", ""),
    ("layer_norm", ""),
    ("conv", "32, 3, pad=true"),
    ("max_pool", "2"),
    ("avg_pool", "2"),
    ("global_avg_pool", ""),
    ("conv_transpose", "32, 3, strides=2, pad=true"),
    ("lstm", "128"),
    ("gru", "128"),
    ("rnn", "128"),
    ("attention", "4"),
    ("embedding", "64"),
    ("positions", "512"),
];

#[derive(Clone)]
pub struct Layer {
    pub function: String,
    /// What follows the input.
    pub arguments: &'static str,
}

impl Layer {
    pub fn applied_to(&self, input: &str) -> String {
        let comma = if self.arguments.is_empty() { "" } else { ", " };
        format!("{}({input}{comma}{})", self.function, self.arguments)
    }
}

/// The usual layers, the experiment's blocks, and every other function of a single node.
pub fn all(outline: &Outline) -> Vec<(Layer, Signature)> {
    let takes_one_node = |name: &&str| {
        let parameters = functions::find(name).map_or(&[][..], |(_, parameters)| parameters);
        let required = parameters.iter().filter(|parameter| parameter.default.is_none());
        matches!(required.map(|parameter| parameter.name.as_str()).collect::<Vec<_>>()[..], ["x" | "operand" | "seq"])
    };
    let others = functions::functions().map(|function| function.name).filter(takes_one_node);
    let others: Vec<&str> = others.filter(|name| USUAL.iter().all(|usual| usual.0 != *name)).collect();
    let plain = outline.blocks().chain(others).map(|name| (name, ""));
    let described = |(name, arguments): (&str, &'static str)| {
        Some((Layer { function: name.into(), arguments }, Signature::named(outline, name)?))
    };
    USUAL.iter().copied().filter_map(described).chain(plain.filter_map(described)).collect()
}
