//! A run that a released Tallow stored must open in every later one. Never remake these files.

use include_dir::{Dir, include_dir};
use tallow::inspect::Journal;
use tallow::run::{Notes, Run};

use crate::fixture::Fixture;

/// By Tallow 0.1.0.
static VERSION_1: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/stored/version-1");
static RELEASE_0_2_0: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/stored/release-0.2.0");

fn extracted(stored: &Dir) -> Fixture {
    let fixture = Fixture::empty();
    stored.extract(fixture.path("")).unwrap();
    fixture
}

#[track_caller]
fn check_loss(fixture: &Fixture, target: &str, of_release: f64) {
    let output = fixture.expect(0, &format!("eval {target} --json"), &[]);
    let loss = output.json_lines()[0]["metrics"]["loss"].as_f64().unwrap();
    assert!((loss / of_release - 1.0).abs() < 1e-3, "{target} has the loss {loss}, not {of_release}");
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn a_run_of_format_version_1_evaluates_replays_and_resumes() {
    let fixture = extracted(&VERSION_1);
    check_loss(&fixture, "kept/run --reader train", 0.254386);
    check_loss(&fixture, "kept/run/model.safetensors --data rows.csv", 0.254386);
    assert_eq!(fixture.expect(0, "explain kept/run --step 3 --json", &[]).json_lines()[0]["step"], 3);
    fixture.expect(0, "resume kept/run", &["training.epochs=4"]);
    check_loss(&fixture, "kept/run --reader train", 0.135589);
}

#[test]
fn a_run_and_a_fork_of_release_0_2_0_open_whole() {
    let fixture = extracted(&RELEASE_0_2_0);
    check_loss(&fixture, "kept/run --reader validation", 0.346583);
    check_loss(&fixture, "kept/fork/best.safetensors --data rows.csv", 0.346585);
    assert_eq!(Notes::read(&fixture.path("kept/run")).unwrap().tags, ["kept"]);
    assert_eq!(Journal::of(&fixture.path("kept/run")).read().unwrap()[0].parameters.len(), 4);
    assert_eq!(Run::open(&fixture.path("kept/fork")).unwrap().record.lineage().unwrap().1, 599_994);
    fixture.expect(0, "compare kept/run kept/fork kept/run/tensorboard kept/run/progress.log", &[]);

    let explained = &fixture.expect(0, "explain kept/run --step 599993 --json", &[]).json_lines()[0];
    assert!((explained["loss"].as_f64().unwrap() - 0.521931).abs() < 1e-4, "{explained}");
    fixture.expect(0, "fork kept/fork --at 599997 --out again", &[]).says(&["Finished after step 600000"]);
    for run in ["kept/run", "kept/fork"] {
        fixture.expect(0, &format!("resume {run}"), &[]).says(&["nothing left to do"]);
        let longer = ["training.epochs=3", "training.epoch_size=8"];
        fixture.expect(0, &format!("resume {run}"), &longer).says(&["Finished after step 600002"]);
    }
}

#[test]
fn a_sweep_and_a_queue_of_release_0_2_0_open_whole() {
    let fixture = extracted(&RELEASE_0_2_0);
    // It makes the missing trial again from its plan.
    std::fs::remove_dir_all(fixture.path("kept/sweep/trial-1")).unwrap();
    fixture.expect(0, "sweep kept/sweep --apply", &[]).says(&["trial-1 stopped after step 4", "settings of trial-2"]);
    check_loss(&fixture, "kept/sweep/trial-1 --reader validation", 0.755679);
    let commands = fixture.expect(0, "queue queue.json --list", &[]).stdout;
    assert_eq!(Vec::from_iter(commands.lines().filter_map(|line| line.split(' ').nth(1))), ["resume", "train"]);
}
