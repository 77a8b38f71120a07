//! The static graph of primitives. It does no I/O and knows no particular op.
//!
//! Nodes are only ever appended, so a [`Node`] stays valid. An input has a higher number than its user only by way of a
//! placeholder, which is how recurrences close their cycles.

mod census;
mod context;
mod init;
mod op;
mod order;
mod stored;
mod types;

use std::any::Any;
use std::cell::{Cell, Ref, RefCell};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub use census::Census;
pub use context::{Clock, Context, Layout};
pub use init::{Distribution, Fans, Initializer};
pub use op::{Call, Gradients, Op, Site, Value};
pub use order::{Unit, components, topological};
pub use stored::{Role, Store, Stored, parts};
pub use types::{Axis, Rows, Type, broadcast, elements, padded_to_rank, strides};

use crate::diag::{Error, Result, Span, bail};
use crate::dtype::DType;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub usize);

/// The line of the source that a node came from. Gradients and fused steps inherit it.
#[derive(Debug, Default)]
pub struct Origin {
    pub key: String,
    pub span: Option<Span>,
}

impl Origin {
    pub fn blame(&self, error: Error) -> Error {
        if self.key.is_empty() { error } else { error.within(format_args!("in `{}`", self.key)).at(self.span.clone()) }
    }
}

/// Where a node's value comes from.
#[derive(Clone)]
pub enum Source {
    Op(Arc<dyn Op>),
    /// A further result of the node that is its only input.
    Extra(usize),
    /// The minibatch's stream of this name.
    Input(String),
    Stored(Arc<Stored>),
    /// The same number in every element.
    Number(f64),
    Table(Arc<[f64]>),
    /// The position of each element, which takes no memory until a plan needs it.
    Counting,
    /// Stands for a node that does not exist yet; once bound, that node is its only input.
    Placeholder,
}

/// A gradient rule that replaces the one implied by how a node was computed.
#[derive(Clone)]
pub struct Rule {
    pub inputs: Vec<Node>,
    pub saved: Vec<Node>,
    pub gradient: Arc<RuleFn>,
}

/// From the node's gradient and the saved nodes to the gradients of the rule's inputs.
pub type RuleFn = dyn for<'g> Fn(Var<'g>, &[Var<'g>]) -> Result<Vec<Var<'g>>> + Send + Sync;

/// How a value without dynamic axes stands for the samples that were reduced into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub rows: Rows,
    pub is_mean: bool,
}

#[derive(Clone)]
pub struct Entry {
    pub source: Source,
    pub inputs: Vec<Node>,
    pub ty: Type,
    pub origin: Arc<Origin>,
    pub rule: Option<Rule>,
    pub tally: Option<Tally>,
}

impl Entry {
    pub fn op(&self) -> Option<&Arc<dyn Op>> {
        match &self.source {
            Source::Op(op) => Some(op),
            _ => None,
        }
    }

    pub fn op_as<T: Op>(&self) -> Option<&T> {
        self.op().and_then(|op| (op.as_ref() as &dyn Any).downcast_ref())
    }
}

#[derive(Clone, Debug)]
pub struct AxisInfo {
    pub name: String,
    /// The node that has each sequence's length, unless the minibatch gives them.
    pub lengths: Option<Node>,
}

/// A new value for a stored node, which takes effect after each run that computes `trigger`, or after any.
#[derive(Clone, Copy, Debug)]
pub struct Assignment {
    pub target: Node,
    pub value: Node,
    pub trigger: Option<Node>,
}

