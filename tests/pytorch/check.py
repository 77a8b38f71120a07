"""Trains beside PyTorch from the same weights and data, and compares gradients and every loss.

    check.py TALLOW

It needs numpy, safetensors and torch. The learners are those of `docs/pytorch.md`.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from torch import Tensor
from torch.nn import functional as F

MINIBATCH, TOLERANCE = 8, 2e-4
SGD, ADAMW = re.findall(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/pytorch.md").read_text(), re.DOTALL)
Weights = dict[str, Tensor]


@dataclass
class Case:
    """The nodes `h` of `x` and `loss` of `h` and `target`, and the same in PyTorch."""

    h: str
    loss: str
    twin: Callable[[Weights, Tensor, Tensor], Tensor]
    x: tuple[int, ...] = (6,)
    target: tuple[int, ...] = (4,)
    learner: str = SGD
    steps: int = 10


def dense(p: Weights, x: Tensor, name: str = "h") -> Tensor:
    return x @ p[f"{name}.W"] + p[f"{name}.b"]


def conv(p: Weights, x: Tensor, stride: int = 1) -> Tensor:
    return F.conv2d(x, p["h.W"], p["h.b"], stride, 1)


def rotary_attention(p: Weights, x: Tensor, base: int = 10000) -> Tensor:
    """Two heads of four."""
    q, k, v = ((x @ p[f"h.W{part}"] + p[f"h.b{part}"]).unflatten(-1, (2, 4)).transpose(1, 2) for part in "qkv")
    angles = torch.arange(x.shape[1])[:, None] * base ** -(torch.arange(2) / 2)
    turned = (torch.complex(*one.chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles) for one in (q, k))
    q, k = (torch.cat([one.real, one.imag], -1) for one in turned)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2) @ p["h.Wo"] + p["h.bo"]


def two_layers(p: Weights, x: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(dense(p, dense(p, x).tanh(), "loss"), target.argmax(1))


DENSE, MSE, IMAGE, CLASS_WEIGHTS = "dense(x, 4)", "mse(h, target)", (3, 6, 6), torch.tensor([1, 2, 0.5, 3])
CASES = [
    *(
        Case("tanh(dense(x, 9))", "cross_entropy(dense(h, 4), target)", two_layers, learner=learner, steps=100)
        for learner in (SGD, ADAMW)
    ),
    Case(DENSE, MSE, lambda p, x, t: F.mse_loss(dense(p, x), t)),
    Case(DENSE, "mae(h, target)", lambda p, x, t: F.l1_loss(dense(p, x), t)),
    Case(DENSE, "huber(h, target, delta=0.6)", lambda p, x, t: F.huber_loss(dense(p, x), t, delta=0.6)),
    Case(
        DENSE,
        "binary_cross_entropy_with_logits(h, target, pos_weight=[1, 2, 0.5, 3])",
        lambda p, x, t: F.binary_cross_entropy_with_logits(dense(p, x), t, pos_weight=CLASS_WEIGHTS),
    ),
    Case(
        DENSE,
        "cross_entropy(h, target, label_smoothing=0.1)",
        lambda p, x, t: F.cross_entropy(dense(p, x), t.argmax(1), label_smoothing=0.1),
    ),
    Case(
        DENSE,
        "binary_cross_entropy_with_logits(h * 30, target, pos_weight=4)",
        lambda p, x, t: F.binary_cross_entropy_with_logits(dense(p, x) * 30, t, pos_weight=torch.tensor(4)),
        steps=2,
    ),
    Case(
        DENSE,
        "cross_entropy(h, target, weight=[1, 2, 0.5, 3])",
        lambda p, x, t: F.cross_entropy(dense(p, x), t.argmax(1), CLASS_WEIGHTS),
    ),
    Case(
        DENSE,
        "cross_entropy(h, target, ignore_index=0)",
        lambda p, x, t: F.cross_entropy(dense(p, x), t.argmax(1), ignore_index=0),
    ),
    Case(
        "conv(x, 4, 3, pad=[2, 0], dilation=2)",
        "huber(h, target) + mae(h, target)",
        lambda p, x, t: F.huber_loss(h := F.conv2d(x, p["h.W"], p["h.b"], 1, (2, 0), 2), t) + F.l1_loss(h, t),
        IMAGE,
        (4, 6, 2),
    ),
    Case(
        "conv(x, 4, 3, pad=2)",
        "mse(upsample(h, 2, mode='linear'), target)",
        lambda p, x, t: F.mse_loss(F.interpolate(F.conv1d(x, p["h.W"], p["h.b"], 1, 2), None, 2, "linear"), t),
        (3, 5),
        (4, 14),
    ),
    Case(
        "conv(x, 4, 2, pad=1)",
        "mse(upsample(h, [1, 2, 3], mode='linear'), target)",
        lambda p, x, t: F.mse_loss(
            F.interpolate(F.conv3d(x, p["h.W"], p["h.b"], 1, 1), None, (1, 2, 3), "trilinear"), t
        ),
        (2, 2, 2, 2),
        (4, 3, 6, 9),
    ),
    Case(
        "conv(x, 4, 3, strides=2, pad=1)",
        "cross_entropy(h, target, weight=[1, 2, 0.5, 3], ignore_index=2, label_smoothing=0.2)",
        lambda p, x, t: F.cross_entropy(conv(p, x, 2), t.argmax(1), CLASS_WEIGHTS, ignore_index=2, label_smoothing=0.2),
        IMAGE,
        (4, 3, 3),
    ),
    Case(
        "conv_transpose(x, 4, 3, strides=2, pad=1, output_padding=1)",
        MSE,
        lambda p, x, t: F.mse_loss(F.conv_transpose2d(x, p["h.W"], p["h.b"], 2, 1, 1), t),
        IMAGE,
        (4, 12, 12),
    ),
    Case(
        "conv(x, 4, 3, pad=1)",
        "mse(upsample(max_pool(h, 3, 2, pad=1), 3, mode='linear') * upsample(avg_pool(h, 3, 2, pad=1), 3), target)",
        lambda p, x, t: F.mse_loss(
            F.interpolate(F.max_pool2d(conv(p, x), 3, 2, 1), scale_factor=3, mode="bilinear")
            * F.interpolate(F.avg_pool2d(conv(p, x), 3, 2, 1), scale_factor=3),
            t,
        ),
        IMAGE,
        (4, 9, 9),
    ),
    Case(
        "conv(x, 4, 3, pad=1)",
        "mse(group_norm(h, 2), target)",
        lambda p, x, t: F.mse_loss(F.group_norm(conv(p, x), 2, p["loss.scale"], p["loss.bias"]), t),
        IMAGE,
        (4, 6, 6),
    ),
    Case(
        "conv(x, 4, 3, pad=1)",
        "mse(batch_norm(h, momentum=0.1), target)",
        lambda p, x, t: F.mse_loss(
            F.batch_norm(
                conv(p, x),
                *(p[f"loss.{name}"] for name in ("running_mean", "running_variance", "scale", "bias")),
                training=torch.is_grad_enabled(),
            ),
            t,
        ),
        IMAGE,
        (4, 6, 6),
    ),
    Case(
        DENSE,
        "mse(rms_norm(h), target)",
        lambda p, x, t: F.mse_loss(F.rms_norm(dense(p, x), [4], p["loss.scale"], 1e-6), t),
    ),
    Case(
        "attention(to_sequence(x), 2, causal=true, rotary=true)",
        "mse(sequence.reduce_sum(h), target)",
        lambda p, x, t: F.mse_loss(rotary_attention(p, x).sum(1), t),
        (5, 8),
        (8,),
        ADAMW,
    ),
    Case(
        "attention(to_sequence(x), 2, causal=true, rotary=50)",
        "mse(sequence.reduce_sum(h), target)",
        lambda p, x, t: F.mse_loss(rotary_attention(p, x, 50).sum(1), t),
        (5, 8),
        (8,),
        ADAMW,
    ),
]


def train(folder: Path, out: str, *settings: str) -> tuple[list[float], Weights]:
    options = [word for setting in settings for word in ("--set", setting)]
    subprocess.run([sys.argv[1], "train", folder, "--out", folder / out, *options], check=True, capture_output=True)
    reports = map(json.loads, (folder / out / "metrics.jsonl").read_text().splitlines())
    weights = {name: torch.tensor(value) for name, value in load_file(folder / out / "model.safetensors").items()}
    return [report["metrics"]["loss"] for report in reports if report["scope"] == "update"], weights


def prepare(case: Case, folder: Path) -> list[tuple[Tensor, Tensor]]:
    """Writes the experiment, and returns its minibatches. The gradient of `offset` is that of the input."""
    random, count = np.random.default_rng(0), case.steps * MINIBATCH
    x = random.normal(size=(count, *case.x)).astype(np.float32)
    classes = random.integers(case.target[0], size=(count, *case.target[1:]))
    target = np.moveaxis(np.eye(case.target[0], dtype=np.float32)[classes], -1, 1).copy()
    np.savez(folder / "data.npz", data=x, target=target)
    (folder / "experiment.toml").write_text(f"""[network]
