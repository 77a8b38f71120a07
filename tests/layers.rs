//! Imports point down the layers. Cargo cannot check that within one package, so this does.

use std::path::{Path, PathBuf};

/// From the bottom. A module may use those of earlier layers, and within its own layer those named before it.
const LAYERS: &[&[&str]] = &[
    &["diag", "dtype", "seed", "minibatch", "metrics", "settings", "shell", "syntax"],
    &["data"],
    &[
        "kernels",
        "workers",
        "graph",
        "ops",
        "autodiff",
        "plan",
        "functions",
        "network",
        "cntk",
        "onnx",
        "learn",
        "engine",
    ],
    &["generate", "train", "run", "inspect", "format", "experiment", "compare"],
    &["gui", "cli"],
];

/// Readers and the engine meet only in the trainer.
const STRANGERS: (usize, usize) = (2, 1);

/// Each of these crates is the business of some modules alone.
const CONFINED: &[(&str, &[&str])] = &[
    ("egui", &["gui"]),
    ("eframe", &["gui"]),
    ("clap", &["cli"]),
    ("fearless_simd", &["kernels", "data"]),
    ("cudarc", &["kernels"]),
    ("mpi", &["workers"]),
];

fn place(module: &str) -> Option<(usize, usize)> {
    LAYERS
        .iter()
        .enumerate()
        .find_map(|(layer, modules)| Some((layer, modules.iter().position(|&other| other == module)?)))
}

fn files(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then(|| path.into())),
    }
}

fn violations(module: &str, source: &str) -> Vec<String> {
    let own = place(module).unwrap_or_else(|| panic!("give `{module}` a place among the layers"));
    let code: String = source.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let name = |rest: &str| {
        rest.split(|next: char| !next.is_alphanumeric() && next != '_').next().unwrap_or_default().to_owned()
    };
    let is_forbidden = |used: &String| place(used).is_none_or(|other| other > own || (own.0, other.0) == STRANGERS);
    let foreign =
        CONFINED.iter().filter(|(library, homes)| !homes.contains(&module) && code.contains(&format!("{library}::")));
    code.split("crate::")
        .skip(1)
        .map(name)
        .filter(is_forbidden)
        .chain(foreign.map(|(library, _)| library.to_string()))
        .collect()
}

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for file in files(&root) {
        let top = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_string_lossy();
        let module = top.trim_end_matches(".rs");
        if !["lib", "main"].contains(&module) {
            let found = violations(module, &std::fs::read_to_string(&file).unwrap());
            assert!(found.is_empty(), "{} uses {found:?}", file.display());
        }
    }
}

#[test]
fn an_import_that_points_up_is_noticed() {
    assert_eq!(violations("graph", "use crate::kernels::Func; use crate::plan::Plan;"), ["plan"]);
    assert_eq!(violations("engine", "use crate::data::Loader; use egui::Ui;"), ["data", "egui"]);
}
