//! Chooses tokens: at random, or as a beam, of which greedy choice is the narrowest.

use std::time::Instant;

use rand::Rng;

use crate::diag::{Error, Result};
use crate::engine::Lanes;
use crate::seed::Seed;

/// A token whose weight is less than e to this, beside the best one's 1, is never drawn.
const FAINTEST: f32 = -30.0;

/// Each gives `count` sequences.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// From the `top_k` likeliest tokens, and of those from the fewest that have the share `top_p` of the probability.
    Sample { count: usize, temperature: f64, top_k: Option<usize>, top_p: Option<f64> },
    /// Sequences rank by their log-probability over their length to the power of the penalty.
    Beam { count: usize, width: usize, length_penalty: f64 },
}

/// What one lane is to go on with.
pub struct Request {
    pub prompt: Vec<u32>,
    /// At least 1.
    pub most_tokens: usize,
    pub seed: Seed,
}

#[derive(Clone, Debug)]
pub struct Sequence {
    /// Without the prompt, and with the stop token if one came.
    pub tokens: Vec<u32>,
    pub log_probability: f64,
    pub stopped: bool,
}

/// A sequence under way, which is its last token and a link to the rest.
#[derive(Clone, Copy)]
struct Branch {
    request: usize,
    /// Which of its request's samples it is.
    number: usize,
    /// The lane that scored `token`.
    lane: usize,
    token: u32,
    /// Where the trail has the token before.
    before: Option<usize>,
    length: usize,
    log_probability: f64,
}

struct Search<'a> {
    method: Method,
    requests: &'a [Request],
    stop: &'a [u32],
    /// A token that is chosen only where there is no other.
    barred: Option<u32>,
    /// All tokens that went on, each with the place of the one before it.
    trail: Vec<(u32, Option<usize>)>,
    /// For each request; with a beam, the best first.
    ended: Vec<Vec<Branch>>,
    /// Scratch memory.
    candidates: Vec<(u32, f32)>,
}

/// The sequences for each request, which has a lane; and the seconds that they took after their first tokens.
pub fn search(
    mut lanes: Lanes,
    requests: &[Request],
    method: Method,
    stop: &[u32],
    barred: Option<u32>,
) -> Result<(Vec<Vec<Sequence>>, f64)> {
    let ended = vec![Vec::new(); requests.len()];
    let mut search = Search { method, requests, stop, barred, trail: Vec::new(), ended, candidates: Vec::new() };
    let root =
        |request| Branch { request, number: 0, lane: 0, token: 0, before: None, length: 0, log_probability: 0.0 };
    let mut live: Vec<Branch> = (0..requests.len()).map(root).collect();
    let mut since_first = None;
    while !live.is_empty() {
        let tokens = live.iter().map(|branch| match branch.length {
            0 => &requests[branch.request].prompt[..],
            _ => std::slice::from_ref(&branch.token),
        });
        let scores: Vec<&[f32]> = lanes.advance(&tokens.collect::<Vec<_>>())?.collect();
        if scores.iter().any(|scores| scores[0].is_nan()) {
            return Err(Error::run("the network's scores are not numbers").hint("its training may have diverged"));
        }
        live = search.step(&live, &scores);
        since_first.get_or_insert_with(Instant::now);
        lanes.rearrange(&live.iter().map(|branch| branch.lane).collect::<Vec<_>>());
    }
    let sequences = search.ended.iter().map(|ended| ended.iter().map(|branch| search.sequence(branch)).collect());
    Ok((sequences.collect(), since_first.map_or(0.0, |first| first.elapsed().as_secs_f64())))
}

impl Search<'_> {
    /// The branches that go on. Those of one request stand together.
    fn step(&mut self, live: &[Branch], scores: &[&[f32]]) -> Vec<Branch> {
        let (mut next, mut lane) = (Vec::with_capacity(live.len()), 0);
        for group in live.chunk_by(|a, b| a.request == b.request) {
            let first = next.len();
            for &parent in group {
                self.grow(Branch { lane, ..parent }, scores[lane], &mut next);
                lane += 1;
            }
            if let Method::Beam { width, .. } = self.method {
                next[first..].sort_by(|a, b| b.log_probability.total_cmp(&a.log_probability));
                next.truncate(first + width);
            }
            let request = group[0].request;
            let has_ended =
                |it: &mut Branch| it.length == self.requests[request].most_tokens || self.stop.contains(&it.token);
            self.ended[request].extend(next.extract_if(first.., has_ended));
            if self.is_settled(request, next.get(first)) {
                next.truncate(first);
            }
        }
        next
    }

    /// Adds the branches that may follow `parent`.
    fn grow(&mut self, parent: Branch, scores: &[f32], next: &mut Vec<Branch>) {
        let before = (parent.length > 0).then_some(self.trail.len());
        self.trail.extend(before.map(|_| (parent.token, parent.before)));
        let child = |token: u32, number: usize| {
            let log_probability = parent.log_probability + f64::from(scores[token as usize]);
            Branch { token, number, before, length: parent.length + 1, log_probability, ..parent }
        };
        match self.method {
            Method::Beam { width, .. } => {
                keep_allowed(scores, width, self.barred, &mut self.candidates);
                next.extend(self.candidates.iter().map(|&(token, _)| child(token, 0)));
            }
            Method::Sample { count, temperature, top_k, top_p } => {
                keep_allowed(scores, top_k.unwrap_or(usize::MAX), self.barred, &mut self.candidates);
                let total = weigh(&mut self.candidates, temperature, top_p);
                for number in if parent.length == 0 { 0..count } else { parent.number..parent.number + 1 } {
                    let seed =
                        self.requests[parent.request].seed.numbered(number as u64).numbered(parent.length as u64);
                    next.push(child(draw(&self.candidates, total * seed.generator().random::<f64>()), number));
                }
            }
        }
    }

    /// Puts a request's ended branches in order, and says whether not even the `best` live one can join them.
    fn is_settled(&mut self, request: usize, best: Option<&Branch>) -> bool {
        let ended = &mut self.ended[request];
        let Method::Beam { count, length_penalty, .. } = self.method else {
            if best.is_none() {
                ended.sort_by_key(|branch| branch.number);
            }
            return false;
        };
        let rank = |branch: &Branch, length: usize| branch.log_probability / (length as f64).powf(length_penalty);
        ended.sort_by(|a, b| rank(b, b.length).total_cmp(&rank(a, a.length)));
        ended.truncate(count);
        let (last, most_tokens) = (ended.get(count - 1), self.requests[request].most_tokens);
        last.zip(best).is_some_and(|(last, best)| rank(last, last.length) >= rank(best, most_tokens))
    }

    fn sequence(&self, branch: &Branch) -> Sequence {
        let links = std::iter::successors(Some((branch.token, branch.before)), |link| Some(self.trail[link.1?]));
        let mut tokens: Vec<u32> = links.map(|(token, _)| token).collect();
        tokens.reverse();
        Sequence { tokens, log_probability: branch.log_probability, stopped: self.stop.contains(&branch.token) }
    }
}

