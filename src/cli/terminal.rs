//! The progress writer for people: lines on standard error and, on a terminal, a bar under them.

use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::{diagnose, say};
use crate::diag::{Result, Severity};
use crate::experiment::Audience;
use crate::train::{Control, Event, Metrics, Phase, Progress, ProgressWriter, Report, Scope};

const BAR_STEPS: f64 = 1000.0;
/// Past this many lines of results, they come no faster than `RESULT_INTERVAL`.
const UNTHROTTLED_RESULTS: usize = 50;
const RESULT_INTERVAL: Duration = Duration::from_secs(1);
/// Where there is no bar, the longest silence.
const STATUS_INTERVAL: Duration = Duration::from_secs(15);

pub(super) fn audience() -> Audience {
    match crate::workers::as_follower() {
        Some(_) => Audience::new(|_: &Event| {}, Control::default()),
        None => Audience::new(Terminal::new(), Control::default()),
    }
}

struct Terminal {
    /// Made for the first progress to show.
    bar: Option<ProgressBar>,
    is_interactive: bool,
    /// The summaries of one step, which share a line.
    summaries: Vec<Report>,
    results: usize,
    last_line: Instant,
    last_update: Metrics,
}

impl Terminal {
    fn new() -> Self {
        Self {
            bar: None,
            is_interactive: !ProgressDrawTarget::stderr().is_hidden(),
            summaries: Vec::new(),
            results: 0,
            last_line: Instant::now(),
            last_update: Metrics::default(),
        }
    }

    fn above_bar(&mut self, write: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
        self.last_line = Instant::now();
    }

    fn show_status(&mut self, fraction: Option<f64>, status: String) {
        if self.is_interactive {
            let bar = self.bar.get_or_insert_with(new_bar);
            bar.update(|state| state.set_pos((fraction.unwrap_or(0.0) * BAR_STEPS) as u64));
            bar.set_message(status);
        } else if self.last_line.elapsed() >= STATUS_INTERVAL {
            let percent = fraction.map(|fraction| format!("{:.0} %  ", 100.0 * fraction)).unwrap_or_default();
            self.above_bar(|| say(format_args!("{percent}{status}")));
        }
    }

    fn hide_bar(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    /// Writes the line of the summaries so far, if they are from before `step`.
    fn end_line_before(&mut self, step: u64) {
        let Some(first) = self.summaries.first().filter(|first| first.step < step) else { return };
        if step == u64::MAX || self.results < UNTHROTTLED_RESULTS || self.last_line.elapsed() >= RESULT_INTERVAL {
            let parts = self.summaries.iter().map(|report| format!("   {}: {}", report.phase.name(), report.metrics));
            let line = format!("epoch {:<3} step {:<6}{}", first.epoch, first.step, parts.collect::<String>());
            self.above_bar(|| say(line));
            self.results += 1;
        }
        self.summaries.clear();
    }

    fn describe(&self, progress: &Progress) -> String {
        let epochs = progress.epochs.map(|epochs| format!(" of {epochs}")).unwrap_or_default();
        let left = progress.seconds_left.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let left = left.map(|left| format!("{} left  ", HumanDuration(left))).unwrap_or_default();
        let activity = match progress.phase {
            Phase::Train => {
                format!("{} samples/s  {}", HumanCount(progress.samples_per_second as u64), self.last_update)
            }
            Phase::Validation => "validating".into(),
            Phase::Test => "testing".into(),
        };
        format!("epoch {}{epochs}  {left}{activity}", progress.epoch)
    }
}

impl ProgressWriter for Terminal {
    fn write(&mut self, event: &Event) -> Result<()> {
        match event {
            &Event::Loading { ref task, done_bytes, total_bytes } => {
                if total_bytes == Some(done_bytes) {
                    self.hide_bar();
                } else {
                    let fraction = total_bytes.map(|total| done_bytes as f64 / total as f64);
                    self.show_status(fraction, format!("{task}  {}", HumanBytes(done_bytes)));
                }
            }
            &Event::Replaying { done_steps, steps } => {
                let status = format!("Replaying  {} of {} steps", HumanCount(done_steps), HumanCount(steps));
                self.show_status(Some(done_steps as f64 / steps.max(1) as f64), status);
            }
            Event::Note(note) => {
                self.end_line_before(u64::MAX);
                self.above_bar(|| say(note));
            }
            Event::Warning(warning) => self.above_bar(|| diagnose(Severity::Warning, std::slice::from_ref(warning))),
            Event::Started { step: step @ 1.. } => self.above_bar(|| say(format_args!("Going on after step {step}."))),
            Event::Report(report) if report.scope == Scope::Update => self.last_update.clone_from(&report.metrics),
            Event::Report(report) => {
                self.end_line_before(report.step);
                self.summaries.push(report.clone());
            }
            Event::Progress(progress) => {
                self.end_line_before(progress.step);
                self.show_status(progress.fraction, self.describe(progress));
            }
            Event::Ended(_) => {
                self.hide_bar();
                self.end_line_before(u64::MAX);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.hide_bar();
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:20.cyan/dim} {wide_msg}").expect("the template is valid");
    ProgressBar::new(BAR_STEPS as u64).with_style(style.progress_chars("━╸─"))
}
