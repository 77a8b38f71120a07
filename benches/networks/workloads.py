"""The benchmark's networks, as Tallow experiments over synthetic data. `torch_peer.py` has the same ones."""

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

WORKLOADS = {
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
    "transposed": imager("repeat(2, unit, x)", (64, 8, 8), 32, "relu(conv_transpose(v, 32, 4, strides=2))"),
    "images-128": imager("repeat(3, unit, x)", (3, 128, 128), 8, "max_pool(relu(conv(v, 32, 3, pad=true)), 2)"),
}

# For inference only.
NORMALIZED = "relu(batch_norm(conv(v, 64, 3, pad=true, bias=false)))"
MODELS = {
    "eval-mlp": Workload(perceptron(400, 400), (784,), 256),
    "eval-conv": imager("repeat(4, unit, x)", (3, 16, 16), 64, NORMALIZED),
}


def write(workload: Workload, folder: Path, minibatches: int) -> None:
    """Writes the experiment with this many minibatches of data, which serve for training and for testing."""
    random = np.random.default_rng(0)
    count = workload.minibatch * minibatches
    folder.mkdir(parents=True)
    if workload.is_sparse:
        steps = max(workload.steps, 1)
        words = random.integers(workload.shape[0], size=count * steps)
        lines = (f"{at // steps} |x {word}:1 |label {word % workload.classes}:1\n" for at, word in enumerate(words))
        (folder / "data.ctf").write_text("".join(lines))
        reader = 'path = "data.ctf"'
    else:
        np.save(folder / "x.npy", random.random((count, *workload.shape), dtype=np.float32))
        np.save(folder / "label.npy", random.integers(workload.classes, size=count))
        reader = 'streams = { x = { path = "x.npy" }, label = { path = "label.npy" } }'
    sequence, sparse = str(workload.steps > 0).lower(), str(workload.is_sparse).lower()
    (folder / "experiment.toml").write_text(f"""{workload.blocks}
[network]
x = "input({list(workload.shape)}, sparse={sparse}, sequence={sequence})"
label = "input([{workload.classes}], sparse=true, sequence={sequence})"
{workload.more_keys}
logits = "{workload.logits}"
loss = "cross_entropy_with_softmax(logits, label)"

[readers.train]
{reader}

[learner]
kind = "adamw"
learning_rate = 0.001

[training]
loss = "loss"
minibatch = {{ sequences = {workload.minibatch} }}
epochs = 1000000
report_every = 5
""")
