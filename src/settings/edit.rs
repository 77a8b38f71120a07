//! Sets and removes settings in TOML text. Only the bytes of that setting change, so comments, order and spelling stay.

use std::ops::Range;

use toml_edit::{InlineTable, Key, Value};

use super::node::Node;
use super::{KeyPath, Step};
use crate::diag::{Error, Result, bail};

type Parsed<'a> = toml_edit::Document<&'a str>;

/// `text` with `value` at `path`. An index past the end of a list adds to it.
pub fn set(text: &str, path: &KeyPath, value: &Value) -> Result<String> {
    let document = parse(text)?;
    let trail = trail(&document, path);
    let (depth, last) = (trail.len() - 1, trail[trail.len() - 1].1);
    let written = value.clone().decorated("", "").to_string();
    let edited = match (last, &path.0[depth..]) {
        (Node::Value(old), []) if last.is_written() => splice(text, old.span().unwrap_or_default(), &written),
        (Node::Table(old), []) if matches!(path.0.last(), Some(Step::Index(_))) => {
            // Its header holds its place in the list.
            let mut new = value.as_inline_table().into_iter().flatten();
            let emptied = old.iter().try_fold(text.to_owned(), |text, (key, _)| remove(&text, &path.key(key)))?;
            return new.try_fold(emptied, |text, (key, value)| set(&text, &path.key(key), value));
        }
        (_, []) => return set(&remove(text, path)?, path, value),
        (Node::Value(Value::Array(_)), [Step::Index(_)]) => insert_inline(text, last, &written),
        (Node::Tables(_), [Step::Index(_)]) => {
            let pairs =
                value.as_inline_table().into_iter().flatten().map(|(key, value)| pair(&KeyPath::of(&[key]), value));
            insert_table(text, last.end(), &format!("[[{}]]", keys_of(&path.0)), &pairs.collect::<Vec<_>>().join("\n"))
        }
        (_, [.., Step::Index(_)]) => return set(text, &path.parent(), &Value::from_iter([value.clone()])),
        _ if last.table().is_some() => insert(text, &trail, path, value),
        _ => bail!("cannot set `{path}`: `{}` is not a table", KeyPath(path.0[..depth].into())),
    };
    parse(&edited).map_err(|error| error.within(format!("cannot set `{path}`")))?;
    Ok(edited)
}

/// `text` without what stands at `path`, and without the braces or brackets that this leaves empty.
pub fn remove(text: &str, path: &KeyPath) -> Result<String> {
    let document = parse(text)?;
    let trail = trail(&document, path);
    let [above @ .., (key, node)] = &trail[..] else { return Ok(text.into()) };
    let Some((parent_key, parent)) = above.last().filter(|_| above.len() == path.0.len()) else {
        return Ok(text.into());
    };
    let is_inline = matches!(parent, Node::Value(_));
    let edited = if is_inline && parent_key.is_some() && parent.is_written() && parent.children().len() == 1 {
        remove(text, &path.parent())?
    } else if is_inline && !node.is_written() {
        let mut keys = node.children().into_iter().filter_map(|(key, _)| key);
        keys.try_fold(text.to_owned(), |text, key| remove(&text, &path.key(key.get())))?
    } else if is_inline {
        cut_inline(text, *key, node.span())
    } else {
        let mut lines = node.lines(*key);
        lines.sort_by_key(|line| std::cmp::Reverse(line.start));
        lines.into_iter().fold(text.to_owned(), |text, line| cut_line(&text, line))
    };
    parse(&edited).map_err(|error| error.within(format!("cannot remove `{path}`")))?;
    Ok(edited)
}

/// What stands at `path`, as an inline value, and the bytes from its key to its end.
pub fn find(document: &toml_edit::Document<&str>, path: &KeyPath) -> Option<(Value, Range<usize>)> {
    let &(key, node) = trail(document, path).get(path.0.len())?;
    let mut value = match node {
        Node::Value(value) => value.clone(),
        Node::Table(table) => table.clone().into_inline_table().into(),
        Node::Tables(tables) => tables.clone().into_array().into(),
    };
    value.decor_mut().clear();
    Some((value, key.and_then(Key::span).unwrap_or(node.span()).start..node.end()))
}

fn parse(text: &str) -> Result<Parsed<'_>> {
    Parsed::parse(text).map_err(|error| Error::input(format!("the text is not valid TOML: {}", error.message())))
}

/// The top of the file, and then as much of `path` as there is.
fn trail<'a>(document: &'a Parsed, path: &KeyPath) -> Vec<(Option<&'a Key>, Node<'a>)> {
    let mut steps = path.0.iter();
    let child = |&(_, node): &(_, Node<'a>)| match steps.next()? {
        Step::Key(name) => node.children().into_iter().find(|(key, _)| key.is_some_and(|key| key.get() == name)),
        Step::Index(index) => node.children().get(*index).copied().filter(|(key, _)| key.is_none()),
    };
    std::iter::successors(Some((None, Node::Table(document.as_table()))), child).collect()
}

