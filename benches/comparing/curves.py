"""Makes many long runs, and times TensorBoard on them: curves.py TALLOW FOLDER.

FOLDER/long gets 50 runs of 4 metrics and 100,000 points, each in both formats, and FOLDER/many 2,000 short ones.
`cargo bench --bench window -- FOLDER` then times Tallow's window on the same.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from common import tallow, write_tiny

RUNS, POINTS, MANY = 50, 100_000, 2000
TAGS = ["train/loss", "train/error", "train/square", "train/size"]


def make(binary: str, folder: Path, runs: int, steps: int) -> None:
    """Trains a few runs, and links the rest to them under other settings."""
    write_tiny(folder)
    settings = {"writers": "tensorboard", "training__epoch_size": 4 * steps // 10, "training__epochs": 10}
    tallow(binary, "train", folder, "--seeds", 5, "--out", folder / "models", "--threads", 1, **settings)
    for number in range(runs):
        model, run = folder / f"models/seed-{number % 5 + 1}", folder / f"runs/{number}"
        shutil.copytree(model, run, copy_function=os.link, ignore=shutil.ignore_patterns("*.toml", ".lock"))
        text = (model / "experiment.toml").read_text()
        (run / "experiment.toml").write_text(text.replace("0.01", str((number // 5 + 1) / 1000)))
    shutil.rmtree(folder / "models")


def time_tensorboard(folder: Path) -> None:
    """From its start until it has served the last point of every curve, with its usual thinning."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "tensorboard.main", f"--logdir={folder}", "--host=127.0.0.1", f"--port={port}"]
    start, server = time.perf_counter(), subprocess.Popen(command, stderr=subprocess.DEVNULL)
    waiting, served = [(run, tag) for run in range(RUNS) for tag in TAGS], 0
    try:
        while waiting and server.poll() is None:
            run, tag = waiting[-1]
            address = f"http://127.0.0.1:{port}/data/plugin/scalars/scalars?run={run}/tensorboard&tag={tag}"
            try:
                points = json.load(urllib.request.urlopen(address))
            except OSError:
                points = []
            if points and points[-1][1] == POINTS:
                served += len(points)
                waiting.pop()
            else:
                time.sleep(0.05)
        print(f"TensorBoard: {time.perf_counter() - start:.1f} s, {served:,} points served, {len(waiting)} curves lost")
    finally:
        server.terminate()


if __name__ == "__main__":
    root = Path(sys.argv[2])
    if not root.exists():
        make(sys.argv[1], root / "long", RUNS, POINTS)
        make(sys.argv[1], root / "many", MANY, 100)
    time_tensorboard(root / "long/runs")
