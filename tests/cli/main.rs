//! The command line, driven through the binary.

mod commands;
mod comparing;
#[cfg(unix)]
mod faults;
mod fixture;
mod foreign;
mod generating;
mod installing;
mod leaking;
mod learning;
mod metrics;
mod misreading;
mod mistakes;
mod models;
#[cfg(all(feature = "mpi", unix))]
mod ranks;
mod replaying;
mod resuming;
#[cfg(unix)]
#[path = "../shared/server.rs"]
mod server;
mod stored;
mod sweeping;
mod templates;
mod workers;