data = "input({list(case.x)})"
offset = "parameter({list(case.x)}, init=0)"
x = "data + offset"
target = "input({list(case.target)})"
h = "{case.h}"
loss = "{case.loss}"
[readers.train]
path = "data.npz"
randomize = false
{case.learner}
[training]
loss = "loss"
minibatch = {MINIBATCH}
report_every = 1
""")
    return list(zip(torch.tensor(x).split(MINIBATCH), torch.tensor(target).split(MINIBATCH), strict=True))


def differences(case: Case, folder: Path) -> dict[str, float]:
    minibatches, one_step = prepare(case, folder), f"training.epoch_size={MINIBATCH}"
    # One step gives weights that are not all zeros and ones, from which both then start.
    _, weights = train(folder, "start", one_step)
    start = 'training.init="start/model.safetensors"'
    parameters = {name: value.requires_grad_() for name, value in weights.items() if "running" not in name}

    def loss_of(weights: Weights, rows: Tensor, targets: Tensor) -> Tensor:
        return case.twin(weights, rows + weights["offset"], targets)

    # A plain step at the rate 1 subtracts the gradient. The copy keeps running statistics as they are.
    _, stepped = train(folder, "step", start, one_step, "learner={ kind = 'sgd', learning_rate = 1 }")
    loss_of({name: value.clone() for name, value in weights.items()}, *minibatches[0]).backward()
    expected = torch.cat([value.grad.flatten() for value in parameters.values()])
    gradient = torch.cat([(value - stepped[name]).flatten() for name, value in parameters.items()])

    own, trained = train(folder, "run", start)
    sgd = torch.optim.SGD(parameters.values(), lr=0.05, momentum=0.9, weight_decay=1e-4)
    adamw = torch.optim.AdamW(parameters.values(), 3e-3, (0.9, 0.95), weight_decay=0.1)
    learner, theirs = sgd if case.learner == SGD else adamw, []
    for rows, targets in minibatches:
        learner.zero_grad()
        loss = loss_of(weights, rows, targets)
        loss.backward()
        if learner is adamw:
            torch.nn.utils.clip_grad_norm_(parameters.values(), 0.5)
        learner.step()
        theirs.append(loss.item())

    command = [sys.argv[1], "eval", str(folder / "run"), "--reader", "train", "--json"]
    evaluated = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["metrics"]["loss"]
    with torch.no_grad():
        at_end = loss_of(weights, *map(torch.cat, zip(*minibatches, strict=True))).item()
    statistics = [name for name in weights if name.endswith(("running_mean", "running_variance"))]
    gaps = [(trained[name] - weights[name]).abs().max().item() for name in statistics]
    return {
        "gradients": ((gradient - expected).abs().max() / expected.abs().max()).item(),
        "losses": np.abs(np.divide(own, theirs) - 1).max(),
        "evaluation": max([abs(evaluated / at_end - 1), *gaps]),
    }


def main() -> None:
    wrong = []
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            gaps = differences(case, Path(scratch))
        print(*(f"{name} {gap:.0e} " for name, gap in gaps.items()), f"{case.h}; {case.loss}")
        wrong += [f"{name} of {case.h}; {case.loss}" for name, gap in gaps.items() if not gap < TOLERANCE]
    assert not wrong, wrong


if __name__ == "__main__":
    main()
