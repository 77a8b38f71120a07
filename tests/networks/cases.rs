//! Small networks that use every differentiable function. Each is checked by finite differences, on the tuned kernels
//! against the portable ones, and a sequence at a time.

/// The operands that a case may use. All but the labels depend on parameters.
const OPERANDS: &[(&str, &str)] = &[
    ("v", "input([4])"),
    ("u", "input([4])"),
    ("m", "input([3, 4])"),
    ("signal", "input([2, 7])"),
    ("image", "input([4, 6, 4])"),
    ("volume", "input([2, 3, 4, 3])"),
    ("s", "input([3], sequence=true)"),
    ("frames", "input([1, 4, 4], sequence=true)"),
    ("other", "input([4], sequence='other')"),
];
const LABELS: &str = "label = input([4], sparse=true); word = input([5], sparse=true, sequence=true)";
const BLOCKS: &str = r#"[blocks.cell]; args = ["x", "h"]; out = tanh(dense(x, 3) + dense(h, 3));
    [blocks.gated]; args = ["x", "h", "c"]; g = dense(splice(x, h), 4); out = [tanh(next), next];
    next = c * sigmoid(slice(g, 0, 0, 2)) + slice(g, 0, 2, 4);
    [blocks.smoothed]; args = ["x"]; out = x + sequence.past_value(out) * parameter([], init=0.5);
    [blocks.attending]; args = ["x", "source"]; out = x + attention(x, 1, memory=source)"#;

/// A case is `key = expression; …; expression`. The last one becomes the node `y`, which `loss` depends on.
pub fn text_of(case: &str) -> String {
    let is_used = |name: &&(&str, &str)| words(case).any(|word| word == name.0);
    let operand = |(name, input): &(&str, &str)| {
        let shape = &input[input.find('[').unwrap()..=input.find(']').unwrap()];
        format!("{name}_data = {input}; {name} = {name}_data + parameter({shape}, init=uniform(0.2)); ")
    };
    let operands: String = OPERANDS.iter().filter(is_used).map(operand).collect();
    let (keys, result) = case.rsplit_once(';').unwrap_or(("", case));
    format!("{operands}{LABELS}; {keys}; y = {}; loss = reduce_sum(sin(y * 1.3 + 0.4)); {BLOCKS}", result.trim())
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|next: char| !next.is_alphanumeric() && !"_.".contains(next))
}

pub fn all() -> impl Iterator<Item = &'static str> {
    [STATIC, WINDOWS, SEQUENCES, RECURRENCES, ACROSS_SAMPLES].into_iter().flatten().copied()
}

