//! `tallow generate`, and scores of decoded sequences, from files of text to what is printed.

use serde_json::Value;
use tallow::run::samples::{self, Samples};
use tallow::train::{Phase, Scope};

use crate::fixture::Fixture;

/// Each line has a source, and after a tab its translation.
const PAIRS: &str = "ab\tx y\nba\tyx x\nb\ty\n";

const TRANSLATOR: &str = r#"
[network]
source = "input(sparse=true, sequence='source')"
text   = "input(sparse=true, sequence=true)"
next   = "input(sparse=true, sequence=true)"
state  = "positions(embedding(text, 12), 16, init=normal(1)) + sequence.last(gru(embedding(source, 8), 12))"
logits = "dense(tanh(dense(state, 24)), 6)"
loss   = "cross_entropy_with_softmax(logits, next)"
words  = "word_error_rate(logits, next, beam=2)"
signs  = "token_error_rate(logits, next, beam=2)"
lines  = "sequence_error_rate(logits, next)"

[readers.train]
path = "pairs.txt"
tokens = "characters"
start_token = "<s>"
end_token = "</s>"
streams.source.field = "source"

[readers.validation]
path = "pairs.txt"
like = "train"

[readers.test]
path = "other.txt"
like = "train"

[learner]
kind = "adam"
learning_rate = 0.03

[training]
loss = "loss"
metrics = ["words", "signs", "lines"]
epochs = 60
validate_every = 20
keep_best = "validation.words"

[generate]
every = 25

[expect]
"validation.words" = { max = 0 }
"#;

const AUTOENCODER: &str = r#"
[network]
x       = "input([2])"
centre  = "dense(x, 3)"
code    = "centre + random.normal_like(centre)"
picture = "reshape(sigmoid(dense(code, 80)), [8, 10])"
loss    = "reduce_mean(square(picture - reduce_sum(x)))"

[readers]
train.path = "train.ctf"

[learner]
kind = "sgd"
learning_rate = 0.1

[training]
loss = "loss"

[generate]
count = 4
"#;

fn translator() -> Fixture {
    let fixture = Fixture::empty();
    fixture.write("experiment.toml", TRANSLATOR);
    fixture.write("pairs.txt", PAIRS);
    fixture.write("other.txt", "ab\tx y\nba\tyy x\nb\ty xx y\n");
    fixture
}

