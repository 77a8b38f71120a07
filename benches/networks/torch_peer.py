"""PyTorch on the benchmark's networks."""

import ctypes
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from peer import rate, serve
from torch import Tensor, nn
from torch.nn import functional as F
from workloads import EVAL_MINIBATCHES, MODELS, WORKLOADS, Workload

Layers = list[nn.Module]


class Dense(nn.Linear):
    """A linear layer that can also run as a 1×1 convolution, since oneDNN is often faster than the BLAS."""

    as_convolution = False

    def forward(self, x: Tensor) -> Tensor:
        if not Dense.as_convolution:
            return super().forward(x)
        column = x.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        y = F.conv2d(column, self.weight.unsqueeze(-1).unsqueeze(-1), self.bias)
        return y.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


class Recurrent(nn.Module):
    def __init__(self, cell: nn.RNNBase) -> None:
        super().__init__()
        self.cell = cell

    def forward(self, x: Tensor) -> Tensor:
        states: Tensor = self.cell(x)[0]
        return states


class Decoder(nn.Module):
    def __init__(self, is_causal: bool = True) -> None:
        super().__init__()
        self.is_causal = is_causal
        self.into_heads = nn.Sequential(nn.LayerNorm(128), Dense(128, 3 * 128))
        self.out_of_heads = Dense(128, 128)
        self.widen = nn.Sequential(nn.LayerNorm(128), Dense(128, 512), nn.GELU(), Dense(512, 128))

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.into_heads(x).unflatten(-1, (3, 4, 32)).permute(2, 1, 3, 0, 4)
        found = F.scaled_dot_product_attention(queries, keys, values, is_causal=self.is_causal)
        x = x + self.out_of_heads(found.permute(2, 0, 1, 3).flatten(2))
        result: Tensor = x + self.widen(x)
        return result


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(4000, 128), nn.Parameter(torch.zeros(64, 1, 128))
        self.blocks = nn.Sequential(Decoder(is_causal=False), Decoder(is_causal=False))

    def forward(self, x: Tensor) -> Tensor:
        steps: Tensor = self.blocks(self.words(x) + self.places)
        return steps.mean(0)


class Level(nn.Module):
    """A residual block, which halves the image where it widens it."""

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = width // before
        self.branch = nn.Sequential(*unit(before, width, 3, stride), nn.ReLU(inplace=True), *unit(width, width, 3, 1))
        self.skip = nn.Sequential(*unit(before, width, 1, stride) if stride > 1 else [])

    def forward(self, x: Tensor) -> Tensor:
        y = self.branch(x)
        y += self.skip(x)
        return torch.relu_(y)


def unit(inputs: int, outputs: int, size: int, stride: int) -> Layers:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


def rectified(*layers: nn.Module) -> Layers:
    return [part for layer in layers for part in (layer, nn.ReLU(inplace=True))]


def perceptron(*widths: int) -> Layers:
    return [*rectified(*map(Dense, widths[:-2], widths[1:-1])), Dense(*widths[-2:])]


def tagger(width: int, *layers: nn.Module) -> Layers:
    return [nn.Embedding(1000, 128), *layers, Dense(width, 100)]


def imager(width: int, *layers: nn.Module) -> Layers:
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), Dense(width, 10)]


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)


def pooled(inputs: int) -> Layers:
    return [*rectified(conv(inputs, 32)), nn.MaxPool2d(2)]


