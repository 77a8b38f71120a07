//! A reader's data, checked and counted, in blocks that are either all in memory or assembled when they are needed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::image::Gallery;
use super::prepare::{Assembler, Block, Feed};
use super::preprocessing::Preprocessing;
use super::source::{MinibatchSource, Pass, Size};
use super::spec::{Input, ReaderSpec, TextSpec, Tokens};
use super::store::{Index, too_many_errors};
use super::watch::Watch;
use crate::diag::{Diagnostic, Error, Place, Result};
use crate::minibatch::Minibatch;
use crate::seed::Seed;

/// What a place in the shuffled order takes.
const ORDER_BYTES_PER_SEQUENCE: usize = 8;
/// While one window is used the next is loaded, and the rest is left for the allocator's slack.
const WINDOWS_IN_MEMORY: usize = 4;
/// The most that [`Dataset::sweep`] takes at once.
const SWEPT_VALUES: usize = 1 << 22;
const SWEPT_SAMPLES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    pub path: PathBuf,
    pub bytes: u64,
    pub hash: String,
}

impl Fingerprint {
    /// Whether both are of the same data, though perhaps of other fields. The hash of an archive or a Parquet file
    /// covers only those that were read.
    pub fn is_like(&self, other: &Self) -> bool {
        let name = self.path.to_string_lossy().to_lowercase();
        let is_hashed_in_part = name.ends_with(".npz") || name.ends_with(".parquet");
        self.hash == other.hash || is_hashed_in_part && self.bytes == other.bytes && self.has_path_of(other)
    }

    pub fn has_path_of(&self, other: &Self) -> bool {
        dunce::canonicalize(&self.path)
            .is_ok_and(|own| dunce::canonicalize(&other.path).is_ok_and(|other| other == own))
    }
}

/// An input, as its minibatches need to know it.
#[derive(Clone)]
pub struct Channel {
    pub input: Input,
    /// The values that each sample of its column stands for.
    pub width: usize,
    pub size: usize,
    /// The most samples that a minibatch may have of it.
    pub limit: Option<usize>,
    pub gallery: Option<Arc<Gallery>>,
    /// The columns of a table that make up its vector.
    pub columns: Vec<String>,
    /// Whether its tokens are single characters.
    pub is_spelt: bool,
}

enum Blocks {
    InMemory(Vec<Arc<Block>>),
    /// With the blocks that are in use, so that workers share them.
    Streamed(Box<Assembler>, Vec<Mutex<Weak<Block>>>),
}

