//! Real MPI jobs, on this machine's shared memory.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::fixture::{EXPERIMENT, Fixture, Output, Running};
use crate::metrics::MEASURED;
use crate::workers::{BLOCKS, NORMALIZED, QUANTIZED, assert_alike, assert_same};

/// Each rank notes its process, and works in a folder of its own if there is one.
const RANK: &str = r#"rank=$OMPI_COMM_WORLD_RANK; echo $$ >pid$rank; [ -d at$rank ] && cd at$rank; exec "$@""#;
const ENDLESS: &str = "training.epochs=1000000";

fn launch(fixture: &Fixture, ranks: usize, words: &str, settings: &[&str]) -> Running {
    let file = |name: &str| std::fs::File::create(fixture.path(name)).unwrap();
    let mut mpirun = Command::new("mpirun");
    mpirun.current_dir(fixture.path("")).stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
    // Sessions that start at once race to make a common folder.
    mpirun.env("OMPI_MCA_orte_tmpdir_base", fixture.path(""));
    if settings.contains(&ENDLESS) {
        // The seconds that a rank has for its checkpoint, on a machine that is busy with other tests.
        mpirun.env("OMPI_MCA_odls_base_sigkill_timeout", "3");
    }
    mpirun.args("--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader".split(' '));
    mpirun
        .args(["-n", &ranks.to_string(), "sh", "-c", RANK, "sh", env!("CARGO_BIN_EXE_tallow")])
        .args(words.split(' '));
    Running(mpirun.args(settings.iter().flat_map(|setting| ["--set", setting])).spawn().unwrap())
}

/// The job's exit status and output.
fn finish(fixture: &Fixture, mut job: Running) -> (Option<i32>, Output) {
    let status = job.0.wait().unwrap().code();
    let [stdout, stderr] = ["stdout", "stderr"].map(|name| String::from_utf8(fixture.read(name)).unwrap());
    (status, Output { stdout, stderr })
}

#[track_caller]
fn expect(fixture: &Fixture, status: i32, ranks: usize, words: &str, settings: &[&str]) -> Output {
    let (actual, output) = finish(fixture, launch(fixture, ranks, words, settings));
    assert_eq!(actual, Some(status), "{}", output.stderr);
    output
}

/// Sends `signal` to some ranks of an endless run, once it has taken ten steps. Returns how the job ends.
fn disturb(
    fixture: &Fixture,
    ranks: usize,
    settings: &[&str],
    signal: &str,
    victims: &[usize],
) -> (Option<i32>, Output) {
    let mut job = launch(fixture, ranks, "train . --out run", &[settings, &[ENDLESS]].concat());
    while fixture.reports("run").last().is_none_or(|report| report.step < 10) {
        assert_eq!(job.0.try_wait().unwrap(), None, "{}", String::from_utf8_lossy(&fixture.read("stderr")));
        std::thread::sleep(Duration::from_millis(5));
    }
    let processes = victims.iter().map(|rank| String::from_utf8(fixture.read(&format!("pid{rank}"))).unwrap());
    let command = format!("kill -{signal} {}", processes.collect::<String>().replace('\n', " "));
    assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    finish(fixture, job)
}

/// The setting that ends the run an epoch after where it stands.
fn one_more_epoch(fixture: &Fixture) -> String {
    format!("training.epochs={}", fixture.reports("run").last().unwrap().epoch + 2)
}

#[test]
fn ranks_compute_the_same_bits_as_threads() {
    let wide = "network.width=3000";
    for (ranks, method) in [(2, &[][..]), (3, &[]), (2, QUANTIZED), (3, BLOCKS)] {
        let (fixture, settings) =
            (Fixture::new(), [method, &MEASURED, &[NORMALIZED, wide, "training.epochs=2"]].concat());
        let trained = expect(&fixture, 0, ranks, "train . --out ranks --json", &settings);
        fixture.train(&format!("threads --workers {ranks}"), &settings);
        assert_same(&fixture, "ranks", "threads");
        assert_eq!((trained.json_lines().len(), trained.stderr.matches("Finished").count()), (1, 1));
        assert_eq!(fixture.record("ranks")["workers"]["loads"].as_array().unwrap().len(), ranks);
    }
}

