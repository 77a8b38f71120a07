//! Metrics over a whole pass. Each boils a minibatch down to two operands, from which `crate::metrics` gathers evidence.

mod classified;

use self::classified::{Classified, Kind};
use super::criteria::{class_entropy, pair};
use super::reductions::Over;
use super::{Call, Function, function, on_same_rows};
use crate::diag::{Error, Result};
use crate::graph::{Rows, Type, Var, broadcast};
use crate::metrics::{Area, Average, Counts, Evidence, Layout, Moments, Ranking, Rate, Ratio, SKIPPED, Then};

const OF_SCORES: &str =
    "output, target, average=None, positive=None, ignore_index=None, axis=0, logits=None, multilabel=None";
const OF_DECISIONS: &str = "output, target, average=None, positive=None, threshold=None, ignore_index=None, axis=0, \
                            logits=None, multilabel=None";

pub const FUNCTIONS: &[Function] = &[
    function(
        "roc_auc",
        OF_SCORES,
        "The area under the ROC curve: the chance that a positive scores higher than a negative. With more than two \
         classes, the `'macro'`, `'weighted'` or `'micro'` `average` of each against the rest, or the class `positive` alone.",
        |c| ranked(c, Area::Roc),
    ),
    function(
        "average_precision",
        OF_SCORES,
        "The area under the precision–recall curve, in steps. Its arguments are those of `roc_auc`.",
        |c| ranked(c, Area::AveragePrecision),
    ),
    function(
        "precision",
        OF_DECISIONS,
        "The share of positive guesses that are right. A guess is the highest class, or a probability of at least \
         `threshold`, by default 0.5. With more than two classes, the `'macro'`, `'weighted'` or `'micro'` `average`, or \
         the class `positive` alone.",
        |c| counted(c, Rate::Precision),
    ),
    function(
        "recall",
        OF_DECISIONS,
        "The share of positive targets that are found. Its arguments are those of `precision`.",
        |c| counted(c, Rate::Recall),
    ),
    function(
        "f1",
        OF_DECISIONS,
        "The harmonic mean of precision and recall; for masks, the Dice score. Its arguments are those of `precision`.",
        |c| counted(c, Rate::F1),
    ),
    function(
        "mean_iou",
        OF_DECISIONS,
        "Intersection over union, averaged over the classes that occur, or of the class `positive`. Pixels whose target \
         is `ignore_index` do not count.",
        |c| counted(c, Rate::Iou),
    ),
    function("rmse", "output, target", "The root of the mean squared difference, over all elements.", |c| {
        let [output, target] = compared(c)?;
        let squares = (output - target).square();
        ratio(c, Then::Root, [squares, squares.filled(1.0)])
    }),
    function(
        "r2",
        "output, target",
        "R²: the share of the target's variance that the output explains. For several elements, the mean of theirs.",
        |c| compared(c).map(|both| c.graph.pass_metric(Evidence::Moments(Moments::new(both[0].width())), both)),
    ),
    function(
        "perplexity",
        "output, target=None, ignore_index=None, axis=0",
        "`exp` of the mean cross-entropy of scores and their target. Without a target, `output` is that cross-entropy \
         already, which saves computing it twice.",
        perplexity,
    ),
    function(
        "ratio_of_sums",
        "numerator, denominator",
        "The sum of one node over that of another, as for a mean over some of the samples. Lower counts as better.",
        |c| ratio(c, Then::Nothing, [of_samples(c, "numerator")?, of_samples(c, "denominator")?]),
    ),
];

/// What scikit-learn and TorchMetrics call them.
const OTHER_NAMES: [(&str, &[&str]); 6] = [
    ("roc_auc", &["auc", "auroc"]),
    ("average_precision", &["ap", "auprc", "pr_auc"]),
    ("f1", &["dice"]),
    ("mean_iou", &["iou", "miou", "jaccard", "jaccard_index"]),
    ("rmse", &["root_mean_squared_error"]),
    ("recall(output, target, average='micro')", &["accuracy"]),
];

/// What to write for a metric that another library has under `name`.
pub fn known_as(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let name = name.trim_end_matches("_score");
    let own = FUNCTIONS.iter().map(|function| function.name).find(|&own| own == name);
    own.or(OTHER_NAMES.iter().find(|(_, others)| others.contains(&name)).map(|&(own, _)| own))
}

