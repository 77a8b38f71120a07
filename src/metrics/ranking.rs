//! ROC and precision–recall curves and the areas under them, from the positives and negatives at each distinct score.
//!
//! Memory is bounded. Where a class has more distinct scores than its share of [`MOST_LEVELS`], they lose their lowest
//! bits: the fewest that make them fit, which depends on the set of scores alone, and not on their order.

use serde::{Deserialize, Serialize};

use super::{SKIPPED, Undefined, weighted_mean};

const MOST_LEVELS: usize = 1 << 20;
/// Each class may have this many, however many classes there are.
const LEVELS_OF_ANY_CLASS: usize = 1 << 12;
const SIGN: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Area {
    Roc,
    /// Under the precision–recall curve, in steps.
    AveragePrecision,
}

/// How many targets of each kind score `threshold` or more.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cut {
    pub threshold: f64,
    pub positives: u64,
    pub negatives: u64,
}

impl Cut {
    pub fn precision(self) -> f64 {
        self.positives as f64 / (self.positives + self.negatives) as f64
    }
}

impl Area {
    /// `cuts` are those of [`Ranking::cuts`] for one class.
    pub fn under(self, cuts: &[Cut]) -> Result<f64, Undefined> {
        let all = cuts.last().ok_or(Undefined::NothingCounted)?;
        let steps = [Cut::default()].into_iter().chain(cuts.iter().copied()).zip(cuts);
        match self {
            Self::Roc if all.positives == 0 || all.negatives == 0 => Err(Undefined::OneClass),
            Self::Roc => {
                let trapezium = |(from, to): (Cut, &Cut)| {
                    (to.negatives - from.negatives) as f64 * (from.positives + to.positives) as f64 / 2.0
                };
                Ok(steps.map(trapezium).sum::<f64>() / (all.positives as f64 * all.negatives as f64))
            }
            Self::AveragePrecision => {
                weighted_mean(steps.map(|(from, to)| (to.precision(), (to.positives - from.positives) as f64)))
                    .ok_or(Undefined::NoPositive)
            }
        }
    }
}

/// A score as [`key_of`] gives it, and its positives and negatives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Level(u64, u64, u64);

