//! Tells by its first bytes what a file is that Tallow cannot open as a model.

use crate::diag::Error;

const FETCH_AGAIN: &str = "if it was copied or downloaded, fetch it again";
const AS_WEIGHTS: &str = "save its weights as safetensors, and name them as `training.init`";

/// What a file begins with, what it then is, and what to try.
const KINDS: &[(&[u8], &str, &str)] = &[
    (
        b"B\0C\0N\0\0\0",
        "a model in the format of CNTK 1, as BrainScript writes it",
        "convert it with CNTK 2: `cntk.load_model(old).save(new)`",
    ),
    (b"<", "a web page", "a download has saved the page about the file, or an error: fetch the file itself"),
    (b"version https://git-lfs", "a pointer of Git LFS", "fetch the file itself with `git lfs pull`"),
    (b"PK\x03\x04", "a zip archive, such as PyTorch and Keras save", AS_WEIGHTS),
    (b"\x89HDF", "an HDF5 file, such as Keras saves", AS_WEIGHTS),
    (b"\x80", "a Python pickle", AS_WEIGHTS),
    (b"\x1f\x8b", "compressed with gzip", "unpack it first"),
    (b"\x08", "an ONNX model, or another protocol buffer", "Tallow writes ONNX, but does not read it"),
];

/// Whether `bytes` begin as a safetensors file does: with the length of a JSON object, and then that.
pub fn is_safetensors(bytes: &[u8]) -> bool {
    matches!(bytes, [_, _, _, _, 0, 0, 0, 0, b'{', ..])
}

pub fn not_a_model(bytes: &[u8]) -> Error {
    if bytes.is_empty() {
        return Error::input("this file is empty, so it holds no model").hint(FETCH_AGAIN);
    }
    let start = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    match KINDS.iter().find(|(signature, ..)| start.starts_with(signature)) {
        Some((_, kind, hint)) => Error::input(format!("Tallow cannot open this file: it is {kind}")).hint(*hint),
        None => Error::input("this file is not a model, or its beginning is damaged")
            .hint("Tallow opens its own `.safetensors` models, and the `.model` files of CNTK 2"),
    }
}
