//! Functions that CNTK saves as several ops, and that are clearer, faster or more exact as one.

use super::formula::{Formula, number, unless};
use super::message::Axis;
use super::pattern::{Found, find};
use super::saved::{Id, Saved};

type Rule = fn(&Found) -> Option<Formula>;

const IDIOMS: &[(&str, Rule)] = &[
    (
        "ElementTimes(e, Reciprocal(s)); s = ReduceElements(e, reductionOpName='Sum', reductionKeepDimensions=true);
         e = Exp(Minus(x, m)); m = ReduceElements(x, reductionOpName='Max', reductionKeepDimensions=true)",
        |found| along(found, "softmax"),
    ),
    (
        "Minus(Minus(x, m), Log(s)); m = ReduceElements(x, reductionOpName='Max', reductionKeepDimensions=true);
         s = ReduceElements(Exp(Minus(x, m)), reductionOpName='Sum', reductionKeepDimensions=true)",
        |found| along(found, "log_softmax"),
    ),
    (
        "Minus(s, TransposeTimes(t, x)); s = ReduceElements(x, reductionOpName='LogSum', reductionKeepDimensions=true)",
        |found| {
            are_vectors(found).then(|| format!("cross_entropy_with_softmax({}, {})", found["x"], found["t"]).into())
        },
    ),
    // With any target but a one-hot one, CNTK's error is a fraction.
    ("Minus(1, TransposeTimes(t, Hardmax(x)))", |found| {
        let is_label = are_vectors(found) && found.node("t").attributes.get("is_sparse").flag();
        is_label.then(|| format!("classification_error({}, {})", found["x"], found["t"]).into())
    }),
    ("ElementTimes(x, Reciprocal(c))", |found| {
        let divisor = found.node("c").number().filter(|&divisor| divisor != 0.0 && found.node("c").rank == Some(0))?;
        Some(Formula::infix(found["x"], '/', number(divisor)))
    }),
    ("ElementTimes(x, x)", |found| Some(format!("square({})", found["x"]).into())),
    ("Negate(Floor(Negate(x)))", |found| Some(format!("ceil({})", found["x"]).into())),
    ("LogPlus(x, c); c = 0", |found| {
        (found.node("c").rank == Some(0)).then(|| format!("softplus({})", found["x"]).into())
    }),
    ("Select(Greater(a, b), a, b)", |found| Some(format!("element_max({}, {})", found["a"], found["b"]).into())),
    ("Select(Less(a, b), a, b)", |found| Some(format!("element_min({}, {})", found["a"], found["b"]).into())),
];

pub fn recognize(saved: &Saved, id: Id) -> Option<Formula> {
    IDIOMS.iter().find_map(|(pattern, rule)| rule(&find(saved, id, pattern)?))
}

fn are_vectors(found: &Found) -> bool {
    ["x", "t"].iter().all(|name| found.node(name).rank == Some(1))
}

/// `function` of `x`, along the one static axis that the reductions `m` and `s` have.
fn along(found: &Found, function: &str) -> Option<Formula> {
    let axes = ["m", "s"].map(|name| found.node(name).attributes.one_or_more("axis"));
    let [[axis], [other]] = axes else { return None };
    let Axis::Static(index) = axis.axis() else { return None };
    let implied = if found.node("x").rank == Some(1) { "-1" } else { "" };
    (axis == other).then(|| format!("{function}({}{})", found["x"], unless("axis", index, implied)).into())
}
