//! Comparing runs, making more of them to compare, and taking the results out of the window.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{Action, RunAction};
use crate::compare::export::{self, TableFormat, by_extension};
use crate::compare::figure::{self, Look};
use crate::compare::samples::Changes;
use crate::compare::table::Layout;
use crate::compare::{self, Entry, diff, labels};
use crate::diag::{Diagnostic, Result, Source};
use crate::engine::Engine;
use crate::experiment::queue::{Task, Work};
use crate::experiment::sweep::Sweep;
use crate::experiment::trials::{Repeats, Trial};
use crate::experiment::{self, Audience, Override};
use crate::format;
use crate::gui::Window;
use crate::gui::model::comparison::{ChangedSamples, Choices, Page, Pair, Pane, Sheet};
use crate::gui::model::preferences::Tab;
use crate::gui::model::{Dialog, Run};
use crate::gui::work::{self, disk};
use crate::run::{EXPERIMENT_FILE, Notes, Status};
use crate::train::{Control, Event};

/// Of the fixed samples, and of the broken ones.
const SHOWN_SAMPLES: usize = 300;

pub type Annotation = Box<dyn Fn(&mut Notes) + Send>;

pub enum CompareAction {
    Choose(Box<Choices>),
    /// Shows the tab with a dialog over it.
    Ask(Dialog),
    /// Goes to where a sweep is set up.
    PlanSweep,
    /// Pins these runs, or unpins them if they are the baseline.
    Pin(Vec<PathBuf>),
    Annotate(Vec<PathBuf>, Annotation),
    Trash(Vec<PathBuf>),
    /// Saves the experiment and queues the runs, but for those that it has already.
    Repeat(PathBuf, Repeats),
    /// Queues new seeds for the group of each of these lists of runs, until it has so many.
    MoreSeeds(Vec<Vec<PathBuf>>, usize),
    Planned {
        experiment: PathBuf,
        tasks: Vec<(Task, labels::Settings)>,
    },
    /// Saves the experiment and begins its sweep.
    Sweep(PathBuf),
    SweepSaved(PathBuf),
    QueueSweep {
        experiment: PathBuf,
        sweep: PathBuf,
    },
    /// Sets these in the selected experiment's text, and saves it.
    Adopt(Vec<Override>),
    Export(PathBuf, Export),
    Differed(Pair, Option<Vec<diff::Line>>),
    Sampled(Pair, Result<Box<ChangedSamples>>),
    Tell(String),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Export {
    #[default]
    Figure,
    Table,
    Points,
}

impl From<Choices> for Action {
    fn from(choices: Choices) -> Self {
        CompareAction::Choose(Box::new(choices)).into()
    }
}

impl Window {
    pub(super) fn apply_compare(&mut self, action: CompareAction) {
        let comparison = &mut self.state.comparison;
        match action {
            CompareAction::Choose(choices) => comparison.choices = *choices,
            CompareAction::Ask(dialog) => {
                (self.state.preferences.tab, comparison.choices.page, self.state.dialog) =
                    (Tab::Compare, Page::Runs, Some(dialog));
            }
            CompareAction::PlanSweep => {
                (self.state.preferences.tab, comparison.choices.page) = (Tab::Compare, Page::Sweep)
            }
            CompareAction::Pin(runs) => {
                let baseline = &mut comparison.choices.layout.baseline;
                *baseline = if runs.iter().any(|run| baseline.contains(run)) { Vec::new() } else { runs };
            }
            CompareAction::Annotate(runs, change) => self.disk.ask(disk::Request::Annotate(runs, change)),
            CompareAction::Trash(runs) => work::chore(&self.outbox, move || {
                runs.iter().try_for_each(|run| compare::trash(run))?;
                Ok(CompareAction::Tell(format!("Moved {} to the trash", format::counted(runs.len(), "run"))).into())
            }),
            CompareAction::Repeat(experiment, repeats) => self.repeat(experiment, repeats),
            CompareAction::MoreSeeds(groups, wanted) => groups.iter().for_each(|runs| self.more_seeds(runs, wanted)),
            CompareAction::Planned { experiment, tasks } => self.queue_what_is_new(&experiment, tasks),
            CompareAction::Sweep(folder) => {
                self.save_then(folder.clone(), Some(CompareAction::SweepSaved(folder).into()))
            }
            CompareAction::SweepSaved(experiment) => work::chore(&self.outbox, move || {
                Ok(CompareAction::QueueSweep { sweep: Sweep::begin(&experiment, None, &[])?.folder, experiment }.into())
            }),
            CompareAction::QueueSweep { experiment, sweep } => {
                (self.state.preferences.tab, comparison.choices.page) = (Tab::Compare, Page::Sweep);
                comparison.choices.sweep = Some(sweep.clone());
                if !self.state.sweep().is_some_and(|known| known.folder == sweep && self.state.has_in_hand(known)) {
                    self.apply_run(RunAction::Enqueue(vec![Task::new(
                        format::name(&sweep),
                        experiment,
                        Work::Sweep(sweep),
                    )]));
                }
            }
            CompareAction::Adopt(settings) => self.adopt(&settings).unwrap_or_else(|error| self.report(error)),
            CompareAction::Export(file, what) => self.export(file, what),
            CompareAction::Differed(pair, lines) => comparison
                .diff
                .iter_mut()
                .filter(|asked| asked.0 == pair)
                .for_each(|asked| asked.1 = Some(lines.clone())),
            CompareAction::Sampled(pair, result) => {
                if let Some(asked) = comparison.samples.as_mut().filter(|asked| asked.0 == pair) {
                    asked.1 = Some(result);
                }
            }
            CompareAction::Tell(message) => self.notify(None, Diagnostic { message, place: None, hint: None }),
        }
    }

