//! Which nodes `[network]` or one call of a block has, and which feeds which.

use std::collections::{HashMap, HashSet};

use crate::graph::components;
use crate::gui::language::{Argument, Call, Entry, Outline, Signature, Terms};

/// The layers that are recurrences in themselves.
const RECURRENT: [&str; 4] = ["lstm", "gru", "rnn", "optimized_rnnstack"];

/// The names that stand for numbers or lists, and so are not drawn.
pub type Settings<'a> = HashSet<&'a str>;

pub struct Body<'a> {
    pub items: Vec<Item<'a>>,
    pub links: Vec<Link>,
    pub settings: Settings<'a>,
}

pub struct Item<'a> {
    pub name: &'a str,
    /// `None` for what comes from outside: an argument, a key of `[network]` in a block, or a node of the `base`.
    pub entry: Option<&'a Entry>,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub delay: Option<Delay>,
    /// Without the links that close cycles, there are none.
    pub closes_cycle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    Past,
    Future,
}

/// A call of a block, direct or through `repeat`.
pub struct Use<'a> {
    pub block: &'a str,
    pub call: &'a Call,
    /// The text of the count, if it is repeated.
    pub rounds: Option<&'a str>,
}

impl<'a> Use<'a> {
    pub fn of(outline: &'a Outline, call: &'a Call) -> Option<Self> {
        let text = |argument: &Argument| &outline.text[argument.value.clone()];
        let (block, rounds) = match &call.arguments[..] {
            [count, block, ..] if call.function == "repeat" => (text(block), Some(text(count))),
            _ => (call.function.as_str(), None),
        };
        outline.is_block(block).then_some(Self { block, call, rounds })
    }

    /// The block calls of the key at `path`, each with what goes before the names of its keys in its first round.
    pub fn all(outline: &'a Outline, entry: &'a Entry, path: &str) -> Vec<(Self, String)> {
        let uses: Vec<Self> = entry.terms.calls.iter().filter_map(|call| Self::of(outline, call)).collect();
        let is_numbered = uses.len() > 1 || uses.iter().any(|one| one.rounds.is_some());
        let mut turn = Some(1usize);
        let prefixed = |(index, one): (usize, Self)| {
            let prefix = match turn {
                _ if !is_numbered => format!("{path}."),
                Some(turn) => format!("{path}.{turn}."),
                // The number follows from a count that only the checker knows.
                None => format!("{path}.call{index}."),
            };
            turn = turn.and_then(|turn| turn.checked_add(one.rounds.map_or(Some(1), |count| count.parse().ok())?));
            (one, prefix)
        };
        uses.into_iter().enumerate().map(prefixed).collect()
    }

    /// The settings that the block sees: those of `[network]`, and the arguments that the `caller` gives settings for.
    pub fn settings(
        &self,
        outline: &'a Outline,
        terms: &Terms,
        caller: &Settings,
        network: &Settings<'a>,
    ) -> Settings<'a> {
        let (mut settings, signature) = (network.clone(), Signature::of_call(outline, self.call));
        for (index, name) in outline.arguments_of(Some(self.block)).iter().enumerate() {
            let index = index + if self.rounds.is_some() { 2 } else { 0 };
            let given = signature.as_ref().and_then(|signature| signature.value_of(self.call, index));
            match given.is_some_and(|bytes| is_setting(terms, &bytes, caller)) {
                true => settings.insert(name),
                false => settings.remove(name.as_str()),
            };
        }
        settings
    }
}

impl<'a> Body<'a> {
    /// Of a block, or with `None` of `[network]`.
    pub fn new(outline: &'a Outline, block: Option<&str>, mut settings: Settings<'a>) -> Self {
        let mut keys = outline.body(block);
        keys.iter().for_each(|key| _ = settings.remove(key.name.as_str()));
        let is_known = |key: &Entry, settings: &Settings| is_setting(&key.terms, &key.value_bytes, settings);
        while let Some(index) = keys.iter().position(|key| is_known(key, &settings)) {
            settings.insert(&keys.remove(index).name);
        }
        let items = keys.iter().map(|&key| Item { name: &key.name, entry: Some(key) }).collect();
        let mut body = Self { items, links: Vec::new(), settings };
        body.link(outline, block, &keys);
        body.close_cycles(|link| link.delay.is_some());
        body.close_cycles(|link| link.from >= link.to);
        body
    }

