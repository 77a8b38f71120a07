//! Places boxes in rows, from top to bottom, and finds lanes between them for the wires.
//!
//! `rust_sugiyama` orders each row and spaces it. It does not tell where it led long edges, so the rows are chosen
//! here, and a wire that passes a row is given a narrow box of its own there.

use std::collections::{BTreeSet, HashMap};

use eframe::egui::{Pos2, Rect, Vec2, pos2, vec2};
use rust_sugiyama::configure::Config;

use crate::graph::topological;

const GAP: Vec2 = vec2(14.0, 24.0);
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
        joints.extend(chain.windows(2).filter(|_| is_led).map(|pair| (pair[0] as u32, pair[1] as u32)));
        chain
    };
    let chains: Vec<Vec<usize>> = edges.iter().map(&mut chain).collect();

    let size = |index: usize| sizes.get(index).copied().unwrap_or_default();
    let (centres, width) =
        columns(&Vec::from_iter((0..rows.len()).map(|index| size(index).x)), &Vec::from_iter(joints));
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

/// The middle of each box, and the width of all. Parts that are not joined stand side by side.
fn columns(widths: &[f32], joints: &[(u32, u32)]) -> (Vec<f32>, f32) {
    let vertices: Vec<_> = (0..).zip(widths.iter().map(|&width| (f64::from(width), 1.0))).collect();
    let config = Config { vertex_spacing: GAP.x.into(), ..Config::default() };
    let mut parts = rust_sugiyama::from_vertices_and_edges(&vertices, joints, &config);
    parts.sort_by_key(|(part, ..)| part.iter().map(|(index, _)| *index).min());
    let (mut centres, mut right) = (vec![0.0; widths.len()], -GAP.x);
    for (part, ..) in parts {
        let left = part.iter().map(|&(index, (x, _))| x as f32 - widths[index] / 2.0).fold(f32::INFINITY, f32::min);
        let shift = right + GAP.x - left;
        for (index, (x, _)) in part {
            centres[index] = x as f32 + shift;
            right = right.max(centres[index] + widths[index] / 2.0);
        }
    }
    (centres, right.max(0.0))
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
