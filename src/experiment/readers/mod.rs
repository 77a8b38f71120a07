//! The `[readers.NAME]` tables. `docs/data.md` describes the keys.

mod stream;
mod transform;

use std::num::NonZeroUsize;
use std::path::Path;

pub use self::transform::transform_kinds;
use crate::data::{
    Download, FileSpec, Fold, Format, ReaderSpec, Readers, Split, SplitMethod, TRAINING_READER, TextSpec, Tokens,
};
use crate::diag::{Error, Result, bail};
use crate::settings::{FromValue, Located, Table, Value};

const TOKENS: [(&str, Tokens); 2] = [("words", Tokens::Words), ("characters", Tokens::Characters)];
const MOST_READERS: usize = 1000;
const MOST_FOLDS: usize = 10_000;
/// The keys that say how a file becomes samples.
const READING_KEYS: [&str; 10] = [
    "header",
    "frame_mode",
    "group",
    "window",
    "stride",
    "tokens",
    "lowercase",
    "vocabulary",
    "start_token",
    "end_token",
];

pub fn parse(table: Table, folder: &Path) -> Readers {
    let values = table.rest();
    let mut readers = Readers::default();
    if let Some(surplus) = values.get(MOST_READERS) {
        surplus.report(Error::input(format!("an experiment can have at most {MOST_READERS} readers")));
        return readers;
    }
    let mut models = Vec::new();
    for value in &values {
        if let Some(mut table) = value.table() {
            table.describe::<String>("like");
            models.extend(table.value("like").map(|like| (value.key(), like)));
            readers.0.insert(value.key().into(), reader(value.key(), table, folder));
        }
    }
    for (name, like) in &models {
        let takes_after = |other: &String| models.iter().any(|(name, _)| name == other);
        match String::from_value(like).and_then(|other| model(&readers, &other, takes_after(&other))) {
            Ok(model) => drop(readers.0.insert((*name).into(), take_after(&readers.0[*name], model))),
            Err(error) => like.report(error),
        }
    }
    for value in values.iter().filter(|value| readers.has(value.key())) {
        if let Err(error) = check(&readers, &readers.0[value.key()]) {
            value.report(error);
        }
    }
    readers
}

fn count(table: &mut Table, key: &'static str) -> Option<usize> {
    table.get(key).map(NonZeroUsize::get)
}

fn token(table: &mut Table, key: &'static str) -> Option<String> {
    let Located { value, span } = table.get::<Located<String>>(key)?;
    let empty = Error::input(format!("`{key}` is empty")).hint("give it a name, such as \"<s>\"").at(span);
    table.check(if value.is_empty() { Err(empty) } else { Ok(value) })
}

/// Reports each of `keys` that the table has.
fn refuse(table: &Table, keys: &[&str], reason: &str) {
    keys.iter().for_each(|key| table.withhold(key));
    for value in keys.iter().filter_map(|key| table.peek(key)) {
        value.report(Error::input(format!("`{}` would be ignored: {reason}", value.name())).at(value.key_span()));
    }
}

fn reader(name: &str, mut table: Table, folder: &Path) -> ReaderSpec {
    let reader = ReaderSpec {
        folder: folder.into(),
        span: table.span(),
        file: file(&mut table),
        split: split(&mut table),
        randomize: table.get_or("randomize", name == TRAINING_READER),
        shuffle_window: count(&mut table, "shuffle_window"),
        bucket: count(&mut table, "bucket"),
        truncate: count(&mut table, "truncate"),
        max_errors: table.get_or("max_errors", 0),
        memory_bytes: count(&mut table, "memory_mb").map(|megabytes| megabytes.saturating_mul(1 << 20)),
        predates_masks: false,
        headerless: !table.get_or("header", true),
        frame_mode: table.get_or("frame_mode", false),
        group: table.get("group"),
        window: count(&mut table, "window"),
        stride: count(&mut table, "stride"),
        text: TextSpec {
            tokens: table.choice("tokens", &TOKENS).unwrap_or_default(),
            lowercase: table.get_or("lowercase", false),
            vocabulary: count(&mut table, "vocabulary"),
            start_token: token(&mut table, "start_token"),
            end_token: token(&mut table, "end_token"),
            parts_accents: false,
        },
        streams: table.table("streams").map(Table::rest).iter().flatten().filter_map(stream::parse).collect(),
    };
    refuse_ignored_keys(&table, &reader);
    table.finish();
    reader
}

