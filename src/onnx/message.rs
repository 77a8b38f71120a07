//! The protocol buffer messages of an ONNX file, with the fields that are written.

use prost::Message;

/// The codes of `TensorProto.DataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Float = 1,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    BFloat16 = 16,
}

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, required, tag = "7")]
    pub graph: Graph,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    pub metadata_props: Vec<Property>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(string, required, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Property {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
}

#[derive(Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(string, optional, tag = "4")]
    text: Option<String>,
    #[prost(message, optional, tag = "6")]
    pub graph: Option<Graph>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(string, repeated, tag = "9")]
    texts: Vec<String>,
    /// The code of `AttributeProto.AttributeType`.
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Message)]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "vec", tag = "9")]
    pub raw_data: Vec<u8>,
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    ty: Type,
}

#[derive(Message)]
struct Type {
    #[prost(message, required, tag = "1")]
    tensor: TensorType,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dimensions: Vec<Dimension>,
}

/// A length, the name of a free one, or neither.
#[derive(Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub length: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
}

impl ValueInfo {
    pub fn new(name: String, element: Element, dimensions: Option<Vec<Dimension>>) -> Self {
        let shape = dimensions.map(|dimensions| Shape { dimensions });
        Self { name, ty: Type { tensor: TensorType { element: element as i32, shape } } }
    }
}

impl Attribute {
    fn new(name: &str, kind: i32) -> Self {
        Self { name: name.into(), kind, ..Self::default() }
    }
}

pub fn float(name: &str, value: f64) -> Attribute {
    Attribute { float: Some(value as f32), ..Attribute::new(name, 1) }
}

pub fn int(name: &str, value: usize) -> Attribute {
    Attribute { int: Some(value as i64), ..Attribute::new(name, 2) }
}

pub fn text(name: &str, value: &str) -> Attribute {
    Attribute { text: Some(value.into()), ..Attribute::new(name, 3) }
}

pub fn graph(name: &str, value: Graph) -> Attribute {
    Attribute { graph: Some(value), ..Attribute::new(name, 5) }
}

pub fn ints(name: &str, values: impl IntoIterator<Item = usize>) -> Attribute {
    Attribute { ints: values.into_iter().map(|value| value as i64).collect(), ..Attribute::new(name, 7) }
}

pub fn texts(name: &str, values: &[&str]) -> Attribute {
    Attribute { texts: values.iter().map(|&value| value.into()).collect(), ..Attribute::new(name, 8) }
}
