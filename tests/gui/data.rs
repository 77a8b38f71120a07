//! From a file to a first model, and checking new data.

use std::fs;
use std::path::PathBuf;

use tallow::run::{self, Run};

use crate::user::{DATA, EXPERIMENT, User};

/// Sixty rows, in which `size` tells the `kind`.
fn table() -> String {
    let row =
        |row: usize| format!("{},{},{}\n", ["oak", "elm", "elm"][row % 3], row % 3 * 10 + row % 7, ["n", "s"][row % 2]);
    format!("kind,size,side\n{}", (0..60).map(row).collect::<String>())
}

fn written(user: &User, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = user.home.path().join(name);
    fs::write(&path, content).unwrap();
    path
}

fn at_data_tab(text: &str, file: &str, content: &str) -> User {
    let mut user = User::with_no_folder();
    fs::write(user.path("experiment.toml"), text).unwrap();
    fs::write(user.path(file), content).unwrap();
    user.drops(user.path(""));
    user.clicks("Data");
    user
}

#[test]
fn a_dropped_table_becomes_a_model_with_a_validation_curve() {
    let mut user = User::with_no_folder();
    user.drops(written(&user, "trees.csv", table()));
    user.chooses("Predict", "kind");
    user.sees("trees.csv --label=kind");
    user.clicks("Create and train");
    user.sees("Chart of error by step: run 1 (train, validation, test)");
    let run = Run::open(&run::list(&user.home.path().join("trees"))[0]).unwrap();
    assert!(fs::read_to_string(run.folder.join("experiment.toml")).unwrap().contains("Predicts kind from trees.csv"));
}

#[test]
fn a_dropped_folder_of_images_is_shown_as_pictures() {
    let mut user = User::with_no_folder();
    let photos = user.home.path().join("photos");
    for (class, grey, number) in
        [("dark", 20), ("light", 230)].into_iter().flat_map(|(a, b)| (0..8).map(move |n| (a, b, n)))
    {
        fs::create_dir_all(photos.join(class)).unwrap();
        let image = image::GrayImage::from_pixel(10, 10, image::Luma([grey + number]));
        image.save(photos.join(class).join(format!("{class}{number}.png"))).unwrap();
    }
    user.drops(photos);
    user.clicks("Create");
    user.sees(".png, label light");
    fs::write(user.home.path().join("photos/dark/dark9.png"), "no picture").unwrap();
    user.clicks("Problems");
    user.clicks("Read again");
    user.sees("1 bad row");
    user.sees("dark9.png");
    user.clicks("Add a transform to features");
    user.clicks("flip");
    user.fills("features transform 3: Probability", "1");
    user.clicks("Move features transform 3 up");
    user.clicks("Save");
    let file = user.home.path().join("photos-2/experiment.toml");
    let expected = "{ kind = \"flip\", probability = 1 },\n  { kind = \"scale\" },\n  # { kind";
    user.waits(expected, |_| fs::read_to_string(&file).unwrap().contains(expected));
}

#[test]
fn a_dropped_file_with_a_bad_row_names_it_and_can_go_without_it() {
    let mut user = User::with_no_folder();
    user.drops(written(&user, "points.ctf", DATA.repeat(10) + "|x 1 |y 1 0\n"));
    user.clicks("Create");
    user.sees("points.ctf, line 41");
    user.clicks("Skip bad rows");
    user.clicks("Create");
    user.sees("Sample points.ctf:");
    assert_eq!(user.value_of("train: Bad rows allowed"), "1");
}

#[test]
fn the_data_tab_shows_minibatches_statistics_and_bad_rows() {
    let mut user = at_data_tab(EXPERIMENT, "data.ctf", &format!("{DATA}|x 3 oops |y 1 0\n|x 0 3 |y 1 0\n"));
    user.sees("--reader train");
    user.clicks("test");
    user.sees("Sample data.ctf:1, y 0");
    user.clicks("Next minibatch");
    user.sees("Sample data.ctf:4, y 1");
    assert!(!user.shows("Sample data.ctf:1,"));
    user.clicks("Statistics");
    user.sees("60.0 %");
    user.clicks("Problems (2)");
    for problem in ["data.ctf, line 5", "which training refuses", "also stand in the training data"] {
        user.sees(problem);
    }
    user.clicks("Skip bad rows");
    user.sees("1 bad row, which training skips");

    fs::write(user.path("data.ctf"), DATA).unwrap();
    user.clicks("train");
    user.sees("No bad rows");
}

