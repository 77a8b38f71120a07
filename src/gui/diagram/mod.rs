//! The network as a picture: a card for each node and a wire for each use, placed but not yet painted.
//!
//! It follows from the text alone, so there is a picture even while the network has mistakes.

mod placement;
mod wiring;

use std::collections::{BTreeSet, HashMap};

use eframe::egui::{Pos2, Rect, Vec2, pos2, vec2};

pub use self::wiring::Delay;
use self::wiring::{Body, Item, Link, Settings, Use};
use super::language::{Entry, Outline, Spot};
use crate::functions;

pub const CARD: Vec2 = vec2(184.0, 40.0);
const PILL: Vec2 = vec2(96.0, 22.0);
/// Between an unfolded block and what is in it.
const PADDING: f32 = 12.0;
/// How far a recurrence reaches out, to the right of its cards.
const LOOP: f32 = 18.0;

#[derive(Default)]
pub struct Diagram {
    /// A block's card comes before those inside it.
    pub cards: Vec<Card>,
    pub wires: Vec<Wire>,
    pub size: Vec2,
    /// For each block, what goes before the names of its keys in its first call.
    pub first_calls: HashMap<String, String>,
}

pub struct Card {
    /// The node's name in the whole network, such as `stage1.2.a`.
    pub path: String,
    pub name: String,
    /// What it computes, such as `dense → relu`.
    pub caption: String,
    /// Its key, unless it comes from outside.
    pub spot: Option<Spot>,
    pub role: Role,
    pub rect: Rect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Outside,
    Input,
    Layer,
    Block {
        is_unfolded: bool,
    },
    /// A loss or a metric.
    Judge,
}

pub struct Wire {
    /// Indices of cards.
    pub ends: [usize; 2],
    pub points: Vec<Pos2>,
    pub delay: Option<Delay>,
    /// Whether it leads back up, around the right of the cards.
    pub is_loop: bool,
}

impl Diagram {
    /// `unfolded` has the paths of the block calls whose insides are shown.
    pub fn new(outline: &Outline, unfolded: &BTreeSet<String>) -> Self {
        let network = Body::new(outline, None, Settings::new());
        let drafter = Drafter { outline, unfolded, settings: &network.settings };
        Self { first_calls: first_calls(outline), ..drafter.body(&network, "") }
    }

    /// Returns the index that the first card of `other` gets.
    fn absorb(&mut self, other: Self, shift: Vec2) -> usize {
        let first = self.cards.len();
        self.cards.extend(other.cards.into_iter().map(|card| Card { rect: card.rect.translate(shift), ..card }));
        self.wires.extend(other.wires.into_iter().map(|wire| Wire {
            ends: wire.ends.map(|end| end + first),
            points: wire.points.iter().map(|&point| point + shift).collect(),
            ..wire
        }));
        first
    }

    /// Leads a link out of the right side of one card and into that of another, clear of those between.
    fn add_loop(&mut self, ends: [usize; 2], delay: Option<Delay>) {
        let [from, to] = ends.map(|end| self.cards[end].rect);
        let is_between = |rect: &Rect| rect.intersects(from.union(to));
        let right =
            self.cards.iter().map(|card| card.rect).filter(is_between).fold(0.0, |right, rect| rect.right().max(right));
        let (leaves, arrives) = (from.top() + 0.75 * CARD.y, to.top() + 0.25 * CARD.y);
        let side = right + LOOP;
        let points =
            vec![pos2(from.right(), leaves), pos2(side, leaves), pos2(side, arrives), pos2(to.right(), arrives)];
        self.size.x = self.size.x.max(side + LOOP);
        self.wires.push(Wire { ends, points, delay, is_loop: true });
    }
}

struct Drafter<'a> {
    outline: &'a Outline,
    unfolded: &'a BTreeSet<String>,
    /// Those of `[network]`.
    settings: &'a Settings<'a>,
}

impl<'a> Drafter<'a> {
    fn body(&self, body: &Body<'a>, prefix: &str) -> Diagram {
        let parts: Vec<Diagram> = body.items.iter().map(|item| self.item(item, prefix, &body.settings)).collect();
        let (loops, links): (Vec<Link>, Vec<Link>) = body.links.iter().partition(|link| link.closes_cycle);
        let mut sizes: Vec<Vec2> = parts.iter().map(|part| part.size).collect();
        for end in BTreeSet::from_iter(loops.iter().flat_map(|link| [link.from, link.to])) {
            sizes[end].x += 3.0 * LOOP;
        }
        let placed = placement::place(&sizes, &Vec::from_iter(links.iter().map(|link| (link.from, link.to))));
        let mut diagram = Diagram { size: placed.size, ..Diagram::default() };
        let put = |(part, place): (Diagram, Rect)| {
            let corner = vec2(place.center().x - part.size.x / 2.0, place.top());
            diagram.absorb(part, corner)
        };
        let cards: Vec<usize> = parts.into_iter().zip(placed.boxes).map(put).collect();
        let ends = |link: &Link| [cards[link.from], cards[link.to]];
        for (link, points) in links.iter().zip(placed.routes) {
            diagram.wires.push(Wire { ends: ends(link), points, delay: link.delay, is_loop: false });
        }
        loops.iter().for_each(|link| diagram.add_loop(ends(link), link.delay));
        diagram
    }

