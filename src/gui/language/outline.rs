//! The tables and keys of a text, with where each stands.

use std::collections::HashMap;
use std::ops::Range;

use toml_parser::lexer::TokenKind;

use super::highlight::{self, Piece, Syntax, Token};
use super::terms::Terms;

/// Names a key of `[network]`, or a key or argument of a block.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spot {
    pub block: Option<String>,
    pub name: String,
}

/// A `key = value` outside any inline table.
#[derive(Default)]
pub struct Entry {
    pub table: Vec<String>,
    pub name: String,
    pub name_bytes: Range<usize>,
    pub value_bytes: Range<usize>,
    /// From 0.
    pub line: usize,
    /// If it is a key of `[network]` or of a block.
    pub spot: Option<Spot>,
    /// What lies between the quotes, if it is an expression.
    pub expression: Option<Range<usize>>,
    pub terms: Terms,
}

pub struct Header {
    pub table: Vec<String>,
    pub start: usize,
    pub line: usize,
}

#[derive(Default)]
pub struct Outline {
    pub text: String,
    pub pieces: Vec<Piece>,
    pub headers: Vec<Header>,
    pub entries: Vec<Entry>,
    keys: HashMap<Spot, usize>,
    /// The names of each block's arguments.
    arguments: HashMap<String, Vec<String>>,
}

impl Spot {
    pub fn new(block: Option<&str>, name: &str) -> Self {
        Self { block: block.map(String::from), name: name.into() }
    }
}

impl Entry {
    pub fn block(&self) -> Option<&str> {
        self.spot.as_ref()?.block.as_deref()
    }
}

impl Header {
    pub fn block(&self) -> Option<&str> {
        block_of(&self.table)
    }
}

impl Outline {
    pub fn new(text: &str) -> Self {
        let tokens = highlight::tokens(text);
        let (headers, entries) = scan(text, &tokens);
        let pieces = highlight::pieces(text, &tokens);
        let mut outline = Self { text: text.into(), pieces, headers, ..Self::default() };
        entries.into_iter().for_each(|entry| outline.add(entry));
        outline
    }

    fn add(&mut self, mut entry: Entry) {
        let block = block_of(&entry.table);
        if let Some(block) = block.filter(|_| entry.name == "args") {
            let names = self.strings(&entry).map(|bytes| self.text[bytes].to_owned()).collect();
            self.arguments.insert(block.into(), names);
        } else if block.is_some() || entry.table == ["network"] {
            let spot = Spot::new(block, &entry.name);
            self.keys.insert(spot.clone(), self.entries.len());
            entry.spot = Some(spot);
            entry.expression = between_quotes(&self.text, entry.value_bytes.clone());
        }
        if let Some(bytes) = &entry.expression {
            entry.terms = Terms::new(&self.text, self.pieces_in(bytes), bytes.end);
        }
        self.entries.push(entry);
    }

    fn pieces_in(&self, bytes: &Range<usize>) -> &[Piece] {
        let before = |end: usize| self.pieces.partition_point(|(piece, _)| piece.start < end);
        &self.pieces[before(bytes.start)..before(bytes.end)]
    }

