//! Runs the same work on each of an engine's workers.

use std::panic::{AssertUnwindSafe, catch_unwind};

use sysinfo::{CpuRefreshKind, RefreshKind, System};

use super::{Device, Engine, Options};
use crate::diag::{Error, Result};
use crate::workers::{Ranks, Team};

const MOST_WORKERS: usize = 256;
/// Compiling a deeply nested network needs more than a thread's usual stack.
pub const STACK_BYTES: usize = 16 << 20;

/// The workers of an engine, and what falls to the first one in this process.
pub(super) struct Seating {
    pub workers: usize,
    pub device: Device,
    /// Its share of the cores.
    pub threads: usize,
}

impl Seating {
    pub fn new(options: Options, ranks: Option<&Ranks>) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        ranks.map_or_else(|| Self::of_threads(options, cores), |ranks| Self::of_ranks(options, cores, ranks))
    }

    fn of_threads(Options { workers, device, .. }: Options, cores: usize) -> Result<Self> {
        let workers = workers.unwrap_or(1);
        if !(1..=MOST_WORKERS).contains(&workers) {
            let message = format!("the number of workers must be from 1 to {MOST_WORKERS}, not {workers}");
            return Err(Error::input(message).hint("more than that take several machines, with `mpirun`"));
        }
        let last = device.after(workers - 1);
        last.check_present().map_err(|error| error.within(format_args!("{workers} workers need a GPU each")))?;
        Ok(Self { workers, device, threads: (cores / workers).max(1) })
    }

    fn of_ranks(options: Options, cores: usize, Ranks { team, on_machine, .. }: &Ranks) -> Result<Self> {
        let (workers, (place, neighbours)) = (team.size(), *on_machine);
        if let Some(asked) = options.workers.filter(|&asked| asked != workers) {
            let error = Error::input(format!("`--workers` is {asked}, but there are {workers} ranks"));
            return Err(error.hint("under `mpirun` the ranks are the workers, so leave it out"));
        }
        // The launcher may have given the rank its share of the cores, and a GPU of its own, already.
        let machine = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let device = Some(options.device.after(place)).filter(|device| device.check_present().is_ok());
        let threads = cores.min(machine.cpus().len() / neighbours).max(1);
        Ok(Self { workers, device: device.unwrap_or(options.device), threads })
    }
}

impl Device {
    /// The device of the worker this many places later on the same machine.
    fn after(self, places: usize) -> Self {
        match self {
            Self::Cpu => Self::Cpu,
            Self::Cuda(number) => Self::Cuda(number.saturating_add(places)),
        }
    }
}

impl Engine {
    pub fn workers(&self) -> usize {
        self.workers
    }

    /// This process's place in the MPI job, if the workers are its ranks.
    pub fn ranks(&self) -> Option<&'static Ranks> {
        self.ranks
    }

    /// The same kernels for this many workers, which are threads. They compute the same bits as that many ranks.
    pub fn with_workers(&self, workers: usize) -> Result<Self> {
        if self.ranks.is_none() && self.workers == workers {
            return Ok(self.clone());
        }
        Ok(Self { isa: self.isa, ..Self::among(None, Options { workers: Some(workers), ..self.options })? })
    }

    /// Has each of several workers do its part, with an engine for itself alone.
    ///
    /// This thread does `own`. Under MPI that is all, as every rank makes the same call; otherwise it is the leader, and
    /// `other` runs on a new thread for each further worker. Their failures reach the leader through its team.
    pub fn together<T>(
        &self,
        own: impl FnOnce(&Self, &Team) -> Result<T>,
        other: impl Fn(&Self, &Team) -> Result<()> + Sync,
    ) -> Result<T> {
        let alone = Self { workers: 1, ranks: None, ..self.clone() };
        if let Some(ranks) = self.ranks {
            return own(&alone, &ranks.team);
        }
        let teams = Team::of_threads(self.workers);
        let follow = |team: &Team| {
            let (device, threads) = (self.options.device.after(team.rank()), Some(self.pool.current_num_threads()));
            let options = Options { workers: None, device, threads, ..self.options };
            let work = || other(&Self { isa: self.isa, ..Self::among(None, options)? }, team);
            if let Err(error) = guarded(work) {
                team.abandon(&error);
            }
        };
        std::thread::scope(|scope| {
            let _dismissal = Dismissal(&teams[0]);
            for team in &teams[1..] {
                let thread =
                    std::thread::Builder::new().name(format!("worker-{}", team.rank())).stack_size(STACK_BYTES);
                let started = thread.spawn_scoped(scope, || follow(team));
                started.map_err(|error| Error::run(format!("cannot start worker {}: {error}", team.rank())))?;
            }
            own(&alone, &teams[0])
        })
    }
}

/// Frees the workers that still wait for the leader, however it ends.
struct Dismissal<'a>(&'a Team);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.abandon(&Error::run("the job is over"));
    }
}

/// Turns a panic into a failed run, so that the window lives on, no worker waits in vain, and the folder says what happened.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(crashed()))
}

pub fn crashed() -> Error {
    Error::run("the run crashed on a bug in Tallow")
        .hint("the details are on standard error; its checkpoints are intact")
}
