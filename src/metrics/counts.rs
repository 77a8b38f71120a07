//! Precision, recall, F1 and intersection over union, from three counts for each class.

use serde::{Deserialize, Serialize};

use super::{SKIPPED, Undefined, weighted_mean};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rate {
    Precision,
    Recall,
    F1,
    Iou,
}

/// How the classes make one number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Average {
    /// This class against the rest.
    Of(usize),
    /// Each class counts the same.
    Macro,
    /// Each decision counts the same.
    Micro,
    /// Each class counts by its number of targets.
    Weighted,
}

/// What guesses and targets are.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// The number of a class. Averages leave out the `ignored` class, and those that occur in neither.
    Classes { ignored: Option<usize> },
    /// 1 or 0, for each label in turn.
    Labels,
}

/// How often a class was guessed, was the target, and was both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Class {
    guesses: u64,
    targets: u64,
    hits: u64,
}

impl Class {
    fn plus(self, other: Self) -> Self {
        Self {
            guesses: self.guesses + other.guesses,
            targets: self.targets + other.targets,
            hits: self.hits + other.hits,
        }
    }

    /// 0 where there is nothing to divide by.
    fn rate(self, rate: Rate) -> f64 {
        let Self { guesses, targets, hits } = self;
        let (part, whole) = match rate {
            Rate::Precision => (hits, guesses),
            Rate::Recall => (hits, targets),
            Rate::F1 => (2 * hits, guesses + targets),
            Rate::Iou => (hits, guesses + targets - hits),
        };
        part as f64 / whole.max(1) as f64
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    rate: Rate,
    average: Average,
    layout: Layout,
    classes: usize,
    /// Empty until a target has counted.
    counts: Vec<Class>,
    flaw: Option<Undefined>,
}

impl Counts {
    pub fn new(rate: Rate, average: Average, layout: Layout, classes: usize) -> Self {
        Self { rate, average, layout, classes, counts: Vec::new(), flaw: None }
    }

    pub(super) fn observe(&mut self, guesses: &[f64], targets: &[f64]) {
        self.flaw = self.flaw.or(Undefined::marked_among(targets));
        if targets.iter().any(|&target| target > SKIPPED) {
            self.counts.resize(self.classes, Class::default());
        }
        let cells = guesses.iter().zip(targets).zip((0..self.classes).cycle());
        for ((&guess, &target), label) in cells.filter(|&((_, &target), _)| target > SKIPPED) {
            if self.layout == Layout::Labels {
                let (guesses, targets) = (guess as u64, target as u64);
                self.counts[label] = self.counts[label].plus(Class { guesses, targets, hits: guesses & targets });
            } else {
                self.counts[guess as usize].guesses += 1;
                self.counts[target as usize].targets += 1;
                self.counts[target as usize].hits += u64::from(guess == target);
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.flaw = self.flaw.or(other.flaw);
        self.counts.resize(self.counts.len().max(other.counts.len()), Class::default());
        self.counts.iter_mut().zip(&other.counts).for_each(|(own, &other)| *own = own.plus(other));
    }

    pub(super) fn value(&self) -> Result<f64, Undefined> {
        self.flaw.map_or(Ok(()), Err)?;
        if self.counts.is_empty() {
            return Err(Undefined::NothingCounted);
        }
        let takes_part = |&(number, class): &(usize, &Class)| match (self.average, self.layout) {
            (Average::Of(positive), _) => number == positive,
            (_, Layout::Classes { ignored }) => ignored != Some(number) && class.guesses + class.targets > 0,
            (_, Layout::Labels) => true,
        };
        let classes = self.counts.iter().enumerate().filter(takes_part).map(|(_, &class)| class);
        if self.average == Average::Micro {
            return Ok(classes.fold(Class::default(), Class::plus).rate(self.rate));
        }
        let weight = |class: Class| if self.average == Average::Weighted { class.targets as f64 } else { 1.0 };
        Ok(weighted_mean(classes.map(|class| (class.rate(self.rate), weight(class)))).unwrap_or(0.0))
    }
}
