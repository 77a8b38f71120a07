//! Each format other than tables and images, joins, and writing.

use std::io::Write;

use proptest::prelude::*;
use tallow::data::write::convert;

use super::*;

fn ctf(text: &str, wanted: &str, expected: Expected) {
    check(&[("a.ctf", text)], "test.path = 'a.ctf'", wanted, expected);
}

#[test]
fn ctf_is_read() {
    ctf(
        "\u{feff}|x .5 5.e-1 |# note |y 2:1\r\n\r\n|# only\n|y|z ? |x\t-1 +2",
        "x 2, y 3 sparse",
        Ok(&["0 | 0.5 0.5 | 2:1", "1 | -1 2 | "]),
    );
    ctf("7 |x 1 |y 9\n|x 2\n7 |x 3\n3 |y 8 |x 4\n", "x 1 steps, y ?", Ok(&["7 | 1; 2; 3 | 9", "3 | 4 | 8"]));
    ctf("|x 3.4028235e38", "x 1", Ok(&[&format!("0 | {}", f32::MAX)]));
    let frames = "test = { path = 'a.ctf', frame_mode = true, streams.x.context = [1, 0] }";
    check(&[("a.ctf", "4 |x 1 |y 9\n|x 2\n")], frames, "x 2, y 1", Ok(&["4 | 1 1 | 9", "4 | 1 2 | 9"]));
}

#[test]
fn ctf_has_no_traps() {
    let cases: [(&str, &[&str]); 14] = [
        ("|x 1 2 |y 0:1\n|x 1 |y 0:1", &["a.ctf:2", "`x` has 1 values", "takes 2"]),
        ("|x 1-2 |y 0:1", &["a.ctf:1", "`1-2`"]),
        ("|x 1 1e39 |y 0:1", &["1e39", "f64"]),
        ("|x 1 nan |y 0:1", &["nan"]),
        ("|x 1 2 |y 3:1", &["index 3", "size 3"]),
        ("|x 1 2 |y 2:1 0:1 2:1", &["index 2 twice"]),
        ("|x 1 2 |y 1", &["`index:value`"]),
        ("|x 1 2 |y |x 3 4", &["`x` stands twice"]),
        ("|x 1 2 |y\n\n|x 1 2", &["a.ctf:3", "`y` is missing"]),
        ("|x 1 2 |y\n5 |x 1 2 |y", &["a.ctf:2", "the first line has none"]),
        ("1 |x 1 2 |y\n2 |x 1 2 |y\n1 |x 1 2 |y", &["a.ctf:3", "line 1 too"]),
        ("1 |x 1 2 |y\n1 |x 1 2", &["2 samples", "sequence=true"]),
        ("|x 1 2 |Y 0:1", &["did you mean `Y`?"]),
        ("\n", &["a.ctf", "empty"]),
    ];
    for (text, parts) in cases {
        ctf(text, "x 2, y 3 sparse", Err(parts));
    }
    let wide = "|x 5:1\n".repeat(2000);
    check(
        &[("a.ctf", wide)],
        "test = { path = 'a.ctf', max_errors = 9000 }",
        "x 10000000",
        Err(&["a.ctf:1", "sparse=true"]),
    );
    ctf("0 |x 1 |y 1\n1 |x 1 |y 1\n|x 2", "x 1 steps, y 1 steps", Err(&["a.ctf:2", "2 samples of `x`, but 1 of `y`"]));
}

