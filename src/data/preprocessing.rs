//! All that a model needs to read a new file as it read its training data. This is a stored format.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::image::{self, MaskCoding, MaskValues, planes};
use super::spec::{Channels, Columns, Format, Input, Missing, ReaderSpec, StreamSpec};
use super::write::{Meaning, Tones};
use crate::diag::{Error, Result, bail};

const FORMAT_VERSION: u64 = 1;
const KNOWS_MASKS: &str = "knows_masks";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Preprocessing {
    /// How a file becomes samples.
    pub(super) reader: Option<ReaderSpec>,
    pub(super) format: Option<Format>,
    /// The columns that each input's `except` left.
    pub(super) columns: BTreeMap<String, Vec<String>>,
    pub(super) inputs: BTreeMap<String, Fitted>,
    /// The inputs that may have been trained on either order of colours.
    #[serde(skip)]
    pub(super) of_unknown_channels: Vec<String>,
    /// As [`ReaderSpec::predates_masks`]. That is so if the stored form lacks [`KNOWS_MASKS`].
    #[serde(skip)]
    pub(super) predates_masks: bool,
}

/// What the training data says about one input.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fitted {
    pub classes: Option<Classes>,
    /// By column, in order.
    pub categories: BTreeMap<String, Vec<String>>,
    /// What stands in for missing numbers. Neighbouring columns share an entry, under the name of the first.
    pub fills: BTreeMap<String, Vec<f64>>,
    /// An image mean that came from a file.
    pub mean: Option<Vec<f32>>,
    pub mask: Option<MaskCoding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Classes {
    /// Labels are class indices, and this is one more than the largest.
    Indices(usize),
    Names(Vec<String>),
    /// The first token stands for all unknown ones.
    Vocabulary(Vec<String>),
}

/// How a column of a table becomes part of an input's vector.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CodedColumn {
    pub name: String,
    /// Present if it becomes one-hot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<Vec<String>>,
    /// What stands in for a missing number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fill: Option<f64>,
}

impl Fitted {
    /// One for the labels and for each categorical column, if it has a word in two letter cases, as hand-typed cells do.
    pub(super) fn case_warnings(&self) -> impl Iterator<Item = Error> {
        let labels = if let Some(Classes::Names(names)) = &self.classes { Some(names) } else { None };
        labels.into_iter().chain(self.categories.values()).filter_map(|names| {
            let mut seen = HashMap::new();
            // Single letters are codes or characters, whose case is meant.
            let mut words = names.iter().filter(|name| name.chars().count() > 1);
            let (first, second) = words.find_map(|name| Some((seen.insert(name.to_lowercase(), name)?, name)))?;
            let warning =
                Error::input(format!("`{first}` and `{second}` differ only in letter case, and are kept apart"));
            Some(warning.hint("if they mean the same, spell them alike in the data"))
        })
    }
}

impl Classes {
    pub fn names(&self) -> Option<&[String]> {
        match self {
            Self::Indices(_) => None,
            Self::Names(names) | Self::Vocabulary(names) => Some(names),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Indices(count) => *count,
            Self::Names(names) | Self::Vocabulary(names) => names.len(),
        }
    }
}

impl Preprocessing {
    /// `fields` has each input that is fed by a field of another name, with that name.
    pub fn of_cntk_model(inputs: Vec<String>, fields: &[(String, String)]) -> Self {
        let stream = |(input, field): &(String, String)| StreamSpec {
            input: input.clone(),
            field: Some(field.clone()),
            ..StreamSpec::default()
        };
        let reader = ReaderSpec { streams: fields.iter().map(stream).collect(), ..ReaderSpec::default() };
        Self { reader: (!fields.is_empty()).then_some(reader), of_unknown_channels: inputs, ..Self::default() }
    }

