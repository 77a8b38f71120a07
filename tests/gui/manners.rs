//! The palette, and what the window keeps from one launch to the next.

use eframe::egui::{Key, Modifiers};

use crate::user::{EXPERIMENT, User};

#[test]
fn the_palette_finds_commands_and_says_why_one_cannot_be_done() {
    let mut user = User::with_experiment();
    user.presses(Modifiers::COMMAND, Key::K);
    user.types("stop");
    user.sees("This window is not training");
    user.presses(Modifiers::NONE, Key::Escape);

    user.clicks("Find a command…");
    user.window.run_steps(2);
    user.types("train");
    user.presses(Modifiers::NONE, Key::Enter);
    user.sees("run 1, finished");
}

#[test]
fn the_layout_and_edits_kept_for_later_come_back() {
    let mut user = User::with_experiment();
    let edited = user.edits(("x, 7", "x, 9"));
    user.presses(Modifiers::COMMAND, Key::G);
    user.clicks("Curves");
    user.closes_window();
    user.clicks("Keep for later");
    user.waits("the window to close", |user| user.is_closed);
    assert_eq!(user.read("experiment.toml"), EXPERIMENT);

    user.relaunch();
    user.sees("No runs yet");
    user.presses(Modifiers::COMMAND, Key::Num1);
    user.sees("[9]");
    assert!(user.text() == edited && !user.shows("Graph of the network"));
}
