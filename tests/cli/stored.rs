//! A run that a released Tallow stored must open in every later one. Never remake these files.

use include_dir::{Dir, include_dir};

use crate::fixture::Fixture;

static VERSION_1: Dir = include_dir!("$CARGO_MANIFEST_DIR/tests/stored/version-1");

#[test]
fn a_run_of_format_version_1_evaluates_replays_and_resumes() {
    let fixture = Fixture::empty();
    VERSION_1.extract(fixture.path("")).unwrap();
    let check_loss = |target: &str, of_release: f64| {
        let output = fixture.expect(0, &format!("eval {target} --json"), &[]);
        let loss = output.json_lines()[0]["metrics"]["loss"].as_f64().unwrap();
        assert!((loss / of_release - 1.0).abs() < 1e-3, "{target} has the loss {loss}, not {of_release}");
    };
    check_loss("kept/run --reader train", 0.254386);
    check_loss("kept/run/model.safetensors --data rows.csv", 0.254386);
    assert_eq!(fixture.expect(0, "explain kept/run --step 3 --json", &[]).json_lines()[0]["step"], 3);
    fixture.expect(0, "resume kept/run", &["training.epochs=4"]);
    check_loss("kept/run --reader train", 0.135589);
}
