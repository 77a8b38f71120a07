//! `tallow data`, `tallow new --data` and `tallow predict --out`, as a user runs them.

use std::process::Command;

use super::*;

/// The exit status, and both outputs together.
fn tallow(folder: &TempDir, arguments: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tallow"));
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
pub fn expect(folder: &TempDir, arguments: &str, status: i32, parts: &[&str]) -> String {
    let (found, text) = tallow(folder, arguments);
    assert!(found == status && parts.iter().all(|part| text.contains(part)), "tallow {arguments}: {found}\n{text}");
    text
}

#[test]
fn data_gives_statistics_of_dense_and_sparse_streams() {
    let folder = folder(&[("a.txt", "|x 1e9 1 |s 1:3\n|x 1e9 2 |s\n|x 1e9 6 |s 0:1\n")]);
    let json: serde_json::Value = serde_json::from_str(&expect(&folder, "data a.txt --json", 0, &[])).unwrap();
    let figures =
        [(0, "mean", [1e9, 3.0]), (0, "inv_std_dev", [1e5, 0.46291]), (1, "inv_std_dev", [2.12132, 0.5f64.sqrt()])];
    for (stream, name, expected) in figures {
        let found: Vec<f64> = serde_json::from_value(json["a.txt"]["streams"][stream][name].clone()).unwrap();
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5),
            "{name}: {found:?}"
        );
    }
}

#[test]
fn data_lists_all_bad_rows_and_leaks() {
    let experiment =
        "network = { x = 'input([1])', y = 'input()' }\nreaders = { train.path = 'a.csv', test.path = 'b.csv' }";
    let files = [
        ("experiment.toml", experiment),
        ("a.csv", "x,y\n1,u\n2,v\n?,u\n3,u\n,v\n4,u\n"),
        ("b.csv", "x,y\n5,u\n3,u\n2,u\n"),
    ];
    let folder = folder(&files);
    expect(
        &folder,
        "data .",
        2,
        &["a.csv:4", "a.csv:6", "train: 4 samples", "75.0 %", "1 of the 3 rows of `test`", "b.csv:3"],
    );
    assert!(!expect(&folder, "data a.csv --limit 1", 2, &["a.csv:4", "1 more"]).contains("a.csv:6"));
    std::fs::write(folder.path().join("c.csv"), format!("x,y\n{}", "1,2\n,3\n4,5\n".repeat(5))).unwrap();
    expect(&folder, "data c.csv", 2, &["c.csv:9", "The same on 2 more of its lines: 12, 15."]);
    expect(&folder, "data . --reader test --out b.csv", 2, &[]);
    expect(&folder, "data b.csv --out b.csv", 2, &["not replaced"]);
}

#[test]
fn a_table_goes_from_file_to_predictions() {
    let row =
        |row: usize| format!("{row};n{row};{};{},5;{}\n", ["red", "blue"][row % 2], row % 7, ["=low", "high"][row % 2]);
    let table = format!("id;name;colour;size (cm);kind\n{}", (0..60).map(row).collect::<String>());
    let folder = folder(&[("table.csv", table.as_str()), ("new.csv", "size (cm),colour\n3,blue\n3,red\n")]);
    expect(&folder, "new first --data table.csv --label knid", 2, &["did you mean `kind`?"]);
    expect(&folder, "new first --data table.csv", 0, &["Predicts kind"]);
    expect(&folder, "train first --out run --set training.epochs=10", 0, &[]);
    expect(&folder, "predict run/model.safetensors --data new.csv --out answers.csv", 0, &[]);
    let answers = std::fs::read_to_string(folder.path().join("answers.csv")).unwrap();
    let starts = ["id,logits,logits.=low,logits.high", "0,high,", "1,'=low,"];
    assert!(
        answers.lines().count() == 3 && answers.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
        "{answers}"
    );
    expect(&folder, "predict run --data new.csv", 0, &["] (high)\n1  ", "] (=low)\n"]);
    for data in ["new.csv", "table.csv"] {
        expect(&folder, &format!("predict run --data new.csv --out {data}"), 2, &["not replaced"]);
    }
    assert_eq!(std::fs::read_to_string(folder.path().join("table.csv")).unwrap(), table);
    expect(&folder, "predict run --data new.csv --out answers.npy", 0, &[]);
    expect(&folder, "data answers.npy", 0, &["2 samples", "[2]"]);
}

