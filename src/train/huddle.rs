//! How several workers agree on what depends on the clock or the user, and learn of each other's speed.
//!
//! They meet every so many minibatches, as the leader said at the last meeting. Each worker's session obeys a control of
//! its own, which gets commands only there: so all stop, pause and save at the same step.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Command, Control, Number};
use crate::diag::Result;
use crate::workers::{Team, Traffic};

const INTERVAL: Duration = Duration::from_millis(40);
/// How long a change of speed takes to show.
const SMOOTHING_SECONDS: f64 = 20.0;

/// How one worker has lately spent its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub samples_per_second: f64,
    /// From 0 to 1: packing, copying and summing what is exchanged.
    pub exchange_share: f64,
    /// From 0 to 1: idle, for slower workers or for the network.
    pub wait_share: f64,
    /// Since the run was last started or resumed.
    pub sent_bytes: u64,
    pub sent_messages: u64,
}

/// What the leader's clock says.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Timely {
    pub seconds: f64,
    pub is_progress_due: bool,
    pub is_checkpoint_due: bool,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Remark {
    /// Any worker may get a signal.
    stops: bool,
    samples: u64,
    traffic: Traffic,
    timely: Timely,
    /// These count only from the leader.
    pauses: bool,
    rate: Option<Number>,
    minibatches_to_next: u64,
}

pub(super) struct Huddle<'a> {
    team: Team,
    user: &'a Control,
    session: &'a Control,
    /// This worker's, since it began.
    pub samples: u64,
    minibatches_since: u64,
    /// Each worker's at the last meeting.
    remarks: Vec<Remark>,
    /// For each worker: sums of recent seconds, samples, seconds exchanging and seconds waiting, in which older ones fade.
    recent: Vec<[f64; 4]>,
}

impl<'a> Huddle<'a> {
    pub fn new(team: &Team, user: &'a Control, session: &'a Control) -> Self {
        let (remarks, recent) = (Vec::new(), vec![[0.0; 4]; team.size()]);
        Self { team: team.clone(), user, session, samples: 0, minibatches_since: 0, remarks, recent }
    }

    /// Counts a minibatch, and says whether it is time to meet.
    pub fn is_due(&mut self) -> bool {
        self.minibatches_since += 1;
        self.minibatches_since >= self.leader().minibatches_to_next
    }

    /// The run's seconds at the last meeting.
    pub fn seconds(&self) -> f64 {
        self.leader().timely.seconds
    }

    /// Passes on the user's commands, and returns the leader's `timely`.
    pub fn meet(&mut self, timely: Timely) -> Result<Timely> {
        self.team.clone().timed(|| self.talk(timely))
    }

    /// Goes on meeting during a pause, until there is a command.
    pub fn await_command(&mut self) -> Result<()> {
        let timely = self.remarks.get(self.team.rank()).map(|own| own.timely).unwrap_or_default();
        while !self.session.is_pending() {
            std::thread::sleep(INTERVAL);
            self.talk(timely)?;
        }
        Ok(())
    }

    pub fn loads(&self) -> Vec<Load> {
        let load = |(&[seconds, samples, exchanging, waiting], remark): (&[f64; 4], &Remark)| {
            let per_second = |sum: f64| if seconds > 0.0 { sum / seconds } else { 0.0 };
            let [exchange_share, wait_share] = [exchanging, waiting].map(|part| per_second(part).min(1.0));
            let Traffic { sent_bytes, sent_messages, .. } = remark.traffic;
            Load { samples_per_second: per_second(samples), exchange_share, wait_share, sent_bytes, sent_messages }
        };
        self.recent.iter().zip(&self.remarks).map(load).collect()
    }

    fn leader(&self) -> Remark {
        self.remarks.first().copied().unwrap_or_default()
    }

    fn talk(&mut self, timely: Timely) -> Result<Timely> {
        let (wishes, before) = (self.user.take(false), self.leader());
        let minibatches = std::mem::take(&mut self.minibatches_since) as f64;
        let fitting = minibatches * INTERVAL.as_secs_f64() / (timely.seconds - before.timely.seconds);
        let remarks = self.team.gather_values(&Remark {
            stops: self.user.is_stopping(),
            samples: self.samples,
            traffic: self.team.traffic(),
            timely,
            pauses: wishes.paused,
            rate: wishes.rate.map(Number),
            minibatches_to_next: fitting.min(2.0 * minibatches) as u64,
        })?;
        self.measure(&remarks);
        self.remarks = remarks;

        let leader = self.leader();
        let turn =
            (leader.pauses != before.pauses).then_some(if leader.pauses { Command::Pause } else { Command::Continue });
        let stop = self.remarks.iter().any(|remark| remark.stops).then_some(Command::Stop);
        let commands = [turn, leader.rate.map(|Number(rate)| Command::SetRate(rate)), stop];
        commands.into_iter().flatten().for_each(|command| self.session.send(command));
        Ok(leader.timely)
    }

    fn measure(&mut self, remarks: &[Remark]) {
        let counters = |Remark { timely, samples, traffic, .. }: &Remark| {
            [timely.seconds, *samples as f64, traffic.exchange_seconds, traffic.wait_seconds]
        };
        for ((recent, now), before) in self.recent.iter_mut().zip(remarks).zip(&self.remarks) {
            let (now, before) = (counters(now), counters(before));
            let fade = ((before[0] - now[0]) / SMOOTHING_SECONDS).exp();
            *recent = std::array::from_fn(|at| recent[at] * fade + now[at] - before[at]);
        }
    }
}
