//! Exchanges between workers that each have a GPU.
//!
//! An exact bucket is packed into a *dock* on the GPU, where NCCL sums it while the backward pass goes on. Quantized
//! buckets go through the host, as all do if two workers share a GPU, which NCCL does not allow.

use std::ops::Range;
use std::sync::Arc;

use super::{Choice, Cuda};
use crate::diag::{Result, locked};
use crate::kernels::Fold;
use crate::kernels::cuda::{Address, Dock, Gpu, Queue, TableAdder};
use crate::ops::{Cargo, Exchange, Leg};
use crate::plan::Step;
use crate::plan::frame::Frame;
use crate::workers::{Bucket, Team};

/// The memory of buckets. Plans take turns, so the first bucket of each has the first dock, and so on.
pub(super) struct Docks {
    gpu: Arc<Gpu>,
    docks: Vec<Option<Dock>>,
    /// The addresses of the buckets of the plan that is being compiled.
    buckets: Vec<usize>,
    team: Option<Team>,
}

impl Docks {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: gpu.clone(), docks: Vec::new(), buckets: Vec::new(), team: None }
    }

    pub fn end_plan(&mut self) {
        self.buckets.clear();
    }

    /// Comes before waiting for the GPU, which a sum that has lost a worker would block for ever.
    pub fn clear_way(&self) -> Result<()> {
        self.team.as_ref().map_or(Ok(()), Team::end_sums_if_broken)
    }

    /// `None` if the bucket is quantized.
    fn berth(&mut self, bucket: &Bucket) -> Option<Berth> {
        let (members, key) = (bucket.exact_members()?, std::ptr::from_ref(bucket).addr());
        if !self.buckets.contains(&key) {
            self.buckets.push(key);
        }
        self.docks.resize_with(self.docks.len().max(self.buckets.len()), || None);
        Some(Berth::new(self.buckets.iter().position(|&other| other == key)?, &members))
    }

    fn address(&mut self, berth: &Berth) -> Result<Address> {
        let (dock, bytes) = (&mut self.docks[berth.dock], size_of::<f32>() * berth.runs[1].0.end);
        match dock {
            Some(dock) if dock.bytes >= bytes => Ok(dock.address),
            _ => Ok(dock.insert(Dock::new(&self.gpu, bytes)?).address),
        }
    }
}

/// Where the members of a bucket lie in its dock: in one run of elements for each kind of fold.
struct Berth {
    dock: usize,
    members: Vec<(Range<usize>, Fold)>,
    runs: [(Range<usize>, Fold); 2],
}

impl Berth {
    fn new(dock: usize, members: &[(usize, Fold)]) -> Self {
        let summed: usize = members.iter().filter(|(_, fold)| *fold == Fold::Sum).map(|(elements, _)| elements).sum();
        let mut runs = [(0..0, Fold::Sum), (summed..summed, Fold::Max)];
        let place = |&(elements, fold): &(usize, Fold)| {
            let (run, _) = &mut runs[usize::from(fold == Fold::Max)];
            run.end += elements;
            (run.end - elements..run.end, fold)
        };
        let members = members.iter().map(place).collect();
        Self { dock, members, runs }
    }
}

fn at(dock: Address, elements: &Range<usize>) -> Address {
    dock + (size_of::<f32>() * elements.start) as Address
}

/// On a GPU the gradient of a table is sent whole: its update reads all of it anyway.
fn bucket_of(cargo: &Cargo) -> &Bucket {
    match cargo {
        Cargo::Dense(bucket) => bucket,
        Cargo::Rows(rows) => rows.tables(),
    }
}

impl Cuda {
    pub(super) fn exchange(&self, step: &Step) -> Choice {
        let Some(op) = step.op_as::<Exchange>() else { return Ok(None) };
        locked(&self.docks).team = Some(op.team.clone());
        match &op.leg {
            Leg::Send(cargo) => self.send(op, cargo),
            Leg::Settle(all) => self.settle(op, all),
            &Leg::Collect(ref bucket, member) => self.at_dock(op, bucket, move |frame, queue, berth, dock| {
                let (elements, _) = &berth.members[member];
                queue.reads(at(dock, elements));
                queue.copy(frame.target(0), at(dock, elements), 0, elements.len(), 1);
                Ok(())
            }),
            Leg::AddRows(rows) => {
                let add = self.gpu.library("add");
                self.at_dock(op, rows.tables(), move |frame, queue, _, dock| {
                    let count = frame.result_length();
                    queue.reads(dock);
                    queue.for_each(&add, count, [frame.target(0), frame.source(0), dock, count as u64]);
                    Ok(())
                })
            }
            Leg::Hold => self.recorder(|frame, queue| {
                queue.copy(frame.target(0), frame.source(0), 0, frame.result_length(), 1);
                Ok(())
            }),
        }
    }

    /// A kernel that gets the address of the bucket's dock, if the bucket goes through NCCL.
    fn at_dock(
        &self,
        op: &Exchange,
        bucket: &Bucket,
        mut record: impl FnMut(&Frame, &mut Queue, &Berth, Address) -> Result<()> + Send + 'static,
    ) -> Choice {
        let Some(berth) = locked(&self.docks).berth(bucket) else { return Ok(None) };
        let (op, gpu, docks) = (op.clone(), self.gpu.clone(), self.docks.clone());
        self.recorder(move |frame, queue| {
            if !op.team.link_gpus(&gpu)? {
                return frame.fall_back(&op, queue);
            }
            let dock = locked(&docks).address(&berth)?;
            record(frame, queue, &berth, dock)
        })
    }

    fn send(&self, op: &Exchange, cargo: &Cargo) -> Choice {
        let table = if let Cargo::Rows(rows) = cargo { Some(rows.shape()) } else { None };
        let (team, mut adder) = (op.team.clone(), TableAdder::new(&self.gpu));
        self.at_dock(op, bucket_of(cargo), move |frame, queue, berth, dock| {
            let has_samples = frame.context().sequences() > 0;
            for (input, (elements, fold)) in berth.members.iter().enumerate() {
                let to = at(dock, elements);
                queue.begin_step(frame.buffer_address(&frame.step.inputs[input]), [to]);
                if has_samples && table.is_none() {
                    queue.copy(to, frame.source(input), 0, elements.len(), 1);
                } else {
                    queue.fill(to, fold.identity() as f32, elements.len());
                }
            }
            if let Some(table) = table.filter(|_| has_samples) {
                adder.record(queue, dock, frame.source(0), &frame.sparse_rows(), table)?;
            }
            queue.flush()?;
            team.begin_sums(&berth.runs.each_ref().map(|(run, fold)| (at(dock, run), run.len(), *fold)))
        })
    }

    fn settle(&self, op: &Exchange, all: &[Cargo]) -> Choice {
        let quantized = all.iter().filter(|cargo| bucket_of(cargo).exact_members().is_none()).cloned().collect();
        let (op, on_host) = (op.clone(), Exchange { team: op.team.clone(), leg: Leg::Settle(quantized) });
        self.recorder(move |frame, _| {
            let rest = if op.team.finish_sums()? { &on_host } else { &op };
            rest.perform::<f32>(frame.context(), &[], None, &mut [])
        })
    }
}