/// The higher score first, and of equal ones the lower token.
fn by_score(a: &(u32, f32), b: &(u32, f32)) -> std::cmp::Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

/// Leaves the `count` best tokens in `best`: in order, unless they are all.
fn keep_best(scores: &[f32], count: usize, best: &mut Vec<(u32, f32)>) {
    best.clear();
    if count >= scores.len() {
        return best.extend((0..).zip(scores.iter().copied()));
    }
    let mut floor = f32::NEG_INFINITY;
    for (token, &score) in (0..).zip(scores) {
        if score > floor || best.is_empty() {
            best.push((token, score));
            if best.len() == 2 * count {
                floor = best.select_nth_unstable_by(count - 1, by_score).1.1;
                best.truncate(count);
            }
        }
    }
    best.sort_unstable_by(by_score);
    best.truncate(count);
}

/// The same without the `barred` token.
fn keep_allowed(scores: &[f32], count: usize, barred: Option<u32>, best: &mut Vec<(u32, f32)>) {
    keep_best(scores, count.saturating_add(usize::from(barred.is_some())), best);
    if best.len() > 1 {
        best.retain(|&(token, _)| Some(token) != barred);
    }
    best.truncate(count);
}

/// Turns scores into weights, leaves out the tokens beyond `top_p`, and returns the sum.
fn weigh(candidates: &mut Vec<(u32, f32)>, temperature: f64, top_p: Option<f64>) -> f64 {
    let peak = candidates.iter().map(|&(_, score)| score).fold(f32::NEG_INFINITY, f32::max);
    let sharpness = (temperature.recip() as f32).clamp(f32::MIN_POSITIVE, f32::MAX);
    candidates.retain_mut(|(_, score)| {
        let power = if *score == peak { 0.0 } else { (*score - peak) * sharpness };
        *score = power.exp();
        power > FAINTEST
    });
    let total: f64 = candidates.iter().map(|&(_, weight)| f64::from(weight)).sum();
    let Some(share) = top_p else { return total };
    candidates.sort_unstable_by(by_score);
    let mut kept = 0.0;
    candidates.retain(|&(_, weight)| (kept < share * total).then(|| kept += f64::from(weight)).is_some());
    kept
}

/// The token within whose weight `point` falls.
fn draw(weights: &[(u32, f32)], mut point: f64) -> u32 {
    let hit = weights.iter().find(|&&(_, weight)| {
        point -= f64::from(weight);
        point < 0.0
    });
    hit.or(weights.last()).map_or(0, |&(token, _)| token)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_drawn_in_proportion_to_what_the_settings_leave_of_their_probability() {
        let scores = [0.1f32, 0.4, 0.0, 0.2, 0.3].map(f32::ln);
        let cases = [
            (1.0, usize::MAX, None, [1.0, 4.0, 0.0, 2.0, 3.0]),
            (0.5, usize::MAX, None, [1.0, 16.0, 0.0, 4.0, 9.0]),
            (1.0, 2, None, [0.0, 4.0, 0.0, 0.0, 3.0]),
            (1.0, usize::MAX, Some(0.8), [0.0, 4.0, 0.0, 2.0, 3.0]),
            (1.0, 3, Some(0.5), [0.0, 4.0, 0.0, 0.0, 3.0]),
            (1e-300, 1, Some(1e-9), [0.0, 1.0, 0.0, 0.0, 0.0]),
        ];
        for (temperature, top_k, top_p, weights) in cases {
            let (mut candidates, mut shares) = (Vec::new(), [0.0; 5]);
            keep_best(&scores, top_k, &mut candidates);
            let total = weigh(&mut candidates, temperature, top_p);
            (0..1000).for_each(|point| shares[draw(&candidates, total * f64::from(point) / 1e3) as usize] += 1e-3);
            let wanted = weights.map(|weight| weight / weights.iter().sum::<f64>());
            assert!(shares.iter().zip(wanted).all(|(share, wanted)| (share - wanted).abs() < 2e-3), "{shares:?}");
        }
    }
}
