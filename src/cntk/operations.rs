//! Each op on its own, as a call of the function that it was made by.

use super::formula::{Formula, joined, list, number, plain, unless};
use super::message::{Axis, Dictionary, Value};
use super::saved::{Id, Node, Saved};
use super::{leaves, windows};
use crate::diag::{Error, Result, bail};

/// The ops without attributes whose operands are their function's, in order.
const DIRECT: &[(&str, &str)] = &[
    ("Abs", "abs"),
    ("Acos", "acos"),
    ("Asin", "asin"),
    ("Asinh", "asinh"),
    ("Assign", "assign"),
    ("Atan", "atan"),
    ("Atanh", "atanh"),
    ("Clip", "clip"),
    ("Cos", "cos"),
    ("CosDistance", "cosine_distance"),
    ("CosDistanceWithNegativeSamples", "cosine_distance_with_negative_samples"),
    ("Cosh", "cosh"),
    ("ELU", "elu"),
    ("Equal", "equal"),
    ("Exp", "exp"),
    ("Floor", "floor"),
    ("Greater", "greater"),
    ("GreaterEqual", "greater_equal"),
    ("Hardmax", "hardmax"),
    ("LabelsToGraph", "labels_to_graph"),
    ("LambdaRank", "lambda_rank"),
    ("Less", "less"),
    ("LessEqual", "less_equal"),
    ("Log", "cntk.log"),
    ("LogPlus", "log_add_exp"),
    ("NDCG", "ndcg_at_1"),
    ("Negate", "negate"),
    ("NotEqual", "not_equal"),
    ("Pow", "pow"),
    ("ReLU", "relu"),
    ("Reciprocal", "cntk.reciprocal"),
    ("ReconcileDynamicAxis", "reconcile_dynamic_axes"),
    ("Select", "element_select"),
    ("Sigmoid", "sigmoid"),
    ("Sin", "sin"),
    ("Sinh", "sinh"),
    ("Sqrt", "cntk.sqrt"),
    ("StopGradient", "stop_gradient"),
    ("StraightThrough", "straight_through_impl"),
    ("Tan", "tan"),
    ("Tanh", "tanh"),
    ("ToBatch", "to_batch"),
    ("ToSequence", "to_sequence"),
    ("ToSequenceLike", "to_sequence_like"),
    ("UnpackBatch", "unpack_batch"),
    ("Where", "sequence.where"),
];

pub fn translate(saved: &Saved, id: Id) -> Result<Formula> {
    let node = &saved[id];
    Ok(match (node.op.as_str(), &node.operands[..]) {
        _ if leaves::is_input(node) => leaves::input(node)?,
        _ if node.has_value() => leaves::stored(saved, id),
        ("Plus", &[a, b]) => Formula::infix(a, '+', b),
        ("Minus", &[a, b]) => Formula::infix(a, '-', b),
        ("ElementTimes", &[a, b]) => Formula::infix(a, '*', b),
        ("Convolution", &[weights, x]) => windows::convolution(node, weights, x, false)?,
        ("Pooling", &[x]) => windows::pooling(node, x),
        ("Unpooling", &[x, image]) => windows::unpooling(node, x, image)?,
        ("BatchNormalization", [_, _, _, _, _, ..]) => batch_normalization(node),
        ("ReduceElements", &[x]) => reduction(&node.attributes, x)?.into(),
        _ => {
            let direct = DIRECT.iter().find(|(op, _)| *op == node.op);
            let direct = direct.map(|(_, function)| format!("{function}({})", joined(&node.operands)));
            let rules = [of_shapes, of_sequences, of_criteria, of_others];
            direct.or_else(|| rules.iter().find_map(|rule| rule(saved, node))).ok_or_else(|| lacking(node))?.into()
        }
    })
}

fn lacking(node: &Node) -> Error {
    let error = Error::input(format!("Tallow lacks the op `{}`", node.op));
    error.hint("in CNTK, save the part of the model before it, or write it with other ops")
}

