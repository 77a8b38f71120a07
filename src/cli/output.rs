//! Writing to the standard streams, which may be closed pipes.

use std::fmt::Display;
use std::io::{self, Write};

use crate::compare::export;
use crate::compare::table::Table;
use crate::diag::{Diagnostic, Error, Result, Severity};
use crate::format;

/// Writes a line to standard error. A message that nobody reads must not end a run.
pub(super) fn say(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(super) fn diagnose(severity: Severity, diagnostics: &[Diagnostic]) {
    let colour = console::colors_enabled_stderr();
    for (index, diagnostic) in diagnostics.iter().enumerate() {
        say(format_args!("{}{}", if index > 0 { "\n" } else { "" }, diagnostic.render(severity, colour)));
    }
}

/// Writes to standard output. Returns false if its reader has had enough, as `head` does.
pub(super) fn print(text: impl AsRef<[u8]>) -> Result<bool> {
    match io::stdout().write_all(text.as_ref()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::run(format!("cannot write the result: {error}"))),
    }
}

/// A table of runs. On a terminal, the last columns of numbers make way if it would not fit.
pub(super) fn fitted(table: &Table) -> String {
    let width = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let (mut places, mut text) = (Vec::from_iter(0..table.columns.len()), export::plain(table));
    let numeric =
        |places: &[usize]| Vec::from_iter(places.iter().copied().filter(|&place| table.columns[place].is_numeric()));
    while let [_, _, .., last] = numeric(&places)[..]
        && text.lines().any(|line| console::measure_text_width(line) > width)
    {
        places.retain(|&place| place != last);
        text = export::plain(&table.clone().narrowed(&places));
    }
    match table.columns.len() - places.len() {
        0 => text,
        left_out => format!("{text}({left_out} more columns do not fit; `| less -S` shows all)\n"),
    }
}

pub(super) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(|error| Error::run(error.to_string()))?;
    print(json + "\n").map(drop)
}

/// Prints rows in columns, of which the first `left` are aligned left and the rest right.
pub(super) fn print_table<const N: usize>(rows: &[[String; N]], left: usize) -> Result<()> {
    let mut lines = Vec::from_iter(rows.iter().map(|row| row.to_vec()));
    format::align(&mut lines, |column| column >= left);
    print(format::columns(&lines)).map(drop)
}
