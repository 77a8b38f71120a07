//! The calls behind a network's criteria that compare an output with its target, as they are written.

use std::collections::HashSet;

use crate::network::{Definition, Entry, Term};
use crate::syntax::{self, Argument, Form};

pub(super) struct Comparison<'a> {
    /// The key that it stands under.
    pub key: &'a str,
    pub function: String,
    /// The output and the target.
    pub operands: [String; 2],
    /// How many arguments have no name.
    pub positionals: usize,
    /// The arguments that are given by name.
    pub keywords: Vec<(String, String)>,
}

/// The call of the earliest of `functions` that the criteria use, with that one's place among them.
pub(super) fn find<'a>(
    definition: &'a Definition,
    criteria: &[String],
    functions: &[&str],
) -> Option<(usize, Comparison<'a>)> {
    let (mut open, mut seen, mut found) = (criteria.to_vec(), HashSet::new(), Vec::new());
    while let Some(name) = open.pop() {
        let entry = definition.entries.iter().find(|entry| entry.name == name).filter(|_| seen.insert(name.clone()));
        let Some(Entry { name: key, term: Term::Text(text), .. }) = entry else { continue };
        let Ok(expression) = syntax::parse(text) else { continue };
        for part in expression.walk(|_| true) {
            match &part.form {
                Form::Name(name) => open.push(name.clone()),
                Form::Call { function, arguments } if arguments.len() >= 2 => {
                    let is_block = definition.blocks.iter().any(|block| block.name == *function);
                    let rank = functions.iter().position(|name| name == function).filter(|_| !is_block);
                    found.extend(rank.map(|rank| (rank, Comparison::new(key, text, function, arguments))));
                }
                _ => {}
            }
        }
    }
    found.into_iter().min_by_key(|&(rank, _)| rank)
}

impl<'a> Comparison<'a> {
    fn new(key: &'a str, text: &str, function: &str, arguments: &[Argument]) -> Self {
        let written = |argument: &Argument| text[argument.value.bytes.clone()].to_owned();
        let mut two = [&arguments[0], &arguments[1]];
        two.sort_by_key(|argument| argument.keyword.as_ref().is_some_and(|word| word.starts_with("target")));
        let keywords = arguments.iter().filter_map(|argument| Some((argument.keyword.clone()?, written(argument))));
        let positionals = arguments.iter().filter(|argument| argument.keyword.is_none()).count();
        Self { key, function: function.into(), operands: two.map(written), positionals, keywords: keywords.collect() }
    }
}
