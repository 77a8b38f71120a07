//! Finds what stays the same from one minibatch to the next, so that a plan that only infers works it out once.
//!
//! Each steady value has an *edition*, which rises when it changes. Steps skip, and kernels keep their packed weights,
//! while the editions of their operands are those that they last saw.

use std::collections::{HashMap, HashSet};

use super::outline::Outline;
use super::{Repeat, Stage, Task, Work};
use crate::graph::{Node, Rows, Source};
use crate::ops::{Gather, Product};

/// Each product keeps a packed copy of its steady weights, so weights that more of them share do not count as steady.
const MOST_COPIES: usize = 2;

/// The stored values and constants, and the results of steps that read nothing else.
pub fn values(outline: &Outline, stages: &[Stage<Task>]) -> HashSet<Node> {
    // A plan that assumes a length is one of many, which would each keep a copy of the weights.
    if !outline.assignments.is_empty() || outline.assumptions().next().is_some() {
        return HashSet::new();
    }
    let is_held = |node: &Node| {
        matches!(
            outline.entry(*node).source,
            Source::Stored(_) | Source::Number(_) | Source::Table(_) | Source::Counting
        )
    };
    let mut copies: HashMap<Node, usize> = HashMap::new();
    for product in stages.iter().flat_map(|stage| &stage.steps).filter(|task| task.op_as::<Product>().is_some()) {
        *copies.entry(outline.root(product.inputs[1])).or_default() += 1;
    }
    let has_few_copies = |node: &Node| copies.get(node).is_none_or(|&count| count <= MOST_COPIES);
    let mut steady: HashSet<Node> = outline.live().filter(is_held).filter(has_few_copies).collect();
    for task in stages.iter().filter(|stage| matches!(stage.repeat, Repeat::Once)).flat_map(|stage| &stage.steps) {
        let is_pure = matches!(task.work, Work::Sweeps(_))
            || task.op_as::<Gather>().is_some()
            || task.op_as::<Product>().is_some();
        let has_no_rows =
            task.rows == Rows::One && task.results.iter().all(|&it| outline.entry(it).ty.rows == Rows::One);
        let reads_steady = task.inputs.iter().all(|&input| steady.contains(&outline.root(input)));
        if is_pure && has_no_rows && reads_steady && task.results.iter().all(has_few_copies) {
            steady.extend(&task.results);
        }
    }
    steady
}

/// The edition of an operand that some work was last done for.
#[derive(Default)]
pub struct Seen(Option<u64>);

impl Seen {
    /// Whether the work is due, as it always is without an edition. It then counts as done.
    pub fn is_due(&mut self, edition: Option<u64>) -> bool {
        std::mem::replace(&mut self.0, edition) != edition || edition.is_none()
    }
}