pub struct Contents {
    pub reader: ReaderSpec,
    preprocessing: Preprocessing,
    pub seed: Seed,
    pub precise: bool,
    pub channels: Vec<Channel>,
    /// The number of sequences in each block.
    pub counts: Vec<usize>,
    /// How many sequences may be in memory to be shuffled together.
    pub window_sequences: usize,
    /// The channels whose longest is the size of a sequence.
    measured: Vec<usize>,
    blocks: Blocks,
    samples: u64,
    index: Arc<Index>,
    bad_rows: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    fingerprints: Vec<Fingerprint>,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Dataset(pub(super) Arc<Contents>);

struct Census {
    counts: Vec<usize>,
    samples: u64,
    bytes: usize,
    /// `None` if they do not all fit in memory.
    blocks: Option<Vec<Arc<Block>>>,
}

fn size_in_samples(block: &Block, measured: &[usize], sequence: usize) -> usize {
    measured.iter().map(|&channel| block.views[channel].span(sequence).len()).max().unwrap_or(1)
}

fn block_bytes(block: &Block) -> usize {
    block.views.iter().map(|view| view.bytes()).sum::<usize>() + ORDER_BYTES_PER_SEQUENCE * block.ids.len()
}

impl Census {
    fn take(assembler: &Assembler, measured: &[usize], memory_bytes: usize, watch: &Watch) -> Result<Self> {
        let in_memory = assembler.joined.stores.iter().all(|store| store.is_in_memory());
        if let Some(counts) = assembler.single_samples().filter(|_| !in_memory) {
            let (samples, largest) =
                (counts.iter().sum::<usize>(), (0..counts.len()).max_by_key(|&piece| counts[piece]));
            let typical = assembler.assemble(largest.unwrap_or(0))?;
            let bytes = block_bytes(&typical).div_ceil(typical.ids.len()) * samples;
            return Ok(Self { counts, samples: samples as u64, bytes, blocks: None });
        }
        let bytes = AtomicUsize::new(0);
        let visit = |piece| {
            watch.check()?;
            let block = assembler.assemble(piece)?;
            let samples: usize = (0..block.ids.len()).map(|sequence| size_in_samples(&block, measured, sequence)).sum();
            let fits = bytes.fetch_add(block_bytes(&block), Relaxed) + block_bytes(&block) <= memory_bytes;
            Ok((block.ids.len(), samples as u64, (fits && in_memory).then(|| Arc::new(block))))
        };
        // Collected in two steps, so that the error is always the first.
        let visited: Vec<Result<_>> = (0..assembler.pieces()).into_par_iter().map(visit).collect();
        let (counts, samples, blocks): (_, Vec<u64>, Vec<_>) = visited.into_iter().collect::<Result<_>>()?;
        Ok(Self {
            counts,
            samples: samples.iter().sum(),
            bytes: bytes.into_inner(),
            blocks: blocks.into_iter().collect(),
        })
    }
}

impl Dataset {
    pub(super) fn new(
        reader: &ReaderSpec,
        preprocessing: &Preprocessing,
        assembler: Assembler,
        (bad_rows, warnings): (Vec<Diagnostic>, Vec<Diagnostic>),
        seed: Seed,
        watch: &Watch,
    ) -> Result<Self> {
        let (feeds, stores) = (&assembler.feeds, &assembler.joined.stores);
        let (index, request) = (assembler.joined.index().clone(), stores[0].request.clone());
        if assembler.pieces() == 0 {
            too_many_errors(bad_rows.iter(), 0)?;
            let error = Error::input(format!(
                "none of the {} rows of `{}` is left for this reader",
                index.rows,
                index.path.display()
            ));
            return Err(error
                .hint("look at the splits' `fraction`, the `window` and the skipped rows")
                .at(reader.span.clone()));
        }
        let defining = feeds.iter().position(|feed| feed.binding.stream.defines_minibatch_size);
        let counts = |&channel: &usize| {
            feeds[channel].binding.input.sequence.is_some() && defining.is_none_or(|it| it == channel)
        };
        let measured: Vec<usize> = (0..feeds.len()).filter(counts).collect();
        let census = Census::take(&assembler, &measured, request.memory_bytes, watch)?;

        let sequences: usize = census.counts.iter().sum();
        let fitting = match census.blocks {
            Some(_) => sequences,
            None => request.memory_bytes / WINDOWS_IN_MEMORY / census.bytes.div_ceil(sequences),
        };
        let mut fingerprints: Vec<Fingerprint> = stores.iter().map(|store| store.fingerprint.clone()).collect();
        fingerprints.dedup();
        let channels = feeds.iter().map(|feed| Channel::of(feed, &request.text)).collect();
        let blocks = match census.blocks {
            Some(blocks) => Blocks::InMemory(blocks),
            None => Blocks::Streamed(Box::new(assembler), census.counts.iter().map(|_| Mutex::default()).collect()),
        };
        Ok(Self(Arc::new(Contents {
            reader: reader.clone(),
            preprocessing: preprocessing.clone(),
            seed,
            precise: request.precise,
            channels,
            counts: census.counts,
            window_sequences: fitting.min(reader.shuffle_window.unwrap_or(usize::MAX)).max(1),
            measured,
            blocks,
            samples: census.samples,
            index,
            bad_rows,
            warnings,
            fingerprints,
        })))
    }

    /// The samples in a sweep.
    pub fn samples(&self) -> u64 {
        self.0.samples
    }

    pub fn sequences(&self) -> u64 {
        self.0.counts.iter().sum::<usize>() as u64
    }

    /// The rows that `max_errors` let the reader skip.
    pub fn bad_rows(&self) -> &[Diagnostic] {
        &self.0.bad_rows
    }

    /// The bad rows, and then whatever else the user should know.
    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let skipped = |bad: &Diagnostic| Diagnostic { message: format!("skipped: {}", bad.message), ..bad.clone() };
        self.bad_rows().iter().map(skipped).chain(self.0.warnings.iter().cloned())
    }

    /// What it was read with.
    pub fn preprocessing(&self) -> &Preprocessing {
        &self.0.preprocessing
    }

    pub fn fingerprints(&self) -> &[Fingerprint] {
        &self.0.fingerprints
    }

    /// The file and line of a minibatch's id.
    pub fn locate(&self, id: u64) -> Option<Place> {
        self.0.index.locate(id)
    }