fn texts(lines: Vec<Value>) -> Vec<String> {
    lines.iter().map(|line| line["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_translator_is_scored_on_what_it_writes_by_itself() {
    let fixture = translator();
    fixture.train("run", &[]);
    assert_eq!(fixture.expect(0, "generate run", &[]).stdout, PAIRS);
    assert_eq!(fixture.expect(0, "generate run/model.safetensors --source ba --beam 3", &[]).stdout, "ba\tyx x\n");
    assert_eq!(
        texts(fixture.expect(0, "generate run --source ba --prompt y --length 2 --json", &[]).json_lines()),
        ["x "]
    );
    assert_eq!(texts(fixture.expect(0, "generate run --source ba --stop x --json", &[]).json_lines()), ["y"]);

    // Against `other.txt`: 3 edits of 7 words, 6 of 13 characters, and 2 lines of 3.
    for options in ["", " --workers 2"] {
        let metrics = &fixture.expect(0, &format!("eval run --json{options}"), &[]).json_lines()[0]["metrics"];
        assert_eq!(
            ["words", "signs", "lines"].map(|name| metrics[name].as_f64()),
            [3.0 / 7.0, 6.0 / 13.0, 2.0 / 3.0].map(Some)
        );
    }
    assert!(
        fixture.curve("run", Phase::Train, Scope::Summary).iter().all(|report| report.metrics.get("words").is_none())
    );

    let files = samples::list(&fixture.path("run"));
    assert_eq!(files.iter().map(|(step, _)| *step).collect::<Vec<_>>(), [25, 50, 60]);
    let Samples::Passages(passages) = Samples::read(&files[2].1).unwrap() else { panic!("they are a picture") };
    assert_eq!((passages[1].source.as_deref(), passages[1].reference.as_deref()), (Some("ba"), Some("yx x")));
}

#[test]
fn mistakes_in_generating_are_named() {
    let fixture = translator();
    let cases = [
        ("generate . --beam 2 --top-k 3", "`beam` searches"),
        ("generate . --temperature 0 --count 2", "only one choice"),
        ("generate . --stop z", "no token `z`"),
        ("generate . --temperature -1", "`temperature`"),
        ("generate . --out a.npy", "for samples from noise"),
        ("generate . --output loss", "not a score for each token"),
        ("generate . --source a --prompt xxxxxxxxxxxxxxxxx", "room for only 17"),
    ];
    for (words, expected) in cases {
        fixture.expect(2, words, &[]).says(&[expected]);
    }
    let unknown = fixture.expect(0, "generate . --source aq --prompt xq --temperature 9 --count 20", &[]);
    unknown.says(&["does not know `q`"]);
    assert!(unknown.stdout.lines().all(|line| line.starts_with("a<unk>\txq") && line.matches("<unk>").count() == 1));
    let looking_ahead = "network.state=\"lstm(embedding(text, 4), 4, backward=true)\"";
    fixture.expect(2, "check .", &[looking_ahead]).says(&["for `words`", "for `[generate]`", "`state` looks ahead"]);
    fixture.expect(2, "train .", &["generate.stop=\"z\""]).says(&["in `[generate]`", "no token `z`"]);
    fixture.expect(2, "train .", &["generate.output=\"logit\""]).says(&["did you mean `logits`?"]);
    fixture.expect(2, "train .", &["training.keep_best=train.words"]).says(&["use `validation.words`"]);
    assert!(!fixture.path("runs").read_dir().is_ok_and(|mut runs| runs.next().is_some()));

    fixture.write("experiment.toml", TRANSLATOR.replace("start_token = \"<s>\"", "").replace("24)), 6)", "24)), 5)"));
    ["eval .", "generate ."].iter().for_each(|words| fixture.expect(0, words, &[]).says(&["has no start token"]));
}

#[test]
fn an_autoencoder_is_sampled_with_no_reader() {
    let fixture = Fixture::new();
    fixture.write("experiment.toml", AUTOENCODER);
    fixture.train("run", &[]);
    std::fs::remove_file(fixture.path("train.ctf")).unwrap();
    let drawn = |options: &str| {
        fixture
            .expect(0, &format!("generate run/model.safetensors --out a.npy{options}"), &[])
            .says(&["in place of `code`"]);
        let bytes = fixture.read("a.npy");
        let file = npyz::NpyFile::new(&bytes[..]).unwrap();
        assert_eq!(file.shape()[1..], [8, 10]);
        file.into_vec::<f32>().unwrap().chunks(80).map(<[f32]>::to_vec).collect::<Vec<_>>()
    };
    let (four, many) = (drawn(""), drawn(" --count 70"));
    assert_eq!((four.len(), many.len()), (4, 70));
    assert!(four == many[..4] && four[0] != four[1] && many[64] != many[0] && four != drawn(" --seed 1"));
    assert!(drawn(" --temperature 0").windows(2).all(|pair| pair[0] == pair[1]));

    fixture.expect(0, "generate run --out grid.png", &[]);
    let Samples::Grid(grid) = Samples::read(&fixture.path("grid.png")).unwrap() else { panic!("it is no picture") };
    assert_eq!((grid.width, grid.height), (22, 18));
    assert_eq!(grid.rgb[3 * (10 * 22 + 12)], (four[3][0] * 255.0).round() as u8);
    assert_eq!(Samples::read(&samples::list(&fixture.path("run")).pop().unwrap().1).unwrap(), Samples::Grid(grid));
    fixture.expect(2, "generate run --out a.png --beam 2", &[]).says(&["`beam` would be ignored"]);
}

#[test]
fn a_code_between_convolutions_is_sampled() {
    let fixture = Fixture::empty();
    let network = r#"[network]
        x = "input([1, 4, 4])"
        centre = "conv(x, 2, 3, pad=1)"
        code = "centre + random.normal_like(centre)"
        hidden = "relu(conv(code, 2, 3, pad=1))"
        drawn = "sigmoid(dense(hidden, 16))"
        "#;
    fixture.write("experiment.toml", network);
    fixture.expect(0, "generate . --out a.npy", &[]).says(&["in place of `code`"]);
    fixture.expect(0, "generate . --noise centre --out b.npy", &[]).says(&["in place of `centre`"]);
}

#[test]
fn probabilities_are_known_behind_a_slice_and_the_predicted_step_is_not_read() {
    let fixture = Fixture::empty();
    fixture.write("text.txt", "abcabbacab".repeat(9));
    let generate = |status: i32, output: &str| {
        let network = format!(
            "[network]\ntext = 'input([4], sparse=true, sequence=true)'\nscores = 'dense(lstm(embedding(text, 4), 4), 4)'\n\
             next = '{output}'\n[readers.train]\npath = 'text.txt'\ntokens = 'characters'\nwindow = 9\n[generate]\ntemperature = 0"
        );
        fixture.write("experiment.toml", network);
        fixture.expect(status, "generate . --prompt ab --length 6 --top-k 2 --json", &[])
    };
    let likelihood = |output: &str| generate(0, output).json_lines()[0]["log_probability"].as_f64().unwrap();
    for output in ["sequence.last(softmax(scores))", "sequence.slice(softmax(scores), 0, -1)"] {
        assert!((likelihood(output) - likelihood("scores + 0")).abs() < 1e-4, "{output}");
    }
    generate(2, "sequence.last(sequence.slice(scores, 0, -1)) + sequence.last(scores)").says(&["looks ahead"]);
}
