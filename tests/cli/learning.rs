//! Schedules, groups, accumulation, early stopping, the best model, and starting from another model.

use tallow::train::{Phase, Scope};

use crate::fixture::Fixture;

const SGD: &str = "learner={ kind = 'sgd', learning_rate = 1 }";
/// The rate of the third epoch ruins what the first two have learned.
const RUINED: [&str; 2] = [SGD, "learner.learning_rate=[0.5, 0.5, 300]"];

fn rates(fixture: &Fixture, run: &str) -> Vec<f64> {
    fixture.curve(run, Phase::Train, Scope::Update).iter().filter_map(|report| report.learning_rate).collect()
}

#[test]
fn schedules_set_the_rate_of_each_step() {
    let cases: [(&str, [f64; 8]); 4] = [
        ("learner.learning_rate=[0.5, 0.25]", [0.5, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25]),
        (
            "learner.schedule={ kind = 'step', warmup = 2, every = 3, factor = 0.5 }",
            [0.5, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25],
        ),
        ("learner.schedule={ kind = 'linear' }", [1.0, 0.875, 0.75, 0.625, 0.5, 0.375, 0.25, 0.125]),
        (
            "learner.schedule={ kind = 'plateau', patience = 2, min_delta = 100, factor = 0.5 }",
            [1.0, 1.0, 1.0, 0.5, 0.5, 0.25, 0.25, 0.125],
        ),
    ];
    for (setting, expected) in cases {
        let fixture = Fixture::new();
        fixture
            .train("run", &[SGD, "training.epochs=2", "training.epoch_size=32", "training.validate_every=1", setting]);
        assert_eq!(rates(&fixture, "run"), expected, "{setting}");
    }
}

#[test]
fn groups_and_freezing_choose_what_moves() {
    let cases: [(&[&str], &[&str]); 4] = [
        (&["learner.freeze=hidden"], &["logits.W", "logits.b"]),
        (&["learner.freeze=['*.W']"], &["hidden.b", "logits.b"]),
        (&["learner.groups.still={ rank = 1, learning_rate = 0 }"], &["hidden.W", "logits.W"]),
        (
            &[
                "learner.learning_rate=0",
                "learner.groups.head={ parameters = 'logits', rank = 2, kind = 'sgd', learning_rate = 1 }",
            ],
            &["logits.W"],
        ),
    ];
    for (settings, expected) in cases {
        let fixture = Fixture::new();
        fixture.train("start", &["learner.learning_rate=0"]);
        fixture.train("run", settings);
        let (start, end) = (fixture.parameters("start"), fixture.parameters("run"));
        let moved: Vec<_> = end.keys().filter(|name| start[*name] != end[*name]).collect();
        assert_eq!(moved, expected, "{settings:?}");
    }
}

#[test]
fn accumulating_equals_a_larger_minibatch() {
    let fixture = Fixture::new();
    fixture.train("whole", &["training.minibatch=12"]);
    fixture.train("parts", &["training.minibatch=4", "training.accumulate=3"]);
    let counters = |run| fixture.reports(run).iter().map(|report| (report.step, report.samples)).collect::<Vec<_>>();
    assert_eq!(counters("parts"), counters("whole"));
    let values = |run| fixture.parameters(run).into_values().flatten();
    assert!(values("parts").zip(values("whole")).all(|(a, b)| (a - b).abs() < 1e-4));
}

#[test]
fn clipping_by_the_global_norm_limits_the_whole_step() {
    let fixture = Fixture::new();
    let one_step = [SGD, "training.epochs=1", "training.epoch_size=8"];
    fixture.train("start", &[&one_step[..], &["learner.learning_rate=0"]].concat());
    fixture.train("run", &[&one_step[..], &["learner.clip=0.01", "learner.clip_by=global_norm"]].concat());
    let values = |run| fixture.parameters(run).into_values().flatten();
    let distance = values("run").zip(values("start")).map(|(a, b)| (a - b).powi(2)).sum::<f32>().sqrt();
    assert!((distance - 0.01).abs() < 1e-5, "{distance}");
}

#[test]
fn early_stopping_waits_for_its_patience() {
    let fixture = Fixture::new();
    fixture.train("run", &[&RUINED[..], &["training.epochs=50", "training.early_stopping.patience=3"]].concat());
    let record = fixture.record("run");
    assert_eq!(record["ending"], "no_improvement");
    assert_eq!((&record["best"]["validation.loss"]["step"], &record["progress"]["step"]), (&8.into(), &20.into()));
}

