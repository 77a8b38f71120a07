//! Turns a graph into steps over reused memory, and runs them.
//!
//! A plan is compiled once for a set of wanted values. Row counts are run-time numbers, so a shorter minibatch needs no
//! new plan. The passes, in order: `outline` (what is live, and in what order), `fuse`, `updates`, `bands`,
//! `steady`, `memory`; `run` executes.

mod backend;
mod bands;
mod cpu;
#[cfg(feature = "cuda")]
mod cuda;
mod exchange;
mod feed;
mod frame;
mod fuse;
mod memory;
mod outline;
mod pieces;
mod recurrence;
mod run;
mod steady;
mod sweeps;
mod updates;

use std::sync::Arc;

pub use backend::{Backend, Portable};
pub use cpu::Tuned;
#[cfg(feature = "cuda")]
pub use cuda::Cuda;
pub use frame::Workspace;
pub use run::{Outcome, Timing};

use self::backend::Kernel;
use self::bands::Bands;
use self::frame::{Operand, Window};
use self::memory::{Held, Memory};
use self::outline::Outline;
use self::recurrence::Recurrence;
use self::steady::Seen;
use crate::diag::Result;
use crate::graph::{Axis, Graph, Node, Op, Origin, Rows};
use crate::kernels::Sweep;
use crate::workers::Team;

/// What one step computes.
#[derive(Clone, Debug)]
pub enum Work {
    Op(Arc<dyn Op>),
    /// Fused elementwise work. There are several only for joining pieces of unequal size.
    Sweeps(Vec<Sweep>),
    /// A sweep that reads the gradient of a table, which is the last input, sparse, times its input number `gradient`.
    TableUpdate {
        sweep: Sweep,
        gradient: usize,
    },
}

/// A step before it has memory.
struct Task {
    work: Work,
    inputs: Vec<Node>,
    results: Vec<Node>,
    /// The number of each result among those of the op. One that nothing reads may be missing.
    positions: Vec<usize>,
    /// The rows of a sweep's index space, or of an op's first result.
    rows: Rows,
    origin: Arc<Origin>,
    /// Floating-point operations, each for one row of the given kind.
    flops: Vec<(Rows, usize)>,
}

struct Stage<T> {
    repeat: Repeat,
    steps: Vec<T>,
}

/// For which rows the steps of a stage run in turn.
#[derive(Clone, Copy)]
enum Repeat {
    Once,
    TimeSteps(Recurrence),
    Bands(Bands),
}

pub struct Step {
    task: Task,
    inputs: Vec<Operand>,
    results: Vec<Operand>,
    /// The (result, input) pairs that are the same memory.
    shared: Vec<(usize, usize)>,
    /// What to fetch from memory meanwhile, each with whether for the next window.
    needed_next: Vec<(Operand, bool)>,
    /// Whether only later windows read its results.
    is_for_later: bool,
}

struct Runnable {
    step: Step,
    /// Without one, the step runs on candle's own ops.
    kernel: Option<Box<dyn Kernel>>,
    /// The sequence axes whose lengths are known after this step, with where they are.
    defines: Vec<(Axis, Operand)>,
    seen: Seen,
    timing: Timing,
}

pub struct Plan {
    stages: Vec<Stage<Runnable>>,
    feeds: Vec<(String, Operand)>,
    wanted: Vec<Operand>,
    held: Vec<Held>,
    /// The axes whose lengths are known before any step, since they are inputs or constants.
    defined_at_start: Vec<(Axis, Operand)>,
    assumptions: Vec<(Rows, usize)>,
    axis_count: usize,
    slot_count: usize,
    by_time: bool,
    /// Scratch memory for feeding sequences by time, and for recurrences.
    order: Vec<u32>,
    windows: Vec<Window>,
    /// Whether to time each step.
    pub profiles: bool,
    /// With one, the plan runs on a part of each minibatch, and its graph has the exchanges for that.
    pub team: Option<Team>,
    dtype: candle_core::DType,
}

