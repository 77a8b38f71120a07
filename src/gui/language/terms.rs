//! The calls and names in one expression. Unlike the parser, this takes brackets that are still open.

use std::ops::Range;

use super::highlight::{Piece, Syntax};

/// All ranges are bytes of the whole text.
#[derive(Default)]
pub struct Terms {
    /// In the order of evaluation, so the inner ones first.
    pub calls: Vec<Call>,
    pub mentions: Vec<Mention>,
}

pub struct Call {
    pub function: String,
    /// From the name to the closing bracket.
    pub bytes: Range<usize>,
    /// There is one, maybe empty, after the opening bracket and after each comma.
    pub arguments: Vec<Argument>,
}

pub struct Argument {
    pub keyword: Option<String>,
    /// All that lies between its commas or brackets.
    pub slot: Range<usize>,
    pub value: Range<usize>,
}

pub struct Mention {
    /// Of `embed.E`, that is `embed`.
    pub name: String,
    /// Of `name` alone.
    pub bytes: Range<usize>,
    /// Whether a dot follows, so that a part of the node is meant.
    pub is_part: bool,
}

impl Terms {
    /// The call and the number of the argument whose keyword is at `byte`, with the bytes before its value.
    pub fn keyword_at(&self, byte: usize) -> Option<(&Call, usize, Range<usize>)> {
        let (call, index) = self.call_at(byte)?;
        let Argument { keyword, slot, value } = &call.arguments[index];
        (keyword.is_some() && byte < value.start).then_some((call, index, slot.start..value.start))
    }

    /// `pieces` make up an expression that ends at `end`.
    pub fn new(text: &str, pieces: &[Piece], end: usize) -> Self {
        let mut terms = Self::default();
        // A bracket that belongs to no call is `None`.
        let (mut open, mut named): (Vec<Option<Call>>, Option<Call>) = Default::default();
        for (bytes, syntax) in pieces {
            let (word, call) = (&text[bytes.clone()], open.last_mut().and_then(Option::as_mut));
            match (syntax, word) {
                (Syntax::Function, _) => {
                    named = Some(Call { function: word.into(), bytes: bytes.clone(), arguments: Vec::new() });
                }
                (Syntax::Plain, _) => terms.mentions.push(Mention::new(word, bytes.start)),
                (Syntax::Punctuation, "(" | "[") => {
                    named.iter_mut().for_each(|call| call.begin_argument(bytes.end));
                    open.push(named.take());
                }
                (Syntax::Punctuation, ",") => call.into_iter().for_each(|call| {
                    call.end_argument(text, bytes.start);
                    call.begin_argument(bytes.end);
                }),
                (Syntax::Argument, _) => {
                    let argument = call.and_then(|call| call.arguments.last_mut());
                    argument.into_iter().for_each(|argument| argument.keyword = Some(word.into()));
                }
                (Syntax::Punctuation, ")" | "]") => {
                    terms.calls.extend(open.pop().flatten().map(|call| call.closed(text, bytes.clone())));
                }
                _ => {}
            }
        }
        terms.calls.extend(open.into_iter().rev().flatten().map(|call| call.closed(text, end..end)));
        terms
    }

    /// The innermost call among whose arguments `byte` lies, with the index of that argument.
    pub fn call_at(&self, byte: usize) -> Option<(&Call, usize)> {
        let holds = |argument: &Argument| (argument.slot.start..=argument.slot.end).contains(&byte);
        self.calls.iter().find_map(|call| Some((call, call.arguments.iter().position(holds)?)))
    }
}

impl Call {
    fn begin_argument(&mut self, start: usize) {
        self.arguments.push(Argument { keyword: None, slot: start..start, value: start..start });
    }

    fn end_argument(&mut self, text: &str, end: usize) {
        let Some(argument) = self.arguments.last_mut() else { return };
        argument.slot.end = end;
        let whole = &text[argument.slot.clone()];
        let named = whole.split_once('=').filter(|_| argument.keyword.is_some());
        let value = named.map_or(whole, |(_, value)| value).trim_start();
        argument.value = end - value.len()..end - value.len() + value.trim_end().len();
    }

    fn closed(mut self, text: &str, bracket: Range<usize>) -> Self {
        self.end_argument(text, bracket.start);
        self.bytes.end = bracket.end;
        self
    }

    pub fn name_bytes(&self) -> Range<usize> {
        self.bytes.start..self.bytes.start + self.function.len()
    }
}

impl Mention {
    fn new(word: &str, start: usize) -> Self {
        let name = word.split('.').next().unwrap_or(word);
        Self { name: name.into(), bytes: start..start + name.len(), is_part: name != word }
    }
}
