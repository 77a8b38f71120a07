//! The expression language: a subset of Python's, parsed into trees with byte ranges.

use std::ops::Range;

/// The deepest that brackets, calls and signs may nest.
pub const MOST_LEVELS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    pub form: Form,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    None,
    Bool(bool),
    Number(f64),
    Text(String),
    /// It may have dots, as `embed.E` has.
    Name(String),
    List(Vec<Expression>),
    Negate(Box<Expression>),
    /// Operators of one precedence, applied from the left. It is flat, so that a long sum is not a deep tree.
    Chain(Box<Expression>, Vec<(char, Expression)>),
    Call {
        function: String,
        arguments: Vec<Argument>,
    },
    Index(Box<Expression>, Box<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub keyword: Option<String>,
    pub value: Expression,
    pub bytes: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub message: String,
    pub bytes: Range<usize>,
}

impl Expression {
    pub fn children(&self) -> Vec<&Self> {
        match &self.form {
            Form::List(items) => items.iter().collect(),
            Form::Negate(operand) => vec![operand],
            Form::Chain(first, rest) => [&**first].into_iter().chain(rest.iter().map(|(_, operand)| operand)).collect(),
            Form::Call { arguments, .. } => arguments.iter().map(|argument| &argument.value).collect(),
            Form::Index(list, index) => vec![list, index],
            _ => Vec::new(),
        }
    }

    /// This and everything in it, but for what lies inside those that `enter` refuses.
    pub fn walk(&self, enter: impl Fn(&Self) -> bool) -> Vec<&Self> {
        let (mut found, mut open) = (Vec::new(), vec![self]);
        while let Some(expression) = open.pop() {
            found.push(expression);
            if enter(expression) {
                open.extend(expression.children().into_iter().rev());
            }
        }
        found
    }
}

pub fn parse(text: &str) -> Result<Expression, Mistake> {
    let mut parser = Parser { text, at: 0, levels: 0 };
    let expression = parser.sum()?;
    if parser.peek().is_some() { Err(parser.expected("an operator or the end")) } else { Ok(expression) }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && text.chars().all(|next| next.is_alphanumeric() || next == '_')
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    levels: usize,
}

impl<'a> Parser<'a> {
    fn peek(&self) -> Option<char> {
        self.text[self.at..].trim_start().chars().next()
    }

    /// Moves to the next token, and returns where that is.
    fn start(&mut self) -> usize {
        self.at = self.text.len() - self.text[self.at..].trim_start().len();
        self.at
    }

    fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        if found {
            self.at = self.start() + 1;
        }
        found
    }

    fn take_while(&mut self, mut accept: impl FnMut(char) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let taken = &rest[..rest.find(|next| !accept(next)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn expected(&mut self, what: &str) -> Mistake {
        let (start, found) = (self.start(), self.peek());
        let message = match found {
            Some(found) => format!("expected {what}, but found `{found}`"),
            None => format!("expected {what}, but the expression ends"),
        };
        Mistake { message, bytes: start..start + found.map_or(0, char::len_utf8) }
    }

    fn sum(&mut self) -> Result<Expression, Mistake> {
        self.chain(['+', '-'], |parser| parser.chain(['*', '/'], Self::signed))
    }

    fn chain(
        &mut self,
        operators: [char; 2],
        operand: fn(&mut Self) -> Result<Expression, Mistake>,
    ) -> Result<Expression, Mistake> {
        let (start, first, mut rest) = (self.start(), operand(self)?, Vec::new());
        while let Some(operator) = operators.into_iter().find(|&operator| self.eat(operator)) {
            if operator == '*' && self.eat('*') {
                return Err(Mistake {
                    message: "there is no `**`: write `pow(base, exponent)`".into(),
                    bytes: self.at - 2..self.at,
                });
            }
            rest.push((operator, operand(self)?));
        }
        Ok(if rest.is_empty() {
            first
        } else {
            Expression { form: Form::Chain(Box::new(first), rest), bytes: start..self.at }
        })
    }

    fn descend(&mut self) -> Result<(), Mistake> {
        self.levels += 1;
        if self.levels > MOST_LEVELS + 1 {
            let message =
                format!("the expression is nested more than {MOST_LEVELS} levels deep: split it over several keys");
            return Err(Mistake { message, bytes: self.at..self.at });
        }
        Ok(())
    }

    fn signed(&mut self) -> Result<Expression, Mistake> {
        let (start, levels) = (self.start(), self.levels);
        self.descend()?;
        let mut expression = if self.eat('-') {
            Expression { form: Form::Negate(Box::new(self.signed()?)), bytes: start..self.at }
        } else if self.eat('+') {
            self.signed()?
        } else {
            Expression { form: self.atom()?, bytes: start..self.at }
        };
        while self.eat('[') {
            self.descend()?;
            let index = self.sum()?;
            if !self.eat(']') {
                return Err(self.expected("`]`"));
            }
            expression = Expression { form: Form::Index(Box::new(expression), Box::new(index)), bytes: start..self.at };
        }
        self.levels = levels;
        Ok(expression)
    }

    fn atom(&mut self) -> Result<Form, Mistake> {
        let start = self.start();
        match self.peek() {
            Some('[') => self.listed(']', Self::sum).map(Form::List),
            Some('(') => {
                let mut items = self.listed(')', Self::sum)?;
                let is_tuple = items.len() != 1 || self.text[..self.at - 1].trim_end().ends_with(',');
                Ok(if is_tuple { Form::List(items) } else { items.remove(0).form })
            }
            Some(quote @ ('\'' | '"')) => {
                self.at += 1;
                let text = self.take_while(|next| next != quote);
                if !self.eat(quote) {
                    return Err(Mistake { message: "this string is never closed".into(), bytes: start..self.at });
                }
                Ok(Form::Text(text.into()))
            }
            Some('0'..='9' | '.') => {
                let mut last = ' ';
                let text = self.take_while(|next| {
                    let follows_exponent = matches!(std::mem::replace(&mut last, next), 'e' | 'E');
                    next.is_alphanumeric()
                        || matches!(next, '.' | '_')
                        || (follows_exponent && matches!(next, '+' | '-'))
                });
                let number = text.replace('_', "").parse().ok().filter(|number: &f64| number.is_finite());
                number
                    .map(Form::Number)
                    .ok_or(Mistake { message: format!("`{text}` is not a number"), bytes: start..self.at })
            }
            Some(first) if first.is_alphabetic() || first == '_' => {
                let name = self.take_while(|next| next.is_alphanumeric() || matches!(next, '_' | '.'));
                Ok(match name {
                    "true" | "True" => Form::Bool(true),
                    "false" | "False" => Form::Bool(false),
                    "None" => Form::None,
                    _ if self.peek() == Some('(') => {
                        Form::Call { function: name.into(), arguments: self.listed(')', Self::argument)? }
                    }
                    _ => Form::Name(name.into()),
                })
            }
            _ => Err(self.expected("a number, a name, a string or a bracket")),
        }
    }

    /// Items between the bracket that comes next and `close`, separated by commas.
    fn listed<T>(&mut self, close: char, item: fn(&mut Self) -> Result<T, Mistake>) -> Result<Vec<T>, Mistake> {
        let (open, mut items) = (self.start(), Vec::new());
        self.at += 1;
        while !self.eat(close) {
            if self.peek().is_none() {
                return Err(Mistake {
                    message: format!("this bracket is never closed: a `{close}` is missing"),
                    bytes: open..open + 1,
                });
            }
            items.push(item(self)?);
            if !self.eat(',') && self.peek().is_some_and(|next| next != close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn argument(&mut self) -> Result<Argument, Mistake> {
        let start = self.start();
        let word = self.take_while(|next| next.is_alphanumeric() || next == '_');
        let keyword = (is_name(word) && self.eat('=')).then(|| word.to_owned());
        if keyword.is_none() {
            self.at = start;
        }
        Ok(Argument { keyword, value: self.sum()?, bytes: start..self.at })
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;

    use super::*;
    use crate::seed::Seed;

    #[test]
    fn mistakes_point_at_their_place() {
        let cases = [
            ("relu(x", "(", "never closed"),
            ("a + * b", "*", "expected a number"),
            ("f(a b)", "b", "`,` or `)`"),
            ("1.2.3", "1.2.3", "not a number"),
            ("x ** 2", "**", "pow"),
            ("f('a)", "'a)", "never closed"),
        ];
        for (text, place, message) in cases {
            let mistake = parse(text).unwrap_err();
            assert!(&text[mistake.bytes.clone()] == place && mistake.message.contains(message), "{text}: {mistake:?}");
        }
    }

    #[test]
    fn depth_is_limited_but_length_is_not() {
        let nested = |levels: usize| format!("{}x{}", "f(".repeat(levels), ")".repeat(levels));
        assert!(parse(&nested(MOST_LEVELS)).is_ok() && parse(&["x"; 50_000].join(" + ")).is_ok());
        for text in [nested(MOST_LEVELS + 1), "-".repeat(100_000), format!("x{}", "[0]".repeat(100_000))] {
            assert!(parse(&text).unwrap_err().message.contains("nested"));
        }
    }

    #[test]
    fn any_text_parses_or_is_refused_with_a_valid_range() {
        let pieces = ["f(", ")", "[", "]", ",", "x", "é", "'", "1e-3", "-", "*", "=", " ", ".", "(", "true"];
        let mut random = Seed(2).generator();
        for length in (0..20_000).map(|case| case % 9) {
            let text: String = (0..length).filter_map(|_| pieces.choose(&mut random).copied()).collect();
            let ranges = parse(&text).map_or_else(
                |mistake| vec![mistake.bytes],
                |tree| tree.walk(|_| true).iter().map(|part| part.bytes.clone()).collect(),
            );
            assert!(ranges.into_iter().all(|bytes| text.get(bytes).is_some()), "{text}");
        }
    }
}
