//! The README and `docs/` are true: their examples run, their links lead somewhere, and their commands exist.
//!
//! Each page is a test. `docs/architecture.md` says how to write examples. `TALLOW` may name another binary to try.

mod commands;
mod page;
mod session;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::commands::COMMANDS;
use crate::page::Page;

/// Pages with one mistake each, and a part of what is said about it.
const MISTAKEN: [(&str, &str); 8] = [
    ("```sh\ntallow eval nothing\ntrue\n```", "nothing"),
    ("```sh no-run\ntallow train digits --sed 1\n```", "--sed"),
    ("Use `tallow trian`.", "trian"),
    ("```toml\n[training]\nepoch = 1\n```", "epoch"),
    ("```toml\n[network]\nx = \"input([2])\"\ny = \"dens(x, 2)\"\n```", "dens"),
    ("```bash\ntrue\n```", "bash"),
    ("[gone](gone.md)", "gone.md"),
    ("# Here\n[there](#there)", "#there"),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn program() -> PathBuf {
    std::env::var_os("TALLOW").map_or_else(|| env!("CARGO_BIN_EXE_tallow").into(), PathBuf::from)
}

/// Their paths within the repository.
fn chapters() -> Vec<String> {
    let names = std::fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| format!("docs/{}", name.display())).filter(|name| name.ends_with(".md")).collect()
}

fn mistakes(page: &Page) -> Vec<String> {
    let unknown = page.code.iter().flat_map(|code| COMMANDS.unknown_in(code));
    page.broken_links().chain(unknown).chain(session::run(&page.examples).err()).collect()
}

fn unless_empty(mistakes: Vec<String>) -> Result<(), Failed> {
    if mistakes.is_empty() { Ok(()) } else { Err(mistakes.join("\n").into()) }
}

fn nothing_is_left_out() -> Result<(), Failed> {
    let index = Page::read(&root().join("README.md")).links;
    let unlisted = chapters().into_iter().filter(|name| !index.contains(name));
    let code = Vec::from_iter(chapters().iter().flat_map(|name| Page::read(&root().join(name)).code));
    let undescribed = COMMANDS.absent_from(&code.join("\n")).into_iter().map(|name| format!("no page has `{name}`"));
    unless_empty(unlisted.map(|name| format!("the README has no link to {name}")).chain(undescribed).collect())
}

fn mistakes_are_noticed() -> Result<(), Failed> {
    let is_missed = |(text, part): &&(&str, &str)| !mistakes(&Page::parse(root(), text)).concat().contains(part);
    unless_empty(MISTAKEN.iter().filter(is_missed).map(|(text, _)| format!("this passed:\n{text}")).collect())
}

fn main() -> ExitCode {
    let pages = chapters().into_iter().chain(["README.md".into()]);
    let trial =
        |name: String| Trial::test(name.clone(), move || unless_empty(mistakes(&Page::read(&root().join(name)))));
    let others = [
        Trial::test("nothing_is_left_out", nothing_is_left_out),
        Trial::test("mistakes_are_noticed", mistakes_are_noticed),
    ];
    // The examples are written for a POSIX shell.
    let trials = pages.map(trial).chain(others).map(|trial| trial.with_ignored_flag(cfg!(windows)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
