//! What a parser has asked a file for. Forms are made from this, so that they need no rules of their own.

use std::fmt;

/// Where a setting stands, from the top of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct KeyPath(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Key(String),
    /// Into a list.
    Index(usize),
}

/// What sort of value a key takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// Numbers, lists, or one of several sorts.
    #[default]
    Any,
    Flag,
    Text,
    File,
    /// A list of texts.
    Names,
    Choice,
    Table,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Asked {
    pub kind: Kind,
    pub choices: Vec<String>,
    /// What holds without the key, as it would be written.
    pub default: Option<String>,
    pub is_required: bool,
    /// The other settings leave it without a use.
    pub is_withheld: bool,
}

impl KeyPath {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|&key| Step::Key(key.into())).collect())
    }

    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    fn then(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub fn parent(&self) -> Self {
        Self(self.0[..self.0.len().saturating_sub(1)].into())
    }

    pub fn is_child_of(&self, table: &Self) -> bool {
        self.0.len() == table.0.len() + 1 && self.0.starts_with(&table.0)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
    }

    /// The last key.
    pub fn name(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }
}

/// As a dotted key, with indices in brackets.
impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) => write!(f, "{}{}", if depth == 0 { "" } else { "." }, toml_edit::Key::new(key)),
            Step::Index(index) => write!(f, "[{index}]"),
        })
    }
}
