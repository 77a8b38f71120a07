//! Takes readings of a network while it trains, within a budget of measured time.
//!
//! A reading takes two steps. The first is timed, while its memory is still warm. Before the second a probe runs, and
//! some elements of each parameter are compared before and after it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use super::spread::dead_share;
use super::{Journal, NodeReading, ParameterReading, Reading, Spread};
use crate::diag::{Error, Result};
use crate::engine::{Depth, ProbedParameter, Stepper, guarded};
use crate::network::{Kind, Variable};
use crate::train::{Event, Number, ProgressWriter, Stage, StepView};

/// The share of a run's time that readings may take, both of their steps included.
const TIME_SHARE: f64 = 0.015;
/// The first seconds of a session are left alone.
const QUIET_SECONDS: f64 = 2.0;
/// What a reading is taken to cost before one has been measured.
const GUESSED_STEPS: f64 = 5.0;
const GUESSED_COMPILE_SECONDS: f64 = 0.01;
/// Readings are at least a second apart, and this share of the run's age, so that a long run does not pile them up.
const LEAST_GAP_SHARE: f64 = 0.02;
/// A large parameter is sampled in this many stretches of so many elements.
const STRETCHES: usize = 64;
const STRETCH_ELEMENTS: usize = 128;

type Sink<'a> = Box<dyn FnMut(Reading) -> Result<()> + Send + 'a>;

pub struct Recorder<'a> {
    cadence: Cadence,
    turn: Turn,
    sink: Sink<'a>,
    /// Why it has given up. A reading is not worth a run.
    pub failure: Option<Error>,
}

enum Cadence {
    Budgeted(Budget),
    Every { steps: u64 },
}

#[derive(Default)]
struct Budget {
    /// The run's step and seconds when this session began.
    start: Option<(u64, f64)>,
    spent_seconds: f64,
    last_cost_seconds: Option<f64>,
    earliest_seconds: f64,
}

enum Turn {
    Waiting,
    Timing { since: Instant, before: BTreeMap<String, f64> },
    Timed { cost_seconds: f64, seconds: BTreeMap<String, f32> },
    Updating { since: Instant, cost_seconds: f64, reading: Reading, watched: Vec<Watched> },
}

/// Some elements of a parameter, as they were before the update.
struct Watched {
    parameter: Variable,
    stretches: Vec<Range<usize>>,
    before: Vec<f64>,
}

impl<'a> Recorder<'a> {
    /// One that appends to the journal of the run in this folder.
    pub fn within_budget(run: &Path) -> Self {
        let journal = Journal::of(run);
        let sink = Box::new(move |reading| journal.append(&reading));
        Self { cadence: Cadence::Budgeted(Budget::default()), turn: Turn::Waiting, sink, failure: None }
    }

    /// One that reads the first step, and then those that are a multiple of `steps`, whatever it costs.
    pub fn every(steps: u64, sink: impl FnMut(Reading) -> Result<()> + Send + 'a) -> Self {
        let turn = Turn::Timed { cost_seconds: 0.0, seconds: BTreeMap::new() };
        Self { cadence: Cadence::Every { steps: steps.max(2) }, turn, sink: Box::new(sink), failure: None }
    }

    fn advance(&mut self, view: &mut StepView) -> Result<Turn> {
        Ok(match (std::mem::replace(&mut self.turn, Turn::Waiting), view.stage) {
            (Turn::Waiting, Stage::Updating) if self.cadence.is_due(view.step, view.seconds) => {
                let since = Instant::now();
                view.stepper.time_steps(true);
                Turn::Timing { since, before: seconds_by_key(view.stepper) }
            }
            (Turn::Timing { since, before }, Stage::Updated) => {
                view.stepper.time_steps(false);
                let own = |(key, total): (String, f64)| {
                    let seconds = total - before.get(&key).unwrap_or(&0.0);
                    (key, seconds.max(0.0) as f32)
                };
                let seconds = seconds_by_key(view.stepper).into_iter().map(own).collect();
                Turn::Timed { seconds, cost_seconds: since.elapsed().as_secs_f64() }
            }
            (Turn::Timed { cost_seconds, seconds }, Stage::Updating) if !view.minibatch.is_empty() => {
                let since = Instant::now();
                let (reading, watched) = probe(view)?;
                Turn::Updating { since, cost_seconds, reading: Reading { seconds, ..reading }, watched }
            }
            (Turn::Updating { since, cost_seconds, mut reading, watched }, Stage::Updated) => {
                for (parameter, watched) in reading.parameters.iter_mut().zip(watched) {
                    parameter.update = watched.change()?.map(brief);
                }
                (self.sink)(reading)?;
                self.cadence.pay(cost_seconds + since.elapsed().as_secs_f64(), view.seconds);
                Turn::Waiting
            }
            (turn, _) => turn,
        })
    }
}

impl ProgressWriter for Recorder<'_> {
    fn write(&mut self, _: &Event) -> Result<()> {
        Ok(())
    }

    fn observe(&mut self, view: &mut StepView) -> Result<()> {
        // A step may take only microseconds, so waiting must cost next to nothing.
        let is_idle = matches!(self.turn, Turn::Waiting) && view.seconds < self.cadence.earliest_seconds();
        if !is_idle && view.trainer.training.records && self.failure.is_none() {
            match guarded(|| self.advance(view)) {
                Ok(turn) => self.turn = turn,
                Err(error) => self.failure = Some(error),
            }
        }
        Ok(())
    }
}

