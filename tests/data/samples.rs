//! Samples as people know them.

use tallow::data::explore::{Cell, Content, Part, Sample, Sampler};

use crate::{folder, inputs, loader, readers};

fn spell(part: &Part) -> String {
    let cell = |(name, cell): &(String, Cell)| match cell {
        Cell::Number(number) => format!("{name}={number}"),
        Cell::Word(word) => format!("{name}={word}"),
    };
    match &part.content {
        Content::Picture(picture) => format!("{}x{} {:?}", picture.height, picture.width, &picture.rgb[..6]),
        Content::Label(text) | Content::Text(text) => text.clone(),
        Content::Curves { width, values, names } => format!("{width} curves {values:?} {names:?}"),
        Content::Row(cells) => cells.iter().map(cell).collect::<Vec<_>>().join(" "),
    }
}

fn sampler(file: &str, content: &str, keys: &str, wanted: &str) -> Sampler {
    let folder = folder(&[(file, content)]);
    let mut loader = loader(readers(folder.path(), &format!("train = {{ path = '{file}', {keys} }}")));
    Sampler::new(&loader.open("train", &inputs(wanted)).unwrap(), loader.preprocessing())
}

#[test]
fn each_kind_of_input_is_shown_as_what_it_is() {
    let (table, zeros) = ("a,c,y\n1,p,no\n2.5,q,yes\n3,p,no\n", " 0".repeat(62));
    let (pixels, signed) = (format!("|x 1 1{zeros}\n|x 2 8{zeros}\n"), format!("|x 1 1 0{zeros}\n|x -2 8 0{zeros}\n"));
    // The file, its content, the reader's keys, the inputs, and the sample with the id 1.
    let cases = [
        (
            "t.csv",
            table,
            "streams.x = { columns = ['a', 'c'], categorical = ['c'] }",
            "x ?, y ?",
            "t.csv:3 | a=2.5 c=q | yes",
        ),
        ("t.csv", table, "streams.y.classes = ['no', 'yes']", "y 1", "t.csv:3 | yes"),
        ("t.csv", table, "window = 2, streams.x.columns = ['a']", "x 1 days", "t.csv:3 | 1 curves [2.5, 3.0] [\"a\"]"),
        ("t.ctf", "|x 1 2 |y 1 0\n|x 3 4 |y 0 1\n", "", "x 2, y 2", "t.ctf:2 | x.0=3 x.1=4 | 1"),
        ("t.ctf", "|x 1:1\n|x 2:0.5 7:1\n", "", "x 9 sparse", "t.ctf:2 | 2:0.5 7:1"),
        ("t.ctf", &pixels, "", "x 64", "t.ctf:2 | 8x8 [64, 64, 64, 255, 255, 255]"),
        ("t.ctf", &signed, "", "x 65", "t.ctf:2 | 1 curves [-2.0, 8.0, 0.0"),
        ("t.txt", "a\thi\nb\tho ho\n", "tokens = 'characters'", "text ? sparse line, label ?", "t.txt:2 | ho ho | b"),
    ];
    for (file, content, keys, wanted, expected) in cases {
        let sample = &sampler(file, content, keys, wanted).fetch(&[1]).unwrap()[0];
        let spelt = [sample.origin()].into_iter().chain(sample.parts.iter().map(spell)).collect::<Vec<_>>().join(" | ");
        assert!(spelt.starts_with(expected), "{spelt} is not {expected}");
    }
}

#[test]
fn samples_come_in_the_order_asked_for_and_scores_read_as_their_class() {
    let sampler = sampler("t.csv", "y\nb\na\nc\n", "", "y ?");
    let origins: Vec<_> = sampler.fetch(&[2, 0, 2]).unwrap().iter().map(Sample::origin).collect();
    assert_eq!(origins, ["t.csv:4", "t.csv:2", "t.csv:4"]);
    assert!(sampler.fetch(&[3]).unwrap_err().to_string().contains("no sample with the id 3"));
    assert_eq!(spell(&sampler.legend("y").unwrap().output("logits", &[-3.0, -1.0, -2.0])), "b");
}
