//! A run under MPI. The leader owns the run folder, as any run does; the other ranks never touch it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Audience, Checked, Experiment, Request};
use crate::diag::{Error, Result, Source};
use crate::engine::{Engine, Options, STACK_BYTES, crashed};
use crate::train::{Model, Phase, Snapshot, State, Trainer, check_alike};
use crate::workers::Team;

/// What the leader has found in the folder of a run that is to be resumed. A snapshot's files follow it.
#[derive(Serialize, Deserialize)]
struct Briefing {
    file: PathBuf,
    text: String,
    folder: PathBuf,
    state: Option<State>,
}

/// Does this rank's part of the run that the leader starts for the same `request`.
pub fn follow(team: &Team, request: Request, options: Options, mut audience: Audience) -> Result<()> {
    let work = || {
        let (engine, control) = (Engine::new(options)?, audience.control.clone());
        let (experiment, trainer, from) = match request {
            Request::Train { experiment, overrides, .. } => {
                from_start(Checked::load(&experiment, &overrides)?, &engine, &audience)?
            }
            _ => as_briefed(team, &engine, &audience)?,
        };
        check_ranks(&experiment, &trainer)?;
        trainer.run(from, &control, &mut audience).map(drop)
    };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().name("trainer".into()).stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| Error::run(format!("cannot start a thread: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(crashed()))
    })
}

type Prepared = (Experiment, Trainer, Option<Snapshot>);

fn from_start(mut checked: Checked, engine: &Engine, audience: &Audience) -> Result<Prepared> {
    let trainer = checked.trainer(engine, audience)?;
    Ok((checked.experiment, trainer, None))
}

/// Tells the other ranks, if there are any, what to resume.
pub(super) fn brief(engine: &Engine, source: &Source, folder: &Path, from: Option<&Snapshot>) -> Result<()> {
    let Some(team) = engine.ranks().map(|ranks| &ranks.team) else { return Ok(()) };
    let lossy = |path: &Path| PathBuf::from(path.to_string_lossy().as_ref());
    let (file, text, state) = (lossy(&source.path), source.text.clone(), from.map(|from| from.state.clone()));
    team.gather_values(&Some(Briefing { file, text, folder: lossy(folder), state }))?;
    let mut files =
        from.iter().flat_map(|from| [&from.model[..], from.best.as_deref().unwrap_or_default(), &from.learner]);
    files.try_for_each(|file| team.gather(file).map(drop))
}

fn as_briefed(team: &Team, engine: &Engine, audience: &Audience) -> Result<Prepared> {
    let briefing = team.gather_values(&None::<Briefing>)?.swap_remove(0);
    let Briefing { file, text, folder, state } =
        briefing.ok_or_else(|| Error::run("the leader has no run to resume"))?;
    let source = Source::new(file, text);
    let Some(state) = state else { return from_start(Checked::of(&source, &folder)?, engine, audience) };
    let receive = || team.gather::<u8>(&[]).map(|mut files| files.swap_remove(0));
    let (model, best, learner) = (receive()?, Some(receive()?).filter(|best| !best.is_empty()), receive()?);
    let experiment = Experiment::parse(&source, &folder)?;
    let trainer = experiment.trainer_from(Model::from_bytes(&model)?, engine, audience)?;
    Ok((experiment, trainer, Some(Snapshot { state, model, best, learner })))
}

/// Refuses ranks whose experiment, data or starting values differ.
pub(super) fn check_ranks(experiment: &Experiment, trainer: &Trainer) -> Result<()> {
    let names = ["training data", "validation data", "test data"];
    let data = names.into_iter().zip(Phase::ALL).filter_map(|(name, phase)| Some((name, trainer.data.of(phase)?)));
    check_alike(&trainer.engine, &trainer.network, &experiment.source.text, &data.collect::<Vec<_>>())
}