    pub fn to_json(&self) -> String {
        let mut json = serde_json::json!(self);
        json["format_version"] = FORMAT_VERSION.into();
        json[KNOWS_MASKS] = (!self.predates_masks).into();
        json.to_string()
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let damaged = |error| Error::input(format!("the saved preprocessing is damaged: {error}"));
        let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        if let Some(version) = json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION) {
            bail!("the saved preprocessing has the format version {version}, which needs a newer Tallow");
        }
        let predates_masks = json[KNOWS_MASKS] != true;
        Ok(Self { predates_masks, ..serde_json::from_value(json).map_err(damaged)? })
    }

    /// What a model passes on to one that builds on it: what was fitted, but not how its files were laid out.
    pub fn for_new_readers(&self) -> Self {
        Self { reader: None, format: None, predates_masks: false, ..self.clone() }
    }

    /// The names of an input's classes or tokens, unless they are plain numbers.
    pub fn class_names(&self, input: &str) -> Option<&[String]> {
        self.inputs.get(input)?.classes.as_ref()?.names()
    }

    /// The columns that make up an input's vector, in order. Empty unless a table feeds it with numbers or categories.
    pub fn coded_columns(&self, input: &str) -> Vec<CodedColumn> {
        let stream = self.reader.clone().unwrap_or_default().stream(input);
        let names = match &stream.columns {
            Some(Columns::Only(names)) => names.clone(),
            Some(Columns::Except(_)) => self.columns.get(input).cloned().unwrap_or_default(),
            None if self.format.is_some_and(Format::is_table) && !self.has_classes(input) => {
                vec![stream.field().into()]
            }
            None => Vec::new(),
        };
        let (fitted, mut fills) = (self.inputs.get(input).cloned().unwrap_or_default(), Vec::new().into_iter());
        let coded = |name: String| {
            fitted.fills.get(&name).into_iter().for_each(|of_neighbours| fills = of_neighbours.clone().into_iter());
            let categories = fitted.categories.get(&name).cloned();
            let fill = if let Missing::Value(value) = stream.missing { Some(value) } else { fills.next() };
            CodedColumn { name, fill: fill.filter(|_| categories.is_none()), categories }
        };
        names.into_iter().map(coded).collect()
    }

    /// Whether labels or tokens feed the input.
    pub fn has_classes(&self, input: &str) -> bool {
        self.inputs.get(input).is_some_and(|fitted| fitted.classes.is_some() && fitted.mask.is_none())
    }

    /// How the masks that feed the input name their classes.
    pub fn mask(&self, input: &str) -> Option<&MaskCoding> {
        self.inputs.get(input)?.mask.as_ref()
    }

    /// What the values of a mask mean, or those of a guess at it.
    pub fn mask_meaning(&self, input: &str, kind: MaskValues) -> Option<Meaning> {
        let (coding, names) = (self.mask(input)?.clone(), self.class_names(input).unwrap_or_default().into());
        Some(Meaning::Mask { coding, names, kind })
    }

    /// The values of black and white, if images feed the input.
    pub fn tones(&self, input: &Input) -> Option<Tones> {
        let is_image = self.format == Some(Format::Images) && self.mask(&input.name).is_none();
        let shape = planes(input.shape.as_deref()?).filter(|(channels, _)| is_image && matches!(channels, 1 | 3))?;
        let (stream, fitted) = (self.reader.as_ref()?.stream(&input.name), self.inputs.get(&input.name));
        let mean = image::mean(&stream, fitted.and_then(|fitted| fitted.mean.as_deref()), shape).ok()?;
        let [black, white] = [0.0, 255.0].map(|level| mean.iter().map(|&mean| level - f64::from(mean)).collect());
        Some(Tones { black, white, is_bgr: stream.channels == Some(Channels::Bgr) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_one_opens_and_a_newer_one_is_refused() {
        let stored = r#"{"format_version": 1, "format": "csv", "inputs": {"kind": {"classes": {"names": ["a", "b"]}}},
            "reader": {"window": 3, "streams": [{"input": "x", "columns": {"except": ["kind"]}, "missing": "mean"}]}}"#;
        let preprocessing = Preprocessing::from_json(stored).unwrap();
        assert_eq!(preprocessing.class_names("kind").unwrap(), ["a", "b"]);
        assert_eq!(Preprocessing::from_json(&preprocessing.to_json()).unwrap(), preprocessing);
        let error = Preprocessing::from_json(r#"{"format_version": 2, "inputs": 0}"#).unwrap_err();
        assert!(error.to_string().contains("version 2"), "{error}");
    }
}
