//! Every reported point of one run, in columns.

mod axis;
mod curve;
mod track;

pub use self::axis::Axis;
pub use self::curve::Curve;
use self::track::Track;
use crate::train::{Phase, Report, Scope};

/// The name under which the learning rate stands among the training metrics.
pub const LEARNING_RATE: &str = "learning_rate";

#[derive(Debug, Default)]
pub struct Curves {
    /// In the order of `Phase::ALL`.
    tracks: [Track; 3],
    /// The samples seen by the end of each complete epoch.
    epoch_ends: Vec<u64>,
    /// A guess at the first epoch's samples, for as long as it has not ended.
    pub expected_epoch_samples: Option<f64>,
    /// The step of the model that `keep_best` chose, which the final test is of.
    pub kept_step: Option<u64>,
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

    pub fn shrink_to_fit(&mut self) {
        self.tracks.iter_mut().for_each(Track::shrink_to_fit);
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
        let curve = Curve::new(self, phase, track.series.iter().position(|series| series.metric == metric)?, axis);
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
    fn the_test_of_an_earlier_model_is_not_joined_to_the_curve() {
        let test = |report| Report { phase: Phase::Test, ..report };
        let tests = Vec::from_iter(reports(&[3.0, 4.0, 1.0]).into_iter().map(test));
        for (count, kept_step, end) in [(3, None, 3.0), (3, Some(3), 3.0), (3, Some(1), 2.0), (1, Some(0), 1.0)] {
            let curves = Curves { kept_step, ..Curves::from_reports(&tests[..count]) };
            let curve = curves.curve("loss", Phase::Test, Axis::Step).unwrap();
            assert_eq!((curve.end(), curve.rows_before(9.0)), (end, end as usize));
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
