//! Matrix products through cuBLAS.

use std::ffi::c_void;

use cudarc::cublas::sys::{cublasComputeType_t as Compute, cublasOperation_t as Operation};
use cudarc::cublas::{result, sys};
use cudarc::driver::sys::CUstream;

use super::queue::Action;
use super::{Address, Checked, Queue};
use crate::diag::Result;
use crate::kernels::Half;

/// What NVIDIA recommends for its recent chips.
const WORKSPACE_BYTES: usize = 1 << 25;

/// A contiguous, row-major matrix, or a series of them.
#[derive(Clone, Copy)]
pub struct DeviceMatrix {
    pub address: Address,
    pub rows: usize,
    pub columns: usize,
    pub is_transposed: bool,
}

/// `count` products of a left and a right matrix into a third.
#[derive(Clone, Copy)]
pub struct Gemm {
    pub matrices: [DeviceMatrix; 3],
    pub count: usize,
    /// The format that tensor cores may round operands to. Without one, products are true f32.
    pub half: Option<Half>,
}

impl Gemm {
    pub fn record(self, queue: &mut Queue) -> Result<()> {
        let [left, _, out] = self.matrices;
        if left.rows == 0 {
            // A sum over no rows, or no result at all.
            queue.fill(out.address, 0.0, self.count * out.rows * out.columns);
        } else {
            let workspace = queue.scratch(WORKSPACE_BYTES)?;
            queue.push(Action::Gemm(self), [workspace]);
        }
        Ok(())
    }

    pub(super) fn words(&self) -> impl Iterator<Item = u64> {
        let of_matrices = self.matrices.into_iter().flat_map(|matrix| {
            [matrix.address, matrix.rows as u64, matrix.columns as u64, matrix.is_transposed.into()]
        });
        of_matrices.chain([self.count as u64])
    }
}

pub struct Blas {
    handle: sys::cublasHandle_t,
    stream: CUstream,
}

// SAFETY: a handle may be used from any thread, by one at a time.
unsafe impl Send for Blas {}

impl Blas {
    pub fn new() -> Result<Self> {
        Ok(Self { handle: result::create_handle().checked()?, stream: std::ptr::null_mut() })
    }

    /// # Safety
    /// The matrices and the workspace must be on the device.
    pub unsafe fn multiply(&mut self, gemm: &Gemm, workspace: Address, stream: CUstream) -> Result<()> {
        let [left, right, out] = gemm.matrices;
        let int = |number: usize| i32::try_from(number).checked();
        let operation =
            |matrix: DeviceMatrix| if matrix.is_transposed { Operation::CUBLAS_OP_T } else { Operation::CUBLAS_OP_N };
        let (size, pointer) =
            (|matrix: DeviceMatrix| (matrix.rows * matrix.columns) as i64, |address: Address| address as *mut c_void);
        let compute = match gemm.half {
            None => Compute::CUBLAS_COMPUTE_32F,
            Some(Half::Bf16) => Compute::CUBLAS_COMPUTE_32F_FAST_16BF,
            Some(Half::F16) => Compute::CUBLAS_COMPUTE_32F_FAST_16F,
        };
        let (float, [one, zero]) =
            (sys::cudaDataType_t::CUDA_R_32F, [&1f32, &0f32].map(|number| std::ptr::from_ref(number).cast()));
        // SAFETY: the caller's promise. cuBLAS is column-major, so it is asked for the transposed product.
        unsafe {
            if std::mem::replace(&mut self.stream, stream) != stream {
                result::set_stream(self.handle, stream.cast()).checked()?;
            }
            sys::cublasSetWorkspace_v2(self.handle, pointer(workspace), WORKSPACE_BYTES).result().checked()?;
            #[rustfmt::skip]
            let done = result::gemm_strided_batched_ex(
                self.handle, operation(right), operation(left),
                int(out.columns)?, int(out.rows)?, int(if left.is_transposed { left.rows } else { left.columns })?,
                one, pointer(right.address), float, int(right.columns)?, size(right),
                pointer(left.address), float, int(left.columns)?, size(left),
                zero, pointer(out.address), float, int(out.columns)?, size(out),
                int(gemm.count)?, compute, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            );
            done.checked()
        }
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        let _ = unsafe { result::destroy_handle(self.handle) };
    }
}