#[test]
fn sequences_are_shown_as_text_with_their_lengths() {
    let text =
        "[network]\ntext = 'input(sparse=true, sequence=true)'\nlabel = 'input()'\n[readers.train]\npath = 'a.txt'";
    let mut user = at_data_tab(text, "a.txt", "good\tvery fine\nbad\tnot at all fine\n");
    user.sees("Sample a.txt:2, text not at all fine, label bad");
    user.clicks("Statistics");
    user.sees("Lengths from 2 to 4, 3.0 on average");
}

#[test]
fn readers_are_set_up_by_form_and_by_drop() {
    let text = "[network]\nx = 'input()'\nkind = 'input()'\n\n[readers.train]  # all trees\npath = 'trees.csv'\n";
    let mut user = at_data_tab(text, "trees.csv", &table());
    user.sees("the table has no column `x`");
    // Until the columns are known, their control is a text box.
    user.sees("Choose x: Field");
    user.chooses("x: Columns", "size");
    user.clicks("Samples");
    user.sees("60 samples");
    user.clicks("Add a reader");
    user.clicks("Split validation data off the training data");
    user.fills("validation: Fraction", "0.25");
    user.sees("15 samples");
    let with_columns = format!("{text}streams.x.columns = [\"size\"]\n\n[readers.validation]\n");
    user.saves_as(&format!("{with_columns}from = \"train\"\nfraction = 0.25\n"));

    user.drops(written(&user, "more.csv", "size,kind\n3,oak\n"));
    user.clicks("Use as validation data");
    user.sees("Sample more.csv:2, kind oak");
    user.saves_as(&format!("{with_columns}path = \"../more.csv\"\nlike = \"train\"\n"));
}

#[test]
fn a_clean_reader_leads_to_the_bad_rows_of_another() {
    let text = EXPERIMENT.replace("test]\npath = \"data.ctf", "test]\npath = \"other.ctf");
    let mut user = at_data_tab(&text, "other.ctf", "|x 5 5 |y 1 0\n|x 5 |y 1 0\n");
    user.clicks("Problems");
    user.clicks("Show those of test");
    user.sees("other.ctf, line 2");
}

#[test]
fn looking_at_the_data_starts_no_download() {
    let file = format!("path = 'far.ctf'\nurl = 'file:nowhere'\nsha256 = '{}'", "0".repeat(64));
    let mut user = at_data_tab(&EXPERIMENT.replace("path = \"data.ctf\"", &file), "other", "");
    user.sees("The data is not here yet");
}

#[test]
fn dropped_images_and_masks_are_shown_trained_and_inspected() {
    let mut user = User::with_no_folder();
    let pairs = user.home.path().join("pairs");
    for (folder, levels, number) in
        [("images", [30, 200]), ("masks", [0, 255])].into_iter().flat_map(|(a, b)| (0..8).map(move |n| (a, b, n)))
    {
        fs::create_dir_all(pairs.join(folder)).unwrap();
        let image = image::GrayImage::from_fn(8, 8, |x, y| image::Luma([levels[usize::from(x + y > number)]]));
        image.save(pairs.join(folder).join(format!("n{number}.png"))).unwrap();
    }
    user.drops(pairs);
    user.clicks("Create");
    user.sees(".png, mask of class 0 and class 1");
    user.clicks("Statistics");
    user.sees("2 classes, counted in pixels");

    let file = user.home.path().join("pairs-2/experiment.toml");
    let brief = fs::read_to_string(&file).unwrap().replace("epochs = 100", "epochs = 1");
    fs::write(file, brief.replace("width  = 16", "width = 2")).unwrap();
    user.clicks("Network");
    user.sees("[2, 8, 8]");
    user.clicks("Train");
    user.sees("run 1, finished");
    user.clicks("Inspect");
    user.clicks("Mistakes");
    user.sees("of 64 pixels wrong");
    user.sees("predicted of class");
}
