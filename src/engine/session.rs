//! What the evaluator, the stepper and the statistics share: plans for each mode that the data calls for, over one
//! workspace.

pub mod probe;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Engine;
use super::criteria::{Total, joined, shares, summed};
use super::decode::Derivation;
use super::observer::{Observed, Observer};
use super::spread::{Sharing, spread};
use crate::autodiff::gradients;
use crate::diag::{Error, Result, bail};
use crate::functions::Mode;
use crate::graph::{Clock, Context, Graph, Node, Role, Rows, Store, Stored, Type, Var};
use crate::learn::{Learner, Phase, Training};
use crate::minibatch::{Minibatch, Stream};
use crate::network::{Lowered, Network, Variable};
use crate::ops::{Reshape, Transpose};
use crate::plan::{Backend, Outcome, Plan, Timing, Workspace};
use crate::workers::Team;

/// Each length of an unpacked axis has a plan of its own; beyond this many, the oldest is dropped.
const MOST_PLANS: usize = 256;

/// A value to fetch.
#[derive(Clone)]
pub enum Wanted {
    Node(String),
    /// The gradient, for the named variable, of the first criterion's sum.
    Gradient(String),
    /// Each sequence's part in the sum of this criterion.
    Shares(String),
    /// The operand of the statistic of this name.
    Measured(String),
    Derived(Arc<Derivation>),
}

#[derive(Clone, Default)]
pub struct Job {
    pub criteria: Vec<String>,
    pub wanted: Vec<Wanted>,
    /// With one, the network runs in training mode and the first criterion is its loss.
    pub learner: Option<Learner>,
}

struct Compiled {
    plan: Plan,
    /// What each criterion's samples are.
    counted: Vec<Rows>,
    observer: Option<Observer>,
}

pub struct Session {
    pub engine: Engine,
    pub network: Network,
    pub job: Job,
    /// With this, each minibatch is one worker's part of a larger one.
    sharing: Option<Sharing>,
    pub state: Store,
    backend: Box<dyn Backend>,
    workspace: Workspace,
    mode: Mode,
    plans: IndexMap<(Phase, Mode), Compiled>,
    /// The plan that ran last, and the phase that it is for.
    current: Option<(usize, Phase)>,
    pub inputs: Vec<Variable>,
    /// Whether to time the plan's steps, as the engine may also ask.
    pub is_timed: bool,
    sums: Vec<f64>,
    counts: Vec<u64>,
    /// For each run, if there is an observer. It comes after the update, so a failure must not count as the step's.
    observed: Vec<Result<Observed>>,
}

impl Session {
    pub fn new(engine: &Engine, network: &Network, job: Job) -> Result<Self> {
        let mut session = Self {
            engine: engine.clone(),
            network: network.clone(),
            mode: Mode { training: job.learner.is_some(), ..Mode::default() },
            job,
            sharing: None,
            state: Store::default(),
            backend: engine.backend(network.dtype())?,
            workspace: Workspace::default(),
            plans: IndexMap::new(),
            current: None,
            inputs: Vec::new(),
            is_timed: false,
            sums: Vec::new(),
            counts: Vec::new(),
            observed: Vec::new(),
        };
        let first = session.select(Phase::Update)?;
        session.inputs =
            session.plans[first].plan.input_names().map(|name| network.variable(name)).collect::<Result<_>>()?;
        Ok(session)
    }

    fn compile(&self, phase: Phase) -> Result<Compiled> {
        let needs_no_inner_gradient = |wanted: &Wanted| {
            matches!(wanted, Wanted::Node(_))
                || matches!(wanted, Wanted::Gradient(name) if self.network.store().get(name).is_some())
        };
        let may_rearrange = self.backend.fuses() && self.job.wanted.iter().all(needs_no_inner_gradient);
        let (network, graph) = (&self.network, Graph::new(self.network.dtype()).for_device(self.backend.device()));
        let mut graph = if may_rearrange { graph.rearranging(self.mode.repetitive_inputs.clone()) } else { graph };
        graph.sends_gradients = self.sharing.is_some() && self.job.learner.is_some();
        let lowered = network.lower(&graph, &self.mode, &self.state)?;
        let criteria = self.job.criteria.iter().map(|name| network.node(&lowered, name));
        let criteria = criteria.collect::<Result<Vec<_>>>()?;
        let (sums, counted): (Vec<Var>, Vec<Rows>) = criteria.iter().copied().map(summed).collect::<Result<_>>()?;
        let mut wanted = self
            .job
            .wanted
            .iter()
            .map(|wanted| Ok(self.find(wanted, &lowered, sums.first())?.dense().node))
            .collect::<Result<Vec<_>>>()?;
        if !sums.is_empty() {
            wanted.push(joined(&sums)?.node);
        }
        let observer = Observer::new(&criteria, &mut wanted);
        let first_gradient = Node(graph.entries().len());
        if let Some(learner) = &self.job.learner {
            let (Some(&loss), Some(&rows)) = (sums.first(), counted.first()) else { bail!("training needs a loss") };
            network.computed(&self.job.criteria[0])?.check_minimizable()?;
            Training { learner, loss, rows, model: network.store(), state: &self.state, seed: network.seed() }
                .add(phase)?;
        }
        graph.check()?;
        let shared =
            self.sharing.as_ref().map(|sharing| spread(&graph, &wanted, first_gradient, sharing)).transpose()?;
        let (graph, wanted) = shared.as_ref().map_or((&graph, &wanted), |(graph, wanted)| (graph, wanted));
        let mut plan = Plan::new(graph, wanted, self.backend.as_ref())?;
        plan.team = self.team().cloned();
        Ok(Compiled { plan, counted, observer })
    }

