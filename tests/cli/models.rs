//! Models from elsewhere: those that CNTK saved (`tests/cntk/make.py`), and safetensors files with other names.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use rand::Rng;
use serde_json::Value;
use tallow::seed::Seed;
use tallow::train::Model;

use crate::fixture::Fixture;

/// With a folder for each model.
fn unpacked() -> Fixture {
    let (fixture, archive) = (Fixture::empty(), std::io::Cursor::new(include_bytes!("../cntk/models.zip")));
    zip::ZipArchive::new(archive).unwrap().extract(fixture.path("")).unwrap();
    fixture
}

fn is_close(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| is_close(a, b))
        }
        (Value::Number(actual), Value::Number(expected)) => {
            let [actual, expected] = [actual, expected].map(|number| number.as_f64().unwrap());
            (actual - expected).abs() <= 1e-5 + 1e-4 * expected.abs()
        }
        _ => actual == expected,
    }
}

/// The outputs for each sequence, without the id.
fn predicted(fixture: &Fixture, target: &str, data: &str) -> Value {
    let lines = fixture.expect(0, &format!("predict {target} --data {data} --json"), &[]).json_lines();
    lines.iter().map(|line| line.as_object().unwrap().values().skip(1).cloned().collect::<Value>()).collect()
}

#[test]
fn cntk_models_predict_what_cntk_does_as_files_and_as_experiments() {
    let fixture = unpacked();
    let cases = include_str!("../cntk/cases.txt").lines().filter(|line| !line.starts_with('#'));
    let is_wrong = |name: &&str| {
        let expected = String::from_utf8(fixture.read(&format!("{name}/expected.json"))).unwrap();
        let expected: Value = serde_json::from_str(&expected.replace("NaN", "\"NaN\"")).unwrap();
        fixture.expect(0, &format!("new {name}/editable --model {name}/saved.model"), &[]);
        let [direct, edited] = ["saved.model", "editable"]
            .map(|target| predicted(&fixture, &format!("{name}/{target}"), &format!("{name}/data.ctf")));
        !is_close(&direct, &expected) || !is_close(&edited, &expected)
    };
    let wrong: Vec<&str> = cases.filter_map(|line| line.split(' ').next()).filter(is_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn cntk_layers_become_layers() {
    let fixture = unpacked();
    let cases: [(&str, &[&str]); 4] = [
        ("tagger", &["embedding(x, 5)", "lstm(embed, 4)", "dense(rec, 3)"]),
        ("fold_back", &["sequence.first(gru(x, 4, backward=true))"]),
        ("resnet", &["conv(relu_1, 4, 3, pad=true, bias=false)", "relu(batch_norm(conv_1))", "dense(pooled, 3)"]),
        ("s_softmax", &["sequence.reduce_max(x)"]),
    ];
    for (name, calls) in cases {
        fixture.expect(0, &format!("new {name}/editable --model {name}/saved.model"), &[]);
        let text = String::from_utf8(fixture.read(&format!("{name}/editable/experiment.toml"))).unwrap();
        assert!(calls.iter().all(|call| text.contains(call)), "{text}");
    }
}

#[test]
fn a_checkpoint_evaluates_its_criteria_and_predicts_without_labels() {
    let fixture = unpacked();
    let expected: Value = serde_json::from_slice(&fixture.read("special/metrics.json")).unwrap();
    let actual = fixture.expect(0, "eval special/checkpoint --data special/data.ctf --json", &[]).json_lines();
    assert!(["loss", "error"].iter().all(|name| is_close(&actual[0]["metrics"][name], &expected[name])), "{actual:?}");
    fixture.write("bare.ctf", "|x 1 2 3\n");
    let lines = fixture.expect(0, "predict special/checkpoint --data bare.ctf --json", &[]).json_lines();
    assert_eq!(lines[0].as_object().unwrap().keys().collect::<Vec<_>>(), ["id", "logits"]);
    assert!(fixture.expect(0, "check special/checkpoint", &[]).stdout.contains("Loss and metrics: `loss`, `error`"));
    assert!(is_close(&predicted(&fixture, "special/half.model", "bare.ctf"), &serde_json::json!([[[3.0]]])));
}

#[test]
fn a_table_feeds_a_cntk_model_through_an_experiment() {
    let fixture = unpacked();
    fixture.write("table.csv", "a,b,c\n1,2,3\n");
    fixture.expect(2, "predict special/half.model --data table.csv", &[]).says(&["tallow new FOLDER --model"]);
    fixture.expect(0, "new made --model special/half.model --data table.csv", &[]).says(&["columns feed `x`"]);
    assert_eq!(fixture.expect(0, "predict made --json", &[]).json_lines()[0]["output"][0], 3.0);
}

#[test]
fn a_cntk_base_trains_on_but_for_its_constants() {
    let fixture = unpacked();
    let experiment = "base = 'frozen/saved.model'\nnetwork.loss = 'squared_error(head, 1)'
        readers.train.path = 'frozen/data.ctf'\nlearner = { kind = 'sgd', learning_rate = 0.1 }
        training = { loss = 'loss', epochs = 2 }";
    fixture.write("experiment.toml", experiment);
    fixture.train("run", &[]);
    let base = Model::from_bytes(&fixture.read("frozen/saved.model")).unwrap().network;
    let has_moved = |(name, values): &(String, Vec<f32>)| {
        base.variable(name).unwrap().value().unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap() != *values
    };
    let moved: Vec<String> = fixture.parameters("run").into_iter().filter(has_moved).map(|(name, _)| name).collect();
    assert!(moved == ["head.W", "head.b"] && base.stored().len() > 2, "{moved:?}");
}

#[test]
fn images_for_a_cntk_model_need_their_order_of_colours() {
    let fixture = unpacked();
    image::RgbImage::new(8, 8).save(fixture.path("black.png")).unwrap();
    fixture.write("experiment.toml", "base = 'resnet/saved.model'\nreaders.test.path = 'black.png'");
    fixture.expect(2, "predict .", &[]).says(&["streams.x.channels", "bgr"]);
    fixture.write(
        "experiment.toml",
        "base = 'resnet/saved.model'\nreaders.test = { path = 'black.png', streams.x.channels = 'bgr' }",
    );
    assert!(fixture.expect(0, "predict .", &[]).stdout.contains("logits"));
}

#[test]
fn what_is_no_model_is_told_apart() {
    let fixture = unpacked();
    let whole = fixture.read("lstm/saved.model");
    let cases: [(&[u8], &[&str]); 9] = [
        (b"", &["empty"]),
        (&whole[..whole.len() - 1], &["truncated"]),
        (b"B\0C\0N\0\0\0B\0V\0", &["CNTK 1"]),
        (b"\n<!DOCTYPE html>", &["web page"]),
        (b"version https://git-lfs.github.com/spec/v1", &["Git LFS"]),
        (b"\x08\x08\x12\x06tallow", &["ONNX"]),
        (b"just some words", &["not a model"]),
        (&fixture.read("special/checkpoint.ckp"), &["state of a CNTK trainer"]),
        (&fixture.read("special/own-op.model"), &["`twice`", "Doubling"]),
    ];
    for (bytes, parts) in cases {
        fixture.write("odd.model", bytes);
        fixture.expect(2, "check odd.model", &[]).says(&[parts, &["odd.model"]].concat());
    }
    fixture.expect(0, "check special/free.model", &[]).says(&["free axes", "224"]);
}

#[test]
fn a_damaged_cntk_model_never_panics() {
    let (fixture, mut random) = (unpacked(), Seed(3).generator());
    for name in ["dense_nd", "gru", "conv_seq_valid", "unpool", "s_scatter"] {
        let whole = fixture.read(&format!("{name}/saved.model"));
        for _ in 0..200 {
            let mut bytes = whole.clone();
            assert!(Model::from_bytes(&bytes[..random.random_range(0..whole.len() - 100)]).is_err());
            bytes[random.random_range(0..whole.len())] ^= 1 << random.random_range(0..8);
            drop(Model::from_bytes(&bytes));
        }
    }
}

#[test]
fn an_export_replaces_only_onnx_files_and_writes_nothing_if_it_fails() {
    let fixture = unpacked();
    fixture.expect(2, "export gru/saved.model --out gru/data.ctf", &[]).says(&["not replaced"]);
    fixture.expect(2, "export ctc/saved.model --out a.onnx", &[]).says(&["`forward_backward` has no form in ONNX"]);
    fixture.expect(2, "export tagger/saved.model --out a.onnx --indices out", &[]).says(&["sparse inputs", "`x`"]);
    assert!(!fixture.path("a.onnx").exists());
    fixture
        .expect(0, "export tagger/saved.model --out a.onnx --indices x", &[])
        .says(&["`x` [batch, steps] as indices"]);
}

#[test]
fn starting_values_follow_a_map_of_names_and_layouts() {
    let fixture = Fixture::empty();
    let counting = |shape: &[usize]| {
        Tensor::arange(0f32, shape.iter().product::<usize>() as f32, &Device::Cpu).unwrap().reshape(shape).unwrap()
    };
    let tensors = [("fc.0.weight", &[3, 2][..]), ("fc.0.bias", &[3, 1]), ("bias_ih", &[4]), ("bias_hh", &[4])];
    let tensors = HashMap::from(tensors.map(|(name, shape)| (name, counting(shape))));
    candle_core::safetensors::save(&tensors, fixture.path("other.safetensors")).unwrap();
    fixture.write("test.ctf", "|x 1 2\n");
    let run = |status: i32, names: &str| {
        let network = "x = 'input([2], sequence=true)', layer0 = 'dense(x, 3)', cell = 'lstm(x, 1)'";
        let init = format!("[training.init]\npath = 'other.safetensors'\n[training.init.names]\n{names}");
        fixture.write("experiment.toml", format!("network = {{ {network} }}\nreaders.test.path = 'test.ctf'\n{init}"));
        fixture.expect(status, "predict . --node layer0.W --node layer0.b --node cell.b --json", &[])
    };
    let lines = run(
        0,
        "'layer*.W' = { from = 'fc.*.weight', axes = [1, 0] }\n'layer*.b' = { from = 'fc.*.bias', reshape = true }
         'cell.b' = { from = ['bias_ih', 'bias_hh'], parts = [0, 2, 1, 3] }",
    );
    let expected =
        r#"{"id":0,"layer0.W":[[0.0,2.0,4.0],[1.0,3.0,5.0]],"layer0.b":[0.0,1.0,2.0],"cell.b":[0.0,4.0,2.0,6.0]}"#;
    assert_eq!(lines.stdout.trim(), expected);
    let mistakes: [(&str, &[&str]); 5] = [
        ("'layer0.W' = 'fc.0.weight'", &["[2, 3]", "[3, 2]", "axes = [1, 0]"]),
        ("'layer0.W' = 'fc.0.wieght'", &["no tensor `fc.0.wieght`", "did you mean `fc.0.weight`"]),
        ("'layer1.W' = 'fc.0.weight'", &["no parameter is called `layer1.W`"]),
        ("layer0.W = 'fc.0.weight'", &["stands in quotes"]),
        ("'cell.b' = { from = 'bias_ih', parts = [1, 1] }", &["each number from 0 once"]),
    ];
    mistakes.iter().for_each(|(names, parts)| run(2, names).says(parts));
}
