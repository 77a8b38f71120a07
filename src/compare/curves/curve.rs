//! One metric along an axis, as charts and figures read it.

use std::ops::Range;

use super::track::{Series, Track};
use super::{Axis, Curves};
use crate::compare::column::{BLOCK, Column, Line, Smoothed};
use crate::train::Phase;

/// Where a point at 0 lies on a logarithmic axis.
const LEAST_LOGARITHMIC_POSITION: f64 = 1e-4;

/// One metric of one phase, never empty.
#[derive(Clone, Copy)]
pub struct Curve<'a> {
    pub phase: Phase,
    pub values: &'a Column,
    pub smoothed: Option<&'a Smoothed>,
    pub worst: Option<&'a Column>,
    track: &'a Track,
    rows: usize,
    axis: Axis,
    /// Whether positions are the logarithms of what the axis counts.
    is_logarithmic: bool,
    run: &'a Curves,
}

impl<'a> Curve<'a> {
    /// Of the phase's metric number `index`.
    pub(super) fn new(run: &'a Curves, phase: Phase, index: usize, axis: Axis) -> Self {
        let track = &run.tracks[phase as usize];
        let Series { values, smoothed, .. } = &track.series[index];
        let worst = (index == 0 && !track.worst_lags.is_empty()).then_some(&track.worst);
        let smoothed = smoothed.is_on().then_some(smoothed);
        // The final test of an earlier model would look like a sudden gain of the last.
        let is_earlier = run.kept_step.is_some_and(|kept| Some(kept) < track.steps.last());
        let rows = (track.seconds.len() - usize::from(phase == Phase::Test && is_earlier)).max(1);
        Self { phase, values, smoothed, worst, track, rows, axis, is_logarithmic: false, run }
    }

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
        self.rows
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
        let rows = match self.axis {
            Axis::Step => self.track.steps.rows_below(position),
            Axis::Samples => self.track.samples.rows_below(position),
            Axis::Time => self.track.seconds.partition_point(|&seconds| f64::from(seconds) < position),
            Axis::Epoch => {
                let (earlier, start, length) = self.run.epoch(position as usize);
                self.track.samples.rows_below(start + (position - earlier) * length)
            }
        };
        rows.min(self.rows)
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
