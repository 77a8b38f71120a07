//! The readers, through their public interface. A case is some files, some `[readers]` tables, the inputs, and either
//! the sequences that come out or what the error must say.

mod commands;
mod formats;
mod images;
mod masks;
mod samples;
mod source;
mod tables;

use std::path::Path;

use tallow::data::{Dataset, Input, Loader, Preprocessing, Readers, Watch};
use tallow::diag::{Result, Source};
use tallow::dtype::DType;
use tallow::experiment::Experiment;
use tallow::minibatch::Minibatch;
use tempfile::TempDir;

/// The sequences as [`spell`] has them, or parts of the error.
type Expected<'a> = Result<&'a [&'a str], &'a [&'a str]>;

fn folder<B: AsRef<[u8]>>(files: &[(&str, B)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn readers(folder: &Path, tables: &str) -> Readers {
    let text = format!("network.x = 'input([1])'\n[readers]\n{tables}");
    Experiment::parse(&Source::new("experiment.toml", text), folder).unwrap_or_else(|error| panic!("{error}")).readers
}

fn loader(readers: Readers) -> Loader {
    Loader::new(readers, Preprocessing::default(), DType::F32, 1, Watch::default())
}

/// Reads `x 2x3, y ? sparse steps`: a name, a shape, and maybe `sparse` and the name of a sequence axis.
fn inputs(text: &str) -> Vec<Input> {
    let input = |text: &str| {
        let words: Vec<&str> = text.split_whitespace().collect();
        Input {
            name: words[0].into(),
            shape: words[1].split('x').map(|length| length.parse().ok()).collect(),
            sparse: words.contains(&"sparse"),
            sequence: words[2..].iter().find(|word| **word != "sparse").map(|axis| axis.to_string()),
        }
    };
    text.split(',').map(input).collect()
}

/// Each sequence as `id | values | values`, with `;` between steps, and sparse entries as `index:value`.
fn spell(minibatch: &Minibatch, inputs: &[Input]) -> Vec<String> {
    let mut lines: Vec<String> = minibatch.ids.iter().map(u64::to_string).collect();
    for (stream, input) in minibatch.streams.iter().zip(inputs) {
        let size = input.size().unwrap();
        let value = |at: usize| (stream.values.get(at) as f32).to_string();
        let mut samples = (0..).map(|sample: usize| match &stream.pattern {
            None => (sample * size..(sample + 1) * size).map(value).collect::<Vec<_>>().join(" "),
            Some(pattern) => {
                let entries = pattern.starts[sample] as usize..pattern.starts[sample + 1] as usize;
                entries.map(|at| format!("{}:{}", pattern.indices[at], value(at))).collect::<Vec<_>>().join(" ")
            }
        });
        for (sequence, line) in lines.iter_mut().enumerate() {
            let steps = stream.lengths.get(sequence).map_or(1, |&length| length as usize);
            *line += &format!(" | {}", samples.by_ref().take(steps).collect::<Vec<_>>().join("; "));
        }
    }
    lines
}

fn sequences(dataset: &Dataset) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    dataset.sweep(|minibatch| {
        lines.extend(spell(minibatch, &dataset.inputs()));
        Ok(())
    })?;
    Ok(lines)
}

/// Reads the last reader of `tables`, once all in memory and once with room for next to nothing.
#[track_caller]
fn check<B: AsRef<[u8]>>(files: &[(&str, B)], tables: &str, wanted: &str, expected: Expected) {
    let folder = folder(files);
    let name = tables.lines().last().unwrap().trim().split(['.', ' ']).next().unwrap();
    for memory_bytes in [None, Some(1)] {
        let mut readers = readers(folder.path(), tables);
        readers.0.values_mut().for_each(|reader| reader.memory_bytes = memory_bytes);
        match (loader(readers).open(name, &inputs(wanted)).and_then(|dataset| sequences(&dataset)), expected) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{tables}, memory {memory_bytes:?}"),
            (Err(error), Err(parts)) => {
                assert!(parts.iter().all(|part| error.to_string().contains(part)), "{parts:?} is not in {error}");
            }
            (Ok(found), Err(parts)) => panic!("expected {parts:?}, but read {found:?}"),
            (Err(error), Ok(_)) => panic!("{error}"),
        }
    }
}

/// The settings of every property test.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
