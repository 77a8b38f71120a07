//! The system's watches on a set of folders. Each is watched by itself, so that no data folder is ever walked.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use notify::{Config, EventHandler, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

pub struct Watches {
    watcher: Option<RecommendedWatcher>,
    pub watched: BTreeSet<PathBuf>,
    /// The folders that the system would not watch, which need polling.
    pub refused: BTreeSet<PathBuf>,
}

impl Watches {
    pub fn new(on_change: impl EventHandler) -> Self {
        // Leaving out accesses keeps our own reading from waking us.
        let watcher = RecommendedWatcher::new(on_change, Config::default().with_event_kinds(EventKindMask::CORE));
        Self { watcher: watcher.ok(), watched: BTreeSet::new(), refused: BTreeSet::new() }
    }

    /// Watches just these folders, and says whether any is new.
    pub fn set(&mut self, folders: &BTreeSet<PathBuf>) -> bool {
        let Some(watcher) = &mut self.watcher else {
            self.refused = folders.clone();
            return false;
        };
        for folder in self.watched.extract_if(.., |folder| !folders.contains(folder)) {
            watcher.unwatch(&folder).ok();
        }
        let new = folders.difference(&self.watched).cloned();
        let (mut added, refused): (BTreeSet<_>, _) =
            new.partition(|folder| watcher.watch(folder, RecursiveMode::NonRecursive).is_ok());
        let has_grown = !added.is_empty();
        self.watched.append(&mut added);
        self.refused = refused;
        has_grown
    }

    /// The system ends the watch on a folder that is removed, and another may take its name.
    pub fn removed(&mut self, path: &Path) {
        self.watched.remove(path);
    }
}
