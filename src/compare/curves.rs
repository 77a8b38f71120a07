//! Every reported point of one run, in columns.

use serde::{Deserialize, Serialize};

use super::column::Column;
use crate::format;
use crate::train::{Phase, Report, Scope};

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

#[derive(Clone, Copy, Debug)]
struct Moment {
    step: u64,
    samples: u64,
    seconds: f32,
    epoch: u32,
}

/// The points of one phase. Every column has a value, or a gap, for every moment.
#[derive(Debug, Default)]
struct Track {
    moments: Vec<Moment>,
    /// The loss comes first.
    series: Vec<Series>,
    /// The loss of the worst minibatch behind each point.
    worst: Column,
}

#[derive(Debug, Default)]
struct Series {
    metric: String,
    values: Column,
    smoothed: Smoothed,
}

/// An exponential moving average, corrected so that its start is not pulled towards zero.
#[derive(Debug, Default)]
struct Smoothed {
    weight: f32,
    sum: f64,
    mass: f64,
    values: Column,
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
    pub smoothed: Option<&'a Column>,
    pub worst: Option<&'a Column>,
    moments: &'a [Moment],
    axis: Axis,
    run: &'a Curves,
}

impl Curves {
    pub fn from_reports(reports: &[Report]) -> Self {
        let mut curves = Self::default();
        for report in reports {
            match (report.phase, report.scope) {
                (Phase::Train, Scope::Summary) => curves.epoch_ends.push(report.samples),
                (phase, _) => curves.tracks[phase as usize].push(report),
            }
        }
        curves
    }

    pub fn append(&mut self, later: Self) {
        self.epoch_ends.extend(later.epoch_ends);
        self.tracks.iter_mut().zip(later.tracks).for_each(|(track, later)| track.append(later));
    }

    /// Brings the training curves' averages up to date. `weight` is the share that each step keeps of the past.
    pub fn smooth(&mut self, weight: f32) {
        for series in &mut self.tracks[Phase::Train as usize].series {
            series.smoothed.catch_up(series.values.values(), weight);
        }
    }

    pub fn metrics(&self) -> impl Iterator<Item = &str> {
        self.tracks.iter().flat_map(|track| &track.series).map(|series| series.metric.as_str())
    }

    pub fn has(&self, phase: Phase) -> bool {
        !self.tracks[phase as usize].moments.is_empty()
    }

    pub fn curve(&self, metric: &str, phase: Phase, axis: Axis) -> Option<Curve<'_>> {
        let track = &self.tracks[phase as usize];
        let (index, series) = track.series.iter().enumerate().find(|(_, series)| series.metric == metric)?;
        Some(Curve {
            phase,
            values: &series.values,
            smoothed: (series.smoothed.weight > 0.0).then_some(&series.smoothed.values),
            worst: (index == 0 && phase == Phase::Train).then_some(&track.worst),
            moments: &track.moments,
            axis,
            run: self,
        })
    }

    fn position(&self, moment: &Moment, axis: Axis) -> f64 {
        match axis {
            Axis::Step => moment.step as f64,
            Axis::Samples => moment.samples as f64,
            Axis::Time => moment.seconds.into(),
            Axis::Epoch => self.epochs_done(moment),
        }
    }

    /// An epoch that has not ended is taken to be as long as the average of those before it.
    fn epochs_done(&self, moment: &Moment) -> f64 {
        let earlier = (moment.epoch.saturating_sub(1) as usize).min(self.epoch_ends.len());
        let start = self.epoch_ends[..earlier].last().map_or(0.0, |&samples| samples as f64);
        let so_far = || self.tracks[Phase::Train as usize].moments.last().unwrap_or(moment).samples as f64;
        let length = match self.epoch_ends.get(earlier) {
            Some(&end) => end as f64 - start,
            None if earlier > 0 => start / earlier as f64,
            None => self.expected_epoch_samples.unwrap_or_else(so_far),
        };
        earlier as f64 + (moment.samples as f64 - start) / length.max(1.0)
    }
}

impl Track {
    fn push(&mut self, report: &Report) {
        for (metric, value) in report.metrics.iter() {
            self.column(metric).push(value as f32);
        }
        self.worst.push(report.worst.map_or(f32::NAN, |worst| worst.loss.0 as f32));
        let Report { step, samples, seconds, epoch, .. } = *report;
        self.moments.push(Moment { step, samples, seconds: seconds as f32, epoch: epoch as u32 });
        self.fill_gaps();
    }

    fn append(&mut self, later: Self) {
        if self.moments.is_empty() {
            return *self = later;
        }
        for series in &later.series {
            self.column(&series.metric).extend(series.values.values().iter().copied());
        }
        self.worst.extend(later.worst.values().iter().copied());
        self.moments.extend(later.moments);
        self.fill_gaps();
    }

    fn column(&mut self, metric: &str) -> &mut Column {
        let index = self.series.iter().position(|series| series.metric == metric).unwrap_or_else(|| {
            self.series.push(Series { metric: metric.into(), ..Series::default() });
            let index = self.series.len() - 1;
            self.series[index].values.pad_to(self.moments.len());
            index
        });
        &mut self.series[index].values
    }

    fn fill_gaps(&mut self) {
        self.series.iter_mut().for_each(|series| series.values.pad_to(self.moments.len()));
    }
}

impl Smoothed {
    fn catch_up(&mut self, raw: &[f32], weight: f32) {
        if weight != self.weight {
            *self = Self { weight, ..Self::default() };
        }
        let kept = f64::from(weight);
        for &value in raw.iter().skip(self.values.values().len()).take_while(|_| weight > 0.0) {
            if !value.is_nan() {
                (self.sum, self.mass) = (kept * self.sum + f64::from(value), kept * self.mass + 1.0);
            }
            self.values.push(if value.is_nan() { value } else { (self.sum / self.mass) as f32 });
        }
    }
}

impl Curve<'_> {
    pub fn without_worst(self) -> Self {
        Self { worst: None, ..self }
    }

    #[expect(clippy::len_without_is_empty, reason = "a curve is never empty")]
    pub fn len(&self) -> usize {
        self.moments.len()
    }

    pub fn position(&self, row: usize) -> f64 {
        self.run.position(&self.moments[row], self.axis)
    }

    pub fn rows_before(&self, position: f64) -> usize {
        self.moments.partition_point(|moment| self.run.position(moment, self.axis) < position)
    }

    /// The position and raw value of the nearest point, unless the run ended well before `position`.
    pub fn point_near(&self, position: f64) -> Option<(f64, f32)> {
        let after = self.rows_before(position).min(self.len() - 1);
        let distance = |row: usize| (self.position(row) - position).abs();
        let row = if after > 0 && distance(after - 1) < distance(after) { after - 1 } else { after };
        let reach = self.position(self.len() - 1) * (1.0 + (1.0 / self.len() as f64).max(0.02));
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
        let smoothed = curves.curve("loss", Phase::Train, Axis::Step).unwrap().smoothed.unwrap();
        assert_eq!(format!("{:?}", smoothed.values()), "[3.0, 5.0, NaN, 9.0]");
    }
}
