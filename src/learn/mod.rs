//! Learners: how gradients change parameters.

mod settings;

pub use settings::{Clip, Group, Learner, Rule, Settings};
