//! Whether one group of runs beats another, or chance could explain the difference.
//!
//! The interval is Welch's, which does not assume that the groups vary alike. With groups of unequal sizes, one of them
//! tiny, it is too often too narrow, so a finding must also pass Student's test. With equal sizes it always does.

use std::fmt;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

use super::group::Group;
use crate::train::{Number, Score};

/// Two equal groups are called different at most this often.
const LEVEL: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The sample's standard deviation. 0 for a single value.
    pub sd: f64,
    pub n: usize,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let (mut mean, mut squares, mut n) = (0.0, 0.0, 0);
        for value in values {
            let offset = value - mean;
            n += 1;
            mean += offset / n as f64;
            squares += offset * (value - mean);
        }
        (n > 0).then(|| Self { mean, sd: if n > 1 { (squares / (n - 1) as f64).sqrt() } else { 0.0 }, n })
    }
}

/// The deviation has as many decimals as the mean.
impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mean = Number(self.mean);
        if self.n == 1 { mean.fmt(f) } else { write!(f, "{mean} ± {}", like(self.sd, self.mean)) }
    }
}

/// `value` to the precision with which `model` is shown.
pub fn like(value: f64, model: f64) -> String {
    match Number(model).to_string().split_once('.') {
        Some((_, decimals)) if !decimals.contains('e') => format!("{value:.*}", decimals.len()),
        _ => Number(value).to_string(),
    }
}

/// As [`like`], with a sign.
pub fn signed(value: f64, model: f64) -> String {
    format!("{}{}", if value >= 0.0 { "+" } else { "" }, like(value + 0.0, model))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    Better,
    Worse,
    CannotTell,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub baseline: Spread,
    pub other: Spread,
    /// The other's mean less the baseline's.
    pub difference: f64,
    /// These two need at least two runs on each side.
    pub interval: Option<[f64; 2]>,
    pub p_value: Option<f64>,
    pub finding: Finding,
    /// Whether the values are those of the models that `keep_best` chose.
    #[serde(skip)]
    is_of_kept: bool,
    #[serde(skip)]
    maximizes: bool,
    /// How large a difference chance may explain.
    #[serde(skip)]
    margin: Option<f64>,
}

impl Verdict {
    /// `None` if a side has no value of the score.
    pub fn between(baseline: &Group, other: &Group, score: &Score) -> Option<Self> {
        let maximizes = baseline.runs.iter().chain(&other.runs).any(|run| run.maximizes(&score.criterion));
        let verdict = Self::of(Spread::of(baseline.values(score))?, Spread::of(other.values(score))?, maximizes);
        let is_of_kept = baseline.runs.iter().chain(&other.runs).any(|run| run.of_kept_model(score).is_some());
        Some(Self { is_of_kept, ..verdict })
    }

    pub fn of(baseline: Spread, other: Spread, maximizes: bool) -> Self {
        let difference = other.mean - baseline.mean;
        let (interval, p_value, margin, finding) = (None, None, None, Finding::CannotTell);
        let mut verdict =
            Self { baseline, other, difference, interval, p_value, finding, is_of_kept: false, maximizes, margin };
        if baseline.n < 2 || other.n < 2 || !(difference + baseline.sd + other.sd).is_finite() {
            return verdict;
        }
        let [(n1, v1), (n2, v2)] = [baseline, other].map(|side| (side.n as f64, side.sd.powi(2)));
        let variance = v1 / n1 + v2 / n2;
        let freedom = 1.0 / ((v1 / n1 / variance).powi(2) / (n1 - 1.0) + (v2 / n2 / variance).powi(2) / (n2 - 1.0));
        let pooled = ((n1 - 1.0) * v1 + (n2 - 1.0) * v2) / (n1 + n2 - 2.0) * (1.0 / n1 + 1.0 / n2);
        // Where neither side varies, there are no degrees of freedom to speak of, and no width.
        let [welch, student] = [freedom, n1 + n2 - 2.0].map(|freedom| StudentsT::new(0.0, 1.0, freedom).ok());
        let reach =
            |t: Option<StudentsT>, variance: f64| t.map_or(0.0, |t| t.inverse_cdf(1.0 - LEVEL / 2.0) * variance.sqrt());
        let (half, margin) = (reach(welch, variance), reach(student, pooled));
        verdict.interval = Some([difference - half, difference + half]);
        verdict.p_value =
            Some(welch.map_or(f64::from(difference == 0.0), |t| 2.0 * t.sf(difference.abs() / variance.sqrt())));
        verdict.margin = Some(half.max(margin));
        if difference.abs() > half.max(margin) {
            verdict.finding = if verdict.worsening() > 0.0 { Finding::Worse } else { Finding::Better };
        }
        verdict
    }

    fn worsening(&self) -> f64 {
        if self.maximizes { -self.difference } else { self.difference }
    }

