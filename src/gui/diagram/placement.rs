//! Places boxes in rows, from top to bottom, and finds lanes between them for the wires.
//!
//! `rust_sugiyama` orders each row so that few wires cross. It does not tell where it led long edges, so the rows are
//! chosen here, and a wire that passes a row is given a narrow box of its own there. Its spacing is too wide for a
//! pane, so no row here reaches beyond the fullest.

use std::collections::{BTreeSet, HashMap};

use eframe::egui::{Pos2, Rect, Vec2, pos2, vec2};
use rust_sugiyama::configure::Config;

use crate::graph::topological;

const GAP: Vec2 = vec2(14.0, 28.0);
/// A wire that passes more rows goes straight, since lanes for all could grow with the square of the network.
const LONGEST_LANE: usize = 64;

#[derive(Default)]
pub struct Placement {
    pub boxes: Vec<Rect>,
    /// For each edge, points at which it runs straight down.
    pub routes: Vec<Vec<Pos2>>,
    pub size: Vec2,
}

/// The `edges` must have no cycle.
pub fn place(sizes: &[Vec2], edges: &[(usize, usize)]) -> Placement {
    let mut rows = rows(sizes.len(), edges);
    let (mut lanes, mut joints) = (HashMap::new(), BTreeSet::new());
    let mut chain = |&(from, to): &(usize, usize)| {
        let mut chain = vec![from];
        let is_led = rows[to] - rows[from] <= LONGEST_LANE;
        for row in (rows[from] + 1..rows[to]).filter(|_| is_led) {
            // The wires from one box share their lane.
            chain.push(*lanes.entry((from, row)).or_insert_with(|| {
                rows.push(row);
                rows.len() - 1
            }));
        }
        chain.push(to);
        joints.extend(chain.windows(2).filter(|_| is_led).map(|pair| (pair[0], pair[1])));
        chain
    };
    let chains: Vec<Vec<usize>> = edges.iter().map(&mut chain).collect();

    let size = |index: usize| sizes.get(index).copied().unwrap_or_default();
    let widths: Vec<f32> = (0..rows.len()).map(|index| size(index).x).collect();
    let (centres, width) = columns(&ordered(&rows, &joints), &widths, &joints);
    let mut heights = vec![0f32; rows.iter().max().map_or(0, |last| last + 1)];
    rows.iter().enumerate().for_each(|(index, &row)| heights[row] = heights[row].max(size(index).y));
    let tops: Vec<f32> =
        heights.iter().scan(0.0, |top, height| Some(std::mem::replace(top, *top + height + GAP.y))).collect();
    let top = |index: usize| pos2(centres[index], tops[rows[index]]);
    let bottom = |index: usize| top(index) + vec2(0.0, heights[rows[index]]);
    let boxes: Vec<Rect> = (0..sizes.len())
        .map(|index| Rect::from_min_size(top(index) - vec2(size(index).x / 2.0, 0.0), size(index)))
        .collect();
    let route = |chain: &Vec<usize>| {
        let mut points: Vec<Pos2> = chain.iter().flat_map(|&index| [top(index), bottom(index)]).collect();
        points[0] = boxes[chain[0]].center_bottom();
        points.pop();
        points.dedup();
        points
    };
    let height = boxes.iter().map(Rect::bottom).fold(0.0, f32::max);
    Placement { routes: chains.iter().map(route).collect(), boxes, size: vec2(width, height) }
}

/// Each box lies below those that feed it, and as low as it can where that shortens more wires than it lengthens.
fn rows(count: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let (mut above, mut below) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for &(from, to) in edges {
        above[to].push(from);
        below[from].push(to);
    }
    let order = topological(count, |index| above[index].clone()).expect("the edges have no cycle");
    let mut rows = vec![0; count];
    for &index in &order {
        rows[index] = above[index].iter().map(|&from| rows[from] + 1).max().unwrap_or(0);
    }
    for &index in order.iter().rev().filter(|&&index| above[index].len() <= below[index].len()) {
        rows[index] = below[index].iter().map(|&to| rows[to] - 1).min().unwrap_or(rows[index]);
    }
    rows
}

