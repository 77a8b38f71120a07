"""Holds the metrics over a whole pass against scikit-learn's, for several sizes of minibatch and numbers of workers.

    check.py TALLOW

It needs numpy, scikit-learn and scipy. Outputs are read from a file, so that both sides judge the same numbers.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn import metrics as sk

SAMPLES, CLASSES, VOID = 301, 5, 255
# The type of the numbers, the minibatch, the workers, and the largest relative difference.
SETUPS = [("f64", 1000, 1, 1e-12), ("f64", 50, 3, 1e-12), ("f32", 7, 1, 1e-5), ("f32", 100, 2, 1e-5)]
RATES: dict[str, Callable[..., float]] = {
    "precision": sk.precision_score,
    "recall": sk.recall_score,
    "f1": sk.f1_score,
    "mean_iou": sk.jaccard_score,
}
AREAS: dict[str, Callable[..., float]] = {"roc_auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}
AVERAGES = ["macro", "micro", "weighted"]
Data = dict[str, NDArray[np.float64]]
Cases = Iterator[tuple[str, float]]


def make_data() -> Data:
    random = np.random.default_rng(0)
    yes = random.random((SAMPLES, 1)) < 0.15
    index = random.choice(CLASSES, SAMPLES, p=[0.4, 0.3, 0.2, 0.07, 0.03])
    tags = random.random((SAMPLES, 3)) < [0.5, 0.2, 0.1]
    # The last class is in no mask, and is never guessed.
    mask = random.integers(CLASSES - 1, size=(SAMPLES, 3, 4))
    pixels = random.normal(size=(SAMPLES, 3, 4, CLASSES)) + 2 * np.eye(CLASSES)[mask] - 99 * np.eye(CLASSES)[-1]
    mask[random.random(mask.shape) < 0.1] = VOID
    values = random.normal([0, 1000], [1, 20], size=(SAMPLES, 2))
    data = {
        # Many of these are tied, some at the threshold.
        "score": np.round(random.normal(size=yes.shape) + 2 * yes - 1, 1),
        "yes": yes,
        "pair": random.normal(size=(SAMPLES, 2)) + np.eye(2)[yes[:, 0].astype(int)],
        "scores": random.normal(size=(SAMPLES, CLASSES)) + 1.5 * np.eye(CLASSES)[index],
        "index": index[:, None],
        "label": np.eye(CLASSES)[index],
        "tag_scores": random.normal(size=tags.shape) + 2 * tags - 1,
        "tags": tags,
        "pixels": np.moveaxis(pixels, -1, 1),
        "mask": mask,
        "one_hot_mask": np.moveaxis(mask[..., None] == np.arange(CLASSES), -1, 1),
        "guess": values + random.normal(size=values.shape) * [0.5, 5],
        "values": values,
    }
    return {name: np.ascontiguousarray(array, np.float32).astype(np.float64) for name, array in data.items()}


def binary(data: Data) -> Cases:
    score, yes, second = data["score"][:, 0], data["yes"][:, 0], softmax(data["pair"], 1)[:, 1]
    for name, area in AREAS.items():
        yield f"{name}(score, yes)", area(yes, score)
        yield f"{name}(sigmoid(score), yes)", area(yes, score)
        yield f"{name}(pair, yes)", area(yes, second)
        yield f"{name}(score, yes, positive=0)", area(1 - yes, -score)
        # So confident that a softmax would tie many samples.
        yield f"{name}(pair * 12, yes)", area(yes, second)
        yield f"{name}(pair, yes, positive=0)", area(1 - yes, 1 - second)
    for name, rate in RATES.items():
        usual = "macro" if name == "mean_iou" else "binary"
        yield f"{name}(score, yes)", rate(yes, score >= 0, average=usual)
        yield f"{name}(pair, yes)", rate(yes, second > 0.5, average=usual)
        yield f"{name}(score, yes, positive=0)", rate(yes, score >= 0, pos_label=0)
        yield f"{name}(score, yes, average='weighted')", rate(yes, score >= 0, average="weighted")
        yield f"{name}(score, yes, positive=1, logits=false)", rate(yes, score >= 0.5)
        for output, probability in (
            ("score", expit(score)),
            ("sigmoid(score)", expit(score)),
            ("pair", second),
            ("slice(softmax(pair), 0, 1, 2)", second),
        ):
            yield f"{name}({output}, yes, average='binary', threshold=0.3)", rate(yes, probability >= 0.3)


def several_classes(data: Data) -> Cases:
    index, label, probabilities = data["index"][:, 0], data["label"], softmax(data["scores"], 1)
    guess, kept = probabilities.argmax(1), index != 0
    for average in AVERAGES:
        for name, area in AREAS.items():
            yield f"{name}(scores, label, '{average}')", area(label, probabilities, average=average)
            yield f"{name}(softmax(scores), index, '{average}')", area(label, probabilities, average=average)
            yield (
                f"{name}(scores, label, '{average}', ignore_index=0)",
                area(label[kept, 1:], probabilities[kept, 1:], average=average),
            )
            yield (
                f"{name}(sigmoid(tag_scores), tags, '{average}')",
                area(data["tags"], data["tag_scores"], average=average),
            )
        for name, rate in RATES.items():
            yield f"{name}(scores, one_hot(index, {CLASSES}, true), '{average}')", rate(index, guess, average=average)
            yield (
                f"{name}(scores, index, '{average}', ignore_index=0)",
                rate(index[kept], guess[kept], labels=range(1, CLASSES), average=average),
            )
            yield (
                f"{name}(tag_scores, tags, '{average}', multilabel=true)",
                rate(data["tags"], data["tag_scores"] >= 0, average=average),
            )
    yield "roc_auc(scores, label)", sk.roc_auc_score(index, probabilities, multi_class="ovr")
    yield "f1(scores, label, positive=3)", sk.f1_score(index == 3, guess == 3)
    yield "recall(scores, label, positive=0, threshold=0.2)", sk.recall_score(index == 0, probabilities[:, 0] >= 0.2)
    yield "perplexity(scores, label)", np.exp(sk.log_loss(index, probabilities))
    yield "perplexity(softmax(scores), one_hot(index, 5, true))", np.exp(sk.log_loss(index, probabilities))
    yield "perplexity(cross_entropy(scores, label))", np.exp(sk.log_loss(index, probabilities))
    yield (
        "perplexity(scores, index, ignore_index=0)",
        np.exp(sk.log_loss(index[kept], probabilities[kept], labels=range(CLASSES))),
    )


def pixels(data: Data) -> Cases:
    kept = data["mask"] != VOID
    mask, probabilities = data["mask"][kept], np.moveaxis(softmax(data["pixels"], 1), 1, -1)[kept]
    for target in (f"mask, ignore_index={VOID}", "one_hot_mask"):
        yield f"mean_iou(pixels, {target})", sk.jaccard_score(mask, probabilities.argmax(1), average="macro")
        yield f"recall(pixels, {target}, average='micro')", sk.accuracy_score(mask, probabilities.argmax(1))
        yield (
            f"roc_auc(pixels, {target})",
            sk.roc_auc_score(np.eye(CLASSES)[mask.astype(int), :-1], probabilities[:, :-1]),
        )
    yield (
        "f1(slice(pixels, 0, 0, 1), equal(mask, 0))",
        sk.f1_score(data["mask"].ravel() == 0, data["pixels"][:, 0].ravel() >= 0),
    )


def numbers(data: Data) -> Cases:
    guess, values, yes = data["guess"], data["values"], data["yes"][:, 0]
    yield "rmse(guess, values)", sk.root_mean_squared_error(values.ravel(), guess.ravel())
    yield "r2(guess, values)", sk.r2_score(values, guess)
    yield "r2(score, yes)", sk.r2_score(yes, data["score"])
    yield "ratio_of_sums(mae(guess, values) * yes, yes)", sk.mean_absolute_error(values, guess, sample_weight=yes)


def measure(folder: Path, data: Data, calls: list[str], dtype: str, minibatch: int, workers: int) -> list[list[float]]:
    """The values over an epoch of training, in shuffled order, and over a test."""
    keys = [f'{name} = "input({list(array.shape[1:])})"' for name, array in data.items()]
    keys += [f'm{number} = "{call}"' for number, call in enumerate(calls)]
    names, network = [f"m{number}" for number in range(len(calls))], "\n".join(keys)
    (folder / "experiment.toml").write_text(f"""dtype = "{dtype}"