#[derive(Default)]
pub struct Graph {
    pub dtype: DType,
    /// Whether ops may be swapped where that gives the same values, though not the gradients of the nodes between.
    pub may_rearrange: bool,
    /// The sparse inputs whose minibatches have many more words than their vocabulary, where ops may be swapped.
    pub repetitive_inputs: Vec<String>,
    /// Sparse values are made on the host, which a GPU would have to wait for.
    pub is_for_gpu: bool,
    /// Whether its gradients go to other workers, so that they must be no larger than the parameters.
    pub sends_gradients: bool,
    entries: RefCell<Vec<Entry>>,
    axes: RefCell<Vec<AxisInfo>>,
    assignments: RefCell<Vec<Assignment>>,
    stored: RefCell<HashMap<u64, Node>>,
    origin: RefCell<Arc<Origin>>,
    notes: RefCell<HashMap<Node, Arc<dyn Any + Send + Sync>>>,
    mistake: Cell<Option<Error>>,
}

impl Graph {
    pub fn new(dtype: DType) -> Self {
        Self { dtype, ..Self::default() }
    }

    pub fn rearranging(self, repetitive_inputs: Vec<String>) -> Self {
        Self { may_rearrange: true, repetitive_inputs, ..self }
    }

    pub fn for_device(self, device: &candle_core::Device) -> Self {
        Self { is_for_gpu: !device.is_cpu(), ..self }
    }

    pub fn entries(&self) -> Ref<'_, [Entry]> {
        Ref::map(self.entries.borrow(), Vec::as_slice)
    }

    pub fn var(&self, node: Node) -> Var<'_> {
        Var { graph: self, node }
    }

    /// Sets the origin of the nodes to come, and returns the one before.
    pub fn set_origin(&self, origin: Arc<Origin>) -> Arc<Origin> {
        self.origin.replace(origin)
    }

    pub fn push(&self, source: Source, inputs: &[Var], ty: Type) -> Var<'_> {
        let inputs = inputs.iter().map(|input| input.node).collect();
        let mut entries = self.entries.borrow_mut();
        entries.push(Entry { source, inputs, ty, origin: self.origin.borrow().clone(), rule: None, tally: None });
        self.var(Node(entries.len() - 1))
    }

    pub fn apply(&self, op: impl Op, inputs: &[Var], ty: Type) -> Var<'_> {
        self.push(Source::Op(Arc::new(op)), inputs, ty)
    }

    pub fn number(&self, value: f64) -> Var<'_> {
        self.push(Source::Number(value), &[], Type::scalar())
    }

    pub fn table(&self, values: impl IntoIterator<Item = f64>, shape: &[usize]) -> Var<'_> {
        self.push(Source::Table(values.into_iter().collect()), &[], Type::dense(Rows::One, shape))
    }

    pub fn placeholder(&self, ty: Type) -> Var<'_> {
        self.push(Source::Placeholder, &[], ty)
    }

    /// The one node that reads `stored`.
    pub fn stored(&self, stored: &Arc<Stored>) -> Var<'_> {
        let add = || self.push(Source::Stored(stored.clone()), &[], Type::dense(Rows::One, stored.shape())).node;
        self.var(*self.stored.borrow_mut().entry(stored.id()).or_insert_with(add))
    }

    /// The axis called `name`, which is added if it is new.
    pub fn axis(&self, name: &str, lengths: Option<Var>) -> Axis {
        let mut axes = self.axes.borrow_mut();
        Axis(axes.iter().position(|axis| axis.name == name).unwrap_or_else(|| {
            axes.push(AxisInfo { name: name.into(), lengths: lengths.map(|lengths| lengths.node) });
            axes.len() - 1
        }))
    }

    pub fn axes(&self) -> Ref<'_, [AxisInfo]> {
        Ref::map(self.axes.borrow(), Vec::as_slice)
    }

    pub fn assign(&self, target: Var, value: Var, trigger: Option<Var>) {
        self.assignments.borrow_mut().push(Assignment {
            target: target.node,
            value: value.node,
            trigger: trigger.map(|trigger| trigger.node),
        });
    }

    /// For a plan that only looks.
    pub fn forget_assignments(&self) {
        self.assignments.borrow_mut().clear();
    }

    /// Those that take effect when `wanted` is computed: the last for each target.
    pub fn effective_assignments(&self, wanted: &[Node]) -> Vec<Assignment> {
        let (triggered, mut targets) = (self.ancestors(wanted.iter().copied()), HashSet::new());
        let mut assignments = self.assignments.borrow().clone();
        assignments.reverse();
        assignments.retain(|one| {
            one.trigger.is_none_or(|trigger| triggered.binary_search(&trigger).is_ok()) && targets.insert(one.target)
        });
        assignments.reverse();
        assignments
    }

    /// Lets operators, which cannot return errors, go on with `stand_in`. [`Graph::check`] reports the first mistake.
    pub fn defer<'g>(&self, result: Result<Var<'g>>, stand_in: Var<'g>) -> Var<'g> {
        result.unwrap_or_else(|error| {
            self.mistake.set(self.mistake.take().or(Some(error)));
            stand_in
        })
    }

    pub fn check(&self) -> Result<()> {
        self.mistake.take().map_or(Ok(()), Err)
    }
}

