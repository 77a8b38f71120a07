//! Networks: checked definitions with their parameters.
//!
//! A network keeps no primitives. It is lowered afresh for each mode (training or not, and each size of an unpacked
//! axis), always over the same store of parameters, so a graph is never mutated and shapes are always concrete.

mod definition;
mod file;
mod foreign;
mod lower;
mod parsed;
mod renaming;
mod summary;
mod tensor_file;
mod variable;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

pub use self::definition::{Block, Definition, Entry, Term, UnsizedInput};
pub use self::file::Loaded;
pub use self::foreign::{is_safetensors, not_a_model};
use self::lower::Named;
use self::parsed::{Key, Parsed, mention};
pub use self::renaming::Renaming;
pub use self::summary::Summary;
pub use self::tensor_file::{Content, TensorFile};
pub use self::variable::{Axes, Kind, Variable};
use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::functions::{Arg, Mode, Statistic, Target};
pub use crate::functions::{FAMILIES, Function, functions, reference_page};
use crate::graph::{Graph, Node, Store, Var};
use crate::seed::Seed;

/// A clone shares the parameters; see also [`Network::copied`] and [`Network::frozen`].
#[derive(Clone)]
pub struct Network(Arc<Parts>);

struct Parts {
    definition: Definition,
    parsed: Parsed,
    dtype: DType,
    seed: u64,
    frozen: bool,
    model: Store,
    variables: IndexMap<String, Variable>,
    /// The keys whose names a parameter in their expression has taken.
    shadowed: IndexMap<String, Variable>,
    /// The stored variables that a pass over the data fills.
    statistics: Vec<String>,
    summaries: Vec<Summary>,
}

/// A network as primitives, for one mode.
pub(crate) struct Lowered<'g> {
    pub graph: &'g Graph,
    named: Named<'g>,
    pub statistics: Vec<Statistic>,
    used_extent: bool,
}

impl<'g> Lowered<'g> {
    /// The keys that are single nodes, by their paths, in the order of evaluation.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, Var<'g>)> {
        let node = |value: &Arg<'g>| if let Arg::Node(node) = value { Some(*node) } else { None };
        self.named.iter().filter_map(move |(name, value)| Some((name.as_str(), node(value)?)))
    }

    fn roots(&self) -> impl Iterator<Item = Node> {
        let nodes = self
            .named
            .values()
            .flat_map(Arg::items)
            .filter_map(|value| if let Arg::Node(var) = value { Some(var.node) } else { None });
        nodes.chain(self.statistics.iter().map(|statistic| statistic.of))
    }
}

impl Parts {
    fn lower<'g>(&self, graph: &'g Graph, mode: &Mode, model: &Store, state: &Store) -> Result<Lowered<'g>> {
        let (seed, frozen, input_sizes) = (Seed(self.seed), self.frozen, &self.definition.input_sizes);
        let target = Target {
            graph,
            mode,
            seed,
            model,
            settled: model,
            state,
            frozen,
            input_sizes,
            statistics: Default::default(),
            used_extent: Default::default(),
        };
        let named = lower::lower(&self.parsed, &target)?;
        Ok(Lowered { graph, named, used_extent: target.used_extent.get(), statistics: target.statistics.into_inner() })
    }
}

impl Network {
    /// Infers every shape and touches no weights. Reports all independent mistakes, too large parameters included.
    pub fn new(definition: Definition, dtype: DType, seed: u64) -> Result<Self> {
        Self::build(definition, dtype, seed, false)
    }

    fn build(definition: Definition, dtype: DType, seed: u64, frozen: bool) -> Result<Self> {
        let parsed = Parsed::new(&definition);
        let mut parts = Parts {
            definition,
            parsed,
            dtype,
            seed,
            frozen,
            model: Store::default(),
            variables: IndexMap::new(),
            shadowed: IndexMap::new(),
            statistics: Vec::new(),
            summaries: Vec::new(),
        };
        let (graph, other_graph, mode) =
            (Graph::new(dtype), Graph::new(dtype), Mode { training: true, ..Mode::default() });
        let lowered = parts.lower(&graph, &mode, &parts.model, &Store::default())?;
        graph.check_pass_metrics()?;
        graph.order(lowered.roots())?;
        let other = lowered.used_extent.then(|| {
            parts.lower(&other_graph, &Mode { other_stand_in: true, ..mode }, &parts.model, &Store::default())
        });
        let other = other.transpose().map_err(|error| {
            error.hint("an unpacked axis changes its length with each minibatch, so no shape can be fixed to it")
        })?;
        parts.summaries = summary::summarize(&parts.definition, &lowered, other.as_ref().unwrap_or(&lowered));
        summary::check_memory(&parts.summaries, dtype.storage().size_in_bytes())?;
        parts.statistics = lowered.statistics.iter().map(|statistic| statistic.stored.name.clone()).collect();
        let keys = lowered.named.iter().filter_map(|(name, value)| Some((name.clone(), value.node(&graph).ok()?)));
        let stored = parts.model.all().into_iter().map(|stored| (stored.name.clone(), graph.stored(&stored)));
        for (name, var) in keys.chain(stored) {
            let key = parts.variables.insert(name.clone(), Variable::new(&name, var));
            parts.shadowed.extend(key.map(|key| (name, key)));
        }
        Ok(Self(Arc::new(parts)))
    }

    /// A network of its own, whose parameters start as these are now.
    pub fn copied(&self) -> Result<Self> {
        self.duplicate(self.0.frozen)
    }

    /// A copy whose parameters are constants.
    pub fn frozen(&self) -> Result<Self> {
        self.duplicate(true)
    }

