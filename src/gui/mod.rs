//! The desktop window.

use std::path::PathBuf;

use crate::diag::{Error, Result};

/// Shows the window with `folders` open, until the user closes it.
pub fn open(_folders: Vec<PathBuf>) -> Result<()> {
    Err(Error::input("the window could not be opened").hint("train without one: `tallow train EXPERIMENT`"))
}
