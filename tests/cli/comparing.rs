//! `tallow compare`, and the runs that `train` makes for it: seeds, variants and folds.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::fixture::{EXPERIMENT, Fixture};

const VARIANTS: &str = "\n[variants.frozen]\nlearner.learning_rate = 1e-9\n";

fn compared(fixture: &Fixture, words: &str) -> Value {
    fixture.expect(0, &format!("compare {words} --json"), &[]).json_lines().remove(0)
}

fn column(result: &Value, name: &str) -> Value {
    result["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn text(fixture: &Fixture, name: &str) -> String {
    String::from_utf8(fixture.read(name)).unwrap()
}

#[test]
fn the_table_shows_what_differs_and_survives_damage() {
    let fixture = Fixture::new();
    fixture.train("runs/a", &["training.test_every=1"]);
    fixture.train("runs/b", &["learner.learning_rate=1e-9", "training.keep_best=validation.error"]);
    fixture.train("runs/damaged", &[]);
    fixture.write("runs/damaged/run.json", "{");
    fixture.write("runs/a/metrics.jsonl", text(&fixture, "runs/a/metrics.jsonl") + r#"{"phase":"te"#);

    let result = compared(&fixture, ". --sort lr");
    assert_eq!(column(&result, "run"), json!(["b", "damaged", "a"]));
    assert_eq!(column(&result, "status"), json!(["finished", "unreadable", "finished"]));
    let (a, b) = (&result["rows"][2], &result["rows"][0]);
    let best = &fixture.record("runs/a")["best"]["validation.error"];
    let test = fixture.reports("runs/a").into_iter().rfind(|report| report.step == best["step"]).unwrap();
    assert_eq!([&a["best validation.error"], &a["at step"]], [&best["value"], &best["step"]]);
    assert_eq!(a["test.error at best"].as_f64(), test.metrics.get("error"));
    assert_eq!(b["test.error at best"], fixture.record("runs/b")["last"]["test.error"]);
    for (filter, expected) in [("lr<0.001", "b"), ("UNREAD", "damaged"), ("training.test_every=1", "a")] {
        assert_eq!(column(&compared(&fixture, &format!(". --filter {filter}")), "run"), json!([expected]));
    }
    fixture.train("kept", &["training.keep_best=validation.loss", "training.epochs=30"]);
    let (verdict, record) =
        (&compared(&fixture, "runs/a kept --metric validation.loss")["verdicts"][0], fixture.record("kept"));
    assert_eq!(verdict["other"]["mean"], record["best"]["validation.loss"]["value"]);
    assert_ne!(verdict["other"]["mean"], record["last"]["validation.loss"]);
    // The window has only the records of the runs that it does not chart.
    std::fs::remove_file(fixture.path("kept/metrics.jsonl")).unwrap();
    let (row, kept) =
        (&compared(&fixture, "kept")["rows"][0], fixture.expect(0, "eval kept --reader validation --json", &[]));
    for name in ["loss", "error"] {
        assert_eq!(row[format!("validation.{name}")], kept.json_lines()[0]["metrics"][name]);
    }
    let entry = tallow::compare::Entry::open(fixture.path("kept"), None, |_| {});
    assert_eq!(entry.headline(), Some(("validation.loss", verdict["other"]["mean"].as_f64().unwrap())));
    fixture.expect(2, "compare runs/damaged", &[]).says(&["run.json"]);
    fixture.expect(2, "compare train.ctf", &[]).says(&["there is no run"]);
    fixture.expect(2, "compare runs/a --metric test.eror", &[]).says(&["did you mean `test.error`"]);
}

#[test]
fn seeds_and_variants_form_groups_that_get_a_verdict() {
    let fixture = Fixture::new();
    fixture.write("experiment.toml", format!("{EXPERIMENT}{VARIANTS}"));
    fixture.expect(0, "train . --variants --seeds 3 --out all", &[]);
    let result = compared(&fixture, "all --group --metric train.loss");
    assert_eq!((column(&result, "group"), column(&result, "n")), (json!(["base", "frozen"]), json!([3, 3])));
    assert_eq!(result["verdicts"][0]["finding"], "worse");
    let values =
        (1..=3).map(|seed| fixture.record(&format!("all/base_seed-{seed}"))["last"]["test.loss"].as_f64().unwrap());
    assert!((result["rows"][0]["test.loss"]["mean"].as_f64().unwrap() - values.sum::<f64>() / 3.0).abs() < 1e-12);

    let single = fixture.expect(0, "compare all/base_seed-1 all/frozen_seed-1 --diff --samples", &[]).stdout;
    for part in [
        "Cannot tell yet",
        "- learning_rate = 0.05",
        "+ learning_rate = 1e-9",
        "of 11 validation samples",
        "validation.ctf:",
    ] {
        assert!(single.contains(part), "{single}");
    }
    let changes = &compared(&fixture, "all/frozen_seed-1 all/base_seed-1 --samples --reader test")["samples"];
    let wrong = |run: &str| (13.0 * fixture.record(run)["last"]["test.error"].as_f64().unwrap()).round();
    let count = |list: &str| changes[list].as_array().unwrap().len() as f64;
    assert_eq!(count("fixed") - count("broken"), wrong("all/frozen_seed-1") - wrong("all/base_seed-1"));
    fixture.expect(2, "train . --variants --seeds 3 --out all", &[]).says(&["exists already"]);
    fixture.expect(2, "train . --variant frozn", &[]).says(&["did you mean `frozen`"]);
}

#[test]
fn folds_validate_on_each_sample_once_and_fit_statistics_anew() {
    let fixture = Fixture::new();
    for method in ["", ",in_order=true", ",stratify='label'"] {
        let (out, reader) =
            (format!("folds{}", method.len()), format!("readers.validation={{from='train',fraction=0.5{method}}}"));
        let has_labels = method.contains("stratify");
        let rows = (0..30).map(|row| format!("{row},{},{}\n", row * row % 7, row % 3));
        fixture.write("train.csv", format!("a,b,label\n{}", String::from_iter(rows)));
        let train = "readers.train={path='train.csv',streams.x.columns=['a','b']}";
        fixture.expect(0, &format!("train . --folds 4 --out {out}"), &[&reader, train, "training.epochs=1"]);
        let ids = |fold, reader| {
            let lines =
                fixture.expect(0, &format!("predict {out}/fold-{fold} --reader {reader} --json"), &[]).json_lines();
            BTreeSet::from_iter(lines.iter().map(|line| line["id"].as_u64().unwrap()))
        };
        let folds = Vec::from_iter((1..=4).map(|fold| ids(fold, "validation")));
        assert!(folds.iter().all(|fold| (7..=8).contains(&fold.len())), "{folds:?}");
        assert_eq!(BTreeSet::from_iter(folds.iter().flatten().copied()), (0..30).collect());
        assert_eq!(ids(2, "train"), &BTreeSet::from_iter(0..30) - &folds[1]);
        assert!(!has_labels || folds.iter().all(|fold| fold.iter().filter(|&id| id % 3 == 0).count() >= 2));

        let means =
            fixture.parameters(&format!("{out}/fold-2")).into_iter().find(|(name, _)| name.contains("mean")).unwrap().1;
        let mean = (435 - folds[1].iter().sum::<u64>()) as f32 / (30 - folds[1].len()) as f32;
        assert!((means[0] - mean).abs() < 1e-4, "{means:?} {mean}");
        assert_eq!(column(&compared(&fixture, &format!("{out} --group")), "n"), json!([4]));
    }
}

#[test]
fn gates_decide_the_exit_status_and_leave_reports() {
    let fixture = Fixture::new();
    fixture.expect(0, "train . --seeds 3 --out good", &[]);
    fixture.expect(0, "train . --seeds 3 --out bad", &["learner.learning_rate=1e-9"]);
    fixture.expect(1, "train . --out diverged", &["learner={kind='sgd',learning_rate=1e38}"]);
    for (status, words) in [
        (3, "bad --baseline good"),
        (0, "bad --baseline good --tolerance 9"),
        (0, "good --baseline bad"),
        (0, "good --baseline good"),
        (3, "bad/seed-1 --baseline good/seed-1"),
        (3, "diverged --baseline bad"),
        (2, "good --baseline diverged"),
        (2, "diverged --baseline good --filter finished"),
        (2, "good/seed-1 --baseline good"),
    ] {
        fixture.expect(status, &format!("compare {words} --metric train.loss"), &[]);
    }

    fixture.write(
        "experiment.toml",
        format!("{EXPERIMENT}\n{}", fixture.expect(0, "compare good --print-expect", &[]).stdout),
    );
    fixture.expect(0, "train . --seeds 3 --summary ci/summary.md", &[]);
    let words = "train . --out unmet --junit ci/junit.xml --summary ci/summary.md";
    fixture.expect(3, words, &["expect.'test.loss'.max=0"]).says(&["`test.loss` is"]);
    fixture.expect(3, "compare unmet --expect", &[]);
    let (junit, summary) = (text(&fixture, "ci/junit.xml"), text(&fixture, "ci/summary.md"));
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let count = |tag| junit.descendants().filter(|node| node.has_tag_name(tag)).count();
    assert_eq!((count("testcase"), count("failure")), (3, 1));
    assert!(summary.contains("All checks hold") && summary.contains("1 of 3 checks failed"), "{summary}");
}

#[test]
fn names_stay_text_in_every_export() {
    const NAME: &str = r#"=1|<b>&"\x_{%"#;
    let fixture = Fixture::new();
    fixture.expect(0, "train . --seeds 2 --out runs", &[]);
    fixture.expect(0, &format!("annotate runs --name {NAME} --tag paper --note @home"), &[]);
    let files = "--table t.csv --table t.md --table t.tex --plot f.svg --plot f.pdf --plot f.png --csv points.csv";
    fixture.expect(
        0,
        &format!("compare runs --group --filter tag=paper --metric loss --metric test.error {files}"),
        &[],
    );
    for (file, parts) in [
        ("t.csv", [r#""'=1|<b>&""\x_{%",2"#, "paper,'@home"]),
        ("points.csv", [r#""'=1|<b>"#, "train.learning_rate"]),
        ("t.md", [r#"=1\|&lt;b&gt;&amp;"\\x\_{%"#, " ± "]),
        ("t.tex", [r#"=1$|$$<$b$>$\&"\textbackslash{}x\_\{\%"#, r"$\pm$"]),
    ] {
        assert!(parts.iter().all(|part| text(&fixture, file).contains(part)), "{}", text(&fixture, file));
    }
    let svg = text(&fixture, "f.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    let labels =
        Vec::from_iter(svg.descendants().filter(|node| node.has_tag_name("text")).filter_map(|node| node.text()));
    assert!(
        [&format!("{NAME} (n = 2)"), "step", "loss", "test error", "validation"]
            .iter()
            .all(|label| labels.contains(label)),
        "{labels:?}"
    );
    assert!(fixture.read("f.pdf").starts_with(b"%PDF") && image::open(fixture.path("f.png")).unwrap().width() > 2000);
    fixture.write("data.csv", "x,label\n1,2\n");
    for option in ["--csv", "--table"] {
        fixture.expect(2, &format!("compare runs {option} data.csv"), &[]).says(&["not such a file as Tallow writes"]);
        fixture.expect(0, &format!("compare runs {option} points.csv"), &[]);
    }
    fixture.expect(2, "compare runs --plot f.jpg", &[]).says(&["`.svg`"]);
}

#[test]
fn only_runs_go_to_the_trash() {
    let fixture = Fixture::new();
    fixture.train("runs/a", &[]);
    fixture.expect(2, "trash runs", &[]).says(&["is not a run"]);
    let _running = fixture.start("train . --out live", &["training.epochs=1000000"], "live", 1);
    fixture.expect(2, "trash live", &[]).says(&["is running"]);
    assert!(fixture.path("runs/a/run.json").exists());
}

#[test]
fn runs_with_another_past_or_other_data_are_neither_grouped_nor_quietly_compared() {
    let fixture = Fixture::new();
    fixture.train("a", &[]);
    fixture.train("extended", &["seed=2", "training.epochs=2"]);
    fixture.expect(0, "resume extended", &["training.epochs=4"]);
    fixture.train("steered", &["seed=3", "training.epochs=2", "learner.learning_rate=1"]);
    fixture.expect(0, "resume steered", &["training.epochs=4", "learner.learning_rate=0.05"]);
    assert_eq!(column(&compared(&fixture, "a extended steered --group"), "n"), json!([2, 1]));
    let difference = fixture.expect(0, "compare a steered --diff", &[]).stdout;
    assert!(difference.contains("+ # After step") && difference.contains("learner.learning_rate=0.05"), "{difference}");
    fixture.train("other", &["readers.validation.path=test.ctf"]);
    fixture.expect(2, "compare a other --samples", &[]).says(&["different validation data"]);
    fixture.write("validation.ctf", fixture.read("test.ctf"));
    fixture.train("b", &["seed=2"]);
    assert_eq!(column(&compared(&fixture, "a b --group"), "n"), json!([1, 1]));
    fixture.expect(0, "compare a b --diff", &[]).says(&["read different validation data"]);
}

#[test]
fn groups_follow_what_runs_learn_and_a_baseline_has_its_own() {
    let fixture = Fixture::new();
    fixture.train("old/a", &[]);
    let variant = "\n[variants.plain]\nlearner = { kind = 'adam', learning_rate = 0.05 }\n";
    fixture.write("experiment.toml", format!("{EXPERIMENT}{variant}"));
    fixture.train("old/b", &["seed=2", "training.checkpoint_every=3"]);
    fixture.train("old/again", &[]);
    assert_eq!(column(&compared(&fixture, "old --group"), "n"), json!([2]));
    fixture.expect(0, "compare old --group --plot curves.svg", &[]);
    assert!(text(&fixture, "curves.svg").contains("n = 2"));

    fixture.train("new/a", &["seed=3"]);
    assert_eq!(column(&compared(&fixture, "new --group --baseline old --tolerance 9"), "n"), json!([2, 1]));
    fixture.train("clipped", &["learner.clip=9"]);
    assert_eq!(column(&compared(&fixture, "new clipped"), "variant"), json!(["plain", "base"]));
    fixture.expect(2, "train . --variant plain", &["learner={ kind = 'sgd', learning_rate = 1 }"]).says(&["no effect"]);
}

#[test]
fn an_unfinished_run_gets_no_verdict_and_is_no_baseline() {
    let fixture = Fixture::new();
    fixture.train("whole", &[]);
    drop(fixture.start("train . --out cut", &["training.epochs=1000000"], "cut", 9));
    assert!(fixture.expect(0, "compare whole cut", &[]).stdout.contains("No verdict: no run of"));
    fixture.expect(2, "compare whole --baseline cut", &[]).says(&["no run of the baseline has finished"]);
    fixture.expect(2, "compare cut --print-expect", &[]).says(&["no final values"]);
}
