//! One worker's part in exchanges among all. An exchange is begun, goes on beside other work, and is finished later.
//!
//! In a *round* each worker sends a parcel to each. With a merge, each then makes one parcel of those that it got, and
//! sends that to all: so a sum of any size costs a worker twice its length in traffic, however many workers there are.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::over_threads::Threads;
use super::parcel::{Draft, Shelf, WORD_BYTES, words_for};
use super::{Communicator, Parcel};
use crate::diag::{Error, Fault, Place, Result, locked};

/// The label of a parcel that tells of a failure.
const ALARM: u64 = u64::MAX;
/// How long a waiting worker spins, and then how long it offers its core to others, before it sleeps between looks.
const SPINNING: Duration = Duration::from_micros(20);
const YIELDING: Duration = Duration::from_millis(20);
/// It sleeps for this share of the time that it has waited so far, up to the longest nap.
const NAP_SHARE: f64 = 0.01;
const LONGEST_NAP: Duration = Duration::from_millis(5);

/// From the parcels of all workers, by rank, to what this one passes on.
pub(super) type Merge = Box<dyn FnOnce(&[Parcel], &mut Shelf) -> Draft + Send>;

/// Stands for a round that has begun.
pub(super) struct Ticket(u64);

/// What working with the others has cost a worker so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub sent_bytes: u64,
    pub sent_messages: u64,
    /// Packing, copying and summing.
    pub exchange_seconds: f64,
    /// For slower workers, or for the network.
    pub wait_seconds: f64,
}

/// One of two or more workers. Clones are the same worker.
#[derive(Clone)]
pub struct Team {
    rank: usize,
    size: usize,
    office: Arc<Mutex<Office>>,
    #[cfg(feature = "cuda")]
    pub(super) link: super::over_nccl::Link,
}

struct Office {
    communicator: Box<dyn Communicator>,
    shelf: Shelf,
    next_label: u64,
    /// By label, with their senders.
    inbox: HashMap<u64, Vec<(usize, Parcel)>>,
    /// The labels whose parcels are to be merged and passed on under the next label.
    merges: Vec<(u64, Merge)>,
    open_rounds: usize,
    failure: Option<Error>,
    idle: Duration,
    traffic: Traffic,
}

#[derive(Serialize, Deserialize)]
struct Alarm {
    is_input: bool,
    message: String,
    place: Option<(PathBuf, Option<usize>)>,
    hint: Option<String>,
}

impl Team {
    pub fn new(communicator: Box<dyn Communicator>) -> Self {
        let (rank, size) = (communicator.rank(), communicator.size());
        let office = Office {
            communicator,
            shelf: Shelf::default(),
            next_label: 0,
            inbox: HashMap::new(),
            merges: Vec::new(),
            open_rounds: 0,
            failure: None,
            idle: Duration::ZERO,
            traffic: Traffic::default(),
        };
        Self {
            rank,
            size,
            office: Arc::new(Mutex::new(office)),
            #[cfg(feature = "cuda")]
            link: Default::default(),
        }
    }

    /// The workers of a team within this process, by rank. Each is for a thread of its own.
    pub fn of_threads(size: usize) -> Vec<Self> {
        Threads::connected(size).map(|threads| Self::new(Box::new(threads))).collect()
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The leader decides what depends on the clock or the user, and is the only one to write.
    pub fn leads(&self) -> bool {
        self.rank == 0
    }

    pub fn traffic(&self) -> Traffic {
        locked(&self.office).traffic
    }

    /// For traffic that is not in parcels.
    #[cfg(feature = "cuda")]
    pub(super) fn count_sent(&self, bytes: usize) {
        locked(&self.office).traffic.sent_bytes += bytes as u64;
    }

    /// Whether this worker has learned that one has failed or is lost.
    pub fn is_broken(&self) -> bool {
        locked(&self.office).failure.is_some()
    }

    /// Makes the waits of all others fail with `error`, unless an earlier failure has done so.
    pub fn abandon(&self, error: &Error) {
        let mut office = locked(&self.office);
        let (None, Some(first)) = (&office.failure, error.diagnostics.first()) else { return };
        let alarm = Alarm {
            is_input: error.fault == Fault::Input,
            message: first.message.clone(),
            place: first.place.as_ref().map(|place| (place.path().to_string_lossy().as_ref().into(), place.line())),
            hint: first.hint.clone(),
        };
        let draft = list(&mut office.shelf, &json(&alarm));
        office.post(ALARM, vec![draft]);
        office.failure = Some(error.clone());
    }

    /// Counts the time of `work` in [`Team::traffic`]. Calls must not nest.
    pub fn timed<T>(&self, work: impl FnOnce() -> T) -> T {
        let (started, idle) = (Instant::now(), locked(&self.office).idle);
        let result = work();
        let mut office = locked(&self.office);
        let waited = office.idle - idle;
        office.traffic.wait_seconds += waited.as_secs_f64();
        office.traffic.exchange_seconds += started.elapsed().saturating_sub(waited).as_secs_f64();
        result
    }

    /// Moves the rounds under way along. It never waits, and a failure shows only when one is finished.
    pub fn keep_moving(&self) {
        if locked(&self.office).open_rounds > 0 {
            self.timed(|| locked(&self.office).advance());
        }
    }

    /// Each worker's `values`, by rank.
    pub fn gather<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let draft = list(&mut locked(&self.office).shelf, values);
        self.lists(vec![draft])
    }

    /// Each worker's `values` for the leader, and empty lists for the others.
    pub fn gather_at_leader<T: Pod>(&self, values: &[T]) -> Result<Vec<Vec<T>>> {
        let draft = |to: usize| list(&mut locked(&self.office).shelf, if to == 0 { values } else { &[] });
        self.lists((0..self.size).map(draft).collect())
    }