/// Adds a key, of which `trail` is the part that is there already.
fn insert(text: &str, trail: &[(Option<&Key>, Node)], path: &KeyPath, value: &Value) -> String {
    let (depth, nearest) = (trail.len() - 1, trail[trail.len() - 1].1);
    let home_depth = trail.iter().rposition(|(_, node)| !node.is_dotted()).unwrap_or(0);
    let (home, below_home) = (trail[home_depth].1, KeyPath(path.0[home_depth..].into()));
    let own = KeyPath::of(&[path.name()]);
    match home {
        Node::Value(_) => insert_inline(text, home, &pair(&below_home, value)),
        _ if below_home.0.len() > 1 && depth == 0 || home_depth > 0 && !home.is_written() => {
            let end = if depth == 0 { text.len() } else { nearest.end() };
            insert_table(text, end, &format!("[{}]", keys_of(&path.parent().0)), &pair(&own, value))
        }
        _ => {
            let line = match below_home.0.len() {
                2 if depth == home_depth => {
                    pair(&below_home.parent(), &InlineTable::from_iter([(path.name(), value.clone())]).into())
                }
                _ => pair(&below_home, value),
            };
            match nearest.own_end().or((home_depth > 0).then(|| home.span().end)) {
                Some(end) => splice(text, line_end(text, end)..line_end(text, end), &format!("\n{line}")),
                None => format!("{line}\n{}{text}", if text.is_empty() || text.starts_with('\n') { "" } else { "\n" }),
            }
        }
    }
}

fn insert_table(text: &str, after: usize, header: &str, lines: &str) -> String {
    let at = text[..line_end(text, after)].trim_end_matches('\n').len();
    let (gap, close) = (if at == 0 { "" } else { "\n\n" }, if at == text.len() { "\n" } else { "" });
    splice(text, at..at, &format!("{gap}{header}\n{lines}{close}"))
}

/// Adds a last entry between braces or brackets: on a line of its own, if the entries have theirs.
fn insert_inline(text: &str, container: Node, entry: &str) -> String {
    let Range { start, end } = container.span();
    let Some(last) = container.own_end() else {
        let padding = if text[start..].starts_with('{') { " " } else { "" };
        let inside = if text[start + 1..end - 1].trim().is_empty() { end - 1 } else { start + 1 };
        return splice(text, start + 1..inside, &format!("{padding}{entry}{padding}"));
    };
    if !text[last..end].contains('\n') {
        return splice(text, last..last, &format!(", {entry}"));
    }
    let line = &text[line_start(text, last)..];
    let (indent, at) = (&line[..line.len() - line.trim_start().len()], line_end(text, last));
    let comma = if text[last..].trim_start().starts_with(',') { "" } else { "," };
    splice(&splice(text, at..at, &format!("\n{indent}{entry},")), last..last, comma)
}

/// Takes an entry out from between braces or brackets, with one comma.
fn cut_inline(text: &str, key: Option<&Key>, value: Range<usize>) -> String {
    let start = key.and_then(Key::span).map_or(value.start, |key| {
        let opening = text[..key.start].rfind(['{', ',', '\n']).map_or(0, |at| at + 1);
        text.len() - text[opening..].trim_start_matches(' ').len()
    });
    let (before, after) = (text[..start].trim_end_matches(' '), text[value.end..].trim_start_matches(' '));
    let end = after.strip_prefix(',').map(|rest| text.len() - rest.trim_start_matches(' ').len());
    match end {
        _ if before.ends_with('\n') => cut_line(text, start..end.unwrap_or(value.end)),
        Some(end) => splice(text, start..end, ""),
        None => splice(text, before.strip_suffix(',').map_or(start, str::len)..value.end, ""),
    }
}

/// Takes out the lines of `bytes`, but not a comment at their end.
fn cut_line(text: &str, bytes: Range<usize>) -> String {
    let (start, end) = (line_start(text, bytes.start), line_end(text, bytes.end));
    let rest = text[bytes.end..end].trim_start();
    if !rest.is_empty() {
        return splice(text, start..end - rest.len(), "");
    }
    let end = text.len().min(end + 1);
    let leaves_two_blanks = text[..start].ends_with("\n\n") && (end == text.len() || text[end..].starts_with('\n'));
    splice(text, start - usize::from(leaves_two_blanks)..end, "")
}

fn pair(key: &KeyPath, value: &Value) -> String {
    format!("{key} = {}", value.clone().decorated("", ""))
}

/// For a header, which has no indices.
fn keys_of(steps: &[Step]) -> KeyPath {
    KeyPath(steps.iter().filter(|step| matches!(step, Step::Key(_))).cloned().collect())
}

