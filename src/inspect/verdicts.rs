//! How a model does on each sample of a reader.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::examiner::worse_first;
use super::{Pairing, Task};
use crate::data::{Dataset, IGNORED, MaskValues, Preprocessing, best_classes, planes};
use crate::diag::{Error, Result};
use crate::engine::{Engine, Evaluator, Fetched};
use crate::network::Network;
use crate::train::{Control, Usage, evaluate};

/// Of a large output, such as an image, only so many elements of each sample are kept.
const MOST_VALUES_A_SAMPLE: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Verdicts {
    /// `None` if the criteria compare no output with a target. There are no guesses then.
    pub task: Option<Task>,
    /// In the order of the file.
    pub samples: Vec<Verdict>,
    /// 0 unless the task is to classify.
    pub classes: usize,
    class_names: Vec<String>,
    guesses: Vec<Guess>,
    /// For masks: the pixels that have each pair of a target's and an output's class.
    pixels: BTreeMap<(usize, usize), usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub id: u64,
    /// For a sequence, the sum over its steps.
    pub loss: f64,
    guesses: Range<usize>,
}

/// Two classes by their numbers, or two values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guess {
    pub target: f32,
    pub output: f32,
}

impl Verdicts {
    /// Runs over all of `dataset`, which has the inputs of the criteria. A stop makes it fail.
    pub fn reach(
        engine: &Engine,
        (network, usage, preprocessing): (&Network, &Usage, &Preprocessing),
        pairing: Option<&Pairing>,
        dataset: &Dataset,
        control: &Control,
    ) -> Result<Self> {
        let criteria =
            usage.criteria.get(..1).ok_or_else(|| Error::input("there is no loss to judge the samples by"))?;
        let nodes =
            pairing.iter().flat_map(|pairing| [&pairing.output, &pairing.target]).map(|node| node.name().into());
        let network = pairing.map_or(network, |pairing| &pairing.network);
        let mut evaluator = Evaluator::with_shares(engine, network, &criteria[0], &nodes.collect::<Vec<_>>())?;
        let mut verdicts = pairing.map(|pairing| Self::for_pairing(pairing, preprocessing)).unwrap_or_default();
        let evaluated = engine.install(|| {
            evaluate(&mut evaluator, criteria, dataset, usage.minibatch, |minibatch, evaluation| {
                verdicts.add(&minibatch.ids, &evaluation.outputs);
                Ok(if control.is_stopping() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
        })?;
        evaluated.map(|_| verdicts).ok_or_else(|| Error::run("judging the samples was stopped"))
    }

    fn for_pairing(pairing: &Pairing, preprocessing: &Preprocessing) -> Self {
        let classes = match pairing.task {
            Task::Classes => pairing.width(),
            Task::YesOrNo => 2,
            Task::Pixels => planes(pairing.output.shape()).map_or(2, |(channels, _)| channels.max(2)),
            Task::Values => 0,
        };
        let names = pairing.source.as_ref().and_then(|input| preprocessing.class_names(input.name()));
        Self { task: Some(pairing.task), classes, class_names: names.unwrap_or_default().into(), ..Self::default() }
    }

    /// `fetched` has the losses, and then perhaps the outputs and the targets.
    fn add(&mut self, ids: &[u64], fetched: &[Fetched]) {
        let mut ranges = fetched.get(1).map(|output| output.ranges(ids.len()));
        for (row, &id) in ids.iter().enumerate() {
            let start = self.guesses.len();
            if let (Some(elements), [_, output, target]) = (ranges.as_mut().and_then(Iterator::next), fetched) {
                self.guess(id, elements, output, target);
            }
            self.samples.push(Verdict {
                id,
                loss: fetched[0].stream.values.get(row),
                guesses: start..self.guesses.len(),
            });
        }
    }

    fn guess(&mut self, id: u64, elements: Range<usize>, output: &Fetched, target: &Fetched) {
        let both = |read: &dyn Fn(&Fetched) -> f32| Guess { target: read(target), output: read(output) };
        let width = output.shape.iter().product::<usize>();
        match self.task {
            Some(Task::Classes) => self.guesses.extend(elements.step_by(width).map(|start| {
                both(&|node| {
                    let score = |class: usize| node.stream.values.get(start + class);
                    (0..width).fold(0, |best, class| if score(class) > score(best) { class } else { best }) as f32
                })
            })),
            Some(Task::YesOrNo) => {
                self.guesses.extend(elements.map(|at| both(&|node| f32::from(node.stream.values.get(at) >= 0.5))));
            }
            Some(Task::Pixels) => self.guess_pixels(elements, output, target),
            _ => {
                // Starting from another element in each sample covers all of them.
                let stride = elements.len().div_ceil(MOST_VALUES_A_SAMPLE).max(1);
                let kept = elements.skip(id as usize % stride).step_by(stride);
                self.guesses.extend(kept.map(|at| both(&|node| node.stream.values.get(at) as f32)));
            }
        }
    }

    fn guess_pixels(&mut self, elements: Range<usize>, output: &Fetched, target: &Fetched) {
        let channels = planes(&output.shape).map_or(1, |(channels, _)| channels);
        let [targets, outputs] =
            [(target, MaskValues::Target), (output, MaskValues::Probabilities)].map(|(node, kind)| {
                best_classes(&Vec::from_iter(elements.clone().map(|at| node.stream.values.get(at))), channels, kind)
            });
        let mut counts = BTreeMap::new();
        let counted = targets.into_iter().zip(outputs).filter(|&(target, _)| target != IGNORED);
        counted.for_each(|pair| *counts.entry(pair).or_insert(0) += 1);
        for ((target, output), count) in counts {
            *self.pixels.entry((target.into(), output.into())).or_default() += count;
            self.guesses.push(Guess { target: target.into(), output: output.into() });
        }
    }

    /// Whether a sample is simply right or wrong. A mask hardly ever is all right.
    pub fn are_labels(&self) -> bool {
        self.classes > 0 && self.task != Some(Task::Pixels)
    }

    /// For classes, one for each step of the sample. For a mask, each pair of classes that its pixels have.
    pub fn guesses(&self, sample: &Verdict) -> &[Guess] {
        &self.guesses[sample.guesses.clone()]
    }

    /// Whether every step has the right class. `None` unless the task is to classify.
    pub fn is_right(&self, sample: &Verdict) -> Option<bool> {
        self.are_labels().then(|| self.guesses(sample).iter().all(|guess| guess.output == guess.target))
    }

    pub fn class_name(&self, class: usize) -> String {
        self.class_names.get(class).cloned().unwrap_or_else(|| class.to_string())
    }

    /// The samples that have a guess for which `is_wanted` holds, or all if it is `None`; worst first.
    pub fn worst_first(&self, is_wanted: Option<&dyn Fn(&Guess) -> bool>) -> Vec<&Verdict> {
        let has = |sample: &&Verdict| is_wanted.is_none_or(|is_wanted| self.guesses(sample).iter().any(is_wanted));
        let mut samples: Vec<_> = self.samples.iter().filter(has).collect();
        samples.sort_by(|a, b| worse_first(a.loss, b.loss));
        samples
    }

    /// How often each pair of a target's and an output's class occurs, where it does at all.
    pub fn confusion(&self) -> BTreeMap<(usize, usize), usize> {
        let mut counts = self.pixels.clone();
        for guess in self.guesses.iter().filter(|_| self.are_labels()) {
            *counts.entry((guess.target as usize, guess.output as usize)).or_default() += 1;
        }
        counts
    }
}
