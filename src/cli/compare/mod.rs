//! `tallow compare`.

mod judge;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use self::judge::{Judgement, judge};
use super::output::{diagnose, fitted, print, print_json};
use super::reports::Reports;
use super::{Exit, terminal};
use crate::compare::curves::Axis;
use crate::compare::export::{self, TableFormat, by_extension};
use crate::compare::figure::{self, Look};
use crate::compare::gate;
use crate::compare::group::{self, Group};
use crate::compare::samples::Changes;
use crate::compare::table::{Layout, Table};
use crate::compare::{Entry, diff, find, labels};
use crate::diag::{Error, Result, Severity};
use crate::engine::{Engine, Options};

const LISTED_SAMPLES: usize = 20;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Runs, folders of runs or of TensorBoard event files, or CNTK logs
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// What to judge or plot, such as test.error. To plot all phases, a name such as loss
    #[arg(long = "metric", value_name = "NAME")]
    metrics: Vec<String>,
    /// Print the table, verdicts and checks as JSON
    #[arg(long, conflicts_with_all = ["diff", "print_expect"])]
    json: bool,
    /// Show how the experiments of two runs or groups differ
    #[arg(long)]
    diff: bool,
    /// List the samples that the second of two runs fixed and broke
    #[arg(long)]
    samples: bool,
    /// The reader of those samples [default: validation, or else test]
    #[arg(long, value_name = "NAME", requires = "samples")]
    reader: Option<String>,
    #[command(flatten)]
    table: TableArgs,
    #[command(flatten)]
    figure: FigureArgs,
    #[command(flatten)]
    gate: GateArgs,
    #[command(flatten)]
    reports: Reports,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The table")]
struct TableArgs {
    /// Give runs that differ only in seed or fold one row, and one mean curve
    #[arg(long)]
    group: bool,
    /// Words that must all hold, such as 'lr<0.01 tag=paper finished'
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,
    /// Sort by a column; for a score, the best first
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// Sort the other way
    #[arg(long, requires = "sort")]
    reverse: bool,
    /// Only these columns, separated by commas
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    columns: Vec<String>,
    /// Write the table to a .csv, .md or .tex file
    #[arg(long = "table", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write every point of every run to a CSV file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Figures")]
struct FigureArgs {
    /// Draw the curves of each --metric in a .svg, .pdf or .png file
    #[arg(long = "plot", value_name = "FILE")]
    plots: Vec<PathBuf>,
    /// What the x axis counts
    #[arg(long, default_value = "step", value_parser = axes())]
    x: Axis,
    /// Use a logarithmic y axis
    #[arg(long)]
    log: bool,
    /// Smooth the training curves, from 0 to below 1
    #[arg(long, default_value_t = 0.0, value_parser = |text: &str| within(text, 0.0..1.0))]
    smoothing: f64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Gates, which exit with status 3")]
struct GateArgs {
    /// The runs must not be worse than these, beyond chance if there are several a side
    #[arg(long, value_name = "RUN")]
    baseline: Vec<PathBuf>,
    /// How much worse they may be, in the metric's own unit
    #[arg(long, value_name = "T", requires = "baseline", default_value_t = 0.0, value_parser = |text: &str| within(text, 0.0..f64::INFINITY))]
    tolerance: f64,
    /// Each run must have finished and met its [expect]
    #[arg(long)]
    expect: bool,
    /// Print an [expect] table that these runs meet with room to spare
    #[arg(long)]
    print_expect: bool,
}

fn axes() -> impl TypedValueParser<Value = Axis> {
    let axis = |name: String| Axis::ALL.into_iter().find(|axis| axis.name().eq_ignore_ascii_case(&name));
    PossibleValuesParser::new(["step", "samples", "epoch", "time"])
        .try_map(move |name| axis(name).ok_or("no such axis"))
}

fn within(text: &str, range: std::ops::Range<f64>) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|number| range.contains(number))
        .ok_or(format!("it must be a number from {} to below {}", range.start, range.end))
}

