//! Hands some bytes to each parser, and uses what comes out as the commands do. Errors are fine: only a panic, a hang
//! or a huge allocation is not. The targets in `.fuzz/` share this file, so that what they find replays as a test.

use std::fs;
use std::path::{Path, PathBuf};

use tallow::compare::table::{Layout, Table};
use tallow::compare::{Entry, group, labels};
use tallow::data::explore::{BadRows, Guess, Sampler, Subject, Summary};
use tallow::data::{Format, Input, Loader, Preprocessing, ReaderSpec, Readers, StreamSpec, TRAINING_READER, Watch};
use tallow::diag::{Result, Source};
use tallow::dtype::DType;
use tallow::experiment::{self, Experiment, InputSizes};
use tallow::inspect::Journal;
use tallow::network::{Definition, Network};
use tallow::run::{History, Run, foreign};
use tallow::train::Model;

type Parser = fn(&[u8], &Path) -> Result<()>;

const PARSERS: [(&str, Parser); 14] = [
    ("expression", expression),
    ("experiment", experiment),
    ("ctf", |bytes, folder| data_file(bytes, folder, Format::Ctf)),
    ("cbf", |bytes, folder| data_file(bytes, folder, Format::Cbf)),
    ("csv", |bytes, folder| data_file(bytes, folder, Format::Csv)),
    ("idx", |bytes, folder| data_file(bytes, folder, Format::Idx)),
    ("npy", |bytes, folder| data_file(bytes, folder, Format::Npy)),
    ("htk", htk),
    ("mlf", mlf),
    ("mask", mask),
    ("model", |bytes, _| Model::with_remarks(bytes).map(drop)),
    ("events", events),
    ("cntk_log", |bytes, folder| compare(write(folder, "cntk.log", bytes), Some(foreign::Format::CntkLog))),
    ("run", run),
];

/// What stands between the files of an input that has several.
const DIVIDER: &[u8] = b"\n-----\n";

pub fn feed(parser: &str, bytes: &[u8]) {
    let (_, parse) = PARSERS.iter().find(|(name, _)| *name == parser).expect("there is such a parser");
    // Showing an error quotes the input, which can go wrong too.
    drop(parse(bytes, tempfile::tempdir().unwrap().path()).map_err(|error| error.to_string()));
}

fn write(folder: &Path, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, bytes)).unwrap();
    path
}

/// What stands before the first divider, which is then taken off `bytes`.
fn next_file<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let end = bytes.windows(DIVIDER.len()).position(|window| window == DIVIDER).unwrap_or(bytes.len());
    let file = &bytes[..end];
    *bytes = bytes.get(end + DIVIDER.len()..).unwrap_or_default();
    file
}

fn expression(bytes: &[u8], _: &Path) -> Result<()> {
    let keys = [
        ("x", "input([4])"),
        ("y", "input([4])"),
        ("image", "input([3, 8, 8])"),
        ("steps", "input([4], sequence=true)"),
        ("words", "input([9], sparse=true, sequence=true)"),
        ("out", &String::from_utf8_lossy(bytes)),
    ];
    Network::new(Definition::from_expressions(keys), DType::F32, 1).map(drop)
}

fn experiment(bytes: &[u8], folder: &Path) -> Result<()> {
    let source = Source::new("experiment.toml", String::from_utf8_lossy(bytes));
    // Checking would read whatever file `base` names.
    if source.text.parse::<toml_edit::DocumentMut>().is_ok_and(|document| document.contains_key("base")) {
        return Experiment::parse(&source, folder).map(drop);
    }
    tallow::diag::Error::unless_empty(experiment::check(&source, folder, &InputSizes::new()).diagnostics)
}

fn data_file(bytes: &[u8], folder: &Path, format: Format) -> Result<()> {
    let guess = Guess::of(&write(folder, "data", bytes), Some(format))?;
    let Subject { loader, inputs, .. } = Subject::of_file(guess, BadRows::Count, DType::F32, Watch::default());
    read_all(loader, &inputs)
}

