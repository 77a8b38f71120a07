//! Runs networks: a device with its threads, and the evaluator, stepper and statistics that work on it.

mod criteria;
mod decode;
mod device;
mod evaluator;
mod observer;
mod replica;
mod session;
mod spread;
mod statistics;
mod stepper;
mod together;

use std::sync::Arc;

pub use self::criteria::Total;
pub use self::decode::{Decoder, Lanes, NoiseSampler, References, Traits, Wiring, class_stream, classes_of};
pub use self::device::Device;
pub use self::evaluator::{Evaluation, Evaluator, Fetched};
pub(crate) use self::replica::Replica;
pub use self::session::probe::{Depth, Probe, ProbedNode, ProbedParameter};
pub use self::statistics::{Statistics, check_means};
pub use self::stepper::Stepper;
use self::together::Seating;
pub(crate) use self::together::{STACK_BYTES, crashed, guarded};
use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::kernels::{Isa, flush_denormals};
use crate::plan::Backend;
pub use crate::plan::Timing;
use crate::workers::{self, Ranks};

/// Names an instruction set to use in place of the best.
const ISA_VARIABLE: &str = "TALLOW_ISA";
const MOST_THREADS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Options {
    pub device: Device,
    /// For each worker. Unless given, the cores are divided among the workers.
    pub threads: Option<usize>,
    /// How many share the work of training and evaluating. Unless given: one, or the ranks of an MPI job.
    pub workers: Option<usize>,
    /// Whether to use candle's own ops alone, with no tuned kernels.
    pub portable: bool,
    /// Whether to time each step of training's plan, which costs a little speed.
    pub profile: bool,
}

/// A device with its thread pool. Cheap to clone.
#[derive(Clone)]
pub struct Engine {
    options: Options,
    isa: Isa,
    pool: Arc<rayon::ThreadPool>,
    workers: usize,
    /// Without these, further workers are threads.
    ranks: Option<&'static Ranks>,
}

impl Engine {
    /// Fails with a hint if the device is absent.
    pub fn new(options: Options) -> Result<Self> {
        Self::among(workers::ranks(), options)
    }

    fn among(ranks: Option<&'static Ranks>, options: Options) -> Result<Self> {
        options.device.check_present()?;
        let Seating { workers, device, threads } = Seating::new(options, ranks)?;
        let threads = options.threads.unwrap_or(threads.min(MOST_THREADS));
        if !(1..=MOST_THREADS).contains(&threads) {
            return Err(Error::input(format!("the number of threads must be from 1 to {MOST_THREADS}, not {threads}")));
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(8 << 20)
            .thread_name(|index| format!("engine-{index}"));
        let pool = pool
            .start_handler(|_| flush_denormals())
            .build()
            .map_err(|error| Error::run(format!("cannot start {threads} threads: {error}")))?;
        Ok(Self { options: Options { device, ..options }, isa: chosen_isa()?, pool: Arc::new(pool), workers, ranks })
    }

    /// One engine for each instruction set that this CPU has, the fastest first.
    pub fn for_each_instruction_set(&self) -> Vec<Self> {
        Isa::available().into_iter().map(|isa| Self { isa, ..self.clone() }).collect()
    }

    /// This engine with the kernels that another one's `description` names, as far as they can run here and the user has
    /// not chosen any. Other kernels round differently.
    pub fn like(&self, description: &str) -> Self {
        let names = |kernels: &str| description.contains(&format!("({kernels},"));
        let isa =
            Isa::available().into_iter().find(|isa| names(isa.name()) && std::env::var_os(ISA_VARIABLE).is_none());
        let options = Options { portable: self.options.portable || names("portable"), profile: false, ..self.options };
        Self { options, isa: isa.unwrap_or(self.isa), ..self.clone() }
    }

    /// Such as `cpu (avx512, 2 threads)` or `cpu (avx2, 4 workers of 1 thread)`.
    pub fn describe(&self) -> String {
        let workers = match (self.workers, self.ranks) {
            (1, _) => String::new(),
            (workers, None) => format!("{workers} workers of "),
            (workers, Some(_)) => format!("{workers} MPI ranks of "),
        };
        let (device, threads) = (self.options.device, self.pool.current_num_threads());
        format!("{device} ({}, {workers}{threads} thread{})", self.kernels(), if threads == 1 { "" } else { "s" })
    }

    /// Engines with the same kernels compute the same bits.
    pub fn kernels(&self) -> &'static str {
        match self.options {
            Options { portable: true, .. } => "portable",
            Options { device: Device::Cpu, .. } => self.isa.name(),
            Options { device: Device::Cuda(_), .. } => "tuned",
        }
    }

    /// Runs `work` inside the pool. Entering costs about 20 µs, so wrap a whole loop, not each step.
    pub fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.pool.install(work)
    }

    fn backend(&self, dtype: DType) -> Result<Box<dyn Backend>> {
        self.options.device.backend((!self.options.portable).then_some(self.isa), dtype)
    }
}

fn chosen_isa() -> Result<Isa> {
    let available = Isa::available();
    let Ok(wanted) = std::env::var(ISA_VARIABLE) else { return Ok(available[0]) };
    let absent = || {
        Error::input(format!("{ISA_VARIABLE} is `{wanted}`, which this CPU lacks"))
            .suggest(&wanted, available.iter().map(|isa| isa.name()))
    };
    available.iter().copied().find(|isa| isa.name() == wanted).ok_or_else(absent)
}
