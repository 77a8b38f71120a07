//! The command line, driven through the binary.

mod commands;
mod comparing;
mod fixture;
mod foreign;
mod generating;
mod installing;
mod learning;
mod metrics;
mod mistakes;
mod models;
#[cfg(all(feature = "mpi", unix))]
mod ranks;
mod replaying;
mod resuming;
mod stored;
mod sweeping;
mod templates;
mod workers;
