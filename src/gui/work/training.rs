//! The window's own run, started just as the command line starts one.

use std::thread::JoinHandle;

use super::{Outbox, Pace};
use crate::engine::Options;
use crate::experiment::{self, Audience, Request};
use crate::gui::action::RunAction;
use crate::train::{Command, Control, Event};

pub struct Training {
    control: Control,
    thread: Option<JoinHandle<()>>,
}

impl Training {
    /// The last thing that the window hears of it is always `Event::Ended`.
    pub fn spawn(request: Request, options: Options, outbox: Outbox) -> Self {
        let control = Control::default();
        let audience = Audience::new(relay(outbox.clone()), control.clone());
        let thread = super::spawn("job", move || {
            let result = super::surviving(|| {
                let job = experiment::start(request, options, audience)?;
                outbox.send(Pace::Now, RunAction::Began(job.folder().into()));
                job.join()
            });
            outbox.send(Pace::Now, RunAction::Event(Event::Ended(result.flatten())));
        });
        Self { control, thread: Some(thread) }
    }

    pub fn send(&self, command: Command) {
        self.control.send(command);
    }
}

/// However the window ends, the run gets its checkpoint.
impl Drop for Training {
    fn drop(&mut self) {
        self.send(Command::Stop);
        self.thread.take().map(JoinHandle::join);
    }
}

/// Reports are left out: they reach the charts through the run's folder, as those of any run do.
fn relay(outbox: Outbox) -> impl FnMut(&Event) + Send {
    move |event| {
        if matches!(event, Event::Loading { .. } | Event::Progress(_) | Event::Note(_) | Event::Warning(_)) {
            outbox.send(Pace::Soon, RunAction::Event(event.clone()));
        }
    }
}
