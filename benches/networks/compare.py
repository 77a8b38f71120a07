"""Times Tallow beside PyTorch, and in inference beside ONNX Runtime too. `docs/performance.md` has the method."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import MODELS, WORKLOADS, write

HERE = Path(__file__).resolve().parent
EVAL_MINIBATCHES = 200


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def training(tallow: Path, name: str, folder: Path, seconds: float) -> tuple[float, float]:
    """Samples/s after the first fifth of the time, and the operations of a sample."""
    workload = WORKLOADS[name]
    write(workload, folder, max(20, 2000 // workload.minibatch // max(workload.steps, 1)))
    output_of(tallow, "train", folder, "--out", folder / "run", "--set", f"training.max_seconds={seconds}")
    reports = [json.loads(line) for line in (folder / "run/metrics.jsonl").read_text().splitlines()]
    steady = [report for report in reports if report["scope"] == "update" and report["seconds"] > seconds / 5]
    rate = (steady[-1]["samples"] - steady[0]["samples"]) / (steady[-1]["seconds"] - steady[0]["seconds"])
    one_step = [
        "--set",
        "training.epochs=1",
        "--set",
        f"training.epoch_size={workload.minibatch * max(workload.steps, 1)}",
    ]
    profile = json.loads(output_of(tallow, "train", folder, *one_step, "--profile", "--json"))["profile"]
    return rate, sum(step["flops"] for step in profile) / (workload.minibatch * max(workload.steps, 1))


def inference(tallow: Path, name: str, folder: Path) -> float:
    """Samples/s of `tallow eval`, reading included, less the time of the same command on one minibatch."""
    seconds = []
    for minibatches in (1, 1 + EVAL_MINIBATCHES):
        write(MODELS[name], folder / str(minibatches), minibatches)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            output_of(tallow, "eval", folder / str(minibatches), "--reader", "train", "--json")
            times.append(time.perf_counter() - start)
        seconds.append(min(times))
    return EVAL_MINIBATCHES * MODELS[name].minibatch / (seconds[1] - seconds[0])


def peer(python: str | None, script: str, names: list[str], seconds: float) -> dict[str, float]:
    lines = output_of(python, HERE / script, seconds, *names).splitlines() if python and names else []
    return {name: float(rate) for name, rate in map(str.split, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(WORKLOADS | MODELS)}; all unless named")
    parser.add_argument("--torch", default=sys.executable, help="a Python with PyTorch, or '' to leave it out")
    parser.add_argument("--onnx", default=sys.executable, help="a Python with onnx and onnxruntime, or ''")
    parser.add_argument("--seconds", type=float, default=2.0)
    args = parser.parse_intermixed_args()
    names = args.names or list(WORKLOADS | MODELS)

    torch = peer(args.torch, "torch_peer.py", names, args.seconds)
    onnx = peer(args.onnx, "onnx_peer.py", [name for name in names if name in MODELS], args.seconds)
    print("| network | Tallow | GFLOP/s | PyTorch | ratio | ONNX Runtime | ratio |\n| --- |" + " --: |" * 6)
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, name)
            if name in WORKLOADS:
                rate, flops = training(args.tallow, name, folder, args.seconds)
            else:
                rate, flops = inference(args.tallow, name, folder), 0
        cells = [name, f"{rate:,.0f}", f"{rate * flops / 1e9:.0f}" if flops else ""]
        for rates in (torch, onnx):
            cells += [f"{rates[name]:,.0f}", f"{rate / rates[name]:.2f}"] if name in rates else ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