fn npy(description: &str, shape: &str, fortran: bool, body: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{description}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), body].concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn arrays_are_read() {
    let array = |bytes: Vec<u8>, wanted, expected| check(&[("a.npy", bytes)], "test.path = 'a.npy'", wanted, expected);
    array(npy(">i2", "2, 2", false, &[0, 1, 255, 254, 1, 0, 0, 4]), "x 2", Ok(&["0 | 1 -2", "1 | 256 4"]));
    array(npy("|u1", "2, 2", false, &[1, 0, 2, 2]), "x 3 sparse steps", Ok(&["0 | 1:1; 0:1", "1 | 2:1; 2:1"]));
    array(npy("|S2", "2,", false, b"nob\0"), "x ?", Ok(&["0 | 0 1", "1 | 1 0"]));
    array(npy("|i1", "2,", false, &[1, 255]), "x 3", Err(&["row 2", "label -1", "0 to 2"]));
    array(npy("<f4", "1,", false, &f32::NAN.to_le_bytes()), "x 1", Err(&["row 1", "NaN"]));
    array(npy("|u1", "2, 2", false, &[1, 2, 3]), "x 2", Err(&["truncated", "4 bytes", "3"]));
    array(npy("|u1", "1, 4", false, &[1, 2, 3, 4]), "x 3", Err(&["4 values", "takes 3"]));

    let folder = folder(&[("a.npy", npy("|u1", "2, 3", true, &[1, 4, 2, 5, 3, 6]))]);
    let transposed = loader(readers(folder.path(), "test.path = 'a.npy'")).open("test", &inputs("x 3")).unwrap();
    assert_eq!(sequences(&transposed).unwrap(), ["0 | 1 2 3", "1 | 4 5 6"]);

    let idx = gzip(&[0, 0, 8, 2, 0, 0, 0, 2, 0, 0, 0, 2, 1, 2, 3, 255]);
    check(&[("a-ubyte.gz", &idx)], "test.path = 'a-ubyte.gz'", "x 2", Ok(&["0 | 1 2", "1 | 3 255"]));
    check(&[("a-ubyte.gz", &idx[..idx.len() - 3])], "test.path = 'a-ubyte.gz'", "x 2", Err(&["truncated"]));
}