pub const STATIC: &[&str] = &[
    "plus(v, m, 1) * sum(v, u) * plus(left=v, right=u) - minus(v, 2) + element_times(v, u, m) + mean(v, m)",
    "element_divide(v, u * u + 1) + reciprocal(exp(v)) + negate(u) + alias(v)",
    "element_max(v, u, 0.1) + element_min(v, m) + log_add_exp(v, m) + clip(v, -0.5, 0.4)",
    "pow(abs(v) + 0.5, u) + pow(v, 3) + square(u) + sqrt(v + 2) + log(u + 2)",
    "cntk.log(v) + cntk.sqrt(u * 9) + cntk.reciprocal(abs(v) + 0.5) + parameter([4], trainable=false) + softmax(m, 'static')",
    "v * floor(u * 3) + u * ceil(v * 3) + v * round(v * 3)",
    "sin(v) + cos(u) + tan(v * 0.5) + asin(v * 0.5) + acos(u * 0.5) + atan(v)",
    "sinh(v) + cosh(u) + asinh(v) + atanh(u * 0.5) + tanh(v) + sigmoid(u)",
    "relu(v) + leaky_relu(u) + param_relu(u, v) + elu(v, 0.5) + selu(u) + hard_sigmoid(v, 1, 0.5)",
    "gelu(v) + silu(u) + softplus(v, 2) + softsign(u) + cast(v, 'float32')",
    "v * (equal(v, v) + not_equal(v, u) + less(v, u) + less_equal(v, 0) + greater(v, m) + greater_equal(u, 0))",
    "v * (element_and(v, u) + element_or(v, u) + element_xor(v, u) + element_not(u))",
    "element_select(greater(v, 0), u, m) + zeros_like(v) + ones_like(m)",
    "reduce_sum(m, 0) + reduce_mean(m, 1) + reduce_max(m) + reduce_min(m, -1) + reduce_prod(m, 0)",
    "reduce_log_sum_exp(m, 0, keepdims=false) + reduce_l1(m, 1) + reduce_l2(m) + reduce_sum_square(m, [0, 1])",
    "m * (argmax(m, 0) + argmin(m) + hardmax(m))",
    "softmax(m, 0) + log_softmax(m, 1) + softmax(v)",
    "best = top_k(m, 2, axis=0); best[0] + best[1]",
    "times(m, parameter([4, 2])) + times(parameter([3, 4]), reshape(v, [4, 1]))",
    "times(m, parameter([3, 4, 2, 2]), 2) + times(label, parameter([4, 2]))",
    "times_transpose(m, m) + times_transpose(v, parameter([3, 4])) + times_transpose(u, v)",
    "times(v, parameter([2]))",
    "flatten(transpose(expand_dims(m, 1), [2, 0, 1]), 1) + squeeze(swapaxes(reshape(m, [1, -1, 4]), 1, 2))",
    "slice(m, [0, 1], [1, 0], [0, 4], [1, -2]) * slice(v, 0, -2, 0)",
    "splice(m, v, parameter([2, 1]), axis=0)",
    "pad(m, [[1, 0], [2, 1]], 'reflect') + pad(m, [[0, 1], [1, 2]], 'symmetric') * pad(m, [[1, 0], [0, 3]])",
    "gather(m, [2, 0, 2]) + gather(parameter([4, 4]), argmax(v)) + reduce_sum(gather(m, argmax(u), axis=1))",
    "v + dense(u, size(v))",
    "v * one_hot(argmax(u), 4) + times(one_hot(argmin(u), 4, sparse_output=true), parameter([4, 4]))",
    "p = parameter([3, 4]); m * eye_like(p) + times(eye_like(p), parameter([4, 4])) * combine(u, v)[1]",
    "dense(m, 5) + dense(label, 5, bias=false) + embedding(label, 5)",
    "rms_norm(m) + group_norm(m, 3)",
    "mse(v, u) + mae(v, u) + huber(m, v, delta=0.5) + binary_cross_entropy_with_logits(v, label, pos_weight=3)",
    "cross_entropy(v, label, label_smoothing=0.2) + cross_entropy(m, softmax(m * 2, axis=0))",
    "layer_norm(m) * per_dim_mean_variance_normalize(v, u, constant(2, shape=[4]))",
    "dropout(m, 0.4) + random.uniform_like(v) * v + random.normal_like(v, u, v)",
    "v * random.gumbel_like(v) + u * random.bernoulli_like(u)",
    "cross_entropy_with_softmax(v, label) + cross_entropy_with_softmax(m, softmax(m * m, 0), axis=0)",
    "v * classification_error(v, label) + u * classification_error(u, label, topN=2) + squared_error(v, u)",
    "binary_cross_entropy(sigmoid(v), sigmoid(u)) + weighted_binary_cross_entropy(softmax(v), label, u)",
    "fmeasure(sigmoid(v), sigmoid(u), 2) + fmeasure(sigmoid(image), greater(image, 0.3)) + cosine_distance(v, u)",
    "both = hierarchical_softmax_layer(v, argmax(m), 12); splice(both[0], both[1], both[2][3])",
    "e = embedding(label, 3); times_transpose(tanh(e), e.E)",
    "dense(v, 2, share='tower') * dense(u, 2, share='tower') + reduce_sum(repeat(2, cell, v, u))",
];