RESNET_WIDTHS = [16, 16, 16, 16, 32, 32, 32, 64, 64, 64]
LEARNERS: dict[str, Callable[[Iterable[Tensor]], torch.optim.Optimizer]] = {
    "adamw": lambda parameters: torch.optim.AdamW(parameters, lr=1e-3, fused=True),
    "momentum_sgd": lambda parameters: torch.optim.SGD(parameters, lr=1e-3, momentum=0.9, fused=True),
    "sgd": lambda parameters: torch.optim.SGD(parameters, lr=1e-3),
}
NETWORKS: dict[str, Callable[[], Layers]] = {
    "mlp": lambda: perceptron(784, 400, 400, 10),
    "convnet": lambda: [
        *rectified(conv(1, 32, 5)),
        nn.MaxPool2d(3, 2),
        *rectified(nn.Conv2d(32, 48, 3)),
        nn.MaxPool2d(3, 2),
        *rectified(nn.Conv2d(48, 64, 3)),
        nn.Flatten(),
        *rectified(Dense(576, 96)),
        nn.Dropout(),
        Dense(96, 10),
    ],
    "resnet20": lambda: imager(
        64, *unit(3, 16, 3, 1), nn.ReLU(inplace=True), *map(Level, RESNET_WIDTHS, RESNET_WIDTHS[1:])
    ),
    "tagger": lambda: [nn.Embedding(943, 150), Recurrent(nn.LSTM(150, 300)), Dense(300, 129)],
    "bag-of-words": lambda: [*rectified(nn.EmbeddingBag(200_000, 128, mode="sum", sparse=True)), Dense(128, 20)],
    "encoder": lambda: [Encoder(), Dense(128, 4)],
    "odd-widths": lambda: perceptron(501, 333, 217, 10),
    "minibatch-1": lambda: perceptron(784, 400, 400, 10),
    "minibatch-8": lambda: perceptron(784, 400, 400, 10),
    "minibatch-1024": lambda: perceptron(784, 400, 400, 10),
    "tiny": lambda: perceptron(8, 16, 10),
    "wide": lambda: perceptron(2048, 2048, 2048, 10),
    "lstm": lambda: tagger(256, Recurrent(nn.LSTM(128, 256))),
    "lstm-spelled-out": lambda: tagger(256, Recurrent(nn.LSTM(128, 256))),
    "gru": lambda: tagger(256, Recurrent(nn.GRU(128, 256))),
    "stacked": lambda: tagger(256, Recurrent(nn.LSTM(128, 256, num_layers=2))),
    "bidirectional": lambda: tagger(512, Recurrent(nn.LSTM(128, 256, bidirectional=True))),
    "500-steps": lambda: tagger(128, Recurrent(nn.LSTM(128, 128))),
    "causal-512": lambda: tagger(128, Decoder(), Decoder()),
    "softmax-30000": lambda: perceptron(128, 256, 30000),
    "embedding-adam": lambda: [*rectified(nn.Embedding(100_000, 64)), Dense(64, 10)],
    "conv-1d": lambda: imager(64, *rectified(*(nn.Conv2d(size, 64, (1, 5), padding=(0, 2)) for size in (8, 64, 64)))),
    "conv-1x1": lambda: imager(64, *rectified(conv(3, 64), *(conv(a, b, 1) for a, b in [(64, 256), (256, 64)] * 2))),
    "strided": lambda: imager(128, *rectified(conv(3, 64), conv(64, 128, stride=2), conv(128, 128, stride=2))),
    "depthwise": lambda: imager(64, *rectified(conv(3, 64), *(conv(64, 64, groups=64) for _ in range(3)))),
    "grouped": lambda: imager(64, *rectified(conv(3, 64), *(conv(64, 64, groups=16) for _ in range(3)))),
    "mirrored": lambda: imager(
        64, *rectified(conv(3, 64), *(nn.Conv2d(64, 64, 3, padding=1, padding_mode="reflect") for _ in range(2)))
    ),
    "transposed": lambda: imager(32, *rectified(nn.ConvTranspose2d(64, 32, 4, 2), nn.ConvTranspose2d(32, 32, 4, 2))),
    "images-128": lambda: imager(32, *pooled(3), *pooled(32), *pooled(32)),
    # In inference batch norm is folded into the convolutions.
    "eval-mlp": lambda: perceptron(784, 400, 400, 10),
    "eval-conv": lambda: imager(64, *rectified(*(conv(size, 64) for size in (3, 64, 64, 64)))),
}


def minibatch(workload: Workload) -> tuple[Tensor, Tensor]:
    """Sequences are time-major and padded, and images channels last, which is how its fastest kernels want them."""
    leading = (workload.steps, workload.minibatch) if workload.steps else (workload.minibatch,)
    labels = torch.randint(workload.classes, leading if workload.labels_steps else leading[1:]).flatten()
    if workload.is_sparse:
        return torch.randint(workload.shape[0], (*leading, workload.words)).squeeze(-1), labels
    x = torch.rand(*leading, *workload.shape)
    x = x.unsqueeze(2) if x.dim() == 3 else x
    return (x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x), labels


def measure(name: str, seconds: float, folder: Path) -> float:
    model = nn.Sequential(*NETWORKS[name]()).to(memory_format=torch.channels_last)
    workload = (WORKLOADS | MODELS)[name]
    learner, (x, labels) = LEARNERS[workload.learner](model.parameters()), minibatch(workload)

    def step() -> None:
        learner.zero_grad()
        F.cross_entropy(model(x).flatten(0, -2), labels).backward()
        learner.step()

    def evaluate() -> None:
        for rows in torch.from_numpy(np.load(folder / "x.npy")).split(len(labels)):
            with torch.inference_mode():
                F.cross_entropy(model(rows), labels)

    rates = []
    for as_convolution in (False, True):
        Dense.as_convolution = as_convolution
        rates.append(rate(step, seconds / 2) if name in WORKLOADS else rate(evaluate, seconds / 2) * EVAL_MINIBATCHES)
    return max(rates) * workload.samples()


if __name__ == "__main__":
    # glibc would hand large freed blocks back to the system, and fault them in again at each step.
    M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
    torch.set_flush_denormal(True)
    serve(measure)
