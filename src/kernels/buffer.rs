//! Memory that candle owns and kernels write in place.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::{CpuStorage, DType, Device, InplaceOp1, Layout, Tensor, WithDType};

use crate::diag::{Error, Result};

/// Buffers start on a cache line, so that no vector load straddles two.
const ALIGNMENT: usize = 64;

/// A flat tensor with its address. Clones share the memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    tensor: Tensor,
    address: usize,
    length: usize,
}

impl Buffer {
    pub fn zeros(count: usize, dtype: DType, device: &Device) -> Result<Self> {
        match (device, dtype) {
            (Device::Cpu, DType::F64) => Self::filled::<f64>(count, |_| Ok(())),
            (Device::Cpu, _) => Self::filled::<f32>(count, |_| Ok(())),
            _ => {
                let zeros = Tensor::zeros(count.max(1), dtype, device)
                    .map_err(|error| lack_of_memory(count, dtype, &format!("the GPU ({error})")))?;
                Self::of(zeros.narrow(0, 0, count)?)
            }
        }
    }

    /// A buffer on the CPU, which `fill` gets as zeros.
    pub fn filled<T: WithDType + bytemuck::Zeroable>(
        count: usize,
        fill: impl FnOnce(&mut [T]) -> Result<()>,
    ) -> Result<Self> {
        // Large allocations all begin alike within a page. A pass over many would then crowd a few cache sets.
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let stagger =
            if count < 1 << 12 { 0 } else { TURN.fetch_add(5, Ordering::Relaxed) % 64 * ALIGNMENT / size_of::<T>() };
        let zeros = bytemuck::allocation::try_zeroed_vec::<T>(count.saturating_add(ALIGNMENT + stagger));
        let mut values = zeros.map_err(|()| lack_of_memory(count, T::DTYPE, "this machine"))?;
        prefer_huge_pages(&mut values);
        let (start, length) = (values.as_ptr().align_offset(ALIGNMENT) + stagger, values.len());
        fill(&mut values[start..start + count])?;
        Self::of(Tensor::from_vec(values, length, &Device::Cpu)?.narrow(0, start, count)?)
    }

    fn of(tensor: Tensor) -> Result<Self> {
        let probe = Address::default();
        tensor.inplace_op1(&probe)?;
        Ok(Self { length: tensor.elem_count(), tensor, address: probe.0.get() })
    }

    /// This buffer if it is on `device`, else a copy there.
    pub fn on(self, device: &Device) -> Result<Self> {
        if self.tensor.device().same_device(device) {
            return Ok(self);
        }
        let moved = Self::zeros(self.len(), self.tensor.dtype(), device)?;
        moved.write(0, &self.tensor)?;
        Ok(moved)
    }

    pub fn tensor(&self) -> &Tensor {
        &self.tensor
    }

    pub fn len(&self) -> usize {
        self.length
    }

    /// Of the first element, in the memory of the buffer's device.
    pub fn address(&self) -> usize {
        self.address
    }

    /// Copies `value`, which may be a view of this buffer, to the elements from `offset` on.
    pub fn write(&self, offset: usize, value: &Tensor) -> Result<()> {
        if value.elem_count() > 0 {
            let own = value.force_contiguous()?.flatten_all()?.to_device(self.tensor.device())?;
            self.tensor.slice_set(&own, 0, offset)?;
        }
        Ok(())
    }

    pub fn region(&self) -> Region<'_> {
        assert!(
            self.tensor.device().is_cpu() && self.tensor.dtype() == DType::F32,
            "tuned kernels are for f32 on the CPU"
        );
        Region { start: std::ptr::with_exposed_provenance_mut(self.address), length: self.len(), owner: PhantomData }
    }
}

fn lack_of_memory(count: usize, dtype: DType, place: &str) -> Error {
    let mebibytes = count.saturating_mul(dtype.size_in_bytes()) >> 20;
    Error::run(format!("there is no room for {count} more numbers ({mebibytes} MiB) in the memory of {place}"))
        .hint("try a smaller network")
}

