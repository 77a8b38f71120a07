//! An experiment with its runs, as last seen on disk.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::curves::Curves;
use super::document::Document;
use super::history::History;
use super::labels::{self, Settings};
use crate::diag::{Diagnostic, Result};
use crate::gui::diagram::Diagram;
use crate::gui::language::Spot;
use crate::gui::look::format;
use crate::gui::look::tokens::RUN_COLOURS;
use crate::network::Summary;
use crate::run::{EXPERIMENT_FILE, Record, Status};
use crate::train::{Phase, Progress};

#[derive(Default)]
pub struct Experiment {
    pub folder: PathBuf,
    /// `None` for a folder that holds only runs.
    pub document: Option<Document>,
    pub history: History,
    /// The key of `[network]` that is picked in the text, the graph and the inspector alike.
    pub selected_node: Option<String>,
    /// The picked key of a block, which may lie within the `selected_node`.
    pub selected_in_block: Option<Spot>,
    /// `None` until the Network tab has first been shown.
    pub diagram: Option<Diagram>,
    /// The paths of the block calls whose insides the graph shows.
    pub unfolded: BTreeSet<String>,
    /// The nodes of the latest text whose network was sound.
    pub nodes: Vec<Summary>,
    pub nodes_are_stale: bool,
    pub text_problems: Vec<Diagnostic>,
    /// Why the latest attempt to train failed, until the text changes.
    pub training_problems: Vec<Diagnostic>,
    /// Oldest first.
    pub runs: Vec<Run>,
    needs_labels: bool,
}

pub struct Run {
    pub folder: PathBuf,
    pub record: Result<Record>,
    settings: Settings,
    /// What sets it apart from the experiment's other runs.
    pub title: String,
    /// Its values of all the keys on which the experiment's runs differ.
    pub differences: Vec<(String, String)>,
    /// An index into the theme's run colours, kept for as long as the run is listed.
    pub colour: Option<usize>,
    /// The user's choice. Without one, a run is charted while its experiment is selected.
    pub shown: Option<bool>,
    /// `None` until the run is first charted.
    pub curves: Option<Curves>,
    pub is_loading: bool,
}

