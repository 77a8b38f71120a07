//! Gives each value a place: a slot that is reused once the value is dead, or the memory of a stored value.
//!
//! Slots grow to what a run needs, so only their sharing is settled here. A step works in place where it can, and an
//! assignment is computed straight into its target where nothing later reads the old value.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use candle_core::{Device, Tensor};

use super::frame::{Operand, Place};
use super::outline::Outline;
use super::{Backend, Repeat, Stage, Task, Work, steady, sweeps};
use crate::diag::Result;
use crate::graph::{Assignment, Node, Rows, Source, Stored, Type};
use crate::kernels::{Buffer, Func, Term};
use crate::ops::{Exchange, Leg, Map, Sparse};

/// How many dying values a result considers taking the place of, which bounds the planning of very large sweeps.
const MOST_DONORS: usize = 16;

/// Memory that is not a slot.
pub enum Held {
    /// A constant, or the result of a steady step.
    Own(Buffer),
    Stored {
        stored: Arc<Stored>,
        is_assigned: bool,
    },
}

#[derive(Default)]
pub struct Memory {
    places: HashMap<Node, Place>,
    pub held: Vec<Held>,
    /// The rows of each slot's values and whether they are transient; and their greatest width.
    slots: Vec<((Rows, bool), usize)>,
    free: Vec<usize>,
    sparse_count: usize,
    transient: HashSet<Node>,
    steady: HashSet<Node>,
}

impl Memory {
    /// Also appends the copies for assignments that cannot be made in place.
    pub fn assign(outline: &Outline, stages: &mut Vec<Stage<Task>>, backend: &dyn Backend) -> Result<Self> {
        let mut last_reads: HashMap<Node, usize> = HashMap::new();
        for (at, stage) in stages.iter().enumerate() {
            last_reads.extend(stage.reads(outline).map(|node| (node, at)));
        }
        last_reads.extend(outline.kept().map(|node| (outline.root(node), usize::MAX)));

        let (mut memory, targets) =
            (Self::default(), outline.assignments.iter().map(|one| one.target).collect::<HashSet<_>>());
        for node in outline.live() {
            let is_assigned = targets.contains(&node);
            match &outline.entry(node).source {
                Source::Stored(stored) => memory.hold(node, Held::Stored { stored: stored.clone(), is_assigned }),
                Source::Input(_) => memory.allot(node, &outline.entry(node).ty),
                Source::Op(_) | Source::Extra(_) | Source::Placeholder => {}
                _ if !last_reads.contains_key(&node) => {}
                _ => memory.hold(node, Held::Own(constant(outline, node, backend)?)),
            }
        }
        if backend.has_caches() {
            memory.steady = steady::values(outline, stages);
        }
        for node in stages.iter().flat_map(Stage::results) {
            if memory.steady.contains(&node) {
                let buffer = Buffer::zeros(outline.entry(node).ty.width(), outline.dtype, backend.device())?;
                memory.hold(node, Held::Own(buffer));
            }
        }
        let copies = memory.place_assignments(outline, stages, &last_reads);
        for (at, stage) in stages.iter().enumerate() {
            if stage.repeat.rows().is_some() {
                memory.transient.extend(transient(outline, stage, |node| last_reads.get(&node) == Some(&at)));
            }
            memory.place_results(outline, stage, |node| last_reads.get(&node).is_none_or(|&last| last <= at));
        }
        stages.extend(copies.into_iter().map(|one| Stage::once(copy(outline, one, backend.fuses()))));
        Ok(memory)
    }

    pub fn operand(&self, outline: &Outline, node: Node) -> Operand {
        let ty = outline.entry(node).ty.clone();
        let root = outline.root(node);
        let (is_transient, is_steady) = (self.transient.contains(&root), self.steady.contains(&root));
        Operand { place: self.places[&root], width: ty.width(), ty, is_transient, is_steady }
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len().max(self.sparse_count)
    }

    fn hold(&mut self, node: Node, held: Held) {
        self.places.insert(node, Place::Held(self.held.len()));
        self.held.push(held);
    }

