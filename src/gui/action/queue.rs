//! The queue, and what becomes of it and of the run in progress when the window closes.

use std::path::PathBuf;

use super::{Action, FileAction};
use crate::diag::Result;
use crate::experiment::queue::Task;
use crate::gui::Window;
use crate::gui::model::queue::Headless;
use crate::gui::model::{Dialog, Wish};
use crate::gui::work::keeper::Request;

pub enum QueueAction {
    Hold(bool),
    Remove(usize),
    /// Swaps a task with the one before it.
    Advance(usize),
    /// Closes the window, and lets another process carry on.
    GoHeadless,
    /// Stops a headless queue, whose rest then comes to this window.
    TakeBack(PathBuf),
    /// Tasks that another process has left.
    Found(Vec<Task>),
    Headless(Vec<Headless>),
    HandedOver(Result<()>),
}

impl Window {
    pub(super) fn apply_queue(&mut self, action: QueueAction) {
        let queue = &mut self.state.queue;
        match action {
            QueueAction::Hold(is_held) => queue.hold(is_held),
            QueueAction::Remove(index) => drop(queue.remove(index)),
            QueueAction::Advance(index @ 1..) if index < queue.waiting.len() => queue.waiting.swap(index - 1, index),
            QueueAction::Advance(_) => {}
            QueueAction::GoHeadless => {
                queue.is_handing_over = true;
                return self.apply(Action::CloseWindow);
            }
            QueueAction::TakeBack(file) => return self.keeper.ask(Request::TakeBack(file)),
            QueueAction::Found(tasks) => {
                queue.held += tasks.len();
                let first = tasks.first().map(|task| task.experiment.clone());
                queue.waiting.extend(tasks);
                self.open_if_empty(first);
            }
            QueueAction::Headless(headless) => {
                let first = headless.iter().find(|_| queue.headless.is_empty()).map(|queue| queue.experiment.clone());
                queue.headless = headless;
                return self.open_if_empty(first);
            }
            QueueAction::HandedOver(result) => return self.handed_over(result),
        }
        self.move_queue();
    }

    pub(super) fn enqueue(&mut self, tasks: Vec<Task>) {
        for task in tasks {
            let document = self.state.experiments.get(&task.experiment).and_then(|known| known.document.as_ref());
            let text = document.filter(|_| task.is_new_run()).map(|document| document.content());
            self.state.queue.add(Task { text: task.text.clone().or(text), options: self.state.engine, ..task });
        }

        self.move_queue();
    }

    /// Starts whatever is due, and has the rest stored. It follows every change of the queue or the job.
    pub(super) fn move_queue(&mut self) {
        let (queue, is_idle) = (&mut self.state.queue, self.state.job.is_none());
        if is_idle && queue.is_handing_over {
            queue.hold(false);
            return self
                .keeper
                .ask(Request::HandOver { tasks: std::mem::take(&mut queue.waiting), program: self.program.clone() });
        }
        if is_idle && queue.is_moving() && !self.state.is_closing {
            let task = queue.waiting.remove(0);
            if !self.state.experiments.contains_key(&task.experiment) && self.state.opening == 0 {
                self.apply(FileAction::Open(task.experiment.clone()).into());
            }
            self.start(task);
        }
        let waiting = &self.state.queue.waiting;
        let current = self.state.job.iter().filter(|job| !waiting.is_empty() && job.wish != Wish::Stop);
        self.keeper.ask(Request::Store(current.map(|job| job.rest()).chain(waiting.iter().cloned()).collect()));
    }

    /// Closes the window, unless there is work of which to ask first.
    pub(super) fn close_or_offer_headless(&mut self) {
        if self.state.steerable_job().is_ok() {
            self.state.dialog = Some(Dialog::Headless);
        } else {
            self.apply(Action::CloseWindow);
        }
    }

    /// A window that was opened for nothing else shows the work that it has found.
    fn open_if_empty(&mut self, experiment: Option<PathBuf>) {
        if let Some(folder) = experiment.filter(|_| self.state.roots.is_empty() && self.state.opening == 0) {
            self.apply(FileAction::Open(folder).into());
        }
    }

    fn handed_over(&mut self, result: Result<()>) {
        self.state.queue.is_handing_over = false;
        if let Err(error) = result {
            self.state.is_closing = false;
            self.report(error.hint("the runs are back in the queue"));
        }
    }
}
