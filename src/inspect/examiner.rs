//! Looks into every minibatch of one step, for the samples and the node that went wrong.

use std::cmp::Ordering;

use crate::diag::Result;
use crate::engine::{Depth, Fetched};
use crate::minibatch::Minibatch;
use crate::network::{Network, Variable};
use crate::train::{Event, ProgressWriter, Stage, StepView};

/// How many times larger than for the median sample a node's values must be to stand out.
const STANDING_OUT: f64 = 10.0;

#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Worst first.
    pub samples: Vec<SampleFinding>,
    /// In the order in which they are computed.
    pub nodes: Vec<NodeFinding>,
    /// The parameters that were not finite before the step.
    pub broken_parameters: Vec<String>,
    /// The parameters whose gradients are not finite.
    pub broken_gradients: Vec<String>,
    pub minibatches: Vec<Minibatch>,
    /// One for each stream of the minibatches.
    pub inputs: Vec<Variable>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SampleFinding {
    pub id: u64,
    /// For a sequence, the sum over its steps.
    pub loss: f64,
    /// Whether the first node that is not finite is so for this sample.
    pub is_broken: bool,
    /// Its place among the samples of all the step's minibatches.
    pub position: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeFinding {
    pub name: String,
    /// The largest magnitude for each sample by its position, or NaN if one is not finite.
    pub peaks: Vec<f64>,
    pub is_criterion: bool,
    /// The root mean square of its gradient.
    pub gradient: Option<f64>,
}

impl NodeFinding {
    pub fn is_finite(&self) -> bool {
        self.peaks.iter().all(|peak| peak.is_finite())
    }

    pub fn median_peak(&self) -> f64 {
        let mut peaks = self.peaks.clone();
        peaks.sort_by(f64::total_cmp);
        peaks.get(peaks.len().saturating_sub(1) / 2).copied().unwrap_or(f64::NAN)
    }
}

impl Findings {
    pub fn first_non_finite(&self) -> Option<&str> {
        self.nodes.iter().find(|node| !node.is_finite()).map(|node| node.name.as_str())
    }

    /// Where the backward pass goes wrong although the forward pass does not: the key that turns a finite gradient into
    /// one that is not.
    pub fn first_non_finite_gradient(&self) -> Option<&str> {
        let parameter = self.broken_gradients.last().filter(|_| self.first_non_finite().is_none())?;
        let with_gradients: Vec<_> = self.nodes.iter().filter_map(|node| Some((&node.name, node.gradient?))).collect();
        let last_broken = with_gradients.iter().rposition(|(_, gradient)| gradient.is_nan());
        let reader = last_broken.and_then(|last| with_gradients.get(last + 1)).map(|(name, _)| name.as_str());
        reader.or(Some(parameter.rsplit_once('.').map_or(parameter, |(key, _)| key)))
    }

    /// The first node before the criteria in which the worst sample is far larger than most, and by what factor.
    pub fn first_unusual(&self) -> Option<(&str, f64)> {
        let position = self.samples.first()?.position;
        let factors = self
            .nodes
            .iter()
            .filter(|node| !node.is_criterion)
            .map(|node| (node.name.as_str(), node.peaks[position] / node.median_peak()));
        factors.into_iter().find(|(_, factor)| factor.is_finite() && *factor >= STANDING_OUT)
    }
}

/// The audience of a run that takes a single step.
#[derive(Default)]
pub struct Examiner(Findings);

impl Examiner {
    pub fn finish(self) -> Findings {
        let Self(mut findings) = self;
        if let Some(node) = findings.nodes.iter().find(|node| !node.is_finite()) {
            findings.samples.iter_mut().for_each(|sample| sample.is_broken = node.peaks[sample.position].is_nan());
        }
        findings.samples.sort_by(|a, b| b.is_broken.cmp(&a.is_broken).then(worse_first(a.loss, b.loss)));
        findings
    }
}

/// The names of those that hold a value that is not finite.
pub fn broken_parameters(network: &Network) -> Result<Vec<String>> {
    let file = network.to_file(&Default::default())?;
    let broken = file.non_finite()?;
    Ok(network.parameters().iter().map(Variable::name).filter(|name| broken.contains(name)).map(Into::into).collect())
}

pub(super) fn worse_first(a: f64, b: f64) -> Ordering {
    let badness = |loss: f64| if loss.is_finite() { loss } else { f64::INFINITY };
    badness(b).total_cmp(&badness(a))
}

impl ProgressWriter for Examiner {
    fn write(&mut self, _: &Event) -> Result<()> {
        Ok(())
    }

    fn observe(&mut self, view: &mut StepView) -> Result<()> {
        let (Self(findings), minibatch) = (self, view.minibatch);
        if view.stage == Stage::Updated {
            return Ok(());
        }
        if findings.minibatches.is_empty() {
            findings.broken_parameters = broken_parameters(&view.trainer.network)?;
            findings.inputs = view.stepper.inputs().into();
        }
        let probe = view.stepper.probe(minibatch, Depth::Whole, |node| peaks(node, minibatch.sequences()))?;
        let samples = minibatch.ids.iter().zip(probe.losses).zip(findings.samples.len()..);
        findings.samples.extend(samples.map(|((&id, loss), position)| SampleFinding {
            id,
            loss,
            is_broken: false,
            position,
        }));
        for (index, node) in probe.nodes.into_iter().enumerate() {
            match findings.nodes.get_mut(index) {
                Some(known) => {
                    known.peaks.extend(node.digest);
                    known.gradient =
                        known.gradient.zip(node.gradient).map(|(a, b)| if b > a || b.is_nan() { b } else { a });
                }
                None => findings.nodes.push(NodeFinding {
                    is_criterion: view.trainer.training.criteria.contains(&node.name),
                    name: node.name,
                    peaks: node.digest,
                    gradient: node.gradient,
                }),
            }
        }
        let broken = probe.parameters.into_iter().filter(|parameter| parameter.gradient.is_some_and(f64::is_nan));
        findings.broken_gradients.extend(broken.map(|parameter| parameter.name));
        findings.minibatches.push(minibatch.clone());
        Ok(())
    }
}

fn peaks(node: &Fetched, sequences: usize) -> Vec<f64> {
    let peak = |elements: std::ops::Range<usize>| {
        let mut magnitudes = elements.map(|index| node.stream.values.get(index).abs());
        magnitudes.try_fold(0.0, |peak: f64, next| next.is_finite().then(|| peak.max(next))).unwrap_or(f64::NAN)
    };
    if node.per_sample {
        node.ranges(sequences).map(peak).collect()
    } else {
        vec![peak(0..node.stream.values.len()); sequences]
    }
}
