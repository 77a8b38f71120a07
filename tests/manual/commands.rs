//! The commands and options that `--help` lists, held against those that the pages name.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

pub static COMMANDS: LazyLock<Commands> = LazyLock::new(Commands::ask);

/// Each command's options. Those of `tallow` itself stand under the empty name.
pub struct Commands(BTreeMap<String, Vec<String>>);

impl Commands {
    fn ask() -> Self {
        let overview = help("");
        let rows = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = rows.map_while(|row| row.split_whitespace().next()).filter(|name| *name != "help").chain([""]);
        let own_options = |name: &str| {
            let text = help(name);
            let rows = text.lines().filter(|line| line.trim_start().starts_with('-'));
            rows.filter_map(|row| options(row).next()).map(String::from).collect()
        };
        Self(names.map(|name| (name.into(), own_options(name))).collect())
    }

    /// What `code` gives to `tallow` that it does not know.
    pub fn unknown_in(&self, code: &str) -> Vec<String> {
        // A path to the binary is an argument of some other program.
        let joined = code.replace("\\\n", " ").replace("/tallow ", " ");
        let commands = joined.split(['\n', '#', '&', ';']);
        commands
            .filter_map(|command| command.split_once("tallow "))
            .flat_map(|(_, call)| self.unknown_in_call(call))
            .collect()
    }

    fn unknown_in_call(&self, call: &str) -> Vec<String> {
        let name = call.split(' ').next().filter(|word| word.chars().all(char::is_lowercase)).unwrap_or_default();
        let Some(known) = self.0.get(name) else { return vec![format!("there is no command `tallow {name}`")] };
        let unknown = options(call).filter(|option| !known.iter().any(|own| own == option));
        unknown.map(|option| format!("`tallow {name}` has no option `{option}`")).collect()
    }

    /// The commands and options that `code` never names.
    pub fn absent_from(&self, code: &str) -> Vec<String> {
        let commands = self.0.keys().map(|name| format!("tallow {name}")).filter(|command| !code.contains(command));
        let absent = self.0.values().flatten().filter(|&option| !options(code).any(|named| named == option));
        commands.chain(absent.cloned()).collect()
    }
}

fn help(command: &str) -> String {
    let output = Command::new(crate::program()).args(command.split_whitespace()).arg("--help").output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

fn options(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '-').filter(|word| word.starts_with("--"))
}