pub const WINDOWS: &[&str] = &[
    "conv(signal, 3, 3, strides=2, pad=true)",
    "conv(image, 6, [3, 2], pad=true, dilation=2, groups=2)",
    "conv(volume, 2, 2, strides=[1, 2, 1], bias=false)",
    "conv_transpose(image, 2, 3, strides=2, pad=true)",
    "conv_transpose(signal, 3, 4, strides=3)",
    "conv_transpose(conv(image, 2, 3, strides=2, pad=[1, 2]), 3, 3, strides=2, pad=1, output_padding=[1, 0])",
    "max_pool(image, 3, 2, pad=1) + avg_pool(group_norm(image, 2), 3, 2, pad=1)",
    "upsample(image, [2, 3]) * upsample(image, [2, 3], mode='linear')",
    "max_pool(image, 3, 2, pad=true) + avg_pool(image, 3, 2, pad=true) + global_avg_pool(image)",
    "convolution(parameter([2, 4, 2, 3]), image, [2, 1], auto_padding=[false, true, false])",
    "convolution(parameter([2, 2]), m, reduction_rank=0)",
    "convolution_transpose(parameter([4, 1, 3, 3]), image, [2], output_shape=[1, 12, 8])",
    "pooling(volume, 'average', [2, 3, 2], [2], ceil_out_dim=true, include_pad=true)",
    "unpooling(tanh(pooling(image, 'max', [2, 2], [2])), image, 'max', [2, 2], [2])",
    "unpooling(conv(image, 4, 2), image, 'max', [2, 2])",
    "depth_to_space(image, 2) * reduce_sum(space_to_depth(image, 2))",
    "image_scaler(image, 0.5, [1, 2, 3, 4]) + local_response_normalization(image, 1, 1.5, 0.6, 0.75)",
    "mean_variance_normalization(image) + mean_variance_normalization(image, 0.1, true, false)",
    "roipooling(image, [[0, 0, 5, 7], [2, 4, 30, 9]], 'max', [2, 3], 0.5)",
    "small = conv(image, 4, 3); crop_manual(image, small, 2, 1) + crop_automatic(image, small)",
    "crop_automatic_with_ancestors(relu(image), conv(frames, 1, 3), image, frames)",
];

pub const SEQUENCES: &[&str] = &[
    "sequence.past_value(s, parameter([3]), 2) * sequence.future_value(s, dense(v, 3)) + sequence.delay(s, 1, -2)",
    "start = dense(other, 3); sequence.past_value(s, start, 2) * sequence.future_value(s, start)",
    "sequence.first(s) * sequence.last(s) + sequence.reduce_sum(s) + sequence.reduce_max(s)",
    "s * sequence.is_first(s) - sequence.softmax(s) * sequence.is_last(s) + sequence.softmax(s)",
    "splice(sequence.broadcast_as(v, s), s, sequence.last(other))",
    "sequence.slice(s, 1, 0) * sequence.slice(s, 0, -1)",
    "sequence.slice(s, 0, 2) * sequence.slice(s, -2, 0) + sequence.slice(s, -1, 0)",
    "c = greater(reduce_sum(s), 0); sequence.scatter(tanh(sequence.gather(s, c)) * sequence.where(c), c)",
    "attention(sequence.gather(dense(s, 4), greater(reduce_sum(s), -1)), 2)",
    "both = sequence.unpack(s, -1); to_sequence_like(both[0] * expand_dims(both[1], 1), s)",
    "to_sequence(m, argmax(v, 0) * 0 + 2)",
    "s * reconcile_dynamic_axes(parameter([3]), s)",
    "times(s, tanh(s), infer_input_rank_to_map=-2)",
    "convolution(parameter([2, 3, 3]), s, sequential=true)",
    "convolution(parameter([2, 3, 2]), s, [2], auto_padding=[false], sequential=true)",
    "attention(positions(embedding(word, 4), 9), 2, causal=true)",
    "attention(dense(s, 4), 2, memory=other)",
    "attention(attention(dense(s, 4), 1, causal=true, rotary=true), 2, memory=other, rotary=50)",
    "embedding(sequence.past_value(word), 2) + cross_entropy_with_softmax(dense(s, 5), word)",
];

