"""Trains `mlp` on Fashion-MNIST with four workers and each method, and prints the test error and the traffic."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

from workers_runs import train
from workloads import WORKLOADS

METHODS = {"data_parallel": [], "quantized": [], "block_momentum": ["distributed.block_size=2048"]}
FILES = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
COMMON = ["network.x='image/255'", f"network.logits='{WORKLOADS['mlp'].logits}'", "training.minibatch=256", "expect={}"]
LEARNERS = {
    "`adam`, 0.001, momentum 0.5": "kind='adam', learning_rate=0.001, momentum=0.5",
    "`adam`, 0.001": "kind='adam', learning_rate=0.001",
    "`momentum_sgd`, 0.1": "kind='momentum_sgd', learning_rate=0.1",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("data", type=Path, help="a folder with the four .gz files of Fashion-MNIST")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    print(f"| learner | {' | '.join(f'`{method}`' for method in METHODS)} |\n| --- |" + " --: |" * len(METHODS))
    with tempfile.TemporaryDirectory() as scratch:
        folder, sent = Path(scratch, "fashion"), {}
        new = [args.tallow.resolve(), "new", folder, "--template", "fashion-mlp"]
        subprocess.run(new, check=True, capture_output=True)
        for name in FILES:
            shutil.copy(args.data / name, folder)
        for label, learner in LEARNERS.items():
            cells = [label]
            for method, own in METHODS.items():
                settings = [*COMMON, f"learner={{{learner}, schedule={{kind='cosine'}}}}", *own]
                settings += [f"training.epochs={args.epochs}", f"distributed.method={method}"]
                runs = [train(args.tallow, folder, [*settings, f"seed={seed + 1}"], 4) for seed in range(args.seeds)]
                cells.append(f"{statistics.mean(100 * run.record['last']['test.error'] for run in runs):.2f} %")
                sent[method] = runs[0].sent_per_step("sent_bytes")
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| bytes a step and worker | {' | '.join(f'{count:,.0f}' for count in sent.values())} |")


if __name__ == "__main__":
    main()
