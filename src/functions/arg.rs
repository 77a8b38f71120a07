//! What expressions give, and how a call's arguments are matched to its parameters.

use std::sync::Arc;

use super::Parameter;
use crate::diag::{Error, Result, Span};
use crate::graph::{Graph, Initializer, Var};
use crate::syntax::{Expression, Form};

/// PyTorch's names for arguments, and Tallow's.
const PYTORCH_KEYWORDS: [(&str, &str); 13] = [
    ("dim", "axis"),
    ("keepdim", "keepdims"),
    ("eps", "epsilon"),
    ("p", "rate"),
    ("out_features", "units"),
    ("embedding_dim", "units"),
    ("hidden_size", "units"),
    ("out_channels", "filters"),
    ("kernel_size", "size"),
    ("padding", "pad"),
    ("num_heads", "heads"),
    ("is_causal", "causal"),
    ("negative_slope", "alpha"),
];

/// What an expression gives.
#[derive(Clone)]
pub enum Arg<'g> {
    None,
    Bool(bool),
    Number(f64),
    Text(String),
    List(Arc<[Arg<'g>]>),
    Node(Var<'g>),
    Init(Initializer),
}

impl<'g> Arg<'g> {
    fn literal(expression: &Expression) -> Self {
        match &expression.form {
            Form::Bool(flag) => Self::Bool(*flag),
            Form::Number(number) => Self::Number(*number),
            Form::Text(text) => Self::Text(text.clone()),
            Form::List(items) => Self::List(items.iter().map(Self::literal).collect()),
            Form::Negate(operand) => Self::literal(operand).number().map_or(Self::None, |number| Self::Number(-number)),
            _ => Self::None,
        }
    }

    pub fn nodes(nodes: impl IntoIterator<Item = Var<'g>>) -> Self {
        Self::List(nodes.into_iter().map(Self::Node).collect())
    }

    pub fn describe(&self) -> String {
        match self {
            Self::None => "None".into(),
            Self::Bool(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => format!("'{text}'"),
            Self::List(items) if items.len() > 8 || items.iter().any(|item| matches!(item, Self::List(_))) => {
                format!("a list of {}", items.len())
            }
            Self::List(items) => format!("[{}]", items.iter().map(Self::describe).collect::<Vec<_>>().join(", ")),
            Self::Node(node) => format!("a node of shape {:?}", node.shape()),
            Self::Init(_) => "an initializer".into(),
        }
    }

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Node(node) => node.as_number(),
            _ => None,
        }
    }

    pub fn integer(&self) -> Option<isize> {
        self.number().filter(|number| number.fract() == 0.0 && number.abs() < 1e15).map(|number| number as isize)
    }

    /// The items of a list, or else this alone.
    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// The shape and elements of a number, or of nested lists of equal lengths.
    pub fn array(&self) -> Option<(Vec<usize>, Vec<f64>)> {
        let (mut shape, mut level) = (Vec::new(), vec![self]);
        while let Self::List(first) = level[0] {
            let is_alike = |arg: &&Self| matches!(arg, Self::List(items) if items.len() == first.len());
            if first.is_empty() || !level.iter().all(is_alike) || level.len() * first.len() > 1 << 26 {
                return None;
            }
            shape.push(first.len());
            level = level.into_iter().flat_map(Self::items).collect();
        }
        Some((shape, level.into_iter().map(Self::number).collect::<Option<_>>()?))
    }

    /// Numbers and lists of them become constants.
    pub fn node(&self, graph: &'g Graph) -> Result<Var<'g>> {
        match (self, self.array()) {
            (Self::Node(node), _) => Ok(*node),
            (Self::Number(number), _) => Ok(graph.number(*number)),
            (_, Some((shape, values))) => Ok(graph.table(values, &shape)),
            (Self::List(items), None) if matches!(items.first(), Some(Self::Node(_))) => {
                Err(Error::input(format!("this has {} results, where one is needed", items.len()))
                    .hint("choose one by index, as in `…[0]`"))
            }
            _ => Err(Error::input(format!("expected a node or a number, but this is {}", self.describe()))),
        }
    }
}

/// An argument as it was written.
#[derive(Clone)]
pub struct Given<'g> {
    pub keyword: Option<String>,
    pub value: Arg<'g>,
    pub span: Option<Span>,
}

impl<'g> Given<'g> {
    /// One for each of `parameters`, with defaults filled in.
    pub fn bind(function: &str, parameters: &[Parameter], given: Vec<Self>) -> Result<Vec<Self>> {
        let names = || parameters.iter().map(|parameter| parameter.name.as_str());
        let usage = || format!("`{function}` takes: {}", names().collect::<Vec<_>>().join(", "));
        let mut bound: Vec<Option<Self>> = vec![None; parameters.len()];
        let takes_rest = parameters.first().is_some_and(|first| first.takes_rest);
        // CNTK calls the first two of any number of operands so.
        let is_operand = |keyword: &str| takes_rest && ["left", "right"].contains(&keyword);
        let (positional, named): (Vec<Self>, Vec<Self>) =
            given.into_iter().partition(|argument| argument.keyword.as_deref().is_none_or(is_operand));
        if takes_rest {
            let value = Arg::List(positional.iter().map(|argument| argument.value.clone()).collect());
            bound[0] = (!positional.is_empty()).then_some(Self { keyword: None, value, span: None });
        } else if let Some(extra) = positional.get(parameters.len()) {
            return Err(Error::input(format!("`{function}` is given too many arguments"))
                .hint(usage())
                .at(extra.span.clone()));
        } else {
            bound.iter_mut().zip(positional).for_each(|(place, argument)| *place = Some(argument));
        }
        for argument in named {
            let (keyword, span) = (argument.keyword.clone().unwrap_or_default(), argument.span.clone());
            let Some(index) = names().position(|name| name == keyword) else {
                if super::cntk::ignores(function, &keyword) {
                    continue;
                }
                let error = Error::input(format!("`{function}` has no argument `{keyword}`")).at(span);
                let is_pytorchs = ["weight", "ignore_index", "label_smoothing"].contains(&keyword.as_str());
                let own = PYTORCH_KEYWORDS
                    .iter()
                    .find(|(theirs, own)| *theirs == keyword && names().any(|name| name == *own));
                return Err(match (function, own) {
                    ("cross_entropy_with_softmax", _) if is_pytorchs => error.hint("`cross_entropy` has it"),
                    (_, Some(("dim", _))) => {
                        error.hint("it is `axis` here, which does not count the batch or the sequence")
                    }
                    (_, Some((_, own))) => error.hint(format!("it is `{own}` here")),
                    _ => error.suggest(&keyword, names()),
                });
            };
            if bound[index].replace(argument).is_some() {
                return Err(Error::input(format!("`{keyword}` is given twice")).at(span));
            }
        }
        let complete = |(argument, parameter): (Option<Self>, &Parameter)| {
            let default = || {
                parameter.default.as_ref().map(|default| Self {
                    keyword: None,
                    value: Arg::literal(default),
                    span: None,
                })
            };
            let argument = argument.or_else(default).ok_or_else(|| {
                Error::input(format!("`{function}` needs its argument `{}`", parameter.name)).hint(usage())
            })?;
            Ok(Self { keyword: Some(parameter.name.clone()), ..argument })
        };
        bound.into_iter().zip(parameters).map(complete).collect()
    }
}
