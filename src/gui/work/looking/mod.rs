//! What the errands do: they turn verdicts, explanations and activations into what the views draw.

mod closeup;
mod mosaic;

pub use self::closeup::closeup;
use crate::data::explore::{Content, Legend, Sample, Sampler};
use crate::diag::Result;
use crate::engine::{Evaluator, Fetched};
use crate::experiment::Study;
use crate::experiment::replay::Explanation;
use crate::gui::model::inspection::{Explained, Judged, Listed, Residual};
use crate::inspect::{Guess, NodeFinding, Pairing, Task, Verdicts};
use crate::network::Network;
use crate::train::{Control, reader_inputs};

/// More cells would be too small to read or to hit.
const MOST_CLASSES: usize = 30;
const MOST_RESIDUALS: usize = 4000;
const MOST_LISTED: usize = 120;

/// The values of a sample's output, and of its target.
type Pair = [Vec<f64>; 2];

pub fn judge(study: Study, control: &Control) -> Result<Judged> {
    let verdicts = study.judge(control)?;
    let confusion = verdicts.confusion();
    let mut mistakes = vec![0; verdicts.classes];
    for (&(target, output), count) in confusion.iter().filter(|((target, output), _)| target != output) {
        [target, output].into_iter().for_each(|class| mistakes[class] += count);
    }
    let mut classes: Vec<usize> = (0..verdicts.classes).collect();
    classes.sort_by_key(|&class| std::cmp::Reverse(mistakes[class]));
    classes.truncate(MOST_CLASSES);
    classes.sort_unstable();
    Ok(Judged {
        sampler: Sampler::new(&study.dataset, &study.preprocessing),
        ranking: verdicts.worst_first(None).iter().map(|sample| sample.id).collect(),
        residuals: residuals(&verdicts),
        study,
        verdicts,
        confusion,
        classes,
    })
}

fn residuals(verdicts: &Verdicts) -> Vec<Residual> {
    let samples = verdicts.samples.iter().filter(|_| verdicts.classes == 0);
    let each = samples.flat_map(|sample| {
        verdicts.guesses(sample).iter().map(|&Guess { target, output }| Residual { id: sample.id, target, output })
    });
    let size = |residual: &Residual| (residual.output - residual.target).abs();
    let mut all: Vec<Residual> = each.filter(|residual| size(residual).is_finite()).collect();
    all.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let (largest, rest) = all.split_at(all.len().min(MOST_RESIDUALS / 20));
    largest.iter().chain(rest.iter().step_by(rest.len().div_ceil(MOST_RESIDUALS).max(1))).copied().collect()
}

/// The worst samples of a cell of the confusion matrix, or of all.
pub fn list(judged: &Judged, cell: Option<(usize, usize)>) -> Result<Listed> {
    let is_in_cell = |guess: &Guess| cell == Some((guess.target as usize, guess.output as usize));
    let all = judged.verdicts.worst_first(cell.map(|_| &is_in_cell as _));
    let (ids, losses): (Vec<u64>, _) = all.iter().take(MOST_LISTED).map(|sample| (sample.id, sample.loss)).unzip();
    Ok(Listed { samples: with_outputs(judged, &ids)?.0, losses, count: all.len() })
}

/// The samples, each with the model's output after its inputs; and the outputs and the targets as numbers.
fn with_outputs(judged: &Judged, ids: &[u64]) -> Result<(Vec<Sample>, Vec<Pair>)> {
    let mut samples = judged.sampler.fetch(ids)?;
    let Some(pairing) = &judged.study.pairing else { return Ok((samples, Vec::new())) };
    let Pairing { network, output, target, source, .. } = pairing;
    let [outputs, targets] = &values(&judged.study, network, &[output.name().into(), target.name().into()], ids)?[..]
    else {
        return Ok((samples, Vec::new()));
    };
    let plain = Legend::plain("", output.shape(), outputs.sequence);
    let legend = source.as_ref().and_then(|input| judged.sampler.legend(input.name())).unwrap_or(&plain);
    let numbers = |node: &Fetched, range: std::ops::Range<usize>| range.map(|at| node.stream.values.get(at)).collect();
    let pairs: Vec<Pair> =
        outputs.ranges(ids.len()).map(|range| [numbers(outputs, range.clone()), numbers(targets, range)]).collect();
    let is_computed = source.as_ref().is_none_or(|input| input.name() != target.name());
    for (sample, [output, target]) in samples.iter_mut().zip(&pairs) {
        // A scaled picture or label looks as its input does, but scaled numbers do not.
        let target = is_computed.then(|| legend.output("target", target));
        sample.parts.extend(target.filter(|part| matches!(part.content, Content::Row(_) | Content::Curves { .. })));
        sample.add(legend.output(
            if matches!(pairing.task, Task::Classes | Task::Pixels) { "predicted" } else { pairing.output_name() },
            output,
        ));
    }
    Ok((samples, pairs))
}

/// Of some nodes, for the samples with these ids. Nothing if there are none.
fn values(study: &Study, network: &Network, nodes: &[String], ids: &[u64]) -> Result<Vec<Fetched>> {
    let mut evaluator = Evaluator::new(&study.engine, network, &[], nodes)?;
    let minibatch = study.dataset.pick(&reader_inputs(evaluator.inputs()), ids)?;
    Ok(evaluator.evaluate(&minibatch)?.map(|evaluation| evaluation.outputs).unwrap_or_default())
}

pub fn explained(explanation: &Explanation) -> Explained {
    let (findings, mut samples) = (&explanation.findings, explanation.samples());
    samples.truncate(MOST_LISTED);
    let worst = findings.samples.first().map(|sample| sample.position);
    let node = |node: &NodeFinding| {
        (node.name.clone(), [worst.map(|position| node.peaks[position]), Some(node.median_peak()), node.gradient])
    };
    let losses = findings.samples.iter().map(|sample| sample.loss).collect();
    Explained {
        loss: explanation.loss,
        summary: explanation.summary(),
        agreement: explanation.agreement,
        listed: Listed { samples, losses, count: findings.samples.len() },
        culprit: explanation.culprit().map(Into::into),
        nodes: findings.nodes.iter().map(node).collect(),
    }
}
