"""Successive halving against plain random search, on the bundled digits: halving.py TALLOW [SEEDS].

For each seed, plain search runs its trials to their ends. Halving draws from the same space, and counts as never
arriving unless its winner is at least as good.
"""

import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from common import tallow

SPACE = """{ "learner.learning_rate" = { min = 1e-4, max = 0.1, log = true },
    "network.units" = { min = 16, max = 256, log = true }, "learner.l2" = { min = 1e-6, max = 0.01, log = true } }"""
PLAIN_TRIALS, HALVING_TRIALS, EPOCHS = 20, 81, 27


def search(binary: str, experiment: Path, seed: int, trials: int, halving: str) -> tuple[float, int]:
    """The best validation loss, and the training samples of the whole sweep."""
    table = f'{{ space = {SPACE}, trials = {trials}, halving = {halving}, holdout = 0.2, metric = "validation.loss" }}'
    settings = {"seed": seed, "sweep": table, "training__epochs": EPOCHS, "training__test_every": EPOCHS}
    rows = tallow(binary, "sweep", experiment, "--parallel", 2, **settings)["rows"]
    return rows[0]["best validation.loss"], sum(row["samples"] for row in rows)


def main(binary: str, seeds: int) -> None:
    shares = []
    with tempfile.TemporaryDirectory() as temporary:
        experiment = Path(temporary) / "digits"
        subprocess.run([binary, "new", experiment, "--template", "digits"], check=True, capture_output=True)
        print("seed  plain  halving  share of the samples")
        for seed in range(1, seeds + 1):
            plain, plain_samples = search(binary, experiment, seed, PLAIN_TRIALS, "false")
            halved, samples = search(binary, experiment, seed, HALVING_TRIALS, "true")
            shares.append(samples / plain_samples if halved <= plain else math.inf)
            print(f"{seed:4} {plain:.4f}   {halved:.4f}  {samples / plain_samples:.2f}", flush=True)
    print(f"median share at which it arrives: {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 9)
