//! Every reported point of one run, in columns.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::column::{BLOCK, Column, Line, Smoothed};
use super::counter::Counter;
use crate::format;
use crate::train::{Phase, Report, Scope};

/// The name under which the learning rate stands among the training metrics.
pub const LEARNING_RATE: &str = "learning_rate";

/// Where a point at 0 lies on a logarithmic axis.
const LEAST_LOGARITHMIC_POSITION: f64 = 1e-4;

/// What the x axis counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    Step,
    Samples,
    Epoch,
    Time,
}

impl Axis {
    pub const ALL: [Self; 4] = [Self::Step, Self::Samples, Self::Epoch, Self::Time];

    pub fn name(self) -> &'static str {
        match self {
            Self::Step => "Step",
            Self::Samples => "Samples",
            Self::Epoch => "Epoch",
            Self::Time => "Time",
        }
    }

    pub fn describe(self, position: f64) -> String {
        let whole = format::exact(position.round() as u64);
        match self {
            Self::Step => format!("step {whole}"),
            Self::Samples => format!("{whole} samples"),
            Self::Epoch => format!("epoch {:.2}", position.max(0.0)),
            Self::Time => format::duration(position.max(0.0)),
        }
    }
}

/// The points of one phase. Every column has a value, or a gap, for every row.
#[derive(Debug, Default)]
struct Track {
    steps: Counter,
    samples: Counter,
    seconds: Vec<f32>,
    /// The loss comes first.
    series: Vec<Series>,
    /// The loss of the worst minibatch behind each point, and how many steps earlier it was. Empty if none stands out.
    worst: Column,
    worst_lags: Vec<u32>,
}

#[derive(Debug, Default)]
struct Series {
    metric: String,
    values: Column,
    smoothed: Smoothed,
}

#[derive(Debug, Default)]
pub struct Curves {
    /// In the order of `Phase::ALL`.
    tracks: [Track; 3],
    /// The samples seen by the end of each complete epoch.
    epoch_ends: Vec<u64>,
    /// A guess at the first epoch's samples, for as long as it has not ended.
    pub expected_epoch_samples: Option<f64>,
}

/// One metric of one phase, never empty.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    pub phase: Phase,
    pub values: &'a Column,
    pub smoothed: Option<&'a Smoothed>,
    pub worst: Option<&'a Column>,
    track: &'a Track,
    axis: Axis,
    /// Whether positions are the logarithms of what the axis counts.
    is_logarithmic: bool,
    run: &'a Curves,
}

impl Curves {
    pub fn from_reports(reports: &[Report]) -> Self {
        let mut curves = Self::default();
        reports.iter().for_each(|report| curves.push(report));
        curves
    }

    pub fn push(&mut self, report: &Report) {
        match (report.phase, report.scope) {
            (Phase::Train, Scope::Summary) => self.epoch_ends.push(report.samples),
            (phase, _) => self.tracks[phase as usize].push(report),
        }
    }

    pub fn append(&mut self, later: Self) {
        self.epoch_ends.extend(later.epoch_ends);
        self.tracks.iter_mut().zip(later.tracks).for_each(|(track, later)| track.append(later));
    }

    /// Moves the columns to memory of just their size. Shrinking them where they lie would leave a hole behind each,
    /// whereas the memory that they grew in can serve the next run whole.
    pub fn shrink_to_fit(&mut self) {
        for Track { seconds, series, worst, worst_lags, .. } in &mut self.tracks {
            series
                .iter_mut()
                .map(|series| &mut series.values)
                .chain([worst])
                .for_each(|column| *column = column.clone());
            (*seconds, *worst_lags) = (seconds.clone(), worst_lags.clone());
        }
    }

