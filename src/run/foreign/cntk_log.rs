//! Reads CNTK's progress logs: those of Python's `ProgressPrinter` in both its styles, and those of BrainScript.
//!
//! A log counts minibatches from each epoch's start, and does not say how many the epoch had. That follows from its samples.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytes;
use regex::Regex;

use super::blank_report;
use crate::diag::Result;
use crate::run::files::{cannot_read, read_line};
use crate::train::{Metrics, Phase, Report, Scope};

/// Enough for the configuration and the network that BrainScript prints before it trains.
const SNIFFED_BYTES: u64 = 1 << 20;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static SIGN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"Minibatch\[ *[0-9]+- *[0-9]+|Finished Epoch\[|CNTKCommandTrainBegin|average +since +average")
});
/// Such as `metric = 12.50% * 40`.
static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"([^ ;:,\]]+) = +([^ %]+)(%?) \* +([0-9]+)"));
static LAST_MINIBATCH: LazyLock<Regex> = LazyLock::new(|| pattern(r"Minibatch\[ *[0-9]+- *([0-9]+)"));
static SECONDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"[ =]([0-9.]+)s(?: \(|;|$)"));

fn open(path: &Path) -> std::io::Result<impl BufRead> {
    File::open(path).map(|file| BufReader::new(DecodeReaderBytes::new(file)))
}

pub(super) fn is_log(path: &Path) -> bool {
    let mut start = Vec::new();
    let read = path.is_file() && open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).is_ok();
    read && SIGN.is_match(&String::from_utf8_lossy(&start))
}

pub(super) fn read(path: &Path, take: &mut impl FnMut(&Report)) -> Result<()> {
    let mut log = Log {
        now: blank_report(Phase::Train, Scope::Update, 0),
        start: (0, 0, 0.0),
        has_ended: true,
        has_rows: false,
        take,
    };
    let (mut file, mut line) = (open(path).map_err(cannot_read(path))?, Vec::new());
    while read_line(&mut file, &mut line).map_err(cannot_read(path))? {
        log.line(String::from_utf8_lossy(&line).trim_end());
    }
    Ok(())
}

struct Log<'a, F> {
    /// The counters so far.
    now: Report,
    /// The step, samples and seconds before this epoch.
    start: (u64, u64, f64),
    has_ended: bool,
    /// Whether the header of the style with columns has come.
    has_rows: bool,
    take: &'a mut F,
}

impl<F: FnMut(&Report)> Log<'_, F> {
    fn line(&mut self, line: &str) {
        let number = |pattern: &Regex| pattern.captures(line).and_then(|found| found[1].parse::<f64>().ok());
        let Some((metrics, samples)) = values(line) else {
            self.has_rows |= line.split_whitespace().eq(["loss", "last", "metric", "last"]);
            return self.row(line);
        };
        if line.contains("[Validate]") {
            self.tell(Phase::Validation, Scope::Summary, metrics);
        } else if line.contains("Finished Evaluation") || line.contains("Final Results") {
            self.tell(Phase::Test, Scope::Summary, metrics);
        } else if line.contains("Finished Epoch[") {
            self.end_epoch(metrics, samples, number(&SECONDS).unwrap_or(0.0));
        } else if let Some(last) = number(&LAST_MINIBATCH).filter(|_| is_training(line)) {
            self.begin_epoch_if(self.has_ended || last as u64 <= self.now.step - self.start.0);
            self.now.step = self.start.0.saturating_add(last as u64);
            self.now.samples = self.now.samples.saturating_add(samples);
            self.now.seconds += number(&SECONDS).unwrap_or(0.0);
            self.tell(Phase::Train, Scope::Update, metrics);
        }
    }

    /// Rows stand at minibatches 1, 3, 7, … of each epoch, with the means since its start and since the last row.
    fn row(&mut self, line: &str) {
        let cells = line.split_whitespace().map(|cell| cell.parse().ok()).collect::<Option<Vec<f64>>>();
        let (metrics, samples) = match cells.as_deref().filter(|_| self.has_rows) {
            Some(&[_, loss, _, metric, samples]) => (vec![("loss".into(), loss), ("metric".into(), metric)], samples),
            Some(&[_, loss, samples]) => (vec![("loss".into(), loss)], samples),
            _ => return,
        };
        self.begin_epoch_if(self.has_ended || samples as u64 <= self.now.samples - self.start.1);
        self.now.step = self.now.step.saturating_add((self.now.step - self.start.0).saturating_add(1));
        self.now.samples = self.start.1.saturating_add(samples as u64);
        self.tell(Phase::Train, Scope::Update, Metrics(metrics));
    }

    fn begin_epoch_if(&mut self, is_new: bool) {
        if is_new {
            (self.start, self.has_ended) = ((self.now.step, self.now.samples, self.now.seconds), false);
            self.now.epoch += 1;
        }
    }

    fn end_epoch(&mut self, metrics: Metrics, samples: u64, seconds: f64) {
        self.begin_epoch_if(self.has_ended);
        let (steps, seen) = (self.now.step - self.start.0, self.now.samples - self.start.1);
        let all_steps = (steps as f64 * samples as f64 / seen as f64).ceil() as u64;
        self.now.step = self.start.0.saturating_add(all_steps.max(steps).max(1));
        self.now.samples = self.start.1.saturating_add(samples.max(seen));
        self.now.seconds = self.now.seconds.max(self.start.2 + seconds);
        self.has_ended = true;
        if steps == 0 {
            // The epochs are all that there is to draw.
            self.tell(Phase::Train, Scope::Update, metrics);
            self.tell(Phase::Train, Scope::Summary, Metrics::default());
        } else {
            self.tell(Phase::Train, Scope::Summary, metrics);
        }
    }

    fn tell(&mut self, phase: Phase, scope: Scope, metrics: Metrics) {
        (self.take)(&Report { phase, scope, metrics, ..self.now.clone() });
    }
}

