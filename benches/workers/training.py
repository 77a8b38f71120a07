"""The networks that workers are timed on, as experiments over random data, and a way to time a run of one."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

WORDS, TAGS = 943, 129
SHORTEST, LONGEST = 5, 30

ARRAYS = 'streams = { x = { path = "x.npy" }, label = { path = "label.npy" } }'
RESIDUAL_BLOCKS = """
[blocks.normed]
args = ["v", "filters", "size", "stride"]
out = "batch_norm(conv(v, filters, size, strides=stride, pad=true, bias=false))"

[blocks.keeping]
args = ["v", "filters"]
out = "relu(v + normed(relu(normed(v, filters, 3, 1)), filters, 3, 1))"

[blocks.halving]
args = ["v", "filters"]
first = "relu(normed(v, filters, 1, 2) + normed(relu(normed(v, filters, 3, 2)), filters, 3, 1))"
out = "repeat(2, keeping, first, filters)"
"""


@dataclass(frozen=True)
class Network:
    """A classifier of `x`. Without a `shape`, it tags the words of sentences of unequal length."""

    logits: str
    shape: tuple[int, ...]
    minibatch: int
    learner: str = "adam"
    blocks: str = ""


NETWORKS = {
    "mlp": Network("dense(relu(dense(relu(dense(x / 255, 400)), 400)), 10)", (784,), 64),
    "lstm": Network(f"dense(lstm(embedding(x, 150), 300), {TAGS})", (), 32),
    "resnet20": Network(
        "dense(global_avg_pool(halving(halving(repeat(3, keeping, relu(normed(x / 255, 16, 3, 1)), 16), 32), 64)), 10)",
        (3, 32, 32),
        128,
        "momentum_sgd",
        RESIDUAL_BLOCKS,
    ),
    "tiny": Network("dense(relu(batch_norm(dense(x / 255, 16))), 10)", (8,), 16),
}


def write(network: Network, folder: Path) -> None:
    """Writes the experiment, with data for 200 minibatches."""
    random, count = np.random.default_rng(0), 200 * network.minibatch
    if network.shape:
        np.save(folder / "x.npy", random.integers(256, size=(count, *network.shape), dtype=np.uint8))
        np.save(folder / "label.npy", random.integers(10, size=count))
        inputs, reader = (f"{list(network.shape)}", "[10]"), ARRAYS
    else:
        sentences = np.repeat(np.arange(count), random.integers(SHORTEST, LONGEST + 1, size=count))
        words = zip(sentences, random.integers(WORDS, size=len(sentences)))
        (folder / "data.ctf").write_text("".join(f"{at} |x {word}:1 |label {word % TAGS}:1\n" for at, word in words))
        inputs = (f"[{WORDS}], sparse=true, sequence=true", f"[{TAGS}], sparse=true, sequence=true")
        reader = 'path = "data.ctf"'
    (folder / "experiment.toml").write_text(f"""{network.blocks}
[network]
x = "input({inputs[0]})"
label = "input({inputs[1]})"
logits = "{network.logits}"
loss = "cross_entropy_with_softmax(logits, label)"
error = "classification_error(logits, label)"

[readers.train]
{reader}

[learner]
kind = "{network.learner}"
learning_rate = 0.001

[training]
loss = "loss"
minibatch = {{ sequences = {network.minibatch} }}
""")


@dataclass(frozen=True)
class Run:
    """What a run has left: its `run.json` and its training updates."""

    record: dict[str, Any]
    updates: list[dict[str, Any]]

    def per_second(self, counter: str) -> float:
        """Of `samples` or `step`, after the first quarter of the time."""
        steady = [update for update in self.updates if update["seconds"] > self.updates[-1]["seconds"] / 4]
        return float((steady[-1][counter] - steady[0][counter]) / (steady[-1]["seconds"] - steady[0]["seconds"]))

    def sent_per_step(self, counter: str) -> float:
        """The mean over the workers of `sent_bytes` or `sent_messages`."""
        loads = self.record["workers"]["loads"]
        return float(sum(load[counter] for load in loads) / len(loads) / self.record["progress"]["step"])


Launcher = Callable[[Sequence[str]], Sequence[str]]


def train(tallow: Path, folder: Path, settings: Sequence[str], workers: int | Launcher) -> Run:
    """Trains with single-threaded workers: a number of threads, or the ranks that a launcher starts."""
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "run")
        command = [str(tallow.resolve()), "train", str(folder.resolve()), "--out", str(run), "--threads", "1"]
        command += [word for setting in settings for word in ("--set", setting)]
        launched = [*command, "--workers", str(workers)] if isinstance(workers, int) else workers(command)
        done = subprocess.run(launched, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        if done.returncode:
            raise SystemExit(done.stderr)
        reports = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
        updates = [report for report in reports if report["scope"] == "update"]
        return Run(json.loads((run / "run.json").read_text()), updates)