    /// Brings the training curves' averages up to date. `weight` is the share that each step keeps of the past.
    pub fn smooth(&mut self, weight: f32) {
        let series = self.tracks[Phase::Train as usize].series.iter_mut();
        for series in series.filter(|series| series.metric != LEARNING_RATE) {
            series.smoothed.catch_up(&series.values, weight);
        }
    }

    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.tracks.iter().flat_map(|track| &track.series).map(|series| series.metric.as_str())
    }

    pub fn has(&self, phase: Phase) -> bool {
        !self.tracks[phase as usize].seconds.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.epoch_ends.is_empty() && !Phase::ALL.into_iter().any(|phase| self.has(phase))
    }

    /// `None` also if the run has no record of what `axis` counts, as when another tool wrote it.
    pub fn curve(&self, metric: &str, phase: Phase, axis: Axis) -> Option<Curve<'_>> {
        let track = &self.tracks[phase as usize];
        let (index, series) = track.series.iter().enumerate().find(|(_, series)| series.metric == metric)?;
        let curve = Curve {
            phase,
            values: &series.values,
            smoothed: series.smoothed.is_on().then_some(&series.smoothed),
            worst: (index == 0 && !track.worst_lags.is_empty()).then_some(&track.worst),
            track,
            axis,
            is_logarithmic: false,
            run: self,
        };
        (axis == Axis::Step || curve.end() > 0.0).then_some(curve)
    }

    /// Where `step` lies on `axis`, going by the training points around it.
    pub fn position_of_step(&self, step: u64, axis: Axis) -> Option<f64> {
        let track = &self.tracks[Phase::Train as usize];
        let row = track.steps.rows_below(step as f64).min(track.seconds.len().checked_sub(1)?);
        let point = |row| (track.steps.at(row) as f64, self.position(track, row, axis));
        let (from, to) = (row.checked_sub(1).map_or((0.0, 0.0), point), point(row));
        Some(from.1 + (to.1 - from.1) * (step as f64 - from.0) / (to.0 - from.0).max(1.0))
    }

    fn position(&self, track: &Track, row: usize, axis: Axis) -> f64 {
        match axis {
            Axis::Step => track.steps.at(row) as f64,
            Axis::Samples => track.samples.at(row) as f64,
            Axis::Time => track.seconds[row].into(),
            Axis::Epoch => {
                let samples = track.samples.at(row);
                let (earlier, start, length) = self.epoch(self.epoch_ends.partition_point(|&end| end < samples));
                earlier + (samples as f64 - start) / length
            }
        }
    }

    /// The epochs and samples before an epoch, and its own samples. One that has not ended is as long as the average.
    fn epoch(&self, earlier: usize) -> (f64, f64, f64) {
        let earlier = earlier.min(self.epoch_ends.len());
        let start = self.epoch_ends[..earlier].last().map_or(0.0, |&samples| samples as f64);
        let so_far = || self.tracks.iter().filter_map(|track| track.samples.last()).max().unwrap_or(0) as f64;
        let length = match self.epoch_ends.get(earlier) {
            Some(&end) => end as f64 - start,
            None if earlier > 0 => start / earlier as f64,
            None => self.expected_epoch_samples.unwrap_or_else(so_far),
        };
        (earlier as f64, start, length.max(1.0))
    }
}

