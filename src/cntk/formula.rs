//! Expressions in the making, whose operands are still nodes of the saved graph.

use std::fmt::{self, Display};

use super::saved::Id;

/// It stands on both sides of an operand's number, and nowhere else in a formula.
const MARK: char = '$';

/// How tightly an expression holds together, which decides on brackets.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Sum,
    Product,
    Whole,
}

pub struct Formula {
    text: String,
    pub binding: Binding,
    /// The stored values that it declares, by what follows the key in their names. `None` if it declares none.
    pub weights: Option<Vec<(&'static str, Id)>>,
}

/// Writing a node into a formula's text makes it an operand.
impl Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}{MARK}", self.0)
    }
}

impl From<String> for Formula {
    /// A call or a literal.
    fn from(text: String) -> Self {
        Self { text, binding: Binding::Whole, weights: None }
    }
}

impl Formula {
    pub fn infix(left: Id, operator: char, right: impl Display) -> Self {
        let binding = if matches!(operator, '+' | '-') { Binding::Sum } else { Binding::Product };
        Self { text: format!("{left} {operator} {right}"), binding, weights: None }
    }

    pub fn layer(text: String, weights: Vec<(&'static str, Id)>) -> Self {
        Self { weights: Some(weights), ..text.into() }
    }

    pub fn operands(&self) -> impl Iterator<Item = Id> {
        self.text.split(MARK).skip(1).step_by(2).filter_map(|number| number.parse().ok().map(Id))
    }

    /// The expression, given that of each operand.
    pub fn render(&self, operand: impl Fn(Id) -> (String, Binding)) -> String {
        let piece = |(place, piece): (usize, &str)| {
            let Some(id) = piece.parse().ok().filter(|_| place % 2 == 1) else { return piece.to_owned() };
            let (text, binding) = operand(Id(id));
            let holds =
                self.binding == Binding::Whole || binding > self.binding || (binding, place) == (self.binding, 1);
            if holds { text } else { format!("({text})") }
        };
        self.text.split(MARK).enumerate().map(piece).collect()
    }
}

/// The shortest text for a number. One that single precision holds exactly is taken to be of that precision.
pub fn number(value: f64) -> String {
    let text = match value {
        _ if value.is_nan() => "(0 / 0)".into(),
        _ if value.is_infinite() => format!("({} / 0)", value.signum()),
        _ if f64::from(value as f32) == value => format!("{:?}", value as f32),
        _ => format!("{value:?}"),
    };
    text.strip_suffix(".0").map_or(text.clone(), str::to_owned)
}

pub fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", joined(items))
}

/// One item if all are equal, else the list.
pub fn alike<T: Display + PartialEq>(items: &[T]) -> String {
    match items {
        [first, rest @ ..] if rest.iter().all(|item| item == first) => first.to_string(),
        _ => list(items),
    }
}

/// A keyword argument with its comma, or nothing if the value is the default.
pub fn unless(keyword: &str, value: impl Display, default: &str) -> String {
    let value = value.to_string();
    if value == default { String::new() } else { format!(", {keyword}={value}") }
}

/// `name` with all that cannot stand in a key replaced.
pub fn plain(name: &str) -> String {
    let plain: String = name.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).collect();
    let is_literal = matches!(plain.as_str(), "true" | "True" | "false" | "False" | "None");
    if crate::syntax::is_name(&plain) && !is_literal { plain } else { format!("_{plain}") }
}
