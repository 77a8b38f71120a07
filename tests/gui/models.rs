//! A model that CNTK saved, from the drop to the export.

use eframe::egui::{Key, Modifiers};

use crate::user::User;

#[test]
fn a_dropped_model_shows_its_graph_and_weights_and_exports() {
    let mut user = User::with_no_folder();
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(include_bytes!("../cntk/models.zip"))).unwrap();
    let file = user.home.path().join("tagger.model");
    std::io::copy(&mut archive.by_name("tagger/saved.model").unwrap(), &mut std::fs::File::create(&file).unwrap())
        .unwrap();
    user.drops(file);
    user.sees("Node embed");
    assert!(user.text().contains("lstm(embed, 4)"));
    user.presses(Modifiers::COMMAND, Key::Num5);
    user.sees("Weights rec.H");

    user.clicks("Export as ONNX…");
    user.clicks("Nodes to export");
    user.types("emebd");
    user.clicks("Export");
    user.sees("did you mean");
    user.clicks("Nodes to export");
    user.presses(Modifiers::COMMAND, Key::A);
    user.types("embed, out");
    user.presses(Modifiers::NONE, Key::Enter);
    user.sees("It takes");
    assert!(user.home.path().join("tagger/model.onnx").is_file());
}

#[test]
fn a_dropped_file_that_is_only_named_like_a_model_leaves_nothing() {
    let mut user = User::with_no_folder();
    let file = user.home.path().join("page.model");
    std::fs::write(&file, "<html>").unwrap();
    user.drops(file);
    user.sees("web page");
    assert!(!user.home.path().join("page").exists());
}
