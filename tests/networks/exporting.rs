//! Exporting every function. `tests/onnx/check.py` runs the models that this leaves under ONNX Runtime.

use std::path::Path;

use tallow::dtype::DType;
use tallow::network::{Definition, Network};
use tallow::onnx::export;

use crate::cases;
use crate::support::{check_all, ensure, names, network};

/// The functions that ONNX cannot express.
const REFUSED: [(&str, &str); 3] = [
    ("random_sample(", "`random_sample`"),
    ("nce_loss(", "`random_sample`"),
    ("forward_backward(", "`forward_backward`"),
];

/// What only exporting finds hard: unpacked axes, and windows that leave cells out.
const FURTHER: &[&str] = &[
    "reduce_mean(sequence.unpack(s, 0)[0], 0) + argmax(sequence.unpack(s, -9)[0], 0)",
    "splice(slice(sequence.unpack(s, 1)[0], 0, 1, 0), sequence.unpack(dense(other, 3), 0)[0], axis=0)",
    "max_pool(conv(swapaxes(sequence.unpack(s, 0)[0]), 2, 2), 2, 1)",
    "conv(image, 2, 1, strides=3, pad=true) + avg_pool(slice(image, 0, 0, 2), 1, 3, pad=true)",
    "convolution_transpose(parameter([4, 1, 1, 1]), image, [3], output_shape=[1, 18, 12])",
    "convolution(parameter([2, 3, 3]), s, [3], dilation=[2], sequential=true)",
    "batch_norm(conv(frames, 2, 3))",
    "h = lstm(splice(s, sequence.past_value(h)), 2); h",
    "h = tanh(s + sequence.future_value(h, 0.5, 2)); h",
    "cast(v, 'float16')",
];

#[test]
fn every_function_exports_or_is_named() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exported");
    std::fs::remove_dir_all(&folder).ok();
    std::fs::create_dir_all(&folder).unwrap();
    check_all(cases::all().chain(FURTHER.iter().copied()).enumerate(), |&(number, case)| {
        let definition = network(&cases::text_of(case), DType::F32).definition().clone();
        let network = Network::new(Definition { outputs: names(&["y"]), ..definition }, DType::F32, 1)?;
        let exported = export(&network, &names(&["y"]), &[]);
        if let Some((_, name)) = REFUSED.iter().find(|(call, _)| case.contains(call)) {
            let message = exported.err().ok_or("it is exported")?.to_string();
            return ensure(message.contains(name) && message.contains("in `y`"), message);
        }
        ensure(exported?.outputs[0].name == "y", "the output has another name")?;
        std::fs::write(folder.join(format!("{number}.txt")), case)?;
        Ok(std::fs::write(folder.join(format!("{number}.safetensors")), network.to_bytes(&Default::default())?)?)
    });
}

#[test]
fn all_that_cannot_be_exported_is_named_at_once() {
    let text = "s = input([3], sequence=true); a = epoch_accumulator(s); b = edit_distance_error(s, s);
        c = conv(swapaxes(sequence.unpack(s, 0)[0]), 2, 3, strides=2); fine = relu(s)";
    let error = export(&network(text, DType::F32), &names(&["a", "b", "c", "fine"]), &[]).err().unwrap();
    let keys: Vec<&str> = error.diagnostics.iter().map(|mistake| &mistake.message[..6]).collect();
    assert_eq!(keys, ["in `a`", "in `b`", "in `c`"], "{error}");
}
