//! Undo and redo for one text.
//!
//! The text widget's own history takes a move of the cursor for an edit, so opening the Edit menu would end redoing.

use eframe::egui::text::CCursorRange;
use eframe::egui::util::undoer::Undoer;

#[derive(Clone, Default)]
pub struct Version {
    pub text: String,
    pub selection: CCursorRange,
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

#[derive(Default)]
pub struct History {
    versions: Undoer<Version>,
    latest: Option<Version>,
}

impl History {
    /// Call before drawing. A text that changed unseen, by a revert or from outside, is a step of its own.
    pub fn found(&mut self, seconds: f64, version: Version) {
        if let Some(latest) = self.latest.as_ref().filter(|latest| **latest != version) {
            self.versions.add_undo(latest);
            self.versions.add_undo(&version);
        }
        self.typed(seconds, version);
    }

    /// Call after drawing. Typing without a pause makes one step.
    pub fn typed(&mut self, seconds: f64, version: Version) {
        self.versions.feed_state(seconds, &version);
        self.latest = Some(version);
    }

    pub fn undo(&mut self) -> Option<Version> {
        self.versions.undo(self.latest.as_ref()?).cloned()
    }

    pub fn redo(&mut self) -> Option<Version> {
        self.versions.redo(self.latest.as_ref()?).cloned()
    }
}
