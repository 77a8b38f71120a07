//! Training and evaluation by several workers. Each runs the same loop over its part of every minibatch.

use std::ops::ControlFlow;

use xxhash_rust::xxh3::xxh3_64;

use super::session::{Seat, Session};
use super::{Control, Evaluated, Event, Outcome, ProgressWriter, Snapshot, Trainer, evaluate};
use crate::data::{Dataset, Size};
use crate::diag::{Error, Result};
use crate::engine::{Engine, Evaluation, Evaluator};
use crate::network::Network;
use crate::workers::Team;

impl Trainer {
    /// The network has its starting values by now.
    pub(super) fn run_together(
        &self,
        from: Option<Snapshot>,
        control: &Control,
        writer: &mut dyn ProgressWriter,
    ) -> Result<Outcome> {
        let work = |engine: &Engine, network, team: &Team, user: &Control, writer: &mut dyn ProgressWriter| {
            let Self { learning, training, data, .. } = self;
            let (learning, training, data) = (learning.clone(), training.clone(), data.clone());
            let (trainer, own) =
                (Self { engine: engine.clone(), network, learning, training, data }, Control::default());
            Session::new(&trainer, from.clone(), &own, writer, Some(Seat { team, user }))?.run()
        };
        self.engine.together(
            |engine, team| {
                // The others copy the network, which must stay as it is until they have.
                team.gather::<u8>(&[])?;
                work(engine, self.network.clone(), team, control, writer)
            },
            |engine, team| {
                let network = self.network.copied()?;
                team.gather::<u8>(&[])?;
                work(engine, network, team, &Control::default(), &mut |_: &Event| {}).map(drop)
            },
        )
    }
}

/// As [`evaluate`], by all workers of `engine`. `visit` gets the ids and the results of each whole minibatch.
///
/// Under MPI only the leader visits, and the other ranks get `None`.
pub fn evaluate_together(
    engine: &Engine,
    evaluator: &mut Evaluator,
    criteria: &[String],
    dataset: &Dataset,
    size: Size,
    mut visit: impl FnMut(&[u64], &Evaluation) -> Result<ControlFlow<()>> + Send,
) -> Result<Option<Evaluated>> {
    type Visit<'a> = &'a mut (dyn FnMut(&[u64], &Evaluation) -> Result<ControlFlow<()>> + Send);
    if engine.workers() == 1 {
        return engine
            .install(|| evaluate(evaluator, criteria, dataset, size, |own, results| visit(&own.ids, results)));
    }
    let replicate = evaluator.replicator();
    check_alike(engine, evaluator.network(), &format!("{criteria:?} {size:?}"), &[("data to evaluate", dataset)])?;
    let work = |engine: &Engine, team: &Team, visit: Visit| {
        let mut evaluator = replicate(engine, team)?;
        let evaluated = engine.install(|| {
            evaluate(&mut evaluator, criteria, dataset, size, |own, results| {
                let ids = team.gather_at_leader(&own.ids)?.concat();
                if team.leads() { visit(&ids, results) } else { Ok(ControlFlow::Continue(())) }
            })
        });
        Ok(evaluated?.filter(|_| team.leads()))
    };
    engine.together(
        |engine, team| work(engine, team, &mut visit),
        |engine, team| work(engine, team, &mut |_, _| Ok(ControlFlow::Continue(()))).map(drop),
    )
}

/// Refuses MPI ranks that are not set up for the same work, and names the first thing that differs.
pub fn check_alike(engine: &Engine, network: &Network, settings: &str, data: &[(&str, &Dataset)]) -> Result<()> {
    let Some(team) = engine.ranks().map(|ranks| &ranks.team) else { return Ok(()) };
    let hash = |bytes: &[u8]| format!("{:x}", xxh3_64(bytes));
    let same_files = "give every machine the same files, as on a shared file system";
    let mut facts = vec![
        ("version of Tallow", env!("CARGO_PKG_VERSION").to_owned(), "install the same build on every machine"),
        ("kind of kernels", engine.kernels().to_owned(), "set TALLOW_ISA to an instruction set that all machines have"),
        ("experiment", hash(settings.as_bytes()), "give every rank the same file and the same `--set`"),
    ];
    for (name, dataset) in data {
        facts.push((name, dataset.fingerprints().iter().map(|file| file.hash.as_str()).collect(), same_files));
    }
    facts.push(("model", hash(&network.to_bytes(&Default::default())?), same_files));
    let all = team.gather_values(&facts.iter().map(|(_, value, _)| value.clone()).collect::<Vec<_>>())?;
    for (at, (what, _, hint)) in facts.iter().enumerate() {
        if let Some(rank) = all.iter().position(|own| own.get(at) != all[0].get(at)) {
            return Err(Error::input(format!("worker {rank} and worker 0 differ in their {what}")).hint(*hint));
        }
    }
    Ok(())
}
