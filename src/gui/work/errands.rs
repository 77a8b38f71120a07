//! Looks into a run on other threads. A new errand of a kind cancels the one before, whose answers are then ignored.

use std::collections::HashMap;

use super::{Outbox, Pace};
use crate::diag::Result;
use crate::engine::{Engine, Options};
use crate::experiment::Audience;
use crate::gui::action::{Answer, InspectAction};
use crate::train::{Command, Control, Event};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Read,
    Retake,
    Judge,
    List,
    Rank,
    Closeup,
    Explain,
    Samples,
    Generate,
}

pub struct Errands {
    outbox: Outbox,
    /// The ticket of each kind's errand in progress.
    current: HashMap<Kind, (u64, Control)>,
    tickets: u64,
}

/// An errand's way back to the window.
#[derive(Clone)]
pub struct Errand {
    outbox: Outbox,
    kind: Kind,
    ticket: u64,
    pub control: Control,
}

impl Errands {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, current: HashMap::new(), tickets: 0 }
    }

    pub fn send<T>(
        &mut self,
        kind: Kind,
        work: impl FnOnce(&Errand) -> Result<T> + Send + 'static,
        answer: impl FnOnce(Result<T>) -> Answer + Send + 'static,
    ) {
        self.cancel(kind);
        self.tickets += 1;
        let errand = Errand { outbox: self.outbox.clone(), kind, ticket: self.tickets, control: Control::default() };
        self.current.insert(kind, (errand.ticket, errand.control.clone()));
        super::spawn("errand", move || errand.tell(Pace::Now, answer(super::surviving(|| work(&errand)).flatten())));
    }

    pub fn is_current(&self, kind: Kind, ticket: u64) -> bool {
        self.current.get(&kind).is_some_and(|(current, _)| *current == ticket)
    }

    pub fn cancel(&mut self, kind: Kind) {
        self.current.remove(&kind).iter().for_each(|(_, control)| control.send(Command::Stop));
    }

    pub fn cancel_all(&mut self) {
        self.current.drain().for_each(|(_, (_, control))| control.send(Command::Stop));
    }
}

impl Drop for Errands {
    fn drop(&mut self) {
        self.cancel_all();
    }
}

impl Errand {
    pub fn tell(&self, pace: Pace, answer: Answer) {
        self.outbox
            .send(pace, InspectAction::Answered { kind: self.kind, ticket: self.ticket, answer: Box::new(answer) });
    }

    /// An engine of its own, and an audience that passes on how far a replay has come. Looking downloads nothing.
    pub fn equipment(&self, options: Options) -> Result<(Engine, Audience)> {
        let errand = self.clone();
        let relay = move |event: &Event| {
            if let &Event::Replaying { done_steps, steps } = event {
                errand.tell(Pace::Soon, Answer::Progress(done_steps as f32 / steps.max(1) as f32));
            }
        };
        Ok((Engine::new(options)?, Audience::new(relay, self.control.clone()).offline()))
    }
}
