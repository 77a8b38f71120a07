//! Kernels for NVIDIA GPUs: cuBLAS, cuDNN and NCCL, a few of our own in the `.cu` files, and sweeps compiled at run time.
//!
//! Everything is addressed by raw device pointers into candle's tensors, and goes through a [`Queue`]. Nothing uses
//! floating-point atomics, so results do not depend on how the GPU schedules its threads.

mod attention;
mod blas;
mod conv;
mod dnn;
mod gather;
mod gpu;
mod nccl;
mod pool;
mod queue;
mod replay;
mod source;
mod sparse;
mod staging;

pub use attention::Attender;
pub use blas::{DeviceMatrix, Gemm};
pub use conv::{Convolver, Pass};
pub use gather::{Gatherer, Gathering};
pub use gpu::{Function, Gpu};
pub use nccl::{Dock, Ring};
pub use pool::Pooler;
pub use queue::{Queue, Stray};
pub use source::SweepKernels;
pub use sparse::{SparseKernels, SparseRows, TableAdder};

use crate::diag::{Error, Result};

/// An address in the GPU's memory.
pub type Address = u64;

/// Turns the errors of NVIDIA's libraries into ours.
trait Checked<T> {
    fn checked(self) -> Result<T>;
}

impl<T, E: std::fmt::Debug> Checked<T> for Result<T, E> {
    fn checked(self) -> Result<T> {
        self.map_err(|error| match Error::run(format!("the GPU failed: {error:?}")) {
            error if is_lack_of_memory(&error) => error.hint("`nvidia-smi` shows what else uses its memory"),
            error => error,
        })
    }
}

/// Whether the driver or a library has run out of memory. Through candle, only the text of their status arrives.
pub fn is_lack_of_memory(error: &Error) -> bool {
    let tells = |message: &str| ["CUDA_ERROR_OUT_OF_MEMORY", "ALLOC_FAILED"].iter().any(|name| message.contains(name));
    error.diagnostics.iter().any(|diagnostic| tells(&diagnostic.message))
}
