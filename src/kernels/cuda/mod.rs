//! Kernels for NVIDIA GPUs: cuBLAS and cuDNN, a few of our own in `kernels.cu`, and sweeps compiled at run time.
//!
//! Everything is addressed by raw device pointers into candle's tensors, and goes through a [`Queue`]. Nothing uses
//! floating-point atomics, so results do not depend on how the GPU schedules its threads.

mod blas;
mod dnn;
mod gpu;
mod queue;
mod replay;
mod source;
mod staging;

pub use blas::{DeviceMatrix, Gemm};
pub use dnn::{Convolution, Pass};
pub use gpu::{Function, Gpu};
pub use queue::{Queue, THREADS};
pub use source::SweepKernels;

use crate::diag::{Error, Result};

/// An address in the GPU's memory.
pub type Address = u64;

/// Turns the errors of NVIDIA's libraries into ours.
trait Checked<T> {
    fn checked(self) -> Result<T>;
}

impl<T, E: std::fmt::Debug> Checked<T> for Result<T, E> {
    fn checked(self) -> Result<T> {
        self.map_err(|error| Error::run(format!("the GPU failed: {error:?}")))
    }
}
