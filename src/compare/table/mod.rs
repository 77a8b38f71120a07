//! The table of runs or of groups: what differs between them, and how they did.

mod sources;

use std::cmp::Ordering;
use std::path::PathBuf;

use indexmap::IndexSet;

use self::sources::sources;
use super::filter::Filter;
use super::group::{self, Group};
use super::verdict::{Spread, signed};
use super::{Entry, labels};
use crate::diag::{Error, Result};
use crate::experiment::sweep::{Standing, Sweep};
use crate::format;
use crate::run::Status;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Layout {
    /// Whether runs that differ only in seed or fold share a row.
    pub is_grouped: bool,
    pub filter: String,
    /// A column's name, and whether to reverse its order, which for scores is the best first.
    pub sort: Option<(String, bool)>,
    /// The runs from which the others' differences are taken. They come first, whatever the filter.
    pub baseline: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Setting,
    Score { maximizes: bool },
    Count,
    Seconds,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub kind: Kind,
    baseline: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Blank,
    Text(String),
    Number(Spread),
}

#[derive(Clone, Debug)]
pub struct Row {
    pub label: String,
    pub runs: Vec<PathBuf>,
    pub is_baseline: bool,
    pub cells: Vec<Cell>,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The first has the labels. None is blank throughout.
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// Whether someone has chosen the columns.
    is_narrowed: bool,
}

impl Layout {
    /// What each row stands for, unsorted. `titles` has one for each run.
    pub fn groups<'a>(&self, runs: &[&'a Entry], titles: &[String]) -> Vec<Group<'a>> {
        let filter = Filter::new(&self.filter);
        let all = if self.is_grouped { group::groups(runs, titles) } else { group::singles(runs, titles) };
        let admitted = all.into_iter().map(|mut group| {
            if !self.is_baseline(&group) {
                let label = &group.label;
                group.runs.retain(|run| filter.admits(run, label) || filter.admits(run, &run.name()));
            }
            group
        });
        admitted.filter(|group| !group.runs.is_empty()).collect()
    }

    pub fn is_baseline(&self, group: &Group) -> bool {
        group.runs.iter().any(|run| self.baseline.contains(&run.folder))
    }
}

