//! `tallow data`: what a file or an experiment's readers hold, what is wrong with it, and conversion.

use std::collections::BTreeMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use indicatif::HumanCount;

use super::output::{diagnose, print, print_json, print_table, say};
use super::terminal;
use crate::data::explore::{BadRows, Guess, StreamSummary, Subject, Summary};
use crate::data::{Dataset, Format, TRAINING_READER, Watch, write};
use crate::diag::{Diagnostic, Error, Place, Result, Severity, quoted};
use crate::dtype::DType;
use crate::experiment::{Checked, is_toml};
use crate::format::{amount, class_name};
use crate::run::EXPERIMENT_FILE;
use crate::train::Number;

const SHOWN_ALIKE: usize = 3;
const SHOWN_CLASSES: usize = StreamSummary::FEW_CLASSES;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A data file, a folder of images, or an experiment
    #[arg(value_name = "FILE|EXPERIMENT")]
    path: PathBuf,
    /// Only this reader of the experiment
    #[arg(long, value_name = "NAME")]
    reader: Option<String>,
    /// The file's format [default: as its name says]
    #[arg(long, value_parser = format)]
    format: Option<Format>,
    /// Convert to this .ctf, .cbf, .csv, .tsv, .parquet, .npy or .npz file, or to a new folder of images
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    out: Option<PathBuf>,
    /// Read and write a file's values in f64
    #[arg(long)]
    f64: bool,
    /// How many bad rows to show
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
    /// Print JSON, with the mean and inverse standard deviation of each dimension
    #[arg(long)]
    json: bool,
}

pub(super) fn format(name: &str) -> Result<Format, String> {
    let known = Format::NAMES.iter().find(|(known, _)| *known == name).map(|&(_, format)| format);
    known.ok_or_else(|| format!("the formats are {}", quoted(&Format::NAMES.map(|(name, _)| name))))
}

pub(super) fn run(args: Args) -> Result<()> {
    let watch = terminal::audience().watch();
    let is_experiment = args.path.join(EXPERIMENT_FILE).is_file() || is_toml(&args.path);
    let mut subject = if is_experiment { args.experiment(watch)? } else { args.file(watch)? };
    if let Some(out) = &args.out {
        subject.loader.check_is_not_data(out)?;
        let dataset = subject.loader.open(&subject.readers[0].0, &subject.inputs)?;
        diagnose(Severity::Warning, &Vec::from_iter(dataset.warnings()));
        write::convert(&dataset, subject.loader.preprocessing(), out)?;
        say(format_args!("Wrote {} to `{}`.", amount(dataset.samples(), dataset.sequences()), out.display()));
        return Ok(());
    }
    let (mut summaries, mut unexcused) = (BTreeMap::<String, Summary>::new(), 0);
    for (name, allowed) in &subject.readers {
        let dataset = subject.loader.open(name, &subject.inputs)?;
        let summary = Summary::of(&dataset, subject.loader.preprocessing(), subject.readers.len() > 1)?;
        let title = if is_experiment { name.clone() } else { args.path.display().to_string() };
        if !args.json {
            describe(&title, &dataset, &summary)?;
        }
        unexcused += args.report_rows(&dataset, *allowed);
        let leak = summaries.get(TRAINING_READER).and_then(|training| summary.leak(name, &dataset, training));
        diagnose(Severity::Warning, leak.as_slice());
        summaries.insert(title, summary);
    }
    if args.json {
        print_json(&summaries)?;
    }
    match unexcused {
        0 => Ok(()),
        count => Err(Error::input(format!("bad rows in all: {count}")).hint("the figures leave them out")),
    }
}

impl Args {
    /// Conversion keeps the readers' own limits; a survey goes on past bad rows, to list them all.
    fn bad_rows(&self) -> BadRows {
        if self.out.is_some() { BadRows::Refuse } else { BadRows::Count }
    }

    fn file(&self, watch: Watch) -> Result<Subject> {
        if self.reader.is_some() {
            return Err(Error::input("`--reader` is for an experiment, and this is a data file").in_file(&self.path));
        }
        let guess = Guess::of(&self.path, self.format)?;
        guess.remarks().iter().for_each(say);
        // Ids and times have more digits than f32.
        let stays_a_table =
            guess.format.is_table() && self.out.as_deref().and_then(Format::of).is_some_and(Format::is_table);
        Ok(Subject::of_file(
            guess,
            self.bad_rows(),
            if self.f64 || stays_a_table { DType::F64 } else { DType::F32 },
            watch,
        ))
    }