    /// Takes the free slot nearest in size, and of those the one freed last, which is the warmest.
    fn allot(&mut self, node: Node, ty: &Type) {
        if ty.sparse {
            self.places.insert(node, Place::Sparse(self.sparse_count));
            self.sparse_count += 1;
            return;
        }
        let (kind, width) = ((ty.rows, self.transient.contains(&node)), ty.width());
        let fitting = self
            .free
            .iter()
            .enumerate()
            .rev()
            .filter(|&(_, &slot)| self.slots[slot].0 == kind && self.slots[slot].1 / 4 <= width);
        let slot = match fitting.min_by_key(|&(_, &slot)| self.slots[slot].1.abs_diff(width)) {
            Some((at, _)) => self.free.remove(at),
            None => {
                self.slots.push((kind, 0));
                self.slots.len() - 1
            }
        };
        self.slots[slot].1 = self.slots[slot].1.max(width);
        self.places.insert(node, Place::Slot(slot));
    }

    /// Returns those that need a copy.
    fn place_assignments(
        &mut self,
        outline: &Outline,
        stages: &[Stage<Task>],
        last_reads: &HashMap<Node, usize>,
    ) -> Vec<Assignment> {
        let tasks = stages.iter().enumerate().flat_map(|(at, stage)| stage.steps.iter().map(move |task| (at, task)));
        let makers: HashMap<Node, (usize, &Task)> =
            tasks.flat_map(|maker| maker.1.results.iter().map(move |&result| (result, maker))).collect();
        // A run starts over if a computed axis has another size than assumed, so nothing may have changed by then.
        let settled =
            outline.computed_axes.iter().filter_map(|(_, lengths)| Some(makers.get(&outline.root(*lengths))?.0)).max();
        let needs_copy = |one: &Assignment| {
            let value = outline.root(one.value);
            let may_write = |node: Node| {
                let &(at, task) =
                    makers.get(&node).filter(|(at, _)| Some(*at) > settled && !self.places.contains_key(&node))?;
                let is_unread = |&last: &usize| last < at || (last == at && can_share(outline, task, node, one.target));
                last_reads.get(&one.target).is_none_or(is_unread).then_some((at, task))
            };
            // A table that is used twice gets two additions, one after the other.
            let earlier = |&node: &Node| {
                let (at, task) = may_write(node)?;
                let input = outline.root(*task.inputs.first()?);
                let is_last_use = last_reads[&input] == at && can_share(outline, task, node, input);
                (is_last_use && both_add_rows([makers.get(&input)?.1, task])).then_some(input)
            };
            let chain = Vec::from_iter(
                std::iter::successors(Some(value), earlier).take_while(|&node| may_write(node).is_some()),
            );
            let place = self.places[&one.target];
            self.places.extend(chain.iter().map(|&node| (node, place)));
            chain.is_empty()
        };
        outline.assignments.iter().copied().filter(needs_copy).collect()
    }

    /// Windows of a stage run at different times. So within it, memory passes only from one transient value to another,
    /// or in bands between values whose rows lie in the same places.
    fn place_results(&mut self, outline: &Outline, stage: &Stage<Task>, is_dead_after: impl Fn(Node) -> bool) {
        let mut last_uses = BTreeMap::new();
        for (at, task) in stage.steps.iter().enumerate() {
            let used = task.inputs.iter().chain(&task.results).map(|&node| outline.root(node));
            last_uses.extend(used.filter(|&node| is_dead_after(node)).map(|node| (node, at)));
        }
        let (ty, mut spent, mut resting) = (|node: Node| &outline.entry(node).ty, Vec::new(), Vec::new());
        let mut deaths = vec![Vec::new(); stage.steps.len()];
        for (node, at) in last_uses {
            let passes_on = match stage.repeat {
                Repeat::Once => true,
                Repeat::TimeSteps(_) => self.transient.contains(&node),
                Repeat::Bands(bands) => ty(node).rows == bands.rows,
            };
            if passes_on { deaths[at].push(node) } else { resting.push(node) }
        }
        for (task, mut dying) in stage.steps.iter().zip(deaths) {
            for &result in task.results.iter() {
                if self.places.contains_key(&result) {
                    continue;
                }
                let is_alike = |other: &Node| {
                    matches!(self.places.get(other), Some(Place::Slot(_)))
                        && self.transient.contains(other) == self.transient.contains(&result)
                        && (ty(*other).rows, ty(*other).width()) == (ty(result).rows, ty(result).width())
                };
                let is_donor = |input: &Node| is_alike(input) && can_share(outline, task, result, *input);
                let donor = dying.iter().take(MOST_DONORS).position(is_donor).map(|at| dying.remove(at));
                match donor.or_else(|| spent.iter().rposition(is_alike).map(|at| spent.remove(at))) {
                    Some(donor) => drop(self.places.insert(result, self.places[&donor])),
                    None => self.allot(result, ty(result)),
                }
            }
            let (transient, lasting): (Vec<Node>, _) = dying.iter().partition(|node| self.transient.contains(node));
            self.release(transient);
            spent.extend(lasting);
        }
        self.release([resting, spent].concat());
    }