/// Keys are in the order of their scores.
fn key_of(score: f64) -> u64 {
    // Adding zero makes both zeros one.
    let bits = (score + 0.0).to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

fn score_of(key: u64) -> f64 {
    f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Class {
    /// In any order and with repeats, until they are settled.
    levels: Vec<Level>,
    dropped_bits: u32,
}

impl Class {
    fn push(&mut self, level: Level, limit: usize) {
        if self.levels.len() == self.levels.capacity() {
            self.settle(limit);
            self.levels.reserve_exact(self.levels.len().max(64));
        }
        self.levels.push(level);
    }

    /// Leaves at most `limit` distinct levels, the lowest first.
    fn settle(&mut self, limit: usize) {
        self.levels.sort_by_key(|level| level.0);
        loop {
            let kept = u64::MAX.unbounded_shl(self.dropped_bits);
            self.levels.iter_mut().for_each(|level| level.0 &= kept);
            self.levels.dedup_by(|later, first| {
                let is_same = later.0 == first.0;
                if is_same {
                    *first = Level(first.0, first.1 + later.1, first.2 + later.2);
                }
                is_same
            });
            if self.levels.len() <= limit {
                return;
            }
            self.dropped_bits += 1;
        }
    }

    fn cuts(mut self, limit: usize) -> Vec<Cut> {
        self.settle(limit);
        let lower = |cut: &mut Cut, &Level(key, positives, negatives): &Level| {
            let (positives, negatives) = (cut.positives + positives, cut.negatives + negatives);
            *cut = Cut { threshold: score_of(key), positives, negatives };
            Some(*cut)
        };
        self.levels.iter().rev().scan(Cut::default(), lower).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    area: Area,
    /// Whether each class counts by its positives. Those whose area is undefined never count.
    is_weighted: bool,
    classes: usize,
    are_logits: bool,
    /// Empty until something is observed.
    seen: Vec<Class>,
    flaw: Option<Undefined>,
}

impl Ranking {
    pub fn new(area: Area, is_weighted: bool, classes: usize) -> Self {
        Self { area, is_weighted, classes, are_logits: false, seen: Vec::new(), flaw: None }
    }

    /// Logits are ranked as they are, since a sigmoid would make the large ones equal. Thresholds are still probabilities.
    pub fn of_logits(self, are_logits: bool) -> Self {
        Self { are_logits, ..self }
    }

    pub fn classes(&self) -> usize {
        self.classes
    }

    /// What makes all of its areas undefined.
    pub fn flaw(&self) -> Option<Undefined> {
        self.flaw
    }

    fn limit(&self) -> usize {
        (MOST_LEVELS / self.classes.max(1)).max(LEVELS_OF_ANY_CLASS)
    }

    /// Takes a score, and a target of 1 or 0, for each class in turn.
    pub(super) fn observe(&mut self, scores: &[f64], targets: &[f64]) {
        let limit = self.limit();
        self.seen.resize(self.classes, Class::default());
        self.flaw = self.flaw.or(Undefined::marked_among(targets));
        for ((&score, &target), class) in scores.iter().zip(targets).zip((0..self.classes).cycle()) {
            match target {
                _ if target <= SKIPPED => {}
                _ if score.is_nan() => self.flaw = self.flaw.or(Some(Undefined::NotANumber)),
                _ => self.seen[class].push(Level(key_of(score), target as u64, u64::from(target == 0.0)), limit),
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        let limit = self.limit();
        self.flaw = self.flaw.or(other.flaw);
        self.seen.resize(self.classes, Class::default());
        for (own, other) in self.seen.iter_mut().zip(&other.seen) {
            own.dropped_bits = own.dropped_bits.max(other.dropped_bits);
            other.levels.iter().for_each(|&level| own.push(level, limit));
        }
    }

    /// For each class, a cut at each distinct score, the highest first.
    pub fn cuts(self) -> impl Iterator<Item = Vec<Cut>> {
        let (limit, are_logits) = (self.limit(), self.are_logits);
        self.seen.into_iter().map(move |class| {
            let mut cuts = class.cuts(limit);
            for cut in cuts.iter_mut().filter(|_| are_logits) {
                cut.threshold = 1.0 / (1.0 + (-cut.threshold).exp());
            }
            cuts
        })
    }

    pub(super) fn value(self) -> Result<f64, Undefined> {
        let Self { area, is_weighted, flaw, .. } = self;
        flaw.map_or(Ok(()), Err)?;
        let mut reason = Undefined::NothingCounted;
        let areas = self.cuts().filter_map(|cuts| {
            let weight = cuts.last().map(|all| if is_weighted { all.positives as f64 } else { 1.0 })?;
            Some((area.under(&cuts).map_err(|undefined| reason = undefined).ok()?, weight))
        });
        weighted_mean(areas).ok_or(reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_beyond_the_limit_take_no_more_room_and_round_alike_in_any_order() {
        let score = |index: u64| (index as f64 * 0.7).sin() * 4.0 + (index % 2) as f64;
        let cuts = |order: &mut dyn Iterator<Item = u64>, limit: usize| {
            let mut class = Class::default();
            order.for_each(|index| class.push(Level(key_of(score(index)), index % 2, 1 - index % 2), limit));
            assert!(class.levels.capacity() <= 2 * limit);
            class.cuts(limit)
        };
        let (rounded, exact) = (cuts(&mut (0..20_000), 500), cuts(&mut (0..20_000), 20_000));
        assert_eq!(rounded, cuts(&mut (0..20_000).rev(), 500));
        assert_eq!((exact.len(), rounded.len() <= 500), (20_000, true));
        assert!((Area::Roc.under(&rounded).unwrap() - Area::Roc.under(&exact).unwrap()).abs() < 1e-3);
    }
}
