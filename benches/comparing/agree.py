"""Checks Tallow's event files against TensorBoard, and its verdicts against SciPy: agree.py TALLOW."""

import json
import math
import sys
import tempfile
from pathlib import Path

from common import tallow, write_tiny
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def check_events(binary: str, experiment: Path) -> None:
    run = experiment / "resumed"
    tallow(binary, "train", experiment, "--out", run, writers="tensorboard")
    tallow(binary, "resume", run, training__epochs=2)
    reports = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(run / "tensorboard")).Reload()
    for tag, kind in [("train/loss", "update"), ("train/epoch_loss", "summary"), ("test/loss", "summary")]:
        own = [report for report in reports if tag.startswith(report["phase"]) and report["scope"] == kind]
        assert own and [point.step for point in events.Scalars(tag)] == [report["step"] for report in own], tag
        for point, report in zip(events.Scalars(tag), own):
            assert math.isclose(point.value, report["metrics"]["loss"], rel_tol=1e-6), tag


def check_verdicts(binary: str, experiment: Path) -> None:
    values = {}
    for name, seeds, rate in [("a", 2, 0.01), ("b", 5, 0.02), ("c", 5, 0.5)]:
        tallow(binary, "train", experiment, "--seeds", seeds, "--out", experiment / name, learner__learning_rate=rate)
        values[name] = [row["test.loss"] for row in tallow(binary, "compare", experiment / name)["rows"]]
    for baseline, other in [("a", "b"), ("b", "c"), ("c", "a")]:
        words = ["compare", experiment / other, "--baseline", experiment / baseline, "--metric", "test.loss"]
        verdict = tallow(binary, *words)["verdicts"][0]
        welch = stats.ttest_ind(values[other], values[baseline], equal_var=False)
        pairs = zip([*verdict["interval"], verdict["p_value"]], [*welch.confidence_interval(), welch.pvalue])
        assert all(math.isclose(own, theirs, rel_tol=1e-7) for own, theirs in pairs), (verdict, welch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary) / "tiny"
        write_tiny(folder)
        check_events(sys.argv[1], folder)
        check_verdicts(sys.argv[1], folder)
    print("TensorBoard and SciPy agree")
