//! The windows of a recurrence. Its sequences are dealt out to threads, each of which takes its own through all time
//! steps. Nothing is exchanged between steps, and each row's result is the same as on one thread.

use std::collections::HashSet;

use super::frame::Window;
use super::outline::Outline;
use super::{Repeat, Stage, Task};
use crate::graph::{Axis, Layout, Node};
use crate::kernels::threads;

/// With fewer sequences than this for each thread, reading the weights costs more than multiplying by them.
const LEAST_SEQUENCES: usize = 4;

#[derive(Clone, Copy)]
pub struct Recurrence {
    pub axis: Axis,
    pub backward: bool,
}

impl Recurrence {
    /// The windows of share number `share` of `shares`, in the order in which they are computed.
    pub fn windows(self, layout: &Layout, share: usize, shares: usize) -> impl Iterator<Item = Window> {
        let longest = layout.longest();
        let steps = (0..longest).map(move |turn| if self.backward { longest - 1 - turn } else { turn });
        let alive = steps.map(move |step| layout.rows_at(step, share, shares)).filter(|rows| !rows.is_empty());
        Window::each(alive, share, 0..0)
    }
}

/// It is 1 if the threads are better spent inside each step.
pub fn shares(sequences: usize) -> usize {
    let shares = 1 << threads().min(sequences / LEAST_SEQUENCES).clamp(1, Layout::SHARES).ilog2();
    if 2 * shares < threads() { 1 } else { shares }
}

/// The values of recurrences that only their own later time steps read. The last time step can do without them.
pub fn only_for_later(outline: &Outline, stages: &[Stage<Task>]) -> HashSet<Node> {
    let recurs = |stage: &&Stage<Task>| matches!(stage.repeat, Repeat::TimeSteps(_));
    let mut values: HashSet<Node> = stages.iter().filter(recurs).flat_map(Stage::results).collect();
    for stage in stages {
        let is_own = |node: Node| recurs(&stage) && stage.results().any(|result| result == node);
        for task in &stage.steps {
            let inputs = task.inputs.iter().map(|&input| outline.root(input));
            inputs.filter(|&input| !(task.is_delay() && is_own(input))).for_each(|input| _ = values.remove(&input));
        }
    }
    outline.kept().for_each(|node| _ = values.remove(&outline.root(node)));
    values
}
