"""What readings cost a run. `docs/inspecting.md` has the method."""

import argparse
import bisect
import json
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from workloads import WORKLOADS, Workload, write

NETWORKS = WORKLOADS | {"table-sgd": Workload("dense(relu(embedding(x, 128)), 10)", (1_000_000,), 256, is_sparse=True)}
USUAL = ["tiny", "odd-widths", "table-sgd", "embedding-adam", "lstm", "strided"]
NEIGHBOURS = 15


def lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def train(tallow: Path, run: Path, seconds: float, *settings: str) -> tuple[list[dict[str, Any]], int]:
    """The run's updates, and its peak memory in KiB."""
    options = [word for setting in (f"training.max_seconds={seconds}", *settings) for word in ("--set", setting)]
    command = [str(tallow), "train", str(run.parent), "--out", str(run), *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    # The peak that `wait4` reports starts from this script's own size.
    while process.poll() is None:
        found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        peak = max([peak, *map(int, found)])
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command} has failed")
    return [report for report in lines(run / "metrics.jsonl") if report["scope"] == "update"], peak


def lost_seconds(updates: list[dict[str, Any]], step: int) -> float:
    """How much longer than their neighbours the updates took that hold a reading's steps and the two after them."""
    first, last = (bisect.bisect_left(updates, at, key=lambda update: update["step"]) for at in (step - 1, step + 2))
    rows = range(max(1, first - NEIGHBOURS), min(len(updates), last + NEIGHBOURS))
    took: dict[int, float] = {row: updates[row]["seconds"] - updates[row - 1]["seconds"] for row in rows}
    return sum(took[row] - statistics.median(took.values()) for row in rows if first <= row <= last)


def measure(tallow: Path, name: str, folder: Path, seconds: float) -> list[str]:
    write(NETWORKS[name], folder, 2000 if name == "tiny" else 20)
    settings = {"tiny": ["training.report_every=100"], "table-sgd": ["learner.kind=sgd"]}.get(name, [])
    updates, peak = train(tallow, folder / "on", seconds, *settings)
    steps = [reading["step"] for reading in lines(folder / "on/readings.jsonl")]
    if not steps:
        return [name, "0"]
    first = next(update["seconds"] for update in updates if update["step"] >= steps[0])
    plain, plain_peak = train(tallow, folder / "off", 1.2 * first, *settings, "training.record=false")
    if any(on["metrics"] != off["metrics"] for on, off in zip(updates[:-1], plain[:-1], strict=False)):
        raise SystemExit(f"{name}: readings have changed the losses")
    share = sum(lost_seconds(updates, step) for step in steps) / updates[-1]["seconds"]
    memory = f"{plain_peak / 1024:.0f} → {peak / 1024:.0f}"
    return [name, str(len(steps)), f"{first:.1f} s", f"{100 * share:.2f} %", memory]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("names", nargs="*", default=USUAL, help=f"of {', '.join(NETWORKS)}")
    parser.add_argument("--seconds", type=float, default=12.0)
    args = parser.parse_intermixed_args()
    print("| network | readings | the first | time lost | peak MiB, off → on |\n| --- |" + " --: |" * 4)
    for name in args.names:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {' | '.join(measure(args.tallow, name, Path(scratch, name), args.seconds))} |", flush=True)


if __name__ == "__main__":
    main()