#[test]
fn a_starter_trains_for_each_kind_of_data() {
    let lines = |line: fn(usize) -> String| (0..40).map(line).collect::<String>();
    let files = [
        ("prices.csv", format!("area,price\n{}", lines(|row| format!("{},{}.5\n", row % 9, 1000 + row % 9)))),
        ("tags.ctf", lines(|row| format!("{} |word {}:1 |tag {}:1\n", row / 2, row % 5, row % 2))),
        ("moods.txt", lines(|row| format!("{}\tsome words {row}\n", row % 2))),
        ("book.txt", lines(|row| format!("This is line {row} of a rather dull book.\n"))),
    ];
    let folder = folder(&files);
    for (name, _) in &files {
        expect(&folder, &format!("new {name}.d --data {name}"), 0, &[]);
        expect(&folder, &format!("train {name}.d --set training.epochs=1"), 0, &["test"]);
    }
}

#[test]
fn predictions_for_images_name_their_files() {
    let image =
        |number: u8| (format!("all/{}/{number:02}.png", ["a", "b"][number as usize / 10]), images::png(2, 2, number));
    let images: Vec<_> = (0..20).map(image).collect();
    let folder = folder(&Vec::from_iter(images.iter().map(|(name, bytes)| (name.as_str(), bytes))));
    expect(&folder, "new first --data all", 0, &[]);
    assert!(std::fs::read_to_string(folder.path().join("first/experiment.toml")).unwrap().contains("memory   = 64"));
    expect(&folder, "train first --out run --set training.epochs=1", 0, &[]);
    expect(&folder, "predict run --data all/b", 0, &["10.png  logits"]);
    expect(&folder, "predict run --data all/b --out answers.csv", 0, &[]);
    let answers = std::fs::read_to_string(folder.path().join("answers.csv")).unwrap();
    let lines: Vec<&str> = answers.lines().collect();
    assert!(
        lines[0].starts_with("id,file,logits") && lines[3].starts_with("2,") && lines[3].contains("12.png,"),
        "{answers}"
    );
}

#[test]
fn a_first_row_of_data_is_not_taken_for_a_header() {
    let cases = [("5.1,3.5,u", 31), ("5,0,0", 31), ("a,b,c", 30), ("0,1,label", 30), ("2019,2020,kind", 30)];
    for (first, samples) in cases {
        let rows: String = (0..30).map(|row| format!("{row}.5,{},{}\n", row % 4, ["u", "v"][row % 2])).collect();
        let folder = folder(&[("a.csv", format!("{first}\n{rows}"))]);
        expect(&folder, "data a.csv", 0, &[&format!("{samples} samples")]);
        assert_eq!(expect(&folder, "new first --data a.csv", 0, &[]).contains("looks like data"), samples == 31);
        expect(&folder, "check first", 0, &[]);
    }
}

#[test]
fn a_starter_names_the_columns_that_it_cannot_use() {
    let rows = |row: fn(usize) -> String| (0..30).map(row).collect::<String>();
    let files = [
        ("some.csv", format!("share,x,label\n{}", rows(|row| format!("{row}%,{row}.5,{}\n", row % 2)))),
        ("none.csv", format!("review,label\n{}", rows(|row| format!("film {row},{}\n", row % 2)))),
    ];
    let folder = folder(&files);
    expect(&folder, "new first --data some.csv", 0, &["left out: `share`"]);
    expect(&folder, "new second --data none.csv", 2, &["`review`", "a label, a tab and the text"]);
}

#[test]
fn a_starter_takes_labels_as_people_write_them() {
    let table = |labels: &[&str]| {
        let rows: String = (0..30).map(|row| format!("{row}.5,{}\n", labels[row % labels.len()])).collect();
        format!("x,label\n{rows}")
    };
    let workbook = "PK\x03\x04".to_owned();
    let folder =
        folder(&[("signs.csv", table(&["-1", "1"])), ("typed.csv", table(&["no", "yes", "No"])), ("a.xlsx", workbook)]);
    expect(&folder, "new signs --data signs.csv", 0, &[]);
    expect(&folder, "data signs", 0, &["label has 2 classes", "-1"]);
    expect(&folder, "new typed --data typed.csv", 0, &[]);
    let output = expect(&folder, "train typed --out run --set training.epochs=1", 0, &[]);
    assert_eq!(output.matches("`No` and `no` differ only in letter case").count(), 1, "{output}");
    for command in ["data a.xlsx", "predict run --data a.xlsx"] {
        expect(&folder, command, 2, &["as CSV"]);
    }
}
