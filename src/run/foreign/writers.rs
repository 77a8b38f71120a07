//! The progress writers that repeat a run's reports in other tools' formats, inside its folder.
//!
//! Whenever training starts they begin anew from `metrics.jsonl`, so no step stands twice after a resume.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::{Format, events};
use crate::diag::Result;
use crate::run::files::{self, cannot_write};
use crate::run::{Run, Tail};
use crate::train::{Event, Phase, ProgressWriter, Report, Scope, Trainer};

const EVENTS_FOLDER: &str = "tensorboard";
const EVENTS_EXTENSION: &str = "tallow";
const LOG_FILE: &str = "progress.log";

pub struct Writers {
    formats: Vec<Format>,
    run: PathBuf,
    started: Timestamp,
    printer: Printer,
    files: Vec<(Format, PathBuf, BufWriter<File>)>,
}

impl Writers {
    pub fn new(formats: &[Format], run: &Run, trainer: &Trainer) -> Self {
        let printer = Printer {
            epochs: trainer.training.epochs.map(|epochs| format!(" of {epochs}")).unwrap_or_default(),
            test_samples: trainer.data.test.as_ref().map_or(0, |data| data.samples()),
            validation_samples: trainer.data.validation.as_ref().map_or(0, |data| data.samples()),
            ..Printer::default()
        };
        let formats = Format::NAMES.iter().map(|named| named.1).filter(|format| formats.contains(format)).collect();
        Self { formats, run: run.folder.clone(), started: run.record.started, printer, files: Vec::new() }
    }

    fn begin(&mut self) -> Result<()> {
        for &format in &self.formats {
            let path = match format {
                Format::TensorBoard => fresh_event_file(&self.run.join(EVENTS_FOLDER))?,
                Format::CntkLog => self.run.join(LOG_FILE),
            };
            files::remove(&path)?;
            let mut file = BufWriter::new(files::append(&path)?);
            let mut opening =
                events::Event::opening(self.wall_time(0.0)).into_iter().filter(|_| format == Format::TensorBoard);
            opening.try_for_each(|event| event.write_to(&mut file)).map_err(cannot_write(&path))?;
            self.files.push((format, path, file));
        }
        let mut written = Ok(());
        Tail::new(&self.run).visit(|report| written = written.clone().and_then(|()| self.add(report)))?;
        written
    }

    fn wall_time(&self, seconds: f64) -> f64 {
        self.started.as_duration().as_secs_f64() + seconds
    }

    fn add(&mut self, report: &Report) -> Result<()> {
        let wall_time = self.wall_time(report.seconds);
        self.files.iter_mut().try_for_each(|(format, path, file)| {
            let written = match format {
                Format::TensorBoard => {
                    events::Event::of_scalars(wall_time, report.step, scalars(report)).write_to(file)
                }
                Format::CntkLog => self.printer.print(report, file),
            };
            written.map_err(cannot_write(path))
        })
    }
}

impl ProgressWriter for Writers {
    fn write(&mut self, event: &Event) -> Result<()> {
        match event {
            _ if self.formats.is_empty() => Ok(()),
            Event::Started { .. } => self.begin(),
            Event::Report(report) => self.add(report),
            _ => self.files.iter_mut().try_for_each(|(_, path, file)| file.flush().map_err(cannot_write(path))),
        }
    }
}

/// A TensorBoard that is watching moves on only to a file with a later name.
fn fresh_event_file(folder: &Path) -> Result<PathBuf> {
    files::refuse_link(folder)?;
    fs::create_dir_all(folder).map_err(cannot_write(folder))?;
    let mut old = files::entries(folder);
    old.retain(|file| file.extension().is_some_and(|extension| extension == EVENTS_EXTENSION));
    old.iter().try_for_each(|file| files::remove(file))?;
    Ok(folder
        .join(format!("events.out.tfevents.{:.9}.{EVENTS_EXTENSION}", Timestamp::now().as_duration().as_secs_f64())))
}

fn scalars(report: &Report) -> impl Iterator<Item = (String, f64)> {
    let clock = if (report.phase, report.scope) == (Phase::Train, Scope::Summary) { "epoch_" } else { "" };
    let values = report.metrics.iter().chain(report.learning_rate.map(|rate| ("learning_rate", rate)));
    values.map(move |(name, value)| (format!("{}/{clock}{name}", report.phase.name()), value))
}

/// The lines of CNTK's `ProgressPrinter`, which knows one loss and one metric.
#[derive(Default)]
struct Printer {
    epochs: String,
    validation_samples: u64,
    test_samples: u64,
    /// The step, samples and seconds before this epoch, and the step and samples of the last update.
    start: (u64, u64, f64),
    last: (u64, u64),
    tests: u64,
}

impl Printer {
    fn print(&mut self, report: &Report, file: &mut impl Write) -> io::Result<()> {
        let Report { epoch, step, samples, seconds, .. } = *report;
        let loss = report.metrics.iter().next().map_or(f64::NAN, |(_, value)| value);
        let metric = report.metrics.iter().nth(1).map(|(name, value)| {
            let is_share = name.contains("err") || name.contains("acc");
            if is_share { format!("{:.2}%", 100.0 * value) } else { format!("{value:.6}") }
        });
        let values = |count: u64| {
            let metric = metric.as_ref().map(|metric| format!(", metric = {metric} * {count}")).unwrap_or_default();
            format!("loss = {loss:.6} * {count}{metric}")
        };
        let finished = format!("Finished Epoch[{epoch}{}]:", self.epochs);
        match (report.phase, report.scope) {
            (Phase::Train, Scope::Update) => {
                let (last_step, last_samples) = std::mem::replace(&mut self.last, (step, samples));
                let (from, to) = (last_step.saturating_sub(self.start.0) + 1, step - self.start.0);
                writeln!(file, " Minibatch[{from:4}-{to:4}]: {};", values(samples - last_samples.max(self.start.1)))
            }
            (Phase::Train, Scope::Summary) => {
                let (_, samples_before, seconds_before) = std::mem::replace(&mut self.start, (step, samples, seconds));
                let (count, time) = (samples - samples_before, seconds - seconds_before);
                writeln!(file, "{finished} {} {time:.3}s ({:5.1} samples/s);", values(count), count as f64 / time)
            }
            (Phase::Validation, _) => writeln!(file, "{finished} [Validate] {};", values(self.validation_samples)),
            (Phase::Test, _) => {
                self.tests += 1;
                let (count, metric) = (self.test_samples, metric.clone().unwrap_or_else(|| format!("{loss:.6}")));
                let minibatches = (count as f64 * step as f64 / samples as f64).round().max(1.0);
                writeln!(
                    file,
                    "Finished Evaluation [{}]: Minibatch[1-{minibatches}]: metric = {metric} * {count};",
                    self.tests
                )
            }
        }
    }
}
