//! Sums across GPUs through NCCL, on a stream of their own.
//!
//! They are never part of a CUDA graph: NCCL needs all workers to capture alike, and their batches differ.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::{Duration, Instant};

use cudarc::driver::result::{free_sync, malloc_sync};
use cudarc::driver::{CudaContext, CudaStream};
use cudarc::nccl::result::{self, NcclError};
use cudarc::nccl::sys::{self, ncclDataType_t::ncclFloat32, ncclRedOp_t};

use super::{Address, Checked, Gpu};
use crate::diag::{Error, Result};
use crate::kernels::Fold;

/// Memory that NCCL sums in. Within a process it may read another GPU's directly, which candle's pool does not allow.
pub struct Dock {
    context: Arc<CudaContext>,
    pub address: Address,
    pub bytes: usize,
}

impl Dock {
    pub fn new(gpu: &Gpu, bytes: usize) -> Result<Self> {
        let context = gpu.stream.context().clone();
        context.bind_to_thread().checked()?;
        // SAFETY: the host never reads it, and kernels only what they have written.
        let address = unsafe { malloc_sync(bytes.max(1)) }.checked()?;
        Ok(Self { context, address, bytes })
    }
}

impl Drop for Dock {
    fn drop(&mut self) {
        // SAFETY: it is ours, and no stream has work on it left.
        let _ = self.context.synchronize().and_then(|()| unsafe { free_sync(self.address) });
    }
}

/// One GPU's place among those that sum together. One thread at a time may use it.
pub struct Ring {
    /// Null once it has been cut off.
    communicator: AtomicPtr<sys::ncclComm>,
    /// Where all other work is.
    main: Arc<CudaStream>,
    stream: Arc<CudaStream>,
}

impl Ring {
    /// One worker makes it, and hands it to all.
    pub fn new_id() -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&result::get_uniqueid().map_err(failure)?.internal).to_vec())
    }

    /// Returns when all have joined.
    pub fn join(gpu: &Gpu, id: &[u8], rank: usize, size: usize) -> Result<Self> {
        let (main, stream) = (gpu.stream.clone(), gpu.stream.context().new_stream().checked()?);
        let id = sys::ncclUniqueId { internal: bytemuck::cast_slice::<u8, c_char>(id).try_into().checked()? };
        let mut communicator = null_mut();
        main.context().bind_to_thread().checked()?;
        // SAFETY: NCCL writes one pointer, and takes the GPU from the thread.
        unsafe { result::comm_init_rank(&mut communicator, size as i32, id, rank as i32) }.map_err(failure)?;
        Ok(Self { communicator: communicator.into(), main, stream })
    }

    fn communicator(&self) -> Result<sys::ncclComm_t> {
        let communicator = Some(self.communicator.load(Ordering::Relaxed)).filter(|pointer| !pointer.is_null());
        communicator.ok_or_else(|| Error::run("a sum over the GPUs has lost a worker"))
    }

    /// Each run has its address and its length, which must be the same on all GPUs.
    pub fn begin(&self, runs: &[(Address, usize, Fold)]) -> Result<()> {
        let (communicator, stream) = (self.communicator()?, self.stream.cu_stream().cast());
        self.stream.join(&self.main).checked()?;
        for &(address, count, fold) in runs.iter().filter(|(_, count, _)| *count > 0) {
            let op = if fold == Fold::Sum { ncclRedOp_t::ncclSum } else { ncclRedOp_t::ncclMax };
            let values = address as *mut c_void;
            // SAFETY: the run is in a dock, which nothing else touches until `finish`. NCCL allows sums in place.
            unsafe { result::all_reduce(values, values, count, ncclFloat32, op, communicator, stream) }
                .map_err(failure)?;
        }
        Ok(())
    }

    pub fn finish(&self) -> Result<()> {
        self.main.join(&self.stream).checked()
    }

    /// Waits for the sums under way, and cuts them off if they take longer than `patience`.
    pub fn end_within(&self, patience: Duration) -> Result<()> {
        let (communicator, started) = (self.communicator()?, Instant::now());
        let end = self.stream.record_event(None).checked()?;
        while !end.is_complete() && started.elapsed() < patience {
            std::thread::sleep(Duration::from_millis(1));
        }
        if !end.is_complete() {
            self.communicator.store(null_mut(), Ordering::Relaxed);
            // SAFETY: it is ours, and is not used again.
            unsafe { result::comm_abort(communicator) }.map_err(failure)?;
        }
        self.communicator().map(drop)
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if let Ok(communicator) = self.communicator() {
            let _ = self.stream.synchronize();
            // SAFETY: it is ours, and has nothing under way.
            let _ = unsafe { result::comm_destroy(communicator) };
        }
    }
}

fn failure(NcclError(code): NcclError) -> Error {
    // SAFETY: NCCL has a static text for each code.
    let cause = unsafe { CStr::from_ptr(sys::ncclGetErrorString(code)) }.to_string_lossy();
    Error::run(format!("NCCL failed: {cause}")).hint("set NCCL_DEBUG=WARN to see why")
}

#[cfg(test)]
mod tests {
    use super::super::Queue;
    use super::*;

    /// With one GPU this still goes through each call.
    #[test]
    fn all_gpus_sum_and_take_the_largest() {
        let (size, id) = (Gpu::list().len(), Ring::new_id().unwrap());
        let work = |rank: usize| -> Result<Vec<f64>> {
            let gpu = Gpu::open(rank)?;
            let (mut queue, dock, mut numbers) = (Queue::new(&gpu)?, Dock::new(&gpu, 12)?, Vec::new());
            gpu.compile()?;
            let ring = Ring::join(&gpu, &id, rank, size)?;
            queue.fill(dock.address, 1.0 + rank as f32, 3);
            queue.flush()?;
            ring.begin(&[(dock.address, 2, Fold::Sum), (dock.address + 8, 1, Fold::Max)])?;
            ring.finish()?;
            queue.post(dock.address, 3, &mut numbers)?;
            queue.collect(&mut numbers).map(|()| numbers)
        };
        let sum = (size * (size + 1) / 2) as f64;
        std::thread::scope(|scope| {
            for thread in (0..size.max(1)).map(|rank| scope.spawn(move || work(rank))).collect::<Vec<_>>() {
                assert_eq!(thread.join().unwrap().unwrap(), [sum, sum, size as f64]);
            }
        });
    }
}
