//! Tallow trains neural networks. `docs/architecture.md` is the map of this crate.

pub mod diag;
pub mod dtype;
pub mod metrics;
pub mod minibatch;
pub mod seed;
pub mod settings;

mod autodiff;
mod graph;
mod kernels;
mod ops;
mod plan;

mod functions;
mod shell;
mod syntax;

pub mod cntk;
pub mod engine;
pub mod learn;
pub mod network;
pub mod onnx;
pub mod workers;

pub mod data;

pub mod experiment;
pub mod generate;
pub mod inspect;
pub mod run;
pub mod train;

pub mod compare;
pub mod format;

pub mod cli;
#[cfg(feature = "gui")]
pub mod gui;
