//! A network as its author wrote it: public functions and their arguments. This is what a model file stores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diag::{Error, Result, Span};
use crate::functions::{self, Arg, Given};
use crate::syntax::{self, Form};

/// The value of a key: an expression, or a hyperparameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Term {
    Bool(bool),
    Number(f64),
    /// A string. Directly under a key it is an expression; inside a list it is plain text.
    Text(String),
    List(Vec<Term>),
}

/// A key of `[network]` or of a block.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub term: Term,
    /// The value in the file, quotes included.
    #[serde(skip)]
    pub span: Option<Span>,
}

impl Entry {
    pub fn is_expression(&self) -> bool {
        matches!(self.term, Term::Text(_))
    }

    pub fn is_input(&self) -> bool {
        let Term::Text(text) = &self.term else { return false };
        text.trim_start().strip_prefix("input").is_some_and(|rest| rest.trim_start().starts_with('('))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    pub name: String,
    pub args: Vec<String>,
    pub entries: Vec<Entry>,
    #[serde(skip)]
    pub span: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub entries: Vec<Entry>,
    pub blocks: Vec<Block>,
    /// The sizes that the data gave to inputs written without a shape, as `input()`.
    pub input_sizes: BTreeMap<String, usize>,
    /// The nodes to predict when none is named. If empty, they are told from the graph.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<String>,
}

pub struct UnsizedInput {
    pub name: String,
    pub sparse: bool,
    pub sequence: Option<String>,
}

impl Definition {
    /// A definition from keys and their expressions.
    pub fn from_expressions<'a>(keys: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let entry = |(name, text): (&str, &str)| Entry { name: name.into(), term: Term::Text(text.into()), span: None };
        Self { entries: keys.into_iter().map(entry).collect(), ..Self::default() }
    }

    /// The keys that are inputs without a shape, for which `input_sizes` needs a value before the network is built.
    pub fn unsized_inputs(&self) -> Vec<UnsizedInput> {
        self.entries.iter().filter_map(|entry| self.as_unsized_input(entry)).collect()
    }

    fn as_unsized_input(&self, entry: &Entry) -> Option<UnsizedInput> {
        let Term::Text(text) = &entry.term else { return None };
        let Form::Call { function, arguments } = syntax::parse(text).ok()?.form else { return None };
        let value = |form: Form| match form {
            Form::None => Arg::None,
            Form::Bool(flag) => Arg::Bool(flag),
            Form::Text(text) => Arg::Text(text),
            Form::Name(name) => {
                Arg::Bool(self.entries.iter().any(|other| other.name == name && other.term == Term::Bool(true)))
            }
            _ => Arg::Bool(false),
        };
        let given = arguments.into_iter().map(|argument| Given {
            keyword: argument.keyword,
            value: value(argument.value.form),
            span: None,
        });
        let bound =
            Given::bind("input", &functions::find(&function).filter(|_| function == "input")?.1, given.collect())
                .ok()?;
        let sequence = match &bound[2].value {
            Arg::Text(name) => Some(name.clone()),
            other => matches!(other, Arg::Bool(true)).then(|| "true".to_owned()),
        };
        matches!(bound[0].value, Arg::None).then(|| UnsizedInput {
            name: entry.name.clone(),
            sparse: matches!(bound[1].value, Arg::Bool(true)),
            sequence,
        })
    }

    /// `base` followed by this one. Redefining a name of the base is an error, but for repeating a block as it is.
    pub fn on_top_of(mut self, base: &Self) -> Result<Self> {
        let text = |block: &Block| serde_json::to_string(block).ok();
        self.blocks.retain(|block| !base.blocks.iter().any(|other| text(other) == text(block)));
        let keys = self
            .entries
            .iter()
            .filter(|entry| base.entries.iter().any(|other| other.name == entry.name))
            .map(|entry| (&entry.name, &entry.span));
        let blocks = self
            .blocks
            .iter()
            .filter(|block| base.blocks.iter().any(|other| other.name == block.name))
            .map(|block| (&block.name, &block.span));
        let clash = |(name, span): (&String, &Option<Span>)| {
            Error::input(format!("`{name}` is already defined by the base model"))
                .hint("use the base's as it is, or choose another name")
                .at(span.clone())
                .diagnostics
        };
        Error::unless_empty(keys.chain(blocks).flat_map(clash).collect())?;
        let mut joined = base.clone();
        // New keys may well be a new head.
        if !self.entries.is_empty() || !self.outputs.is_empty() {
            joined.outputs = self.outputs;
        }
        joined.entries.extend(self.entries);
        joined.blocks.extend(self.blocks);
        joined.input_sizes.extend(self.input_sizes);
        Ok(joined)
    }
}
