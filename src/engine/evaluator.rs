//! Runs a network in inference mode: criteria as sums and counts, and further outputs from the same pass.

use super::session::{Job, Session, Wanted};
use super::spread::Sharing;
use super::{Device, Engine, Total};
use crate::diag::Result;
use crate::graph::{Rows, Type};
use crate::learn::Phase;
use crate::minibatch::{Minibatch, Stream, Values};
use crate::network::{Network, Variable};
use crate::workers::Team;

/// A node's value for one minibatch, always dense.
#[derive(Clone, Debug)]
pub struct Fetched {
    pub shape: Vec<usize>,
    /// If false, there is one value for the whole minibatch.
    pub per_sample: bool,
    /// Whether `stream.lengths` divides the samples into sequences.
    pub sequence: bool,
    pub stream: Stream,
}

impl Fetched {
    pub(super) fn new((ty, stream): (&Type, Stream)) -> Self {
        let (per_sample, sequence) = (ty.rows != Rows::One, matches!(ty.rows, Rows::Steps(_)));
        Self { shape: ty.shape.clone(), per_sample, sequence, stream }
    }

    /// Where the values of each of the minibatch's sequences are, given `per_sample`.
    pub fn ranges(&self, sequences: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let width: usize = self.shape.iter().product();
        (0..sequences).scan(0, move |end, sequence| {
            let start = *end;
            *end += width * if self.sequence { self.stream.lengths[sequence] as usize } else { 1 };
            Some(start..*end)
        })
    }
}

#[derive(Clone, Debug)]
pub struct Evaluation {
    pub totals: Vec<Total>,
    pub outputs: Vec<Fetched>,
}

/// It sees the network's parameters as they are at each call.
pub struct Evaluator(Session);

impl Evaluator {
    pub fn new(engine: &Engine, network: &Network, criteria: &[String], outputs: &[String]) -> Result<Self> {
        let wanted = outputs.iter().cloned().map(Wanted::Node).collect();
        Session::new(engine, network, Job { criteria: criteria.into(), wanted, learner: None }).map(Self)
    }

    /// An evaluator whose first output is each sequence's part in the sum of `criterion`. The `outputs` follow.
    pub fn with_shares(engine: &Engine, network: &Network, criterion: &str, outputs: &[String]) -> Result<Self> {
        let wanted = [Wanted::Shares(criterion.into())].into_iter().chain(outputs.iter().cloned().map(Wanted::Node));
        Session::new(engine, network, Job { criteria: vec![criterion.into()], wanted: wanted.collect(), learner: None })
            .map(Self)
    }

    /// An evaluator whose outputs are the gradients of `criterion`'s sum for `variables`: inputs, parameters or other nodes.
    pub fn of_gradients(engine: &Engine, network: &Network, criterion: &str, variables: &[String]) -> Result<Self> {
        let wanted = variables.iter().cloned().map(Wanted::Gradient).collect();
        Session::new(engine, network, Job { criteria: vec![criterion.into()], wanted, learner: None }).map(Self)
    }

    /// The streams that a minibatch must have, in order.
    pub fn inputs(&self) -> &[Variable] {
        &self.0.inputs
    }

    /// Begins a pass: resets epoch accumulators.
    pub fn start_pass(&mut self) -> Result<()> {
        self.0.start_pass()
    }

    /// Makes this one of several evaluators that each get a part of every minibatch, and the results for the whole.
    pub fn join(&mut self, team: &Team) -> Result<()> {
        self.0.share(Sharing { team: team.clone(), residuals: None })
    }

    pub fn team(&self) -> Option<&Team> {
        self.0.team()
    }

    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// Makes evaluators like this one, for the workers of a team.
    pub fn replicator(&self) -> impl Fn(&Engine, &Team) -> Result<Self> + Sync + use<> {
        let (network, job) = (self.0.network.clone(), self.0.job.clone());
        move |engine, team| {
            // Parameters live on one device, and are only read here.
            let network = if engine.options.device == Device::Cpu { network.clone() } else { network.copied()? };
            let mut evaluator = Self(Session::new(engine, &network, job.clone())?);
            evaluator.join(team).map(|()| evaluator)
        }
    }

    /// `None` for an empty minibatch, unless it is a worker's part.
    pub fn evaluate(&mut self, minibatch: &Minibatch) -> Result<Option<Evaluation>> {
        if !self.0.has_work_in(minibatch) {
            return Ok(None);
        }
        self.0.run(minibatch, Phase::Update)?;
        let totals = self.0.take_totals()?.pop().unwrap_or_default();
        let outputs = self.0.fetch().map(|fetched| fetched.map(Fetched::new));
        let mut outputs: Vec<Fetched> = outputs.collect::<Result<_>>()?;
        if let Some(team) = self.team() {
            outputs
                .iter_mut()
                .filter(|output| output.per_sample)
                .try_for_each(|output| gather(&mut output.stream, team))?;
        }
        Ok(Some(Evaluation { totals, outputs }))
    }
}

/// Makes this worker's dense samples those of all, in the order of the minibatch.
fn gather(stream: &mut Stream, team: &Team) -> Result<()> {
    stream.lengths = team.gather(&stream.lengths)?.concat();
    stream.values = match &stream.values {
        Values::F32(values) => Values::F32(team.gather(values)?.concat()),
        Values::F64(values) => Values::F64(team.gather(values)?.concat()),
    };
    Ok(())
}
