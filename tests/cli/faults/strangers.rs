//! Someone else's folder, whose files lead out of it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::json;

use super::{LONGER, contents, with_run, with_sweep};
use crate::fixture::{EXPERIMENT, Fixture};
use crate::server::Server;

/// A folder of the user's, which must stay as it is.
struct Home(Fixture, std::collections::BTreeMap<PathBuf, Option<Vec<u8>>>);

impl Home {
    fn new() -> Self {
        let home = Fixture::empty();
        fs::create_dir(home.path("folder")).unwrap();
        for file in ["file", "folder/step-000000099.checkpoint", "folder/events.tallow"] {
            home.write(file, "{\"format_version\": 1}\n");
        }
        home.write("settings.toml", "[tool]\ncolour = true\n");
        let before = contents(&home.path(""));
        Self(home, before)
    }

    /// The two ways to name something in it from another temporary folder, `depth` levels down.
    fn names(&self, name: &str, depth: usize) -> [String; 2] {
        let own = self.0.path("").file_name().unwrap().to_str().unwrap().to_owned();
        [self.0.path(name).to_str().unwrap().into(), format!("{}{own}/{name}", "../".repeat(depth + 1))]
    }

    #[track_caller]
    fn assert_untouched(&self, by: &str) {
        assert_eq!(contents(&self.0.path("")), self.1, "{by}");
    }
}

#[test]
fn no_link_in_a_run_is_written_through() {
    let (fixture, home) = (with_run(), Home::new());
    fixture.expect(0, "annotate run --tag old", &[]);
    let cases = [
        (".lock", "new", 2),
        ("metrics.jsonl", "file", 2),
        ("readings.jsonl", "new", 2),
        ("checkpoints", "folder", 2),
        ("samples", "folder", 2),
        ("tensorboard", "folder", 2),
        ("progress.log", "file", 0),
        ("model.safetensors", "file", 0),
        ("best.safetensors", "file", 0),
        ("notes.json", "file", 0),
        ("checkpoints/step-000000021.checkpoint", "file", 0),
    ];
    for (number, (name, target, status)) in cases.into_iter().enumerate() {
        let run = format!("run-{number}");
        fixture.copy("run", &run);
        let link = fixture.path(&run).join(name);
        let _ = fs::remove_file(&link).or_else(|_| fs::remove_dir_all(&link));
        symlink(home.0.path(target), link).unwrap();
        let output = fixture.expect(status, &format!("resume {run}"), &[LONGER, "writers=['tensorboard', 'cntk']"]);
        output.says(if status == 0 { &[] } else { &["symbolic link"] });
        fixture.expect(0, &format!("annotate {run} --tag new"), &[]);
        home.assert_untouched(name);
    }
    // These are read before they are written, so what they lead to must make sense.
    for name in ["run.json", "experiment.toml"] {
        fs::rename(fixture.path("run").join(name), fixture.path("unbroken").join(name)).unwrap();
        symlink(format!("../unbroken/{name}"), fixture.path("run").join(name)).unwrap();
    }
    let before = contents(&fixture.path("unbroken"));
    fixture.expect(0, "resume run", &[LONGER]);
    assert!(contents(&fixture.path("unbroken")) == before);
}

#[test]
fn no_pipe_is_waited_for() {
    let fixture = with_run();
    let cases = [("metrics.jsonl", "explain RUN --step 1"), (".lock", "resume RUN"), ("best.safetensors", "eval RUN")];
    for (number, (name, words)) in cases.into_iter().enumerate() {
        let run = format!("run-{number}");
        fixture.copy("run", &run);
        let pipe = fixture.path(&run).join(name);
        fs::remove_file(&pipe).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(pipe).status().unwrap().success());
        fixture.set(&format!("{run}/run.json"), "/status", "running");
        fixture.expect(if name == ".lock" { 1 } else { 2 }, &words.replace("RUN", &run), &[]).says(&[name, "a pipe"]);
    }
    fixture.expect(2, "check .", &["base=run-2/best.safetensors"]).says(&["a pipe"]);
}

#[test]
fn a_record_sends_no_fork_into_a_folder_that_is_no_experiment() {
    let (fixture, home) = (with_run(), Home::new());
    for name in ["", "new"] {
        let [absolute, relative] = home.names(name, 1);
        fixture.set("run/run.json", "/experiment", json!({ "absolute": absolute, "relative": relative }));
        let elsewhere = Fixture::empty();
        fixture.copy("run", elsewhere.path("run").to_str().unwrap());
        elsewhere.expect(2, "fork run --at 9", &[]).says(&["--out"]);
        home.assert_untouched(name);
    }
}