/// An axis as an argument.
fn axis(value: &Value) -> String {
    match value.axis() {
        Axis::Static(index) => index.to_string(),
        Axis::AllStatic => "'static'".into(),
        Axis::All => "'all'".into(),
        Axis::Batch | Axis::Sequence(_) => "'batch'".into(),
    }
}

fn one_or_list(mut items: Vec<String>) -> String {
    if items.len() == 1 { items.remove(0) } else { list(items) }
}

fn of_shapes(saved: &Saved, node: &Node) -> Option<String> {
    let get = |key: &str| node.attributes.get(key);
    let axes = || node.attributes.one_or_more("axis").iter().map(axis);
    Some(match (node.op.as_str(), &node.operands[..]) {
        ("Times", [weights, x]) => {
            let sums_steps = get("inferInputRankToMap").integer() == -2;
            let summed = if sums_steps { ", infer_input_rank_to_map=-2" } else { "" };
            format!("times({x}, {weights}{}{summed})", unless("output_rank", get("outputRank").integer(), "1"))
        }
        ("TransposeTimes", [weights, x]) => format!("times_transpose({x}, {weights})"),
        ("Reshape", &[x]) => reshape(&node.attributes, x, saved[x].rank),
        ("TransposeAxes", [x]) if node.attributes.has("axisVec") => format!("transpose({x}, {})", list(axes().rev())),
        ("TransposeAxes", [x]) => format!("swapaxes({x}, {}, {})", axis(get("axis1")), axis(get("axis2"))),
        ("Squeeze", [x]) => format!("squeeze({x}{})", unless("axes", list(axes()), "[]")),
        ("Splice", operands) => format!("splice({}{})", joined(operands), unless("axis", axis(get("axis")), "-1")),
        ("Slice", [x]) => {
            let [begins, ends, strides] = ["beginIndex", "endIndex", "sliceStrides"].map(|key| {
                one_or_list(node.attributes.one_or_more(key).iter().map(|item| item.integer().to_string()).collect())
            });
            let strides = if strides == "[]" { String::new() } else { unless("strides", strides, "1") };
            format!("slice({x}, {}, {begins}, {ends}{strides})", one_or_list(axes().collect()))
        }
        ("Pad", [x]) => {
            let margins = get("paddingHead").per_axis().into_iter().zip(get("paddingFoot").per_axis());
            let mode = match get("paddingMode").integer() {
                0 => unless("constant_value", number(get("paddingConstantValue").number()), "0"),
                1 => ", 'reflect'".into(),
                _ => ", 'symmetric'".into(),
            };
            format!("pad({x}, {}{mode})", list(margins.map(|(before, after)| list([before, after]))))
        }
        ("Crop", [x, like]) => match get("offset").items() {
            [column, row] => format!("crop_manual({x}, {like}, {}, {})", column.integer(), row.integer()),
            _ => format!("crop_automatic({x}, {like})"),
        },
        ("Crop", operands) => format!("crop_automatic_with_ancestors({})", joined(operands)),
        ("Gather", [indices, table]) => format!("gather({table}, {indices})"),
        ("OneHot", [x]) => {
            let sparse = unless("sparse_output", get("oneHotOutputSparse").flag(), "false");
            format!(
                "one_hot({x}, {}{sparse}{})",
                get("numClass").integer(),
                unless("axis", axis(get("onehotAxis")), "-1")
            )
        }
        ("TopK", [x]) => {
            format!("top_k({x}, {}{})", get("numItems").integer(), unless("axis", axis(get("axis")), "-1"))
        }
        ("First", [both]) => format!("{both}[0]"),
        ("Second", [both]) => format!("{both}[1]"),
        _ => return None,
    })
}

/// The file names the range of axes from the last one backwards.
fn reshape(attributes: &Dictionary, x: Id, rank: Option<usize>) -> String {
    let shape = attributes.get("newShape").per_axis();
    let [begin, end] = ["beginAxis", "endAxis"].map(|key| attributes.get(key).axis_index());
    let reaches_first = !attributes.has("endAxis") || end > i64::from(i16::MAX) || rank == Some(end as usize);
    if end == 0 && !reaches_first {
        return shape.iter().fold(x.to_string(), |x, _| format!("expand_dims({x}, -1)"));
    }
    let begin_axis = if reaches_first { String::new() } else { format!(", begin_axis={}", -end) };
    let shape = list(shape.iter().map(|&length| length.max(-1)));
    format!("reshape({x}, {shape}{begin_axis}{})", unless("end_axis", -begin, "0"))
}