/// BrainScript's evaluations have lines like those of Python's training, but with semicolons between the values.
fn is_training(line: &str) -> bool {
    line.contains("]-Minibatch[") || (line.contains("]: loss = ") && !line.contains("Evaluation"))
}

/// The values on a line, and the number of samples behind the first.
fn values(line: &str) -> Option<(Metrics, u64)> {
    let each = VALUE.captures_iter(line).filter_map(|found| {
        let value: f64 = format!("{}{}", &found[2], if found[3].is_empty() { "" } else { "e-2" }).parse().ok()?;
        Some(((found[1].to_owned(), value), found[4].parse::<u64>().ok()?))
    });
    let (metrics, samples): (Vec<_>, Vec<_>) = each.unzip();
    Some((Metrics(metrics), *samples.first()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(log: &[&str], expected: &[&str]) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{}", log.join("\r\n"))).unwrap();
        let mut found = Vec::new();
        let mut take = |Report { phase, scope, epoch, step, samples, metrics, .. }: &Report| {
            found.push(format!("{phase:?} {scope:?} {epoch} {step} {samples} {metrics}"));
        };
        assert!(is_log(file.path()));
        read(file.path(), &mut take).unwrap();
        assert_eq!(found, expected);
    }

    #[test]
    fn each_style_of_log_is_read() {
        check(
            &[
                " Minibatch[   1-   2]: loss = 0.250000 * 16, metric = 18.75% * 16;",
                "Finished Epoch[1 of 2]: [Training] loss = 0.500000 * 40, metric = 12.50% * 40 0.027s (1481.5 samples/s);",
                " Evaluation Minibatch[   1-   1]: metric = 25.00% * 8;",
                "Finished Evaluation [1]: Minibatch[1-2]: metric = 0.062500 * 16;",
                " Minibatch[   1-   2]: loss = nan * 16;",
                " Minibatch[   3-   4]: loss = 0.2",
            ],
            &[
                "Train Update 1 2 16 loss 0.2500  metric 0.1875",
                "Train Summary 1 5 40 loss 0.5000  metric 0.1250",
                "Test Summary 1 5 40 metric 0.06250",
                "Train Update 2 7 56 loss NaN",
            ],
        );
        check(
            &[
                " average      since    average      since      examples",
                "    loss       last     metric       last",
                " 2 2 1 1 8",
                " 3 4 1 0 24",
                " 5 5 1 1 8",
            ],
            &[
                "Train Update 1 1 8 loss 2.000  metric 1.000",
                "Train Update 1 3 24 loss 4.000  metric 0",
                "Train Update 2 4 32 loss 5.000  metric 1.000",
            ],
        );
        check(
            &[
                " Epoch[ 1 of 3]-Minibatch[   1-  10, 50.00%]: ce = 2.5 * 640; errs = 50.000% * 640; time = 0.1s;",
                "Finished Epoch[ 1 of 3]: [Training] ce = 2.0 * 1280; errs = 40.000% * 1280; epochTime=0.3s",
                "Minibatch[1-5]: ce = 1.0 * 50; errs = 10.000% * 50",
                "Finished Epoch[ 1 of 3]: [Validate] ce = 1.5 * 100; errs = 30.000% * 100",
            ],
            &[
                "Train Update 1 10 640 ce 2.500  errs 0.5000",
                "Train Summary 1 20 1280 ce 2.000  errs 0.4000",
                "Validation Summary 1 20 1280 ce 1.500  errs 0.3000",
            ],
        );
    }
}
