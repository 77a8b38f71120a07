//! The window's share of the promises of `docs/faults.md`.

use std::alloc::System;
use std::fs;
use std::process::Command;

use eframe::egui::{Key, Modifiers};
use eframe::{App, Storage};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tallow::run::{READINGS_FILE, Tail};

use crate::server::Server;
use crate::user::{DATA, ENDLESS, EXPERIMENT, Memory, User, launch};

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const TABS: [Key; 6] = [Key::Num1, Key::Num2, Key::Num3, Key::Num5, Key::Num6, Key::Num4];

/// Whether this is a process that runs the current test alone, after the shell command `setup`. If not, one has passed.
fn is_alone_after(setup: &str) -> bool {
    const SIGN: &str = "TALLOW_TEST_IS_ALONE";
    if std::env::var_os(SIGN).is_some() {
        return true;
    }
    let (cache, test) = (tempfile::tempdir().unwrap(), std::thread::current());
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\"")]).arg(std::env::current_exe().unwrap());
    shell.args(["--exact", "--nocapture", test.name().unwrap()]).env(SIGN, "").env("TALLOW_CACHE", cache.path());
    let output = shell.output().unwrap();
    let said = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).concat();
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
    println!("{said}");
    false
}

#[test]
fn a_save_that_finds_no_room_loses_neither_the_file_nor_the_edits() {
    if !is_alone_after("trap '' XFSZ; ulimit -f 2") {
        return;
    }
    let mut user = User::with_experiment();
    let edited = user.edits(("[learner]", &format!("{}[learner]", "# More than there is room for.\n".repeat(80))));
    user.clicks("Save");
    user.sees("still in the editor");
    assert!(user.shows("cannot write"));
    assert_eq!((user.text(), user.read("experiment.toml")), (edited, EXPERIMENT.into()));
    assert_eq!(fs::read_dir(user.path("")).unwrap().count(), 2);
}

#[test]
fn a_draft_that_finds_no_room_leaves_the_one_before() {
    if !is_alone_after("trap '' XFSZ; ulimit -f 8") {
        return;
    }
    let mut user = User::with_experiment();
    let earlier = user.edits(("0.1", "0.2"));
    user.window.state_mut().save(&mut Memory::default());
    user.edits(("[learner]", &format!("{}[learner]", "# More than there is room for.\n".repeat(300))));
    user.window.state_mut().save(&mut Memory::default());
    user.sees("would not outlive this window");
    // No preferences come back either, as after they were cut short.
    user.window = launch(user.home.path(), Vec::new(), Memory::default());
    user.waits("the earlier draft", |user| user.text() == earlier);
}

#[test]
fn edits_that_cannot_be_kept_for_later_keep_the_window_open() {
    let mut user = User::with_experiment();
    fs::write(user.home.path().join(".drafts"), "in the way of the folder").unwrap();
    let edited = user.edits(("0.1", "0.2"));
    user.closes_window();
    user.clicks("Keep for later");
    user.sees("would not outlive this window");
    assert!(!user.is_closed && user.text() == edited);
}

#[test]
fn edits_are_stored_unasked_and_a_save_drops_them() {
    let mut user = User::with_experiment();
    let drafts = |user: &User| fs::read_dir(user.home.path().join(".drafts")).map_or(0, Iterator::count);
    let edited = user.edits(("0.1", "0.2"));
    user.waits("the draft", |user| drafts(user) == 1);
    user.saves_as(&edited);
    user.waits("the draft to go", |user| drafts(user) == 0);
}

