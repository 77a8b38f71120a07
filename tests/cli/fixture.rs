//! A small experiment in a folder of its own, and ways to run the binary there and to read what it left.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tallow::run::Tail;
use tallow::train::{Phase, Report, Scope};

pub const EXPERIMENT: &str = r#"# Three classes of points.
[network]
width  = 5
x      = "input([2])"
label  = "input([3])"
hidden = "tanh(dense(normalize(x), width))"
logits = "dense(hidden, 3)"
loss   = "cross_entropy_with_softmax(logits, label)"
error  = "classification_error(logits, label)"

[readers]
train.path = "train.ctf"
validation.path = "validation.ctf"
test.path = "test.ctf"

[learner]
kind = "adam"
learning_rate = 0.05

[training]
loss = "loss"
metrics = ["error"]
minibatch = 8
epochs = 4
report_every = 1
"#;

/// With 30 training samples, an epoch has four steps.
const SAMPLES: [(&str, usize); 3] = [("train", 30), ("validation", 11), ("test", 13)];

pub struct Fixture(tempfile::TempDir);

pub struct Output {
    pub stdout: String,
    pub stderr: String,
}

impl Fixture {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn new() -> Self {
        let fixture = Self::empty();
        fixture.write("experiment.toml", EXPERIMENT);
        for (reader, samples) in SAMPLES {
            let row = |index: usize| {
                let angle = (index % 3) as f64 * 2.1 + ((index * samples) as f64).sin() * 1.2;
                let label = ["1 0 0", "0 1 0", "0 0 1"][index % 3];
                format!("|x {:.3} {:.3} |label {label}\n", angle.cos(), angle.sin())
            };
            fixture.write(&format!("{reader}.ctf"), (0..samples).map(row).collect::<String>());
        }
        fixture
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// `words` are separated by spaces; each of `settings` follows a `--set`.
    pub fn command(&self, words: &str, settings: &[&str]) -> Command {
        self.with_arguments(Command::new(env!("CARGO_BIN_EXE_tallow")), words, settings)
    }

    pub fn with_arguments(&self, mut command: Command, words: &str, settings: &[&str]) -> Command {
        command.current_dir(self.0.path()).env("TALLOW_CACHE", self.path("cache")).args(words.split(' '));
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    #[track_caller]
    pub fn expect(&self, status: i32, words: &str, settings: &[&str]) -> Output {
        Output::of(self.command(words, settings), status)
    }

    #[track_caller]
    pub fn train(&self, run: &str, settings: &[&str]) -> Output {
        self.expect(0, &format!("train . --out {run}"), settings)
    }

    /// Starts a command, and returns once the run has reported on step `step`.
    pub fn start(&self, words: &str, settings: &[&str], run: &str, step: u64) -> Running {
        let mut running = Running(self.command(words, settings).stderr(Stdio::null()).spawn().unwrap());
        while self.reports(run).last().is_none_or(|report| report.step < step) {
            assert_eq!(running.0.try_wait().unwrap(), None, "tallow {words} has ended");
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
        running
    }

    /// All reports, with their times taken out.
    pub fn reports(&self, run: &str) -> Vec<Report> {
        let reports = Tail::new(&self.path(run)).read().unwrap().reports;
        reports.into_iter().map(|report| Report { seconds: 0.0, ..report }).collect()
    }

    pub fn curve(&self, run: &str, phase: Phase, scope: Scope) -> Vec<Report> {
        self.reports(run).into_iter().filter(|report| (report.phase, report.scope) == (phase, scope)).collect()
    }

    pub fn record(&self, run: &str) -> Value {
        serde_json::from_slice(&self.read(&format!("{run}/run.json"))).unwrap()
    }

    pub fn parameters(&self, run: &str) -> BTreeMap<String, Vec<f32>> {
        let path = self.path(run).join("model.safetensors");
        let tensors = candle_core::safetensors::load(path, &candle_core::Device::Cpu).unwrap().into_iter();
        tensors.filter_map(|(name, tensor)| Some((name, tensor.flatten_all().unwrap().to_vec1().ok()?))).collect()
    }
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Output {
    #[track_caller]
    pub fn of(mut command: Command, status: i32) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(status), "{:?}\n{stderr}", Vec::from_iter(command.get_args()));
        Self { stdout, stderr }
    }

    #[track_caller]
    pub fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in:\n{}", self.stderr);
        }
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
