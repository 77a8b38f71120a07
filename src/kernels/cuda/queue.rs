//! Records the commands of a run, and starts them in batches.
//!
//! Recording is cheap, and all that varies between steps of one shape is staged data. So a steady step records the same
//! commands as the one before, and is then replayed as a CUDA graph.

use std::ops::Range;
use std::sync::Arc;

use candle_core::Device;
use cudarc::driver::result;

use super::dnn::Prepared;
use super::replay::{Player, SCRATCH_LANES};
use super::staging::{Area, Pinned, Staging};
use super::{Address, Checked, Function, Gemm, Gpu};
use crate::diag::Result;

pub(super) const THREADS: usize = 256;
/// The room for partial results of one kernel's folds, in elements.
pub(super) const PARTIALS: usize = 1 << 20;
/// The copies that `take_rows` does at once, and the words that describe one.
const COPIES: usize = 16;
const COPY_WORDS: usize = 5;
const MAILBOX_BYTES: usize = 1 << 16;

pub(super) enum Action {
    Launch { function: Function, grid: [u32; 2], threads: u32 },
    Gemm(Gemm),
    Convolve(Arc<Prepared>),
}

pub(super) struct Command {
    pub action: Action,
    /// Its arguments, among the batch's words.
    pub words: Range<usize>,
    /// Among the batch's uses.
    pub uses: Range<usize>,
}

/// A buffer, by its address, that a command reads or writes.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub buffer: Address,
    pub writes: bool,
}

#[derive(Default)]
pub(super) struct Batch {
    pub commands: Vec<Command>,
    /// Everything that tells one batch from another.
    pub words: Vec<u64>,
    pub uses: Vec<Use>,
}

/// An index that a kernel has found to be out of range, with the number of the check that it has failed.
pub struct Stray {
    pub check: usize,
    pub index: f32,
}

pub struct Queue {
    gpu: Arc<Gpu>,
    batch: Batch,
    /// What the step being recorded uses.
    uses: Vec<Use>,
    copies: Vec<u64>,
    copy_uses: Vec<Use>,
    take_rows: Function,
    fill: Function,
    staging: Staging,
    /// What `stage_once` has staged in this batch, by the host's address.
    staged: Vec<(usize, [Address; 3])>,
    player: Player,
    /// Commands that run side by side need scratch memory of their own, so they take turns with a few sets.
    turn: usize,
    fold_areas: Vec<Area>,
    scratch: Vec<Area>,
    mailbox: Pinned,
    posted_bytes: usize,
    /// One word: zero, or a [`Stray`] as one more than its check above the bits of its index.
    stray: Area,
}

