//! Generates from a network while it trains, as its experiment's `[generate]` says, and keeps that in the run's folder.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{Audience, Generation};
use crate::data::{Dataset, Pass, Size};
use crate::diag::{Error, Result};
use crate::engine::guarded;
use crate::generate::{Fed, Generator};
use crate::minibatch::Minibatch;
use crate::run::samples::{self, Samples};
use crate::train::{Event, ProgressWriter, Stage, StepView, Trainer};

/// The share of a run's time that samples may take.
const TIME_SHARE: f64 = 0.03;
/// They are at least this far apart, and this share of the run's age, so that a long run does not pile them up.
const LEAST_GAP_SECONDS: f64 = 0.5;
const LEAST_GAP_SHARE: f64 = 0.05;
/// How many sequences of the data serve as sources.
const SOURCES: usize = 12;

pub(super) struct Sampling {
    generator: Generator,
    /// The first sources of the data, with the tokens that go with them, if the settings name none.
    sources: Option<Minibatch>,
    run: PathBuf,
    every: Option<NonZeroU64>,
    due_seconds: f64,
    audience: Audience,
    /// What there is to say about the prompts is said once.
    has_sampled: bool,
    has_failed: bool,
}

impl Sampling {
    pub fn new(generation: &Generation, trainer: &Trainer, run: &Path, audience: &Audience) -> Result<Self> {
        let Trainer { engine, network, training, data, .. } = trainer;
        let generator = Generator::new(engine, network, &training.criteria, &data.preprocessing, &generation.settings);
        let mut generator = generator.map_err(|error| error.within("in `[generate]`"))?;
        if let Generator::Writing(writing) = &mut generator {
            writing.enliven();
        }
        let needs_data = matches!(&generator, Generator::Writing(writing) if writing.needs_data());
        let dataset = data.validation.as_ref().or(data.test.as_ref()).unwrap_or(&data.train);
        Ok(Self {
            sources: needs_data.then(|| first_sequences(dataset, &generator)).transpose()?,
            generator,
            run: run.into(),
            every: generation.every,
            due_seconds: 0.0,
            audience: audience.clone(),
            has_sampled: false,
            has_failed: false,
        })
    }

    /// Samples are not worth a run, so a failure only ends them.
    pub fn take(&mut self, step: u64) {
        if !self.has_failed
            && let Err(error) = guarded(|| self.generate()?.write(&self.run, step))
        {
            self.has_failed = true;
            self.audience.warn(error.within("the run takes no more samples").diagnostics);
        }
    }

    fn generate(&mut self) -> Result<Samples> {
        let is_first = !std::mem::replace(&mut self.has_sampled, true);
        let warn = &mut |warnings: Vec<_>| self.audience.warn(warnings.into_iter().filter(|_| is_first));
        let inputs = inputs_with_tokens(&self.generator);
        match (&mut self.generator, &self.sources) {
            (Generator::Drawing(drawing), _) => drawing.grid().map(Samples::Grid),
            (Generator::Writing(writing), None) => writing.after_texts(warn).map(Samples::Passages),
            (Generator::Writing(writing), Some(minibatch)) => {
                writing.after_data(Fed { inputs: &inputs, minibatch }, warn).map(Samples::Passages)
            }
        }
    }
}

fn inputs_with_tokens(generator: &Generator) -> Vec<crate::network::Variable> {
    let Generator::Writing(writing) = generator else { return Vec::new() };
    writing.traits().sources.iter().chain([&writing.traits().input]).cloned().collect()
}

fn first_sequences(dataset: &Dataset, generator: &Generator) -> Result<Minibatch> {
    let (inputs, mut minibatch) = (crate::train::reader_inputs(&inputs_with_tokens(generator)), Minibatch::default());
    let delivery =
        dataset.source(&inputs, Pass::Evaluation)?.fill(&mut minibatch, Size::Sequences(SOURCES), u64::MAX)?;
    delivery.map(|_| minibatch).ok_or_else(|| Error::input("the data has no source to generate from"))
}

impl ProgressWriter for Option<Sampling> {
    fn write(&mut self, event: &Event) -> Result<()> {
        match (self, event) {
            (Some(sampling), &Event::Started { step }) => samples::remove_after(&sampling.run, step),
            _ => Ok(()),
        }
    }

    fn observe(&mut self, view: &mut StepView) -> Result<()> {
        let Some(sampling) = self.as_mut().filter(|_| view.stage == Stage::Updated) else { return Ok(()) };
        if sampling.every.map_or(view.seconds >= sampling.due_seconds, |steps| view.step % steps == 0) {
            let started = Instant::now();
            sampling.take(view.step);
            let gap = (started.elapsed().as_secs_f64() / TIME_SHARE).max(LEAST_GAP_SHARE * view.seconds);
            sampling.due_seconds = view.seconds + gap.max(LEAST_GAP_SECONDS);
        }
        Ok(())
    }
}
