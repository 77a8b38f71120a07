//! Values that outlive a run of a plan: parameters, running statistics and learner state.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};

use candle_core::{DType, Device, Tensor};
use indexmap::IndexMap;

use super::{Initializer, elements};
use crate::diag::{Result, bail, locked};
use crate::kernels::Buffer;
use crate::seed::Seed;

/// Few enough to stay in the processor's cache.
const PART_ELEMENTS: usize = 1 << 16;

/// The stretches in which a value of `count` elements is copied.
pub fn parts(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(PART_ELEMENTS).map(move |start| start..count.min(start + PART_ELEMENTS))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A learner changes it.
    Parameter,
    /// Only the graph itself, or a pass over the data, changes it.
    Constant,
    /// A constant that goes back to its starting value with each epoch or evaluation pass.
    PassState,
    /// What sequences hand to the next minibatch under truncated back-propagation, with a first axis of lanes.
    Carried,
}

/// A named tensor that takes no memory until it is first read or set.
#[derive(Debug)]
pub struct Stored {
    id: u64,
    pub name: String,
    pub role: Role,
    shape: Vec<usize>,
    dtype: DType,
    init: Initializer,
    seed: Seed,
    buffer: Mutex<Option<Buffer>>,
    timestamp: AtomicU64,
    access: Arc<RwLock<()>>,
}

impl Stored {
    /// Unique in this process.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// How often the value has been set or updated.
    pub fn timestamp(&self) -> u64 {
        self.timestamp.load(Ordering::Relaxed)
    }

    pub fn record_update(&self) {
        self.timestamp.fetch_add(1, Ordering::Relaxed);
    }

    /// The memory itself, initialized and moved to `device` if need be. Hold [`Store::access`] while using it.
    pub fn buffer(&self, device: &Device) -> Result<Buffer> {
        let mut slot = locked(&self.buffer);
        let buffer = match slot.clone() {
            Some(buffer) => buffer,
            None => self.initial()?,
        };
        Ok(slot.insert(buffer.on(device)?).clone())
    }

    fn initial(&self) -> Result<Buffer> {
        let count = elements(&self.shape);
        match self.dtype {
            DType::F64 => Buffer::filled::<f64>(count, |values| self.init.fill(&self.shape, self.seed, values)),
            _ => Buffer::filled::<f32>(count, |values| self.init.fill(&self.shape, self.seed, values)),
        }
    }

    /// A copy on the CPU.
    pub fn value(&self) -> Result<Tensor> {
        Ok(self.part(0, elements(&self.shape))?.reshape(self.shape())?)
    }

    /// A flat copy on the CPU of `length` elements from `start`.
    pub fn part(&self, start: usize, length: usize) -> Result<Tensor> {
        let _reading = self.access.read();
        let device = locked(&self.buffer).as_ref().map_or(Device::Cpu, |buffer| buffer.tensor().device().clone());
        Ok(self.buffer(&device)?.tensor().narrow(0, start, length)?.force_contiguous()?.to_device(&Device::Cpu)?)
    }

    pub fn set_value(&self, value: &Tensor) -> Result<()> {
        if value.dims() != self.shape {
            bail!("`{}` has the shape {:?}, but the value has {:?}", self.name, self.shape, value.dims());
        }
        if value.dtype() != self.dtype {
            bail!("`{}` holds {}, but the value is {}", self.name, self.dtype.as_str(), value.dtype().as_str());
        }
        let flat = value.flatten_all()?;
        self.set_parts(|part| Ok(flat.narrow(0, part.start, part.len())?))
    }

    /// Sets each of [`parts`] to what `read` gives for it, so that no copy of the whole is made.
    pub fn set_parts(&self, read: impl Fn(Range<usize>) -> Result<Tensor>) -> Result<()> {
        let (count, _writing) = (elements(&self.shape), self.access.write());
        let mut slot = locked(&self.buffer);
        let buffer = slot.clone().map_or_else(|| Buffer::zeros(count, self.dtype, &Device::Cpu), Ok)?;
        let written = parts(count).try_for_each(|part| buffer.write(part.start, &read(part)?));
        // Packed copies must notice a change that broke off, too.
        self.record_update();
        written?;
        *slot = Some(buffer);
        Ok(())
    }

    /// Goes back to the starting value.
    pub fn reset(&self) -> Result<()> {
        self.set_value(&self.initial()?.tensor().reshape(self.shape())?)
    }
}

/// Stored values by name, in the order in which they were declared.
#[derive(Debug, Default)]
pub struct Store {
    values: Mutex<IndexMap<String, Arc<Stored>>>,
    /// Kernels use raw memory, so whoever runs a plan holds this: for writing, if the plan assigns.
    pub access: Arc<RwLock<()>>,
}

impl Store {
    /// The value called `name`, which is made if it is new.
    pub fn declare(
        &self,
        name: &str,
        role: Role,
        shape: &[usize],
        dtype: DType,
        init: Initializer,
        seed: Seed,
    ) -> Result<Arc<Stored>> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let mut values = locked(&self.values);
        if let Some(stored) = values.get(name) {
            if stored.shape != shape {
                bail!("`{name}` would need two shapes, {:?} and {shape:?}", stored.shape);
            }
            return Ok(stored.clone());
        }
        init.check(shape)?;
        let stored = Arc::new(Stored {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.into(),
            role,
            shape: shape.into(),
            dtype,
            init,
            seed: seed.named(name),
            buffer: Mutex::default(),
            timestamp: AtomicU64::default(),
            access: self.access.clone(),
        });
        values.insert(name.into(), stored.clone());
        Ok(stored)
    }

    pub fn get(&self, name: &str) -> Option<Arc<Stored>> {
        locked(&self.values).get(name).cloned()
    }

    pub fn remove(&self, name: &str) -> Option<Arc<Stored>> {
        locked(&self.values).shift_remove(name)
    }

    pub fn all(&self) -> Vec<Arc<Stored>> {
        locked(&self.values).values().cloned().collect()
    }
}
