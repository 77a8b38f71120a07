//! The tuned GPU back end: which commands each op records.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::Device;

use super::backend::{Backend, Kernel};
use super::cpu::list_rows;
use super::frame::{Frame, Operand};
use super::{Step, Work};
use crate::diag::Result;
use crate::kernels::cuda::{self, Address, DeviceMatrix, Gemm, Gpu, Pass, Queue, SweepKernels, THREADS};
use crate::kernels::{Buffer, Half, Side};
use crate::minibatch::Values;
use crate::ops::{
    Attention, AttentionGradient, Convolution, Dial, Link, Pool, Pooling, Product, Random, Route, Sparse, Unknown,
};

/// The arguments of a kernel take 4 KiB at most.
const MOST_BUFFERS: usize = 500;
/// The deepest head whose tiles fit in shared memory, and the steps of a block.
const MOST_HEAD_DEPTH: usize = 160;
const ATTENTION_TILE: usize = 32;

/// For f32 storage only.
pub struct Cuda {
    gpu: Arc<Gpu>,
    half: Option<Half>,
    queue: Arc<Mutex<Queue>>,
}

type Choice = Result<Option<Box<dyn Kernel>>>;

fn locked(queue: &Mutex<Queue>) -> MutexGuard<'_, Queue> {
    queue.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend for Cuda {
    fn device(&self) -> &Device {
        &self.gpu.device
    }

    fn fuses(&self) -> bool {
        true
    }

    fn kernel(&self, step: &Step) -> Choice {
        let choices = [
            Self::sweeps,
            Self::product,
            Self::convolution,
            Self::pool,
            Self::attention,
            Self::route,
            Self::sparse,
            Self::dial,
            Self::random,
        ];
        choices.into_iter().find_map(|choice| choice(self, step).transpose()).transpose()
    }

    fn prepare(&self) -> Result<()> {
        self.gpu.compile()
    }

    fn upload(&mut self, buffer: &Buffer, values: &Values, width: usize, order: &[u32]) -> Result<()> {
        let Values::F32(values) = values else { unreachable!("feeds are checked against the plan's precision") };
        let (mut queue, to) = (locked(&self.queue), buffer.address() as Address);
        queue.reserve(&[size_of_val(&values[..]), size_of_val(order)])?;
        let (from, partners) = (queue.stage(values)?, if order.is_empty() { 0 } else { queue.stage(order)? });
        queue.begin_step([].into_iter(), [to].into_iter());
        queue.copy(to, from, partners, values.len(), width);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        locked(&self.queue).flush()
    }

    fn post(&mut self, buffer: &Buffer, count: usize, numbers: &mut Vec<f64>) -> Result<()> {
        locked(&self.queue).post(buffer.address() as Address, count, numbers)
    }

    fn collect(&mut self, numbers: &mut Vec<f64>) -> Result<()> {
        locked(&self.queue).collect(numbers)
    }
}

impl Frame<'_> {
    /// Of the elements that the step works on.
    fn address(&self, operand: &Operand) -> Address {
        let (buffer, elements) = self.elements(operand);
        (buffer.address() + size_of::<f32>() * elements.start) as Address
    }

    fn source(&self, input: usize) -> Address {
        self.address(&self.step.inputs[input])
    }

    fn target(&self, result: usize) -> Address {
        self.address(&self.step.results[result])
    }

    fn result_length(&self) -> usize {
        self.elements(&self.step.results[0]).1.len()
    }
}