impl Cadence {
    fn earliest_seconds(&self) -> f64 {
        if let Self::Budgeted(budget) = self { budget.earliest_seconds } else { 0.0 }
    }

    /// Whether to time this step and read the next.
    fn is_due(&mut self, step: u64, seconds: f64) -> bool {
        let budget = match self {
            Self::Every { steps } => return (step + 1).is_multiple_of(*steps),
            Self::Budgeted(budget) => budget,
        };
        let (first_step, first_seconds) = *budget.start.get_or_insert((step, seconds));
        let step_seconds = (seconds - first_seconds) / (step - first_step).max(1) as f64;
        let next_cost = budget.last_cost_seconds.unwrap_or(GUESSED_STEPS * step_seconds + GUESSED_COMPILE_SECONDS);
        let affordable = first_seconds + ((budget.spent_seconds + next_cost) / TIME_SHARE).max(QUIET_SECONDS);
        // It asks again within a second, since a slow first step makes the guess far too high.
        budget.earliest_seconds = budget.earliest_seconds.max(affordable.min(seconds + 1.0));
        seconds >= budget.earliest_seconds.max(affordable)
    }

    fn pay(&mut self, cost_seconds: f64, seconds: f64) {
        if let Self::Budgeted(budget) = self {
            budget.spent_seconds += cost_seconds;
            budget.last_cost_seconds = Some(cost_seconds);
            // The gap keeps time that was saved up early from being spent in a burst.
            let gap = (LEAST_GAP_SHARE * seconds).max(cost_seconds / TIME_SHARE).max(1.0);
            budget.earliest_seconds = seconds + gap;
        }
    }
}

fn seconds_by_key(stepper: &Stepper) -> BTreeMap<String, f64> {
    let mut keys = BTreeMap::new();
    stepper.timings().into_iter().for_each(|timing| *keys.entry(timing.key).or_default() += timing.seconds);
    keys
}

fn probe(view: &mut StepView) -> Result<(Reading, Vec<Watched>)> {
    let network = &view.trainer.network;
    let probe = view.stepper.probe(view.minibatch, Depth::Glance, |node| (Spread::of_node(node), dead_share(node)))?;
    let nodes = probe.nodes.into_iter().map(|node| {
        let is_input = network.variable(&node.name).is_ok_and(|variable| variable.kind() == Kind::Input);
        let (values, dead) = node.digest;
        NodeReading { name: node.name, values, gradient: node.gradient.map(brief), dead: dead.filter(|_| !is_input) }
    });
    let mut reading =
        Reading { step: view.step, sequences: probe.losses.len(), nodes: nodes.collect(), ..Reading::default() };
    let mut watched = Vec::new();
    for ProbedParameter { name, gradient, touched } in probe.parameters {
        let parameter = network.variable(&name)?;
        let mut one = Watched::new(parameter.clone(), even_stretches(parameter.shape().iter().product()))?;
        let values = Spread::of(one.before.iter().copied());
        if !touched.is_empty() {
            let stride = touched.len().div_ceil(STRETCHES);
            one = Watched::new(parameter, touched.into_iter().step_by(stride).collect())?;
        }
        reading.parameters.push(ParameterReading { name, values, gradient: gradient.map(brief), update: None });
        watched.push(one);
    }
    Ok((reading, watched))
}

fn even_stretches(elements: usize) -> Vec<Range<usize>> {
    if elements <= STRETCHES * STRETCH_ELEMENTS {
        return std::iter::once(0..elements).collect();
    }
    let starts = (0..STRETCHES).map(|stretch| stretch * (elements - STRETCH_ELEMENTS) / (STRETCHES - 1));
    starts.map(|start| start..start + STRETCH_ELEMENTS).collect()
}

impl Watched {
    fn new(parameter: Variable, stretches: Vec<Range<usize>>) -> Result<Self> {
        Ok(Self { before: parameter.elements(&stretches)?, parameter, stretches })
    }

    /// `None` if the elements were all 0, as a bias's are at first.
    fn change(&self) -> Result<Option<f64>> {
        let after = self.parameter.elements(&self.stretches)?;
        let moved: f64 = after.iter().zip(&self.before).map(|(after, before)| (after - before).powi(2)).sum();
        let size: f64 = self.before.iter().map(|value| value * value).sum();
        Ok((size > 0.0).then(|| (moved / size).sqrt()))
    }
}

/// With four digits, which keeps the file small.
fn brief(value: f64) -> Number {
    Number(format!("{value:.3e}").parse().unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readings_stay_within_the_budget_whatever_they_cost() {
        for (step_seconds, cost_seconds, least_readings) in [(1e-4, 1e-3, 100), (1e-3, 0.05, 50), (0.5, 2.0, 3)] {
            let (mut cadence, mut seconds, mut spent, mut readings) =
                (Cadence::Budgeted(Budget::default()), 0.0, 0.0, 0);
            for step in 1..=(600.0 / step_seconds) as u64 {
                seconds += if step == 2 { 3.0 } else { 0.0 };
                if seconds >= cadence.earliest_seconds() && cadence.is_due(step, seconds) {
                    (seconds, spent, readings) = (seconds + cost_seconds, spent + cost_seconds, readings + 1);
                    cadence.pay(cost_seconds, seconds);
                    assert!(seconds >= QUIET_SECONDS && spent <= 0.025 * seconds, "{spent} s of {seconds} s");
                }
                seconds += step_seconds;
            }
            assert!((least_readings..300).contains(&readings), "{readings} readings");
        }
    }
}
