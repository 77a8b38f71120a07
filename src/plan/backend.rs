//! What a device contributes to a plan. A step that it has no kernel for runs on candle's own ops, in the same plan.

use candle_core::{DType, Device, Tensor};

use super::Step;
use super::frame::Frame;
use crate::diag::Result;
use crate::kernels::Buffer;
use crate::minibatch::Values;

pub trait Kernel: Send {
    fn run(&mut self, frame: &Frame) -> Result<()>;

    /// If there is one, it serves for all windows in place of `run`.
    fn piecewise(&mut self) -> Option<&mut dyn Piecewise> {
        None
    }
}

/// A kernel that several threads can run at once, each on its own windows.
pub trait Piecewise: Send + Sync {
    /// Comes before the windows of a run. Like `end`, it may touch only the operands that have no rows.
    fn begin(&mut self, _frame: &Frame, _shares: usize) -> Result<()> {
        Ok(())
    }

    fn piece(&self, frame: &Frame) -> Result<()>;

    fn end(&mut self, _frame: &Frame) {}

    /// Runs on all rows, with no window.
    fn whole(&mut self, frame: &Frame) -> Result<()> {
        self.piece(frame)
    }
}

impl<F: Fn(&Frame) -> Result<()> + Send + Sync> Piecewise for F {
    fn piece(&self, frame: &Frame) -> Result<()> {
        self(frame)
    }
}

impl<F: FnMut(&Frame) -> Result<()> + Send> Kernel for F {
    fn run(&mut self, frame: &Frame) -> Result<()> {
        self(frame)
    }
}

pub trait Backend: Send {
    fn device(&self) -> &Device;

    /// Whether elementwise nodes are to be fused. The back end must then have a kernel for every sweep.
    fn fuses(&self) -> bool;

    /// Whether steps are to be grouped so that their values stay in a core's cache, and steady values kept for it.
    fn has_caches(&self) -> bool {
        false
    }

    fn kernel(&self, step: &Step) -> Result<Option<Box<dyn Kernel>>>;

    /// Makes the kernels given out so far ready to run.
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Fills the rows of `buffer` with those of `values`: row `i` with row `order[i]`, or in order if that is empty.
    fn upload(&mut self, buffer: &Buffer, values: &Values, width: usize, order: &[u32]) -> Result<()> {
        let tensor = match values {
            Values::F32(values) => Tensor::from_slice(values, (values.len() / width, width), &Device::Cpu)?,
            Values::F64(values) => Tensor::from_slice(values, (values.len() / width, width), &Device::Cpu)?,
        };
        buffer.write(
            0,
            &if order.is_empty() { tensor } else { tensor.index_select(&Tensor::new(order, &Device::Cpu)?, 0)? },
        )
    }

    /// Starts whatever work is still queued, so that candle's ops come after it.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Has the first `count` elements of `buffer` appended to `numbers`, at the latest by the next [`Backend::collect`].
    fn post(&mut self, buffer: &Buffer, count: usize, numbers: &mut Vec<f64>) -> Result<()> {
        numbers.extend(buffer.tensor().narrow(0, 0, count)?.to_dtype(DType::F64)?.to_vec1::<f64>()?);
        Ok(())
    }

    fn collect(&mut self, _numbers: &mut Vec<f64>) -> Result<()> {
        Ok(())
    }
}

/// candle's own ops alone: any dtype, any device.
pub struct Portable(pub Device);

impl Backend for Portable {
    fn device(&self) -> &Device {
        &self.0
    }

    fn fuses(&self) -> bool {
        false
    }

    fn kernel(&self, _: &Step) -> Result<Option<Box<dyn Kernel>>> {
        Ok(None)
    }
}
