//! The command line, driven through the binary.

mod commands;
mod fixture;
mod learning;
mod mistakes;
#[cfg(all(feature = "mpi", unix))]
mod ranks;
mod replaying;
mod resuming;
mod templates;
mod workers;
