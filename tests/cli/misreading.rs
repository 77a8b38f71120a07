//! Files and folders that would be easy to misread in silence.

use std::fs;

use image::{GrayImage, ImageBuffer, ImageFormat, Luma, Rgb, RgbImage};

use crate::fixture::Fixture;

fn rows(count: usize, row: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| row(index) + "\n").collect()
}

/// The experiment that `tallow new` writes for `data`.
fn starter(fixture: &Fixture, data: &str) -> String {
    fixture.expect(0, &format!("new made --data {data}"), &[]);
    String::from_utf8(fixture.read("made/experiment.toml")).unwrap()
}

fn photos(fixture: &Fixture, folder: &str, ending: &str) {
    fs::create_dir_all(fixture.path(folder)).unwrap();
    for number in 0..6 {
        let path = fixture.path(&format!("{folder}/{number}.{ending}"));
        RgbImage::from_pixel(8, 8, Rgb([40 * number, 9, 200])).save_with_format(path, ImageFormat::Jpeg).unwrap();
    }
}

#[test]
fn class_folders_within_parts_become_readers() {
    let fixture = Fixture::empty();
    for folder in ["train/cat", "train/dog", "Test/cat", "Test/dog"] {
        photos(&fixture, &format!("pets/{folder}"), "jpg");
    }
    GrayImage::new(8, 8).save(fixture.path("pets/train/cat/0.jpg")).unwrap();
    let text = starter(&fixture, "pets");
    assert!(text.contains("input([3, 8, 8])") && text.contains("pets/Test"), "{text}");
    fixture.expect(0, "train made --out run", &["training.epochs=1"]);
    assert_eq!(fixture.expect(0, "eval run --json", &[]).json_lines()[0]["samples"], 12);
    let said = fixture.expect(0, "predict run", &[]).stdout;
    assert!(said.contains("(cat)") || said.contains("(dog)"), "{said}");
}

#[test]
fn parts_without_class_folders_are_no_classes() {
    let fixture = Fixture::empty();
    for folder in ["faces/train", "faces/test", "vehicles/train", "vehicles/ship"] {
        photos(&fixture, folder, "jpg");
    }
    let said = fixture.expect(0, "data faces", &[]).stdout;
    assert!(said.contains("6 samples") && !said.contains("label"), "{said}");
    let said = fixture.expect(0, "data vehicles", &[]).stdout;
    assert!(said.contains("12 samples") && said.contains("ship"), "{said}");
}

#[test]
fn a_frame_s_index_is_no_feature_and_a_converted_table_keeps_its_digits() {
    let fixture = Fixture::empty();
    let row = |at: usize| format!("{},{},{}", 1_700_000_001 + 7 * at, at * 5 % 11, ["a", "b"][at / 30]);
    fixture.write("frame.csv", format!("__index_level_0__,x,label\n{}", rows(60, row)));
    assert!(starter(&fixture, "frame.csv").contains("\"label\", \"__index_level_0__\"]"));
    fixture.expect(0, "data frame.csv --out copy.csv", &[]);
    assert_eq!(fixture.read("copy.csv"), fixture.read("frame.csv"));
}

#[test]
fn a_line_without_its_label_or_with_it_last_is_named() {
    let fixture = Fixture::empty();
    fixture
        .write("gap.txt", rows(40, |at| format!("{}word {at}", ["yes\t", "no\t", ""][at % 2 + usize::from(at == 7)])));
    fixture.expect(2, "new made --data gap.txt", &[]).says(&["gap.txt:8", "no label"]);
    fixture.write("last.txt", rows(40, |at| format!("word {at}\t{}", at % 2)));
    fixture.expect(2, "new made --data last.txt", &[]).says(&["40 classes in 40 lines"]);
}

#[test]
fn images_and_levels_that_get_lost_are_named() {
    let fixture = Fixture::empty();
    photos(&fixture, "mixed/a", "jfif");
    photos(&fixture, "mixed/b", "webp");
    ImageBuffer::from_pixel(8, 8, Luma([129u16])).save(fixture.path("mixed/a/!.png")).unwrap();
    let output = fixture.expect(0, "data mixed", &[]);
    output.says(&["6 in all, such as `b/0.webp`", "only up to 129"]);
    assert!(output.stdout.contains("7 samples"), "{}", output.stdout);
}

#[test]
fn masks_are_found_beside_annotations_and_white_is_no_class_among_small_numbers() {
    let fixture = Fixture::empty();
    photos(&fixture, "voc/JPEGImages", "jpg");
    ["Annotations", "SegmentationClass"]
        .iter()
        .for_each(|name| fs::create_dir(fixture.path("voc").join(name)).unwrap());
    let mask = GrayImage::from_fn(8, 8, |x, _| Luma([[1, 2, 7, 255][x as usize % 4]]));
    (0..6).for_each(|number| mask.save(fixture.path(&format!("voc/SegmentationClass/{number}.png"))).unwrap());
    let text = starter(&fixture, "voc");
    assert!(text.contains("values = [1, 2, 7]"), "{text}");
}

#[test]
fn a_stray_quote_or_a_point_for_thousands_is_named() {
    let fixture = Fixture::empty();
    let table = |separator: &str, cells: &[&str]| {
        let row = |index: usize| [cells[index % cells.len()], ["a", "b"][index % 2]].join(separator);
        format!("x{separator}kind\n{}", rows(24, row))
    };
    fixture.write("stray.tsv", table("\t", &["\"Weird Al", "plain", "Pipe 5\"", "plain"]));
    fixture.expect(2, "data stray.tsv", &[]).says(&["stray.tsv:2", "further rows"]);
    fixture.write("quoted.tsv", table("\t", &["\"two\nlines\"", "plain"]));
    fixture.expect(0, "data quoted.tsv", &[]);

    fixture.write("prices.csv", table(";", &["950", "1.250", "12.500"]));
    fixture.expect(2, "data prices.csv", &[]).says(&["`1.250`"]);
    for decimals in [["950.000", "1.250"], ["950", "1.125"]] {
        fixture.write("decimals.csv", table(";", &decimals));
        fixture.expect(0, "data decimals.csv", &[]);
    }
}

#[test]
fn the_label_is_no_free_text_and_a_row_of_categories_no_header() {
    let fixture = Fixture::empty();
    let row = |index: usize| {
        let [work, sex, pay] = [["gov", "own"][index % 2], ["f", "m", "x"][index % 3], ["low", "high"][index / 3 % 2]];
        format!("{}.5,{work},{sex},{pay},note {index}", 39 + index % 7)
    };
    fixture.write("adult.csv", rows(60, row));
    let text = starter(&fixture, "adult.csv");
    assert!(text.contains("header = false") && text.contains("Predicts 4 from"), "{text}");
}

#[test]
fn an_archive_s_test_arrays_are_no_features() {
    let fixture = Fixture::new();
    let names = ["train_images", "train_labels", "test_images", "test_labels"];
    let row = |index: usize| {
        format!("|{} 0.5 {index} |{} {} |{} 1 2 |{} 0", names[0], names[1], index % 2, names[2], names[3])
    };
    fixture.write("all.ctf", rows(30, row));
    fixture.expect(0, "data all.ctf --out all.npz", &[]);
    let text = starter(&fixture, "all.npz");
    assert!(text.contains("Predicts train_labels") && !text.contains("test_images"), "{text}");
}
