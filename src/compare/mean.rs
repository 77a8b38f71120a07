//! The mean curve of a group, worked out only where it is drawn.

use super::curves::Curve;
use super::verdict::Spread;

/// The mean and spread of the curves, once between each two `edges` where the longest has a point.
pub fn along(curves: &[Curve], edges: impl Iterator<Item = f64>) -> Vec<(f64, Spread)> {
    let Some(longest) = curves.iter().max_by_key(|curve| curve.len()) else { return Vec::new() };
    let positions = longest.groups(edges).into_iter().map(|rows| longest.position(rows.end - 1));
    positions.filter_map(|position| Some((position, at(curves, position)?))).collect()
}

/// Over the curves that reach `position`. Single points, such as final tests, count wherever they stand.
pub fn at(curves: &[Curve], position: f64) -> Option<Spread> {
    let are_points = curves.iter().all(|curve| curve.len() == 1);
    let value = |curve: &Curve| if are_points { Some(curve.line().at(0).into()) } else { value_at(curve, position) };
    Spread::of(curves.iter().filter_map(value).filter(|value| value.is_finite()))
}

/// The point nearest to `position`: a single curve's own raw value, or the mean of several.
pub fn near(curves: &[Curve], position: f64) -> Option<(f64, Spread)> {
    let (position, value) = curves.iter().max_by_key(|curve| curve.len())?.point_near(position)?;
    Some((position, if curves.len() == 1 { Spread::of([value.into()]) } else { at(curves, position) }?))
}

fn value_at(curve: &Curve, position: f64) -> Option<f64> {
    // Positions that are worked out from epochs may be off in their last digits.
    let slack = 1e-9 * position;
    let point = |row| (curve.position(row), f64::from(curve.line().at(row)));
    let row = Some(curve.rows_before(position - slack)).filter(|&row| row < curve.len())?;
    let to = point(row);
    if to.0 <= position + slack {
        return Some(to.1);
    }
    let from = point(row.checked_sub(1)?);
    Some(from.1 + (to.1 - from.1) * (position - from.0) / (to.0 - from.0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::curves::{Axis, Curves, tests::reports};
    use crate::train::Phase;

    #[test]
    fn a_run_counts_as_far_as_it_has_come() {
        let runs = [&[1.0, 2.0, 3.0][..], &[3.0, 6.0]].map(|losses| Curves::from_reports(&reports(losses)));
        for axis in [Axis::Step, Axis::Time] {
            let curves = Vec::from_iter(runs.iter().filter_map(|run| run.curve("loss", Phase::Train, axis)));
            let points = along(&curves, (0..100).map(|edge| f64::from(edge) / 10.0));
            let points = Vec::from_iter(points.iter().map(|(_, spread)| spread.to_string()));
            assert_eq!(points, ["2.000 ± 1.414", "4.000 ± 2.828", "3.000"]);
            assert_eq!(at(&curves, curves[0].position(0) * 1.5).unwrap().mean, 3.0);
        }
    }
}
