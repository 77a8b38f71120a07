"""What the peers share. Each answers a line `NAME SECONDS FOLDER` on standard input with a line of samples/s."""

import sys
import time
from collections.abc import Callable
from pathlib import Path


def rate(work: Callable[[], object], seconds: float) -> float:
    """Calls a second, after two to warm up."""
    work()
    work()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        work()
        calls += 1
    return calls / elapsed


def serve(measure: Callable[[str, float, Path], float]) -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        name, seconds, folder = line.rstrip("\n").split(" ", 2)
        print(measure(name, float(seconds), Path(folder)), flush=True)