    /// The path of the first image of each id. Empty if no input takes images.
    pub fn image_paths(&self) -> Result<HashMap<u64, String>> {
        let mut paths = HashMap::new();
        let Some((channel, gallery)) = self.pictured() else { return Ok(paths) };
        for number in 0..self.0.counts.len() {
            let block = self.block(number)?;
            let view = &block.views[channel];
            let path = |span: std::ops::Range<usize>| gallery.path(view.column.codes()[span.start] as usize).to_owned();
            paths.extend(block.ids.iter().zip(view.each_span().map(path)));
        }
        Ok(paths)
    }

    /// The channel whose images stand for the samples: the first that follows no other, if there is one.
    pub(super) fn pictured(&self) -> Option<(usize, &Arc<Gallery>)> {
        let galleries = self.0.channels.iter().enumerate().filter_map(|(at, it)| Some((at, it.gallery.as_ref()?)));
        galleries.min_by_key(|(_, gallery)| gallery.leader.is_some())
    }

    /// The inputs whose masks have pixels that do not count, in their files or as a border.
    pub fn masks_with_ignored_pixels(&self) -> impl Iterator<Item = &str> {
        let masks = self.0.channels.iter().filter(|channel| channel.gallery.as_ref().is_some_and(|it| it.has_ignored));
        masks.map(|channel| channel.input.name.as_str())
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self.0.blocks, Blocks::InMemory(_))
    }

    /// The inputs that the reader was opened for, each with a shape.
    pub fn inputs(&self) -> Vec<Input> {
        let sized = |channel: &Channel| Input {
            shape: channel.input.shape.clone().or(Some(vec![channel.size])),
            ..channel.input.clone()
        };
        self.0.channels.iter().map(sized).collect()
    }

    /// Minibatches with a stream for each of `inputs`, which are among those that the reader was opened for.
    pub fn source(&self, inputs: &[Input], pass: Pass) -> Result<MinibatchSource> {
        let channel = |input: &Input| {
            let position = self.0.channels.iter().position(|channel| channel.input.name == input.name);
            position.ok_or_else(|| Error::run(format!("the reader was not opened for the input `{}`", input.name)))
        };
        Ok(MinibatchSource::new(self.clone(), inputs.iter().map(channel).collect::<Result<_>>()?, pass))
    }

    /// Calls `visit` with all sequences in file order, some at a time, with a stream for each of [`Self::inputs`].
    pub fn sweep(&self, visit: impl FnMut(&Minibatch) -> Result<()>) -> Result<()> {
        self.sweep_over(&self.inputs(), visit)
    }

    pub(super) fn sweep_over(&self, inputs: &[Input], mut visit: impl FnMut(&Minibatch) -> Result<()>) -> Result<()> {
        let dense = self.0.channels.iter().filter(|channel| !channel.input.sparse);
        let size = Size::Samples(
            (SWEPT_VALUES / (1 + dense.map(|channel| channel.size).sum::<usize>())).clamp(1, SWEPT_SAMPLES),
        );
        let (mut source, mut minibatch) = (self.source(inputs, Pass::Evaluation)?, Minibatch::default());
        while source.fill(&mut minibatch, size, u64::MAX)?.is_some() {
            visit(&minibatch)?;
        }
        Ok(())
    }

    pub(super) fn block(&self, number: usize) -> Result<Arc<Block>> {
        match &self.0.blocks {
            Blocks::InMemory(blocks) => Ok(blocks[number].clone()),
            Blocks::Streamed(assembler, in_use) => {
                let mut in_use = in_use[number].lock().expect("no holder panics");
                let block = in_use.upgrade().map_or_else(|| assembler.assemble(number).map(Arc::new), Ok)?;
                *in_use = Arc::downgrade(&block);
                Ok(block)
            }
        }
    }

    /// What a sequence counts towards the size of a minibatch.
    pub(super) fn size_in_samples(&self, block: &Block, sequence: usize) -> usize {
        size_in_samples(block, &self.0.measured, sequence)
    }
}

impl Channel {
    fn of(feed: &Feed, text: &TextSpec) -> Self {
        let (input, limit) = (feed.binding.input.clone(), feed.binding.stream.minibatch_limit);
        let fields = feed.binding.fields.iter().filter(|_| feed.binding.file.format.is_table());
        let columns = fields.flat_map(|field| field.names.clone()).collect();
        let is_spelt = feed.binding.is_tokens() && text.tokens == Tokens::Characters;
        Self { input, width: feed.width(), size: feed.size(), limit, gallery: feed.gallery.clone(), columns, is_spelt }
    }
}
