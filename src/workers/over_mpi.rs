//! Workers that are MPI ranks.
//!
//! Only calls that never block are used, since MPI would wait for a dead rank for ever. A thread exchanges heartbeats
//! with the leader, which tells a rank that is gone from one that is loading data or paused. A lock keeps the calls of
//! the two threads apart.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mpi::environment::Universe;
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, Destination, Equivalence, Source};
use mpi::{Tag, Threading};

use super::parcel::{Draft, Shelf};
use super::{Communicator, Parcel};
use crate::diag::{Error, Result, locked};

const PARCEL: Tag = 0;
const HEARTBEAT: Tag = 1;
const FAREWELL: Tag = 2;

const BEAT: Duration = Duration::from_millis(100);
/// A rank is lost after this many beats of silence. Counting beats lets a whole job be suspended and go on.
const PATIENT_BEATS: u32 = 300;
/// `mpirun` leaves one second between SIGTERM and SIGKILL.
const HURRIED_BEATS: u32 = 6;
/// How long the leader tries to get its farewell out.
const FAREWELL_TIME: Duration = Duration::from_millis(500);

/// How the job has ended.
#[derive(Clone, Copy)]
pub struct Farewell {
    pub status: u8,
    /// Whether all ranks are known to reach the end. If not, none may wait for the others there.
    pub is_orderly: bool,
}

