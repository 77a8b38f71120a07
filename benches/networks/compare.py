"""Times Tallow beside PyTorch, and beside JAX or ONNX Runtime where those are faster.

`docs/performance.md` has the method.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from workloads import EVAL_MINIBATCHES, MODELS, WORKLOADS, write

HERE = Path(__file__).resolve().parent


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


class Peer:
    """Stays alive between turns, so that contestants alternate within seconds."""

    def __init__(self, python: str, script: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([python, HERE / script], stdin=pipe, stdout=pipe, text=True)
        assert self.process.stdout and self.process.stdout.readline() == "ready\n", f"{script} did not start"

    def rate(self, name: str, seconds: float, folder: Path) -> float:
        assert self.process.stdin and self.process.stdout
        print(name, seconds, folder, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def training(tallow: Path, folder: Path, seconds: float) -> float:
    """Samples/s after the first fifth of the time."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    output_of(tallow, "train", folder, "--out", folder / "run", "--set", f"training.max_seconds={seconds}")
    reports = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    steady = [report for report in reports if report["scope"] == "update" and report["seconds"] > seconds / 5]
    return float((steady[-1]["samples"] - steady[0]["samples"]) / (steady[-1]["seconds"] - steady[0]["seconds"]))


def operations(tallow: Path, name: str, folder: Path) -> float:
    """Those of training on one sample."""
    samples = WORKLOADS[name].samples()
    one_step = ["--set", "training.epochs=1", "--set", f"training.epoch_size={samples}", "--out", folder / "step"]
    profile = json.loads(output_of(tallow, "train", folder, *one_step, "--profile", "--json"))["profile"]
    report = json.loads((folder / "step/metrics.jsonl").read_text().splitlines()[0])
    return float(sum(step["flops"] for step in profile) / report["samples"])


def inference(tallow: Path, name: str, folder: Path) -> float:
    """Samples/s of the whole command `tallow eval`, from launch to exit."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        output_of(tallow, "eval", folder, "--reader", "train", "--json")
        seconds.append(time.perf_counter() - start)
    return EVAL_MINIBATCHES * MODELS[name].minibatch / median(seconds)


def row(tallow: Path, name: str, peers: list[Peer | None], seconds: float, rounds: int, folder: Path) -> list[str]:
    workload, trains = (WORKLOADS | MODELS)[name], name in WORKLOADS
    minibatches = max(20, 2000 // workload.minibatch // max(workload.steps, 1))
    write(workload, folder, minibatches if trains else EVAL_MINIBATCHES)
    own: list[float] = []
    theirs: list[list[float]] = [[] for _ in peers]
    for _ in range(rounds):
        own.append(training(tallow, folder, seconds) if trains else inference(tallow, name, folder))
        for peer, rates in zip(peers, theirs):
            rates += [peer.rate(name, seconds, folder)] if peer else []
    gflops = f"{median(own) * operations(tallow, name, folder) / 1e9:.0f}" if trains else ""
    cells = [name, f"{median(own):,.0f}", gflops]
    for rates in theirs:
        cells += [f"{median(rates):,.0f}", f"{median(own) / median(rates):.2f}"] if rates else ["", ""]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS | MODELS)}; all unless named")
    parser.add_argument("--torch", default=sys.executable, help="a Python with PyTorch, or '' to leave it out")
    parser.add_argument("--jax", default=sys.executable, help="a Python with JAX, or ''")
    parser.add_argument("--onnx", default=sys.executable, help="a Python with onnx and onnxruntime, or ''")
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()

    torch = Peer(args.torch, "torch_peer.py") if args.torch else None
    jax = Peer(args.jax, "jax_peer.py") if args.jax else None
    onnx = Peer(args.onnx, "onnx_peer.py") if args.onnx else None
    print("| network | Tallow | GFLOP/s | PyTorch | ratio | JAX or ONNX Runtime | ratio |\n| --- |" + " --: |" * 6)
    for name in args.names or list(WORKLOADS | MODELS):
        with tempfile.TemporaryDirectory() as scratch:
            peers = [torch, onnx if name in MODELS else jax if name in ("mlp", "bag-of-words") else None]
            cells = row(args.tallow, name, peers, args.seconds, args.rounds, Path(scratch, name))
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
