//! Explains one step of a run: its samples by their losses, and the first node that went wrong.

use std::num::NonZeroU64;

use super::{Agreement, Need, Point, Replay};
use crate::data::explore::{Sample, Sampler};
use crate::diag::{Error, Place, Result, Span, quoted};
use crate::engine::Engine;
use crate::experiment::{Audience, Experiment};
use crate::format;
use crate::inspect::{Examiner, Findings, SampleFinding};
use crate::run::files::shell_word;
use crate::run::{History, Run};
use crate::train::{Data, Event, Halt, Number, Phase, Scope, reader_inputs};

/// The most samples that a message names.
const NAMED_SAMPLES: usize = 5;

pub struct Explanation {
    pub step: u64,
    /// The mean over the step's samples.
    pub loss: f64,
    pub findings: Findings,
    /// The earlier step in which the run had met a value that is not finite, if it had.
    pub diverged_before: Option<u64>,
    pub agreement: Agreement,
    data: Data,
    /// By the samples' positions.
    places: Vec<Option<Place>>,
    experiment: Experiment,
}

/// Replays a step. The run may be live.
pub fn explain(run: &Run, step: u64, engine: &Engine, audience: &Audience) -> Result<Explanation> {
    let history = History::read(run)?;
    history.check_step(step, 1)?;
    let (explanation, agreement) =
        Replay::new(&history, engine, audience, Need::Weights)?.reach(step - 1, |replay, mut point, witness| {
            let (loss, findings) = examine(&mut point)?;
            let (data, experiment) = (point.trainer.data.clone(), point.experiment.clone());
            // Going on to the next recorded loss checks the step itself.
            if let Some(update) = history.report_from(Phase::Train, Scope::Update, step) {
                replay.advance(point, update.step, witness)?;
            }
            let places = findings.minibatches.iter().flat_map(|minibatch| data.train.places(&minibatch.ids)).collect();
            let diverged_before = history.diverged_step().filter(|&diverged| diverged < step);
            Ok(Explanation {
                step,
                loss,
                findings,
                diverged_before,
                agreement: Agreement::default(),
                places,
                data,
                experiment,
            })
        })?;
    Ok(Explanation { agreement, ..explanation })
}

/// Takes the next step under an examiner, and leaves `point` where it was.
fn examine(point: &mut Point) -> Result<(f64, Findings)> {
    let (before, training) = (point.snapshot.clone(), point.trainer.training.clone());
    let unreported = |point: &mut Point| point.snapshot.as_mut()?.state.take_unreported(&training.criteria);
    unreported(point);
    point.trainer.training.report_steps = NonZeroU64::MAX;
    // One worker sees all samples of the step.
    let engine = point.trainer.engine.clone();
    point.trainer.engine = engine.with_workers(1)?;
    let mut examiner = Examiner::default();
    point.run_to(Halt { step: point.step() + 1, settles: false }, &mut examiner)?;
    let loss = unreported(point).and_then(|(metrics, _)| metrics.get(&training.criteria[0]));
    (point.snapshot, point.trainer.training, point.trainer.engine) = (before, training, engine);
    Ok((loss.unwrap_or(f64::NAN), examiner.finish()))
}

impl Explanation {
    pub fn place_of(&self, sample: &SampleFinding) -> Option<&Place> {
        self.places[sample.position].as_ref()
    }

    /// Such as `train.csv:14`.
    pub fn name_of(&self, sample: &SampleFinding) -> String {
        Sample { id: sample.id, place: self.place_of(sample).cloned(), parts: Vec::new() }.origin()
    }

    /// Those of the findings, as the network got them.
    pub fn samples(&self) -> Vec<Sample> {
        let (sampler, inputs) =
            (Sampler::new(&self.data.train, &self.data.preprocessing), reader_inputs(&self.findings.inputs));
        let all: Vec<_> =
            self.findings.minibatches.iter().flat_map(|minibatch| sampler.samples(minibatch, &inputs)).collect();
        self.findings.samples.iter().map(|sample| all[sample.position].clone()).collect()
    }