impl Plan {
    pub fn new(graph: &Graph, wanted: &[Node], backend: &dyn Backend) -> Result<Self> {
        let mut outline = Outline::new(graph, wanted)?;
        if backend.fuses() {
            outline.sink_into_recurrences();
        }
        let mut tasks = if backend.fuses() { fuse::fused(&outline) } else { fuse::unfused(&outline) };
        tasks.retain(|stage| !stage.steps.is_empty());
        if backend.has_caches() {
            tasks = bands::banded(&outline, updates::moved_up(&outline, tasks));
        }
        let memory = Memory::assign(&outline, &mut tasks, backend)?;
        let operand = |node: Node| memory.operand(&outline, node);
        let mut undefined = outline.computed_axes.clone();
        let (mut stages, for_later) = (Vec::new(), recurrence::only_for_later(&outline, &tasks));
        for Stage { repeat, steps } in tasks {
            let prepare = |task: Task| {
                let (inputs, results): (Vec<_>, Vec<_>) = (
                    task.inputs.iter().copied().map(operand).collect(),
                    task.results.iter().copied().map(operand).collect(),
                );
                let pairs = (0..results.len()).flat_map(|result| (0..inputs.len()).map(move |input| (result, input)));
                let shared = pairs.filter(|&(result, input)| results[result].place == inputs[input].place).collect();
                let defines = undefined.extract_if(.., |(_, lengths)| task.results.contains(&outline.root(*lengths)));
                let defines = defines.map(|(axis, lengths)| (axis, operand(lengths))).collect();
                let is_for_later = task.results.iter().all(|result| for_later.contains(result));
                let step = Step { task, inputs, results, shared, needed_next: Vec::new(), is_for_later };
                Ok(Runnable {
                    kernel: backend.kernel(&step)?,
                    step,
                    defines,
                    seen: Seen::default(),
                    timing: Timing::default(),
                })
            };
            let mut steps: Vec<Runnable> = steps.into_iter().map(prepare).collect::<Result<_>>()?;
            if let Some(rows) = repeat.rows() {
                pieces::plan_ahead(&mut steps, rows);
            }
            stages.push(Stage { repeat, steps });
        }
        backend.prepare()?;
        Ok(Self {
            by_time: stages.iter().any(|stage| matches!(stage.repeat, Repeat::TimeSteps(_))),
            stages,
            order: Vec::new(),
            windows: Vec::new(),
            profiles: false,
            team: None,
            feeds: outline.inputs().map(|(name, node)| (name.to_owned(), operand(node))).collect(),
            wanted: outline.wanted.iter().copied().map(operand).collect(),
            defined_at_start: undefined.into_iter().map(|(axis, lengths)| (axis, operand(lengths))).collect(),
            assumptions: outline.assumptions().collect(),
            axis_count: graph.axes().len(),
            slot_count: memory.slot_count(),
            dtype: graph.dtype.storage(),
            held: memory.held,
        })
    }

    /// The streams that a minibatch must have, in order.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.feeds.iter().map(|(name, _)| name.as_str())
    }
}

impl Repeat {
    /// The rows that windows are taken from.
    fn rows(self) -> Option<Rows> {
        match self {
            Self::Once => None,
            Self::TimeSteps(recurrence) => Some(Rows::Steps(recurrence.axis)),
            Self::Bands(bands) => Some(bands.rows),
        }
    }
}

impl Stage<Task> {
    fn once(task: Task) -> Self {
        Self { repeat: Repeat::Once, steps: vec![task] }
    }

    /// The nodes whose memory it reads.
    fn reads(&self, outline: &Outline) -> impl Iterator<Item = Node> {
        self.steps.iter().flat_map(|task| &task.inputs).map(|&input| outline.root(input))
    }

    fn results(&self) -> impl Iterator<Item = Node> {
        self.steps.iter().flat_map(|task| &task.results).copied()
    }
}

impl Task {
    fn is_delay(&self) -> bool {
        matches!(&self.work, Work::Op(op) if op.delay().is_some())
    }

    fn op_as<T: Op>(&self) -> Option<&T> {
        let Work::Op(op) = &self.work else { return None };
        (op.as_ref() as &dyn std::any::Any).downcast_ref()
    }
}

impl Step {
    fn op_as<T: Op>(&self) -> Option<&T> {
        self.task.op_as()
    }

    fn describe(&self) -> String {
        match &self.task.work {
            Work::Op(op) => format!("{op:?}"),
            Work::TableUpdate { sweep, .. } => {
                format!("Table update {:?} of {} terms", sweep.extents, sweep.terms.len())
            }
            Work::Sweeps(sweeps) => format!(
                "Sweep {:?} of {} terms, {} reads, {} writes",
                sweeps[0].extents,
                sweeps[0].terms.len(),
                self.inputs.len(),
                self.results.len()
            ),
        }
    }
}