fn refuse_ignored_keys(table: &Table, reader: &ReaderSpec) {
    if table.peek("from").is_some() {
        let keys = [&READING_KEYS[..], &["path", "like", "streams", "max_errors", "memory_mb"]].concat();
        return refuse(table, &keys, "a split is read as the reader that it is `from`");
    }
    if table.peek("like").is_some() {
        return refuse(table, &READING_KEYS, "it is taken from the reader that this one is `like`");
    }
    if !reader.randomize {
        refuse(table, &["shuffle_window", "bucket"], "it needs `randomize = true`");
    }
    if table.peek("window").is_none() {
        refuse(table, &["stride"], "it needs a `window`");
    } else {
        refuse(table, &["start_token"], "a `window` of running text starts anywhere");
    }
    if reader.frame_mode {
        refuse(table, &["truncate", "bucket"], "`frame_mode` leaves no sequences");
    }
    let formats: Option<Vec<Format>> = reader.files().map(|file| file.format(&reader.folder)).collect();
    for (format, keys) in [
        (Format::Text, &["tokens", "lowercase", "vocabulary", "start_token", "end_token"][..]),
        (Format::Csv, &["header"]),
    ] {
        if formats.as_ref().is_some_and(|formats| !formats.is_empty() && !formats.contains(&format)) {
            refuse(table, keys, &format!("it is for the format `{}`", format.name()));
        }
    }
}

fn file(table: &mut Table) -> Option<FileSpec> {
    let (path, format) = (table.get::<Located<_>>("path"), table.choice("format", &Format::NAMES));
    let (download, pattern) = (download(table), pattern(table));
    if table.peek("path").is_none() {
        refuse(table, &["format", "url", "pattern"], "it needs a `path` beside it");
        table.withhold("sha256");
    } else if table.peek("url").is_none() {
        refuse(table, &["sha256"], "it needs a `url` beside it");
    }
    path.map(|path| FileSpec { path: path.value, format, pattern, download, span: path.span })
}

fn pattern(table: &mut Table) -> Option<String> {
    table.describe::<String>("pattern");
    let value = table.value("pattern")?;
    let pattern = String::from_value(&value).ok().filter(|pattern| pattern.matches('*').count() == 1);
    table.check(pattern.ok_or_else(|| value.expected("a name with one `*`, such as \"*_mask\"")))
}

pub(super) fn download(table: &mut Table) -> Option<Download> {
    table.describe::<String>("sha256");
    match (table.get::<String>("url"), table.value("sha256")) {
        (Some(url), Some(sha256)) => table.check(checksum(&sha256)).map(|sha256| Download { url, sha256 }),
        (Some(_), None) => table.check(Err(Error::input("a `url` needs the file's `sha256` beside it"))),
        (None, _) => None,
    }
}

fn checksum(value: &Value) -> Result<String> {
    let text = String::from_value(value)?.to_lowercase();
    let is_checksum = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_checksum { Ok(text) } else { Err(value.expected("64 hexadecimal digits")) }
}

fn split(table: &mut Table) -> Option<Split> {
    let from = table.get("from");
    let has_folds = table.peek("folds").is_some();
    let fraction =
        if from.is_some() && !has_folds { table.required_value("fraction") } else { table.value("fraction") };
    let fold = fold(table);
    let mut methods = [
        table.get("stratify").map(SplitMethod::Stratify),
        table.get("keep_together").map(SplitMethod::KeepTogether),
        table.get_or("in_order", false).then_some(SplitMethod::InOrder),
    ]
    .into_iter()
    .flatten();
    let method = methods.next().unwrap_or(SplitMethod::Default);
    if methods.next().is_some() {
        table.report(Error::input("a split takes only one of `stratify`, `keep_together` and `in_order`"));
    }
    if table.peek("from").is_none() {
        refuse(
            table,
            &["fraction", "folds", "stratify", "keep_together", "in_order"],
            "it needs a reader to split `from`",
        );
    }
    let share = |value: Value| {
        let share = f64::from_value(&value).ok().filter(|&share| 0.0 < share && share < 1.0);
        table.check(share.ok_or_else(|| value.expected("a number between 0 and 1")))
    };
    let fraction = fraction.and_then(share).unwrap_or(0.0);
    Some(Split { from: from?, fraction, fold, method })
}

fn fold(table: &mut Table) -> Option<Fold> {
    let (Some(folds), number) = (table.value("folds"), count(table, "fold").unwrap_or(1)) else {
        refuse(table, &["fold"], "it needs `folds` beside it");
        return None;
    };
    refuse(table, &["fraction"], "`folds` decides the size");
    let count = usize::from_value(&folds).ok().filter(|count| (number.max(2)..=MOST_FOLDS).contains(count));
    let count = table.check(count.ok_or_else(|| folds.expected(&format!("from {} to {MOST_FOLDS}", number.max(2)))))?;
    Some(Fold { index: number - 1, count })
}

fn model<'a>(readers: &'a Readers, name: &str, takes_after_another: bool) -> Result<&'a ReaderSpec> {
    if takes_after_another {
        bail!("`{name}` is itself `like` another reader; name that one");
    }
    readers.origin(name)
}

