//! Finds a piece of the saved graph by its structure, since the names of blocks are their authors' choice.
//!
//! A pattern is written as expressions are: `Tanh(p); p = Plus(x, 1)`. The first clause describes the node `y`, and each
//! further one a name that came before. A name stands for the same node throughout, a number for a constant, and a keyword
//! for an attribute. `Gate(x, 2)` is the third of equal slices of the last axis.

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use super::message::Axis;
use super::saved::{Id, Node, Saved};
use crate::syntax::{self, Argument, Expression, Form};

pub struct Found<'a> {
    saved: &'a Saved,
    bound: HashMap<String, Id>,
    /// The ops that the pattern spells out.
    covered: HashSet<Id>,
}

pub fn find<'a>(saved: &'a Saved, id: Id, pattern: &str) -> Option<Found<'a>> {
    if !pattern.starts_with(&saved[id].op) {
        return None;
    }
    let mut found = Found { saved, bound: HashMap::from([("y".into(), id)]), covered: HashSet::new() };
    for clause in pattern.split(';') {
        let (name, text) = clause.split_once(" = ").unwrap_or(("y", clause));
        let expression = syntax::parse(text).expect("patterns are well-formed");
        found.matches(&expression, found[name.trim()]).then_some(())?;
    }
    Some(found)
}

impl Index<&str> for Found<'_> {
    type Output = Id;

    fn index(&self, name: &str) -> &Id {
        &self.bound[name]
    }
}

impl<'a> Found<'a> {
    pub fn get(&self, name: &str) -> Option<Id> {
        self.bound.get(name).copied()
    }

    pub fn node(&self, name: &str) -> &'a Node {
        &self.saved[self[name]]
    }

    /// Whether nothing else refers to the ops before `y`, or to `leaves`.
    pub fn owns(&self, leaves: impl IntoIterator<Item = Id>) -> bool {
        let operands: Vec<Id> = self.covered.iter().flat_map(|&id| self.saved[id].operands.clone()).collect();
        let mut inside = self.covered.iter().copied().filter(|&id| id != self["y"]).chain(leaves);
        inside.all(|id| self.saved[id].uses == operands.iter().filter(|&&operand| operand == id).count())
    }

    fn matches(&mut self, expression: &Expression, id: Id) -> bool {
        match &expression.form {
            Form::Name(name) => *self.bound.entry(name.clone()).or_insert(id) == id,
            Form::Number(number) => self.saved[id].number() == Some(*number),
            Form::Call { function, arguments } => {
                self.covered.insert(id);
                self.matches_call(function, arguments, &self.saved[id])
            }
            _ => false,
        }
    }

    fn matches_call(&mut self, op: &str, arguments: &[Argument], node: &Node) -> bool {
        if let ("Gate", [whole, Argument { value: Expression { form: Form::Number(place), .. }, .. }]) = (op, arguments)
        {
            return is_gate(node, *place) && self.matches(&whole.value, node.operands[0]);
        }
        let (operands, attributes) = arguments.split_at(arguments.partition_point(|one| one.keyword.is_none()));
        let holds = |argument: &Argument| {
            let value = node.attributes.get(argument.keyword.as_deref().unwrap_or_default());
            match &argument.value.form {
                Form::Number(number) => value.number() == *number,
                Form::Bool(flag) => value.flag() == *flag,
                Form::Text(text) => value.text() == text,
                _ => false,
            }
        };
        node.op == op
            && node.operands.len() == operands.len()
            && attributes.iter().all(holds)
            && operands.iter().zip(&node.operands).all(|(operand, &id)| self.matches(&operand.value, id))
    }
}

fn is_gate(node: &Node, place: f64) -> bool {
    let [begin, end, stride] = ["beginIndex", "endIndex", "sliceStrides"].map(|key| node.attributes.get(key).number());
    let is_last_axis = node.attributes.has("axis") && node.attributes.get("axis").axis() == Axis::Static(-1);
    node.op == "Slice"
        && node.operands.len() == 1
        && is_last_axis
        && stride.abs() == stride.min(1.0)
        && begin == place * (end - begin)
}
