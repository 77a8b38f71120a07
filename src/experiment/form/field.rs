//! One setting of a form, and how its value is shown and typed.

use std::ops::Range;

use toml_edit::{Array, Value};

use super::Wording;
use crate::settings::{Asked, KeyPath, Kind};

#[derive(Clone, Debug)]
pub struct Field {
    pub path: KeyPath,
    pub asked: Asked,
    pub wording: Wording,
    pub value: Option<Value>,
    /// From its key to the end of its value.
    pub bytes: Option<Range<usize>>,
    /// The value as the file spells it.
    pub(super) written: String,
}

impl Field {
    /// The value as one would type it into a form: without the quotes and brackets that can be told from the key.
    pub fn shown(&self) -> String {
        let plain = match &self.value {
            Some(Value::String(text)) => text.value().clone(),
            Some(Value::Array(_)) if self.asked.kind == Kind::Names => self.names().join(", "),
            Some(Value::Array(items)) if items.len() > 1 && self.written.starts_with('[') => {
                self.written[1..self.written.len() - 1].trim().into()
            }
            _ => self.written.clone(),
        };
        let reads_back = |value: &Value| self.typed(&plain).is_some_and(|typed| normal(&typed) == normal(value));
        if self.value.as_ref().is_none_or(reads_back) { plain } else { self.written.clone() }
    }

    /// This setting as if it held `value`, which is a part of its own.
    pub fn holding(&self, value: &Value) -> Self {
        let written = normal(value);
        Self { value: written.parse().ok(), written, ..self.clone() }
    }

    pub fn with_prominence(&self, common: bool) -> Self {
        Self { wording: Wording { common, ..self.wording.clone() }, ..self.clone() }
    }

    /// What `text` stands for; nothing if it is empty. What makes no sense is kept as text, for the check to explain.
    pub fn typed(&self, text: &str) -> Option<Value> {
        let text = Some(text.trim()).filter(|text| !text.is_empty())?;
        let as_list = || format!("[{text}]").parse().ok();
        Some(match self.asked.kind {
            Kind::Text | Kind::File | Kind::Choice => text.into(),
            Kind::Names if !text.starts_with('[') => {
                Array::from_iter(text.split(',').map(str::trim).filter(|name| !name.is_empty())).into()
            }
            _ => text.parse().ok().or_else(as_list).unwrap_or_else(|| text.into()),
        })
    }

    /// Whether `text` is still on its way to being a number or a list, as `1e-` is.
    pub fn is_unfinished(&self, text: &str) -> bool {
        let is_choice = self.asked.choices.iter().any(|choice| choice == text.trim());
        let is_typed =
            !matches!(self.asked.kind, Kind::Text | Kind::File | Kind::Choice) && self.wording.names.is_none();
        self.typed(text).is_none_or(|value| is_typed && value.is_str() && !is_choice)
    }

    /// The texts of a list, or the one that stands alone.
    pub fn names(&self) -> Vec<String> {
        self.value.as_ref().map(names).unwrap_or_default()
    }

    /// What holds while it has no value.
    pub fn unset(&self) -> &str {
        let first_choice = self.asked.choices.first().filter(|_| self.asked.kind == Kind::Choice);
        let fallback = self.asked.default.as_ref().or(self.wording.unset.as_ref()).or(first_choice);
        if self.asked.is_required { "required" } else { fallback.map_or("", String::as_str) }
    }

    pub fn is_on(&self) -> bool {
        self.value.as_ref().and_then(Value::as_bool).unwrap_or(self.unset() == "true")
    }

    /// Whether it is worth showing unasked.
    pub fn is_prominent(&self) -> bool {
        self.value.is_some() || self.asked.is_required || self.wording.common
    }
}

pub fn names(value: &Value) -> Vec<String> {
    let name = |value: &Value| value.as_str().map(String::from).or(value.as_integer().map(|number| number.to_string()));
    value.as_array().map_or_else(|| Vec::from_iter(name(value)), |items| items.iter().filter_map(name).collect())
}

/// A value without its spelling.
pub(super) fn normal(value: &Value) -> String {
    match value {
        Value::String(text) => Value::from(text.value()).to_string(),
        Value::Integer(number) => number.value().to_string(),
        Value::Float(number) => Value::from(*number.value()).to_string(),
        Value::Boolean(flag) => flag.value().to_string(),
        Value::Datetime(time) => time.value().to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(normal).collect::<Vec<_>>().join(", ")),
        Value::InlineTable(table) => {
            let pairs = table.iter().map(|(key, value)| format!("{} = {}", toml_edit::Key::new(key), normal(value)));
            format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
        }
    }
}