    /// One card, with the blocks that it calls inside it if it is unfolded.
    fn item(&self, &Item { name, entry }: &Item<'a>, prefix: &str, settings: &Settings) -> Diagram {
        let path = format!("{prefix}{name}");
        let role = entry.map_or(Role::Outside, |entry| self.role(entry, &path));
        let insides = match entry.filter(|_| role == Role::Block { is_unfolded: true }) {
            Some(entry) => self.insides(entry, &path, settings),
            None => Vec::new(),
        };
        let least = if role == Role::Outside { PILL } else { CARD };
        let width = insides.iter().map(|inside| inside.size.x + 2.0 * PADDING).fold(least.x, f32::max);
        let caption = entry.map(|entry| self.caption(entry)).unwrap_or_default();
        let spot = entry.and_then(|entry| entry.spot.clone());
        let card = Card { path, name: name.into(), caption, spot, role, rect: Rect::NOTHING };
        let mut diagram = Diagram { cards: vec![card], size: vec2(width, least.y), ..Diagram::default() };
        for inside in insides {
            let corner = vec2((width - inside.size.x) / 2.0, diagram.size.y + PADDING / 2.0);
            diagram.size.y = corner.y + inside.size.y + PADDING;
            diagram.absorb(inside, corner);
        }
        diagram.cards[0].rect = Rect::from_min_size(Pos2::ZERO, diagram.size);
        diagram
    }

    fn insides(&self, entry: &'a Entry, path: &str, caller: &Settings) -> Vec<Diagram> {
        let inside = |(used, prefix): (Use<'a>, String)| {
            let settings = used.settings(self.outline, &entry.terms, caller, self.settings);
            self.body(&Body::new(self.outline, Some(used.block), settings), &prefix)
        };
        Use::all(self.outline, entry, path).into_iter().map(inside).collect()
    }

    fn role(&self, entry: &Entry, path: &str) -> Role {
        let calls = |name: &str| entry.terms.calls.iter().any(|call| call.function == name);
        if entry.terms.calls.iter().any(|call| Use::of(self.outline, call).is_some()) {
            Role::Block { is_unfolded: self.unfolded.contains(path) }
        } else if calls("input") {
            Role::Input
        } else if functions::losses_and_metrics().any(|function| calls(function.name)) {
            Role::Judge
        } else {
            Role::Layer
        }
    }

    fn caption(&self, entry: &Entry) -> String {
        let steps = entry.terms.calls.iter().filter(|call| call.function != "size");
        let steps = steps.map(|call| match Use::of(self.outline, call) {
            Some(Use { block, rounds: Some(rounds), .. }) => format!("{block} × {rounds}"),
            _ => call.function.trim_start_matches("sequence.").to_owned(),
        });
        match steps.collect::<Vec<_>>().join(" › ") {
            steps if steps.is_empty() => self.outline.text[entry.expression.clone().unwrap_or_default()].trim().into(),
            steps => steps,
        }
    }
}

fn first_calls(outline: &Outline) -> HashMap<String, String> {
    let mut prefixes = HashMap::new();
    let mut open: Vec<(&Entry, String)> =
        outline.body(None).into_iter().rev().map(|key| (key, key.name.clone())).collect();
    while let Some((entry, path)) = open.pop() {
        for (used, prefix) in Use::all(outline, entry, &path) {
            if !prefixes.contains_key(used.block) {
                let keys = outline.body(Some(used.block)).into_iter().rev();
                open.extend(keys.map(|key| (key, format!("{prefix}{}", key.name))));
                prefixes.insert(used.block.to_owned(), prefix);
            }
        }
    }
    prefixes
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: &str = "[blocks.cell]\nargs = ['v', 'n']\nout = 'dense(v, n) + x'\n";

    #[test]
    fn wires_follow_the_names() {
        for (keys, unfolded, expected) in [
            ("n = 3\nm = 'n * size(x)'\ny = 'dense(x, m) + x'", "", "x>y"),
            ("y = 'relu(dense(x,'", "", "x>y"),
            ("y = 'lstm(x, 3, backward=true)'", "", "x>y y>y(Future)"),
            ("p = 'sequence.past_value(h)'\nh = 'tanh(p + x)'", "", "p>h x>h h>p(Past)"),
            ("a = 'b + x'\nb = 'relu(a)'", "", "x>a a>b b>a()"),
            ("h = 'relu(x)'\ny = 'cell(h, 4)'", "", "x>h h>y x>y"),
            ("y = 'repeat(2, cell, x, 4)'", "y", "y.1.v>y.1.out y.1.x>y.1.out x>y"),
        ] {
            let outline = Outline::new(&format!("{BLOCK}[network]\nx = 'input([2])'\n{keys}"));
            let Diagram { cards, wires, .. } = Diagram::new(&outline, &BTreeSet::from([unfolded.to_owned()]));
            let describe = |Wire { ends: [from, to], delay, is_loop, .. }: &Wire| {
                let delay = delay.map(|delay| format!("{delay:?}")).unwrap_or_default();
                format!(
                    "{}>{}{}",
                    cards[*from].path,
                    cards[*to].path,
                    if *is_loop { format!("({delay})") } else { delay }
                )
            };
            assert_eq!(wires.iter().map(describe).collect::<Vec<_>>().join(" "), expected, "{keys}");
        }
    }
}
