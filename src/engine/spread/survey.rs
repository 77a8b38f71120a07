//! Which nodes of a graph are partial when workers share the minibatch, and how soon their whole values are needed.

use std::collections::{HashMap, HashSet};

use crate::diag::{Error, Result};
use crate::graph::{Assignment, Entry, Graph, Node, Role, Rows, Source};
use crate::kernels::{Fold, Func};
use crate::ops::{Dial, Link, Map, Reduce, Reshape, Route, Sparse};

/// What a worker has of a value without dynamic axes that is computed from samples.
#[derive(Clone, Copy, PartialEq)]
pub enum Share {
    /// A part, which is folded with the others'.
    Part(Fold),
    /// Rows, which are added to a table with the others'.
    Rows,
}

pub struct Survey {
    pub assignments: Vec<Assignment>,
    live: HashSet<Node>,
    /// The nodes that work on samples depends on.
    urgent: HashSet<Node>,
    exchanged: HashMap<Node, Share>,
    joining: HashSet<Node>,
    after_last_wait: HashSet<Node>,
}

impl Survey {
    /// Fails on a node that needs the samples of several workers side by side.
    pub fn new(graph: &Graph, wanted: &[Node]) -> Result<Self> {
        let (entries, assignments) = (graph.entries(), graph.effective_assignments(wanted));
        let roots: Vec<Node> = wanted.iter().copied().chain(assignments.iter().map(|one| one.value)).collect();
        let live = graph.ancestors(roots.clone());
        let with_rows = live.iter().copied().filter(|node| entries[node.0].ty.rows != Rows::One);
        let mut survey = Self {
            live: live.iter().copied().collect(),
            urgent: graph.ancestors(with_rows).into_iter().collect(),
            exchanged: HashMap::new(),
            joining: HashSet::new(),
            after_last_wait: HashSet::new(),
            assignments,
        };
        let mut uses: HashMap<Node, usize> = HashMap::new();
        for node in live.iter().flat_map(|&node| graph.needs(node)).chain(roots) {
            *uses.entry(node).or_default() += 1;
        }
        let is_carried = |one: &&Assignment| matches!(&entries[one.target.0].source, Source::Stored(stored) if stored.role == Role::Carried);
        // What a worker's own sequences hand to the next minibatch stays with it.
        let carried: HashSet<Node> = survey.assignments.iter().filter(is_carried).map(|one| one.value).collect();
        for &node in live.iter().filter(|node| !carried.contains(node)) {
            survey.classify(node, &entries, |input| uses[&input] == 1)?;
        }
        for &node in &live {
            let is_late = survey.exchanged.contains_key(&node) && !survey.is_urgent(node);
            let follows = !survey.joins_parts(node)
                && entries[node.0].inputs.iter().any(|input| survey.after_last_wait.contains(input));
            if is_late || follows {
                survey.after_last_wait.insert(node);
            }
        }
        Ok(survey)
    }

    fn classify(&mut self, node: Node, entries: &[Entry], has_one_use: impl Fn(Node) -> bool) -> Result<()> {
        let (entry, sum) = (&entries[node.0], Share::Part(Fold::Sum));
        // The gradients of a parameter that is used several times are added up first, and sent once.
        let is_linear = entry.op_as::<Reshape>().is_some() || matches!(entry.op_as::<Map>(), Some(Map(Func::Add)));
        let is_own_part = |input: &Node| self.exchanged.get(input) == Some(&sum) && has_one_use(*input);
        if is_linear && entry.inputs.iter().all(is_own_part) {
            entry.inputs.iter().for_each(|input| _ = self.exchanged.remove(input));
            self.joining.insert(node);
            self.exchanged.insert(node, sum);
        } else if let Some(share) = share_of(entry, entries).map_err(|error| entry.origin.blame(error))? {
            self.exchanged.insert(node, share);
        }
        Ok(())
    }

    pub fn is_live(&self, node: Node) -> bool {
        self.live.contains(&node)
    }

    pub fn is_urgent(&self, node: Node) -> bool {
        self.urgent.contains(&node)
    }

    pub fn exchanged(&self, node: Node) -> Option<Share> {
        self.exchanged.get(&node).copied()
    }

    /// Whether the node makes one partial value of others.
    pub fn joins_parts(&self, node: Node) -> bool {
        self.joining.contains(&node)
    }

    pub fn follows_last_wait(&self, node: Node) -> bool {
        self.after_last_wait.contains(&node)
    }
}

/// An op that could work on each row alone can only sum over them, as the adjoint of a broadcast does.
fn share_of(entry: &Entry, entries: &[Entry]) -> Result<Option<Share>> {
    let maker = if let Source::Extra(_) = entry.source { &entries[entry.inputs[0].0] } else { entry };
    let link = maker.op_as::<Route>().map(|route| route.link);
    let reduces = entry.ty.rows == Rows::One
        && maker.op_as::<Dial>().is_none()
        && maker.inputs.iter().any(|input| entries[input.0].ty.rows != Rows::One);
    let is_sum = maker.op().is_some_and(|op| op.is_rowwise()) || matches!(link, Some(Link::Position(_)));
    if matches!(link, Some(Link::Rotate(_) | Link::Sample(_))) || (reduces && !is_sum) {
        return Err(Error::input("this pairs the samples of a minibatch, so they cannot be dealt to several workers")
            .hint("use one worker; `--threads` gives it more cores"));
    }
    Ok(reduces.then(|| match (maker.op_as::<Reduce>(), maker.op_as::<Sparse>()) {
        (Some(&Reduce(fold)), _) => Share::Part(fold),
        (_, Some(Sparse::AddToTable)) => Share::Rows,
        _ => Share::Part(Fold::Sum),
    }))
}
