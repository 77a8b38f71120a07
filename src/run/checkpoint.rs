//! A checkpoint file: everything needed to go on exactly, under one checksum.
//!
//! The layout is [`MAGIC`], a format version (u32), parts that each follow their length (u64), and the XXH3 hash (u64)
//! of all bytes before it; numbers are little-endian. Every version keeps the magic, version and hash where they are.
//! The parts of version 1: a JSON [`Header`], the model file, the best model file or nothing, and the learner's state as
//! safetensors.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::files::{self, cannot_write};
use super::{CHECKPOINTS_FOLDER, Mark, thinning};
use crate::data::Fingerprint;
use crate::diag::{Diagnostic, Error, Result};
use crate::train::{Data, Phase, Snapshot, SnapshotView, State};

const MAGIC: &[u8; 12] = b"TALLOW-CKPT\n";
const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "checkpoint";

/// What a run was set up with, to tell on a resume whether it is still the same run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// The text of the experiment file.
    pub experiment: String,
    /// The files of each reader.
    pub data: BTreeMap<String, Vec<Fingerprint>>,
    /// One if absent.
    pub workers: Option<NonZeroUsize>,
}

impl Setup {
    pub fn of(experiment: &str, data: &Data) -> Self {
        let files = |phase: Phase| Some((phase.name().into(), data.of(phase)?.fingerprints().to_vec()));
        Self { experiment: experiment.into(), data: Phase::ALL.into_iter().filter_map(files).collect(), workers: None }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    pub setup: Setup,
    pub state: State,
    pub marks: Vec<Mark>,
    /// The length of `metrics.jsonl`.
    pub metrics_bytes: u64,
}

pub struct Checkpoint {
    pub setup: Setup,
    pub snapshot: Snapshot,
    pub marks: Vec<Mark>,
    /// The length of `metrics.jsonl` at the time.
    pub metrics_bytes: u64,
}

/// The checkpoint files of a run with their steps, oldest first.
pub(super) fn list(run: &Path) -> Vec<(u64, PathBuf)> {
    let step = |path: &Path| {
        let stem = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.strip_suffix('.')?;
        stem.strip_prefix("step-")?.parse().ok()
    };
    let paths = files::entries(&run.join(CHECKPOINTS_FOLDER)).into_iter();
    let mut found: Vec<_> = paths.filter_map(|path| Some((step(&path)?, path))).collect();
    found.sort();
    found
}

pub(super) fn save(run: &Path, header: &Header, snapshot: &SnapshotView, budget_bytes: u64) -> Result<()> {
    let path = run.join(CHECKPOINTS_FOLDER).join(format!("step-{:09}.{EXTENSION}", header.state.step));
    let header = serde_json::to_vec(header).map_err(cannot_write(&path))?;
    files::replace_with(&path, |file| {
        let mut output = Hashing { file, hash: Xxh3::new() };
        let length = |bytes: usize| (bytes as u64).to_le_bytes();
        let (model, best, learner) = (snapshot.model, snapshot.best.unwrap_or_default(), snapshot.learner);
        let opening = [MAGIC, &FORMAT_VERSION.to_le_bytes()[..], &length(header.len()), &header];
        output.write_all(&opening.concat())?;
        output.write_all(&length(model.length_bytes()))?;
        model.write_to(&mut output)?;
        output.write_all(&length(best.len()))?;
        output.write_all(best)?;
        output.write_all(&length(learner.length_bytes()))?;
        learner.write_to(&mut output)?;
        output.file.write_all(&output.hash.digest().to_le_bytes())
    })?;
    let all = list(run);
    let sizes = all.iter().map(|(step, path)| (*step, path.metadata().map_or(0, |metadata| metadata.len())));
    let superfluous = thinning::superfluous(sizes.collect(), budget_bytes);
    all.iter().filter(|(step, _)| superfluous.contains(step)).try_for_each(|(_, path)| files::remove(path))
}

/// Of the newest checkpoint whose header can be read. The rest of it is not looked at, and so not checked.
pub(super) fn newest_header(run: &Path) -> Option<Header> {
    list(run).iter().rev().find_map(|(_, path)| {
        let (mut file, mut opening) = (std::fs::File::open(path).ok()?, [0; MAGIC.len() + 4 + 8]);
        file.read_exact(&mut opening).ok()?;
        let length = u64::from_le_bytes(*opening.last_chunk()?);
        serde_json::from_reader(io::BufReader::new(file.take(length))).ok()
    })
}

/// Hashes what it passes on.
struct Hashing<W> {
    file: W,
    hash: Xxh3,
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&written| self.hash.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Removes the checkpoints after `step`, or all of them. They are damaged, and would crowd out new ones.
pub(super) fn remove_after(run: &Path, step: Option<u64>) -> Result<()> {
    list(run).iter().filter(|(later, _)| Some(*later) > step).try_for_each(|(_, path)| files::remove(path))
}

/// The newest checkpoint up to `step` that is whole and `fits`, and a warning for each newer one that is not whole.
pub(super) fn load_newest(
    run: &Path,
    step: u64,
    fits: impl Fn(&Checkpoint) -> bool,
) -> Result<(Option<Checkpoint>, Vec<Diagnostic>)> {
    let mut warnings = Vec::new();
    for (_, path) in list(run).iter().rev().filter(|(saved, _)| *saved <= step) {
        let bytes = match files::read(path) {
            // A live run thins its checkpoints out.
            Err(_) if !path.exists() => continue,
            bytes => bytes?,
        };
        let Some((version, parts)) = verify(&bytes) else {
            let message = format!("the checkpoint `{}` is damaged: its checksum is wrong", path.display());
            let fallback = "the run goes on from the checkpoint before it, or from its start if there is none";
            warnings.extend(Error::input(message).hint(fallback).diagnostics);
            continue;
        };
        files::check_version(path, version, FORMAT_VERSION)?;
        let checkpoint = decode(parts).map_err(files::cannot_read(path))?;
        if fits(&checkpoint) {
            return Ok((Some(checkpoint), warnings));
        }
    }
    Ok((None, warnings))
}

/// The version and the parts, if the checksum holds.
fn verify(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (body, hash) = bytes.split_last_chunk()?;
    let (version, parts) = body.strip_prefix(MAGIC)?.split_first_chunk()?;
    (xxh3_64(body) == u64::from_le_bytes(*hash)).then_some((u32::from_le_bytes(*version), parts))
}

fn decode(mut parts: &[u8]) -> Result<Checkpoint, Box<dyn std::error::Error>> {
    let mut next = || {
        let length = u64::from_le_bytes(parts.split_off(..8)?.try_into().ok()?);
        parts.split_off(..usize::try_from(length).ok()?)
    };
    let [Some(header), Some(model), Some(best), Some(learner)] = [next(), next(), next(), next()] else {
        return Err("a part is missing".into());
    };
    let Header { setup, state, marks, metrics_bytes } = serde_json::from_slice(header)?;
    let snapshot =
        Snapshot { state, model: model.into(), best: (!best.is_empty()).then(|| best.into()), learner: learner.into() };
    Ok(Checkpoint { setup, snapshot, marks, metrics_bytes })
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Tensor};

