//! Which of the GPU's kernels serves which op, and with what operands.

use super::{Choice, Cuda};
use crate::diag::{Error, Result};
use crate::kernels::Side;
use crate::kernels::cuda::{
    Attender, Convolver, DeviceMatrix, Gemm, Pass, Pooler, Queue, SparseKernels, SparseRows, SweepKernels, TableAdder,
};
use crate::minibatch::Values;
use crate::ops::{
    Attention, AttentionGradient, Convolution, Dial, Link, Pool, Pooling, Product, Random, Route, Sparse, Unknown,
};
use crate::plan::cpu::list_rows;
use crate::plan::frame::{Frame, Operand};
use crate::plan::{Step, Work};

/// The arguments of a kernel take 4 KiB at most.
const MOST_BUFFERS: usize = 500;

impl Cuda {
    pub(super) fn sweeps(&self, step: &Step) -> Choice {
        let Work::Sweeps(sweeps) = &step.task.work else { return Ok(None) };
        if step.inputs.len() + step.results.len() > MOST_BUFFERS {
            let message = format!("on a GPU, one elementwise expression can combine at most {MOST_BUFFERS} values");
            return Err(step.task.origin.blame(Error::input(message)));
        }
        let kernel = |sweep| SweepKernels::new(&self.gpu, sweep, step.inputs.len(), step.results.len());
        let kernels: Vec<_> = sweeps.iter().map(kernel).collect();
        self.recorder(move |frame, queue| {
            let buffers = frame.step.inputs.iter().chain(&frame.step.results).map(|operand| frame.address(operand));
            let rows = frame.rows(frame.step.task.rows).len();
            kernels.iter().for_each(|kernel| kernel.launch(queue, rows, buffers.clone()));
            Ok(())
        })
    }

    pub(super) fn product(&self, step: &Step) -> Choice {
        let (Some(&product), half) = (step.op_as::<Product>(), self.half) else { return Ok(None) };
        self.recorder(move |frame, queue| {
            let (flips, count) = match product {
                Product::Shared { transposed } => ([false, transposed], 1),
                Product::Outer => ([true, false], 1),
                Product::Batched { transpose_left, transpose_right } => {
                    ([transpose_left, transpose_right], frame.rows(frame.step.task.rows).len())
                }
            };
            let matrix = |operand: &Operand, is_transposed| {
                let columns = operand.ty.shape[operand.ty.shape.len() - 1];
                let rows = frame.elements(operand).1.len() / columns / count.max(1);
                DeviceMatrix { address: frame.address(operand), rows, columns, is_transposed }
            };
            let Step { inputs, results, .. } = frame.step;
            let matrices = [matrix(&inputs[0], flips[0]), matrix(&inputs[1], flips[1]), matrix(&results[0], false)];
            Gemm { matrices, count, half }.record(queue)
        })
    }

    pub(super) fn convolution(&self, step: &Step) -> Choice {
        let Some(op) = step.op_as::<Convolution>().cloned() else { return Ok(None) };
        let pass = [Pass::Image, Pass::Filters, Pass::Response][op.unknown as usize];
        let mut convolver = Convolver::new(&self.gpu, &op.filters, pass, self.half.is_some())?;
        self.recorder(move |frame, queue| {
            let (first, second, result) = (frame.source(0), frame.source(1), frame.target(0));
            let (addresses, with_rows) = match op.unknown {
                Unknown::Image => ([result, first, second], 1),
                Unknown::Filters => ([first, result, second], 0),
                Unknown::Response => ([first, second, result], 0),
            };
            let images = frame.rows(frame.step.inputs[with_rows].ty.rows).len();
            if convolver.record(queue, images, addresses)? { Ok(()) } else { frame.fall_back(&op, queue) }
        })
    }

    pub(super) fn pool(&self, step: &Step) -> Choice {
        let Some(Pool { window, pooling }) = step.op_as::<Pool>().filter(|_| step.results.len() <= 2) else {
            return Ok(None);
        };
        let channels = step.results[0].ty.shape[window.0.len()];
        let pooler = match pooling {
            Pooling::Max => Pooler::largest(&self.gpu, window, channels),
            Pooling::FromWinners | Pooling::Sum => Pooler::collecting(&self.gpu, window, channels),
            Pooling::ToWinners | Pooling::ToAll => Pooler::distributing(&self.gpu, window, channels),
        }?;
        self.recorder(move |frame, queue| {
            let winners = frame.step.inputs.get(1).or(frame.step.results.get(1)).map(|winners| frame.address(winners));
            pooler.record(queue, frame.target(0), frame.source(0), winners, frame.result_length());
            Ok(())
        })
    }

