"""CNTK's side of `compare.py`, for Python 3.6.

cntk_peer.py make NAME FOLDER    saves the model and its data
cntk_peer.py time NAME FOLDER    prints the seconds to load, read and predict, and those of predicting alone
"""

import json
import sys
import time
from pathlib import Path
from typing import List, Tuple

import cntk as C
import cntk.layers as L
import numpy as np

RANDOM = np.random.RandomState(1)
WORDS = 943
# The sequences of each model's data, and of one of CNTK's minibatches.
SIZES = {"resnet20": (4096, 64), "resnet18": (192, 64), "lstm": (8192, 64)}


def resnet(x: C.Function, stages: List[Tuple[int, int]], classes: int) -> C.Function:
    def layer(x: C.Function, filters: int, size: int, strides: int) -> C.Function:
        convolution = L.Convolution2D((size, size), filters, pad=True, strides=strides, bias=False, init=C.he_normal())
        return L.BatchNormalization(map_rank=1)(convolution(x))

    if x.shape[1] > 32:
        x = L.MaxPooling((3, 3), 2, pad=True)(C.relu(layer(x / 255, stages[0][0], 7, 2)))
    else:
        x = C.relu(layer(x / 255, stages[0][0], 3, 1))
    for filters in (filters for filters, blocks in stages for _ in range(blocks)):
        strides = 1 if filters == x.shape[0] else 2
        shortcut = x if strides == 1 else layer(x, filters, 1, 2)
        x = C.relu(layer(C.relu(layer(x, filters, 3, strides)), filters, 3, 1) + shortcut)
    return L.Dense(classes, name="y")(L.GlobalAveragePooling()(x))


def make(name: str, folder: Path) -> None:
    sequences = range(SIZES[name][0])
    if name == "lstm":
        x = C.sequence.input_variable(WORDS, is_sparse=True, name="x")
        model = L.Dense(129, name="y")(L.Recurrence(L.LSTM(300))(L.Embedding(150)(x)))
        lines = (f"{n} |x {word}:1\n" for n in sequences for word in RANDOM.randint(WORDS, size=RANDOM.randint(5, 25)))
    else:
        is_small = name == "resnet20"
        x = C.input_variable((3, 32, 32) if is_small else (3, 224, 224), name="x")
        stages = [(16, 3), (32, 3), (64, 3)] if is_small else [(64, 2), (128, 2), (256, 2), (512, 2)]
        model = resnet(x, stages, 10 if is_small else 1000)
        lines = (f"|x {' '.join(map(str, RANDOM.randint(256, size=np.prod(x.shape))))}\n" for _ in sequences)
    for statistic in model.constants:
        if statistic.name in ("aggregate_variance", "aggregate_count"):
            statistic.value = np.full(statistic.shape, 2, "f")
    model.save(str(folder / "saved.model"))
    (folder / "data.ctf").write_text("".join(lines))


def measure(name: str, folder: Path) -> None:
    start, predicting, first = time.perf_counter(), 0.0, None
    model = C.load_model(str(folder / "saved.model"))
    x = model.arguments[0]
    stream = C.io.StreamDefs(x=C.io.StreamDef("x", int(np.prod(x.shape)), x.is_sparse))
    source = C.io.MinibatchSource(C.io.CTFDeserializer(str(folder / "data.ctf"), stream), randomize=False, max_sweeps=1)
    samples = SIZES[name][1] * (15 if name == "lstm" else 1)
    for minibatch in iter(lambda: source.next_minibatch(samples, {x: source.streams.x}), {}):
        before = time.perf_counter()
        results = model.eval(minibatch)
        predicting += time.perf_counter() - before
        first = results[0].tolist() if first is None else first
    print(json.dumps({"whole": time.perf_counter() - start, "predicting": predicting, "first": first}))


if __name__ == "__main__":
    {"make": make, "time": measure}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