impl Track {
    fn push(&mut self, report: &Report) {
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

    fn append(&mut self, later: Self) {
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

impl<'a> Curve<'a> {
    pub fn without_worst(self) -> Self {
        Self { worst: None, ..self }
    }

    pub fn logarithmic(self, is_logarithmic: bool) -> Self {
        Self { is_logarithmic, ..self }
    }

    /// Where a chart of it begins.
    pub fn start(&self) -> f64 {
        if self.is_logarithmic { self.position(0) } else { 0.0 }
    }

    #[expect(clippy::len_without_is_empty, reason = "a curve is never empty")]
    pub fn len(&self) -> usize {
        self.track.seconds.len()
    }

    /// Smoothed, if that is on.
    pub fn line(&self) -> Line<'a> {
        Line { raw: self.values, smoothed: self.smoothed }
    }

    pub fn step(&self, row: usize) -> u64 {
        self.track.steps.at(row)
    }

    /// The step of the minibatch with the highest loss among those behind the point.
    pub fn worst_step(&self, row: usize) -> u64 {
        self.step(row) - self.track.worst_lags.get(row).map_or(0, |&lag| lag.into())
    }

    pub fn position(&self, row: usize) -> f64 {
        let position = self.run.position(self.track, row, self.axis);
        if self.is_logarithmic { position.max(LEAST_LOGARITHMIC_POSITION).log10() } else { position }
    }

    /// Where that minibatch lies, between the point before and this one.
    pub fn worst_position(&self, row: usize) -> f64 {
        let Some(before) = row.checked_sub(1) else { return self.position(row) };
        let back = (self.step(row) - self.worst_step(row)) as f64
            / self.step(row).saturating_sub(self.step(before)).max(1) as f64;
        self.position(row) + back.min(1.0) * (self.position(before) - self.position(row))
    }

    /// The position of the last point.
    pub fn end(&self) -> f64 {
        self.position(self.len() - 1)
    }

    pub fn rows_before(&self, position: f64) -> usize {
        let position = if self.is_logarithmic { 10f64.powf(position) } else { position };
        match self.axis {
            Axis::Step => self.track.steps.rows_below(position),
            Axis::Samples => self.track.samples.rows_below(position),
            Axis::Time => self.track.seconds.partition_point(|&seconds| f64::from(seconds) < position),
            Axis::Epoch => {
                let (earlier, start, length) = self.run.epoch(position as usize);
                self.track.samples.rows_below(start + (position - earlier) * length)
            }
        }
    }

    /// The rows between each two rising `positions` where there are any, and one row more on either side.
    ///
    /// An edge moves back by up to a group's width, to where extents are quickest to find.
    pub fn groups(&self, positions: impl Iterator<Item = f64>) -> Vec<Range<usize>> {
        let rows: Vec<usize> = positions.map(|position| self.rows_before(position)).collect();
        let (Some(&first), Some(&last)) = (rows.first(), rows.last()) else { return Vec::new() };
        let inner = rows.windows(2).map(|pair| match pair[1].saturating_sub(pair[0]) {
            width @ BLOCK.. => pair[1] >> width.ilog2() << width.ilog2(),
            _ => pair[1],
        });
        let (mut groups, mut start) = (Vec::with_capacity(rows.len() + 2), first.saturating_sub(1));
        for end in [first].into_iter().chain(inner).chain([last, self.len().min(last + 1)]) {
            if end > start {
                groups.push(std::mem::replace(&mut start, end)..end);
            }
        }
        groups
    }

    /// The position and raw value of the nearest point, unless the run ended well before `position`.
    pub fn point_near(&self, position: f64) -> Option<(f64, f32)> {
        let after = self.rows_before(position).min(self.len() - 1);
        let distance = |row: usize| (self.position(row) - position).abs();
        let row = if after > 0 && distance(after - 1) < distance(after) { after - 1 } else { after };
        let reach = self.end() + (self.end() - self.start()) * (1.0 / self.len() as f64).max(0.02);
        (position <= reach).then(|| (self.position(row), self.values.values()[row]))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::train::Metrics;

    /// Training updates with these losses, ten samples to a step and four steps to an epoch.
    pub fn reports(losses: &[f64]) -> Vec<Report> {
        let reports = (1..).zip(losses).flat_map(|(step, &loss): (u64, _)| {
            let scopes = [Scope::Update, Scope::Summary].into_iter().take(1 + usize::from(step % 4 == 0));
            scopes.map(move |scope| Report {
                phase: Phase::Train,
                scope,
                epoch: step.div_ceil(4),
                step,
                samples: 10 * step,
                seconds: step as f64 / 2.0,
                metrics: Metrics(vec![("loss".into(), loss)]),
                learning_rate: None,
                worst: None,
            })
        });
        reports.collect()
    }

    #[test]
    fn each_axis_places_the_points() {
        let curves = Curves::from_reports(&reports(&[1.0; 6]));
        for (axis, second, last) in
            [(Axis::Step, 2.0, 6.0), (Axis::Samples, 20.0, 60.0), (Axis::Epoch, 0.5, 1.5), (Axis::Time, 1.0, 3.0)]
        {
            let curve = curves.curve("loss", Phase::Train, axis).unwrap();
            assert_eq!((curve.position(1), curve.position(5)), (second, last), "{axis:?}");
            assert_eq!((curve.rows_before(last), curves.position_of_step(2, axis)), (5, Some(second)), "{axis:?}");
        }
    }

    #[test]
    fn smoothing_is_unbiased_and_goes_on_across_appends() {
        let reports = reports(&[3.0, 6.0, f64::NAN, 12.0]);
        let mut curves = Curves::default();
        for part in reports.chunks(2) {
            curves.append(Curves::from_reports(part));
            curves.smooth(0.5);
        }
        let smoothed = curves.curve("loss", Phase::Train, Axis::Step).unwrap().line();
        assert_eq!(format!("{:?}", [0, 1, 2, 3].map(|row| smoothed.at(row))), "[3.0, 5.0, NaN, 9.0]");
    }

    #[test]
    fn every_spike_is_drawn_and_zooming_brings_back_every_point() {
        let spikes: Vec<(usize, f32)> =
            (1..50).map(|index| (index * 2003, [9.0, -9.0][index % 2] * index as f32)).collect();
        let mut losses: Vec<f64> = (0..100_000).map(|step| f64::from(step % 7) / 7.0).collect();
        spikes.iter().for_each(|&(row, value)| losses[row] = value.into());
        let curves = Curves::from_reports(&reports(&losses));
        let curve = curves.curve("loss", Phase::Train, Axis::Step).unwrap();
        let drawn = |start: f64, pixel_width: f64| {
            let edges = (0..=400).map(|pixel| start + f64::from(pixel) * pixel_width);
            curve.line().outline(&curve.groups(edges)).collect::<Vec<_>>()
        };

        let whole = drawn(0.0, 250.0);
        assert!(whole.len() <= 2 * 403, "{}", whole.len());
        for (row, value) in spikes {
            assert!(whole.iter().any(|point| point.1 == value && point.0.abs_diff(row) <= 256), "row {row}");
        }
        let near = drawn(500.0, 0.25);
        assert!((499..600).all(|row| near.contains(&(row, losses[row] as f32))));
    }
}
