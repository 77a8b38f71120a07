//! The `streams.INPUT` tables of a reader.

use std::collections::HashSet;

use super::{count, file, refuse, transform};
use crate::data::{Channels, Columns, FileSpec, Mark, Missing, ReaderSpec, StreamSpec};
use crate::diag::{Error, Result};
use crate::settings::{FromValue, Kind, OneOrMore, Value};

const CHANNELS: [(&str, Channels); 2] = [("rgb", Channels::Rgb), ("bgr", Channels::Bgr)];
const MISSING: [(&str, Missing); 5] = [
    ("error", Missing::Error),
    ("skip", Missing::Skip),
    ("mean", Missing::Mean),
    ("median", Missing::Median),
    ("previous", Missing::Previous),
];
const WIDEST_CONTEXT: usize = 1000;

/// A column or class, which may be written as a bare number.
struct Name(String);

impl FromValue for Name {
    const KIND: Kind = Kind::Text;

    fn from_value(value: &Value) -> Result<Self> {
        i64::from_value(value).map(|number| number.to_string()).or_else(|_| String::from_value(value)).map(Self)
    }
}

/// Names of which none repeats.
struct Names(Vec<String>);

impl FromValue for Names {
    const KIND: Kind = Kind::Names;

    fn from_value(value: &Value) -> Result<Self> {
        let names = if value.items().is_some() { Vec::from_value(value)? } else { vec![Name::from_value(value)?] };
        let names: Vec<String> = names.into_iter().map(|name| name.0).collect();
        let mut seen = HashSet::new();
        match names.iter().find(|name| !seen.insert(*name)) {
            Some(name) => Err(Error::input(format!("`{}` has `{name}` twice", value.name())).at(value.span())),
            None => Ok(Self(names)),
        }
    }
}

impl FromValue for Missing {
    fn from_value(value: &Value) -> Result<Self> {
        f64::from_value(value).map(Self::Value).or_else(|_| value.choice(&MISSING))
    }
}

impl FromValue for Mark {
    fn from_value(value: &Value) -> Result<Self> {
        let number = u64::from_value(value).ok().and_then(|number| number.try_into().ok()).map(Self::Number);
        let color = || {
            let text = String::from_value(value).ok()?;
            let digits = text.strip_prefix('#').filter(|it| it.len() == 6 && !it.starts_with('+'))?;
            let [_, red, green, blue] = u32::from_str_radix(digits, 16).ok()?.to_be_bytes();
            Some(Self::of_color([red, green, blue]))
        };
        number.or_else(color).ok_or_else(|| value.expected("a number from 0 to 65535, or a colour such as \"#ff8000\""))
    }
}

pub fn parse(value: &Value) -> Option<StreamSpec> {
    let mut table = value.table()?;
    table.offer("missing", &MISSING);
    table.describe::<Names>("columns");
    let stream = StreamSpec {
        input: value.key().into(),
        span: value.key_span(),
        file: file(&mut table),
        labels: table.get("labels"),
        field: table.get("field").map(|Name(name)| name),
        defines_minibatch_size: table.get_or("defines_minibatch_size", false),
        minibatch_limit: count(&mut table, "minibatch_limit"),
        columns: table.value("columns").and_then(|value| columns(&value)),
        categorical: table.get("categorical").map_or_else(Vec::new, |Names(names)| names),
        missing: table.get("missing").unwrap_or_default(),
        classes: table.get("classes").map(|Names(names)| names),
        ahead: table.get_or("ahead", 0),
        steps: count(&mut table, "steps"),
        context: table.value("context").and_then(|value| table.check(context(&value))).unwrap_or_default(),
        channels: table.choice("channels", &CHANNELS),
        transforms: table.value("transforms").map(|value| transform::parse_all(&value)).unwrap_or_default(),
        values: table.get::<Vec<_>>("values").into_iter().flatten().map(|OneOrMore(marks)| marks).collect(),
        ignore: table.value("ignore").and_then(|value| match value.items() {
            Some(_) => value.get(),
            None => value.get().map(|only| vec![only]),
        }),
    };
    let mut seen = HashSet::new();
    if let Some(mark) = stream.values.iter().chain(&stream.ignore).flatten().find(|&&mark| !seen.insert(mark)) {
        table.report(Error::input(format!("{mark} stands twice in `values` and `ignore`")));
    }
    match table.peek("columns") {
        Some(_) => refuse(&table, &["field", "classes", "labels"], "the stream is made of its `columns`"),
        None => refuse(&table, &["categorical"], "it picks some of the stream's `columns`"),
    }
    table.finish();
    Some(stream)
}

fn columns(value: &Value) -> Option<Columns> {
    let Some(mut table) = value.as_table() else { return value.get().map(|Names(names)| Columns::Only(names)) };
    let except = table.require("except");
    table.finish();
    except.map(|Names(names)| Columns::Except(names))
}

fn context(value: &Value) -> Result<[usize; 2]> {
    match OneOrMore::<usize>::from_value(value)?.0[..] {
        [both] if both <= WIDEST_CONTEXT => Ok([both, both]),
        [before, after] if before.max(after) <= WIDEST_CONTEXT => Ok([before, after]),
        _ => Err(value.expected(&format!("the frames on each side, or `[before, after]`, up to {WIDEST_CONTEXT}"))),
    }
}

/// `model` with the file of `own` if that is all it says, and else `own`.
pub fn over(own: &StreamSpec, model: StreamSpec) -> StreamSpec {
    let placed = |rest| StreamSpec { input: own.input.clone(), file: own.file.clone(), span: own.span.clone(), ..rest };
    let pattern = model.file.as_ref().and_then(|file| file.pattern.clone());
    let stream = if placed(StreamSpec::default()) == *own { placed(model) } else { own.clone() };
    let file = stream.file.map(|file| FileSpec { pattern: file.pattern.or(pattern), ..file });
    StreamSpec { file, ..stream }
}

/// The rules between streams, and between a stream and its reader.
pub fn check_all(reader: &ReaderSpec) -> Result<()> {
    if let Some(second) = reader.streams.iter().filter(|stream| stream.defines_minibatch_size).nth(1) {
        return Err(Error::input("only one stream can have `defines_minibatch_size`").at(second.span.clone()));
    }
    let fault = |stream: &StreamSpec| {
        let message = match (reader.window.map(|window| window.saturating_add(stream.ahead)), stream.steps) {
            (None, steps) if steps.is_some() || stream.ahead > 0 => {
                "`ahead` and `steps` need the reader's `window`".into()
            }
            (Some(reach), Some(steps)) if steps > reach => {
                format!("{steps} steps do not fit in the {reach} rows of `window` and `ahead`")
            }
            _ => return Vec::new(),
        };
        Error::input(message).at(stream.span.clone()).diagnostics
    };
    Error::unless_empty(reader.streams.iter().flat_map(fault).collect())
}
