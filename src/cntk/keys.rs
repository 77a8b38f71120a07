//! Lays formulas out as the keys of a definition that a person can read and edit.
//!
//! A node gets a key if it has a name, is used more than once, closes a cycle, or would make a line too long. The others
//! are written into their user. A key has at most one layer, whose weights are named after it.

use std::collections::{HashMap, HashSet};

use super::formula::{Binding, Formula, plain};
use super::saved::{Id, Output, Saved};
use super::{leaves, translate};
use crate::diag::{Error, Result};
use crate::network::{Definition, Entry, Term};

/// The most characters of an expression that is written into another.
const LONGEST_INLINED: usize = 60;
/// What a trainer calls the sums of its loss and its metric, and what their operands are called if they have no names.
const AGGREGATES: [(&str, &str); 2] = [("aggregateLoss", "loss"), ("aggregateEvalMetric", "error")];

#[derive(Default)]
pub struct Written {
    pub definition: Definition,
    pub criteria: Vec<String>,
    pub fields: Vec<(String, String)>,
    /// The stored variables, each with the node that has its values.
    pub weights: Vec<(String, Id)>,
}

/// An expression that has no key yet.
#[derive(Clone)]
struct Pending {
    text: String,
    binding: Binding,
    weights: Option<Vec<(&'static str, Id)>>,
}

#[derive(Default)]
struct Layout {
    written: Written,
    /// The first is the node's own key, and the others stand for it.
    keys: HashMap<Id, Vec<String>>,
    taken: HashSet<String>,
    /// The last number that each stem was given.
    numbers: HashMap<String, usize>,
    pending: HashMap<Id, Pending>,
}

pub fn write(saved: &Saved) -> Result<Written> {
    let mut layout = Layout::default();
    let mut roots = layout.name_inputs(saved);
    roots.extend(layout.name_outputs(saved));
    let named = saved.names.iter().filter(|(name, _)| AGGREGATES.iter().all(|(aggregate, _)| name != aggregate));
    for (name, id) in named {
        layout.name(*id, name);
        roots.push(*id);
    }
    let formulas = in_order(saved, &roots)?;
    let mut uses: HashMap<Id, usize> = HashMap::new();
    formulas.iter().flat_map(|(_, formula)| formula.operands()).for_each(|id| *uses.entry(id).or_default() += 1);
    for (id, formula) in formulas {
        layout.place(saved, id, &formula, uses.get(&id) > Some(&1));
    }
    Ok(layout.written)
}

/// The formulas that `roots` need, each after its operands unless it closes a cycle.
fn in_order(saved: &Saved, roots: &[Id]) -> Result<Vec<(Id, Formula)>> {
    let (mut order, mut seen, mut mistakes) = (Vec::new(), HashSet::new(), Vec::new());
    let mut open: Vec<(Id, Option<Formula>)> = roots.iter().rev().map(|&id| (id, None)).collect();
    while let Some((id, formula)) = open.pop() {
        if let Some(formula) = formula {
            order.push((id, formula));
        } else if seen.insert(id) {
            let formula = translate(saved, id).map_err(|error| mistakes.extend(error.diagnostics)).ok();
            let operands = formula.as_ref().map_or(saved[id].operands.clone(), |formula| formula.operands().collect());
            open.extend(formula.map(|formula| (id, Some(formula))));
            open.extend(operands.into_iter().rev().map(|operand| (operand, None)));
        }
    }
    Error::unless_empty(mistakes).map(|()| order)
}

impl Layout {
    fn numbered(&mut self, stem: &str, first: usize) -> String {
        loop {
            let number = *self.numbers.entry(stem.into()).and_modify(|number| *number += 1).or_insert(first);
            if !self.taken.contains(&format!("{stem}_{number}")) {
                return format!("{stem}_{number}");
            }
        }
    }

    fn give(&mut self, id: Id, key: String) -> String {
        self.taken.insert(key.clone());
        self.keys.entry(id).or_default().push(key.clone());
        key
    }

    /// Gives the node a key that is as near to `name` as can be, and returns it.
    fn name(&mut self, id: Id, name: &str) -> String {
        let name = plain(name);
        let is_numbered =
            |key: &str| key.rsplit_once('_').is_some_and(|(stem, end)| stem == name && end.parse::<usize>().is_ok());
        if let Some(key) = self.keys.get(&id).into_iter().flatten().find(|key| **key == name || is_numbered(key)) {
            return key.clone();
        }
        // Each line of `predict` has an `id` of its own.
        let key = if self.taken.contains(&name) || name == "id" { self.numbered(&name, 2) } else { name };
        self.give(id, key)
    }

