//! The tuned GPU back end. Its kernels only record commands, which start when the plan flushes them.

mod exchange;
mod gather;
mod kernels;
mod room;

use std::sync::{Arc, Mutex};

use candle_core::{DType, Device};

use self::exchange::Docks;
use self::gather::IndexCheck;
use super::Step;
use super::backend::{Backend, Kernel};
use super::frame::{Frame, Operand};
use crate::diag::{Result, locked};
use crate::graph::Op;
use crate::kernels::cuda::{Address, Gpu, Queue};
use crate::kernels::{Buffer, Half};
use crate::minibatch::Values;

/// For f32 storage only.
pub struct Cuda {
    gpu: Arc<Gpu>,
    half: Option<Half>,
    queue: Arc<Mutex<Queue>>,
    docks: Arc<Mutex<Docks>>,
    /// By the number under which a kernel reports an index that is out of range.
    index_checks: Mutex<Vec<IndexCheck>>,
}

type Choice = Result<Option<Box<dyn Kernel>>>;

impl Cuda {
    pub fn new(gpu: &Arc<Gpu>, half: Option<Half>) -> Result<Self> {
        let (queue, docks) = (Mutex::new(Queue::new(gpu)?).into(), Mutex::new(Docks::new(gpu)).into());
        Ok(Self { gpu: gpu.clone(), half, queue, docks, index_checks: Mutex::default() })
    }

    /// A kernel that tells the queue which buffers its step uses, and then records.
    fn recorder(&self, mut record: impl FnMut(&Frame, &mut Queue) -> Result<()> + Send + 'static) -> Choice {
        let queue = self.queue.clone();
        Ok(Some(Box::new(move |frame: &Frame| {
            let mut queue = locked(&queue);
            let buffer = |operand| frame.buffer_address(operand);
            queue.begin_step(frame.step.inputs.iter().filter_map(buffer), frame.step.results.iter().filter_map(buffer));
            record(frame, &mut queue)
        })))
    }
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
            Self::gather,
            Self::dial,
            Self::random,
            Self::exchange,
        ];
        choices.into_iter().find_map(|choice| choice(self, step).transpose()).transpose()
    }

    fn prepare(&self) -> Result<()> {
        locked(&self.docks).end_plan();
        self.gpu.compile()
    }

    fn upload(&mut self, buffer: &Buffer, values: &Values, width: usize, order: &[u32]) -> Result<()> {
        let Values::F32(values) = values else { unreachable!("feeds are checked against the plan's precision") };
        let (mut queue, to) = (locked(&self.queue), buffer.address() as Address);
        queue.reserve(&[size_of_val(&values[..]), size_of_val(order)])?;
        let (from, partners) = (queue.stage(values)?, if order.is_empty() { 0 } else { queue.stage(order)? });
        queue.begin_step([], [to]);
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
        locked(&self.docks).clear_way()?;
        locked(&self.queue).collect(numbers)?;
        self.check_indices()
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let _ = locked(&self.docks).clear_way();
    }
}

impl Frame<'_> {
    /// Stands for all of a dense operand's memory, in the queue's account of what is read and written.
    fn buffer_address(&self, operand: &Operand) -> Option<Address> {
        (!operand.ty.sparse).then(|| self.workspace.buffer(operand).address() as Address)
    }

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

    /// For a kernel that finds only while it runs that it cannot serve. The op's results must be dense.
    fn fall_back(&self, op: &dyn Op, queue: &mut Queue) -> Result<()> {
        queue.flush()?;
        self.run_portably(op, DType::F32, queue.device()).map(drop)
    }
}