    /// Fails if the network pairs samples.
    pub fn share(&mut self, sharing: Sharing) -> Result<()> {
        (self.sharing, self.current) = (Some(sharing), None);
        self.mode.repetitive_inputs.clear();
        self.plans.clear();
        self.select(Phase::Update).map(drop)
    }

    pub fn team(&self) -> Option<&Team> {
        self.sharing.as_ref().map(|sharing| &sharing.team)
    }

    /// A part of a minibatch may be empty, and its worker must still keep in step.
    pub fn has_work_in(&self, minibatch: &Minibatch) -> bool {
        !minibatch.is_empty() || self.sharing.is_some()
    }

    fn find<'g>(&self, wanted: &Wanted, lowered: &Lowered<'g>, sum: Option<&Var<'g>>) -> Result<Var<'g>> {
        match wanted {
            Wanted::Node(name) => self.network.node(lowered, name),
            Wanted::Derived(derive) => derive(&self.network, lowered),
            Wanted::Shares(name) => shares(self.network.node(lowered, name)?),
            Wanted::Gradient(name) => {
                let (target, sum) = (
                    self.network.node(lowered, name)?,
                    sum.ok_or_else(|| Error::input("a gradient needs a criterion"))?,
                );
                if target.is_sparse() {
                    bail!("`{name}` is sparse, and so has no gradient");
                }
                // Later nodes may read through such a one, which would leave it without a gradient.
                if target.made_by::<Transpose>().is_some() || target.made_by::<Reshape>().is_some() {
                    bail!(
                        "`{name}` is held in another layout, so its gradient is not available: ask for an input's or a parameter's"
                    );
                }
                Ok(gradients(*sum, lowered.graph.number(1.0), &[target])?[0].unwrap_or_else(|| target.filled(0.0)))
            }
            Wanted::Measured(name) => {
                let statistic = lowered.statistics.iter().find(|statistic| statistic.stored.name == *name);
                Ok(lowered.graph.var(statistic.expect("each lowering has the same statistics").of))
            }
        }
    }

    /// The index of the plan for `phase` in the present mode.
    fn select(&mut self, phase: Phase) -> Result<usize> {
        if let Some((index, _)) = self.current.filter(|&(_, current)| current == phase) {
            return Ok(index);
        }
        let key = (phase, self.mode.clone());
        let index = match self.plans.get_index_of(&key) {
            Some(index) => index,
            None => {
                self.plans.drain(..self.plans.len().saturating_sub(MOST_PLANS));
                let compiled = self.compile(phase)?;
                self.plans.insert_full(key, compiled).0
            }
        };
        self.current = Some((index, phase));
        Ok(index)
    }

    /// Runs on a minibatch that it has work in, and queues the criteria's totals.
    pub fn run(&mut self, minibatch: &Minibatch, phase: Phase) -> Result<()> {
        self.reserve_lanes(minibatch.continues.len())?;
        self.note_repetitive_inputs(minibatch);
        self.engine.clone().install(|| {
            loop {
                let index = self.select(phase)?;
                let (Compiled { plan, counted, observer }, access) =
                    (&mut self.plans[index], &self.network.store().access);
                plan.profiles = self.engine.options.profile || self.is_timed;
                let _access =
                    if self.mode.training { (Some(access.write()), None) } else { (None, Some(access.read())) };
                match plan.run(minibatch, &mut self.workspace, self.backend.as_mut())? {
                    Outcome::Resize(rows, extent) => {
                        self.mode.extents.insert(rows, extent);
                        self.current = None;
                    }
                    Outcome::Done if counted.is_empty() => return Ok(()),
                    Outcome::Done => {
                        self.counts.extend(counted.iter().map(|&rows| self.workspace.context.total_rows(rows) as u64));
                        self.observed.extend(observer.iter().map(|observer| observer.observe(plan, &self.workspace)));
                        return plan.post(
                            self.job.wanted.len(),
                            &self.workspace,
                            self.backend.as_mut(),
                            &mut self.sums,
                        );
                    }
                }
            }
        })
    }

