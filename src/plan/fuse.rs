//! Groups elementwise nodes, so that each group passes over memory once.
//!
//! Each node gets a level: the most unfusable edges on any path from it to a wanted value. Neighbours on one level form
//! a group. Every edge between groups then leads to a lower level, so groups cannot form cycles; and each node is
//! computed as late as it can be, next to its first user.

use std::collections::{BTreeMap, HashMap, HashSet};

use petgraph::unionfind::UnionFind;

use super::outline::Outline;
use super::sweeps::Part;
use super::{Recurrence, Repeat, Stage, Task, Work};
use crate::graph::{Node, Rows, Source, Type, Unit, topological};
use crate::ops::Reshape;

/// One task for each node.
pub fn unfused(outline: &Outline) -> Vec<Stage<Task>> {
    let planner = Planner::new(outline, false);
    outline
        .units
        .iter()
        .map(|unit| stage(unit, unit.nodes().iter().filter_map(|&node| planner.task(&[node])).collect()))
        .collect()
}

pub fn fused(outline: &Outline) -> Vec<Stage<Task>> {
    let planner = Planner::new(outline, true);
    let is_needed = |node: &Node| planner.users.contains_key(node);
    let units: Vec<&Unit> = outline.units.iter().filter(|unit| unit.nodes().iter().any(is_needed)).collect();
    let task = |units: &[&Unit], group: &[usize]| {
        planner.task(&group.iter().map(|&at| units[at].nodes()[0]).collect::<Vec<_>>())
    };
    let tasks = |group: Vec<usize>| match units[group[0]] {
        unit @ Unit::Single(_) => stage(unit, task(&units, &group).into_iter().collect()),
        unit @ Unit::Loop { nodes, .. } => {
            let body: Vec<Unit> = nodes.iter().copied().filter(is_needed).map(Unit::Single).collect();
            let body: Vec<&Unit> = body.iter().collect();
            stage(unit, planner.groups(&body, true).iter().filter_map(|group| task(&body, group)).collect())
        }
    };
    planner.groups(&units, false).into_iter().map(tasks).collect()
}

fn stage(unit: &Unit, steps: Vec<Task>) -> Stage<Task> {
    match *unit {
        Unit::Loop { axis, backward, .. } => Stage { repeat: Repeat::TimeSteps(Recurrence { axis, backward }), steps },
        Unit::Single(_) => Stage { repeat: Repeat::Once, steps },
    }
}

struct Planner<'a> {
    outline: &'a Outline,
    fuses: bool,
    /// The nodes that have to be computed, each with those that read it.
    users: HashMap<Node, Vec<Node>>,
    kept: HashSet<Node>,
}

impl<'a> Planner<'a> {
    fn new(outline: &'a Outline, fuses: bool) -> Self {
        let mut planner = Self {
            outline,
            fuses,
            users: outline.kept().map(|node| (node, Vec::new())).collect(),
            kept: outline.kept().collect(),
        };
        let mut open: Vec<Node> = planner.users.keys().copied().collect();
        while let Some(node) = open.pop() {
            for (operand, _) in planner.operands(node) {
                planner
                    .users
                    .entry(operand)
                    .or_insert_with(|| {
                        open.push(operand);
                        Vec::new()
                    })
                    .push(node);
            }
        }
        planner
    }

    fn part(&self, node: Node) -> Option<Part> {
        self.outline.part(node).filter(|_| self.fuses)
    }

    /// What `node` reads, each with whether it reads just the element that it is working on.
    fn operands(&self, node: Node) -> Vec<(Node, bool)> {
        let (outline, part) = (self.outline, self.part(node));
        let read = |&input: &Node| match part {
            None => (input, false),
            Some(part) => {
                let base = outline.reading(input).base;
                let is_simple = !matches!(part, Part::View | Part::Join { is_even: false, .. });
                (base, is_simple && base == input && &outline.entry(base).ty == outline.domain(node))
            }
        };
        outline
            .entry(node)
            .inputs
            .iter()
            .map(read)
            .chain(outline.lengths_for(node).map(|lengths| (lengths, false)))
            .collect()
    }