pub(super) fn run(args: Args, options: Options) -> Result<Exit> {
    let table_formats =
        args.table.files.iter().map(|file| by_extension(file, &TableFormat::EXTENSIONS)).collect::<Result<Vec<_>>>()?;
    args.reports.check_paths()?;
    let (entries, baseline) = load(&args)?;
    let runs = Vec::from_iter(&entries);
    let TableArgs { group: is_grouped, filter, sort, reverse, .. } = &args.table;
    let sort = sort.clone().map(|column| (column, *reverse));
    let layout = Layout { is_grouped: *is_grouped, filter: filter.clone().unwrap_or_default(), sort, baseline };
    let (names, titles) = (labels::names(&runs), labels::titles(&runs));
    let rows = layout.groups(&runs, &names);
    if rows.is_empty() {
        return Err(Error::input(format!("none of the {} runs passes the filter", runs.len())));
    }
    let shown = Vec::from_iter(rows.iter().flat_map(|row| row.runs.iter().copied()));
    let (table, groups) = (args.table.build(&rows, &layout)?, group::groups(&shown, &labels::names(&shown)));
    let Judgement { verdicts, checks } = judge(&args, &shown, &layout)?;

    let FigureArgs { plots, x, log, smoothing } = &args.figure;
    if !plots.is_empty() {
        let metrics = if args.metrics.is_empty() { vec!["loss".into()] } else { args.metrics.clone() };
        let look = Look { metrics, axis: *x, is_log: *log, smoothing: *smoothing as f32 };
        figure::save(&layout.groups(&runs, &titles), &look, plots)?;
    }
    args.table.files.iter().zip(table_formats).try_for_each(|(file, format)| format.save(&table, file))?;
    args.table.csv.iter().try_for_each(|file| export::points(&shown, file))?;
    let changes = args.samples.then(|| {
        let runs = pair(&shown, &groups, "--samples")?.map(|run| &*run.folder);
        Changes::between(runs, args.reader.as_deref(), &Engine::new(options)?, &terminal::audience())
    });
    let changes = changes.transpose()?;
    if args.json {
        print_json(
            &json!({ "rows": export::json(&table), "verdicts": Vec::from_iter(verdicts.iter().map(|one| &one.1)), "checks": checks, "samples": changes }),
        )?;
    } else if args.gate.print_expect {
        print_expect(&groups)?;
    } else {
        let mut parts = vec![fitted(&table)];
        if groups.len() < rows.len() && args.table.columns.is_empty() {
            parts.push(fitted(&Table::new(&groups, &Layout { is_grouped: true, ..layout.clone() })));
        }
        parts.extend(verdicts.into_iter().map(|(text, _)| text));
        parts.extend(args.diff.then(|| difference(&shown, &groups)).transpose()?);
        parts.extend(changes.as_ref().map(listed).transpose()?);
        print(parts.join("\n"))?;
    }
    diagnose(Severity::Warning, &Vec::from_iter(shown.iter().find_map(|run| diff::data(shown[0], run))));
    args.reports.conclude(&table, &checks)
}

/// All runs, with the baseline's first, and the folders of those.
fn load(args: &Args) -> Result<(Vec<Entry>, Vec<PathBuf>)> {
    let mut entries = find(&args.gate.baseline)?;
    entries.iter_mut().for_each(Entry::set_apart);
    let baseline = Vec::from_iter(entries.iter().map(|run| run.folder.clone()));
    entries.extend(find(&args.runs)?.into_iter().filter(|run| !baseline.contains(&run.folder)));
    let damage = Vec::from_iter(entries.iter().filter_map(|run| run.record.as_ref().err()));
    if damage.len() == entries.len() {
        return Err(damage[0].clone());
    }
    damage.iter().for_each(|error| diagnose(Severity::Warning, &error.diagnostics));
    Ok((entries, baseline))
}

impl TableArgs {
    fn build(&self, rows: &[Group], layout: &Layout) -> Result<Table> {
        let table = Table::new(rows, layout);
        self.sort.iter().try_for_each(|column| table.place(column).map(drop))?;
        let places = self.columns.iter().map(|column| table.place(column.trim())).collect::<Result<Vec<_>>>()?;
        Ok(if places.is_empty() { table } else { table.narrowed(&places) })
    }
}

/// Two runs, or a run of each of two groups.
fn pair<'a>(runs: &[&'a Entry], groups: &[Group<'a>], option: &str) -> Result<[&'a Entry; 2]> {
    match (runs, groups) {
        (&[one, other], _) => Ok([one, other]),
        (_, [one, other]) => Ok([one.runs[0], other.runs[0]]),
        _ => Err(Error::input(format!(
            "`{option}` takes two runs or two groups, but there are {} runs in {} groups",
            runs.len(),
            groups.len()
        ))),
    }
}

fn difference(runs: &[&Entry], groups: &[Group]) -> Result<String> {
    let [old, new] = pair(runs, groups, "--diff")?;
    let lines = diff::experiments(&old.folder, &new.folder)
        .ok_or_else(|| Error::input("only Tallow's own runs have experiments to compare"))?;
    let text = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
    Ok(if text.is_empty() {
        "The experiments are the same.\n".into()
    } else {
        format!("- {}\n+ {}\n\n{text}", old.name(), new.name())
    })
}

fn listed(changes: &Changes) -> Result<String> {
    let mut text = String::new();
    for (heading, list) in changes.headings().into_iter().zip([&changes.fixed, &changes.broken]) {
        text += &format!("{heading}: {} of {}\n", list.len(), changes.scope());
        let samples = changes.fetch(list, LISTED_SAMPLES)?;
        text.extend(
            samples.iter().zip(list).map(|(sample, change)| format!("  {:20}  {}\n", sample.origin(), change.outputs)),
        );
        text.extend((list.len() > samples.len()).then_some("  … --json lists all\n"));
    }
    Ok(text)
}

fn print_expect(groups: &[Group]) -> Result<()> {
    let [group] = groups else {
        return Err(Error::input(format!(
            "`--print-expect` takes runs that differ only in seed, but there are {} groups",
            groups.len()
        )));
    };
    let limit = gate::suggested_limit(group).filter(|_| group.has_finished());
    let limit = limit.ok_or_else(|| Error::input("the runs have no final values"))?;
    print(gate::expect_table(&limit)).map(drop)
}
