//! The Compare tab: deciding between settings, sweeping, studying changed samples, publishing and guarding.

use std::fs;
use std::process::Command;

use egui_kittest::kittest::Queryable;
use tallow::run::{self, Notes};

use crate::user::{EXPERIMENT, User};

impl User {
    fn comparing() -> Self {
        let mut user = Self::with_experiment();
        user.clicks("Compare");
        user
    }

    /// In a terminal, in the experiment's folder.
    fn runs_command(&self, words: &[&str]) {
        let output =
            Command::new(env!("CARGO_BIN_EXE_tallow")).current_dir(self.path("")).args(words).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn trains_headless(&mut self, name: &str, setting: &str) {
        self.runs_command(&["train", ".", "--out", &format!("runs/{name}"), "--set", setting]);
        self.sees(&format!("Row {name}"));
    }

    fn waits_for_runs(&mut self, count: usize) {
        let has_finished = |folder: &std::path::PathBuf| {
            run::Run::open(folder).is_ok_and(|run| run.record.status == run::Status::Finished)
        };
        self.waits("the runs", |user| {
            run::list(&user.path("")).iter().filter(|run| has_finished(run)).count() == count
        });
    }
}

#[test]
fn seeds_decide_whether_one_setting_beats_another() {
    let mut user = User::comparing();
    user.changes_file(("epochs = 3", "epochs = 12"));
    user.trains_headless("quick", "learner.learning_rate=0.5");
    user.trains_headless("frozen", "learner.learning_rate=1e-9");
    user.clicks("Metric");
    user.clicks("validation.loss");
    user.sees("Cannot tell yet");
    user.clicks("Run 5 seeds of each");
    user.waits_for_runs(10);
    user.sees("(n = 5) against 0.0");
    user.sees("lr 1e-9 is worse than lr 0.5");
    user.sees("Chart of validation loss, mean ± sd");
    user.clicks("Pin lr 1e-9");
    user.sees("lr 0.5 is better than lr 1e-9");
    user.clicks("Differences");
    user.sees("+ learning_rate = 0.5");
}

#[test]
fn five_seeds_are_queued_once() {
    let mut user = User::comparing();
    user.clicks("Run 5 seeds");
    user.waits_for_runs(5);
    user.sees("Row toy");
    user.clicks("Group seeds");
    user.sees("Row seed 5");
    user.clicks("Seeds, variants and folds…");
    user.fills("Seeds", "6");
    user.clicks("Queue the runs");
    user.sees("Queued 1 run; 5 of the 6");
    user.waits_for_runs(6);
}

#[test]
fn a_sweep_is_set_up_and_its_winner_goes_into_the_file() {
    let mut user = User::comparing();
    user.clicks("Sweep");
    user.clicks("Set up a sweep");
    user.fills("Random trials", " ");
    user.fills("learner.learning_rate", "1e-9, 0.9, 1e-8");
    user.clicks("Start sweep");
    user.sees("3 trials, 1 finished, 2 stopped early");
    user.sees("The winner: trial-");
    user.sees("Parallel coordinates and scatter plots of lr, best validation.error");
    user.clicks("Row trial-2");
    user.clicks("Use these settings");
    user.waits("the winner", |user| user.read("experiment.toml").starts_with(&EXPERIMENT.replace("= 0.1", "= 0.9")));
}

#[test]
fn a_sweep_that_was_stopped_goes_on_after_a_restart() {
    let mut user = User::comparing();
    user.changes_file(("epochs = 3", "epochs = 1000000000\n[sweep]\nspace.seed = [1, 2, 3]"));
    user.clicks("Sweep");
    user.clicks("Start sweep");
    user.waits("a trial", |user| user.path("runs/sweep/trial-1_seed-1/run.json").exists());
    user.clicks("Stop");
    user.sees("interrupted");
    // It was endless, so that the click came in time however fast the machine.
    let sweep = user.path("runs/sweep");
    user.relaunch_after(|| {
        let trials = fs::read_dir(&sweep).unwrap().map(|trial| trial.unwrap().path().join("experiment.toml"));
        for file in trials.chain([sweep.join("sweep.json")]).filter(|file| file.exists()) {
            fs::write(&file, fs::read_to_string(&file).unwrap().replace("1000000000", "300")).unwrap();
        }
    });
    user.clicks("Sweep");
    user.clicks("Resume sweep");
    user.sees("The winner: trial-1");
    assert!(user.read("runs/sweep/trial-1_seed-3/run.json").contains("finished"));
}

#[test]
fn the_samples_that_a_run_fixed_are_listed() {
    let mut user = User::comparing();
    // With the labels swapped, the first run gets every sample wrong.
    fs::write(
        user.path("swapped.ctf"),
        crate::user::DATA.replace("y 1 0", "z").replace("y 0 1", "y 1 0").replace('z', "y 0 1"),
    )
    .unwrap();
    user.changes_file(("learning_rate = 0.1", "learning_rate = 1"));
    user.trains_headless("misled", "readers.train.path=swapped.ctf");
    user.trains_headless("sound", "seed=1");
    user.sees("read different train data");
    user.clicks("Fixed and broken");
    user.sees("Fixed 4");
    user.sees("Broken 0");
    user.sees("Sample data.ctf:3");
}

#[test]
fn a_result_is_published_and_guarded() {
    let mut user = User::comparing();
    user.runs_command(&["train", ".", "--seeds", "2"]);
    user.sees("Row toy");
    user.waits("both seeds", |user| user.window.query_all_by_label_contains(", finished").count() >= 2);
    for (kind, format, file) in [("Figure", "SVG", "results/figure.svg"), ("Table", "LaTeX", "results/table.tex")] {
        for control in ["Export…", kind, format] {
            user.clicks(control);
        }
        user.clicks("Copy");
        let copied = user.window.output().platform_output.commands.iter().find_map(|command| match command {
            eframe::egui::OutputCommand::CopyText(text) => shlex::split(text),
            _ => None,
        });
        user.clicks("Write the file");
        user.sees(file);
        let written = user.read(file);
        fs::remove_file(user.path(file)).unwrap();
        user.runs_command(&Vec::from_iter(copied.as_ref().unwrap()[1..].iter().map(String::as_str)));
        assert_eq!(user.read(file), written);
    }
    user.clicks("Guard in CI…");
    user.sees("meets this limit");
    assert!(!user.shows("now differs"));
    user.clicks("Add to the experiment");
    user.waits("the limit", |user| user.read("experiment.toml").contains("[expect]\n\"test.error\" = { max = "));
    user.runs_command(&["train", "."]);
    user.changes_file(("learning_rate = 0.1", "learning_rate = 0.2"));
    user.clicks("Guard in CI…");
    user.sees("learner.learning_rate, and may miss the limit");
}

#[test]
fn runs_of_any_tool_appear_and_can_be_named_and_filtered() {
    let mut user = User::comparing();
    user.trains_headless("own", "writers=['tensorboard']");
    fs::rename(user.path("runs/own/tensorboard"), user.path("runs/board")).unwrap();
    fs::write(
        user.path("runs/old.log"),
        "Finished Epoch[1]: loss = 0.5 * 40, metric = 12.50% * 40 0.1s (1 samples/s);\n",
    )
    .unwrap();
    user.sees("board, TensorBoard");
    user.sees("old.log, CNTK log");
    // A change through a link elsewhere sends no event to the open folder, just as on a network file system.
    let link = user.home.path().join("link");
    fs::hard_link(user.path("runs/old.log"), &link).unwrap();
    user.window.run_steps(50);
    fs::write(link, "Finished Epoch[1]: loss = 0.5 * 40, metric = 43.21% * 40 0.1s (1 samples/s);\n").unwrap();
    user.sees("0.4321");
    user.clicks("Row old.log");
    user.fills("Name", "2017");
    user.sees("Row 2017");
    user.fills("Tags", "paper, old");
    user.clicks("Colour 6");
    user.waits("the notes", |user| {
        Notes::read(&user.path("runs/old.log"))
            .is_ok_and(|notes| notes.tags == ["old", "paper"] && notes.colour == Some(5))
    });
    // The box above takes the focus before this one is drawn.
    user.clicks("Note");
    user.types("from the archive");
    user.clicks("Tags");
    user.waits("the note", |user| {
        Notes::read(&user.path("runs/old.log")).is_ok_and(|notes| notes.note == "from the archive")
    });
    user.fills("Filter", "tag=paper");
    user.waits("one row", |user| user.shows("Row 2017") && !user.shows("Row own"));
    user.fills("Filter", "nothing");
    user.clicks("Clear the filter");
    user.sees("Row own");
}
