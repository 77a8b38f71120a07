//! A model file as one flat graph: blocks are dissolved, and every operand is the node that really makes it.

use std::collections::{HashMap, HashSet};
use std::ops::Index;

use candle_core::{Device, Tensor};

use super::damaged;
use super::message::{self, Dictionary};
use crate::diag::{Error, Result};
use crate::dtype::DType;
use crate::graph::elements;

const NEWEST_VERSION: i64 = 3;
const MOST_FORWARDINGS: usize = 1000;
const MOST_RESULTS_OF_BLOCK: usize = 256;

/// The ops by their codes. The two sigmoids are one.
const OPS: &str = "\
    Negate Sigmoid Tanh ReLU Exp Log Sqrt Floor Abs Reciprocal \
    Softmax Hardmax TransposeAxes Where Slice Dropout Reshape Pooling SumAll Plus \
    Minus ElementTimes Equal NotEqual Less LessEqual Greater GreaterEqual PackedIndex GatherPacked \
    ScatterPacked Times TransposeTimes Convolution SquaredError CrossEntropyWithSoftmax ClassificationError \
    PastValue FutureValue ReduceElements \
    BatchNormalization Clip Select Splice Combine RandomSample RandomSampleInclusionFrequency ROIPooling Logistic \
    OptimizedRNNStack \
    ReconcileDynamicAxis LogSoftmax LogPlus CosDistance Sin Cos Pass Block Unpooling LambdaRank \
    NDCG EditDistanceError NoOp LabelsToGraph StopGradient ELU ForwardBackward CosDistanceWithNegativeSamples OneHot Pow \
    ToSequence ToSequenceLike UnpackSequence Assign Gather Sigmoid RandomDistribution Sinh Cosh UnpackBatch \
    ToBatch Asin Acos Pad Crop Atanh Asinh TopK Squeeze ConstantOp \
    LatticeSequenceWithSoftmax Cast EyeLikeOp CustomProxyOp StraightThrough Tan Atan ConvolutionSequenceShape";

/// The ops and blocks that judge a prediction.
const CRITERIA: [&str; 6] = [
    "CrossEntropyWithSoftmax",
    "SquaredError",
    "BinaryCrossEntropy",
    "Logistic",
    "ForwardBackward",
    "ClassificationError",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub usize);

#[derive(Default)]
pub struct Node {
    /// One of CNTK's ops; `Input`, `Parameter`, `Constant` or `Placeholder`; or `First` or `Second`, for a result of an
    /// op that has two.
    pub op: String,
    pub uid: String,
    pub name: String,
    pub operands: Vec<Id>,
    /// Those of an op, or all that the file says of a variable.
    pub attributes: Dictionary,
    /// Known for variables, and for what goes into a block.
    pub rank: Option<usize>,
    /// How many operands, names and outputs refer to it.
    pub uses: usize,
    /// The elements of a parameter or a constant.
    bytes: Vec<u8>,
}

/// A result of the whole model.
pub struct Output {
    pub id: Id,
    /// Empty if it has none.
    pub name: String,
    pub is_criterion: bool,
}

pub struct Saved {
    pub nodes: Vec<Node>,
    pub outputs: Vec<Output>,
    /// The names of ops and blocks, those of outer blocks first.
    pub names: Vec<(String, Id)>,
    /// The variables that the graph writes to.
    pub assigned: HashSet<Id>,
}

impl Index<Id> for Saved {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id.0]
    }
}

/// The graph while its operands are still uids.
#[derive(Default)]
struct Reading {
    nodes: Vec<(Node, Vec<String>)>,
    ids: HashMap<String, Id>,
    /// What stands for something else: a block's arguments and results, and aliases.
    forwards: HashMap<String, String>,
    /// The results of each function.
    results: HashMap<String, Vec<String>>,
    /// The name of each result, and the op or kind of block that makes it.
    labels: HashMap<String, (String, String)>,
    names: Vec<(String, String)>,
    ranks: Vec<(String, usize)>,
}

impl Saved {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let (mut file, mut tensors) = message::decode(bytes)?;
        check_kind(&file)?;
        let mut reading = Reading::default();
        for variable in file.take("inputs").into_dictionaries() {
            reading.variable(variable, &mut tensors)?;
        }
        file.take("primitive_functions").into_dictionaries().try_for_each(|function| reading.function(function))?;
        reading.finish(file.get("root").text())
    }

    /// Half precision is computed in single.
    pub fn dtype(&self) -> DType {
        if self.nodes.iter().any(Node::is_double) { DType::F64 } else { DType::F32 }
    }
}

