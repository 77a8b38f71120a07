//! A classifier's output and target in any of their usual forms, brought into one.

use super::of_samples;
use crate::diag::{Error, Result};
use crate::functions::criteria::{clash, long_axes};
use crate::functions::reductions::argmax;
use crate::functions::{Arg, Call, on_same_rows};
use crate::graph::Var;
use crate::metrics::{Average, BROKEN_OUTPUT, MULTI_HOT, SKIPPED, STRAY};
use crate::ops::Squashing;

const AVERAGES: [(&str, Option<Average>); 4] = [
    ("binary", None),
    ("macro", Some(Average::Macro)),
    ("micro", Some(Average::Micro)),
    ("weighted", Some(Average::Weighted)),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// One score, for the class 1 against the class 0.
    YesOrNo,
    /// A score for each class, of which one is right.
    Classes,
    /// Several scores, each for yes or no.
    Labels,
}

pub struct Classified<'g> {
    pub kind: Kind,
    pub output: Var<'g>,
    pub is_probability: bool,
    /// That of the classes.
    pub axis: usize,
    /// For [`Kind::Classes`] the number of a class, with `axis` of length 1; else 1 or 0. Either may be a mark instead.
    pub target: Var<'g>,
    /// The target as it was given, if that is one-hot.
    pub distribution: Option<Var<'g>>,
    pub ignored: Option<usize>,
}

impl<'g> Classified<'g> {
    pub fn read(call: &Call<'_, 'g>) -> Result<Self> {
        let given = of_samples(call, "output")?;
        let [output, target] = on_same_rows([given.dense(), of_samples(call, "target")?])?;
        let output = if output.rank() == 0 { output.flat() } else { output };
        let (axis, squashing) = (call.axis("axis", output.rank())?, given.squashing());
        let is_multilabel = call.optional("multilabel", Call::flag)?.unwrap_or(squashing == Some(Squashing::Sigmoid));
        let kind = match output.shape()[axis] {
            1 => Kind::YesOrNo,
            _ if is_multilabel => Kind::Labels,
            _ => Kind::Classes,
        };
        let is_probability = call.optional("logits", Call::flag)?.map_or(squashing.is_some(), |logits| !logits);
        let ignored = call.optional("ignore_index", Call::integer)?;
        let skip = |given: Var<'g>, read: Var<'g>| {
            ignored.map_or(read, |ignored| given.equal(ignored as f64).select(SKIPPED, read))
        };
        let is_alike = long_axes(output) == long_axes(target);
        let mut cells = output.shape();
        let classes = std::mem::replace(&mut cells[axis], 1);
        let (target, distribution) = match kind {
            Kind::Classes if is_alike => {
                let one_hot =
                    if classes == output.width() { target } else { target.dense() }.reshape(&output.shape())?;
                let class = class_of(one_hot, axis)?;
                (skip(class, class), Some(one_hot))
            }
            Kind::Classes if long_axes(target).iter().eq(cells.iter().filter(|&&length| length > 1)) => {
                let class = target.dense().reshape(&cells)?;
                let is_known = class.greater_equal(0.0) * class.less(classes as f64) * class.floor().equal(class);
                (skip(class, is_known.select(class, STRAY)), None)
            }
            _ if is_alike => {
                let given = target.dense().reshape(&output.shape())?;
                // Some data has -1 for no, and smoothed labels lie between.
                (skip(given, given.abs().less_equal(1.0).select(given.greater_equal(0.5), STRAY)), None)
            }
            _ => return Err(clash(call, "target", output, target)),
        };
        let ignored = ignored.and_then(|ignored| usize::try_from(ignored).ok());
        Ok(Self { kind, output, is_probability, axis, target, distribution, ignored })
    }

    pub fn classes(&self) -> usize {
        self.output.shape()[self.axis].max(2)
    }

