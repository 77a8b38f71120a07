//! What the editor and the graph understand of an experiment's text, and how they change it.
//!
//! All of it works on half-typed text, which the checker would refuse, and none of it draws or evaluates.

pub mod complete;
pub mod highlight;
pub mod layers;
mod outline;
pub mod pytorch;
pub mod rewrite;
pub mod settings;
mod signature;
mod terms;

pub use self::outline::{Entry, Outline, Spot};
pub use self::signature::Signature;
pub use self::terms::{Argument, Call, Terms};

/// How well `name` answers what was `typed`, the best being 0. Letter case does not count.
pub fn likeness(typed: &str, name: &str) -> Option<u8> {
    let (typed, name) = (typed.to_lowercase(), name.to_lowercase());
    let starts_word = |(at, _): (usize, &str)| !name[..at].ends_with(char::is_alphanumeric);
    let mut letters = name.chars();
    let is_spread = typed.chars().all(|wanted| letters.any(|letter| letter == wanted));
    let tests = [
        name == typed,
        name.starts_with(&typed),
        name.match_indices(&typed).any(starts_word),
        is_spread && name.chars().next() == typed.chars().next(),
        typed.len() > 2 && name.contains(&typed),
    ];
    tests.into_iter().zip(0..).find_map(|(holds, rank)| holds.then_some(rank))
}