fn check_kind(file: &Dictionary) -> Result<()> {
    if file.has("Learners") {
        return Err(Error::input("this is the state of a CNTK trainer, which holds no network")
            .hint("its model lies beside it, under the same name without `.ckp`"));
    }
    if !["type", "version", "root", "inputs", "primitive_functions"].iter().all(|key| file.has(key)) {
        return Err(message::truncated());
    }
    match file.get("version").integer() {
        ..=NEWEST_VERSION => Ok(()),
        version => Err(Error::input(format!(
            "this CNTK model has format version {version}, but Tallow reads up to {NEWEST_VERSION}, which CNTK 2.7 writes"
        ))),
    }
}

impl Reading {
    fn add(&mut self, result: String, node: Node, operands: Vec<String>) {
        self.ids.insert(result, Id(self.nodes.len()));
        self.nodes.push((node, operands));
    }

    fn variable(&mut self, mut attributes: Dictionary, tensors: &mut Option<&[u8]>) -> Result<()> {
        let [uid, name] = ["uid", "name"].map(|key| attributes.get(key).text().to_owned());
        let op = match attributes.get("kind").integer() {
            0 => "Input",
            2 => "Parameter",
            3 => "Constant",
            4 => "Placeholder",
            kind => return Err(damaged(format_args!("`{uid}` is a variable of the unknown kind {kind}"))),
        };
        let shape = attributes.get("shape").per_axis();
        self.ranks.extend((shape != [-2]).then(|| (uid.clone(), shape.len())));
        self.labels.insert(uid.clone(), (name.clone(), op.into()));
        let bytes = attributes.take("value").into_bytes();
        let mut node = Node { op: op.into(), uid: uid.clone(), name, attributes, bytes, ..Node::default() };
        if node.has_value() {
            node.check_value(tensors)?;
        }
        self.add(uid, node, Vec::new());
        Ok(())
    }

    fn function(&mut self, mut function: Dictionary) -> Result<()> {
        let [uid, name] = ["uid", "name"].map(|key| function.get(key).text().to_owned());
        let (op, operands) = (op_of(&mut function), function.get("inputs").texts());
        let result = |index: usize| format!("{uid}_Output_{index}");
        let forwarded = match op.as_str() {
            "Combine" | "NoOp" | "Pass" => operands,
            "Block" => {
                let [inner, outer] = ["keys", "values"]
                    .map(|side| function.get(&format!("block_function_composite_arguments_map_{side}")).texts());
                self.forwards.extend(inner.into_iter().zip(outer));
                let body = function.take("block_function_composite").into_dictionary();
                let results = self
                    .results
                    .remove(body.get("root").text())
                    .filter(|results| results.len() <= MOST_RESULTS_OF_BLOCK);
                results.ok_or_else(|| damaged(format_args!("the block `{uid}` has no body, or too many results")))?
            }
            _ => {
                let attributes = function.take("attributes").into_dictionary();
                self.operation(
                    Node { op: op.clone(), uid: uid.clone(), name: name.clone(), attributes, ..Node::default() },
                    operands,
                )
            }
        };
        self.names.extend(forwarded.first().filter(|_| !name.is_empty()).map(|first| (name.clone(), first.clone())));
        if op == "Combine" {
            self.results.insert(uid, forwarded);
            return Ok(());
        }
        let results: Vec<String> = (0..forwarded.len()).map(result).collect();
        let kind = if op == "Block" { function.get("block_function_op_name").text() } else { &op };
        self.labels.extend(results.iter().map(|result| (result.clone(), (name.clone(), kind.into()))));
        self.forwards.extend(results.iter().cloned().zip(forwarded));
        self.results.insert(uid, results);
        Ok(())
    }

    /// Adds an op, and returns what its results go by.
    fn operation(&mut self, node: Node, operands: Vec<String>) -> Vec<String> {
        let has_mask = node.op == "UnpackSequence" && !node.attributes.get("sequenceUnpackSuppressMaskOutput").flag();
        let (uid, has_two_results) = (node.uid.clone(), has_mask || node.op == "TopK");
        self.add(uid.clone(), node, operands);
        if !has_two_results {
            return vec![uid];
        }
        let part = |op: &str| {
            let node = Node { op: op.into(), uid: uid.clone(), ..Node::default() };
            self.add(format!("{uid} {op}"), node, vec![uid.clone()]);
            format!("{uid} {op}")
        };
        ["First", "Second"].map(part).into()
    }

    fn resolve(&self, uid: &str) -> Result<Id> {
        let chain = std::iter::successors(Some(uid), |&uid| self.forwards.get(uid).map(String::as_str));
        let end = chain.take(MOST_FORWARDINGS).last().filter(|&end| !self.forwards.contains_key(end));
        end.and_then(|end| self.ids.get(end).copied()).ok_or_else(|| damaged(format_args!("nothing makes `{uid}`")))
    }

