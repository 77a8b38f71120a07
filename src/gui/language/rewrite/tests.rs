use super::*;

const TEXT: &str = r#"outputs = ["logits"]

[blocks.wide]
args = ["x"]
out  = "2 * relu(x + units)"

[network]
units  = 8
x      = "input([4])"
hidden = "relu(dense(x, units, false, he_normal(), share='a'))" # keep me
logits = "wide(hidden) + hidden"
tied   = "times(x, logits.W)"

[training]
loss = "logits"
"#;

fn changed(key: &str, change: Change) -> Result<String> {
    let (block, name) = key.split_once('.').map_or((None, key), |(block, name)| (Some(block), name));
    apply(TEXT, &Spot::new(block, name), change).map(|(text, _)| text)
}

fn dropout() -> Change {
    Change::Insert(Layer { function: "dropout".into(), arguments: "0.2" })
}

fn set(call: usize, parameter: usize, value: &str) -> Change {
    Change::SetArgument { call, parameter, value: value.into() }
}

#[test]
fn a_change_touches_only_what_it_must() {
    type Replacements = &'static [(&'static str, &'static str)];
    let cases: [(&str, Change, Replacements); 13] = [
        (
            "hidden",
            dropout(),
            &[("(hidden) + hidden", "(dropout1) + dropout1"), ("me\n", "me\ndropout1 = \"dropout(hidden, 0.2)\"\n")],
        ),
        ("logits", dropout(), &[("[\"logits", "[\"dropout1"), ("tied ", "dropout1 = \"dropout(logits, 0.2)\"\ntied ")]),
        ("wide.out", dropout(), &[("2 * relu(x + units)", "dropout(2 * relu(x + units), 0.2)")]),
        (
            "hidden",
            Change::Remove,
            &[
                ("(hidden) + hidden", "(x) + x"),
                ("hidden = \"relu(dense(x, units, false, he_normal(), share='a'))\" # keep me\n", ""),
            ],
        ),
        ("logits", Change::Rename("y".into()), &[("logits =", "y      ="), ("logits", "y")]),
        ("x", Change::Rename("image".into()), &[("x      =", "image  ="), ("(x,", "(image,")]),
        ("hidden", set(1, 1, " 2 * units "), &[("x, units,", "x, 2 * units,")]),
        ("hidden", set(1, 4, "\"b\""), &[("'a'", "'b'")]),
        ("hidden", set(1, 4, ""), &[(", share='a'", "")]),
        ("hidden", set(1, 2, ""), &[("false", "true")]),
        ("hidden", set(0, 0, "0.5"), &[("he_normal()", "he_normal(scale=0.5)")]),
        ("hidden", Change::Unwrap { call: 2 }, &[("relu(dense", "dense"), ("'a'))", "'a')")]),
        ("wide.out", Change::Unwrap { call: 0 }, &[("2 * relu(", "2 * (")]),
    ];
    for (key, change, replacements) in cases {
        let expected = replacements.iter().fold(TEXT.to_owned(), |text, (from, to)| text.replace(from, to));
        assert_eq!(changed(key, change).unwrap(), expected);
    }
}

#[test]
fn a_change_that_would_break_the_text_says_why() {
    for (key, change, message) in [
        ("x", Change::Remove, "in `hidden`, `tied`"),
        ("logits", Change::Remove, "in `tied`"),
        ("wide.out", Change::Remove, "result of its block"),
        ("hidden", Change::Rename("units".into()), "taken"),
        ("hidden", Change::Rename("two words".into()), "not a name"),
        ("hidden", set(1, 1, "3)\" oops"), "expected"),
        ("hidden", set(1, 1, ""), "needs a value for `units`"),
    ] {
        let error = changed(key, change).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_change_never_alters_what_a_name_means() {
    let text = "[blocks.b]\nargs = ['x']\nout = 'x + h'\n[network]\nx = 'input([2])'\nh = 'relu(x)'\n[readers.train]\npath = 'a.csv'";
    for (key, change, message) in [("h", Change::Remove, "in `out`"), ("x", Change::Rename("y".into()), "by its name")]
    {
        let error = apply(text, &Spot::new(None, key), change).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn comments_are_toggled_by_whole_lines() {
    for (text, bytes, expected) in [("a = 1\n\nb = 2\nc", 2..13, "# a = 1\n\n# b = 2"), (" # a\n#b", 0..6, " a\nb")] {
        assert_eq!(toggle_comment(&Outline::new(text), bytes).1, expected);
    }
}