fn reduction(attributes: &Dictionary, x: Id) -> Result<String> {
    let (axes, name) = (attributes.one_or_more("axis"), attributes.get("reductionOpName").text());
    let is_whole = axes.iter().any(|axis| matches!(axis.axis(), Axis::AllStatic | Axis::All));
    let keeps_axes =
        attributes.get("reductionKeepDimensions").flag() || !(attributes.has("reductionKeepDimensions") || is_whole);
    let along_steps = axes.iter().any(|axis| matches!(axis.axis(), Axis::Sequence(_)));
    let axes = match one_or_list(axes.iter().map(axis).collect()) {
        all if all == "'all'" && keeps_axes => "['batch', 'static']".into(),
        axes => axes,
    };
    let function = name.to_lowercase();
    Ok(match name {
        "Sum" | "Max" if along_steps => format!("sequence.reduce_{function}({x})"),
        _ if along_steps => bail!("Tallow lacks the reduction `{name}` along a sequence"),
        "Argmax" | "Argmin" if keeps_axes => format!("{function}({x}, {axes})"),
        "Argmax" | "Argmin" if is_whole => format!("{function}({x})"),
        "Argmax" | "Argmin" => format!("squeeze({function}({x}, {axes}), {axes})"),
        "Sum" | "Mean" | "Max" | "Min" | "Prod" | "LogSum" => {
            let function = function.replace("logsum", "log_sum_exp");
            match axes == "'static'" && !keeps_axes {
                true => format!("reduce_{function}({x})"),
                false => {
                    format!("reduce_{function}({x}, {axes}{})", unless("keepdims", keeps_axes || is_whole, "true"))
                }
            }
        }
        _ => bail!("Tallow lacks the reduction `{name}`"),
    })
}

fn of_sequences(saved: &Saved, node: &Node) -> Option<String> {
    let get = |key: &str| node.attributes.get(key);
    Some(match (node.op.as_str(), &node.operands[..]) {
        (op @ ("PastValue" | "FutureValue"), &[x, initial]) => {
            let direction = if op == "PastValue" { "past" } else { "future" };
            let initial = match saved[initial].number() {
                // Such a state has the shape [1] only because CNTK's layers give it one.
                Some(start) if saved[x].rank != Some(0) => unless("initial_state", number(start), "0"),
                _ => format!(", {initial}"),
            };
            format!("sequence.{direction}_value({x}{initial}{})", unless("time_step", get("offset").integer(), "1"))
        }
        ("UnpackSequence", [x]) => {
            let mask = unless("no_mask_output", get("sequenceUnpackSuppressMaskOutput").flag(), "false");
            format!("sequence.unpack({x}, {}{mask})", number(get("sequenceUnpackPaddingValue").number()))
        }
        ("OptimizedRNNStack", [x, weights]) => format!(
            "optimized_rnnstack({x}, {weights}, {}, {}{}{})",
            get("hiddenSize").integer(),
            get("numLayers").integer(),
            unless("bidirectional", get("bidirectional").flag(), "false"),
            unless("recurrent_op", format_args!("'{}'", plain(get("recurrentOp").text())), "'lstm'"),
        ),
        _ => return None,
    })
}

