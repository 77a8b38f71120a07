//! What may be typed at the cursor.

use std::ops::Range;

use super::highlight::Syntax;
use super::{Entry, Outline, Signature, likeness, settings};
use crate::functions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Argument,
    Node,
    Function,
    Constant,
    /// A key outside the network.
    Setting,
}

pub struct Proposal {
    pub name: String,
    pub kind: Kind,
    /// A function has its signature instead.
    pub help: Option<String>,
}

pub struct Completion {
    /// The word that a proposal replaces.
    pub bytes: Range<usize>,
    /// The best first.
    pub proposals: Vec<Proposal>,
}

impl Proposal {
    /// The text to put before `rest`.
    pub fn written(&self, rest: &str) -> String {
        let mark = match self.kind {
            Kind::Argument => "=",
            Kind::Function => "(",
            Kind::Setting => " = ",
            Kind::Node | Kind::Constant => "",
        };
        format!("{}{}", self.name, if rest.trim_start_matches(' ').starts_with(mark.trim()) { "" } else { mark })
    }
}

/// Unless it `is_asked` for, there is a completion only for a word that is begun and not yet a node or a constant.
pub fn at(outline: &Outline, cursor: usize, is_asked: bool) -> Option<Completion> {
    let is_letter = |letter: char| letter.is_alphanumeric() || matches!(letter, '_' | '.');
    let start = outline.text[..cursor].trim_end_matches(is_letter).len();
    let typed = &outline.text[start..cursor];
    if typed.starts_with(|first: char| first.is_ascii_digit() || first == '.') || (typed.is_empty() && !is_asked) {
        return None;
    }
    let ranked = |proposal: Proposal| Some((likeness(typed, &proposal.name)?, proposal));
    let mut found: Vec<_> = candidates(outline, start, cursor)?.into_iter().filter_map(ranked).collect();
    found.sort_by_key(|(rank, _)| *rank);
    let (_, best) = found.first()?;
    let proposals = (is_asked || best.written("") != typed).then(|| found.into_iter().map(|(_, one)| one).collect())?;
    Some(Completion { bytes: start..cursor, proposals })
}

fn candidates(outline: &Outline, start: usize, cursor: usize) -> Option<Vec<Proposal>> {
    let holds = |bytes: &Range<usize>| bytes.start <= start && cursor <= bytes.end;
    if outline.criteria().any(|bytes| holds(&bytes)) {
        return Some(proposals(Kind::Node, outline.body(None).into_iter().map(|key| key.name.as_str())));
    }
    let Some(entry) = outline.entry_at(cursor).filter(|entry| entry.expression.as_ref().is_some_and(holds)) else {
        return settings::candidates(outline, &(start..cursor));
    };
    let in_string = outline.pieces.iter().any(|(bytes, syntax)| *syntax == Syntax::String && holds(bytes));
    (!in_string).then(|| in_expression(outline, entry, start))
}

fn in_expression(outline: &Outline, entry: &Entry, start: usize) -> Vec<Proposal> {
    let (block, call) = (entry.block(), entry.terms.call_at(start));
    if call.is_some_and(|(call, argument)| call.function == "repeat" && argument == 1) {
        return proposals(Kind::Constant, outline.blocks());
    }
    let keys = outline.body(block).into_iter().chain(block.map(|_| outline.body(None)).unwrap_or_default());
    let nodes = outline.arguments_of(block).iter().chain(keys.map(|key| &key.name)).map(String::as_str);
    let functions = functions::functions().map(|function| -> &str { function.name }).chain(["repeat"]);
    let groups = [
        proposals(Kind::Node, nodes),
        keywords(outline, entry, start).unwrap_or_default(),
        proposals(Kind::Constant, ["true", "false"]),
        proposals(Kind::Function, outline.blocks().chain(functions)),
    ];
    groups.into_iter().flatten().collect()
}

/// The parameters that the enclosing call has not been given, if an argument begins at `start`.
fn keywords(outline: &Outline, entry: &Entry, start: usize) -> Option<Vec<Proposal>> {
    let (call, argument) = entry.terms.call_at(start)?;
    let is_first_word = outline.text[call.arguments[argument].slot.start..start].trim().is_empty();
    let signature = Signature::of_call(outline, call).filter(|_| is_first_word)?;
    let is_open = |index: usize| signature.arguments_for(call, index).iter().all(|&given| given == argument);
    let named = signature.parameters.iter().enumerate().filter(|(index, one)| one.default.is_some() && is_open(*index));
    Some(proposals(Kind::Argument, named.map(|(_, parameter)| parameter.name.as_str())))
}

fn proposals<'a>(kind: Kind, names: impl IntoIterator<Item = &'a str>) -> Vec<Proposal> {
    names.into_iter().map(|name| Proposal { name: name.into(), kind, help: None }).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const OPENING: &str = "[blocks.twice]\nargs = ['value']\nout = '2 * value'\n[network]\nimage = 'input([4])'\n";

    #[test]
    fn proposes_what_fits_the_place() {
        for (typed, expected) in [
            ("h = \"den|", Some("dense(")),
            ("h = \"den|(image, 3)\"", Some("dense")),
            ("h = \"dense(im|, 3)\"", Some("image")),
            ("h = \"conv(image, 8, [3, 3], st|)\"", Some("strides=")),
            ("h = \"conv(image, 8, 3, pad=t|)\"", Some("true")),
            ("h = \"last|\"", Some("sequence.last(")),
            ("h = \"repeat(2, t|\"", Some("twice")),
            ("[blocks.other]\nargs = ['first']\nout = 'relu(fi|)'", Some("first")),
            ("[training]\nmetrics = ['im|']", Some("image")),
            ("[learner]\nkind = 'adam'\nlear|", Some("learning_rate = ")),
            ("[learner]\nkind = 'nes|'", Some("nesterov")),
            ("[learner]\nkind = 'sgd'\nvari|", None),
            ("h = \"relu(image|)\"", None),
            ("h = \"pad(image, 1, mode='re|')\"", None),
            ("h = \"dense(image, 1e|)\"", None),
            ("h = \"relu(image)\" # den|", None),
        ] {
            let text = format!("{OPENING}{typed}");
            let (before, rest) = text.split_once('|').unwrap();
            let completion = at(&Outline::new(&text.replace('|', "")), before.len(), false);
            assert_eq!(completion.map(|found| found.proposals[0].written(rest)).as_deref(), expected, "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_completion_ends_at_the_cursor_of_any_text(
            text in r#"\[network\]\nh = "(pad\(|repeat\(|[hé=",'\\\[\](). #\n]){0,12}"#
        ) {
            let outline = Outline::new(&text);
            for cursor in (0..=text.len()).filter(|&byte| text.is_char_boundary(byte)) {
                prop_assert!(at(&outline, cursor, true).is_none_or(|found| text[..cursor].ends_with(&text[found.bytes])));
            }
        }
    }
}