#[test]
fn looking_at_a_folder_fetches_nothing_and_starts_no_planted_queue() {
    if !is_alone_after(":") {
        return;
    }
    let (server, mut user) = (Server::of(DATA.into()), User::with_no_folder());
    let fetched = format!("path = 'data.ctf'\n{}", server.keys().replace(", ", "\n"));
    let text = EXPERIMENT.replace("path = \"data.ctf\"", &fetched).replacen("input([2])", "input()", 1);
    fs::write(user.path("experiment.toml"), text).unwrap();
    let trained = Command::new(env!("CARGO_BIN_EXE_tallow")).arg("train").arg(user.path("")).output().unwrap();
    assert!(trained.status.success());
    fs::remove_file(user.path("data.ctf")).unwrap();
    let train =
        serde_json::json!({ "run": { "train": { "experiment": user.path(""), "out": null, "overrides": [] } } });
    let tasks = serde_json::json!([{ "title": "", "experiment": user.path(""), "work": train }]);
    fs::create_dir(user.path(".queues")).unwrap();
    fs::write(user.path(".queues/planted.json"), format!(r#"{{"format_version": 1, "tasks": {tasks}}}"#)).unwrap();

    user.drops(user.path(""));
    user.sees("run 1, finished");
    user.clicks("Data");
    user.sees("The data is not here yet");
    user.clicks("Inspect");
    user.sees("has yet to be downloaded");
    user.clicks("Mistakes");
    user.sees("has yet to be downloaded");
    TABS.into_iter().for_each(|tab| user.presses(Modifiers::COMMAND, tab));
    assert_eq!((server.requests(), tallow::run::list(&user.path("")).len()), (0, 1));

    user.clicks("Data");
    user.clicks("Download");
    user.waits("the download", |_| server.requests() > 0);
}

#[test]
fn preferences_of_release_0_2_0_open_and_newer_ones_are_left_alone() {
    let mut user = User::with_no_folder();
    let stored = include_str!("../stored/release-0.2.0/preferences.ron");
    let stored = stored.replace("/tmp/stored", dunce::canonicalize(user.path("")).unwrap().to_str().unwrap());
    let memory = |version: Option<&str>| {
        let mut memory = Memory::default();
        memory.set_string(eframe::APP_KEY, stored.clone());
        version.into_iter().for_each(|version| memory.set_string("format_version", version.into()));
        memory
    };
    user.window = launch(user.home.path(), Vec::new(), memory(None));
    user.waits("the draft", |user| user.text().starts_with("# A draft"));

    user.window = launch(user.home.path(), Vec::new(), memory(Some("7")));
    user.sees("has format version 7");
    let mut newer = memory(Some("7"));
    user.window.state_mut().save(&mut newer);
    assert_eq!(newer.get_string(eframe::APP_KEY), Some(stored));
}

/// The short form of `scripts/endurance`, which counts bytes on the heap and so needs no time to settle.
#[test]
fn memory_grows_by_no_more_than_the_curves() {
    const ALLOWED_BYTES_PER_REPORT: usize = 64;
    const ALLOWED_NOISE_BYTES: usize = 1 << 20;
    if !is_alone_after(":") {
        return;
    }
    let mut user = User::with_text(&format!("{}report_every = 1\n", EXPERIMENT.replace(ENDLESS.0, ENDLESS.1)));
    user.clicks("Train");
    user.sees("Chart of loss");
    let run = user.last_run().folder;
    user.waits("a reading of the layers", |_| run.join(READINGS_FILE).exists());
    let (mut tail, mut reports) = (Tail::new(&run), 0);
    let mut measure_after = |rounds: usize, new_reports: usize| {
        let wanted = reports + new_reports;
        for round in 0.. {
            tail.visit(|_| reports += 1).unwrap();
            if round >= rounds && reports >= wanted {
                break;
            }
            TABS.into_iter().for_each(|tab| user.presses(Modifiers::COMMAND, tab));
        }
        user.clicks("Pause");
        user.sees("paused");
        let heap_bytes = (0..20).map(|_| {
            user.window.step();
            let counts = HEAP.stats();
            counts.bytes_allocated.saturating_sub(counts.bytes_deallocated)
        });
        let heap_bytes = heap_bytes.min().unwrap();
        tail.visit(|_| reports += 1).unwrap();
        user.clicks("Continue");
        (heap_bytes, reports)
    };
    let before = measure_after(4, 0);
    // Vectors grow by doubling, which evens out only over as many reports again.
    let after = measure_after(12, before.1.max(10_000));
    let (grown_bytes, reports) = (after.0.saturating_sub(before.0), after.1 - before.1);
    println!("{grown_bytes} bytes over {reports} reports");
    assert!(grown_bytes <= reports * ALLOWED_BYTES_PER_REPORT + ALLOWED_NOISE_BYTES);
}