fn of_samples<'g>(call: &Call<'_, 'g>, name: &str) -> Result<Var<'g>> {
    let node = call.node(name)?;
    if node.rows() == Rows::One {
        let error =
            Error::input(format!("`{name}` needs a value for each sample, but has one for the whole minibatch"));
        return Err(call.blame(name, error));
    }
    Ok(node)
}

/// The output and the target, of one type.
fn compared<'g>(call: &Call<'_, 'g>) -> Result<[Var<'g>; 2]> {
    of_samples(call, "output")?;
    let [output, target] = on_same_rows(pair(call)?.into())?;
    let both = Type::dense(output.rows(), broadcast(&output.shape(), &target.shape())?);
    Ok([output.expand(&both)?, target.expand(&both)?])
}

/// Each sample's elements are summed first, so that only one number of it is fetched.
fn ratio<'g>(call: &Call<'_, 'g>, then: Then, operands: [Var<'g>; 2]) -> Result<Var<'g>> {
    Ok(call.graph.pass_metric(Evidence::Ratio(Ratio::new(then)), operands.map(|x| x.sum(&x.all_axes()))))
}

fn perplexity<'g>(call: &Call<'_, 'g>) -> Result<Var<'g>> {
    if !call.has("target") {
        let entropy = of_samples(call, "output")?;
        if entropy.width() > 1 || call.has("ignore_index") {
            let error =
                Error::input("without a target, `perplexity` takes only a cross-entropy: one number for each sample");
            return Err(error.hint("for scores, write `perplexity(scores, target)`"));
        }
        return ratio(call, Then::Exp, [entropy, entropy.filled(1.0)]);
    }
    let classified = Classified::read(call)?;
    let Classified { kind: Kind::Classes, output, target: class, axis, .. } = classified else {
        return Err(call.wrong("output", "the scores of two or more classes"));
    };
    let scores = if classified.is_probability { output.log() } else { output };
    let one_hot = classified.distribution.unwrap_or_else(|| output.positions(&[axis]).equal(class));
    let counts = class.greater(SKIPPED);
    let entropy = class_entropy(scores, one_hot, &Over::along(axis))?.only_where(counts);
    ratio(call, Then::Exp, [class.less(SKIPPED).select(f64::NAN, entropy), counts])
}

fn ranked<'g>(call: &Call<'_, 'g>, area: Area) -> Result<Var<'g>> {
    let classified = Classified::read(call)?;
    let (average, axis) = (classified.average(call, true)?, classified.axis);
    let mut operands = [classified.scores(), classified.labels()];
    match average {
        Average::Of(class) if classified.kind != Kind::YesOrNo => {
            operands = operands.map(|x| x.narrow(axis, class..class + 1));
        }
        Average::Of(0) => {
            let [scores, labels] = operands;
            let opposite = if classified.is_probability { 1.0 - scores } else { -scores };
            operands = [opposite, labels.less(0.0).select(labels, 1.0 - labels)];
        }
        Average::Macro | Average::Micro | Average::Weighted if classified.kind == Kind::YesOrNo => {
            return Err(Error::input("one score ranks one class, so there is no `average`").hint("leave it out"));
        }
        _ => {}
    }
    let classes = if average == Average::Micro { 1 } else { operands[0].shape()[axis] };
    let ranking = Ranking::new(area, average == Average::Weighted, classes).of_logits(!classified.is_probability);
    Ok(call.graph.pass_metric(Evidence::Ranking(ranking), operands.map(|x| x.move_axis(axis, x.rank() - 1))))
}

fn counted<'g>(call: &Call<'_, 'g>, rate: Rate) -> Result<Var<'g>> {
    let classified = Classified::read(call)?;
    let (average, axis) = (classified.average(call, rate != Rate::Iou)?, classified.axis);
    let layout =
        if classified.kind == Kind::Labels { Layout::Labels } else { Layout::Classes { ignored: classified.ignored } };
    let operands = [classified.guesses(call, average)?, classified.target_of_guesses()];
    let counts = Counts::new(rate, average, layout, classified.classes());
    Ok(call.graph.pass_metric(Evidence::Counts(counts), operands.map(|x| x.move_axis(axis, x.rank() - 1))))
}
