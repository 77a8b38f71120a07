//! Starting and steering this window's run, and choosing which runs are charted.

use std::path::PathBuf;

use super::EditorAction;
use crate::compare::labels;
use crate::diag::{Diagnostic, Error, Severity};
use crate::engine::{Device, Options};
use crate::experiment::Request;
use crate::experiment::queue::{Task, Work};
use crate::gui::Window;
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Job, Stage, Wish};
use crate::gui::work::disk;
use crate::gui::work::training::Training;
use crate::train::{Command, Event};

pub enum RunAction {
    /// Saves the experiment and starts it.
    Train(PathBuf),
    /// Starts the experiment as it is on disk.
    Start(PathBuf),
    Resume(PathBuf),
    /// Saves the experiment and queues a run of it.
    SaveAndEnqueue(PathBuf),
    /// They start at once if the window is idle. New runs get the experiment's text and the engine as they are now.
    Enqueue(Vec<Task>),
    SetRate(f64),
    /// The job has reported this rate.
    RateIs(f64),
    Pause,
    Continue,
    Stop,
    UseDevice(Device),
    UseEngine(Options),
    /// Puts a run on the charts, or takes it off.
    Chart(PathBuf, bool),
    /// The job has made its run folder.
    Began(PathBuf),
    Event(Event),
    Ended(Option<Error>),
}

impl Window {
    pub(super) fn apply_run(&mut self, action: RunAction) {
        match action {
            RunAction::Train(folder) => self.save_then(folder.clone(), Some(RunAction::Start(folder).into())),
            RunAction::Start(folder) => self.start_now(self.new_run(folder)),
            RunAction::Resume(run) => {
                if let Some(experiment) = self.state.owner_of(&run) {
                    let work = Work::Run(Request::Resume { run, overrides: Vec::new() });
                    self.start_now(Task::new("", &experiment.folder, work));
                }
            }
            RunAction::SaveAndEnqueue(folder) => {
                self.save_then(folder.clone(), Some(RunAction::Enqueue(vec![self.new_run(folder)]).into()));
            }
            RunAction::Enqueue(tasks) => self.enqueue(tasks),
            RunAction::SetRate(rate) => {
                self.state.dialog = None;
                self.training.iter().for_each(|training| training.send(Command::SetRate(rate)));
            }
            RunAction::RateIs(rate) => self.state.job.iter_mut().for_each(|job| job.rate = Some(rate)),
            RunAction::Pause => self.steer(Wish::Pause, Command::Pause),
            RunAction::Continue => self.steer(Wish::Run, Command::Continue),
            RunAction::Stop => {
                self.state.queue.hold(true);
                self.steer(Wish::Stop, Command::Stop);
                self.move_queue();
            }
            RunAction::UseEngine(options) => {
                if std::mem::replace(&mut self.state.engine, options).threads != options.threads {
                    self.state.preferences.threads = options.threads;
                }
            }
            RunAction::UseDevice(device) => self.state.engine.device = device,
            RunAction::Chart(folder, is_shown) => {
                let by_default = self.state.owner_of(&folder).is_some_and(|owner| self.state.is_selected(owner));
                if let Some(run) = self.state.run_mut(&folder) {
                    run.shown = (is_shown != by_default).then_some(is_shown);
                }
            }
            RunAction::Began(run) => {
                let is_awaited =
                    self.state.dialog.is_none() && self.state.job.as_ref().is_some_and(|job| job.is_awaited);
                self.state.selected_run.take_if(|selected| is_awaited && *selected != run);
                self.state.job.iter_mut().for_each(|job| job.run = Some(run.clone()));
                self.move_queue();
            }
            RunAction::Event(event) => self.follow_job(event),
            RunAction::Ended(failure) => {
                self.end_job(failure);
                self.move_queue();
                self.state.job.iter_mut().for_each(|next| next.is_awaited = false);
            }
        }
    }

    /// A run of the experiment as it is in the editor, titled by how it differs from those before it in the queue.
    fn new_run(&self, folder: PathBuf) -> Task {
        let text = self.state.experiments.get(&folder).and_then(|known| Some(known.document.as_ref()?.content()));
        let earlier = self.state.job.iter().map(|job| &job.task).chain(&self.state.queue.waiting);
        let earlier = earlier.filter(|task| task.experiment == folder).filter_map(|task| task.text.as_ref());
        let settings: Vec<_> = earlier.chain(&text).map(|text| labels::settings(text)).collect();
        let settings: Vec<_> = settings.iter().collect();
        let keys = labels::telling_keys(&settings, &labels::differing_keys(&settings));
        let title = settings.last().map(|own| labels::label(own, &keys)).unwrap_or_default();
        let request = Request::Train { experiment: folder.clone(), out: None, overrides: Vec::new() };
        Task { text, ..Task::new(title, folder, Work::Run(request)) }
    }

