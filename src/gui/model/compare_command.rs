//! The commands that do what the Compare tab shows.

use std::path::PathBuf;

use super::State;
use super::comparison::{Choices, Comparison, Page};
use super::preferences::Tab;
use crate::format;

impl State {
    /// The command for the page of the Compare tab that is in sight.
    pub(super) fn comparing_command(&self) -> Option<String> {
        let folder = self.selected.as_ref().filter(|_| self.tab() == Tab::Compare)?;
        match self.comparison.choices.page {
            Page::Runs => self.comparison.sheet.has_runs().then(|| self.compare_command(&[])),
            Page::Sweep => Some(self.command("sweep", self.sweep().map_or(folder, |sweep| &sweep.folder))),
        }
    }

    /// The command that makes the table in sight, of just these `runs` if there are any.
    pub fn compare_command(&self, runs: &[PathBuf]) -> String {
        let Comparison { choices: Choices { layout, shows_all, .. }, sheet, .. } = &self.comparison;
        let others = self.charted().filter(|(experiment, _)| !self.is_selected(experiment)).map(|(_, run)| &run.folder);
        let paths: Vec<&PathBuf> = match runs {
            [] if *shows_all => self.roots.iter().collect(),
            [] => self.selected.iter().chain(others).collect(),
            runs => runs.iter().collect(),
        };
        let mut words = Vec::from_iter(paths.iter().map(|path| format::shell_path(path)));
        words.extend(sheet.is_grouped.then(|| "--group".into()));
        if runs.is_empty() {
            words.extend((!layout.filter.trim().is_empty()).then(|| flag("filter", layout.filter.trim())));
            for (column, is_reversed) in layout.sort.iter().filter(|(column, _)| sheet.columns.contains(column)) {
                words.extend([flag("sort", column)].into_iter().chain(is_reversed.then(|| "--reverse".into())));
            }
        }
        format!("tallow compare {}", words.join(" "))
    }
}

/// An option with its value, as words of a shell command.
pub fn flag(name: &str, value: &str) -> String {
    format!("--{name}{}{}", if value.starts_with('-') { '=' } else { ' ' }, crate::shell::word(value))
}
