//! Finding images, and transforming them.

use std::collections::BTreeSet;
use std::io::{Cursor, Write};

use image::{ImageFormat, RgbImage};
use tallow::data::{Pass, Size};

use super::*;

/// Red counts the pixels from `first` in reading order; green and blue are 100 and 200 more.
pub fn png(height: u32, width: u32, first: u8) -> Vec<u8> {
    let image =
        RgbImage::from_fn(width, height, |x, y| [0, 100, 200].map(|base| base + first + (y * width + x) as u8).into());
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

#[test]
fn images_are_found() {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, first) in [("pets/dog/1.png", 2), ("pets/cat/1.png", 1)] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&png(1, 1, first)).unwrap();
    }
    let files = [
        ("pets/dog/1.PNG", png(1, 1, 2)),
        ("pets/cat/old/1.png", png(1, 1, 1)),
        ("pets/cat/._1.png", vec![0]),
        ("pets/notes.txt", vec![]),
        ("pets.zip", archive.finish().unwrap().into_inner()),
        ("pets/map.txt", "...\\cat\\old\\1.png\t0\r\npets.zip@/pets/dog/1.png\t1\r\n".into()),
        ("bad.txt", "pets/notes.txt\t0\npets/dog/1.PNG\t1\n".into()),
        ("lost.txt", "\npets/gone.png\t0\n".into()),
    ];
    let read = |keys: &str, expected| {
        check(&files, &format!("test = {{ format = 'images', {keys} }}"), "x 3x1x1, y 2", expected)
    };
    for path in ["pets", "pets.zip", "pets/map.txt"] {
        read(&format!("path = '{path}'"), Ok(&["0 | 1 101 201 | 1 0", "1 | 2 102 202 | 0 1"]));
    }
    read("path = 'bad.txt', max_errors = 1, streams.x.channels = 'bgr'", Ok(&["1 | 202 102 2 | 0 1"]));
    read("path = 'bad.txt'", Err(&["bad.txt:1", "notes.txt"]));
    read("path = 'lost.txt'", Err(&["lost.txt:2", "gone.png"]));
}

#[test]
fn evaluation_takes_the_plain_choice() {
    let mean = "<s><Channel>3</Channel><MeanImg><data>1 100 200 1 100 200</data></MeanImg></s>";
    let files = [("a.png", png(3, 4, 0)), ("mean.xml", mean.into())];
    let cases: [(&str, &str, Expected); 7] = [
        (
            "{ kind = 'crop', random = true }, { kind = 'flip' }, { kind = 'color', contrast = 1 }",
            "3x1x2",
            Ok(&["0 | 5 6 105 106 205 206"]),
        ),
        ("{ kind = 'crop' }, { kind = 'mean', file = 'mean.xml' }", "3x1x2", Ok(&["0 | 4 5 5 6 5 6"])),
        (
            "{ kind = 'scale', interpolation = 'nearest' }, { kind = 'mean', values = [0, 100, 0] }",
            "3x1x1",
            Ok(&["0 | 6 6 206"]),
        ),
        (
            "{ kind = 'crop', size = 1 }, { kind = 'scale', mode = 'pad', pad_value = 9 }",
            "3x1x3",
            Ok(&["0 | 9 5 9 9 105 9 9 205 9"]),
        ),
        (
            "{ kind = 'crop', side = [0.1, 0.3] }, { kind = 'pad', pixels = 1 }, { kind = 'crop' }",
            "3x3x1",
            Ok(&["0 | 0 5 0 0 105 0 0 205 0"]),
        ),
        ("", "3x2x2", Err(&["a.png", "3 × 4", "2 × 2", "scale"])),
        ("{ kind = 'crop' }", "3x5x5", Err(&["too small"])),
    ];
    for (transforms, shape, expected) in cases {
        check(
            &files,
            &format!("test = {{ path = 'a.png', streams.x.transforms = [{transforms}] }}"),
            &format!("x {shape}"),
            expected,
        );
    }
}

#[test]
fn augmentation_varies_and_replays() {
    let folder = folder(&[("a.png", png(2, 3, 0))]);
    let drawn = |transforms: &str, size: usize| {
        let tables = format!("train = {{ path = 'a.png', streams.x.transforms = [{transforms}] }}");
        let dataset = loader(readers(folder.path(), &tables)).open("train", &inputs("x 3x1x2")).unwrap();
        let (mut source, mut minibatch) =
            (dataset.source(&dataset.inputs(), Pass::Training).unwrap(), Minibatch::default());
        let mut values = Vec::new();
        while values.len() < 6 * 100 {
            source.fill(&mut minibatch, Size::Samples(size), u64::MAX).unwrap();
            values.extend(minibatch.streams[0].values.to_f64().iter().map(|&value| value as u8));
        }
        values
    };
    let moves = "{ kind = 'crop', random = true }, { kind = 'flip' }";
    let reds: BTreeSet<_> = drawn(moves, 10).chunks(6).map(|image| [image[0], image[1]]).collect();
    assert_eq!(Vec::from_iter(reds), [[0, 1], [1, 0], [1, 2], [2, 1], [3, 4], [4, 3], [4, 5], [5, 4]]);

    let faded = drawn("{ kind = 'crop' }, { kind = 'color', saturation = 0.5 }", 10);
    assert!(
        faded.chunks(6).all(|image| image[0] <= 100 && image[4] == 200) && faded.chunks(6).any(|image| image[0] > 80)
    );

    let all = "{ kind = 'crop', random = true, area = [0.3, 1], aspect = [1, 1.3] }, { kind = 'scale' }, { kind = 'color', brightness = 0.2 }";
    assert_eq!(drawn(all, 4), drawn(all, 25));
    assert!(BTreeSet::from_iter(drawn(all, 4).chunks(6)).len() > 50);
}
