"""The benchmark's networks, as Tallow experiments over synthetic data. `torch_peer.py` has the same ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Workload:
    """A classifier from `x` to `logits`. With `steps`, `x` is a sequence of words and each step has a label."""

    logits: str
    shape: tuple[int, ...]
    minibatch: int
    classes: int = 10
    steps: int = 0
    is_sparse: bool = False
    more_keys: str = ""
    blocks: str = ""
    learner: str = "adamw"
    words: int = 1
    """The entries of a sparse sample."""
    fewest_steps: int | None = None
    """If given, the lengths of sequences go evenly from this to `steps`."""
    labels_steps: bool = True
    """Otherwise a sequence has one label, and counts as one sample."""

    def lengths(self) -> list[int]:
        """The steps of each sequence or sample of a minibatch."""
        steps = np.linspace(self.fewest_steps or self.steps, self.steps, self.minibatch)
        return [max(1, round(length)) for length in steps]

    def samples(self) -> int:
        return sum(self.lengths()) if self.labels_steps else self.minibatch


def perceptron(*widths: int) -> str:
    expression = "x"
    for width in widths:
        expression = f"relu(dense({expression}, {width}))"
    return f"dense({expression}, 10)"


def tagger(body: str, steps: int = 30, minibatch: int = 32, more_keys: str = "", blocks: str = "") -> Workload:
    keys = f'e = "embedding(x, 128)"\n{more_keys}'
    return Workload(f"dense({body}, 100)", (1000,), minibatch, 100, steps, True, keys, blocks)


def imager(body: str, shape: tuple[int, ...], minibatch: int, block: str = "") -> Workload:
    blocks = f'[blocks.unit]\nargs = ["v"]\nout = "{block}"\n' if block else ""
    return Workload(f"dense(global_avg_pool({body}), 10)", shape, minibatch, blocks=blocks)


SPELLED_OUT_LSTM = """z = "dense(e, 1024) + dense(sequence.past_value(h), 1024, bias=false)"
kept = "sigmoid(slice(z, 0, 512, 768)) * sequence.past_value(c)"
c = "kept + sigmoid(slice(z, 0, 0, 256)) * tanh(slice(z, 0, 256, 512))"
h = "sigmoid(slice(z, 0, 768, 1024)) * tanh(c)"
"""
DECODER = """[blocks.decoder]
args = ["v"]
mixed = "v + attention(layer_norm(v), 4, causal=true)"
out = "mixed + dense(gelu(dense(layer_norm(mixed), 512)), 128)"
"""
STEM = "relu(conv(x, 64, 3, pad=true))"

RESIDUAL = """[blocks.unit]
args = ["v", "width", "size", "stride"]
out = "batch_norm(conv(v, width, size, strides=stride, pad=true, bias=false))"
[blocks.level]
args = ["v", "width"]
out = "relu(unit(relu(unit(v, width, 3, 1)), width, 3, 1) + v)"
[blocks.halved]
args = ["v", "width"]
out = "relu(unit(relu(unit(v, width, 3, 2)), width, 3, 1) + unit(v, width, 1, 2))"
"""
STAGES = """s16 = "repeat(3, level, relu(unit(x, 16, 3, 1)), 16)"
s32 = "repeat(2, level, halved(s16, 32), 32)"
s64 = "repeat(2, level, halved(s32, 64), 64)"
"""
FEATURES = """small = "max_pool(relu(conv(x, 32, 5, pad=true)), 3, 2)"
features = "relu(conv(max_pool(relu(conv(small, 48, 3)), 3, 2), 64, 3))"
"""
MOMENTUM = "momentum_sgd"

WORKLOADS = {
    "mlp": Workload(perceptron(400, 400), (784,), 64),
    "convnet": Workload(
        "dense(dropout(relu(dense(features, 96)), 0.5), 10)", (1, 28, 28), 64, more_keys=FEATURES, learner=MOMENTUM
    ),
    "resnet20": Workload(
        "dense(global_avg_pool(s64), 10)", (3, 32, 32), 128, more_keys=STAGES, blocks=RESIDUAL, learner=MOMENTUM
    ),
    "tagger": Workload("dense(lstm(embedding(x, 150), 300), 129)", (943,), 32, 129, 30, True, fewest_steps=5),
    "bag-of-words": Workload(
        "dense(relu(embedding(x, 128)), 20)", (200_000,), 256, 20, is_sparse=True, learner="sgd", words=50
    ),
    "encoder": Workload(
        "dense(sequence.reduce_sum(repeat(2, decoder, positions(embedding(x, 128), 64))) / 64, 4)",
        shape=(4000,),
        minibatch=32,
        classes=4,
        steps=64,
        is_sparse=True,
        blocks=DECODER.replace(", causal=true", ""),
        labels_steps=False,
    ),
    "odd-widths": Workload(perceptron(333, 217), (501,), 64),
    "minibatch-1": Workload(perceptron(400, 400), (784,), 1),
    "minibatch-8": Workload(perceptron(400, 400), (784,), 8),
    "minibatch-1024": Workload(perceptron(400, 400), (784,), 1024),
    "tiny": Workload(perceptron(16), (8,), 16),
    "wide": Workload(perceptron(2048, 2048), (2048,), 128),
    "lstm": tagger("lstm(e, 256)"),
    "lstm-spelled-out": tagger("h", more_keys=SPELLED_OUT_LSTM),
    "gru": tagger("gru(e, 256)"),
    "stacked": tagger("lstm(lstm(e, 256), 256)"),
    "bidirectional": tagger("splice(lstm(e, 256), lstm(e, 256, backward=true))"),
    "500-steps": tagger("lstm(e, 128)", steps=500, minibatch=16),
    "causal-512": tagger("repeat(2, decoder, e)", steps=512, minibatch=4, blocks=DECODER),
    "softmax-30000": Workload("dense(relu(dense(x, 256)), 30000)", (128,), 256, classes=30000),
    "embedding-adam": Workload("dense(relu(embedding(x, 64)), 10)", (100_000,), 256, is_sparse=True),
    "conv-1d": imager(
        "repeat(2, unit, relu(conv(x, 64, 5, pad=true)))", (8, 256), 32, "relu(conv(v, 64, 5, pad=true))"
    ),
    "conv-1x1": imager(f"repeat(2, unit, {STEM})", (3, 16, 16), 32, "relu(conv(relu(conv(v, 256, 1)), 64, 1))"),
    "strided": imager(f"repeat(2, unit, {STEM})", (3, 32, 32), 32, "relu(conv(v, 128, 3, strides=2, pad=true))"),
    "depthwise": imager(f"repeat(3, unit, {STEM})", (3, 32, 32), 32, "relu(conv(v, 64, 3, pad=true, groups=64))"),
    "grouped": imager(f"repeat(3, unit, {STEM})", (3, 32, 32), 32, "relu(conv(v, 64, 3, pad=true, groups=16))"),
    "mirrored": imager(
        f"repeat(2, unit, {STEM})",
        (3, 32, 32),
        16,
        "relu(conv(pad(v, [[0, 0], [1, 1], [1, 1]], mode='reflect'), 64, 3))",
    ),
    "transposed": imager("repeat(2, unit, x)", (64, 8, 8), 32, "relu(conv_transpose(v, 32, 4, strides=2))"),
    "images-128": imager("repeat(3, unit, x)", (3, 128, 128), 8, "max_pool(relu(conv(v, 32, 3, pad=true)), 2)"),
}

# For inference only, over a file of this many minibatches.
EVAL_MINIBATCHES = 100
NORMALIZED = "relu(batch_norm(conv(v, 64, 3, pad=true, bias=false)))"
MODELS = {
    "eval-mlp": Workload(perceptron(400, 400), (784,), 256),
    "eval-conv": imager("repeat(4, unit, x)", (3, 16, 16), 64, NORMALIZED),
}


def flag(value: bool) -> str:
    return str(value).lower()


def ctf_lines(workload: Workload, minibatches: int, random: np.random.Generator) -> Iterator[str]:
    for sequence, length in enumerate(workload.lengths() * minibatches):
        for step in range(length):
            words = np.unique(random.integers(workload.shape[0], size=workload.words))
            label = f" |label {words[0] % workload.classes}:1" if workload.labels_steps or step == 0 else ""
            yield f"{sequence} |x {' '.join(f'{word}:1' for word in words)}{label}\n"


def write(workload: Workload, folder: Path, minibatches: int) -> None:
    """Writes the experiment with this many minibatches of data, which serve for training and for testing."""
    random = np.random.default_rng(0)
    count = workload.minibatch * minibatches
    folder.mkdir(parents=True)
    if workload.is_sparse:
        (folder / "data.ctf").write_text("".join(ctf_lines(workload, minibatches, random)))
        reader = f'path = "data.ctf"\nstreams.label.defines_minibatch_size = {flag(not workload.labels_steps)}'
    else:
        np.save(folder / "x.npy", random.random((count, *workload.shape), dtype=np.float32))
        np.save(folder / "label.npy", random.integers(workload.classes, size=count))
        reader = 'streams = { x = { path = "x.npy" }, label = { path = "label.npy" } }'
    sequence, sparse = workload.steps > 0, flag(workload.is_sparse)
    (folder / "experiment.toml").write_text(f"""{workload.blocks}
[network]
x = "input({list(workload.shape)}, sparse={sparse}, sequence={flag(sequence)})"
label = "input([{workload.classes}], sparse=true, sequence={flag(sequence and workload.labels_steps)})"
{workload.more_keys}
logits = "{workload.logits}"
loss = "cross_entropy_with_softmax(logits, label)"

[readers.train]
{reader}

[learner]
kind = "{workload.learner}"
learning_rate = 0.001

[training]
loss = "loss"
minibatch = {{ sequences = {workload.minibatch} }}
epochs = 1000000
report_every = {2 if workload.steps or len(workload.shape) > 1 else 5}
""")