    fn duplicate(&self, frozen: bool) -> Result<Self> {
        let copy = Self::build(self.definition().clone(), self.dtype(), self.0.seed, frozen)?;
        let mut changed = self.stored().into_iter().filter(|variable| variable.timestamp() > 0);
        changed.try_for_each(|variable| copy.variable(variable.name())?.set_value(&variable.value()?)).map(|()| copy)
    }

    pub fn definition(&self) -> &Definition {
        &self.0.definition
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    pub fn summaries(&self) -> &[Summary] {
        &self.0.summaries
    }

    /// A key, a key inside a block call, or a parameter; the error suggests the nearest name.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        self.0.variables.get(name).cloned().ok_or_else(|| {
            match self.summaries().iter().find(|summary| summary.name == name) {
                Some(summary) => Error::input(format!("`{name}` is not a single node: it is {}", summary.shape))
                    .at(summary.span.clone()),
                None => {
                    Error::input(format!("the network has no node `{name}`")).suggest(name, self.0.variables.keys())
                }
            }
        })
    }

    /// The same, but a key with a parameter in its expression gives what it computes, and not that parameter.
    pub fn computed(&self, name: &str) -> Result<Variable> {
        self.0.shadowed.get(name).cloned().map_or_else(|| self.variable(name), Ok)
    }

    /// The inputs that the named nodes depend on, in the order in which minibatches must have them.
    pub fn inputs_of(&self, nodes: &[String]) -> Result<Vec<Variable>> {
        let graph = Graph::new(self.dtype());
        let lowered = self.lower(&graph, &Mode::default(), &Store::default())?;
        let roots = nodes.iter().map(|name| Ok(self.node(&lowered, name)?.node)).collect::<Result<Vec<_>>>()?;
        graph.inputs_for(&roots).iter().map(|&input| self.variable(&graph.var(input).entry().origin.key)).collect()
    }

    /// All inputs, in the order of their keys.
    pub fn inputs(&self) -> Vec<Variable> {
        let keys = self.definition().entries.iter().filter_map(|entry| self.0.variables.get(&entry.name));
        keys.filter(|variable| variable.kind() == Kind::Input).cloned().collect()
    }

    /// What learners train.
    pub fn parameters(&self) -> Vec<Variable> {
        self.stored().into_iter().filter(|variable| variable.kind() == Kind::Parameter).collect()
    }

    /// All that a model file holds: the parameters, and constants such as statistics and running means.
    pub fn stored(&self) -> Vec<Variable> {
        self.0.model.all().iter().map(|stored| self.0.variables[&stored.name].clone()).collect()
    }

    pub fn has_statistics(&self) -> bool {
        !self.0.statistics.is_empty()
    }

    /// The stored variables but for statistics that have yet to be computed.
    fn with_values(&self) -> impl Iterator<Item = Variable> {
        self.stored().into_iter().filter(|variable| {
            variable.timestamp() > 0 || !self.0.statistics.iter().any(|name| name == variable.name())
        })
    }

    /// The nodes to predict when none is named: those that the definition lists, or else the last ones before the losses,
    /// metrics and other `criteria`.
    pub fn outputs(&self, criteria: &[String]) -> Vec<String> {
        if !self.definition().outputs.is_empty() {
            return self.definition().outputs.clone();
        }
        let body = &self.0.parsed.network;
        let mentions =
            |key: &Key| key.parts().into_iter().filter_map(mention).map(str::to_owned).collect::<BTreeSet<_>>();
        let judging = body.keys.iter().filter(|key| key.parts().into_iter().any(|part| self.0.parsed.judges(part)));
        let mut judged: HashSet<String> = criteria.iter().chain(judging.map(|key| &key.name)).cloned().collect();
        let mut learned: HashSet<String> = self
            .summaries()
            .iter()
            .filter(|summary| summary.parameters > 0)
            .map(|summary| summary.name.clone())
            .collect();
        let mut used = HashSet::new();
        for (group, _) in &body.groups {
            let names = || group.iter().map(|&at| body.keys[at].name.clone());
            let needs: BTreeSet<String> = group
                .iter()
                .flat_map(|&at| mentions(&body.keys[at]))
                .filter(|need| names().all(|name| name != *need))
                .collect();
            for set in [&mut judged, &mut learned] {
                if needs.iter().any(|need| set.contains(need)) {
                    set.extend(names());
                }
            }
            used.extend(needs.into_iter().filter(|_| !names().any(|name| judged.contains(&name))));
        }
        let is_output = |name: &&String| {
            self.computed(name).is_ok_and(|variable| variable.kind() == Kind::Output && *variable.axes() != Axes::None)
        };
        let last: Vec<String> = body
            .keys
            .iter()
            .map(|key| &key.name)
            .filter(is_output)
            .filter(|name| !judged.contains(*name) && !used.contains(*name))
            .cloned()
            .collect();
        let (trained, others): (Vec<String>, Vec<String>) = last.into_iter().partition(|name| learned.contains(name));
        [trained, others, criteria.to_vec()].into_iter().find(|names| !names.is_empty()).unwrap_or_default()
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.model
    }

    pub(crate) fn seed(&self) -> Seed {
        Seed(self.0.seed)
    }

    /// `state` gets what belongs to the one trainer or evaluator that the graph is for.
    pub(crate) fn lower<'g>(&self, graph: &'g Graph, mode: &Mode, state: &Store) -> Result<Lowered<'g>> {
        self.0.lower(graph, mode, &self.0.model, state)
    }

    pub(crate) fn node<'g>(&self, lowered: &Lowered<'g>, name: &str) -> Result<Var<'g>> {
        self.variable(name)?;
        self.0
            .model
            .get(name)
            .filter(|_| !lowered.named.contains_key(name))
            .map_or_else(|| lowered.named[name].node(lowered.graph), |stored| Ok(lowered.graph.stored(&stored)))
    }
}
