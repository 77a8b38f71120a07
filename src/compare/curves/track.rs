//! Keeps the reports of one phase as columns.

use super::LEARNING_RATE;
use crate::compare::column::{Column, Smoothed};
use crate::compare::counter::Counter;
use crate::train::Report;

/// The points of one phase. Every column has a value, or a gap, for every row.
#[derive(Debug, Default)]
pub(super) struct Track {
    pub steps: Counter,
    pub samples: Counter,
    pub seconds: Vec<f32>,
    /// The loss comes first.
    pub series: Vec<Series>,
    /// The loss of the worst minibatch behind each point, and how many steps earlier it was. Empty if none stands out.
    pub worst: Column,
    pub worst_lags: Vec<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Series {
    pub metric: String,
    pub values: Column,
    pub smoothed: Smoothed,
}

impl Track {
    pub fn push(&mut self, report: &Report) {
        let rate = report.learning_rate.filter(|_| report.metrics.get(LEARNING_RATE).is_none());
        for (index, (metric, value)) in report.metrics.iter().chain(rate.map(|rate| (LEARNING_RATE, rate))).enumerate()
        {
            self.column(metric, index).push(value as f32);
        }
        // Where each report is of one step, the worst minibatch is the point itself.
        let is_of_one_step =
            self.worst_lags.is_empty() && report.step <= self.steps.last().map_or(1, |last| last.saturating_add(1));
        if let Some(worst) = report.worst.filter(|_| !is_of_one_step) {
            self.start_worst().push(worst.loss.0 as f32);
            self.worst_lags.push(report.step.saturating_sub(worst.step) as u32);
        }
        self.steps.push(report.step);
        self.samples.push(report.samples);
        self.seconds.push(report.seconds as f32);
        self.fill_gaps();
    }

    pub fn append(&mut self, later: Self) {
        if self.seconds.is_empty() {
            return *self = later;
        }
        for (index, series) in later.series.iter().enumerate() {
            self.column(&series.metric, index).extend(series.values.values().iter().copied());
        }
        if !later.worst_lags.is_empty() {
            self.start_worst().extend(later.worst.values().iter().copied());
            self.worst_lags.extend(later.worst_lags);
        }
        later.steps.iter().for_each(|step| self.steps.push(step));
        later.samples.iter().for_each(|samples| self.samples.push(samples));
        self.seconds.extend(later.seconds);
        self.fill_gaps();
    }

    /// Moves the columns to memory of just their size. Shrinking them where they lie would leave a hole behind each,
    /// whereas the memory that they grew in can serve the next run whole.
    pub fn shrink_to_fit(&mut self) {
        let columns = self.series.iter_mut().map(|series| &mut series.values).chain([&mut self.worst]);
        columns.for_each(|column| *column = column.clone());
        (self.seconds, self.worst_lags) = (self.seconds.clone(), self.worst_lags.clone());
    }

    /// `guess` is where to look first.
    fn column(&mut self, metric: &str, guess: usize) -> &mut Column {
        let mut places = std::iter::once(guess).chain(0..self.series.len());
        let found = places.find(|&index| self.series.get(index).is_some_and(|series| series.metric == metric));
        let index = found.unwrap_or_else(|| {
            self.series.push(Series { metric: metric.into(), ..Series::default() });
            let index = self.series.len() - 1;
            self.series[index].values.pad_to(self.seconds.len());
            index
        });
        &mut self.series[index].values
    }

    fn start_worst(&mut self) -> &mut Column {
        self.worst_lags.resize(self.seconds.len(), 0);
        let losses = self.series.first().map_or(&[][..], |loss| loss.values.values());
        self.worst.extend(losses.iter().take(self.seconds.len()).skip(self.worst.values().len()).copied());
        self.worst.pad_to(self.seconds.len());
        &mut self.worst
    }

    fn fill_gaps(&mut self) {
        self.series.iter_mut().for_each(|series| series.values.pad_to(self.seconds.len()));
    }
}
