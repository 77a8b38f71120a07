//! The threads that do whatever may take time. They never see the model: they answer with actions.

pub mod checker;
pub mod disk;
pub mod drafter;
pub mod drafts;
pub mod errands;
pub mod importer;
pub mod keeper;
pub mod looking;
mod mirror;
pub mod models;
pub mod picker;
pub mod previewer;
pub mod training;
mod watches;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use eframe::egui::Context;

use super::action::{Action, News};
use crate::diag::{Error, Result};

/// The time between frames while a run streams in. More frames would take from its speed, and with fewer a new
/// point could be a quarter of a second late.
const LIVE_INTERVAL: Duration = Duration::from_millis(160);

/// How soon the window should wake.
#[derive(Clone, Copy)]
pub enum Pace {
    /// The user is waiting for this.
    Now,
    /// Together with whatever else comes within the live interval.
    Soon,
}

#[derive(Clone)]
pub struct Outbox {
    sender: Sender<Action>,
    ctx: Context,
}

impl Outbox {
    pub fn new(ctx: Context) -> (Self, Receiver<Action>) {
        let (sender, receiver) = channel();
        (Self { sender, ctx }, receiver)
    }

    pub fn send(&self, pace: Pace, action: impl Into<Action>) {
        if self.sender.send(action.into()).is_ok() {
            self.ctx.request_repaint_after(match pace {
                Pace::Now => Duration::ZERO,
                Pace::Soon => LIVE_INTERVAL,
            });
        }
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> JoinHandle<()> {
    /// As much as a main thread has, since checking deeply nested expressions recurses.
    const STACK_BYTES: usize = 8 << 20;
    std::thread::Builder::new()
        .name(name.into())
        .stack_size(STACK_BYTES)
        .spawn(work)
        .expect("the system can start a thread")
}

/// A thread that serves requests in turn. Dropping it waits for those that it has, since they may be writes.
pub struct Service<Request> {
    requests: Sender<Request>,
    /// With the request that ends it.
    thread: Option<(JoinHandle<()>, Request)>,
}

impl<Request: Send + 'static> Service<Request> {
    /// `serve` also gets a way to ask itself.
    fn start(
        name: &str,
        end: Request,
        serve: impl FnOnce(&Receiver<Request>, Sender<Request>) + Send + 'static,
    ) -> Self {
        let (requests, receiver) = channel();
        let own = requests.clone();
        Self { requests, thread: Some((spawn(name, move || serve(&receiver, own)), end)) }
    }

    pub fn ask(&self, request: Request) {
        self.requests.send(request).ok();
    }
}

impl<Request> Drop for Service<Request> {
    fn drop(&mut self) {
        if let Some((thread, end)) = self.thread.take() {
            self.requests.send(end).ok();
            thread.join().ok();
        }
    }
}

/// Does `work` on a thread of its own, and has the window apply its action or show its error.
pub fn chore(outbox: &Outbox, work: impl FnOnce() -> Result<Action> + Send + 'static) {
    let outbox = outbox.clone();
    spawn("chore", move || {
        outbox.send(Pace::Now, surviving(work).flatten().unwrap_or_else(|error| News::Failed(error).into()))
    });
}

/// Turns a bug of ours into a message, so that the window, and the unsaved work in it, lives on.
pub fn surviving<T>(work: impl FnOnce() -> T) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::run(format!("Tallow failed: {}", cause.unwrap_or("no cause given")))
            .hint("this is a bug; please report it")
    })
}
