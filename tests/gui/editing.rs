use std::fs;

use eframe::egui::{Key, Modifiers};
use egui_kittest::kittest::Queryable;

use crate::user::{EXPERIMENT, User};

const MINE: (&str, &str) = ("0.1", "0.2");
const THEIRS: (&str, &str) = ("0.1", "0.3");

#[test]
fn shapes_and_mistakes_follow_the_typing_and_a_click_goes_to_the_mistake() {
    let mut user = User::with_experiment();
    user.sees("37 parameters");
    user.edits(("x, 7", "x, 9"));
    user.sees("[9]");
    user.sees("47 parameters");

    user.edits(("dense(hidden", "dense(hiden"));
    user.sees("line 5 · did you mean hidden?");
    user.window.run_steps(2);
    user.window.get_by_label_contains("Problem: ").click();
    user.window.run_steps(3);
    user.types("x");
    assert!(user.text().contains("\"dense(x, 2)\""), "{}", user.text());
    user.waits("no problem", |user| !user.shows("Problem: "));
    assert_eq!(user.read("experiment.toml"), EXPERIMENT);
}

#[test]
fn an_input_with_no_shape_shows_the_size_of_its_data() {
    let mut user = User::with_experiment();
    std::fs::write(user.path("data.ctf"), "|x 1 2 3 4 5 |y 0 1\n").unwrap();
    user.edits(("x      = \"input([2])\"", "x = \"input()\""));
    user.sees("[5]");
}

#[test]
fn edits_are_undone_redone_and_saved() {
    let mut user = User::with_experiment();
    let edited = user.edits(MINE);
    user.presses(Modifiers::COMMAND, Key::Z);
    assert_eq!(user.text(), EXPERIMENT);
    user.clicks("Edit");
    user.clicks("Redo");
    user.clicks("Save");
    user.waits("the file", |user| user.read("experiment.toml") == edited && !user.shows("edited"));
}

#[test]
fn undo_takes_back_a_revert() {
    let mut user = User::with_experiment();
    let edited = user.edits(MINE);
    user.clicks("File");
    user.clicks("Revert");
    user.waits("the file's text", |user| user.text() == EXPERIMENT);
    user.presses(Modifiers::COMMAND, Key::Z);
    assert_eq!(user.text(), edited);
}

#[test]
fn an_outside_edit_shows_at_once() {
    let mut user = User::with_experiment();
    user.changes_file(("x, 7", "x, 11"));
    user.sees("[11]");
    assert!(!user.shows("edited"));
}

#[test]
fn a_collision_asks_and_loses_neither_side() {
    let [mine, theirs] = [MINE, THEIRS].map(|(from, to)| EXPERIMENT.replace(from, to));
    for (answer, kept, copy, copied) in [
        ("Keep my edits", &mine, "experiment.theirs.toml", &theirs),
        ("Load the file", &theirs, "experiment.mine.toml", &mine),
    ] {
        let mut user = User::with_experiment();
        user.edits(MINE);
        user.changes_file(THEIRS);
        user.presses(Modifiers::COMMAND, Key::S);
        user.sees("The file changed");
        assert_eq!((&user.text(), &user.read("experiment.toml")), (&mine, &theirs));
        user.clicks(answer);
        user.sees("The other version is kept");
        user.waits("the end of the conflict", |user| !user.shows("The file changed"));
        assert_eq!([&user.text(), &user.read("experiment.toml"), &user.read(copy)], [kept, kept, copied]);
        user.waits("the news to go by itself", |user| !user.shows("The other version is kept"));
    }
}

#[test]
fn closing_does_not_save_over_a_conflict_even_with_what_the_window_once_wrote() {
    let mut user = User::with_experiment();
    let saved = user.edits(("0.1", "0.25"));
    user.saves_as(&saved);
    user.changes_file(("0.1", "0.5"));
    user.waits("the outside change", |user| user.text().contains("0.5"));
    user.edits(("0.5", "0.75"));
    fs::write(user.path("experiment.toml"), &saved).unwrap();
    user.sees("The file changed");
    user.closes_window();
    user.clicks("Save and close");
    user.relaunch();
    assert_eq!(user.read("experiment.toml"), saved);
}

#[test]
fn closing_asks_about_unsaved_edits() {
    for (answer, is_saved) in [("Save and close", true), ("Discard edits", false)] {
        let mut user = User::with_experiment();
        let edited = user.edits(MINE);
        user.closes_window();
        user.clicks("Cancel");
        assert!(!user.is_closed && user.text() == edited);
        user.closes_window();
        user.clicks(answer);
        user.waits("the window to close", |user| user.is_closed);
        assert_eq!(user.read("experiment.toml"), if is_saved { &edited } else { EXPERIMENT });
    }
}

#[test]
fn unsaved_edits_outlive_a_crash_and_even_their_folder() {
    let mut user = User::with_experiment();
    let edited = user.edits(MINE);
    user.relaunch();
    user.waits("the draft", |user| user.text() == edited);
    std::fs::remove_dir_all(user.path("")).unwrap();
    user.relaunch();
    user.clicks("Save");
    user.waits("the file", |user| user.read("experiment.toml") == edited);
}
