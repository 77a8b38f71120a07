"""Runs of several workers, and what they have measured."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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