impl Queue {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        gpu.stream.context().bind_to_thread().checked()?;
        let areas =
            |bytes: usize| (0..SCRATCH_LANES).map(|_| Area::new(&gpu.stream, bytes)).collect::<Result<Vec<_>>>();
        Ok(Self {
            gpu: gpu.clone(),
            batch: Batch::default(),
            uses: Vec::new(),
            copies: Vec::new(),
            copy_uses: Vec::new(),
            take_rows: gpu.library("take_rows"),
            fill: gpu.library("fill"),
            staging: Staging::new(&gpu.stream)?,
            staged: Vec::new(),
            player: Player::new(&gpu.stream)?,
            turn: 0,
            fold_areas: areas(4 * (PARTIALS + 4096))?,
            scratch: areas(1 << 25)?,
            mailbox: Pinned::new(MAILBOX_BYTES)?,
            posted_bytes: 0,
            stray: Area::new(&gpu.stream, size_of::<u64>())?,
        })
    }

    pub fn device(&self) -> &Device {
        &self.gpu.device
    }

    /// Says which buffers the next commands read and write.
    pub fn begin_step(&mut self, reads: impl IntoIterator<Item = Address>, writes: impl IntoIterator<Item = Address>) {
        self.uses.clear();
        reads.into_iter().for_each(|buffer| self.reads(buffer));
        self.uses.extend(writes.into_iter().map(|buffer| Use { buffer, writes: true }));
    }

    /// Adds to what [`Queue::begin_step`] has said.
    pub fn reads(&mut self, buffer: Address) {
        self.uses.push(Use { buffer, writes: false });
    }

    /// Makes sure that pieces of these sizes can be staged in one batch.
    pub fn reserve(&mut self, sizes: &[usize]) -> Result<()> {
        let bytes: usize = sizes.iter().copied().map(Staging::room_for).sum();
        if bytes > self.staging.free() {
            self.flush()?;
            self.staging.resize(2 * (self.staging.capacity() + bytes))?;
        }
        Ok(())
    }

    /// Where `count` items will be for the commands of this batch, and the memory to write them to.
    pub fn stage_with<T: bytemuck::Pod>(&mut self, count: usize) -> Result<(Address, &mut [T])> {
        self.reserve(&[count * size_of::<T>()])?;
        self.staging.stage(count)
    }

    pub fn stage<T: bytemuck::Pod>(&mut self, items: &[T]) -> Result<Address> {
        let (address, memory) = self.stage_with(items.len())?;
        memory.copy_from_slice(items);
        Ok(address)
    }

    /// Stages lists in one batch.
    pub(super) fn stage_all<const N: usize>(&mut self, lists: [&[u32]; N]) -> Result<[Address; N]> {
        self.reserve(&lists.map(size_of_val))?;
        let mut addresses = [0; N];
        for (address, list) in addresses.iter_mut().zip(lists) {
            *address = self.stage(list)?;
        }
        Ok(addresses)
    }

    /// Stages lists that several steps read, and that do not change within a batch.
    pub(super) fn stage_once(&mut self, lists: [&[u32]; 3]) -> Result<[Address; 3]> {
        let key = lists[0].as_ptr().addr();
        if let Some(&(_, addresses)) = self.staged.iter().find(|(other, _)| *other == key) {
            return Ok(addresses);
        }
        let addresses = self.stage_all(lists)?;
        self.staged.push((key, addresses));
        Ok(addresses)
    }

    /// Changes whenever what was staged is gone.
    pub fn batch_number(&self) -> usize {
        self.staging.batch
    }

    fn lane(&mut self, areas: fn(&Self) -> &[Area]) -> usize {
        self.turn += 1;
        self.uses.push(Use { buffer: areas(self)[self.turn % SCRATCH_LANES].address, writes: true });
        self.turn % SCRATCH_LANES
    }

    /// Room for partial results, and counters that start and end at zero.
    pub(super) fn fold_memory(&mut self) -> (Address, Address) {
        let lane = self.lane(|queue| &queue.fold_areas);
        (self.fold_areas[lane].address, self.fold_areas[lane].address + 4 * PARTIALS as u64)
    }

    /// Memory for the rest of this step.
    pub fn scratch(&mut self, bytes: usize) -> Result<Address> {
        if bytes > self.scratch[0].bytes {
            self.flush()?;
            self.scratch
                .iter_mut()
                .try_for_each(|area| Area::new(&self.gpu.stream, bytes + bytes / 4).map(|larger| *area = larger))?;
        }
        let lane = self.lane(|queue| &queue.scratch);
        Ok(self.scratch[lane].address)
    }

    /// Copies `count` elements in rows of `width`: each row from its partner, or in order if `partners` is 0.
    /// Copies that follow each other and are independent share one launch.
    pub fn copy(&mut self, to: Address, from: Address, partners: Address, count: usize, width: usize) {
        let clashes =
            |new: &Use| self.copy_uses.iter().any(|old| old.buffer == new.buffer && (old.writes || new.writes));
        if self.copies.len() == COPIES * COPY_WORDS || self.uses.iter().any(clashes) {
            self.launch_copies();
        }
        if count > 0 && to != from {
            self.copies.extend([to, from, partners, count as u64, width as u64]);
            self.copy_uses.extend(&self.uses);
        }
    }

    pub fn fill(&mut self, to: Address, value: f32, count: usize) {
        self.for_each(&self.fill.clone(), count, [to, value.to_bits().into(), count as u64]);
    }

    fn launch_copies(&mut self) {
        let Some(largest) = self.copies.chunks(COPY_WORDS).map(|copy| copy[3] as usize).max() else { return };
        let grid = [largest.div_ceil(THREADS).min(1024) as u32, (self.copies.len() / COPY_WORDS) as u32];
        self.copies.resize(COPIES * COPY_WORDS, 0);
        let action = Action::Launch { function: self.take_rows.clone(), grid, threads: THREADS as u32 };
        self.batch.push(action, self.copies.drain(..), &self.copy_uses);
        self.copy_uses.clear();
    }

    pub(super) fn push(&mut self, action: Action, words: impl IntoIterator<Item = u64>) {
        self.launch_copies();
        self.batch.push(action, words, &self.uses);
    }

    pub fn launch(
        &mut self,
        function: &Function,
        grid: [usize; 2],
        threads: usize,
        arguments: impl IntoIterator<Item = u64>,
    ) {
        if grid[0] * grid[1] > 0 {
            self.push(
                Action::Launch {
                    function: function.clone(),
                    grid: grid.map(|blocks| blocks as u32),
                    threads: threads as u32,
                },
                arguments,
            );
        }
    }

    /// Launches a thread for each of `count` elements.
    pub fn for_each(&mut self, function: &Function, count: usize, arguments: impl IntoIterator<Item = u64>) {
        self.launch(function, [count.div_ceil(THREADS), 1], THREADS, arguments);
    }

    pub(super) fn player(&mut self) -> &mut Player {
        &mut self.player
    }

    /// Starts what has been recorded, without waiting for it.
    pub fn flush(&mut self) -> Result<()> {
        self.launch_copies();
        self.gpu.stream.context().bind_to_thread().checked()?;
        let sent = self.staging.send(|| self.player.play(&self.batch));
        self.batch.commands.clear();
        self.batch.words.clear();
        self.batch.uses.clear();
        self.staged.clear();
        self.turn = 0;
        sent
    }

    /// Has `count` numbers appended to `numbers`, at the latest by [`Queue::collect`].
    pub fn post(&mut self, from: Address, count: usize, numbers: &mut Vec<f64>) -> Result<()> {
        self.flush()?;
        if self.posted_bytes + 4 * count > self.mailbox.bytes {
            self.collect(numbers)?;
        }
        let place = &mut self.mailbox.contents()[self.posted_bytes..][..4 * count];
        self.posted_bytes += 4 * count;
        // SAFETY: the caller's buffer has that many, and this part of the mailbox is read only after waiting.
        unsafe { result::memcpy_dtoh_async(place, from, self.gpu.stream.cu_stream()) }.checked()
    }

    pub fn collect(&mut self, numbers: &mut Vec<f64>) -> Result<()> {
        self.gpu.stream.synchronize().checked()?;
        let posted: &[f32] = bytemuck::cast_slice(&self.mailbox.contents()[..std::mem::take(&mut self.posted_bytes)]);
        numbers.extend(posted.iter().copied().map(f64::from));
        Ok(())
    }

    pub(super) fn stray_address(&self) -> Address {
        self.stray.address
    }

    /// Waits for all commands so far.
    pub fn take_stray(&mut self) -> Result<Option<Stray>> {
        self.flush()?;
        let word = u64::from_ne_bytes(self.stray.take(&self.gpu.stream)?.try_into().checked()?);
        Ok((word as usize >> 32).checked_sub(1).map(|check| Stray { check, index: f32::from_bits(word as u32) }))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let _ = self.gpu.stream.synchronize();
    }
}

impl Batch {
    fn push(&mut self, action: Action, words: impl IntoIterator<Item = u64>, uses: &[Use]) {
        match &action {
            Action::Launch { function, grid, .. } => {
                self.words.extend([function.handle().addr() as u64, grid[0].into(), grid[1].into()])
            }
            Action::Gemm(gemm) => self.words.extend(gemm.words()),
            Action::Convolve(prepared) => self.words.push(prepared.id),
        }
        let (first_word, first_use) = (self.words.len(), self.uses.len());
        self.words.extend(words);
        self.uses.extend(uses);
        self.commands.push(Command { action, words: first_word..self.words.len(), uses: first_use..self.uses.len() });
    }
}
