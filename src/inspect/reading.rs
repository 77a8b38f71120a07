//! The state of a network's parts at one step, and the file of a run that holds such readings. This is a stored format.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Spread;
use crate::diag::Result;
use crate::run::READINGS_FILE;
use crate::run::files::{self, cannot_read, cannot_write, check_version};
use crate::train::Number;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    pub step: u64,
    /// The samples or sequences of the step's minibatch that nodes and gradients were measured on.
    pub sequences: usize,
    /// In the order in which they are computed.
    pub nodes: Vec<NodeReading>,
    pub parameters: Vec<ParameterReading>,
    /// What each key took in the step before: its forward pass, gradients and updates.
    pub seconds: BTreeMap<String, f32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeReading {
    pub name: String,
    pub values: Spread,
    /// The root mean square of the gradient of each sample's loss.
    pub gradient: Option<Number>,
    /// The share of the units that had one value for all samples.
    pub dead: Option<f32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ParameterReading {
    pub name: String,
    pub values: Spread,
    /// The root mean square of the gradient of the mean loss.
    pub gradient: Option<Number>,
    /// The size of the step's change over that of the values. For a table, of the rows that the step looked up.
    pub update: Option<Number>,
}

/// Whether `name` is `key`, or that of a node or parameter under it.
pub fn is_under(name: &str, key: &str) -> bool {
    name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Reading {
    /// Of a key and all that lies under it.
    pub fn seconds_of(&self, key: &str) -> Option<f32> {
        self.seconds.iter().filter(|(name, _)| is_under(name, key)).map(|(_, &seconds)| seconds).reduce(|a, b| a + b)
    }
}

#[derive(Serialize, Deserialize)]
struct Line<R> {
    format_version: u32,
    #[serde(flatten)]
    reading: R,
}

/// A place in a run's readings, which are a line of JSON each.
pub struct Journal {
    path: PathBuf,
    offset: u64,
}

impl Journal {
    pub fn of(run: &Path) -> Self {
        Self { path: run.join(READINGS_FILE), offset: 0 }
    }

    pub(super) fn append(&self, reading: &Reading) -> Result<()> {
        let line = serde_json::to_string(&Line { format_version: FORMAT_VERSION, reading });
        let line = line.map_err(cannot_write(&self.path))? + "\n";
        files::append(&self.path)?.write_all(line.as_bytes()).map_err(cannot_write(&self.path))
    }

    /// The readings since the last call. A half-written line waits for its end, and a damaged one is skipped. After a
    /// resume, which may cut the file, take a new journal.
    pub fn read(&mut self) -> Result<Vec<Reading>> {
        let mut file = match files::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            file => BufReader::new(file.map_err(cannot_read(&self.path))?),
        };
        file.seek(SeekFrom::Start(self.offset)).map_err(cannot_read(&self.path))?;
        let (mut readings, mut line) = (Vec::new(), Vec::new());
        while files::read_line(&mut file, &mut line).map_err(cannot_read(&self.path))? && line.ends_with(b"\n") {
            if let Ok(Line::<BTreeMap<String, serde::de::IgnoredAny>> { format_version, .. }) =
                serde_json::from_slice(&line)
            {
                check_version(&self.path, format_version, FORMAT_VERSION)?;
            }
            readings.extend(serde_json::from_slice::<Reading>(&line));
            self.offset += line.len() as u64;
        }
        Ok(readings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_journal_follows_its_file_and_refuses_a_newer_version() {
        let run = tempfile::tempdir().unwrap();
        let mut journal = Journal::of(run.path());
        let node = NodeReading { gradient: Some(Number(f64::INFINITY)), ..NodeReading::default() };
        let readings = [3, 9].map(|step| Reading { step, nodes: vec![node.clone()], ..Reading::default() });
        assert_eq!(journal.read().unwrap(), []);
        for reading in readings {
            journal.append(&reading).unwrap();
            assert_eq!(journal.read().unwrap(), [reading]);
        }
        std::fs::write(&journal.path, "damaged\n{\"format_version\":2,\"step\":\"soon\"}\n").unwrap();
        assert!(Journal::of(run.path()).read().unwrap_err().to_string().contains("format version 2"));
    }
}
