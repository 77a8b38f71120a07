//! The Training tab's forms, which edit the text.

use eframe::egui::{Key, Modifiers};

use crate::user::{EXPERIMENT, User};

fn at_training_tab(text: &str) -> User {
    let mut user = User::with_text(text);
    user.clicks("Training");
    user
}

#[test]
fn a_form_edits_only_its_setting_and_keeps_the_comments() {
    let text = EXPERIMENT.replace("learning_rate = 0.1", "# Tuned by hand\nlearning_rate  = 0.1  # for now");
    let mut user = at_training_tab(&text);
    user.fills("Learner: Learning rate", "0.3, 0.1");
    user.chooses("Learner: Rule", "adam");
    user.fills("Learner: Momentum", "0.8");
    user.chooses("Schedule: Decay", "cosine");
    user.fills("Schedule: Warm-up steps", "2");
    user.chooses("Run: Minibatch unit", "sequences");
    user.fills("Checkpoints: Checkpoint every", "5");
    user.chooses("Choose Checkpoints: Keep the best by", "validation.error");
    user.fills("Run: Epochs", "");
    let expected = text
        .replace("\"sgd\"", "\"adam\"")
        .replace(
            "0.1  # for now",
            "[0.3, 0.1]  # for now\nmomentum = 0.8\nschedule = { kind = \"cosine\", warmup = 2 }",
        )
        .replace("2\nepochs = 3\n", "{ sequences = 2 }\ncheckpoint_every = 5\nkeep_best = \"validation.error\"\n");
    user.saves_as(&expected);

    user.chooses("Learner: Rule", "sgd");
    user.saves_as(&expected.replace("\"adam\"", "\"sgd\"").replace("momentum = 0.8\n", ""));
    user.presses(Modifiers::COMMAND, Key::Z);
    user.saves_as(&expected);
}

#[test]
fn a_group_of_parameters_comes_and_goes() {
    let mut user = at_training_tab(EXPERIMENT);
    user.clicks("Add a group");
    user.fills("Learner for group1: Learning rate", "0.2");
    user.saves_as(&EXPERIMENT.replace("0.1\n", "0.1\ngroups.group1.rank = 1\ngroups.group1.learning_rate = 0.2\n"));
    user.clicks("Remove the group group1");
    user.saves_as(EXPERIMENT);
}

#[test]
fn the_form_and_the_drawn_schedule_follow_the_text() {
    let mut user = at_training_tab(EXPERIMENT);
    user.sees("Planned rate: 0.1 at first, 0.1 at most, 0.1 at the end");
    user.changes_file(("0.1", "0.4\nschedule = { kind = 'linear', warmup = 2, floor = 0.25 }"));
    user.sees("Planned rate: 0.2 at first, 0.4 at most, 0.1 at the end");
    assert_eq!(user.value_of("Schedule: Floor"), "0.25");
}

#[test]
fn a_wrong_value_is_explained_in_place() {
    let mut user = at_training_tab(EXPERIMENT);
    for (typed, explanation) in [("0", "It must be a whole number, 1 or more, not 0"), ("many", "not \"many\"")] {
        user.fills("Run: Epochs", typed);
        user.sees(explanation);
    }
    user.changes_file(("[training]", "[training"));
    user.clicks("Load the file");
    user.clicks("Go to the mistake");
    user.sees("Experiment text");
}

#[test]
fn the_workers_of_the_form_are_those_of_the_run() {
    let mut user = at_training_tab(EXPERIMENT);
    user.chooses("Compute: Workers", "2");
    user.chooses("Workers: Method", "quantized");
    user.sees("--workers 2");
    user.clicks("Train");
    user.sees("run 1, finished");
    assert!(user.read("experiment.toml").ends_with("\n[distributed]\nmethod = \"quantized\"\n"));
    assert_eq!(user.last_run().record.workers.count.get(), 2);
}
