//! The weights that an experiment starts from, and the export that is being asked for.

use std::path::PathBuf;

use super::Asked;
use crate::diag::Error;
use crate::gui::look::format;
use crate::inspect::Spread;
use crate::run::files::shell_word;

/// One stored variable.
pub struct Weights {
    pub name: String,
    pub shape: Vec<usize>,
    pub spread: Spread,
}

/// What `base` and `training.init` give.
#[derive(Default)]
pub struct StartingWeights {
    /// The experiment's file as it was when they were asked for.
    pub text: String,
    pub found: Asked<Vec<Weights>>,
}

#[derive(Default)]
pub struct Export {
    /// A run's or an experiment's folder.
    pub target: PathBuf,
    pub is_busy: bool,
    pub failure: Option<Error>,
}

/// What to export, and where to.
pub struct Order {
    pub target: PathBuf,
    pub file: PathBuf,
    pub nodes: Vec<String>,
}

impl Order {
    pub fn command(&self) -> String {
        let nodes: String = self.nodes.iter().map(|node| format!(" --node {}", shell_word(node.as_ref()))).collect();
        format!("tallow export {} --out {}{nodes}", format::shell_path(&self.target), format::shell_path(&self.file))
    }
}
