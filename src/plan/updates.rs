//! Moves the update of each large matrix up to its gradient, which is then still in the cache, and whose memory is free
//! for the next. The gradient of an embedding table is not even stored: it becomes part of the update.

use std::collections::HashMap;

use super::outline::Outline;
use super::{Repeat, Stage, Task, Work};
use crate::graph::{Node, Rows, Source};
use crate::kernels::{Sweep, Term};
use crate::ops::{Product, Sparse};

/// A smaller gradient stays in the cache anyway.
const LEAST_ELEMENTS: usize = 1 << 14;

pub fn moved_up(outline: &Outline, mut stages: Vec<Stage<Task>>) -> Vec<Stage<Task>> {
    // The update moves up to its gradient, and must not find its dials still unset.
    stages.sort_by_key(|stage| !only_task(stage).is_some_and(|task| task.inputs.is_empty() && task.rows == Rows::One));
    let (mut makers, mut readers) = (HashMap::new(), HashMap::<Node, Vec<usize>>::new());
    for (at, stage) in stages.iter().enumerate() {
        makers.extend(stage.results().map(|node| (node, at)));
        stage.reads(outline).for_each(|node| readers.entry(node).or_default().push(at));
    }
    outline.kept().for_each(|node| readers.entry(outline.root(node)).or_default().push(usize::MAX));

    let mut places: Vec<usize> = (0..stages.len()).collect();
    for at in 0..stages.len() {
        let Some(sweep) = only_task(&stages[at]).and_then(flat_sweep).cloned() else { continue };
        let inputs: Vec<Node> = stages[at].reads(outline).collect();
        let product_of = |node: &Node| {
            let maker = *makers.get(node).filter(|_| readers[node] == [at])?;
            only_task(&stages[maker]).is_some_and(|task| is_large_gradient(outline, task, &sweep)).then_some(maker)
        };
        let Some((gradient, maker)) =
            inputs.iter().enumerate().find_map(|(index, node)| Some((index, product_of(node)?)))
        else {
            continue;
        };
        // It overwrites stored values, and so has to wait for all that read them before.
        let stored = inputs.iter().filter(|node| matches!(outline.entry(**node).source, Source::Stored(_)));
        let earlier_readers = stored.flat_map(|node| &readers[node]).filter(|&&reader| reader < at);
        let needs = inputs.iter().filter_map(|node| makers.get(node)).chain(earlier_readers);
        places[at] = needs.map(|&need| places[need]).max().unwrap_or(at);

        if stages[maker].steps[0].op_as::<Sparse>().is_some() {
            let Task { inputs, flops, .. } = stages[maker].steps.remove(0);
            let zeros = outline.root(inputs[0]);
            if let Some(&filler) = makers.get(&zeros).filter(|_| readers[&zeros] == [maker]) {
                stages[filler].steps.retain(|task| task.results != [zeros]);
            }
            let update = &mut stages[at].steps[0];
            update.inputs[gradient] = inputs[1];
            update.inputs.push(inputs[2]);
            update.flops.extend(flops);
            update.work = Work::TableUpdate { sweep, gradient };
        }
    }
    let mut placed: Vec<_> = places.into_iter().zip(stages).filter(|(_, stage)| !stage.steps.is_empty()).collect();
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, stage)| stage).collect()
}

fn only_task(stage: &Stage<Task>) -> Option<&Task> {
    stage.steps.first().filter(|_| matches!(stage.repeat, Repeat::Once))
}

/// A sweep that goes straight through whole values without rows.
fn flat_sweep(task: &Task) -> Option<&Sweep> {
    let Work::Sweeps(sweeps) = &task.work else { return None };
    let [sweep] = &sweeps[..] else { return None };
    let reads_straight = |term: &Term| !matches!(term, Term::Read(read) if read.offset > 0 || read.strides[0] > 1);
    let is_flat = sweep.extents.len() == 1
        && !sweep.per_row
        && sweep.terms.iter().all(reads_straight)
        && sweep.writes.iter().all(|write| write.fold.is_none() && (write.to.offset, write.to.strides[0]) == (0, 1));
    is_flat.then_some(sweep)
}

fn is_large_gradient(outline: &Outline, task: &Task, sweep: &Sweep) -> bool {
    let width = outline.entry(task.results[0]).ty.width();
    let starts_from_zero = |table: Node| {
        let table = outline.entry(outline.reading(table).base);
        matches!(table.source, Source::Number(0.0))
    };
    (matches!(task.op_as(), Some(Product::Outer))
        || (task.op_as() == Some(&Sparse::AddToTable) && starts_from_zero(task.inputs[0])))
        && outline.entry(task.inputs[task.inputs.len() - 2]).ty.rows != Rows::One
        && width == sweep.extents[0]
        && width >= LEAST_ELEMENTS
}
