//! CSV as people save it, and what can be made of a table: categories, gaps, groups, windows and splits.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const PLAIN: &str = "test = { path = 'a.csv', streams.x.columns = ['a', 'b'] }";

#[test]
fn a_wrong_encoding_is_told_once() {
    let folder = crate::folder(&[("a.csv", b"y\ncaf\xe9\nth\xe9\n")]);
    let mut loader = crate::loader(crate::readers(folder.path(), "train.path = 'a.csv'"));
    assert_eq!(loader.open("train", &crate::inputs("y ?")).err().unwrap().diagnostics.len(), 1);
}

#[test]
fn spreadsheets_give_the_clean_result() {
    let clean: &[&str] = &["0 | 1.5 -2 | 0 1", "1 | 3 0.25 | 1 0"];
    let texts = [
        "a,b,y\n1.5,-2,thé\n3,0.25,café\n",
        "\u{feff}Title, 2026\r\n\r\n A ,B,Y\r\n,,\r\n 1.5 , -2, thé\r\n3,.25,\"café\"",
        "sep=;\ny;note;b;a;;\nthé;\"x;\n\"\"y\"\"\";-2;1,5;;\ncafé;5\" nail;2,5E-01;3\n",
        "a\tb\ty\r1.5\t−2\tthé\r3\t0.25\tcafé\r",
    ];
    for text in texts {
        check(&[("a.csv", text)], PLAIN, "x 2, y 2", Ok(clean));
    }
    let utf16: Vec<u8> = format!("\u{feff}{}", texts[0]).encode_utf16().flat_map(u16::to_le_bytes).collect();
    check(&[("a.csv", utf16)], PLAIN, "x 2, y 2", Ok(clean));
    let numbered = "test = { path = 'a.csv', header = false, streams = { x.columns = [1, 2], y.field = 3 } }";
    check(&[("a.csv", "1.5,-2,1\n3,0.25,0\n")], numbered, "x 2, y 2", Ok(clean));
}

#[test]
fn faults_name_the_line_and_the_cause() {
    let cases: [(&[u8], &[&str]); 13] = [
        (b"a,b,y,note\r\n1,2,0,\"two\r\nlines\"\r\n\r\n1,,0,\r\n", &["a.csv:5", "`b`", "empty"]),
        (b"a,b,y\n1,NaN,0\n", &["a.csv:2", "`b`", "NaN"]),
        (b"a,b,y\n1,2 kg,0\n", &["a.csv:2", "`2 kg`", "units"]),
        (b"a;b;y\n1,5;2;0\n1.250;2;0\n", &["a.csv:3", "`1.250`", "thousands"]),
        (b"a,b,y\n1,2,5,0\n", &["a.csv:2", "4 cells", "has 3"]),
        (b"a,b,y\n1,2,0\n1,\"2,0\n1,2,0\n", &["a.csv:3", "never closed"]),
        (b"a,b,y\n1,2,2\n", &["a.csv:2", "label 2", "0 to 1"]),
        (b"a,b,y\n1,2,0.5\n", &["a.csv:2", "`0.5`", "input([1])"]),
        (b"a,b,y\n1,2,u\n1,2,v\n1,2,w\n1,2,u\n1,2,w\n", &["a.csv:3", "3 different", "`v`"]),
        (b"a,b,y\n1,2,caf\xe9\n", &["a.csv:2", "UTF-8"]),
        (b"title\na,c,y\n1,2,0\n", &["a.csv:2", "no column `b`"]),
        (b"1,2,0\n", &["header = false"]),
        (b"a,b,y\n", &["no rows"]),
    ];
    for (text, parts) in cases {
        check(&[("a.csv", text)], PLAIN, "x 2, y 2", Err(parts));
    }
}

