//! The pieces that are one of Tallow's layers. A layer declares its weights itself, so it is used only where nothing
//! else refers to them; otherwise the piece is translated an op at a time, which computes the same.

use super::formula::{Formula, alike, number, unless};
use super::pattern::{Found, find};
use super::saved::{Id, Saved};
use super::windows::Geometry;

const LSTM: &str = "ElementTimes(Sigmoid(Gate(g, 3)), Tanh(c));
    c = Plus(ElementTimes(Sigmoid(Gate(g, 2)), Delay(c, 0, offset=1)), ElementTimes(Sigmoid(Gate(g, 0)), Tanh(Gate(g, 1))));
    g = Plus(Plus(b, Times(W, x)), Times(H, Delay(y, 0, offset=1)))";
const GRU: &str =
    "Plus(ElementTimes(Minus(1, z), Tanh(Plus(Gate(p, 2), Times(H1, ElementTimes(h, r))))), ElementTimes(z, h));
    z = Sigmoid(Plus(Gate(p, 0), Gate(q, 0))); r = Sigmoid(Plus(Gate(p, 1), Gate(q, 1)));
    p = Plus(b, Times(W, x)); q = Times(H, h); h = Delay(y, 0, offset=1)";
const RNN: &str = "Tanh(Plus(Plus(Times(W, x), Times(H, Delay(y, 0, offset=1))), b))";

/// The names that CNTK's layers give to parameters. Any other is its author's, and is kept as a key.
const USUAL_NAMES: [&str; 8] = ["", "W", "b", "E", "H", "H1", "scale", "bias"];

pub fn recognize(saved: &Saved, id: Id) -> Option<Formula> {
    [recurrent, dense, convolution, batch_norm].iter().find_map(|rule| rule(saved, id))
}

/// Those of `names` that the pattern has, if they are parameters that belong to this piece alone.
fn weights(found: &Found, names: &[&'static str]) -> Option<Vec<(&'static str, Id)>> {
    let weights: Vec<_> = names.iter().filter_map(|&name| Some((name, found.get(name)?))).collect();
    let is_plain = |(at, (name, id)): (usize, &(&str, Id))| {
        let node = found.node(name);
        node.is_trained()
            && USUAL_NAMES.contains(&node.name.as_str())
            && weights[..at].iter().all(|other| other.1 != *id)
    };
    (weights.iter().enumerate().all(is_plain) && found.owns(weights.iter().map(|&(_, id)| id))).then_some(weights)
}

/// The length of the result, if `W` takes all axes of `x` to one.
fn units(found: &Found) -> Option<usize> {
    let shape = found.node("W").shape();
    shape.last().copied().filter(|_| found.node("x").rank == Some(shape.len() - 1))
}

fn recurrent(saved: &Saved, id: Id) -> Option<Formula> {
    let cells = [("lstm", LSTM, 4), ("gru", GRU, 3), ("rnn", RNN, 1)];
    let directions = [("PastValue", false), ("FutureValue", true)];
    let mut choices = cells.iter().flat_map(|cell| directions.map(|direction| (cell, direction)));
    choices.find_map(|(&(function, pattern, gates), (delay, is_backward))| {
        let found = find(saved, id, &pattern.replace("Delay", delay))?;
        let (lines, state) = (units(&found)?, found.node("H").shape());
        let fits = state.len() == 2 && state[0] * gates == lines && found.node("b").shape() == [lines];
        let text = format!("{function}({}, {}{})", found["x"], lines / gates, unless("backward", is_backward, "false"));
        Some(Formula::layer(text, weights(&found, &["W", "H", "H1", "b"]).filter(|_| fits)?))
    })
}

fn dense(saved: &Saved, id: Id) -> Option<Formula> {
    let found = ["Plus(t, b); t = Times(W, x, outputRank=1)", "Times(W, x, outputRank=1)"]
        .iter()
        .find_map(|pattern| find(saved, id, pattern))?;
    let (x, units, weights) = (found["x"], units(&found)?, weights(&found, &["W", "b"])?);
    let product = &saved[found.get("t").unwrap_or(id)];
    if product.attributes.get("inferInputRankToMap").integer() == -2 {
        return None;
    }
    match found.get("b") {
        Some(bias) => (saved[bias].shape() == [units]).then(|| Formula::layer(format!("dense({x}, {units})"), weights)),
        None if found.node("W").name == "E" && saved[x].rank == Some(1) => {
            Some(Formula::layer(format!("embedding({x}, {units})"), vec![("E", found["W"])]))
        }
        None => Some(Formula::layer(format!("dense({x}, {units}, bias=false)"), weights)),
    }
}

fn convolution(saved: &Saved, id: Id) -> Option<Formula> {
    let found = ["Plus(c, b); c = Convolution(W, x)", "Convolution(W, x)"]
        .iter()
        .find_map(|pattern| find(saved, id, pattern))?;
    let (weights, shape) = (weights(&found, &["W", "b"])?, found.node("W").shape());
    let geometry = Geometry::of_convolution(&saved[found.get("c").unwrap_or(id)]).ok()?;
    if !(3..=5).contains(&shape.len()) || shape.len() != geometry.size.len() + 2 || !geometry.suits_layer() {
        return None;
    }
    let (function, filters) = if geometry.is_transposed { ("conv_transpose", shape[1]) } else { ("conv", shape[0]) };
    let is_per_filter = |bias: Id| saved[bias].shape() == [vec![filters], vec![1; geometry.size.len()]].concat();
    let (size, pace) = (alike(&shape[2..]), geometry.pace("pad", "false"));
    let text = format!(
        "{function}({}, {filters}, {size}{pace}{})",
        found["x"],
        unless("bias", found.get("b").is_some(), "true")
    );
    found.get("b").is_none_or(is_per_filter).then(|| Formula::layer(text, weights))
}

fn batch_norm(saved: &Saved, id: Id) -> Option<Formula> {
    let found = find(saved, id, "BatchNormalization(x, scale, bias, running_mean, running_variance, running_count)")?;
    let statistics = ["running_mean", "running_variance", "running_count"].map(|name| (name, found[name]));
    let is_own = statistics.iter().all(|&(_, id)| saved[id].has_value() && saved[id].uses == 1);
    let attributes = &saved[id].attributes;
    let is_per_channel = attributes.get("spatial").flag() || found.node("x").rank == Some(1);
    let vectors = ["scale", "bias", "running_mean", "running_variance"].map(|name| found.node(name).shape());
    let fits = is_own && is_per_channel && vectors.iter().all(|shape| shape.len() == 1 && *shape == vectors[0]);
    let text = format!(
        "batch_norm({}{}{})",
        found["x"],
        unless("time_constant", number(attributes.get("normalizationTimeConstant").number()), "5000"),
        unless("epsilon", number(attributes.get("epsilon").number()), "1e-5"),
    );
    Some(Formula::layer(text, [weights(&found, &["scale", "bias"]).filter(|_| fits)?, statistics.into()].concat()))
}
