//! What a function or a block takes, and what it does.

use super::{Call, Outline, pytorch};
use crate::functions;

pub struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// A paragraph a line.
    pub help: String,
}

pub struct Parameter {
    pub name: String,
    /// As it would be written.
    pub default: Option<String>,
    /// Whether it takes all arguments that have no keyword.
    pub takes_rest: bool,
}

impl Parameter {
    fn required(name: &str) -> Self {
        Self { name: name.into(), default: None, takes_rest: false }
    }

    pub fn written(&self) -> String {
        match &self.default {
            Some(default) => format!("{}={default}", self.name),
            None => format!("{}{}", if self.takes_rest { "*" } else { "" }, self.name),
        }
    }
}

impl Signature {
    pub fn named(outline: &Outline, name: &str) -> Option<Self> {
        match name {
            _ if outline.is_block(name) => Some(Self::of_block(outline, name)),
            "repeat" => Some(Self::of_repeat(outline, "")),
            _ => Self::of_function(name),
        }
    }

    /// That of `repeat` goes on with the arguments of the block that is repeated.
    pub fn of_call(outline: &Outline, call: &Call) -> Option<Self> {
        match call.arguments.get(1).filter(|_| call.function == "repeat") {
            Some(block) => Some(Self::of_repeat(outline, &outline.text[block.value.clone()])),
            None => Self::named(outline, &call.function),
        }
    }

    fn of_function(name: &str) -> Option<Self> {
        let (function, parameters) = functions::find(name)?;
        // The defaults' bytes count from the start of the call that the registry parsed.
        let parsed = format!("f({})", function.signature.trim_start_matches('*'));
        let parameter = |parameter: &functions::Parameter| Parameter {
            name: parameter.name.clone(),
            default: parameter.default.as_ref().map(|default| parsed[default.bytes.clone()].to_owned()),
            takes_rest: parameter.takes_rest,
        };
        Some(Self {
            name: name.into(),
            parameters: parameters.iter().map(parameter).collect(),
            help: pytorch::with_fact(function.help, name),
        })
    }

    /// Its help is the comment above its header.
    fn of_block(outline: &Outline, name: &str) -> Self {
        let header = outline.headers.iter().find(|header| header.block() == Some(name));
        let above = outline.text[..header.map_or(0, |header| header.start)].lines().rev();
        let mut comment: Vec<&str> = above.map_while(|line| Some(line.trim().strip_prefix('#')?.trim())).collect();
        comment.reverse();
        let help = if comment.is_empty() { "A block of this experiment.".into() } else { comment.join(" ") };
        let share = Parameter { default: Some("None".into()), ..Parameter::required("share") };
        let arguments = outline.arguments_of(Some(name)).iter().map(|name| Parameter::required(name));
        Self { name: name.into(), parameters: arguments.chain([share]).collect(), help }
    }

    fn of_repeat(outline: &Outline, block: &str) -> Self {
        let rest = match outline.is_block(block) {
            true => Self::of_block(outline, block).parameters,
            false => vec![Parameter::required("x")],
        };
        Self {
            name: "repeat".into(),
            parameters: ["n", "block"].map(Parameter::required).into_iter().chain(rest).collect(),
            help: "Applies a block `n` times in a row, with fresh parameters each time.".into(),
        }
    }

    /// The help, for where there is room for one line.
    pub fn summary(&self) -> &str {
        self.help.lines().next().unwrap_or_default()
    }

    /// The index of the parameter that takes the call's `argument`.
    pub fn parameter_for(&self, call: &Call, argument: usize) -> Option<usize> {
        match &call.arguments[argument].keyword {
            Some(keyword) => self.parameters.iter().position(|parameter| parameter.name == *keyword),
            None if self.parameters.first()?.takes_rest => Some(0),
            None => (argument < self.parameters.len()).then_some(argument),
        }
    }

    /// The indices of the call's arguments that give a value to `parameter`.
    pub fn arguments_for(&self, call: &Call, parameter: usize) -> Vec<usize> {
        let gives = |&index: &usize| {
            !call.arguments[index].value.is_empty() && self.parameter_for(call, index) == Some(parameter)
        };
        (0..call.arguments.len()).filter(gives).collect()
    }

    /// The bytes of what the call gives for `parameter`.
    pub fn value_of(&self, call: &Call, parameter: usize) -> Option<std::ops::Range<usize>> {
        let given = self.arguments_for(call, parameter);
        Some(call.arguments[*given.first()?].value.start..call.arguments[*given.last()?].value.end)
    }
}
