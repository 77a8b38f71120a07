//! Tables and points as text: for a terminal, and as CSV, Markdown and LaTeX. What users wrote stays text in each.

use std::io::{self, Write};
use std::path::Path;

use serde_json::json;

use super::Entry;
use super::curves::LEARNING_RATE;
use super::table::{Cell, Column, Kind, Row, Table};
use crate::data::write::inert;
use crate::diag::{Error, Result};
use crate::format;
use crate::run::files;
use crate::train::{Number, Report, Scope, Score};

const LATEX_OPENING: &str = r"% Needs \usepackage{booktabs}.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableFormat {
    Csv,
    Markdown,
    Latex,
}

impl TableFormat {
    pub const EXTENSIONS: [(&str, Self); 3] = [("csv", Self::Csv), ("md", Self::Markdown), ("tex", Self::Latex)];

    pub fn save(self, table: &Table, path: &Path) -> Result<()> {
        let text = self.write(table);
        files::check_replaceable(path, |start| is_table(start) || start.lines().next() == text.lines().next())?;
        save(path, |file| file.write_all(text.as_bytes()))
    }

    pub fn write(self, table: &Table) -> String {
        match self {
            Self::Csv => csv(table).expect("writing to memory cannot fail"),
            Self::Markdown => markdown(table),
            Self::Latex => latex(&table.clone().for_a_page()),
        }
    }
}

/// The option that the extension of `path` names.
pub fn by_extension<T: Copy>(path: &Path, options: &[(&str, T)]) -> Result<T> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    options.iter().find(|(name, _)| *name == extension).map(|option| option.1).ok_or_else(|| {
        let known = Vec::from_iter(options.iter().map(|(name, _)| format!("`.{name}`"))).join(", ");
        Error::input(format!("cannot tell in which format to write `{}`", path.display()))
            .hint(format!("end its name with one of {known}"))
    })
}

/// Whether a file that starts so is a table of runs or of points. Data may well have a first column of that name, too.
fn is_table(start: &str) -> bool {
    let heading = start.lines().next().unwrap_or_default();
    let mut cells = heading.trim_start_matches('|').split([',', '|']).map(str::trim);
    let is_ours = |cell: &str| {
        ["status", "n", "samples/s", "scope"].contains(&cell)
            || cell.trim_start_matches("best ").parse::<Score>().is_ok()
    };
    start.starts_with(LATEX_OPENING) || matches!(cells.next(), Some("run" | "group")) && cells.any(is_ours)
}

/// Writes a result, and makes its folder if need be.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(files::cannot_write(path))?;
    files::save_as(path, |file| write(file))
}

/// The heading and the rows, each cell on one line and with its difference from the baseline.
fn texts(table: &Table, escape: fn(&str) -> String) -> Vec<Vec<String>> {
    let cell = |row: &Row, column: &Column, cell: &Cell| {
        let delta = column.delta(row, cell).map(|(_, delta, _)| format!(" ({delta})")).unwrap_or_default();
        escape(&(column.text(cell).replace(char::is_control, " ") + &delta))
    };
    let heading = (0..table.columns.len()).map(|place| escape(&table.heading(place).replace(char::is_control, " ")));
    let rows = table
        .rows
        .iter()
        .map(|row| table.columns.iter().zip(&row.cells).map(|(column, one)| cell(row, column, one)).collect());
    [heading.collect()].into_iter().chain(rows).collect()
}

/// Pads the cells of each column to one width.
fn aligned(table: &Table, escape: fn(&str) -> String) -> Vec<Vec<String>> {
    let mut lines = texts(table, escape);
    format::align(&mut lines, |place| table.columns[place].is_numeric());
    lines
}

pub fn plain(table: &Table) -> String {
    format::columns(&aligned(table, str::to_owned))
}

fn markdown(table: &Table) -> String {
    let mut lines = aligned(table, in_markdown);
    let rule = |(column, heading): (&Column, &String)| {
        format!("{}{}", "-".repeat(heading.chars().count().max(3) - 1), if column.is_numeric() { ':' } else { '-' })
    };
    lines.insert(1, table.columns.iter().zip(&lines[0]).map(rule).collect());
    lines.iter().map(|line| format!("| {} |\n", line.join(" | "))).collect()
}

pub(super) fn in_markdown(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '@' => format!("\\{letter}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.to_string(),
    };
    text.chars().map(escaped).collect()
}