    /// With `favours_positive`, two classes stand for the second of them unless the call says otherwise.
    pub fn average(&self, call: &Call, favours_positive: bool) -> Result<Average> {
        let (last, is_binary) = (self.classes() - 1, self.classes() == 2 && self.kind != Kind::Labels);
        let positive = call.optional("positive", |call, name| {
            let class = |arg: &Arg| usize::try_from(arg.integer()?).ok().filter(|&class| class <= last);
            let hint = "classes with names are numbered in sorted order, or as their stream's `classes` lists them";
            call.read(name, &format!("a class from 0 to {last}"), class).map_err(|error| error.hint(hint))
        })?;
        match (call.optional("average", |call, name| call.choice(name, &AVERAGES))?, positive) {
            (Some(Some(_)), Some(_)) => {
                Err(Error::input("`positive` chooses one class, so there is no `average`")
                    .hint("leave out one of them"))
            }
            (_, Some(class)) => Ok(Average::Of(class)),
            (Some(Some(average)), _) => Ok(average),
            (Some(None), _) if !is_binary => {
                let error = Error::input(format!("`average='binary'` does not say which of {} is positive", last + 1));
                Err(call.blame("average", error.hint("name it, as in `positive=1`")))
            }
            (None, _) if !(is_binary && favours_positive) => Ok(Average::Macro),
            _ => Ok(Average::Of(1)),
        }
    }

    /// What ranks the samples for each class. A class's logit alone does not, as its rivals' count too.
    pub fn scores(&self) -> Var<'g> {
        if self.kind == Kind::Classes && !self.is_probability { log_odds(self.output, self.axis) } else { self.output }
    }

    /// 1, 0 or a mark, for each score.
    pub fn labels(&self) -> Var<'g> {
        if self.kind != Kind::Classes {
            return self.target;
        }
        let class = self.output.positions(&[self.axis]);
        let labels = self.target.less(0.0).select(self.target, class.equal(self.target));
        self.ignored.map_or(labels, |ignored| class.equal(ignored as f64).select(SKIPPED, labels))
    }

    /// What the output decides, in the form of the target.
    pub fn guesses(&self, call: &Call, average: Average) -> Result<Var<'g>> {
        let (threshold, axis) = (call.optional("threshold", Call::fraction)?, self.axis);
        let reaches = |scores: Var<'g>, threshold: f64| {
            scores.greater_equal(if self.is_probability { threshold } else { (threshold / (1.0 - threshold)).ln() })
        };
        match (self.kind, threshold, average) {
            (Kind::Classes, None, _) => Ok(argmax(self.output, &[axis])),
            (Kind::Classes, Some(threshold), Average::Of(class)) => {
                let other = usize::from(class == 0) as f64;
                Ok(reaches(self.scores().narrow(axis, class..class + 1), threshold).select(class as f64, other))
            }
            (Kind::Classes, ..) => {
                let error = Error::input("a `threshold` is for one class, but the guess is the highest of several");
                Err(call.blame("threshold", error.hint("name the class, as in `positive=1`")))
            }
            _ => Ok(reaches(self.output, threshold.unwrap_or(0.5))),
        }
    }

    /// The target, with a mark where the output is not a number, which a guess would hide.
    pub fn target_of_guesses(&self) -> Var<'g> {
        let is_broken = self.output.equal(self.output).is_zero();
        let is_broken = if self.kind == Kind::Classes { is_broken.sum(&[self.axis]) } else { is_broken };
        (is_broken * self.target.greater(SKIPPED)).select(BROKEN_OUTPUT, self.target)
    }
}

/// A target of nothing but zeros has no class, and does not count.
fn class_of(one_hot: Var, axis: usize) -> Result<Var> {
    let sum = if one_hot.is_sparse() { one_hot.filled(1.0).dot(one_hot)? } else { one_hot.sum(&[axis]) };
    Ok(sum.greater(1.5).select(MULTI_HOT, sum.greater(0.0).select(argmax(one_hot, &[axis]), SKIPPED)))
}

/// The logit of each class's softmax. The softmax itself rounds to 1 for all confident samples alike.
fn log_odds(logits: Var, axis: usize) -> Var {
    let centred = logits - logits.largest(&[axis]);
    let (powers, is_highest) = (centred.exp(), logits.positions(&[axis]).equal(argmax(logits, &[axis])));
    let of_lower = powers.only_where(is_highest.is_zero()).sum(&[axis]);
    // That sum vanishes where the highest leads by a hundred, so it gets one that is scaled to the second.
    let second = is_highest.select(f64::from(f32::MIN), centred).largest(&[axis]);
    let of_rivals = (centred - second).exp().only_where(is_highest.is_zero()).sum(&[axis]).log() + second;
    centred - is_highest.select(of_rivals, (of_lower - powers + 1.0).log())
}
