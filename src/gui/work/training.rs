//! The window's own run, started just as the command line starts one.

use std::thread::JoinHandle;

use super::{Outbox, Pace};
use crate::experiment::Audience;
use crate::experiment::queue::Task;
use crate::gui::action::RunAction;
use crate::train::{Command, Control, Event, Report};

pub struct Training {
    control: Control,
    thread: Option<JoinHandle<()>>,
}

impl Training {
    /// The last thing that the window hears of it is always `Event::Ended`.
    pub fn spawn(task: Task, outbox: Outbox) -> Self {
        let control = Control::default();
        let audience = Audience::new(relay(outbox.clone()), control.clone());
        let thread = super::spawn("job", move || {
            let result = super::surviving(|| {
                task.carry_out(audience, |run| outbox.send(Pace::Now, RunAction::Began(run.into())))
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

/// Reports are left out, but for the latest rate: they reach the charts through the run's folder, as those of any run do.
fn relay(outbox: Outbox) -> impl FnMut(&Event) + Send {
    let mut unsent_rate = None;
    move |event| match event {
        Event::Report(Report { learning_rate: Some(rate), .. }) => unsent_rate = Some(*rate),
        &Event::RateSet { rate, .. } => {
            unsent_rate = None;
            outbox.send(Pace::Now, RunAction::RateIs(rate));
        }
        Event::Started { step: step @ 1.. } => {
            outbox.send(Pace::Now, RunAction::Event(Event::Note(format!("Going on after step {step}."))));
        }
        Event::Loading { .. } | Event::Replaying { .. } | Event::Progress(_) | Event::Note(_) | Event::Warning(_) => {
            unsent_rate.take().into_iter().for_each(|rate| outbox.send(Pace::Soon, RunAction::RateIs(rate)));
            outbox.send(Pace::Soon, RunAction::Event(event.clone()));
        }
        _ => {}
    }
}
