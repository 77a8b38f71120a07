//! Disks that are full, for which a limit on the size of files stands in, and folders that are read-only.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{LONGER, contents, is_partial, paths, with_run, with_sweep};
use crate::fixture::{Fixture, Output};
use crate::resuming::assert_same_run;

const NOBODY: u32 = 65534;
/// The commands that write a file of the user's, and that file.
const OUTPUTS: [(&str, &str); 5] = [
    ("predict run --out", "old.csv"),
    ("export run --out", "old.onnx"),
    ("compare run --csv", "points.csv"),
    ("compare run --metric train.loss --plot", "old.svg"),
    ("compare run --junit", "old.xml"),
];

impl Fixture {
    /// Runs a command that can write no file longer than so many blocks of 512 bytes.
    #[track_caller]
    fn expect_with_room(&self, blocks: u32, status: i32, words: &str, settings: &[&str]) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("ulimit -f {blocks}; exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_tallow")]);
        Output::of(self.with_arguments(shell, words, settings), status)
    }

    /// Runs a command as a user whom permissions bind, which root is not.
    #[track_caller]
    fn expect_unprivileged(&self, status: i32, words: &str, settings: &[&str]) -> Output {
        if self.path("").metadata().unwrap().uid() != 0 {
            return self.expect(status, words, settings);
        }
        // The build's folder may be closed to others.
        let (built, program) = (env!("CARGO_BIN_EXE_tallow"), self.path("tallow"));
        if !program.exists() {
            fs::hard_link(built, &program)
                .or_else(|_| Command::new("cp").arg(built).arg(&program).status().map(drop))
                .unwrap();
        }
        let mut command = Command::new(program);
        command.uid(NOBODY).gid(NOBODY);
        Output::of(self.with_arguments(command, words, settings), status)
    }

    fn permit(&self, mode: &str) {
        let own = paths(&self.path("")).into_iter().filter(|path| !path.ends_with("tallow"));
        assert!(Command::new("chmod").arg(mode).arg(self.path("")).args(own).status().unwrap().success());
    }
}

#[test]
fn a_run_that_cannot_write_keeps_its_checkpoints_and_resumes() {
    let fixture = with_run();
    for (blocks, file) in [(0, "run.json"), (8, "metrics.jsonl"), (14, ".checkpoint")] {
        let run = format!("run-{blocks}");
        fixture.copy("run", &run);
        // The model would fit, but must never be ahead of the checkpoints.
        let model = format!("{run}/model.safetensors");
        let saved = || (contents(&fixture.path(&format!("{run}/checkpoints"))), fixture.read(&model));
        let before = saved();
        fixture.expect_with_room(blocks, 1, &format!("resume {run}"), &[LONGER]).says(&[
            "cannot write",
            file,
            "too large",
        ]);
        assert!(saved() == before, "with {blocks} blocks");
        fixture.expect(0, &format!("resume {run}"), &[LONGER]);
        assert_same_run(&fixture, &run, "unbroken");
    }
}

#[test]
fn what_cannot_be_begun_leaves_nothing_in_the_way() {
    let fixture = with_run();
    for words in [
        "new made",
        "new made --data train.ctf",
        "new made --model run/model.safetensors",
        "train . --out made",
        "fork run --at 9 --out made",
    ] {
        fixture.expect_with_room(0, 1, words, &[]).says(&["cannot write", "made"]);
        assert!(!fixture.path("made").exists(), "{words}");
    }
    fixture.expect_with_room(8, 1, "new made", &[]).says(&["cannot write", ".csv"]);
    fixture.expect(0, "new made", &[]);
}

#[test]
fn a_result_that_cannot_be_written_leaves_the_old_one() {
    let fixture = with_run();
    for (words, file) in OUTPUTS {
        fixture.expect(0, &format!("{words} {file}"), &[]);
        let before = contents(&fixture.path(""));
        fixture.expect_with_room(0, 1, &format!("{words} {file}"), &[]).says(&["cannot write", file]);
        assert!(contents(&fixture.path("")) == before, "{words}");
    }
}

#[test]
fn a_sweep_that_cannot_write_stops_rather_than_rank_a_trial_last() {
    // The checkpoints of the wide trials are too large.
    let (fixture, settings) = (with_sweep(), ["sweep.space.network.width=[3, 200]"]);
    fixture.expect_with_room(24, 1, "sweep . --out sweep", &settings).says(&["trial-2", "cannot write", "To go on"]);
    fixture.expect(0, "sweep sweep", &[]);
    fixture.expect(0, "sweep . --out unbroken", &settings);
    (1..=4).for_each(|trial| {
        assert_same_run(&fixture, &format!("sweep/trial-{trial}"), &format!("unbroken/trial-{trial}"))
    });

    let experiment = fixture.read("experiment.toml");
    fixture.expect_with_room(0, 1, "sweep sweep --apply", &[]).says(&["cannot write"]);
    assert!(
        fixture.read("experiment.toml") == experiment && !paths(&fixture.path("")).iter().any(|path| is_partial(path))
    );
}

#[test]
fn a_read_only_folder_can_be_looked_at_and_is_left_as_it_was() {
    let fixture = with_run();
    fixture.permit("a=rX");
    for words in ["check .", "data .", "eval run", "predict run", "compare run unbroken", "explain run --step 9"] {
        fixture.expect_unprivileged(0, words, &[]);
    }
    let before = contents(&fixture.path("run"));
    let outputs = OUTPUTS.map(|(words, file)| format!("{words} {file}"));
    let others = ["train .", "resume run", "fork run --at 9", "new made", "annotate run --tag kept"];
    for words in outputs.iter().map(String::as_str).chain(others) {
        fixture.expect_unprivileged(1, words, &[]).says(&["cannot write", "Permission denied"]);
    }
    assert!(contents(&fixture.path("run")) == before);

    fixture.permit("a=rwX");
    fixture.write("old.onnx", "precious");
    fs::set_permissions(fixture.path("old.onnx"), Permissions::from_mode(0o444)).unwrap();
    fixture.expect_unprivileged(1, "export run --out old.onnx", &[]).says(&["Permission denied"]);
}

#[test]
fn a_result_goes_through_a_link_or_into_a_pipe_that_the_user_names() {
    let fixture = with_run();
    fixture.write("real.xml", "");
    std::os::unix::fs::symlink("real.xml", fixture.path("link.xml")).unwrap();
    fixture.expect(0, "compare run --junit link.xml", &[]);
    assert!(fixture.path("link.xml").is_symlink() && !fixture.read("real.xml").is_empty());

    let pipe = fixture.path("pipe.xml");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(move || fs::read(pipe).unwrap());
    fixture.expect(0, "compare run --junit pipe.xml", &[]);
    assert!(fixture.path("pipe.xml").metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), fixture.read("real.xml"));
}
