//! Workers that are threads of one process. A parcel is handed over, never copied.

use std::sync::mpsc::{Receiver, Sender, channel};

use super::{Communicator, Parcel};
use crate::diag::Result;

pub struct Threads {
    rank: usize,
    inbox: Receiver<(usize, Parcel)>,
    inboxes: Vec<Sender<(usize, Parcel)>>,
}

impl Threads {
    /// One for each worker, by rank.
    pub fn connected(size: usize) -> impl Iterator<Item = Self> {
        let (inboxes, own): (Vec<_>, Vec<_>) = (0..size).map(|_| channel()).unzip();
        own.into_iter().enumerate().map(move |(rank, inbox)| Self { rank, inbox, inboxes: inboxes.clone() })
    }
}

impl Communicator for Threads {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.inboxes.len()
    }

    fn send(&mut self, to: usize, parcel: Parcel) {
        // A worker that is gone has said why.
        let _ = self.inboxes[to].send((self.rank, parcel));
    }

    fn receive(&mut self) -> Result<Option<(usize, Parcel)>> {
        Ok(self.inbox.try_recv().ok())
    }

    fn is_sending(&self) -> bool {
        false
    }
}