/// A request, which is over once this is `None`.
struct Transfer(Option<Request<'static, [u64]>>);

// SAFETY: MPI is initialized for calls from any thread, one at a time, and a transfer is only used under that lock.
unsafe impl Send for Transfer {}

impl Transfer {
    fn is_over(&mut self) -> bool {
        self.0 = self.0.take().and_then(|request| request.test().err());
        self.0.is_none()
    }
}

struct Link {
    rank: usize,
    shelf: Shelf,
    outgoing: Vec<(Transfer, Tag, Parcel)>,
    incoming: Vec<(Transfer, Tag, usize, Draft)>,
    arrived: VecDeque<(usize, Parcel)>,
    /// For each rank, the beats since it was last heard.
    silences: Vec<u32>,
    last_beat: Instant,
    hurry: Arc<AtomicBool>,
    lost: Option<usize>,
    farewell: Option<Farewell>,
    is_closed: bool,
}

impl Link {
    fn send(&mut self, to: usize, tag: Tag, parcel: Parcel) {
        // SAFETY: the words never change, and `outgoing` keeps them until the transfer is over. A link is never dropped.
        let words: &'static [u64] = unsafe { &*std::ptr::from_ref(parcel.words()) };
        let world = SimpleCommunicator::world();
        let request = world.process_at_rank(to as i32).immediate_send_with_tag(StaticScope, words, tag);
        self.outgoing.push((Transfer(Some(request)), tag, parcel));
    }

    /// The ranks that this one exchanges heartbeats with.
    fn partners(&self) -> std::ops::Range<usize> {
        if self.rank == 0 { 1..self.silences.len() } else { 0..1 }
    }

    fn signal(&mut self, tag: Tag, word: u64) {
        let mut draft = self.shelf.draft(0);
        draft.words()[0] = word;
        let parcel = self.shelf.seal(draft);
        let lost = self.lost;
        self.partners().filter(|&to| Some(to) != lost).for_each(|to| self.send(to, tag, parcel.clone()));
    }

    fn pump(&mut self) {
        while let Some((message, status)) = SimpleCommunicator::world().any_process().immediate_matched_probe() {
            let contents = status.count(u64::equivalent_datatype()) as usize - 1;
            let mut draft = self.shelf.draft(contents);
            draft.put::<u64>(contents);
            // SAFETY: the words are on the heap, and `incoming` keeps them untouched until the transfer is over.
            let words: &'static mut [u64] = unsafe { &mut *std::ptr::from_mut(draft.words()) };
            let transfer = Transfer(Some(message.immediate_matched_receive_into(StaticScope, words)));
            self.incoming.push((transfer, status.tag(), status.source_rank() as usize, draft));
        }
        self.outgoing.retain_mut(|(transfer, ..)| !transfer.is_over());
        for (_, tag, from, draft) in self.incoming.extract_if(.., |(transfer, ..)| transfer.is_over()) {
            self.silences[from] = 0;
            let parcel = self.shelf.seal(draft);
            match (tag, parcel.label()) {
                (PARCEL, _) => self.arrived.push_back((from, parcel)),
                (FAREWELL, word) => self.farewell = Some(Farewell { status: word as u8, is_orderly: word >> 8 == 1 }),
                _ => {}
            }
        }
    }

    /// Pumps, with a heartbeat if one is due. Both threads call it, since one that waits may hardly let go of the lock.
    fn tend(&mut self) {
        if self.last_beat.elapsed() >= BEAT {
            self.last_beat = Instant::now();
            self.signal(HEARTBEAT, 0);
            self.partners().for_each(|rank| self.silences[rank] += 1);
        }
        self.pump();
        let patience = if self.hurry.load(Ordering::Relaxed) { HURRIED_BEATS } else { PATIENT_BEATS };
        self.lost = self.lost.or(self.partners().find(|&rank| self.silences[rank] > patience));
    }

    fn check(&self) -> Result<()> {
        let Some(rank) = self.lost else { return Ok(()) };
        Err(Error::run(format!("worker {rank} is lost: its process has died, or its machine does not answer"))
            .hint("`tallow resume` goes on from the run's last checkpoint, with any number of workers"))
    }
}

/// This process's membership of the job. It stays on the thread that joined.
pub struct World {
    universe: std::mem::ManuallyDrop<Universe>,
    link: &'static Mutex<Link>,
    pub on_machine: (usize, usize),
}

impl World {
    pub fn join(hurry: Arc<AtomicBool>) -> Result<Self> {
        let joined = mpi::initialize_with_threading(Threading::Serialized);
        let Some((universe, Threading::Serialized | Threading::Multiple)) = joined else {
            return Err(Error::run("this MPI library cannot be called from several threads"));
        };
        let world = universe.world();
        let machine = world.split_shared(world.rank());
        let link: &'static Mutex<Link> = Box::leak(Box::new(Mutex::new(Link {
            rank: world.rank() as usize,
            shelf: Shelf::default(),
            outgoing: Vec::new(),
            incoming: Vec::new(),
            arrived: VecDeque::new(),
            silences: vec![0; world.size() as usize],
            last_beat: Instant::now(),
            hurry,
            lost: None,
            farewell: None,
            is_closed: false,
        })));
        let on_machine = (machine.rank() as usize, machine.size() as usize);
        drop(machine);
        let heart = std::thread::Builder::new().name("heartbeat".into()).spawn(move || keep_beating(link));
        heart.map_err(|error| Error::run(format!("cannot start a thread: {error}")))?;
        Ok(Self { universe: std::mem::ManuallyDrop::new(universe), link, on_machine })
    }

    pub fn communicator(&self) -> Box<dyn Communicator> {
        let link = locked(self.link);
        Box::new(Mpi { link: self.link, rank: link.rank, size: link.silences.len() })
    }

    pub fn has_lost_a_rank(&self) -> bool {
        locked(self.link).lost.is_some()
    }

    /// Ends the job, as its leader.
    pub fn dismiss(self, farewell: Farewell) -> u8 {
        let (mut link, started) = (locked(self.link), Instant::now());
        link.signal(FAREWELL, u64::from(farewell.is_orderly) << 8 | u64::from(farewell.status));
        while link.outgoing.iter().any(|&(_, tag, _)| tag == FAREWELL) && started.elapsed() < FAREWELL_TIME {
            link.pump();
        }
        drop(link);
        self.leave(farewell)
    }

    /// Waits for the leader to end the job, since a launcher kills all ranks as soon as one exits with an error.
    pub fn await_dismissal(self) -> Result<u8> {
        loop {
            let mut link = locked(self.link);
            link.pump();
            let (farewell, is_alive) = (link.farewell, link.check());
            drop(link);
            if let Some(farewell) = farewell {
                return Ok(self.leave(farewell));
            }
            is_alive?;
            std::thread::sleep(BEAT / 50);
        }
    }

    fn leave(self, Farewell { status, is_orderly }: Farewell) -> u8 {
        locked(self.link).is_closed = true;
        if is_orderly {
            drop(std::mem::ManuallyDrop::into_inner(self.universe));
        }
        status
    }
}

fn keep_beating(link: &Mutex<Link>) {
    loop {
        std::thread::sleep(BEAT / 2);
        let mut link = locked(link);
        if link.is_closed {
            return;
        }
        link.tend();
    }
}

struct Mpi {
    link: &'static Mutex<Link>,
    rank: usize,
    size: usize,
}

impl Communicator for Mpi {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn send(&mut self, to: usize, parcel: Parcel) {
        locked(self.link).send(to, PARCEL, parcel);
    }

    fn receive(&mut self) -> Result<Option<(usize, Parcel)>> {
        let mut link = locked(self.link);
        if link.arrived.is_empty() {
            link.tend();
        }
        match link.arrived.pop_front() {
            None if link.farewell.is_some() => Err(Error::run("the job is over")),
            None => link.check().map(|()| None),
            arrived => Ok(arrived),
        }
    }

    fn is_sending(&self) -> bool {
        let link = locked(self.link);
        link.outgoing.iter().any(|&(_, tag, _)| tag == PARCEL)
    }
}