#[test]
fn bad_rows_are_skipped_up_to_the_limit() {
    let files = [("a.csv", "a,b,y\n1,2,0\n?,2,0\n3,4,7\n5,6,1\n")];
    let tables =
        |limit: usize| format!("test = {{ path = 'a.csv', max_errors = {limit}, streams.x.columns = ['a', 'b'] }}");
    check(&files, &tables(2), "x 2, y 2", Ok(&["0 | 1 2 | 1 0", "3 | 5 6 | 0 1"]));
    check(&files, &tables(1), "x 2, y 2", Err(&["a.csv:4", "max_errors = 1"]));
    let folder = folder(&files);
    let dataset = loader(readers(folder.path(), &tables(2))).open("test", &inputs("x 2, y 2")).unwrap();
    assert_eq!(dataset.warnings().map(|warning| warning.place.unwrap().line()).collect::<Vec<_>>(), [Some(3), Some(4)]);
    assert_eq!(dataset.locate(3).unwrap().line(), Some(5));
}

#[test]
fn categories_and_fills_come_from_the_training_file() {
    let files = [
        ("a.csv", "n,c,y\n1,red,no\n2,blue,yes\nNA,red,no\n9,red,no\n"),
        ("b.csv", "y,c,n,more\nyes,blue,5,0\nno,green,,0\n"),
    ];
    let cases: [(&str, &[&str]); 5] = [
        ("'mean'", &["0 | 5 1 0 | 1", "1 | 4 0 0 | 0"]),
        ("'median'", &["0 | 5 1 0 | 1", "1 | 2 0 0 | 0"]),
        ("'previous'", &["0 | 5 1 0 | 1", "1 | 5 0 0 | 0"]),
        ("-1", &["0 | 5 1 0 | 1", "1 | -1 0 0 | 0"]),
        ("'skip'", &["0 | 5 1 0 | 1"]),
    ];
    for (missing, expected) in cases {
        let x = format!("x = {{ columns.except = ['y'], categorical = ['c'], missing = {missing} }}");
        let train = format!("train = {{ path = 'a.csv', streams = {{ {x}, y.classes = ['no', 'yes'] }} }}");
        check(&files, &format!("{train}\ntest = {{ path = 'b.csv', like = 'train' }}"), "x ?, y 1", Ok(expected));
    }
    let leaky = "train = { path = 'a.csv', streams.x.columns.except = ['c'] }";
    check(&files, leaky, "x ?, y 2", Err(&["`y`", "add it to `except`"]));
}

#[test]
fn a_model_needs_nothing_but_its_preprocessing() {
    let folder = folder(&[("a.csv", "n,c,y\n1,red,b\n3,blue,a\n"), ("new.tsv", "C\tN\nred\t\n")]);
    let tables =
        "train = { path = 'a.csv', streams.x = { columns.except = ['y'], categorical = ['c'], missing = 'mean' } }";
    let mut training = loader(readers(folder.path(), tables));
    assert_eq!(training.input_sizes(&inputs("x ?, y ?")).unwrap(), [3, 2]);
    std::fs::remove_file(folder.path().join("a.csv")).unwrap();
    let saved = Preprocessing::from_json(&training.preprocessing().to_json()).unwrap();
    assert_eq!(saved.class_names("y").unwrap(), ["a", "b"]);
    let mut later = Loader::new(Readers::default(), saved, DType::F32, 5, Watch::default());
    later.replace_data("test", &folder.path().join("new.tsv"));
    assert_eq!(sequences(&later.open("test", &inputs("x 3")).unwrap()).unwrap(), ["0 | 2 0 1"]);
}

#[test]
fn rows_become_groups_and_windows() {
    let files = [("a.csv", "who,v\np,1\nq,10\np,2\nq,20\np,3\np,4\nq,30\n")];
    let read = |keys: &str, wanted, expected| {
        check(&files, &format!("test = {{ path = 'a.csv', {keys} }}"), wanted, Ok(expected))
    };
    read("group = 'who'", "v 1 t, who 2", &["0 | 1; 2; 3; 4 | 1 0", "1 | 10; 20; 30 | 0 1"]);
    let ahead = "group = 'who', window = 2, streams.y = { field = 'v', ahead = 1 }";
    read(ahead, "v 1 t, y 1", &["0 | 1; 2 | 3", "2 | 2; 3 | 4", "1 | 10; 20 | 30"]);
    let flat = "window = 3, stride = 2, streams = { v.steps = 3, y = { field = 'v', ahead = 2, steps = 2 } }";
    read(flat, "v 3, y 2", &["0 | 1 10 2 | 20 3", "2 | 2 20 3 | 4 30"]);
    let holed = "test = { path = 'a.csv', window = 2, max_errors = 1 }";
    check(&[("a.csv", "v\n1\n2\noops\n4\n5\n")], holed, "v 1 t", Ok(&["0 | 1; 2", "3 | 4; 5"]));
}

