//! What each threshold costs a classifier: the ROC and precision–recall curves of its classes over a reader.
//!
//! They come from the evidence of a `roc_auc` that is added to the network, and so agree with the run's metrics.

use std::ops::ControlFlow;

use super::calls::{self, Comparison};
use super::pairing::with_keys;
use crate::data::{Dataset, Preprocessing};
use crate::diag::{Error, Result};
use crate::engine::{Engine, Evaluator};
use crate::metrics::{Area, Cut, Evidence, Ranking};
use crate::network::Network;
use crate::train::{Control, Usage, evaluate};

/// The functions that make a network a classifier, each with what it implies. The first that it uses decides.
const CLASSIFYING: [(&str, &str); 12] = [
    ("roc_auc", ""),
    ("average_precision", ""),
    ("f1", ""),
    ("precision", ""),
    ("recall", ""),
    ("mean_iou", ""),
    ("cross_entropy", ""),
    ("cross_entropy_with_softmax", ""),
    ("classification_error", ""),
    ("binary_cross_entropy_with_logits", ", multilabel=true"),
    ("binary_cross_entropy", ON_PROBABILITIES),
    ("weighted_binary_cross_entropy", ON_PROBABILITIES),
];
const ON_PROBABILITIES: &str = ", multilabel=true, logits=false";
/// The arguments that say how to read an output and its target.
const PASSED_ON: [&str; 4] = ["ignore_index", "axis", "logits", "multilabel"];
/// A vocabulary would take more memory than its curves are worth.
const MOST_CLASSES: usize = 1000;
/// A cut is kept if it moves a curve by this share of its side.
const RESOLUTION: f64 = 0.002;

/// One class against the rest. There are targets of both.
#[derive(Clone, Debug)]
pub struct Tradeoff {
    pub class: String,
    pub roc_auc: f64,
    pub average_precision: f64,
    /// The last cut, which takes everything for positive.
    pub all: Cut,
    /// The cut with the highest F1.
    pub best: Cut,
    /// Those that can be told apart in a picture, the highest threshold first.
    pub cuts: Vec<Cut>,
}

impl Tradeoff {
    /// One for each class that has curves. `None` if the network is no classifier.
    pub fn of_classes(
        engine: &Engine,
        (network, usage, preprocessing): (&Network, &Usage, &Preprocessing),
        dataset: &Dataset,
        control: &Control,
    ) -> Result<Option<Vec<Self>>> {
        let Some((rank, comparison)) =
            calls::find(network.definition(), &usage.criteria, &CLASSIFYING.map(|(name, _)| name))
        else {
            return Ok(None);
        };
        let (network, area, target) = with_area(network, &comparison, CLASSIFYING[rank].1)?;
        let Some(Evidence::Ranking(empty)) = network.computed(&area)?.pass_metric().cloned() else { return Ok(None) };
        let classes = empty.classes();
        if classes > MOST_CLASSES {
            return Err(Error::input(format!("curves are drawn for up to {MOST_CLASSES} classes, not for {classes}")));
        }
        let inputs = network.inputs_of(&[target])?;
        let names = inputs.iter().find_map(|input| preprocessing.class_names(input.name()));
        let names = names.filter(|names| names.len() == classes.max(2)).unwrap_or_default();
        let name = |class: usize| names.get(class).cloned().unwrap_or_else(|| class.to_string());

        let mut evaluator = Evaluator::new(engine, &network, &[area], &[])?;
        let ranking = engine.install(|| gather(empty, &mut evaluator, dataset, usage, control))?;
        let each = ranking.cuts().flat_map(|cuts| (classes == 1).then(|| opposite(&cuts)).into_iter().chain([cuts]));
        Ok(Some(each.enumerate().filter_map(|(class, cuts)| Self::new(name(class), &cuts)).collect()))
    }

    fn new(class: String, cuts: &[Cut]) -> Option<Self> {
        let (roc_auc, average_precision) = (Area::Roc.under(cuts).ok()?, Area::AveragePrecision.under(cuts).ok()?);
        let all = *cuts.last()?;
        let mut tradeoff = Self { class, roc_auc, average_precision, all, best: all, cuts: Vec::new() };
        tradeoff.best = *cuts.iter().max_by(|a, b| tradeoff.f1(**a).total_cmp(&tradeoff.f1(**b)))?;
        let place = |cut: Cut| [tradeoff.recall(cut), tradeoff.false_positive_rate(cut), cut.precision()];
        let mut kept = cuts.to_vec();
        kept.dedup_by(|next, last| {
            let is_near = place(*next).iter().zip(place(*last)).all(|(a, b)| (a - b).abs() < RESOLUTION);
            is_near && ![all, tradeoff.best].contains(&*next)
        });
        kept.shrink_to_fit();
        Some(Self { cuts: kept, ..tradeoff })
    }

    pub fn recall(&self, cut: Cut) -> f64 {
        cut.positives as f64 / self.all.positives as f64
    }

    pub fn false_positive_rate(&self, cut: Cut) -> f64 {
        cut.negatives as f64 / self.all.negatives as f64
    }

    pub fn f1(&self, cut: Cut) -> f64 {
        2.0 * cut.positives as f64 / (cut.positives + cut.negatives + self.all.positives) as f64
    }
}

/// Of two classes, the first one's cuts from those of the second.
fn opposite(cuts: &[Cut]) -> Vec<Cut> {
    let all = cuts.last().copied().unwrap_or_default();
    let cut = |index: usize| {
        let above = cuts[..index].last().copied().unwrap_or_default();
        let (positives, negatives) = (all.negatives - above.negatives, all.positives - above.positives);
        Cut { threshold: 1.0 - cuts[index].threshold, positives, negatives }
    };
    (0..cuts.len()).rev().map(cut).collect()
}

/// The network with a `roc_auc` of what `comparison` compares, and the keys of that and of the target.
fn with_area(network: &Network, comparison: &Comparison, implied: &str) -> Result<(Network, String, String)> {
    let Comparison { key, operands: [output, target], keywords, .. } = comparison;
    let passed = keywords.iter().filter(|(name, _)| PASSED_ON.contains(&name.as_str()));
    let passed: String = passed.map(|(name, value)| format!(", {name}={value}")).collect();
    let call = format!("roc_auc({output}, {target}{passed}{implied})");
    let (network, [area, target]) = with_keys(network, key, [call.as_str(), target.as_str()])?;
    Ok((network, area, target))
}

fn gather(
    mut ranking: Ranking,
    evaluator: &mut Evaluator,
    dataset: &Dataset,
    usage: &Usage,
    control: &Control,
) -> Result<Ranking> {
    let evaluated = evaluate(evaluator, &[], dataset, usage.minibatch, |_, evaluation| {
        if let Some(Evidence::Ranking(more)) = &evaluation.totals[0].evidence {
            ranking.merge(more);
        }
        Ok(if control.is_stopping() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    evaluated.ok_or_else(|| Error::run("ranking the samples was stopped"))?;
    ranking.flaw().map_or(Ok(ranking), |flaw| Err(Error::input(format!("there are no curves: {flaw}"))))
}
