//! The command line, driven through the binary.

mod commands;
mod fixture;
mod learning;
mod mistakes;
mod replaying;
mod resuming;
mod templates;
