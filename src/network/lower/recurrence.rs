//! Finds the types of a recurrence's keys.
//!
//! A recurrence refers to a value before its type is known. So its keys are first evaluated on trial, with a guess for
//! each such type and stand-ins for what fails, until the guesses hold; only then are real parameters made.

use std::cell::{Cell, RefCell};

use super::{Evaluator, Frame};
use crate::diag::{Result, bail};
use crate::functions::{Arg, Target};
use crate::graph::{Graph, Rows, Store, Type};
use crate::network::parsed::Key;

const MOST_TRIALS: usize = 12;

/// What a key of a recurrence is taken to give.
#[derive(Clone, PartialEq)]
pub enum Guess {
    One(Type),
    /// As from a cell whose `out` is `[h, c]`.
    Several(Vec<Type>),
}

impl Guess {
    fn of<'g>(value: &Arg<'g>, graph: &'g Graph) -> Option<Self> {
        let ty = |item: &Arg<'g>| item.node(graph).ok().map(|node| Type::dense(node.rows(), node.shape()));
        match value {
            Arg::List(items) => items.iter().map(ty).collect::<Option<_>>().map(Self::Several),
            single => ty(single).map(Self::One),
        }
    }

    pub fn placeholder<'g>(&self, graph: &'g Graph) -> Arg<'g> {
        match self {
            Self::One(ty) => Arg::Node(graph.placeholder(ty.clone())),
            Self::Several(types) => Arg::nodes(types.iter().map(|ty| graph.placeholder(ty.clone()))),
        }
    }
}

impl<'g> Evaluator<'_, 'g> {
    /// Closes a cycle.
    pub(super) fn feed_back(&self, value: &Arg<'g>, placeholder: &Arg<'g>) -> Result<()> {
        let graph = self.target.graph;
        if value.items().len() != placeholder.items().len() {
            bail!("a recurrence cannot feed back {}", value.describe());
        }
        let mut pairs = placeholder.items().iter().zip(value.items());
        pairs
            .try_for_each(|(placeholder, value)| placeholder.node(graph)?.bind(value.node(graph)?.dense()))
            .map_err(|error| error.hint("a state must keep its shape from step to step: bring it back with `dense`"))
    }

    /// The types of the keys of a recurrence.
    pub(super) fn settle(&self, keys: &[&Key], frame: &Frame<'_, 'g>) -> Vec<Guess> {
        let mut types = vec![Guess::One(Type::dense(Rows::One, [1])); keys.len()];
        for _ in 0..MOST_TRIALS {
            let (model, state) = (Store::default(), Store::default());
            let target = Target {
                model: &model,
                state: &state,
                statistics: RefCell::default(),
                used_extent: Cell::default(),
                ..*self.target
            };
            let trial = Evaluator { target: &target, named: RefCell::default(), is_trial: true, ..*self };
            let copy = frame.clone();
            trial.keys(keys, &types, &copy, &mut Vec::new());
            let found = |(key, guess): (&&Key, &Guess)| {
                let value = copy.values.borrow()[&key.name].clone();
                value.and_then(|value| Guess::of(&value, target.graph)).unwrap_or_else(|| guess.clone())
            };
            let found: Vec<Guess> = keys.iter().zip(&types).map(found).collect();
            if std::mem::replace(&mut types, found) == types {
                break;
            }
        }
        types
    }
}
