//! The window, driven as a user drives it: by the labels on screen, with real files and real runs.
#![cfg(feature = "gui")]

mod comparing;
mod data;
mod editing;
#[cfg(unix)]
mod faults;
mod forms;
mod generating;
mod inspecting;
mod manners;
mod models;
mod network;
mod queue;
#[cfg(unix)]
#[path = "../shared/server.rs"]
mod server;
mod training;
mod user;

use std::time::Duration;

use eframe::egui::{self, Key, Modifiers, ViewportId};
use user::{EXPERIMENT, User};

#[test]
fn folders_open_by_drop_by_path_and_from_the_recent_ones() {
    let mut user = User::with_no_folder();
    let file = user.path("experiment.toml");
    user.drops(file);
    user.sees("Experiment text");
    user.presses(Modifiers::COMMAND, Key::W);
    user.sees("Train digits");

    for (path, shown) in [(user.path("data.ctf"), "is not a folder"), (user.path(""), "Experiment text")] {
        user.clicks("File");
        user.clicks("Open by path…");
        user.clicks("Folder");
        user.types(path.to_str().unwrap());
        user.presses(Modifiers::NONE, Key::Enter);
        user.sees(shown);
    }

    user.relaunch();
    user.waits("the last folder", |user| user.text() == EXPERIMENT);
    user.presses(Modifiers::COMMAND, Key::W);
    user.relaunch();
    user.clicks("Open recent toy");
    user.waits("the text", |user| user.text() == EXPERIMENT);
}

#[test]
fn a_click_counts_although_its_neighbours_change_meanwhile() {
    let mut user = User::with_experiment();
    user.edits(("epochs = 3", "epochs = 4"));
    user.sees("Save");
    user.clicks_during("Compare", |user| {
        user.presses(Modifiers::COMMAND, Key::S);
        user.waits("Save to go", |user| !user.shows("Save"));
    });
    user.sees("Nothing to compare yet");
}

#[test]
fn an_idle_window_asks_for_no_frames() {
    let mut user = User::with_experiment();
    user.clicks("Train");
    user.sees("run 1, finished");
    user.clicks("Experiment text");
    let next_frame = |user: &User| user.window.output().viewport_output[&ViewportId::ROOT].repaint_delay;
    user.waits("rest", |user| next_frame(user) == Duration::MAX);
}

#[test]
fn a_narrow_window_shows_the_text_and_the_curves_in_turn() {
    let mut user = User::with_experiment();
    user.window.set_size(egui::vec2(700.0, 480.0));
    user.clicks("Train");
    user.sees("Chart of loss");
    assert!(!user.shows("Experiment text"));
    user.clicks("Network");
    user.sees("Experiment text");
}

#[cfg(target_os = "linux")]
#[test]
fn with_no_display_it_says_how_to_run_headless() {
    // A build for CUDA needs its libraries in order to start.
    let libraries = std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path));
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_tallow")).env_clear().envs(libraries).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{message}");
    assert!(message.contains("there is no display") && message.contains("tallow train"), "{message}");
}
