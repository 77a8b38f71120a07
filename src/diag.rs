//! What Tallow says about bad input: where, why and what to try.
//!
//! Code that finds a fault says what is wrong; the caller that knows the source attaches where. Both
//! front ends show the same [`Diagnostic`] values. A panic always means a bug of ours.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Lines longer than this are not quoted, since they would bury the message.
const LONGEST_QUOTED_LINE: usize = 2000;
/// Each takes a pass over its file to show, and nobody reads more.
pub const MOST_MISTAKES: usize = 100;
/// Comparing two names takes the square of their length.
const LONGEST_SUGGESTED_NAME: usize = 200;

/// A text file that is held in memory, so that diagnostics can quote it.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { path: path.into(), text: text.into() })
    }
}

/// A range of bytes in a [`Source`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Span {
    pub fn new(source: &Arc<Source>, bytes: Range<usize>) -> Self {
        let text = &source.text;
        let bytes = text.floor_char_boundary(bytes.start)..text.ceil_char_boundary(bytes.end.max(bytes.start));
        Self { source: source.clone(), bytes }
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.bytes.clone()]
    }

    /// The line on which the span starts, from 1.
    pub fn line(&self) -> usize {
        1 + self.source.text[..self.bytes.start].matches('\n').count()
    }

    fn is_quotable(&self) -> bool {
        self.source.text.lines().nth(self.line() - 1).is_none_or(|line| line.len() <= LONGEST_QUOTED_LINE)
    }
}

/// Where a fault lies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Span(Span),
    /// A file that is not held in memory, with a line from 1 if it has lines.
    File {
        path: PathBuf,
        line: Option<usize>,
    },
}

impl Place {
    pub fn path(&self) -> &Path {
        match self {
            Self::Span(span) => &span.source.path,
            Self::File { path, .. } => path,
        }
    }

    pub fn line(&self) -> Option<usize> {
        match self {
            Self::Span(span) => Some(span.line()),
            Self::File { line, .. } => *line,
        }
    }
}

/// One mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub message: String,
    pub place: Option<Place>,
    pub hint: Option<String>,
}

