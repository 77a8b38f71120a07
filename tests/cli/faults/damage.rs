//! Files that are damaged, changed, copied, in use, or from a newer Tallow.

use std::fs;

use super::{LONGER, contents, with_run, with_sweep};
use crate::fixture::{EXPERIMENT, Fixture};
use crate::resuming::{STATEFUL, assert_same_run, with_epochs};

const NEWEST: &str = "checkpoints/step-000000019.checkpoint";

type Damage = fn(&mut Vec<u8>);
const CUT: Damage = |bytes| bytes.truncate(bytes.len() - 9);
const EMPTIED: Damage = Vec::clear;
const FLIPPED: Damage = |bytes| *bytes.last_mut().unwrap() ^= 1;

fn replace(bytes: &mut [u8], old: &str, new: &str) {
    let at = memchr::memmem::find(bytes, old.as_bytes()).unwrap();
    bytes[at..][..new.len()].copy_from_slice(new.as_bytes());
}

#[test]
fn a_damaged_run_resumes_to_the_same_end_and_says_what_was_wrong() {
    let fixture = with_run();
    let cases: [(&str, Damage, &[&str]); 7] = [
        (NEWEST, CUT, &["19.checkpoint` is damaged", "after step 14."]),
        (NEWEST, EMPTIED, &["19.checkpoint` is damaged", "after step 14."]),
        (NEWEST, |bytes| bytes[12] ^= 2, &["19.checkpoint` is damaged", "after step 14."]),
        ("run.json", CUT, &["run.json` is damaged", "after step 19."]),
        ("run.json", EMPTIED, &["run.json` is damaged", "after step 19."]),
        ("metrics.jsonl", |bytes| bytes.truncate(bytes.len() / 2), &["lacks reports", "after step 7."]),
        ("metrics.jsonl", |bytes| bytes.extend([0; 100]), &["after step 19."]),
    ];
    for (number, (file, damage, said)) in cases.into_iter().enumerate() {
        let run = format!("run-{number}");
        fixture.copy("run", &run);
        fixture.change(&format!("{run}/{file}"), damage);
        fixture.expect(0, &format!("resume {run}"), &[LONGER]).says(said);
        assert_same_run(&fixture, &run, "unbroken");
    }
}

#[test]
fn lost_curves_leave_a_gap_and_cost_no_training() {
    let fixture = with_run();
    fixture.change("run/metrics.jsonl", |bytes| bytes.truncate(300));
    fixture.expect(0, "resume run", &[LONGER]).says(&["with a gap", "after step 19."]);
    assert!(fixture.read("run/model.safetensors") == fixture.read("unbroken/model.safetensors"));
    let lines = fixture.read("run/metrics.jsonl").iter().filter(|&&byte| byte == b'\n').count();
    assert_eq!(fixture.reports("run").len(), lines);
}

#[test]
fn a_fork_takes_no_settings_from_a_damaged_checkpoint() {
    let fixture = with_run();
    fixture.change(&format!("run/{NEWEST}"), |bytes| replace(bytes, "rate = 0.05", "rate = 0.07"));
    fixture.expect(0, "fork run --at 15 --out fork", &[LONGER]);
    assert_same_run(&fixture, "fork", "unbroken");
}

#[test]
fn a_damaged_model_is_named_and_saved_again() {
    let fixture = with_run();
    let header: Damage = |bytes| bytes[9] ^= 1;
    for (damage, status) in [(CUT, 2), (EMPTIED, 2), (header, 2), (FLIPPED, 0)] {
        let whole = ["best", "model"].map(|name| fixture.read(&format!("run/{name}.safetensors")));
        fixture.change("run/best.safetensors", damage);
        fixture.expect(status, "eval run", &[]).says(&["best.safetensors", "tallow resume run"]);
        fixture.expect(0, "resume run", &[]);
        fixture.change("run/model.safetensors", damage);
        fixture.expect(0, "resume run", &[]);
        assert!(["best", "model"].map(|name| fixture.read(&format!("run/{name}.safetensors"))) == whole);
    }
    fixture.expect(0, "resume run", &[]).says(&["nothing left to do"]);
}

#[test]
fn a_second_process_is_refused_and_a_copy_goes_its_own_way() {
    let fixture = with_sweep();
    let endless = ["training.epoch_size=1000000000", "training.checkpoint_every=1000000000"];
    let _sweep = fixture.start("sweep . --out sweep", &endless, "sweep/trial-1", 1);
    for words in ["sweep sweep", "resume sweep", "resume sweep/trial-1"] {
        fixture.expect(2, words, &[]).says(&["in use"]);
    }
    fixture.expect(2, "sweep . --out sweep", &endless).says(&["in use"]);
    fixture.expect(2, "train . --out sweep/trial-1", &[]).says(&["exists already"]);
    fixture.expect(2, "trash sweep/trial-1", &[]).says(&["is running"]);

    fs::create_dir(fixture.path("copy")).unwrap();
    for file in ["run.json", "experiment.toml", "metrics.jsonl", ".lock"] {
        fixture.copy(&format!("sweep/trial-1/{file}"), "copy");
    }
    let table = fixture.expect(0, "compare copy sweep/trial-1", &[]).stdout;
    assert!(table.contains("interrupted") && table.contains("running"), "{table}");
    fixture.expect(0, "resume copy", &["training.epoch_size=8"]);
}

