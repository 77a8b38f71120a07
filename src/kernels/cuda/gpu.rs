//! A GPU with the kernels that have been compiled for it. There is one for each device in the process, so that all
//! tensors on it are on the same candle device and stream.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::sync::{Arc, Mutex, OnceLock};

use candle_core::{CudaDevice, Device};
use cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, result, sys};
use cudarc::nvrtc;
use rayon::prelude::*;

use super::{Address, Checked};
use crate::diag::{Error, Result, locked};

/// What every source may use.
const PRELUDE: &str = include_str!("prelude.cu");
const LIBRARY: &str = include_str!("kernels.cu");

/// A kernel, which can be launched after the next [`Gpu::compile`].
#[derive(Clone, Default)]
pub struct Function(Arc<OnceLock<usize>>);

impl Function {
    pub(super) fn handle(&self) -> sys::CUfunction {
        std::ptr::with_exposed_provenance_mut(*self.0.get().expect("a plan compiles its kernels before it runs"))
    }
}

/// Constant numbers on the device.
pub(super) struct Table {
    _memory: CudaSlice<u32>,
    pub address: Address,
}

#[derive(Default)]
struct Module {
    handle: Option<usize>,
    functions: HashMap<String, Function>,
}

pub struct Gpu {
    pub device: Device,
    pub(super) stream: Arc<CudaStream>,
    /// By source.
    modules: Mutex<HashMap<String, Module>>,
}

impl Gpu {
    /// The name and the memory in bytes of each GPU.
    pub fn list() -> Vec<(String, usize)> {
        let describe = |device| {
            // SAFETY: the device comes from the driver.
            let memory = unsafe { result::device::total_mem(device)? };
            Ok::<_, result::DriverError>((result::device::get_name(device)?, memory))
        };
        (0..CudaContext::device_count().unwrap_or(0))
            .map_while(|ordinal| result::device::get(ordinal).and_then(describe).ok())
            .collect()
    }

    pub fn open(ordinal: usize) -> Result<Arc<Self>> {
        static OPEN: Mutex<Vec<(usize, Arc<Gpu>)>> = Mutex::new(Vec::new());
        let mut open = locked(&OPEN);
        if let Some((_, gpu)) = open.iter().find(|(other, _)| *other == ordinal) {
            return Ok(gpu.clone());
        }
        let device = CudaDevice::new_with_stream(ordinal)?;
        let stream = device.cuda_stream();
        // SAFETY: all work on candle's tensors is on this one stream, which orders it.
        unsafe { stream.context().disable_event_tracking() };
        open.push((ordinal, Arc::new(Self { device: Device::Cuda(device), stream, modules: Mutex::default() })));
        Ok(open[open.len() - 1].1.clone())
    }

    pub(super) fn function(&self, source: &str, name: &str) -> Function {
        let mut modules = locked(&self.modules);
        modules.entry(source.into()).or_default().functions.entry(name.into()).or_default().clone()
    }

    /// A kernel of `kernels.cu`.
    pub fn library(&self, name: &str) -> Function {
        self.function(LIBRARY, name)
    }

    /// Tells it from every other GPU, on any machine.
    pub fn uuid(&self) -> Result<[u8; 16]> {
        Ok(bytemuck::cast(self.stream.context().uuid().checked()?.bytes))
    }

    /// `None` unless the device is a GPU that still answers.
    pub fn free_and_total_bytes(device: &Device) -> Option<(usize, usize)> {
        let stream = device.as_cuda_device().ok()?.cuda_stream();
        // Memory that has been freed counts only once the stream has got that far.
        stream.synchronize().and_then(|()| stream.context().mem_get_info()).ok()
    }

    pub(super) fn table(&self, numbers: &[u32]) -> Result<Table> {
        let memory = self.stream.clone_htod(if numbers.is_empty() { &[0][..] } else { numbers }).checked()?;
        let address = memory.device_ptr(&self.stream).0;
        Ok(Table { _memory: memory, address })
    }

    /// Compiles the sources of all functions asked for so far, side by side.
    pub fn compile(&self) -> Result<()> {
        let (major, minor) = self.stream.context().compute_capability().checked()?;
        let mut modules = locked(&self.modules);
        let fresh: Vec<String> =
            modules.iter().filter(|(_, module)| module.handle.is_none()).map(|(source, _)| source.clone()).collect();
        let images = fresh.par_iter().map(|source| compile(source, 10 * major + minor)).collect::<Result<Vec<_>>>();
        let images = images.inspect_err(|_| modules.retain(|_, module| module.handle.is_some()))?;
        self.stream.context().bind_to_thread().checked()?;
        for (source, image) in fresh.into_iter().zip(images) {
            // SAFETY: the image is NVRTC's output for this device. Modules are never unloaded.
            let handle = unsafe { result::module::load_data(image.as_ptr().cast()) }.checked()?;
            modules.entry(source).or_default().handle = Some(handle.expose_provenance());
        }
        for Module { handle, functions } in modules.values() {
            for (name, function) in functions.iter().filter(|(_, function)| function.0.get().is_none()) {
                let module = std::ptr::with_exposed_provenance_mut(handle.unwrap_or_default());
                // SAFETY: the module was loaded above.
                let found = unsafe { result::module::get_function(module, CString::new(name.as_str()).checked()?) }
                    .checked()?;
                function.0.get_or_init(|| found.expose_provenance());
            }
        }
        Ok(())
    }
}

/// Machine code for the architecture, such as 90. This needs no GPU.
pub(super) fn compile(source: &str, architecture: i32) -> Result<Vec<u8>> {
    let text = CString::new(format!("{PRELUDE}\n{source}")).checked()?;
    let program = nvrtc::result::create_program(&text, None).checked()?;
    // SAFETY: the program lives until it is destroyed here, and the image has the size that NVRTC names.
    unsafe {
        let compiled = nvrtc::result::compile_program(
            program,
            &[format!("--gpu-architecture=sm_{architecture}"), "--ftz=true".into()],
        );
        let image = compiled.and_then(|()| {
            let mut size = 0;
            nvrtc::sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut image = vec![0u8; size];
            nvrtc::sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result().map(|()| image)
        });
        let log = nvrtc::result::get_program_log(program).checked()?;
        nvrtc::result::destroy_program(program).checked()?;
        image.map_err(|error| {
            Error::run(format!(
                "a kernel does not compile for this GPU ({error}): {}",
                CStr::from_ptr(log.as_ptr()).to_string_lossy()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_written_kernels_compile() {
        for source in [LIBRARY, super::super::gather::SOURCE, super::super::sparse::SOURCE] {
            assert!(!compile(source, 90).unwrap().is_empty());
        }
    }
}
