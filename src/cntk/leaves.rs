//! Inputs, parameters and constants.

use super::formula::{Formula, list, number, plain, unless};
use super::saved::{Id, Node, Saved};
use crate::diag::{Error, Result};

/// The most elements of a constant that is written out. A larger one is stored beside the parameters.
const MOST_WRITTEN: usize = 6;
/// What an input's free axes get, since a network's shapes are fixed: the usual side of a photo.
const FREE_LENGTH: usize = 224;

pub fn is_input(node: &Node) -> bool {
    matches!(node.op.as_str(), "Input" | "Placeholder")
}

pub fn input(node: &Node) -> Result<Formula> {
    if node.rank.is_none() {
        return Err(Error::input("it is a placeholder without a shape, so the model was never given its inputs")
            .hint("in CNTK, apply the model to an `input_variable` before saving it"));
    }
    let shape = node.shape().into_iter().map(|length| if length == 0 { FREE_LENGTH } else { length });
    let sequence = match node.attributes.get("dynamic_axis").sequence_axis() {
        None => "false".into(),
        Some(axis) if axis == "defaultDynamicAxis" => "true".into(),
        Some(axis) => format!("'{}'", plain(&axis)),
    };
    let options =
        unless("sparse", node.attributes.get("is_sparse").flag(), "false") + &unless("sequence", sequence, "false");
    Ok(format!("input({}{options})", list(shape)).into())
}

pub fn stored(saved: &Saved, id: Id) -> Formula {
    let (node, shape) = (&saved[id], saved[id].shape());
    if let Some(numbers) = node.few_numbers(MOST_WRITTEN).filter(|_| !saved.assigned.contains(&id)) {
        return nested(&numbers, &shape).into();
    }
    let options = match node.is_trained() {
        true if !shape.is_empty() => "",
        true => ", init=0",
        false => ", init=0, trainable=false",
    };
    Formula::layer(format!("parameter({}{options})", list(&shape)), vec![("", id)])
}

fn nested(numbers: &[f64], shape: &[usize]) -> String {
    let texts = numbers.iter().map(|&value| number(value)).collect();
    shape.iter().rev().fold(texts, |items: Vec<String>, &length| items.chunks(length).map(list).collect()).concat()
}

pub fn remarks(saved: &Saved) -> Vec<String> {
    let remark = |node: &Node| match node.op.as_str() {
        "Input" if node.shape().contains(&0) => Some(format!(
            "The free axes of {} are given the length {FREE_LENGTH}. To change it, make an experiment with \
             `tallow new FOLDER --model FILE`.",
            node.describe()
        )),
        "BatchNormalization" if node.attributes.get("blendTimeConstant").flag() => Some(format!(
            "In training, {} uses the minibatch's statistics alone, where CNTK blends in the running ones.",
            node.describe()
        )),
        _ => None,
    };
    saved.nodes.iter().filter_map(remark).collect()
}