/// `reader`, read as `model` is. Its own streams replace the model's, unless they only name a file.
fn take_after(reader: &ReaderSpec, model: &ReaderSpec) -> ReaderSpec {
    let mut merged = reader.clone().reading_like(model);
    if let (Some(file), Some(of_model)) = (&mut merged.file, &model.file) {
        file.format = file.format.or(of_model.format);
        file.pattern = file.pattern.take().or(of_model.pattern.clone());
    }
    merged.streams.retain(|stream| reader.streams.iter().all(|own| own.input != stream.input));
    let own = reader.streams.iter().map(|own| stream::over(own, model.stream(&own.input)));
    merged.streams.splice(0..0, own);
    merged
}

fn check(readers: &Readers, reader: &ReaderSpec) -> Result<()> {
    let Some(split) = &reader.split else { return stream::check_all(reader) };
    if readers.get(&split.from)?.split.is_some() {
        bail!("`{}` is a split itself; split the reader that has the file", split.from);
    }
    let siblings = readers.0.values().filter_map(|other| other.split.as_ref()).filter(|other| other.from == split.from);
    if siblings.clone().filter(|split| split.fold.is_some()).count() > 1 {
        bail!("only one split of `{}` can have `folds`", split.from);
    }
    match siblings.map(|split| split.fraction).sum::<f64>() {
        1.0.. => bail!("the splits of `{}` leave nothing of it", split.from),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diag::Source;
    use crate::settings::Document;

    fn parsed(text: &str) -> Result<Readers> {
        let document = Document::parse(&Source::new("experiment.toml", text))?;
        let readers = parse(document.root(), Path::new("."));
        document.finish().map(|()| readers)
    }

    #[test]
    fn a_reader_takes_after_another() {
        let readers = parsed(
            "train = { path = 'a.txt', format = 'csv', window = 3, streams.x.ahead = 1, streams.y = { path = 'y.npy', steps = 2 } }
             test = { path = 'b.txt', like = 'train', streams.y.path = 'z.npy' }",
        );
        let test = readers.unwrap().0.remove("test").unwrap();
        assert_eq!(
            (test.window, test.randomize, test.stream("x").ahead, test.stream("y").steps),
            (Some(3), false, 1, Some(2))
        );
        assert_eq!(
            (test.file.clone().unwrap().format, test.stream("y").file.unwrap().path),
            (Some(Format::Csv), "z.npy".into())
        );
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("a = { path = 'a.csv', randomise = true }", "did you mean `randomize`?"),
            ("a = { path = 'a.csv', url = 'x' }", "`sha256`"),
            ("a = { path = 'a.csv', url = 'x', sha256 = '../x' }", "64 hexadecimal digits"),
            ("a = { path = 'a.csv', stride = 2 }", "needs a `window`"),
            ("a = { path = 'a.csv', tokens = 'words' }", "format `text`"),
            ("a = { path = 'a.csv', streams.y.ahead = 1 }", "`window`"),
            ("a = { path = 'a.csv', window = 2, streams.y.steps = 3 }", "3 steps"),
            ("a = { path = 'a.csv', streams.y.missing = 'meen' }", "did you mean `mean`?"),
            (
                "a = { path = 'a.csv', streams.y = { field = 'y', columns = ['y'] } }",
                "`a.streams.y.field` would be ignored",
            ),
            ("a = { path = 'a', streams.x.transforms = [{ kind = 'crop', area = 2 }] }", "up to 1"),
            ("a = { path = 'a', streams.x.transforms = [{ kind = 'mean', values = 1 }, { kind = 'flip' }] }", "last"),
            ("a = { streams.x.defines_minibatch_size = true, streams.y.defines_minibatch_size = true }", "only one"),
            ("a = { path = 'a', pattern = 'mask' }", "one `*`"),
            ("a = { path = 'a', streams.y.values = [0, 'red'] }", "a colour such as"),
            ("a = { path = 'a', streams.y = { values = [0, [1, 2]], ignore = 2 } }", "2 stands twice"),
            ("train.path = 'a.csv'\nb = { from = 'trian', fraction = 0.1 }", "did you mean `train`?"),
            ("a.path = 'a.csv'\nb = { from = 'a', fraction = 20 }", "between 0 and 1"),
            (
                "a.path = 'a.csv'\nb = { from = 'a', fraction = 0.5 }\nc = { from = 'a', fraction = 0.5 }",
                "leave nothing",
            ),
            ("a.path = 'a.csv'\nb = { from = 'a', folds = 3, fold = 4 }", "`b.folds` must be from 4"),
            ("a = { from = 'a', fraction = 0.5 }", "is a split itself"),
        ];
        for (text, expected) in cases {
            let error = parsed(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}\n{error}");
        }
    }
}