#[test]
fn a_sweep_stops_at_a_trial_that_it_cannot_resume() {
    let fixture = with_sweep();
    fixture.expect(0, "sweep . --out sweep", &[]);
    fixture.set("sweep/sweep.json", "/status", "running");
    fixture.set("sweep/trial-1/run.json", "/status", "running");
    fixture.write("train.ctf", fixture.read("test.ctf"));
    fixture.expect(2, "sweep sweep", &[]).says(&["trial-1", "train.ctf", "has changed", "the sweep has stopped"]);
}

#[test]
fn a_change_in_what_the_readers_take_is_named() {
    let fixture = Fixture::new();
    let split = "readers.validation={ from = 'train', fraction = 0.2 }";
    fixture.train("run", &[split]);
    let before = contents(&fixture.path("run"));
    for key in
        ["readers.validation.fraction=0.3", "readers.validation.in_order=true", "readers.train.streams.x.field=label"]
    {
        fixture.expect(2, "resume run", &[key]).says(&[key.split('=').next().unwrap(), "has changed"]);
    }
    assert!(contents(&fixture.path("run")) == before);
    fixture.copy("train.ctf", "renamed.ctf");
    fixture.expect(0, "resume run", &["readers.train.path=renamed.ctf", "readers.train.memory_mb=64", LONGER]);
}

#[test]
fn a_copied_or_moved_experiment_needs_nothing_of_the_original() {
    let (fixture, outer) = (with_sweep(), Fixture::empty());
    fixture.train("runs/run", &with_epochs("training.epochs=2"));
    fixture.train("unbroken", &with_epochs(LONGER));
    fixture.expect(0, "sweep .", &[]);
    outer.copy(fixture.path("").to_str().unwrap(), "copy");
    fixture.write("train.ctf", "changed");
    let before = contents(&fixture.path(""));
    outer.expect(0, "resume copy/runs/run", &[LONGER]);
    assert_same_run(&outer, "copy/runs/run", "copy/unbroken");
    outer.expect(0, "fork copy/runs/run --at 18", &[]);
    outer.expect(0, "sweep copy/runs/sweep --apply", &[]);
    assert!(contents(&fixture.path("")) == before);

    // Neither of the places that the run knows is right any more.
    fs::rename(outer.path("copy"), outer.path("moved")).unwrap();
    fs::rename(outer.path("moved/runs/run"), outer.path("moved/runs/sweep/deeper")).unwrap();
    outer.expect(0, "resume moved/runs/sweep/deeper", &["training.epochs=6"]);
}

#[test]
fn a_moved_experiment_may_have_a_file_of_any_name() {
    let (fixture, outer) = (Fixture::new(), Fixture::empty());
    fs::remove_file(fixture.path("experiment.toml")).unwrap();
    fixture.write("other.toml", EXPERIMENT);
    fixture.expect(0, "train other.toml --out run", &STATEFUL[..3]);
    fs::rename(fixture.path(""), outer.path("moved")).unwrap();
    outer.expect(0, "resume moved/run", &[LONGER]);
    outer.expect(0, "fork moved/run --at 18", &[]);
}

#[test]
fn a_newer_version_of_any_file_is_refused_by_name_and_left_alone() {
    let fixture = with_sweep();
    fixture.expect(0, "sweep . --out sweep", &[]);
    let json: Damage = |bytes| *bytes = br#"{"format_version": 7, "shape": "of things to come"}"#.into();
    let checkpoint: Damage = |bytes| {
        *bytes = [&bytes[..12], &7u32.to_le_bytes()].concat();
        bytes.extend(xxhash_rust::xxh3::xxh3_64(bytes).to_le_bytes());
    };
    let model: Damage = |bytes| replace(bytes, r#"{\"format_version\":1"#, r#"{\"format_version\":7"#);
    let preprocessing: Damage = |bytes| replace(bytes, r#"format_version\\\":1"#, r#"format_version\\\":7"#);
    let trial = |words: &str| words.replace("RUN", "sweep/trial-1");
    let cases: [(&str, Damage, &[&str]); 7] = [
        ("RUN/run.json", json, &["resume RUN", "eval RUN", "fork RUN --at 1", "explain RUN --step 1"]),
        ("RUN/checkpoints/step-000000004.checkpoint", checkpoint, &["resume RUN", "fork RUN --at 1"]),
        ("RUN/model.safetensors", model, &["eval RUN", "check RUN/model.safetensors"]),
        ("RUN/model.safetensors", preprocessing, &["predict RUN"]),
        ("RUN/notes.json", json, &["annotate RUN --tag new"]),
        ("sweep/sweep.json", json, &["sweep sweep", "sweep . --out sweep"]),
        ("queue.json", json, &["queue queue.json"]),
    ];
    fixture.write("queue.json", "");
    // The hashes would tell that these models were made newer by hand.
    fixture.set(&trial("RUN/run.json"), "/models", serde_json::json!({}));
    fixture.expect(0, &trial("annotate RUN --tag old"), &[]);
    for (file, newer, commands) in cases {
        let (file, whole) = (trial(file), fixture.read(&trial(file)));
        fixture.change(&file, newer);
        let before = contents(&fixture.path(""));
        for words in commands {
            fixture.expect(2, &trial(words), &[]).says(&[&file, "version 7", "newer"]);
        }
        assert!(contents(&fixture.path("")) == before, "{file}");
        fixture.write(&file, whole);
    }
}