    fn repeat(&mut self, experiment: PathBuf, repeats: Repeats) {
        let Some(document) = self.state.experiments.get(&experiment).and_then(|known| known.document.as_ref()) else {
            return;
        };
        let source = Source::new(experiment.join(EXPERIMENT_FILE), document.content());
        self.state.dialog = None;
        self.save_then(experiment.clone(), None);
        work::chore(&self.outbox, move || {
            let planned = |trial: Trial| {
                let settings = labels::of_run(&experiment::overridden(&source, &trial.overrides)?.text);
                Ok((trial.task(&experiment, &source.text, None), settings))
            };
            let tasks = repeats.trials(&source, &experiment)?.into_iter().map(planned).collect::<Result<_>>()?;
            Ok(CompareAction::Planned { experiment, tasks }.into())
        });
    }

    /// The same settings and seed would only give the same run again.
    fn queue_what_is_new(&mut self, experiment: &Path, mut tasks: Vec<(Task, labels::Settings)>) {
        let runs = self.state.experiments.get(experiment).into_iter().flat_map(|known| &known.runs);
        let is_sound =
            |run: &&Run| matches!(run.status(), Some(Status::Finished | Status::Running)) && run.is_unsteered();
        let made: HashSet<_> = runs.filter(is_sound).map(|run| &run.settings).collect();
        let waiting: HashSet<_> = self.state.queue.waiting.iter().map(|task| (task.command(), &task.text)).collect();
        let asked = tasks.len();
        tasks.iter_mut().for_each(|(task, _)| task.options = self.state.engine);
        tasks.retain(|(task, settings)| !made.contains(settings) && !waiting.contains(&(task.command(), &task.text)));
        if tasks.len() < asked {
            let message = format!(
                "Queued {}; {} of the {asked} had been run or queued already",
                format::counted(tasks.len(), "run"),
                asked - tasks.len()
            );
            self.apply_compare(CompareAction::Tell(message));
        }
        self.apply_run(RunAction::Enqueue(tasks.into_iter().map(|(task, _)| task).collect()));
    }

    fn more_seeds(&mut self, runs: &[PathBuf], wanted: usize) {
        let Some(owner) = runs.first().and_then(|first| self.state.owner_of(first)) else { return };
        let own = Vec::from_iter(owner.runs.iter().filter(|run| runs.contains(&run.folder)));
        let seeds: HashSet<u64> = own.iter().filter_map(|run| run.settings.get("seed")?.parse().ok()).collect();
        let new = (seeds.iter().copied().min().unwrap_or(0)..).filter(|seed| !seeds.contains(seed));
        let (new, model, experiment) =
            (Vec::from_iter(new.take(wanted.saturating_sub(seeds.len()))), runs[0].clone(), owner.folder.clone());
        work::chore(&self.outbox, move || {
            let source = experiment::read_source(&model.join(EXPERIMENT_FILE), &[])?;
            let planned =
                |seed| Ok((Trial::of_seed(seed)?.task(&experiment, &source.text, None), labels::Settings::new()));
            Ok(CompareAction::Planned { tasks: new.into_iter().map(planned).collect::<Result<_>>()?, experiment }
                .into())
        });
    }