fn latex(table: &Table) -> String {
    let sides: String = table.columns.iter().map(|column| if column.is_numeric() { 'r' } else { 'l' }).collect();
    let lines = Vec::from_iter(aligned(table, in_latex).iter().map(|line| format!("{} \\\\\n", line.join(" & "))));
    let (heading, rows) = (&lines[0], lines[1..].concat());
    format!(
        "{LATEX_OPENING}\n\\begin{{tabular}}{{{sides}}}\n\\toprule\n{heading}\\midrule\n{rows}\\bottomrule\n\\end{{tabular}}\n"
    )
}

fn in_latex(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${letter}$"),
        '±' => r"$\pm$".into(),
        '·' => r"$\cdot$".into(),
        // At the start of a row, these would be options of the `\\` before it.
        '[' | '*' => format!("{{{letter}}}"),
        _ => letter.to_string(),
    };
    text.chars().map(escaped).collect()
}

/// Text for an element or an attribute. XML has no way to write most control characters.
pub(super) fn in_xml(text: &str) -> String {
    let text = text.replace(|letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// Numbers have all their digits, and deviations and differences have columns of their own.
fn csv(table: &Table) -> Result<String, Box<dyn std::error::Error>> {
    let mut lines = vec![Vec::new(); 1 + table.rows.len()];
    for (place, column) in table.columns.iter().enumerate() {
        let mut add = |suffix: &str, value: &dyn Fn(&Row, &Cell) -> Option<String>| {
            let values = Vec::from_iter(table.rows.iter().map(|row| value(row, &row.cells[place])));
            if values.iter().any(Option::is_some) {
                let cells = [Some(format!("{}{suffix}", column.name))].into_iter().chain(values);
                lines.iter_mut().zip(cells).for_each(|(line, cell)| line.push(inert(cell.unwrap_or_default())));
            }
        };
        add("", &|_, cell| Some(cell.mean().map_or_else(|| column.text(cell), |mean| mean.to_string())));
        add(" sd", &|_, cell| match (cell, column.kind) {
            (Cell::Number(spread), Kind::Score { .. }) if spread.n > 1 => Some(spread.sd.to_string()),
            _ => None,
        });
        add(" delta", &|row, cell| column.delta(row, cell).map(|(delta, ..)| delta.to_string()));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    lines.iter().try_for_each(|line| writer.write_record(line))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// An object for each row, by the names of the columns. A score of several runs has its mean, deviation and count.
pub fn json(table: &Table) -> Vec<serde_json::Value> {
    let value = |column: &Column, cell: &Cell| match cell {
        Cell::Blank => json!(null),
        Cell::Text(text) if column.kind == Kind::Setting => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        Cell::Text(text) => json!(text),
        Cell::Number(spread) if spread.n > 1 && matches!(column.kind, Kind::Score { .. }) => json!(spread),
        Cell::Number(spread) if column.kind == Kind::Count => json!(spread.mean.round() as u64),
        Cell::Number(spread) => json!(Number(spread.mean)),
    };
    let object = |row: &Row| {
        let cells =
            table.columns.iter().zip(&row.cells).map(|(column, cell)| (column.name.clone(), value(column, cell)));
        cells.chain([("folders".into(), row.runs.iter().map(|run| json!(run.to_string_lossy())).collect())]).collect()
    };
    table.rows.iter().map(object).collect()
}

/// Every point of every run, one a line.
pub fn points(runs: &[&Entry], path: &Path) -> Result<()> {
    files::check_replaceable(path, is_table)?;
    let mut unread = None;
    let written = save(path, |file| {
        write_points(runs, file)
            .inspect_err(|error| unread = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>()).cloned())
    });
    unread.map_or(written, Err)
}

fn write_points(runs: &[&Entry], file: &mut dyn Write) -> io::Result<()> {
    let mut writer = csv::Writer::from_writer(file);
    writer.write_record(["run", "metric", "step", "value", "scope", "epoch", "samples", "seconds"])?;
    for (run, name) in runs.iter().zip(super::labels::names(runs)) {
        let (name, mut written) = (inert(name), Ok(()));
        let mut write = |report @ &Report { phase, scope, epoch, step, samples, seconds, .. }: &Report| {
            let scope = if scope == Scope::Update { "update" } else { "summary" };
            let [epoch, samples] = [epoch, samples].map(|count| Some(count).filter(|&count| count > 0));
            let mut values = report.metrics.iter().chain(report.learning_rate.map(|rate| (LEARNING_RATE, rate)));
            values.try_for_each(|(metric, value)| {
                writer.serialize((
                    &name,
                    format!("{}.{metric}", phase.name()),
                    step,
                    value,
                    scope,
                    epoch,
                    samples,
                    seconds,
                ))
            })
        };
        run.visit(|report| written = std::mem::replace(&mut written, Ok(())).and_then(|()| write(report)))
            .map_err(io::Error::other)?;
        written?;
    }
    writer.flush()
}
