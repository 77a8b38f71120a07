//! Input that is made to hurt: what once broke a parser, and files beyond the limits of `docs/limits.md`.

#[cfg(unix)]
mod limits;
mod parsers;

use std::fs;

/// `findings/` has a folder for each fuzz target, with the inputs that once broke it.
#[test]
fn what_once_broke_a_parser_stays_mended() {
    let folders = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hostile/findings")).unwrap();
    for folder in folders.map(Result::unwrap) {
        for file in fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path()) {
            println!("{}", file.display());
            parsers::feed(&folder.file_name().to_string_lossy(), &fs::read(file).unwrap());
        }
    }
}
