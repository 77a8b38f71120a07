//! What the window remembers from one launch to the next.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use eframe::Storage;
use serde::{Deserialize, Serialize};

use super::curves::Axis;
use super::document::Document;
use crate::diag::Result;
use crate::run::files::check_version;

const FORMAT_VERSION: u32 = 1;
/// The version stands apart, where it can be read whatever becomes of the rest. Tallow 0.2.0 wrote none.
const VERSION_KEY: &str = "format_version";
const MOST_RECENT_FOLDERS: usize = 8;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct Preferences {
    /// Newest first.
    pub recent: Vec<PathBuf>,
    /// The folders that were open, and the experiment that was selected, until the window has taken them up again.
    pub open: Vec<PathBuf>,
    pub selected: Option<PathBuf>,
    /// Unsaved edits by experiment folder, until that is opened. Tallow 0.2.0 stored them here.
    #[serde(skip_serializing)]
    pub drafts: BTreeMap<PathBuf, Document>,
    pub shows_list: bool,
    /// This or the graph is always shown.
    pub shows_editor: bool,
    pub shows_graph: bool,
    pub lens: Lens,
    /// As last chosen in the window. `--threads` goes before it.
    pub threads: Option<usize>,
    /// Whether the curves show in small below Network and Training.
    pub shows_dock: bool,
    /// Whether what a run generates stays away from its curves.
    pub hides_samples: bool,
    pub tab: Tab,
    pub charts: ChartOptions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Tab {
    Network,
    Data,
    Training,
    Curves,
    Inspect,
    Compare,
}

/// Which figures stand beside the network's nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lens {
    Shapes,
    Health,
}

impl Tab {
    /// Whether it changes `experiment.toml`, rather than showing runs.
    pub fn edits(self) -> bool {
        matches!(self, Self::Network | Self::Data | Self::Training)
    }

    /// Whether the curves show in small below it. Data needs the room for its samples.
    pub fn has_dock(self) -> bool {
        matches!(self, Self::Network | Self::Training)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ChartOptions {
    pub axis: Axis,
    pub is_log: bool,
    pub is_x_log: bool,
    /// From 0, for none, to just under 1.
    pub smoothing: f32,
    pub shows_worst: bool,
    /// For checkpoints, resumes, forks and changes of the rate.
    pub shows_marks: bool,
    /// In the order of `Phase::ALL`.
    pub shows_phase: [bool; 3],
}

impl Default for Preferences {
    fn default() -> Self {
        let charts = ChartOptions::default();
        Self {
            recent: Vec::new(),
            open: Vec::new(),
            selected: None,
            drafts: BTreeMap::new(),
            shows_list: true,
            shows_editor: true,
            shows_graph: true,
            lens: Lens::Shapes,
            threads: None,
            shows_dock: true,
            hides_samples: false,
            tab: Tab::Network,
            charts,
        }
    }
}

impl Default for ChartOptions {
    fn default() -> Self {
        Self {
            axis: Axis::Step,
            is_log: false,
            is_x_log: false,
            shows_marks: true,
            smoothing: 0.6,
            shows_worst: true,
            shows_phase: [true; 3],
        }
    }
}

impl Preferences {
    /// `None` at the first launch.
    pub fn load(storage: &dyn Storage) -> Result<Option<Self>> {
        check_stored_version(storage).map(|()| eframe::get_value(storage, eframe::APP_KEY))
    }

    /// Leaves those of a newer Tallow as they are.
    pub fn store(&self, storage: &mut dyn Storage) {
        if check_stored_version(storage).is_ok() {
            eframe::set_value(storage, VERSION_KEY, &FORMAT_VERSION);
            eframe::set_value(storage, eframe::APP_KEY, self);
        }
    }

    /// What a window opens at its start, unless it is told: the last one's folders, and those with unsaved edits.
    /// The one to select comes last.
    pub fn folders_to_reopen(&self) -> Vec<PathBuf> {
        let mut folders: Vec<PathBuf> = self.open.iter().filter(|folder| folder.exists()).cloned().collect();
        let is_covered = |draft: &Path| draft.exists() && self.open.iter().any(|root| draft.starts_with(root));
        folders.extend(self.drafts.keys().filter(|draft| !is_covered(draft)).cloned());
        folders.sort_by_key(|folder| self.selected.as_ref().is_some_and(|selected| selected.starts_with(folder)));
        folders
    }

    pub fn remember(&mut self, folder: &Path) {
        self.recent.retain(|known| known != folder);
        self.recent.insert(0, folder.into());
        self.recent.truncate(MOST_RECENT_FOLDERS);
    }
}

fn check_stored_version(storage: &dyn Storage) -> Result<()> {
    let found = eframe::get_value(storage, VERSION_KEY).unwrap_or(FORMAT_VERSION);
    check_version("app.ron".as_ref(), found, FORMAT_VERSION)
        .map_err(|error| error.within("this window does not keep its preferences"))
}

impl ChartOptions {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }
}