    fn name_inputs(&mut self, saved: &Saved) -> Vec<Id> {
        let inputs = (0..saved.nodes.len()).map(Id).filter(|&id| leaves::is_input(&saved[id]) && saved[id].uses > 0);
        let inputs: Vec<Id> = inputs.collect();
        for &id in &inputs {
            let name = if saved[id].name.is_empty() { &saved[id].uid } else { &saved[id].name };
            let is_repeat = self.taken.contains(name);
            let key = self.name(id, name);
            self.written.fields.extend((key != *name && !is_repeat).then(|| (key, name.clone())));
        }
        inputs
    }

    /// A trainer's checkpoint has its criteria among its outputs, but they are no predictions.
    fn name_outputs(&mut self, saved: &Saved) -> Vec<Id> {
        let summed = |aggregate: &str| {
            let sum = saved.outputs.iter().find(|output| output.name == aggregate)?;
            saved.outputs.iter().find(|output| saved[sum.id].operands == [output.id])
        };
        let criteria: Vec<(&Output, &str)> =
            AGGREGATES.iter().filter_map(|&(aggregate, default)| Some((summed(aggregate)?, default))).collect();
        let is_prediction = |output: &&Output| {
            criteria
                .iter()
                .all(|(criterion, _)| criterion.id != output.id && saved[output.id].operands != [criterion.id])
        };
        let outputs: Vec<&Output> = saved.outputs.iter().filter(is_prediction).collect();
        let mut key_of = |output: &Output, default: &str| {
            let is_free = || saved.names.iter().all(|(name, _)| name != default);
            match output.name.as_str() {
                "" if is_free() => self.name(output.id, default),
                "" => self.name(output.id, &format!("{default}_")),
                name => self.name(output.id, name),
            }
        };
        let mut judged: Vec<String> = criteria.iter().map(|(output, default)| key_of(output, default)).collect();
        let mut predicted = Vec::new();
        for (place, output) in outputs.iter().enumerate() {
            let key = key_of(output, &if outputs.len() == 1 { "output".into() } else { format!("output{place}") });
            judged.extend((output.is_criterion && criteria.is_empty()).then(|| key.clone()));
            predicted.extend((!predicted.contains(&key)).then_some(key));
        }
        (self.written.criteria, self.written.definition.outputs) = (judged, predicted);
        outputs.into_iter().chain(criteria.into_iter().map(|(output, _)| output)).map(|output| output.id).collect()
    }

    /// The node's own key, which is made up if it has none.
    fn key(&mut self, saved: &Saved, id: Id, text: &str) -> String {
        if let Some(keys) = self.keys.get(&id) {
            return keys[0].clone();
        }
        if saved[id].has_value() && !saved[id].name.is_empty() {
            return self.name(id, &saved[id].name);
        }
        let function = text.split_once('(').and_then(|(function, _)| function.rsplit('.').next());
        let stem = function.filter(|function| crate::syntax::is_name(function));
        let key = self.numbered(&stem.map_or_else(|| plain(&saved[id].op.to_lowercase()), str::to_owned), 1);
        self.give(id, key)
    }

    fn place(&mut self, saved: &Saved, id: Id, formula: &Formula, is_shared: bool) {
        let mut weights = formula.weights.clone();
        for operand in formula.operands() {
            match self.pending.get(&operand).map(|pending| pending.weights.clone()) {
                Some(Some(_)) if weights.is_some() => self.settle(saved, operand),
                Some(inner) => weights = weights.or(inner),
                // It may come later, in a cycle.
                None => drop(self.key(saved, operand, "state(")),
            }
        }
        let text = formula.render(|operand| match self.pending.get(&operand) {
            Some(pending) => (pending.text.clone(), pending.binding),
            None => (self.keys[&operand][0].clone(), Binding::Whole),
        });
        let is_literal = saved[id].has_value() && weights.is_none();
        let is_stored = saved[id].has_value() && weights.is_some();
        // The keys of a recurrence are evaluated several times, which would make as many axes.
        let makes_axis = matches!(saved[id].op.as_str(), "Where" | "GatherPacked" | "ToSequence");
        let needs_key = self.keys.contains_key(&id)
            || is_stored
            || makes_axis
            || (is_shared && !is_literal)
            || text.len() > LONGEST_INLINED;
        self.pending.insert(id, Pending { text, binding: formula.binding, weights });
        if needs_key {
            self.settle(saved, id);
        }
    }

    /// Writes a pending expression under its key.
    fn settle(&mut self, saved: &Saved, id: Id) {
        let Some(Pending { text, weights, .. }) = self.pending.remove(&id) else { return };
        let key = self.key(saved, id, &text);
        let stored_name = |part: &str| if part.is_empty() { key.clone() } else { format!("{key}.{part}") };
        self.written.weights.extend(weights.into_iter().flatten().map(|(part, id)| (stored_name(part), id)));
        let texts = [text].into_iter().chain(std::iter::repeat(key));
        let entry = |(name, text): (&String, String)| Entry { name: name.clone(), term: Term::Text(text), span: None };
        self.written.definition.entries.extend(self.keys[&id].iter().zip(texts).map(entry));
    }
}
