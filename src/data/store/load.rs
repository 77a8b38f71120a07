//! The one pass over a file: chunks are parsed in parallel, and kept in memory until the budget is spent.
//!
//! Once it is, all chunks leave memory, which the shuffling window then has to itself.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::spill::Spill;
use super::{Index, Kept, Store, too_many_errors};
use crate::data::Fingerprint;
use crate::data::column::{Column, View};
use crate::data::formats::{self, BadRow, Chunk, Job, Keys, Request};
use crate::data::spec::Format;
use crate::data::watch::Watch;
use crate::diag::{Error, Result};
use crate::seed::Seed;

/// The words of one field, numbered as they arrive. Nothing may depend on that order.
#[derive(Default)]
pub struct Lexicon(pub Mutex<HashMap<String, u32>>);

impl Lexicon {
    /// Turns the codes of a chunk's own `words` into those of the file.
    pub fn adopt(&self, mut view: View, words: Vec<String>) -> View {
        if let Column::Codes(codes) = Arc::make_mut(&mut view.column) {
            let mut known = self.0.lock().expect("no holder panics");
            let code = |word| {
                let next = known.len() as u32;
                *known.entry(word).or_insert(next)
            };
            let renumbered: Vec<u32> = words.into_iter().map(code).collect();
            drop(known);
            codes.iter_mut().for_each(|code| *code = renumbered[*code as usize]);
        }
        view
    }

    fn words(&self) -> Vec<String> {
        let known = self.0.lock().expect("no holder panics");
        let mut words = vec![String::new(); known.len()];
        known.iter().for_each(|(word, &code)| words[code as usize].clone_from(word));
        words
    }
}

/// A chunk whose fields have moved into `kept`.
struct Loaded {
    chunk: Chunk,
    widths: Vec<Option<usize>>,
    kept: Kept,
    /// The job, if it can read the chunk again.
    job: Option<Job>,
}

struct Loading<'a> {
    request: &'a Request,
    lexicons: Vec<Lexicon>,
    spill: Spill,
    /// By chunk number.
    loaded: Mutex<BTreeMap<usize, Result<Loaded>>>,
    parsed_bytes: AtomicUsize,
    will_overflow: AtomicBool,
    bad_rows: AtomicUsize,
    failed: AtomicBool,
}

impl Loading<'_> {
    fn run(&self, number: usize, job: Job) {
        let outcome = self.parse(job);
        let failed = match &outcome {
            Ok(Loaded { chunk, .. }) => {
                self.bad_rows.fetch_add(chunk.bad.len(), Relaxed) + chunk.bad.len() > self.request.max_errors
            }
            Err(_) => true,
        };
        self.failed.fetch_or(failed, Relaxed);
        self.loaded.lock().expect("no holder panics").insert(number, outcome);
    }

    fn parse(&self, job: Job) -> Result<Loaded> {
        let mut chunk = (job.parse)()?;
        if chunk.is_spoilt {
            too_many_errors(chunk.bad.iter().map(|bad| &bad.diagnostic), 0)?;
        }
        let fields = chunk.fields.drain(..).zip(&self.lexicons);
        let views: Vec<View> = fields.map(|((view, words), lexicon)| lexicon.adopt(view, words)).collect();
        self.parsed_bytes.fetch_add(views.iter().map(View::bytes).sum(), Relaxed);
        let widths = views.iter().map(|view| view.column.width()).collect();
        let mut loaded = Loaded { chunk, widths, kept: Kept::Memory(views), job: job.rereads.then_some(job) };
        if self.overflows() {
            self.evict(&mut loaded)?;
        }
        Ok(loaded)
    }

    fn overflows(&self) -> bool {
        self.will_overflow.load(Relaxed) || self.parsed_bytes.load(Relaxed) > self.request.memory_bytes
    }

    /// Runs the first job, and judges by it whether the whole file is clearly too large. It is then not worth filling
    /// the budget first, all the more as an allocator may keep what is freed.
    fn run_first(&self, job: Job, file_bytes: u64) {
        // An archive's size says little about one of its arrays.
        let is_typical = job.bytes > 0 && (job.rereads || self.request.format != Format::Npy);
        let chunks = file_bytes as f64 / job.bytes as f64;
        self.run(0, job);
        let expected_bytes = self.parsed_bytes.load(Relaxed) as f64 * chunks;
        self.will_overflow.store(is_typical && expected_bytes > 1.25 * self.request.memory_bytes as f64, Relaxed);
    }

    fn evict(&self, loaded: &mut Loaded) -> Result<()> {
        if let Kept::Memory(views) = &mut loaded.kept {
            loaded.kept = match loaded.job.take() {
                Some(job) => Kept::Source { job, hash: loaded.chunk.hash },
                None => Kept::Spilled(views.drain(..).map(|view| self.spill.write(view)).collect::<Result<_>>()?),
            };
        }
        Ok(())
    }

    /// Runs all jobs. When the pool has enough waiting, the reading thread runs one itself, which bounds memory.
    fn run_all(&self, request: &Arc<Request>, watch: &Watch) -> Result<()> {
        let task = format!("Reading {}", request.path.file_name().unwrap_or_default().display());
        let file_bytes = request.path.metadata().map_or(0, |metadata| metadata.len());
        let total_bytes = (!formats::is_compressed(&request.path)).then_some(file_bytes);
        let waiting = &AtomicUsize::new(0);
        let (mut number, mut done_bytes) = (0, 0);
        rayon::in_place_scope(|scope| {
            formats::read(request, &mut |job| {
                done_bytes += job.bytes as u64;
                watch.report(&task, done_bytes, total_bytes.filter(|&total| done_bytes > 0 && total >= done_bytes))?;
                if self.failed.load(Relaxed) {
                    return Err(Error::input("an earlier chunk has the error that is reported"));
                }
                let own = number;
                number += 1;
                if own == 0 {
                    self.run_first(job, file_bytes);
                } else if waiting.load(Relaxed) >= 2 * rayon::current_num_threads() {
                    self.run(own, job);
                } else {
                    waiting.fetch_add(1, Relaxed);
                    scope.spawn(move |_| {
                        self.run(own, job);
                        waiting.fetch_sub(1, Relaxed);
                    });
                }
                Ok(())
            })
        })
    }
}