/// A node with its graph: what ops and functions compute with.
#[derive(Clone, Copy)]
pub struct Var<'g> {
    pub graph: &'g Graph,
    pub node: Node,
}

impl<'g> Var<'g> {
    pub fn entry(self) -> Entry {
        self.graph.entries()[self.node.0].clone()
    }

    pub fn ty(self) -> Type {
        self.graph.entries()[self.node.0].ty.clone()
    }

    pub fn shape(self) -> Vec<usize> {
        self.ty().shape
    }

    pub fn rank(self) -> usize {
        self.shape().len()
    }

    pub fn width(self) -> usize {
        self.ty().width()
    }

    pub fn rows(self) -> Rows {
        self.ty().rows
    }

    pub fn is_sparse(self) -> bool {
        self.ty().sparse
    }

    pub fn sequence_axis(self) -> Result<Axis> {
        let Rows::Steps(axis) = self.rows() else {
            return Err(Error::input("this needs a sequence, but its operand has no sequence axis")
                .hint("declare the input with `sequence=true`"));
        };
        Ok(axis)
    }

    pub fn as_number(self) -> Option<f64> {
        match self.entry().source {
            Source::Number(value) => Some(value),
            _ => None,
        }
    }

    /// The op that made this node, with its inputs, if it is a `T` and rewriting it would lose no gradient rule.
    pub fn made_by<T: Op + Clone>(self) -> Option<(T, Vec<Self>)> {
        let entry = self.entry();
        let op = entry.op_as::<T>().filter(|_| entry.rule.is_none() && entry.tally.is_none())?;
        Some((op.clone(), entry.inputs.iter().map(|&input| self.graph.var(input)).collect()))
    }

    /// Result number `index` of the op that made this node, counting this one as 0.
    pub fn extra(self, index: usize, ty: Type) -> Self {
        self.graph.push(Source::Extra(index), &[self], ty)
    }

    /// Makes this placeholder stand for `target`.
    pub fn bind(self, target: Self) -> Result<()> {
        if self.ty() != target.ty() {
            bail!("a recurrence feeds a value of shape {:?} into a state of shape {:?}", target.shape(), self.shape());
        }
        self.graph.entries.borrow_mut()[self.node.0].inputs = vec![target.node];
        Ok(())
    }

    /// What this stored node will hold once the assignments so far have taken effect.
    pub fn latest(self) -> Self {
        let assignments = self.graph.assignments.borrow();
        assignments.iter().rfind(|one| one.target == self.node).map_or(self, |one| self.graph.var(one.value))
    }

    /// Attaches something that the graph itself has no use for.
    pub fn note(self, note: impl Any + Send + Sync) -> Self {
        self.graph.notes.borrow_mut().insert(self.node, Arc::new(note));
        self
    }

    pub fn noted<T: Any + Send + Sync>(self) -> Option<Arc<T>> {
        self.graph.notes.borrow().get(&self.node)?.clone().downcast().ok()
    }

    pub(crate) fn edit(self, change: impl FnOnce(&mut Entry)) -> Self {
        change(&mut self.graph.entries.borrow_mut()[self.node.0]);
        self
    }
}
