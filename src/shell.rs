//! Quoting for the commands that Tallow suggests: for PowerShell on Windows, and for a POSIX shell elsewhere.

/// `text` as one word, of which the shell expands nothing.
pub fn word(text: &str) -> String {
    if cfg!(windows) { powershell_word(text) } else { shlex::try_quote(text).unwrap_or_default().into_owned() }
}

fn powershell_word(text: &str) -> String {
    // PowerShell takes each of these for a single quote, and each twice for the character itself.
    const QUOTES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];
    let is_plain = |letter: char| letter.is_alphanumeric() || r"\/:._-=".contains(letter);
    if !text.is_empty() && !text.starts_with('-') && text.chars().all(is_plain) {
        return text.into();
    }
    let doubled =
        text.chars().flat_map(|letter| std::iter::repeat_n(letter, 1 + usize::from(QUOTES.contains(&letter))));
    format!("'{}'", String::from_iter(doubled))
}

#[cfg(test)]
mod tests {
    #[test]
    fn powershell_expands_nothing() {
        let cases = [
            (r"C:\Users\zoë\runs\first", r"C:\Users\zoë\runs\first"),
            (r"C:\My Data\$(calc); x", r"'C:\My Data\$(calc); x'"),
            ("it's ‘so’", "'it''s ‘‘so’’'"),
            ("-a.b", "'-a.b'"),
            ("", "''"),
        ];
        for (text, expected) in cases {
            assert_eq!(super::powershell_word(text), expected);
        }
    }
}
