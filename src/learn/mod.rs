//! Learners: how gradients change parameters.
//!
//! An update is more nodes of the same graph, ending in assignments. So it fuses into one pass over each parameter,
//! and runs on any device, with no kernel of its own.

mod distributed;
mod rules;
mod settings;
mod update;

pub use distributed::{BlockMomentum, Distributed, Scheme};
pub use settings::{Clip, Group, Learner, Rule, Settings};
pub(crate) use update::{Phase, Training, momentum_of};