fn read_all(mut loader: Loader, inputs: &[Input]) -> Result<()> {
    let dataset = loader.open(TRAINING_READER, inputs)?;
    Summary::of(&dataset, loader.preprocessing(), true)?;
    Sampler::new(&dataset, loader.preprocessing()).fetch(&[0]).map(drop)
}

fn read_stream(path: PathBuf, stream: StreamSpec, input: Input) -> Result<()> {
    let (folder, streams) = (path.with_file_name(""), vec![StreamSpec { input: input.name.clone(), ..stream }]);
    let reader = ReaderSpec { folder, streams, max_errors: 3, ..ReaderSpec::of_file(path) };
    let readers = Readers([(TRAINING_READER.into(), reader)].into());
    read_all(Loader::new(readers, Preprocessing::default(), DType::F32, 1, Watch::default()), &[input])
}

fn frames(sparse: bool) -> Input {
    Input { name: "frames".into(), shape: None, sparse, sequence: Some("time".into()) }
}

/// A list, and the one file `a.htk` that it may name.
fn htk(mut bytes: &[u8], folder: &Path) -> Result<()> {
    let list = next_file(&mut bytes);
    if list.contains(&b'/') || list.contains(&b'\\') {
        return Ok(());
    }
    write(folder, "a.htk", bytes);
    read_stream(write(folder, "a.scp", list), StreamSpec::default(), frames(false))
}

fn mlf(bytes: &[u8], folder: &Path) -> Result<()> {
    let stream = StreamSpec { labels: Some(write(folder, "states", b"sil\naa\n")), ..StreamSpec::default() };
    read_stream(write(folder, "a.mlf", bytes), stream, frames(true))
}

fn mask(bytes: &[u8], folder: &Path) -> Result<()> {
    let input = Input { name: "mask".into(), shape: Some(vec![4, 3, 5]), ..Input::default() };
    read_stream(write(folder, "a.png", bytes), StreamSpec::default(), input)
}

/// The records get the right checksums, which no fuzzer would guess.
fn events(bytes: &[u8], folder: &Path) -> Result<()> {
    let checksum = |bytes: &[u8]| crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let mut file = bytes.to_vec();
    let mut rest = &mut file[..];
    while let Some((head, tail)) = rest.split_first_chunk_mut::<12>() {
        let length = *head.first_chunk().unwrap();
        head[8..].copy_from_slice(&checksum(&length));
        let Some((record, tail)) = tail.split_at_mut_checked(u64::from_le_bytes(length) as usize) else { break };
        let Some((sum, tail)) = tail.split_first_chunk_mut() else { break };
        (*sum, rest) = (checksum(record), tail);
    }
    write(folder, "events.out.tfevents.1", &file);
    compare(folder.into(), Some(foreign::Format::TensorBoard))
}

fn compare(path: PathBuf, format: Option<foreign::Format>) -> Result<()> {
    let entry = Entry::whole(path, format);
    let runs = [&entry];
    Table::new(&group::singles(&runs, &labels::names(&runs)), &Layout::default());
    entry.read_curves().map(|mut curves| curves.smooth(0.5))
}

/// The files of a run folder. The checkpoint comes last, and gets the right checksum.
fn run(mut bytes: &[u8], folder: &Path) -> Result<()> {
    for name in ["run.json", "metrics.jsonl", "experiment.toml", "notes.json", "readings.jsonl"] {
        write(folder, name, next_file(&mut bytes));
    }
    let content = &bytes[..bytes.len().saturating_sub(8)];
    let checkpoint = [content, &xxhash_rust::xxh3::xxh3_64(content).to_le_bytes()].concat();
    write(folder, "checkpoints/step-000000004.checkpoint", &checkpoint);
    let looked_at = [compare(folder.into(), None), Journal::of(folder).read().map(drop)];
    let (checkpoint, _) = History::read(&Run::open(folder)?)?.checkpoint_until(u64::MAX)?;
    checkpoint.iter().try_for_each(|checkpoint| Model::from_bytes(&checkpoint.snapshot.model).map(drop))?;
    looked_at.into_iter().collect()
}