    fn experiment(&self, watch: Watch) -> Result<Subject> {
        if self.format.is_some() || self.f64 {
            return Err(Error::input(
                "`--format` and `--f64` are for a data file; an experiment has `format` and `dtype`",
            ));
        }
        Checked::load(&self.path, &[])?.subject(self.reader.as_deref(), self.bad_rows(), watch)
    }

    /// Shows the bad rows and warnings, and returns how many bad rows there are if that is more than `allowed`.
    fn report_rows(&self, dataset: &Dataset, allowed: usize) -> usize {
        let bad = dataset.bad_rows();
        let severity = if bad.len() > allowed { Severity::Error } else { Severity::Warning };
        show_rows(severity, &bad[..bad.len().min(self.limit)]);
        if bad.len() > self.limit {
            say(format_args!("\n{} more bad rows are not shown; `--limit N` shows more.", bad.len() - self.limit));
        }
        diagnose(Severity::Warning, &Vec::from_iter(dataset.warnings().skip(bad.len())));
        if bad.len() > allowed { bad.len() } else { 0 }
    }
}

/// Of the rows that have the same fault, the first few are shown in full, and the others by their lines.
fn show_rows(severity: Severity, bad: &[Diagnostic]) {
    let mut alike: IndexMap<_, Vec<&Diagnostic>> = IndexMap::new();
    for (position, row) in bad.iter().enumerate() {
        let file = row.place.as_ref().filter(|place| place.line().is_some()).map(Place::path);
        alike.entry((&row.message, file.ok_or(position))).or_default().push(row);
    }
    for (number, rows) in alike.values().enumerate() {
        let (shown, rest) = rows.split_at(rows.len().min(SHOWN_ALIKE));
        if number > 0 {
            say("");
        }
        diagnose(severity, &Vec::from_iter(shown.iter().copied().cloned()));
        let lines = Vec::from_iter(rest.iter().filter_map(|row| Some(row.place.as_ref()?.line()?.to_string())));
        if !lines.is_empty() {
            say(format_args!("The same on {} more of its lines: {}.", lines.len(), lines.join(", ")));
        }
    }
}

fn describe(title: &str, dataset: &Dataset, summary: &Summary) -> Result<()> {
    let streamed = if dataset.is_in_memory() { "" } else { ", streamed from disk" };
    print(format!("{title}: {}{streamed}\n\n", amount(summary.samples, summary.sequences)))?;
    let header = ["stream", "shape", "lengths", "min", "max", "mean", "std dev", "constant"].map(String::from);
    let rows = summary.streams.iter().map(|stream| stream_row(stream, summary.sequences));
    print_table(&Vec::from_iter([header].into_iter().chain(rows)), 3)?;
    summary.streams.iter().try_for_each(describe_classes)?;
    print("\n").map(drop)
}

fn stream_row(stream: &StreamSummary, sequences: u64) -> [String; 8] {
    let lengths = stream.lengths.map_or("-".into(), |[shortest, longest]| {
        format!("{shortest} to {longest}, mean {:.1}", stream.samples as f64 / sequences as f64)
    });
    let shape = format!("{:?}{}", stream.shape, if stream.sparse { " sparse" } else { "" });
    let figures = [stream.min, stream.max, stream.overall_mean, stream.overall_std_dev];
    let [min, max, mean, std_dev] =
        figures.map(|value| if stream.classes.is_some() { "-".into() } else { Number(value).to_string() });
    let constant = if stream.ignored_pixels.is_some() { "-".into() } else { stream.constant_dimensions.to_string() };
    [stream.name.clone(), shape, lengths, min, max, mean, std_dev, constant]
}

fn describe_classes(stream: &StreamSummary) -> Result<()> {
    let mut stream = stream.clone();
    stream.rank_many_classes();
    let Some(mut classes) = stream.classes.take() else { return Ok(()) };
    let count = classes.len();
    classes.truncate(SHOWN_CLASSES);
    let commonest =
        if count > SHOWN_CLASSES { format!(", of which the commonest {SHOWN_CLASSES} are") } else { String::new() };
    let pixels = if stream.ignored_pixels.is_some() { ", with these pixels" } else { "" };
    print(format!("\n{} has {} classes{commonest}{pixels}:\n", stream.name, HumanCount(count as u64)))?;
    classes.extend(stream.ignored());
    let row = |(name, samples): &(String, u64)| {
        [
            format!("  {}", class_name(name)),
            HumanCount(*samples).to_string(),
            format!("{:.1} %", 100.0 * *samples as f64 / stream.classified() as f64),
        ]
    };
    print_table(&Vec::from_iter(classes.iter().map(row)), 1)
}
