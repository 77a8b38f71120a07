//! The bundled experiments.

use tallow::experiment::{Checked, templates};

use crate::fixture::Fixture;

#[test]
fn every_bundled_folder_is_a_complete_template() {
    let folders = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/experiments")).unwrap();
    let names: Vec<_> = folders.map(|folder| folder.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(names.len(), templates::all().len());
    let fixture = Fixture::empty();
    for name in names {
        fixture.expect(0, &format!("new --template {name}"), &[]);
        assert_eq!(fixture.expect(0, &format!("check {name}"), &[]).stderr, "");
        let experiment = Checked::load(&fixture.path(&name), &[]).unwrap().experiment;
        assert!(!experiment.description.is_empty() && !experiment.expectations.is_empty(), "{name}");
        assert!(experiment.training.test_epochs.is_some(), "{name}");
        let readme = std::fs::read_to_string(fixture.path(&name).join("README.md")).unwrap_or_default();
        assert!((readme + &experiment.source.text).to_lowercase().contains("licence"), "{name} credits no data");
    }
}

#[test]
fn templates_with_their_own_data_meet_their_expectations() {
    let fixture = Fixture::empty();
    for template in templates::all().iter().filter(|template| !template.downloads) {
        template.create(&fixture.path(template.name)).unwrap();
        fixture.expect(0, &format!("train {}", template.name), &[]);
    }
}
