//! Splits an experiment's text into pieces to colour: TOML, and the expressions in its strings.
//!
//! Any text is accepted, since it is mostly seen half-typed. The pieces are in order and cover it exactly.

use std::ops::Range;

use toml_parser::lexer::TokenKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Syntax {
    Plain,
    Punctuation,
    Comment,
    Table,
    Key,
    /// A key of `[network]` or of a block.
    Node,
    String,
    /// A number or a boolean.
    Literal,
    Function,
    Argument,
}

pub type Piece = (Range<usize>, Syntax);

/// A token of TOML.
pub struct Token {
    pub bytes: Range<usize>,
    pub kind: TokenKind,
    pub syntax: Syntax,
    /// Whether it belongs to a list or an inline table.
    pub is_nested: bool,
    pub is_expression: bool,
}

pub fn tokens(text: &str) -> Vec<Token> {
    let mut context = Context::default();
    let classify = |token: toml_parser::lexer::Token| {
        let (bytes, kind) = (token.span().start()..token.span().end(), token.kind());
        let syntax = context.classify(kind, &text[bytes.clone()]);
        let is_nested = !context.brackets.is_empty();
        let is_expression = syntax == Syntax::String && context.holds_nodes();
        Token { bytes, kind, syntax, is_nested, is_expression }
    };
    toml_parser::Source::new(text).lex().map(classify).collect()
}

pub fn pieces(text: &str, tokens: &[Token]) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for token in tokens {
        match token.is_expression {
            true => split_expression(text, token.bytes.clone(), &mut pieces),
            false => pieces.push((token.bytes.clone(), token.syntax)),
        }
    }
    // The lexer steps over a byte order mark.
    let skipped = pieces.first().map_or(0, |(bytes, _)| bytes.start);
    pieces.insert(0, (0..skipped, Syntax::Plain));
    pieces.retain(|(bytes, _)| !bytes.is_empty());
    pieces
}

/// Where in the TOML grammar the next token stands.
#[derive(Default)]
struct Context<'a> {
    /// The first part of the current table's name.
    table: &'a str,
    in_header: bool,
    in_value: bool,
    /// The lists and inline tables that are open.
    brackets: Vec<TokenKind>,
}

impl<'a> Context<'a> {
    fn classify(&mut self, kind: TokenKind, word: &'a str) -> Syntax {
        use TokenKind::*;
        match kind {
            Comment => return Syntax::Comment,
            Whitespace | Eof => return Syntax::Plain,
            Newline => (self.in_header, self.in_value) = (false, self.in_value && !self.brackets.is_empty()),
            _ if self.in_header => {
                if self.table.is_empty() && kind == Atom {
                    self.table = word;
                }
                return Syntax::Table;
            }
            LeftSquareBracket if !self.in_value => {
                (self.in_header, self.table) = (true, "");
                return Syntax::Table;
            }
            LeftSquareBracket | LeftCurlyBracket => {
                self.brackets.push(kind);
                self.in_value = kind == LeftSquareBracket;
            }
            RightSquareBracket | RightCurlyBracket => self.in_value = self.brackets.pop().is_some(),
            Comma => self.in_value = self.brackets.last() != Some(&LeftCurlyBracket),
            Equals => self.in_value = true,
            Dot | Atom if self.in_value => return Syntax::Literal,
            Dot => {}
            _ if self.in_value => return Syntax::String,
            _ if self.holds_nodes() => return Syntax::Node,
            _ => return Syntax::Key,
        }
        Syntax::Punctuation
    }

    fn holds_nodes(&self) -> bool {
        matches!(self.table, "network" | "blocks") && self.brackets.is_empty()
    }
}

/// Splits the TOML string at `bytes`, quotes included.
fn split_expression(text: &str, bytes: Range<usize>, pieces: &mut Vec<Piece>) {
    let outer_quote = text.as_bytes()[bytes.start] as char;
    let mut start = bytes.start;
    while start < bytes.end {
        let (length, syntax) = first_piece(&text[start..bytes.end], outer_quote);
        pieces.push((start..start + length, syntax));
        start += length;
    }
}

fn first_piece(rest: &str, outer_quote: char) -> (usize, Syntax) {
    let first = rest.chars().next().expect("the caller stops at the end");
    let word_length = rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len());
    let (word, after) = rest.split_at(word_length);
    match first {
        '\'' | '"' if first != outer_quote => (rest[1..].find(first).map_or(rest.len(), |end| end + 2), Syntax::String),
        _ if word.is_empty() => (first.len_utf8(), Syntax::Punctuation),
        _ if first.is_ascii_digit() || first == '.' || matches!(word, "true" | "false") => {
            (word_length, Syntax::Literal)
        }
        _ if after.trim_start().starts_with('(') => (word_length, Syntax::Function),
        _ if after.trim_start().starts_with('=') => (word_length, Syntax::Argument),
        _ => (word_length, Syntax::Plain),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn tells_toml_from_expressions() {
        let text =
            "about = \"f(x)\" # note\n[network]\nh = \"pad(x, 3, mode='reflect')\"\n[training]\nb = { n = true }";
        let pieces = pieces(text, &tokens(text));
        for (word, expected) in [
            ("about", Syntax::Key),
            ("\"f(x)\"", Syntax::String),
            ("# note", Syntax::Comment),
            ("network", Syntax::Table),
            ("h", Syntax::Node),
            ("pad", Syntax::Function),
            ("x", Syntax::Plain),
            ("3", Syntax::Literal),
            ("mode", Syntax::Argument),
            ("'reflect'", Syntax::String),
            ("b", Syntax::Key),
            ("n", Syntax::Key),
            ("true", Syntax::Literal),
        ] {
            let found = pieces.iter().find(|(bytes, _)| &text[bytes.clone()] == word);
            assert_eq!(found.map(|piece| piece.1), Some(expected), "{word}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn pieces_cover_any_text(text in "\u{feff}?(\\[network\\]\n)?[a1é=\"'\\\\\\[\\]{}(),.# \r\n]{0,40}") {
            let joined: String = pieces(&text, &tokens(&text)).into_iter().map(|(bytes, _)| &text[bytes]).collect();
            prop_assert_eq!(joined, text);
        }
    }
}