    pub(super) fn attention(&self, step: &Step) -> Choice {
        let backward = step.op_as::<AttentionGradient>().filter(|_| step.results.len() == 3).map(|op| &op.0);
        let Some(&op) = step.op_as::<Attention>().or(backward) else { return Ok(None) };
        let attender = Attender::new(&self.gpu, step.results[0].width, op.heads, op.causal, backward.is_some());
        let (Some(attender), mut sides) = (attender, [Side::default(), Side::default()]) else { return Ok(None) };
        self.recorder(move |frame, queue| {
            list_rows(frame.context(), op.query_axis, &mut sides[0]);
            list_rows(frame.context(), op.key_axis, &mut sides[1]);
            let at = |operands: &[Operand], index: usize| operands.get(index).map_or(0, |one| frame.address(one));
            let inputs = std::array::from_fn(|index| at(&frame.step.inputs, index));
            attender.record(queue, &sides, inputs, std::array::from_fn(|index| at(&frame.step.results, index)))
        })
    }

    pub(super) fn route(&self, step: &Step) -> Choice {
        let is_served = |route: &&Route| !step.results[0].ty.sparse && route.link != Link::Chosen;
        let Some(&route) = step.op_as::<Route>().filter(is_served) else { return Ok(None) };
        let (width, mut kernels) = (route.width(&step.results[0].ty), SparseKernels::new(&self.gpu));
        let (mut partners, mut staged) = (Vec::new(), (0, 0));
        self.recorder(move |frame, queue| {
            let is_first = frame.window.as_ref().is_none_or(|window| window.turn == 0);
            if is_first {
                route.partners(frame.context(), frame.unwindowed().rows(route.walker), &[], &mut partners)?;
            }
            let (result, count) = (frame.target(0), frame.result_length());
            if route.spills {
                return kernels.spill(queue, result, frame.source(0), &partners, [count / width, width]);
            }
            // The time steps of a recurrence share one list.
            if is_first || staged.1 != queue.batch_number() {
                staged = (queue.stage(&partners)?, queue.batch_number());
            }
            let own_partners = staged.0 + (size_of::<u32>() * frame.rows(route.walker).start) as u64;
            queue.copy(result, frame.unwindowed().source(0), own_partners, count, width);
            Ok(())
        })
    }

    pub(super) fn sparse(&self, step: &Step) -> Choice {
        let Some(&op) = step.op_as::<Sparse>() else { return Ok(None) };
        let (mut kernels, mut adder) = (SparseKernels::new(&self.gpu), TableAdder::new(&self.gpu));
        self.recorder(move |frame, queue| {
            if op == Sparse::Argmax {
                let (stream, rows) = frame.sparse();
                return fill_on_host(frame, queue, |row| stream.sparse_argmax(rows.start + row) as f32);
            }
            let (x, result, first) = (frame.sparse_rows(), frame.target(0), frame.source(0));
            if matches!(op, Sparse::AddToTable | Sparse::AddScaled) {
                queue.copy(result, first, 0, frame.result_length(), 1);
            }
            let table = || [0, 1].map(|axis| frame.step.inputs[0].ty.shape[axis]);
            match op {
                Sparse::LookUp => kernels.look_up(queue, result, first, &x, table()),
                Sparse::AddToTable => adder.record(queue, result, frame.source(1), &x, table()),
                Sparse::Dot => kernels.dot(queue, result, first, &x),
                _ => kernels.add_scaled(queue, result, frame.source(1), &x),
            }
        })
    }

    pub(super) fn dial(&self, step: &Step) -> Choice {
        let Some(Dial(value)) = step.op_as::<Dial>().cloned() else { return Ok(None) };
        self.recorder(move |frame, queue| {
            let first = frame.rows(frame.step.task.rows).start;
            fill_on_host(frame, queue, |row| value(frame.context(), first + row) as f32)
        })
    }

    pub(super) fn random(&self, step: &Step) -> Choice {
        let Some(&random) = step.op_as::<Random>() else { return Ok(None) };
        let (uniform, kind, width) = (self.gpu.library("uniform"), step.task.rows, step.results[0].width);
        self.recorder(move |frame, queue| {
            let (rows, count) = (frame.rows(kind), frame.result_length());
            let (address, keys) = queue.stage_with::<u64>(rows.len())?;
            keys.iter_mut().zip(rows).for_each(|(key, row)| *key = random.key(frame.context(), kind, row));
            queue.for_each(&uniform, count, [frame.target(0), address, width as u64, count as u64]);
            Ok(())
        })
    }
}

impl<'a> Frame<'a> {
    /// The last input.
    pub(super) fn sparse_rows(&self) -> SparseRows<'a> {
        let ((stream, rows), width) = (self.sparse(), self.step.inputs[self.step.inputs.len() - 1].width);
        let (Some(pattern), Values::F32(values)) = (&stream.pattern, &stream.values) else {
            unreachable!("tuned plans hold f32")
        };
        SparseRows { starts: &pattern.starts, indices: &pattern.indices, values, rows, width }
    }
}

fn fill_on_host(frame: &Frame, queue: &mut Queue, value: impl Fn(usize) -> f32) -> Result<()> {
    let (address, memory) = queue.stage_with(frame.result_length())?;
    memory.iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
    queue.copy(frame.target(0), address, 0, frame.result_length(), 1);
    Ok(())
}
