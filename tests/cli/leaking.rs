//! Rows that a model has trained on never score it, and results never replace data.

use crate::fixture::{EXPERIMENT, Fixture};

fn trained_on_splits() -> Fixture {
    let fixture = Fixture::new();
    let split = EXPERIMENT.replace("test.path = \"test.ctf\"", "test = { from = \"train\", fraction = 0.3 }");
    fixture.write("experiment.toml", split);
    fixture.train("run", &[]);
    fixture
}

#[test]
fn a_split_of_changed_data_is_not_evaluated() {
    let fixture = trained_on_splits();
    fixture.expect(0, "eval run", &[]);
    ["train.ctf", "validation.ctf"]
        .iter()
        .for_each(|name| fixture.write(name, [fixture.read(name), fixture.read("test.ctf")].concat()));
    fixture.expect(2, "eval run", &[]).says(&["rows that it trained on", "train.ctf"]);
    for words in ["eval run --data test.ctf", "eval run --reader validation", "predict run"] {
        fixture.expect(0, words, &[]);
    }
}

#[test]
fn weights_are_not_taken_over_to_another_split_of_their_own_data() {
    let (fixture, init) = (trained_on_splits(), "training.init='run/model.safetensors'");
    fixture.expect(2, "train . --out leaky", &[init, "seed=77"]).says(&["under another seed"]);
    fixture.expect(2, "train . --out leaky", &[init, "readers.test.fraction=0.6"]).says(&["with other splits"]);
    fixture.expect(2, "train . --folds 2", &[init]).says(&["with other splits"]);
    fixture.train("same", &[init]);
    fixture.train("other", &[init, "seed=77", "readers.train.path='test.ctf'"]);
}

#[test]
fn neither_a_run_s_model_file_nor_a_report_writes_over_data() {
    let fixture = trained_on_splits();
    let before = fixture.read("train.ctf");
    fixture.expect(2, "predict run/model.safetensors --data test.ctf --out train.ctf", &[]).says(&["is not replaced"]);
    fixture.expect(2, "compare run --junit train.ctf", &[]).says(&["not such a file as Tallow writes"]);
    assert_eq!(fixture.read("train.ctf"), before);
    for (words, file, content) in [
        ("compare run --csv", "patients.csv", "group,x,y\na,1,2\n"),
        ("compare run --table", "patients.csv", "run,x,y\na,1,2\n"),
        ("compare run --summary", "patients.csv", "x,y\n1,2\n"),
        ("predict run --out", "patients.csv", "id,x,y\na,1,2\n"),
        ("train . --out late --junit", "pom.xml", "<?xml version='1.0'?>\n<project/>"),
    ] {
        fixture.write(file, content);
        fixture.expect(2, &format!("{words} {file}"), &[]).says(&["not such a file as Tallow writes"]);
        assert!(fixture.read(file) == content.as_bytes() && !fixture.path("late").exists(), "{words}");
    }
    for words in
        ["predict run --out own.csv", "compare run --table own.md", "compare run --columns test.error --table own.md"]
    {
        (0..2).for_each(|_| drop(fixture.expect(0, words, &[])));
    }
    (0..2).for_each(|_| drop(fixture.expect(0, "compare run --junit checks.xml", &[])));
}
