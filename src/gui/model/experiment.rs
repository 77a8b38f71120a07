//! An experiment with its runs, as last seen on disk.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use super::curves::Curves;
use super::document::Document;
use super::history::History;
use super::labels::{self, Settings};
use crate::compare::Entry;
use crate::diag::Diagnostic;
use crate::experiment::sweep::Sweep;
use crate::gui::diagram::Diagram;
use crate::gui::language::Spot;
use crate::gui::look::format;
use crate::gui::look::tokens::RUN_COLOURS;
use crate::network::Summary;
use crate::run::{EXPERIMENT_FILE, Status};
use crate::train::{Progress, Report};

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
    pub starting_weights: super::models::StartingWeights,
    pub text_problems: Vec<Diagnostic>,
    /// Why the latest attempt to train failed, until the text changes.
    pub training_problems: Vec<Diagnostic>,
    /// Oldest first.
    pub runs: Vec<Run>,
    pub sweeps: Vec<Sweep>,
    /// Counts the changes to the runs and sweeps, other than to their curves.
    pub revision: u64,
    needs_labels: bool,
}

/// What the disk says of a run, with how the window shows it.
pub struct Run {
    pub entry: Entry,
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
        self.document.is_none() && self.runs.is_empty() && self.sweeps.is_empty()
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

    pub fn place_of(&self, run: &Path) -> Option<usize> {
        self.runs.iter().position(|own| own.folder.as_os_str() == run.as_os_str())
    }

    pub fn update_run(&mut self, mut entry: Entry) {
        self.revision += 1;
        let Some(index) = self.place_of(&entry.folder) else {
            self.needs_labels = true;
            return self.runs.push(Run::new(entry));
        };
        let run = &mut self.runs[index];
        self.needs_labels |= (&run.settings, &run.notes) != (&entry.settings, &entry.notes);
        if entry.format.is_none() {
            entry.evaluations = std::mem::take(&mut run.entry.evaluations);
        }
        run.entry = entry;
    }

    pub fn extend_run(&mut self, index: usize, curves: Curves, summaries: Vec<Report>, is_whole: bool) {
        let run = &mut self.runs[index];
        match run.curves.as_mut().filter(|_| !is_whole) {
            Some(known) => known.append(curves),
            None => {
                run.curves = Some(curves);
                run.entry.evaluations.retain(|_| run.entry.format.is_some());
            }
        }
        self.revision += u64::from(!summaries.is_empty());
        run.entry.hear(summaries);
    }

    pub fn update_sweep(&mut self, folder: &Path, sweep: Option<Sweep>) {
        self.sweeps.retain(|known| known.folder != folder);
        self.sweeps.extend(sweep);
        self.sweeps.sort_by_key(|sweep| sweep.started);
        self.revision += 1;
    }

    pub fn remove_run(&mut self, folder: &Path) {
        let before = self.runs.len();
        self.runs.retain(|run| run.folder != folder);
        self.needs_labels |= self.runs.len() != before;
        self.revision += 1;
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
        for run in &mut self.runs {
            run.colour = run.notes.colour.map(|chosen| chosen % RUN_COLOURS).or(run.colour);
        }
        self.runs.iter().filter_map(|run| run.colour).for_each(|colour| uses[colour] += 1);
        for run in self.runs.iter_mut().filter(|run| run.colour.is_none()) {
            run.colour = (0..RUN_COLOURS).min_by_key(|&colour| uses[colour]).inspect(|&colour| uses[colour] += 1);
        }
    }

    fn label_runs(&mut self) {
        let entries: Vec<&Entry> = self.runs.iter().map(|run| &run.entry).collect();
        let all: Vec<&Settings> =
            entries.iter().map(|run| &run.settings).filter(|settings| !settings.is_empty()).collect();
        let differing: Vec<String> = labels::differing_keys(&all).into_iter().map(String::from).collect();
        let titles = labels::titles(&entries);
        for (run, title) in self.runs.iter_mut().zip(titles) {
            let differences = differing.iter().filter_map(|key| Some((key.clone(), run.settings.get(key)?.clone())));
            (run.title, run.differences) = (title, differences.collect());
        }
    }
}

impl Deref for Run {
    type Target = Entry;

    fn deref(&self) -> &Entry {
        &self.entry
    }
}

impl Run {
    fn new(entry: Entry) -> Self {
        let (title, differences) = Default::default();
        Self { entry, title, differences, colour: None, shown: None, curves: None, is_loading: false }
    }

    /// How far a running run has come, by its own record.
    pub fn live_progress(&self) -> Option<&Progress> {
        self.record.as_ref().ok().filter(|record| record.status == Status::Running)?.progress.as_ref()
    }

    pub fn prepare_curves(&mut self, smoothing: f32) {
        let Some(curves) = &mut self.curves else { return };
        let progress = self.entry.record.as_ref().ok().and_then(|record| record.progress);
        curves.expected_epoch_samples = progress.and_then(|Progress { samples, fraction, epochs, .. }| {
            Some(samples as f64 / (fraction? * epochs? as f64)).filter(|samples| samples.is_normal())
        });
        curves.kept_step = self.entry.kept_step();
        curves.smooth(smoothing);
    }
}