    /// The node that the findings point at, if any.
    pub fn culprit(&self) -> Option<&str> {
        let findings = &self.findings;
        findings
            .first_non_finite()
            .or(findings.first_non_finite_gradient())
            .or(findings.first_unusual().map(|found| found.0))
    }

    /// What went wrong, in a sentence or two.
    pub fn summary(&self) -> String {
        let earlier = self.diverged_before.map(|step| format!(" The run had diverged in step {step}."));
        self.non_finite().unwrap_or_else(|| self.worst_sample()) + &earlier.unwrap_or_default()
    }

    fn non_finite(&self) -> Option<String> {
        let Findings { samples, broken_parameters, .. } = &self.findings;
        let weights = (!broken_parameters.is_empty()).then(|| {
            let more = if broken_parameters.len() > 3 { " and others" } else { "" };
            format!(
                "Before this step, {}{more} had become not finite.",
                quoted(&broken_parameters[..broken_parameters.len().min(3)])
            )
        });
        let node = self.findings.first_non_finite().map(|node| {
            let broken: Vec<_> = samples.iter().filter(|sample| sample.is_broken).collect();
            let names: Vec<_> = broken.iter().take(NAMED_SAMPLES).map(|sample| self.name_of(sample)).collect();
            let more = broken.len() - names.len();
            let more = if more > 0 { format!(" and {more} more") } else { String::new() };
            let (count, names) = (broken.len(), names.join(", "));
            format!(
                "`{node}` is the first node that is not finite, for {count} of the {} samples: {names}{more}.",
                samples.len()
            )
        });
        let gradient = self.findings.first_non_finite_gradient();
        let gradient = gradient.map(|node| format!("All values are finite, but the gradient through `{node}` is not."));
        [node, gradient, weights].into_iter().flatten().reduce(|all, next| format!("{all} {next}"))
    }

    fn worst_sample(&self) -> String {
        let samples = &self.findings.samples;
        let Some(worst) = samples.first() else { return "The step has no samples.".into() };
        let (name, loss, median) = (self.name_of(worst), Number(worst.loss), Number(samples[samples.len() / 2].loss));
        let unusual = self.findings.first_unusual().map(|(node, factor)| {
            format!(
                " It first stands out in `{node}`, where it is {} times as large as the median sample.",
                if factor < 1e9 { format::exact(factor.round() as u64) } else { format::brief(factor) }
            )
        });
        format!(
            "The worst sample is {name}, with a loss of {loss}; the median is {median}.{}",
            unusual.unwrap_or_default()
        )
    }

    fn span_of(&self, node: &str) -> Option<Span> {
        let key = node.split('.').next()?;
        self.experiment.definition.entries.iter().find(|entry| entry.name == key)?.span.clone()
    }
}

/// If the run has just diverged, adds to `error` the first node that is not finite and its samples.
pub(in crate::experiment) fn diagnose(mut error: Error, run: &Run, engine: &Engine, audience: &Audience) -> Error {
    let Some(step) = run.record.diverged_step else { return error };
    audience.tell(Event::Note(format!("Step {step} is not finite. Replaying it to find the cause.")));
    let Ok(explanation) = explain(run, step, engine, audience) else { return error };
    let is_inherited = !explanation.findings.broken_parameters.is_empty();
    let before = is_inherited.then(|| explain(run, step - 1, engine, audience).ok()).flatten();
    let before = before.filter(|before| before.findings.first_non_finite_gradient().is_some());
    let cause = before.as_ref().map(|before| format!("\nIn step {}: {}", before.step, before.summary()));
    let blamed = before.as_ref().unwrap_or(&explanation);
    for diagnostic in &mut error.diagnostics {
        diagnostic.message += &format!("\n{}{}", explanation.summary(), cause.as_deref().unwrap_or_default());
        let command = format!("tallow explain {} --step {}", shell_word(&run.folder), blamed.step);
        diagnostic.hint =
            Some(format!("{}\nfor all samples and nodes: {command}", diagnostic.hint.take().unwrap_or_default()));
    }
    error.at(blamed.culprit().and_then(|node| blamed.span_of(node)))
}