    /// For what the user has just asked for. The queue's own runs leave the view as it is.
    fn start_now(&mut self, task: Task) {
        // A second new run would be a double click.
        if self.state.job.is_some() && task.resumed().is_some() {
            return self.enqueue(vec![task]);
        }
        let is_same = |queued: &Task| task.resumed().is_some() && queued.resumed() == task.resumed();
        if let Some(index) = self.state.queue.waiting.iter().position(is_same) {
            self.state.queue.remove(index);
        }
        self.start(Task { options: self.state.engine, ..task });
        self.bring_curves_into_sight();
    }

    pub(super) fn start(&mut self, task: Task) {
        if self.state.job.is_some() || self.state.is_closing {
            return;
        }
        let experiment = task.experiment.clone();
        self.state.experiments.entry(experiment.clone()).and_modify(|known| known.training_problems.clear());
        self.state.note = None;
        let run = task.resumed().map(PathBuf::from);
        let stage = Stage::Loading { label: "Starting".into(), fraction: None };
        self.training = Some(Training::spawn(task.clone(), self.outbox.clone()));
        self.state.job = Some(Job { experiment, run, task, rate: None, stage, wish: Wish::Run, is_awaited: true });
    }

    fn steer(&mut self, wish: Wish, command: Command) {
        if let (Some(job), Some(training)) = (&mut self.state.job, &self.training) {
            job.wish = wish;
            training.send(command);
        }
    }

    fn follow_job(&mut self, event: Event) {
        let Some(job) = &mut self.state.job else { return };
        match event {
            Event::Loading { task, done_bytes, total_bytes } => {
                let fraction = total_bytes.map(|total| done_bytes as f32 / total.max(1) as f32);
                job.stage = Stage::Loading { label: task, fraction };
            }
            Event::Replaying { done_steps, steps } if matches!(job.stage, Stage::Loading { .. }) => {
                let fraction = Some(done_steps as f32 / steps.max(1) as f32);
                job.stage = Stage::Loading { label: "Replaying up to the fork".into(), fraction };
            }
            Event::Progress(progress) => job.stage = Stage::Training(progress),
            Event::Warning(diagnostic) => self.notify(Some(Severity::Warning), diagnostic),
            Event::Note(note) => self.state.note = Some(note),
            // Reading the folder first keeps the run from looking like one that goes on elsewhere.
            Event::Ended(result) => self.disk.ask(disk::Request::Refresh(
                job.run.clone().unwrap_or_default(),
                RunAction::Ended(result.err()).into(),
            )),
            _ => {}
        }
    }

    fn end_job(&mut self, failure: Option<Error>) {
        self.training = None;
        let Some(job) = self.state.job.take() else { return };
        let Some(error) = failure else {
            if self.state.queue.is_handing_over {
                self.state.queue.waiting.insert(0, job.rest());
            }
            return;
        };
        (self.state.queue.is_handing_over, self.state.note) = (false, None);
        // A checkpoint may be missing, which the user must see before the window goes.
        let was_closing = std::mem::take(&mut self.state.is_closing);
        match job.stage {
            Stage::Loading { .. } if self.is_as_edited(&job.task) => self.blame_experiment(&job, error),
            // The run's summary shows it.
            Stage::Training(_)
                if !was_closing && self.state.run().is_some_and(|run| Some(&run.folder) == job.run.as_ref()) => {}
            _ => self.report(error),
        }
    }

    /// Whether the task is a new run of just what the editor has, so that its mistakes can be shown there.
    fn is_as_edited(&self, task: &Task) -> bool {
        let document = self.state.experiments.get(&task.experiment).and_then(|known| known.document.as_ref());
        matches!(&task.work, Work::Run(Request::Train { overrides, .. }) if overrides.is_empty())
            && document.map(|document| document.content()) == task.text
    }

    fn blame_experiment(&mut self, job: &Job, error: Error) {
        let Some(experiment) = self.state.experiments.get_mut(&job.experiment) else { return self.report(error) };
        let place = error.diagnostics.iter().find_map(|Diagnostic { place, .. }| place.clone());
        experiment.training_problems = error.diagnostics;
        self.state.selected = Some(job.experiment.clone());
        // The forms show mistakes themselves.
        if matches!(self.state.tab(), Tab::Data | Tab::Training) {
            return;
        }
        self.apply(place.map_or(EditorAction::NextProblem, EditorAction::Reveal).into());
    }

    /// Asks for the curves of runs that have just come onto the charts, and smooths those that are there.
    pub(in crate::gui) fn prepare_curves(&mut self) {
        let (selected, smoothing) = (&self.state.selected, self.state.preferences.charts.smoothing);
        let compares_all = self.state.comparison.choices.shows_all;
        for experiment in self.state.experiments.values_mut() {
            let is_selected = compares_all || selected.as_ref() == Some(&experiment.folder);
            for run in experiment.runs.iter_mut().rev().filter(|run| run.shown.unwrap_or(is_selected)) {
                if run.curves.is_none() && !std::mem::replace(&mut run.is_loading, true) {
                    self.disk.ask(disk::Request::Follow(run.folder.clone()));
                }
                run.prepare_curves(smoothing);
            }
        }
    }
}