pub const RECURRENCES: &[&str] = &[
    "lstm(s, 2) + gru(s, 2, backward=true) + rnn(word, 2)",
    "sequence.last(lstm(gru(s, 3), 2, backward=true))",
    "optimized_rnnstack(s, parameter([30, 8]), 2, 2, bidirectional=true)",
    "optimized_rnnstack(s, parameter([7, 6]), 2, 1, recurrent_op='gru')",
    "optimized_rnnstack(s, parameter([13, 2], init=uniform(0.5)) + 0.2, 2, 2, recurrent_op='rnnReLU')",
    "g = dense(splice(s, sequence.past_value(h)), 8); old = sequence.past_value(c); peep = parameter([2]);
     c = sigmoid(slice(g, 0, 0, 2) + peep * old) * old + sigmoid(slice(g, 0, 2, 4)) * tanh(slice(g, 0, 4, 6));
     h = sigmoid(slice(g, 0, 6, 8) + peep * c) * tanh(c); h",
    "h = cell(s, sequence.past_value(h, dense(v, 3))); h",
    "h = cell(sequence.past_value(h, dense(other, 3)), s); h",
    "both = gated(s, sequence.past_value(both[0]), sequence.past_value(both[1])); both[0]",
    "both = gated(s, sequence.past_value(h), sequence.past_value(c)); h = both[0]; c = both.next; h",
    "smoothed(smoothed(s))",
    "h = tanh(layer_norm(dense(s, 3) + dense(dropout(sequence.future_value(h), 0.3), 3))); h",
    "h = tanh(conv(frames, 2, 3, pad=true) + conv(sequence.past_value(h), 2, 3, pad=true)); h",
    "g = convolution(parameter([4, 3, 3, 3]), splice(frames, sequence.past_value(h), axis=0));
     h = tanh(slice(g, 0, 0, 2)) * sigmoid(slice(g, 0, 2, 4)); h",
    "h = frames + max_pool(sequence.past_value(h), 2, 1, pad=true) * 0.5; h",
    "h = tanh(dense(s, 4) + attention(sequence.past_value(h), 2, memory=other)); h",
    "h = attending(tanh(dense(splice(s, sequence.past_value(h)), 4)), other); h",
    "a = tanh(s); b = rnn(a, 3) + s; rnn(slice(splice(b, a), 0, 1, 4), 3) + b",
    "h = softmax(s + times_transpose(sequence.past_value(h), parameter([3, 3]))) + sequence.past_value(h, 0, 2); h",
    "h = s + gather(parameter([3, 3]), argmax(sequence.past_value(h, s))); h",
    "h = s + 0.5 * gather(sequence.past_value(h), [2, 0, 1]) + pad(top_k(sequence.past_value(h), 2)[0], [[1, 0]]); h",
    "h = s + embedding(one_hot(argmax(sequence.past_value(h, s)), 3, sparse_output=true), 3); h",
    "h = 0.5 * sequence.past_value(h) + times(s, s); times(s, h)",
    "h = tanh(dense(s, 6) + reshape(transpose(reshape(sequence.past_value(h), [2, 3]), [1, 0]), [6])); h",
    "h = s * cosine_distance(s, sequence.past_value(h, 1)) + embedding(word, 3); sequence.last(h)",
];

/// A sample's result depends on the others of its minibatch.
pub const ACROSS_SAMPLES: &[&str] = &[
    "cross_entropy(v, label, weight=[1, 2, 3, 0.5], ignore_index=1, label_smoothing=0.1)",
    "m - reduce_mean(m, 'batch') + reduce_max(s, 'all')",
    "reduce_sum(s, 'all') * 0.1",
    "softmax(m, 'batch') + log_softmax(m, [0, 1]) * softmax(m, 'all')",
    "to_batch(softmax(unpack_batch(v), axis=0)) + v * eye_like(v)",
    "batch_norm(image) * reduce_sum(batch_norm(s))",
    "batch_normalization(m, parameter([3]), parameter([3]), 0, 1, spatial=true)",
    "cosine_distance_with_negative_samples(v, u, 1, 2)",
    "v * random.uniform([4]) + u * random.normal([4]) + v * random.gumbel([4]) + u * random.bernoulli([4])",
    "w = [1, 2, 3, 4]; times_transpose(v * random_sample_inclusion_frequency(w, 2, false), random_sample(w, 2, false))",
    "nce_loss(parameter([4, 4]), parameter([4, 1]), v, label, [1, 2, 3, 4], 3)",
    "marks = one_hot(argmax(s), 4) * (1 + sequence.is_first(s));
     forward_backward(labels_to_graph(marks), dense(s, 4), 3)",
    "marks = one_hot(argmax(s), 4) * 2;
     forward_backward(marks, dense(to_sequence(reshape(dense(v, 48), [12, 4])), 4), 3, 5)",
];