    /// It goes by this minibatch alone, so that a resumed run chooses alike. Workers, whose parts differ, must have one plan.
    fn note_repetitive_inputs(&mut self, minibatch: &Minibatch) {
        let streams = self.inputs.iter().zip(&minibatch.streams);
        let repetitive = streams.filter(|(input, stream)| stream.repeats_words(input.shape().iter().product()));
        let names = repetitive.map(|(input, _)| input.name());
        if self.mode.training && self.sharing.is_none() && names.clone().ne(&self.mode.repetitive_inputs) {
            (self.mode.repetitive_inputs, self.current) = (names.map(String::from).collect(), None);
        }
    }

    pub fn reserve_lanes(&mut self, sequences: usize) -> Result<()> {
        if sequences > self.mode.lanes { self.widen_lanes(sequences.next_power_of_two()) } else { Ok(()) }
    }

    /// Makes room for the state of more sequences, and keeps that of the present ones.
    pub fn widen_lanes(&mut self, lanes: usize) -> Result<()> {
        let mut carried = HashMap::new();
        for stored in self.carried() {
            carried.insert(stored.name.clone(), stored.value()?);
            self.state.remove(&stored.name);
        }
        (self.mode.lanes, self.current) = (lanes, None);
        self.plans.clear();
        self.select(Phase::Update)?;
        for (stored, value) in carried.iter().filter_map(|(name, value)| Some((self.state.get(name)?, value))) {
            stored.set_value(&value.pad_with_zeros(0, 0, lanes.saturating_sub(value.dim(0)?))?)?;
        }
        Ok(())
    }

    /// What sequences hand to the next minibatch.
    pub fn carried(&self) -> Vec<Arc<Stored>> {
        self.state.all().into_iter().filter(|stored| stored.role == Role::Carried).collect()
    }

    pub fn lanes(&self) -> usize {
        self.mode.lanes
    }

    pub fn clock(&self) -> &Clock {
        &self.workspace.context.clock
    }

    pub fn context(&mut self) -> &mut Context {
        &mut self.workspace.context
    }

    /// The first criterion's samples in the last run.
    pub fn last_count(&self) -> u64 {
        self.counts[self.counts.len() - self.job.criteria.len()]
    }

    /// The criteria's totals for each run since the last call.
    pub fn take_totals(&mut self) -> Result<Vec<Vec<Total>>> {
        self.backend.collect(&mut self.sums)?;
        // The failure stays, so that no checkpoint can lack a minibatch's evidence.
        self.observed.iter().find_map(|observed| observed.as_ref().err()).map_or(Ok(()), |error| Err(error.clone()))?;
        let (criteria, mut evidence) = (self.job.criteria.len(), self.observed.drain(..).flatten().flatten());
        let runs = self.sums.len() / criteria.max(1);
        let total = |(sum, count)| Total { sum, count, evidence: evidence.next().flatten() };
        let mut totals = self.sums.drain(..).zip(self.counts.drain(..)).map(total);
        Ok((0..runs).map(|_| totals.by_ref().take(criteria).collect()).collect())
    }

    /// The wanted values of the last run.
    pub fn fetch(&self) -> impl Iterator<Item = Result<(&Type, Stream)>> {
        self.current.iter().flat_map(move |&(index, _)| {
            (0..self.job.wanted.len()).map(move |wanted| self.plans[index].plan.fetch(wanted, &self.workspace))
        })
    }

    pub fn start_pass(&self) -> Result<()> {
        self.state.all().iter().filter(|stored| stored.role == Role::PassState).try_for_each(|stored| stored.reset())
    }

    pub fn profile(&self) -> Vec<Timing> {
        if self.engine.options.profile { self.timings() } else { Vec::new() }
    }

    pub fn timings(&self) -> Vec<Timing> {
        self.plans.values().flat_map(|compiled| compiled.plan.timings()).filter(|timing| timing.seconds > 0.0).collect()
    }
}
