//! How each key of a network stands, in a few figures, and whether they look sick.

use std::collections::{BTreeSet, HashMap};

use super::reading::is_under;
use super::{ParameterReading, Reading};

/// A single step's times are noisy, so they are the median of this many readings.
const TIMED_READINGS: usize = 7;
const MOST_DEAD: f32 = 0.5;
/// Of the largest gradient in the network.
const LEAST_GRADIENT: f64 = 1e-5;
const MOST_UPDATE: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    /// In one step: the forward pass, the gradients and the updates.
    pub seconds: Option<f32>,
    pub time_share: Option<f32>,
    pub gradient: Option<f64>,
    pub dead: Option<f32>,
    /// What looks wrong, as a sentence.
    pub concern: Option<&'static str>,
}

/// For each node of the last of `readings`.
pub fn vitals(readings: &[Reading]) -> HashMap<String, Vitals> {
    let Some(last) = readings.last() else { return HashMap::new() };
    let timed: Vec<_> =
        readings.iter().rev().filter(|reading| !reading.seconds.is_empty()).take(TIMED_READINGS).collect();
    let seconds_of = |key: &str| {
        let mut times: Vec<f32> = timed.iter().filter_map(|reading| reading.seconds_of(key)).collect();
        times.sort_by(f32::total_cmp);
        times.get(times.len().saturating_sub(1) / 2).copied()
    };
    let keys = timed.iter().flat_map(|reading| reading.seconds.keys()).filter_map(|name| name.split('.').next());
    let step_seconds: f32 = keys.collect::<BTreeSet<_>>().into_iter().filter_map(seconds_of).sum();
    let largest_gradient = gradients(last.parameters.iter()).fold(0.0, f64::max);
    let nodes = last.nodes.iter().map(|node| {
        let own: Vec<_> = last.parameters.iter().filter(|parameter| is_under(&parameter.name, &node.name)).collect();
        let seconds = seconds_of(&node.name);
        let vitals = Vitals {
            seconds,
            time_share: seconds.map(|seconds| seconds / step_seconds.max(f32::MIN_POSITIVE)),
            gradient: node.gradient.map(|gradient| gradient.0),
            dead: node.dead,
            concern: concern(&own, node.dead, largest_gradient),
        };
        (node.name.clone(), vitals)
    });
    nodes.collect()
}

fn gradients<'a>(parameters: impl Iterator<Item = &'a ParameterReading>) -> impl Iterator<Item = f64> {
    parameters.filter_map(|parameter| Some(parameter.gradient?.0))
}

/// A single parameter proves nothing: a bias before a normalization has no gradient, and a new one changes by all its size.
fn concern(parameters: &[&ParameterReading], dead: Option<f32>, largest_gradient: f64) -> Option<&'static str> {
    let own = || gradients(parameters.iter().copied());
    let least_update = parameters.iter().filter_map(|parameter| Some(parameter.update?.0)).reduce(f64::min);
    let concerns = [
        (own().any(|gradient| !gradient.is_finite()), "Its gradient is not finite."),
        (
            dead.is_some_and(|dead| dead >= MOST_DEAD),
            "Half or more of its units give one value for every sample. Try a lower rate, or normalize its input.",
        ),
        (
            own().reduce(f64::max).is_some_and(|gradient| gradient < LEAST_GRADIENT * largest_gradient),
            "Its gradient has all but vanished. Try a residual connection, a normalization or another activation.",
        ),
        (
            least_update.is_some_and(|update| update > MOST_UPDATE),
            "One step changes its weights by more than a tenth. Try a lower rate.",
        ),
    ];
    concerns.into_iter().find(|(holds, _)| *holds).map(|(_, concern)| concern)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inspect::NodeReading;
    use crate::train::Number;

    #[test]
    fn only_a_sick_key_is_a_concern() {
        let cases = [
            (0.1, [(1e-2, 1e-3), (1e-12, 0.9)], None),
            (0.6, [(1e-2, 1e-3), (1e-2, 1e-3)], Some("units")),
            (0.0, [(1e-8, 1e-3), (1e-9, 1e-3)], Some("vanished")),
            (0.0, [(1e-2, 0.3), (1e-2, 0.9)], Some("lower rate")),
            (0.0, [(f64::NAN, 1e-3), (1e-2, 1e-3)], Some("not finite")),
        ];
        for (dead, [weights, bias], expected) in cases {
            let parameters =
                [("h.W", weights), ("h.b", bias), ("h2.W", (1.0, 1e-3))].map(|(name, (gradient, update))| {
                    let [gradient, update] = [gradient, update].map(|size| Some(Number(size)));
                    ParameterReading { name: name.into(), gradient, update, ..Default::default() }
                });
            let nodes = vec![NodeReading { name: "h".into(), dead: Some(dead), ..Default::default() }];
            let seconds = [("h".into(), 1.0), ("h.inner".into(), 2.0), ("h2".into(), 1.0)].into();
            let found = vitals(&[Reading { nodes, parameters: parameters.into(), seconds, ..Default::default() }]);
            let Vitals { concern, time_share, .. } = found["h"];
            assert_eq!((concern.is_some(), time_share), (expected.is_some(), Some(0.75)), "{concern:?}");
            assert!(concern.unwrap_or_default().contains(expected.unwrap_or_default()), "{concern:?}");
        }
    }
}