    use super::*;
    use crate::network::{Content, TensorFile};

    fn run_with_checkpoints(steps: std::ops::Range<u64>) -> tempfile::TempDir {
        let run = tempfile::tempdir().unwrap();
        std::fs::create_dir(run.path().join(CHECKPOINTS_FOLDER)).unwrap();
        for step in steps {
            let mut state = State::default();
            state.step = step;
            let tensor = Content::Fixed(Tensor::new(&[1.5f32], &Device::Cpu).unwrap());
            let file = TensorFile::new(vec![("m".into(), tensor)], None).unwrap();
            let snapshot = SnapshotView { state: &state.clone(), model: &file, best: None, learner: &file };
            let header = Header { setup: Setup::default(), state, marks: Vec::new(), metrics_bytes: 7 };
            save(run.path(), &header, &snapshot, 0).unwrap();
        }
        run
    }

    #[test]
    fn any_flipped_bit_or_cut_falls_back_on_the_checkpoint_before() {
        let run = run_with_checkpoints(1..6);
        let files = list(run.path());
        assert_eq!(files.iter().map(|file| file.0).collect::<Vec<_>>(), [3, 4, 5]);
        let whole = std::fs::read(&files[2].1).unwrap();
        for at in (0..whole.len()).step_by(7) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped, &whole[..at]] {
                std::fs::write(&files[2].1, damaged).unwrap();
                let (checkpoint, warnings) = load_newest(run.path(), u64::MAX, |_| true).unwrap();
                assert_eq!((checkpoint.unwrap().snapshot.state.step, warnings.len()), (4, 1));
            }
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_name() {
        let run = run_with_checkpoints(1..2);
        let body = [&MAGIC[..], &2u32.to_le_bytes()].concat();
        std::fs::write(&list(run.path())[0].1, [&body[..], &xxh3_64(&body).to_le_bytes()].concat()).unwrap();
        let error = load_newest(run.path(), u64::MAX, |_| true).err().unwrap().to_string();
        assert!(error.contains("format version 2"), "{error}");
    }
}
