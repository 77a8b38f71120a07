//! Runs the examples of a page, in their order, in a folder that starts empty.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tallow::experiment::templates;
use toml_edit::{DocumentMut, Item, Table};

use crate::page::Example;

/// Blocks that only show something.
const NOT_RUN: [&str; 6] = ["text", "json", "yaml", "python", "rust", "powershell"];
/// Where a whole experiment goes, unless its fence names a folder.
const FOLDER_OF_WHOLE: &str = "example";

/// Stops at the first example that fails.
pub fn run(examples: &[Example]) -> Result<(), String> {
    let session = Session(tempfile::tempdir().unwrap());
    fs::create_dir(session.path("work")).unwrap();
    examples.iter().try_for_each(|example| {
        session.run(example).map_err(|why| format!("```{}\n{}```\n{why}", example.fence, example.text))
    })
}

struct Session(tempfile::TempDir);

impl Session {
    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, Example { fence, text }: &Example) -> Result<(), String> {
        match Vec::from_iter(fence.split_whitespace())[..] {
            ["sh"] => self.execute(Command::new("bash").args(["-e", "-o", "pipefail", "-c", text])),
            ["toml"] => self.check(text, None, "shown.toml"),
            ["toml", folder] => self.check(text, Some(folder), "shown.toml"),
            ["toml", folder, "save"] => self.check(text, Some(folder), "experiment.toml"),
            [_, "no-run"] => Ok(()),
            [language] if NOT_RUN.contains(&language) => Ok(()),
            _ => Err(format!("a block must be fenced as `sh`, `sh no-run`, `toml` or one of {NOT_RUN:?}")),
        }
    }

    fn execute(&self, command: &mut Command) -> Result<(), String> {
        let (program, others) = (crate::program(), std::env::var_os("PATH").unwrap_or_default());
        let path = program.parent().map(PathBuf::from).into_iter().chain(std::env::split_paths(&others));
        command.env("PATH", std::env::join_paths(path).unwrap()).env("SOURCE", crate::root());
        // No example touches the reader's own files.
        command.envs(["HOME", "XDG_DATA_HOME", "TALLOW_CACHE"].map(|name| (name, self.path("home"))));
        let output = command.current_dir(self.path("work")).output().unwrap();
        if output.status.success() {
            return Ok(());
        }
        Err(format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)))
    }

    /// Writes the experiment that `text` stands for under the name `file`, and has Tallow check it.
    fn check(&self, text: &str, folder: Option<&str>, file: &str) -> Result<(), String> {
        let (folder, text) = if text.contains("input(") {
            (self.path("work").join(folder.unwrap_or(FOLDER_OF_WHOLE)), text.into())
        } else {
            let folder = self.experiment(folder.unwrap_or(templates::DEFAULT))?;
            let text = laid_over(&folder, text)?;
            (folder, text)
        };
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(file), text).unwrap();
        self.execute(Command::new(crate::program()).arg("check").arg(folder.join(file)))
    }

    /// The folder of this name that the page has made, or else a copy of the template.
    fn experiment(&self, name: &str) -> Result<PathBuf, String> {
        let (own, copy) = (self.path("work").join(name), self.path("templates").join(name));
        if own.exists() {
            return Ok(own);
        }
        if !copy.exists() {
            templates::named(name).and_then(|template| template.create(&copy)).map_err(|error| error.to_string())?;
        }
        Ok(copy)
    }
}

fn laid_over(folder: &Path, fragment: &str) -> Result<String, String> {
    let mut whole: DocumentMut = fs::read_to_string(folder.join("experiment.toml")).unwrap().parse().unwrap();
    lay_over(&mut whole, fragment.parse::<DocumentMut>().map_err(|error| error.to_string())?.as_table());
    Ok(whole.to_string())
}

/// Tables under headers are merged. Any other key replaces the old one.
fn lay_over(old: &mut Table, new: &Table) {
    for (key, item) in new {
        match (old.get_mut(key), item) {
            (Some(Item::Table(old)), Item::Table(new)) if !new.is_dotted() => lay_over(old, new),
            _ => drop(old.insert(key, item.clone())),
        }
    }
}
