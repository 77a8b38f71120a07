//! The types that a setting can be read as.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;

use super::{Kind, Value};
use crate::diag::{Result, Span};

pub trait FromValue: Sized {
    /// How a form asks for it.
    const KIND: Kind = Kind::Any;

    /// [`Value::expected`] makes the usual error.
    fn from_value(value: &Value) -> Result<Self>;
}

impl FromValue for bool {
    const KIND: Kind = Kind::Flag;

    fn from_value(value: &Value) -> Result<Self> {
        value.raw().and_then(|raw| raw.as_bool()).ok_or_else(|| value.expected("`true` or `false`"))
    }
}

impl FromValue for String {
    const KIND: Kind = Kind::Text;

    fn from_value(value: &Value) -> Result<Self> {
        value.raw().and_then(|raw| raw.as_str()).map(Self::from).ok_or_else(|| value.expected("text in quotes"))
    }
}

impl FromValue for PathBuf {
    const KIND: Kind = Kind::File;

    fn from_value(value: &Value) -> Result<Self> {
        String::from_value(value).map(Self::from)
    }
}

/// Any finite number.
impl FromValue for f64 {
    fn from_value(value: &Value) -> Result<Self> {
        let number = value.raw().and_then(|raw| raw.as_float().or(raw.as_integer().map(|whole| whole as f64)));
        number.filter(|number| number.is_finite()).ok_or_else(|| value.expected("a number"))
    }
}

macro_rules! limited_numbers {
    ($($name:ident($range:expr): $what:literal,)*) => {$(
        #[doc = concat!("Only ", $what, ".")]
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $name(pub f64);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                // The debug form turns to an exponent where that is shorter.
                f.write_str(format!("{:?}", self.0).trim_end_matches(".0"))
            }
        }

        impl FromValue for $name {
            fn from_value(value: &Value) -> Result<Self> {
                let number = f64::from_value(value).ok().filter(|number| $range.contains(number));
                number.map(Self).ok_or_else(|| value.expected($what))
            }
        }
    )*};
}

limited_numbers! {
    Positive(f64::MIN_POSITIVE..): "a number above 0",
    NonNegative(0.0..): "a number, 0 or more",
    Fraction(0.0..1.0): "a number from 0 to below 1",
}

/// An integer, or a float such as `1e6` that stands for one exactly.
fn whole(value: &Value) -> Option<i64> {
    let raw = value.raw()?;
    let exact = |float: &f64| float.fract() == 0.0 && float.abs() < 2f64.powi(53);
    raw.as_integer().or(raw.as_float().filter(exact).map(|float| float as i64))
}

macro_rules! whole_numbers {
    ($($type:ty as $plain:ty: $what:literal,)*) => {$(
        impl FromValue for $type {
            fn from_value(value: &Value) -> Result<Self> {
                let plain = whole(value).and_then(|whole| <$plain>::try_from(whole).ok());
                plain.and_then(|plain| Self::try_from(plain).ok()).ok_or_else(|| value.expected($what))
            }
        }
    )*};
}

whole_numbers! {
    i64 as i64: "a whole number",
    u64 as u64: "a whole number, 0 or more",
    usize as usize: "a whole number, 0 or more",
    NonZeroU64 as u64: "a whole number, 1 or more",
    NonZeroUsize as usize: "a whole number, 1 or more",
}

impl<T: FromValue> FromValue for Vec<T> {
    const KIND: Kind = if matches!(T::KIND, Kind::Text) { Kind::Names } else { Kind::Any };

    fn from_value(value: &Value) -> Result<Self> {
        value.items().ok_or_else(|| value.expected("a list in [brackets]"))?.iter().map(T::from_value).collect()
    }
}

/// A list that is not empty, where one item may stand without brackets.
#[derive(Clone, Debug, PartialEq)]
pub struct OneOrMore<T>(pub Vec<T>);

impl<T: FromValue> FromValue for OneOrMore<T> {
    const KIND: Kind = Vec::<T>::KIND;

    fn from_value(value: &Value) -> Result<Self> {
        match value.items() {
            Some(items) if items.is_empty() => Err(value.expected("a value or a list of values")),
            Some(_) => Vec::from_value(value).map(Self),
            None => T::from_value(value).map(|only| Self(vec![only])),
        }
    }
}

/// A setting with its place, for mistakes that show only later.
#[derive(Clone, Debug, PartialEq)]
pub struct Located<T> {
    pub value: T,
    pub span: Option<Span>,
}

impl<T: FromValue> FromValue for Located<T> {
    const KIND: Kind = T::KIND;

    fn from_value(value: &Value) -> Result<Self> {
        Ok(Self { value: T::from_value(value)?, span: value.span() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diag::Source;
    use crate::settings::Document;

    fn mistakes(text: &str) -> Vec<String> {
        let document = Document::parse(&Source::new("settings.toml", text)).unwrap();
        let mut root = document.root();
        let mut table = root.table("run").unwrap();
        table.require::<NonZeroUsize>("epochs");
        table.get::<OneOrMore<f64>>("rate");
        table.choice("kind", &[("adam", 1), ("sgd", 2)]);
        table.finish();
        root.finish();
        let found = document.finish().err().map_or_else(Vec::new, |error| error.diagnostics);
        let line = |one: &crate::diag::Diagnostic| one.place.as_ref().and_then(|place| place.line()).unwrap();
        found
            .iter()
            .map(|one| format!("{}: {} {}", line(one), one.message, one.hint.as_deref().unwrap_or("-")))
            .collect()
    }

    #[test]
    fn mistakes_come_together_in_file_order() {
        let cases: [(&str, &[&str]); 5] = [
            ("\u{feff}[run]\r\nepochs = 1e3\r\nrate = [1, 0.5]\r\n", &[]),
            ("run = { epochs = 0 }", &["1: `run.epochs` must be a whole number, 1 or more, not 0 -"]),
            ("[run]\nepoch = 3", &["2: unknown key `run.epoch` did you mean `epochs`?"]),
            ("\nrun.rate = 1", &["2: `run` needs the key `epochs` -"]),
            (
                "[run]\nkind = 'adan'\nrate = nan\nepochs = 2",
                &["2: `run.kind` cannot be `adan` did you mean `adam`?", "3: `run.rate` must be a number, not nan -"],
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(mistakes(text), expected, "{text}");
        }
    }
}
