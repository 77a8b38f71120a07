//! A checkpoint file: everything needed to go on exactly, under one checksum.
//!
//! The layout is [`MAGIC`], a format version (u32), parts that each follow their length (u64), and the XXH3 hash (u64)
//! of all bytes before it; numbers are little-endian. Every version keeps the magic, version and hash where they are.
//! The parts of version 1: a JSON [`Header`], the model file, the best model file or nothing, and the learner's state as
//! safetensors.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checksum::Hashing;
use super::files::{self, cannot_read, cannot_write};
use super::{CHECKPOINTS_FOLDER, Mark, thinning};
use crate::data::Fingerprint;
use crate::diag::{Diagnostic, Error, Result};
use crate::train::{Data, Phase, Snapshot, SnapshotView, State};

const MAGIC: &[u8; 12] = b"TALLOW-CKPT\n";
const FORMAT_VERSION: u32 = 1;
const EXTENSION: &str = "checkpoint";
const OPENING_BYTES: u64 = MAGIC.len() as u64 + 4;
const HASH_BYTES: u64 = 8;
const BUFFER_BYTES: usize = 1 << 18;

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
        let mut output = Hashing::new(file);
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
        output.write_all(&output.digest().to_le_bytes())
    })?;
    // No older one may go before this one is sure to stay.
    files::sync_folder(&run.join(CHECKPOINTS_FOLDER));
    let all = list(run);
    let sizes = all.iter().map(|(step, path)| (*step, path.metadata().map_or(0, |metadata| metadata.len())));
    let superfluous = thinning::superfluous(sizes.collect(), budget_bytes);
    all.iter().filter(|(step, _)| superfluous.contains(step)).try_for_each(|(_, path)| files::remove(path))
}

/// Removes the checkpoints after `step`, or all of them. They are damaged, and would crowd out new ones.
pub(super) fn remove_after(run: &Path, step: Option<u64>) -> Result<()> {
    list(run).iter().filter(|(later, _)| Some(*later) > step).try_for_each(|(_, path)| files::remove(path))
}

/// A checkpoint that is whole, of which only the header is in memory.
pub(super) struct Found {
    pub header: Header,
    path: PathBuf,
    /// The parts after the header.
    rest: io::Take<File>,
}

/// The newest checkpoint up to `step` that is whole and `fits`, and a warning for each newer one that is not whole.
pub(super) fn newest(
    run: &Path,
    step: u64,
    fits: impl Fn(&Header) -> bool,
) -> Result<(Option<Found>, Vec<Diagnostic>)> {
    let mut warnings = Vec::new();
    for (_, path) in list(run).into_iter().rev().filter(|(saved, _)| *saved <= step) {
        let verified = match files::open(&path) {
            // A live run thins its checkpoints out.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file.and_then(verify).map_err(cannot_read(&path))?,
        };
        let Some((version, mut rest)) = verified else {
            let message = format!("the checkpoint `{}` is damaged: its checksum is wrong", path.display());
            let fallback = "the run goes on from the checkpoint before it, or from its start if there is none";
            warnings.extend(Error::input(message).hint(fallback).diagnostics);
            continue;
        };
        files::check_version(&path, version, FORMAT_VERSION)?;
        let header = next_part(&mut rest).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let header = header.map_err(cannot_read(&path))?;
        if fits(&header) {
            return Ok((Some(Found { header, path, rest }), warnings));
        }
    }
    Ok((None, warnings))
}

impl Found {
    pub fn load(self) -> Result<Checkpoint> {
        let Self { header: Header { setup, state, marks, metrics_bytes }, path, mut rest } = self;
        let mut next = || next_part(&mut rest).map_err(cannot_read(&path));
        let (model, best, learner) = (next()?, Some(next()?).filter(|best| !best.is_empty()), next()?);
        Ok(Checkpoint { setup, snapshot: Snapshot { state, model, best, learner }, marks, metrics_bytes })
    }
}

/// The version and the parts, if the checksum holds.
fn verify(mut file: File) -> io::Result<Option<(u32, io::Take<File>)>> {
    let Some(parts_bytes) = file.metadata()?.len().checked_sub(OPENING_BYTES + HASH_BYTES) else { return Ok(None) };
    let mut hashing = Hashing::new(io::sink());
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, (&file).take(OPENING_BYTES + parts_bytes)), &mut hashing)?;
    let hash = u64::from_le_bytes(next_bytes(&mut file)?);
    file.seek(SeekFrom::Start(0))?;
    let (magic, version) = (next_bytes(&mut file)?, u32::from_le_bytes(next_bytes(&mut file)?));
    Ok((magic == *MAGIC && hash == hashing.digest()).then(|| (version, file.take(parts_bytes))))
}

fn next_bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn next_part(rest: &mut io::Take<File>) -> io::Result<Vec<u8>> {
    let length = u64::from_le_bytes(next_bytes(rest)?);
    if length > rest.limit() {
        return Err(io::Error::other("a part is missing"));
    }
    let mut part = vec![0; length as usize];
    rest.read_exact(&mut part).map(|()| part)
}

#[cfg(test)]
mod tests {
    use candle_core::{Device, Tensor};
    use xxhash_rust::xxh3::xxh3_64;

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
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1 << (at % 8);
            for damaged in [&flipped, &whole[..at]] {
                std::fs::write(&files[2].1, damaged).unwrap();
                let (checkpoint, warnings) = newest(run.path(), u64::MAX, |_| true).unwrap();
                assert_eq!((checkpoint.unwrap().header.state.step, warnings.len()), (4, 1));
            }
        }
    }

    #[test]
    fn a_newer_version_is_refused_by_name() {
        let run = run_with_checkpoints(1..2);
        let body = [&MAGIC[..], &2u32.to_le_bytes()].concat();
        std::fs::write(&list(run.path())[0].1, [&body[..], &xxh3_64(&body).to_le_bytes()].concat()).unwrap();
        let error = newest(run.path(), u64::MAX, |_| true).err().unwrap().to_string();
        assert!(error.contains("format version 2"), "{error}");
    }
}