impl Table {
    pub fn new(groups: &[Group], layout: &Layout) -> Self {
        let runs: Vec<&Entry> = groups.iter().flat_map(|group| group.runs.iter().copied()).collect();
        let pinned =
            groups.iter().filter(|group| layout.is_baseline(group)).flat_map(|group| group.runs.iter().copied());
        let baseline = Group { label: String::new(), runs: pinned.collect() };
        let row = |group: &Group| {
            let runs = group.runs.iter().map(|run| run.folder.clone()).collect();
            Row { label: group.label.clone(), runs, is_baseline: layout.is_baseline(group), cells: Vec::new() }
        };
        let mut table = Self { rows: groups.iter().map(row).collect(), ..Self::default() };
        let counted: Vec<Vec<&Entry>> = groups.iter().map(Group::counted).collect();
        for (name, kind, source) in sources(&runs, layout.is_grouped) {
            let cells: Vec<Cell> =
                groups.iter().zip(&counted).map(|(group, counted)| source.cell(group, counted)).collect();
            if cells.iter().any(|cell| *cell != Cell::Blank) {
                let baseline =
                    source.cell(&baseline, &baseline.counted()).mean().filter(|_| matches!(kind, Kind::Score { .. }));
                table.columns.push(Column { name, kind, baseline });
                table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.cells.push(cell));
            }
        }
        table.sort(layout);
        table
    }

    /// A row for each candidate, in the order of `standings`.
    pub fn of_sweep(sweep: &Sweep, standings: &[Standing]) -> Self {
        let column = |name: &str, kind| Column { name: name.into(), kind, baseline: None };
        let mut columns = vec![column("trial", Kind::Text), column("status", Kind::Text)];
        let keys = sweep.plan.candidates.iter().take(1).flat_map(|candidate| &candidate.overrides);
        columns.extend(keys.map(|setting| column(&setting.key(), Kind::Setting)));
        let score = Kind::Score { maximizes: sweep.plan.maximizes };
        columns.extend(sweep.plan.metric.iter().map(|metric| column(&format!("best {metric}"), score)));
        columns.extend([column("epochs", Kind::Count), column("samples", Kind::Count)]);
        let row = |Standing { candidate, runs, value, status, epochs, samples }: &Standing| {
            let number = |value: Option<f64>| Spread::of(value).map_or(Cell::Blank, Cell::Number);
            let mut cells =
                vec![Cell::Text(candidate.name.clone()), Cell::Text(status.map_or("waiting", Status::name).into())];
            cells.extend(candidate.overrides.iter().map(|setting| Cell::Text(labels::plain(setting.value()))));
            cells.extend(sweep.plan.metric.iter().map(|_| number(*value)));
            cells.extend([epochs, samples].map(|&count| number(status.map(|_| count as f64))));
            Row { label: candidate.name.clone(), runs: runs.clone(), is_baseline: false, cells }
        };
        Self { columns, rows: standings.iter().map(row).collect(), is_narrowed: false }
    }

    pub fn sort(&mut self, layout: &Layout) {
        if let Some((index, is_reversed)) =
            layout.sort.as_ref().and_then(|(name, way)| Some((self.place(name).ok()?, *way)))
        {
            let is_reversed = is_reversed ^ (self.columns[index].kind == Kind::Score { maximizes: true });
            self.rows.sort_by(|one, other| one.cells[index].order(&other.cells[index], is_reversed));
        }
        self.rows.sort_by_key(|row| !row.is_baseline);
    }

    /// The place of a column, which for a setting may be named by its last part.
    pub fn place(&self, name: &str) -> Result<usize> {
        let names = || self.columns.iter().map(|column| &column.name);
        let is_short = |column: &Column| {
            column.kind == Kind::Setting
                && (labels::short(&column.name) == name || column.name.ends_with(&format!(".{name}")))
        };
        let place = names().position(|own| own == name).or_else(|| self.columns.iter().position(is_short));
        place.ok_or_else(|| Error::input(format!("the table has no column `{name}`")).suggest(name, names()))
    }

    /// With just the labels and the columns at these places.
    pub fn narrowed(mut self, places: &[usize]) -> Self {
        self.is_narrowed = true;
        let places: IndexSet<usize> = [0].iter().chain(places).copied().collect();
        self.columns = places.iter().filter_map(|&place| self.columns.get(place).cloned()).collect();
        self.rows.iter_mut().for_each(|row| row.cells = places.iter().map(|&place| row.cells[place].clone()).collect());
        self
    }

    /// Unless its columns were chosen: without those that a paper has neither room nor use for.
    pub fn for_a_page(self) -> Self {
        let is_held_out = |column: &Column| ["validation.", "test."].iter().any(|phase| column.name.starts_with(phase));
        let has_held_out = self.columns.iter().any(is_held_out);
        let is_kept = |column: &Column| match column.kind {
            Kind::Score { .. } => is_held_out(column) || !has_held_out,
            Kind::Count | Kind::Seconds => column.name == "n",
            Kind::Text | Kind::Setting => column.name != "status",
        };
        let places = Vec::from_iter((0..self.columns.len()).filter(|&place| is_kept(&self.columns[place])));
        if self.is_narrowed { self } else { self.narrowed(&places) }
    }

    /// A setting's last part, unless another column's ends alike.
    pub fn heading(&self, place: usize) -> &str {
        let Column { name, kind, .. } = &self.columns[place];
        let alike = self
            .columns
            .iter()
            .filter(|other| other.kind == Kind::Setting && labels::short(&other.name) == labels::short(name));
        if *kind == Kind::Setting && alike.count() == 1 && labels::short(name) != "kind" {
            labels::short(name)
        } else {
            name
        }
    }
}

impl Column {
    pub fn is_numeric(&self) -> bool {
        !matches!(self.kind, Kind::Text | Kind::Setting)
    }

    /// The cell for people.
    pub fn text(&self, cell: &Cell) -> String {
        match (cell, self.kind) {
            (Cell::Blank, _) => String::new(),
            (Cell::Text(text), _) => text.clone(),
            (Cell::Number(spread), Kind::Count) => format::exact(spread.mean.round() as u64),
            (Cell::Number(spread), Kind::Seconds) => format::duration(spread.mean),
            (Cell::Number(spread), _) => spread.to_string(),
        }
    }

    /// The difference from the baseline, as a number and for people, and how it compares: `Less` is worse.
    pub fn delta(&self, row: &Row, cell: &Cell) -> Option<(f64, String, Ordering)> {
        let (baseline, mean) = (self.baseline.filter(|_| !row.is_baseline)?, cell.mean()?);
        let order = if self.kind == (Kind::Score { maximizes: true }) {
            mean.partial_cmp(&baseline)
        } else {
            baseline.partial_cmp(&mean)
        };
        Some((mean - baseline, signed(mean - baseline, mean), order?))
    }
}

impl Cell {
    pub fn mean(&self) -> Option<f64> {
        if let Self::Number(spread) = self { Some(spread.mean) } else { None }
    }

    fn key(&self) -> (u8, f64, &str) {
        match self {
            Self::Text(text) => text.parse().map_or((1, 0.0, text), |number| (0, number, "")),
            Self::Number(spread) if !spread.mean.is_nan() => (0, spread.mean, ""),
            _ => (2, 0.0, ""),
        }
    }

    /// Numbers, then texts, then what has no value, either way.
    fn order(&self, other: &Self, is_reversed: bool) -> Ordering {
        let (one, other) = (self.key(), other.key());
        let order = one.1.total_cmp(&other.1).then(one.2.cmp(other.2));
        one.0.cmp(&other.0).then(if is_reversed { order.reverse() } else { order })
    }
}