    /// Splits `units`, which are in order, into groups, also in order. In the body of a recurrence, delays need nothing.
    fn groups(&self, units: &[&Unit], is_body: bool) -> Vec<Vec<usize>> {
        let place: HashMap<Node, usize> =
            units.iter().enumerate().flat_map(|(at, unit)| unit.nodes().iter().map(move |&node| (node, at))).collect();
        let single = |at: usize| if let Unit::Single(node) = *units[at] { Some(node) } else { None };
        let is_map = |at: usize| single(at).is_some_and(|node| matches!(self.part(node), Some(Part::Map(_))));
        let edges_into = |at: usize| -> Vec<(usize, bool)> {
            let is_cut = |node: &Node| is_body && self.outline.entry(*node).op().is_some_and(|op| op.delay().is_some());
            let nodes = units[at].nodes().iter().filter(|node| self.users.contains_key(node) && !is_cut(node));
            let edges = nodes
                .flat_map(|&node| self.operands(node))
                .filter_map(|(operand, is_direct)| Some((*place.get(&operand)?, is_direct)));
            edges
                .filter(|&(from, _)| from != at)
                .map(|(from, is_direct)| (from, is_direct && is_map(from) && single(at).is_some()))
                .collect()
        };
        let edges: Vec<Vec<(usize, bool)>> = (0..units.len()).map(edges_into).collect();

        let mut levels = vec![0; units.len()];
        for at in (0..units.len()).rev() {
            edges[at]
                .iter()
                .for_each(|&(from, fusable)| levels[from] = levels[from].max(levels[at] + usize::from(!fusable)));
        }
        let mut sets = UnionFind::new(units.len());
        let mut first_readers = HashMap::new();
        for (at, node) in (0..units.len()).filter_map(|at| Some((at, single(at)?))) {
            // A reduction's result is small, so it is better taken while its operand is at hand.
            if let (Some(Part::Fold(_)), Some(&(from, true))) = (self.part(node), edges[at].first()) {
                levels[at] = levels[from];
            }
            // Nodes of one level that read the same value share a pass too.
            for (operand, _) in self.operands(node).into_iter().filter(|&(_, is_direct)| is_direct) {
                sets.union(at, *first_readers.entry((operand, levels[at])).or_insert(at));
            }
            for &(from, _) in edges[at].iter().filter(|&&(from, fusable)| fusable && levels[from] == levels[at]) {
                sets.union(at, from);
            }
        }

        let mut groups: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        (0..units.len()).for_each(|at| groups.entry(sets.find_mut(at)).or_default().push(at));
        let mut groups: Vec<Vec<usize>> = groups.into_values().collect();
        groups.sort_by_key(|group| group[group.len() - 1]);
        let group_of: HashMap<usize, usize> =
            groups.iter().enumerate().map(|(index, group)| (sets.find(group[0]), index)).collect();
        let needs = |index: usize| {
            groups[index]
                .iter()
                .flat_map(|&at| &edges[at])
                .map(|&(from, _)| group_of[&sets.find(from)])
                .filter(|&other| other != index)
                .collect()
        };
        let order = topological(groups.len(), needs).expect("edges between groups descend in level");
        order.into_iter().map(|index| std::mem::take(&mut groups[index])).collect()
    }

    /// `None` for nodes that take no work.
    fn task(&self, members: &[Node]) -> Option<Task> {
        let (outline, first) = (self.outline, members[0]);
        let entry = outline.entry(first);
        let op = entry.op().filter(|_| entry.op_as::<Reshape>().is_none())?;
        let flops = members.iter().filter_map(|&node| flops(outline, node)).collect();
        let origin = outline.entry(members[members.len() - 1]).origin.clone();
        if self.part(first).is_none() {
            let users =
                self.users.get(&first).into_iter().flatten().filter(|&&user| outline.entry(user).inputs == [first]);
            let mut extras: Vec<(usize, Node)> = users
                .filter_map(|&user| {
                    if let Source::Extra(index) = outline.entry(user).source { Some((index, user)) } else { None }
                })
                .collect();
            extras.sort_unstable();
            let (positions, extras): (Vec<usize>, Vec<Node>) = extras.into_iter().unzip();
            let work = Work::Op(op.clone());
            return Some(Task {
                work,
                inputs: entry.inputs.clone(),
                results: [vec![first], extras].concat(),
                positions: [vec![0], positions].concat(),
                rows: entry.ty.rows,
                origin,
                flops,
            });
        }
        let inside: HashSet<Node> = members.iter().copied().collect();
        let escapes =
            |node: &Node| self.kept.contains(node) || self.users[node].iter().any(|user| !inside.contains(user));
        let results: Vec<Node> = members.iter().copied().filter(escapes).collect();
        let (sweeps, inputs) = outline.sweeps(members, &results);
        Some(Task {
            work: Work::Sweeps(sweeps),
            inputs,
            positions: (0..results.len()).collect(),
            results,
            rows: outline.domain(first).rows,
            origin,
            flops,
        })
    }
}

fn flops(outline: &Outline, node: Node) -> Option<(Rows, usize)> {
    let entry = outline.entry(node);
    let inputs: Vec<Type> = entry.inputs.iter().map(|&input| outline.entry(input).ty.clone()).collect();
    let rows = inputs.iter().map(|input| input.rows).fold(entry.ty.rows, Rows::max);
    Some((rows, entry.op()?.flops(&inputs, &entry.ty)))
}