    /// The insides of the strings in the entry's value.
    pub fn strings(&self, entry: &Entry) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let strings = self.pieces_in(&entry.value_bytes).iter().filter(|(_, syntax)| *syntax == Syntax::String);
        strings.filter_map(|(bytes, _)| between_quotes(&self.text, bytes.clone()))
    }

    pub fn outputs(&self) -> impl Iterator<Item = Range<usize>> {
        let lists = self.entries.iter().filter(|entry| entry.table.is_empty() && entry.name == "outputs");
        lists.flat_map(|entry| self.strings(entry))
    }

    /// The strings outside the network that name its keys: the outputs, the loss and the metrics.
    pub fn criteria(&self) -> impl Iterator<Item = Range<usize>> {
        let names_keys = |entry: &&Entry| match &entry.table[..] {
            [table] => table == "training" && ["loss", "metrics", "maximize"].contains(&&*entry.name),
            _ => false,
        };
        self.outputs().chain(self.entries.iter().filter(names_keys).flat_map(|entry| self.strings(entry)))
    }

    pub fn find(&self, spot: &Spot) -> Option<&Entry> {
        self.keys.get(spot).map(|&index| &self.entries[index])
    }

    /// The keys of a block, or with `None` of `[network]`.
    pub fn body(&self, block: Option<&str>) -> Vec<&Entry> {
        self.entries.iter().filter(|entry| entry.spot.is_some() && entry.block() == block).collect()
    }

    pub fn blocks(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().filter_map(Header::block)
    }

    pub fn is_block(&self, name: &str) -> bool {
        self.blocks().any(|block| block == name)
    }

    pub fn arguments_of(&self, block: Option<&str>) -> &[String] {
        block.and_then(|block| self.arguments.get(block)).map_or(&[], Vec::as_slice)
    }

    /// What `name` means in a block, or with `None` in `[network]`.
    pub fn resolve(&self, block: Option<&str>, name: &str) -> Option<Spot> {
        let own = Spot::new(block, name);
        if self.keys.contains_key(&own) || self.arguments_of(block).contains(&own.name) {
            return Some(own);
        }
        Some(Spot::new(None, name)).filter(|spot| self.keys.contains_key(spot))
    }

    /// The entry whose lines hold `byte`.
    pub fn entry_at(&self, byte: usize) -> Option<&Entry> {
        let line_end = self.lines_of(&(byte..byte)).end;
        let before = self.entries.partition_point(|entry| entry.name_bytes.start < line_end);
        self.entries[..before].last().filter(|entry| byte <= self.lines_of(&entry.value_bytes).end)
    }

    /// `bytes`, widened to whole lines but for the last line feed.
    pub fn lines_of(&self, bytes: &Range<usize>) -> Range<usize> {
        let start = self.text[..bytes.start].rfind('\n').map_or(0, |end| end + 1);
        start..self.text[bytes.end..].find('\n').map_or(self.text.len(), |length| bytes.end + length)
    }
}

fn block_of(table: &[String]) -> Option<&str> {
    match table {
        [blocks, name] if blocks == "blocks" => Some(name),
        _ => None,
    }
}

/// `None` if the value at `bytes` is no string. One that is never closed runs to the end.
fn between_quotes(text: &str, bytes: Range<usize>) -> Option<Range<usize>> {
    let value = &text[bytes.clone()];
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| value.starts_with(quote))?;
    let (start, rest) = (bytes.start + quote.len(), &value[quote.len()..]);
    Some(start..start + rest.strip_suffix(quote).unwrap_or(rest).len())
}

fn scan(text: &str, tokens: &[Token]) -> (Vec<Header>, Vec<Entry>) {
    let (mut headers, mut entries): (Vec<Header>, Vec<Entry>) = Default::default();
    let word = |bytes: &Range<usize>| text[bytes.clone()].trim_matches(['"', '\'']).to_owned();
    let (mut key_parts, mut in_value, mut line) = (Vec::new(), false, 0);
    for Token { bytes, kind, syntax, is_nested, .. } in tokens {
        use TokenKind::*;
        match (kind, syntax) {
            (Whitespace | Comment | Eof, _) => {}
            (Newline, _) if !is_nested => (key_parts, in_value) = (Vec::new(), false),
            _ if in_value => {
                if let Some(Entry { value_bytes: value, .. }) = entries.last_mut() {
                    *value = if value.start == value.end { bytes.clone() } else { value.start..bytes.end };
                }
            }
            (LeftSquareBracket, Syntax::Table) => headers.push(Header { table: Vec::new(), start: bytes.start, line }),
            (Atom | BasicString | LiteralString, Syntax::Table) => {
                headers.last_mut().into_iter().for_each(|header| header.table.push(word(bytes)));
            }
            (_, Syntax::Key | Syntax::Node) => key_parts.push(bytes.clone()),
            (Equals, _) => {
                if let Some(name_bytes) = key_parts.pop() {
                    let outer = headers.last().into_iter().flat_map(|header| header.table.iter().cloned());
                    let (table, name) = (outer.chain(key_parts.iter().map(word)).collect(), word(&name_bytes));
                    let value_bytes = bytes.end..bytes.end;
                    entries.push(Entry { table, name, name_bytes, value_bytes, line, ..Entry::default() });
                    in_value = true;
                }
            }
            _ => {}
        }
        line += text[bytes.clone()].matches('\n').count();
    }
    (headers, entries)
}
