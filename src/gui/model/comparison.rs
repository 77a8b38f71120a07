//! What the Compare tab shows: the user's choices, and the table that follows from them and the runs.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::preferences::Tab;
use super::{Available, Experiment, Run, State};
use crate::compare::Entry;
use crate::compare::curves::Axis;
use crate::compare::group::{self, Group};
use crate::compare::samples::Changes;
use crate::compare::table::{Layout, Row, Table};
use crate::compare::{diff, labels};
use crate::data::explore::Sample;
use crate::diag::Result;
use crate::experiment::queue::Work;
use crate::experiment::sweep::Sweep;
use crate::gui::look::tokens::RUN_COLOURS;
use crate::train::{Phase, Score};

/// More could not be told apart.
pub const MOST_DRAWN_ROWS: usize = 50;

#[derive(Default)]
pub struct Comparison {
    pub choices: Choices,
    pub sheet: Sheet,
    /// The selected run as last seen, to tell when the list has selected another.
    pub followed: Option<PathBuf>,
    /// Each is about two runs, and `None` while it is being worked out.
    pub diff: Option<(Pair, Option<Option<Vec<diff::Line>>>)>,
    pub samples: Option<(Pair, Option<Result<Box<ChangedSamples>>>)>,
}

pub type Pair = [PathBuf; 2];

pub struct ChangedSamples {
    pub changes: Changes,
    /// The first of the fixed ones, and of the broken ones.
    pub shown: [Vec<Sample>; 2],
}

#[derive(Clone, PartialEq)]
pub struct Choices {
    pub page: Page,
    pub pane: Pane,
    pub layout: Layout,
    /// Whether the table has the runs of every open folder.
    pub shows_all: bool,
    pub hidden_columns: Vec<String>,
    /// A run of each row that is picked, in the order of the picking.
    pub picked: Vec<PathBuf>,
    pub score: Option<Score>,
    /// Without one, the newest.
    pub sweep: Option<PathBuf>,
    pub sweep_sort: Option<(String, bool)>,
}

impl Default for Choices {
    fn default() -> Self {
        let (page, pane, shows_all, hidden_columns, picked, score, sweep, sweep_sort) = Default::default();
        let layout = Layout { is_grouped: true, ..Layout::default() };
        Self { page, pane, layout, shows_all, hidden_columns, picked, score, sweep, sweep_sort }
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Page {
    #[default]
    Runs,
    Sweep,
}

/// What stands below the table of runs.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pane {
    #[default]
    Curves,
    Settings,
    Samples,
}

/// Worked out whenever the runs or the choices change, and only while the tab is in sight.
#[derive(Default)]
pub struct Sheet {
    pub table: Table,
    /// Whether grouping is asked for, and has any effect.
    pub is_grouped: bool,
    /// For each row.
    pub colours: Vec<usize>,
    /// All columns, the hidden ones too.
    pub columns: Vec<String>,
    pub scores: Vec<Score>,
    pub main_score: Option<Score>,
    /// Each run's experiment, and its place among that one's runs.
    places: HashMap<PathBuf, (PathBuf, usize)>,
    source: Option<Source>,
}

/// All that a sheet follows from.
#[derive(PartialEq)]
struct Source {
    choices: Choices,
    selected: Option<PathBuf>,
    /// Each experiment's revision, and how many of its runs were put on the charts.
    experiments: Vec<(u64, usize)>,
}

impl Sheet {
    /// `None` if the state's own is up to date.
    pub fn renewed(state: &State) -> Option<Self> {
        let stamp =
            |known: &Experiment| (known.revision, known.runs.iter().filter(|run| run.shown == Some(true)).count());
        let source = Some(Source {
            choices: Choices {
                picked: Vec::new(),
                pane: Pane::Curves,
                score: None,
                ..state.comparison.choices.clone()
            },
            selected: state.selected.clone(),
            experiments: state.experiments.values().map(stamp).collect(),
        });
        (state.comparison.sheet.source != source).then(|| Self { source, ..Self::of(state) })
    }