    fn link(&mut self, outline: &'a Outline, block: Option<&str>, keys: &[&'a Entry]) {
        let has_base = outline.entries.iter().any(|entry| entry.table.is_empty() && entry.name == "base");
        let mut indices: HashMap<&str, usize> = keys.iter().map(|key| key.name.as_str()).zip(0..).collect();
        for (to, &key) in keys.iter().enumerate() {
            let mut linked = HashSet::new();
            for (name, delay) in needs(outline, key) {
                let exists = outline.resolve(block, name).is_some() || (has_base && !outline.is_block(name));
                if exists && !self.settings.contains(name) && linked.insert((name, delay.is_some())) {
                    let from = *indices.entry(name).or_insert_with(|| {
                        self.items.push(Item { name, entry: None });
                        self.items.len() - 1
                    });
                    self.links.push(Link { from, to, delay, closes_cycle: false });
                }
            }
        }
    }

    /// Marks those links of each remaining cycle that `may_close` it.
    fn close_cycles(&mut self, may_close: impl Fn(&Link) -> bool) {
        let mut needs = vec![Vec::new(); self.items.len()];
        self.links.iter().filter(|link| !link.closes_cycle).for_each(|link| needs[link.to].push(link.from));
        let mut groups = vec![0; self.items.len()];
        for (group, members) in components(needs.len(), |item| needs[item].clone()).into_iter().enumerate() {
            members.into_iter().for_each(|item| groups[item] = group);
        }
        for link in &mut self.links {
            link.closes_cycle |= groups[link.from] == groups[link.to] && may_close(link);
        }
    }
}

/// Whether the part of an expression at `bytes` only does arithmetic on `settings`.
fn is_setting(terms: &Terms, bytes: &std::ops::Range<usize>, settings: &Settings) -> bool {
    let calls = || terms.calls.iter().filter(|call| bytes.contains(&call.bytes.start));
    let mut mentions = terms.mentions.iter().filter(|mention| bytes.contains(&mention.bytes.start));
    calls().all(|call| call.function == "size")
        && mentions
            .all(|one| settings.contains(&*one.name) || calls().any(|call| call.bytes.contains(&one.bytes.start)))
}

/// The names whose values `key` takes, directly or inside the blocks that it calls.
fn needs<'a>(outline: &'a Outline, key: &'a Entry) -> Vec<(&'a str, Option<Delay>)> {
    let calls = &key.terms.calls;
    let around = |byte: usize| calls.iter().filter(move |call| call.arguments[0].slot.contains(&byte));
    let valued = key.terms.mentions.iter().filter(|one| around(one.bytes.start).all(|call| call.function != "size"));
    let mut needs: Vec<_> = valued.map(|one| (one.name.as_str(), around(one.bytes.start).find_map(delay_of))).collect();
    let recurrent = calls.iter().find(|call| RECURRENT.contains(&call.function.as_str()));
    needs.extend(recurrent.map(|call| (key.name.as_str(), Some(direction(outline, call)))));

    let (mut open, mut seen) = (if key.block().is_none() { vec![key] } else { Vec::new() }, HashSet::new());
    while let Some(caller) = open.pop() {
        let used = caller.terms.calls.iter().filter_map(|call| Use::of(outline, call));
        for inner in used.filter(|one| seen.insert(one.block)).flat_map(|one| outline.body(Some(one.block))) {
            let is_outer = |name: &&str| outline.resolve(inner.block(), name).is_some_and(|spot| spot.block.is_none());
            needs.extend(
                inner.terms.mentions.iter().map(|one| one.name.as_str()).filter(is_outer).map(|name| (name, None)),
            );
            open.push(inner);
        }
    }
    needs
}

fn delay_of(call: &Call) -> Option<Delay> {
    match call.function.as_str() {
        "sequence.past_value" | "sequence.delay" => Some(Delay::Past),
        "sequence.future_value" => Some(Delay::Future),
        _ => None,
    }
}

fn direction(outline: &Outline, call: &Call) -> Delay {
    let backward = Signature::of_call(outline, call).and_then(|signature| {
        signature.value_of(call, signature.parameters.iter().position(|parameter| parameter.name == "backward")?)
    });
    if backward.is_some_and(|bytes| outline.text[bytes].eq_ignore_ascii_case("true")) {
        Delay::Future
    } else {
        Delay::Past
    }
}
