//! `tallow desktop`: a launcher and its icon, where freedesktop.org's specifications have desktops look for them.

use std::path::{Path, PathBuf};

use super::output::say;
use crate::diag::{Error, Result};
use crate::run::files::{self, cannot_write};

const ENTRY: &str = include_str!("../../assets/tallow.desktop");
const ENTRY_FILE: &str = "applications/tallow.desktop";
const ICONS: [(&str, &[u8]); 2] = [
    ("icons/hicolor/scalable/apps/tallow.svg", include_bytes!("../../assets/icon.svg")),
    ("icons/hicolor/256x256/apps/tallow.png", include_bytes!("../../assets/icon.png")),
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Take it out of the menu again
    #[arg(long)]
    remove: bool,
}

pub(super) fn run(Args { remove }: Args) -> Result<()> {
    let shared = shared_folder()?;
    if remove {
        ICONS
            .map(|(name, _)| name)
            .iter()
            .chain([&ENTRY_FILE])
            .try_for_each(|name| files::remove(&shared.join(name)))?;
        say("Tallow is no longer in the menu of applications.");
        return Ok(());
    }
    if !cfg!(feature = "gui") {
        return Err(Error::input("this build of Tallow has no window for a menu to open"));
    }
    let program = std::env::current_exe().map_err(|error| Error::run(format!("cannot find this program: {error}")))?;
    let entry = entry(&program)?;
    for (name, bytes) in ICONS.into_iter().chain([(ENTRY_FILE, entry.as_bytes())]) {
        let path = shared.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&shared)).map_err(cannot_write(&path))?;
        files::write_atomically(&path, bytes)?;
    }
    say(format_args!("Wrote `{}` and its icons.", shared.join(ENTRY_FILE).display()));
    say("Tallow is now in the menu of applications. To take it out: tallow desktop --remove");
    Ok(())
}

fn shared_folder() -> Result<PathBuf> {
    if cfg!(any(windows, target_os = "macos")) {
        return Err(Error::input("this system has no desktop entries").hint("`tallow` opens the window"));
    }
    dirs::data_dir().ok_or_else(|| Error::input("there is no home folder").hint("set `HOME` or `XDG_DATA_HOME`"))
}

/// It names the program in full, since a desktop's `PATH` often lacks `~/.cargo/bin`.
fn entry(program: &Path) -> Result<String> {
    // The specification forbids `=`, and GLib finds no program whose path has an escaped `%`.
    let is_fit = |path: &&str| !path.contains(|letter: char| letter.is_control() || "=%".contains(letter));
    let path = program.to_str().filter(is_fit).ok_or_else(|| {
        let error = Error::input(format!("a desktop entry cannot name `{}`", program.display()));
        error.hint("move the program to a folder with a plainer name")
    })?;
    // An argument's escapes, each with its backslashes escaped again as a string's.
    let quoted =
        ['\\', '"', '`', '$'].iter().fold(path.to_owned(), |text, &mark| text.replace(mark, &format!("\\{mark}")));
    Ok(ENTRY.replace("Exec=tallow", &format!("Exec=\"{}\"", quoted.replace('\\', r"\\"))))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_path_of_the_program_stays_one_argument() {
        let cases = [
            ("/my apps/tallow", Some(r#"Exec="/my apps/tallow" %F"#)),
            (r#"/$a"\/tallow"#, Some(r#"Exec="/\\$a\\"\\\\/tallow" %F"#)),
            ("/a\nExec=b/tallow", None),
            ("/100%/tallow", None),
        ];
        for (program, expected) in cases {
            let entry = super::entry(program.as_ref()).unwrap_or_default();
            assert_eq!(entry.lines().find(|line| line.starts_with("Exec")), expected);
        }
    }
}
