//! Gets the host's data for a batch of commands to the GPU in one copy, while earlier batches still run.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DevicePtr, result};

use super::{Address, Checked};
use crate::diag::Result;

/// How many batches may be under way.
const BAYS: usize = 3;

/// Host memory that the GPU can copy from and to on its own.
pub struct Pinned {
    start: *mut u8,
    pub bytes: usize,
}

// SAFETY: it is plain memory with one owner.
unsafe impl Send for Pinned {}

impl Pinned {
    pub fn new(bytes: usize) -> Result<Self> {
        // SAFETY: the memory is zeroed before anything reads it.
        unsafe {
            let start = result::malloc_host(bytes, 0).checked()?.cast::<u8>();
            start.write_bytes(0, bytes);
            Ok(Self { start, bytes })
        }
    }

    /// The owner knows which parts a copy may still be using.
    pub fn contents(&mut self) -> &mut [u8] {
        // SAFETY: the memory is initialized and ours.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it came from `malloc_host`, and freeing waits for copies.
        let _ = unsafe { result::free_host(self.start.cast()) };
    }
}

/// Memory on the GPU that starts as zeros.
pub struct Area {
    memory: CudaSlice<u8>,
    pub address: Address,
    pub bytes: usize,
}

impl Area {
    pub(super) fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self> {
        let memory = stream.alloc_zeros::<u8>(bytes.max(1)).checked()?;
        let address = memory.device_ptr(stream).0;
        Ok(Self { memory, address, bytes })
    }

    /// Waits for its contents, and leaves zeros.
    pub(super) fn take(&mut self, stream: &Arc<CudaStream>) -> Result<Vec<u8>> {
        let contents = stream.clone_dtoh(&self.memory).checked()?;
        stream.memset_zeros(&mut self.memory).and_then(|()| stream.synchronize()).checked().map(|()| contents)
    }
}

struct Bay {
    host: Pinned,
    device: Area,
    copied: CudaEvent,
    consumed: CudaEvent,
}

pub struct Staging {
    stream: Arc<CudaStream>,
    copier: Arc<CudaStream>,
    bays: Vec<Bay>,
    /// How many batches have been sent. What was staged in an earlier one is gone.
    pub batch: usize,
    used: usize,
}

impl Staging {
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        let mut staging = Self {
            stream: stream.clone(),
            copier: stream.context().new_stream().checked()?,
            bays: Vec::new(),
            batch: 0,
            used: 0,
        };
        staging.resize(1 << 20).map(|()| staging)
    }

    /// Sizes are rounded up, so that addresses, and with them whole batches, repeat although sizes vary a little.
    pub fn room_for(bytes: usize) -> usize {
        bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(256))
    }

    pub fn capacity(&self) -> usize {
        self.bays[0].host.bytes
    }

    pub fn free(&self) -> usize {
        self.capacity() - self.used
    }

    /// Nothing may be staged.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        let event = || self.stream.context().new_event(None).checked();
        let bay = |_| {
            Ok(Bay {
                host: Pinned::new(bytes)?,
                device: Area::new(&self.stream, bytes)?,
                copied: event()?,
                consumed: event()?,
            })
        };
        let bays = (0..BAYS).map(bay).collect::<Result<_>>()?;
        self.stream.synchronize().checked()?;
        self.bays = bays;
        Ok(())
    }

    /// Where `count` items will be on the GPU, and the memory to write them to.
    pub fn stage<T: bytemuck::Pod>(&mut self, count: usize) -> Result<(Address, &mut [T])> {
        let (bay, start, bytes) = (&mut self.bays[self.batch % BAYS], self.used, count * size_of::<T>());
        if start == 0 {
            bay.consumed.synchronize().checked()?;
        }
        self.used += Self::room_for(bytes);
        Ok((
            bay.device.address + start as u64,
            bytemuck::cast_slice_mut(&mut bay.host.contents()[start..start + bytes]),
        ))
    }

    /// Has `consume` start the batch's commands, which then wait for its data.
    pub fn send(&mut self, consume: impl FnOnce() -> Result<()>) -> Result<()> {
        let (bay, used) = (&mut self.bays[self.batch % BAYS], std::mem::take(&mut self.used));
        if used == 0 {
            return consume();
        }
        self.batch += 1;
        // SAFETY: both sides have the size, and neither is touched again before `consumed`.
        unsafe { result::memcpy_htod_async(bay.device.address, &bay.host.contents()[..used], self.copier.cu_stream()) }
            .checked()?;
        bay.copied.record(&self.copier).checked()?;
        self.stream.wait(&bay.copied).checked()?;
        consume()?;
        bay.consumed.record(&self.stream).checked()
    }
}
