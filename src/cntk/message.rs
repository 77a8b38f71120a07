//! The protocol buffer messages of a model file, which are nested dictionaries.
//!
//! Reading a value never fails: one that is absent, or of another type, is zero or empty, as proto3 has it. The file's
//! shapes and axes are column-major; the accessors give them row-major.

use prost::{Message, Oneof};

use crate::diag::{Error, Result};

/// More than a network may have, so that a list which is cut to this is still refused.
const MOST_AXES: usize = 32;
/// What a model of more than 2 GiB begins with. The message's length follows, and after the message its tensors.
const LARGE_SIGNATURE: &[u8] = &0x636e_746b_u32.to_le_bytes();

#[derive(Clone, PartialEq, Message)]
pub struct Dictionary {
    #[prost(message, repeated, tag = "2")]
    entries: Vec<Entry>,
}

#[derive(Clone, PartialEq, Message)]
struct Entry {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, required, tag = "2")]
    value: Value,
}

#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(oneof = "Payload", tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13")]
    payload: Option<Payload>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Payload {
    #[prost(bool, tag = "3")]
    Bool(bool),
    #[prost(int32, tag = "4")]
    Int(i32),
    #[prost(int64, tag = "5")]
    Size(i64),
    #[prost(float, tag = "6")]
    Float(f32),
    #[prost(double, tag = "7")]
    Double(f64),
    #[prost(string, tag = "8")]
    Text(String),
    #[prost(message, tag = "9")]
    Shape(Shape),
    #[prost(message, tag = "10")]
    Axis(StoredAxis),
    #[prost(message, tag = "11")]
    Vector(Vector),
    #[prost(message, tag = "12")]
    Dictionary(Dictionary),
    #[prost(message, tag = "13")]
    Array(Array),
}

#[derive(Clone, PartialEq, Message)]
struct Shape {
    /// Negative where a length is inferred, free or unknown.
    #[prost(int64, repeated, tag = "1")]
    lengths: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredAxis {
    #[prost(int32, tag = "1")]
    index: i32,
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Clone, PartialEq, Message)]
struct Vector {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Value>,
}

#[derive(Clone, PartialEq, Message)]
struct Array {
    #[prost(message, optional, tag = "4")]
    floats: Option<Packed>,
    #[prost(message, optional, tag = "5")]
    doubles: Option<Packed>,
}

/// Packed floating-point numbers are their little-endian bytes.
#[derive(Clone, PartialEq, Message)]
struct Packed {
    #[prost(bytes = "vec", tag = "1")]
    bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// As an expression names it: from the end if negative.
    Static(i64),
    AllStatic,
    All,
    Batch,
    Sequence(String),
}

pub fn has_signature(bytes: &[u8]) -> bool {
    // The version of the outermost dictionary, and the tag of its first entry.
    matches!(bytes, [0x08, 1 | 2] | [0x08, 1 | 2, 0x12, ..]) || bytes.starts_with(LARGE_SIGNATURE)
}

/// The file's dictionary, and the tensors that follow it in a large file.
pub fn decode(bytes: &[u8]) -> Result<(Dictionary, Option<&[u8]>)> {
    let (message, tensors) = match bytes.strip_prefix(LARGE_SIGNATURE) {
        Some(rest) => {
            let (length, rest) = rest.split_first_chunk().ok_or_else(truncated)?;
            let (message, tensors) =
                rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(truncated)?;
            (message, Some(tensors))
        }
        None => (bytes, None),
    };
    Ok((Dictionary::decode(message).map_err(|_| truncated())?, tensors))
}

pub fn truncated() -> Error {
    Error::input("this CNTK model is truncated or damaged: it does not hold all that it announces")
        .hint("if it was copied or downloaded, fetch it again")
}

impl Dictionary {
    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|entry| entry.key == key)
    }

    pub fn get(&self, key: &str) -> &Value {
        static ABSENT: Value = Value { payload: None };
        self.entries.iter().find(|entry| entry.key == key).map_or(&ABSENT, |entry| &entry.value)
    }

    pub fn take(&mut self, key: &str) -> Value {
        let entry = self.entries.iter_mut().find(|entry| entry.key == key);
        entry.map(|entry| std::mem::take(&mut entry.value)).unwrap_or_default()
    }

    /// What stands under `key`, or the list under `keyVec`, which ops have in its place when they cover several axes.
    pub fn one_or_more(&self, key: &str) -> &[Value] {
        if self.has(key) { std::slice::from_ref(self.get(key)) } else { self.get(&format!("{key}Vec")).items() }
    }
}

impl Value {
    pub fn flag(&self) -> bool {
        self.number() != 0.0
    }

    pub fn integer(&self) -> i64 {
        self.number() as i64
    }

    pub fn number(&self) -> f64 {
        match self.payload {
            Some(Payload::Bool(flag)) => flag.into(),
            Some(Payload::Int(number)) => number.into(),
            Some(Payload::Size(number)) => number as f64,
            Some(Payload::Float(number)) => number.into(),
            Some(Payload::Double(number)) => number,
            _ => 0.0,
        }
    }

    pub fn text(&self) -> &str {
        if let Some(Payload::Text(text)) = &self.payload { text } else { "" }
    }

    pub fn items(&self) -> &[Self] {
        if let Some(Payload::Vector(vector)) = &self.payload { &vector.items } else { &[] }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(|item| item.text().to_owned()).collect()
    }

    /// A shape, or a list with a number or a flag for each axis.
    pub fn per_axis(&self) -> Vec<i64> {
        match &self.payload {
            Some(Payload::Shape(shape)) => shape.lengths.iter().rev().take(MOST_AXES).copied().collect(),
            _ => self.items().iter().rev().take(MOST_AXES).map(Self::integer).collect(),
        }
    }

    /// The number of a static axis as the file has it.
    pub fn axis_index(&self) -> i64 {
        if let Some(Payload::Axis(axis)) = &self.payload { axis.index.into() } else { 0 }
    }

    pub fn axis(&self) -> Axis {
        let name = if let Some(Payload::Axis(axis)) = &self.payload { axis.name.as_str() } else { "" };
        match i64::from(i32::MAX) - self.axis_index() {
            0 if name == "defaultBatchAxis" || name == "__noSequenceAxis" => Axis::Batch,
            0 => Axis::Sequence(name.into()),
            1 => Axis::AllStatic,
            4 => Axis::All,
            _ => Axis::Static(-1 - self.axis_index()),
        }
    }

    /// The name of the sequence axis in a list of dynamic axes.
    pub fn sequence_axis(&self) -> Option<String> {
        self.items().iter().find_map(|item| if let Axis::Sequence(name) = item.axis() { Some(name) } else { None })
    }

    pub fn into_dictionary(self) -> Dictionary {
        if let Some(Payload::Dictionary(dictionary)) = self.payload { dictionary } else { Dictionary::default() }
    }

    pub fn into_dictionaries(self) -> impl Iterator<Item = Dictionary> {
        let items = if let Some(Payload::Vector(vector)) = self.payload { vector.items } else { Vec::new() };
        items.into_iter().map(Self::into_dictionary)
    }

    /// The elements of a tensor.
    pub fn into_bytes(self) -> Vec<u8> {
        let Some(Payload::Array(array)) = self.payload else { return Vec::new() };
        array.floats.or(array.doubles).unwrap_or_default().bytes
    }
}