    fn release(&mut self, nodes: Vec<Node>) {
        let slot = |node: &Node| if let Place::Slot(slot) = self.places[node] { Some(slot) } else { None };
        self.free.extend(nodes.iter().filter_map(slot));
    }
}

/// The dense results with rows that neither a later stage nor a later time step reads.
fn transient(outline: &Outline, stage: &Stage<Task>, dies_here: impl Fn(Node) -> bool) -> Vec<Node> {
    let delays = stage.steps.iter().filter(|task| task.is_delay());
    let delayed: HashSet<Node> = delays.map(|task| outline.root(task.inputs[0])).collect();
    let is_dense_with_rows = |ty: &Type| !ty.sparse && ty.rows != Rows::One;
    let results = stage.results().filter(|node| is_dense_with_rows(&outline.entry(*node).ty));
    results.filter(|node| dies_here(*node) && !delayed.contains(node)).collect()
}

/// Own rows must not be added along with the workers', since no stored value may change before those have come.
fn both_add_rows(tasks: [&Task; 2]) -> bool {
    tasks.iter().all(|task| task.op_as() == Some(&Sparse::AddToTable))
        || tasks.iter().all(|task| matches!(task.op_as(), Some(Exchange { leg: Leg::AddRows(_), .. })))
}

/// Whether `task` may write `result` over the memory of its input `root`.
fn can_share(outline: &Outline, task: &Task, result: Node, root: Node) -> bool {
    let [from, to] = [root, result].map(|node| &outline.entry(node).ty);
    let mut readers = task.inputs.iter().enumerate().filter(|&(_, &input)| outline.root(input) == root);
    let (Some((input, _)), None) = (readers.next(), readers.next()) else { return false };
    if (from.rows, from.width()) != (to.rows, to.width()) {
        return false;
    }
    let sweeps = match &task.work {
        Work::Op(op) => return op.works_in_place() && input == 0 && task.results[0] == result,
        Work::Sweeps(sweeps) => &sweeps[..],
        Work::TableUpdate { sweep, .. } => std::slice::from_ref(sweep),
    };
    let mut writes = sweeps[0].writes.iter().filter(|write| task.results[write.to.buffer] == result);
    let (Some(write), None, 1) = (writes.next(), writes.next(), sweeps.len()) else { return false };
    let is_in_step = |term: &Term| !matches!(term, Term::Read(read) if read.buffer == input && (read.offset, &read.strides) != (write.to.offset, &write.to.strides));
    // A join or a reduction takes its operand straight from memory, perhaps after the result is written.
    let is_taken_as_is = sweeps[0].writes.iter().any(|other| {
        other.to.buffer != write.to.buffer
            && matches!(&sweeps[0].terms[other.term], Term::Read(read) if read.buffer == input)
    });
    write.fold.is_none() && !is_taken_as_is && sweeps[0].terms.iter().all(is_in_step)
}

fn copy(outline: &Outline, assignment: Assignment, as_sweep: bool) -> Task {
    let target = outline.entry(assignment.target);
    Task {
        work: if as_sweep { Work::Sweeps(vec![sweeps::copy(&target.ty)]) } else { Work::Op(Arc::new(Map(Func::Copy))) },
        inputs: vec![assignment.value],
        results: vec![assignment.target],
        positions: vec![0],
        rows: Rows::One,
        origin: outline.entry(assignment.value).origin.clone(),
        flops: Vec::new(),
    }
}

fn constant(outline: &Outline, node: Node, backend: &dyn Backend) -> Result<Buffer> {
    let entry = outline.entry(node);
    let values: Vec<f64> = match &entry.source {
        Source::Table(values) => values.to_vec(),
        Source::Number(number) => vec![*number],
        _ => (0..entry.ty.width()).map(|position| position as f64).collect(),
    };
    let buffer = Buffer::zeros(values.len(), outline.dtype, backend.device())?;
    buffer.write(0, &Tensor::from_iter(values, &Device::Cpu)?.to_dtype(outline.dtype)?)?;
    Ok(buffer)
}
