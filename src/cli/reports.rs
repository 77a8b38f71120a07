//! What `train` and `compare` leave for a CI system.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::Exit;
use super::output::diagnose;
use crate::compare::export;
use crate::compare::gate::{self, Check};
use crate::compare::table::Table;
use crate::data::Format;
use crate::diag::{Error, Result, Severity};
use crate::run::files::{cannot_write, check_replaceable};

#[derive(clap::Args)]
#[command(next_help_heading = "Reports for CI")]
pub(super) struct Reports {
    /// Write the checks as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Add the table and the checks to a Markdown file, such as $GITHUB_STEP_SUMMARY
    #[arg(long, value_name = "FILE")]
    summary: Option<PathBuf>,
}

impl Reports {
    pub fn are_wanted(&self) -> bool {
        self.junit.is_some() || self.summary.is_some()
    }

    /// Fails if a report would go into some other file. That is best known before hours of training.
    pub fn check_paths(&self) -> Result<()> {
        self.junit.iter().try_for_each(|path| check_replaceable(path, |start| start.contains("<testsuite")))?;
        let is_data = |path: &&PathBuf| Format::of(path).is_some_and(|format| format != Format::Text);
        self.summary
            .iter()
            .filter(is_data)
            .try_for_each(|path| check_replaceable(path, |start| start.starts_with("### ")))
    }

    /// Writes the reports, and names the checks that fail.
    pub fn conclude(&self, table: &Table, checks: &[Check]) -> Result<Exit> {
        if let Some(path) = &self.junit {
            export::save(path, |file| file.write_all(gate::junit(checks).as_bytes()))?;
        }
        if let Some(path) = &self.summary {
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            let file = folder.and_then(|()| File::options().append(true).create(true).open(path));
            file.and_then(|mut file| file.write_all(gate::summary(table, checks).as_bytes()))
                .map_err(cannot_write(path))?;
        }
        let failure = |check: &Check| {
            Error::input(format!("`{}` fails the check \"{}\": {}", check.subject, check.name, check.detail))
        };
        let failures =
            Vec::from_iter(checks.iter().filter(|check| !check.holds).flat_map(|check| failure(check).diagnostics));
        diagnose(Severity::Error, &failures);
        Ok(if failures.is_empty() { Exit::Done } else { Exit::Unmet })
    }
}