/// The boxes of each row, from the left.
fn ordered(rows: &[usize], joints: &BTreeSet<(usize, usize)>) -> Vec<Vec<usize>> {
    let vertices: Vec<_> = (0..rows.len() as u32).map(|index| (index, (1.0, 1.0))).collect();
    // In this order, boxes that could swap places stand as their keys do in the text.
    let edges: Vec<_> = joints.iter().rev().map(|&(from, to)| (from as u32, to as u32)).collect();
    let mut parts = rust_sugiyama::from_vertices_and_edges(&vertices, &edges, &Config::default());
    parts.sort_by_key(|(part, ..)| part.iter().map(|(index, _)| *index).min());
    let mut ordered = vec![Vec::new(); rows.iter().max().map_or(0, |last| last + 1)];
    for (mut part, ..) in parts {
        part.sort_by(|(_, (left, _)), (_, (right, _))| left.total_cmp(right));
        part.into_iter().for_each(|(index, _)| ordered[rows[index]].push(index));
    }
    ordered
}

/// The middle of each box, and the width of all. Passes up and down draw each box towards those that it is joined to.
fn columns(rows: &[Vec<usize>], widths: &[f32], joints: &BTreeSet<(usize, usize)>) -> (Vec<f32>, f32) {
    let span = |row: &Vec<usize>| row.iter().map(|&index| widths[index] + GAP.x).sum::<f32>() - GAP.x;
    let width = rows.iter().map(span).fold(0.0, f32::max);
    let (mut above, mut below) = (vec![Vec::new(); widths.len()], vec![Vec::new(); widths.len()]);
    for &(from, to) in joints {
        above[to].push(from);
        below[from].push(to);
    }
    // A lane yields to the boxes.
    let weight = |index: usize| widths[index].max(1e-3);
    let mut centres = vec![width / 2.0; widths.len()];
    let mut settle = |row: &Vec<usize>, neighbours: &[Vec<usize>]| {
        let wish = |&index: &usize| {
            let joined = &neighbours[index];
            let mean = joined.iter().map(|&other| weight(other) * centres[other]).sum::<f32>()
                / joined.iter().map(|&other| weight(other)).sum::<f32>();
            match joined.is_empty() {
                true => Wish { centre: centres[index], width: widths[index], weight: 1e-3 },
                false => Wish { centre: mean, width: widths[index], weight: weight(index) },
            }
        };
        let packed = pack(&Vec::from_iter(row.iter().map(wish)), width - span(row));
        row.iter().zip(packed).for_each(|(&index, centre)| centres[index] = centre);
    };
    rows.iter().for_each(|row| settle(row, &above));
    rows.iter().rev().for_each(|row| settle(row, &below));
    rows.iter().for_each(|row| settle(row, &above));
    (centres, width)
}

struct Wish {
    centre: f32,
    width: f32,
    weight: f32,
}

/// The centres nearest to the `wishes` that keep a row's order and gaps, when it has `slack` to move in.
fn pack(wishes: &[Wish], slack: f32) -> Vec<f32> {
    let tight = wishes
        .iter()
        .scan(0.0, |left, wish| Some(std::mem::replace(left, *left + wish.width + GAP.x) + wish.width / 2.0));
    let tight: Vec<f32> = tight.collect();
    // Neighbours that would overlap move as one: their shift from `tight`, their weight and their count.
    let mut groups: Vec<(f32, f32, usize)> = Vec::new();
    for (wish, tight) in wishes.iter().zip(&tight) {
        let (mut shift, mut weight, mut count) = (wish.centre - tight, wish.weight, 1);
        while let Some(left) = groups.pop_if(|left| left.0 > shift) {
            shift = (left.0 * left.1 + shift * weight) / (left.1 + weight);
            (weight, count) = (weight + left.1, count + left.2);
        }
        groups.push((shift, weight, count));
    }
    let shifts = groups.into_iter().flat_map(|(shift, _, count)| std::iter::repeat_n(shift.clamp(0.0, slack), count));
    tight.iter().zip(shifts).map(|(tight, shift)| tight + shift).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn boxes_are_apart_wires_run_down_and_the_picture_is_always_the_same(
            widths in prop::collection::vec(40f32..400.0, 12),
            pairs in prop::collection::vec((0..12usize, 0..12usize), 0..20),
        ) {
            let sizes: Vec<Vec2> = widths.iter().map(|&width| vec2(width, width / 4.0)).collect();
            let edges: Vec<_> = pairs.into_iter().filter(|(from, to)| from < to).collect();
            let Placement { boxes, routes, .. } = place(&sizes, &edges);
            for (index, one) in boxes.iter().enumerate() {
                prop_assert!(boxes[..index].iter().all(|other| !other.intersects(*one)));
                prop_assert!(routes.iter().flatten().all(|point| !one.shrink(0.5).contains(*point)));
            }
            prop_assert!(routes.iter().all(|route| route.is_sorted_by(|above, below| above.y <= below.y + 0.01)));
            prop_assert_eq!(boxes, place(&sizes, &edges).boxes);
        }
    }
}