/// Random access to a large table, as an embedding's, is bound by page-table walks otherwise.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
pub(super) fn prefer_huge_pages<T>(values: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = values.as_mut_ptr().cast::<u8>();
        let (skipped, bytes) = (start.align_offset(HUGE_PAGE), size_of_val(values));
        if bytes >= skipped + HUGE_PAGE {
            // SAFETY: the range lies inside the slice, and this advice changes no contents.
            unsafe {
                libc::madvise(start.add(skipped).cast(), (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
            };
        }
    }
}

/// Finds a tensor's address by way of an in-place op, which is what grants write access.
#[derive(Default)]
struct Address(Cell<usize>);

impl InplaceOp1 for Address {
    fn name(&self) -> &'static str {
        "address"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, layout: &Layout) -> candle_core::Result<()> {
        self.0.set(match storage {
            CpuStorage::F32(values) => values[layout.start_offset()..].as_mut_ptr().expose_provenance(),
            CpuStorage::F64(values) => values[layout.start_offset()..].as_mut_ptr().expose_provenance(),
            _ => candle_core::bail!("buffers hold f32 or f64"),
        });
        Ok(())
    }

    #[cfg(feature = "cuda")]
    fn cuda_fwd(&self, storage: &mut candle_core::CudaStorage, layout: &Layout) -> candle_core::Result<()> {
        use candle_core::cuda::CudaStorageSlice;
        use cudarc::driver::DevicePtr;
        let (stream, offset) = (storage.device.cuda_stream(), layout.start_offset());
        self.0.set(match &storage.slice {
            CudaStorageSlice::F32(values) => values.device_ptr(&stream).0 as usize + offset * size_of::<f32>(),
            CudaStorageSlice::F64(values) => values.device_ptr(&stream).0 as usize + offset * size_of::<f64>(),
            _ => candle_core::bail!("buffers hold f32 or f64"),
        });
        Ok(())
    }
}

/// A run of f32 that a kernel may read or write from several threads.
///
/// Bounds are checked here. Exclusive access is the planner's invariant: a step's results overlap nothing else that it
/// touches, except where its kernel works in place, and no two steps on the same memory run at once.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    start: *mut f32,
    length: usize,
    owner: PhantomData<&'a [Cell<f32>]>,
}

// SAFETY: kernels give each thread its own elements to write.
unsafe impl Send for Region<'_> {}
// SAFETY: as above.
unsafe impl Sync for Region<'_> {}

impl<'a> From<&'a mut [f32]> for Region<'a> {
    fn from(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), length: values.len(), owner: PhantomData }
    }
}

impl<'a> Region<'a> {
    /// For an operand that the kernel only reads.
    pub(super) fn to_read(values: &'a [f32]) -> Self {
        Self { start: values.as_ptr().cast_mut(), length: values.len(), owner: PhantomData }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.length
    }

    #[inline]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(
            range.start <= range.end && range.end <= self.length,
            "{range:?} is outside a region of {}",
            self.length
        );
        Self { start: self.start.wrapping_add(range.start), length: range.len(), ..self }
    }

    /// Piece number `index` of those with `width` elements.
    #[inline]
    pub fn row(self, index: usize, width: usize) -> Self {
        self.part(index * width..(index + 1) * width)
    }

    #[inline]
    pub(super) fn start(self) -> *mut f32 {
        self.start
    }

    #[inline]
    pub(super) fn read(self) -> &'a [f32] {
        // SAFETY: the region lies in a live allocation, and by the type's invariant nothing writes what a kernel reads.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    #[inline]
    pub(super) fn write(self) -> &'a mut [f32] {
        // SAFETY: as for `read`; each caller writes a part that is its own.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }

    pub fn get(self, index: usize) -> f32 {
        self.part(index..index + 1).read()[0]
    }

    pub fn fill_with(self, value: impl Fn(usize) -> f32) {
        self.write().iter_mut().enumerate().for_each(|(index, element)| *element = value(index));
    }

    pub fn copy_from_slice(self, values: &[f32]) {
        self.write().copy_from_slice(values);
    }

    /// Does nothing if the two are the same memory.
    pub fn copy_from(self, source: Region) {
        if self.start != source.start {
            self.copy_from_slice(source.read());
        }
    }
}
