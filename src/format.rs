//! Figures, paths and text, worded for people.

use std::path::{Path, PathBuf};

use console::{Alignment, measure_text_width, pad_str};

use crate::run::files::shell_word;

/// One huge cell must not make every line of its table as long.
const WIDEST_PADDED: usize = 1000;
const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file's text with plain line feeds, and no byte order mark.
pub fn editable(content: &str) -> String {
    content.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n")
}

/// `text` with the line ends and the byte order mark of a file's `content`.
pub fn in_style_of(content: &str, text: &str) -> String {
    let mark = if content.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { "" };
    let line_end = if content.contains("\r\n") { "\r\n" } else { "\n" };
    format!("{mark}{}", editable(text).replace('\n', line_end))
}

/// The shortest text for a round number, without the noise of binary fractions.
pub fn round(value: f64) -> String {
    let value: f64 = format!("{value:.9e}").parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { (value + 0.0).to_string() } else { format!("{value:e}") }
}

/// To two digits, for a figure of which only the size matters: `0.031`, `2.4e-7`.
pub fn brief(value: f64) -> String {
    let text = format!("{value:.1e}");
    if value == 0.0 || (0.00995..995.0).contains(&value.abs()) { round(text.parse().unwrap_or(value)) } else { text }
}

/// `value` divided down to below 1000, with the prefix that makes up for it.
pub fn scaled(value: f64) -> (f64, &'static str) {
    let units = [(1e12, " T"), (1e9, " G"), (1e6, " M"), (1e3, " k")];
    let (unit, prefix) = units.into_iter().find(|&(unit, _)| value.abs() >= unit * 0.9995).unwrap_or((1.0, ""));
    (value / unit, prefix)
}

/// Such as `650`, `4.16 k` or `314 k`.
pub fn count(value: f64) -> String {
    match scaled(value) {
        (value, "") => format!("{value:.0}"),
        (value @ ..9.995, prefix) => format!("{value:.2}{prefix}"),
        (value @ ..99.95, prefix) => format!("{value:.1}{prefix}"),
        (value, prefix) => format!("{value:.0}{prefix}"),
    }
}

/// Such as `182,000`.
pub fn exact(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// Such as `270 samples`, or `4,274 samples in 270 sequences`.
pub fn amount(samples: u64, sequences: u64) -> String {
    let in_sequences = if sequences == samples { String::new() } else { format!(" in {} sequences", exact(sequences)) };
    format!("{} samples{in_sequences}", exact(samples))
}

/// Such as `1 run` or `1,200 runs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", exact(count as u64), if count == 1 { "" } else { "s" })
}

/// Pads the cells of each column to one width on a terminal: at their left if the column `is_numeric`.
pub fn align(lines: &mut [Vec<String>], is_numeric: impl Fn(usize) -> bool) {
    for column in 0..lines.first().map_or(0, Vec::len) {
        let width = lines.iter().map(|line| measure_text_width(&line[column])).max().unwrap_or(0).min(WIDEST_PADDED);
        let side = if is_numeric(column) { Alignment::Right } else { Alignment::Left };
        lines.iter_mut().for_each(|line| line[column] = pad_str(&line[column], width, side, None).into_owned());
    }
}

/// The text of a table whose cells are aligned.
pub fn columns(lines: &[Vec<String>]) -> String {
    lines.iter().map(|line| format!("{}\n", line.join("  ").trim_end())).collect()
}

/// A class or token, quoted if it would not show otherwise.
pub fn class_name(name: &str) -> String {
    if name.trim().is_empty() || name.contains(char::is_control) { format!("{name:?}") } else { name.into() }
}

/// A part of a whole, to the nearest percent.
pub fn share(share: f32) -> String {
    format!("{:.0} %", 100.0 * share)
}

/// Progress, which reads 100 only at the end.
pub fn percent(fraction: f64) -> String {
    format!("{:.0} %", (100.0 * fraction).floor())
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds < 9.95 => format!("{seconds:.1} s"),
        whole @ ..60 => format!("{whole} s"),
        whole @ ..3600 => format!("{} min {} s", whole / 60, whole % 60),
        whole => format!("{} h {} min", whole / 3600, whole / 60 % 60),
    }
}

/// `path`, with `~` for the home folder.
pub fn path(path: &Path) -> String {
    match below_home(path) {
        Some(rest) => Path::new("~").join(rest).display().to_string(),
        None => path.display().to_string(),
    }
}

/// The reverse of [`path`].
pub fn typed_path(text: &str) -> PathBuf {
    let path = Path::new(text.trim());
    path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest))).unwrap_or_else(|| path.into())
}

/// `path` as one word of a shell command.
pub fn shell_path(path: &Path) -> String {
    below_home(path).map_or_else(|| shell_word(path), |rest| format!("~/{}", shell_word(rest)))
}

/// The last part of `path`.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

fn below_home(path: &Path) -> Option<&Path> {
    path.strip_prefix(dirs::home_dir().filter(|_| cfg!(unix))?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(word: fn(f64) -> String, cases: &[(f64, &str)]) {
        for &(value, expected) in cases {
            assert_eq!(word(value), expected);
        }
    }

    #[test]
    fn figures_read_well() {
        check(round, &[(0.1 + 0.2, "0.3"), (-0.0, "0"), (2e-6, "2e-6"), (1500.0, "1500")]);
        check(count, &[(650.0, "650"), (4160.0, "4.16 k"), (314_000.0, "314 k"), (999_900.0, "1.00 M")]);
        check(brief, &[(0.0312, "0.031"), (2.44e-7, "2.4e-7"), (0.0, "0"), (f64::NAN, "NaN"), (-123.0, "-120")]);
        check(duration, &[(4.14, "4.1 s"), (59.7, "1 min 0 s"), (3725.0, "1 h 2 min")]);
    }

    #[cfg(unix)]
    #[test]
    fn wide_letters_keep_columns_straight() {
        let mut lines = [["基準", "1"], ["wider", "20"]].map(|line| Vec::from(line.map(String::from)));
        align(&mut lines, |column| column == 1);
        assert_eq!(columns(&lines), "基準    1\nwider  20\n");
    }

    #[test]
    fn a_path_stays_one_word_of_a_command() {
        let path = "/data/it's $(mine); ok";
        assert_eq!(shlex::split(&shell_path(Path::new(path))).unwrap(), [path]);
    }
}
