//! What the window has asked and learnt about the inside of the selected run.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use super::curves::{Axis, Curve};
use super::generated::Generated;
use super::labels::{self, Settings};
use super::{Asked, Run, State};
use crate::data::explore::{Part, Picture, Sample, Sampler};
use crate::experiment::queue::{Task, Work};
use crate::experiment::replay::Agreement;
use crate::experiment::{Override, Request, Study};
use crate::inspect::{Reading, Tradeoff, Verdicts, Vitals, vitals};
use crate::run::{Mark, Status};
use crate::train::Phase;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Page {
    #[default]
    Layers,
    Mistakes,
    Tradeoffs,
    Sample,
}

/// All but `page` is forgotten when another run is selected, or when this one is resumed.
#[derive(Default)]
pub struct Inspection {
    pub page: Page,
    /// The run's folder, and the number of its resumes.
    pub subject: Option<(PathBuf, usize)>,
    pub checkpoints: Vec<u64>,
    /// By step: those that the run took, and those from a replay.
    readings: Vec<Reading>,
    vitals: HashMap<String, Vitals>,
    /// Whether the run's own readings have come.
    pub is_read: bool,
    pub retaking: Asked<()>,

    /// `None` for the usual one.
    pub reader: Option<String>,
    pub judged: Asked<Arc<Judged>>,
    /// The newest checkpoint when the judging began.
    pub judged_at: Option<u64>,
    pub is_judging: bool,
    /// The classes of the target and the output whose samples are listed. Without them, the worst of all are.
    pub cell: Option<(usize, usize)>,
    pub listed: Asked<Listed>,
    /// `None` for a model that is no classifier.
    pub tradeoffs: Asked<Option<Vec<Tradeoff>>>,
    /// An id. Without one, the worst sample is shown.
    pub sample: Option<u64>,
    pub closeup: Asked<Closeup>,

    /// The step that is being explained.
    pub step: Option<u64>,
    pub explained: Asked<Explained>,

    pub generated: Generated,
}

/// A model's verdicts on a reader, with what is drawn of them.
pub struct Judged {
    pub study: Study,
    pub sampler: Sampler,
    pub verdicts: Verdicts,
    /// The ids, worst first.
    pub ranking: Vec<u64>,
    /// By the classes of the target and the output.
    pub confusion: BTreeMap<(usize, usize), usize>,
    /// Those that the matrix has room for.
    pub classes: Vec<usize>,
    /// The largest, and an even selection of the others.
    pub residuals: Vec<Residual>,
}

#[derive(Clone, Copy)]
pub struct Residual {
    pub id: u64,
    pub target: f32,
    pub output: f32,
}

/// The worst of some samples.
#[derive(Default)]
pub struct Listed {
    pub samples: Vec<Sample>,
    pub losses: Vec<f64>,
    /// How many there are in all.
    pub count: usize,
}

/// One sample on its way through the network.
pub struct Closeup {
    /// With the output after its inputs.
    pub sample: Sample,
    pub loss: f64,
    /// Its place among all, from 0 for the worst.
    pub rank: usize,
    /// For each step, whether the output has the wrong class.
    pub misses: Vec<bool>,
    /// The likeliest classes: each one's name, its probability, and whether it is the target's.
    pub classes: Vec<(String, f32, bool)>,
    /// The output and the target over the steps of a sequence, where they are numbers.
    pub overlay: Option<Part>,
    pub activations: Vec<Mosaic>,
    pub filters: Vec<Mosaic>,
}

/// The values of a node or a parameter, as a picture.
pub struct Mosaic {
    pub name: String,
    /// The shape, the range, and what is left out.
    pub caption: String,
    pub picture: Picture,
}

pub struct Explained {
    pub loss: f64,
    pub summary: String,
    pub agreement: Agreement,
    pub listed: Listed,
    pub culprit: Option<String>,
    /// Each node's largest magnitude for the worst and for the median sample, and its gradient.
    pub nodes: Vec<(String, [Option<f64>; 3])>,
}

impl Inspection {
    pub fn readings(&self) -> &[Reading] {
        &self.readings
    }

    pub fn add_readings(&mut self, readings: Vec<Reading>) {
        if !readings.is_empty() {
            self.readings.extend(readings);
            self.readings.sort_by_key(|reading| reading.step);
            self.readings.dedup_by_key(|reading| reading.step);
            self.vitals = vitals(&self.readings);
        }
    }

    /// How a key of the network, or one inside a block, stands at the latest reading.
    pub fn vitals(&self, key: &str) -> Option<&Vitals> {
        self.vitals.get(key)
    }

    pub fn last_step(&self) -> Option<u64> {
        self.readings.last().map(|reading| reading.step)
    }
}

impl Run {
    /// Whether Tallow made it, and can read its record.
    pub fn is_replayable(&self) -> bool {
        self.record.is_ok() && self.format.is_none()
    }

    fn training_loss(&self) -> Option<Curve<'_>> {
        let curves = self.curves.as_ref()?;
        curves.curve(curves.metrics().next()?, Phase::Train, Axis::Step)
    }

    pub fn last_step(&self) -> Option<u64> {
        self.training_loss().map(|loss| loss.step(loss.len() - 1))
    }

    /// Tallow 0.1.0 noted it in the last update alone.
    pub fn diverged_step(&self) -> Option<u64> {
        let record = self.record.as_ref().ok().filter(|record| record.status == Status::Failed)?;
        let ends_in_gap = |loss: &Curve| loss.values.values()[loss.len() - 1].is_nan();
        record
            .diverged_step
            .or_else(|| self.training_loss().filter(ends_in_gap).map(|loss| loss.worst_step(loss.len() - 1)))
    }

    /// The step that diverged, or else the one whose loss rose the most above that of the point before.
    pub fn spike(&self) -> Option<u64> {
        self.diverged_step().or_else(|| {
            let loss = self.training_loss()?;
            let rise = |row: &usize| {
                loss.worst.unwrap_or(loss.values).values()[*row] - loss.values.values()[row.saturating_sub(1)]
            };
            let rows = (0..loss.len()).filter(|row| !rise(row).is_nan());
            // The first step has the highest loss of a healthy run, without having risen to it.
            let has_risen = |row: &usize| loss.worst_step(*row) > 1;
            rows.max_by(|a, b| has_risen(a).cmp(&has_risen(b)).then(rise(a).total_cmp(&rise(b))))
                .map(|row| loss.worst_step(row))
        })
    }

    /// Those with which the run went on after `step`.
    pub fn settings_after(&self, step: u64) -> Settings {
        let marks = self.record.iter().flat_map(|record| &record.marks);
        let earlier = marks.filter(|mark| mark.step() > step).find_map(|mark| match mark {
            Mark::Resumed { earlier_experiment, .. } => earlier_experiment.as_deref(),
            Mark::RateSet { .. } => None,
        });
        earlier.map_or_else(|| self.settings.clone(), labels::settings)
    }
}

impl State {
    /// A fork of the selected run.
    pub fn fork_task(&self, step: u64, overrides: Vec<Override>) -> Option<Task> {
        let request = Request::Fork { run: self.run()?.folder.clone(), step, out: None, overrides };
        let task = Task::new(format!("fork at step {step}"), &self.experiment()?.folder, Work::Run(request));
        Some(Task { options: self.engine, ..task })
    }
}