    fn of(state: &State) -> Self {
        let (choices, mut sheet) = (&state.comparison.choices, Self::default());
        let (mut runs, mut titles) = (Vec::<&Entry>::new(), Vec::new());
        for experiment in state.experiments.values() {
            let is_own = state.is_selected(experiment);
            for (index, run) in experiment.runs.iter().enumerate().filter(|(_, run)| is_own || state.is_compared(run)) {
                sheet.places.insert(run.folder.clone(), (experiment.folder.clone(), index));
                runs.push(run);
                titles.push(if is_own { run.title.clone() } else { format!("{}: {}", experiment.name(), run.title) });
            }
        }
        if choices.page == Page::Runs {
            sheet.is_grouped = choices.layout.is_grouped && group::has_repeats(&runs);
            let layout = Layout { is_grouped: sheet.is_grouped, ..choices.layout.clone() };
            let table = Table::new(&layout.groups(&runs, &titles), &layout);
            sheet.columns = table.columns.iter().map(|column| column.name.clone()).collect();
            let shown =
                (0..sheet.columns.len()).filter(|&place| !choices.hidden_columns.contains(&sheet.columns[place]));
            sheet.table =
                if choices.hidden_columns.is_empty() { table } else { table.narrowed(&Vec::from_iter(shown)) };
            (sheet.scores, sheet.main_score) = (group::scores(&runs), group::main_score(&runs));
        } else if let Some(sweep) = state.sweep() {
            let standings = sweep.standings(|folder| sheet.run(state, folder)?.record.as_ref().ok());
            sheet.table = Table::of_sweep(sweep, &standings);
            sheet.table.sort(&Layout { sort: choices.sweep_sort.clone(), ..Layout::default() });
        }
        sheet.colours = sheet.choose_colours(state);
        sheet
    }

    /// A group takes the colour of one of its runs: one that the user chose, or else the one that is least used so far.
    fn choose_colours(&self, state: &State) -> Vec<usize> {
        let (mut uses, mut colours) = ([0; RUN_COLOURS], vec![0; self.table.rows.len()]);
        let mut rows = Vec::from_iter(self.table.rows.iter().enumerate());
        rows.sort_by_cached_key(|(_, row)| self.places.get(&row.runs[0]));
        for (index, row) in rows {
            let own = row.runs.iter().filter_map(|folder| self.run(state, folder));
            let best = own.min_by_key(|run| (run.notes.colour.is_none(), run.colour.map(|colour| uses[colour])));
            colours[index] = best.and_then(|run| run.colour).unwrap_or(index % RUN_COLOURS);
            uses[colours[index]] += 1;
        }
        colours
    }

    pub fn run<'a>(&self, state: &'a State, folder: &Path) -> Option<&'a Run> {
        let (experiment, index) = self.places.get(folder)?;
        state.experiments.get(experiment)?.runs.get(*index).filter(|run| run.folder == folder)
    }

    /// Whether the filter, rather than a lack of runs, is why there may be no rows.
    pub fn has_runs(&self) -> bool {
        !self.places.is_empty()
    }
}

impl State {
    /// For a run of another experiment than the selected one.
    pub fn is_compared(&self, run: &Run) -> bool {
        self.comparison.choices.shows_all || run.shown == Some(true)
    }

    pub fn runs_in<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Run> {
        row.runs.iter().filter_map(|folder| self.comparison.sheet.run(self, folder))
    }

    pub fn group_in<'a>(&'a self, row: &'a Row) -> Group<'a> {
        Group { label: row.label.clone(), runs: self.runs_in(row).map(|run| &run.entry).collect() }
    }

    /// In the order of the picking.
    pub fn picked_rows(&self) -> Vec<&Row> {
        let Comparison { choices, sheet, .. } = &self.comparison;
        let has = |row: &Row, picked: &Path| row.runs.iter().any(|run| run.as_os_str() == picked.as_os_str());
        let mut rows = Vec::from_iter(
            choices.picked.iter().filter_map(|picked| sheet.table.rows.iter().find(|row| has(row, picked))),
        );
        rows.dedup_by(|one, other| std::ptr::eq(*one, *other));
        rows
    }

    /// The runs that a command is for: those picked in the table, or on other tabs the one selected in the list.
    pub fn picked_runs(&self) -> Available<Vec<PathBuf>> {
        let runs: Vec<PathBuf> = match self.tab() {
            Tab::Compare => {
                self.picked_rows().into_iter().flat_map(|row| self.runs_in(row)).map(|run| run.folder.clone()).collect()
            }
            _ => self.selected_run.iter().cloned().collect(),
        };
        if runs.is_empty() { Err("First select a run") } else { Ok(runs) }
    }