fn splice(text: &str, bytes: Range<usize>, new: &str) -> String {
    [&text[..bytes.start], new, &text[bytes.end..]].concat()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |at| at + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find('\n').map_or(text.len(), |offset| at + offset)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn path(dotted: &str) -> KeyPath {
        KeyPath(dotted.split('.').map(|key| key.parse().map_or(Step::Key(key.into()), Step::Index)).collect())
    }

    /// An empty `value` removes.
    fn edited(text: &str, key: &str, value: &str) -> Result<String> {
        if value.is_empty() { remove(text, &path(key)) } else { set(text, &path(key), &value.parse().unwrap()) }
    }

    #[test]
    fn only_the_setting_changes() {
        let list = "[a]\nl = [\n  { k = 1 },  # one\n  # two\n]\n";
        let cases = [
            ("[a]\nx  = 1 # why\ny = 2\n", "a.x", "[3, 4]", "[a]\nx  = [3, 4] # why\ny = 2\n"),
            ("[a]\nx = 1 # why\n\n# B\n[b]\n", "a.y", "2", "[a]\nx = 1 # why\ny = 2\n\n# B\n[b]\n"),
            (
                "[a]\ns.x.k = 1\nz = 0\ns.y.k = 2\nw = 0",
                "a.s.x.j",
                "3",
                "[a]\ns.x.k = 1\ns.x.j = 3\nz = 0\ns.y.k = 2\nw = 0",
            ),
            ("[a]\n", "a.s.k", "'c'", "[a]\ns = { k = 'c' }\n"),
            ("[a]\ns = { k = 1 }\n", "a.s.j", "2", "[a]\ns = { k = 1, j = 2 }\n"),
            ("[a]\ns = {}\n", "a.s.j", "2", "[a]\ns = { j = 2 }\n"),
            ("# A\n[a]\n", "seed", "2", "seed = 2\n\n# A\n[a]\n"),
            ("x = 1\n# end\n", "b.y", "2", "x = 1\n# end\n\n[b]\ny = 2\n"),
            ("[r.t]\np = 1\n\n[z]\n", "r.v.f", "2", "[r.t]\np = 1\n\n[r.v]\nf = 2\n\n[z]\n"),
            ("[r.t.s]\np = 1\n", "r.t.m", "2", "[r.t.s]\np = 1\n\n[r.t]\nm = 2\n"),
            ("[a]\nm.s = 1\n", "a.m", "2", "[a]\nm = 2\n"),
            ("[a]\n", "a.l.0", "{ k = 1 }", "[a]\nl = [{ k = 1 }]\n"),
            (list, "a.l.1", "{ k = 2 }", "[a]\nl = [\n  { k = 1 },  # one\n  { k = 2 },\n  # two\n]\n"),
            ("[[l]]\nk = 1\n", "l.1", "{ k = 2 }", "[[l]]\nk = 1\n\n[[l]]\nk = 2\n"),
            ("[a]\n# X\nx = 1 # why\ny = 2\n", "a.x", "", "[a]\n# X\n# why\ny = 2\n"),
            ("s = { k = 1, j = 2 }", "s.k", "", "s = { j = 2 }"),
            ("s = { k = 1, j.i = 2 }", "s.j", "", "s = { k = 1 }"),
            ("[a]\ns = { k = 1 }\ny = 2\n", "a.s.k", "", "[a]\ny = 2\n"),
            ("l = [1, 2, 3]", "l.2", "", "l = [1, 2]"),
            ("[a]\n\n[b]\nx = 1\n[b.c]\ny = 2\n\n[d]\n", "b", "", "[a]\n\n[d]\n"),
            ("x = 1", "y.z", "", "x = 1"),
        ];
        for (text, key, value, expected) in cases {
            assert_eq!(edited(text, key, value).unwrap(), expected, "{key} in {text}");
        }
        assert!(edited("x = 1", "x.y", "2").unwrap_err().to_string().contains("`x` is not a table"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn edits_take_effect_and_keep_every_comment(edits in prop::collection::vec(("[abc](\\.[abc]){0,2}\\.[xy]", "[1-9]?"), 1..12)) {
            let mut text = "# 1\n[a] # 2\nx = 0 # 3\nb.x = 0\nc = { a.x = 0, y = 0 } # 4\n\n# 5\n[b.b]\ny = 0".to_owned();
            for (key, value) in edits {
                text = edited(&text, &key, &value).unwrap();
                let found = find(&parse(&text).unwrap(), &path(&key)).and_then(|(value, _)| value.as_integer());
                prop_assert_eq!(found, value.parse().ok(), "{}", text);
                prop_assert_eq!(text.matches('#').count(), 5, "{}", text);
            }
        }
    }
}