/// As single ops, criteria are sums over the whole minibatch.
fn of_criteria(_: &Saved, node: &Node) -> Option<String> {
    let (get, operands) = (|key: &str| node.attributes.get(key), joined(&node.operands));
    let summed = |each: String| format!("reduce_sum({each}, 'all')");
    Some(match (node.op.as_str(), &node.operands[..]) {
        ("SumAll", _) => summed(operands),
        ("SquaredError", _) => summed(format!("squared_error({operands})")),
        ("CrossEntropyWithSoftmax", _) => summed(format!("cross_entropy_with_softmax({operands})")),
        ("ClassificationError", [x, label, top]) => summed(format!("classification_error({x}, {label}, topN={top})")),
        ("ClassificationError", _) => summed(format!("classification_error({operands})")),
        // Unlike in `binary_cross_entropy`, a target mixes the probabilities, and the weights are scaled to the mean 1.
        ("Logistic", [x, target, weights @ ..]) => {
            let mixed = format!("element_times({x}, {target}) + minus(1, {x}) * minus(1, {target})");
            let scaled = weights.first().map(|weights| format!(" * alias({weights}) / reduce_mean({weights}, 'all')"));
            summed(format!("-cntk.log({mixed}){}", scaled.unwrap_or_default()))
        }
        ("ForwardBackward", _) => {
            let delay = unless("delayConstraint", get("DelayConstraint").integer(), "-1");
            format!("forward_backward({operands}, {}{delay})", get("BlankTokenId").integer())
        }
        ("EditDistanceError", _) => {
            let penalties = ["SubstitutionPenalty", "DeletionPenalty", "InsertionPenalty"];
            let penalties = joined(penalties.map(|key| number(get(key).number())));
            let ignored = list(get("TokensToIgnore").items().iter().map(Value::integer));
            format!("edit_distance_error({operands}, {penalties}, {}, {ignored})", get("SquashInputs").flag())
        }
        _ => return None,
    })
}

fn of_others(saved: &Saved, node: &Node) -> Option<String> {
    let get = |key: &str| node.attributes.get(key);
    let sampling = || format!("{}, {}", get("numSamples").integer(), get("allowDuplicates").flag());
    Some(match (node.op.as_str(), &node.operands[..]) {
        (op @ ("Softmax" | "LogSoftmax"), &[x]) => {
            let axes = if saved[x].rank == Some(1) { "" } else { ", 'static'" };
            format!("{}({x}{axes})", if op == "Softmax" { "softmax" } else { "log_softmax" })
        }
        ("Dropout", [x]) => format!("dropout({x}, {})", number(get("dropoutRate").number())),
        ("Cast", [x]) if get("newDataType").integer() == 4 => format!("cast({x}, 'float16')"),
        ("Cast", [x]) => format!("alias({x})"),
        ("ConstantOp", [x]) if get("fillValue").number() == 0.0 => format!("zeros_like({x})"),
        ("ConstantOp", [x]) => format!("element_times(ones_like({x}), {})", number(get("fillValue").number())),
        ("EyeLikeOp", [x]) => format!("eye_like({x}, {})", get("OutputSparse").flag()),
        ("ROIPooling", [x, regions]) if get("poolingType").integer() == 0 => {
            let (grid, scale) = (list(get("roiOutputShape").per_axis()), number(get("spatialScale").number()));
            format!("roipooling({x}, {regions}, 'max', {grid}, {scale})")
        }
        ("RandomSample", [weights]) => format!("random_sample({weights}, {})", sampling()),
        ("RandomSampleInclusionFrequency", [weights]) => {
            format!("random_sample_inclusion_frequency({weights}, {})", sampling())
        }
        ("RandomDistribution", like) => {
            let kind = plain(get("randomDistributionType").text());
            let settings = joined(get("randomDistributionArgs").items().iter().map(|item| number(item.number())));
            match like {
                [x] => format!("random.{kind}_like({x}, {settings})"),
                _ => format!("random.{kind}({}, {settings})", list(get("newShape").per_axis())),
            }
        }
        _ => return None,
    })
}

fn batch_normalization(node: &Node) -> Formula {
    let get = |key: &str| node.attributes.get(key);
    let text = format!(
        "batch_normalization({}, {}{}{}{})",
        joined(&node.operands[..5]),
        get("spatial").flag(),
        unless("normalization_time_constant", number(get("normalizationTimeConstant").number()), "5000"),
        unless("epsilon", number(get("epsilon").number()), "1e-5"),
        unless("running_count", joined(node.operands.get(5)), ""),
    );
    // It stores running statistics of its own.
    Formula::layer(text, Vec::new())
}