    /// Each worker's `value`, by rank. Its numbers must be finite.
    pub fn gather_values<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>> {
        self.gather(&json(value))?.iter().map(|bytes| serde_json::from_slice(bytes).map_err(out_of_step)).collect()
    }

    fn lists<T: Pod>(&self, drafts: Vec<Draft>) -> Result<Vec<Vec<T>>> {
        let parcels = self.finish(self.begin(drafts, None))?;
        Ok(parcels.iter().map(|parcel| parcel.reader(0).list().to_vec()).collect())
    }

    pub(super) fn draft(&self, words: usize) -> Draft {
        locked(&self.office).shelf.draft(words)
    }

    /// Begins a round with a draft for each worker, or one for all.
    pub(super) fn begin(&self, drafts: Vec<Draft>, merge: Option<Merge>) -> Ticket {
        let mut office = locked(&self.office);
        let (label, is_merged) = (office.next_label, merge.is_some());
        office.next_label += 2;
        office.open_rounds += 1;
        office.merges.extend(merge.map(|merge| (label, merge)));
        office.post(label, drafts);
        Ticket(label + u64::from(is_merged))
    }

    /// Waits for the round's last parcel from each worker, and returns them by rank.
    pub(super) fn finish(&self, Ticket(label): Ticket) -> Result<Vec<Parcel>> {
        let mut office = locked(&self.office);
        office.open_rounds -= 1;
        office.wait_until(|office| office.is_complete(label))?;
        if office.open_rounds == 0 {
            // Else the others would wait for the rest of their parcels until this worker's next exchange.
            office.wait_until(|office| !office.communicator.is_sending())?;
        }
        Ok(office.take(label))
    }
}

impl Office {
    fn post(&mut self, label: u64, drafts: Vec<Draft>) {
        let seal = |mut draft: Draft| {
            draft.words()[0] = label;
            self.shelf.seal(draft)
        };
        let parcels: Vec<Parcel> = drafts.into_iter().map(seal).collect();
        let (rank, size) = (self.communicator.rank(), self.communicator.size());
        // Each begins with its neighbour, so that all do not send to one worker at once.
        for to in (1..size).map(|turn| (rank + turn) % size) {
            let parcel = &parcels[to % parcels.len()];
            self.traffic.sent_bytes += (parcel.words().len() * WORD_BYTES) as u64;
            self.traffic.sent_messages += 1;
            self.communicator.send(to, parcel.clone());
        }
        self.inbox.entry(label).or_default().push((rank, parcels[rank % parcels.len()].clone()));
    }

    fn is_complete(&self, label: u64) -> bool {
        self.inbox.get(&label).is_some_and(|parcels| parcels.len() == self.communicator.size())
    }

    fn take(&mut self, label: u64) -> Vec<Parcel> {
        let mut parcels = self.inbox.remove(&label).unwrap_or_default();
        parcels.sort_unstable_by_key(|&(from, _)| from);
        parcels.into_iter().map(|(_, parcel)| parcel).collect()
    }

    /// Takes in what has arrived, and passes on what can be merged. Returns whether there was any of either.
    fn advance(&mut self) -> bool {
        let mut has_moved = false;
        while self.failure.is_none() {
            match self.communicator.receive() {
                Ok(None) => break,
                Ok(Some((from, parcel))) if parcel.label() == ALARM => self.failure = Some(alarming(from, &parcel)),
                Ok(Some((from, parcel))) => self.inbox.entry(parcel.label()).or_default().push((from, parcel)),
                Err(error) => self.failure = Some(error),
            }
            has_moved = true;
        }
        while let Some(at) = self.merges.iter().position(|&(label, _)| self.is_complete(label)) {
            let (label, merge) = self.merges.remove(at);
            let merged = merge(&self.take(label), &mut self.shelf);
            self.post(label + 1, vec![merged]);
            has_moved = true;
        }
        has_moved
    }

    fn wait_until(&mut self, is_done: impl Fn(&Self) -> bool) -> Result<()> {
        let mut waited = Duration::ZERO;
        while !is_done(self) {
            self.failure.clone().map_or(Ok(()), Err)?;
            let looked = Instant::now();
            if self.advance() {
                continue;
            }
            if waited < SPINNING {
                std::hint::spin_loop();
            } else if waited < YIELDING || self.communicator.is_sending() {
                std::thread::yield_now();
            } else {
                std::thread::sleep(waited.mul_f64(NAP_SHARE).min(LONGEST_NAP));
            }
            waited += looked.elapsed();
        }
        self.idle += waited;
        Ok(())
    }
}

fn list<T: Pod>(shelf: &mut Shelf, values: &[T]) -> Draft {
    let mut draft = shelf.draft(1 + words_for::<T>(values.len()));
    draft.list(values);
    draft
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("workers send plain data")
}

fn alarming(from: usize, parcel: &Parcel) -> Error {
    let tell = |Alarm { is_input, message, place, hint }| {
        let mut error = if is_input { Error::input(message) } else { Error::run(message) };
        error.diagnostics[0].place = place.map(|(path, line)| Place::File { path, line });
        error.diagnostics[0].hint = hint;
        error.within(format_args!("worker {from}"))
    };
    serde_json::from_slice(parcel.reader(0).list()).map_or_else(out_of_step, tell)
}

fn out_of_step(cause: serde_json::Error) -> Error {
    Error::input(format!("the workers do not understand each other: {cause}"))
        .hint("start the same command of the same Tallow on all of them")
}
