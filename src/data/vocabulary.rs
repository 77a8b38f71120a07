//! Between text and the classes of one input, as its reader numbered them.

use std::collections::HashMap;

use super::formats::for_each_token;
use super::preprocessing::{Classes, Preprocessing};
use super::spec::{LINE_END, TextSpec, Tokens};
use crate::diag::{Error, Result};

#[derive(Clone, Debug)]
pub struct Vocabulary {
    input: String,
    size: usize,
    /// Classes beyond these go by their index.
    names: Vec<String>,
    numbers: HashMap<String, u32>,
    /// Present if a text reader made it.
    text: Option<TextSpec>,
    /// The tokens in a window of running text.
    pub window: Option<usize>,
    is_spelt: bool,
    /// Whether the input gets a line with its start token, and whether with its end.
    takes_ends: [bool; 2],
}

impl Preprocessing {
    /// Of an input that has `size` classes.
    pub fn vocabulary(&self, input: &str, size: usize) -> Vocabulary {
        let classes = self.inputs.get(input).and_then(|fitted| fitted.classes.as_ref());
        let names: Vec<String> = self.class_names(input).unwrap_or_default().iter().take(size).cloned().collect();
        let text = self.reader.as_ref().map(|reader| reader.text.clone());
        let text = text.filter(|_| matches!(classes, Some(Classes::Vocabulary(_))));
        let stream = self.reader.as_ref().map(|reader| reader.stream(input)).unwrap_or_default();
        let is_next = stream.field() == "next";
        Vocabulary {
            is_spelt: text.as_ref().map_or_else(|| are_characters(&names), |text| text.tokens == Tokens::Characters),
            takes_ends: [!is_next && stream.field.as_deref() != Some("source"), is_next],
            window: self.reader.as_ref().and_then(|reader| reader.window),
            numbers: names.iter().cloned().zip(0..).collect(),
            input: input.into(),
            size,
            names,
            text,
        }
    }
}

/// Whether most are letters, and the others signs or markers such as `</s>`.
fn are_characters(names: &[String]) -> bool {
    let is_single = |name: &String| name.chars().count() == 1;
    let letters = names.iter().filter(|name| is_single(name) && name.chars().all(char::is_alphabetic));
    2 * letters.count() > names.len() && names.iter().all(|name| is_single(name) || name.starts_with('<'))
}

impl Vocabulary {
    /// What a text reader makes of the tokens that it does not know.
    pub fn unknown(&self) -> Option<u32> {
        self.text.as_ref().map(|_| 0)
    }

    /// What a text reader puts before each line.
    pub fn start(&self) -> Option<u32> {
        self.numbers.get(self.text.as_ref()?.start_token.as_ref()?).copied()
    }

    /// What a text reader puts after each line.
    pub fn line_end(&self) -> Option<u32> {
        self.numbers.get(self.text.as_ref()?.line_end()).copied()
    }

    /// The class of this name, or else of this index. `\n` may stand for a line's end.
    pub fn class(&self, name: &str) -> Result<u32> {
        let named =
            self.numbers.get(name).copied().or_else(|| self.line_end().filter(|_| [LINE_END, "\\n"].contains(&name)));
        named.or_else(|| name.parse().ok().filter(|&index: &u32| (index as usize) < self.size)).ok_or_else(|| {
            let error = Error::input(format!("`{}` has no token `{}`", self.input, name.escape_debug()));
            error.suggest(name, &self.names).hint(format!("a token is a name, or an index from 0 to {}", self.size - 1))
        })
    }

    /// The classes of a text, and its tokens that the training text lacked, which are read as the unknown one.
    pub fn encode(&self, text: &str) -> Result<(Vec<u32>, Vec<String>)> {
        let (mut classes, mut unknown) = (Vec::new(), Vec::new());
        let Some(spec) = &self.text else {
            let classes: Result<Vec<u32>> = match self.is_spelt && !self.numbers.contains_key(text) {
                true => {
                    let characters = text.split_inclusive(|_| true);
                    let kept = characters.filter(|&it| self.numbers.contains_key(it) || !it.trim().is_empty());
                    kept.map(|character| self.class(character)).collect()
                }
                false if self.numbers.contains_key(text) => self.class(text).map(|class| vec![class]),
                false => text.split_whitespace().map(|name| self.class(name)).collect(),
            };
            return Ok((classes?, unknown));
        };
        for (number, line) in text.split(LINE_END).enumerate() {
            classes.extend(self.line_end().filter(|_| number > 0));
            for_each_token(line.trim_end_matches('\r'), spec, |token| {
                let class = self.numbers.get(token).copied();
                unknown.extend(class.is_none().then(|| token.to_owned()));
                classes.push(class.unwrap_or(0));
            });
        }
        Ok((classes, unknown))
    }

    /// The classes of a text, with the start or the end that the input's reader would add.
    pub fn as_line(&self, classes: Vec<u32>) -> Vec<u32> {
        let [start, end] =
            [self.start().filter(|_| self.takes_ends[0]), self.line_end().filter(|_| self.takes_ends[1])];
        start.into_iter().chain(classes).chain(end).collect()
    }

    /// Leaves out the start token. More classes only ever add to the end of the text.
    pub fn decode(&self, classes: &[u32]) -> String {
        let (mut text, start, line_end) = (String::new(), self.start(), self.line_end());
        for &class in classes.iter().filter(|&&class| Some(class) != start) {
            if Some(class) == line_end {
                text.push_str(LINE_END);
                continue;
            }
            if !(self.is_spelt || text.is_empty() || text.ends_with(LINE_END)) {
                text.push(' ');
            }
            text.push_str(&self.names.get(class as usize).cloned().unwrap_or_else(|| class.to_string()));
        }
        text
    }

    /// The stretches between white space where tokens are characters, and else each token.
    pub fn words<'a>(&self, classes: &'a [u32]) -> Vec<&'a [u32]> {
        let line_end = self.line_end();
        let is_space = |class: &u32| {
            Some(*class) == line_end || self.names.get(*class as usize).is_some_and(|name| name.trim().is_empty())
        };
        match self.is_spelt && (self.text.is_some() || self.numbers.contains_key(" ")) {
            true => classes.split(is_space).filter(|word| !word.is_empty()).collect(),
            false => classes.chunks(1).collect(),
        }
    }
}
