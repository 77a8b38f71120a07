//! The order of sequences in a run. It is a function of the seed and the sweep, so a place in it is just two numbers.
//!
//! Each sweep shuffles the blocks, deals them into windows that fit in memory, and shuffles the sequences of each window.
//! Data that is all in memory is one window.

use std::sync::Arc;
use std::thread::JoinHandle;

use rand::seq::SliceRandom;

use crate::data::dataset::Dataset;
use crate::data::prepare::Block;
use crate::diag::Result;

/// Without shuffling, nothing is gained by a larger window.
const BLOCKS_READ_AHEAD: usize = 16;

/// A sequence, and when its turn is.
#[derive(Clone)]
pub struct Pick {
    pub block: Arc<Block>,
    pub block_number: usize,
    pub sequence: usize,
    /// The number of sequences before it in the run.
    pub turn: u64,
}

#[derive(Default)]
struct Window {
    first_turn: u64,
    blocks: Vec<(usize, Arc<Block>)>,
    /// A position in `blocks`, and a sequence of that block.
    order: Vec<[u32; 2]>,
}

impl Window {
    fn end_turn(&self) -> u64 {
        self.first_turn + self.order.len() as u64
    }
}

#[derive(Clone)]
struct Shuffler {
    dataset: Dataset,
    randomize: bool,
    sweep_sequences: u64,
}

impl Shuffler {
    /// The first turn and the blocks of the window that has `turn`.
    fn plan(&self, turn: u64) -> (u64, Vec<usize>) {
        let contents = &self.dataset.0;
        let (sweep, total) = (turn / self.sweep_sequences, self.sweep_sequences);
        let mut numbers: Vec<usize> = (0..contents.counts.len()).collect();
        let mut windows = total.div_ceil(contents.window_sequences as u64);
        if self.randomize {
            numbers.shuffle(&mut contents.seed.named("blocks").numbered(sweep).generator());
        } else if !self.dataset.is_in_memory() {
            windows = windows.max(numbers.len().div_ceil(BLOCKS_READ_AHEAD) as u64);
        }
        // Windows are equally long, to within a block, so that the last does not mix worse than the others.
        let window_length = total.div_ceil(windows);
        let (mut first, mut end, mut chosen) = (0, 0, Vec::new());
        for number in numbers {
            if end / window_length > first / window_length {
                if end > turn % total {
                    break;
                }
                first = end;
                chosen.clear();
            }
            chosen.push(number);
            end += contents.counts[number] as u64;
        }
        (sweep * total + first, chosen)
    }

    /// Loads the window that has `turn`, into the memory of an old one.
    fn load(&self, turn: u64, mut window: Window) -> Result<Window> {
        let (first_turn, numbers) = self.plan(turn);
        window.first_turn = first_turn;
        window.order.clear();
        window.blocks.clear();
        for (position, number) in (0..).zip(numbers) {
            let block = self.dataset.block(number)?;
            window.order.extend((0..block.ids.len() as u32).map(|sequence| [position, sequence]));
            window.blocks.push((number, block));
        }
        if self.randomize {
            window.order.shuffle(&mut self.dataset.0.seed.named("sequences").numbered(first_turn).generator());
            self.sort_buckets(&mut window);
        }
        Ok(window)
    }

    /// Buckets rise and fall in turn, so that a minibatch which spans two has like lengths too.
    fn sort_buckets(&self, window: &mut Window) {
        let Some(bucket) = self.dataset.0.reader.bucket else { return };
        for (number, bucket) in window.order.chunks_mut(bucket).enumerate() {
            bucket.sort_by_cached_key(|&[block, sequence]| {
                let size = self.dataset.size_in_samples(&window.blocks[block as usize].1, sequence as usize);
                if number % 2 == 0 { size } else { usize::MAX - size }
            });
        }
    }
}

pub struct Order {
    /// The turn of the next sequence.
    pub turn: u64,
    shuffler: Shuffler,
    /// Where the run ends.
    end_turn: u64,
    window: Window,
    /// The window after this one, with its first turn, while a thread loads it.
    upcoming: Option<(u64, JoinHandle<Result<Window>>)>,
}

impl Order {
    pub fn new(dataset: Dataset, randomize: bool, endless: bool) -> Self {
        let sweep_sequences = dataset.sequences();
        let end_turn = if endless { u64::MAX } else { sweep_sequences };
        Self {
            turn: 0,
            shuffler: Shuffler { dataset, randomize, sweep_sequences },
            end_turn,
            window: Window::default(),
            upcoming: None,
        }
    }

    pub fn sweeps_done(&self) -> u64 {
        self.turn / self.shuffler.sweep_sequences
    }

    /// The sequence whose turn it is.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<Pick>> {
        if self.turn < self.end_turn && !(self.window.first_turn..self.window.end_turn()).contains(&self.turn) {
            self.move_window()?;
        }
        Ok(self.loaded(self.turn))
    }

    /// The sequence of any turn in the present window.
    #[inline]
    pub fn loaded(&self, turn: u64) -> Option<Pick> {
        let &[block, sequence] = self.window.order.get(turn.checked_sub(self.window.first_turn)? as usize)?;
        let (block_number, block) = self.window.blocks[block as usize].clone();
        Some(Pick { block, block_number, sequence: sequence as usize, turn })
    }

    #[cold]
    fn move_window(&mut self) -> Result<()> {
        let old = std::mem::take(&mut self.window);
        self.window = match self.upcoming.take() {
            Some((first_turn, loading)) if first_turn == self.turn => {
                drop(old);
                loading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
            }
            _ => self.shuffler.load(self.turn, old)?,
        };
        let next = self.window.end_turn();
        if next < self.end_turn && !self.shuffler.dataset.is_in_memory() {
            let shuffler = self.shuffler.clone();
            self.upcoming = Some((next, std::thread::spawn(move || shuffler.load(next, Window::default()))));
        }
        Ok(())
    }
}