    fn finish(mut self, root: &str) -> Result<Saved> {
        let output = |uid: &String| {
            let (name, kind) = self.labels.get(uid).cloned().unwrap_or_default();
            Ok(Output { id: self.resolve(uid)?, name, is_criterion: CRITERIA.contains(&kind.as_str()) })
        };
        let results = self.results.get(root).filter(|results| !results.is_empty());
        let outputs: Vec<Output> =
            results.ok_or_else(|| damaged("it has no outputs"))?.iter().map(output).collect::<Result<_>>()?;
        // CNTK's own blocks name their insides with a leading underscore.
        let names = self.names.iter().rev().filter(|(name, _)| !name.starts_with('_'));
        let names: Vec<_> = names.map(|(name, uid)| Ok((name.clone(), self.resolve(uid)?))).collect::<Result<_>>()?;
        let (mut nodes, operands): (Vec<Node>, Vec<Vec<String>>) = std::mem::take(&mut self.nodes).into_iter().unzip();
        for (node, operands) in nodes.iter_mut().zip(operands) {
            node.operands = operands.iter().map(|uid| self.resolve(uid)).collect::<Result<_>>()?;
        }
        for (uid, rank) in &self.ranks {
            nodes[self.resolve(uid)?.0].rank.get_or_insert(*rank);
        }
        let operands: Vec<Id> = nodes.iter().flat_map(|node| node.operands.clone()).collect();
        let others = outputs.iter().map(|output| output.id).chain(names.iter().map(|&(_, id)| id));
        operands.into_iter().chain(others).for_each(|id| nodes[id.0].uses += 1);
        let assigned =
            nodes.iter().filter(|node| node.op == "Assign").filter_map(|node| node.operands.first().copied());
        Ok(Saved { assigned: assigned.collect(), nodes, outputs, names })
    }
}

fn op_of(function: &mut Dictionary) -> String {
    if !function.has("op") {
        let state = function.take("user_defined_state").into_dictionary();
        return format!("{} {}", function.get("type").text(), state.get("class").text()).trim().into();
    }
    let code = function.get("op").integer();
    let known = usize::try_from(code).ok().and_then(|code| OPS.split(' ').nth(code));
    known.map_or_else(|| format!("number {code}"), str::to_owned)
}

impl Node {
    pub fn describe(&self) -> String {
        match self.name.as_str() {
            "" => format!("the node `{}`", self.uid),
            name => format!("the node `{name}` ({})", self.uid),
        }
    }

    pub fn has_value(&self) -> bool {
        matches!(self.op.as_str(), "Parameter" | "Constant")
    }

    pub fn is_trained(&self) -> bool {
        self.op == "Parameter" && self.attributes.get("needs_gradient").flag()
    }

    pub fn is_double(&self) -> bool {
        self.attributes.get("data_type").integer() == 2
    }

    /// Of a variable. A length that is not known is 0.
    pub fn shape(&self) -> Vec<usize> {
        self.attributes.get("shape").per_axis().into_iter().map(|length| length.max(0) as usize).collect()
    }

    /// Holds the shape against the bytes that are really there, before anything is sized by it.
    fn check_value(&mut self, tensors: &mut Option<&[u8]>) -> Result<()> {
        if !matches!(self.attributes.get("data_type").integer(), 1 | 2 | 4) {
            return Err(Error::input(format!("{} holds no floating-point numbers", self.describe()))
                .hint("quantized CNTK models are not supported: save the model before quantizing it"));
        }
        let wanted_bytes = elements(&self.shape()).saturating_mul(if self.is_double() { 8 } else { 4 });
        if let Some(rest) = tensors {
            self.bytes = rest.split_off(..wanted_bytes).ok_or_else(message::truncated)?.into();
        }
        if self.bytes.len() != wanted_bytes || wanted_bytes == 0 {
            let (shape, bytes) = (self.attributes.get("shape").per_axis(), self.bytes.len());
            return Err(damaged(format_args!("{} has the shape {shape:?}, but {bytes} bytes", self.describe())));
        }
        Ok(())
    }

    pub fn tensor(&self) -> Result<Tensor> {
        let dtype = if self.is_double() { DType::F64 } else { DType::F32 };
        Ok(Tensor::from_raw_buffer(&self.bytes, dtype.storage(), &self.shape(), &Device::Cpu)?)
    }

    /// The elements of a constant that has at most `most`.
    pub fn few_numbers(&self, most: usize) -> Option<Vec<f64>> {
        let tensor = (self.op == "Constant" && elements(&self.shape()) <= most).then(|| self.tensor().ok())??;
        tensor.flatten_all().ok()?.to_dtype(DType::F64.storage()).ok()?.to_vec1().ok()
    }

    /// The element of a constant that has one.
    pub fn number(&self) -> Option<f64> {
        self.few_numbers(1)?.pop()
    }
}
