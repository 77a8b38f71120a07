//! The command line, driven through the binary.

mod commands;
mod fixture;
mod learning;
mod mistakes;
mod resuming;
mod templates;