impl Store {
    pub fn load(request: Request, watch: &Watch) -> Result<Self> {
        let request = Arc::new(request);
        let lexicons = request.fields.iter().map(|_| Lexicon::default()).collect();
        let (spill, loaded, parsed_bytes, will_overflow, bad_rows, failed) = Default::default();
        let loading =
            Loading { request: &request, lexicons, spill, loaded, parsed_bytes, will_overflow, bad_rows, failed };
        let reading = loading.run_all(&request, watch);

        let mut index = Index { path: request.path.clone(), ..Index::default() };
        let (mut starts, mut kept, mut bad, mut hash) = (vec![0], Vec::new(), Vec::new(), Seed(0));
        let mut widths = vec![None; request.fields.len()];
        let all = std::mem::take(&mut *loading.loaded.lock().expect("no holder panics"));
        for loaded in all.into_values() {
            let mut loaded = loaded.map_err(|error| error.in_file(&request.path))?;
            let shift = |bad: BadRow| BadRow { row: bad.row + index.rows, ..bad };
            bad.extend(loaded.chunk.bad.drain(..).map(shift));
            too_many_errors(bad.iter().map(|bad| &bad.diagnostic), request.max_errors)?;
            hash = hash.numbered(loaded.chunk.hash);
            if loaded.chunk.rows > 0 {
                if loading.overflows() {
                    loading.evict(&mut loaded)?;
                }
                widths.iter_mut().zip(loaded.widths).for_each(|(widest, width)| *widest = width.max(*widest));
                index.append(loaded.chunk);
                starts.push(index.rows);
                kept.push(loaded.kept);
            }
        }
        reading?;
        index.check(request.format)?;

        let bytes = request.path.metadata().ok().filter(|it| it.is_file()).map_or(0, |metadata| metadata.len());
        let fingerprint = Fingerprint { path: request.path.clone(), bytes, hash: format!("{:016x}", hash.0) };
        let Loading { lexicons, spill, .. } = loading;
        let words = lexicons.iter().map(Lexicon::words).collect();
        Ok(Self { request, index: Arc::new(index), bad, fingerprint, starts, widths, words, lexicons, kept, spill })
    }
}

impl Index {
    fn append(&mut self, chunk: Chunk) {
        self.rows += chunk.rows;
        self.lines.append(&chunk.lines);
        match (&mut self.keys, chunk.keys) {
            (Keys::Numbers(all), Keys::Numbers(more)) => all.append(&more),
            (Keys::Names(all), Keys::Names(more)) => all.extend(more),
            (Keys::Files(all), Keys::Files(more)) => all.extend(more),
            (all, first) => *all = first,
        }
    }

    /// Fails if there are no rows, or two have the same id.
    fn check(&self, format: Format) -> Result<()> {
        if self.rows == 0 {
            let message = match format {
                Format::Csv => "the table is empty: it has a header, but no rows",
                Format::Images => "there are no JPEG, PNG or BMP images here",
                _ => "the file is empty: it has no samples",
            };
            return Err(Error::input(message).in_file(&self.path));
        }
        let repeated = match &self.keys {
            Keys::Numbers(ids) if !ids.iter().is_sorted_by(|a, b| a < b) => first_repeat(ids.iter()),
            Keys::Names(names) => first_repeat(names.iter()),
            _ => None,
        };
        let Some((first, again)) = repeated else { return Ok(()) };
        let error = Error::input(format!("the id {} stands on line {} too", self.key(again), self.lines.get(first)));
        Err(self.place(error.hint("the lines of a sequence must follow each other, and each needs its own id"), again))
    }
}

/// The positions of the earliest key that comes again, and of its return.
fn first_repeat<K: Ord>(keys: impl Iterator<Item = K>) -> Option<(usize, usize)> {
    let mut sorted: Vec<(K, usize)> = keys.zip(0..).collect();
    sorted.sort_unstable();
    sorted.windows(2).filter(|pair| pair[0].0 == pair[1].0).map(|pair| (pair[0].1, pair[1].1)).min_by_key(|pair| pair.1)
}