    fn adopt(&mut self, settings: &[Override]) -> Result<()> {
        let Ok((experiment, document)) = self.state.edited() else { return Ok(()) };
        let (folder, source) = (experiment.folder.clone(), Source::new(experiment.file(), document.text()));
        let text = experiment::overridden(&source, settings)?.text.clone();
        self.change_document(&folder, |document| document.edit(&text));
        self.state.dialog = None;
        let done = format!(
            "Wrote `{}` into the experiment",
            Vec::from_iter(settings.iter().map(Override::to_string)).join("`, `")
        );
        self.save_then(folder, Some(CompareAction::Tell(done).into()));
        Ok(())
    }

    /// Reads the curves again, as the command line does, so that both give the same file.
    fn export(&mut self, file: PathBuf, what: Export) {
        let (state, table) = (&self.state, self.state.comparison.sheet.table.clone());
        let mut entries: Vec<Entry> = state.drawn_runs().map(|run| run.entry.clone()).collect();
        entries.sort_by_key(|run| run.record.as_ref().map(|record| record.started).ok());
        let (charts, is_grouped) = (state.preferences.charts, state.comparison.sheet.is_grouped);
        let metrics = Vec::from_iter(state.plotted_metric());
        let look = Look { metrics, axis: charts.axis, is_log: charts.is_log, smoothing: charts.smoothing };
        self.state.dialog = None;
        work::chore(&self.outbox, move || {
            let runs = Vec::from_iter(&entries);
            match what {
                Export::Figure => {
                    let groups = Layout { is_grouped, ..Layout::default() }.groups(&runs, &labels::titles(&runs));
                    figure::save(&groups, &look, std::slice::from_ref(&file))?;
                }
                Export::Table => by_extension(&file, &TableFormat::EXTENSIONS)?.save(&table, &file)?,
                Export::Points => export::points(&runs, &file)?,
            }
            Ok(CompareAction::Tell(format!("Wrote `{}`", format::path(&file))).into())
        });
    }

    /// Brings the table up to date, and asks for what the pane in sight needs.
    pub(in crate::gui) fn prepare_comparison(&mut self) {
        if self.state.tab() != Tab::Compare {
            return;
        }
        let (selected, comparison) = (&self.state.selected_run, &mut self.state.comparison);
        if std::mem::replace(&mut comparison.followed, selected.clone()) != *selected && selected.is_some() {
            comparison.choices.picked = selected.iter().cloned().collect();
        }
        if let Some(sheet) = Sheet::renewed(&self.state) {
            self.state.comparison.sheet = sheet;
        }
        self.prepare_pane();
    }

    fn prepare_pane(&mut self) {
        let (state, options) = (&self.state, self.state.engine);
        let first = |row| state.runs_in(row).min_by_key(|run| run.status() != Some(Status::Finished));
        let Some([Some(old), Some(new)]) = state.pair().map(|rows| rows.map(first)) else { return };
        let (pair, comparison) = ([old.folder.clone(), new.folder.clone()], &state.comparison);
        match comparison.choices.pane {
            Pane::Settings if comparison.diff.as_ref().is_none_or(|asked| asked.0 != pair) => {
                self.state.comparison.diff = Some((pair.clone(), None));
                work::chore(&self.outbox, move || {
                    Ok(CompareAction::Differed(pair.clone(), diff::experiments(&pair[0], &pair[1])).into())
                });
            }
            // One at a time, since each takes all cores.
            Pane::Samples if comparison.samples.as_ref().is_none_or(|asked| asked.0 != pair && asked.1.is_some()) => {
                self.state.comparison.samples = Some((pair.clone(), None));
                work::chore(&self.outbox, move || {
                    let found = work::surviving(|| changed_samples(&pair, &Engine::new(options)?)).flatten();
                    Ok(CompareAction::Sampled(pair, found).into())
                });
            }
            _ => {}
        }
    }
}

fn changed_samples([old, new]: &Pair, engine: &Engine) -> Result<Box<ChangedSamples>> {
    let changes =
        Changes::between([old, new], None, engine, &Audience::new(|_: &Event| {}, Control::default()).offline())?;
    let shown = [changes.fetch(&changes.fixed, SHOWN_SAMPLES)?, changes.fetch(&changes.broken, SHOWN_SAMPLES)?];
    Ok(Box::new(ChangedSamples { changes, shown }))
}
