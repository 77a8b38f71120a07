//! Undo and redo for an experiment's text, wherever it was changed: in the editor, a form, the graph or the file.

use std::collections::VecDeque;

use eframe::egui::Id;

const MOST_STEPS: usize = 200;
/// A longer rest ends a gesture.
const PAUSE_SECONDS: f64 = 1.0;

/// An edit that may be one of many, as in typing or dragging a slider.
#[derive(Clone, Copy)]
pub struct Gesture {
    pub control: Id,
    pub seconds: f64,
}

#[derive(Default)]
pub struct History {
    past: VecDeque<String>,
    future: Vec<String>,
    gesture: Option<Gesture>,
}

impl History {
    /// The text has changed from `before`. Edits through one control with no pause between them make one step.
    pub fn record(&mut self, before: String, gesture: Option<Gesture>) {
        let goes_on = std::mem::replace(&mut self.gesture, gesture)
            .zip(gesture)
            .is_some_and(|(last, now)| last.control == now.control && now.seconds - last.seconds < PAUSE_SECONDS);
        self.future.clear();
        if !goes_on {
            self.past.push_back(before);
            self.past.drain(..self.past.len().saturating_sub(MOST_STEPS));
        }
    }

    pub fn can_undo(&self) -> bool {
        !self.past.is_empty()
    }

    pub fn can_redo(&self) -> bool {
        !self.future.is_empty()
    }

    pub fn undo(&mut self, now: &str) -> Option<String> {
        self.gesture = None;
        self.past.pop_back().inspect(|_| self.future.push(now.into()))
    }

    pub fn redo(&mut self, now: &str) -> Option<String> {
        self.future.pop().inspect(|_| self.past.push_back(now.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_ends_at_a_pause_or_another_control() {
        let mut history = History::default();
        for (before, control, seconds) in [("a", 1, 0.0), ("b", 1, 0.5), ("c", 1, 2.0), ("d", 2, 2.1)] {
            history.record(before.into(), Some(Gesture { control: Id::unique(control), seconds }));
        }
        let undone: Vec<_> = std::iter::successors(Some("e".to_owned()), |now| history.undo(now)).collect();
        assert_eq!(undone, ["e", "d", "c", "a"]);
        assert_eq!(history.redo("a").as_deref(), Some("c"));
        history.record("c".into(), None);
        assert!(!history.can_redo());
    }
}
