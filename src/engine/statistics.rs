//! Computes a network's `mean` and `inv_std_dev` constants, in f64 and in one stable pass.

use candle_core::{Device, Tensor};

use super::Engine;
use super::session::{Job, Session, Wanted};
use crate::autodiff::gradients;
use crate::diag::{Error, Result, bail};
use crate::functions::{Mode, Moment, Statistic};
use crate::graph::{Graph, Role, Source, Store};
use crate::learn::Phase;
use crate::minibatch::{Minibatch, Values};
use crate::network::{Network, Variable};

/// The floor under a variance, as in CNTK: a constant dimension is scaled by 100,000 and not by infinity.
const LEAST_VARIANCE: f64 = 1e-10;

/// Welford's running mean and sum of squared deviations, for each dimension.
struct Moments {
    count: f64,
    means: Vec<f64>,
    squares: Vec<f64>,
}

impl Moments {
    fn add<T: Copy + Into<f64>>(&mut self, samples: &[T]) {
        for sample in samples.chunks_exact(self.means.len()) {
            self.count += 1.0;
            let share = self.count.recip();
            for ((mean, squares), &value) in self.means.iter_mut().zip(&mut self.squares).zip(sample) {
                let deviation = value.into() - *mean;
                *mean += deviation * share;
                *squares += deviation * (value.into() - *mean);
            }
        }
    }
}

/// One pass over the training data.
pub struct Statistics {
    session: Session,
    /// For each measured node, the constants that follow from it.
    measures: Vec<(Moments, Vec<Statistic>)>,
    dtype: candle_core::DType,
}

/// Refuses a `mean` of something that training changes, unless the `base` has it. Whoever writes that wants `reduce_mean`.
pub fn check_means(network: &Network, base: Option<&Network>) -> Result<()> {
    if !network.has_statistics() {
        return Ok(());
    }
    let graph = Graph::new(network.dtype());
    let lowered = network.lower(&graph, &Mode::default(), &Store::default())?;
    let parameters = network.store().all().into_iter().filter(|stored| stored.role == Role::Parameter);
    let parameters = Vec::from_iter(parameters.map(|stored| graph.stored(&stored)));
    let spreads = || lowered.statistics.iter().filter(|statistic| statistic.moment == Moment::InvStdDev);
    let is_new = |statistic: &&Statistic| base.is_none_or(|base| base.store().get(&statistic.stored.name).is_none());
    for mean in
        lowered.statistics.iter().filter(is_new).filter(|statistic| spreads().all(|spread| spread.of != statistic.of))
    {
        let slopes = gradients(graph.var(mean.of).total(), graph.number(1.0), &parameters).unwrap_or_default();
        if slopes.iter().any(Option::is_some) {
            let error =
                Error::input("`mean` is computed once before training, but its operand changes as the network learns");
            let hint = "write `reduce_mean`; for the mean at the starting weights, `mean(stop_gradient(x))`";
            return Err(graph.stored(&mean.stored).entry().origin.blame(error.hint(hint)));
        }
    }
    Ok(())
}

impl Statistics {
    /// The next pass that is needed, or `None` when all statistics have values (loaded ones count).
    /// Statistics of values that themselves use statistics need a further pass, so call this in a loop.
    pub fn pending(engine: &Engine, network: &Network) -> Result<Option<Self>> {
        let graph = Graph::new(network.dtype());
        let mut unset = network.lower(&graph, &Mode::default(), &Store::default())?.statistics;
        unset.retain(|statistic| statistic.stored.timestamp() == 0);
        let is_unset = |source: &Source| matches!(source, Source::Stored(stored) if unset.iter().any(|other| other.stored.id() == stored.id()));
        let is_ready = |statistic: &&Statistic| {
            !graph.ancestors([statistic.of]).iter().any(|node| is_unset(&graph.entries()[node.0].source))
        };
        let mut ready: Vec<Statistic> = unset.iter().filter(is_ready).cloned().collect();
        match (ready.first(), unset.first()) {
            (None, None) => return Ok(None),
            (None, Some(stuck)) => bail!("the statistic `{}` depends on itself", stuck.stored.name),
            _ => ready.sort_by_key(|statistic| statistic.of),
        }
        let measure = |group: &[Statistic]| {
            let width = graph.var(group[0].of).width();
            (Moments { count: 0.0, means: vec![0.0; width], squares: vec![0.0; width] }, group.to_vec())
        };
        let measures: Vec<_> = ready.chunk_by(|a, b| a.of == b.of).map(measure).collect();
        let wanted = measures.iter().map(|(_, group)| Wanted::Measured(group[0].stored.name.clone())).collect();
        Ok(Some(Self {
            session: Session::new(engine, network, Job { wanted, ..Job::default() })?,
            measures,
            dtype: network.dtype().storage(),
        }))
    }

    pub fn inputs(&self) -> &[Variable] {
        &self.session.inputs
    }

    pub fn add(&mut self, minibatch: &Minibatch) -> Result<()> {
        if minibatch.is_empty() {
            return Ok(());
        }
        self.session.run(minibatch, Phase::Update)?;
        for ((moments, _), fetched) in self.measures.iter_mut().zip(self.session.fetch()) {
            match fetched?.1.values {
                Values::F32(samples) => moments.add(&samples),
                Values::F64(samples) => moments.add(&samples),
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        for (moments, Statistic { stored, moment, .. }) in
            self.measures.iter().flat_map(|(moments, group)| group.iter().map(move |one| (moments, one)))
        {
            if moments.count == 0.0 {
                bail!("there are no samples to compute `{}` from", stored.name);
            }
            let values = match moment {
                Moment::Mean => moments.means.clone(),
                Moment::InvStdDev => moments
                    .squares
                    .iter()
                    .map(|squares| (squares / moments.count).max(LEAST_VARIANCE).sqrt().recip())
                    .collect(),
            };
            stored.set_value(&Tensor::from_vec(values, stored.shape(), &Device::Cpu)?.to_dtype(self.dtype)?)?;
        }
        Ok(())
    }
}
