//! Runs a sweep's trials, several at once, and stops the weak ones by successive halving.
//!
//! A trial is stopped and resumed, never shortened, so one that goes on to the end is the run that `train` would make.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::{Sweep, mean};
use crate::data::Fingerprint;
use crate::diag::{Diagnostic, Error, Fault, Result, Source};
use crate::engine::Options;
use crate::experiment::job::start_as_of;
use crate::experiment::trials::Trial;
use crate::experiment::{Audience, Job, Request};
use crate::run::{self, EXPERIMENT_FILE, Lock, Run, Status, Tail, files};
use crate::train::{Command, Control, Ending, Event, Number, Progress, Score};

/// How often the trials hear of a pause or a stop.
const STEERING_INTERVAL: Duration = Duration::from_millis(50);

impl Sweep {
    /// Works until the sweep has finished or is stopped. Trials that fail are warnings, unless all of them do.
    /// One that cannot write or be resumed ends the work, which can be taken up again.
    pub fn run(&mut self, options: Options, audience: &Audience) -> Result<Ending> {
        let lock = Lock::acquire(&self.folder)?;
        files::remove_partials(&self.folder)?;
        self.trials().try_for_each(|trial| files::refuse_link(&self.folder.join(trial.name)))?;
        let parallel = self.plan.parallel.clamp(1, self.plan.trials().max(1));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = options.threads.unwrap_or(cores / options.workers.unwrap_or(1).max(1));
        let options = Options { threads: Some((threads / parallel).max(1)), ..options };
        let mut crew = Crew {
            sweep: self,
            options,
            parallel,
            audience,
            events: channel(),
            warned: Vec::new(),
            failure: None,
            obstacle: None,
            data: HashMap::new(),
        };
        self.trials().for_each(|trial| crew.check_data(&trial.name));
        let mut alive: Vec<&Trial> = self.plan.candidates.iter().collect();
        let mut halving = self.plan.halving;
        while let Some(round) = halving.as_mut().filter(|_| alive.len() > 1 && !crew.is_stopping()) {
            crew.advance(&alive, Some(round.after));
            let mut ranked: Vec<_> =
                alive.iter().map(|&one| (self.cost(self.value_after(one, round.after)), one)).collect();
            ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
            alive = ranked.iter().take(ranked.len().div_ceil(round.factor.max(2))).map(|&(_, one)| one).collect();
            round.after = round.after.saturating_mul(round.factor);
        }
        crew.advance(&alive, None);
        let standings = || self.standings(|folder| Run::open(folder).ok());
        // If the last one has diverged since, one that was stopped leads, and must show how it ends.
        while let Some(leader) = standings().first().filter(|one| one.status == Some(Status::Stopped))
            && !crew.is_stopping()
        {
            crew.advance(&[leader.candidate], None);
        }
        if let Some(error) = crew.obstacle {
            return Err(error);
        }
        if audience.control.is_stopping() {
            return Ok(Ending::Stopped);
        }
        let standings = standings();
        if let Some(error) =
            crew.failure.filter(|_| standings.iter().all(|one| matches!(one.status, None | Some(Status::Failed))))
        {
            if standings.iter().all(|one| one.status.is_none()) {
                // As with a run that never took a step, the folder is left free for the next attempt.
                let _ = std::fs::remove_file(self.folder.join(super::SWEEP_FILE));
                lock.discard(&self.folder);
            }
            return Err(error);
        }
        self.status = Status::Finished;
        self.store().map(|()| Ending::Epochs)
    }

    fn score(&self) -> Option<Score> {
        self.plan.metric.as_ref()?.parse().ok()
    }

    /// The mean over its runs of the best of their first values. It is the same however far they have gone since.
    fn value_after(&self, candidate: &Trial, count: usize) -> Option<f64> {
        mean(self.trials_of(candidate).map(|trial| {
            let run = self.folder.join(trial.name);
            let values = values(&run, self.score());
            let counts =
                values.len() >= count || Run::open(&run).is_ok_and(|run| run.record.status == Status::Finished);
            let best = if self.plan.maximizes { f64::max } else { f64::min };
            values.into_iter().take(if counts { count } else { 0 }).fold(f64::NAN, best)
        }))
    }
}

