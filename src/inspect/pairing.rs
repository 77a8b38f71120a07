//! Finds what a network's criteria compare: an output, and its target.

use super::calls::{self, Comparison};
use crate::data::{Preprocessing, planes};
use crate::diag::Result;
use crate::network::{Axes, Definition, Network, Variable};

/// The functions whose first two arguments are an output and its target. The first that a network uses decides.
const COMPARISONS: [(&str, Task); 12] = [
    ("classification_error", Task::Classes),
    ("cross_entropy_with_softmax", Task::Classes),
    ("cross_entropy", Task::Classes),
    (ON_LOGITS, Task::YesOrNo),
    ("binary_cross_entropy", Task::YesOrNo),
    ("weighted_binary_cross_entropy", Task::YesOrNo),
    ("squared_error", Task::Values),
    ("mse", Task::Values),
    ("mae", Task::Values),
    ("huber", Task::Values),
    ("rmse", Task::Values),
    ("r2", Task::Values),
];
const ON_LOGITS: &str = "binary_cross_entropy_with_logits";
/// The keys for arguments that have none of their own.
const ADDED_KEYS: [&str; 2] = ["inspected_output", "inspected_target"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// The output scores classes.
    Classes,
    /// The output is one probability.
    YesOrNo,
    Values,
    /// The output scores classes for each pixel of a mask.
    Pixels,
}

#[derive(Clone)]
pub struct Pairing {
    pub task: Task,
    /// The network, with keys of their own for the two.
    pub network: Network,
    pub output: Variable,
    pub target: Variable,
    /// The input that the target is made from, which says how to show both.
    pub source: Option<Variable>,
}

impl Pairing {
    /// `None` if the criteria compare nothing that can be told.
    pub fn find(network: &Network, criteria: &[String], preprocessing: &Preprocessing) -> Option<Self> {
        let written = comparison(network.definition(), criteria).and_then(|(task, key, arguments)| {
            let (network, [output, target]) = with_keys(network, key, arguments.each_ref().map(String::as_str)).ok()?;
            Self::new(task, &network, &output, &target)
        });
        let found = written.or_else(|| Self::by_shape(network, criteria, preprocessing))?;
        let mask = found.source.as_ref().filter(|input| preprocessing.mask(input.name()).is_some());
        let is_mask = mask.is_some_and(|input| planes(input.shape()) == planes(found.output.shape()));
        Some(Self { task: if is_mask { Task::Pixels } else { found.task }, ..found })
    }

    /// For a loss of the user's own: the network's output, and an input of its size, best one that it does not read.
    fn by_shape(network: &Network, criteria: &[String], preprocessing: &Preprocessing) -> Option<Self> {
        let output = network.outputs(criteria).into_iter().find(|name| !criteria.contains(name))?;
        let read = network.inputs_of(std::slice::from_ref(&output)).ok()?;
        let mut inputs = network.inputs_of(criteria).ok()?;
        inputs.sort_by_key(|input| read.iter().any(|other| other.name() == input.name()));
        inputs.iter().find_map(|input| {
            let has_classes = preprocessing.has_classes(input.name()) && width(input) > 1;
            Self::new(if has_classes { Task::Classes } else { Task::Values }, network, &output, input.name())
        })
    }

    fn new(task: Task, network: &Network, output: &str, target: &str) -> Option<Self> {
        let (output, target) = (network.computed(output).ok()?, network.computed(target).ok()?);
        let has_one_axis = output.shape().contains(&width(&output));
        let task = match task {
            Task::Classes if has_one_axis => Task::Classes,
            Task::YesOrNo if width(&output) == 1 => Task::YesOrNo,
            _ => Task::Values,
        };
        let inputs = network.inputs_of(&[target.name().into()]).ok()?;
        let source = inputs.into_iter().find(|input| width(input) == width(&target) && input.axes() == target.axes());
        let fits = width(&output) == width(&target) && output.axes() == target.axes() && *output.axes() != Axes::None;
        fits.then(|| Self { task, network: network.clone(), output, target, source })
    }