impl Experiment {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, ..Self::default() }
    }

    pub fn name(&self) -> String {
        format::name(&self.folder)
    }

    pub fn file(&self) -> PathBuf {
        self.folder.join(EXPERIMENT_FILE)
    }

    pub fn is_empty(&self) -> bool {
        self.document.is_none() && self.runs.is_empty()
    }

    pub fn is_unsaved(&self) -> bool {
        self.document.as_ref().is_some_and(Document::is_unsaved)
    }

    pub fn selected_spot(&self) -> Option<Spot> {
        self.selected_in_block.clone().or_else(|| Some(Spot::new(None, self.selected_node.as_ref()?)))
    }

    /// The name of a key's node. For a key of a block, that in the block's first call.
    pub fn path_of(&self, Spot { block, name }: &Spot) -> Option<String> {
        match block {
            Some(block) => Some(format!("{}{name}", self.diagram.as_ref()?.first_calls.get(block)?)),
            None => Some(name.clone()),
        }
    }

    pub fn problems(&self) -> &[Diagnostic] {
        if self.text_problems.is_empty() { &self.training_problems } else { &self.text_problems }
    }

    /// `nodes` is `None` if the network has mistakes.
    pub fn checked(&mut self, nodes: Option<Vec<Summary>>, problems: Vec<Diagnostic>) {
        (self.nodes_are_stale, self.text_problems) = (nodes.is_none(), problems);
        if let Some(nodes) = nodes {
            self.nodes = nodes;
        }
    }

    pub fn update_run(&mut self, folder: PathBuf, record: Result<Record>, settings: Settings) {
        match self.runs.iter_mut().find(|run| run.folder == folder) {
            Some(run) => {
                self.needs_labels |= run.settings != settings;
                (run.record, run.settings) = (record, settings);
            }
            None => {
                self.runs.push(Run::new(folder, record, settings));
                self.needs_labels = true;
            }
        }
    }

    pub fn remove_run(&mut self, folder: &Path) {
        let before = self.runs.len();
        self.runs.retain(|run| run.folder != folder);
        self.needs_labels |= self.runs.len() != before;
    }

    /// Orders, colours and labels the runs, once for a whole batch of changes.
    pub fn tidy(&mut self) {
        if std::mem::take(&mut self.needs_labels) {
            self.runs
                .sort_by_cached_key(|run| (run.record.as_ref().map(|record| record.started).ok(), run.folder.clone()));
            self.colour_runs();
            self.label_runs();
        }
    }

    fn colour_runs(&mut self) {
        let mut uses = [0; RUN_COLOURS];
        self.runs.iter().filter_map(|run| run.colour).for_each(|colour| uses[colour] += 1);
        for run in self.runs.iter_mut().filter(|run| run.colour.is_none()) {
            run.colour = (0..RUN_COLOURS).min_by_key(|&colour| uses[colour]).inspect(|&colour| uses[colour] += 1);
        }
    }

    fn label_runs(&mut self) {
        let all: Vec<&Settings> =
            self.runs.iter().map(|run| &run.settings).filter(|settings| !settings.is_empty()).collect();
        let differing = labels::differing_keys(&all);
        let telling = labels::telling_keys(&all, &differing);
        let describe = |Run { settings, .. }: &Run| {
            let differences = differing.iter().filter_map(|&key| Some((key.to_owned(), settings.get(key)?.clone())));
            (labels::label(settings, if settings.is_empty() { &[] } else { &telling }), differences.collect())
        };
        let described: Vec<(String, Vec<_>)> = self.runs.iter().map(describe).collect();
        let mut counts: HashMap<String, usize> = HashMap::new();
        described.iter().for_each(|(label, _)| *counts.entry(label.clone()).or_default() += 1);
        for ((number, run), (label, differences)) in (1..).zip(&mut self.runs).zip(described) {
            // Tallow names folders by the time, which would not fit a row; a name that the user gave is kept.
            let name = format::name(&run.folder);
            let is_dated = name.split('_').next().is_some_and(|day| day.parse::<jiff::civil::Date>().is_ok());
            run.differences = differences;
            run.title = match (label.is_empty(), is_dated) {
                (true, true) => format!("run {number}"),
                (true, false) => name,
                (false, false) => format!("{name}: {label}"),
                (false, true) if counts[&label] > 1 => format!("{label} · run {number}"),
                (false, true) => label,
            };
        }
    }
}

impl Run {
    fn new(folder: PathBuf, record: Result<Record>, settings: Settings) -> Self {
        Self {
            folder,
            record,
            settings,
            title: String::new(),
            differences: Vec::new(),
            colour: None,
            shown: None,
            curves: None,
            is_loading: false,
        }
    }

    /// `None` if `run.json` cannot be read.
    pub fn status(&self) -> Option<Status> {
        self.record.as_ref().ok().map(|record| record.status)
    }

    /// How far a running run has come, by its own record.
    pub fn live_progress(&self) -> Option<&Progress> {
        self.record.as_ref().ok().filter(|record| record.status == Status::Running)?.progress.as_ref()
    }

    pub fn prepare_curves(&mut self, smoothing: f32) {
        let Some(curves) = &mut self.curves else { return };
        let progress = self.record.as_ref().ok().and_then(|record| record.progress);
        curves.expected_epoch_samples = progress.and_then(|Progress { samples, fraction, epochs, .. }| {
            Some(samples as f64 / (fraction? * epochs? as f64)).filter(|samples| samples.is_normal())
        });
        curves.smooth(smoothing);
    }

    /// The one score that best sums up the run, with its name: a metric rather than the loss, on held-out data if there is any.
    pub fn headline(&self) -> Option<(&str, f64)> {
        let scores = &self.record.as_ref().ok()?.scores.last;
        [Phase::Validation, Phase::Test, Phase::Train].into_iter().find_map(|phase| {
            scores.iter().filter(|(name, _)| name.split('.').next() == Some(phase.name())).take(2).last()
        })
    }
}
