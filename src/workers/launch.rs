//! Whether this process is one of several that `mpirun` or a scheduler has started, and its place among them.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use super::Team;
use crate::diag::{Error, Result};

/// Where Open MPI, MPICH and its kin, and Slurm's `srun` say how many processes they have started.
const SIZE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

static RANKS: OnceLock<Ranks> = OnceLock::new();

/// This process as one of an MPI job's workers.
pub struct Ranks {
    pub team: Team,
    /// Its number among those on its machine, and how many they are.
    pub on_machine: (usize, usize),
    /// To be set when the process is about to be killed. A silent worker is then given up quickly, to leave time for a
    /// checkpoint.
    pub hurry: Arc<AtomicBool>,
}

/// `None` unless the process has joined an MPI job.
pub fn ranks() -> Option<&'static Ranks> {
    RANKS.get()
}

/// This process's team, if it is an MPI rank that does not lead. Such a one writes nothing, not even messages.
pub fn as_follower() -> Option<&'static Team> {
    ranks().map(|ranks| &ranks.team).filter(|team| !team.leads())
}

/// The processes that a launcher has started together.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub size: usize,
    variable: &'static str,
}

impl Launch {
    /// `None` for a process on its own.
    pub fn find() -> Option<Self> {
        let read = |variable| Some(Self { size: std::env::var(variable).ok()?.parse().ok()?, variable });
        SIZE_VARIABLES.into_iter().find_map(read).filter(|launch| launch.size > 1)
    }

    /// An error that says why these processes cannot work together.
    pub fn refusal(self, why: &str, instead: &str) -> Error {
        let Self { size, variable } = self;
        Error::input(format!("this is one of {size} processes that were started together, as by `mpirun`, but {why}"))
            .hint(format!("{instead}; if they are meant to be independent, unset {variable} in each"))
    }

    #[cfg(not(feature = "mpi"))]
    pub fn join(self, _work: impl FnOnce() -> Result<u8>, _fail: impl Fn(&Error) -> u8) -> Result<u8> {
        let instead = "build one with `--features mpi`, or start one process with `--workers N`";
        Err(self.refusal("this build of Tallow has no MPI support", instead))
    }

    /// Does `work` as one of the job's ranks, and returns the exit status of the leader's. `fail` reports an error and
    /// gives its status; the other ranks leave that to the leader as long as it lives.
    #[cfg(feature = "mpi")]
    pub fn join(self, work: impl FnOnce() -> Result<u8>, fail: impl Fn(&Error) -> u8) -> Result<u8> {
        use super::over_mpi::{Farewell, World};

        let hurry = Arc::<AtomicBool>::default();
        let world = World::join(hurry.clone())?;
        let team = Team::new(world.communicator());
        if team.size() != self.size {
            let instead = "use the `mpirun` of the MPI that Tallow was built with, or `srun --mpi=pmix`";
            return Err(self.refusal(&format!("MPI knows of {}", team.size()), instead));
        }
        let ranks = RANKS.get_or_init(|| Ranks { team, on_machine: world.on_machine, hurry });
        let result = work();
        if ranks.team.leads() {
            let is_orderly = result.is_ok() && !world.has_lost_a_rank();
            return Ok(world.dismiss(Farewell { status: result.unwrap_or_else(|error| fail(&error)), is_orderly }));
        }
        if let Err(error) = &result {
            ranks.team.abandon(error);
        }
        world.await_dismissal()
    }
}