[network]
{network}
loss = "mse(dense(score, 1), yes)"
[readers]
train.path = "data.npz"
test.path = "data.npz"
[learner]
kind = "sgd"
learning_rate = 0.01
[training]
loss = "loss"
metrics = {names}
minibatch = {minibatch}
""")
    run = folder / f"{dtype}-{minibatch}"
    command = [sys.argv[1], "train", str(folder), "--out", str(run), "--workers", str(workers), "--threads", "1"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    last = json.loads((run / "run.json").read_text())["last"]
    return [[float(last[f"{phase}.{name}"]) for name in names] for phase in ("train", "test")]


def main() -> None:
    data = make_data()
    cases = dict(case for family in (binary, several_classes, pixels, numbers) for case in family(data))
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch) / "data.npz", allow_pickle=False, **data)
        for dtype, minibatch, workers, tolerance in SETUPS:
            own = measure(Path(scratch), data, list(cases), dtype, minibatch, workers)
            gaps = np.abs(np.divide(own, list(cases.values())) - 1).max(0)
            print(f"{gaps.max():.1e} over {len(cases)} metrics in {dtype}, minibatch {minibatch}, workers {workers}")
            wrong = {call: gap for call, gap in zip(cases, gaps, strict=True) if not gap < tolerance}
            assert not wrong, wrong


if __name__ == "__main__":
    main()
