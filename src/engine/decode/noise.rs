//! Draws from a network whose output follows from noise: its own, or that which takes the place of one of its nodes.

use super::derived::Derived;
use crate::diag::{Error, Result, bail};
use crate::engine::{Engine, Fetched};
use crate::functions::Mode;
use crate::graph::{Entry, Graph, Rows, Source, Store, Var};
use crate::minibatch::Minibatch;
use crate::network::{Lowered, Network, Variable};
use crate::ops::Random;

pub struct NoiseSampler {
    output: Derived,
    /// The node that noise takes the place of.
    pub replaced: Option<String>,
    /// Whether some noise is drawn once for a whole minibatch, so that each sample needs a minibatch of its own.
    pub shares_noise: bool,
}

impl NoiseSampler {
    /// Normal values of the standard deviation `scale` take the place of the node `noise`. Unless named, that is the
    /// first key which mixes noise with data, as an autoencoder's code does. `None` if the output has no noise at all.
    pub fn new(
        engine: &Engine,
        network: &Network,
        output: &str,
        noise: Option<&str>,
        scale: f64,
    ) -> Result<Option<Self>> {
        let graph = Graph::new(network.dtype());
        let lowered = network.lower(&graph, &Mode::default(), &Store::default())?;
        let result = network.node(&lowered, output)?;
        let replaced = noise.map(String::from).or_else(|| code_of(&lowered, result));
        let (output, name) = (output.to_owned(), replaced.clone());
        let derive = move |network: &Network, lowered: &Lowered<'_>| {
            name.iter().try_for_each(|name| replace(network, lowered, name, scale))
        };
        if let Some(name) = &replaced
            && !graph.ancestors([result.node]).contains(&network.node(&lowered, name)?.as_held().node)
        {
            bail!("`{output}` is not computed from `{name}`, so noise there changes nothing");
        }
        derive(network, &lowered)?;
        if !depends_on(result, is_random) {
            return Ok(None);
        }
        let shares_noise = depends_on(result, |entry| is_random(entry) && entry.ty.rows == Rows::One);
        let output = Derived::new(engine, network, move |network, lowered| {
            derive(network, lowered).and_then(|()| network.node(lowered, &output))
        })?;
        Ok(Some(Self { output, replaced, shares_noise }))
    }

    /// The streams that a minibatch must still have, such as the class to draw.
    pub fn inputs(&self) -> &[Variable] {
        self.output.inputs()
    }

    /// A sample for each of the minibatch's draws.
    pub fn draw(&mut self, minibatch: &Minibatch) -> Result<Fetched> {
        self.output.of(minibatch)
    }
}

fn is_random(entry: &Entry) -> bool {
    entry.op_as::<Random>().is_some()
}

fn depends_on(var: Var, is_sought: impl Fn(&Entry) -> bool) -> bool {
    var.graph.ancestors([var.node]).iter().any(|node| is_sought(&var.graph.entries()[node.0]))
}

/// The first key behind `output` that mixes data with noise of its own size.
fn code_of(lowered: &Lowered, output: Var) -> Option<String> {
    let behind = lowered.graph.ancestors([output.node]);
    let is_code = |var: Var| {
        var.node != output.as_held().node
            && behind.binary_search(&var.node).is_ok()
            && depends_on(var, |entry| {
                is_random(entry) && (entry.ty.rows, entry.ty.width()) == (var.rows(), var.width())
            })
            && depends_on(var, |entry| matches!(entry.source, Source::Input(_)))
    };
    lowered.nodes().find(|&(_, var)| is_code(var.as_held())).map(|(name, _)| name.into())
}

fn replace(network: &Network, lowered: &Lowered, name: &str, scale: f64) -> Result<()> {
    let node = network.node(lowered, name)?.as_held();
    if node.is_sparse() || node.sequence_axis().is_ok() {
        let error = Error::input(format!("noise cannot take the place of `{name}`, which is sparse or a sequence"));
        return Err(error.hint("name a dense node with one value for each sample"));
    }
    let noise = lowered.graph.normal(network.seed().named(name), &node.ty()) * scale;
    node.edit(|entry| (entry.source, entry.rule) = (Source::Placeholder, None)).bind(noise)
}
