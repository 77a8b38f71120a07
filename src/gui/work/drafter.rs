//! The thread that lays out the graph of the network in view. Of several waiting requests, only the newest is served.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::mpsc::{Sender, channel};

use super::{Outbox, Pace};
use crate::gui::action::{NetworkAction, News};
use crate::gui::diagram::Diagram;
use crate::gui::language::Outline;

#[derive(Clone, PartialEq)]
pub struct Request {
    pub folder: PathBuf,
    pub text: String,
    pub unfolded: BTreeSet<String>,
}

pub struct Drafter {
    requests: Sender<Request>,
    latest: Option<Request>,
}

impl Drafter {
    pub fn spawn(outbox: Outbox) -> Self {
        let (requests, receiver) = channel();
        super::spawn("drafter", move || {
            while let Ok(first) = receiver.recv() {
                let Request { folder, text, unfolded } = receiver.try_iter().last().unwrap_or(first);
                match super::surviving(|| Diagram::new(&Outline::new(&text), &unfolded)) {
                    Ok(diagram) => outbox.send(Pace::Now, NetworkAction::Drafted(folder, diagram)),
                    Err(error) => outbox.send(Pace::Now, News::Failed(error)),
                }
            }
        });
        Self { requests, latest: None }
    }

    /// Does nothing if this is what was last asked for.
    pub fn ask(&mut self, request: Request) {
        if self.latest.as_ref() != Some(&request) {
            self.requests.send(self.latest.insert(request).clone()).ok();
        }
    }

    /// Makes the next request count as new.
    pub fn forget(&mut self) {
        self.latest = None;
    }
}
