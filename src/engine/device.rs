//! Where a network computes: the CPU, or one of the GPUs.

use std::fmt;

use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::kernels::Isa;
#[cfg(feature = "cuda")]
use crate::kernels::cuda::Gpu;
use crate::plan::{Backend, Portable, Tuned};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    #[default]
    Cpu,
    Cuda(usize),
}

impl std::str::FromStr for Device {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.strip_prefix("cuda:").and_then(|number| number.parse().ok());
        match text {
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => number.map(Self::Cuda).ok_or("a device is `cpu`, `cuda` or `cuda:N`".into()),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Cuda(number) => write!(f, "cuda:{number}"),
        }
    }
}

impl Device {
    /// Each that this build can use on this machine, with a description.
    pub fn available() -> Vec<(Self, String)> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let cpu = (Self::Cpu, format!("{cores} cores, {}", Isa::available()[0].name()));
        #[cfg(feature = "cuda")]
        let gpus = Gpu::list().into_iter().map(|(name, bytes)| format!("{name}, {} GiB", bytes >> 30));
        #[cfg(not(feature = "cuda"))]
        let gpus = std::iter::empty();
        [cpu].into_iter().chain((0..).map(Self::Cuda).zip(gpus)).collect()
    }

    /// There is no quiet fallback to the CPU.
    pub(super) fn check_present(self) -> Result<()> {
        if self == Self::Cpu || Self::available().iter().any(|&(device, _)| device == self) {
            Ok(())
        } else if cfg!(feature = "cuda") {
            Err(Error::input(format!("there is no GPU `{self}` here"))
                .hint("`tallow devices` lists those that NVIDIA's driver shows; or use `--device cpu`"))
        } else {
            Err(Error::input("this build of Tallow has no CUDA support")
                .hint("build one with `scripts/build-cuda`, or use `--device cpu`"))
        }
    }

    /// Tuned kernels are for f32 storage; without an instruction set, or in f64, candle's own ops run.
    pub(super) fn backend(self, isa: Option<Isa>, dtype: DType) -> Result<Box<dyn Backend>> {
        Ok(match (self, isa.filter(|_| dtype != DType::F64)) {
            #[cfg(feature = "cuda")]
            (Self::Cuda(number), None) => Box::new(Portable(Gpu::open(number)?.device.clone())),
            #[cfg(feature = "cuda")]
            (Self::Cuda(number), Some(_)) => {
                Box::new(crate::plan::Cuda::new(&Gpu::open(number)?, crate::ops::half_of(dtype))?)
            }
            (_, None) => Box::new(Portable(candle_core::Device::Cpu)),
            (_, Some(isa)) => Box::new(Tuned(isa)),
        })
    }
}