/// A table of 64-bit ids, and of lists in which a null stands for a missing one.
fn parquet(ids: &[i64], lists: &[&[f64]]) -> Vec<u8> {
    use parquet::data_type::{DoubleType, Int64Type};
    let schema = "message m { required int64 user; optional group v (LIST) { repeated group list { required double element; } } }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let mut file =
        parquet::file::writer::SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(ids, None, None).unwrap();
    column.close().unwrap();
    let levels = |list: &&[f64]| {
        Vec::from_iter((0..list.len().max(1)).map(|at| (2 * i16::from(!list.is_empty()), i16::from(at > 0))))
    };
    let (definitions, repetitions): (Vec<_>, Vec<_>) = lists.iter().flat_map(levels).unzip();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<DoubleType>().write_batch(&lists.concat(), Some(&definitions), Some(&repetitions)).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

#[test]
fn long_ids_stay_apart_and_lists_are_measured_by_the_commonest() {
    let ids = [0, 1, 1, 2].map(|at| 1_500_000_000_000_000_000 + at);
    let table = |lists: &[&[f64]]| [("a.parquet", parquet(&ids, lists))];
    let grouped = "test = { path = 'a.parquet', group = 'user', streams.x = { columns = ['v'], missing = 0 } }";
    let expected = ["0 | 0 0", "1 | 1 2; 3 4", "3 | 5 6"];
    check(&table(&[&[], &[1.0, 2.0], &[3.0, 4.0], &[5.0, 6.0]]), grouped, "x ? t", Ok(&expected));
    check(
        &table(&[&[9.0], &[1.0, 2.0], &[3.0, 4.0], &[]]),
        grouped,
        "x ? t",
        Err(&["row 1", "`v` has 1 values here, but 2"]),
    );

    let arrays = [
        ("x.npy", npy("|u1", "4,", false, &[1, 2, 3, 4])),
        ("u.npy", npy("<i8", "4,", false, &ids.map(i64::to_le_bytes).concat())),
    ];
    let grouped = "test = { path = 'x.npy', group = 'user', streams.user.path = 'u.npy' }";
    check(&arrays, grouped, "x 1 t", Ok(&["0 | 1", "1 | 2; 3", "3 | 4"]));
}

#[test]
fn pixels_that_reshaping_scrambles_are_warned_of() {
    let folder = folder(&[("a.npy", npy("|u1", "1, 4, 2, 3", false, &[0; 24]))]);
    let warnings = |wanted| {
        let dataset = loader(readers(folder.path(), "test.path = 'a.npy'")).open("test", &inputs(wanted)).unwrap();
        dataset.warnings().filter(|warning| warning.message.contains("scrambles")).count()
    };
    assert_eq!(["x 3x4x2", "x 4x2x3", "x 24"].map(warnings), [1, 0, 0]);
}

#[test]
fn a_word_keeps_its_combining_marks_but_for_a_vocabulary_that_was_made_without_them() {
    let folder = folder(&[("a.txt", "cafe\u{301}! ไม่\n")]);
    let tokens = |preprocessing: Preprocessing| {
        let mut loader =
            Loader::new(readers(folder.path(), "train.path = 'a.txt'"), preprocessing, DType::F32, 1, Watch::default());
        let dataset = loader.open("train", &inputs("text ? sparse t")).unwrap();
        dataset.samples()
    };
    let earlier = serde_json::json!({ "reader": { "text": { "tokens": "words" } } });
    assert_eq!([Preprocessing::default(), serde_json::from_value(earlier).unwrap()].map(tokens), [3, 5]);
}

#[test]
fn files_are_joined() {
    let join = |y: &str, expected| {
        let tables = "test = { path = 'x.ctf', max_errors = 1, streams.y.path = 'y.ctf' }";
        check(&[("x.ctf", "5 |x 1\n2 |x 2\n9 |x 3\n"), ("y.ctf", y)], tables, "x 1, y 1", expected);
    };
    join("9 |y 30\n5 |y 10\n2 |y 20\n", Ok(&["5 | 1 | 10", "2 | 2 | 20", "9 | 3 | 30"]));
    join("9 |y 30\n5 |y bad\n2 |y 20\n", Ok(&["2 | 2 | 20", "9 | 3 | 30"]));
    join("|y 10\n|y bad\n|y 30\n", Ok(&["5 | 1 | 10", "9 | 3 | 30"]));
    join("9 |y 30\n5 |y 10\n", Err(&["x.ctf:2", "id 2 is missing", "y.ctf"]));
    join("9 |y 3\n5 |y 1\n2 |y 2\n4 |y 4\n", Err(&["y.ctf:4", "id 4 is missing"]));
    join("|y 10\n|y 20\n", Err(&["has 2", "has 3"]));
}

#[test]
fn speech_is_read() {
    let frames = [1f32, 2.0, 3.0, 4.0, 5.0].map(f32::to_be_bytes).concat();
    let files = |mlf: &str| {
        let htk = [&[0, 0, 0, 5, 0, 1, 134, 160, 0, 4, 0, 9][..], &frames].concat();
        [
            ("a.htk", htk),
            ("a.scp", "u.mfc=a.htk[0,2]\nv.mfc=.../a.htk[3,4]\n".into()),
            ("a.mlf", mlf.into()),
            ("states", "sil\naa\n".into()),
        ]
    };
    let tables = "test = { path = 'a.scp', streams = { x.context = 1, y = { path = 'a.mlf', labels = 'states' } } }";
    let mlf = "#!MLF!#\n\"*/v.lab\"\n0 200000 aa\n.\n\"u.lab\"\n0 100000 aa\n100000 300000 sil\n.\n";
    let expected = ["0 | 1 1 2; 1 2 3; 2 3 3 | 1:1; 0:1; 0:1", "1 | 4 4 5; 4 5 5 | 1:1; 1:1"];
    check(&files(mlf), tables, "x 3 t, y 2 sparse t", Ok(&expected));
    check(&files(&mlf.replace("sil", "zz")), tables, "x 3 t, y 2 sparse t", Err(&["a.mlf:5", "`zz`"]));
    check(
        &files(&mlf.replace("300000", "400000")),
        tables,
        "x 3 t, y 2 sparse t",
        Err(&["a.scp:1", "3 samples", "4 of"]),
    );
}

#[test]
fn text_is_read_with_the_training_vocabulary() {
    // The vocabulary is <unk>, the end of a line, "good", "!" and "bad".
    let files = [("a.txt", "yes\tGood good!\nno\tbad\n"), ("b.txt", "no\tugly, bad\n")];
    let tables = "train = { path = 'a.txt', lowercase = true }\ntest = { path = 'b.txt', like = 'train' }";
    check(
        &files,
        tables,
        "words ? sparse t, next ? sparse t, mood ?",
        Ok(&["0 | 0:1; 0:1; 4:1 | 0:1; 4:1; 1:1 | 1 0"]),
    );

    let tables =
        "train = { path = 'a.txt', tokens = 'characters', window = 2 }\ntest = { from = 'train', fraction = 0.5 }";
    let expected = ["5 | 2:1; 0:1 | 0:1; 1:1", "7 | 1:1; 1:1 | 1:1; 2:1"];
    check(&[("a.txt", "aaéaéézaaé")], tables, "text ? sparse t, next ? sparse t", Ok(&expected));

    // The vocabulary is <unk>, "a" and "b". What is left after the last whole window is read too.
    let tables =
        "train = { path = 'a.txt', tokens = 'characters', window = 3 }\ntest = { path = 'b.txt', like = 'train' }";
    let cases: [(&str, &[&str]); 3] = [
        ("ab", &["0 | 1:1 | 2:1"]),
        ("abab", &["0 | 1:1; 2:1; 1:1 | 2:1; 1:1; 2:1"]),
        ("ababb", &["0 | 1:1; 2:1; 1:1 | 2:1; 1:1; 2:1", "3 | 2:1 | 2:1"]),
    ];
    for (text, expected) in cases {
        check(&[("a.txt", "aaab"), ("b.txt", text)], tables, "text ? sparse t, next ? sparse t", Ok(expected));
    }
}

fn ctf_of(rows: &[(Vec<f32>, u32)]) -> String {
    let line = |(id, (steps, class)): (usize, &(Vec<f32>, u32))| {
        let steps: String = steps.iter().map(|value| format!("{id} |x {value:e} 1\n")).collect();
        steps.replacen('\n', &format!(" |y {class}:2\n"), 1)
    };
    rows.iter().enumerate().map(line).collect()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn conversion_loses_nothing(rows in prop::collection::vec((prop::collection::vec(prop::num::f32::NORMAL, 1..4), 0..3u32), 1..6)) {
        let folder = folder(&[("a.ctf", ctf_of(&rows))]);
        let wanted = inputs("x 2 steps, y 3 sparse");
        let open = |table: &str| loader(readers(folder.path(), table)).open("test", &wanted).unwrap();
        let original = open("test.path = 'a.ctf'");
        let without_ids = |dataset| sequences(dataset).unwrap().iter().map(|line| line.split_once('|').unwrap().1.to_owned()).collect::<Vec<_>>();
        let columns = ", group = 'id', streams = { x.columns = ['x.0', 'x.1'], y.columns = ['y.0', 'y.1', 'y.2'] }";
        let copies = [("b.ctf", ""), ("b.cbf", ""), ("b.csv", columns), ("b.tsv", columns), ("b.parquet", columns)].map(|(name, keys)| {
            convert(&original, &Preprocessing::default(), &folder.path().join(name)).unwrap();
            open(&format!("test = {{ path = '{name}'{keys} }}"))
        });
        for copy in &copies {
            prop_assert_eq!(without_ids(copy), without_ids(&original));
        }
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn damage_gives_an_error_and_never_a_panic(format in 0..6usize, at: prop::sample::Index, byte: u8, cut: bool) {
        let name = ["b.ctf", "b.cbf", "b.csv", "b.parquet", "b.npz", "b.npy"][format];
        let folder = folder(&[("a.ctf", "|x 1.5\n|x 2\n|x -3\n")]);
        let wanted = inputs("x 1");
        let read = |name: &str| loader(readers(folder.path(), &format!("test.path = '{name}'"))).open("test", &wanted);
        let path = folder.path().join(name);
        convert(&read("a.ctf").unwrap(), &Preprocessing::default(), &path).unwrap();
        prop_assert_eq!(sequences(&read(name).unwrap()).unwrap(), ["0 | 1.5", "1 | 2", "2 | -3"]);
        let mut bytes = std::fs::read(&path).unwrap();
        let at = at.index(bytes.len());
        if cut { bytes.truncate(at) } else { bytes[at] = byte }
        std::fs::write(&path, bytes).unwrap();
        match read(name).and_then(|dataset| sequences(&dataset)) {
            Ok(_) => prop_assert!(!cut || ["b.ctf", "b.csv"].contains(&name), "a truncated {name} was read"),
            Err(error) => prop_assert!(error.to_string().contains(name), "{error}"),
        }
    }
}
