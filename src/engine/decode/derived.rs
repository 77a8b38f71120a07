//! Values that are derived from a network's graph, and have no name in it.

use std::sync::Arc;

use super::classes_of;
use crate::diag::{Error, Result};
use crate::engine::session::{Job, Session, Wanted};
use crate::engine::{Engine, Fetched};
use crate::functions::Decoded;
use crate::graph::Var;
use crate::learn::Phase;
use crate::minibatch::Minibatch;
use crate::network::{Lowered, Network, Variable};

pub(in crate::engine) type Derivation = dyn for<'g> Fn(&Network, &Lowered<'g>) -> Result<Var<'g>> + Send + Sync;

pub(super) struct Derived(Session);

impl Derived {
    pub fn new(
        engine: &Engine,
        network: &Network,
        derive: impl for<'g> Fn(&Network, &Lowered<'g>) -> Result<Var<'g>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Session::new(engine, network, Job { wanted: vec![Wanted::Derived(Arc::new(derive))], ..Job::default() })
            .map(Self)
    }

    pub fn inputs(&self) -> &[Variable] {
        &self.0.inputs
    }

    pub fn of(&mut self, minibatch: &Minibatch) -> Result<Fetched> {
        self.0.run(minibatch, Phase::Update)?;
        self.0.fetch().next().expect("one value is wanted").map(Fetched::new)
    }
}

/// The tokens that a metric of decoded sequences compares them with.
pub struct References(Derived);

impl References {
    pub fn new(engine: &Engine, network: &Network, metric: &str) -> Result<Self> {
        let metric = metric.to_owned();
        let derived = Derived::new(engine, network, move |network, lowered| {
            let decoded = network.node(lowered, &metric)?.noted::<Decoded>();
            let decoded = decoded.ok_or_else(|| Error::input(format!("`{metric}` scores no decoded sequences")))?;
            Ok(lowered.graph.var(decoded.classes))
        });
        derived.map(Self)
    }

    /// The streams that a minibatch must have, in order.
    pub fn inputs(&self) -> &[Variable] {
        self.0.inputs()
    }

    pub fn of(&mut self, minibatch: &Minibatch) -> Result<Vec<Vec<u32>>> {
        let classes = self.0.of(minibatch)?.stream;
        Ok((0..minibatch.sequences()).map(|sequence| classes_of(&classes, 1, sequence)).collect())
    }
}