impl Diagnostic {
    /// The text for a terminal, with the source line quoted where it is known.
    pub fn render(&self, level: Severity, colour: bool) -> String {
        let level = match level {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group = Group::with_title(level.primary_title(&self.message));
        match &self.place {
            Some(Place::Span(span)) if span.is_quotable() => {
                let snippet = Snippet::source(&span.source.text).path(span.source.path.to_string_lossy());
                group = group.element(snippet.annotation(AnnotationKind::Primary.span(span.bytes.clone())));
            }
            Some(place) => {
                let origin = Origin::path(place.path().to_string_lossy());
                group = group.element(match place.line() {
                    Some(line) => origin.line(line),
                    None => origin,
                });
            }
            None => {}
        }
        let (renderer, hint) =
            (if colour { Renderer::styled() } else { Renderer::plain() }, Level::HELP.with_name("hint"));
        match &self.hint {
            Some(text) if self.place.is_some() => renderer.render(&[group.element(hint.message(text))]),
            // Rendered together, the two would have an empty margin between them.
            Some(text) => {
                [group, Group::with_title(hint.secondary_title(text))].map(|one| renderer.render(&[one])).join("\n")
            }
            None => renderer.render(&[group]),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

/// Whose fault an error is, which decides the exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Bad usage, experiment, model or data.
    Input,
    /// The run failed: it diverged, or lost a worker.
    Run,
    /// A file could not be written. The same work may succeed once there is room.
    Write,
}

/// One or more independent mistakes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub fault: Fault,
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    pub fn input(message: impl Into<String>) -> Self {
        let diagnostic = Diagnostic { message: message.into(), place: None, hint: None };
        Self { fault: Fault::Input, diagnostics: vec![diagnostic] }
    }

    pub fn run(message: impl Into<String>) -> Self {
        Self { fault: Fault::Run, ..Self::input(message) }
    }

    /// Succeeds if there is nothing to report. Only the first [`MOST_MISTAKES`] are kept.
    pub fn unless_empty(mut diagnostics: Vec<Diagnostic>) -> Result<()> {
        if diagnostics.len() > MOST_MISTAKES {
            diagnostics.splice(MOST_MISTAKES.., Self::input("there are more mistakes than these").diagnostics);
        }
        if diagnostics.is_empty() { Ok(()) } else { Err(Self { fault: Fault::Input, diagnostics }) }
    }

    /// Says what to try, where nothing says so yet.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        let hint = hint.into();
        self.edit(|diagnostic| _ = diagnostic.hint.get_or_insert_with(|| hint.clone()))
    }

    /// Hints at the known name that is nearest to `unknown`, or else lists the names if they are few.
    pub fn suggest<S: AsRef<str>>(self, unknown: &str, known: impl IntoIterator<Item = S>) -> Self {
        let known: Vec<S> = known.into_iter().collect();
        match nearest(unknown, known.iter().map(S::as_ref)) {
            Some(name) => self.hint(format!("did you mean `{name}`?")),
            None if (1..=16).contains(&known.len()) => self.hint(format!("the choices are {}", quoted(&known))),
            None => self,
        }
    }

    /// Says where, unless an inner caller knew better.
    pub fn at(self, span: impl Into<Option<Span>>) -> Self {
        span.into().into_iter().fold(self, |error, span| error.placed(&Place::Span(span)))
    }

    pub fn in_file(self, path: impl Into<PathBuf>) -> Self {
        self.placed(&Place::File { path: path.into(), line: None })
    }

    pub fn on_line(self, path: impl Into<PathBuf>, line: usize) -> Self {
        self.placed(&Place::File { path: path.into(), line: Some(line) })
    }

    /// Puts `context` and a colon before each message.
    pub fn within(self, context: impl fmt::Display) -> Self {
        self.edit(|diagnostic| diagnostic.message = format!("{context}: {}", diagnostic.message))
    }

    pub fn render(&self, colour: bool) -> String {
        let each: Vec<_> = self.diagnostics.iter().map(|one| one.render(Severity::Error, colour)).collect();
        each.join("\n\n")
    }

    fn placed(self, place: &Place) -> Self {
        self.edit(|diagnostic| _ = diagnostic.place.get_or_insert_with(|| place.clone()))
    }

    fn edit(mut self, change: impl FnMut(&mut Diagnostic)) -> Self {
        self.diagnostics.iter_mut().for_each(change);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Error {}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::run(format!("the engine failed: {error}"))
    }
}

/// Returns early with a formatted [`Fault::Input`] error.
macro_rules! bail {
    ($($message:tt)+) => { return Err($crate::diag::Error::input(format!($($message)+))) };
}
pub(crate) use bail;

/// A lock is poisoned by a panic, which is reported where it happened. Those who clean up after it still need the value.
pub(crate) fn locked<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The name among `known` that `unknown` is most likely a slip for.
pub fn nearest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let unknown = Some(unknown).filter(|name| name.len() <= LONGEST_SUGGESTED_NAME)?.to_lowercase();
    let distance = |name: &str| strsim::damerau_levenshtein(&unknown, &name.to_lowercase());
    let allowed = (unknown.len() / 3).max(1);
    let plausible = known.into_iter().filter(|name| name.len().abs_diff(unknown.len()) <= allowed);
    // Of equally near names, one that begins alike is the likelier.
    let ranked = plausible.map(|name| (distance(name), name.chars().next() != unknown.chars().next(), name));
    ranked.filter(|&(edits, ..)| edits <= allowed).min().map(|(.., name)| name)
}

/// Names in backticks, separated by commas.
pub fn quoted<S: AsRef<str>>(names: &[S]) -> String {
    names.iter().map(|name| format!("`{}`", name.as_ref())).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_place_quote_and_hint() {
        let source = Source::new("experiment.toml", "[network]\nh = \"rleu(x)\"\n");
        let error = Error::input("no function `rleu`").suggest("rleu", ["relu", "tanh"]).at(Span::new(&source, 15..19));
        let text = error.to_string();
        for part in ["experiment.toml:2:6", "h = \"rleu(x)\"", "^^^^", "hint: did you mean `relu`?"] {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn an_error_without_a_place_has_no_margin() {
        assert_eq!(Error::input("bad").hint("mend it").to_string(), "error: bad\nhint: mend it");
    }

    #[test]
    fn the_innermost_place_wins() {
        let error = Error::input("bad").on_line("train.csv", 7).in_file("experiment.toml");
        assert!(error.to_string().contains("train.csv:7"), "{error}");
    }
}