#[test]
fn a_sweep_stays_in_its_folder() {
    let (fixture, home) = (with_sweep(), Home::new());
    fixture.expect(0, "sweep . --out sweep", &[]);
    let (file, whole) = ("sweep/sweep.json", fixture.read("sweep/sweep.json"));
    for (pointer, names) in [
        ("/candidates/0/name", home.names("new", 1)),
        ("/repeats/0/name", home.names("new", 2).map(|name| format!("/../{name}"))),
        ("/file", home.names("settings.toml", 0)),
    ] {
        for name in names {
            fixture.set(file, pointer, &*name);
            fixture.expect(2, "sweep sweep --apply", &[]).says(&[&name, "a plain name"]);
            fixture.write(file, &whole);
        }
    }
    fixture.set(file, "/file", "settings.toml");
    fixture.set(file, "/experiment", json!({ "absolute": home.names("", 0)[0], "relative": "nowhere" }));
    fixture.expect(2, "sweep sweep --apply", &[]).says(&["settings.toml", "left alone"]);

    fixture.write(file, &whole);
    fs::remove_dir_all(fixture.path("sweep/trial-1")).unwrap();
    symlink(home.0.path("new"), fixture.path("sweep/trial-1")).unwrap();
    fixture.expect(2, "sweep sweep", &[]).says(&["symbolic link"]);
    home.assert_untouched("the sweep");
}

#[test]
fn a_planted_queue_writes_only_beside_itself() {
    let (fixture, home) = (with_run(), Home::new());
    let plant = |work: serde_json::Value| {
        let task = json!({ "title": "", "experiment": ".", "work": work });
        fixture.write("queue.json", json!({ "format_version": 1, "tasks": [task] }).to_string());
    };
    let train = |out: &str| json!({ "run": { "train": { "experiment": ".", "out": out, "overrides": [] } } });
    symlink(home.0.path(""), fixture.path("link")).unwrap();
    let [absolute, relative] = home.names("new", 0);
    for out in [&absolute, &relative, "link/new", &format!("missing/../{relative}")] {
        let fork = json!({ "run": { "fork": { "run": "run", "step": 9, "out": out, "overrides": [] } } });
        for work in [train(out), fork, json!({ "sweep": out })] {
            plant(work);
            fixture.expect(2, "queue queue.json", &[]).says(&["may write outside", "--list"]);
        }
    }
    plant(train("inside"));
    symlink(home.0.path("new"), fixture.path("queue.lock")).unwrap();
    symlink(home.0.path("file"), fixture.path("queue.stop")).unwrap();
    fixture.expect(0, "queue queue.json --stop", &[]);
    fixture.expect(2, "queue queue.json", &[]).says(&["symbolic link"]);
    fs::remove_file(fixture.path("queue.lock")).unwrap();
    fixture.expect(0, "queue queue.json", &[]);
    assert_eq!(fixture.record("inside")["status"], "finished");
    home.assert_untouched("the queue");
}

#[test]
fn only_a_command_that_needs_the_data_fetches_it_and_only_into_the_cache() {
    let (fixture, home) = (Fixture::new(), Home::new());
    let server = Server::of(fixture.read("train.ctf"));
    for path in home.names("new.ctf", 0) {
        let source = format!("train = {{ path = '{path}', {} }}", server.keys());
        fixture.write(
            "experiment.toml",
            EXPERIMENT.replace("train.path = \"train.ctf\"", &source).replace("input([2])", "input()"),
        );
        let (run, requests) = (format!("run-{}", server.requests()), server.requests());
        fixture.train(&run, &[]);
        assert_eq!(server.requests(), requests + 1);
        fs::remove_dir_all(fixture.path("cache")).unwrap();

        fixture.expect(0, "check .", &[]).says(&["not checked", "has yet to be downloaded"]);
        for words in ["compare RUN", "eval RUN", "predict RUN", "export RUN --out RUN.onnx", "resume RUN"] {
            fixture.expect(0, &words.replace("RUN", &run), &[]);
        }
        assert_eq!(server.requests(), requests + 1);
        fixture.expect(0, "data .", &[]);
        assert_eq!(server.requests(), requests + 2);
        fs::remove_dir_all(fixture.path("cache")).unwrap();
        home.assert_untouched(&path);
    }
}