    /// The numbers in a sample of either.
    pub fn width(&self) -> usize {
        width(&self.output)
    }

    /// The output's key, unless it was written inside another.
    pub fn output_name(&self) -> &str {
        if self.output.name() == ADDED_KEYS[0] { "output" } else { self.output.name() }
    }
}

/// One of CNTK's criteria that has `mask` for its target, and so takes its ignored pixels for real ones.
pub fn counting_ignored(network: &Network, criteria: &[String], mask: &str) -> Option<String> {
    let calls = ["cross_entropy_with_softmax", "classification_error"].into_iter();
    let mut calls = calls.filter_map(|function| calls::find(network.definition(), criteria, &[function]));
    calls.find(|(_, call)| call.operands[1] == mask).map(|(_, call)| call.function)
}

fn width(variable: &Variable) -> usize {
    variable.shape().iter().product()
}

/// The most telling comparison behind the criteria, with the key that it stands under and the text of its two arguments.
fn comparison<'a>(definition: &'a Definition, criteria: &[String]) -> Option<(Task, &'a str, [String; 2])> {
    let (rank, Comparison { key, function, operands: [output, target], .. }) =
        calls::find(definition, criteria, &COMPARISONS.map(|(name, _)| name))?;
    let output = if function == ON_LOGITS { format!("sigmoid({output})") } else { output };
    Some((COMPARISONS[rank].1, key, [output, target]))
}

/// A network in which both arguments are keys, and those keys. A layer in an argument gets the values that it has under `key`.
pub(super) fn with_keys(network: &Network, key: &str, arguments: [&str; 2]) -> Result<(Network, [String; 2])> {
    let mut definition = network.definition().clone();
    let names = [0, 1].map(|side| {
        if network.variable(arguments[side]).is_ok() {
            return arguments[side].to_owned();
        }
        definition.entries.extend(Definition::from_expressions([(ADDED_KEYS[side], arguments[side])]).entries);
        ADDED_KEYS[side].to_owned()
    });
    if definition.entries.len() == network.definition().entries.len() {
        return Ok((network.clone(), names));
    }
    let extended = Network::new(definition, network.dtype(), network.seed().0)?;
    for stored in extended.stored() {
        let own = ADDED_KEYS.iter().find_map(|added| stored.name().strip_prefix(added));
        let original = own.map_or(stored.name().to_owned(), |own| format!("{key}{own}"));
        stored.set_value(&network.variable(&original)?.value()?)?;
    }
    Ok((extended, names))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::DType;

    #[test]
    fn finds_what_is_compared() {
        let cases = [
            ("cross_entropy_with_softmax(out, y)", Some((Task::Classes, "out", "y"))),
            ("huber(out, y)", Some((Task::Values, "out", "y"))),
            ("squared_error(target=y, output=out) + 1", Some((Task::Values, "out", "y"))),
            ("squared_error(dense(x, 3), y / 2)", Some((Task::Values, ADDED_KEYS[0], ADDED_KEYS[1]))),
            ("binary_cross_entropy(sigmoid(out), y)", Some((Task::Values, ADDED_KEYS[0], "y"))),
            ("reduce_sum(abs(out - y))", Some((Task::Values, "out", "y"))),
            ("reduce_sum(out)", None),
        ];
        for (loss, expected) in cases {
            let keys = [("x", "input([2])"), ("y", "input([3])"), ("out", "dense(x, 3)"), ("loss", loss)];
            let network = Network::new(Definition::from_expressions(keys), DType::F32, 1).unwrap();
            let pairing = Pairing::find(&network, &["loss".into()], &Preprocessing::default());
            let found = pairing.as_ref().map(|found| (found.task, found.output.name(), found.target.name()));
            assert_eq!(found, expected, "{loss}");
        }
    }
}