#[test]
fn the_final_test_and_eval_use_the_best_model() {
    let fixture = Fixture::new();
    fixture.train("short", &[&RUINED[..], &["training.epochs=2"]].concat());
    let settings = [&RUINED[..], &["training.keep_best=validation.loss", "training.test_every=1"]].concat();
    fixture.train("run", &settings).says(&["best `validation.loss`, from step 8"]);

    let best = fixture.record("short")["last"]["test.loss"].clone();
    let tests = fixture.curve("run", Phase::Test, Scope::Summary);
    assert_eq!((tests.len(), tests[3].metrics.get("loss")), (4, best.as_f64()));
    let output = fixture.expect(0, "eval run --json", &[]);
    output.says(&["best.safetensors"]);
    assert_eq!(output.json_lines()[0]["metrics"]["loss"], best);
    assert_ne!(fixture.parameters("run"), fixture.parameters("short"));
}

#[test]
fn an_accuracy_is_maximized() {
    let fixture = Fixture::new();
    fixture.train(
        "run",
        &[&RUINED[..], &["training.metrics=['error', 'accuracy']", "network.accuracy='1 - error'"]].concat(),
    );
    let best = &fixture.record("run")["best"];
    assert_eq!(best["validation.accuracy"]["step"], best["validation.error"]["step"]);
    assert!(best["validation.accuracy"]["value"].as_f64().unwrap() > 0.6);
    let metrics = [
        "training.metrics=['hits', 'accuracy', 'inaccuracy']",
        "network.accuracy='1 - error'",
        "network.hits='1 - error'",
        "network.inaccuracy='2 * error'",
    ];
    fixture.train("both", &[&metrics[..], &["training.maximize=['hits']"]].concat());
    assert_eq!(fixture.record("both")["maximize"], serde_json::json!(["hits", "accuracy"]));
}

#[test]
fn init_loads_what_matches_and_says_what_does_not() {
    let fixture = Fixture::new();
    fixture.train("old", &[]);
    let settings = [
        "training.init=old/model.safetensors",
        "learner.learning_rate=0",
        "network.logits='dense(hidden, 3, bias=false) + shift'",
    ];
    let output = fixture.train("new", &[&settings[..], &["network.shift='parameter([3], init=0)'"]].concat());
    output.says(&["`hidden.W`", "initialized: `shift`", "not in the network: `logits.b`"]);
    assert_eq!(fixture.parameters("new")["hidden.W"], fixture.parameters("old")["hidden.W"]);
    fixture.expect(2, "train . --out wider", &[settings[0], "network.width=6"]).says(&["model.safetensors", "hidden"]);
}

#[test]
fn a_base_trains_on_under_a_new_head() {
    let fixture = Fixture::new();
    fixture.train("old", &[]);
    let head = "network={ head = 'dense(hidden, 3)', cost = 'cross_entropy_with_softmax(head, label)' }";
    let settings = ["base=old/model.safetensors", head, "training.loss=cost", "training.metrics=[]"];
    fixture.train("new", &settings).says(&["initialized: `head.W`, `head.b`"]);
    let (old, new) = (fixture.parameters("old"), fixture.parameters("new"));
    assert_eq!(new["logits.W"], old["logits.W"]);
    assert_ne!(new["hidden.W"], old["hidden.W"]);

    fixture.expect(2, "check .", &settings[..1]).says(&["`hidden`"]);
    std::fs::remove_dir_all(fixture.path("old")).unwrap();
    fixture.expect(0, "resume new", &["training.epochs=5"]);
    assert_ne!(fixture.parameters("new"), new);
}

#[test]
fn a_model_with_a_base_reads_files_as_its_own_readers_did() {
    let fixture = Fixture::new();
    fixture.train("old", &[]);
    fixture.write("new.csv", "p,q,kind\n0.5,1,0\n-1,2,2\n3,0,1\n");
    let streams = "{ x.columns = ['q', 'p'], label.field = 'kind' }";
    let readers = format!("readers={{ train = {{ path = 'new.csv', streams = {streams} }} }}");
    fixture.train("new", &["base=old/model.safetensors", "network={}", &readers]);
    let evaluated = |words: &str| fixture.expect(0, &format!("eval {words} --json"), &[]).stdout;
    assert_eq!(evaluated("new/model.safetensors --data new.csv"), evaluated("new --reader train"));
}

#[test]
fn steps_that_would_disappoint_are_warned_of() {
    let fixture = Fixture::new();
    assert!(!fixture.train("sound", &["learner.kind=sgd"]).stderr.contains("warning"));
    fixture.train("rest", &["learner.kind=sgd", "training.minibatch=29"]).says(&["only 1 of 29", "epoch_size = 29"]);
    fixture.train("cold", &["learner.schedule.warmup=17"]).says(&["after 16 of the warm-up's 17 steps"]);
    fixture.train("idle", &["learner.freeze='*'"]).says(&["nothing is trained"]);
}
