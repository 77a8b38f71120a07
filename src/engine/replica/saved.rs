//! The learner's part of a checkpoint of several workers. The names are a stored format.
//!
//! It is that of one worker, so that any number can go on from it, with these tensors besides:
//!
//! | name | content |
//! | --- | --- |
//! | `workers` | how many there were, and the samples of the block under way |
//! | `velocity.P` | block momentum's, for the parameter `P` |
//! | `worker.K.residual.NAME` | what quantizing has lost on worker `K` |
//! | `worker.K.model.V`, `worker.K.state.NAME` | its own model and learner under block momentum |

use std::collections::HashMap;

use candle_core::safetensors::{SliceSafetensors, load_buffer};
use candle_core::{Device, Tensor};

use super::Replica;
use crate::diag::Result;
use crate::engine::Stepper;
use crate::network::{Content, TensorFile};

const WORKERS: &str = "workers";
const VELOCITY: &str = "velocity.";
const RESIDUAL: &str = "residual.";
const MODEL: &str = "model.";
const STATE: &str = "state.";

type Contents = Vec<(String, Content)>;

fn of_worker(rank: usize, name: &str) -> String {
    format!("worker.{rank}.{name}")
}

impl Replica {
    /// As [`Stepper::state`]. All workers call it, and the leader's file has the state of all.
    pub fn state(&self, stepper: &Stepper, owners: &[usize]) -> Result<TensorFile> {
        let (mut contents, carried) = (stepper.contents()?, stepper.session.carried());
        if self.is_like_the_others() && carried.is_empty() {
            return TensorFile::new(contents, None);
        }
        let own = TensorFile::new(self.private_contents(stepper)?, None)?.to_bytes()?;
        let parts = self.team.gather_at_leader(&own)?;
        if !self.team.leads() {
            return TensorFile::new(contents, None);
        }
        let parts = parts.into_iter().map(|bytes| Ok(load_buffer(&bytes, &Device::Cpu)?));
        let mut parts: Vec<HashMap<String, Tensor>> = parts.collect::<Result<_>>()?;
        for (name, content) in contents.iter_mut().filter(|(name, _)| carried.iter().any(|one| one.name == *name)) {
            let lanes: Vec<Tensor> = parts.iter_mut().filter_map(|part| part.remove(name)).collect();
            *content = Content::Fixed(interleaved(&lanes, owners)?);
        }
        for (rank, part) in parts.into_iter().enumerate() {
            contents.extend(part.into_iter().map(|(name, tensor)| (of_worker(rank, &name), Content::Fixed(tensor))));
        }
        let velocities = self.block.iter().flat_map(|block| &block.velocities);
        contents.extend(velocities.map(|(name, tensor)| (format!("{VELOCITY}{name}"), Content::Fixed(tensor.clone()))));
        if !self.is_like_the_others() {
            let counts = [self.team.size() as i64, self.block.as_ref().map_or(0, |block| block.samples as i64)];
            contents.push((WORKERS.into(), Content::Fixed(Tensor::new(&counts, &Device::Cpu)?)));
        }
        TensorFile::new(contents, None)
    }

    /// What this worker has and the others lack.
    fn private_contents(&self, stepper: &Stepper) -> Result<Contents> {
        let carried = stepper.session.carried();
        let mut contents: Contents =
            carried.iter().map(|one| (one.name.clone(), Content::Stored(one.clone()))).collect();
        if let Some(residuals) = &self.residuals {
            for (name, values) in residuals.all().iter().filter(|(_, values)| !values.is_empty()) {
                contents.push((format!("{RESIDUAL}{name}"), Content::Fixed(Tensor::new(&values[..], &Device::Cpu)?)));
            }
        }
        if let Some(block) = &self.block {
            for name in &block.changing {
                contents.push((format!("{MODEL}{name}"), Content::Fixed(self.network.variable(name)?.value()?)));
            }
            let state = stepper.contents()?.into_iter().filter(|(name, _)| carried.iter().all(|one| one.name != *name));
            contents.extend(state.map(|(name, content)| (format!("{STATE}{name}"), content)));
        }
        Ok(contents)
    }

    /// The number of workers that a saved state has residuals or a block of, if it has any.
    pub fn workers_of(state: &[u8]) -> Result<Option<usize>> {
        Ok(counts(&SliceSafetensors::new(state)?)?.map(|(workers, _)| workers))
    }

    /// Takes this worker's own part of the bytes of [`Replica::state`], if there were as many workers as now. The stepper
    /// has restored the common part before this replica was made.
    pub fn restore(&mut self, stepper: &mut Stepper, state: &[u8]) -> Result<()> {
        let file = SliceSafetensors::new(state)?;
        let Some((_, samples)) = counts(&file)?.filter(|&(workers, _)| workers == self.team.size()) else {
            return Ok(());
        };
        let under = |prefix: &str| -> Result<HashMap<String, Tensor>> {
            let names = file.tensors().into_iter().filter_map(|(name, _)| Some(name.strip_prefix(prefix)?.to_owned()));
            names.map(|name| Ok((name.clone(), file.load(&format!("{prefix}{name}"), &Device::Cpu)?))).collect()
        };
        let own = |part: &str| under(&of_worker(self.team.rank(), part));
        if let Some(residuals) = &self.residuals {
            for (name, values) in own(RESIDUAL)? {
                residuals.all().insert(name, values.to_vec1()?);
            }
        }
        let (model, state) = (own(MODEL)?, own(STATE)?);
        if let Some(block) = self.block.as_mut().filter(|_| !model.is_empty()) {
            (block.samples, block.velocities) = (samples, under(VELOCITY)?.into_iter().collect());
            model.iter().try_for_each(|(name, value)| self.network.variable(name)?.set_value(value))?;
            stepper.restore_from(|name| Ok(state.get(name).cloned()))?;
        }
        Ok(())
    }
}

fn counts(file: &SliceSafetensors) -> Result<Option<(usize, u64)>> {
    let counts = file.get(WORKERS).is_ok().then(|| file.load(WORKERS, &Device::Cpu)?.to_vec1::<i64>()).transpose()?;
    Ok(counts.as_deref().and_then(<[i64]>::first_chunk).map(|&[workers, samples]| (workers as usize, samples as u64)))
}

/// The rows `rows` of `tensor`, and zeros up to `lanes`. candle gives zeros for the largest index.
fn picked(tensor: &Tensor, rows: impl Iterator<Item = usize>, lanes: usize) -> Result<Tensor> {
    let rows = rows.map(|row| row as u32).chain(std::iter::repeat(u32::MAX)).take(lanes);
    Ok(tensor.index_select(&Tensor::from_iter(rows, &Device::Cpu)?, 0)?)
}

/// What one worker would carry to the next minibatch, from what each does.
fn interleaved(parts: &[Tensor], owners: &[usize]) -> Result<Tensor> {
    let (lanes, mut taken) = (parts[0].dim(0)?, vec![0; parts.len()]);
    let rows = owners.iter().map(|&owner| {
        taken[owner] += 1;
        owner * lanes + taken[owner] - 1
    });
    picked(&Tensor::cat(parts, 0)?, rows, lanes)
}

/// The reverse of [`interleaved`].
pub fn keep_own_lanes(stepper: &Stepper, owners: &[usize], rank: usize) -> Result<()> {
    stepper.session.carried().iter().try_for_each(|stored| {
        let own = owners.iter().enumerate().filter(|&(_, &owner)| owner == rank).map(|(row, _)| row);
        stored.set_value(&picked(&stored.value()?, own, stored.shape()[0])?)
    })
}
