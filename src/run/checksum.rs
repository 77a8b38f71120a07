//! Checksums of a run's files. A checkpoint carries its own. Model files cannot, so `run.json` has theirs.

use std::io::{self, Write};

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::{BEST_FILE, MODEL_FILE, Run, files};

/// Hashes what it passes on.
pub(super) struct Hashing<W> {
    output: W,
    hash: Xxh3,
}

impl<W> Hashing<W> {
    pub fn new(output: W) -> Self {
        Self { output, hash: Xxh3::new() }
    }

    pub fn digest(&self) -> u64 {
        self.hash.digest()
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.output.write(bytes).inspect(|&written| self.hash.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

/// As `run.json` has it.
pub(super) fn spelled(hash: u64) -> String {
    format!("{hash:016x}")
}

impl Run {
    /// Whether `bytes` are known not to be what the run last saved as the model file `name`.
    pub fn disowns(&self, name: &str, bytes: &[u8]) -> bool {
        self.record.models.get(name).is_some_and(|hash| *hash != spelled(xxh3_64(bytes)))
    }

    /// Whether a model file is missing, cut short or altered.
    pub(super) fn has_damaged_model(&self) -> bool {
        [MODEL_FILE, BEST_FILE].into_iter().any(|name| match files::read(&self.folder.join(name)) {
            Ok(bytes) => self.disowns(name, &bytes) || safetensors::SafeTensors::deserialize(&bytes).is_err(),
            Err(_) => name == MODEL_FILE || self.record.models.contains_key(name),
        })
    }
}
