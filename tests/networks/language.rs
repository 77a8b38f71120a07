//! The names that parameters get, and what mistakes in a network say.

use tallow::diag::Place;
use tallow::dtype::DType;

use crate::support::*;

const BLOCKS: &str = r#"[blocks.unit]; args = ["x"]; a = dense(x, 4, bias=false); out = a * parameter([4]);
    [blocks.pair]; args = ["x"]; out = unit(unit(x))"#;

#[test]
fn parameters_are_named_by_their_path() {
    let cases: &[(&str, &[&str])] = &[
        ("y = dense(x, 2)", &["y.W", "y.b"]),
        ("y = x * parameter([4]) + parameter([4])", &["y", "y.parameter2"]),
        ("y = layer_norm(dense(x, 2))", &["y.W", "y.b", "y.scale", "y.bias"]),
        ("y = dense(dense(x, 2), 2)", &["y.W", "y.b", "y.layer2.W", "y.layer2.b"]),
        ("y = unit(x)", &["y.a.W", "y.out"]),
        ("y = repeat(2, unit, x)", &["y.1.a.W", "y.1.out", "y.2.a.W", "y.2.out"]),
        ("y = pair(x)", &["y.out.1.a.W", "y.out.1.out", "y.out.2.a.W", "y.out.2.out"]),
        ("y = repeat(3, unit, x, share='tied')", &["tied.a.W", "tied.out"]),
        ("a = dense(x, 4); y = dense(a, 4, share='a')", &["a.W", "a.b"]),
        ("y = times_transpose(e, e.E); e = embedding(x, 2)", &["e.E"]),
    ];
    check_all(cases, |(keys, expected)| {
        let parameters = try_network(&format!("x = input([4]); {keys}; {BLOCKS}"), DType::F32)?.parameters();
        let actual: Vec<&str> = parameters.iter().map(|parameter| parameter.name()).collect();
        ensure(actual == *expected, format!("they are {actual:?}"))
    });
}

/// Keys with one mistake; the text that the error points at; a part of its message; and a part of its hint.
const MISTAKES: &[(&str, &str, &str, &str)] = &[
    ("y = rleu(x)", "rleu(x)", "no function `rleu`", "`relu`"),
    ("y = last(s)", "last(s)", "no function", "`sequence.last`"),
    ("y = placeholder([3])", "placeholder([3])", "no function", "`args`"),
    ("hidden = dense(x, 2); y = 2 * hiden", "hiden", "no name", "`hidden`"),
    ("y = dense(x, unit=3)", "unit=3", "no argument `unit`", "`units`"),
    ("y = dense(x)", "dense(x)", "needs its argument `units`", "x, units, bias"),
    ("y = dense(x, 2.5)", "2.5", "a whole number", ""),
    ("y = relu(x + s)", "s", "[4] and [3]", "each pair of axes"),
    ("y = relu(x", "(", "never closed", ""),
    ("y = times(x, parameter([3, 2]))", "times(x, parameter([3, 2]))", "[4] and [3, 2]", "end in [3]"),
    ("y = softmax(reshape(x, [2, 2]))", "softmax(reshape(x, [2, 2]))", "several axes", "`axis=0`"),
    ("y = reduce_sum(x, axis=1)", "axis=1", "no axis 1", "leave out the batch"),
    ("y = lstm(x, 2)", "x", "needs a sequence", "`sequence=true`"),
    ("y = 1 + top_k(x, 2)", "top_k(x, 2)", "2 results", "by index"),
    ("t = input([3], sequence='t'); y = s + t", "t", "different sequence axes", "reconcile_dynamic_axes"),
    ("a = y + x; y = relu(a)", "\"y + x\"", "cycle with no delay", "past_value"),
    ("y = s + sequence.past_value(y) + sequence.future_value(y)", "", "both back and ahead", "each direction"),
    ("y = s + batch_norm(sequence.past_value(y))", "", "inside a recurrence", "before or after"),
    ("y = dense(sequence.unpack(s, 0)[0], 2)", "", "two shapes", "unpacked axis"),
    ("y = assign(x, 1)", "x", "`constant` or a `parameter`", ""),
    ("y = dense(x, 3e9)", "dense(x, 3e9)", "too large", "fewer units"),
    ("y = max_pool(reshape(x, [1, 4]), 3e9, pad=true)", "", "too large", "smaller window"),
    ("y = one_hot(x, 8e8)", "one_hot(x, 8e8)", "the limit is", ""),
    ("y = splice(s, sequence.past_value(y))", "", "into a state of shape", "keep its shape"),
    ("y = repeat(2, unti, x)", "unti", "no block", "`unit`"),
];

#[test]
fn a_mistake_is_told_once_with_its_place_and_a_hint() {
    check_all(MISTAKES, |(keys, place, message, hint)| {
        let text = format!("x = input([4]); s = input([3], sequence=true); {keys}; z = y * 2; {BLOCKS}");
        let error = try_network(&text, DType::F32).err().ok_or("there is no error")?;
        let [one] = &error.diagnostics[..] else { return Err(error.into()) };
        let is_placed = matches!(&one.place, Some(Place::Span(span)) if place.is_empty() || span.text() == *place);
        let hints = one.hint.as_deref().unwrap_or_default().contains(hint);
        ensure(is_placed && one.message.contains(message) && hints, error.to_string())
    });
}

#[test]
fn independent_mistakes_are_told_together() {
    let text = r#"x = input([4]); a = rleu(x); b = dense(x); c = a + b; [blocks.own]; args = ["x"]; out = own(x)"#;
    assert_eq!(try_network(text, DType::F32).err().unwrap().diagnostics.len(), 3);
}

#[test]
fn data_that_does_not_fit_names_the_key_and_the_cause() {
    let cases = [
        ("positions(s, 4)", "room for only 4"),
        ("gather(parameter([2, 2]), s * 9)", "out of range"),
        ("reconcile_dynamic_axes(s, sequence.slice(s, 1, 0))", "equally long"),
        ("forward_backward(ones_like(s) * [2, 0, 0], s, 2)", "cannot be aligned"),
        ("times_transpose(s, random_sample([1, -1, 3], 2, true))", "negative"),
    ];
    check_all(cases, |(expression, cause)| {
        let network = try_network(&format!("s = input([3], sequence=true); y = {expression}"), DType::F32)?;
        let error = predict(&planned(1), &network, IDS).err().ok_or("there is no error")?.to_string();
        ensure(error.contains(cause) && error.contains("in `y`"), error)
    });
}
