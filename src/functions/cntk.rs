//! What CNTK's Python interface has, but an experiment file has no use for.

/// Functions that do not exist here, with what to do instead.
pub const LEFT_OUT: &[(&[&str], &str)] = &[
    (&["as_block", "as_composite", "BlockFunction"], "write a `[blocks.NAME]` table, and call it by its name"),
    (
        &["placeholder", "output_variable"],
        "use a block's `args`, or name a later key inside `sequence.past_value` for a recurrence",
    ),
    (&["input_variable"], "write `input(shape, sparse=…)`"),
    (&["sequence.input", "sequence.input_variable"], "write `input(shape, sequence=true)`"),
    (&["load_model"], "name the model file with the top-level key `base`"),
    (
        &["custom_proxy_op", "native_user_function", "register_native_user_function"],
        "a file cannot load native code: compose the function in a block",
    ),
    (
        &["lattice_sequence_with_softmax"],
        "Tallow reads no lattices: train with `forward_backward` or `cross_entropy_with_softmax`",
    ),
];

/// Arguments that change no result, each with the beginnings of the names of the functions that accept it.
pub const IGNORED: &[(&str, &[&str])] = &[
    ("name", &[""]),
    ("device", &["parameter", "constant"]),
    ("needs_gradient", &["input"]),
    ("use_cudnn_engine", &["batch_normalization"]),
    ("max_temp_mem_size_in_samples", &["convolution"]),
    ("sequence_axis_name_prefix", &["to_sequence"]),
    ("new_sequence_axis_typeinfo", &["sequence.gather", "sequence.scatter"]),
    ("steepness", &["softsign"]),
];

pub fn instead_of(function: &str) -> Option<&'static str> {
    LEFT_OUT.iter().find(|(names, _)| names.contains(&function)).map(|&(_, instead)| instead)
}

pub fn ignores(function: &str, keyword: &str) -> bool {
    IGNORED.iter().any(|(name, starts)| *name == keyword && starts.iter().any(|start| function.starts_with(start)))
}