    /// Whether the other is worse by more than `tolerance`, and with several runs a side, beyond chance.
    pub fn exceeds(&self, tolerance: f64) -> bool {
        let rounding = 1e-9 * self.baseline.mean.abs();
        !self.other.mean.is_finite() || self.worsening() - self.margin.unwrap_or(0.0) > tolerance + rounding
    }

    /// Such as `wide is better than base`.
    pub fn headline(&self, baseline: &str, other: &str) -> String {
        match self.finding {
            Finding::Better => format!("{other} is better than {baseline}"),
            Finding::Worse => format!("{other} is worse than {baseline}"),
            Finding::CannotTell => format!("Cannot tell yet whether {other} is better than {baseline}"),
        }
    }

    /// The difference with its interval, as a sentence.
    pub fn evidence(&self, score: &Score) -> String {
        let signed = |value| signed(value, self.baseline.mean);
        let sides =
            format!("{} (n = {}) against {} (n = {})", self.other, self.other.n, self.baseline, self.baseline.n);
        let interval = match self.interval {
            Some([low, high]) => {
                format!(", {:.0} % interval {} to {}", 100.0 * (1.0 - LEVEL), signed(low), signed(high))
            }
            None => ". It takes two seeds a side to allow for chance".into(),
        };
        let is_thin = self.finding == Finding::CannotTell && self.interval.is_some_and(|[low, high]| low * high > 0.0);
        let caveat = if is_thin { ", but the smaller side has too few runs to trust it" } else { "" };
        let model = if self.is_of_kept { " of the kept model" } else { "" };
        format!("{score}{model} is {sides}: a difference of {}{interval}{caveat}.", signed(self.difference))
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use rand_distr::StandardNormal;

    use super::*;
    use crate::seed::Seed;

    fn verdict(baseline: &[f64], other: &[f64]) -> Verdict {
        let [baseline, other] = [baseline, other].map(|values| Spread::of(values.iter().copied()).unwrap());
        Verdict::of(baseline, other, false)
    }

    /// The expected values are those of `scipy.stats.ttest_ind(other, baseline, equal_var=False)`.
    #[test]
    fn agrees_with_scipy() {
        let check = |baseline: &[f64], other: &[f64], expected: [f64; 3], finding| {
            let verdict = verdict(baseline, other);
            let ([low, high], p) = (verdict.interval.unwrap(), verdict.p_value.unwrap());
            assert!(
                [low, high, p].iter().zip(expected).all(|(found, expected)| (found / expected - 1.0).abs() < 1e-7),
                "{verdict:?}"
            );
            assert_eq!(verdict.finding, finding);
        };
        check(
            &[0.112, 0.108, 0.115, 0.111, 0.109],
            &[0.104, 0.101, 0.107, 0.103, 0.106],
            [-0.01055897532, -0.003041024681, 0.003185451424],
            Finding::Better,
        );
        check(&[1.0, 2.0], &[2.5, 4.5], [-4.91852283, 8.91852283, 0.2585321337], Finding::CannotTell);
        check(
            &[3.1, 2.9, 3.0],
            &[4.0, 5.5, 4.7, 6.1, 5.0, 4.4],
            [1.152910908, 2.747089092, 0.001286609243],
            Finding::Worse,
        );
    }

    #[test]
    fn equal_groups_are_called_different_no_more_often_than_the_level() {
        const TRIALS: usize = 4000;
        let mut generator = Seed(1).generator();
        for sizes in [[2, 2], [3, 3], [5, 5], [2, 10], [3, 8]] {
            let mut draw = |size| Vec::from_iter((0..size).map(|_| generator.sample::<f64, _>(StandardNormal)));
            let alarms =
                (0..TRIALS).filter(|_| verdict(&draw(sizes[0]), &draw(sizes[1])).finding != Finding::CannotTell);
            let rate = alarms.count() as f64 / TRIALS as f64;
            assert!((0.01..=LEVEL).contains(&rate), "{sizes:?}: {rate}");
        }
    }

    #[test]
    fn a_gate_allows_the_tolerance_and_chance() {
        let cases: [(&[f64], &[f64], f64, bool); 7] = [
            (&[0.02], &[0.03], 0.0, true),
            (&[0.02], &[0.03], 0.01, false),
            (&[0.02], &[0.01], 0.0, false),
            (&[0.02], &[f64::NAN], 1.0, true),
            (&[0.1, 0.3], &[0.2, 0.4], 0.0, false),
            (&[0.1, 0.1], &[0.2, 0.2], 0.0, true),
            (&[0.10, 0.11, 0.12], &[0.20, 0.21, 0.22], 0.09, false),
        ];
        for (baseline, other, tolerance, fails) in cases {
            assert_eq!(verdict(baseline, other).exceeds(tolerance), fails, "{baseline:?} {other:?}");
        }
    }
}
