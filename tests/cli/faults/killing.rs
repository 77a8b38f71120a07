//! 200 SIGKILLs at random moments. The seeds choose the moments roughly, and the system's timing does the rest.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{is_partial, paths, with_sweep};
use crate::fixture::{Fixture, Running};
use crate::metrics::MEASURED;
use crate::resuming::{assert_same_run, with_epochs};

const SIGKILL: i32 = 9;
/// The share of the kills that must have left a file half-written, and a checkpoint.
const IN_WRITES: [f64; 2] = [0.3, 0.05];
/// How many times as many kills as were asked for may be spent on reaching those shares.
const PATIENCE: usize = 10;

struct Work<'a> {
    /// The command that begins it, but for `--out`.
    words: &'a str,
    settings: &'a [&'a str],
    /// The file that is there once `tallow resume` can go on with it.
    sign: &'a str,
    /// Its runs, within its folder.
    runs: &'a [&'a str],
}

#[derive(Debug, Default)]
struct Kills {
    all: usize,
    in_writes: usize,
    in_checkpoints: usize,
}

impl Kills {
    fn suffice(&self, wanted: usize) -> bool {
        let least = IN_WRITES.map(|share| (share * wanted as f64).ceil() as usize);
        self.all >= wanted && self.in_writes >= least[0] && self.in_checkpoints >= least[1]
    }
}

enum Moment {
    After(Duration),
    /// When so many files have been seen in the making.
    InWrite(usize),
}

/// Starts a command and kills it. Returns the files that it left half-written, or `None` if it finished first.
fn kill(fixture: &Fixture, words: &str, settings: &[&str], out: &str, moment: Moment) -> Option<Vec<PathBuf>> {
    let partials = || BTreeSet::from_iter(paths(&fixture.path(out)).into_iter().filter(|path| is_partial(path)));
    let (old, mut seen, began) = (partials(), BTreeSet::new(), Instant::now());
    let messages = std::fs::File::create(fixture.path("messages")).unwrap();
    let mut running = Running(fixture.command(words, settings).stdout(Stdio::null()).stderr(messages).spawn().unwrap());
    while running.0.try_wait().unwrap().is_none() {
        seen.extend(&partials() - &old);
        match moment {
            Moment::After(delay) if began.elapsed() >= delay => break,
            Moment::InWrite(count) if seen.len() >= count => break,
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
    running.0.kill().unwrap();
    let (status, said) = (running.0.wait().unwrap(), String::from_utf8(fixture.read("messages")).unwrap());
    assert!(status.success() || status.signal() == Some(SIGKILL), "tallow {words}: {status}\n{said}");
    assert!(!said.contains("warning") && !said.contains("failed"), "tallow {words}\n{said}");
    (!status.success()).then(|| Vec::from_iter(&partials() - &old))
}

/// Does the work again and again, killing and resuming it, until there have been `wanted` kills.
fn check(fixture: &Fixture, Work { words, settings, sign, runs }: Work, wanted: usize) {
    let began = Instant::now();
    fixture.expect(0, &format!("{words} --out unbroken"), &[settings, &["training.checkpoint_every=1000000"]].concat());
    let (span, mut kills, mut random) = (began.elapsed(), Kills::default(), Xoshiro256PlusPlus::seed_from_u64(1));
    for round in 0.. {
        let out = format!("killed-{round}");
        let (first, again) = (format!("{words} --out {out}"), format!("resume {out}"));
        loop {
            let (words, settings) =
                if fixture.path(&out).join(sign).exists() { (&again, &[][..]) } else { (&first, settings) };
            let moment = match random.random_range(0..3) {
                _ if kills.suffice(wanted) => Moment::After(Duration::MAX),
                0 => Moment::After(span.mul_f64(random.random::<f64>().powi(2))),
                _ => Moment::InWrite(random.random_range(1..=12)),
            };
            let Some(partials) = kill(fixture, words, settings, &out, moment) else { break };
            kills.all += 1;
            kills.in_writes += usize::from(!partials.is_empty());
            kills.in_checkpoints +=
                usize::from(partials.iter().any(|path| path.parent().unwrap().ends_with("checkpoints")));
        }
        runs.iter().for_each(|run| assert_same_run(fixture, &format!("{out}/{run}"), &format!("unbroken/{run}")));
        assert!(!paths(&fixture.path(&out)).iter().any(|path| is_partial(path)), "{out} has a half-written file");
        if kills.suffice(wanted) {
            return println!("tallow {words}: {kills:?} in {} rounds", round + 1);
        }
        assert!(kills.all.max(round) < PATIENCE * wanted, "too few kills land in writes: {kills:?}");
    }
}

fn settings(epochs: &str) -> Vec<&str> {
    [with_epochs(epochs), vec!["training.checkpoint_every=2", "writers=['tensorboard', 'cntk']"]].concat()
}

#[test]
fn a_run() {
    let settings = &[&settings("training.epochs=4")[..], &MEASURED].concat();
    check(&Fixture::new(), Work { words: "train .", settings, sign: "run.json", runs: &["."] }, 90);
}

#[test]
fn a_run_of_two_workers() {
    let settings = &settings("training.epochs=2");
    check(&Fixture::new(), Work { words: "train . --workers 2", settings, sign: "run.json", runs: &["."] }, 20);
}

#[test]
fn a_fork() {
    let fixture = Fixture::new();
    fixture.train("parent", &with_epochs("training.epochs=4"));
    let settings = &["learner.learning_rate=0.01", "training.checkpoint_every=3"];
    check(&fixture, Work { words: "fork parent --at 10", settings, sign: "run.json", runs: &["."] }, 30);
}

#[test]
fn a_sweep() {
    let (settings, runs) = (&settings("training.epochs=4"), &["trial-1", "trial-2", "trial-3", "trial-4"]);
    let settings = &[settings, &["sweep.parallel=2"][..]].concat();
    check(&with_sweep(), Work { words: "sweep .", settings, sign: "sweep.json", runs }, 60);
}