impl Cuda {
    pub fn new(gpu: &Arc<Gpu>, half: Option<Half>) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), half, queue: Arc::new(Mutex::new(Queue::new(gpu)?)) })
    }

    /// A kernel that tells the queue which buffers its step uses, and then records.
    fn recorder(&self, mut record: impl FnMut(&Frame, &mut Queue) -> Result<()> + Send + 'static) -> Choice {
        let queue = self.queue.clone();
        Ok(Some(Box::new(move |frame: &Frame| {
            let buffer =
                |operand: &Operand| (!operand.ty.sparse).then(|| frame.workspace.buffer(operand).address() as Address);
            let mut queue = locked(&queue);
            queue.begin_step(frame.step.inputs.iter().filter_map(buffer), frame.step.results.iter().filter_map(buffer));
            record(frame, &mut queue)
        })))
    }

    fn sweeps(&self, step: &Step) -> Choice {
        let Work::Sweeps(sweeps) = &step.task.work else { return Ok(None) };
        if step.inputs.len() + step.results.len() > MOST_BUFFERS {
            let error = crate::diag::Error::input(format!(
                "on a GPU, one elementwise expression can combine at most {MOST_BUFFERS} values"
            ));
            return Err(step.task.origin.blame(error));
        }
        let kernels: Vec<_> = sweeps
            .iter()
            .map(|sweep| SweepKernels::new(&self.gpu, sweep, step.inputs.len(), step.results.len()))
            .collect();
        self.recorder(move |frame, queue| {
            let buffers = frame.step.inputs.iter().chain(&frame.step.results).map(|operand| frame.address(operand));
            kernels
                .iter()
                .for_each(|kernel| kernel.launch(queue, frame.rows(frame.step.task.rows).len(), buffers.clone()));
            Ok(())
        })
    }

    fn product(&self, step: &Step) -> Choice {
        let (Some(&product), half) = (step.op_as::<Product>(), self.half) else { return Ok(None) };
        self.recorder(move |frame, queue| {
            let (flips, count) = match product {
                Product::Shared { transposed } => ([false, transposed, false], 1),
                Product::Outer => ([true, false, false], 1),
                Product::Batched { transpose_left, transpose_right } => {
                    ([transpose_left, transpose_right, false], frame.rows(frame.step.task.rows).len())
                }
            };
            let operands = [&frame.step.inputs[0], &frame.step.inputs[1], &frame.step.results[0]];
            let matrices = std::array::from_fn(|index| {
                let (operand, columns) =
                    (operands[index], operands[index].ty.shape[operands[index].ty.shape.len() - 1]);
                DeviceMatrix {
                    address: frame.address(operand),
                    rows: frame.elements(operand).1.len() / columns / count.max(1),
                    columns,
                    is_transposed: flips[index],
                }
            });
            Gemm { matrices, count, half }.record(queue)
        })
    }

    fn convolution(&self, step: &Step) -> Choice {
        let Some(op) = step.op_as::<Convolution>() else { return Ok(None) };
        let (unknown, pass) = (op.unknown, [Pass::Image, Pass::Filters, Pass::Response][op.unknown as usize]);
        let Some(mut convolution) = cuda::Convolution::new(&self.gpu, &op.filters, pass, self.half.is_some()) else {
            return Ok(None);
        };
        self.recorder(move |frame, queue| {
            let (first, second, result) = (frame.source(0), frame.source(1), frame.target(0));
            let (addresses, with_rows) = match unknown {
                Unknown::Image => ([result, first, second], 1),
                Unknown::Filters => ([first, result, second], 0),
                Unknown::Response => ([first, second, result], 0),
            };
            convolution.record(queue, frame.rows(frame.step.inputs[with_rows].ty.rows).len(), addresses)
        })
    }

    fn pool(&self, step: &Step) -> Choice {
        let Some(Pool { window, pooling }) = step.op_as::<Pool>().filter(|_| step.results.len() <= 2).cloned() else {
            return Ok(None);
        };
        let gives_image = matches!(pooling, Pooling::ToWinners | Pooling::ToAll);
        let (cells, others) = if gives_image {
            (window.input_cells(), window.output_cells())
        } else {
            (window.output_cells(), window.input_cells())
        };
        let taps = window.taps() as u32;
        let links = (0..).zip(window.cells()).filter(|&(_, cell)| cell != u32::MAX);
        let links: Vec<_> = links
            .map(|(at, cell)| if gives_image { (cell, [at / taps, at % taps]) } else { (at / taps, [cell, at % taps]) })
            .collect();
        let (mut starts, mut grouped) = (Vec::new(), Vec::new());
        group(cells, links.iter().copied(), &mut starts, &mut grouped);
        let tables = [self.gpu.table(&starts)?, self.gpu.table(grouped.as_flattened())?];
        let function = self.gpu.library(if pooling == Pooling::Max { "pool_largest" } else { "pool_sum" });
        self.recorder(move |frame, queue| {
            let winners =
                frame.step.inputs.get(1).or(frame.step.results.get(1)).map_or(0, |winners| frame.address(winners));
            let (count, [starts, links]) = (frame.result_length(), &tables);
            let sizes = [cells, others, frame.step.results[0].width / cells, count, usize::from(!gives_image)]
                .map(|size| size as u64);
            queue.for_each(
                &function,
                count,
                [frame.target(0), frame.source(0), winners, starts.address, links.address].into_iter().chain(sizes),
            );
            Ok(())
        })
    }

    fn attention(&self, step: &Step) -> Choice {
        let backward = step.op_as::<AttentionGradient>().filter(|_| step.results.len() == 3).map(|op| &op.0);
        let fitting =
            step.op_as::<Attention>().or(backward).filter(|op| step.results[0].width / op.heads <= MOST_HEAD_DEPTH);
        let Some(&op) = fitting else { return Ok(None) };
        let names: &[&str] = if backward.is_some() { &["of_queries", "of_keys_and_values"] } else { &["attend"] };
        let functions: Vec<_> =
            names.iter().map(|name| self.gpu.attention(step.results[0].width / op.heads, name)).collect();
        let mut sides = [Side::default(), Side::default()];
        self.recorder(move |frame, queue| {
            let (context, axes) = (frame.context(), [op.query_axis, op.key_axis]);
            axes.into_iter().zip(&mut sides).for_each(|(axis, side)| list_rows(context, axis, side));
            let summaries = if functions.len() > 1 { queue.scratch(8 * op.heads * sides[0].rows.len())? } else { 0 };
            let lists = [&sides[0].starts, &sides[1].starts, &sides[0].rows, &sides[1].rows];
            queue.reserve(&lists.map(|list| size_of_val(&list[..])))?;
            let [starts, key_starts, rows, key_rows] = lists.map(|list| queue.stage(list));
            let at =
                |operands: &[Operand], index: usize| operands.get(index).map_or(0, |operand| frame.address(operand));
            let buffers = [0, 1, 2, 3]
                .map(|index| at(&frame.step.inputs, index))
                .into_iter()
                .chain([0, 1, 2].map(|index| at(&frame.step.results, index)));
            let arguments =
                buffers.chain([summaries, starts?, key_starts?, rows?, key_rows?, op.heads as u64, op.causal.into()]);
            for (function, axis) in functions.iter().zip(axes) {
                let grid = [context.sequences() * op.heads, context.layout(axis).longest().div_ceil(ATTENTION_TILE)];
                queue.launch(function, grid, 4 * ATTENTION_TILE, arguments.clone());
            }
            Ok(())
        })
    }

    fn route(&self, step: &Step) -> Choice {
        let Some(&route) =
            step.op_as::<Route>().filter(|route| !step.results[0].ty.sparse && route.link != Link::Chosen)
        else {
            return Ok(None);
        };
        let (width, look_up) = (route.width(&step.results[0].ty), self.gpu.library("look_up"));
        let (mut partners, mut starts, mut sources, mut staged) = (Vec::new(), Vec::new(), Vec::new(), (0, 0));
        self.recorder(move |frame, queue| {
            let is_first = frame.window.as_ref().is_none_or(|window| window.turn == 0);
            if is_first {
                route.partners(frame.context(), frame.unwindowed().rows(route.walker), &[], &mut partners)?;
            }
            let count = frame.result_length();
            if route.spills {
                group(
                    count / width,
                    partners.iter().copied().zip(0u32..).filter(|&(partner, _)| partner != u32::MAX),
                    &mut starts,
                    &mut sources,
                );
                queue.reserve(&[size_of_val(&starts[..]), size_of_val(&sources[..])])?;
                let arguments = [
                    frame.target(0),
                    frame.source(0),
                    queue.stage(&starts)?,
                    queue.stage(&sources)?,
                    0,
                    width as u64,
                    count as u64,
                ];
                queue.for_each(&look_up, count, arguments);
                return Ok(());
            }
            // The time steps of a recurrence share one list.
            if is_first || staged.1 != queue.batch_number() {
                staged = (queue.stage(&partners)?, queue.batch_number());
            }
            queue.copy(
                frame.target(0),
                frame.unwindowed().source(0),
                staged.0 + 4 * frame.rows(route.walker).start as u64,
                count,
                width,
            );
            Ok(())
        })
    }

    fn sparse(&self, step: &Step) -> Choice {
        let Some(&op) = step.op_as::<Sparse>() else { return Ok(None) };
        let (first, has_table) = (&step.inputs[0], matches!(op, Sparse::LookUp | Sparse::AddToTable));
        if has_table && step.inputs[step.inputs.len() - 1].width != first.ty.shape[0] {
            return Ok(None);
        }
        let width = if has_table { first.ty.shape[1] } else { first.width } as u64;
        let [look_up, note, add_to_table, dot, add_scaled] =
            ["look_up", "note_entries", "add_to_table", "sparse_dot", "add_scaled"].map(|name| self.gpu.library(name));
        let notes = self.gpu.table(&vec![0; if op == Sparse::AddToTable { 2 * first.ty.shape[0] } else { 1 }])?;
        self.recorder(move |frame, queue| {
            let ((stream, rows), result, count) = (frame.sparse(), frame.target(0), frame.result_length());
            if op == Sparse::Argmax {
                return fill(frame, queue, |row| stream.sparse_argmax(rows.start + row) as f32);
            }
            let (Some(pattern), Values::F32(values)) = (&stream.pattern, &stream.values) else {
                unreachable!("tuned plans hold f32")
            };
            let [all_starts, indices, values] =
                queue.stage_once([&pattern.starts, &pattern.indices, bytemuck::cast_slice(values)])?;
            let (starts, first, row_count) = (all_starts + 4 * rows.start as u64, frame.source(0), rows.len() as u64);
            if matches!(op, Sparse::AddToTable | Sparse::AddScaled) {
                queue.copy(result, first, 0, count, 1);
            }
            match op {
                Sparse::LookUp => {
                    queue.for_each(&look_up, count, [result, first, starts, indices, values, width, count as u64])
                }
                Sparse::Dot => queue.for_each(&dot, count, [result, first, starts, indices, values, width, row_count]),
                Sparse::AddScaled => queue.for_each(
                    &add_scaled,
                    rows.len(),
                    [result, frame.source(1), starts, indices, values, width, row_count],
                ),
                _ => {
                    // The grid need not cover the entries, so it can stay the same while their number varies.
                    let (entries, notes) = (pattern.indices.len().next_power_of_two(), &notes);
                    queue.for_each(&note, entries, [notes.address, starts, indices, row_count]);
                    queue.for_each(
                        &add_to_table,
                        (32 * entries).min(THREADS << 12),
                        [result, frame.source(1), notes.address, starts, indices, values, row_count, width],
                    );
                }
            }
            Ok(())
        })
    }

    fn dial(&self, step: &Step) -> Choice {
        let Some(Dial(value)) = step.op_as::<Dial>().cloned() else { return Ok(None) };
        self.recorder(move |frame, queue| fill(frame, queue, |row| value(frame.context(), row) as f32))
    }

    fn random(&self, step: &Step) -> Choice {
        let Some(&random) = step.op_as::<Random>() else { return Ok(None) };
        let uniform = self.gpu.library("uniform");
        self.recorder(move |frame, queue| {
            let (rows, count) = (frame.step.task.rows, frame.result_length());
            let (address, keys) = queue.stage_with::<u64>(frame.rows(rows).len())?;
            keys.iter_mut().enumerate().for_each(|(row, key)| *key = random.key(frame.context(), rows, row));
            queue.for_each(
                &uniform,
                count,
                [frame.target(0), address, frame.step.results[0].width as u64, count as u64],
            );
            Ok(())
        })
    }
}

/// Has the host compute the step's result.
fn fill(frame: &Frame, queue: &mut Queue, value: impl Fn(usize) -> f32) -> Result<()> {
    let (address, memory) = queue.stage_with(frame.result_length())?;
    memory.iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
    queue.copy(frame.target(0), address, 0, frame.result_length(), 1);
    Ok(())
}

/// Sorts items by their keys, which are below `keys`, keeping their order. Those of key `k` end up at `starts[k]..starts[k + 1]`.
fn group<T: Copy + Default>(
    keys: usize,
    items: impl Iterator<Item = (u32, T)> + Clone,
    starts: &mut Vec<u32>,
    grouped: &mut Vec<T>,
) {
    starts.clear();
    starts.resize(keys + 2, 0);
    items.clone().for_each(|(key, _)| starts[key as usize + 2] += 1);
    (1..starts.len()).for_each(|key| starts[key] += starts[key - 1]);
    grouped.resize(starts[keys + 1] as usize, T::default());
    for (key, item) in items {
        grouped[starts[key as usize + 1] as usize] = item;
        starts[key as usize + 1] += 1;
    }
    starts.pop();
}
