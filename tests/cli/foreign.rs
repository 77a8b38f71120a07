//! TensorBoard's event files and CNTK's logs, read and written.

use std::collections::BTreeMap;

use crate::fixture::Fixture;

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/peers");

/// The steps and values of each metric and scope of a run.
fn points(fixture: &Fixture, run: &str) -> BTreeMap<String, Vec<(u64, f64)>> {
    fixture.expect(0, &format!("compare {run} --csv points.csv"), &[]);
    let mut curves = BTreeMap::<_, Vec<_>>::new();
    for row in csv::Reader::from_path(fixture.path("points.csv")).unwrap().deserialize() {
        let row: BTreeMap<String, String> = row.unwrap();
        let curve = curves.entry(format!("{} {}", row["metric"], row["scope"])).or_default();
        curve.push((row["step"].parse().unwrap(), row["value"].parse().unwrap()));
    }
    curves
}

#[track_caller]
fn assert_close(found: &[(u64, f64)], expected: &[(u64, f64)]) {
    let is_close = |(one, other): (&(u64, f64), &(u64, f64))| one.0 == other.0 && (one.1 - other.1).abs() < 1e-4;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}\n{expected:?}");
}

#[test]
fn what_cntk_and_tensorboard_wrote_is_read() {
    let fixture = Fixture::empty();
    for run in ["cntk", "cntk.log"] {
        let curves = points(&fixture, &format!("{PEERS}/{run}"));
        assert_close(&curves["train.loss update"], &[(2, 0.2632), (4, 0.2266), (7, 0.3867), (9, 0.2676)]);
        assert_close(&curves["test.metric summary"], &[(5, 0.125), (10, 0.0625)]);
    }
    assert_close(
        &points(&fixture, &format!("{PEERS}/keras"))["validation.loss summary"],
        &[(0, 2.0), (1, 1.0), (2, 0.6667)],
    );
    let result = &fixture.expect(0, &format!("compare {PEERS} --filter keras --json"), &[]).json_lines()[0]["rows"];
    assert_eq!((result.as_array().unwrap().len(), &result[0]["best validation.accuracy"]), (1, &0.75.into()));
}

#[test]
fn an_old_log_is_a_baseline() {
    let fixture = Fixture::new();
    fixture.train("untrained", &["learner.learning_rate=1e-9"]);
    let gate = format!("compare untrained --baseline {PEERS}/cntk.log --metric test.error");
    fixture.expect(3, &gate, &[]).says(&["against 0.06250"]);
    fixture.expect(0, &format!("{gate} --tolerance 1"), &[]);
}

#[test]
fn the_writers_repeat_each_step_once_across_a_resume() {
    let fixture = Fixture::new();
    fixture.train("run", &["writers=['tensorboard', 'cntk']", "training.epochs=2"]);
    fixture.expect(0, "resume run", &["training.epochs=4"]);
    let own = points(&fixture, "run");
    assert_eq!(own["train.loss update"].len(), 16);
    for (copy, error) in [("run/tensorboard", "error"), ("run/progress.log", "metric")] {
        let copied = points(&fixture, copy);
        for curve in ["train.loss update", "validation.loss summary", "test.error summary"] {
            assert_close(&copied[&curve.replace("error", error)], &own[curve]);
        }
    }
}