#[test]
fn a_series_is_split_in_order_before_windows_are_cut() {
    let files = [("a.csv", "v\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n")];
    let tables = [
        "train = { path = 'a.csv', window = 2, streams.y = { field = 'v', ahead = 1 } }",
        "validation = { from = 'train', fraction = 0.3 }",
        "test = { from = 'train', fraction = 0.3 }",
    ];
    let parts: [&[&str]; 3] = [&["0 | 0; 1 | 2", "1 | 1; 2 | 3"], &["4 | 4; 5 | 6"], &["7 | 7; 8 | 9"]];
    for (part, expected) in parts.into_iter().enumerate() {
        let ordered = [1, 2, 3].map(|later| tables[(part + later) % 3]);
        check(&files, &ordered.join("\n"), "v 1 t, y 1", Ok(expected));
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn splits_are_a_partition(keys in prop::collection::vec(0..8u8, 60..120), method in 0..4usize) {
        let rows: String = keys.iter().enumerate().map(|(row, key)| format!("{row},{key}\n")).collect();
        let folder = folder(&[("a.csv", format!("v,key\n{rows}"))]);
        let method = ["", ", stratify = 'key'", ", keep_together = 'key'", ", in_order = true"][method];
        let split = format!("{{ from = 'train', fraction = 0.25{method} }}");
        let tables = format!("train.path = 'a.csv'\nvalidation = {split}\ntest = {split}");
        let rows_of = |name: &str, wanted: &str| -> Vec<usize> {
            let dataset = loader(readers(folder.path(), &tables)).open(name, &inputs(wanted)).unwrap();
            sequences(&dataset).unwrap().iter().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect()
        };
        let [train, validation, test] = ["train", "validation", "test"].map(|name| rows_of(name, "v 1"));
        prop_assert_eq!(&rows_of("test", "key 8, v 1"), &test);
        let mut all = [&train[..], &validation, &test].concat();
        prop_assert_eq!(all.is_sorted(), method.contains("in_order"));
        all.sort_unstable();
        prop_assert_eq!(all, Vec::from_iter(0..keys.len()));
        let keys_of = |rows: &[usize]| rows.iter().map(|&row| keys[row]).collect::<BTreeSet<_>>();
        if method.contains("keep_together") {
            prop_assert!(keys_of(&test).is_disjoint(&keys_of(&train)) && keys_of(&validation).is_disjoint(&keys_of(&train)));
        } else {
            prop_assert!((4 * test.len()).abs_diff(keys.len()) <= 2 && (4 * validation.len()).abs_diff(keys.len()) <= 4);
        }
        for key in (0..8).filter(|_| method.contains("stratify")) {
            let (taken, total) = (test.iter().filter(|&&row| keys[row] == key).count(), keys.iter().filter(|&&it| it == key).count());
            prop_assert!((4 * taken).abs_diff(total) <= 4);
        }
    }

    #[test]
    fn any_quoted_text_leaves_the_numbers_alone(notes in prop::collection::vec("[a,;\"\n\r ]{0,6}", 1..8), separator in "[,;\t]") {
        let row = |(row, note): (usize, &String)| format!("\"{}\"{separator}{row}\r\n", note.replace('"', "\"\""));
        let text = format!("note{separator}v\r\n{}", notes.iter().enumerate().map(row).collect::<String>());
        let expected: Vec<String> = (0..notes.len()).map(|row| format!("{row} | {row}")).collect();
        check(&[("a.csv", text)], "test.path = 'a.csv'", "v 1", Ok(&Vec::from_iter(expected.iter().map(String::as_str))));
    }
}
