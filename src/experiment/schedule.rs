//! `learner.schedule`.

use std::num::NonZeroU64;

use super::score::Scope;
use crate::diag::Error;
use crate::settings::{Fraction, Table};
use crate::train::{Decay, Schedule};

const DEFAULT_FACTOR: f64 = 0.1;

#[derive(Clone, Copy)]
enum Kind {
    Constant,
    Cosine,
    Linear,
    Step,
    Plateau,
}

const KINDS: [(&str, Kind); 5] = [
    ("constant", Kind::Constant),
    ("cosine", Kind::Cosine),
    ("linear", Kind::Linear),
    ("step", Kind::Step),
    ("plateau", Kind::Plateau),
];

/// `has_last_epoch` says whether the run's length is known.
pub(super) fn parse(mut table: Table, scope: Scope, has_last_epoch: bool) -> Option<Schedule> {
    // Without a valid kind, nothing can be said of the other keys.
    let kind = if table.peek("kind").is_some() { table.choice("kind", &KINDS)? } else { Kind::Constant };
    table.offer("kind", &KINDS);
    table.value("kind");
    let warmup_steps = table.get_or("warmup", 0);
    let factor = |table: &mut Table| table.get_or("factor", Fraction(DEFAULT_FACTOR)).0;
    let decay = match kind {
        Kind::Constant => Some(Decay::Constant),
        Kind::Cosine => Some(Decay::Cosine { steps: last_step(&mut table, warmup_steps, has_last_epoch) }),
        Kind::Linear => Some(Decay::Linear { steps: last_step(&mut table, warmup_steps, has_last_epoch) }),
        Kind::Step => {
            let factor = factor(&mut table);
            table.require("every").map(|every| Decay::Step { every, factor })
        }
        Kind::Plateau => {
            let factor = factor(&mut table);
            scope.patience(&mut table).map(|patience| Decay::Plateau { patience, factor })
        }
    };
    let floor = if matches!(kind, Kind::Constant) { 0.0 } else { table.get_or("floor", Fraction(0.0)).0 };
    table.finish();
    Some(Schedule { warmup_steps, decay: decay?, floor })
}

fn last_step(table: &mut Table, warmup_steps: u64, has_last_epoch: bool) -> Option<NonZeroU64> {
    let Some(value) = table.value("steps") else {
        if !has_last_epoch {
            let error = Error::input("the schedule cannot tell when the run ends");
            table.report(error.hint("give it `steps`, or set `training.epochs`"));
        }
        return None;
    };
    let steps: NonZeroU64 = value.get()?;
    if steps.get() <= warmup_steps {
        value.report(value.expected(&format!("more than the {warmup_steps} steps of the warm-up, which it includes")));
    }
    Some(steps)
}