#[test]
fn ranks_evaluate_together_and_print_once() {
    let fixture = Fixture::new();
    fixture.train("run", &[]);
    let threads = fixture.expect(0, "eval run --json --workers 3", &[]);
    assert_eq!(expect(&fixture, 0, 3, "eval run --json", &[]).stdout, threads.stdout);
    expect(&fixture, 0, 2, "resume run", &[]).says(&["nothing left to do"]);
}

#[test]
fn a_killed_rank_ends_the_job_and_fewer_ranks_resume_it() {
    let fixture = Fixture::new();
    // However many steps it takes, rounding must not show.
    let precise = "dtype='f64'";
    let (status, output) = disturb(&fixture, 3, &[precise], "KILL", &[2]);
    assert_ne!(status, Some(0));
    output.says(&["worker 2 is lost", "Saved a checkpoint after step"]);
    assert_eq!(fixture.record("run")["status"], "failed");
    let (step, epochs) = (fixture.reports("run").last().unwrap().step, one_more_epoch(&fixture));
    expect(&fixture, 0, 2, "resume run", &[&epochs]).says(&[&format!("Going on after step {step}.")]);
    fixture.train("whole", &[precise, &epochs]);
    assert_alike(&fixture, "run", "whole");
}

#[test]
fn a_killed_leader_leaves_a_run_to_resume() {
    let fixture = Fixture::new();
    assert_ne!(disturb(&fixture, 2, QUANTIZED, "KILL", &[0]).0, Some(0));
    expect(&fixture, 0, 2, "resume run", &["training.epochs=4"]);
    fixture.train("whole --workers 2", QUANTIZED);
    assert_same(&fixture, "run", "whole");
}

#[test]
fn sigterm_to_any_rank_saves_the_state_of_all() {
    for (method, victims) in [(QUANTIZED, &[1][..]), (BLOCKS, &[0, 1])] {
        let fixture = Fixture::new();
        let (status, output) = disturb(&fixture, 2, method, "TERM", victims);
        assert_eq!(status, Some(130), "{}", output.stderr);
        let epochs = one_more_epoch(&fixture);
        expect(&fixture, 0, 2, "resume run", &[&epochs]).says(&["Going on after step"]);
        fixture.train("whole --workers 2", &[method, &[&epochs]].concat());
        assert_same(&fixture, "run", "whole");
    }
}

#[test]
fn ranks_that_differ_or_cannot_start_are_refused() {
    let cases = [
        ("experiment.toml", EXPERIMENT.replace("0.05", "0.06"), "differ in their experiment"),
        ("train.ctf", "|x 1 2 |label 1 0 0\n|x 2 1 |label 0 1 0\n".into(), "differ in their training data"),
        ("test.ctf", "|x 1 |label 1 0 0\n".into(), "worker 1"),
    ];
    for (file, content, message) in cases {
        let fixture = Fixture::new();
        std::fs::create_dir(fixture.path("at1")).unwrap();
        for name in ["experiment.toml", "train.ctf", "validation.ctf", "test.ctf"] {
            fixture
                .write(&format!("at1/{name}"), if name == file { content.clone().into() } else { fixture.read(name) });
        }
        expect(&fixture, 2, 2, "train . --out run", &[]).says(&[message]);
        assert!(!fixture.path("run").exists() && !fixture.path("at1/run").exists());
    }
    let fixture = Fixture::new();
    expect(&fixture, 2, 2, "train . --workers 3", &[]).says(&["there are 2 ranks"]);
    expect(&fixture, 2, 2, "predict .", &[]).says(&["only `train`, `resume` and `eval`"]);
}