    /// The two rows to set against each other, the baseline first.
    pub fn pair(&self) -> Option<[&Row; 2]> {
        let rows = &self.comparison.sheet.table.rows;
        let mut pair = match (&self.picked_rows()[..], &rows[..]) {
            (&[one, other], _) => [one, other],
            (&[picked], [first, ..]) if first.is_baseline && !picked.is_baseline => [first, picked],
            (_, [one, other]) => [one, other],
            _ => return None,
        };
        pair.sort_by_key(|row| !row.is_baseline);
        Some(pair)
    }

    /// The rows to draw: several that are picked with the baseline, or else all.
    pub fn drawn_rows(&self) -> impl Iterator<Item = (usize, &Row)> {
        let picked = self.picked_rows();
        let is_drawn =
            move |row: &Row| picked.len() < 2 || row.is_baseline || picked.iter().any(|own| std::ptr::eq(*own, row));
        self.comparison.sheet.table.rows.iter().enumerate().filter(move |(_, row)| is_drawn(row))
    }

    /// Those of the drawn rows that the user has not taken off the charts.
    pub fn drawn_runs(&self) -> impl Iterator<Item = &Run> {
        self.drawn_rows().flat_map(|(_, row)| self.runs_in(row)).filter(|run| run.shown != Some(false))
    }

    pub fn compared_score(&self) -> Option<&Score> {
        let Comparison { choices, sheet, .. } = &self.comparison;
        choices.score.as_ref().filter(|score| sheet.scores.contains(score)).or(sheet.main_score.as_ref())
    }

    /// Whether the score was measured only once in each run. Its chart then has the training curves too.
    pub fn is_only_final(&self, score: &Score) -> bool {
        let runs = self.drawn_rows().take(MOST_DRAWN_ROWS).filter_map(|(_, row)| self.runs_in(row).next());
        let mut curves = runs.filter_map(|run| run.curve_in(run.curves.as_ref()?, score, Axis::Step));
        score.phase != Phase::Train && curves.all(|curve| curve.len() == 1)
    }

    /// What the chart shows, as a figure names it.
    pub fn plotted_metric(&self) -> Option<String> {
        self.compared_score()
            .map(|score| if self.is_only_final(score) { score.criterion.clone() } else { score.to_string() })
    }

    pub fn sweep(&self) -> Option<&Sweep> {
        let sweeps = &self.experiment()?.sweeps;
        sweeps.iter().find(|sweep| Some(&sweep.folder) == self.comparison.choices.sweep.as_ref()).or(sweeps.last())
    }

    /// Whether this window is working on the sweep, or has it in its queue.
    pub fn has_in_hand(&self, sweep: &Sweep) -> bool {
        let mut tasks = self.job.iter().map(|job| &job.task).chain(&self.queue.waiting);
        tasks.any(|task| matches!(&task.work, Work::Sweep(folder) if *folder == sweep.folder))
    }

    /// The experiment, if runs can be made from its text.
    pub fn repeatable(&self) -> Available<&Experiment> {
        let (experiment, document) = self.edited()?;
        let is_sound = document.conflict().is_none() && experiment.text_problems.is_empty();
        is_sound.then_some(experiment).ok_or("First mend the experiment's problems")
    }

    /// The keys in which the two rows of the pair differ, for a line of text.
    pub fn pair_differences(&self) -> Vec<String> {
        let firsts = Vec::from_iter(self.pair().into_iter().flatten().filter_map(|row| self.runs_in(row).next()));
        let settings = Vec::from_iter(firsts.iter().map(|run| &run.settings).filter(|settings| !settings.is_empty()));
        let keys = labels::differing_keys(&settings).into_iter().filter(|key| *key != labels::VARIANT);
        let value = |key, side: usize| settings[side].get(key).map_or("none", String::as_str);
        keys.map(|key| format!("{key}: {} → {}", value(key, 0), value(key, 1))).collect()
    }
}

/// The labels of two rows, without the settings that they share.
pub fn brief_labels(pair: [&Row; 2]) -> [String; 2] {
    let given = pair.map(|row| row.label.clone());
    let brief = [0, 1].map(|side| {
        let is_shared = |part: &str| given[1 - side].split(", ").any(|other| other == part);
        Vec::from_iter(given[side].split(", ").filter(|part| !is_shared(part))).join(", ")
    });
    if brief.iter().any(String::is_empty) { given } else { brief }
}
