//! Indexing by values on the GPU.
//!
//! An index that is out of range gives zeros, and its error comes when the host next waits for results: before a
//! checkpoint at the latest. Workers wait at once, since their leader saves what it has when one of them fails.

use std::sync::Arc;

use super::{Choice, Cuda};
use crate::diag::{Result, locked};
use crate::graph::Origin;
use crate::kernels::cuda::{Gatherer, Gathering, Stray};
use crate::ops::Gather;
use crate::plan::Step;
use crate::plan::frame::{Operand, Place};

pub(super) struct IndexCheck {
    origin: Arc<Origin>,
    length: usize,
}

impl Cuda {
    pub(super) fn gather(&self, step: &Step) -> Choice {
        let Some(&Gather { scatters, per_outer }) = step.op_as() else { return Ok(None) };
        let (mut table, mut gathered) = (step.inputs[0].clone(), step.results[0].clone());
        if scatters {
            std::mem::swap(&mut table, &mut gathered);
        }
        let ([outer, length, inner], count) = ([0, 1, 2].map(|axis| table.ty.shape[axis]), gathered.ty.shape[1]);
        let (gatherer, check) = (Gatherer::new(&self.gpu), self.number_of_check(&step.task.origin, length));
        self.recorder(move |frame, queue| {
            let (indices, rows) = (&frame.step.inputs[1], |operand: &Operand| frame.rows(operand.ty.rows).len());
            let gathering = Gathering {
                table: frame.address(&table),
                indices: frame.address(indices),
                gathered: frame.address(&gathered),
                table_rows: rows(&table),
                index_rows: rows(indices),
                index_lines: if per_outer { outer } else { 1 },
                shape: [rows(&gathered), outer, count, inner],
                length,
            };
            if scatters {
                return gatherer.scatter(queue, &gathering);
            }
            gatherer.gather(queue, &gathering, check);
            let must_wait = frame.context().census.is_some() && !matches!(indices.place, Place::Held(_));
            let stray = if must_wait { queue.take_stray()? } else { None };
            stray.map_or(Ok(()), |stray| Err(Gather::out_of_range(stray.index.into(), length)))
        })
    }

    fn number_of_check(&self, origin: &Arc<Origin>, length: usize) -> usize {
        let mut checks = locked(&self.index_checks);
        checks.iter().position(|check| check.origin.key == origin.key && check.length == length).unwrap_or_else(|| {
            checks.push(IndexCheck { origin: origin.clone(), length });
            checks.len() - 1
        })
    }

    /// Fails if a kernel has met an index out of range since the last call.
    pub(super) fn check_indices(&self) -> Result<()> {
        let checks = locked(&self.index_checks);
        let stray = if checks.is_empty() { None } else { locked(&self.queue).take_stray()? };
        stray.map_or(Ok(()), |Stray { check, index }| {
            Err(checks[check].origin.blame(Gather::out_of_range(index.into(), checks[check].length)))
        })
    }
}