/// The values of a score that a run has reported.
fn values(run: &Path, score: Option<Score>) -> Vec<f64> {
    let summaries = Tail::new(run).summaries().unwrap_or_default();
    summaries.iter().filter_map(|report| score.as_ref()?.in_report(report)).collect()
}

/// What a trial has to say, after its folder.
type Message = (PathBuf, Event);

struct Crew<'a> {
    sweep: &'a Sweep,
    options: Options,
    parallel: usize,
    audience: &'a Audience,
    events: (Sender<Message>, Receiver<Message>),
    /// All trials read the same data, and would warn of the same things.
    warned: Vec<Diagnostic>,
    failure: Option<Error>,
    /// What has stopped a trial through no fault of its settings. To rank it last for that would choose a wrong winner.
    obstacle: Option<Error>,
    /// The files of each reader, with the first trial that read them.
    data: HashMap<String, (Vec<Fingerprint>, String)>,
}

impl Crew<'_> {
    fn is_stopping(&self) -> bool {
        self.audience.control.is_stopping() || self.obstacle.is_some()
    }

    /// Runs the candidates until the metric has `limit` values, or to their ends.
    fn advance(&mut self, candidates: &[&Trial], limit: Option<usize>) {
        let (sweep, control) = (self.sweep, &self.audience.control);
        let trials = candidates.iter().flat_map(|candidate| sweep.trials_of(candidate));
        let mut waiting: VecDeque<Trial> = trials.filter(|trial| self.has_work(trial, limit)).collect();
        let (total, began, mut jobs, mut is_paused) = (waiting.len() as f64, Instant::now(), Vec::<Job>::new(), false);
        while !jobs.is_empty() || !(waiting.is_empty() || self.is_stopping()) {
            let has_room = jobs.len() < self.parallel && !is_paused && !self.is_stopping();
            if let Some(trial) = waiting.pop_front_if(|_| has_room) {
                jobs.extend(self.start(&trial, limit).map_err(|error| self.fail(&trial.name, error)));
                continue;
            }
            if self.is_stopping() {
                jobs.iter().for_each(|job| job.send(Command::Stop));
            } else if std::mem::replace(&mut is_paused, control.is_paused()) != is_paused {
                jobs.iter().for_each(|job| job.send(if is_paused { Command::Pause } else { Command::Continue }));
            }
            match self.events.1.recv_timeout(STEERING_INTERVAL) {
                Ok((run, Event::Ended(_))) => {
                    jobs.extract_if(.., |job| job.folder() == run).for_each(|job| self.conclude(job));
                }
                Ok((_, Event::Progress(progress))) => {
                    let done = 1.0 - (waiting.len() + jobs.len()) as f64 / total;
                    let left = (done > 0.0).then(|| began.elapsed().as_secs_f64() * (1.0 - done) / done);
                    self.audience.tell(Event::Progress(Progress {
                        fraction: Some(done),
                        seconds_left: left,
                        ..progress
                    }));
                }
                Ok((_, Event::Warning(warning))) => self.warn(warning),
                Ok((_, loading)) => self.audience.tell(loading),
                Err(_) => {}
            }
        }
    }

    /// A run that diverged would only diverge again.
    fn has_work(&self, trial: &Trial, limit: Option<usize>) -> bool {
        let Ok(Run { folder, record }) = Run::open(&self.sweep.folder.join(&trial.name)) else { return true };
        let is_far_enough = record.status == Status::Stopped
            && limit.is_some_and(|limit| values(&folder, self.sweep.score()).len() >= limit);
        !(is_far_enough || record.status == Status::Finished || record.diverged_step.is_some())
    }

    fn start(&self, trial: &Trial, limit: Option<usize>) -> Result<Job> {
        let (experiment, text) = (self.sweep.experiment_folder(), &self.sweep.plan.text);
        let training =
            trial.check(&Source::new(experiment.join(EXPERIMENT_FILE), text), &experiment)?.experiment.training;
        let last_value = training.epochs.filter(|_| training.validation_steps.is_none());
        let limit = limit.filter(|&limit| last_value.is_none_or(|last| last.get() > limit as u64));
        let run = self.sweep.folder.join(&trial.name);
        let request = match run::is_run(&run) {
            true => Request::Resume { run: run.clone(), overrides: Vec::new() },
            false => Request::Train { experiment, out: Some(run.clone()), overrides: trial.overrides.clone() },
        };
        let (control, score, events, mut count) = (Control::default(), self.sweep.score(), self.events.0.clone(), 0);
        let own_control = control.clone();
        // This is called between two steps, so the trial stops at exactly that value.
        let watch = move |event: &Event| {
            match event {
                Event::Started { .. } => count = values(&run, score.clone()).len(),
                Event::Report(report) => count += score.iter().filter_map(|score| score.in_report(report)).count(),
                Event::Loading { .. } | Event::Progress(_) | Event::Warning(_) | Event::Ended(_) => {
                    let _ = events.send((run.clone(), event.clone()));
                }
                _ => {}
            }
            if limit.is_some_and(|limit| count >= limit) {
                own_control.send(Command::Stop);
            }
        };
        start_as_of(request, Some(text), self.options, Audience::new(watch, control))
    }

    fn conclude(&mut self, job: Job) {
        let name = crate::format::name(job.folder());
        match job.join() {
            Ok(outcome) => {
                let score =
                    self.sweep.plan.metric.as_ref().and_then(|metric| Some((metric, outcome.scores.get(metric)?)));
                let score = score.map(|(metric, value)| format!(", {metric} {}", Number(value))).unwrap_or_default();
                let verb = if outcome.ending == Ending::Stopped { "stopped" } else { "finished" };
                self.audience.tell(Event::Note(format!("{name} {verb} after step {}{score}", outcome.step)));
                self.check_data(&name);
            }
            Err(error) => self.fail(&name, error),
        }
    }

    /// Trials are ranked only on the same data, unless their settings choose it.
    fn check_data(&mut self, name: &str) {
        let Sweep { plan, folder, .. } = self.sweep;
        if plan.candidates.iter().take(1).flat_map(|one| &one.overrides).any(|one| one.key().starts_with("readers")) {
            return;
        }
        for (reader, files) in Run::open(&folder.join(name)).map(|run| run.record.data).unwrap_or_default() {
            let (known, first) = self.data.entry(reader.clone()).or_insert_with(|| (files.clone(), name.into()));
            let has_changed = |file: &Fingerprint| {
                !known.iter().any(|old| old.is_like(file)) && known.iter().any(|old| old.has_path_of(file))
            };
            if files.iter().any(has_changed) {
                let error = Error::input(format!(
                    "{first} and {name} have read different {reader} data, so they cannot be ranked"
                ));
                let hint = format!(
                    "put the old data back and remove `{}`, or begin another sweep with `--out`",
                    folder.join(name).display()
                );
                self.obstacle.get_or_insert(error.hint(hint));
            }
        }
    }

    fn fail(&mut self, name: &str, error: Error) {
        let reason = error.diagnostics.first().map_or("", |first| &first.message);
        self.audience.tell(Event::Note(format!("{name} failed: {reason}")));
        let run = self.sweep.folder.join(name);
        let was_not_resumed =
            run::is_run(&run) && !Run::open(&run).is_ok_and(|run| run.record.status == Status::Failed);
        if error.fault == Fault::Write || was_not_resumed {
            let way_on =
                format!("the sweep has stopped. To go on: tallow sweep {}", files::shell_word(&self.sweep.folder));
            self.obstacle
                .get_or_insert(Error { fault: error.fault, ..Error::run(format!("{name}: {reason}")).hint(way_on) });
        }
        self.failure.get_or_insert(error);
    }

    fn warn(&mut self, warning: Diagnostic) {
        if self.warned.iter().all(|earlier| earlier.message != warning.message) {
            self.audience.warn([warning.clone()]);
            self.warned.push(warning);
        }
    }
}
